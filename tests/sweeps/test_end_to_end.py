"""Searches with the real engine and store."""

import json
import signal
import subprocess
import sys
import tomllib

import pytest

import banditsweep

SWEEP = """
rounds = 120
seeds = 2
[datasets.wheel]
[algorithms.ead]
width = 8
batch_size = 8
tune.beta = { low = 0.1, high = 10, log = true, points = 3 }
tune.zeta = [0.1, 10.0]
[tuning]
rounds = 40
seeds = 2
"""
# It kills the run when it meets the file `fuse` in round 30 of a second-rung trial.
FUSED = """
import os, pathlib, signal

class Fused:
    def __init__(self, arms, features, rng, epsilon: float = 0.1):
        self.arms, self.rng, self.epsilon, self.round = arms, rng, epsilon, 0

    def select(self, contexts):
        self.round += 1
        if self.round == 30 and pathlib.Path("fuse").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        return int(self.rng.integers(self.arms)) if self.rng.random() < self.epsilon else 0

    def update(self, context, arm, reward): ...
"""
SAMPLERS = ["grid", "tpe", "qmc", "random"]


def run(out, *changes, workers=0):
    return banditsweep.run(tomllib.loads(SWEEP), out, set=changes, workers=workers, report=False, quiet=True)


def studies(out):
    return json.loads((out / "sweep.json").read_text())["studies"]


def test_in_the_papers_mode_the_reported_run_begins_as_the_winning_trial_did(tmp_path):
    results = run(tmp_path, "tuning.seeds=reported")
    (study,) = studies(tmp_path)
    assert study["on_reported_seeds"]
    reported = results.trials.sort_values("seed")["trial_id"]
    for searched, final in zip(study["points"][study["winner"]]["trial_ids"], reported, strict=True):
        short, long = (
            results.sql("select arm from curves where trial_id = ? order by round", [each])["arm"].tolist()
            for each in (searched, final)
        )
        assert (len(short), len(long)) == (40, 120)
        assert long[:40] == short
    means = results.tuning.groupby(["beta", "zeta"])["regret"].mean()
    assert means.idxmin() == tuple(results.trials.loc[0, ["beta", "zeta"]])


def test_a_wider_search_computes_only_what_is_new_and_a_diverged_point_loses(tmp_path):
    first = run(tmp_path).tuning.set_index("trial_id")["finished_at"]
    rate = run(tmp_path).trials.loc[0, "learning_rate"]
    results = run(tmp_path, f"algorithms.ead.tune.learning_rate=[{rate}, 1e30]")
    second = results.tuning.set_index("trial_id")
    assert second.loc[first.index, "finished_at"].equals(first)
    assert set(second.drop(first.index)["status"]) == {"failed"}
    assert (results.failed, set(results.trials["learning_rate"])) == (0, {rate})


@pytest.mark.parametrize(
    "sampler", [pytest.param(s, marks=[] if s == "tpe" else pytest.mark.full) for s in SAMPLERS]
)
def test_a_killed_search_resumes_to_the_same_points_and_winner(sampler, tmp_path):
    (tmp_path / "fused.py").write_text(FUSED)
    (tmp_path / "s.toml").write_text(
        "rounds = 50\nseeds = 2\n[datasets.wheel]\n[algorithms.mine]\nuse = 'fused.py:Fused'\n"
        f"tune.epsilon = {{ low = 0, high = 1, points = 12 }}\n[tuning]\nsampler = '{sampler}'\n"
        "trials = 12\nrungs = [20, 40]"
    )
    options = {"workers": 0, "report": False, "quiet": True}
    banditsweep.run(tmp_path / "s.toml", tmp_path / "whole", **options)
    banditsweep.run(tmp_path / "s.toml", tmp_path / "cut", set=["tuning.rungs=[20]", "rounds=25"], **options)
    (tmp_path / "fuse").touch()
    command = [sys.executable, "-m", "banditsweep", "run", "s.toml", "--out", "cut", "--workers", "0"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == -signal.SIGKILL
    banditsweep.run(tmp_path / "s.toml", tmp_path / "cut", **options)
    assert studies(tmp_path / "cut") == studies(tmp_path / "whole")


@pytest.mark.full
def test_every_sampler_gives_the_same_search_on_one_worker_or_two(tmp_path):
    changes = [
        f"experiments={{ {', '.join(f'{s}.tuning.sampler = {s!r}' for s in SAMPLERS)} }}",
        "tuning.trials=20",
    ]
    for workers in (0, 1, 2):
        run(tmp_path / str(workers), *changes, "tuning.rungs=[20, 40]", workers=workers)
    assert len(studies(tmp_path / "0")) == 4
    assert studies(tmp_path / "0") == studies(tmp_path / "1") == studies(tmp_path / "2")


def test_pasted_winners_give_the_same_trials_without_a_search(tmp_path):
    tuned = run(tmp_path / "tuned")
    printed = tuned.table(winners=True)
    pasted = SWEEP.replace("[tuning]", printed[printed.index("# To keep") :] + "\n[tuning]")
    again = banditsweep.run(tomllib.loads(pasted), tmp_path / "pasted", workers=0, report=False, quiet=True)
    assert list(again.trials.trial_id) == list(tuned.trials.trial_id)
    assert again.tuning.empty
