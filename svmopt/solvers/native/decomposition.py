"""Decomposition: optimise a few hundred rows at a time, then update all the scores at once."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmopt import losses
from svmopt.arrays import Floats, Indices
from svmopt.gram import KernelMatrix
from svmopt.kernels import landmarks
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import pairs
from svmopt.solvers.native.cache import RowCache
from svmopt.solvers.native.lagrangian import E, STATS
from svmopt.solvers.native.problem import Problem

# Writing a row to fresh memory costs about as much as computing it from this many features.
_CHEAP_ROW = 100


class Decomposition:
    """The dual in the unknowns ``beta = y alpha``, with ``scores = K @ beta``.

    Scores are only ever updated. If they start exact, single precision in the kernel blurs just
    the change that is made here, so a second call corrects the first.
    """

    def __init__(self, problem: Problem, capacity: int, single: bool) -> None:
        self.problem, self.single, X = problem, single, problem.X
        self.cache = RowCache(problem.kernel, X, capacity, single)
        self.size = int(min(E("Q", 256), max(np.sqrt(capacity / 8), 8)))
        self.keeps_all = getattr(X, "nnz", X.size) > _CHEAP_ROW * X.shape[0]
        bound = losses.ceiling(problem.c, problem.p)
        self.low, self.high = np.where(problem.y > 0, 0, -bound), np.where(problem.y > 0, bound, 0)

    def run(self, beta: Floats, scores: Floats, goal: float, clock: Clock) -> tuple[float, bool]:
        """Improve beta and its scores in place, until no pair of rows gains more than `goal`.

        Return b, and whether the goal was reached before the budget of steps ran out.
        """
        problem, low, high = self.problem, self.low, self.high
        y, c, p, n = problem.y, problem.c, problem.p, len(beta)
        targets = y * (1 - self._slack(beta, c))
        kept, budget = np.zeros(0, np.intp), 40 * n + 5000
        while True:
            v = targets - scores
            rising, falling = np.where(beta < high, v, -np.inf), np.where(beta > low, v, np.inf)
            top, bottom = float(rising.max()), float(falling.min())
            clock.report((top - bottom) ** 2)
            if not top - bottom > goal or budget <= 0 or clock.expired:
                return (top + bottom) / 2, top - bottom <= goal

            rising[kept], falling[kept] = -np.inf, np.inf
            each = (self.size - len(kept)) // 2
            fresh = np.union1d(_least(-rising, each), _least(falling, each))
            W = np.concatenate([kept, np.setdiff1d(fresh, kept, assume_unique=True)])
            X = problem.X[W]
            Z = landmarks(problem.kernel, problem.X, W)
            K, new = KernelMatrix(problem.kernel, Z, single=self.single).block(X), beta[W]
            local_goal = max(goal / 2, (top - bottom) * E("LOC", .1))
            steps = pairs.optimise(K, new, v[W], y[W], c[W], p, low[W], high[W], local_goal, 8 * len(W))
            budget -= max(steps, len(W) // 2)

            moved, free = new != beta[W], (low[W] < new) & (new < high[W])
            # With a huge alpha, rounding in the kernel swamps the scores and can feed on itself.
            blur = np.finfo(K.dtype).eps * np.linalg.norm(new * problem.diagonal[W])
            if not (moved.any() and blur < 0.01):
                return (top + bottom) / 2, False
            rows = W[moved]
            STATS.append((steps, len(rows), top - bottom))
            scores += self.cache.combine(rows, (new - beta[W])[moved], free[moved] | self.keeps_all)
            beta[W], targets[W] = new, y[W] * (1 - self._slack(new, c[W]))
            # Free rows stay for a while, newest last, which stops two blocks undoing each other.
            kept = W[free][-int(self.size * E("KEEP", .5)) :]

    def _slack(self, beta: Floats, c: Floats) -> Any:
        p = self.problem.p
        return 0 if p == 1 else (abs(beta) / (p * c)) ** (1 / (p - 1))


def _least(values: Floats, count: int) -> Indices:
    """Return the places of the `count` least finite values."""
    places = np.argpartition(values, count)[:count] if count < len(values) else np.arange(len(values))
    return places[values[places] < np.inf]
