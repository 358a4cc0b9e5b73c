"""Products with chosen rows of a dense or sparse X, on all cores and without copying the rows."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from svmopt import _core
from svmopt._core.rows import FlatMatrix
from svmopt._core.threads import parallel_map, slices
from svmopt.data.arrays import Floats, Indices, Matrix, take_rows

_PIECE = 2**19  # the entries of X that justify a thread: about a third of a millisecond
_GRAM_PIECE = 6e7  # the BLAS operations that justify a thread
_MANY_PIECES = 8  # for long work; each costs a copy of the result
_LARGE_GRAM = 1000  # the order beyond which such copies take too much memory
_SPARSE_COST = 30  # the cost of an operation on sparse rows, relative to one in BLAS
# Sparse data this full is faster as a dense array, which is made only up to this size (32 MB).
_DENSE_SHARE = 0.25
_DENSE_ENTRIES = 2**22
# Dense data this empty, as one-hot columns are, is faster in sparse form if it has so many entries.
_SPARSE_SHARE = 0.15
_MANY_ENTRIES = 2**16
_SAMPLED_ROWS = 64


class DesignMatrix:
    """The matrix ``A = [X[index], border]``: m chosen rows of X, and k columns for the intercepts.

    Attributes
    ----------
    length : float
        The mean number of entries stored in a row of X.
    cost : float
        The cost of one multiplication in a product of rows with rows, relative to dense BLAS.
    loops : _core.RowProducts
        The same matrix, for the compiled loops.
    """

    def __init__(
        self, X: Matrix, index: Indices, border: Floats, flat: FlatMatrix | None = None
    ) -> None:
        self.X = X
        self._flat = flat or flat_rows(X)
        self.index = np.ascontiguousarray(index, np.intp)
        self.border = np.ascontiguousarray(border, float)
        self.length = max(self._flat.values.size / max(X.shape[0], 1), 1)
        self.cost = 1 if self._flat.columns is None else _SPARSE_COST
        if len(index) * self.length < _PIECE:
            self.loops = _core.RowProducts(self._flat, self.index, self.border)
        else:
            self.loops = _ThreadedProducts(
                self._flat, self.index, self.border, self.length, self.cost
            )

    @staticmethod
    def of(X: Matrix) -> DesignMatrix:
        """Return the design matrix of all the rows of X, with no columns for intercepts."""
        n = X.shape[0]
        return DesignMatrix(densified(X), np.arange(n), np.zeros((n, 0)))

    def take(self, rows: Indices) -> DesignMatrix:
        """Return the design matrix of only these rows, without copying the data X."""
        return DesignMatrix(self.X, self.index[rows], self.border[rows], self._flat)

    def samples(self, rows: Indices) -> Matrix:
        """Return a copy of these rows of the design matrix, without the intercept columns."""
        return self.X[self.index[rows]]

    def times(self, v: Floats) -> Floats:
        """Return ``A @ v`` for this design matrix A, whose last columns are the intercepts'."""
        out = np.empty(len(self.index))
        self.loops.multiply(v, out, 0)
        return out

    def combine(self, rows: Indices, v: Floats) -> Floats:
        """Return ``v @ A[rows]``, a weighted sum of rows of this design matrix A."""
        out = np.empty(self.X.shape[1] + self.border.shape[1])
        self.loops.combine(rows, v, out)
        return out


class _ThreadedProducts(_core.RowProducts):
    """Products with a design matrix ``A = [X[index], border]``, split among threads if large.

    `border` holds the columns for the intercepts.
    """

    def __init__(
        self, X: FlatMatrix, index: Indices, border: Floats, length: float, cost: float
    ) -> None:
        super().__init__(X, index, border)
        self.length = length
        self.cost = cost

    def multiply(self, v: Floats, out: Floats, start: int) -> None:
        """Fill `out` with the entries of ``A @ v`` from `start` on, for the design matrix A."""
        multiply = super().multiply
        pieces = _pieces(len(out), self.length / _PIECE)
        parallel_map(lambda at: multiply(v, out[at], start + at.start), pieces)

    def combine(self, rows: Indices, v: Floats, out: Floats) -> None:
        """Set ``out = v @ A[rows]``, a weighted sum of rows of the design matrix A."""
        combine = super().combine
        pieces = _pieces(len(rows), self.length / _PIECE)
        jobs = [(rows[at], v[at], np.empty(len(out))) for at in pieces]
        parallel_map(lambda job: combine(*job), jobs)
        np.sum([job[2] for job in jobs], axis=0, out=np.asarray(out))

    def add_gram(self, rows: Indices, weights: Floats, gram: Floats) -> None:
        """Add ``A[rows].T @ diag(weights) @ A[rows]`` to the upper triangle of `gram`.

        A is the design matrix: the samples, with a column for each intercept.
        """
        add_gram = super().add_gram
        gram = np.asarray(gram)
        work_per_row = self.length**2 * self.cost
        most = _MANY_PIECES if len(gram) <= _LARGE_GRAM else 2
        first, *rest = _pieces(len(rows), work_per_row / _GRAM_PIECE, most)
        jobs = [(rows[at], weights[at], np.zeros_like(gram)) for at in rest]
        parallel_map(lambda job: add_gram(*job), [(rows[first], weights[first], gram), *jobs])
        for job in jobs:
            gram += job[2]


