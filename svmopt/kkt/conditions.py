"""The KKT conditions of the standard form, measured through one identity.

For any (w, b) with shortfalls ``u = h - t`` and slacks xi, and any dual feasible alpha,

    P - D = |w - w(alpha)|² / 2 + sum alpha (xi - u) + sum (c xi**p + phi(alpha) - alpha xi).

No term is negative, so the gap is summed without cancellation and each row's share is known.
"""

from __future__ import annotations

import math

import numpy as np

from svmopt.data.arrays import EPSILON, Floats, in_blocks
from svmopt.data.kernels import Polynomial
from svmopt.kkt.constraints import row_units
from svmopt.kkt.report import ratio
from svmopt.kkt.sensitivity import (
    gap_in_w,
    gap_unit_at_zero,
    shortfalls_at_best_b,
    small_norm_bound,
    without_far_loss,
)
from svmopt.problems.loss import Loss
from svmopt.problems.point import Point

#: What a long sum loses to rounding, relative to the size of its terms.
SUM_ERROR = 64 * EPSILON
#: A wild answer overflows, and then has an infinite gap.
may_overflow = np.errstate(over="ignore", invalid="ignore")


def gap_shares(loss: Loss, alpha: Floats, phi: Floats, u: Floats, rounding: float = 0.0) -> Floats:
    """Return each margin constraint's term of the duality gap, shape (m,).

    `phi` is the conjugate of the loss at alpha, and `u` holds the shortfalls ``1 - y f(x)``. A
    violated hard constraint adds ``alpha u``, and so does a shortfall of at most `rounding`.
    """

    def shares(at: slice) -> Floats:
        """Return the shares of the duality gap for one block of rows."""
        xi = np.where(u[at] <= rounding, 0.0, u[at])
        complementarity = alpha[at] * abs(xi - u[at])
        return complementarity + abs(loss.take(at).value(xi) + phi[at] - alpha[at] * xi)

    return in_blocks(shares, len(u))


