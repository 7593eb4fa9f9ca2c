"""The round loop: one stack of trials, in lockstep, from the first round to the last."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from banditsweep.algorithms.algorithm import Algorithm
from banditsweep.datasets.problem import Problem
from banditsweep.outcome import Outcome


@dataclass(frozen=True)
class Stack:
    """Trials that run together. It pickles small: the problem travels apart."""

    algorithm: Algorithm
    settings: list[dict[str, Any]]  # `Settings.model_dump()` of each trial
    seeds: list[int]
    rounds: int
    record: dict[str, int] = field(default_factory=dict)
    device: str = "cpu"


def run_stack(stack: Stack, problem: Problem, progress: Callable[[int], None] | None = None) -> list[Outcome]:
    """Run the stack on one thread and return an outcome for each trial, in order.

    A trial that diverges or raises gets a failed outcome and the others go on. `progress` is called with
    the rounds finished so far, after each block; what it raises passes through.
    """
    raise NotImplementedError
