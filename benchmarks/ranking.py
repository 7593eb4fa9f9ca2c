"""The marks of a regret table on simulated regrets: `python -m benchmarks.ranking [TABLES]`.

Beside ours are paired t-tests against the lowest mean with Holm's correction, Tukey's test with a pooled
variance (Hsu's, where several variants may be best), and a permutation test of the range.
"""

import sys
from functools import cache

import numpy as np
from scipy import stats

from banditsweep.results.analysis.ranking import shown_worse
from banditsweep.results.analysis.statistics import holm
from benchmarks.timing import print_table

SIZES = [(15, 5), (15, 10), (5, 5), (5, 3)]  # variants and seeds
RNG = np.random.default_rng(0)


def gaps(regrets):
    return regrets.mean(1) - regrets.mean(1).min()


def paired_t(regrets):
    rivals, worse = gaps(regrets) > 0, np.zeros(len(regrets), bool)
    test = stats.ttest_1samp(regrets[rivals] - regrets[~rivals][0], 0, axis=1)
    worse[rivals] = holm(test.pvalue) < 0.05
    return worse


@cache
def critical_range(variants, freedom):
    return stats.studentized_range.ppf(0.95, variants, freedom)


def tukey(regrets):
    variants, seeds = regrets.shape
    freedom = (variants - 1) * (seeds - 1)
    residuals = regrets - regrets.mean(0) - regrets.mean(1)[:, None] + regrets.mean()
    return gaps(regrets) > critical_range(variants, freedom) * np.sqrt((residuals**2).sum() / freedom / seeds)


def permutation(regrets):
    shuffled = RNG.permuted(np.broadcast_to(regrets, (199, *regrets.shape)), axis=1)
    return (np.ptp(shuffled.mean(2), axis=1)[:, None] >= gaps(regrets)).sum(0) < 10


def cases(variants, seeds):
    """By name: each variant's true mean, and its noise on each seed."""
    noise, level, place = RNG.normal(size=(variants, seeds)), np.zeros(variants), np.arange(variants)
    return {
        "Error: all alike": (level, noise),
        "Error: some seeds lock in": (level, noise + 10 * (RNG.random(noise.shape) < 0.15)),
        "Error: one has five times the sd": (level, noise * np.where(place, 1, 5)[:, None]),
        "Error: all sds differ": (level, noise * RNG.lognormal(0, 0.6, (variants, 1))),
        "Power: one is better": (5 / seeds**0.5 * (place > 0), noise),
        "Power: one is worse": (4 / seeds**0.5 * (place == 0), noise),
    }


def rates(variants, seeds, tables):
    found = {}
    for _ in range(tables):
        for name, (means, noise) in cases(variants, seeds).items():
            marks = [test(noise + means[:, None]) for test in (shown_worse, paired_t, tukey, permutation)]
            found.setdefault(name, []).append(
                [m[means > 0].mean() if means.any() else m.any() for m in marks]
            )
    return {name: " / ".join(f"{100 * rate:.1f}" for rate in np.mean(own, 0)) for name, own in found.items()}


if __name__ == "__main__":
    columns = [rates(*size, int(*sys.argv[1:] or [4000])) for size in SIZES]
    print_table(
        "Per cent: ours / Holm / Tukey / permutation",
        ["", *(f"{variants} variants, {seeds} seeds" for variants, seeds in SIZES)],
        ([name, *(column[name] for column in columns)] for name in columns[0]),
    )
