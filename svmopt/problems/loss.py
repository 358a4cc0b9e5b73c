"""The loss ``c * xi**p`` on each row's slack, with its derivative and its conjugate.

A row of infinite cost is a constraint. It adds nothing to the objective or to the conjugate, its
alpha has no bound, and whoever reads the loss judges its slack apart.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from svmopt.data.arrays import EPSILON, Floats, Immutable, Indices, Mask, cached_property, frozen
from svmopt.problems.roots import zero_of


class Loss(Immutable, ABC):
    """The loss of m rows at the costs ``c = C * weights``. Every array has shape (m,).

    A weight of 0 removes its row and an infinite one makes it a constraint, whatever C is.
    """

    #: Whether alpha is a function of the slack. If not, a row on the margin leaves it open.
    is_smooth: ClassVar[bool]
    C: float
    weights: Floats
    p: float
    costs: Floats

    def __init__(self, C: float, weights: Floats, p: float) -> None:
        if 0 < C < math.inf:
            costs = C * weights
        else:
            costs = np.where((weights > 0) & (weights < math.inf), C, weights)
        self._fill(C=C, weights=weights, p=p, costs=costs)

    @cached_property
    def weighted_rows(self) -> Indices:
        """The indices of the rows whose weight is positive."""
        return frozen(np.flatnonzero(self.weights != 0))

    @cached_property
    def hard(self) -> Indices:
        """The indices of the hard rows: those of infinite cost, which may have no slack."""
        return frozen(np.flatnonzero(self.costs == math.inf))

    @cached_property
    def finite_costs(self) -> Floats:
        """The cost of each row, with 0 in the place of an infinite one."""
        if not self.hard.size:
            return self.costs
        return frozen(np.where(self.costs < math.inf, self.costs, 0.0))

    @property
    @abstractmethod
    def alpha_max(self) -> Floats:
        """Each row's upper bound on alpha: its cost at p = 1, and infinity at p > 1.

        It is 0 for a row of cost 0.
        """

    @abstractmethod
    def value(self, xi: Floats) -> Floats:
        """Return each row's loss ``c * xi**p``. It is 0 if the cost is 0 or infinite."""

    @abstractmethod
    def slope(self, xi: Floats) -> Floats:
        """Return each row's right derivative ``p * c * xi**(p - 1)``; infinity for a hard row."""

    @abstractmethod
    def conjugate(self, alpha: Floats) -> Floats:
        """Return each row's convex conjugate ``phi(alpha) = max(alpha * xi - c * xi**p)``.

        Alpha must be within its bounds.
        """

    @abstractmethod
    def slack(self, alpha: Floats) -> Floats:
        """Return ``phi'(alpha)``: the least slack at which the loss has the slope alpha."""

    def nearest_best_shift(self, u: Floats, e: Floats, q: float) -> float:
        """Return the shift s of an intercept, nearest to 0, that minimises ``q s + loss(u - e s)``.

        u holds the rows' shortfalls, and e their coefficients of the intercept. Only the hinge loss
        computes the shift, since it takes just a sort there. A smooth loss returns 0.
        """
        return 0.0

    @abstractmethod
    def best_shifts(self, u: Floats, e: Floats, q: float) -> tuple[float, float]:
        """Return the ends of the interval of intercept shifts s minimising ``q s + loss(u - e s)``.

        u holds the rows' shortfalls, and e their coefficients of the intercept. Hard rows are
        ignored. An unbounded interval is cut at the last kink of the loss.
        """

    def middle_shift(self, u: Floats, e: Floats, q: float) -> float:
        """Return the middle of the optimal shifts of an intercept that the hard rows allow.

        The arguments are those of `best_shifts`. If the hard rows allow no shift, the result is the
        one that violates them least.
        """
        low, high = _shifts_without_slack(u[self.hard], e[self.hard])
        if low <= high and e @ (e * self.finite_costs) > 0:
            low, high = np.clip(self.best_shifts(u, e, q), low, high)
        return middle(low, high)

    def is_free(self, alpha: Floats) -> Mask:
        """Return a mask of the rows whose alpha is strictly between its bounds."""
        return (alpha > 0) & (alpha < self.alpha_max)

    def reweighted(self, weights: Floats) -> Loss:
        """Return the loss with the same C and p, for rows of other weights."""
        return type(self)(self.C, weights, self.p)

    def take(self, rows: Indices | slice) -> Loss:
        """Return the loss restricted to these rows."""
        m = len(self.weights)
        is_all = isinstance(rows, slice) and rows.indices(m) == (0, m, 1)
        return self if is_all else self.reweighted(self.weights[rows])


