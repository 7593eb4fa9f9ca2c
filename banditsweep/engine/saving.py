"""A saved policy: a zip of JSON and `.npy` arrays, which `numpy.load` opens too. Reading one runs no code."""

import io
import json
import zipfile
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from banditsweep import __version__
from banditsweep.algorithms.kernels.state import Misfit, State, restore, state_of
from banditsweep.algorithms.policy import Policy
from banditsweep.errors import InputError
from banditsweep.plugins.isolation import generator_states, set_generator_states
from banditsweep.plugins.own_state import OwnState

FORMAT = 1
HEADER = "policy.json"


@dataclass
class Saved:
    """Each dict holds JSON values and arrays."""

    state: State
    # `decisions` made, `rewards` learned from and those still `owed`, and a `Bandit`'s latest `contexts`
    counts: dict[str, Any]
    own: dict[str, Any] = field(default_factory=dict)  # of the user's code: what it changed, as a pickle
    recipe: dict[str, Any] = field(default_factory=dict)  # see `Recipe`; a search's trials need none

    @property
    def is_exact(self) -> bool:
        """Whether a policy goes on from it just as the original would."""
        return self.own.get("is_exact", True)

    def to_bytes(self) -> bytes:
        arrays: dict[str, np.ndarray] = {}

        def plain(value: Any, path: str) -> Any:
            if isinstance(value, np.ndarray | bytes):
                arrays[path] = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
                return {"$bytes" if isinstance(value, bytes) else "$array": path}
            if isinstance(value, dict):
                return {name: plain(item, f"{path}/{name}") for name, item in value.items()}
            if isinstance(value, list | tuple) and len(value) < 100:  # a longer one is of numbers or names
                return [plain(item, f"{path}/{index}") for index, item in enumerate(value)]
            return value

        header = {"format": FORMAT, "version": __version__} | {n: plain(v, n) for n, v in vars(self).items()}
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            archive.writestr(zipfile.ZipInfo(HEADER), json.dumps(header))
            for path, array in arrays.items():
                with archive.open(f"{path}.npy", "w", force_zip64=array.nbytes > 1 << 30) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, source: str) -> "Saved":
        """Raises `InputError`, which names `source`."""
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:

                def filled(value: dict[str, Any]) -> Any:
                    if value.keys() not in ({"$array"}, {"$bytes"}):
                        return value
                    member = io.BytesIO(archive.read(f"{next(iter(value.values()))}.npy"))  # checks its CRC
                    array = np.lib.format.read_array(member, allow_pickle=False)
                    return array.tobytes() if "$bytes" in value else array

                if sum(member.file_size for member in archive.infolist()) > max(100 * len(data), 1 << 30):
                    raise ValueError("it unpacks to too much")
                text = archive.read(HEADER)
                if (header := json.loads(text))["format"] <= FORMAT:
                    header = json.loads(text, object_hook=filled)
                    return cls(*(dict(header[name]) for name in cls.__dataclass_fields__))
        except Exception as error:  # zipfile and numpy raise a dozen kinds
            raise InputError(f"{source} is damaged, or is no saved policy ({error}).") from None
        raise InputError(
            f"{source} has policy format {header['format']}, and this release of banditsweep reads up to "
            f"format {FORMAT}. Upgrade banditsweep."
        )


class Keeper:
    """Saves a policy, and restores one. Make it as soon as the policy is built, in the same isolation."""

    def __init__(self, policy: Policy) -> None:
        objects = policy.own_objects()
        self.policy, self.own = policy, OwnState(objects, policy.lent()) if objects else None

    def save(self, decisions: int, rewards: int, owed: int) -> Saved:
        """Raises `Unsaveable`."""
        own = {**self.own.dump()._asdict(), "generators": generator_states()} if self.own else {}
        return Saved(state_of(self.policy), {"decisions": decisions, "rewards": rewards, "owed": owed}, own)

    def restore(self, saved: Saved) -> None:
        """This unpickles, if the policy runs the user's code."""
        if not all(
            type(count := saved.counts[name]) is int and count >= 0
            for name in ("decisions", "rewards", "owed")
        ):
            raise Misfit(f"a count of {count!r}")
        if self.own:
            self.own.load(saved.own["pickled"])
            set_generator_states(saved.own["generators"])
        self.policy.make_room(saved.counts["rewards"])
        restore(self.policy, saved.state)
