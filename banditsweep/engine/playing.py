"""Playing trials, one after another, each from its first round to its last."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from banditsweep.algorithms.kernels.part import link
from banditsweep.algorithms.kernels.system import clock
from banditsweep.engine.feed import Feed
from banditsweep.engine.loop import GpuLoop, Loop, Scorer
from banditsweep.engine.recording import Recorder
from banditsweep.engine.trial import Setup, Trial
from banditsweep.outcome import Outcome
from banditsweep.plugins import Reads, explain
from banditsweep.plugins.isolation import free_old_copies, isolated, seed_global_generators

STRETCH_SECONDS = 0.05  # for which the loop plays on before Python has a look
STRETCH_GROWTH = 16  # also the rounds in the first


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
        place = device if setup.algorithm.has_network else "cpu"
        imports = (*setup.algorithm.imports, "torch") if place != "cpu" else setup.algorithm.imports
        if not (imports or setup.plugins):
            yield _played(setup, feed, place, progress)
            continue
        with (
            isolated(imports),
            Reads(setup.algorithm.plugin, setup.settings.model_dump()).watching() as reads,
        ):
            seed_global_generators(seed)
            outcome = _played(setup, feed, place, progress)
        outcome.inputs = reads.inputs()
        free_old_copies()
        yield outcome


def _played(setup: Setup, feed: Feed, device: str, progress: Callable[[int], None] | None) -> Outcome:
    stretches = _stretches(setup, feed, device)
    while True:
        try:
            reached = next(stretches)
        except (Exception, SystemExit) as error:
            return Outcome(error=explain(error))
        if isinstance(reached, Outcome):
            return reached
        if progress:
            progress(reached)


def _stretches(setup: Setup, feed: Feed, device: str) -> Iterator[int | Outcome]:
    """The rounds finished after each stretch of the loop, and at last the outcome."""
    algorithm, problem, total = setup.algorithm, setup.problem, setup.rounds
    policy = algorithm.build(setup.settings, problem.shape, feed.seed, device)
    policy.make_room(total)
    loop = (Loop if device == "cpu" else GpuLoop)(policy, times_selects=setup.solo)
    arms, scorer, recorder = np.empty(total, np.int32), Scorer(total), Recorder(setup.record, total)
    link()
    now = clock if device == "cpu" else loop.now
    done, stretch, seconds = 0, STRETCH_GROWTH, 0.0
    for contexts, items, expected, paid in feed:
        first, last = done, min(total, done + len(paid))
        rewards = np.ascontiguousarray(
            algorithm.as_learned(paid, problem.reward_scale, setup.settings), float
        )
        while done < last:
            at, stop, start = done - first, min(last, done + stretch, recorder.due), now()
            loop.play(contexts[at:], items[at:], rewards[at:], arms[done:stop])
            if loop.is_waiting:
                loop.is_waiting = False
                policy.catch_up()
            spent, done = now() - start, loop.decisions
            if loop.has_diverged:
                yield _diverged(done)
            seconds += spent
            stretch = 1 + int((done - first - at) * min(STRETCH_GROWTH, STRETCH_SECONDS / (spent + 1e-9)))
            if done == recorder.due:
                recorder.take(policy, done)
            if done < total:
                yield done
        scorer.add(first, arms[first:last], expected, paid)
        if done == total:
            break
    else:
        raise ValueError(f"the data ends after {done:,} of {total:,} rounds")
    if not policy.is_finite():
        yield _diverged(done)
    yield Outcome(
        regret=scorer.regret,
        reward=scorer.reward,
        seconds=seconds,
        select_seconds=loop.select_seconds if setup.solo else None,
        update_seconds=seconds - loop.select_seconds if setup.solo else None,
        compiled=loop.is_compiled,
        gradient_steps=policy.gradient_steps(),
        arms=arms,
        rewards=scorer.rewards,
        regrets=scorer.regrets,
        recordings=recorder.recordings,
    )


def _diverged(round: int) -> Outcome:
    return Outcome(error=f"diverged by round {round:,}: its numbers are no longer finite", diverged=True)
