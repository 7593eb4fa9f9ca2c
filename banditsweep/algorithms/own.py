"""The user's own algorithm: a plain class, or a subclass of `NeuralPolicy`."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Self

import numpy as np

from banditsweep.algorithms.algorithm import Algorithm
from banditsweep.algorithms.isolation import borrowed_generators, seed_global_generators
from banditsweep.algorithms.parts.backend import Backend
from banditsweep.algorithms.plain import GIVEN, PlainPolicy
from banditsweep.algorithms.policy import Policy, Trials
from banditsweep.datasets.problem import Shape
from banditsweep.errors import InputError
from banditsweep.plugins import Plugin, Reads, explain, settings_of
from banditsweep.seeding import generator
from banditsweep.settings import Settings


@cache
def as_policy(kind: object) -> type[Policy]:
    """The class as the loop runs it."""
    name = getattr(kind, "__name__", repr(kind))
    if not inspect.isclass(kind):
        raise InputError(f"{name} is not a class. An algorithm is a class with select() and update().")
    if issubclass(kind, Policy):
        inherited = next(base for base in kind.__mro__[1:] if issubclass(base, Policy)).Settings
        if not issubclass(kind.Settings, inherited):
            raise InputError(
                f"{name}.Settings must extend its parent's: write class Settings(NeuralPolicy.Settings)."
            )
        return kind
    for method in ("select", "update"):
        if not callable(getattr(kind, method, None)):
            raise InputError(
                f"{name} has no {method}(). It needs select(contexts) and update(context, arm, reward)."
            )
    members = {"wrapped": kind, "Settings": settings_of(kind, GIVEN), "__doc__": kind.__doc__}
    return type(name, (PlainPolicy,), members)


@dataclass(eq=False)
class Own(Algorithm):
    use: str
    plugin: Plugin = field()  # so that the base's None is no default
    keeps_trials_apart = False

    @classmethod
    def find(cls, use: str, base: Path) -> Self:
        plugin = Plugin.find(use, base)
        as_policy(plugin.load())
        return cls(use, plugin)

    @property
    def policy(self) -> type[Policy]:
        if self._names_torch:  # even if only in a method: torch must be there to be seeded
            import_module("torch")
        return as_policy(self.plugin.load())

    @cached_property
    def _names_torch(self) -> bool:
        statement = re.compile(r"^\s*(import|from)\s.*\btorch\b", re.MULTILINE)
        return any(statement.search(module.source or "") for module in self.plugin.modules.values())

    @cached_property
    def fingerprint(self) -> str:
        return f"{self.plugin.fingerprint}@{self.revision}"

    @contextmanager
    def isolated(self) -> Iterator[None]:
        with super().isolated(), borrowed_generators():
            yield

    def build(self, trials: Trials) -> Policy:
        """From a new copy of its code, so that no earlier trial in this process can have left a trace."""
        kind = self.policy
        seed_global_generators(trials.seeds[0])
        fresh = self.plugin.load_afresh()
        seed_global_generators(trials.seeds[0])  # again, since many scripts seed them on import
        return kind(trials, fresh) if issubclass(kind, PlainPolicy) else fresh(trials)

    def explain(self, error: BaseException) -> str:
        return explain(error)

    def check(self, settings: Settings, shape: Shape) -> None:
        super().check(settings, shape)
        try:
            with self._probing():
                self._probe(settings, shape)
        except (Exception, SystemExit) as error:
            raise InputError(f"{self.use} cannot be built: {explain(error)}") from error

    def diagnostics(self, settings: Settings, shape: Shape) -> set[str]:
        """Its names are known only by asking it, after one made-up round."""
        rows = shape.arms if shape.encoding == "per_arm" else 1
        contexts = generator(0, "made-up round").random((1, rows, shape.features), dtype=np.float32)
        kind = self.policy
        if not hasattr(getattr(kind, "wrapped", kind), "diagnostics"):
            return set()
        try:
            with self._probing():
                policy = self._probe(settings, shape)
                policy.round = 1
                arm = policy.select(contexts, np.zeros((1, shape.arms), np.int64))
                policy.update(arm, np.ones((1, 1), np.float32))
                return {*kind.records, *policy.diagnostics()}
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{self.use} failed in a round played to list its diagnostics: {explain(error)}"
            ) from error

    @contextmanager
    def _probing(self) -> Iterator[None]:
        """Watched like a trial, since a library may keep what it reads now for the trials to come."""
        with Reads(self.plugin).watching(), self.isolated():
            yield

    def _probe(self, settings: Settings, shape: Shape) -> Policy:
        return self.build(Trials(shape, [settings], [0], 1, Backend()))
