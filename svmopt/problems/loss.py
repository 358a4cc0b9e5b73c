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
    """The loss ``c * xi**p`` on the slacks xi of m rows, at the costs ``c = C * weights``.

    A row is one margin constraint, and every array has shape (m,). A weight of 0 removes its row
    and an infinite one forbids it any slack, whatever C is.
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
        """The indices of the margin constraints whose sample weight is positive."""
        return frozen(np.flatnonzero(self.weights != 0))

    @cached_property
    def hard(self) -> Indices:
        """The indices of the margin constraints of infinite cost, which allow no slack."""
        return frozen(np.flatnonzero(self.costs == math.inf))

    @cached_property
    def finite_costs(self) -> Floats:
        """The cost ``C * weight`` of each margin constraint's slack, or 0 if it is infinite."""
        if not self.hard.size:
            return self.costs
        return frozen(np.where(self.costs < math.inf, self.costs, 0.0))

    @property
    @abstractmethod
    def alpha_max(self) -> Floats:
        """The upper bound on each multiplier: its cost ``C * weight`` at p = 1, else infinity.

        It is 0 where the cost is 0.
        """

    @abstractmethod
    def value(self, xi: Floats) -> Floats:
        """Return the loss ``c * xi**p`` of each slack, or 0 where its cost c is 0 or infinite."""

    @abstractmethod
    def slope(self, xi: Floats) -> Floats:
        """Return the loss's right derivative ``p * c * xi**(p - 1)`` at each slack xi of cost c.

        It is infinite where the cost is infinite.
        """

    @abstractmethod
    def conjugate(self, alpha: Floats) -> Floats:
        """Return the loss's conjugate ``max_xi (alpha * xi - c * xi**p)`` at each multiplier.

        c is the cost of the slack xi. Alpha must be within its bounds.
        """

    @abstractmethod
    def slack(self, alpha: Floats) -> Floats:
        """Return, for each multiplier alpha, the least slack at which the loss has that slope."""

    def nearest_best_shift(self, u: Floats, e: Floats, q: float) -> float:
        """Return the shift s of an intercept, nearest to 0, that minimises ``q s + loss(u - e s)``.

        u holds how far each margin falls short of its threshold, as in ``1 - y f(x)``, e the
        intercept's coefficient in each margin, and q its coefficient in the objective. Only the
        hinge loss computes the shift, since it takes just a sort there. A smooth loss returns 0.
        """
        return 0.0

    @abstractmethod
    def best_shifts(self, u: Floats, e: Floats, q: float) -> tuple[float, float]:
        """Return the ends of the interval of intercept shifts s minimising ``q s + loss(u - e s)``.

        u holds how far each margin falls short of its threshold, as in ``1 - y f(x)``, e the
        intercept's coefficient in each margin, and q its coefficient in the objective. Constraints
        of infinite cost are ignored. An unbounded interval is cut at the last kink of the loss.
        """

    def middle_shift(self, u: Floats, e: Floats, q: float) -> float:
        """Return the middle of the intercept shifts s that minimise ``q s + loss(u - e s)``.

        u holds how far each margin falls short of its threshold, as in ``1 - y f(x)``, e the
        intercept's coefficient in each margin, and q its coefficient in the objective. Constraints
        of infinite cost restrict s. If they allow no shift, the result is the one that violates
        them least.
        """
        low, high = _shifts_without_slack(u[self.hard], e[self.hard])
        if low <= high and e @ (e * self.finite_costs) > 0:
            low, high = np.clip(self.best_shifts(u, e, q), low, high)
        return middle(low, high)

    def is_free(self, alpha: Floats) -> Mask:
        """Return a mask of the multipliers alpha that are strictly between their bounds."""
        return (alpha > 0) & (alpha < self.alpha_max)

    def reweighted(self, weights: Floats) -> Loss:
        """Return the loss with the same C and p, and these weights of the margin constraints."""
        return type(self)(self.C, weights, self.p)

    def take(self, rows: Indices | slice) -> Loss:
        """Return the loss on the slacks of only those margin constraints that `rows` selects."""
        m = len(self.weights)
        is_all = isinstance(rows, slice) and rows.indices(m) == (0, m, 1)
        return self if is_all else self.reweighted(self.weights[rows])


