"""The kernels on odd shapes, against numpy, with bounds checks, and with the compiler off."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from banditsweep.algorithms.kernels.arrays import Floats, padded
from banditsweep.algorithms.kernels.functions import exp, log, sin_and_cos
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.kernels.products import DoubleProducts, Products
from banditsweep.algorithms.kernels.vectors import dot
from banditsweep.algorithms.models.network.activations import ACTIVATIONS, activate
from banditsweep.algorithms.registry import NAMES, resolve
from banditsweep.datasets.problem import Block, Problem, Shape
from banditsweep.testing import ENCODINGS
from tests.algorithms.playing import engine_policy, engine_rounds, run

ROOT = Path(__file__).parents[2]
FENCE = 7.0


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.integers(0, 19),
    st.integers(0, 70),
    st.integers(1, 200),
    st.booleans(),
    st.sampled_from(["floor", "gate", "double"]),
)
def test_a_product_matches_numpy_and_writes_only_its_own_cells(rows, inner, columns, transposed, ending):
    rng, kind = np.random.default_rng(columns), np.float64 if ending == "double" else np.float32
    columns = padded(columns, kind)
    left = (rng.normal(size=(rows, inner)) * (rng.random((rows, inner)) < 0.6)).astype(
        kind, "F" if transposed else "C"
    )
    right, gate = (rng.normal(size=(n, columns)).astype(kind) for n in (inner, rows))
    fenced, start = np.full((rows + 2, columns + 32), FENCE, kind), rng.normal(size=columns).astype(kind)
    out, expected = fenced[1:-1, 16:-16], left.astype(float) @ right
    if ending == "double":
        DoubleProducts(inner, columns).multiply(out, left, right)
    else:
        Products(max(inner, columns)).multiply(
            out, left, right, start, 0.0, gate if ending == "gate" else gate[:0]
        )
        expected = (expected + start) * (gate > 0) if ending == "gate" else (expected + start).clip(0)
    np.testing.assert_allclose(out, expected, atol=1e-4)
    out[...] = FENCE
    assert (fenced == FENCE).all()


def test_a_row_of_a_product_has_the_same_bits_in_any_company():
    rng, products = np.random.default_rng(0), Products(112)
    left, right = rng.normal(size=(13, 50)).clip(0).astype("f4"), rng.normal(size=(50, 112)).astype("f4")
    together, alone = np.zeros((2, 13, 112), "f4")
    for out, rows in [(together, slice(None)), *((alone, slice(row, row + 1)) for row in range(13))]:
        products.multiply(out[rows], left[rows], right, products.zeros, -np.inf, products.ungated)
    np.testing.assert_array_equal(together, alone)


@pytest.mark.parametrize(
    "shapes", [((3, 16), (4, 5), (5, 16)), ((3, 16), (3, 5), (4, 16)), ((3, 15), (3, 5), (5, 15))]
)
def test_shapes_that_disagree_are_refused(shapes):
    products = Products(16)
    with pytest.raises(ValueError, match="do not agree"):
        products.multiply(*(np.zeros(shape, "f4") for shape in shapes), products.zeros, 0.0, products.ungated)


class Probe(Part):
    @compiled
    def dot(self, left: Floats, right: Floats, count: int) -> float:
        return dot(left, right, count)

    @compiled
    def functions(self, x: Floats, exps: Floats, logs: Floats, sines: Floats, cosines: Floats) -> None:
        for index in range(len(x)):
            exps[index], logs[index] = exp(x[index]), log(abs(x[index]))
            sines[index], cosines[index] = sin_and_cos(x[index])

    @compiled
    def activate(self, activation: int, x: Floats, values: Floats, slopes: Floats) -> None:
        for index in range(len(x)):
            values[index], slopes[index] = activate(activation, x[index])


def test_a_dot_product_reads_nothing_past_its_count():
    numbers = np.random.default_rng(0).normal(size=70).astype("f4")
    for count in range(70):
        fenced = np.concatenate([numbers[:count], np.full(20, np.nan, "f4")])
        assert Probe().dot(fenced, fenced, count) == pytest.approx(np.square(numbers[:count]).sum(), rel=1e-5)


def test_the_vectorised_functions_match_the_librarys():
    x = np.linspace(-70, 70, 100_000, dtype="f4")
    exps, logs, sines, cosines = results = np.empty((4, len(x)), "f4")
    Probe().functions(x, *results)
    np.testing.assert_allclose(exps, np.exp(x.astype(float)), rtol=1e-5)
    np.testing.assert_allclose(logs, np.log(np.abs(x)), atol=1e-6)
    near = np.abs(x) < np.pi / 2
    np.testing.assert_allclose([sines[near], cosines[near]], [np.sin(x[near]), np.cos(x[near])], atol=5e-6)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_and_its_slope_match_their_definitions(name):
    exact = {"relu": lambda z: z.clip(0), "tanh": np.tanh, "gelu": lambda z: z * special.ndtr(z)}[name]
    x = np.append(np.linspace(-12, 12, 10_000), [-1e6, 1e6, np.nan]).astype("f4")
    values, slopes = results = np.empty((2, len(x)), "f4")
    Probe().activate(ACTIVATIONS.index(name), x, *results)
    z = x.astype(float)
    np.testing.assert_allclose(values, exact(z), atol=1e-6, rtol=1e-6)
    np.testing.assert_allclose(slopes[:-1], (exact(z + 1e-4) - exact(z - 1e-4))[:-1] / 2e-4, atol=5e-6)


class Odd(Problem):
    """Any shape, with contexts that are half zeros."""

    def __init__(self, arms, features, encoding):
        self.shape = Shape(
            arms, features, encoding, 11 * (encoding == "per_arm"), one_pays=True, unit_rewards=True
        )

    def blocks(self, seed):
        rng, shape = np.random.default_rng(seed), self.shape
        while True:
            contexts = rng.normal(size=(13, shape.contexts, shape.features)).clip(0)
            items = rng.integers(11, size=(13, shape.arms)) if shape.items else None
            yield Block(contexts, np.eye(shape.arms)[rng.integers(shape.arms, size=13)], items=items)


def odd_trials(count, rounds):
    """Every algorithm in turn, at random shapes and settings."""
    for case in range(count):
        rng, use = np.random.default_rng(case), NAMES[case % len(NAMES)]

        def pick(*values, rng=rng):
            return values[rng.integers(len(values))]

        mirrored = pick(False, False, True)
        drawn = {
            "network": "mirrored" if mirrored else "mlp",
            "hidden": [pick(1, 2, 15, 16, 17, 33, 130) * (1 + mirrored) for _ in range(pick(1, 1, 2, 3))],
            "activation": pick("relu", *ACTIVATIONS),
            "layer_norm": pick(False, False, True),
            "dropout": pick(0.0, 0.0, 0.3),
            "loss": "squared" if use == "dqn" else pick("squared", "logistic", "softmax"),
            "optimizer": pick("adam", "sgd"),
            "learning_rate": 1e-5,
            "batch_size": pick(1, 2, 7, 33, 70),
            "newest": pick(0, 4, 100),
            "steps": pick(1, 3, "pass"),
            "train_every": pick(1, 4),
            "window": pick(0, 1, 6),
            "stop_loss": pick(0.0, 0.3),
            "stop_over": pick("batch", "pass"),
            "input_noise": pick(0.0, 0.1),
            "average": pick(0, 3),
            "clip_norm": pick(0.0, 0.5),
            "regularization": pick(0.0, 0.01),
            "warmup_pulls": pick(0, 1),
            "intercept": pick(False, True),
            "layers": pick("hidden", "all"),
            "redraw": pick(False, True),
            "count": pick("identity", "position"),
            "projection": pick(1, 10, 150),
            "embedding": pick(None, 2, 150),
            "members": 2,
            "target_every": 3,
        }
        algorithm = resolve(use)
        own = {name: value for name, value in drawn.items() if name in algorithm.settings.model_fields}
        problem = Odd(pick(2, 3, 17, 140), pick(1, 7, 8, 15, 16, 41), pick(*ENCODINGS))
        [outcome] = run(use, problem, rounds, [(case, own)], dict.fromkeys(algorithm.records, rounds // 2))
        assert outcome.error is None, (use, own, problem.shape, outcome.error)
        yield outcome


def odd_trials_under(count, rounds, **variables):
    code = f"from {__name__} import *; pickle.dump(list(odd_trials({count}, {rounds})), sys.stdout.buffer)"
    return pickle.loads(
        subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=os.environ | variables)
    )


def assert_agree(ours, theirs, share):
    """Rounding may differ, and tip a near tie."""
    same = [(one, other) for one, other in zip(ours, theirs, strict=True) if (one.arms == other.arms).all()]
    assert len(same) >= share * len(theirs)
    for one, other in same:
        if "parameters" in one.recordings:
            np.testing.assert_allclose(
                *(each.recordings["parameters"].values for each in (one, other)), atol=2e-3
            )


def test_no_shape_or_setting_reaches_out_of_bounds():
    assert_agree(odd_trials(360, 16), odd_trials_under(360, 16, NUMBA_BOUNDSCHECK="1"), 0.95)


def test_with_the_compiler_off_the_same_source_gives_the_same_results():
    theirs = odd_trials_under(18, 4, NUMBA_DISABLE_JIT="1")
    assert not any(outcome.compiled for outcome in theirs)
    assert_agree(odd_trials(18, 4), theirs, 0.8)


@pytest.mark.full
def test_a_processor_with_narrower_vectors_gives_the_same_results():
    theirs = odd_trials_under(180, 16, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="", NUMBA_BOUNDSCHECK="1")
    assert_agree(odd_trials(180, 16), theirs, 0.85)


def test_an_item_or_a_sample_that_has_no_place_is_an_error():
    problem = Odd(3, 4, "per_arm")
    [(round, _)] = engine_rounds(problem, 0, 1)
    with pytest.raises(IndexError, match="beyond the problem's items"):
        engine_policy("ead", {}, problem.shape).update(round._replace(items=np.full(3, 11)), 0, 1.0)
    with pytest.raises(IndexError, match="room"):
        engine_policy("greedy", {}, problem.shape, rounds=0).update(round, 0, 1.0)
