"""A trial, and the id that its content gives it."""

from dataclasses import dataclass

from banditsweep.algorithms.algorithm import Algorithm
from banditsweep.datasets.problem import Problem
from banditsweep.settings import Settings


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


@dataclass(frozen=True, slots=True, eq=False)
class Trial:
    id: str
    setup: Setup
    seed: int
