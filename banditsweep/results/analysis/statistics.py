"""The arithmetic behind every interval and test. The unit of replication is always the seed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import special

LEVEL = 0.05  # intervals cover 1 − LEVEL, and tests reject below it
RESAMPLES = 2000
ROUNDING = 1e-6  # the relative scatter that adding up float32 regrets leaves


@dataclass(frozen=True, slots=True)
class Estimate:
    """A mean over `n` seeds. `sd` and `half`, the half-width of its t-interval, are NaN below two seeds."""

    n: int
    mean: float
    sd: float
    half: float

    @property
    def low(self) -> float:
        return self.mean - self.half

    @property
    def high(self) -> float:
        return self.mean + self.half

    @property
    def is_constant(self) -> bool:
        return self.sd <= ROUNDING * abs(self.mean)

    @property
    def p(self) -> float:
        """The two-sided p-value of the t-test that the true mean is zero."""
        if self.n < 2:
            return np.nan
        if self.is_constant:  # a t-test would be certain; all that is left to go by is the seeds' signs
            return 2.0 ** (1 - self.n) if self.mean else 1.0
        return float(2 * special.stdtr(self.n - 1, -abs(self.mean) * self.n**0.5 / self.sd))


@cache
def half_width_per_sd(n: int) -> float:
    """What turns the sd of `n` values into the half-width of their mean's t-interval."""
    return float(special.stdtrit(n - 1, 1 - LEVEL / 2)) / n**0.5 if n > 1 else np.nan


def estimate(values: np.ndarray) -> Estimate:
    n = len(values)
    if n < 2:
        return Estimate(n, float(values[0]) if n else np.nan, np.nan, np.nan)
    mean = float(values.sum()) / n
    deviations = values - mean
    sd = (float(deviations @ deviations) / (n - 1)) ** 0.5
    return Estimate(n, mean, sd, sd * half_width_per_sd(n))


def paired(first: dict[int, float], second: dict[int, float]) -> Estimate:
    """`first` − `second`, each a value by seed, over the seeds that both have."""
    gap = estimate(np.array([value - second[seed] for seed, value in first.items() if seed in second]))
    # A few seeds that differ by the same amount are a coincidence, and no interval of zero width.
    return replace(gap, half=np.nan) if gap.is_constant and gap.mean and gap.p >= LEVEL else gap


def holm(p: Sequence[float]) -> np.ndarray:
    """Holm's step-down adjusted p-values. A NaN is no test: it stays NaN and does not count."""
    raw = np.asarray(p, dtype=float)
    tests = int(np.isfinite(raw).sum())
    order = np.argsort(raw)[:tests]
    adjusted = np.full_like(raw, np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(raw[order] * np.arange(tests, 0, -1)), 1)
    return adjusted


def ranks(values: Sequence[float]) -> np.ndarray:
    """1 for the lowest; ties share the mean of their places."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right") + 1) / 2


def interquartile_mean(strata: Sequence[np.ndarray]) -> np.ndarray:
    """The mean of the middle half of the pooled values, along the last axis.

    Each stratum weighs the same however many values it has, so a lost seed does not shift weight to other
    problems. A value that straddles a quartile counts in part.
    """
    values = np.concatenate(strata, axis=-1)
    weights = np.concatenate([np.full(s.shape[-1], 1 / (s.shape[-1] * len(strata))) for s in strata])
    order = np.argsort(values, axis=-1)
    inside = np.diff(np.clip(np.cumsum(weights[order], axis=-1), 0.25, 0.75), prepend=0.25)
    return 2 * (np.take_along_axis(values, order, -1) * inside).sum(-1)


def bootstrap_interval(strata: Sequence[np.ndarray]) -> tuple[float, float]:
    """An interval for `interquartile_mean`, resampling seeds within each stratum. NaN below two seeds.

    Plain percentiles cover far less than they claim with a handful of seeds, so they are moved outwards as
    a t-interval is from a normal one. Only about half of the strata reach the middle half of the values,
    hence the degrees of freedom.
    """
    fewest = min(len(stratum) for stratum in strata)
    if fewest < 2:
        return np.nan, np.nan
    rng = np.random.default_rng(0)
    draws = np.concatenate(
        [
            interquartile_mean([s[rng.integers(len(s), size=(RESAMPLES // 4, len(s)))] for s in strata])
            for _ in range(4)
        ]
    )
    freedom = (fewest - 1) * max(len(strata) / 2, 1)
    widening = (fewest / (fewest - 1)) ** 0.5 * special.stdtrit(freedom, LEVEL / 2) / special.ndtri(LEVEL / 2)
    middle = float(interquartile_mean(strata))
    low, high = middle + widening * (np.quantile(draws, [LEVEL / 2, 1 - LEVEL / 2]) - middle)
    return float(min(low, middle)), float(max(high, middle))


def pareto_front(costs: Sequence[float], regrets: Sequence[float]) -> list[int]:
    """The positions that nothing beats on one count without losing on the other, cheapest first."""
    front: list[int] = []
    for i in sorted(range(len(costs)), key=lambda i: (costs[i], regrets[i])):
        last = (costs[front[-1]], regrets[front[-1]]) if front else (np.inf, np.inf)
        if regrets[i] < last[1] or (costs[i], regrets[i]) == last:
            front.append(i)
    return front


def variance_share(groups: Sequence[int], values: np.ndarray) -> float:
    """η²: the share of the variance of `values` that lies between the groups' means."""
    deviations = values - values.mean()
    counts = np.bincount(groups)
    between = (np.bincount(groups, deviations)[counts > 0] ** 2 / counts[counts > 0]).sum()
    return float(between / (deviations @ deviations)) if np.ptp(values) else 0.0


class Moments:
    """The running mean of equally long curves and its t-interval, by Welford's update."""

    def __init__(self, length: int) -> None:
        self.n = 0
        self.mean = np.zeros(length)
        self._squares = np.zeros(length)

    def add(self, curve: np.ndarray) -> None:
        self.n += 1
        step = curve - self.mean
        self.mean += step / self.n
        self._squares += step * (curve - self.mean)

    @property
    def half(self) -> np.ndarray:
        return np.sqrt(self._squares / max(self.n - 1, 1)) * half_width_per_sd(self.n)
