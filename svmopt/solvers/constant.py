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

# With fewer rows in the heavier class, the general method is as quick.
_FEW_ROWS = 300
# With fewer rows for each column, some direction nearly always tells the classes apart.
_ROWS_PER_COLUMN = 4
_MOST_COLUMNS = 2000
_MOST_STEPS = 40  # of Newton's method, which usually takes 4 to 15
_MOST_TRIALS = 20  # of a line search
# A ridge, relative to each column's squared length, since one-hot columns are dependent.
_RIDGE = 1e-11
# The residual at which a column's equation counts as solved, relative to its possible size.
_SOLVED = 1e-12
# A line search ends when the slope has fallen to this fraction of the first.
_FLAT_ENOUGH = 0.1


def constant_optimum(problem: Presolved, A: DesignMatrix, clock: Clock) -> Iterate | None:
    """Return the optimal (alpha, b, w) if a quick test shows that w = 0 is optimal, or else None.

    None also means that the test does not apply, or could not tell. `A` is the problem's design
    matrix, with a column for the intercept.
    """
    y = problem.y
    loss = problem.loss
    h = problem.h
    d = problem.X.shape[1]
    is_plain = problem.q.tolist() == [0] and problem.linear_term is None and h.min() == h.max() > 0
    if loss.is_smooth or loss.hard.size or not is_plain or d > _MOST_COLUMNS:
        return None
    sign = np.sign(y @ loss.costs)
    heavy = np.flatnonzero(y == sign)
    light = np.flatnonzero(y != sign)
    if len(heavy) < max(_FEW_ROWS, _ROWS_PER_COLUMN * d):
        return None
    target = A.combine(light, loss.costs[light])
    c = loss.costs[heavy]
    a = _multipliers(A.take(heavy), c, target, clock)
    if a is None:
        return None
    alpha = loss.costs.copy()
    alpha[heavy] = a
    return Iterate(alpha, sign * h[:1], np.zeros(d))


def _multipliers(Z: DesignMatrix, c: Floats, target: Floats, clock: Clock) -> Floats | None:
    """Return multipliers ``0 <= a <= c`` with ``a @ Z = target``, or None if none are found."""
    rows = np.arange(len(c))
    share = target[-1] / c.sum()
    lam = np.append(0 * target[:-1], share)
    s = np.full(len(c), share)
    g = target - Z.combine(rows, c * share)
    # Most data is ruled out by the line between the classes' means, with no matrix at all.
    direction = Z.times(g)
    k = int((1 - share) * (len(c) - 1))
    cut = np.partition(direction, k)[k]
    if c @ np.maximum(direction - cut, 0) < target @ g - cut * target[-1]:
        return None

    gram = np.zeros((len(g), len(g)))
    weights = np.zeros(len(c))
    for steps in range(_MOST_STEPS):
        change = c * ((s > 0) & (s < 1)) - weights
        moved = np.flatnonzero(change != 0)
        Z.loops.add_gram(moved, change[moved], gram)
        weights += change
        if not steps:
            squares = np.maximum(gram.diagonal(), target**2 / c.sum())
            squares[squares == 0] = 1
        if np.all(g**2 <= _SOLVED**2 * squares * c.sum()):
            return c * np.clip(s, 0, 1)
        R = gram.copy()
        if clock.expired or not _core.cholesky(R, _RIDGE * squares):
            break
        step = _core.cholesky_solve(R, g)
        clock.steps += 1
        direction = Z.times(step)
        t = _line_search(s, direction, c * direction, float(g @ step))
        lam = lam + t * step
        s = s + t * direction
        if c @ np.maximum(s, 0) < target @ lam:
            break
        g = target - Z.combine(rows, c * np.clip(s, 0, 1))
    return None


def _line_search(s: Floats, direction: Floats, weights: Floats, slope: float) -> float:
    """Return a step length t for Newton's method, by expansion and bisection.

    At t, ``weights @ clip(s + t direction, 0, 1)`` has risen by about `slope`.
    """
    low = 0.0
    high = np.inf
    t = 1.0
    start = np.clip(s, 0, 1)
    for _ in range(_MOST_TRIALS):
        excess = weights @ (np.clip(s + t * direction, 0, 1) - start) - slope
        if abs(excess) <= _FLAT_ENOUGH * slope:
            break
        if excess < 0:
            low = t
        else:
            high = t
        if high == np.inf:
            t *= 4
        elif low:
            t = (low + high) / 2
        else:
            t /= 8
    return t
