"""Playing trials, one after another, each to its last round."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

import numpy as np

from banditsweep.algorithms.kernels.part import link
from banditsweep.algorithms.kernels.system import clock
from banditsweep.algorithms.policy import Game, Policy, Round
from banditsweep.engine.feed import Feed, Rounds
from banditsweep.engine.loop import GpuLoop, Loop
from banditsweep.engine.pending import Pending
from banditsweep.engine.recipe import Recipe
from banditsweep.engine.recording import Recorder
from banditsweep.engine.saving import Keeper, Saved
from banditsweep.engine.scorer import Scorer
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
    choose, pending = game.shape.choose, Pending(game.shape, policy.needs_whole_round, total)
    policy.make_room(total * choose)
    loop = (Loop if device == "cpu" else GpuLoop)(policy, pending, times_selects=setup.solo)
    arms, scorer = np.empty((total, choose), np.int32), Scorer(total, choose)
    recorder = Recorder(setup.record, total)
    done, stretch, seconds, first, owed = 0, STRETCH_GROWTH, 0.0, 0, 0
    if shorter and shorter.arms is not None:
        done = loop.decisions = len(shorter.arms) // choose
        arms[:done] = shorter.arms.reshape(done, choose)
        seconds, loop.select_seconds = shorter.seconds or 0.0, shorter.select_seconds or 0.0
        recorder.go_on(shorter.recordings, done)
    link()
    now = clock if device == "cpu" else loop.now
    for rounds in feed:
        contexts, items, offered, due, expected, paid = rounds
        last = min(total, first + len(paid))
        rewards = np.ascontiguousarray(
            algorithm.as_learned(paid, problem.reward_scale, setup.settings), float
        )
        if len(due):
            pending.make_room(max(first, done) + 1, due)
            _send_again(pending, rounds, rewards, arms[first : min(done, last)], first, done)
            owed += choose * int(np.count_nonzero(due[: last - first] > total))
        while done < last:
            at, stop, start = done - first, min(last, done + stretch, recorder.due), now()
            loop.play(contexts[at:], items[at:], offered[at:], due[at:], rewards[at:], arms[done:stop])
            while loop.is_waiting:
                policy.catch_up()
                loop.is_waiting = loop.deliver(loop.decisions)
            spent, done = now() - start, loop.decisions
            if loop.has_diverged:
                yield _diverged(done)
            seconds += spent
            stretch = 1 + int((done - first - at) * min(STRETCH_GROWTH, STRETCH_SECONDS / (spent + 1e-9)))
            if done == recorder.due:
                recorder.take(policy, done)
            if done < total:
                yield done
        scorer.add(first, arms[first:last], offered, expected, paid)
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
        arms=arms.ravel(),
        rewards=scorer.rewards,
        regrets=scorer.regrets,
        recordings=recorder.recordings,
        policy=_saved(setup, game, keeper, owed) if keeper and setup.saves else None,
    )


def _send_again(
    pending: Pending, rounds: Rounds, rewards: np.ndarray, arms: np.ndarray, first: int, done: int
) -> None:
    """Of the rounds that a shorter trial played, those whose rewards were on their way after its last."""
    for index in np.flatnonzero(rounds.due[: len(arms)] > done).tolist() if len(arms) else ():
        round = Round(first + index + 1, rounds.contexts[index], rounds.items[index], rounds.offered[index])
        pending.add(round, arms[index], rewards[index], rounds.due[index])


def _saved(setup: Setup, game: Game, keeper: Keeper, owed: int) -> bytes | None:
    try:
        saved = keeper.save(setup.rounds, setup.rounds * game.shape.choose - owed, owed)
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
