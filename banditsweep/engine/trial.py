"""The round loop: one stack of trials, in lockstep, from the first round to the last."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any

import numpy as np

from banditsweep.algorithms.algorithm import Algorithm
from banditsweep.algorithms.parts.backend import Backend, backend_for
from banditsweep.algorithms.policy import Trials
from banditsweep.datasets.problem import Block, Problem
from banditsweep.engine.recording import Recorder
from banditsweep.outcome import Outcome
from banditsweep.plugins import Reads


@dataclass(frozen=True)
class Stack:
    """Trials that run together. It pickles small: the problem travels apart."""

    algorithm: Algorithm
    settings: list[dict[str, Any]]  # `Settings.model_dump()` of each trial
    seeds: list[int]
    rounds: int
    record: dict[str, int] = field(default_factory=dict)
    device: str = "cpu"

    def part(self, trials: Sequence[int]) -> "Stack":
        return replace(
            self, settings=[self.settings[i] for i in trials], seeds=[self.seeds[i] for i in trials]
        )


def run_stack(stack: Stack, problem: Problem, progress: Callable[[int], None] | None = None) -> list[Outcome]:
    """Run the stack on one thread and return an outcome for each trial, in order.

    A trial that diverges or raises gets a failed outcome and the others go on. `progress` is called with
    the rounds finished so far, after each block; what it raises passes through.
    """
    with Reads(stack.algorithm.plugin, stack.settings).watching() as reads:
        outcomes = _run_safely(stack, problem, progress)
    inputs = reads.inputs()
    for outcome in outcomes:
        outcome.inputs = inputs
    return outcomes


def _run_safely(stack: Stack, problem: Problem, progress: Callable[[int], None] | None) -> list[Outcome]:
    algorithm = stack.algorithm
    alone = algorithm.policy.runs_alone(algorithm.settings.model_validate(stack.settings[0]))
    if len(stack.seeds) > 1 and (alone or not (algorithm.keeps_trials_apart or _seem_apart(stack, problem))):
        parts = (stack.part([trial]) for trial in range(len(stack.seeds)))
        return [outcome for part in parts for outcome in _run(part, problem, progress)]
    return _run(stack, problem, progress)


def _run(stack: Stack, problem: Problem, progress: Callable[[int], None] | None) -> list[Outcome]:
    size, algorithm, xp = len(stack.seeds), stack.algorithm, backend_for(stack.device)
    settings = list(map(algorithm.settings.model_validate, stack.settings))
    with algorithm.isolated():
        game = _Game(stack, problem, xp)
        blocks = game.play(Trials(problem.shape, settings, stack.seeds, stack.rounds, xp))
        while True:
            try:
                rounds = next(blocks)
            except StopIteration:
                return game.outcomes()
            except (Exception, SystemExit) as error:
                if size == 1:
                    return [Outcome(error=algorithm.explain(error))]
                break
            if progress:
                progress(rounds)
    del game, blocks
    # A trial's result does not depend on its stack, so halving isolates the one that raised.
    halves = (stack.part(range(size // 2)), stack.part(range(size // 2, size)))
    return [outcome for half in halves for outcome in _run(half, problem, progress)]


def _seem_apart(stack: Stack, problem: Problem) -> bool:
    """Whether a user's hooks give two trials the same start together as alone.

    A mean over a whole array, or a draw from a global generator, would tie a result to its stack.
    """
    rounds = min(stack.rounds, 100 + 3 * problem.shape.arms)  # past the usual forced pulls
    record = {"parameters": rounds} if "parameters" in stack.algorithm.policy.records else {}
    brief = replace(stack, rounds=rounds, record=record)
    together = _run(brief.part([0, -1]), problem, None)
    return all(
        outcome.trace() == _run(brief.part([trial]), problem, None)[0].trace()
        for trial, outcome in zip((0, -1), together, strict=True)
    )


class _Game:
    """Holds what a policy must not see, and keeps the score."""

    def __init__(self, stack: Stack, problem: Problem, xp: Backend) -> None:
        self._stack, self._problem, self._xp = stack, problem, xp
        curves = (len(stack.seeds), stack.rounds)
        self._arms = np.zeros(curves, np.int32)
        self._rewards, self._regrets = np.zeros(curves, np.float32), np.zeros(curves, np.float32)
        self._diverged_by = np.zeros(len(stack.seeds), np.int64)  # a round; 0 while all is well
        self._select_seconds = self._update_seconds = 0.0
        self._recorder = Recorder(stack.record, stack.rounds)

    def play(self, trials: Trials) -> Iterator[int]:
        """Yields the rounds finished, after each block."""
        self._policy = policy = self._stack.algorithm.build(trials)
        streams = [self._problem.blocks(seed) for seed in policy.draws.seeds]
        done = 0
        while done < trials.rounds and not self._diverged_by.all():
            blocks = [next(stream, None) for stream in streams]
            if blocks[0] is None:
                raise ValueError(f"the data ends after {done:,} of {trials.rounds:,} rounds")
            done += self._play_block(blocks, done)  # type: ignore[arg-type]
            for array in policy.state():
                finite = self._xp.host(self._xp.isfinite(array).reshape(policy.trials, -1).all(1))
                self._diverged_by[~finite & (self._diverged_by == 0)] = done
            yield done

    def _play_block(self, blocks: list[Block], done: int) -> int:
        xp, policy, recorder = self._xp, self._policy, self._recorder
        rounds = min(len(blocks[0].expected), self._stack.rounds - done)

        def by_trial(name: str) -> np.ndarray:  # [rounds, trials, …]
            return policy.draws.spread([getattr(block, name)[:rounds] for block in blocks])

        contexts = by_trial("contexts").reshape(rounds, policy.trials, -1, policy.shape.features)
        if policy.trials == 1:
            contexts = contexts.copy()  # or a policy that edits its input would edit the data
        expected = by_trial("expected")
        paid = expected if blocks[0].rewards is None else by_trial("rewards")
        learned = policy.as_learned(paid, self._problem.reward_scale)
        items = repeat(None) if blocks[0].items is None else xp.put(by_trial("items").astype(np.int64))
        played = xp.zeros(rounds, policy.trials, dtype="int64")
        first_arm = xp.arange(policy.trials) * policy.arms

        clock, select, update = xp.clock, policy.select, policy.update
        selecting = updating = 0.0
        for index, (seen, identities, rewards) in enumerate(
            zip(xp.put(contexts), items, xp.put(learned), strict=False)
        ):
            policy.round = round = done + index + 1
            start = clock()
            arm = select(seen, identities)
            selecting += clock() - start
            played[index] = arm
            reward = rewards.take(first_arm + arm)[:, None]
            start = clock()
            update(arm, reward)
            updating += clock() - start
            if round == recorder.due:
                recorder.take(policy)
        self._select_seconds += selecting
        self._update_seconds += updating

        arms = xp.host(played)
        if arms.min() < 0 or arms.max() >= policy.arms:
            raise ValueError(
                f"select() must give arms from 0 to {policy.arms - 1}, got {arms.min()} to {arms.max()}"
            )
        cells = np.arange(arms.size).reshape(arms.shape) * policy.arms + arms
        # A maximum along the first axis is far faster than along a short last one.
        best = np.ascontiguousarray(np.moveaxis(expected, 2, 0)).max(0)
        span = slice(done, done + rounds)
        self._arms[:, span] = arms.T
        self._rewards[:, span] = paid.take(cells).T
        self._regrets[:, span] = (best - expected.take(cells)).T
        return rounds

    def outcomes(self) -> list[Outcome]:
        return [self._outcome(*each) for each in enumerate(self._policy.gradient_steps.tolist())]

    def _outcome(self, trial: int, gradient_steps: int | None) -> Outcome:
        size = len(self._arms)
        if round := self._diverged_by[trial]:
            error = f"diverged by round {round:,}: its numbers are no longer finite"
            return Outcome(error=error, diverged=True, stack_size=size)
        return Outcome(
            regret=float(self._regrets[trial].sum(dtype=np.float64)),
            reward=float(self._rewards[trial].sum(dtype=np.float64)),
            seconds=(self._select_seconds + self._update_seconds) / size,
            compiled=self._stack.algorithm.plugin is None,
            select_seconds=self._select_seconds / size,
            update_seconds=self._update_seconds / size,
            gradient_steps=gradient_steps,
            stack_size=size,
            arms=self._arms[trial],
            rewards=self._rewards[trial],
            regrets=self._regrets[trial],
            recordings=self._recorder.of_trial(trial),
        )
