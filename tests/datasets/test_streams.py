import pickle
import subprocess
import sys
import tracemalloc
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.preprocessing import StandardScaler, normalize

from banditsweep.datasets.cache import Prepared
from banditsweep.datasets.registry import NAMES, resolve
from banditsweep.datasets.rows import Rows
from banditsweep.datasets.scaling import scale
from banditsweep.errors import InputError
from tests.datasets.streams import load, rounds_of

NO_FILES = ["digits", "breast_cancer", "wheel", "gaussian", "synthetic"]


@pytest.mark.parametrize(
    "use", [name for name in NAMES if name not in ("table", "ratings", "arrays", "openml")]
)
def test_contract(use, request):
    if use not in NO_FILES:
        request.getfixturevalue("real_data")
    problem = load(use, **({"edition": "small"} if use == "movielens" else {}))
    shape, block = problem.shape, rounds_of(problem, 500)
    assert block.contexts.shape == (500, *[shape.arms] * (shape.encoding == "per_arm"), shape.features)
    assert block.expected.shape == (500, shape.arms)
    assert block.contexts.dtype == block.expected.dtype == np.float32
    assert np.isfinite(block.contexts).all()
    assert (block.items is not None) == bool(shape.items)
    assert shape.one_pays == (np.sort(block.expected) == np.eye(shape.arms)[-1]).all()
    again, other = rounds_of(pickle.loads(pickle.dumps(problem)), 300), rounds_of(problem, 300, seed=1)
    varying = "rewards" if use == "gaussian" else "contexts"
    assert np.array_equal(getattr(again, varying), getattr(block, varying)[:300])
    assert not np.array_equal(getattr(again, varying), getattr(other, varying))


@pytest.mark.parametrize(
    ("use", "features", "counts"),
    [
        ("shuttle", 9, [45586, 50, 171, 8903, 3267, 10, 13]),
        ("mushroom", 117, [4208, 3916]),
        ("magic", 10, [12332, 6688]),
        ("covertype", 54, [211840, 283301, 35754, 2747, 9493, 17367, 20510]),
        ("mnist", 784, [5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, 5851, 5949]),
    ],
)
def test_class_counts(real_data, use, features, counts):
    problem = load(use)
    assert (problem.shape.features, problem.length) == (features, sum(counts))
    assert sum(block.expected.sum(axis=0) for block in problem.blocks(3)).tolist() == counts


def test_letter_and_ordinal_mushroom(real_data):
    counts = rounds_of(load("letter"), 20_000).expected.sum(axis=0)
    assert (len(counts), counts.min(), counts.max()) == (26, 734, 813)
    assert load("mushroom", ordinal=True).shape.features == 22


def test_features_stay_with_their_labels():
    block = rounds_of(load("digits", scaling="none"), 5_000)
    served = np.column_stack([block.contexts, block.expected.argmax(axis=1)])
    assert sorted(served.tolist()) == sorted(np.column_stack(load_digits(return_X_y=True)).tolist())


@pytest.mark.parametrize("count", [1, 7, 256, 4_096, 9_001])
def test_no_row_comes_twice_in_a_pass(count):
    arrays = {"features": np.arange(count, dtype=np.float32)[:, None], "labels": np.arange(count) % 2}
    once, repeated = (
        Rows(Prepared(arrays, {"arms": ["a", "b"], "preprocessing": {}}), "shared", flag, "")
        for flag in (False, True)
    )
    passes = rounds_of(repeated, 3 * count).contexts.reshape(3, count)
    assert (np.sort(passes) == np.arange(count)).all()
    assert np.array_equal(rounds_of(once, 3 * count).contexts.ravel(), passes[0])
    assert f"{count:,} of {2 * count:,} rounds repeat" in repeated.describe(2 * count, [0])[0]
    if count > 100:
        assert abs(stats.spearmanr(passes[0], np.arange(count)).statistic) < 4 / count**0.5
        assert not np.array_equal(passes[0], passes[1])


