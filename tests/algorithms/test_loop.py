"""The round loop: pairing, scoring, times, failures and recordings."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info

from banditsweep.algorithms.registry import NAMES, resolve
from banditsweep.datasets import registry
from banditsweep.engine.recording import sketch
from banditsweep.engine.trial import Stack, run_stack
from banditsweep.errors import InputError
from banditsweep.testing import Easy
from benchmarks.plain import rounds_of


def run(use, problem, rounds, trials, record=None, progress=None):
    algorithm = resolve(use)
    settings = [algorithm.settings(**each).model_dump() for _, each in trials]
    stack = Stack(algorithm, settings, [seed for seed, _ in trials], rounds, record or {})
    return run_stack(stack, problem, progress)


@pytest.mark.parametrize("use", ["random", "linucb", "ead"])
def test_every_algorithm_meets_its_seeds_rounds_and_regret_is_from_expected_rewards(use):
    problem = registry.resolve("synthetic", Path())(noise=0.5).load()
    for seed, outcome in zip([3, 8, 3], run(use, problem, 600, [(3, {}), (8, {}), (3, {})]), strict=True):
        _, _, expected, paid = map(np.array, zip(*rounds_of(problem, seed, 600), strict=True))
        played = np.arange(600), outcome.arms
        assert (paid != expected).all()
        np.testing.assert_array_equal(outcome.rewards, paid[played])
        np.testing.assert_array_equal(outcome.regrets, expected.max(1) - expected[played])
        assert outcome.regret == pytest.approx(outcome.regrets.astype(float).sum())


def test_a_trials_time_is_its_share_of_the_stack(monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr("banditsweep.algorithms.parts.backend.Backend.clock", lambda _: next(ticks))
    for outcome in run("linucb", Easy("shared"), 100, [(seed, {}) for seed in range(4)]):
        assert (outcome.select_seconds, outcome.update_seconds, outcome.stack_size) == (25, 25, 4)


@pytest.mark.parametrize("use", ["ead", "neural_ucb", "neural_linear", "dqn", "squarecb"])
def test_a_diverging_trial_fails_alone(use):
    sound = {"optimizer": "sgd", "train_every": 5, "steps": 5}
    before, wild, after = run(
        use, Easy("disjoint"), 300, [(0, sound), (0, {**sound, "learning_rate": 1e6}), (1, sound)]
    )
    assert wild.diverged and "diverged by round" in wild.error and wild.regret is None
    for seed, outcome in enumerate([before, after]):
        np.testing.assert_array_equal(outcome.arms, run(use, Easy("disjoint"), 300, [(seed, sound)])[0].arms)


def test_the_callers_settings_are_restored_and_progress_may_interrupt():
    def state():
        threads = [pool["num_threads"] for pool in threadpool_info()]
        return (
            torch.get_num_threads(),
            threads,
            bool(np.float32(1e-38) / 10),
            np.geterr(),
            torch.is_grad_enabled(),
        )

    def interrupt(rounds):
        seen.append((rounds, torch.get_num_threads(), bool(np.float32(1e-38) / 10)))
        raise TimeoutError

    before, seen = state(), []
    with pytest.raises(TimeoutError):
        run("ead", Easy("shared"), 1000, [(0, {})], progress=interrupt)
    assert seen == [(256, 1, False)]
    assert state() == before


def test_recording_follows_each_period_and_changes_nothing():
    trials, problem = [(0, {"schedule": "decaying", "beta": 1.0, "zeta": 0.5})], Easy("per_arm")
    [recorded] = run("ead", problem, 100, trials, {"sigma": 7, "parameters": 50, "loss": 30})
    shapes = {name: each.values.shape for name, each in recorded.recordings.items()}
    assert shapes == {"sigma": (14, 1), "parameters": (2, 701), "loss": (3, 1)}
    np.testing.assert_allclose(
        recorded.recordings["sigma"].values[:, 0], 0.5 / np.log(np.arange(8, 100, 7)), 1e-6
    )
    np.testing.assert_array_equal(recorded.arms, run("ead", problem, 100, trials)[0].arms)


def test_a_sketch_of_many_parameters_keeps_distances():
    vectors = np.random.default_rng(0).normal(size=(6, 100_000)).astype(np.float32)
    small = sketch(vectors)
    assert small.shape == (6, 8192)
    distances = [np.linalg.norm(each - each.mean(0), axis=1) for each in (small, vectors)]
    np.testing.assert_allclose(*distances, rtol=0.03)
    [outcome] = run("greedy", Easy("shared"), 4, [(0, {"depth": 3})], {"parameters": 2})
    assert outcome.recordings["parameters"].sketched


@pytest.mark.parametrize(("use", "loss"), [("ead", "softmax"), ("ead", "logistic"), ("dqn", "logistic")])
def test_a_loss_that_does_not_suit_is_refused(use, loss):
    algorithm, wheel = resolve(use), registry.resolve("wheel", Path())().load()
    with pytest.raises(InputError, match='loss = "squared"'):
        algorithm.check(algorithm.settings(loss=loss), wheel.shape)


MEASURE = """
import pathlib, resource, sys
from banditsweep.algorithms.registry import resolve
from banditsweep.datasets import registry
from banditsweep.engine.trial import Stack, run_stack
algorithm, problem = resolve(sys.argv[1]), registry.resolve("mnist", pathlib.Path())().load()
[outcome] = run_stack(Stack(algorithm, [algorithm.settings().model_dump()], [0], 300), problem)
forecast = algorithm.cost(algorithm.settings(), problem.shape, 15000, {}).trial_bytes
print(outcome.error, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 + forecast)
"""


@pytest.mark.full
@pytest.mark.parametrize("use", NAMES)
def test_disjoint_mnist_fits_in_two_gigabytes(real_data, use):
    """The peak of a short run, plus all that a long one is forecast to hold."""
    registry.resolve("mnist", Path())().load()
    error, memory = subprocess.check_output([sys.executable, "-c", MEASURE, use], text=True).split()
    assert error == "None" and int(memory) < 2e9
