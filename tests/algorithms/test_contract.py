"""The shipped contract suite, over the whole registry."""

import numpy as np
import pytest

from banditsweep import testing
from banditsweep.algorithms.registry import NAMES

for _name in NAMES:
    if _name != "random":
        globals()[f"Test_{_name}"] = type(f"Test_{_name}", (testing.Contract,), {"use": _name})


class TestRandom(testing.Contract):
    use = "random"

    def test_learns_an_easy_problem(self, problem):
        [outcome] = self.play(problem, 3000, [(0, {})])
        assert np.mean(outcome.regrets) == pytest.approx(2 / 3, abs=0.03)


@pytest.mark.parametrize("case", range(24))
def test_parameters_have_the_same_bits_in_any_stack(case):
    rng = np.random.default_rng(case)

    class Case(testing.Contract):
        use = str(rng.choice(["ead", "eap", "neural_ucb", "npr", "ee_net", "neural_linear"]))
        settings = {  # noqa: RUF012
            "width": int(rng.choice([1, 5, 37, 67])),
            "depth": int(rng.integers(2, 4)),
            "batch_size": int(rng.choice([1, 7, 33])),
            "loss": str(rng.choice(["squared", "logistic", "softmax"])),
            "optimizer": str(rng.choice(["adam", "sgd"])),
            "train_every": 2,
            "steps": [4, "pass"][case % 2],
            "stop_loss": float(rng.choice([0, 0.2])),
            "input_noise": float(rng.choice([0, 0.1])),
            "average": int(rng.choice([0, 3])),
        }

    problem = testing.Easy(testing.ENCODINGS[case % 3])
    extras = [{}, {"clip_norm": 0.1}, {"regularization": 0.01}, {"learning_rate": 0.003, "weight_decay": 0.1}]
    trials = [(int(rng.integers(3)), extras[rng.integers(4)]) for _ in range(rng.integers(2, 10))]
    for trial, together in zip(trials, Case().play(problem, 30, trials), strict=True):
        [alone] = Case().play(problem, 30, [trial])
        np.testing.assert_array_equal(
            alone.recordings["parameters"].values, together.recordings["parameters"].values
        )
        np.testing.assert_array_equal(alone.arms, together.arms)
        assert alone.gradient_steps == together.gradient_steps
