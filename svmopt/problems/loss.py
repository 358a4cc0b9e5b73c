"""The loss ``c * xi**p`` on each row's slack, and what follows from it.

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
        """The rows of positive weight."""
        return frozen(np.flatnonzero(self.weights != 0))

    @cached_property
    def hard(self) -> Indices:
        """The rows of infinite cost."""
        return frozen(np.flatnonzero(self.costs == math.inf))

    @cached_property
    def finite_costs(self) -> Floats:
        """The costs, with 0 for a constraint."""
        if not self.hard.size:
            return self.costs
        return frozen(np.where(self.costs < math.inf, self.costs, 0.0))

    @property
    @abstractmethod
    def alpha_max(self) -> Floats:
        """The upper bound on alpha."""

    @abstractmethod
    def value(self, xi: Floats) -> Floats:
        """Return ``c * xi**p``. A row of zero cost pays nothing, however far out."""

    @abstractmethod
    def slope(self, xi: Floats) -> Floats:
        """Return the right derivative ``p * c * xi**(p - 1)``, or infinity for a constraint."""

    @abstractmethod
    def conjugate(self, alpha: Floats) -> Floats:
        """Return ``phi(alpha) = max(alpha * xi - value(xi))``, for alpha within its bounds."""

    @abstractmethod
    def slack(self, alpha: Floats) -> Floats:
        """Return ``phi'(alpha)``: the least slack at which the loss has the slope alpha."""

    def nearest_best_shift(self, u: Floats, e: Floats, q: float) -> float:
        """Return the least move s of an intercept that minimises ``q s + loss(u - e s)``.

        That is a matter of sorting only where the loss has kinks, so a smooth one answers 0.
        """
        return 0.0

    @abstractmethod
    def best_shifts(self, u: Floats, e: Floats, q: float) -> tuple[float, float]:
        """Return the ends of the interval of s that minimise ``q s + loss(u - e s)``.

        Only rows with a price count. An interval that has no end is cut at the last kink.
        """

    def middle_shift(self, u: Floats, e: Floats, q: float) -> float:
        """Return the middle of the best moves of an intercept, among those that constraints allow.

        If they allow none, it is the move that breaks them least.
        """
        low, high = _without_slack(u[self.hard], e[self.hard])
        if low <= high and e @ (e * self.finite_costs) > 0:
            low, high = np.clip(self.best_shifts(u, e, q), low, high)
        return _middle(low, high)

    def is_free(self, alpha: Floats) -> Mask:
        """Return the rows whose alpha is strictly inside its bounds."""
        return (alpha > 0) & (alpha < self.alpha_max)

    def reweighted(self, weights: Floats) -> Loss:
        """Return the same loss on rows of other weights."""
        return type(self)(self.C, weights, self.p)

    def take(self, rows: Indices | slice) -> Loss:
        """Return the loss of these rows alone."""
        is_all = isinstance(rows, slice) and rows.indices(m := len(self.weights)) == (0, m, 1)
        return self if is_all else self.reweighted(self.weights[rows])


class Hinge(Loss):
    """The loss ``c * xi``, whose conjugate is 0 on ``alpha <= c``."""

    is_smooth = False

    @property
    def alpha_max(self) -> Floats:
        return self.costs

    def value(self, xi: Floats) -> Floats:
        return self.finite_costs * xi

    def slope(self, xi: Floats) -> Floats:
        return self.costs

    def conjugate(self, alpha: Floats) -> Floats:
        return np.zeros(alpha.shape)  # whose pages cost no memory until they are written

    def slack(self, alpha: Floats) -> Floats:
        return np.zeros_like(alpha)

    def nearest_best_shift(self, u: Floats, e: Floats, q: float) -> float:
        return float(np.clip(0.0, *self.best_shifts(u, e, q)))

    def best_shifts(self, u: Floats, e: Floats, q: float) -> tuple[float, float]:
        rows = np.flatnonzero((e != 0) & (self.finite_costs > 0))
        if not rows.size:
            return 0.0, 0.0
        kinks, jumps = u[rows] / e[rows], self.finite_costs[rows] * abs(e[rows])
        order = np.argsort(kinks)
        # Far to the left the derivative is q less the jumps of e > 0, and each kink adds its jump.
        derivative = np.cumsum(jumps[order]) + (q - jumps[e[rows] > 0].sum())
        flat = len(rows) * EPSILON * jumps.sum()
        ends = np.minimum(np.searchsorted(derivative, [-flat, flat]), len(rows) - 1)
        low, high = kinks[order[ends]]
        return low, high


class Power(Loss):
    """The loss for p > 1, whose conjugate is ``(p - 1) c (alpha / (p c))**q``, q = p / (p - 1)."""

    is_smooth = True

    @cached_property
    def alpha_max(self) -> Floats:
        return frozen(np.where(self.costs > 0, math.inf, 0.0))

    @np.errstate(over="ignore")
    def value(self, xi: Floats) -> Floats:
        return self.finite_costs * self._power(xi, self.p)

    @np.errstate(over="ignore")
    def slope(self, xi: Floats) -> Floats:
        slope = self.p * self.finite_costs * self._power(xi, self.p - 1)
        slope[self.hard] = math.inf
        return slope

    @np.errstate(over="ignore")
    def conjugate(self, alpha: Floats) -> Floats:
        return (1 - 1 / self.p) * alpha * self.slack(alpha)

    @np.errstate(all="ignore")
    def slack(self, alpha: Floats) -> Floats:
        return self._power(alpha / (self.p * self.costs), 1 / (self.p - 1))

    def best_shifts(self, u: Floats, e: Floats, q: float) -> tuple[float, float]:
        rows = np.flatnonzero((e != 0) & (self.finite_costs > 0))
        u, e, loss = u[rows], e[rows], self.take(rows)
        low, high = _without_slack(u, e)
        if not q and -math.inf < low <= high < math.inf:
            return low, high  # the loss is flat only where it is 0
        # From the middle of the kinks, downhill. The arctangent tames a slope that overflows.
        start, width = _middle(low, high), float(np.ptp(u / e)) or 1.0
        sign = -1.0 if q > e @ loss.slope(u - e * start) else 1.0

        def derivative(s: float) -> float:
            return math.atan(sign * (q - e @ loss.slope(u - e * (start + sign * s))))

        best = start + sign * zero_of(derivative, width)
        return best, best

    def _power(self, base: Floats, exponent: float) -> Floats:
        """Return ``base**exponent`` on rows that have a price, calling pow only where it must."""
        rows = np.flatnonzero((base > 0) & (self.finite_costs > 0))
        result = np.zeros_like(base)
        result[rows] = base[rows] ** exponent
        return result


def _without_slack(u: Floats, e: Floats) -> tuple[float, float]:
    """Return the least and the greatest s with ``u <= e s``. They cross if there is none."""
    rising, falling = e > 0, e < 0
    low = (u[rising] / e[rising]).max(initial=-math.inf)
    return float(low), float((u[falling] / e[falling]).min(initial=math.inf))


def _middle(low: float, high: float) -> float:
    """Return the mean of the ends that are finite, or 0 if neither is."""
    ends = [float(end) for end in (low, high) if math.isfinite(end)]
    return sum(end / len(ends) for end in ends)


def loss_of(C: float, weights: Floats, p: float) -> Loss:
    """Return the loss ``C * weights * xi**p``. At an infinite C no slack is left for p to shape."""
    return Hinge(C, weights, 1.0) if p == 1 or math.isinf(C) else Power(C, weights, p)
