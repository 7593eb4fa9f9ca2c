"""The shared network and trainer against autograd and torch.optim."""

import numpy as np
import pytest
import torch
from scipy import stats

from banditsweep.algorithms.model import ModelSettings
from banditsweep.algorithms.parts.backend import Backend
from banditsweep.algorithms.parts.draws import Draws
from banditsweep.algorithms.parts.minibatches import plan_fits
from banditsweep.datasets.problem import Shape
from banditsweep.testing import ENCODINGS, Easy
from tests.algorithms.lockstep import as_torch, engine_policy, lockstep

SMALL = {"width": 14, "batch_size": 9}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
@pytest.mark.parametrize(("network", "depth"), [("mlp", 2), ("mlp", 4), ("mirrored", 2), ("mirrored", 3)])
def test_gradients_and_losses_match_autograd(encoding, loss, network, depth):
    settings = {**SMALL, "loss": loss, "network": network, "depth": depth, "optimizer": "sgd"}
    played = lockstep("greedy", {**settings, "learning_rate": 0.002, "warmup_pulls": 2}, Easy(encoding), 20)
    model, plain = played.engine.model, played.plain.model
    gradient = as_torch(model.layout, model.optimizer.gradient[0])
    for ours, parameter in zip(gradient, plain.network.parameters(), strict=True):
        torch.testing.assert_close(ours, parameter.grad, atol=2e-5, rtol=1e-3)
    assert max(float(part.abs().max()) for part in gradient) > 1e-3
    assert model.last_loss()[0, 0] == pytest.approx(plain.last_loss.item(), rel=1e-4)
    assert played.worst_parameter_gap() < 1e-5


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"lr_decay": 0, "weight_decay": 0.05, "depth": 3},
        {"lr_decay": 5, "clip_norm": 0.1, "weight_decay": 0.01},
        {"regularization": 0.01, "window": 12, "reward_scale": 4.0},
        {"optimizer": "sgd", "regularization": 0.01, "clip_norm": 0.3, "weight_decay": 0.1},
        {"steps": 3, "train_every": 7, "early_rounds": 10, "early_train_every": 3},
        {"steps": "pass", "train_every": 4, "window": 30, "newest": 2},
        {"steps": 6, "stop_loss": 0.05, "train_every": 2},
        {"steps": 12, "stop_loss": 0.05, "stop_over": "pass", "train_every": 5},
    ],
    ids=str,
)
def test_training_matches_torch_optim(encoding, settings):
    played = lockstep("greedy", {**SMALL, **settings}, Easy(encoding), 45)
    assert played.engine.gradient_steps[0] == played.plain.model.steps > 0
    assert played.worst_parameter_gap() < 2e-4


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("depth", [2, 3])
def test_a_mirrored_network_starts_at_zero_with_the_papers_variances(encoding, depth):
    shape = Shape(4, 50, encoding)
    model = engine_policy("greedy", {"network": "mirrored", "width": 400, "depth": depth}, shape).model
    contexts = np.random.default_rng(0).normal(size=(1, 4 if encoding == "per_arm" else 1, 50)) / 7
    assert np.abs(model.predict(contexts)).max() < 1e-4
    *hidden, last = as_torch(model.layout, model.network.parameters[0])
    for weight in hidden:
        (a, b), (c, d) = (half.chunk(2, 1) for half in weight.chunk(2, 0))
        assert torch.equal(a, d) and not b.any() and not c.any()
        assert float(a.var()) == pytest.approx(4 / 400, rel=0.05)
    assert torch.equal(last[:, :200], -last[:, 200:])
    assert float(last.var()) == pytest.approx(2 / 400, rel=0.3)


def test_an_mlp_starts_as_torch_would():
    model = engine_policy("greedy", {"width": 300}, Shape(4, 25, "disjoint")).model
    weight, bias, last, _ = as_torch(model.layout, model.network.parameters[0])
    for part, inputs in ((weight, 100), (bias, 100), (last, 300)):
        assert stats.kstest(part.flatten() * inputs**0.5, stats.uniform(-1, 2).cdf).pvalue > 1e-3


def test_init_seed_gives_all_seeds_one_start():
    shape = Shape(3, 5, "per_arm")
    apart = engine_policy("greedy", {}, shape, [0, 7]).parameters()
    together = engine_policy("greedy", {"init_seed": 7}, shape, [0, 1]).parameters()
    assert (apart[0] != apart[1]).all() and (together == apart[1]).all()


def fits(count, **settings):
    planned = plan_fits(ModelSettings(**settings), Draws(Backend(), [0]), "test")
    return [next(planned) for _ in range(count)]


def test_minibatches_hold_the_newest_samples_and_uniform_others():
    planned = fits(400, window=20, newest=3, batch_size=16, steps=2)[20:]
    for round, steps in planned:
        assert (steps[:, 0, :3] == [(round - back) % 20 for back in (1, 2, 3)]).all()
    counts = np.bincount(np.concatenate([steps[:, 0, 3:].ravel() for _, steps in planned]))
    assert len(counts) == 20 and stats.chisquare(counts).pvalue > 1e-3


def test_a_pass_uses_each_sample_once():
    for round, steps in fits(12, steps="pass", newest=0, batch_size=8, train_every=5):
        assert sorted(np.concatenate([rows[0] for rows in steps])) == list(range(round))


def test_the_schedule_is_dense_and_then_sparse():
    planned = fits(7, early_rounds=35, early_train_every=10, train_every=25)
    assert [round for round, _ in planned] == [10, 20, 30, 50, 75, 100, 125]
