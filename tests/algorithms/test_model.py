"""The shared network and trainer against autograd and torch.optim."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

from banditsweep.algorithms.models.network.weights import laid_out, without_padding
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Round
from banditsweep.datasets.problem import Shape
from banditsweep.testing import ENCODINGS, Easy
from tests.algorithms.lockstep import as_torch, lockstep
from tests.algorithms.playing import engine_policy, engine_rounds, run

SMALL = {"width": 14, "batch_size": 9}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
@pytest.mark.parametrize(
    "network",
    [
        {},
        {"depth": 4},
        {"network": "mirrored"},
        {"network": "mirrored", "depth": 3},
        {"hidden": [35, 17], "activation": "tanh", "dropout": 0.2},
        {"hidden": [9, 20], "activation": "gelu", "layer_norm": True},
        {"network": "mirrored", "layer_norm": True, "dropout": 0.4},
    ],
    ids=str,
)
def test_gradients_and_losses_match_autograd(encoding, loss, network):
    held = {"optimizer": "sgd", "clip_norm": 1e9}  # which makes it keep the whole gradient
    played = lockstep(
        "greedy",
        {**SMALL, **network, **held, "loss": loss, "learning_rate": 0.002, "warmup_pulls": 2},
        Easy(encoding),
        20,
    )
    model, plain = played.model, played.plain.model
    flat, layers = laid_out(model.architecture)
    flat[:] = model.network.optimizer.held
    gradient = as_torch(model.architecture, without_padding(layers))
    for ours, parameter in zip(gradient, plain.network.parameters(), strict=True):
        torch.testing.assert_close(ours, parameter.grad, atol=2e-5, rtol=1e-3)
    assert max(float(part.abs().max()) for part in gradient) > 1e-3
    assert np.count_nonzero(flat) == sum(int(part.count_nonzero()) for part in gradient), "in the padding"
    assert model.diagnostics()["loss"] == pytest.approx(plain.last_loss.item(), rel=1e-4)
    assert played.worst_parameter_gap() < 1e-5


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"lr_decay": 0, "weight_decay": 0.05, "depth": 3},
        {"lr_decay": 5, "clip_norm": 0.1, "weight_decay": 0.01},
        {"regularization": 0.01, "window": 12},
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
    assert played.engine.gradient_steps() == played.plain.model.steps > 0
    assert played.worst_parameter_gap() < 2e-4


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("depth", [2, 3])
def test_a_mirrored_network_starts_at_zero_with_the_papers_variances(encoding, depth):
    shape = Shape(4, 50, encoding)
    model = engine_policy("greedy", {"network": "mirrored", "width": 400, "depth": depth}, shape).model
    contexts = np.random.default_rng(0).normal(size=(1, 4 if encoding == "per_arm" else 1, 50)) / 7
    model.predict(Round(1, contexts[0].astype("f4"), np.zeros(0, int)), predicted := np.ones(4))
    assert np.abs(predicted).max() < 1e-4
    *hidden, last = as_torch(model.architecture, model.network.layers)
    for weight in hidden:
        (a, b), (c, d) = (half.chunk(2, 1) for half in weight.chunk(2, 0))
        assert torch.equal(a, d) and not b.any() and not c.any()
        assert float(a.var()) == pytest.approx(4 / 400, rel=0.05)
    assert torch.equal(last[:, :200], -last[:, 200:])
    assert float(last.var()) == pytest.approx(2 / 400, rel=0.3)


def test_an_mlp_starts_as_torch_would():
    model = engine_policy("greedy", {"width": 300}, Shape(4, 25, "disjoint")).model
    weight, bias, last, _ = as_torch(model.architecture, model.network.layers)
    for part, inputs in ((weight, 100), (bias, 100), (last, 300)):
        assert stats.kstest(part.flatten() * inputs**0.5, stats.uniform(-1, 2).cdf).pvalue > 1e-3


def test_init_seed_gives_all_seeds_one_start():
    shape = Shape(3, 5, "per_arm")
    apart = [engine_policy("greedy", {}, shape, seed).parameters() for seed in (0, 7)]
    together = engine_policy("greedy", {"init_seed": 7}, shape).parameters()
    assert (apart[0] != apart[1]).all() and (together == apart[1]).all()


def test_hidden_is_another_way_to_say_width_and_depth():
    trials = [
        (0, {"regularization": 0.01, **sizes}) for sizes in ({"hidden": [9, 9]}, {"width": 9, "depth": 3})
    ]
    listed, counted = run("neural_ucb", Easy("shared"), 30, trials, {"parameters": 30})
    assert listed.trace() == counted.trace()


class Watched(Neural):
    def amend(self, batch):
        self.seen.setdefault(self.replay.added, []).append(batch.slots[: batch.samples].copy())


def fits(rounds, **settings):
    """The slots of each step, by the round that their fit follows."""
    problem = Easy("shared")
    model = Watched(ModelSettings(**settings), Game(problem.shape, 0))
    model.seen = {}
    model.make_room(rounds)
    for round, _ in engine_rounds(problem, 0, rounds):
        model.observe(round, 0, 1.0)
    return model.seen


def test_minibatches_hold_the_newest_samples_and_uniform_others():
    planned = list(fits(400, window=20, newest=3, batch_size=16, steps=2).items())[20:]
    for round, steps in planned:
        assert (np.array(steps)[:, :3] == [(round - back) % 20 for back in (1, 2, 3)]).all()
    counts = np.bincount(np.concatenate([slots[3:] for _, steps in planned for slots in steps]))
    assert len(counts) == 20 and stats.chisquare(counts).pvalue > 1e-3


def test_a_pass_uses_each_sample_once_in_a_uniform_order():
    for round, steps in fits(60, steps="pass", newest=0, batch_size=8, train_every=5).items():
        assert sorted(np.concatenate(steps)) == list(range(round))
    passes = list(fits(1200, steps="pass", newest=0, batch_size=3, window=4).values())[3:]
    orders = Counter(tuple(np.concatenate(steps)) for steps in passes)
    assert len(orders) == 24 and stats.chisquare(list(orders.values())).pvalue > 1e-3


@pytest.mark.parametrize(
    ("early_train_every", "rounds"), [(10, [10, 20, 30, 50, 75, 100]), (40, [50, 75, 100])]
)
def test_the_schedule_is_dense_and_then_sparse(early_train_every, rounds):
    schedule = {"early_rounds": 35, "early_train_every": early_train_every, "train_every": 25}
    assert list(fits(100, **schedule)) == rounds and ModelSettings(**schedule).first_fit == rounds[0]


def test_reward_scale_divides_what_is_learned_from():
    class Fourfold(Easy):
        def blocks(self, seed):
            return (replace(block, expected=4 * block.expected) for block in super().blocks(seed))

    [plain] = run("greedy", Easy("shared"), 50, record={"parameters": 50})
    [scaled] = run("greedy", Fourfold("shared"), 50, [(0, {"reward_scale": 4.0})], {"parameters": 50})
    assert scaled.trace() == plain.trace() and scaled.regret == 4 * plain.regret
