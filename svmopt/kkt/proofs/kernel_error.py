"""Kernel matrices with a bound on their error, for each way that `gram` evaluates them.

One model covers them all. With K the computed matrix and k the exact kernel,

    |K[i, j] - k(x_i, z_j)| <= |K[i, j]| (relative_i + relative_j) + absolute_i absolute_j.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from svmopt._core.threads import slices
from svmopt.data.arrays import Floats, Matrix, dense, squared_norms
from svmopt.data.gram import KernelMatrix
from svmopt.data.kernels import RBF, Kernel, Polynomial
from svmopt.kkt.proofs.balls import Ball, max_row_terms
from svmopt.kkt.proofs.rounding import LIBRARY_ROUNDINGS, above, gamma, power_above, root_above

# Past this exponent a Gaussian is negligible, and so is any value computed for it, 0 included.
_FAR = 64
_ROOT_OF_NEGLIGIBLE = 2.0**-45  # its square exceeds exp(1 - _FAR)
# Up to twice this, an error e in an exponent changes the exponential by less than 1.01 e.
_SMALL = 2.0**-8
_BAND_ENTRIES = 2**20


class _Errors(NamedTuple):
    """The relative and absolute error terms of each row, or each column, of a kernel matrix."""

    relative: Floats
    absolute: Floats


def has_no_formula(kernel: Kernel) -> bool:
    """Return whether the kernel is precomputed or a user's function, with no known formula.

    A proof takes the values of such a kernel as exact, and assumes that they are positive
    semidefinite.
    """
    return not isinstance(kernel, RBF | Polynomial | None)


def kernel_block(kernel: Kernel, X: Matrix, Z: Matrix) -> Ball:
    """Return a ball around the exact kernel matrix ``k(X, Z)``, for support vectors Z."""
    matrix = KernelMatrix(kernel, Z)
    K = matrix.block(X)
    left, right = _errors(matrix, X)
    relative = left.relative[:, None] + right.relative
    return Ball(K, above(abs(K) * relative + np.outer(left.absolute, right.absolute), 3))


def kernel_product(kernel: Kernel, X: Matrix, Z: Matrix, V: Ball) -> Ball:
    """Return a ball around ``k(X, Z) @ V``, for V of shape (len(Z), k), computed tile by tile."""
    n, (m, k) = X.shape[0], V.middle.shape
    if m == 0:
        return Ball(np.zeros((n, k)))
    matrix = KernelMatrix(kernel, Z)
    left, right = _errors(matrix, X)
    # A term is rounded within its panel, and then once for each panel that is added.
    depth = max(panel.stop - panel.start for panel in matrix.panels) + len(matrix.panels)
    size = V.size
    error = above(V.radius_after(depth) + right.relative[:, None] * size, 2)
    # An exact zero adds no error. Its allowance for underflow would make slow, subnormal products.
    is_zero = (V.middle == 0) & (V.radius == 0)
    columns = np.hstack([np.where(is_zero, 0.0, part) for part in (V.middle, size, error)])
    sums = np.zeros((n, 3 * k))

    def add(rows: slice, panel: slice, tile: Floats) -> None:
        """Add one tile's products with V, and with V's sizes and errors, to `sums`."""
        with np.errstate(all="ignore"):  # each thread has its own setting
            if isinstance(kernel, RBF):  # no entry is negative, so one product serves
                sums[rows] += tile @ columns[panel]
            else:
                sums[rows, :k] += tile @ columns[panel, :k]
                sums[rows, k:] += np.abs(tile, out=tile) @ columns[panel, k:]

    matrix.visit(X, add)
    sizes, errors = np.hsplit(above(sums[:, k:], depth), 2)
    absolute = np.outer(left.absolute, above(right.absolute @ size, m))
    return Ball(sums[:, :k], above(errors + left.relative[:, None] * sizes + absolute, 3))


def squared_lengths(X: Matrix) -> Floats:
    """Return an upper bound on each row's squared length, if its entries were rounded once."""
    return above(squared_norms(X), max_row_terms(X) + 2)


def polynomial_lengths(kernel: Polynomial, X: Matrix) -> Floats:
    """Return an upper bound on ``sqrt(k(x, x))`` for each row."""
    # The floor makes what x @ z can lose to underflow count as one more rounding.
    norms = np.maximum(squared_lengths(X), 2.0**-960)
    return power_above(above(kernel.gamma * norms + kernel.coef0, 2), kernel.degree / 2)


def _errors(matrix: KernelMatrix, X: Matrix) -> tuple[_Errors, _Errors]:
    """Return bounds on the rounding of a kernel matrix: terms for its rows X, and its columns.

    Entry (i, j) is off by at most ``|K_ij| (relative_i + relative_j) + absolute_i absolute_j``.
    """
    kernel = matrix.kernel
    Z = matrix.Z

    def side(points: Matrix) -> _Errors:
        """Return the error terms of these points, which are the matrix's rows or its columns."""
        zeros = np.zeros(points.shape[0])
        if not isinstance(kernel, RBF | Polynomial):
            return _Errors(zeros, zeros)  # it `has_no_formula`
        terms = X.shape[1]
        if matrix.centre is None:
            terms = min(terms, max_row_terms(X) + max_row_terms(Z))
        if isinstance(kernel, RBF):
            relative = _gaussian_error(matrix, kernel, points, terms)
            return _Errors(relative, zeros + _ROOT_OF_NEGLIGIBLE)
        # By Cauchy-Schwarz, the terms of k(x, z) sum to at most |x| |z| in absolute value.
        share = root_above(gamma(kernel.degree * (terms + 5)))
        # The constant's square covers underflow in the repeated squaring.
        return _Errors(zeros, above(share * polynomial_lengths(kernel, points) + 2.0**-500, 2))

    return side(X), side(Z)


def _gaussian_error(matrix: KernelMatrix, kernel: RBF, points: Matrix, terms: int) -> Floats:
    """Return each point's term in the bound on the relative error of computed RBF values.

    The bound for a value is the sum of its two points' terms. `terms` is the most summands in a
    squared distance. The bound does not cover values that are negligibly small.
    """
    if matrix.by_differences:
        # The exponent has a small relative error, which the two sides share.
        distance = np.full(points.shape[0], (_FAR / 2 + 1) / kernel.gamma)
        exponent_error = kernel.gamma * above(gamma(terms + 4) * distance, 2)
    else:
        # |x|² + |z|² - 2 x @ z is off by a few roundings of (|x| + |z|)² <= 2 |x|² + 2 |z|².
        norms = _centred_norms(points, matrix.centre)
        exponent_error = kernel.gamma * above(2 * gamma(terms + 6) * norms, 1)
    error = above(1.01 * exponent_error + gamma(LIBRARY_ROUNDINGS), 5)
    return np.where(error <= _SMALL, error, math.inf)


def _centred_norms(X: Matrix, centre: Floats | None) -> Floats:
    """Return an upper bound on each row's squared distance from `centre`, or from the origin.

    It works on bands of rows, since centring makes sparse rows dense.
    """
    if centre is None:
        return squared_lengths(X)
    norms = np.empty(X.shape[0])
    for band in slices(X.shape[0], _BAND_ENTRIES // X.shape[1]):
        norms[band] = squared_lengths(dense(X[band]) - centre)
    return norms
