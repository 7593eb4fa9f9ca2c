"""A trial, and the id that its content gives it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b

from banditsweep.algorithms.algorithm import Algorithm
from banditsweep.datasets.problem import Problem
from banditsweep.plugins import Plugin
from banditsweep.settings import Settings

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


@dataclass(frozen=True, slots=True, eq=False)
class Setup:
    """All of a trial but its seed."""

    algorithm: Algorithm
    settings: Settings
    problem: Problem
    rounds: int
    solo: bool
    record: dict[str, int]  # only what this algorithm offers
    label: str  # for messages, such as "ead on shuttle"

    @property
    def plugins(self) -> list[Plugin]:
        """The user's code that runs in it."""
        return [each for each in (self.algorithm.plugin, self.problem.plugin) if each]


@dataclass(frozen=True, slots=True, eq=False)
class Trial:
    id: str
    setup: Setup
    seed: int


def trials_of(setup: Setup, seeds: Iterable[int], device: str) -> list[Trial]:
    """A trial for each seed. Its id hashes all that can affect its result, and no label, order or path."""
    content = [
        setup.algorithm.fingerprint,
        setup.settings.for_id(),
        setup.problem.fingerprint,
        setup.rounds,
        setup.solo,
        setup.record,
        device.partition(":")[0],
    ]
    text = _canonical(content).encode()
    return [Trial(blake2b(b"%s%d" % (text, seed), digest_size=12).hexdigest(), setup, seed) for seed in seeds]
