"""What the user's code has changed since a policy was built."""

import hashlib
import io
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from banditsweep.plugins import pickling
from banditsweep.plugins.importing import explain
from banditsweep.plugins.variables import Key, Variables

_CODE = (ModuleType, FunctionType, type, property, classmethod)
_IMMUTABLE = (type(None), bool, int, float, str, bytes, *_CODE)
_GENERATORS = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random)
_UNPICKLABLE = b"?"
_ABSENT = object()


class Unsaveable(Exception):
    """The user's code holds something that does not pickle."""


class Changes(NamedTuple):
    pickled: bytes
    is_exact: bool  # else a restored policy may play otherwise than the original


class OwnState:
    """Make it just after the policy is built. `load` then serves any policy that was built alike.

    Args:
        objects: The user's.
        lent: What they may hold that is saved in another way.
    """

    def __init__(self, objects: Sequence[Any], lent: Sequence[Any]) -> None:
        self._variables, self._lent = Variables(objects), list(lent)
        self._known = self._variables.definitions | {f"lent {index}": each for index, each in enumerate(lent)}
        self._labels = {id(value): label for label, value in self._known.items()}
        self._at_first = {
            key: (value, self._examined(value)[0]) for key, value in self._variables.now().items()
        }

    def dump(self) -> Changes:
        """Raises `Unsaveable`."""
        now = self._variables.now()
        changed, same = self._sorted(now)
        labels = self._labels | {id(now[key]): repr(key) for key in same}
        pickler = pickling.StatePickler(lambda value: labels.get(id(value)), self._lent)
        try:
            return Changes(
                pickler.dumps((changed, sorted(self._at_first.keys() - now.keys()))), pickler.is_exact
            )
        except Exception as error:
            raise self._unsaveable(changed, error) from None

    def load(self, pickled: bytes) -> None:
        known = self._known | {repr(key): value for key, (value, _) in self._at_first.items()}
        self._variables.assign(*pickling.load(pickled, known.__getitem__))

    @contextmanager
    def on_copies(self) -> Iterator[tuple[Callable[[], bool], Callable[[], None]]]:
        """Within it the code has copies of its variables, and afterwards the originals again.

        It gives a test of whether the copies have changed, and a way to take them back. Their random
        generators are no part of either, so those go on. Raises `Unsaveable`.
        """
        variables, shared, originals = self._variables, list[Any](), self._variables.now()

        def pickled(shares_generators: bool) -> bytes:
            def label_of(value: Any) -> str | int | None:
                is_generator = isinstance(value, _GENERATORS) or type(value).__name__ in (
                    "Generator",
                    "Streams",
                )
                if isinstance(value, io.IOBase) or (shares_generators and is_generator):
                    shared.extend([value] * all(value is not each for each in shared))
                    return [*map(id, shared)].index(id(value))
                return self._labels.get(id(value))

            now = {key: value for key, value in variables.now().items() if not isinstance(value, _CODE)}
            try:
                return pickling.StatePickler(label_of, self._lent).dumps(now)
            except Exception as error:
                raise self._unsaveable(now, error) from None

        def put(values: dict[Key, Any]) -> None:
            now = variables.now()
            changed = {key: value for key, value in values.items() if now.get(key, _ABSENT) is not value}
            variables.assign(changed, now.keys() - originals.keys())

        def loaded(data: bytes) -> dict[Key, Any]:
            return pickling.load(
                data, lambda name: shared[name] if isinstance(name, int) else self._known[name]
            )

        try:
            put(loaded(pickled(False)))
            start = pickled(True)
            yield (lambda: pickled(True) != start), (lambda: put(loaded(start)))
        finally:
            put(originals)

    def _sorted(self, now: dict[Key, Any]) -> tuple[dict[Key, Any], list[Key]]:
        """The variables to save; and those that could change, and that building makes as they are."""
        changed, same, touched = {}, {}, dict[int, Any]()
        for key, value in now.items():
            (first, before), (digest, members) = (
                self._at_first.get(key, (_ABSENT, b"")),
                self._examined(value),
            )
            # Of what does not pickle there is no telling, but for a file that it only writes to.
            is_log = isinstance(value, io.IOBase) and (value.closed or not value.readable())
            if value is not first or digest != before or (digest == _UNPICKLABLE and not is_log):
                changed[key] = value
                touched |= members
            elif digest:
                same[key] = members
        whole = {id(now[key]): members for key, members in same.items() if id(now[key]) in touched}
        for key, members in list(same.items()):  # a changed variable may hold a part of an unchanged one
            if id(now[key]) not in whole and not touched.keys().isdisjoint(members):
                changed[key] = now[key]
                del same[key]
        return changed, list(same)

    def _examined(self, value: Any) -> tuple[bytes, dict[int, Any]]:
        """A digest, which is empty for what cannot change; and its members."""
        if isinstance(value, _IMMUTABLE) or id(value) in self._labels:
            return b"", {}
        if (
            type(value).__module__ in ("builtins", "collections")
            and isinstance(value, dict | list)
            and not value
        ):
            return b"empty", {id(value): value}
        pickler = pickling.StatePickler(lambda each: self._labels.get(id(each)), self._lent)
        try:
            return hashlib.sha256(pickler.dumps(value)).digest(), pickler.members
        except Exception:
            return _UNPICKLABLE, {}

    def _unsaveable(self, values: dict[Key, Any], error: Exception) -> Unsaveable:
        named = {name: value for (_, name), value in values.items()}
        own = getattr(named.pop("own", None), "__dict__", {})  # a plain class's attributes
        names = [name for name, value in (own | named).items() if self._examined(value)[0] == _UNPICKLABLE]
        return Unsaveable(f"{', '.join(names) or 'Its state'} does not pickle ({explain(error)})")
