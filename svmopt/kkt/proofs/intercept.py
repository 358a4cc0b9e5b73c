"""Bounds on the optimal intercepts, given bounds on each row's product with the optimal w.

A row meets its threshold when its intercept is at the row's kink. A larger intercept gives the
negative rows more slack and the positive rows less, and it is too large once the derivative of the
objective, ``q + (the negative rows' alphas) - (the positive rows')``, must be positive.
"""

from __future__ import annotations

import math

import numpy as np

from svmopt.data.arrays import EPSILON, Floats, Indices, Mask
from svmopt.kkt.proofs.balls import Ball
from svmopt.kkt.proofs.dual_point import Multipliers
from svmopt.kkt.proofs.problem import COST_ROUNDINGS, Loss, Problem
from svmopt.kkt.proofs.rounding import above, below, power_above, power_below, up


def optimal_intercepts(problem: Problem, products: Ball, alpha: Multipliers, gap: float) -> Ball:
    """Return a ball that holds the intercepts of every optimum, shape (k,).

    `products` holds those of the samples with the optimal w, and `gap` is at least alpha's.
    """
    loss, ends = problem.loss, np.empty((2, problem.e.shape[1]))
    shortfalls = problem.h - products[problem.index].signed(problem.y)
    is_shared = np.count_nonzero(problem.e, axis=1) > 1
    for j, e in enumerate(problem.e.T):
        rows = np.flatnonzero((e != 0) & ~is_shared)
        kinks = shortfalls[rows].over(e[rows])
        for end, sign in zip(ends, (-1, 1), strict=True):  # a change of sign mirrors the problem
            highs, positive = kinks.signed(sign).high, sign * e[rows] > 0
            if is_shared[e != 0].any():
                own = problem.is_own[rows]
                end[j] = sign * _within_gap(loss, rows[own], highs[own], positive[own], alpha, gap)
            else:
                end[j] = sign * _largest(loss, rows, highs, positive, problem.q[j].signed(sign))
    return Ball.between(*ends)


def _largest(loss: Loss, rows: Indices, kinks: Floats, positive: Mask, q: Ball) -> float:
    """Return an upper bound on an optimal intercept, from an upper bound on each kink."""
    hard = loss.is_hard[rows]
    soft = kinks[~hard], positive[~hard], loss.weights[rows[~hard]]
    if hard.all() or (loss.is_smooth and q.middle):
        best = math.inf
    elif loss.is_smooth:
        best = _balance_point(*soft, loss.p)
    else:
        best = _turning_kink(*soft, q.over(loss.C).low if q.middle else 0.0)
    # The hard rows leave an interval, and the optimum is its nearest point to the soft rows' best.
    return kinks[hard & ~positive].min(initial=kinks[hard & positive].max(initial=best))


def _turning_kink(kinks: Floats, positive: Mask, weights: Floats, q: float) -> float:
    """Do the work of `_largest` for soft rows at p = 1, given a lower bound on q / C."""
    # Each kink that the intercept passes moves the row's whole weight to the negative side.
    order, roundings = np.argsort(kinks), len(kinks) + COST_ROUNDINGS
    passed = below(np.cumsum(weights[order]), roundings)
    is_past = passed > up(above(weights[positive].sum(), roundings) - q)
    is_past[-1] |= q > 0 or (q == 0 and not positive.all())  # however light the negative rows are
    return kinks[order[is_past.argmax()]] if is_past.any() else math.inf


def _balance_point(kinks: Floats, positive: Mask, weights: Floats, p: float) -> float:
    """Do the same for p > 1 and q = 0, where alpha is proportional to ``s * xi**(p - 1)``."""
    from scipy.optimize import brentq

    # Negative rows have slack above `start`, and positive rows below `stop`.
    start, stop = kinks[~positive].min(initial=math.inf), kinks[positive].max(initial=-math.inf)
    if not 0 < stop - start < math.inf:
        return max(start, stop)
    too_large = [stop]

    def excess(b: float) -> float:
        """Return a lower bound on how far the negative rows outweigh the positive ones."""
        minus = np.flatnonzero(~positive & (kinks < b))
        plus = np.flatnonzero(positive & (kinks > b))
        unit = max(b - start, stop - b)  # the largest slack, so that no power overflows
        pulls = power_below(below((b - kinks[minus]) / unit, 2), p - 1)
        pushes = power_above(above((kinks[plus] - b) / unit, 2), p - 1)
        pull = below((weights[minus] * pulls).sum(), len(minus) + COST_ROUNDINGS)
        push = above((weights[plus] * pushes).sum(), len(plus) + COST_ROUNDINGS)
        if pull > push:
            too_large.append(b)
        return float(pull - push) or -EPSILON  # a tie proves nothing, so the search goes on

    # The root finder only suggests where to look. The answer is a value that `excess` ruled out.
    if excess(stop) > 0:
        brentq(excess, start, stop, xtol=EPSILON, disp=False)
    return min(too_large)


def _within_gap(
    loss: Loss, rows: Indices, kinks: Floats, positive: Mask, alpha: Multipliers, gap: float
) -> float:
    """Return an upper bound on an intercept that a constraint ties to the other one.

    No row's part of the gap between an optimum and alpha exceeds the whole. Past its kink, that
    part grows at the rate alpha for a positive row, and at p = 1 ``c - alpha`` for a negative one.
    """
    room = 0.0 if loss.is_smooth else below(loss.cost_low[rows] - alpha.high[rows], 1)
    rates = np.where(positive, alpha.low[rows], room)
    return up(kinks + above(gap / rates, 1)).min(initial=math.inf)
