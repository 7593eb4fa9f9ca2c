"""What the engine knows of a data set: a shape and, for each seed, a stream of rounds."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, ClassVar, Literal

import numpy as np

from banditsweep.datasets.conditions import Conditions
from banditsweep.datasets.preprocessing import Preprocessing
from banditsweep.datasets.public.downloads import RawFile
from banditsweep.datasets.rewards import RewardScale
from banditsweep.hashing import hash_of
from banditsweep.plugins import Plugin
from banditsweep.settings import setting

Encoding = Literal["disjoint", "shared", "per_arm"]
ENCODING_HELP = "disjoint: the context in its arm's block of a long vector; shared: an output for each arm"
MAX_ARMS = 1_000
SAMPLE_SEEDS = range(2**63, 2**63 + 8)  # their rewards stand for the problem's; no trial can have them


@dataclass(frozen=True)
class Shape:
    """All that a policy is told before the first round.

    Under `disjoint` and `shared` a round has one context and an arm keeps its meaning from round to round;
    the engine applies the encoding. Under `per_arm` each arm brings a context of its own.
    """

    arms: int
    features: int  # of one context, before any disjoint encoding
    encoding: Encoding
    items: int = 0  # how many things take turns as arms; 0 where an arm's place is its identity
    one_pays: bool = False  # in every round exactly one arm pays 1 and the others 0
    unit_rewards: bool = False  # every reward lies in [0, 1], or can be rescaled to
    choose: int = 1  # arms played in a round
    has_offers: bool = False  # in some rounds, not every arm can be played

    @property
    def contexts(self) -> int:
        """In a round."""
        return self.arms if self.encoding == "per_arm" else 1

    @property
    def block_rounds(self) -> int:
        """Rounds in a block. It follows from the shape alone, so a short run is a prefix of a long one."""
        numbers = self.features * self.contexts + self.arms
        return max(1, min(256, 65_536 // numbers))


@dataclass(frozen=True, slots=True)
class Block:
    """Consecutive rounds of one seed. The engine never writes to these arrays."""

    contexts: np.ndarray  # float32 [rounds, features], or [rounds, arms, features] under `per_arm`
    expected: np.ndarray  # [rounds, arms]; float32, but float64 where the problem has a `reward_scale`
    rewards: np.ndarray | None = None  # likewise, with noise; None where they equal `expected`
    items: np.ndarray | None = None  # integers [rounds, arms] below `Shape.items`, where that is not 0
    offered: np.ndarray | None = None  # bool [rounds, arms], where the shape `has_offers`
    due: np.ndarray | None = None  # int64 [rounds]: the round after whose choice its rewards arrive, if late

    @property
    def paid(self) -> np.ndarray:
        return self.expected if self.rewards is None else self.rewards


def one_pays(paying: np.ndarray, arms: int) -> np.ndarray:
    """The rewards of rounds in which these arms pay 1, and the others 0."""
    return _identity(arms).take(paying, axis=0)


@lru_cache(maxsize=8)
def _identity(arms: int) -> np.ndarray:
    return np.eye(arms, dtype=np.float32)


class Problem(ABC):
    """A loaded data set. It pickles whole, so a worker needs none of its files."""

    shape: Shape
    fingerprint: str  # hashes the revision, the settings in use and the data's contents; never a path
    length: int | None = None  # the rounds that it can give; None if there is no end
    ending = "at its last row"  # why it stops there
    plugin: Plugin | None = None
    reward_scale: RewardScale | None = None  # where rewards come in the user's own units
    preprocessing: Preprocessing | None = None  # where contexts are made from raw rows
    arm_names: Sequence[str] = ()
    conditions = Conditions()  # those laid over its `base`

    @property
    def base(self) -> "Problem":
        """What holds the data. Problems that differ only in their conditions share it."""
        return self

    @abstractmethod
    def blocks(self, seed: int) -> Iterator[Block]:
        """The rounds of `seed`, `shape.block_rounds` at a time. Only the last block may be shorter."""

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        """The least and the greatest reward. Where nothing bounds them, those of a sample."""
        if self.shape.unit_rewards and not self.reward_scale:
            return 0.0, 1.0
        sample = sampled_rewards(self.blocks)
        return float(sample.min()), float(sample.max())

    @cached_property
    def pays_0_or_1(self) -> bool:
        """Where nothing says so, by a sample."""
        return self.shape.one_pays or bool(np.isin(sampled_rewards(self.blocks), (0, 1)).all())

    def in_order(self) -> "Problem | None":
        """The same with its rows in their stored order, if it has rows."""
        return None

    @cached_property
    def naming(self) -> str:
        """Hashes what a kept policy holds beyond the `fingerprint`: names of columns, categories and arms."""
        return hash_of(self.preprocessing and self.preprocessing.facts, list(self.arm_names))[:16]

    def describe(self, rounds: int, seeds: Sequence[int]) -> list[str]:
        """Sentences that a run should tell its user: how a table was read, how many rounds repeat."""
        return []

    def caveats(self, rounds: int) -> list[str]:
        """Why regret here may measure something other than learning. A report shows these with its answer."""
        return []


def sampled_rewards(blocks_of: Callable[[int], Iterator[Block]]) -> np.ndarray:
    """[rounds, arms]; or, of those on offer, a vector."""
    blocks = sampled_blocks(blocks_of)
    return np.concatenate([each.paid if each.offered is None else each.paid[each.offered] for each in blocks])


def sampled_blocks(blocks_of: Callable[[int], Iterator[Block]]) -> Iterator[Block]:
    return (block for seed in SAMPLE_SEEDS for block in islice(blocks_of(seed), 2))


class DataSet(Conditions):
    """A problem's settings, and the way to load it. The docstring is its entry in `list` and the docs."""

    revision: ClassVar[int] = 1  # raise it when the same settings would give other rounds

    @abstractmethod
    def load(self) -> Problem:
        """Read, download or set up the data, with no conditions laid over it. Raises `InputError`."""

    def _own_names(self) -> Collection[str]:
        """Of conditions, those that it takes as settings of its own."""
        return ()

    def used(self) -> dict[str, Any]:
        """Less the conditions, which `load` does not read."""
        laid_over = conditions_of(self)
        return {name: value for name, value in self.unreplaced_values().items() if name not in laid_over}

    def files(self) -> list[RawFile]:
        """The public files that it reads, for `banditsweep fetch`."""
        return []

    def _fingerprint(self, contents: str = "", without: Collection[str] = ()) -> str:
        """Hash the problem. `without` names settings whose whole effect is already in `contents`."""
        used = {name: value for name, value in self.for_id().items() if name not in without}
        text = json.dumps([type(self).__name__, self.revision, used, contents], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()


def conditions_of(dataset: DataSet) -> dict[str, Any]:
    """The values of those that are to be laid over its problem."""
    return {
        name: getattr(dataset, name) for name in Conditions.model_fields if name not in dataset._own_names()
    }


class OneContext(DataSet):
    """A problem whose rounds have one context for all arms."""

    encoding: Literal["disjoint", "shared"] = setting("disjoint", ENCODING_HELP)