def test_scalings_match_their_definitions():
    data = load_breast_cancer().data - 3
    data[:, 4], data[:, 5] = 0.1, data[:, 5] > -2.9
    expected = {
        "standard": StandardScaler().fit_transform(data),
        "quantile": stats.norm.ppf((stats.rankdata(data, axis=0) - 0.5) / len(data)),
        "max": data / np.abs(data).max(),
        "unit": normalize(data),
        "none": data,
    }
    for scaling, values in expected.items():
        np.testing.assert_allclose(scale(data, scaling)[0], values, rtol=1e-6, atol=1e-7)
        assert not scale(np.zeros((3, 2)), scaling)[0].any()


@pytest.mark.parametrize("delta", [0.0, 0.5, 0.9])
def test_wheel(delta):
    block = rounds_of(load("wheel", delta=delta), 200_000)
    x, y = block.contexts.T.astype(float)
    expected = np.tile([1.2, 1, 1, 1, 1], (len(x), 1))
    rim = np.hypot(x, y) >= delta
    expected[rim, np.where(y > 0, np.where(x > 0, 1, 2), np.where(x > 0, 4, 3))[rim]] = 50
    assert np.allclose(block.expected, expected)
    assert stats.kstest(x**2 + y**2, "uniform").pvalue > 1e-3
    regret = (expected.max(axis=1) - expected.mean(axis=1)).mean()
    assert regret == pytest.approx(0.16 * delta**2 + 39.16 * (1 - delta**2), abs=0.15)
    assert (block.rewards - block.expected).std() == pytest.approx(0.01, rel=0.01)


def test_gaussian_noise_is_normal_and_independent():
    block = rounds_of(load("gaussian", means=[0.5, -2, 3], noise=2.0), 100_000)
    noise = (block.rewards - [0.5, -2, 3]) / 2
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    halves = noise[: 256 * 390].reshape(390, 2, -1).transpose(1, 0, 2).reshape(2, -1)  # sine and cosine
    assert abs(np.corrcoef(halves)[0, 1]) < 0.01
    assert abs(np.corrcoef(halves**2)[0, 1]) < 0.01


def test_synthetic():
    linear, quadratic, cosine = (
        rounds_of(load("synthetic", arms=3, features=3, reward=reward), 5_000)
        for reward in ("linear", "quadratic", "cosine")
    )
    points = linear.contexts.reshape(-1, 3)
    hidden = np.linalg.lstsq(points, linear.expected.ravel())[0]
    assert np.allclose(np.linalg.norm([*points, hidden], axis=1), 1, atol=1e-5)
    assert stats.kstest(points[:, 0], "uniform", (-1, 2)).pvalue > 1e-3  # Archimedes' theorem
    score = linear.contexts @ hidden
    for block, values in ((linear, score), (quadratic, 10 * score**2), (cosine, np.cos(3 * score))):
        assert np.allclose(block.expected, values, atol=1e-4)


@pytest.mark.parametrize("use", ["synthetic", "digits"])
def test_a_million_rounds_hold_one_block(use):
    problem = load(use, **({"repeat": True} if use == "digits" else {}))
    tracemalloc.start()
    rounds = sum(len(block.expected) for block in islice(problem.blocks(0), 4_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rounds > 1_000_000
    assert peak < 3e6


def test_each_setting_is_part_of_the_fingerprint():
    changes = [{}, {"scaling": "unit"}, {"encoding": "shared"}, {"repeat": True}]
    problems = [load("digits", **change) for change in changes] + [load("breast_cancer")]
    problems += [
        load("wheel", **change) for change in ({}, {"delta": 0.5}, {"noise": 1.0}, {"encoding": "shared"})
    ]
    assert len({problem.fingerprint for problem in problems}) == len(problems)


def test_a_cached_load_imports_no_heavy_library(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,a\n3,b\n")
    load("digits"), load("table", path=tmp_path / "t.csv", correct_arm="y")
    code = (
        "import sys; from banditsweep.datasets.registry import resolve\n"
        "resolve('digits', None)().load(), resolve('table', None)(path='t.csv', correct_arm='y').load()\n"
        "print({'sklearn', 'scipy', 'pandas', 'pyarrow', 'duckdb', 'pooch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "set()\n"


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'shuttle'"):
        resolve("shutle", Path())
