"""The exact problem behind a form, whose numbers are the statement's after a few roundings."""

from __future__ import annotations

import math

import numpy as np

from svmopt.data.arrays import Floats, Indices
from svmopt.kkt.proofs.balls import Ball
from svmopt.kkt.proofs.rounding import above, below, power_above, power_below
from svmopt.problems.form import Form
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


#: A threshold is a target less the width of a tube.
H_ROUNDINGS = 1
#: q is a product of a few numbers, one of which may have passed its limit by a dozen roundings.
Q_ROUNDINGS = 16


class Problem:
    """The rows of `form` that have a cost, with enclosures of h and q. Added rows are exact."""

    def __init__(self, form: Form) -> None:
        self.loss, self.penalty = Loss(form.loss), form.penalty
        rows = self.loss.rows
        self.index, self.y, self.e, h = form.index[rows], form.y[rows], form.e[rows], form.h[rows]
        self.is_own = rows < form.data_rows.stop
        self.h = Ball.rounded(h, H_ROUNDINGS, where=self.is_own & (h != 0))
        self.q = Ball.rounded(form.q, Q_ROUNDINGS, where=form.q != 0)
        #: Whether stretching (w, b) brings a positive margin to its threshold, and breaks no row.
        self.can_stretch = not form.q.any() and bool(np.where(self.is_own, h > 0, h >= 0).all())

    def margins(self, products: Ball, b: Ball) -> Ball:
        """Return ``z @ w + e @ b`` for each row, given each sample's product with w."""
        margins = products[self.index].signed(self.y)
        for j, e in enumerate(self.e.T):
            term = Ball(e) * b[j]  # an intercept that is unknown spoils only its own rows
            margins += Ball(*(np.where(e != 0, part, 0.0) for part in (term.middle, term.radius)))
        return margins

    def combine(self, alpha: Ball, rows: Indices) -> tuple[Ball, Indices]:
        """Return ``sum alpha_r z_r`` over `rows`, as coefficients and the samples that have one."""
        index, v = self.index[rows], alpha.signed(self.y[rows])
        counts = np.bincount(index)
        samples, additions = np.flatnonzero(counts), int(counts.max(initial=1)) - 1
        return v.grouped(index, additions)[samples], samples
