"""Every algorithm under conditions, against a slow loop that keeps its rewards in a list."""

import tracemalloc
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from banditsweep import Bandit
from banditsweep.algorithms.policy import Round
from banditsweep.algorithms.registry import NAMES, resolve
from banditsweep.engine.playing import play
from banditsweep.engine.trial import Setup, Trial
from banditsweep.testing import ENCODINGS, Easy
from tests.algorithms.playing import algorithm_of, conditioned, learn, load, run

TOGETHER = {
    "delay": 6,
    "delay_draw": "geometric",
    "batch": 3,
    "choose": 2,
    "available": 0.7,
    "flip": 0.1,
    "reward_noise": 0.1,
    "drift": "gradual",
    "drift_every": 70,
}
ALONE = [
    {"delay": 1},
    {"delay": 300},
    {"delay": 20, "delay_draw": "uniform"},
    {"delay": 200, "delay_draw": "geometric"},
    {"batch": 7},
    {"batch": 300},
    {"choose": 2},
    {"choose": 3},
    {"available": 0.3},
    {"flip": 0.2},
    {"reward_noise": 0.5},
    {"drift": "abrupt", "drift_every": 100},
    {"drift": "gradual", "drift_every": 100},
]


def small(use):
    return {"width": 8} if resolve(use).has_network else {}


def rounds_in(problem, seed):
    """Each round, what its arms are expected to pay and do pay, and when that arrives."""
    number = 0
    for block in problem.blocks(seed):
        for at in range(len(block.expected)):
            number += 1
            items = np.zeros(0, int) if block.items is None else block.items[at].astype(int)
            offered = np.zeros(0, bool) if block.offered is None else block.offered[at]
            round = Round(number, np.atleast_2d(block.contexts[at]), items, offered)
            yield round, block.expected[at], block.paid[at], number if block.due is None else block.due[at]


def slowly(use, problem, rounds, seed):
    algorithm, choose = resolve(use), problem.shape.choose
    policy = algorithm.build(algorithm.settings(**small(use)), algorithm.game(problem, rounds, seed))
    policy.make_room(rounds * choose)
    waiting, arms, rewards, regrets = [], [], [], []
    for round, expected, paid, due in islice(rounds_in(problem, seed), rounds):
        policy.select_several(round, chosen := np.empty(choose, np.int32))
        on_offer = expected[round.offered] if len(round.offered) else expected
        regrets.append(np.sort(on_offer)[-choose:].sum() - expected[chosen].sum())
        arms += list(chosen)
        rewards += list(paid[chosen])
        waiting += [(due, round, int(arm), paid[arm]) for arm in chosen]
        for due, earlier, arm, reward in waiting:
            if due == round.number:
                learn(policy, earlier._replace(number=round.number), arm, reward)
    return arms, rewards, regrets


def check_against_the_slow_loop(use, problem, rounds):
    [outcome] = run(use, problem, rounds, [(4, small(use))])
    arms, rewards, regrets = slowly(use, problem, rounds, 4)
    np.testing.assert_array_equal(outcome.arms, arms)
    np.testing.assert_array_equal(outcome.rewards, rewards)
    np.testing.assert_allclose(outcome.regrets, regrets, atol=1e-6)
    assert (outcome.regret, outcome.reward) == pytest.approx((sum(regrets), sum(rewards)), abs=1e-2)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("use", NAMES)
def test_all_conditions_together_match_the_slow_loop(use, encoding):
    check_against_the_slow_loop(use, conditioned(Easy(encoding), **TOGETHER), 300)


@pytest.mark.parametrize("conditions", ALONE, ids=str)
@pytest.mark.parametrize(("use", "encoding"), [("lints", "disjoint"), ("neural_linear", "per_arm")])
def test_each_condition_matches_the_slow_loop(use, encoding, conditions):
    check_against_the_slow_loop(use, conditioned(Easy(encoding), **conditions), 700)


class Misleading(Easy):
    def blocks(self, seed):
        return (replace(block, expected=np.roll(block.expected, 1, 1)) for block in super().blocks(seed))


