"""A trial is its content, and an edit to a sweep leaves every other trial as it was."""

import hashlib
import os
import subprocess
import sys

import pytest

from banditsweep.algorithms.algorithm import Algorithm
from banditsweep.algorithms.ead import EAD
from banditsweep.settings import setting
from banditsweep.sweeps.plan.planning import plan_sweep
from tests.sweeps.support import WHEEL, ids

BASE = WHEEL + "[algorithms.ead]\nbeta = 1.0\nwidth = 8"
POLICY = """
class Mine:
    def __init__(self, arms, features, rng, epsilon: float = 0.1): ...
    def select(self, contexts): return 0
    def update(self, context, arm, reward): ...
"""
RELEASED = """random greedy ead eap npr neural_epsilon neural_ucb neural_ts neural_linear ee_net dqn squarecb
ensemble linucb lints approx_linucb approx_lints noisy_mean"""
ROWS = "x,y\n" + "".join(f"{row / 7:.3f},{'ab'[row % 2]}\n" for row in range(40))


def test_labels_order_and_spelling_are_no_part_of_it():
    other = (
        "seeds = [1, 0]\n[algorithms.b]\nuse = 'ead'\nbeta = 1\nschedule = 'adaptive'\n[model]\nwidth = 8\n"
        "[datasets.a]\nuse = 'wheel'\nrounds = 100\n[experiments.other]"
    )
    assert ids(other) == ids(BASE)


def test_a_setting_that_is_not_used_is_no_part_of_it():
    assert ids(BASE, set=["model.early_train_every=7"]) == ids(BASE)


@pytest.mark.parametrize(
    "change",
    [
        "rounds=101",
        "seeds=[2, 3]",
        "solo=true",
        "record.sigma=10",
        "datasets.wheel.delta=0.5",
        "datasets.wheel.encoding=shared",
        "model.learning_rate=0.0123",
        "algorithms.ead.beta=1.0000000001",
        "algorithms.ead.use=eap",
    ],
)
def test_all_that_can_change_a_result_changes_it(change):
    assert ids(BASE, set=[change]).isdisjoint(ids(BASE))


def test_the_kind_of_device_and_the_revision_change_it(monkeypatch):
    before = ids(BASE)
    assert ids(BASE, device="cuda").isdisjoint(before)
    assert ids(BASE, device="cuda:1") == ids(BASE, device="cuda")
    monkeypatch.setattr(EAD, "revision", 10**6, raising=False)
    assert ids(BASE).isdisjoint(before)


def test_more_of_anything_keeps_what_there_was():
    more = ["seeds=5", "datasets.synthetic={}", "algorithms.random={}", "algorithms.ead.beta=[0.5, 1.0]"]
    assert ids(BASE) < ids(BASE, set=more)


def test_files_count_by_content_and_not_by_place(tmp_path):
    def planned(folder, rows=ROWS, policy=POLICY):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "rows.csv").write_text(rows)
        (tmp_path / folder / "mine.py").write_text(policy)
        sweep = tmp_path / folder / "sweep.toml"
        sweep.write_text(
            "[datasets.table]\npath = 'rows.csv'\ncorrect_arm = 'y'\n[algorithms.mine]\nuse = 'mine.py:Mine'"
        )
        return {trial.id for trial in plan_sweep(sweep).take()}

    first = planned("first")
    assert planned("moved", policy="# a comment\n" + POLICY) == first
    assert planned("data", rows=ROWS.replace("0.143", "0.144")).isdisjoint(first)
    assert planned("code", policy=POLICY.replace("return 0", "return 1")).isdisjoint(first)


def test_another_process_finds_the_same_ids_and_plans_a_grid_without_heavy_imports(tmp_path):
    text = BASE + "\ntune.zeta = [0.1, 1.0]\ntune.schedule = ['fixed', 'decaying']"
    (tmp_path / "s.toml").write_text(text)
    code = (
        "import sys; from banditsweep.sweeps.plan.planning import plan_sweep\n"
        "print(*(trial.id for trial in plan_sweep(sys.argv[1]).take()))\n"
        "assert not {'optuna', 'torch', 'ray', 'pandas'} & sys.modules.keys()"
    )
    command = [sys.executable, "-c", code, tmp_path / "s.toml"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "5"}, text=True)
    assert set(output.split()) == ids(text)


def test_a_new_setting_at_its_neutral_value_changes_no_id(monkeypatch):
    before = ids(BASE)

    class Extended(EAD.Settings):
        momentum: float = setting(0.0, "Added later", neutral=0.0)

    monkeypatch.setattr(EAD, "Settings", Extended)
    assert ids(BASE) == before
    assert ids(BASE, set=["algorithms.ead.momentum=0.9"]).isdisjoint(before)


def test_the_ids_of_version_0_1_hold_but_for_the_revision(tmp_path, monkeypatch):
    """If this fails, mark a new setting as `neutral`, or else raise the `revision` of what has changed."""
    monkeypatch.setattr(Algorithm, "revision", 1)
    (tmp_path / "rows.csv").write_text(ROWS)
    (tmp_path / "pay.csv").write_text(
        "x,a,b\n" + "".join(f"{i / 7:.3f},{i % 3},{i % 5}\n" for i in range(40))
    )
    stars = "".join(f"{i % 13},{i // 13},{1 + i * i % 5}\n" for i in range(260))
    (tmp_path / "stars.csv").write_text(f"user,item,rating\n{stars}")
    old = {"use": "table", "scaling": "standard"}
    datasets = {name: {} for name in ("wheel", "gaussian", "synthetic", "digits")} | {
        "right": old | {"path": tmp_path / "rows.csv", "correct_arm": "y"},
        "paid": old | {"path": tmp_path / "pay.csv", "rewards": ["a", "b"], "rescale_rewards": False},
        "ratings": {"path": tmp_path / "stars.csv", "repeat": True},
    }
    trials = plan_sweep(
        {"seeds": 1, "datasets": datasets, "algorithms": {name: {} for name in RELEASED.split()}}
    ).take()
    assert (
        hashlib.sha256("".join(trial.id for trial in trials).encode()).hexdigest()[:16] == "3618958b7e27b447"
    )
