"""Bounds on the optimal intercepts, given bounds on each row's product with the optimal w.

A row's breakpoint is the intercept at which its margin equals its threshold. A larger intercept
gives the negative rows more slack and the positive rows less. It is too large once the objective's
derivative, ``q + (the negative rows' alphas) - (the positive rows' alphas)``, must be positive.
"""

from __future__ import annotations

import math

import numpy as np

from svmopt.data.arrays import EPSILON, Floats, Indices, Mask
from svmopt.kkt.proofs.balls import Ball
from svmopt.kkt.proofs.dual_point import AlphaBounds
from svmopt.kkt.proofs.problem import COST_ROUNDINGS, Loss, Problem
from svmopt.kkt.proofs.rounding import above, below, power_above, power_below, up


def optimal_intercepts(problem: Problem, products: Ball, alpha: AlphaBounds, gap: float) -> Ball:
    """Return a ball that contains the intercepts of every optimum, shape (k,).

    `products` encloses each sample's product with the optimal w. `gap` is an upper bound on the
    duality gap between an optimum and alpha.
    """
    loss = problem.loss
    ends = np.empty((2, problem.e.shape[1]))
    shortfalls = problem.h - products[problem.index].signed(problem.y)
    is_shared = np.count_nonzero(problem.e, axis=1) > 1
    for j, e in enumerate(problem.e.T):
        rows = np.flatnonzero((e != 0) & ~is_shared)
        breakpoints = shortfalls[rows].divided_by(e[rows])
        for end, sign in zip(ends, (-1, 1), strict=True):  # a change of sign mirrors the problem
            highs = breakpoints.signed(sign).high
            positive = sign * e[rows] > 0
            if is_shared[e != 0].any():
                is_data_row = problem.is_data_row[rows]
                end[j] = sign * _upper_bound_from_gap(
                    loss, rows[is_data_row], highs[is_data_row], positive[is_data_row], alpha, gap
                )
            else:
                end[j] = sign * _upper_bound(loss, rows, highs, positive, problem.q[j].signed(sign))
    return Ball.between(*ends)


def _upper_bound(loss: Loss, rows: Indices, breakpoints: Floats, positive: Mask, q: Ball) -> float:
    """Return an upper bound on an optimal intercept, from upper bounds on the rows' breakpoints.

    A row's breakpoint is the intercept that puts it exactly on its margin. `positive` marks the
    `rows` whose margin grows with the intercept, and q is the intercept's coefficient in the
    objective.
    """
    hard = loss.is_hard[rows]
    soft = breakpoints[~hard], positive[~hard], loss.weights[rows[~hard]]
    if hard.all() or (loss.is_smooth and q.middle):
        best = math.inf
    elif loss.is_smooth:
        best = _smooth_upper_bound(*soft, loss.p)
    else:
        best = _hinge_upper_bound(*soft, q.divided_by(loss.C).low if q.middle else 0.0)
    # The hard rows leave an interval, and the optimum is its nearest point to the soft rows' best.
    return breakpoints[hard & ~positive].min(initial=breakpoints[hard & positive].max(initial=best))


def _hinge_upper_bound(breakpoints: Floats, positive: Mask, weights: Floats, q: float) -> float:
    """Return an upper bound on the optimal intercept under the weighted hinge loss.

    A row's breakpoint is the intercept that puts it exactly on its margin, and `positive` marks the
    positive class. The bound is the first breakpoint past which the objective must rise. q is a
    lower bound on the intercept's coefficient in the objective, divided by C.
    """
    # Each breakpoint that the intercept passes moves its row's weight to the negative side.
    order = np.argsort(breakpoints)
    roundings = len(breakpoints) + COST_ROUNDINGS
    passed = below(np.cumsum(weights[order]), roundings)
    is_past = passed > up(above(weights[positive].sum(), roundings) - q)
    is_past[-1] |= q > 0 or (q == 0 and not positive.all())  # however light the negative rows are
    return breakpoints[order[is_past.argmax()]] if is_past.any() else math.inf


def _smooth_upper_bound(breakpoints: Floats, positive: Mask, weights: Floats, p: float) -> float:
    """Return an upper bound on the optimal intercept under the loss ``weight * xi**p``, p > 1.

    A row's breakpoint is the intercept that puts it exactly on its margin, and `positive` marks the
    positive class. Past the bound, the negative rows' alphas must outweigh the positive rows'. The
    objective must have no linear term in the intercept.
    """
    from scipy.optimize import brentq

    # Negative rows have slack above `start`, and positive rows below `stop`.
    start, stop = (
        breakpoints[~positive].min(initial=math.inf),
        breakpoints[positive].max(initial=-math.inf),
    )
    if not 0 < stop - start < math.inf:
        return max(start, stop)
    too_large = [stop]

    def excess(b: float) -> float:
        """Return a lower bound on the negative rows' alphas minus the positive rows', at b.

        The result is scaled by a positive factor.
        """
        minus = np.flatnonzero(~positive & (breakpoints < b))
        plus = np.flatnonzero(positive & (breakpoints > b))
        unit = max(b - start, stop - b)  # the largest slack, so that no power overflows
        negative_slopes = power_below(below((b - breakpoints[minus]) / unit, 2), p - 1)
        positive_slopes = power_above(above((breakpoints[plus] - b) / unit, 2), p - 1)
        negative_sum = below((weights[minus] * negative_slopes).sum(), len(minus) + COST_ROUNDINGS)
        positive_sum = above((weights[plus] * positive_slopes).sum(), len(plus) + COST_ROUNDINGS)
        if negative_sum > positive_sum:
            too_large.append(b)
        return (
            float(negative_sum - positive_sum) or -EPSILON
        )  # a tie proves nothing, so the search goes on

    # The root finder only suggests where to look. The answer is a value that `excess` ruled out.
    if excess(stop) > 0:
        brentq(excess, start, stop, xtol=EPSILON, disp=False)
    return min(too_large)


def _upper_bound_from_gap(
    loss: Loss, rows: Indices, breakpoints: Floats, positive: Mask, alpha: AlphaBounds, gap: float
) -> float:
    """Return an upper bound on one of two optimal intercepts that an added constraint links.

    A row's breakpoint is the intercept that puts it exactly on its margin. No row's part of the
    duality gap between an optimum and alpha exceeds the whole `gap`. Past the breakpoint, that part
    grows at the rate alpha for a `positive` row, and under the hinge loss at the rate ``C - alpha``
    for a negative one.
    """
    room = 0.0 if loss.is_smooth else below(loss.cost_low[rows] - alpha.high[rows], 1)
    rates = np.where(positive, alpha.low[rows], room)
    return up(breakpoints + above(gap / rates, 1)).min(initial=math.inf)
