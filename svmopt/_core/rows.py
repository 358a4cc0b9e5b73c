"""Products with chosen rows of a dense or sparse matrix."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmopt._core.aliases import Floats, Indices, Reals


class FlatMatrix(NamedTuple):
    """A dense or CSR matrix as flat arrays: row i is ``values[bounds[i]:bounds[i + 1]]``."""

    bounds: Indices
    columns: NDArray[np.int32] | None  # None if the matrix is dense
    values: Reals
    width: int

    def matrix(self) -> Reals | sparse.csr_array:
        """Return the matrix as an ndarray or a CSR array that shares this data."""
        shape = len(self.bounds) - 1, self.width
        if self.columns is None:
            return self.values.reshape(shape)
        return sparse.csr_array((self.values, self.columns, self.bounds), shape)


class RowProducts:
    """Products with the matrix ``A = [X[index], border]``: chosen rows of X, and extra columns."""

    def __init__(self, X: FlatMatrix, index: Indices, border: Floats) -> None:
        self.d = X.width
        parts = [X.matrix()[index], border]
        self.A = np.hstack(parts) if X.columns is None else sparse.hstack(parts, "csr")

    def multiply(self, v: Floats, out: Floats, start: int) -> None:
        """Fill `out` with the entries of ``A @ v`` from `start` on."""
        A = self.A[start : start + len(out)] if len(out) < self.A.shape[0] else self.A
        out[:] = A @ v

    def combine(self, rows: Indices, v: Floats, out: Floats) -> None:
        """Set ``out = v @ A[rows]``."""
        out[:] = v @ self.A[rows]

    def add_gram(self, rows: Indices, weights: Floats, gram: Floats) -> None:
        """Add ``A[rows].T @ diag(weights) @ A[rows]`` to `gram`. Read only its upper triangle."""
        product = (self.A[rows].T * weights) @ self.A[rows]
        gram += product.toarray() if sparse.issparse(product) else product

    def exact_residual(self, target: Floats, v: Floats) -> Floats:
        """Return ``target - v @ A``, as if computed in twice the precision."""
        A = sparse.csc_array(self.A[v != 0])
        terms = [x * z for x in _halves(A.data) for z in _halves(-v[v != 0][A.indices])]
        columns = np.split(np.transpose(terms), A.indptr[1:-1])
        return np.array([math.fsum([t, *x.flat]) for t, x in zip(target, columns, strict=True)])


def first_duplicates(X: FlatMatrix, tags: Floats) -> Indices:
    """Return, for each row, the number of the first row with the same entries and the same tag."""
    first: dict[Hashable, int] = {}

    def key(i: int) -> Hashable:
        """Return a value that is equal for two rows if their entries and tags are equal."""
        row = slice(X.bounds[i], X.bounds[i + 1])
        columns = None if X.columns is None else X.columns[row].tobytes()
        return tags[i], columns, (X.values[row] + 0.0).tobytes()

    return np.array([first.setdefault(key(i), i) for i in range(len(tags))], np.intp)


def _halves(x: Floats) -> tuple[Floats, Floats]:
    """Split x into two parts of 26 bits, whose products are exact."""
    high = (2**27 + 1) * x - ((2**27 + 1) * x - x)
    return high, x - high
