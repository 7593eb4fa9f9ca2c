"""The engine on torch tensors, as `--device cuda` runs it."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from banditsweep.algorithms.parts.backend import TorchBackend
from banditsweep.algorithms.registry import NAMES, resolve
from banditsweep.engine import trial as loop
from banditsweep.testing import ENCODINGS, Easy

OPTIONS = {
    "steps": 2,
    "train_every": 4,
    "width": 12,
    "clip_norm": 1.0,
    "regularization": 0.001,
    "warmup_pulls": 1,
}
CASES = [(name, {}) for name in NAMES] + [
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
    (
        "eap",
        {
            "loss": "logistic",
            "variance": "summed",
            "network": "mirrored",
            "depth": 3,
            "train_every": 2,
            "optimizer": "sgd",
        },
    ),
]


def stack_of(use, settings, rounds, device="cpu"):
    algorithm = resolve(use)
    given = {name: value for name, value in OPTIONS.items() if name in algorithm.settings.model_fields}
    resolved = algorithm.settings(**{**given, **settings}).model_dump()
    record = dict.fromkeys(algorithm.policy.records, 5)
    return loop.Stack(algorithm, [resolved] * 3, [0, 1, 0], rounds, record, device)


def assert_agree(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        assert other.error is None
        np.testing.assert_array_equal(one.arms, other.arms)
        for name, recording in one.recordings.items():
            np.testing.assert_allclose(recording.values, other.recordings[name].values, atol=2e-3)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("use", "settings"), CASES, ids=str)
def test_tensors_give_what_numpy_gives(monkeypatch, use, settings, encoding):
    stack = stack_of(use, settings, 20)
    with_numpy = loop.run_stack(stack, Easy(encoding))
    monkeypatch.setattr(loop, "backend_for", TorchBackend)
    assert_agree(with_numpy, loop.run_stack(stack, Easy(encoding)))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("use", "settings"), CASES, ids=str)
def test_a_gpu_gives_what_the_cpu_gives(use, settings, encoding):
    assert_agree(
        *(loop.run_stack(stack_of(use, settings, 20, device), Easy(encoding)) for device in ("cpu", "cuda"))
    )


class Meta(TorchBackend):
    def host(self, array):
        """A meta tensor has no values to read."""
        assert array.is_meta
        return torch.ones(array.shape, dtype=array.dtype).numpy()


class OneDevice(TorchDispatchMode):
    """Meta kernels let some CPU operands pass that CUDA's would refuse, so look at every call."""

    def __init__(self):
        super().__init__()
        self.strays = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [
            each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor) and each.ndim
        ]
        if len({tensor.device for tensor in tensors}) > 1:
            self.strays.add(str(function))
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("encoding", ["disjoint", "per_arm"])
@pytest.mark.parametrize(("use", "settings"), CASES, ids=str)
def test_every_tensor_stays_on_the_chosen_device(monkeypatch, use, settings, encoding):
    monkeypatch.setattr(loop, "backend_for", Meta)
    with OneDevice() as watch:
        outcomes = loop.run_stack(stack_of(use, settings, 5, "meta"), Easy(encoding))
    assert [outcome.error for outcome in outcomes] == [None] * 3
    assert not watch.strays
