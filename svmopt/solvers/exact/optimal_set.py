"""Whether an exact optimum is unique: the interval of optimal b, and a second optimal alpha.

Every optimal (w, b) is complementary to every optimal alpha. So one alpha determines all the
optimal b, and one (w, b) all the optimal alpha.
"""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from svmopt.data.rationals import Rationals
from svmopt.problems.rational import RationalForm
from svmopt.solvers.exact.active_set import ActiveSet, IntegerQP


def intercepts(
    form: RationalForm, alpha: Rationals, products: Rationals, sides: list[int]
) -> tuple[Fraction, Fraction]:
    """Return the least and the greatest optimal intercept b of an SVM, given an optimal alpha.

    `products` holds each sample's ``y x @ w``. `sides` is -1 where alpha is 0, +1 where it is at
    its upper bound, and 0 between.
    """
    if not form.has_intercept:
        return Fraction(0), Fraction(0)
    # The b at which each row's margin is 1.
    breakpoints = form.y * (products.denominator - products.numerators)
    if 0 not in sides:
        is_lower_bound = form.y * sides < 0
        low, high = breakpoints[is_lower_bound].max(), breakpoints[~is_lower_bound].min()
        return Fraction(low, products.denominator), Fraction(high, products.denominator)
    r = sides.index(0)
    b = Fraction(breakpoints[r], products.denominator)
    if form.costs and form.p == 2:  # the margin is 1 - alpha / 2c
        c, c_unit = form.costs
        b -= form.y[r] * Fraction(alpha.numerators[r] * c_unit, 2 * c[r] * alpha.denominator)
    return b, b


def other_optimum(optimum: ActiveSet) -> Rationals | None:
    """Return a second minimiser of a solved quadratic program, or None if the first is unique.

    A second one differs by a d with ``Q d = 0`` and ``e @ d = 0``, for the Hessian Q and the
    equality's coefficients e. d moves only variables of zero gradient, and those at a bound only
    inwards. The free variables are independent, so some at a bound must move. Such a d is found as
    an unbounded ray of the program that rewards those moves.
    """
    program = optimum.program
    rows = np.flatnonzero(optimum.g == 0).tolist()
    sides = [optimum.side(i) for i in rows]
    if not any(sides):
        return None
    lower = [0 if side == -1 else None for side in sides]
    upper = [0 if side == 1 else None for side in sides]
    Q = program.Q[np.ix_(rows, rows)]
    h = -np.array(sides, object)
    free = [i for i, side in enumerate(sides) if not side]
    moves = IntegerQP(Q, h, program.e[rows], lower, upper)
    ray = ActiveSet(moves, Rationals(0 * h, 1), free).minimise()
    if ray is None:
        return None
    # A variable is at least 1 / unit from any bound that it is not at, and none moves further.
    length = abs(ray).max()
    x = optimum.x * length
    x[rows] += ray
    return Rationals(x, optimum.unit * length)
