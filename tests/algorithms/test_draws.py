import numpy as np
import pytest
from scipy import stats

from banditsweep.algorithms.parts.backend import Backend
from banditsweep.algorithms.parts.draws import Draws


def test_normal_draws_are_normal_and_independent():
    draws = Draws(Backend(), [0, 1])
    values = np.array([draws.normal("test", 4001) for _ in range(100)], float)
    assert stats.kstest(values.ravel(), "norm").pvalue > 1e-3
    assert np.mean(np.abs(values) > 3.5) == pytest.approx(2 * stats.norm.sf(3.5), rel=0.2)
    # Neighbouring draws are the two halves of Box–Muller pairs here, and the seeds lie side by side.
    for left, right in ((values[::2], values[1::2]), (values[:, 0], values[:, 1])):
        assert abs(np.corrcoef(left.ravel() ** 2, right.ravel() ** 2)[0, 1]) < 0.01


@pytest.mark.parametrize("shape", [1.0, 6.0, 5000.5])
def test_gamma_draws_follow_the_gamma_law(shape):
    with np.errstate(invalid="ignore"):
        values = Draws(Backend(), [0]).gamma("test", np.full((1, 100_000), shape))
    assert stats.kstest(values[0], stats.gamma(shape).cdf).pvalue > 1e-3


def test_a_stream_depends_on_seed_and_purpose_only():
    alone, among = Draws(Backend(), [7]), Draws(Backend(), [1, 7, 2, 7])
    for _ in range(600):
        other, drawn = among.normal("other", 3), among.normal("test", 3)
        assert (drawn[[1, 3]] == alone.normal("test", 3)).all()
        assert (drawn[0] != drawn[1]).all() and (other != drawn).all()


def test_tabled_draws_cannot_be_told_from_normal_ones():
    [values] = Draws(Backend(), [0]).tabled_normal("test", 500_001).astype(float)
    assert stats.kstest(values, "norm").pvalue > 1e-3
    assert (
        values.var() == pytest.approx(1, abs=0.006)
        and abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.005
    )
