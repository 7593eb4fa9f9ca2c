"""The round loop: pairing, scoring, times, failures and recordings."""

import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info

from banditsweep.algorithms.policy import Game
from banditsweep.algorithms.registry import NAMES, resolve
from banditsweep.datasets import registry
from banditsweep.datasets.problem import Shape
from banditsweep.engine.recording import sketch
from banditsweep.errors import InputError
from banditsweep.testing import ENCODINGS, Easy
from benchmarks.plain import rounds_of
from tests.algorithms.playing import run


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


def test_a_solo_trial_times_choosing_and_updating_apart():
    settings = [(0, {"steps": 50})]
    [whole], [apart] = (run("ead", Easy("shared"), 100, settings, solo=solo) for solo in (False, True))
    assert whole.seconds > 0 and whole.select_seconds is whole.update_seconds is None and whole.compiled
    assert (
        0 < apart.select_seconds < apart.seconds == pytest.approx(apart.select_seconds + apart.update_seconds)
    )
    assert whole.trace() == apart.trace()


@pytest.mark.parametrize("use", ["ead", "neural_linear", "dqn", "lints"])
def test_a_trial_has_the_same_bits_wherever_the_loop_stops_and_however_its_rounds_are_shared(
    monkeypatch, use
):
    problem, record = Easy("per_arm"), {"parameters": 700}
    [alone] = run(use, problem, 700, [(1, {})], record)
    monkeypatch.setattr("banditsweep.engine.playing.STRETCH_GROWTH", 1)
    for kept in (1 << 30, 1):
        monkeypatch.setattr("banditsweep.engine.feed.KEPT_BYTES", kept)
        assert {each.trace() for each in run(use, problem, 700, [(1, {})] * 3, record)} == {alone.trace()}


def test_ctrl_c_ends_a_fit_that_would_take_hours():
    def interrupt(*_):
        raise KeyboardInterrupt

    run("greedy", Easy("shared"), 1)
    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        with pytest.raises(KeyboardInterrupt):
            run("greedy", Easy("shared"), 1, [(0, {"steps": 1_000_000, "width": 512, "depth": 6})])
    finally:
        signal.signal(signal.SIGALRM, before)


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
        return torch.get_num_threads(), [pool["num_threads"] for pool in threadpool_info()], np.geterr()

    def interrupt(rounds):
        seen.append((rounds, torch.get_num_threads(), {pool["num_threads"] for pool in threadpool_info()}))
        raise TimeoutError

    run("neural_linear", Easy("shared"), 1)
    before, seen = state(), []
    with pytest.raises(TimeoutError):
        run("neural_linear", Easy("shared"), 1000, progress=interrupt)
    assert seen == [(16, 1, {1})]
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
    small = np.array([sketch(each) for each in vectors])
    assert small.shape == (6, 8192)
    distances = [np.linalg.norm(each - each.mean(0), axis=1) for each in (small, vectors)]
    np.testing.assert_allclose(*distances, rtol=0.03)
    [outcome] = run("greedy", Easy("shared"), 4, [(0, {"depth": 3})], {"parameters": 2})
    assert outcome.recordings["parameters"].sketched


@pytest.mark.parametrize(("use", "loss"), [("ead", "softmax"), ("ead", "logistic"), ("dqn", "logistic")])
def test_a_loss_that_does_not_suit_is_refused(use, loss):
    algorithm, wheel = resolve(use), registry.resolve("wheel", Path())().load()
    with pytest.raises(InputError, match='loss = "squared"'):
        algorithm.check(algorithm.settings(loss=loss), Game(wheel.shape, 0))


MEASURE = """
import resource, sys
from banditsweep.algorithms.registry import resolve
from tests.algorithms.playing import load, run
algorithm, problem = resolve(sys.argv[1]), load("mnist")
[outcome] = run(sys.argv[1], problem, 300)
forecast = algorithm.bytes_needed(algorithm.settings(), problem.shape, 15000)
print(outcome.error, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 + forecast)
"""


@pytest.mark.full
@pytest.mark.parametrize("use", NAMES)
def test_disjoint_mnist_fits_in_two_gigabytes(real_data, use):
    """The peak of a short run, plus all that a long one is forecast to hold."""
    registry.resolve("mnist", Path())().load()
    error, memory = subprocess.check_output([sys.executable, "-c", MEASURE, use], text=True).split()
    assert error == "None" and int(memory) < 2e9


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("use", NAMES)
def test_the_forecast_of_memory_is_near_what_a_policy_allocates(use, encoding):
    algorithm, shape = resolve(use), Shape(30, 200, encoding)
    settings = algorithm.settings(
        **{"hidden": [256, 100], "batch_size": 200} if algorithm.has_network else {}
    )
    tracemalloc.start()
    algorithm.build(settings, Game(shape, 0)).make_room(2000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.8 * peak - 50_000 < algorithm.bytes_needed(settings, shape, 2000) < 2 * peak + 200_000
