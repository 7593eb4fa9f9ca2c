"""Which variants are shown to be worse than the best, where the best is known only from the same seeds.

Picking the best after the fact amounts to comparing every pair, so this is Tukey's range test, stepping down.
Its pooled variance would let one erratic variant fake differences, and each pair's own would leave a handful
of seeds no power. So a pair's variance is shrunk towards the others' as far as they are alike (Smyth, 2004).
`python -m benchmarks.ranking` measures its errors and its power.
"""

from functools import cache

import numpy as np
from scipy import special

from banditsweep.results.analysis.statistics import LEVEL, paired

# The shrunk variances follow their law only roughly, and a test at LEVEL itself errs up to 6% of the time.
RANGE_LEVEL = 0.04
MOST_POOLED = 200  # variants whose pairs are enough to tell how alike the variances are


def shown_worse(regrets: np.ndarray) -> np.ndarray:
    """For each row of [variants, seeds]. The chance of marking a true best is up to about LEVEL."""
    variants, seeds = regrets.shape
    best = regrets[regrets.mean(axis=1).argmin()]
    gaps = [paired(dict(enumerate(row)), dict(enumerate(best))) for row in regrets]
    # No rival is marked that a plain paired test would clear, so a mark never contradicts its interval.
    suspect = np.array([gap.p < LEVEL for gap in gaps])
    means, variances = np.array([(gap.mean, gap.sd**2) for gap in gaps]).T
    worse = np.zeros(variants, bool)
    while (tested := np.flatnonzero(suspect & ~worse)).size:
        field = regrets[~worse]
        if len(field) == 2:
            return worse | suspect
        prior, weight = _prior(field)
        freedom = weight + seeds - 1
        shrunk = (weight * prior + (seeds - 1) * variances[tested]) / freedom
        with np.errstate(divide="ignore"):
            ranges = means[tested] * np.sqrt(2 * seeds / shrunk)
        if not (marked := range_tail(ranges, len(field), freedom) < RANGE_LEVEL).any():
            break
        worse[tested[marked]] = True
    return worse


def _prior(field: np.ndarray) -> tuple[float, float]:
    """The typical variance of a pair's differences, and the degrees of freedom that it is worth."""
    variants, freedom = len(field), field.shape[1] - 1
    some = field[:: -(-variants // MOST_POOLED)]
    variances = np.concatenate([(some[:i] - some[i]).var(axis=1, ddof=1) for i in range(1, len(some))])
    variances = variances[variances > 0]  # clones of one variant say nothing of the noise
    if len(variances) < 2:
        return 0.0, 0.0
    logs = np.log(variances)
    # Pairs share variants, so their logarithms scatter less than independent ones would.
    excess = logs.var(ddof=1) * (variants + 1) / (variants - 1) - special.polygamma(1, freedom / 2)
    weight = min(2 / excess if excess > 0 else np.inf, (variants - 2) * freedom)
    typical = np.exp(logs.mean() - special.digamma(freedom / 2) + np.log(freedom / 2))
    return float(min(typical, variances.mean())), float(weight)


def range_tail(ranges: np.ndarray, groups: int, freedom: float) -> np.ndarray:
    """`scipy.stats.studentized_range.sf`, to three decimals and far faster."""
    widths, tails = _normal_range_tail(groups)
    shares, weights = _nodes()
    sds = np.sqrt(special.chdtri(freedom, shares) / freedom)
    return np.interp(ranges[:, None] * sds, widths, tails) @ weights


@cache
def _nodes() -> tuple[np.ndarray, np.ndarray]:
    places, weights = np.polynomial.legendre.leggauss(64)
    return (places + 1) / 2, weights / 2


@cache
def _normal_range_tail(groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Widths, and the chance that so many standard normals span more than each."""
    widths, (lowest, step) = np.linspace(0, 14, 281), np.linspace(-9, 6, 151, retstep=True)
    within = (special.ndtr(lowest + widths[:, None]) - special.ndtr(lowest)) ** (groups - 1)
    return widths, 1 - groups * within @ np.exp(-(lowest**2) / 2) * step / np.sqrt(2 * np.pi)
