"""Free text and wide sparse matrices as a few features each, by a truncated SVD."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow.compute as pc
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from banditsweep.datasets.reading.grid import Column
from banditsweep.datasets.reading.matrices import Sparse
from banditsweep.errors import InputError

MOST_KEPT = 100_000  # words or sparse features. A kept policy holds a row of the axes for each
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # in Thai, Japanese and Chinese, a character is a word
_WORD = rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0900-\u0963\u0981-\u0dff]){{2,}}"  # \w lacks Indic vowels


def matrix_of(column: Column) -> Any:
    """Sparse [rows, …]. A word's place is its hash, so that no vocabulary has to be kept."""
    if isinstance(column, Sparse):
        return column.matrix[column.codes]
    counter = HashingVectorizer(token_pattern=_WORD, n_features=2**31 - 1, norm=None, alternate_sign=False)
    return counter.transform(pc.utf8_normalize(column.text, "NFKC").to_pylist())[column.codes]


def fit(matrix: Any, count: int, column: Column) -> dict[str, np.ndarray]:
    """The places that are `kept`, their `weights`, and at most `count` leading `axes`."""
    is_text = not isinstance(column, Sparse)
    places, rows_with = np.unique(matrix.indices, return_counts=True)
    commonest = np.sort(np.argsort(-rows_with, kind="stable")[:MOST_KEPT])
    commonest = commonest[rows_with[commonest] > is_text]  # a word of one row links it to no other
    if len(commonest) < 2:
        what = "words that recur" if is_text else "features that are not 0"
        raise InputError(f"column {column.name!r} has fewer than two {what}. Add it to drop instead.")
    fitted = {"kept": places[commonest], "weights": np.ones(len(commonest))}
    if is_text:
        fitted["weights"] += np.log((1 + matrix.shape[0]) / (1 + rows_with[commonest]))
    else:  # features in large units must not drown the rest
        fitted["weights"] /= abs(_weighted(matrix, fitted, False)).max(axis=0).toarray().ravel().clip(1)
    weighted = _weighted(matrix, fitted, is_text)
    with threadpool_limits(1), np.errstate(all="ignore"):  # the last bits must not depend on the cores
        svd = TruncatedSVD(min(count, *weighted.shape), random_state=0).fit(weighted)
    is_real = svd.singular_values_ > 1e-6 * svd.singular_values_[0]  # few distinct rows span few axes
    return fitted | {"axes": np.ascontiguousarray(svd.components_[is_real].T, np.float32)}


def reduced(matrix: Any, fitted: Mapping[str, np.ndarray], is_text: bool) -> np.ndarray:
    return _weighted(matrix, fitted, is_text).astype(np.float32) @ fitted["axes"]


def _weighted(matrix: Any, fitted: Mapping[str, np.ndarray], is_text: bool) -> Any:
    """[rows, kept]. For text it is TF-IDF: (1 + log count) × weight, in rows of length 1."""
    kept = fitted["kept"]
    places = kept.searchsorted(matrix.indices).clip(max=len(kept) - 1).astype(matrix.indices.dtype)
    values = fitted["weights"][places] * (1 + np.log(matrix.data) if is_text else matrix.data)
    values[kept[places] != matrix.indices] = 0
    weighted = sparse.csr_array((values, places, matrix.indptr.copy()), (matrix.shape[0], len(kept)))
    weighted.eliminate_zeros()
    return normalize(weighted, copy=False) if is_text else weighted