def _pieces(m: int, work_per_row: float, most: int = _MANY_PIECES) -> list[slice]:
    """Split m rows into 1, 2 or `most` slices for threads, by the amount of work.

    `work_per_row` is in units of the least work that justifies a thread.
    """
    work = m * work_per_row
    if work < 1:
        count = 1
    elif work < 2 * _MANY_PIECES:
        count = 2
    else:
        count = most
    return slices(m, -(-m // count)) or [slice(0, 0)]


def flat_rows(X: Matrix, dtype: DTypeLike = np.float64) -> FlatMatrix:
    """Return X for the compiled loops: row offsets, column indices, flat values and width.

    A dense X has None for the column indices. The values are not copied if that can be avoided.
    """
    n, d = X.shape
    if not sparse.issparse(X):
        return FlatMatrix(d * np.arange(n + 1), None, np.ascontiguousarray(X, dtype).ravel(), d)
    if d > np.iinfo(np.int32).max:
        raise ValueError(f"X has {d:,} columns, and the limit is 2**31 - 1. Drop the empty ones.")
    columns = np.ascontiguousarray(X.indices, np.int32)
    values = np.ascontiguousarray(X.data, dtype)
    return FlatMatrix(np.ascontiguousarray(X.indptr, np.intp), columns, values, d)


def first_duplicates(X: Matrix, tags: Floats) -> Indices:
    """Return, for each row of X, the index of the first row with equal entries and an equal tag.

    `tags` holds a number for each row, such as its label.
    """
    return _core.first_duplicates(flat_rows(X), np.ascontiguousarray(tags, float))


def columns_in_use(X: Matrix, *others: Matrix) -> Indices | slice:
    """Return the indices of the columns in which X or one of the `others` has an entry.

    The `others` are matrices or vectors as wide as X. The result is a full slice unless X is sparse
    and has more columns than rows, most of them empty. If all are empty, the first is kept.
    """
    n, d = X.shape
    if not (sparse.issparse(X) and d > n):
        return slice(None)
    is_used = np.zeros(d, bool)
    is_used[X.tocsr().indices] = True
    for other in others:
        is_used[other.nonzero()[-1]] = True
    columns = np.flatnonzero(is_used) if is_used.any() else np.zeros(1, np.intp)
    return columns if len(columns) < d / 2 else slice(None)


def take_columns(X: Matrix, columns: Indices | slice) -> Matrix:
    """Return the columns of X that `columns_in_use` chose. For a full slice, that is X itself."""
    return X if isinstance(columns, slice) else X[:, columns]


def used_columns(X: Matrix) -> tuple[Matrix, Indices | slice]:
    """Return X without its empty columns if they are many, and the indices of the columns kept."""
    columns = columns_in_use(X)
    return take_columns(X, columns), columns


def on_all_columns(w: Floats, columns: Indices | slice, d: int) -> Floats:
    """Return the vector of d weights that is w on `columns`, and 0 elsewhere."""
    whole = np.zeros(d)
    whole[columns] = w
    return whole


def used_rows(X: Matrix, index: Indices) -> tuple[Matrix, Indices]:
    """Return the distinct rows of X that `index` refers to, and `index` renumbered for them."""
    is_used = np.zeros(X.shape[0], bool)
    is_used[index] = True
    return take_rows(X, np.flatnonzero(is_used)), (np.cumsum(is_used) - 1)[index]


def densified(X: Matrix) -> Matrix:
    """Return X as a dense array if it is sparse, small and fairly full, and otherwise unchanged."""
    entries = X.shape[0] * X.shape[1]
    is_faster_dense = sparse.issparse(X) and entries <= min(_DENSE_ENTRIES, X.nnz / _DENSE_SHARE)
    return X.toarray() if is_faster_dense else X


def sparsified(X: Matrix) -> Matrix:
    """Return X as a sparse matrix if it is dense, large and mostly 0, and otherwise as it is."""
    if sparse.issparse(X) or X.size < _MANY_ENTRIES:
        return X
    if np.mean(X[:: 1 + len(X) // _SAMPLED_ROWS] != 0) > _SPARSE_SHARE:
        return X
    places, (n, d) = np.flatnonzero(X != 0), X.shape  # a few times quicker than SciPy's own way
    starts = places.searchsorted(d * np.arange(n + 1))
    return sparse.csr_array((X.ravel()[places], places % d, starts), shape=X.shape)
