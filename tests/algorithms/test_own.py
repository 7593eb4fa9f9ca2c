"""The user's own algorithm, through whole runs."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import banditsweep
from banditsweep.orchestrator.ray.pickling import pickle_trials, unpickle_trials
from banditsweep.sweeps.plan.planning import plan_sweep
from banditsweep.testing import Contract, Easy
from tests.algorithms.playing import engine_policy, engine_rounds, learn

HOW_TO = (Path(__file__).parents[2] / "docs" / "own-algorithm.md").read_text()

PLAIN = """
class Mine:
    def __init__(self, arms, features, rng, trouble="none"):
        self.arms, self.rng, self.trouble, self.round = arms, rng, trouble, 0
    def select(self, contexts):
        self.round += 1
        if self.round == 9 and self.trouble == "raises":
            return 1 / 0
        if self.round == 9 and self.trouble in ("high", "real"):
            return self.arms if self.trouble == "high" else 1.0
        self.seen = contexts.copy()
        if self.trouble == "edits":
            contexts[:] = 0
        return int(abs(self.seen.sum() * 1000)) % self.arms
    def update(self, context, arm, reward):
        assert (context == self.seen[arm]).all() and type(reward) is float
"""
SUBCLASS = """
from banditsweep import NeuralPolicy, setting
class Mine(NeuralPolicy):
    class Settings(NeuralPolicy.Settings):
        limit: float = setting(1.0, "")
    def scores(self, predicted):
        if self.settings.limit > 5 and self.round == 9:
            raise RuntimeError("too much")
        return predicted
"""


def sweep(folder, algorithms, dataset="wheel", out=None, **top):
    entries = {
        label: {**entry, "use": f"{folder}/{entry['use']}"} if "use" in entry else entry
        for label, entry in algorithms.items()
    }
    given = {"rounds": 40, "seeds": 2, "datasets": {dataset: {}}, "algorithms": entries, **top}
    return banditsweep.run(given, out or folder / "out", workers=0, report=False, quiet=True)


def test_the_how_to_works_as_written(tmp_path):
    for name, text in re.findall(r"as\s`(\S+)`[^:]*:\n\n```\w+\n(.*?)```", HOW_TO, re.DOTALL):
        (tmp_path / name).write_text(text)
    results = banditsweep.run(
        tmp_path / "compare.toml", tmp_path / "out", workers=0, report=False, quiet=True
    )
    regret = results.trials.groupby("algorithm").regret.mean()
    assert regret["boltzmann"] < regret["centroids"] < 0.8 * regret["random"]
    assert results.tuning.temperature.nunique() >= 3
    assert results.curves(algorithm="centroids", seed=0).arms_found.max() == 10
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize("dataset", ["wheel", "synthetic"])
def test_a_plain_class_that_misbehaves_harms_no_other_trial(tmp_path, dataset):
    (tmp_path / "mine.py").write_text(PLAIN)
    troubles = ["edits", "raises", "high", "real", "none"]
    trials = sweep(tmp_path, {"mine": {"use": "mine.py:Mine", "trouble": troubles}}, dataset).trials
    by_trouble = trials[trials.seed == 1].set_index("trouble")
    assert by_trouble.regret["edits"] == by_trouble.regret["none"] > 0
    assert "line 8" in by_trouble.error["raises"] and "return 1 / 0" in by_trouble.error["raises"]
    assert "returned 1.0 in round 9" in by_trouble.error["real"] and "mine.py" in by_trouble.error["high"]


def test_a_subclass_that_raises_fails_only_the_trials_at_fault(tmp_path):
    (tmp_path / "mine.py").write_text(SUBCLASS)
    trials = sweep(tmp_path, {"mine": {"use": "mine.py:Mine", "limit": [1.0, 9.0]}, "greedy": {}}).trials
    assert list(trials[trials.status == "failed"].limit) == [9, 9]
    assert trials.error.dropna().str.contains('raise RuntimeError\\("too much"\\)').all()
    assert list(trials[trials.limit == 1].regret) == list(trials[trials.algorithm == "greedy"].regret)


def test_the_hooks_can_restate_built_in_rules(tmp_path):
    (tmp_path / "mine.py").write_text("""
from banditsweep import NeuralPolicy, setting
class UCB(NeuralPolicy):
    class Settings(NeuralPolicy.Settings):
        ridge: float = setting(0.01, "")
    uses_variance = True
    def scores(self, predicted):
        assert self.pulls.sum() == self.round - 1
        return predicted + self.xp.sqrt(self.variance)
class EAD(NeuralPolicy):
    def target(self, arm, reward):
        sigma = (0.1 / self.xp.log(self.played_pulls + 1)).clip(0.01, 0.1)
        return reward + sigma * self.normal("reward noise", 1)
