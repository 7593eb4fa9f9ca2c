"""The user's units and wild values must not decide who wins."""

import numpy as np
import pandas as pd
import pytest

import banditsweep
from banditsweep.algorithms.registry import NAMES
from banditsweep.datasets.rewards import RewardScale
from banditsweep.datasets.scaling import scale
from tests.datasets.streams import load

ARMS = ["a", "b", "c"]
UNITS = {"dollars": (500, 2_000), "costs": (3_000, -9_000), "tiny": (0.02, 0), "far": (1, 1e8)}
SOURCE = """
import numpy as np

def offers(rng, n, world, times=1.0, plus=0.0):
    contexts = rng.normal(size=(n, 3, 4))
    return contexts, np.tanh(contexts @ world.normal(size=4)) * times + plus

class Last:
    def __init__(self, arms, features, rng): self.reward = 0
    def select(self, contexts): return 0
    def update(self, context, arm, reward): self.reward = reward
    def diagnostics(self): return {"seen": self.reward}
"""


def offers(times=1.0, plus=0.0, rows=600):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(rows, 4))
    rewards = 1 / (1 + np.exp(-features @ rng.normal(size=(4, 3))))
    return pd.DataFrame(np.hstack([features, rewards * times + plus]), columns=[*"wxyz", *ARMS])


def table(frame, **settings):
    return {"use": "table", "path": frame, **(settings or {"rewards": ARMS})}


def run(out, datasets, algorithms, rounds=300, seeds=2, **keys):
    sweep = {"rounds": rounds, "seeds": seeds, "datasets": datasets, "algorithms": algorithms, **keys}
    results = banditsweep.run(sweep, out / "out", workers=0, report=False, quiet=True)
    assert not results.failed
    return results


def regrets(results):
    return results.summary().pivot(index="algorithm", columns="dataset", values="regret")


@pytest.mark.parametrize("kind", ["table", "simulator"])
def test_every_algorithm_has_the_same_regret_in_any_units(tmp_path, kind):
    (tmp_path / "own.py").write_text(SOURCE)

    def dataset(times, plus):
        simulator = {
            "use": f"{tmp_path}/own.py:offers",
            "times": times,
            "plus": plus,
            "reward_noise": times / 10,
        }
        return table(offers(times, plus)) if kind == "table" else simulator

    datasets = {name: dataset(*units) for name, units in {"plain": (1, 0), **UNITS}.items()}
    algorithms = {name: {} for name in NAMES} | {"logistic": {"use": "greedy", "loss": "logistic"}}
    results = run(tmp_path, datasets, algorithms, model={"width": 16})
    found, rewards = regrets(results), results.trials.groupby("dataset").reward.mean()
    assert found.plain["linucb"] < found.plain["random"] / 3
    for name, (times, plus) in UNITS.items():
        # At 10⁸ even 64 bits round the rewards, which sends a few runs another way.
        np.testing.assert_allclose(found[name] / times, found.plain, rtol=0.1 if name == "far" else 1e-3)
        assert rewards[name] == pytest.approx(rewards["plain"] * times + 300 * plus, rel=1e-3)


def test_a_plain_class_and_a_stated_reward_scale_get_the_users_units(tmp_path):
    (tmp_path / "own.py").write_text(SOURCE)
    datasets = {"on": table(offers(500)), "off": table(offers(500), rewards=ARMS, rescale_rewards=False)}
    algorithms = {"last": {"use": f"{tmp_path}/own.py:Last"}, "greedy": {"reward_scale": 500.0}}
    results = run(tmp_path, datasets, algorithms, record={"seen": 1})
    curves = results.curves(algorithm="last")
    assert np.array_equal(curves.seen, curves.reward) and curves.seen.max() > 400
    np.testing.assert_allclose(regrets(results).on, regrets(results).off, rtol=1e-5)


