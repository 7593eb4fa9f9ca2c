"""The user's code gives one result however its trials are scheduled, and leaves nothing behind."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import banditsweep

MINE = """
import random
import numpy as np
from banditsweep import NeuralPolicy

taste, calls, shared = None, 0, np.random.default_rng(0)
OFFSET = np.random.rand()
np.random.seed(0)

def walk(rng, n, first_round, world):
    global taste
    if first_round == 1:
        taste = world.normal(size=8)
    path = taste + np.cumsum(0.1 * rng.normal(size=(n, 8)), axis=0)
    taste = path[-1] if n else taste
    contexts = rng.normal(size=(n, 5, 8))
    return contexts, np.einsum("nkf,nf->nk", contexts, path)

def counting(rng, n, world):
    global calls
    calls += 1
    contexts = rng.normal(size=(n, 5, 8)) + OFFSET
    return contexts, contexts[..., calls // 3 % 8]

class Clipped(NeuralPolicy):
    def after_fit(self, arm):
        weight = self.model.network.layers[0].weight
        weight[...] = weight.clip(-weight.std(), weight.std())

class Careless(NeuralPolicy):
    def scores(self, predicted):
        return predicted + np.random.rand(self.arms) + shared.random(self.arms)

class Plain:
    def __init__(self, arms, features, rng, unused=0):
        self.arms = arms
    def select(self, contexts):
        return (random.randrange(9) + np.random.randint(9) + shared.integers(9) + calls) % self.arms
    def update(self, context, arm, reward):
        pass
"""


def regrets(folder, seeds, out, **top):
    own = {
        name: {"use": f"{folder}/mine.py:{name}"}
        for name in ("walk", "counting", "Clipped", "Careless", "Plain")
    }
    own["Clipped"] |= {"width": 32, "train_every": 200, "steps": 30}
    own["Plain"] |= {"unused": [0, 1]}
    datasets = {name: own.pop(name) for name in ("walk", "counting")}
    sweep = {
        "rounds": 600,
        "seeds": seeds,
        "datasets": datasets,
        "algorithms": own | {"linucb": {"alpha": [0.5, 1.0]}},
    }
    trials = banditsweep.run(sweep | top, folder / out, workers=0, report=False, quiet=True).trials
    assert set(trials.status) == {"ok"}
    return list(trials[trials.seed == 2].regret)


def test_a_trial_is_the_same_alone_among_others_solo_and_beside_another_run(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    alone = regrets(tmp_path, [2], "alone")
    assert len(set(alone)) == 10  # of 12, since `unused` must change nothing
    assert regrets(tmp_path, 4, "among") == regrets(tmp_path, 4, "solo", solo=True) == alone
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(2) as threads:
            assert list(threads.map(lambda out: regrets(tmp_path, 3, out), "ab")) == [alone, alone]
    finally:
        sys.setswitchinterval(before)


HEAVY = {
    "on the module": "TABLE = table()\nclass Mine(Plain): pass",
    "on the class": "class Mine(Plain):\n    TABLE = table()",
    "in a cycle": "class Mine(Plain):\n    def __init__(self, arms, features, rng):\n"
    "        self.arms, self.me, self.table = arms, self, table()",
    "beside settings": "TABLE = table()\nclass Mine(NeuralPolicy):\n"
    "    class Settings(NeuralPolicy.Settings):\n        def hidden_sizes(self): return [4]",
}
MEASURE = """
import sys, banditsweep
from pathlib import Path
for seeds in (2, 20):
    own = {"datasets": {"walk": {"use": "mine.py:walk"}}, "algorithms": {"mine": {"use": "mine.py:Mine"}}}
    sweep = {"rounds": 5, "seeds": seeds, **own}
    assert not banditsweep.run(sweep, "out", workers=0, report=False, quiet=True).failed
    print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("place", HEAVY)
def test_a_plug_ins_table_is_freed_after_its_trial(tmp_path, place):
    (tmp_path / "mine.py").write_text(f"{MINE}\ndef table(): return np.ones(5_000_000)\n{HEAVY[place]}")
    few, many = map(int, subprocess.check_output([sys.executable, "-c", MEASURE], cwd=tmp_path).split())
    assert many - few < 3 * 40_000  # kB; all that the further trials made would be 18 to 36 tables
