"""The test for w = 0 under the hinge loss, where every row of the heavier class is on the margin.

That is the worst case for an active-set method, and common on imbalanced data. It is optimal
exactly when that class has multipliers ``0 <= a <= c`` whose sum, and weighted sum of x, are those
of the lighter class at its full costs. With z = (x, 1) and that `target`, the a of least
``sum a² / c`` is ``c clip(z @ lam, 0, 1)``, and Newton's method finds the d + 1 numbers lam. If
there is no such a, lam soon shows it: ``sum c max(0, z @ lam) < target @ lam``.
"""

from __future__ import annotations

import numpy as np

from svmopt import _core
from svmopt.data.arrays import Floats
from svmopt.data.rows import DesignMatrix
from svmopt.solvers.clock import Clock
from svmopt.solvers.presolve import Iterate, Presolved

_FEW_ROWS = 300  # of the heavier class: on fewer, the general method is as quick
_ROWS_PER_COLUMN = 4  # with fewer, some direction nearly always tells the classes apart
_MOST_COLUMNS = 2000
_MOST_STEPS, _MOST_TRIALS = 40, 20  # of Newton's method, which takes 4 to 15, and of a line search
_RIDGE = 1e-11  # of each column's square: one-hot columns are dependent
_SOLVED = 1e-12  # what is left of each column's sum, relative to the size that it can have
_FLAT_ENOUGH = 0.1  # the share of its first slope at which a line search ends


def constant_optimum(problem: Presolved, A: DesignMatrix, clock: Clock) -> Iterate | None:
    """Return the optimum if it is w = 0. None means that it is not, or that this cannot tell."""
    y, loss, h, d = problem.y, problem.loss, problem.h, problem.X.shape[1]
    is_plain = problem.q.tolist() == [0] and problem.tilt is None and h.min() == h.max() > 0
    if loss.is_smooth or loss.hard.size or not is_plain or d > _MOST_COLUMNS:
        return None
    sign = np.sign(y @ loss.costs)
    heavy, light = np.flatnonzero(y == sign), np.flatnonzero(y != sign)
    if len(heavy) < max(_FEW_ROWS, _ROWS_PER_COLUMN * d):
        return None
    target, c = A.combine(light, loss.costs[light]), loss.costs[heavy]
    if (a := _multipliers(A.take(heavy), c, target, clock)) is None:
        return None
    alpha = loss.costs.copy()
    alpha[heavy] = a
    return Iterate(alpha, sign * h[:1], np.zeros(d))


def _multipliers(Z: DesignMatrix, c: Floats, target: Floats, clock: Clock) -> Floats | None:
    rows, share = np.arange(len(c)), target[-1] / c.sum()
    lam, s = np.append(0 * target[:-1], share), np.full(len(c), share)
    g = target - Z.combine(rows, c * share)
    # Most data is ruled out by the line between the classes' means, with no matrix at all.
    along = Z.times(g)
    cut = np.partition(along, k := int((1 - share) * (len(c) - 1)))[k]
    if c @ np.maximum(along - cut, 0) < target @ g - cut * target[-1]:
        return None

    gram, weights = np.zeros((len(g), len(g))), np.zeros(len(c))
    for steps in range(_MOST_STEPS):
        change = c * ((s > 0) & (s < 1)) - weights
        Z.loops.add_gram(moved := np.flatnonzero(change != 0), change[moved], gram)
        weights += change
        if not steps:
            squares = np.maximum(gram.diagonal(), target**2 / c.sum())
            squares[squares == 0] = 1
        if np.all(g**2 <= _SOLVED**2 * squares * c.sum()):
            return c * np.clip(s, 0, 1)
        if clock.expired or not _core.cholesky(R := gram.copy(), _RIDGE * squares):
            break
        step, clock.steps = _core.cholesky_solve(R, g), clock.steps + 1
        along = Z.times(step)
        t = _line_search(s, along, c * along, g @ step)
        lam, s = lam + t * step, s + t * along
        if c @ np.maximum(s, 0) < target @ lam:
            break
        g = target - Z.combine(rows, c * np.clip(s, 0, 1))
    return None


def _line_search(s: Floats, along: Floats, pulls: Floats, slope: float) -> float:
    """Return a t at which ``pulls @ clip(s + t along)`` has risen by about `slope`."""
    low, high, t, start = 0.0, np.inf, 1.0, np.clip(s, 0, 1)
    for _ in range(_MOST_TRIALS):
        excess = pulls @ (np.clip(s + t * along, 0, 1) - start) - slope
        if abs(excess) <= _FLAT_ENOUGH * slope:
            break
        low, high = (t, high) if excess < 0 else (low, t)
        t = 4 * t if high == np.inf else (low + high) / 2 if low else t / 8
    return t
