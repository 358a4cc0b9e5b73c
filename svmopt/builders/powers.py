"""Real powers as cones, with no rounding of the exponent."""

from __future__ import annotations

from fractions import Fraction
from typing import Literal, TypeAlias

import cvxpy as cp

Cones: TypeAlias = Literal["quadratic", "second-order", "power"]


def as_fraction(p: float) -> Fraction | None:
    """Return p as a fraction that cvxpy represents exactly, or None if it would round.

    >>> as_fraction(1.01), as_fraction(3.141592653589793)
    (Fraction(101, 100), None)
    """
    # cvxpy keeps 1/p to denominators up to 1024. The conjugate exponent has p's numerator.
    fraction = Fraction(p).limit_denominator(1024)
    return fraction if float(fraction) == p and fraction.numerator <= 1024 else None


def cones_for(p: float) -> Cones:
    """Return the simplest kind of program that states ``xi**p`` and its conjugate exactly."""
    if p in (1, 2):
        return "quadratic"
    return "second-order" if as_fraction(p) else "power"


def power(x: cp.Expression, exponent: float, cones: Cones) -> cp.Expression:
    """Return ``x**exponent``, elementwise, for an x that is constrained to be non-negative."""
    if cones == "quadratic":
        return x if exponent == 1 else cp.square(x)
    # Without pos, a solver's -1e-12 under a fractional power makes problem.value NaN.
    return cp.power(cp.pos(x), exponent, approx=cones == "second-order")
