"""Products with chosen rows of a dense or sparse X, on all cores and without copying the rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from svmopt import _core
from svmopt._core.rows import FlatMatrix
from svmopt._core.threads import parallel_map, slices
from svmopt.data.arrays import Floats, Indices, Matrix, take_rows

_PIECE = 2**19  # the entries of X, about a third of a millisecond, that are worth a thread
_GRAM_PIECE = 6e7  # the same in operations of BLAS
_MANY_PIECES = 8  # for long work; each costs a copy of the result
_LARGE_GRAM = 1000  # the order beyond which such copies take too much memory
_SPARSE_COST = 30  # of an operation on sparse rows, against one inside BLAS
# Sparse data this full is faster as a dense array, which is made only up to this size (32 MB).
_DENSE_SHARE, _DENSE_ENTRIES = 0.25, 2**22
# Dense data this empty, as one-hot columns are, is faster in sparse form if it has so many entries.
_SPARSE_SHARE, _MANY_ENTRIES, _SAMPLED_ROWS = 0.15, 2**16, 64


class DesignMatrix:
    """The matrix ``A = [X[index], border]``, of shape (m, d + k).

    Attributes
    ----------
    length : float
        The mean number of entries stored in a row of X.
    cost : float
        That of one multiplication in a product of rows with rows, where BLAS's is 1.
    loops : _core.RowProducts
        The same matrix for the compiled loops.
    """

    def __init__(
        self, X: Matrix, index: Indices, border: Floats, flat: FlatMatrix | None = None
    ) -> None:
        self.X, self._flat = X, flat or flat_rows(X)
        self.index = np.ascontiguousarray(index, np.intp)
        self.border = np.ascontiguousarray(border, float)
        self.length = max(self._flat.values.size / max(X.shape[0], 1), 1)
        self.cost = 1 if self._flat.columns is None else _SPARSE_COST
        if len(index) * self.length < _PIECE:
            self.loops = _core.RowProducts(self._flat, self.index, self.border)
        else:
            self.loops = _Threaded(self._flat, self.index, self.border, self.length, self.cost)

    def take(self, rows: Indices) -> DesignMatrix:
        """Return ``A[rows]``, which shares X."""
        return DesignMatrix(self.X, self.index[rows], self.border[rows], self._flat)

    def samples(self, rows: Indices) -> Matrix:
        """Return a copy of these rows, without their border."""
        return self.X[self.index[rows]]

    def times(self, v: Floats) -> Floats:
        """Return ``A @ v``."""
        self.loops.multiply(v, out := np.empty(len(self.index)), 0)
        return out

    def combine(self, rows: Indices, v: Floats) -> Floats:
        """Return ``v @ A[rows]``."""
        self.loops.combine(rows, v, out := np.empty(self.X.shape[1] + self.border.shape[1]))
        return out


class _Threaded(_core.RowProducts):
    """The same products, cut into pieces for threads where they are long enough."""

    def __init__(
        self, X: FlatMatrix, index: Indices, border: Floats, length: float, cost: float
    ) -> None:
        super().__init__(X, index, border)
        self.length, self.cost = length, cost

    def multiply(self, v: Floats, out: Floats, start: int) -> None:
        multiply, pieces = super().multiply, _pieces(len(out), self.length / _PIECE)
        parallel_map(lambda at: multiply(v, out[at], start + at.start), pieces)

    def combine(self, rows: Indices, v: Floats, out: Floats) -> None:
        combine, pieces = super().combine, _pieces(len(rows), self.length / _PIECE)
        jobs = [(rows[at], v[at], np.empty(len(out))) for at in pieces]
        parallel_map(lambda job: combine(*job), jobs)
        np.sum([job[2] for job in jobs], axis=0, out=np.asarray(out))

    def add_gram(self, rows: Indices, weights: Floats, gram: Floats) -> None:
        add_gram, gram, worth = super().add_gram, np.asarray(gram), self.length**2 * self.cost
        most = _MANY_PIECES if len(gram) <= _LARGE_GRAM else 2
        first, *rest = _pieces(len(rows), worth / _GRAM_PIECE, most)
        jobs = [(rows[at], weights[at], np.zeros_like(gram)) for at in rest]
        parallel_map(lambda job: add_gram(*job), [(rows[first], weights[first], gram), *jobs])
        for job in jobs:
            gram += job[2]


def _pieces(m: int, worth: float, most: int = _MANY_PIECES) -> list[slice]:
    """Cut m rows, each of which is `worth` this share of a thread, into 1, 2 or `most` pieces."""
    count = 1 if m * worth < 1 else 2 if m * worth < 2 * _MANY_PIECES else most
    return slices(m, -(-m // count)) or [slice(0, 0)]


def flat_rows(X: Matrix, dtype: Any = np.float64) -> FlatMatrix:
    """Return X as the compiled loops read it, copying only what is laid out otherwise."""
    n, d = X.shape
    if not sparse.issparse(X):
        return FlatMatrix(d * np.arange(n + 1), None, np.ascontiguousarray(X, dtype).ravel(), d)
    if d > np.iinfo(np.int32).max:
        raise ValueError(f"X has {d:,} columns, and the limit is 2**31 - 1. Drop the empty ones.")
    columns, values = np.ascontiguousarray(X.indices, np.int32), np.ascontiguousarray(X.data, dtype)
    return FlatMatrix(np.ascontiguousarray(X.indptr, np.intp), columns, values, d)


def first_duplicates(X: Matrix, tags: Floats) -> Indices:
    """Return, for each row, the number of the first row with the same entries and the same tag."""
    return _core.first_duplicates(flat_rows(X), np.ascontiguousarray(tags, float))


def used_columns(X: Matrix) -> tuple[Matrix, Indices | slice]:
    """Return a wide sparse X without its empty columns, if those are most; and the columns kept."""
    n, d = X.shape
    if sparse.issparse(X) and d > n:
        is_used = np.zeros(d, bool)
        is_used[X.indices] = is_used[0] = True
        if len(columns := np.flatnonzero(is_used)) < d / 2:
            indices = np.cumsum(is_used, dtype=X.indices.dtype)[X.indices] - 1
            return sparse.csr_array((X.data, indices, X.indptr), (n, len(columns))), columns
    return X, slice(None)


def used_rows(X: Matrix, index: Indices) -> tuple[Matrix, Indices]:
    """Return the rows of X that `index` names, once each, and their new numbers."""
    is_used = np.zeros(X.shape[0], bool)
    is_used[index] = True
    return take_rows(X, np.flatnonzero(is_used)), (np.cumsum(is_used) - 1)[index]


def densified(X: Matrix) -> Matrix:
    """Return X as a dense array if it is sparse, small and full, and otherwise as it is."""
    entries = X.shape[0] * X.shape[1]
    is_worth_it = sparse.issparse(X) and entries <= min(_DENSE_ENTRIES, X.nnz / _DENSE_SHARE)
    return X.toarray() if is_worth_it else X


def sparsified(X: Matrix) -> Matrix:
    """Return X as a sparse matrix if it is dense, large and mostly 0, and otherwise as it is."""
    if sparse.issparse(X) or X.size < _MANY_ENTRIES:
        return X
    if np.mean(X[:: 1 + len(X) // _SAMPLED_ROWS] != 0) > _SPARSE_SHARE:
        return X
    places, (n, d) = np.flatnonzero(X != 0), X.shape  # a few times quicker than SciPy's own way
    starts = places.searchsorted(d * np.arange(n + 1))
    return sparse.csr_array((X.ravel()[places], places % d, starts), shape=X.shape)
