import numpy as np
import pytest

import banditsweep
from banditsweep.algorithms.registry import NAMES
from banditsweep.testing import Easy
from benchmarks.plain import rounds_of
from tests.algorithms.playing import run


@pytest.mark.parametrize(
    ("use", "encoding", "rounds"), [(use, "disjoint", 110) for use in NAMES] + [("greedy", "per_arm", 1100)]
)
def test_one_decision_at_a_time_gives_the_arms_of_a_sweep(use, encoding, rounds):
    problem, arms = Easy(encoding), []
    bandit = banditsweep.Bandit(use, arms=3, features=5, encoding=encoding, seed=4)
    for contexts, _, _, paid in rounds_of(problem, 4, rounds):
        arms.append(arm := bandit.select(contexts))
        bandit.update(contexts[arm] if encoding == "per_arm" else contexts, arm, paid[arm])
    assert arms == run(use, problem, rounds, [(4, {})])[0].arms.tolist()


def test_misuse_is_explained():
    with pytest.raises(banditsweep.InputError, match="Did you mean 'alpha'"):
        banditsweep.Bandit("linucb", 3, 2, alpah=1.0)
    with pytest.raises(banditsweep.InputError, match="ridge"):
        banditsweep.Bandit("linucb", 3, 2, ridge=-1.0)
    bandit, contexts = banditsweep.Bandit("linucb", 3, 2), np.arange(6.0).reshape(3, 2)
    with pytest.raises(banditsweep.InputError, match="must follow a select"):
        bandit.update(contexts[0], 0, 1.0)
    with pytest.raises(banditsweep.InputError, match=r"shape \(3, 2\), got \(2, 3\)"):
        bandit.select(contexts.T)
    bandit.select(contexts)
    with pytest.raises(banditsweep.InputError, match="had for arm 1"):
        bandit.update(contexts[0], 1, 1.0)
    with pytest.raises(banditsweep.InputError, match="finite"):
        bandit.update(contexts[1], 1, float("nan"))