class Conditions:
    """How far a point and multipliers are from the KKT conditions, once both are made feasible.

    Parameters
    ----------
    point : Point
        The primal-dual point (w, b, alpha), which need not be feasible.
    least_unit : float
        What to measure the gap against if the optimum is known to be 0.

    Attributes
    ----------
    alpha, u, shares, violations : ndarray, shape (m,)
        For each margin constraint: its feasible multiplier, its shortfall ``1 - y f(x)``, its term
        of the duality gap, and its relative violation if it allows no slack.
    P, D, mismatch, gap : float
        The primal and dual objectives, the gap's term ``|w - sum alpha y x|² / 2``, and the gap.
    unit : float
        The size of the objective, by which the gap is divided.
    """

    @may_overflow
    def __init__(self, point: Point, least_unit: float = 0.0) -> None:
        form = point.form
        penalty = form.penalty
        self.point = point
        self.form = form
        self.given = point.alpha

        # Primal feasibility. Slacks are implied, and (w, b) is scaled up until a hard margin holds.
        w = point.w
        products = point.products
        self.u = point.shortfalls
        self.is_stretched = 0 < point.margin_ratio < 1
        if self.is_stretched:
            w = w / point.margin_ratio
            products = products / point.margin_ratio
            self.u = form.h - point.margins / point.margin_ratio

        # Dual feasibility: 0 <= alpha <= C s and sum alpha y = 0.
        self.alpha = form.repaired(point.alpha)
        self.v = form.combine(self.alpha)
        share = penalty.feasible_share(self.v)
        if share < 1:  # pure L1 bounds v
            self.alpha = share * self.alpha
            self.v = share * self.v

        # Stationarity: w = v = sum alpha y x.
        conjugate, self.mismatch = penalty.dual_terms(form.samples, w, products, self.v)

        # Complementary slackness, row by row.
        self.phi = form.loss.conjugate(self.alpha)
        self.shares = gap_shares(form.loss, self.alpha, self.phi, self.u, point.rounding)

        # The duality gap is the sum of those two residuals.
        self.P = point.objective
        self.D = float(form.h @ self.alpha - self.phi.sum()) - conjugate
        self.gap = self._gap()

        # The units that make each residual a relative one.
        self.penalty = penalty.value(form.samples, point.w, point.products)
        self.unit = max(self._objective_size(), least_unit)
        self.w_gap = 0.0
        self.w_unit = self.unit
        largest_w = math.sqrt(2 * self.unit)
        if form.loss.C and not least_unit:
            self.w_gap, self.w_unit, largest_w = self._gap_without_constant_loss()

        self.row_units = row_units(point, largest_w)
        hard = form.loss.hard
        self.violations = np.zeros(len(form))
        self.violations[hard] = point.slacks(point.shortfalls[hard]) / self.row_units[hard]

    @property
    def gap_in_w(self) -> float:
        """The part G of the duality gap that bounds the error of w: ``|w - w*| <= sqrt(2 G)``."""
        return self.w_gap * self.w_unit if self.w_unit < self.unit else self.gap

    def distance_from_sum(self) -> float:
        """Return the distance from w to the w that minimises the Lagrangian at alpha.

        It is 0 under pure L1, where alpha does not determine w.
        """
        penalty = self.form.penalty
        if not penalty.l1:
            return math.sqrt(2 * self.mismatch / penalty.l2)
        if not penalty.l2:
            return 0.0
        return float(np.linalg.norm(self.point.w - penalty.minimiser(self.v)))

    @may_overflow
    def repairs(self) -> Floats:
        """Return how far each multiplier was moved to make alpha feasible, shape (m,)."""
        given = self.given
        alpha = self.alpha
        units = self.row_units
        return in_blocks(lambda at: abs(given[at] - alpha[at]) * units[at], len(alpha))

    @may_overflow
    def dual_infeasibility(self) -> float:
        """Return the relative violation of alpha's bounds and of ``y @ alpha = 0``."""
        form = self.form
        units = self.row_units
        alpha_sum = max(float(abs(self.given) @ units), float(self.alpha @ units))
        imbalance = self.point.scale * float(abs(self.alpha @ form.e - form.q).sum())
        moved = float(self.repairs().sum()) + max(imbalance - SUM_ERROR * alpha_sum, 0)
        return ratio(moved, alpha_sum if form.loss.C else max(alpha_sum, 1.0))

    @may_overflow
    def kernel_rounding(self) -> float:
        """Return the fraction of the objective that the rounding of kernel values could change.

        A precomputed matrix defines the problem as it is, so its fraction only has to be within the
        root of the tolerance, and is returned squared. The rounding of values that svmopt computes
        is an error in the objective, and counts in full.
        """
        samples = self.form.samples
        if samples.kernel is None:
            return 0.0
        as_given = min(ratio(samples.rounding_error(self.v) / 2, self.unit), 1.0) ** 2
        if not isinstance(samples.kernel, Polynomial):
            return as_given
        # The power multiplies the relative error of its base by the degree. Errors in different
        # entries are independent, so they add up as a root of a sum of squares.
        entry_error = samples.kernel.degree * EPSILON / 2
        merged = np.bincount(samples.copies, self.v, len(samples))  # equal points cancel exactly
        error = entry_error * float(samples.diagonal @ (merged * merged)) / 2
        share = min(ratio(error, self.unit), 1.0)
        return share if share > SUM_ERROR else 0.0

    def _gap(self) -> float:
        """Return the duality gap, summed from its stationarity and complementarity terms.

        The primal less the dual objective is returned instead if it is clearly larger, which
        happens only with an indefinite kernel.
        """
        P = self.P
        D = self.D
        summed = self.mismatch + float(self.shares.sum())
        if not P + summed < math.inf:
            return math.inf
        margins = abs(self.form.h).max() + abs(self.point.centred_b).sum()
        rounding = SUM_ERROR * float(abs(P) + abs(D) + self.alpha.sum() * margins)
        return max(summed, abs(P - D) - rounding)

    def _objective_size(self) -> float:
        """Return the size of the objective, by which the gap is divided to make it relative."""
        form = self.form
        point = self.point
        # An optimum may be negative, or missing, so the penalty is a floor on its size.
        size = max(abs(self.P if point.margin_ratio > 0 else self.D), self.penalty)
        if form.loss.C == 0:  # the optimum is 0, unless an added constraint holds w away from 0
            return max(size, 1.0) if form.added else 1.0
        if size or point.w.any():
            return size
        return gap_unit_at_zero(form, self.alpha)

    def _gap_without_constant_loss(self) -> tuple[float, float, float]:
        """Measure the gap against the part of the objective that depends on w.

        Returns that relative gap, the size of that part, and the largest |w| that it allows. The
        relative gap is 0 on ordinary problems, where the whole objective depends on w.
        """
        point = self.point
        loss = self.form.loss
        unit, furthest = without_far_loss(point) or (self.unit, math.inf)

        bound = small_norm_bound(point, self.alpha, unit)
        if bound is None and unit == self.unit:
            return 0.0, unit, math.sqrt(2 * unit)
        u = self.u if self.is_stretched else shortfalls_at_best_b(point)
        u = np.clip(u, -furthest, furthest)
        shares = gap_shares(loss, self.alpha, self.phi, u)
        if bound is None:
            return ratio(self.mismatch + float(shares.sum()), unit), unit, math.sqrt(2 * unit)
        return gap_in_w(bound, self.mismatch, shares, u), bound.squared, bound.norm
