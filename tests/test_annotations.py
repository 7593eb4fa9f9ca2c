"""The user's code may name, in its annotations, what exists only for a type checker."""

import subprocess
import sys

import pytest

SCRIPT = """
import annotationlib
from dataclasses import dataclass
from typing import TYPE_CHECKING
import torch
import banditsweep

if TYPE_CHECKING:
    from numpy import ndarray
    from numpy.random import Generator

@dataclass
class Plain[T]:
    arms: int
    features: int
    rng: Generator
    arm: int = 0
    def select(self, contexts: ndarray, available: ndarray) -> int:
        return self.arm
    def update(self, context: ndarray, arm: int, reward: float) -> None:
        self.last: Plain = self

class Rule(banditsweep.NeuralPolicy):
    seen: ndarray
    def scores(self, predicted: ndarray) -> ndarray:
        return predicted

class Net(torch.nn.Linear):
    def __init__(self, inputs: int, outputs: int, bias: bool = True, start: ndarray | None = None):
        super().__init__(inputs, outputs, bias)

def world(rng: Generator, n: int, gap: float = 1) -> tuple[ndarray, ndarray]:
    assert "return" in annotationlib.get_annotations(world, format=annotationlib.Format.FORWARDREF)
    return rng.random((n, 2)), [[0, gap]] * n

if __name__ == "__main__":
    use = USE
    algorithms = {
        "plain": {"use": use("Plain"), "arm": [0, 1]},
        "rule": {"use": use("Rule")},
        "greedy": {"network": use("Net")},
    }
    sweep = {"rounds": 20, "seeds": 1, "keep_policies": True, "algorithms": algorithms}
    sweep["datasets"] = {"world": {"use": use("world"), "gap": 0.5}}
    trials = banditsweep.run(sweep, "out", workers=0, report=False).trials
    assert set(trials.status) == {"ok"}, list(trials.error)
    assert trials.query("algorithm == 'plain'").regret.tolist() == [10, 0]
    kept = [banditsweep.Bandit.load("out", each, trust=True) for each in trials.trial_id]
    assert [each.select([0, 0]) for each in kept[:2]] == [0, 1]
"""


@pytest.mark.parametrize("use", ["'mine.py:{}'.format", "globals().get"], ids=["named", "objects"])
def test_such_code_runs_and_is_not_computed_again(tmp_path, use):
    (tmp_path / "mine.py").write_text(SCRIPT.replace("USE", use))
    for wanted in ("Computed 4 trials", "Computed 0 trials"):
        done = subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0 and wanted in done.stderr, done.stderr
