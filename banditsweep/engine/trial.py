"""A trial: an algorithm at its settings, on a problem, from a seed."""

from dataclasses import dataclass

from banditsweep.algorithms.algorithm import Algorithm
from banditsweep.datasets.problem import Problem
from banditsweep.engine.recording import recorded_numbers
from banditsweep.plugins import Plugin
from banditsweep.settings import Settings


@dataclass(frozen=True, slots=True, eq=False)
class Setup:
    """All of a trial but its seed."""

    algorithm: Algorithm
    settings: Settings
    problem: Problem
    rounds: int
    solo: bool  # choosing and updating are timed apart
    record: dict[str, int]  # only what this algorithm offers
    label: str  # for messages, such as "ead on shuttle"

    @property
    def plugins(self) -> list[Plugin]:
        """The user's code that runs in it."""
        return [each for each in (self.algorithm.plugin, self.problem.plugin) if each]

    def bytes_needed(self) -> int:
        """Roughly, for one trial. Raises `InputError` if it would record too much."""
        shape = self.problem.shape
        block = 16 * shape.block_rounds * (shape.features * shape.contexts + 4 * shape.arms)
        results = 32 * self.rounds + 8 * recorded_numbers(self.record, self.rounds)
        return self.algorithm.bytes_needed(self.settings, shape, self.rounds) + block + results


@dataclass(frozen=True, slots=True, eq=False)
class Trial:
    id: str
    setup: Setup
    seed: int
