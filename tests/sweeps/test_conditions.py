"""Conditions as a sweep file sets them, and what the results then hold."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import banditsweep
from banditsweep.errors import InputError
from tests.orchestrator.sweeping import command, everything, run_here
from tests.results.test_figures import traces
from tests.sweeps.support import ids, plan

OWN = """
import numpy as np
from banditsweep import NeuralPolicy

class Plain:
    def __init__(self, arms, features, rng, batch: int = 32):
        self.selects = self.updates = 0
    def select(self, contexts):
        self.selects += 1
        return self.updates % len(contexts)
    def update(self, context, arm, reward):
        self.updates += 1
    def diagnostics(self):
        return {"waiting": self.selects - self.updates}

class Last(Plain):
    def select(self, contexts, available, choose):
        return np.flatnonzero(available)[::-1][:choose]

class Stubborn(Plain):
    def select(self, contexts, available, choose):
        return [0] * choose

class Highest(NeuralPolicy):
    def scores(self, predicted):
        return np.arange(self.arms, dtype=float)
    def diagnostics(self):
        return {"offered": self.on_offer.sum()}

def shop(rng, n, first_round):
    numbers = np.arange(first_round, first_round + n)
    return rng.random((n, 2)), np.tile([0.0, 0.25, 0.5, 1.0], (n, 1)), np.arange(4) < 2 + numbers[:, None] % 3

def padded(rng, n, fill: float = 0.0):
    contexts, offered = rng.random((n, 4)), rng.random((n, 4)) < [1, 0.5, 0.5, 0.5]
    return contexts, np.where(offered, 5 + contexts, fill), offered

def slow(rng, n, delay: float = 0.5):
    return rng.random((n, 2, 1)), np.tile([0.0, delay], (n, 1))
