"""The data matrix, dense or sparse, and the few operations in which the two differ."""

from __future__ import annotations

import functools
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmopt._core.aliases import Floats as Floats
from svmopt._core.aliases import Indices as Indices
from svmopt._core.aliases import Mask as Mask
from svmopt._core.threads import slices

#: A C-ordered float64 ndarray, or a canonical float64 csr_array. SciPy has no annotations, so a
#: type checker could not narrow a union of the two by ``sparse.issparse``.
Matrix: TypeAlias = Any

EPSILON = float(np.finfo(np.float64).eps)

_BLOCK = 2**16  # entries of a temporary array, so that a dozen of them fit in the cache

_T = TypeVar("_T")


def frozen(value: _T) -> _T:
    """Make an array or a CSR matrix read-only and return it. Other values are returned as is."""
    parts: Any = value
    if isinstance(value, np.ndarray):
        value.setflags(write=False)
    elif hasattr(value, "indptr"):  # much faster than sparse.issparse, and this is called often
        for part in (parts.data, parts.indices, parts.indptr):
            part.setflags(write=False)
    return value


class cached_property(functools.cached_property[_T]):
    """`functools.cached_property` without the lock that Python 3.11 shares among all instances.

    That lock makes threads wait for each other's values, and can deadlock a forked child.
    """

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        return instance.__dict__.setdefault(self.attrname, self.func(instance))


class Immutable:
    """A base class whose attributes and arrays are read-only, also after copying or pickling."""

    def _fill(self, **attributes: object) -> None:
        """Set attributes during construction, and make their arrays read-only."""
        self.__dict__.update({name: frozen(value) for name, value in attributes.items()})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._fill(**state)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable: make a new one to set {name}.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable: {name} cannot be deleted.")


def blocks(n: int) -> list[slice]:
    """Return slices that split a vector of length n into blocks that fit in the cache."""
    return slices(n, _BLOCK)


def in_blocks(formula: Callable[[slice], _T], n: int) -> _T:
    """Evaluate an elementwise formula on n rows, one block of rows at a time, to save memory.

    `formula` takes a slice of the rows and returns a vector or a tuple of vectors. The result
    equals ``formula(slice(n))``.
    """
    if n <= _BLOCK:
        return formula(slice(n))
    wholes: Any = ()
    for at in blocks(n):
        found = formula(at)
        parts: Any = found if isinstance(found, tuple) else (found,)
        if not wholes:
            wholes = tuple(np.empty(n, part.dtype) for part in parts)
        for whole, part in zip(wholes, parts, strict=True):
            whole[at] = part
    return wholes if isinstance(found, tuple) else wholes[0]


def dense(X: Matrix) -> Floats:
    """Return X as an ndarray, without a copy if it is one."""
    return X.toarray() if sparse.issparse(X) else X


def are_equal(X: Matrix, Z: Matrix) -> bool:
    """Return whether two arrays of one shape hold the same numbers, however each is stored."""
    if sparse.issparse(X) != sparse.issparse(Z):
        X = sparse.csr_array(X)
        Z = sparse.csr_array(Z)
    if X is not Z and X.dtype == object:  # its items may be arrays themselves
        return all(map(np.array_equal, X.flat, Z.flat))
    return X is Z or not (X != Z).sum()


def take_rows(X: Matrix, rows: Indices) -> Matrix:
    """Return ``X[rows]`` for increasing `rows`, without a copy if they are all the rows."""
    return X if len(rows) == X.shape[0] else X[rows]


def scale_rows(X: Matrix, factors: Floats) -> Matrix:
    """Return ``diag(factors) @ X``."""
    if not sparse.issparse(X):
        return X * factors[:, None]
    data = X.data * np.repeat(factors, np.diff(X.indptr))
    return sparse.csr_array((data, X.indices.copy(), X.indptr.copy()), shape=X.shape)


def squared_norms(X: Matrix) -> Floats:
    """Return the squared length of each row, shape (n,)."""
    if not sparse.issparse(X):
        return np.einsum("ij,ij->i", X, X)
    squares = sparse.csr_array((np.square(X.data), X.indices, X.indptr), shape=X.shape)
    return squares @ np.ones(X.shape[1], dtype=X.dtype)


def column_range(X: Matrix) -> tuple[Floats, Floats]:
    """Return the least and the greatest entry of each column, each of shape (d,)."""
    return dense(X.min(axis=0)).ravel(), dense(X.max(axis=0)).ravel()


def distant_centre(X: Matrix, rows: Indices) -> Floats:
    """Return the midpoint of each column of ``X[rows]`` that is far from zero, and 0 for the rest.

    A column is far from zero if its values exceed sixteen times its range. Subtracting the midpoint
    from such a column is exact (Sterbenz's lemma), and cannot fill in a sparse matrix, since the
    column has no zeros.
    """
    centre = np.zeros(X.shape[1])
    # A few rows rule out nearly every column, so most data is never scanned.
    columns = np.flatnonzero(dense(X[rows[:1]]))
    sample = dense(X[rows[:: 1 + len(rows) // 32]][:, columns])
    columns = columns[distant_centre_of_ranges(*column_range(sample)) != 0]
    if columns.size:
        centre[columns] = distant_centre_of_ranges(*column_range(take_rows(X[:, columns], rows)))
    return centre


def distant_centre_of_ranges(low: Floats, high: Floats) -> Floats:
    """Return the midpoint of each range [low, high] that is far from zero, and 0 for the rest.

    A range is far from zero if both its ends exceed sixteen times its width in absolute value.
    """
    is_far = 16 * (high - low) < np.minimum(abs(low), abs(high))
    return np.where(is_far, low + (high - low) / 2, 0)


def shifted(X: Matrix, centre: Floats) -> Matrix:
    """Return X with `centre` subtracted from each row; X itself if `centre` is zero."""
    if not centre.any():
        return X
    if not sparse.issparse(X):
        return X - centre
    return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])


def shifted_to_first(X: Matrix) -> Matrix:
    """Return a dense X with its first row subtracted from every row. A sparse X is unchanged."""
    return X if sparse.issparse(X) else X - X[0]


def without_empty_columns(X: Matrix) -> Matrix:
    """Return a sparse X without the columns that store no entry. A dense X is unchanged."""
    return X[:, np.union1d(X.indices, [0])] if sparse.issparse(X) else X


def stacked(X: Matrix, Z: Matrix) -> Matrix:
    """Return the rows of X followed by the rows of Z.

    The result is dense if X is dense, unless Z is sparse and has more rows than X.
    """
    if sparse.issparse(X) or (sparse.issparse(Z) and Z.shape[0] > len(X)):
        return sparse.vstack([sparse.csr_array(X), sparse.csr_array(Z)], format="csr")
    return np.vstack([X, dense(Z)])


def score_at(point: Floats, w: Floats | NDArray[np.object_], b: float) -> float:
    """Return ``w @ point + b`` with a single rounding, however much the terms cancel."""
    terms = (Fraction(w[j]) * Fraction(point[j]) for j in np.flatnonzero(point))
    return float(sum(terms, Fraction(b)))


def power_of_two(value: Any) -> Any:
    """Return the power of two nearest to a positive number or to each entry, and 1 for zero."""
    return np.exp2(np.round(np.log2(np.where(value > 0, value, 1.0))))
