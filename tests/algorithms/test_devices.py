"""The torch network, which `--device cuda` runs."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from banditsweep import Bandit
from banditsweep.algorithms.models.in_torch.network import TorchNetwork
from banditsweep.algorithms.registry import NAMES, resolve
from banditsweep.engine.playing import play
from banditsweep.engine.recording import sketch
from banditsweep.engine.trial import Setup, Trial
from banditsweep.testing import ENCODINGS, Easy
from tests.algorithms import nets
from tests.algorithms.playing import algorithm_of, engine_policy, engine_rounds, learn, run

TORCH_ON_THE_CPU = "cpu:0"  # any device but "cpu" gets the torch network
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
OPTIONS = {
    "steps": 2,
    "train_every": 3,
    "width": 12,
    "clip_norm": 1.0,
    "regularization": 0.001,
    "warmup_pulls": 1,
}
MIRRORED = {"network": "mirrored", "optimizer": "sgd", "depth": 3}
CASES = [(name, {}) for name in NAMES if resolve(name).has_network] + [
    (
        "ead",
        {
            "loss": "softmax",
            "redraw": True,
            "input_noise": 0.1,
            "average": 3,
            "optimizer": "sgd",
            "steps": "pass",
        },
    ),
    ("eap", {"loss": "logistic", "variance": "summed", **MIRRORED}),
    (
        "eap",
        {"layers": "all", "layer_norm": True, "activation": "gelu", "hidden": [9, 5], "weight_decay": 0.01},
    ),
    ("neural_ucb", {"layer_norm": True, "activation": "tanh", "average": 2}),
    ("ee_net", {"layer_norm": True, "loss": "softmax", "optimizer": "sgd", "window": 7}),
    ("ee_net", {**MIRRORED, "input_noise": 0.1, "warmup_pulls": 4}),
    ("dqn", {"target_every": 4, "discount": 0.8, "steps": "pass", "batch_size": 5}),
]


def assert_agrees_with_the_compiled_one(use, settings, encoding, device):
    trials, record = [(0, OPTIONS | settings)], dict.fromkeys(resolve(use).records, 5)
    [ours], [theirs] = (run(use, Easy(encoding), 25, trials, record, device=each) for each in ("cpu", device))
    assert theirs.error is None and ours.compiled and not theirs.compiled
    np.testing.assert_array_equal(ours.arms, theirs.arms)
    assert ours.gradient_steps == theirs.gradient_steps
    for name, recording in ours.recordings.items():
        np.testing.assert_allclose(recording.values, theirs.recordings[name].values, atol=2e-3)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("use", "settings"), CASES, ids=str)
def test_autograd_gives_what_the_kernels_give(use, settings, encoding):
    assert_agrees_with_the_compiled_one(use, settings, encoding, TORCH_ON_THE_CPU)


@NEEDS_GPU
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("use", "settings"), CASES, ids=str)
def test_a_gpu_gives_what_the_cpu_gives(use, settings, encoding):
    assert_agrees_with_the_compiled_one(use, settings, encoding, "cuda")


def test_dropout_follows_the_trials_seed():
    trials = [(0, {"dropout": 0.5}), (1, {"dropout": 0.5}), (0, {"dropout": 0.5}), (0, {})]
    first, _, again, without = run(
        "greedy", Easy("shared"), 9, trials, {"parameters": 9}, device=TORCH_ON_THE_CPU
    )
    assert first.trace() == again.trace() != without.trace()


def test_a_model_that_is_no_network_stays_compiled():
    assert run("linucb", Easy("shared"), 5, device="cuda")[0].compiled


def test_the_hooks_get_tensors(tmp_path):
    (tmp_path / "mine.py").write_text("""
