"""Kernel matrices by the compiled loops on strips, for points with few non-zeros each.

A strip is a block of 32 or 64 points, stored feature by feature.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from svmopt import _core
from svmopt._core.aliases import Reals
from svmopt._core.rows import FlatMatrix
from svmopt._core.strips import STRIP_BYTES, Formula, RowSource, SparseRows, Strips
from svmopt._core.threads import parallel_map, slices
from svmopt.data.arrays import Floats, Indices, Matrix, squared_norms
from svmopt.data.kernels import RBF, Polynomial
from svmopt.data.rows import flat_rows

_CACHE_LINE = 64  # bytes
_WIDEST_STRIP = STRIP_BYTES // 4  # points
_LEAST_SHARED = 2**17  # the kernel values that are worth a second thread
_MOST_IN_A_CALL = 2**22  # kernel values, since a compiled call cannot be interrupted


def sparse_rows(X: Matrix, centre: Floats | None = None) -> SparseRows:
    """Return the non-zero entries of ``X - centre``. A sparse X takes no centre."""
    if sparse.issparse(X):
        with np.errstate(over="ignore"):
            return SparseRows(flat_rows(X), squared_norms(X) / 2)
    width = X.shape[1]
    centre = np.zeros(width) if centre is None else np.ascontiguousarray(centre, float)
    bounds, columns, values, norms = _core.nonzero_entries(np.ascontiguousarray(X, float), centre)
    return SparseRows(FlatMatrix(bounds, columns, values, width), norms / 2)


class StripMatrix:
    """The kernel matrix between any `SparseRows` X and the fixed points ``Z[points]``.

    X must be of the same type as Z, which `in_precision` sets.
    """

    def __init__(self, kernel: RBF | Polynomial | None, Z: SparseRows, points: Indices) -> None:
        self.dtype = Z.half_norms.dtype
        self.count = len(points)
        width = STRIP_BYTES // self.dtype.itemsize
        strips = math.ceil(self.count / width)
        values = _aligned_zeros((strips, Z.flat.width, width), self.dtype)
        _core.fill_strips(Z.flat, points, values)
        half_norms = np.zeros(strips * width, self.dtype)
        half_norms[: self.count] = Z.half_norms[points]
        self._strips = Strips(values, half_norms, _formula(kernel))
        #: The kernel matrix of the fixed points with themselves, for the compiled SMO.
        self.source = RowSource(Z, points, self._strips)

    def tile(self, X: SparseRows, rows: slice, columns: slice) -> Floats:
        """Return the kernel values between a range of rows and a range of the fixed points."""
        index = np.arange(rows.start, rows.stop)
        tile = np.empty((len(index), columns.stop - columns.start), self.dtype)
        _core.kernel_rows(X, index, self._strips, columns, tile, index - rows.start)
        return tile

    def fill(self, X: SparseRows, rows: Indices, out: Reals) -> None:
        """Set `out` to the kernel values of ``X[rows]``."""
        slots = np.arange(len(rows))
        columns = slice(0, self.count)

        def fill_part(part: slice) -> None:
            """Compute this part of the rows."""
            _core.kernel_rows(X, rows[part], self._strips, columns, out, slots[part])

        parallel_map(fill_part, _parts(len(rows), self.count))

    def times(self, X: SparseRows, u: Floats, out: Floats) -> None:
        """Add the product of X's kernel matrix with the vector u to `out`."""
        rows = np.arange(len(out))

        def add_part(part: slice) -> None:
            """Add the product for this part of the rows."""
            _core.kernel_times(X, rows[part], self._strips, u, out[part])

        parallel_map(add_part, _parts(len(rows), self.count))

    def combine(
        self, X: SparseRows, rows: Indices, v: Floats, store: Reals, slots: Indices
    ) -> Floats:
        """Return ``v @ K`` for the kernel matrix K of ``X[rows]``, and copy K's rows to `store`.

        Row i goes to ``store[slots[i]]``, unless that slot is negative.
        """
        total = np.zeros(self.count)

        def add_part(part: slice) -> None:
            """Compute the columns of this part of the strips."""
            start = part.start * _WIDEST_STRIP
            columns = slice(start, min(part.stop * _WIDEST_STRIP, self.count))
            _core.kernel_rows(
                X, rows, self._strips, columns, store, slots, start, v, total[columns]
            )

        strips = math.ceil(self.count / _WIDEST_STRIP)
        parallel_map(add_part, _parts(strips, _WIDEST_STRIP * len(rows)))
        return total


def in_precision(X: SparseRows, dtype: DTypeLike) -> SparseRows:
    """Return the rows X with their numbers in this floating-point type."""
    if X.half_norms.dtype == dtype:
        return X
    with np.errstate(over="ignore"):
        flat = X.flat._replace(values=X.flat.values.astype(dtype))
        return SparseRows(flat, X.half_norms.astype(dtype))


def _formula(kernel: RBF | Polynomial | None) -> Formula:
    """Return a kernel as the compiled loops take it."""
    if isinstance(kernel, RBF):
        return Formula(kernel.gamma, 0.0, 0)
    if isinstance(kernel, Polynomial):
        return Formula(kernel.gamma, kernel.coef0, kernel.degree)
    return Formula(1.0, 0.0, 1)


def _parts(count: int, values_each: int) -> list[slice]:
    """Cut `count` items, of so many kernel values each, into parts for the threads."""
    values = count * values_each
    if values < _LEAST_SHARED:
        return [slice(0, count)]
    parts = 2 * math.ceil(values / (2 * _MOST_IN_A_CALL))  # an even number shares well
    return slices(count, math.ceil(count / parts))


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> Reals:
    """Return an array of zeros that starts at a cache line, so that it is read at full speed."""
    size = math.prod(shape)
    room = np.zeros(size + _CACHE_LINE // dtype.itemsize, dtype)
    start = -room.ctypes.data % _CACHE_LINE // dtype.itemsize
    return room[start : start + size].reshape(shape)