@pytest.mark.parametrize("encoding", ["disjoint", "per_arm"])
@pytest.mark.parametrize("use", NAMES)
def test_nothing_learns_early(use, encoding):
    def arms(kind, **conditions):
        return run(use, conditioned(kind(encoding), **conditions), 400, [(0, small(use))])[0].arms

    for conditions in ({"delay": 400}, {"delay": 399}, {"batch": 400}):
        np.testing.assert_array_equal(arms(Easy, **conditions), arms(Misleading, **conditions))
    for conditions, blind in (({"delay": 150}, 151), ({"batch": 150}, 150)):
        differ = arms(Easy, **conditions) != arms(Misleading, **conditions)
        assert not differ[:blind].any() and differ[blind:].any() == (use != "random")


@pytest.mark.parametrize("choose", [1, 3])
@pytest.mark.parametrize("name", ["synthetic", "digits"])
@pytest.mark.parametrize("use", NAMES)
def test_no_arm_is_played_off_offer_or_twice_in_a_round(use, name, choose):
    problem = load(name, available=0.3, choose=choose)
    forced = {"warmup_pulls": 5} if "warmup_pulls" in resolve(use).settings.model_fields else {}
    arms = run(use, problem, 150, [(0, small(use) | forced)])[0].arms.reshape(150, choose)
    for chosen, (round, *_) in zip(arms, rounds_in(problem, 0), strict=False):
        assert round.offered[chosen].all() and len(set(chosen)) == choose


@pytest.mark.parametrize("conditions", [{}, {"available": 0.6}, {"choose": 3}, {"delay": 1000}], ids=str)
def test_forced_pulls_reach_every_arm(conditions):
    [outcome] = run("greedy", load("digits", **conditions), 50, [(0, {"warmup_pulls": 5})])
    assert np.bincount(outcome.arms, minlength=10).min() >= (2 if "available" in conditions else 5)


@pytest.mark.parametrize(
    ("use", "settings"),
    [(use, small(use)) for use in NAMES] + [("lints", {"window": 30, "discount": 0.97})],
    ids=str,
)
def test_a_saved_trial_goes_on_with_the_rewards_that_were_on_their_way(use, settings):
    algorithm, problem = algorithm_of(use, settings), conditioned(Easy("per_arm"), **TOGETHER)
    whole = Setup(algorithm, algorithm.settings(**settings), problem, 600, False, {}, use)
    whole, shorter = replace(whole, may_go_on=True), None
    for stop in (1, 2, 50, 255, 256, 258, 600):
        [shorter] = play([Trial("", replace(whole, rounds=stop), 2, shorter)])
        shorter.seconds += 1000  # which a start from round 1 would lose
    assert shorter.seconds > 7000 and shorter.trace() == next(play([Trial("", whole, 2)])).trace()


@pytest.mark.parametrize("use", NAMES)
def test_a_bandit_given_the_same_late_rewards_plays_as_the_trial(use):
    problem = conditioned(Easy("disjoint"), **TOGETHER)
    bandit, waiting, arms = Bandit(use, 3, 5, encoding="disjoint", seed=4, **small(use)), [], []
    for round, _, paid, due in islice(rounds_in(problem, 4), 200):
        arms += (chosen := bandit.select(round.contexts[0], available=round.offered, choose=2))
        waiting += [(due, round.contexts[0], arm, paid[arm]) for arm in chosen]
        for due, *feedback in waiting:
            if due == round.number:
                bandit.update(*feedback)
    np.testing.assert_array_equal(arms, run(use, problem, 200, [(4, small(use))])[0].arms)


def test_memory_grows_with_the_delay_and_not_with_the_rounds():
    def extra(rounds, **conditions):
        peaks = []
        for given in (conditions, {}):
            problem = load("synthetic", features=200, arms=2, **given)
            run("random", problem, 10)
            tracemalloc.start()
            run("random", problem, rounds)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        return peaks[0] - peaks[1]

    context = 4 * 200
    for draw in ("fixed", "geometric"):
        assert extra(50_000, delay=10, delay_draw=draw) < 1_000 * context
    assert 5_000 * context < extra(50_000, delay=5_000) < 3 * 5_000 * context
    assert extra(50_000, delay=10**9) < 1_000 * context
