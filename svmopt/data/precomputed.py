"""Checks of a precomputed kernel matrix: symmetric, positive semidefinite, and how it was rounded.

A matrix is accepted if it is semidefinite up to rounding, at least on vectors with ``sum(v) = 0``.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from scipy import linalg

from svmopt._core.threads import slices
from svmopt.data.arrays import EPSILON, Floats, Mask

#: The relative error that a kernel computed in double precision may have.
DOUBLE_ERROR = 2.0**-38
# The relative error of the coarsest accepted format: six significant digits, as printed by %g.
_SIX_DIGITS = 5e-6
# Errors of size e move an eigenvalue by about 2 e sqrt(n), and by more where entries repeat.
_REPETITION = 8
_BAND = 256  # rows to compare at a time, so that no second matrix is formed


class Semidefinite(NamedTuple):
    """A user's kernel matrix K, with the corrections that make it positive semidefinite.

    Attributes
    ----------
    matrix : ndarray, shape (n, n)
        ``K[i, j] - centre[i] - centre[j]``.
    centre : ndarray, shape (n,)
        Where ``sum(v) = 0`` it drops out of ``v @ K @ v`` and shifts all of ``K @ v`` alike, so it
        changes only the intercept.
    ridge : ndarray, shape (n,)
        What must be added to the diagonal of `matrix` to make it semidefinite. It is 0 if that
        holds to double precision.
    rounding : ndarray, shape (n,)
        The rounding error of each row's entries, estimated from their number of digits.
    """

    matrix: Floats
    centre: Floats
    ridge: Floats
    rounding: Floats


def require_square(K: Floats) -> None:
    """Raise ValueError unless K has a column for each of its rows."""
    if K.shape[0] != K.shape[1]:
        raise ValueError(
            f"A precomputed kernel must be square, k(x_i, x_j) for all pairs of rows, but X has "
            f"shape {K.shape}. If X holds features, choose another kernel."
        )


def symmetrised(K: Floats) -> Floats:
    """Return K made exactly symmetric, if it is square and symmetric up to rounding."""
    require_square(K)
    asymmetry = first_asymmetry(K)
    if asymmetry:
        i, j = asymmetry
        raise ValueError(
            f"The precomputed kernel is not symmetric: X[{i}, {j}] is {K[i, j]:.9g} and "
            f"X[{j}, {i}] is {K[j, i]:.9g}. If that is only noise, pass (X + X.T) / 2."
        )
    result = np.empty(K.shape)
    for rows in slices(len(K), _BAND):
        result[rows] = K[rows] / 2 + K[:, rows].T / 2
    return result


def first_asymmetry(K: Floats, error: float = _SIX_DIGITS) -> tuple[int, int] | None:
    """Return the first (i, j) where K and its transpose differ beyond rounding, or None.

    `error` is the relative rounding error that the entries may have.
    """
    size = np.sqrt(np.maximum(K.max(axis=1), -K.min(axis=1)))
    for rows in slices(len(K), _BAND):
        asymmetry = abs(K[rows] - K[:, rows].T) > 4 * error * np.outer(size[rows], size)
        if asymmetry.any():
            return tuple(np.argwhere(asymmetry)[0] + (rows.start, 0))
    return None


def semidefinite(K: Floats, name: str = "The precomputed kernel") -> Semidefinite:
    """Return a symmetric K with the centring and the least ridge that make it semidefinite.

    Raises ValueError, which calls the matrix `name`, if K is more indefinite than rounding to six
    digits can explain.
    """
    n = len(K)
    largest = max(K.max(), -K.min())
    floor = math.sqrt(n) * EPSILON * largest or 1.0
    rounded_to = apparent_format(K)
    error = rounded_to.error if rounded_to else 0.0

    def is_definite(matrix: Floats, ridge: Floats) -> bool:
        """Return whether Cholesky succeeds on the matrix with `ridge` added to its diagonal."""
        trial = matrix.copy()
        trial.flat[:: n + 1] += ridge + floor
        return not linalg.lapack.dpotrf(trial.T, overwrite_a=True, clean=False)[1]

    def without_ridge(found: Semidefinite) -> Semidefinite:
        """Return the result with no ridge, and no rounding error if the entries are exact."""
        is_centred = found.matrix is not K
        is_exact = rounded_to and is_exactly_singular(K, rounded_to, is_centred=is_centred)
        rounding = np.zeros(n) if is_exact else found.rounding
        return found._replace(ridge=np.zeros(n), rounding=rounding)

    # An entry's natural size is sqrt(K_ii K_jj). Centring mixes the errors of all the entries.
    sizes = abs(K.diagonal())
    plain = Semidefinite(K, np.zeros(n), sizes, error * sizes)
    exact = DOUBLE_ERROR * math.sqrt(n)
    if is_definite(K, exact * plain.ridge):
        return without_ridge(plain)
    centre = K.mean(axis=0) - K.mean() / 2
    sizes = np.full(n, largest)
    centred = Semidefinite(K - np.add.outer(centre, centre), centre, sizes, error * sizes)
    if is_definite(centred.matrix, exact * largest + np.zeros(n)):
        return without_ridge(centred)

    coarsest = _SIX_DIGITS * min(n, _REPETITION * math.sqrt(n))
    levels = coarsest / 2.0 ** np.arange(math.log2(coarsest / exact))[::-1]
    for matrix, centre, sizes, rounding in (plain, centred):
        if is_definite(matrix, coarsest * sizes):
            k = bisect_left(levels[:-1], True, key=lambda level: is_definite(matrix, level * sizes))
            return Semidefinite(matrix, centre, levels[k] * sizes, rounding)
    raise _indefinite_error(K, name)


def _indefinite_error(K: Floats, name: str) -> ValueError:
    """Return the error for an indefinite kernel matrix, with its least eigenvalue and advice."""
    least = linalg.eigvalsh(K, subset_by_index=[0, 0])[0]
    # No shift of the diagonal is offered: it would be another problem, with other predictions.
    way_out = (
        "It looks like a matrix of distances D: pass -D, or exp(-gamma * D)."
        if K.min() >= 0 and not K.diagonal().any()
        else "Check the kernel, and keep at least six digits of its values."
    )
    return ValueError(
        f"{name} is indefinite, not positive semidefinite: it has the eigenvalue "
        f"{least:.6g}, which neither rounding nor centring explains, so the problem is not convex. "
        + way_out
    )


# The digits are read from this many rows and columns, and at most this many rows are tried as
# combinations of the others.
_SAMPLED = 16
# Linear dependence is looked for among this many rows.
_MOST_FACTORED = 256
# A Cholesky pivot below this share of its diagonal entry is zero to double precision.
_ZERO_PIVOT = 2.0**-40
# Rounding errors cancel to this share of their typical size with about this probability.
_COINCIDENCE = 2.0**-16
# Entries whose logarithms agree to this many places, up to a whole number, may round alike.
_SAME_DIGITS = 3


class NumberFormat(NamedTuple):
    """A floating-point format that is coarser than float64."""

    base: int
    digits: int  # the significant digits that it holds
    short_digits: int  # a value that needs no more digits than this is taken as exact
    error: float  # the typical relative error of a value that was rounded to it

    def holds(self, values: Floats, digits: int) -> Mask:
        """Return whether each value has at most `digits` significant digits in this base."""
        if self.base == 2:
            return np.ldexp(np.frexp(values)[0], digits) % 1 == 0
        return np.array([float(f"{value:.{digits}g}") for value in values]) == values

    def looks_rounded(self, values: Floats) -> Mask:
        """Return whether each value seems rounded to this format: it uses the last digits.

        A whole number that the format holds exactly does not count.
        """
        is_whole = (values % 1 == 0) & (abs(values) < self.base**self.digits)
        return ~(is_whole | self.holds(values, self.short_digits))


_FORMATS = (
    NumberFormat(base=10, digits=6, short_digits=4, error=1e-6),
    NumberFormat(base=2, digits=24, short_digits=16, error=2.0**-25),
)


def apparent_format(K: Floats) -> NumberFormat | None:
    """Return the format, float32 or six decimal digits, that K seems rounded to, or None."""
    values = np.unique(_submatrix(K, _SAMPLED))
    for format in _FORMATS:
        if format.holds(values, format.digits).all() and format.looks_rounded(values).mean() > 0.5:
            return format
    return None


def is_exactly_singular(K: Floats, format: NumberFormat, *, is_centred: bool) -> bool:
    """Return whether K has a null vector that rounding to `format` would have destroyed.

    Rounding a singular matrix moves ``v @ K @ v`` away from 0 by about the error of its terms. If
    the sum is still 0 to double precision, the entries are exact and only happen to fit the format.
    K must be semidefinite; if `is_centred`, only on the vectors with ``sum(v) = 0``.
    """
    K = _submatrix(K, _MOST_FACTORED)
    # The columns of `basis` span the vectors on which K is semidefinite.
    basis = np.eye(len(K))
    if is_centred:
        basis = basis[:, 1:] - basis[:, :1]
    null_vectors = basis @ _null_vectors(basis.T @ K @ basis)
    return any(_cancels_exactly(K, v, format) for v in null_vectors.T)


def _submatrix(K: Floats, size: int) -> Floats:
    """Return the principal submatrix on at most `size` evenly spaced rows."""
    rows = np.linspace(0, len(K) - 1, min(size, len(K))).astype(np.intp)
    return K[np.ix_(rows, rows)]


def _null_vectors(K: Floats) -> Floats:
    """Return some null vectors of a semidefinite K as columns, by pivoted Cholesky."""
    size = np.sqrt(np.where(K.diagonal() > 0, K.diagonal(), 1))
    L, pivots, rank, _ = linalg.lapack.dpstrf(K / size / size[:, None], tol=_ZERO_PIVOT, lower=True)
    dependent = np.arange(rank, len(K))[:: 1 + (len(K) - rank) // _SAMPLED]
    vectors = np.eye(len(K))[:, dependent]
    vectors[:rank] = -linalg.solve_triangular(L[:rank, :rank].T, L[dependent, :rank].T)
    return vectors[np.argsort(pivots)] / size[:, None]


def _cancels_exactly(K: Floats, v: Floats, format: NumberFormat) -> bool:
    """Return whether ``v @ K @ v`` is far closer to 0 than rounding K to `format` would leave it.

    If so, v is a null vector of K, and K's entries are taken to be exact.
    """
    rows = np.flatnonzero(v)
    entries = K[np.ix_(rows, rows)].ravel()
    terms = np.outer(v[rows], v[rows]).ravel() * entries
    is_long = format.looks_rounded(entries)
    # Entries with the same digits have the same relative error, which cancels as their terms do.
    # So a repeated row, or one that is another times a power of the base, is no evidence.
    digits = np.emath.logn(format.base, abs(entries[is_long])).round(_SAME_DIGITS) % 1
    groups = np.unique(digits.round(_SAME_DIGITS), return_inverse=True)[1]
    rounding_scale = linalg.norm(np.bincount(groups, terms[is_long]))
    residual = abs(terms.sum()) + np.spacing(abs(terms).max())
    return bool(residual < _COINCIDENCE * format.error * rounding_scale)