@pytest.mark.parametrize("answers", ["correct_arm", "rewards"])
def test_a_row_of_99999s_changes_little(tmp_path, answers):
    clean = offers(rows=1_000)
    wild = clean.copy()
    wild.iloc[17] = 99_999
    frames, settings = {"clean": clean, "wild": wild}, {"rewards": ARMS}
    if answers == "correct_arm":
        best, settings = clean[ARMS].idxmax(axis=1), {"correct_arm": "best"}
        frames = {name: frame.drop(columns=ARMS).assign(best=best) for name, frame in frames.items()}
    datasets = {name: table(frame, **settings) for name, frame in frames.items()}
    found = regrets(run(tmp_path, datasets, {"linucb": {}, "greedy": {}}, 1_000, 8))
    np.testing.assert_allclose(found.wild, found.clean, rtol=0.15)


@pytest.mark.parametrize(("rows", "columns", "code"), [(3, 1, 99_999), (3, 1, -99_999), (50, 3, 99_999)])
def test_a_few_slips_or_many_coded_rows_leave_the_scale_alone(rows, columns, code):
    rewards = offers(rows=1_000)[ARMS].to_numpy(copy=True)
    clean = RewardScale.of(rewards, may_clip=True)
    rewards[:rows, :columns] = code
    spoilt = RewardScale.of(rewards, may_clip=True)
    assert spoilt.spread == pytest.approx(clean.spread, rel=0.1) and np.abs(spoilt.centred(rewards)).max() < 1


def test_rare_categories_do_not_drown_a_rare_class(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(4_000, 3)), columns=[*"xyz"])
    for name in "uvw":
        frame[name] = [f"kind {kind}" for kind in np.minimum(rng.zipf(1.5, 4_000), 40)]
    risk = frame.x - frame.y / 2 + (frame.u == "kind 2")
    frame["outcome"] = np.where(risk > risk.quantile(0.92), "rare", "usual")
    datasets = {"robust": table(frame, correct_arm="outcome")}
    datasets["standard"] = datasets["robust"] | {"scaling": "standard"}
    found = regrets(
        run(tmp_path, datasets, {"linucb": {}, "lints": {}, "ead": {}, "neural_ts": {}}, 4_000, 4)
    )
    assert found.robust.max() < 0.08 * 4_000 and (found.standard > 1.5 * found.robust).all()


def test_robust_scaling_ignores_units_and_keeps_order_and_bounds():
    rng = np.random.default_rng(0)
    kinds = [
        rng.normal(size=500),
        rng.lognormal(0, 3, 500),
        rng.poisson(0.1, 500),
        rng.random(500) < 0.01,
        np.ones(500),
    ]
    features = np.column_stack(kinds)
    scaled = scale(features, "robust")[0]
    np.testing.assert_allclose(scale(features * 1e6 - 3e7, "robust")[0], scaled, atol=1e-5)
    assert (np.diff(np.take_along_axis(scaled, features.argsort(0), 0), axis=0) >= 0).all()
    assert np.abs(scaled).max() < 7 and np.abs(scaled.mean(0)).max() < 1e-6 and not scaled[:, -1].any()
    assert np.corrcoef(scaled[:, 0], features[:, 0])[0, 1] > 0.99 and np.ptp(scaled[:, 3]) < 0.3


def test_clicks_stay_as_they_are_and_a_recurring_jackpot_is_not_clipped():
    rng = np.random.default_rng(0)
    clicks = (rng.random((2_000, 3)) < 0.002).astype(float)
    assert np.array_equal(RewardScale.of(7 * clicks - 2, may_clip=True).centred(7 * clicks - 2), clicks)
    lottery = rng.random((2_000, 2))
    lottery[:10, 0] = 1_000
    learned = RewardScale.of(lottery, may_clip=True).centred(lottery)
    assert learned[:, 0].mean() > learned[:, 1].mean() + 0.05 and learned.max() <= 20
    assert "far beyond their usual" in RewardScale.of(lottery, may_clip=True).describe()[1]
    assert not RewardScale.of(np.full((5, 2), 3.0), may_clip=True).centred(np.full(2, 3.0)).any()


def test_many_categories_that_are_equally_common_keep_their_weight():
    frame = pd.DataFrame(
        {"even": [f"kind {row % 50}" for row in range(2_000)], "flag": ["no"] * 1_980 + ["yes"] * 20}
    )
    features = load("table", path=frame.assign(arm=["a", "b"] * 1_000), correct_arm="arm").features
    np.testing.assert_allclose(np.ptp(features, axis=0), [1] * 50 + [0.2] * 2, rtol=1e-5)
