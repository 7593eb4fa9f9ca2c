"""A trial is its content, and an edit to a sweep leaves every other trial as it was."""

import os
import subprocess
import sys

import pytest

from banditsweep.algorithms.registry import resolve
from banditsweep.sweeps.plan import plan_sweep
from tests.sweeps.support import WHEEL, ids

BASE = WHEEL + "[algorithms.ead]\nbeta = 1.0\nwidth = 8"
POLICY = """
class Mine:
    def __init__(self, arms, features, rng, epsilon: float = 0.1): ...
    def select(self, contexts): return 0
    def update(self, context, arm, reward): ...
"""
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
    monkeypatch.setattr(resolve("ead").policy, "revision", 10**6)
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
        "import sys; from banditsweep.sweeps.plan import plan_sweep\n"
        "print(*(trial.id for trial in plan_sweep(sys.argv[1]).take()))\n"
        "assert not {'optuna', 'torch', 'ray', 'pandas'} & sys.modules.keys()"
    )
    command = [sys.executable, "-c", code, tmp_path / "s.toml"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "5"}, text=True)
    assert set(output.split()) == ids(text)