class Hinge(Loss):
    """The hinge loss ``c * xi`` on slacks xi of cost c. Its conjugate is 0 on ``alpha <= c``."""

    is_smooth = False

    @property
    def alpha_max(self) -> Floats:
        """The upper bound on each multiplier, which for the hinge loss is ``C * weight``."""
        return self.costs

    def value(self, xi: Floats) -> Floats:
        """Return the loss ``c * xi`` of each slack, or 0 where its cost c is infinite."""
        return self.finite_costs * xi

    def slope(self, xi: Floats) -> Floats:
        """Return the hinge loss's right derivative at each slack: its cost ``C * weight``."""
        return self.costs

    def conjugate(self, alpha: Floats) -> Floats:
        """Return the hinge loss's convex conjugate at each feasible multiplier, which is 0."""
        return np.zeros(alpha.shape)  # whose pages cost no memory until they are written

    def slack(self, alpha: Floats) -> Floats:
        """Return the least slack at which the hinge loss has each subgradient alpha: all zeros."""
        return np.zeros_like(alpha)

    def nearest_best_shift(self, u: Floats, e: Floats, q: float) -> float:
        """Return the intercept shift s nearest to 0 that minimises ``q s + loss(u - e s)``.

        u holds how far each margin falls short of its threshold, as in ``1 - y f(x)``, e the
        intercept's coefficient in each margin, and q its coefficient in the objective.
        """
        return float(np.clip(0.0, *self.best_shifts(u, e, q)))

    def best_shifts(self, u: Floats, e: Floats, q: float) -> tuple[float, float]:
        """Return the least and greatest intercept shift s minimising ``q s + loss(u - e s)``.

        u holds how far each margin falls short of its threshold, as in ``1 - y f(x)``, e the
        intercept's coefficient in each margin, and q its coefficient in the objective.
        """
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
    """The smooth loss ``c * xi**p`` on slacks xi of cost c, for p > 1.

    Its conjugate is ``(p - 1) c (alpha / (p c))**q``, where ``q = p / (p - 1)``.
    """

    is_smooth = True

    @cached_property
    def alpha_max(self) -> Floats:
        """The upper bound on each multiplier: infinity, or 0 where ``C * weight`` is 0."""
        return frozen(np.where(self.costs > 0, math.inf, 0.0))

    @np.errstate(over="ignore")
    def value(self, xi: Floats) -> Floats:
        """Return the loss ``c * xi**p`` of each slack, or 0 where its cost c is infinite."""
        return self.finite_costs * self._power(xi, self.p)

    @np.errstate(over="ignore")
    def slope(self, xi: Floats) -> Floats:
        """Return the loss's derivative ``p * c * xi**(p - 1)`` at each slack xi of cost c.

        It is infinite where the cost is infinite.
        """
        slope = self.p * self.finite_costs * self._power(xi, self.p - 1)
        slope[self.hard] = math.inf
        return slope

    @np.errstate(over="ignore")
    def conjugate(self, alpha: Floats) -> Floats:
        """Return the loss's convex conjugate at each multiplier, ``(1 - 1/p) * alpha * xi``.

        Here xi is the slack at which the loss has the derivative alpha.
        """
        return (1 - 1 / self.p) * alpha * self.slack(alpha)

    @np.errstate(all="ignore")
    def slack(self, alpha: Floats) -> Floats:
        """Return, for each multiplier alpha, the slack at which the loss has that derivative."""
        return self._power(alpha / (self.p * self.costs), 1 / (self.p - 1))

    def best_shifts(self, u: Floats, e: Floats, q: float) -> tuple[float, float]:
        """Return the least and greatest intercept shift s minimising ``q s + loss(u - e s)``.

        u holds how far each margin falls short of its threshold, as in ``1 - y f(x)``, e the
        intercept's coefficient in each margin, and q its coefficient in the objective.
        """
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
        """Return ``base**exponent`` by entry, for a vector over the margin constraints.

        An entry is 0 unless its base is positive and its slack has a positive, finite cost.
        """
        rows = np.flatnonzero((base > 0) & (self.finite_costs > 0))
        result = np.zeros_like(base)
        result[rows] = base[rows] ** exponent
        return result


def _shifts_without_slack(u: Floats, e: Floats) -> tuple[float, float]:
    """Return the least and the greatest intercept shift s at which no margin needs slack.

    These are the s with ``u <= e s``, where u holds how far each margin falls short of its
    threshold, and e the intercept's coefficient in it. If there is no such s, the first result
    exceeds the second.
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
