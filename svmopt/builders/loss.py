"""The loss and its conjugate as cones, with no rounding of the exponent."""

from __future__ import annotations

from fractions import Fraction
from typing import Literal, TypeAlias

import cvxpy as cp
import numpy as np

from svmopt.data.arrays import Floats

Cones: TypeAlias = Literal["quadratic", "second-order", "power"]

# cvxpy keeps 1/p to denominators up to this. The conjugate exponent has p's numerator.
_LARGEST_TERM = 1024


def as_fraction(p: float) -> Fraction | None:
    """Return p as a fraction that cvxpy represents exactly, or None if it would round.

    >>> as_fraction(1.01), as_fraction(3.141592653589793)
    (Fraction(101, 100), None)
    """
    fraction = Fraction(p).limit_denominator(_LARGEST_TERM)
    return fraction if float(fraction) == p and fraction.numerator <= _LARGEST_TERM else None


def cones_for(p: float) -> Cones:
    """Return the simplest kind of program that states ``xi**p`` and its conjugate exactly."""
    if p in (1, 2):
        return "quadratic"
    return "second-order" if as_fraction(p) else "power"


def value(xi: cp.Expression, C: cp.Parameter, s: Floats, p: float, cones: Cones) -> cp.Expression:
    """Return the loss ``C sum s xi**p`` as a cvxpy expression.

    `s` holds the sample weights, and `cones` names the kind of cone that states the power.
    """
    return C * (cp.Constant(s, name="s") @ _power(xi, p, cones))


def conjugate(
    alpha: cp.Expression, root: cp.Expression, s: Floats, p: float, cones: Cones
) -> cp.Expression:
    """Return the conjugate of the loss for p > 1, summed over the rows, as a cvxpy expression.

    It is ``(p - 1) sum (alpha / (p (C s)**(1/p)))**q``, and `root` is ``C**(-1/p)``. With C inside
    the power, no coefficient overflows as p nears 1 and q grows without bound. Rows of zero or
    infinite weight add nothing.
    """
    exact = as_fraction(p) or p
    scale = cp.Constant(np.where(s > 0, s, np.inf) ** (-1 / p) / p, name="s^(-1/p)/p")
    ratio = root * cp.multiply(scale, alpha)
    return (p - 1) * cp.sum(_power(ratio, float(exact / (exact - 1)), cones))


def root_of(C: cp.Parameter, p: float) -> cp.Parameter:
    """Return a cvxpy parameter whose value is always ``C**(-1/p)``, or 0 while C is 0."""

    def value() -> float:
        """Return ``C**(-1/p)`` at the present value of C."""
        return float(C.value) ** (-1 / p) if C.value else 0.0

    return cp.CallbackParam(value, nonneg=True, name="C^(-1/p)")


def zero_if_no_cost(alpha: cp.Expression, C: cp.Parameter) -> cp.Constraint:
    """Return a constraint that forces alpha to 0 while C is 0, and otherwise does nothing."""
    is_zero = cp.CallbackParam(lambda: float(C.value == 0), nonneg=True, name="[C = 0]")
    return is_zero * cp.sum(alpha) <= 1 - is_zero


def _power(x: cp.Expression, exponent: float, cones: Cones) -> cp.Expression:
    """Return ``x**exponent``, elementwise, for an x that is constrained to be non-negative."""
    if cones == "quadratic":
        return x if exponent == 1 else cp.square(x)
    # Without pos, a solver's -1e-12 under a fractional power makes problem.value NaN.
    return cp.power(cp.pos(x), exponent, approx=cones == "second-order")
