"""Running one stack in this process, with whatever goes wrong turned into an event."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib import import_module

from banditsweep.datasets.problem import Problem
from banditsweep.engine.trial import Stack, run_stack
from banditsweep.machine import Machine
from banditsweep.orchestrator.messages import Finished, Job, Lost
from banditsweep.outcome import Outcome
from banditsweep.plugins import explain


def warm_up(stack: Stack) -> None:
    """Import what the stack needs, which is no part of its time."""
    for module in stack.algorithm.policy.imports:
        import_module(module)


def attempt(job: Job, stack: Stack, problem: Problem, progress: Callable[[int], None]) -> Finished | Lost:
    start = time.monotonic()
    try:
        outcomes = (_run_apart if job.apart else run_stack)(stack, problem, progress)
    except (Exception, SystemExit) as error:
        return Lost(job.id, "raised", explain(error))
    return Finished(job.id, outcomes, time.monotonic() - start, _machine(job.gpu))


def _run_apart(stack: Stack, problem: Problem, progress: Callable[[int], None]) -> list[Outcome]:
    outcomes: list[Outcome] = []

    def mean_progress(rounds: int) -> None:
        progress((len(outcomes) * stack.rounds + rounds) // len(stack.seeds))

    for settings, seed in zip(stack.settings, stack.seeds, strict=True):
        outcomes += run_stack(replace(stack, settings=[settings], seeds=[seed]), problem, mean_progress)
    return outcomes


@cache
def _machine(gpu: bool) -> Machine:
    if not gpu:
        return Machine.here()
    import torch

    return replace(Machine.here(), hardware=torch.cuda.get_device_name())
