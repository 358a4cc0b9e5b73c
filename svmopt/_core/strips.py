"""Kernel values between sparse rows X and points Z, which are stored densely in narrow strips.

A strip is a block of 32 or 64 points, stored feature by feature. The work is proportional to the
non-zeros of X, and a product with the kernel matrix is taken without storing the matrix.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmopt._core.aliases import Floats, Indices, Reals
from svmopt._core.rows import FlatMatrix
from svmopt._core.tiles import gaussian, polynomial

#: The width of a strip: 32 points in double precision, or 64 in single.
STRIP_BYTES = 256


class Formula(NamedTuple):
    """The kernel ``(gamma x @ z + coef0)**degree``, or for degree 0 ``exp(-gamma |x - z|²)``."""

    gamma: float
    coef0: float
    degree: int


class SparseRows(NamedTuple):
    """Points as the rows of a sparse matrix, with ``|x|² / 2`` for each."""

    flat: FlatMatrix
    half_norms: Reals


class Strips(NamedTuple):
    """Points and their kernel. Feature k of point j is ``values[j // width, k, j % width]``.

    `half_norms` holds ``|z|² / 2`` for each point. Both arrays are padded to whole strips.
    """

    values: Reals
    half_norms: Reals
    formula: Formula


class RowSource(NamedTuple):
    """The data from which SMO computes rows of a kernel matrix as it needs them.

    The training points are ``X[rows]``, and Z holds the same points as strips. Row i of the matrix
    has the kernel values between ``X[rows[i]]`` and every point of Z.
    """

    X: SparseRows
    rows: Indices
    Z: Strips


def nonzero_entries(X: Floats, centre: Floats) -> tuple[Indices, NDArray[np.int32], Floats, Floats]:
    """Return the row offsets, columns and values of ``X - centre`` as a CSR matrix.

    The last result is the squared norm of each of its rows.
    """
    with np.errstate(all="ignore"):
        shifted = X - centre
        norms = np.einsum("ij,ij->i", shifted, shifted)
    rows = sparse.csr_array(shifted)
    return rows.indptr.astype(np.intp), rows.indices.astype(np.int32), rows.data, norms


def fill_strips(X: FlatMatrix, rows: Indices, strips: Reals) -> None:
    """Write ``X[rows]`` to the zeros `strips`, in the layout of `Strips`."""
    strip, place = np.divmod(np.arange(len(rows)), strips.shape[2])
    strips[strip, :, place] = sparse.csr_array(X.matrix())[rows].toarray()


def kernel_rows(
    X: SparseRows,
    rows: Indices,
    Z: Strips,
    columns: slice,
    store: Reals,
    slots: Indices,
    start: int = 0,
    v: Floats | None = None,
    sums: Floats | None = None,
) -> None:
    """Compute ``K = k(X[rows], Z[columns])``, to store its rows, to combine them, or both.

    Row i of K goes to ``store[slots[i]]`` from the column `start` on, unless that slot is negative.
    If v is given, ``v @ K`` is added to `sums`.
    """
    K = _kernel_matrix(X, rows, Z, columns)
    store[slots[slots >= 0], start : start + K.shape[1]] = K[slots >= 0]
    if v is not None and sums is not None:
        sums += v @ K


@np.errstate(all="ignore")
def kernel_times(X: SparseRows, rows: Indices, Z: Strips, u: Floats, sums: Floats) -> None:
    """Add ``k(X[rows], Z) @ u`` to `sums`, in double precision."""
    sums += _kernel_matrix(X, rows, Z, slice(0, len(u))) @ u


def _kernel_matrix(X: SparseRows, rows: Indices, Z: Strips, columns: slice) -> Reals:
    """Return ``k(X[rows], Z[columns])``."""
    strip, place = np.divmod(np.arange(columns.start, columns.stop), Z.values.shape[2])
    K = X.flat.matrix()[rows] @ Z.values[strip, :, place].T
    gamma, coef0, degree = Z.formula
    if degree:
        polynomial(K, gamma, coef0, degree)
    else:
        gaussian(K, X.half_norms[rows], Z.half_norms[columns], 2 * gamma)
    return K