class Hinge(Loss):
    """The hinge loss ``c * xi``, whose conjugate is 0 on ``alpha <= c``."""

    is_smooth = False

    @property
    def alpha_max(self) -> Floats:
        """Each row's upper bound on alpha, which for the hinge loss is its cost."""
        return self.costs

    def value(self, xi: Floats) -> Floats:
        """Return each row's loss ``c * xi``, or 0 for a hard row."""
        return self.finite_costs * xi

    def slope(self, xi: Floats) -> Floats:
        """Return each row's right derivative of the loss, which is its cost at any slack."""
        return self.costs

    def conjugate(self, alpha: Floats) -> Floats:
        """Return each row's convex conjugate at a feasible alpha, which is 0."""
        return np.zeros(alpha.shape)  # whose pages cost no memory until they are written

    def slack(self, alpha: Floats) -> Floats:
        """Return the least slack at which each row's loss has the subgradient alpha, which is 0."""
        return np.zeros_like(alpha)

    def nearest_best_shift(self, u: Floats, e: Floats, q: float) -> float:
        """Return the intercept shift s nearest to 0 that minimises ``q s + loss(u - e s)``."""
        return float(np.clip(0.0, *self.best_shifts(u, e, q)))

    def best_shifts(self, u: Floats, e: Floats, q: float) -> tuple[float, float]:
        """Return the least and greatest intercept shift s minimising ``q s + loss(u - e s)``."""
        rows = np.flatnonzero((e != 0) & (self.finite_costs > 0))
        if not rows.size:
            return 0.0, 0.0
        kinks = u[rows] / e[rows]
        jumps = self.finite_costs[rows] * abs(e[rows])
        order = np.argsort(kinks)
        # Far to the left the derivative is q less the jumps of e > 0, and each kink adds its jump.
        derivative = np.cumsum(jumps[order]) + (q - jumps[e[rows] > 0].sum())
        flat = len(rows) * EPSILON * jumps.sum()
        ends = np.minimum(np.searchsorted(derivative, [-flat, flat]), len(rows) - 1)
        low, high = kinks[order[ends]]
        return low, high


class Power(Loss):
    """The smooth loss ``c * xi**p`` for p > 1.

    Its conjugate is ``(p - 1) c (alpha / (p c))**q``, where ``q = p / (p - 1)``.
    """

    is_smooth = True

    @cached_property
    def alpha_max(self) -> Floats:
        """Each row's upper bound on alpha: infinity, or 0 for a row of cost 0."""
        return frozen(np.where(self.costs > 0, math.inf, 0.0))

    @np.errstate(over="ignore")
    def value(self, xi: Floats) -> Floats:
        """Return each row's loss ``c * xi**p``, or 0 for a hard row."""
        return self.finite_costs * self._power(xi, self.p)

    @np.errstate(over="ignore")
    def slope(self, xi: Floats) -> Floats:
        """Return each row's derivative ``p * c * xi**(p - 1)``, or infinity for a hard row."""
        slope = self.p * self.finite_costs * self._power(xi, self.p - 1)
        slope[self.hard] = math.inf
        return slope

    @np.errstate(over="ignore")
    def conjugate(self, alpha: Floats) -> Floats:
        """Return each row's convex conjugate at alpha, ``(1 - 1/p) * alpha * slack(alpha)``."""
        return (1 - 1 / self.p) * alpha * self.slack(alpha)

    @np.errstate(all="ignore")
    def slack(self, alpha: Floats) -> Floats:
        """Return the slack at which each row's loss has the derivative alpha."""
        return self._power(alpha / (self.p * self.costs), 1 / (self.p - 1))

    def best_shifts(self, u: Floats, e: Floats, q: float) -> tuple[float, float]:
        """Return the least and greatest intercept shift s minimising ``q s + loss(u - e s)``."""
        rows = np.flatnonzero((e != 0) & (self.finite_costs > 0))
        u = u[rows]
        e = e[rows]
        loss = self.take(rows)
        low, high = _shifts_without_slack(u, e)
        if not q and -math.inf < low <= high < math.inf:
            return low, high  # the loss is flat only where it is 0
        # From the middle of the kinks, downhill. The arctangent tames a slope that overflows.
        start = middle(low, high)
        width = float(np.ptp(u / e)) or 1.0
        sign = -1.0 if q > e @ loss.slope(u - e * start) else 1.0

        def derivative(s: float) -> float:
            """Return the arctangent of the objective's slope at a distance s from `start`."""
            return math.atan(sign * (q - e @ loss.slope(u - e * (start + sign * s))))

        best = start + sign * zero_of(derivative, width)
        return best, best

    def _power(self, base: Floats, exponent: float) -> Floats:
        """Return ``base**exponent`` where the base and the finite cost are positive, and else 0."""
        rows = np.flatnonzero((base > 0) & (self.finite_costs > 0))
        result = np.zeros_like(base)
        result[rows] = base[rows] ** exponent
        return result


def _shifts_without_slack(u: Floats, e: Floats) -> tuple[float, float]:
    """Return the least and the greatest intercept shift s at which no row needs slack.

    These are the s with ``u <= e s``. If there is none, the first result exceeds the second.
    """
    rising = e > 0
    falling = e < 0
    low = (u[rising] / e[rising]).max(initial=-math.inf)
    high = (u[falling] / e[falling]).min(initial=math.inf)
    return float(low), float(high)


def middle(*ends: float) -> float:
    """Return the middle of an interval: the mean of its finite ends, or 0 if it has none."""
    finite = [float(end) for end in ends if math.isfinite(end)]
    return sum(end / len(finite) for end in finite)


def loss_of(C: float, weights: Floats, p: float) -> Loss:
    """Return the loss ``C * weights * xi**p``: a `Hinge` if p is 1 or C is infinite."""
    return Hinge(C, weights, 1.0) if p == 1 or math.isinf(C) else Power(C, weights, p)