""")
    entries = {"a": {"use": "mine.py:UCB"}, "b": {"use": "mine.py:EAD"}, "neural_ucb": {"nu": 1.0}, "ead": {}}
    results = sweep(tmp_path, entries, "digits", rounds=200)
    arms = {label: results.curves(algorithm=label, seed=1).arm.to_numpy() for label in entries}
    np.testing.assert_array_equal(arms["a"], arms["neural_ucb"])
    np.testing.assert_array_equal(arms["b"], arms["ead"])
    assert (arms["a"] != arms["b"]).any()


def test_only_a_change_of_code_recomputes_and_only_its_own_trials(tmp_path):
    def finished(source, helper):
        (tmp_path / "mine.py").write_text("import helper\n" + source)
        (tmp_path / "helper.py").write_text(helper)
        trials = sweep(tmp_path, {"mine": {"use": "mine.py:Mine"}, "random": {}}).trials
        return dict(trials[trials.seed == 0].set_index("algorithm").trial_id)

    first = finished(PLAIN, "X = 1")
    assert finished(PLAIN + "# a remark", "X = 1  # another") == first
    for changed in (finished(PLAIN, "X = 2"), finished(PLAIN.replace("1000", "100"), "X = 1")):
        assert changed["mine"] != first["mine"] and changed["random"] == first["random"]


def test_a_plain_class_with_torch_and_global_generators_repeats_itself(tmp_path):
    (tmp_path / "mine.py").write_text("""
import random
import numpy as np
class Mine:
    def __init__(self, arms, features, rng, unused=0):
        import torch
        self.torch, self.net = torch, torch.nn.Linear(features, 1)
    def select(self, contexts):
        self.scores = self.net(self.torch.from_numpy(contexts))[:, 0]
        return self.scores.argmax() if random.random() < 0.5 else np.random.randint(len(contexts))
    def update(self, context, arm, reward):
        self.scores[arm].backward()
""")
    trials = sweep(tmp_path, {"mine": {"use": "mine.py:Mine", "unused": [0, 1]}}, "synthetic").trials
    assert list(trials.groupby("seed").regret.nunique()) == [1, 1] and trials.regret.nunique() == 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_module\n" + PLAIN, "no_such_module"),
        (PLAIN.replace("self.arms, self.rng,", "self.arms, self.missing.rng,"), "cannot be built.*line 4"),
        (PLAIN.replace("def update", "def learn"), "has no update"),
        ("def Mine(): pass", "not a class"),
        ("from banditsweep.algorithms.ead import EAD as Mine", "Subclass banditsweep.NeuralPolicy"),
        (SUBCLASS.replace('""', '"", varies=True'), "takes no 'varies'. Remove it"),
        (SUBCLASS.replace("(NeuralPolicy.Settings)", ""), "must extend"),
    ],
)
def test_a_plug_in_that_cannot_be_built_stops_the_run_before_any_work(tmp_path, source, message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(banditsweep.InputError, match=f"(?s){message}"):
        sweep(tmp_path, {"random": {}, "mine": {"use": "mine.py:Mine"}})
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        ("def scores(self, predicted): return predicted[None]", r"shape \(10,\); got \(1, 10\)"),
        ("def scores(self, predicted): return predicted * float('nan')", "diverged by round 1:"),
        ("def target(self, arm, reward): return self.pulls", "must give one number"),
        ("def target(self, arm, reward): pass", "must give one number, got None"),
    ],
)
def test_what_a_hook_cannot_mean_fails_its_trial(tmp_path, hook, message):
    (tmp_path / "mine.py").write_text(f"{SUBCLASS}    {hook}\n")
    trials = sweep(tmp_path, {"mine": {"use": "mine.py:Mine"}}, "synthetic").trials
    assert trials.error.str.contains(message).all()


@pytest.mark.parametrize("uses_variance", [False, True])
def test_every_hook_is_called_and_the_trial_is_marked_as_played_in_python(tmp_path, uses_variance):
    (tmp_path / "mine.py").write_text(f"""
from collections import Counter
from banditsweep import NeuralPolicy
class Mine(NeuralPolicy):
    uses_variance = {uses_variance}
    def __init__(self, *given):
        super().__init__(*given)
        self.calls = Counter(scores=0, target=0, after_fit=0)
    def scores(self, predicted):
        self.calls["scores"] += 1
        return predicted
    def target(self, arm, reward):
        self.calls["target"] += 1
        return reward
    def after_fit(self, arm):
        self.calls["after_fit"] += 1
    def diagnostics(self):
        return self.calls
