"""Enclosures of the exact problem data, which a `Form` holds only after a few roundings."""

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
    """Rigorous bounds on the loss ``c * xi**p``, on its conjugate and on its slope.

    They hold for the exact costs c, each C times a sample's weight, before any rounding. Every
    array has one entry for each of the `rows`, which are the constraints with a non-zero cost.
    """

    def __init__(self, loss: RoundedLoss) -> None:
        self.rows = loss.weighted_rows if loss.C else loss.hard
        self.C = loss.C
        self.p = loss.p
        self.is_smooth = loss.is_smooth
        self.weights = loss.weights[self.rows]
        costs = loss.costs[self.rows]
        self.is_hard = np.isinf(self.weights) | math.isinf(self.C)
        self.cost_low = np.where(self.is_hard, math.inf, below(costs, COST_ROUNDINGS))
        self.cost_high = above(costs, COST_ROUNDINGS)
        no_limit = np.broadcast_to(math.inf, costs.shape)
        self.alpha_max_low = no_limit if self.is_smooth else self.cost_low
        self.alpha_max_high = no_limit if self.is_smooth else self.cost_high

    def value_above(self, shortfall: Floats) -> Floats:
        """Return an upper bound on each row's loss, given its threshold minus its margin."""
        result = np.zeros_like(shortfall)
        rows = np.flatnonzero(shortfall > 0)
        xi = shortfall[rows]
        powers = power_above(xi, self.p) if self.is_smooth else xi
        result[rows] = above(self.cost_high[rows] * powers, 1)
        return result

    def conjugate_above(self, alpha: Floats) -> Floats:
        """Return an upper bound on each row's conjugate loss phi(a), for feasible a up to alpha."""
        result = np.zeros_like(alpha)
        if self.is_smooth:
            # phi = (1 - 1/p) alpha xi, at the slack xi where the loss has the slope alpha.
            p = self.p
            rows = np.flatnonzero((alpha > 0) & ~self.is_hard)
            ratio = above(above(alpha[rows] / self.cost_low[rows], 1) / p, 1)
            xi = power_above(ratio, 1 / (p - 1))
            result[rows] = above(alpha[rows] * xi * ((p - 1) / p), 4)
        return result

    def slopes(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Return lower and upper bounds on each optimal alpha, which is the slope of the loss.

        `low` and `high` bound each row's optimal shortfall, its threshold minus its margin.
        """
        least, most = np.zeros_like(low), np.zeros_like(high)
        surely = np.flatnonzero(low > 0)
        possibly = np.flatnonzero(high >= 0)
        least[surely] = self.cost_low[surely]
        most[possibly] = self.cost_high[possibly]
        if self.is_smooth:
            p = self.p
            least[surely] *= power_below(low[surely], p - 1)
            most[possibly] *= power_above(high[possibly], p - 1)
            least[surely] = below(p * below(least[surely], 1), 1)
            most[possibly] = above(p * above(most[possibly], 1), 1)
        return least, most


#: A threshold is a regression target minus the width of the tube.
H_ROUNDINGS = 1
#: q is a product of a few numbers, one of which may exceed its limit by a dozen roundings.
Q_ROUNDINGS = 16


class Problem:
    """An SVM's constraints ``y x @ w + e @ b >= h - xi``, with their data enclosed for a proof.

    It keeps the constraints of non-zero cost, with balls around the thresholds h and around q, the
    coefficients of b in the objective. Constraints that the user added are exact, and `is_data_row`
    is False for them.
    """

    def __init__(self, form: Form) -> None:
        self.loss = Loss(form.loss)
        self.penalty = form.penalty
        rows = self.loss.rows
        self.index = form.index[rows]
        self.y = form.y[rows]
        self.e = form.e[rows]
        h = form.h[rows]
        self.is_data_row = rows < form.data_rows.stop
        self.h = Ball.rounded(h, H_ROUNDINGS, where=self.is_data_row & (h != 0))
        self.q = Ball.rounded(form.q, Q_ROUNDINGS, where=form.q != 0)
        #: Whether scaling (w, b) up can bring positive margins to their thresholds, and
        #: violate no other row.
        self.can_scale = not form.q.any() and bool(np.where(self.is_data_row, h > 0, h >= 0).all())

    def margins(self, products: Ball, b: Ball) -> Ball:
        """Return a ball around each constraint's margin, from every sample's ``x @ w`` and b.

        The margin is ``y x @ w + e @ b``, where e holds the coefficients of the intercepts b.
        """
        margins = products[self.index].signed(self.y)
        for j, e in enumerate(self.e.T):
            term = Ball(e) * b[j]  # an unbounded intercept must affect only its own rows
            margins += Ball(*(np.where(e != 0, part, 0.0) for part in (term.middle, term.radius)))
        return margins

    def combine(self, alpha: Ball, rows: Indices) -> tuple[Ball, Indices]:
        """Return ``sum_r alpha_r y_r x_r`` over `rows`, as a combination of samples.

        The result is a ball around the coefficients, and the indices of their samples.
        """
        index = self.index[rows]
        v = alpha.signed(self.y[rows])
        counts = np.bincount(index)
        samples = np.flatnonzero(counts)
        additions = int(counts.max(initial=1)) - 1
        return v.group_sums(index, additions)[samples], samples