from banditsweep import NeuralPolicy
class Mine(NeuralPolicy):
    uses_variance = True
    def scores(self, predicted):
        return predicted + self.xp.sqrt(self.variance / (1 + self.pulls)) * self.uniform("x", self.arms)
    def target(self, arm, reward):
        return reward + (0.1 / self.xp.log(self.played_pulls + 1)).clip(0, 0.1) * self.normal("y", 1)
    def after_fit(self, arm):
        bias = self.model.network.layers[0].bias
        bias += 0.01 * self.normal("z", len(bias))
    def diagnostics(self):
        return {"spread": self.model.network.layers[0].weight.sum()}
""")
    use, record = f"{tmp_path}/mine.py:Mine", {"spread": 5}
    [ours], [theirs] = (
        run(use, Easy("per_arm"), 20, record=record, device=each) for each in ("cpu", TORCH_ON_THE_CPU)
    )
    np.testing.assert_array_equal(ours.arms, theirs.arms)
    np.testing.assert_allclose(
        ours.recordings["spread"].values, theirs.recordings["spread"].values, atol=1e-2
    )


class OneDevice(TorchFunctionMode):
    """Meta kernels let some CPU operands pass that CUDA's would refuse, so look at every call."""

    def __init__(self):
        super().__init__()
        self.strays = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        given = [
            each
            for arg in (*args, *(kwargs or {}).values())
            for each in (arg if isinstance(arg, list) else [arg])
        ]
        if len({each.device for each in given if isinstance(each, torch.Tensor) and each.ndim}) > 1:
            self.strays.add(str(function))
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("encoding", ["disjoint", "per_arm"])
@pytest.mark.parametrize(("use", "settings"), CASES, ids=str)
def test_a_round_stays_on_the_device_but_for_its_scores(monkeypatch, use, settings, encoding):
    """A meta tensor has no values, so any other wait for one would raise."""
    fetched = []
    monkeypatch.setattr(TorchNetwork, "to_host", lambda _, values: fetched.append(1) or np.ones(values.shape))
    policy = engine_policy(use, OPTIONS | settings, Easy(encoding).shape, device="meta")
    with OneDevice() as watch:
        for round, paid in engine_rounds(Easy(encoding), 0, 7):
            fetched.clear()
            learn(policy, round, arm := policy.select(round), paid[arm])
            assert len(fetched) <= 1 or use == "neural_linear"
    assert not watch.strays and policy.gradient_steps() > 0


@pytest.mark.parametrize("device", [TORCH_ON_THE_CPU, pytest.param("cuda", marks=NEEDS_GPU)])
@pytest.mark.parametrize("network", ["mlp", f"{nets.__file__}:Cnn"], ids=["mlp", "cnn"])
@pytest.mark.parametrize("use", ["eap", "neural_ucb", "ee_net", "dqn", "neural_linear", "lmc_ts"])
def test_a_policy_goes_on_on_its_device_and_loads_without_one(use, network, device, tmp_path):
    given = {"network": network, "train_every": 3, "steps": 2, "warmup_pulls": 1}
    algorithm, problem = algorithm_of(use, given), Easy("shared")
    whole = Setup(algorithm, algorithm.settings(**given), problem, 40, False, {"parameters": 20}, use, True)
    short, unbroken = play([Trial("", replace(whole, rounds=20), 0), Trial("", whole, 0)], device)
    short.seconds = 1000.0
    [resumed] = play([Trial("", whole, 0, short)], device)
    assert resumed.seconds > 1000
    np.testing.assert_array_equal(resumed.arms, unbroken.arms)
    last = resumed.recordings["parameters"]
    np.testing.assert_allclose(last.values, unbroken.recordings["parameters"].values, atol=1e-4)
    (tmp_path / "policy").write_bytes(resumed.policy)
    bandit = Bandit.load(tmp_path / "policy", trust=True)
    loaded = bandit._player.policy.parameters()
    np.testing.assert_allclose(sketch(loaded) if last.sketched else loaded, last.values[-1], atol=1e-5)
    for _ in range(4):
        bandit.update(np.ones(5), bandit.select(np.ones(5)), 1.0)
    assert not np.array_equal(bandit._player.policy.parameters(), loaded)
