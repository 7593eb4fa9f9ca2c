"""The rounds under each condition, against their definitions, and `random` against closed forms."""

from itertools import islice, product
from math import comb

import numpy as np
import pytest
from scipy import stats

from banditsweep.datasets.problem import Block, Problem, Shape, one_pays
from tests.algorithms.playing import conditioned, load, run

ARMS, ROUNDS = 5, 40_000


class Labels(Problem):
    """The right arm is any, and the context says which."""

    shape = Shape(ARMS, ARMS, "disjoint", one_pays=True, unit_rewards=True)
    fingerprint = "labels"

    def blocks(self, seed):
        rng = np.random.default_rng(seed)
        while True:
            paying = one_pays(rng.integers(ARMS, size=self.shape.block_rounds), ARMS)
            yield Block(paying, paying)


def whole(problem, rounds=ROUNDS, seed=0):
    """As one block."""
    blocks = list(islice(problem.blocks(seed), -(-rounds // problem.shape.block_rounds)))
    parts = ([getattr(block, name) for block in blocks] for name in Block.__slots__)
    return Block(*(None if each[0] is None else np.concatenate(each)[:rounds] for each in parts))


def under(**conditions):
    return whole(conditioned(Labels(), **conditions))


def follows(counts, chances):
    return stats.chisquare(counts, np.array(chances) / sum(chances) * sum(counts)).pvalue > 1e-3


@pytest.mark.parametrize(("delay", "batch"), [(1, 1), (300, 1), (0, 7), (0, 1000), (5, 4)])
def test_a_reward_comes_with_the_first_batch_after_its_delay(delay, batch):
    wanted = [next(end for end in range(t + delay, 10**6) if end % batch == 0) for t in range(1, 2001)]
    assert under(delay=delay, batch=batch).due[:2000].tolist() == wanted


def test_drawn_delays_follow_their_laws():
    uniform, geometric = (
        under(delay=3, delay_draw=draw).due - np.arange(1, ROUNDS + 1) for draw in ("uniform", "geometric")
    )
    assert follows(np.bincount(uniform), [1] * 7)
    assert follows(np.bincount(geometric.clip(max=15)), [0.25 * 0.75**k for k in range(15)] + [0.75**15])
    assert (uniform.mean(), geometric.mean()) == pytest.approx((3, 3), abs=0.06)


@pytest.mark.parametrize(("chance", "choose"), [(0.7, 1), (0.2, 1), (0.3, 3)])
def test_offers_are_as_if_drawn_again_until_there_are_enough(chance, choose):
    counts = np.bincount(under(available=chance, choose=choose).offered @ 2 ** np.arange(ARMS)[::-1])
    sizes = np.sum(list(product((0, 1), repeat=ARMS)), axis=1)
    chances = chance**sizes * (1 - chance) ** (ARMS - sizes)
    assert not counts[sizes < choose].any() and follows(counts[sizes >= choose], chances[sizes >= choose])


def test_an_unlikely_offer_takes_no_longer():
    assert set(under(available=1e-12, choose=4).offered.sum(axis=1)) == {4}


def test_flips_and_noise_change_what_is_paid_and_nothing_else():
    plain, flipped, noisy = under(), under(flip=0.2), under(reward_noise=0.5)
    for each in (flipped, noisy):
        assert (each.expected == plain.expected).all() and (each.contexts == plain.contexts).all()
    for value in (0, 1):
        paid = flipped.paid[plain.expected == value]
        assert set(paid) == {0, 1} and (paid != value).mean() == pytest.approx(0.2, abs=0.008)
    assert stats.kstest((noisy.paid - noisy.expected).ravel(), stats.norm(0, 0.5).cdf).pvalue > 1e-3


def test_one_condition_leaves_the_draws_of_the_others():
    given = {"delay": 9, "delay_draw": "uniform"}, {"available": 0.5}, {"flip": 0.3}
    together = under(**given[0], **given[1], **given[2])
    for name, alone in zip(("due", "offered", "rewards"), given, strict=True):
        np.testing.assert_array_equal(getattr(together, name), getattr(under(**alone), name))


@pytest.mark.parametrize("every", [100, 256, 777])
def test_under_drift_every_arm_pays_for_other_rows_in_each_period(every):
    abrupt, gradual = (under(drift=kind, drift_every=every) for kind in ("abrupt", "gradual"))
    trades = []  # [label, arm]
    for start in range(0, 20 * every, every):
        period = slice(start, start + every)
        trades.append(np.sign(abrupt.contexts[period].T @ abrupt.expected[period]))
        assert (trades[-1] @ trades[-1].T == np.eye(ARMS)).all()
    assert (trades[0] == np.eye(ARMS)).all() and not (np.array(trades[1:]) * trades[:-1]).any()
    later = []
    for t in range(19 * every):
        now, ahead = (gradual.contexts[t] @ trades[t // every + step] for step in (0, 1))
        share = t % every / every
        assert np.abs(gradual.expected[t] - ((1 - share) * now + share * ahead)).max() < 1e-6
        later.append((share, is_later := (gradual.paid[t] == ahead).all()))
        assert is_later or (gradual.paid[t] == now).all()
    assert np.polyfit(*np.transpose(later), 1) == pytest.approx([1, 0], abs=0.08)


def test_under_drift_arms_with_contexts_of_their_own_get_other_tastes():
    plain, drifted = (
        whole(load("synthetic", features=6, **more), 1500)
        for more in ({}, {"drift": "abrupt", "drift_every": 500})
    )
    np.testing.assert_array_equal(np.sort(plain.expected), np.sort(drifted.expected))
    tastes = [
        np.linalg.lstsq(drifted.contexts[t : t + 500].reshape(-1, 6), drifted.expected[t : t + 500].ravel())[
            0
        ]
        for t in (0, 500, 1000)
    ]
    np.testing.assert_allclose(np.sort(tastes), np.sort([tastes[0]] * 3), atol=1e-4)
    assert (np.abs(np.diff(tastes, axis=0)) > 1e-4).all()


def lost_on_offer(chance, choose):
    """With n on offer, the right arm is among them n / ARMS of the time, and is then missed (n − k) / n."""
    law = {n: comb(ARMS, n) * chance**n * (1 - chance) ** (ARMS - n) for n in range(choose, ARMS + 1)}
    return sum(p * (n - choose) / ARMS for n, p in law.items()) / sum(law.values())


@pytest.mark.parametrize(
    ("conditions", "regret", "reward"),
    [
        ({"delay": 50, "delay_draw": "geometric", "batch": 10}, 0.8, 0.2),
        ({"choose": 2}, 0.6, 0.4),
        ({"choose": 5}, 0, 1),
        ({"available": 0.4}, lost_on_offer(0.4, 1), 0.2),
        ({"available": 0.6, "choose": 2}, lost_on_offer(0.6, 2), 0.4),
        ({"flip": 0.3}, 0.8, 0.2 * 0.7 + 0.8 * 0.3),
        ({"reward_noise": 0.5}, 0.8, 0.2),
        ({"drift": "abrupt"}, 0.8, 0.2),
        ({"drift": "gradual"}, 0.75 - 0.2, 0.2),  # the best arm pays max(s, 1 − s)
    ],
    ids=str,
)
def test_random_meets_its_closed_form(conditions, regret, reward):
    [outcome] = run("random", conditioned(Labels(), **conditions), 200_000)
    assert (outcome.regret / 200_000, outcome.reward / 200_000) == pytest.approx((regret, reward), abs=0.005)
