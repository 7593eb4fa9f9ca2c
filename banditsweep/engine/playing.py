"""Playing trials, one after another, each from its first round to its last."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

import numpy as np

from banditsweep.algorithms.kernels.part import link
from banditsweep.engine.feed import Feed
from banditsweep.engine.loop import GpuLoop, Loop, Scorer
from banditsweep.engine.recording import Recorder
from banditsweep.engine.trial import Setup, Trial
from banditsweep.outcome import Outcome
from banditsweep.plugins import Reads, explain
from banditsweep.plugins.isolation import free_old_copies, isolated, seed_global_generators

STRETCH_SECONDS = 0.05  # for which the loop plays on before Python has a look
STRETCH_GROWTH = 16


def play(
    trials: Sequence[Trial], device: str = "cpu", progress: Callable[[int], None] | None = None
) -> Iterator[Outcome]:
    """Each trial's outcome, on one thread. One that diverges or raises fails, and the others go on.

    `progress` gets the rounds that the trial under way has finished. What it raises passes through.
    """
    feed = None
    for trial, following in zip(trials, [*trials[1:], None], strict=True):
        setup, seed = trial.setup, trial.seed
        if feed is None or (feed.problem, feed.seed) != (setup.problem, seed):
            feed = Feed(setup.problem, seed, is_shared=following is not None and following.seed == seed)
        outcome = _play_apart(setup, feed, device if setup.algorithm.has_network else "cpu", progress)
        if setup.plugins:
            free_old_copies()
        yield outcome


def _play_apart(setup: Setup, feed: Feed, device: str, progress: Callable[[int], None] | None) -> Outcome:
    imports, reads = (*setup.algorithm.imports, *["torch"] * (device != "cpu")), None
    with ExitStack() as context:
        if imports or setup.plugins:
            context.enter_context(isolated(imports))
            seed_global_generators(feed.seed)
        if setup.plugins:
            reads = context.enter_context(
                Reads(setup.algorithm.plugin, setup.settings.model_dump()).watching()
            )
        context.enter_context(np.errstate(all="ignore"))
        stretches = _stretches(setup, feed, device)
        while isinstance(outcome := _next_or_failure(stretches), int):
            if progress:
                progress(outcome)
    outcome.inputs = reads.inputs() if reads else None
    return outcome


def _next_or_failure(stretches: Iterator[int | Outcome]) -> int | Outcome:
    try:
        return next(stretches)
    except (Exception, SystemExit) as error:
        return Outcome(error=explain(error))


def _stretches(setup: Setup, feed: Feed, device: str) -> Iterator[int | Outcome]:
    """The rounds finished after each stretch of the loop, and at last the outcome."""
    algorithm, problem, total = setup.algorithm, setup.problem, setup.rounds
    policy = algorithm.build(setup.settings, problem.shape, feed.seed, device)
    policy.make_room(total)
    loop = (Loop if device == "cpu" else GpuLoop)(policy, times_selects=setup.solo)
    arms, scorer, recorder = np.empty(total, int), Scorer(total), Recorder(setup.record, total)
    link()
    done, stretch, seconds = 0, 1, 0.0
    for contexts, items, expected, paid in feed:
        first, last = done, min(total, done + len(paid))
        rewards = np.ascontiguousarray(
            algorithm.as_learned(paid, problem.reward_scale, setup.settings), float
        )
        while done < last:
            at, stop, start = done - first, min(last, done + stretch, recorder.due), loop.now()
            loop.play(contexts[at:], items[at:], rewards[at:], arms[done:stop])
            if loop.is_waiting:
                loop.is_waiting = False
                policy.catch_up()
            spent, done = loop.now() - start, loop.decisions
            if loop.has_diverged:
                yield _diverged(done)
            seconds += spent
            stretch = 1 + int((done - first - at) * min(STRETCH_GROWTH, STRETCH_SECONDS / (spent + 1e-9)))
            if done == recorder.due:
                recorder.take(policy, done)
            yield done
        scorer.add(first, arms[first:last], expected, paid)
        if done == total:
            break
    else:
        raise ValueError(f"the data ends after {done:,} of {total:,} rounds")
    if not policy.is_finite():
        yield _diverged(done)
    yield Outcome(
        regret=float(scorer.regrets.sum(dtype=np.float64)),
        reward=float(scorer.rewards.sum(dtype=np.float64)),
        seconds=seconds,
        select_seconds=loop.select_seconds if setup.solo else None,
        update_seconds=seconds - loop.select_seconds if setup.solo else None,
        compiled=loop.is_compiled,
        gradient_steps=policy.gradient_steps(),
        arms=arms.astype(np.int32),
        rewards=scorer.rewards,
        regrets=scorer.regrets,
        recordings=recorder.recordings,
    )


def _diverged(round: int) -> Outcome:
    return Outcome(error=f"diverged by round {round:,}: its numbers are no longer finite", diverged=True)
