"""The shipped contract suite, over the whole registry."""

import numpy as np
import pytest

from banditsweep import testing
from banditsweep.algorithms.registry import NAMES, resolve
from tests.algorithms.playing import engine_policy, engine_rounds, learn

for _name in NAMES:
    if _name != "random":
        globals()[f"Test_{_name}"] = type(f"Test_{_name}", (testing.Contract,), {"use": _name})


class TestRandom(testing.Contract):
    use = "random"

    def test_learns_an_easy_problem(self, problem):
        [outcome] = self.play(problem, 3000, [(0, {})])
        assert np.mean(outcome.regrets) == pytest.approx(2 / 3, abs=0.03)


@pytest.mark.parametrize("encoding", testing.ENCODINGS)
@pytest.mark.parametrize("use", [name for name in NAMES if "parameters" in resolve(name).records])
def test_what_a_policy_learns_owes_nothing_to_the_rounds_that_it_was_asked_about(use, encoding):
    problem, learned = testing.Easy(encoding), []
    settings = {"width": 9, "train_every": 7} if resolve(use).has_network else {}
    for asks in (False, True):
        policy = engine_policy(use, settings, problem.shape)
        for (round, paid), (other, _) in zip(
            engine_rounds(problem, 0, 30), engine_rounds(problem, 1, 30), strict=True
        ):
            if asks:
                policy.select(other)
            learn(policy, round, arm := round.number % 3, paid[arm])
        learned.append(every_array(policy.model))
    assert len(learned[0]) > 0
    for first, second in zip(*learned, strict=True):
        np.testing.assert_array_equal(first, second)


def every_array(model):
    designs = [each.matrix for each in getattr(model, "designs", ())]
    return [*designs, *(each for inner in model.inner for each in every_array(inner))] or [model.parameters()]
