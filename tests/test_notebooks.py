"""Classes, functions and arrays that are given as objects."""

import functools
import json
import subprocess
import sys

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from sklearn.datasets import load_wine

import banditsweep
from banditsweep.plugins.by_value import as_plugin

DEFINITIONS = """
import enum, functools, dataclasses
import numpy as np, torch, banditsweep
from banditsweep import NeuralPolicy, setting
from helper import bonus
import folder.tools

SCALE, NAMES, WEIGHTS = 0.5, {"a", "b", "c"}, torch.arange(3.0)

class Mode(enum.Enum):
    ON = 1

@dataclasses.dataclass
class Config:
    gain: float = 1.0

@functools.cache
def gain():
    return Config().gain * Mode.ON.value * folder.tools.ONE

class Mine:
    calls = 0
    def __init__(self, arms, features, rng, epsilon=0.1):
        self.rng, self.sums, self.epsilon = rng, np.zeros(arms), epsilon
    def select(self, contexts):
        Mine.calls += 1
        if self.epsilon > 1:
            raise RuntimeError("too much")
        return int(np.argmax(self.sums + SCALE * gain() * bonus(self.rng, len(contexts)) * len(NAMES)))
    def update(self, context, arm, reward):
        self.sums[arm] += reward - 0.5

class Rule(NeuralPolicy):
    class Settings(NeuralPolicy.Settings):
        heat: float = setting(0.1, "", gt=0, search=[0.1, 0.2])
    def scores(self, predicted):
        return predicted + self.settings.heat * self.normal("x", self.arms)

class Net(torch.nn.Sequential):
    def __init__(self, inputs, outputs, units=4):
        super().__init__(torch.nn.Linear(inputs, units), torch.nn.Tanh(), torch.nn.Linear(units, outputs))
    def forward(self, x):
        return super().forward(x) * WEIGHTS[1]

def clicks(rng, n):
    contexts = rng.normal(size=(n, 3, 2))
    return contexts, contexts[..., 0]

X = np.random.default_rng(0).normal(size=(60, 4))
"""
RUN = """
def run(workers=0):
    results = banditsweep.run({
        "rounds": 40, "seeds": 1, "keep_policies": True, "tuning": {"rungs": [5, 20], "seeds": 1},
        "datasets": {"mine": {"features": X, "labels": X[:, 0] > 0}, "clicks": {"use": clicks}},
        "algorithms": {
            "plain": {"use": Mine, "epsilon": [0.1, 2.0]},
            "rule": {"use": Rule, "tune": True},
            "net": {"use": "neural_ucb", "network": Net},
        },
    }, "out", workers=workers, report=False)
    return results.trials
"""
HELPER = "def bonus(rng, arms):\n    return rng.random(arms)\n"


def write_helpers(folder, helper=HELPER):
    (folder / "helper.py").write_text(helper)
    (folder / "folder").mkdir(exist_ok=True)
    (folder / "folder/tools.py").write_text("ONE = 1")