""")
    record = dict.fromkeys(["scores", "target", "after_fit", "loss"], 40)
    results = sweep(
        tmp_path, {"mine": {"use": "mine.py:Mine", "train_every": 8}, "greedy": {}}, record=record
    )
    last = results.curves(algorithm="mine", seed=0).iloc[-1]
    assert (last.scores, last.target, last.after_fit) == (40, 40, 5) and last.loss > 0
    assert dict(zip(results.trials.algorithm, results.trials.compiled, strict=True)) == {
        "mine": False,
        "greedy": True,
    }


def test_outside_a_sweep_a_plug_in_draws_from_the_callers_generators(tmp_path):
    source = PLAIN.replace("int(abs(self.seen.sum() * 1000))", "random.randrange(1000)")
    (tmp_path / "mine.py").write_text("import random\n" + source)
    bandit = banditsweep.Bandit(f"{tmp_path}/mine.py:Mine", 50, 1)
    assert len({bandit.select(np.zeros((50, 1))) for _ in range(8)}) > 1


def test_a_subclass_keeps_its_settings_to_itself_and_cannot_lose_an_edit(tmp_path):
    (tmp_path / "mine.py").write_text("""
from pydantic import field_validator
from banditsweep import NeuralPolicy, setting
class Mine(NeuralPolicy):
    class Settings(NeuralPolicy.Settings):
        noise: float = setting(1.0, "As is a field of the model")
        plan: list[int] = setting([1, 2], "")
        flattens: bool = setting(False, "")
        halved = field_validator("noise")(lambda value: value / 2)
    def after_fit(self, arm):
        weight = self.model.network.layers[0].weight
        if self.round == 1:
            assert self.settings.plan.pop() == 2 and weight.ravel().sum() == weight.flatten().sum()
            (weight.reshape(-1) if self.settings.flattens else weight)[...] = 0
""")
    entry = {"use": "mine.py:Mine", "plan": [1, 2], "flattens": [False, True]}
    trials = sweep(tmp_path, {"mine": entry}).trials
    assert list(trials.status) == ["ok", "ok", "failed", "failed"] and "read-only" in trials.error[2]
    planned = {
        "datasets": {"wheel": {}},
        "algorithms": {"mine": {"use": f"{tmp_path}/mine.py:Mine", "noise": 8.0}},
    }
    given = plan_sweep(planned).take()
    assert {each.setup.settings.noise for each in [*given, *unpickle_trials(pickle_trials(given), None)]} == {
        4
    }


def test_a_count_that_no_trial_reaches_may_be_of_any_size(tmp_path):
    never = dict.fromkeys(["window", "train_every", "warmup_pulls", "target_every"], 10**30)
    results = sweep(tmp_path, {"dqn": never})
    assert list(results.curves(seed=0).arm[:7]) == [0, 1, 2, 3, 4, 0, 1] and set(
        results.trials.gradient_steps
    ) == {0}


PLUG_INS = Path(__file__).with_name("plug_ins.py")


@pytest.mark.parametrize("name", ["Scattered", "InTorch", "Rule"])
def test_state_is_saved_wherever_it_lies(name):
    contract = type("Own", (Contract,), {"use": f"{PLUG_INS}:{name}", "__module__": __name__})()
    contract.test_a_saved_trial_goes_on_as_the_unbroken_one(Easy("disjoint"))
    assert len(pickle.dumps(banditsweep.Bandit(contract.use, 3, 5))) < 100_000  # so without the table


def test_a_plain_class_is_told_what_it_names(tmp_path):
    rewards = np.array([[-3.0, 2.0], [40.0, 1.0]] * 20)
    datasets = {
        "digits": {"encoding": "shared"},
        "own": {"features": rewards, "rewards": rewards},
        "wheel": {},
    }
    record = dict.fromkeys(["horizon", "letters", "low", "high"], 40)
    results = sweep(
        PLUG_INS.parent, {"told": {"use": "plug_ins.py:Told"}}, out=tmp_path, datasets=datasets, record=record
    )
    told = [results.curves(dataset=each, seed=0).iloc[-1][list(record)].tolist() for each in datasets]
    assert told[:2] == [[40, 6, 0, 1], [40, 8, -3, 40]]
    assert told[2] == pytest.approx([40, 8, 1, 50], abs=0.1)


def test_a_class_that_does_not_know_of_the_shared_encoding_is_refused_there(tmp_path):
    with pytest.raises(banditsweep.InputError, match=r'encoding = "disjoint".*argument `encoding`'):
        sweep(
            PLUG_INS.parent,
            {"a": {"use": "plug_ins.py:LinUCB"}},
            out=tmp_path,
            datasets={"wheel": {"encoding": "shared"}},
        )


@pytest.mark.parametrize("encoding", ["disjoint", "per_arm"])
def test_with_the_intercept_a_plain_linucb_scores_as_the_built_in_one(encoding):
    problem = Easy(encoding)
    ours, theirs = (engine_policy(use, {}, problem.shape) for use in ("linucb", f"{PLUG_INS}:LinUCB"))
    for round, paid in engine_rounds(problem, 0, 60):
        arm, _ = ours.select(round), theirs.select(round)
        np.testing.assert_allclose(ours.scores, theirs._holder.own.scores, atol=1e-6)
        learn(ours, round, arm, paid[arm]), learn(theirs, round, arm, paid[arm])
