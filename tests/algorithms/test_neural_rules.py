"""Each neural rule against the plain, one-trial statement of its maths."""

import numpy as np
import pytest
import torch
from scipy import stats

from banditsweep.testing import ENCODINGS, Easy
from benchmarks.plain import encode, plain_policy, rounds_of
from tests.algorithms.lockstep import EngineLuck, lockstep
from tests.algorithms.playing import engine_policy, engine_rounds, run

SMALL = {"width": 14, "batch_size": 9}
LOUD = {"alpha": 0.02, "beta": 0.05, "zeta": 0.06}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    ("use", "settings"),
    [
        ("ead", {"alpha": 0.2, "beta": 0.5, "zeta": 0.6}),
        ("ead", {"schedule": "decaying", "beta": 1.0, "zeta": 0.6}),
        ("ead", {"schedule": "fixed", "redraw": True, "steps": 3, "train_every": 2}),
        ("ead", {"count": "position", "redraw": True, "beta": 1.0, "zeta": 0.6}),
        ("eap", LOUD),
        ("eap", {**LOUD, "layers": "all", "depth": 3}),
        ("eap", {**LOUD, "variance": "summed", "train_every": 3, "depth": 3}),
        (
            "eap",
            {**LOUD, "network": "mirrored", "regularization": 0.001, "optimizer": "sgd", "warmup_pulls": 1},
        ),
        ("greedy", {"input_noise": 0.3, "average": 3, "steps": "pass"}),
        (
            "greedy",
            {
                "input_noise": 0.3,
                "network": "mirrored",
                "loss": "softmax",
                "warmup_pulls": 1,
                "optimizer": "sgd",
            },
        ),
        ("neural_ucb", {"average": 3, "depth": 3}),
        ("npr", {"sigma": 0.5, "steps": 3, "train_every": 2}),
        ("npr", {"sigma": 0.5, "steps": "pass", "train_every": 5}),
        ("neural_epsilon", {"epsilon": 0.3}),
        ("neural_ucb", {"nu": 2.0, "ridge": 0.05}),
        ("neural_ucb", {"nu": 0.2, "network": "mirrored", "depth": 3, "optimizer": "sgd", "warmup_pulls": 1}),
        ("neural_ts", {"nu": 2.0, "depth": 3, "loss": "softmax", "optimizer": "sgd"}),
        ("ee_net", {"projection": 4, "weight": 0.5}),
        ("ee_net", {"projection": 4, "depth": 3, "loss": "logistic"}),
        ("dqn", {"discount": 0.5, "target_every": 7, "epsilon": 1.0}),
        ("dqn", {"discount": 0.5, "target_every": 7, "steps": "pass", "train_every": 5, "window": 20}),
        ("ensemble", {"members": 3, "sigma": 0.3}),
        ("eap", {**LOUD, "layers": "all", "hidden": [29, 7], "layer_norm": True, "activation": "tanh"}),
        ("eap", {**LOUD, "variance": "summed", "schedule": "decaying"}),
        ("neural_ucb", {"hidden": [20, 7], "layer_norm": True, "activation": "gelu", "dropout": 0.2}),
        ("ee_net", {"hidden": [20, 7], "layer_norm": True, "activation": "tanh", "projection": 19}),
        ("ee_net", {"network": "mirrored", "optimizer": "sgd", "warmup_pulls": 1, "loss": "softmax"}),
    ],
    ids=str,
)
def test_scores_arms_and_parameters_match_the_plain_loop(use, settings, encoding):
    played = lockstep(use, {**SMALL, **settings}, Easy(encoding), 40)
    assert played.worst_score_gap < 1e-3
    assert played.engine_arms == played.plain_arms
    assert played.worst_parameter_gap() < 1e-3


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("use", ["ead", "eap"])
def test_the_round_loop_chooses_the_arms_of_a_free_running_plain_loop(use, encoding):
    problem, rounds = Easy(encoding), 300
    [outcome] = run(use, problem, rounds, [(5, {})])
    plain = plain_policy(
        use, {}, problem.shape, rounds, EngineLuck(engine_policy(use, {}, problem.shape, 5), 5)
    )
    arms, regret = [], 0.0
    for context, items, expected, paid in rounds_of(problem, 5, rounds):
        arms.append(plain.select(encode(problem.shape, context), items))
        plain.update(arms[-1], float(paid[arms[-1]]))
        regret += expected.max() - expected[arms[-1]]
    assert outcome.arms.tolist() == arms
    assert outcome.regret == regret


def repeated_choices(played, problem, count):
    """The engine's arms and scores on one new round, asked again and again without learning."""
    context, items, _, _ = next(rounds_of(problem, 99, 1))
    played.plain.select(encode(problem.shape, context), items)
    [(round, _)], arms, scores = engine_rounds(problem, 99, 1), [], []
    for _ in range(count):
        arms.append(played.engine.select(round._replace(number=played.plain.round)))
        scores.append(played.engine.scores.copy())
    return np.array(arms), np.array(scores)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_squarecb_plays_with_inverse_gap_weights(loss):
    problem = Easy("shared")
    played = lockstep("squarecb", {**SMALL, "gamma": 1.0, "loss": loss}, problem, 60)
    arms, _ = repeated_choices(played, problem, 6000)
    expected = played.plain.probabilities().double().numpy()
    assert expected.max() > 0.45 and expected.min() > 0.02
    assert stats.chisquare(np.bincount(arms), 6000 * expected / expected.sum()).pvalue > 1e-3


@pytest.mark.parametrize(
    ("encoding", "more"),
    [
        ("disjoint", {"train_every": 260}),  # a refit over more than one chunk
        ("disjoint", {"loss": "softmax", "optimizer": "sgd"}),
        ("shared", {"embedding": 6, "window": 25, "average": 3, "train_every": 4}),
        ("per_arm", {"width": 50}),
    ],
    ids=str,
)
def test_neural_linear_draws_from_the_explicit_posterior(encoding, more):
    problem, settings = Easy(encoding), {**SMALL, "train_every": 15, "steps": 4, "a0": 1.5, "b0": 0.4, **more}
    played = lockstep("neural_linear", settings, problem, 2 * settings["train_every"] + 9)
    _, scores = repeated_choices(played, problem, 2500)
    plain = played.plain
    mean, shape, scale = plain.posterior()
    torch.testing.assert_close(
        torch.tensor(played.engine.model.regression.parameters()).view_as(mean), mean, atol=1e-3, rtol=1e-3
    )
    for arm, z in enumerate(plain.z):
        head = arm % plain.heads
        spread = (scale[head] / shape[head] * z @ plain.inverse[head] @ z).sqrt()
        marginal = stats.t(2 * float(shape[head]), float(z @ mean[head]), float(spread))
        assert stats.kstest(scores[:, arm], marginal.cdf).pvalue > 1e-4
