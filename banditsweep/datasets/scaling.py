"""Feature scaling. It is given the features alone, so it cannot leak the labels."""

from typing import Literal

import numpy as np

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


def _standard(column: np.ndarray) -> np.ndarray:
    if column.min() == column.max():  # rounding would give 0.1, 0.1, … a spread to divide by
        return np.zeros_like(column)
    return (column - column.mean()) / column.std()


def _normal_scores(column: np.ndarray) -> np.ndarray:
    """Φ⁻¹((rank − ½) / rows), where equal values share their mean rank."""
    from scipy.special import ndtri

    _, which, counts = np.unique(column, return_inverse=True, return_counts=True)
    return ndtri((counts.cumsum() - counts / 2) / len(column))[which]
