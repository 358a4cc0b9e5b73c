"""Directed rounding: upper and lower bounds on the exact value of a float64 computation.

Every allowance for rounding in a proof comes from `UNIT` and `TINY`, through these functions. They
take scalars or arrays, and turn NaN into the trivial bound.
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

#: A float or an array of floats. NumPy's annotations cannot say that a result has the same kind.
Numbers: TypeAlias = Any

#: The unit roundoff: the most that one operation is off by, relative to its result.
UNIT = 2.0**-53
#: The least normal number. It is twice what 2**52 operations can lose to underflow.
TINY = 2.0**-1022
#: `exp` and `pow` are assumed to be off by no more than this many roundings.
LIBRARY_ROUNDINGS = 16


def up(x: Numbers) -> Numbers:
    """Return an upper bound on the exact result of the one operation that gave x."""
    return np.fmin(x + (abs(x) * (2 * UNIT) + TINY), math.inf)


def down(x: Numbers) -> Numbers:
    """Return a lower bound on the exact result of the one operation that gave x."""
    return np.fmax(x - (abs(x) * (2 * UNIT) + TINY), -math.inf)


def gamma(roundings: int) -> float:
    """Return an upper bound on the relative error ``k u / (1 - k u)`` of k roundings."""
    return 1.01 * roundings * UNIT if roundings <= 2**45 else math.inf


def above(x: Numbers, roundings: int) -> Numbers:
    """Return an upper bound on a sum of non-negative products that was computed as x.

    No term may have been rounded more than `roundings` times, nor scaled up after it could
    underflow. The order of summation is free.
    """
    return np.fmin(x * (1 + gamma(roundings + 4)) + TINY, math.inf)


def below(x: Numbers, roundings: int) -> Numbers:
    """Return a lower bound, at least 0, on a sum of non-negative products computed as x.

    No term may have been rounded more than `roundings` times.
    """
    return np.where(x < math.inf, np.fmax(x * (1 - gamma(roundings + 4)) - TINY, 0.0), 0.0)


def root_above(x: Numbers) -> Numbers:
    """Return an upper bound on the square root of any number from 0 to x."""
    return up(np.sqrt(np.maximum(x, 0.0)))


def power_above(base: Numbers, exponent: float) -> Numbers:
    """Return an upper bound on ``base**exponent``, for base >= 0 and exponent > 0.

    The exponent may have been rounded twice, as ``1 / (p - 1)`` is.
    """
    exponents = np.where(base > 1, above(exponent, 2), below(exponent, 2))
    return above(base**exponents, LIBRARY_ROUNDINGS)


def power_below(base: Numbers, exponent: float) -> Numbers:
    """Return a lower bound on ``base**exponent``, for base >= 0 and exponent > 0.

    The exponent may have been rounded twice, as ``1 / (p - 1)`` is.
    """
    exponents = np.where(base > 1, below(exponent, 2), above(exponent, 2))
    return below(base**exponents, LIBRARY_ROUNDINGS)
