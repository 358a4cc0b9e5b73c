"""Linear equations in integers, solved exactly by FLINT."""

from __future__ import annotations

import flint
import numpy as np

from svmopt.data.rationals import Integers, Rationals

#: The modulus of `independent_columns`.
PRIME = 2_097_143


def solve(A: Integers, b: Integers) -> Rationals:
    """Return the exact solution of ``A @ x = b``. A must not be singular.

    >>> solve(np.array([[2, 1], [1, 3]], object), np.array([1, 0], object)).fractions()
    (Fraction(3, 5), Fraction(-1, 5))
    """
    x = flint.fmpz_mat(A.tolist()).solve(flint.fmpz_mat(b[:, None].tolist()))
    numerators, denominator = x.numer_denom()
    return Rationals(np.array([int(k) for k in numerators.entries()], object), int(denominator))


def independent_columns(A: Integers) -> list[int]:
    """Return the indices of linearly independent columns of A, nearly always as many as its rank.

    The elimination runs modulo a prime, which is fast. It can miss an independent column, and
    never returns a dependent one.
    """
    echelon, rank = flint.nmod_mat((A % PRIME).tolist(), PRIME).rref()
    return [row.index(1) for row in echelon.tolist()[:rank]]  # each row's first non-zero is 1
