import numpy as np
import pytest
from scipy import stats

from banditsweep.algorithms.kernels.draws import Draws


def normals(count, seed=0, purpose="test"):
    Draws(seed, purpose).fill_normal(drawn := np.empty(count, np.float32))
    return drawn.astype(float)


def test_normal_draws_are_normal_and_independent():
    values = normals(2_000_001)
    assert stats.kstest(values, "norm").pvalue > 1e-3
    assert np.mean(np.abs(values) > 3.5) == pytest.approx(2 * stats.norm.sf(3.5), rel=0.1)
    # Neighbours are the two halves of a Box–Muller pair.
    for other in (
        np.roll(values, 1),
        np.roll(values, 2),
        normals(len(values), seed=1),
        normals(len(values), purpose="x"),
    ):
        for power in (1, 2):
            assert abs(np.corrcoef(values**power, other**power)[0, 1]) < 0.003


def test_uniform_draws_and_indices_are_uniform():
    draws = Draws(0, "test")
    draws.fill_uniform(values := np.empty(1_000_000, np.float32))
    assert 0 < values.min() < values.max() < 1 and stats.kstest(values, "uniform").pvalue > 1e-3
    assert stats.chisquare(np.bincount([draws.below(7) for _ in range(20_000)], minlength=7)).pvalue > 1e-3


@pytest.mark.parametrize("shape", [1.0, 6.0, 5000.5])
def test_gamma_draws_follow_the_gamma_law(shape):
    draws = Draws(0, "test")
    assert stats.kstest([draws.gamma(shape) for _ in range(100_000)], stats.gamma(shape).cdf).pvalue > 1e-3


def test_a_stream_is_splitmix64_and_its_whole_state_is_its_position():
    draws = Draws(0, "test")
    draws.key = 1234567  # the first outputs for this seed are those of Vigna's splitmix64.c
    assert [draws.below(2**32) for _ in range(2)] == [6457827717110365317 >> 32, 3203168211198807973 >> 32]
    resumed = Draws(0, "test")
    resumed.position = 500
    resumed.fill_normal(later := np.empty(20, np.float32))
    np.testing.assert_array_equal(later, normals(1020)[1000:])


def test_every_seed_and_purpose_has_a_stream_of_its_own():
    assert len({Draws(seed, purpose).below(2**52) for seed in range(500) for purpose in "ab"}) == 1000
