"""What a data set did to its rows, as arrays and JSON, so that a kept policy can do it to new ones."""

import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from banditsweep.datasets.public.images import deskew
from banditsweep.datasets.scaling import project, scale_alike
from banditsweep.errors import InputError


@dataclass(frozen=True)
class Preprocessing:
    """Saved policies hold it, so its keys are a format.

    `facts` has the `scaling`, and either a table's `columns` with the settings that they were read under, or
    the `shape` of a row of numbers. That is one context, unless it is `per_arm`, and may have `names`.
    """

    facts: dict[str, Any]
    # `fitted` for the scaling; `mean` and `axes` for principal components; those of each `reduced` column
    arrays: dict[str, np.ndarray]

    def __call__(self, rows: Any) -> np.ndarray:
        """One raw row as its contexts, or several with a further axis in front."""
        features = self._of_table(rows) if "columns" in self.facts else self._of_numbers(rows)
        scaled = scale_alike(
            features.reshape(-1, features.shape[-1]), self.facts["scaling"], self.arrays["fitted"]
        )
        if "axes" in self.arrays:
            scaled = project(scaled, self.arrays["mean"], self.arrays["axes"])
        return scaled.reshape(*features.shape[:-1], scaled.shape[1])

    def _of_numbers(self, rows: Any) -> np.ndarray:
        shape = tuple(self.facts["shape"])
        flat = shape if self.facts.get("per_arm") else (math.prod(shape),)
        try:
            if names := self.facts.get("names"):
                rows = _by_name(rows, names)
            rows = np.asarray(rows, float)
        except (TypeError, ValueError, KeyError) as error:
            raise InputError(
                f"A raw row of this policy's data set is numbers, of shape {shape}: {error!r}"
            ) from None
        if rows.shape == shape[1:] and self.facts.get("per_arm"):  # the played arm's
            shape = flat = shape[1:]
        own = next((each for each in (shape, flat) if each in (rows.shape, rows.shape[1:])), None)
        if own is None or not np.isfinite(rows).all():
            raise InputError(
                f"A raw row of this policy's data set is finite numbers, of shape {shape}; got {rows.shape}."
            )
        features = deskew(rows.reshape(-1, *shape)) if self.facts.get("deskew") else rows
        return features.reshape(*rows.shape[: -len(own)], *flat)

    def _of_table(self, rows: Any) -> np.ndarray:
        import pandas as pd

        from banditsweep.datasets.reading.grid import plain
        from banditsweep.datasets.reading.new_rows import features_alike, sparse_alike

        if isinstance(rows, pd.DataFrame | os.PathLike | str):
            return features_alike(rows, self.facts, self.arrays)
        names = [column["name"] for column in self.facts["columns"]]
        first, *others = self.facts["columns"]
        if not others and first.keys() & {"length", "width"} and _is_numeric(rows):
            shape = np.shape(rows)[:-1]  # the table's one column held vectors, and these are bare ones
            matrix = rows.reshape(math.prod(shape), -1) if hasattr(rows, "toarray") else np.atleast_2d(rows)
            if "width" in first:
                return sparse_alike(matrix, first, self.arrays).reshape(*shape, -1)
            frame = pd.DataFrame({names[0]: list(matrix)})
            return features_alike(frame, self.facts, self.arrays).reshape(*shape, -1)
        rows = rows.toarray() if hasattr(rows, "toarray") else rows
        is_one = _is_named(rows)
        rows = [rows] if is_one else list(rows) if np.iterable(rows) else []
        if rows and all(map(_is_named, rows)):
            records = [_as_dict(row) for row in rows]
            for index, record in enumerate(records):
                for name in [
                    each
                    for each in records[0].keys() ^ record.keys()
                    if plain(str(each)) in map(plain, names)
                ]:
                    raise InputError(
                        f"Of rows 0 and {index}, only one has {name!r}. For an empty cell, give None."
                    )
            features = features_alike(pd.DataFrame(records), self.facts, self.arrays)
            return features[0] if is_one else features
        cells = np.array(rows, object)
        if cells.ndim > 2 or cells.shape[-1] != len(names):
            raise InputError(
                "Raw rows of this policy's table are a DataFrame or a file; or one row as a dict, or as a "
                f"list of its {len(names)} columns in this order: {', '.join(names)}."
            )
        frame = pd.DataFrame(np.atleast_2d(cells), columns=names).infer_objects()
        return features_alike(frame, self.facts, self.arrays).reshape(*cells.shape[:-1], -1)


def _is_numeric(rows: Any) -> bool:
    try:
        return hasattr(rows, "toarray") or (not _is_named(rows) and np.asarray(rows, float).ndim in (1, 2))
    except (TypeError, ValueError):
        return False


def _is_named(row: Any) -> bool:
    """A dict, a Series or a named tuple."""
    return hasattr(row, "keys") or hasattr(row, "_asdict")


def _as_dict(row: Any) -> dict[Any, Any]:
    return row._asdict() if hasattr(row, "_asdict") else dict(row)


def _by_name(rows: Any, names: list[str]) -> Any:
    """With their columns in the order of `names`, where they have names."""
    if _is_named(rows):
        named = {str(name): value for name, value in _as_dict(rows).items()}
        return np.array([named[name] for name in names]).T
    return (
        [_by_name(row, names) for row in rows]
        if isinstance(rows, list) and any(map(_is_named, rows))
        else rows
    )
