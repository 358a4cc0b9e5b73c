"""The dual of an SVM in rational numbers, scaled to an integer program, and its starting point."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from svmopt.data.arrays import Floats
from svmopt.data.rationals import Integers, Rationals
from svmopt.problems.rational import RationalForm
from svmopt.solvers.exact.active_set import ActiveSet, IntegerQP
from svmopt.solvers.exact.equations import independent_columns

_AT_BOUND = Fraction(1, 10**9)  # a guess this near its cost, in proportion, is meant to equal it
_GUESS_BITS = 64  # the bits that are kept of the largest entry of a guess


class IntegerDual:
    """The dual of an SVM with rational data, scaled to a quadratic program with integer data.

    `program` is that `IntegerQP`. Its variables x give ``alpha = unit * weights * x``, where the
    fraction `unit` and the integers `weights` are chosen to clear the denominators.
    """

    def __init__(self, form: RationalForm) -> None:
        A, scale = form.A
        m = len(form)
        self.weights = np.ones(m, object)
        upper = [None] * m
        if form.costs is None:
            Q = A
            h = self.weights
            self.unit = Fraction(scale)
        else:
            common = math.gcd(*form.costs.numerators)
            c = form.costs.numerators // common
            C = Fraction(common, form.costs.denominator)
            top, bottom = (C / scale).as_integer_ratio()
            if form.p == 1:
                Q = A
                h = bottom * self.weights
                self.unit = C / top
                upper = list(top * c)
            else:  # x is 2 xi, since alpha itself would bring every cost into one denominator
                Q = 2 * top * np.outer(c, c) * A + np.diag(bottom * c)
                h = 2 * bottom * c
                self.unit = C
                self.weights = c
        e = form.y * self.weights * int(form.has_intercept)
        self.program = IntegerQP(Q, h, e, [0] * m, list(upper))

    def alpha(self, x: Integers, unit: int) -> Rationals:
        """Return the dual multipliers alpha at the program's point ``x / unit``."""
        top, bottom = (self.unit / unit).as_integer_ratio()
        return Rationals(top * self.weights * x, bottom)

    def start(self, guess: Floats) -> ActiveSet:
        """Return an active-set solver that starts at a feasible point near a float guess at alpha.

        Any guess is accepted, even one that is infeasible or not finite.
        """
        Q = self.program.Q
        e = self.program.e
        upper = self.program.upper
        guess = np.where(np.isfinite(guess) & (guess > 0), guess, 0)
        x = _rounded_to_grid(
            [Fraction(a) / (self.unit * s) for a, s in zip(guess, self.weights, strict=True)]
        )
        for i, bound in enumerate(upper):
            if bound is not None and x[i] > bound * (1 - _AT_BOUND):
                x[i] = Fraction(bound)
        excess = e @ np.array(x, object)
        for i in sorted(range(len(x)), key=lambda i: x[i] == upper[i]):  # those at a bound go last
            if excess * e[i] > 0:
                cut = min(x[i], excess / e[i])
                x[i] = x[i] - cut
                excess = excess - cut * e[i]
        free = [i for i, value in enumerate(x) if value not in (0, upper[i])]
        # The equations of some variables are independent if this part of the matrix is definite.
        columns = independent_columns(Q[np.ix_(free, free)] + np.outer(e[free], e[free]))
        return ActiveSet(self.program, Rationals.of(x), [free[j] for j in columns])


def _rounded_to_grid(x: list[Fraction]) -> list[Fraction]:
    """Round fractions to multiples of one power of two, keeping 64 bits of the largest."""
    top, bottom = max(x).as_integer_ratio()
    grid = Fraction(2) ** (top.bit_length() - bottom.bit_length() - _GUESS_BITS)
    return [round(value / grid) * grid for value in x]
