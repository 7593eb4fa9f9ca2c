"""Feature scaling. It is given the features alone, so it cannot leak the labels."""

from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

Scaling = Literal["standard", "quantile", "max", "unit", "none"]


def scale(features: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Scale [rows, features] in float64 and return float32. What has no spread or length becomes 0."""
    scaled = np.empty(features.shape, np.float32)
    if scaling in ("standard", "quantile"):
        rule = _standard if scaling == "standard" else _normal_scores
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


def _standard(column: np.ndarray) -> np.ndarray:
    if column.min() == column.max():  # rounding would give 0.1, 0.1, … a spread to divide by
        return np.zeros_like(column)
    return (column - column.mean()) / column.std()


def _normal_scores(column: np.ndarray) -> np.ndarray:
    """Φ⁻¹((rank − ½) / rows), where equal values share their mean rank."""
    from scipy.special import ndtri

    _, which, counts = np.unique(column, return_inverse=True, return_counts=True)
    return ndtri((counts.cumsum() - counts / 2) / len(column))[which]
