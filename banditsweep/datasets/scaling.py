"""Feature scaling. It is given the features alone, so it cannot leak the labels."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

Scaling = Literal["robust", "standard", "quantile", "max", "unit", "none"]
WILD_SHARE, WILD_RANGES = 0.01, 10  # see `tame_range`
# The bounds of `robust`, in units of asinh. 2.5 is 12 typical distances from the median. A bell-shaped column
# has an sd of 0.6; one far below that is nearly constant, and is not blown up.
FARTHEST, LEAST_SD = 2.5, 0.4


def scale(features: np.ndarray, scaling: Scaling, commonest: Sequence[float] = ()) -> np.ndarray:
    """Scale [rows, features] in float64 and return float32. What has no spread or length becomes 0.

    `commonest` gives, for each one-hot feature, the share of its column's commonest category; for others, 1.
    """
    scaled = np.empty(features.shape, np.float32)
    if scaling in ("robust", "standard", "quantile"):
        shares = iter(commonest)
        rule = {"standard": _standard, "quantile": _normal_scores}.get(
            scaling, lambda column: _robust(column, next(shares, 1.0))
        )
        for start in range(0, features.shape[1], 16):  # a cache line of each row at a time
            columns = np.array(features[:, start : start + 16].T, np.float64, order="C")
            scaled[:, start : start + 16] = np.array([rule(column) for column in columns], np.float32).T
        return scaled
    divisor: np.ndarray | float = 1.0
    if scaling == "max":
        divisor = max(float(features.max()), -float(features.min())) or 1.0
    elif scaling == "unit":
        lengths = np.sqrt(np.einsum("rf,rf->r", features, features, dtype=np.float64))
        divisor = np.where(lengths > 0, lengths, 1.0)[:, None]
    return np.divide(features, divisor, out=scaled, dtype=np.float64)


def principal_components(features: np.ndarray, count: int) -> np.ndarray:
    """The `count` leading components, over one divisor that makes their mean variance 1."""
    mean = features.mean(0, dtype=np.float64)
    chunks = np.array_split(features, 1 + features.size // 4_000_000)
    with threadpool_limits(1):  # the last bits must not depend on the number of cores
        scatter = sum((centred := chunk - mean).T @ centred for chunk in chunks)
        variances, axes = np.linalg.eigh(scatter / len(features))
        variances, axes = variances[::-1][:count], axes[:, ::-1][:, :count]
        axes = axes * np.sign(axes[np.abs(axes).argmax(0), np.arange(count)])  # an axis's sign is arbitrary
        axes /= np.sqrt(variances.mean()) or 1.0
        return np.concatenate([((chunk - mean) @ axes).astype(np.float32) for chunk in chunks])


def tame_range(values: np.ndarray, share: float = WILD_SHARE) -> tuple[float, float]:
    """The least and the greatest of [rows, columns] that are not wild, as a 99999 among prices is.

    The bulk is what remains without the farthest `share` of the rows on each side of the median. A wild value
    lies more than ten times the bulk's range beyond it.
    """
    median, ends = np.median(values), []
    for sign in (-1, 1):
        reaches = (sign * (values - median)).max(axis=1)
        reaches = np.sort(reaches[reaches > 0])
        last = max(0, len(reaches) - 1 - math.ceil(share * len(reaches)))
        ends.append(median + sign * reaches[last] if len(reaches) else median)
    margin = WILD_RANGES * (ends[1] - ends[0])
    tame = values[(values >= ends[0] - margin) & (values <= ends[1] + margin)]
    return float(tame.min()), float(tame.max())


def _robust(column: np.ndarray, commonest: float) -> np.ndarray:
    low, high = tame_range(column[:, None])
    column = column.clip(low, high)
    if ((column == low) | (column == high)).all():
        # To sd 1, a category of one row in 1,000 would stand at 32 and drown the rest. Here the two values
        # are 1 apart, or closer if the category is rare beside the others of its column.
        is_high = column == high
        return (is_high - is_high.mean()) * min(1, 2 * is_high.std() / math.sqrt(commonest))
    distances = column - np.median(column)
    squashed = np.arcsinh(distances / (2 * np.median(np.abs(distances[distances != 0]))))
    squashed = squashed.clip(-FARTHEST, FARTHEST)
    return (squashed - squashed.mean()) / max(squashed.std(), LEAST_SD)


def _standard(column: np.ndarray) -> np.ndarray:
    if column.min() == column.max():  # rounding would give 0.1, 0.1, … a spread to divide by
        return np.zeros_like(column)
    return (column - column.mean()) / column.std()


def _normal_scores(column: np.ndarray) -> np.ndarray:
    """Φ⁻¹((rank − ½) / rows), where equal values share their mean rank."""
    from scipy.special import ndtri

    _, which, counts = np.unique(column, return_inverse=True, return_counts=True)
    return ndtri((counts.cumsum() - counts / 2) / len(column))[which]