"""
NEUTRAL = (
    'delay = 0\ndelay_draw = "fixed"\nbatch = 1\nchoose = 1\navailable = 1.0\nflip = 0.0\n'
    'drift = "none"\ndrift_every = 7\nshuffle = true\n'
)


@pytest.fixture(autouse=True)
def _own_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN)


def sweep(dataset, algorithm="use = 'linucb'", top=""):
    return f"rounds = 60\nseeds = 2\n{top}\n[algorithms.a]\n{algorithm}\n[datasets.d]\n{dataset}\n"


def run(text, out="out", **options):
    Path("sweep.toml").write_text(text)
    return run_here("sweep.toml", out, **options)


@pytest.mark.parametrize("use", ["digits", "wheel", "own.py:shop"])
def test_defaults_keep_ids_and_each_condition_changes_them(use):
    plain = ids(text := sweep(f"use = '{use}'"))
    assert ids(text + NEUTRAL) == plain
    changes = ["delay = 1", "delay = 1\ndelay_draw = 'uniform'", "batch = 2", "choose = 2", "available = 0.9"]
    changes += ["reward_noise = 0.3", "drift = 'abrupt'", "drift = 'abrupt'\ndrift_every = 7"]
    assert len(plain.union(*(ids(text + each) for each in changes))) == 2 + 2 * len(changes)


def test_they_are_axes_ties_and_overrides():
    overrides = "[experiments.plain]\n[experiments.batched]\ndataset.batch = [1, 20]"
    tie = "drift = 'abrupt'\ndrift_every = { times = 4, of = 'delay' }"
    results = run(
        sweep(f"use = 'digits'\ndelay = [2, 5]\n{tie}\n{overrides}", "use = 'linucb'\nwindow = [10, 30]")
    )
    trials = results.trials.query("experiment == 'batched'")
    assert len(trials[["dataset_delay", "dataset_batch", "window"]].drop_duplicates()) == 8
    assert set(results.trials.query("experiment == 'plain'").trial_id) == set(
        trials.query("dataset_batch == 1").trial_id
    )
    assert (trials.dataset_drift_every == 4 * trials.dataset_delay).all()
    assert "d (delay=5, batch=20)" in results.table(experiment="batched")


@pytest.mark.parametrize(
    ("dataset", "algorithm", "message"),
    [
        ("use = 'wheel'\nchoose = 6", "use = 'linucb'", "more than its 5 arms. Choose fewer"),
        ("use = 'own.py:shop'\nchoose = 3", "use = 'linucb'", "more than the 2 on offer.*Choose fewer"),
        ("use = 'wheel'\nshuffle = false", "use = 'linucb'", "rounds are drawn. Remove it"),
        ("use = 'wheel'\nflip = 0.1", "use = 'linucb'", "Use reward_noise instead"),
        ("use = 'own.py:slow'\ndrift = 'abrupt'", "use = 'linucb'", "there is only one. Give it more"),
        ("use = 'digits'\nflip = 0.1", "use = 'ead'\nloss = 'softmax'", 'no flip.*loss = "squared"'),
        ("use = 'digits'\nreward_noise = 0.1", "use = 'ead'\nloss = 'logistic'", 'noise.*loss = "squared"'),
        ("use = 'digits'\navailable = 0.5", "use = 'own.py:Plain'", "takes no `available`. Give it"),
        ("use = 'own.py:shop'", "use = 'own.py:Plain'", "takes no `available`. Give it"),
        ("use = 'digits'\nchoose = 2", "use = 'own.py:Plain'", "takes no `choose`. Give it"),
        ("use = 'digits'\navailable = 0", "use = 'linucb'", "available"),
        ("use = 'digits'\ndealy = 3", "use = 'linucb'", "delay"),
    ],
)
def test_what_cannot_be_served_is_refused_before_any_work(dataset, algorithm, message):
    with pytest.raises(InputError, match=message):
        plan(sweep(dataset, algorithm))


def test_a_run_says_what_has_no_effect(capsys):
    run(sweep("use = 'digits'\nbatch = 60\ndrift_every = 9"))
    said = " ".join(capsys.readouterr().err.split())
    assert "drift_every has no effect without drift" in said and "No reward arrives in time" in said


def test_a_smoke_run_learns_under_any_delay():
    trials = run(sweep("use = 'digits'\ndelay = [100, 1000]\nbatch = 500", "use = 'ead'"), smoke=True).trials
    assert set(trials.dataset_delay) == {100, 1000} and set(trials.gradient_steps) == {48}


def test_a_plain_class_gets_late_rewards_through_update():
    text = sweep("use = 'digits'\ndelay = 3\nbatch = 5", "use = 'own.py:Plain'", "record = { waiting = 1 }")
    curves = run(text).curves()
    arrived = [sum(-(-(t + 3) // 5) * 5 <= now for t in range(1, 61)) for now in range(1, 61)]
    assert curves.waiting.tolist() == 2 * [now - count for now, count in enumerate(arrived, 1)]


@pytest.mark.parametrize("use", ["Last", "Highest"])
def test_own_rules_choose_among_a_simulators_offers(use):
    rule = f"use = 'own.py:{use}'" + "\nwarmup_pulls = 0" * (use == "Highest")
    curves = run(sweep("use = 'own.py:shop'\nchoose = 2", rule)).curves()
    last = 1 + curves["round"].to_numpy() % 3
    np.testing.assert_array_equal(np.stack(curves.chosen), np.c_[last, last - 1])
    assert not curves.regret.any()


@pytest.mark.parametrize("drift", ["none", "abrupt", "gradual"])
def test_what_an_arm_that_is_not_on_offer_pays_has_no_effect(drift, capsys):
    results = run(sweep(f"use = 'own.py:padded'\nfill = [5.5, -999.0]\ndrift = '{drift}'\ndrift_every = 20"))
    assert results.trials.groupby("seed").regret.nunique().tolist() == [1, 1]
    assert results.curves().reward.between(5, 6).all() and results.curves().regret.max() < 1
    assert re.search(r"learn from \(reward − 5\.[45]\d*\) / 0\.", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("conditions", "rounds"),
    [("", 1000), ("delay = 300\nbatch = 101", 4000), ("drift = 'gradual'", 6000), ("delay = 2000", 9000)],
)
def test_a_search_lasts_long_enough_to_meet_the_conditions(conditions, rounds):
    text = sweep(f"use = 'wheel'\nrounds = 9000\n{conditions}", "use = 'linucb'\ntune = true")
    assert {trial.setup.rounds for trial in plan(text).take()} == {rounds}
    notes = " ".join(plan(text + "[tuning]\nrounds = 300").notes)
    assert ("judge points at round 300, before" in notes) == bool(conditions)


def test_the_memory_forecast_counts_only_what_waits():
    def needed(delay, use):
        text = sweep(f"use = 'synthetic'\narms = 100\nrounds = 10000\ndelay = {delay}", f"use = '{use}'")
        return plan(text).take()[0].setup.bytes_needed()

    assert needed(10_000, "greedy") == needed(0, "greedy")
    whole = 5000 * 100 * 20 * 4  # every arm's context of each round that waits
    assert needed(5000, "greedy") - needed(0, "greedy") < whole / 3
    assert needed(5000, "dqn") - needed(0, "dqn") > whole


def test_a_neural_policy_sees_the_offer():
    curves = run(sweep("use = 'own.py:shop'", "use = 'own.py:Highest'", "record = { offered = 1 }")).curves()
    assert curves.offered.tolist() == (2 + curves["round"] % 3).tolist()


@pytest.mark.parametrize("condition", ["choose = 2", "available = 0.5"])
def test_a_plain_class_that_breaks_the_rules_fails_its_trial(condition):
    trials = run(sweep(f"use = 'digits'\n{condition}", "use = 'own.py:Stubborn'")).trials
    assert trials.error.str.contains("of the arms on offer").all()


def test_a_simulators_own_argument_wins():
    text = sweep("use = 'own.py:slow'\ndelay = 2.5", "use = 'own.py:Plain'", "record = { waiting = 1 }")
    curves = run(text).curves()
    assert not curves.waiting.any() and set(curves.regret) == {0, 2.5}


def test_a_table_can_keep_its_order():
    labels = np.random.default_rng(0).integers(3, size=60)
    Path("t.csv").write_text("x,y\n" + "".join(f"{i / 7:.3f},c{y}\n" for i, y in enumerate(labels)))
    table = "use = 'table'\npath = 't.csv'\ncorrect_arm = 'y'\nshuffle = false"
    curves = run(sweep(table, "use = 'random'")).curves()
    np.testing.assert_array_equal(curves.reward, curves.arm == np.tile(labels, 2))


def test_curves_hold_every_arm_of_a_round():
    results = run(sweep("use = 'digits'\nchoose = [1, 3]"))
    curves = results.curves().merge(results.trials[["trial_id", "dataset_choose"]], on="trial_id")
    assert (curves.chosen.map(lambda arms: len(set(arms))) == curves.dataset_choose).all()
    assert (curves.chosen.str[0] == curves.arm).all()
    assert (curves.chosen_rewards.map(sum) == curves.reward).all() and (
        curves.regret == 1 - curves.reward
    ).all()
    pulls = results.sql("SELECT count(*) FROM (SELECT unnest(chosen) FROM curves)")
    assert pulls.iloc[0, 0] == 2 * 60 * (1 + 3)
    for (problem, _), line in traces(results.plot_reward()).items():
        wanted = curves[curves.dataset_choose == int(problem[-2])].reward.mean()
        assert np.average(line.y) == pytest.approx(wanted)


def test_a_run_adds_top_k_trials_to_a_folder_of_format_1():
    shutil.copytree(Path(__file__).parents[1] / "released/format-1/out", "out")
    opened = banditsweep.load("out")
    curves = run(sweep("use = 'digits'\nchoose = 2")).curves()
    assert np.stack(curves.chosen).shape == (120, 2)
    assert opened.sql("SELECT count(*), sum(arm) FROM curves").iloc[0].tolist() == [13_200, 16_236]


@pytest.mark.parametrize("name", ["delay", "alpha"])
def test_regret_against_an_axis(name):
    results = run(sweep("use = 'wheel'\ndelay = [0, 3, 30]", "use = 'linucb'\nalpha = [0.1, 1.0]"))
    means, lines = (
        results.trials.groupby(["dataset_delay", "alpha"]).regret.mean(),
        traces(results.plot_against(name)),
    )
    assert len(lines) == {"delay": 2, "alpha": 3}[name]
    for (problem, variant), line in lines.items():
        other = float((variant if name == "delay" else problem).split("=")[1].rstrip(")"))
        wanted = means.xs(other, level="alpha" if name == "delay" else "dataset_delay")
        assert list(line.customdata) == list(wanted.index) and list(line.y) == pytest.approx(list(wanted))
    with pytest.raises(InputError, match=r"no numeric axis 'dealy'.*delay"):
        results.plot_against("dealy")


def test_workers_give_what_this_process_gives():
    conditions = "delay = 4\ndelay_draw = 'geometric'\nchoose = [1, 2]\navailable = 0.6\ndrift = 'gradual'"
    run(sweep(f"use = 'digits'\n{conditions}\n[datasets.shop]\nuse = 'own.py:shop'\n{conditions}"))
    command("run", "sweep.toml", "--out", "ray", "--workers", 2)
    assert everything("ray") == everything("out")
