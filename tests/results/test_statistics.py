import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from banditsweep.results.analysis import statistics


@pytest.mark.parametrize("n", [2, 3, 5, 20, 200])
def test_interval_and_paired_test_match_scipy(n):
    rng = np.random.default_rng(n)
    first, second = rng.normal(1e6, 3, n), rng.normal(1e6 + 1, 3, n)
    own = statistics.estimate(first)
    assert (own.low, own.high) == pytest.approx(
        stats.t.interval(0.95, n - 1, first.mean(), stats.sem(first)), 1e-12
    )
    gap, test = (
        statistics.paired(dict(enumerate(first)), dict(enumerate(second))),
        stats.ttest_rel(first, second),
    )
    assert (gap.p, gap.low, gap.high) == pytest.approx((test.pvalue, *test.confidence_interval()))


def test_one_seed_has_no_interval_and_no_test():
    one = statistics.estimate(np.array([3.0]))
    assert one.mean == 3
    assert np.isnan([one.sd, one.low, one.high, one.p]).all()
    assert np.isnan(statistics.estimate(np.array([])).mean)
    assert np.isnan(statistics.bootstrap_interval([np.ones(1), np.ones(5)])).all()


def test_pairs_are_the_seeds_that_both_have():
    gap = statistics.paired({3: 30.0, 1: 11.0, 2: 22.0}, {0: 99.0, 1: 10.0, 2: 20.0})
    assert (gap.n, gap.mean) == (2, 1.5)


def test_differences_without_spread():
    assert statistics.estimate(np.zeros(4)).p == 1
    for seeds, noise in itertools.product((2, 4, 8), (0, 1e-9)):
        gap = statistics.paired(
            {seed: 7 + noise * seed for seed in range(seeds)}, dict.fromkeys(range(seeds), 4)
        )
        assert gap.p == pytest.approx(stats.binomtest(seeds, seeds).pvalue)
        assert (gap.low > 0) == (seeds == 8)


def test_holm_by_hand():
    adjusted = statistics.holm([0.01, 0.04, np.nan, 0.03, 0.005, 0.9])
    np.testing.assert_allclose(adjusted, [0.04, 0.09, np.nan, 0.09, 0.025, 0.9])
    assert len(statistics.holm([])) == 0


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 0.2), min_size=1, max_size=8))
def test_holm_rejects_what_the_step_down_procedure_does(p):
    rejected = 0
    while rejected < len(p) and sorted(p)[rejected] * (len(p) - rejected) < 0.05:
        rejected += 1
    assert (statistics.holm(p) < 0.05).sum() == rejected


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=9))
def test_ranks_and_front(points):
    costs, regrets = zip(*points, strict=True)
    np.testing.assert_array_equal(statistics.ranks(costs), stats.rankdata(costs))
    beaten = {i for i, a in enumerate(points) for b in points if b != a and b[0] <= a[0] and b[1] <= a[1]}
    assert set(statistics.pareto_front(costs, regrets)) == set(range(len(points))) - beaten


def test_interquartile_mean_matches_scipy_and_weighs_strata_alike():
    rng = np.random.default_rng(0)
    strata = [rng.lognormal(size=n) for n in (3, 5, 15)]
    alike = np.concatenate([np.repeat(stratum, 60 // len(stratum)) for stratum in strata])
    assert statistics.interquartile_mean(strata) == pytest.approx(stats.trim_mean(alike, 0.25))


def test_variance_share_matches_the_analysis_of_variance():
    groups, values = np.repeat([0, 1, 3], [3, 4, 5]), np.random.default_rng(0).normal(size=12)
    f = stats.f_oneway(*(values[groups == group] for group in (0, 1, 3))).statistic
    assert statistics.variance_share(groups, values) == pytest.approx(2 * f / (2 * f + 9))
    assert statistics.variance_share(groups, np.full(12, 0.1)) == 0


def test_moments_match_scipy_far_from_zero():
    curves = np.random.default_rng(0).normal(1e9, 1, (7, 30))
    moments = statistics.Moments(30)
    for curve in curves:
        moments.add(curve)
    np.testing.assert_allclose(moments.mean, curves.mean(0), rtol=1e-14)
    np.testing.assert_allclose(moments.half, stats.t.ppf(0.975, 6) * stats.sem(curves), rtol=1e-5)


@pytest.mark.parametrize("n", [2, 5, 20])
def test_intervals_cover_95_percent(n):
    rng = np.random.default_rng(n)
    own = pairs = 0
    for _ in range(4000):
        luck = rng.normal(0, 10, n)  # what a seed does to both sides
        first, second = luck + rng.normal(5, 1, n), luck + rng.normal(3, 2, n)
        mean, gap = (
            statistics.estimate(first),
            statistics.paired(dict(enumerate(first)), dict(enumerate(second))),
        )
        own += mean.low <= 5 <= mean.high
        pairs += gap.low <= 2 <= gap.high
    assert (own / 4000, pairs / 4000) == pytest.approx((0.95, 0.95), abs=0.012)


@pytest.mark.parametrize(
    ("problems", "seeds", "apart"), [(2, 5, 1), (4, 3, 0), (4, 5, 5), (8, 5, 1), (3, 20, 1)]
)
def test_the_bootstrap_interval_covers_about_95_percent(problems, seeds, apart):
    rng = np.random.default_rng(0)
    centres = np.arange(problems)[:, None] * apart
    truth = centres.mean()  # by symmetry
    intervals = np.array(
        [statistics.bootstrap_interval(list(rng.normal(centres, 1, (problems, seeds)))) for _ in range(300)]
    )
    assert 0.92 <= np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])) <= 0.99
