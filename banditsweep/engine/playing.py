"""Playing trials, one after another, each to its last round."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

import numpy as np

from banditsweep.algorithms.kernels.part import link
from banditsweep.algorithms.kernels.system import clock
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.engine.feed import Feed
from banditsweep.engine.loop import GpuLoop, Loop, Scorer
from banditsweep.engine.recipe import Recipe
from banditsweep.engine.recording import Recorder
from banditsweep.engine.saving import Keeper, Saved
from banditsweep.engine.trial import Setup, Trial
from banditsweep.errors import InputError
from banditsweep.outcome import Outcome
from banditsweep.plugins import explain
from banditsweep.plugins.isolation import free_old_copies, isolated, seed_global_generators
from banditsweep.plugins.own_state import Unsaveable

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
        imports = setup.imports + ("torch",) * (place != "cpu")
        if not (imports or setup.plugins):
            yield _played(trial, feed, place, progress)
            continue
        with isolated(imports), ExitStack() as watch:
            reads = setup.algorithm.watching(setup.settings, watch)
            seed_global_generators(seed)
            outcome = _played(trial, feed, place, progress)
        outcome.inputs = reads.inputs()
        free_old_copies()
        yield outcome


def _played(trial: Trial, feed: Feed, device: str, progress: Callable[[int], None] | None) -> Outcome:
    stretches = _stretches(trial, feed, device)
    while True:
        try:
            reached = next(stretches)
        except (Exception, SystemExit) as error:
            return Outcome(error=explain(error))
        if isinstance(reached, Outcome):
            return reached
        if progress:
            progress(reached)


def _started(trial: Trial, game: Game) -> tuple[Policy, Keeper | None, Outcome | None]:
    """Also returns the shorter trial that it goes on from, if it does."""
    setup = trial.setup
    policy = setup.algorithm.build(setup.settings, game)
    keeper = Keeper(policy) if setup.saves or trial.shorter else None
    if not (keeper and trial.shorter):
        return policy, keeper, None
    with suppress(Exception):  # the user's pickle may fail in any way, and round 1 leads to the same result
        if (saved := Saved.from_bytes(trial.shorter.policy or b"", "Its state")).is_exact:
            keeper.restore(saved)
            return policy, keeper, trial.shorter
    if keeper.own:
        seed_global_generators(game.seed)
    return _started(replace(trial, shorter=None), game)


def _stretches(trial: Trial, feed: Feed, device: str) -> Iterator[int | Outcome]:
    """The rounds finished after each stretch of the loop, and at last the outcome."""
    setup = trial.setup
    algorithm, problem, total = setup.algorithm, setup.problem, setup.rounds
    game = algorithm.game(problem, total, trial.seed, device)
    policy, keeper, shorter = _started(trial, game)
    policy.make_room(total)
    loop = (Loop if device == "cpu" else GpuLoop)(policy, times_selects=setup.solo)
    arms, scorer, recorder = np.empty(total, np.int32), Scorer(total), Recorder(setup.record, total)
    done, stretch, seconds, first = 0, STRETCH_GROWTH, 0.0, 0
    if shorter and shorter.arms is not None:
        done = loop.decisions = len(shorter.arms)
        arms[:done], seconds, loop.select_seconds = (
            shorter.arms,
            shorter.seconds or 0.0,
            shorter.select_seconds or 0.0,
        )
        recorder.go_on(shorter.recordings, done)
    link()
    now = clock if device == "cpu" else loop.now
    for contexts, items, expected, paid in feed:
        last = min(total, first + len(paid))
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
        if (first := last) == total:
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
        policy=_saved(setup, game, keeper) if keeper and setup.saves else None,
    )


def _saved(setup: Setup, game: Game, keeper: Keeper) -> bytes | None:
    try:
        saved = keeper.save(setup.rounds, setup.rounds)
    except Unsaveable as error:
        if setup.keeps_policy:
            raise InputError(f"keep_policies cannot keep it: {error}") from None
        return None  # so the longer trial starts from round 1
    if not setup.keeps_policy:
        return saved.to_bytes() if saved.is_exact else None
    problem = setup.problem
    recipe = Recipe(
        setup.algorithm, setup.settings, game, problem.reward_scale, problem.preprocessing, problem.arm_names
    )
    return replace(saved, recipe=recipe.written()).to_bytes()


def _diverged(round: int) -> Outcome:
    return Outcome(error=f"diverged by round {round:,}: its numbers are no longer finite", diverged=True)
