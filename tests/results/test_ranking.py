"""The marks of the best, by simulation and against scipy."""

import numpy as np
import pytest
from scipy import stats

from banditsweep.results.analysis.ranking import range_tail, shown_worse
from benchmarks.ranking import paired_t, tukey


def tables(count, variants, seeds):
    rng = np.random.default_rng(variants * seeds)
    return rng.normal(size=(count, variants, seeds)) + 20 * rng.normal(size=(count, 1, seeds))


@pytest.mark.parametrize(("groups", "freedom"), [(3, 1.0), (3, 4.5), (15, 8.0), (15, 56.0), (200, 800.0)])
def test_the_range_has_scipys_law(groups, freedom):
    ranges = np.array([3.0, 4.5, 6.0, 9.0, 30.0])
    expected = stats.studentized_range.sf(ranges, groups, freedom)
    np.testing.assert_allclose(range_tail(ranges, groups, freedom), expected, atol=1e-3)


@pytest.mark.parametrize(("variants", "seeds"), [(15, 2), (15, 5), (15, 20), (4, 5)])
def test_among_identical_variants_one_is_marked_on_at_most_a_twentieth_of_problems(variants, seeds):
    assert np.mean([shown_worse(table).any() for table in tables(2_000, variants, seeds)]) <= 0.05


def test_so_it_is_with_erratic_variants_and_with_whole_numbers():
    erratic = np.random.default_rng(0).normal(size=(1_000, 15, 10)) * np.repeat([1, 5], [10, 5])[:, None]
    assert np.mean([shown_worse(table).any() for table in erratic]) <= 0.05
    assert np.mean([tukey(table).any() for table in erratic]) > 0.15
    counts = np.random.default_rng(1).poisson(2, (1_000, 15, 2)).astype(float)
    assert np.mean([shown_worse(table).any() for table in counts]) <= 0.05


def test_it_keeps_most_of_the_power_of_a_pooled_test():
    regrets = tables(400, 15, 5) + 2.2 * (np.arange(15) > 0)[:, None]
    ours, pooled, holm = (
        np.mean([test(each)[1:] for each in regrets]) for test in (shown_worse, tukey, paired_t)
    )
    assert ours > 0.75 * pooled and ours > 1.5 * holm


def test_an_erratic_rival_hides_no_plain_difference():
    regrets = np.random.default_rng(0).normal([[0], [12], [12], [12], [30], [9_000]], 1, (6, 5))
    regrets[4] += [-25, -25, -25, -25, 400]
    assert shown_worse(regrets).tolist() == [False, True, True, True, False, True]


def test_two_variants_get_the_paired_t_test():
    for table in tables(300, 2, 4) + np.array([[0], [1.5]]):
        assert shown_worse(table).any() == (stats.ttest_rel(*table).pvalue < 0.05)
    assert not shown_worse(np.array([[10.0, 20], [13, 23]])).any()
    assert not shown_worse(np.array([[1.0], [100], [1000]])).any()
