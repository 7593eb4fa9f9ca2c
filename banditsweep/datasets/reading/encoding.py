"""A table's columns as features, with what a kept policy needs to encode new rows alike."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from banditsweep.datasets.reading.features import Categories, Interpreter, NoFeature
from banditsweep.datasets.reading.grid import Column, Lists, listing
from banditsweep.datasets.reading.matrices import Sparse, as_matrix, check_size
from banditsweep.datasets.rows import encode_categories
from banditsweep.datasets.scaling import Hint, joint_unit
from banditsweep.errors import InputError
from banditsweep.hashing import hash_of

if TYPE_CHECKING:
    from banditsweep.datasets.table import Table

_NOTES = {
    "numbers": "Numbers: {}.",
    "one-hot": "Categories, one-hot: {}.",
    "ordinal": "Categories, ordinal: {}.",
    "lists": "Lists of numbers: {}.",
    "text": "Text, by TF-IDF and a truncated SVD: {}.",
    "sparse": "Reduced by a truncated SVD before scaling, without being made dense: {}.",
    "gaps": "Empty cells: {}. An empty number becomes its column's median, with a 0/1 feature that marks it; "
    "empty text is a category.",
    "empty": "Left out for having no values: {}.",
}


def filled(numbers: np.ndarray, read: dict[str, Any]) -> np.ndarray:
    absent = np.isnan(numbers)[:, None]
    parts = [np.where(absent, read["median"], numbers[:, None]), *[absent] * read["marks_gaps"]]
    return np.hstack(parts) if absent.any() or len(parts) > 1 else numbers[:, None]


@dataclass
class Encoder:
    table: "Table"
    interpreter: Interpreter
    parts: list[np.ndarray] = field(default_factory=list)  # [rows, …] of each column
    hints: list[Hint] = field(default_factory=list)  # of each feature
    read: list[dict[str, Any]] = field(default_factory=list)  # how each column was, for `features_alike`
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # likewise
    # For the fingerprint, what each vector was made from. An SVD's last bits vary between machines.
    vectors: dict[int, str] = field(default_factory=dict)
    told: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, column: Column, is_text: bool, on_id: Callable[[NoFeature], None] | None) -> None:
        if column.first(~column.empty) is None:
            self.told["empty"].append(repr(column.name))
            return
        if is_text or isinstance(column, Sparse):
            self._add_reduced(column, is_text)
            return
        try:
            feature = self.interpreter.feature(column)
        except NoFeature as fault:
            if on_id is None:
                raise
            on_id(fault)
            if fault.is_text:
                self._add_reduced(column, True)
            return
        if isinstance(feature, Lists):
            matrix = as_matrix(self.interpreter.grid, feature)
            self._add_vectors(column, "lists", matrix, {"length": matrix.shape[1]}, "")
        elif isinstance(feature, Categories):
            self._add_categories(column, feature)
        else:
            self._add_numbers(column, feature)

    def finished(self, payoffs: np.ndarray) -> tuple[np.ndarray, str, list[str]]:
        """The features, a hash of the problem, and an account for the user."""
        if not self.parts:
            raise InputError("no column is left to be a feature. Keep at least one beside the answers.")
        if self.table.ordinal and not self.told["ordinal"]:
            raise InputError("ordinal = true has no effect, since no column holds categories. Remove it.")
        features = np.hstack(self.parts, dtype=np.float64)
        exact = [self.vectors.get(place) or part for place, part in enumerate(self.parts)]
        contents = (
            hash_of(features, payoffs) if not self.vectors else _hash(exact, list(self.vectors), payoffs)
        )
        self.parts.clear()
        notes = [note.format(listing(self.told[kind])) for kind, note in _NOTES.items() if self.told[kind]]
        return features, contents, notes

    def _make_room(self, column: Column, width: int, hint: Hint, read: dict[str, Any]) -> None:
        check_size(len(column.codes), len(self.hints) + width, column.name)
        self.hints += [hint] * width
        self.read.append({"name": column.name} | read)

    def _tell_gaps(self, column: Column, absent: np.ndarray) -> None:
        if absent.any():
            first = self.interpreter.grid.rows[absent.argmax()]
            self.told["gaps"].append(f"{column.name!r} ({absent.sum():,}, first in row {first})")

    def _add_numbers(self, column: Column, numbers: np.ndarray) -> None:
        if (absent := np.isnan(numbers)).all():
            word = column.cell(column.first(~column.empty) or 0)
            self.told["empty"].append(f"{column.name!r} (only words such as {word!r})")
            return
        read = {"median": float(np.median(numbers[~absent])), "marks_gaps": bool(absent.any())}
        self._make_room(column, 1 + int(absent.any()), Hint(), read)
        self.parts.append(filled(numbers, read))
        self.told["numbers"].append(repr(column.name))
        self._tell_gaps(column, absent)

    def _add_categories(self, column: Column, found: Categories) -> None:
        count, ordinal = len(found.names), self.table.ordinal
        hint = Hint(commonest=np.bincount(found.codes).max() / len(found.codes))
        self._make_room(column, 1 if ordinal else count, hint, {"categories": found.names})
        self.parts.append(encode_categories(found.codes, count, ordinal))
        self.told["ordinal" if ordinal else "one-hot"].append(f"{column.name!r} ({count})")
        self._tell_gaps(column, column.empty[column.codes])

    def _add_vectors(
        self, column: Column, kind: str, matrix: np.ndarray, read: dict[str, Any], source: str, more: str = ""
    ) -> None:
        self._make_room(column, matrix.shape[1], Hint(unit=joint_unit(matrix)), read)
        self.vectors[len(self.parts)] = source
        self.parts.append(matrix)
        self.told[kind].append(f"{column.name!r} ({matrix.shape[1]:,}{more})")

    def _add_reduced(self, column: Column, is_text: bool) -> None:
        from banditsweep.datasets.reading import reduction

        # The SVD does not centre, so it spends an axis on the mean, which `components` then removes.
        count = self.table.text_components if is_text else self.table.components + 1
        check_size(len(column.codes), count, column.name)
        matrix, key = reduction.matrix_of(column), f"column{len(self.read)}_"
        fitted = reduction.fit(matrix, count, column)
        self.arrays |= {key + name: array for name, array in fitted.items()}
        read: dict[str, Any] = {"reduced": key}
        if isinstance(column, Sparse):
            read |= {"first": column.first_index, "width": matrix.shape[1] - column.first_index}
            read |= {"layout": column.layout, "beside": list(column.beside)}
        places = matrix.indices.astype(np.int64) - read.get("first", 0)
        source = hash_of(count, matrix.data, places, matrix.indptr.astype(np.int64))
        kept = len(fitted["kept"])
        more = f", from {'the commonest ' * (kept == reduction.MOST_KEPT)}{kept:,}{' words' * is_text}"
        features = reduction.reduced(matrix, fitted, is_text)
        self._add_vectors(column, "text" if is_text else "sparse", features, read, source, more)


def _hash(parts: list[Any], *more: Any) -> str:
    return hash_of([part if isinstance(part, str) else hash_of(part.astype(float)) for part in parts], *more)