def test_a_real_notebook_reaches_workers_and_an_edited_cell_is_computed_again(tmp_path, monkeypatch):
    write_helpers(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    cells = [
        DEFINITIONS,
        RUN,
        "first = run(workers=2); first.to_parquet('first.parquet'); assert Mine.calls == 0",
        DEFINITIONS.replace("class Rule", "# a comment\n\n\nclass Rule").replace("- 0.5", "- 0.4"),
        "run().to_parquet('second.parquet')",
        "policy = banditsweep.Bandit.load('out', first.trial_id[3], trust=True); assert "
        "policy.select(X[0]) < 2",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    first, second = (pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("first", "second"))
    assert first.status.tolist() == ["ok", "failed", "ok", "ok"] * 2
    assert 'at Mine.select, line 27: raise RuntimeError("too much")' in first.error[1]
    assert (first.trial_id != second.trial_id).tolist() == [True, True, False, False] * 2
    assert first.finished_at[2] == second.finished_at[2]


def test_what_an_object_means_is_the_same_in_the_next_process_and_follows_all_that_it_uses(tmp_path):
    tail = "\nfrom banditsweep.plugins.by_value import as_plugin\nimport json\n"
    tail += "print(json.dumps([as_plugin(each).fingerprint for each in (Mine, Rule, Net, clicks)]))"

    def meanings(source=DEFINITIONS, helper=HELPER):
        write_helpers(tmp_path, helper)
        (tmp_path / "script.py").write_text(source + tail)
        return np.array(
            json.loads(subprocess.check_output([sys.executable, "-B", "script.py"], cwd=tmp_path))
        )

    usual = meanings()
    assert (meanings("# moved down\n\n" + DEFINITIONS + "\nUNUSED = 3") == usual).all()
    edited = DEFINITIONS.replace("gt=0,", "gt=-1,").replace("arange(3.0)", "arange(3.0) + 1")
    assert (meanings(edited, HELPER.replace("random", "exponential")) != usual).tolist() == [
        True,
        True,
        True,
        False,
    ]


@pytest.mark.parametrize("change", ["closure", "attribute", "array", "default", "wrapped"])
def test_objects_that_differ_in_anything_are_different_plug_ins(change):
    def make(closure=1, attribute=1, array=1, default=1, wrapped=1):
        scaled = functools.update_wrapper(functools.partial(round, ndigits=wrapped), round)
        table = np.arange(5000.0)
        table[2500] = array

        class Mine:
            def select(self, contexts, arm=default):
                return scaled(closure + table[arm])

        Mine.limit = attribute
        return as_plugin(Mine).fingerprint

    assert make() == make() != make(**{change: 2})


def sweep(out, dataset, algorithms=None):
    given = {
        "rounds": "all",
        "seeds": 2,
        "datasets": {"data": dataset},
        "algorithms": algorithms or {"linucb": {}},
    }
    return banditsweep.run(given, out, workers=0, report=False, quiet=True)


def test_what_does_not_pickle_is_refused_with_the_way_out(tmp_path):
    turns = (turn for turn in range(9))
    with pytest.raises(banditsweep.InputError, match=r"does not pickle.*file.py:Name"):
        sweep(tmp_path, {"use": lambda rng, n: next(turns)})


def test_arrays_give_what_the_same_table_does(tmp_path):
    x, y = load_wine(return_X_y=True, as_frame=True)
    table = sweep(tmp_path / "a", {"use": "table", "path": x.assign(kind=y), "correct_arm": "kind"}).trials
    for labels in (y.to_numpy(), y.map("class {}".format), y.astype(float).to_numpy()[:, None], y.tolist()):
        arrays = sweep(tmp_path / "b", {"features": x.to_numpy(), "labels": labels}).trials
        assert arrays.regret.tolist() == table.regret.tolist()
    paid = sweep(tmp_path / "b", {"use": "arrays", "features": x, "rewards": 7 + 100 * np.eye(3)[y]}).trials
    assert (paid.regret / 100).tolist() == table.regret.tolist()
    x.iloc[100, 3] += 1
    assert sweep(tmp_path / "b", {"features": x, "labels": y}).trials.trial_id[0] != arrays.trial_id[0]


X = np.arange(24.0).reshape(12, 2)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"features": X}, "either labels or rewards"),
        ({"features": X, "labels": X[1:, 0]}, "one for each of the 12 rows"),
        ({"features": X, "labels": X}, "use rewards"),
        ({"features": X, "labels": X[:, 0] / 7}, "whole numbers"),
        ({"features": X, "labels": ["a", None] * 6}, "none missing"),
        ({"features": X, "labels": np.ones(12)}, "2 to 1,000 arms"),
        ({"features": np.where(X == 7, np.nan, X), "rewards": X}, r"features\[3, 1\] is nan"),
        ({"features": X.astype(str), "rewards": X}, "must be numbers"),
        ({"features": X, "rewards": X[:, 0]}, "every arm's reward"),
        ({"contexts": X, "rewards": X}, r"\[rows, arms, features\]"),
        ({"contexts": X[..., None], "labels": X[:, 0]}, "from 0 to 1"),
        ({"use": "arrays", "features": [[1], [2, 3]], "rewards": X}, "cannot be made a numpy array"),
    ],
)
def test_wrong_arrays_are_explained(tmp_path, given, message):
    with pytest.raises(banditsweep.InputError, match=message):
        sweep(tmp_path, given)


def test_what_is_bound_to_a_global_generator_follows_the_trials_seed(tmp_path):
    from numpy.random import randint

    class Mine:
        def __init__(self, arms, features, rng):
            self.arms = arms

        def select(self, contexts):
            return randint(self.arms)  # noqa: NPY002

        def update(self, context, arm, reward):
            pass

    before = as_plugin(Mine).fingerprint
    randint(2)  # noqa: NPY002
    assert as_plugin(Mine).fingerprint == before
    arms = sweep(tmp_path, {"features": X, "rewards": X}, {"mine": {"use": Mine}}).curves().arm.to_numpy()
    assert (arms[:12] != arms[12:]).any()


def test_an_import_of_the_users_own_module_within_a_method_is_refused(tmp_path):
    def simulator(rng, n):
        from tests.algorithms import plug_ins

        return plug_ins

    with pytest.raises(banditsweep.InputError, match="Import it at the top"):
        sweep(tmp_path, {"use": simulator})
