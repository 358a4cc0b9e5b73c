"""Weak duality: bounds on the optimum, and on the distance to the optimal w."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from svmopt.data.arrays import Floats
from svmopt.kkt.proofs.balls import Ball
from svmopt.kkt.proofs.dual_point import AlphaBounds, feasible_alpha
from svmopt.kkt.proofs.problem import Loss, Problem
from svmopt.kkt.proofs.rounding import above, below, down, root_above, up
from svmopt.kkt.proofs.spaces import Products, Space, Vector
from svmopt.problems.penalty import Penalty

# A margin that attains this share of its threshold misses it by rounding alone.
_NEARLY_ALL = 1 - 2.0**-30


class Bounds(NamedTuple):
    """The bounds on the optimal objective and on the optimal w that weak duality gives."""

    lower: float
    upper: float
    scale: float  # the feasible primal point is the space's (w, b) times this
    radius: float  # the optimal w is this close to scale * w, and to w(alpha)
    w_error: float  # and this close to the candidate's w


def duality_bounds(
    problem: Problem, alpha: AlphaBounds, space: Space, computed: Products
) -> Bounds:
    """Return rigorous bounds on the optimal objective, and on the distance to the optimal w.

    The upper bound comes from the primal point (w, b) that `space` holds, and the lower from the
    dual feasible alpha. `computed` encloses w, ``sum alpha y x`` and each sample's ``x @ w``.
    """
    loss = problem.loss
    penalty = problem.penalty
    scale, low, high = _primal_scale(problem, space, computed)
    w = computed.w.scaled(Ball(scale))
    losses = loss.value_above(high)
    primal = Ball(penalty_above(penalty, w)) + (problem.q * space.b).sum() + Ball(losses).sum()
    upper = float(primal.high)

    phi = loss.conjugate_above(alpha.high)
    dual = _linear_part(problem, alpha) - Ball(phi).sum()
    floor = -math.inf if problem.q.middle.any() else 0.0  # the dual objective at alpha = 0
    if not penalty.l2:  # w need not be unique
        lower = max(floor, _l1_lower_bound(problem, space, dual, computed.v))
        return Bounds(lower, upper, scale, math.inf, math.inf)
    w_alpha = minimiser(penalty, computed.v)
    lower = max(floor, float((dual - Ball(penalty_conjugate_above(penalty, w_alpha))).low))
    if upper == math.inf:  # there may then be no optimum to be close to
        return Bounds(lower, upper, scale, math.inf, math.inf)

    # |w - w*|² + |w(alpha) - w*|² <= 2 gap / l2 puts w* in a ball about the midpoint of the two.
    rest = _row_gap_above(loss, alpha, low, high, losses, phi) + l1_gap_above(
        penalty, w, computed.v
    )
    quarter = above(w.minus(w_alpha).squared_length() / 4, 1)
    radius = up(root_above(quarter) + root_above(up(quarter + up(up(rest) / penalty.l2))))
    scaling_step = 0.0 if scale == 1 else (scale - 1) * root_above(computed.w.squared_length())
    w_error = above(radius + scaling_step + space.moved, 4)
    return Bounds(lower, upper, scale, float(radius), float(w_error))


def _primal_scale(
    problem: Problem, space: Space, computed: Products
) -> tuple[float, Floats, Floats]:
    """Return a factor >= 1 for (w, b), and lower and upper bounds on each shortfall after it.

    A shortfall is a row's threshold minus its margin. A hard margin needs every margin scaled up to
    its threshold. So does a huge C on separable data, where a slack of one rounding error would
    cost more than the scaling. `space` holds b, and `computed` encloses w and each ``x @ w``.
    """
    loss = problem.loss
    h = problem.h
    margins = problem.margins(computed.products, space.b)
    scale = 1.0
    shortfall = h - margins
    is_met = space.is_met
    if problem.can_scale:
        is_hard = problem.is_data_row & loss.is_hard
        rows = is_hard if is_hard.any() else problem.is_data_row
        attained = down(margins.low / h.high).min(where=rows, initial=1.0)
        if is_hard.any():
            is_scaled = attained > 0
        else:
            penalty_increase = 2 * (1 - attained) * penalty_above(problem.penalty, computed.w)
            saving = loss.value_above(shortfall.high * rows).sum() if attained > _NEARLY_ALL else 0
            is_scaled = penalty_increase < saving
        if is_scaled and attained < 1:
            scale = float(up(1 / attained))
            shortfall = h - margins * Ball(scale)
        is_met = is_met | (rows & (is_scaled or attained == 1))
    return scale, shortfall.low, np.minimum(shortfall.high, np.where(is_met, 0.0, math.inf))


def _row_gap_above(
    loss: Loss, alpha: AlphaBounds, low: Floats, high: Floats, losses: Floats, phi: Floats
) -> float:
    """Return an upper bound on the complementary-slackness part of the duality gap.

    `low` and `high` bound the shortfalls ``1 - y f(x)``, `losses` the loss and `phi` its conjugate.
    The sum is taken row by row, so errors in the scores of outliers cancel. A row's term is convex
    in its shortfall, and therefore largest at one end.
    """
    rows = np.flatnonzero((alpha.high > 0) | (high > 0))  # the others add nothing to the gap
    least, most = alpha.low[rows], alpha.high[rows]

    def part(shortfall: Floats, value: Floats) -> Floats:
        """Return an upper bound on ``value - alpha * shortfall`` for each row."""
        return up(value - down(shortfall * np.where(shortfall > 0, least, most)))

    at_low = part(low[rows], loss.value_above(low)[rows])
    at_high = part(high[rows], losses[rows])
    return Ball(up(np.maximum(at_low, at_high) + phi[rows])).sum().high


def _linear_part(problem: Problem, alpha: AlphaBounds) -> Ball:
    """Return a ball around ``h @ alpha``, the linear term of the dual objective."""
    values, rows = alpha.nonzero()
    return (problem.h[rows] * values).sum()


def _l1_lower_bound(problem: Problem, space: Space, dual: Ball, v: Vector) -> float:
    """Return a lower bound on the optimum under pure L1, where the dual needs ``|v|_inf <= l1``.

    `v` is ``sum alpha y x``, and `dual` encloses the dual objective at that alpha. If v is too
    large, alpha is mixed with a strictly feasible one. The dual is concave, so its values at those
    two suffice.
    """
    mixture = l1_mixture(problem, space, v)
    if mixture is None:
        return float(dual.low)
    anchor, share = mixture
    if math.isnan(share):
        return -math.inf
    base = _linear_part(problem, anchor) - Ball(problem.loss.conjugate_above(anchor.high)).sum()
    return float((base + (dual - base) * Ball(share)).low)


def l1_mixture(problem: Problem, space: Space, v: Vector) -> tuple[AlphaBounds, float] | None:
    """Return how to make alpha meet ``|v|_inf <= l1``, or None if ``v = sum alpha y x`` meets it.

    The result is (anchor, share), for the point ``anchor + share * (alpha - anchor)``. The anchor
    is 0 unless the primal is linear in an intercept, as for one class. The share is NaN if the
    anchor is not strictly feasible either. The norm is convex, so its values at the ends suffice.
    """
    l1 = problem.penalty.l1
    size = v.coefficients.size.max()
    if size <= l1:
        return None
    anchor = feasible_alpha(problem, np.zeros(len(problem.y)))
    anchor_size = space.training_products(
        *problem.combine(*anchor.nonzero())
    ).v.coefficients.size.max()
    if not anchor_size < l1:
        return anchor, math.nan
    return anchor, float(below((l1 - anchor_size) / (size - anchor_size), 3))


def penalty_above(penalty: Penalty, w: Vector) -> float:
    """Return an upper bound on the penalty of w."""
    value = _l2_term(penalty, w)
    return (value + _l1_terms(penalty, w).sum() if penalty.l1 else value).high


def minimiser(penalty: Penalty, v: Vector) -> Vector:
    """Return the w that minimises ``penalty(w) - v @ w``: v soft-thresholded by l1, over l2 > 0."""
    if penalty.l1:  # shrinking, like clipping, moves no two numbers apart
        shrunk = v.coefficients - Ball(_clipped_to_l1(penalty, v).middle)
        v = Vector(shrunk, shrunk)
    return Vector(*(part.divided_by(penalty.l2) for part in v))


def penalty_conjugate_above(penalty: Penalty, w_alpha: Vector) -> float:
    """Return an upper bound on the convex conjugate of the penalty at a vector v.

    `w_alpha` is the w that minimises ``penalty(w) - v @ w``, and the conjugate is ``l2 |w|² / 2``.
    """
    return _l2_term(penalty, w_alpha).high


def l1_gap_above(penalty: Penalty, w: Vector, v: Vector) -> float:
    """Return an upper bound on the part of the duality gap that the L1 term causes.

    It is ``penalty(w) + conjugate(v) - v @ w - l2 |w - w(alpha)|² / 2``, where v is ``sum alpha y
    x`` and w(alpha) minimises ``penalty(w) - v @ w``.
    """
    if not penalty.l1:
        return 0.0
    return (_l1_terms(penalty, w) - w.coefficients * _clipped_to_l1(penalty, v)).sum().high


def _l2_term(penalty: Penalty, w: Vector) -> Ball:
    """Return a ball whose upper end bounds ``l2 |w|² / 2``."""
    return (Ball(w.squared_length()) * Ball(penalty.l2)).divided_by(2.0)


def _l1_terms(penalty: Penalty, w: Vector) -> Ball:
    """Return a ball around ``l1 |w_j|`` for each entry of w."""
    return Ball(abs(w.coefficients.middle), w.coefficients.radius) * Ball(penalty.l1)


def _clipped_to_l1(penalty: Penalty, v: Vector) -> Ball:
    """Return a ball around v with each entry clipped to [-l1, l1]."""
    return Ball(np.clip(v.coefficients.middle, -penalty.l1, penalty.l1), v.coefficients.radius)
