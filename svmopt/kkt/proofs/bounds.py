"""Weak duality: bounds on the optimum, and on the distance to the optimal w."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from svmopt.data.arrays import Floats
from svmopt.kkt.proofs.balls import Ball
from svmopt.kkt.proofs.dual_point import Multipliers, feasible
from svmopt.kkt.proofs.problem import Loss, Problem
from svmopt.kkt.proofs.rounding import above, below, down, root_above, up
from svmopt.kkt.proofs.spaces import Measured, Space, Vector
from svmopt.problems.penalty import Penalty

# A margin that attains this share of its threshold misses it by rounding alone.
_NEARLY_ALL = 1 - 2.0**-30


class Bounds(NamedTuple):
    """What a primal and a dual feasible point prove."""

    lower: float
    upper: float
    stretch: float  # the primal point is the space's (w, b) times this
    radius: float  # the optimal w is this close to stretch * w, and to w(alpha)
    w_error: float  # and this close to the candidate's w


def duality_bounds(
    problem: Problem, alpha: Multipliers, space: Space, measured: Measured
) -> Bounds:
    """Return what the space's measured point and a feasible alpha prove."""
    loss, penalty = problem.loss, problem.penalty
    stretch, low, high = _stretched(problem, space, measured)
    w, losses = measured.w.scaled(Ball(stretch)), loss.value_above(high)
    primal = Ball(penalty_above(penalty, w)) + (problem.q * space.b).sum() + Ball(losses).sum()
    upper = float(primal.high)

    phi = loss.conjugate_above(alpha.high)
    dual = _linear_part(problem, alpha) - Ball(phi).sum()
    floor = -math.inf if problem.q.middle.any() else 0.0  # what alpha = 0 proves
    if not penalty.l2:  # w need not be unique
        lower = max(floor, _within_l1(problem, space, dual, measured.v))
        return Bounds(lower, upper, stretch, math.inf, math.inf)
    w_alpha = minimiser(penalty, measured.v)
    lower = max(floor, float((dual - Ball(penalty_conjugate_above(penalty, w_alpha))).low))
    if upper == math.inf:  # there may then be no optimum to be close to
        return Bounds(lower, upper, stretch, math.inf, math.inf)

    # |w - w*|² + |w(alpha) - w*|² <= 2 gap / l2 puts w* in a ball about the midpoint of the two.
    rest = _slackness(loss, alpha, low, high, losses, phi) + kinks_above(penalty, w, measured.v)
    quarter = above(w.minus(w_alpha).squared_length() / 4, 1)
    radius = up(root_above(quarter) + root_above(up(quarter + up(up(rest) / penalty.l2))))
    stretched = 0.0 if stretch == 1 else (stretch - 1) * root_above(measured.w.squared_length())
    w_error = above(radius + stretched + space.moved, 4)
    return Bounds(lower, upper, stretch, float(radius), float(w_error))


def _stretched(problem: Problem, space: Space, measured: Measured) -> tuple[float, Floats, Floats]:
    """Return a factor for (w, b), and bounds on each shortfall ``h - t`` once it is applied.

    A hard margin needs every margin stretched to its threshold. So does a huge C on separable
    data, where a slack of one rounding error would cost more than the stretch.
    """
    loss, h, margins = problem.loss, problem.h, problem.margins(measured.products, space.b)
    stretch, shortfall, is_met = 1.0, h - margins, space.is_met
    if problem.can_stretch:
        is_hard = problem.is_own & loss.is_hard
        rows = is_hard if is_hard.any() else problem.is_own
        attained = down(margins.low / h.high).min(where=rows, initial=1.0)
        if is_hard.any():
            stretches = attained > 0
        else:
            price = 2 * (1 - attained) * penalty_above(problem.penalty, measured.w)
            saving = loss.value_above(shortfall.high * rows).sum() if attained > _NEARLY_ALL else 0
            stretches = price < saving
        if stretches and attained < 1:
            stretch = float(up(1 / attained))
            shortfall = h - margins * Ball(stretch)
        is_met = is_met | (rows & (stretches or attained == 1))
    return stretch, shortfall.low, np.minimum(shortfall.high, np.where(is_met, 0.0, math.inf))


