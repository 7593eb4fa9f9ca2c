"""Feature scaling. It is given the features alone, so it cannot leak the labels."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

Scaling = Literal["robust", "standard", "quantile", "max", "unit", "none"]
WILD_SHARE, WILD_RANGES = 0.01, 10  # see `tame_range`
# The bounds of `robust`, in units of asinh. 2.5 is 12 typical distances from the median. A bell-shaped column
# has an sd of 0.6; one far below that is nearly constant, and is not blown up.
FARTHEST, LEAST_SD = 2.5, 0.4
VECTOR_LENGTH = 2.0  # of a typical embedding from their centre, where a column of numbers has an sd of 1
KNOT_GAP = 0.01  # a new row's normal score is within this of what it would have had in the table


class Hint(NamedTuple):
    """What `robust` has to know of the column that a feature came from."""

    commonest: float = 1.0  # for a one-hot feature, the share of the commonest category
    unit: float = 0.0  # for one of a vector's, their `joint_unit`


def joint_unit(vectors: np.ndarray) -> float:
    """One divisor for all of [rows, features], which keeps the angles and distances of an embedding."""
    sample = vectors[:: 1 + len(vectors) // 2_000].astype(float)
    distances = np.linalg.norm(sample - np.median(sample, axis=0), axis=1)
    return float(np.median(distances[distances > 0])) / VECTOR_LENGTH if distances.any() else 1.0


def scale(
    features: np.ndarray, scaling: Scaling, hints: Sequence[Hint] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Scale [rows, features] in float64 to float32. What has no spread or length becomes 0. Also returns what
    `scale_alike` needs for other rows.
    """
    if scaling not in _BY_COLUMN:
        fitted = np.array(
            [(max(float(features.max()), -float(features.min())) if scaling == "max" else 0) or 1.0]
        )
        return scale_alike(features, scaling, fitted), fitted
    scaled, hinted, fits = np.empty(features.shape, np.float32), iter(hints), []
    for start in range(0, features.shape[1], 16):  # a cache line of each row at a time
        columns = np.array(features[:, start : start + 16].T, np.float64, order="C")
        for column in columns:
            if scaling == "quantile":
                column[:], fit = _normal_scores(column)
            else:
                fit = (
                    _fit_standard(column)
                    if scaling == "standard"
                    else _fit_robust(column, next(hinted, Hint()))
                )
                column[:] = _BY_COLUMN[scaling](column, fit)
            fits.append(fit)
        scaled[:, start : start + 16] = columns.astype(np.float32).T
    longest = max(map(len, fits))
    return scaled, np.array(
        [np.concatenate([fit, np.repeat(fit[-1:], longest - len(fit), 0)]) for fit in fits]
    )


def scale_alike(features: np.ndarray, scaling: Scaling, fitted: np.ndarray) -> np.ndarray:
    scaled = np.empty(features.shape, np.float32)
    if scaling in _BY_COLUMN:
        for column, fit, out in zip(features.T.astype(float), fitted, scaled.T, strict=True):
            out[:] = _BY_COLUMN[scaling](column, fit)
        return scaled
    if scaling == "unit":
        lengths = np.sqrt(np.einsum("rf,rf->r", features, features, dtype=np.float64))
        fitted = np.where(lengths > 0, lengths, 1.0)[:, None]
    return np.divide(features, fitted, out=scaled, dtype=np.float64)


def principal_axes(features: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the `count` leading axes over one divisor that makes the components' mean variance 1."""
    mean = features.mean(0, dtype=np.float64)
    with threadpool_limits(1):  # the last bits must not depend on the number of cores
        scatter = sum((centred := chunk - mean).T @ centred for chunk in _chunks(features))
        variances, axes = np.linalg.eigh(scatter / len(features))
    variances, axes = variances[::-1][:count], axes[:, ::-1][:, :count]
    axes = axes * np.sign(axes[np.abs(axes).argmax(0), np.arange(count)])  # an axis's sign is arbitrary
    return mean, axes / (np.sqrt(variances.mean()) or 1.0)


def project(features: np.ndarray, mean: np.ndarray, axes: np.ndarray) -> np.ndarray:
    return np.concatenate([((chunk - mean) @ axes).astype(np.float32) for chunk in _chunks(features)])


def _chunks(features: np.ndarray) -> list[np.ndarray]:
    return np.array_split(features, 1 + features.size // 4_000_000)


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


def _fit_robust(column: np.ndarray, hint: Hint) -> np.ndarray:
    low, high = tame_range(column[:, None])
    column = column.clip(low, high)
    if hint.unit:
        span = high - low
        return np.array([low, high, 0, 0, (column.mean() - low) / (span or 1.0), span / hint.unit])
    if ((column == low) | (column == high)).all():
        # To sd 1, a category of one row in 1,000 would stand at 32 and drown the rest. Here the two values
        # are 1 apart, or closer if the category is rare beside the others of its column.
        is_high = column > low
        return np.array(
            [low, high, 0, 0, is_high.mean(), min(1, 2 * is_high.std() / math.sqrt(hint.commonest))]
        )
    distances = column - (median := np.median(column))
    unit = 2 * np.median(np.abs(distances[distances != 0]))
    squashed = _squashed(distances, unit)
    return np.array([low, high, median, unit, squashed.mean(), max(squashed.std(), LEAST_SD)])


def _robust(column: np.ndarray, fit: np.ndarray) -> np.ndarray:
    low, high, median, unit, mean, size = fit
    column = column.clip(low, high)
    if unit:
        return (_squashed(column - median, unit) - mean) / size
    return ((column - low) / ((high - low) or 1.0) - mean) * size  # it had two values, or is a vector's


def _squashed(distances: np.ndarray, unit: float) -> np.ndarray:
    return np.arcsinh(distances / unit).clip(-FARTHEST, FARTHEST)


def _fit_standard(column: np.ndarray) -> np.ndarray:
    is_constant = column.min() == column.max()  # rounding would give 0.1, 0.1, … a spread to divide by
    return np.array([column[0], np.inf] if is_constant else [column.mean(), column.std()])


def _normal_scores(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Φ⁻¹((rank − ½) / rows), where equal values share their mean rank. Also [knots, 2]: value and score."""
    from scipy.special import ndtri

    values, which, counts = np.unique(column, return_inverse=True, return_counts=True)
    scores = ndtri((counts.cumsum() - counts / 2) / len(column))
    is_step = np.diff(scores // KNOT_GAP) > 0
    return scores[which], np.stack([values, scores], 1)[np.r_[True, is_step] | np.r_[is_step, True]]


_BY_COLUMN: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "robust": _robust,
    "standard": lambda column, fit: (column - fit[0]) / fit[1],
    "quantile": lambda column, knots: np.interp(column, *knots.T),
}
