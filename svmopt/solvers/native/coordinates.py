"""Dual coordinate ascent, for data with so many rows and columns that no factorisation is cheap.

The constraint ``y @ alpha = 0`` would block every single coordinate. It is handled by the method
of multipliers instead: b moves with the imbalance during a pass, and keeps its value after it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from svmopt import losses
from svmopt.arrays import Floats
from svmopt.compiled import reordered
from svmopt.solvers.clock import Clock
from svmopt.solvers.native.optimality import urgency
from svmopt.solvers.native.problem import Point, Problem
from svmopt.solvers.native.proximal import prox
from svmopt.solvers.native.spaces import Features

_PASSES = 4  # between two looks at all the rows
_PATIENCE = 6  # looks, in which the gap has to fall threefold


def ascend(
    problem: Problem, space: Features, start: Point, tol: float, clock: Clock
) -> tuple[Point, bool]:
    """Improve `start` while that goes well. Return the point, and whether its gap is within tol."""
    y, c, p = problem.y, problem.c, problem.p
    alpha, b, support = start.alpha.copy(), start.b, np.flatnonzero(start.alpha)
    w = space.combine(support, (alpha * y)[support])
    rho = 0.03 * (problem.diagonal.mean() or 1)
    sigma = 1 / (problem.diagonal + rho)
    random, gaps, change = np.random.default_rng(0), [np.inf] * _PATIENCE, np.inf
    while True:
        u = 1 - y * (space.scores(w) + b)
        gaps.append(_gap(alpha, u, y, c, p))
        clock.report(gaps[-1])
        if gaps[-1] <= tol / 2 or gaps[-1] > gaps[-1 - _PATIENCE] / 3 or clock.expired:
            return Point(alpha, b, w), gaps[-1] <= tol / 2
        rows = np.flatnonzero(urgency(alpha, u, c, p) > -change / 4)
        for _ in range(_PASSES if change < np.inf else 2):
            order, imbalance = random.permutation(rows), float(y @ alpha)
            b, change = _pass(*space.flat, order, y, c, p, sigma, rho, imbalance, alpha, w, b)


def _gap(alpha: Floats, u: Floats, y: Floats, c: Floats, p: float) -> float:
    """Estimate the relative gap, counting what it would cost to balance alpha."""
    xi, total = np.maximum(u, 0), alpha.sum()
    if total == 0:
        return 1e300
    gap = alpha @ (xi - u) + 2 * abs(y @ alpha)
    if np.isinf(c[0]):
        return float(2 * gap / total + 2 * xi.max())
    loss = losses.penalty(xi, c, p).sum()
    gap += loss + losses.conjugate(alpha, c, p).sum() - alpha @ xi
    return float(np.fmin(gap / (abs(alpha @ (1 - u)) / 2 + loss), 1e300))


@reordered
def _pass(
    bounds: Any, columns: Any, values: Any, order: Any, y: Any, c: Any, p: float, sigma: Any,
    rho: float, imbalance: float, alpha: Any, w: Any, b: float,
) -> tuple[float, float]:  # fmt: skip
    """Maximise over each alpha in turn. Return the new b, and the largest change of a margin."""
    b, largest = b + rho * imbalance, 0.0
    for i in order:
        x, at, score = values[bounds[i] : bounds[i + 1]], columns[bounds[i] : bounds[i + 1]], b
        if columns.size:
            for k in range(x.size):
                score += x[k] * w[at[k]]
        else:
            for k in range(x.size):
                score += x[k] * w[k]
        new = prox(alpha[i] + sigma[i] * (1 - y[i] * score), sigma[i], c[i], p)[0]
        step, alpha[i] = y[i] * (new - alpha[i]), new
        if step == 0:
            continue
        b, largest = b + rho * step, max(largest, abs(step) / sigma[i])
        if columns.size:
            for k in range(x.size):
                w[at[k]] += step * x[k]
        else:
            for k in range(x.size):
                w[k] += step * x[k]
    return b, largest