def _slackness(
    loss: Loss, alpha: Multipliers, low: Floats, high: Floats, losses: Floats, phi: Floats
) -> float:
    """Return an upper bound on the rows' part of the gap, given bounds on their shortfalls.

    It is summed row by row, so errors in the scores of outliers cancel. A row's part is convex in
    its shortfall, and therefore largest at one end.
    """
    rows = np.flatnonzero((alpha.high > 0) | (high > 0))  # the others have no part
    least, most = alpha.low[rows], alpha.high[rows]

    def part(shortfall: Floats, value: Floats) -> Floats:
        return up(value - down(shortfall * np.where(shortfall > 0, least, most)))

    at_low, at_high = part(low[rows], loss.value_above(low)[rows]), part(high[rows], losses[rows])
    return Ball(up(np.maximum(at_low, at_high) + phi[rows])).sum().high


def _linear_part(problem: Problem, alpha: Multipliers) -> Ball:
    """Return ``h @ alpha``."""
    values, rows = alpha.nonzero()
    return (problem.h[rows] * values).sum()


def _within_l1(problem: Problem, space: Space, dual: Ball, v: Vector) -> float:
    """Return a lower bound under pure L1, where the dual also asks for ``|v|_inf <= l1``.

    Alpha is drawn towards an anchor that meets this with room to spare, and which is 0 if q is.
    The norm is convex and the dual concave, so the values at the two ends suffice.
    """
    l1, size = problem.penalty.l1, v.coefficients.size.max()
    if size <= l1:
        return float(dual.low)
    anchor = feasible(problem, np.zeros(len(problem.y)))
    anchor_size = space.measure(*problem.combine(*anchor.nonzero())).v.coefficients.size.max()
    if not anchor_size < l1:
        return -math.inf
    base = _linear_part(problem, anchor) - Ball(problem.loss.conjugate_above(anchor.high)).sum()
    share = below((l1 - anchor_size) / (size - anchor_size), 3)
    return float((base + (dual - base) * Ball(share)).low)


def penalty_above(penalty: Penalty, w: Vector) -> float:
    """Return an upper bound on the penalty of w."""
    value = _quadratic(penalty, w)
    return (value + _absolute(penalty, w).sum() if penalty.l1 else value).high


def minimiser(penalty: Penalty, v: Vector) -> Vector:
    """Return w(alpha), which is v shrunk towards 0 by l1 and divided by l2 > 0."""
    if penalty.l1:  # shrinking, like clipping, moves no two numbers apart
        shrunk = v.coefficients - Ball(_clipped(penalty, v).middle)
        v = Vector(shrunk, shrunk)
    return Vector(*(part.over(penalty.l2) for part in v))


def penalty_conjugate_above(penalty: Penalty, w_alpha: Vector) -> float:
    """Return an upper bound on the conjugate at the v whose `minimiser` is given."""
    return _quadratic(penalty, w_alpha).high


def kinks_above(penalty: Penalty, w: Vector, v: Vector) -> float:
    """Return an upper bound on ``value(w) + conjugate(v) - v @ w - l2 |w - w(alpha)|² / 2``."""
    if not penalty.l1:
        return 0.0
    return (_absolute(penalty, w) - w.coefficients * _clipped(penalty, v)).sum().high


def _quadratic(penalty: Penalty, w: Vector) -> Ball:
    return (Ball(w.squared_length()) * Ball(penalty.l2)).over(2.0)


def _absolute(penalty: Penalty, w: Vector) -> Ball:
    return Ball(abs(w.coefficients.middle), w.coefficients.radius) * Ball(penalty.l1)


def _clipped(penalty: Penalty, v: Vector) -> Ball:
    return Ball(np.clip(v.coefficients.middle, -penalty.l1, penalty.l1), v.coefficients.radius)
