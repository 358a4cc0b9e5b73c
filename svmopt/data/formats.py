"""Whether the entries of a kernel matrix were rounded to float32 or to six decimal digits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg

from svmopt.data.arrays import Floats, Mask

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


class Format(NamedTuple):
    """A floating-point format that is coarser than float64."""

    base: int
    digits: int  # the significant digits that it holds
    short_digits: int  # a value that needs no more digits than this is taken as exact
    error: float  # the typical relative error of a value that was rounded to it

    def holds(self, values: Floats, digits: int) -> Mask:
        """Return whether each value has at most this many significant digits in `base`."""
        if self.base == 2:
            return np.ldexp(np.frexp(values)[0], digits) % 1 == 0
        return np.array([float(f"{value:.{digits}g}") for value in values]) == values

    def looks_rounded(self, values: Floats) -> Mask:
        """Return whether each value needs the last digits, and is not a whole number that fits."""
        is_whole = (values % 1 == 0) & (abs(values) < self.base**self.digits)
        return ~(is_whole | self.holds(values, self.short_digits))


_FORMATS = (
    Format(base=10, digits=6, short_digits=4, error=1e-6),
    Format(base=2, digits=24, short_digits=16, error=2.0**-25),
)


def apparent_format(K: Floats) -> Format | None:
    """Return the format that holds all sampled entries of K, if most of them look rounded to it."""
    values = np.unique(_submatrix(K, _SAMPLED))
    for format in _FORMATS:
        if format.holds(values, format.digits).all() and format.looks_rounded(values).mean() > 0.5:
            return format
    return None


def is_exactly_singular(K: Floats, format: Format, *, is_centred: bool) -> bool:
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


def _cancels_exactly(K: Floats, v: Floats, format: Format) -> bool:
    """Return whether ``v @ K @ v`` is far closer to 0 than rounded entries would leave it."""
    rows = np.flatnonzero(v)
    entries = K[np.ix_(rows, rows)].ravel()
    terms = np.outer(v[rows], v[rows]).ravel() * entries
    is_long = format.looks_rounded(entries)
    # Entries with the same digits have the same relative error, which cancels as their terms do.
    # So a repeated row, or one that is another times a power of the base, is no evidence.
    digits = np.emath.logn(format.base, abs(entries[is_long])).round(_SAME_DIGITS) % 1
    groups = np.unique(digits.round(_SAME_DIGITS), return_inverse=True)[1]
    exposed = linalg.norm(np.bincount(groups, terms[is_long]))
    residual = abs(terms.sum()) + np.spacing(abs(terms).max())
    return bool(residual < _COINCIDENCE * format.error * exposed)
