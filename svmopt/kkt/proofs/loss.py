"""Bounds on the loss ``c * xi**p``, its conjugate and its slope, at the statement's exact c."""

from __future__ import annotations

import math

import numpy as np

from svmopt.data.arrays import Floats
from svmopt.kkt.proofs.rounding import above, below, power_above, power_below
from svmopt.problems.loss import Loss as RoundedLoss

#: A cost is C times a weight, which may have been divided by a multiple of the weights' sum.
COST_ROUNDINGS = 4


class Loss:
    """The loss on the `rows` whose cost is not zero. Every array here has one entry for each."""

    def __init__(self, loss: RoundedLoss) -> None:
        self.rows = loss.weighted_rows if loss.C else loss.hard
        self.C, self.p, self.is_smooth = loss.C, loss.p, loss.is_smooth
        self.weights, costs = loss.weights[self.rows], loss.costs[self.rows]
        self.is_hard = np.isinf(self.weights) | math.isinf(self.C)
        self.cost_low = np.where(self.is_hard, math.inf, below(costs, COST_ROUNDINGS))
        self.cost_high = above(costs, COST_ROUNDINGS)
        no_limit = np.broadcast_to(math.inf, costs.shape)
        self.ceiling_low = no_limit if self.is_smooth else self.cost_low
        self.ceiling_high = no_limit if self.is_smooth else self.cost_high

    def value_above(self, shortfall: Floats) -> Floats:
        """Return an upper bound on each row's loss, where ``shortfall = h - t``."""
        result, rows = np.zeros_like(shortfall), np.flatnonzero(shortfall > 0)
        xi = shortfall[rows]
        powers = power_above(xi, self.p) if self.is_smooth else xi
        result[rows] = above(self.cost_high[rows] * powers, 1)
        return result

    def conjugate_above(self, alpha: Floats) -> Floats:
        """Return an upper bound on phi(a) for every feasible a up to alpha."""
        result = np.zeros_like(alpha)
        if self.is_smooth:
            # phi = (1 - 1/p) alpha xi, at the slack xi where the loss has the slope alpha.
            p, rows = self.p, np.flatnonzero((alpha > 0) & ~self.is_hard)
            ratio = above(above(alpha[rows] / self.cost_low[rows], 1) / p, 1)
            xi = power_above(ratio, 1 / (p - 1))
            result[rows] = above(alpha[rows] * xi * ((p - 1) / p), 4)
        return result

    def slopes(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Return bounds on each optimal alpha, given bounds on the optimal ``h - t``."""
        least, most = np.zeros_like(low), np.zeros_like(high)
        surely, possibly = np.flatnonzero(low > 0), np.flatnonzero(high >= 0)
        least[surely], most[possibly] = self.cost_low[surely], self.cost_high[possibly]
        if self.is_smooth:
            p = self.p
            least[surely] *= power_below(low[surely], p - 1)
            most[possibly] *= power_above(high[possibly], p - 1)
            least[surely] = below(p * below(least[surely], 1), 1)
            most[possibly] = above(p * above(most[possibly], 1), 1)
        return least, most
