"""A kernel matrix as users bring it: rounded, or semidefinite only where ``sum(v) = 0``."""

from __future__ import annotations

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from scipy import linalg

from svmopt._core.threads import slices
from svmopt.data.arrays import EPSILON, Floats
from svmopt.data.formats import apparent_format, is_exactly_singular

#: What a kernel that was computed in double precision can lose, relative to its entries.
DOUBLE_ERROR = 2.0**-38
# What the coarsest format that is taken loses: six significant digits, as printed by %g.
_SIX_DIGITS = 5e-6
# Errors of size e move an eigenvalue by about 2 e sqrt(n), and by more where entries repeat.
_REPETITION = 8
_BAND = 256  # rows to compare at a time, so that no second matrix is formed


class Semidefinite(NamedTuple):
    """A matrix ``K[i, j] - centre[i] - centre[j]``, semidefinite once `ridge` is on its diagonal.

    Where ``sum(v) = 0`` the centre drops out of ``v @ K @ v``, and shifts all of ``K @ v`` alike.
    So it changes nothing but the intercept. The ridge is the evidence of rounding, and is 0 if the
    matrix is semidefinite to double precision. `rounding` is what the digits of its entries show.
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
    if skew := first_skew(K):
        i, j = skew
        raise ValueError(
            f"The precomputed kernel is not symmetric: X[{i}, {j}] is {K[i, j]:.9g} and "
            f"X[{j}, {i}] is {K[j, i]:.9g}. If that is only noise, pass (X + X.T) / 2."
        )
    K = K / 2
    K += K.T
    return K


def first_skew(K: Floats, error: float = _SIX_DIGITS) -> tuple[int, int] | None:
    """Return a place where K and its transpose differ by more than a relative `error` explains."""
    size = np.sqrt(np.maximum(K.max(axis=1), -K.min(axis=1)))
    for rows in slices(len(K), _BAND):
        skew = abs(K[rows] - K[:, rows].T) > 4 * error * np.outer(size[rows], size)
        if skew.any():
            return tuple(np.argwhere(skew)[0] + (rows.start, 0))
    return None


def semidefinite(K: Floats, name: str = "The precomputed kernel") -> Semidefinite:
    """Return a symmetric K as it is, or else centred, with the least ridge that it needs."""
    n, largest = len(K), max(K.max(), -K.min())
    floor = math.sqrt(n) * EPSILON * largest or 1.0
    rounded_to = apparent_format(K)
    error = rounded_to.error if rounded_to else 0.0

    def is_enough(matrix: Floats, ridge: Floats) -> bool:
        trial = matrix.copy()
        trial.flat[:: n + 1] += ridge + floor
        return not linalg.lapack.dpotrf(trial.T, overwrite_a=True, clean=False)[1]

    def without_ridge(found: Semidefinite) -> Semidefinite:
        is_centred = found.matrix is not K
        is_exact = rounded_to and is_exactly_singular(K, rounded_to, is_centred=is_centred)
        rounding = np.zeros(n) if is_exact else found.rounding
        return found._replace(ridge=np.zeros(n), rounding=rounding)

    # An entry's natural size is sqrt(K_ii K_jj). Centring mixes the errors of all the entries.
    sizes = abs(K.diagonal())
    plain = Semidefinite(K, np.zeros(n), sizes, error * sizes)
    exact = DOUBLE_ERROR * math.sqrt(n)
    if is_enough(K, exact * plain.ridge):
        return without_ridge(plain)
    centre = K.mean(axis=0) - K.mean() / 2
    sizes = np.full(n, largest)
    centred = Semidefinite(K - np.add.outer(centre, centre), centre, sizes, error * sizes)
    if is_enough(centred.matrix, exact * largest + np.zeros(n)):
        return without_ridge(centred)

    coarsest = _SIX_DIGITS * min(n, _REPETITION * math.sqrt(n))
    levels = coarsest / 2.0 ** np.arange(math.log2(coarsest / exact))[::-1]
    for matrix, centre, sizes, rounding in (plain, centred):
        if is_enough(matrix, coarsest * sizes):
            k = bisect_left(levels[:-1], True, key=lambda level: is_enough(matrix, level * sizes))
            return Semidefinite(matrix, centre, levels[k] * sizes, rounding)
    raise _indefinite(K, name)


def _indefinite(K: Floats, name: str) -> ValueError:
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
