"""Dual coordinate ascent, for data with so many rows and columns that no factorisation is cheap.

The passes, their random order and the shrinking are those of Hsieh, Chang, Lin, Keerthi and
Sundararajan, "A dual coordinate descent method for large-scale linear SVM" (ICML 2008). That has no
free intercept, whose equality would block every single coordinate. Here the method of multipliers
handles it: b moves with the imbalance ``alpha @ e - q`` during a pass, and stays there after it.
"""

from __future__ import annotations

import numpy as np

from svmopt import _core
from svmopt.data.arrays import Floats, Indices
from svmopt.data.rows import DesignMatrix
from svmopt.solvers.clock import Clock
from svmopt.solvers.optimality import estimated_gap, violations
from svmopt.solvers.presolve import Iterate, Presolved

# Newton's method takes over unless so many checks of the gap cut it by the factor below.
_PATIENCE = 6
_PROGRESS = 3
# The penalty on the imbalance, relative to a typical |x|². A large one would shorten every step.
_IMBALANCE_PENALTY = 0.01
# A row at a bound stays in the working set if its violation is above minus this fraction of the
# last pass's largest move.
_SHRINKING = 0.25
# The most passes between two checks, which otherwise come after two full passes' worth of rows.
_MOST_PASSES = 12
# Rows that still move much get passes of their own if they are under this fraction of the rest.
_FEW = 0.2
_MOST_SHORT_PASSES = 50


def ascend(
    problem: Presolved, A: DesignMatrix, start: Iterate, tol: float, clock: Clock
) -> tuple[Iterate, bool]:
    """Run dual coordinate ascent from `start` until it converges, stalls or runs out of time.

    `A` is the design matrix of the linear SVM `problem`. Returns the last iterate (alpha, b, w),
    and whether its estimated relative duality gap is within `tol`.
    """
    y = problem.y
    loss = problem.loss
    d = problem.X.shape[1]
    alpha = start.alpha.copy()
    support = np.flatnonzero(start.alpha)
    wb = A.combine(support, (alpha * y)[support])
    imbalance = wb[d:] - problem.q
    wb[d:] = start.b
    rho = _IMBALANCE_PENALTY * (problem.diagonal.mean() or 1)
    sigma = 1 / (problem.diagonal + rho * np.maximum(np.square(problem.e).sum(axis=1), 1))
    random = np.random.default_rng(0)
    gaps = [np.inf] * _PATIENCE
    largest_move = np.inf

    def one_pass(rows: Indices) -> tuple[Indices, Floats]:
        """Update each row's alpha once, in random order. Return that order and each move's size."""
        order = random.permutation(rows)
        clock.steps += 1
        return order, _core.ascent_pass(
            A.loops, order, y, problem.h, loss.costs, loss.p, sigma, rho, alpha, wb, imbalance
        )

    while True:
        u = problem.h - y * A.times(wb)
        gap = estimated_gap(problem, alpha, u)
        gaps.append(gap)
        clock.report(gap)
        if gap <= tol / 2 or gap > gaps[-1 - _PATIENCE] / _PROGRESS or clock.expired:
            return Iterate(alpha, wb[d:], wb[:d]), gap <= tol / 2
        working = np.flatnonzero(violations(loss, alpha, u) > -_SHRINKING * largest_move)
        for _ in range(min(2 * len(y) // max(len(working), 1), _MOST_PASSES)):
            order, moves = one_pass(working)
            # The slow directions are pairs of near-equal rows, which zigzag long after the rest
            # have settled. They get many short passes of their own.
            slow = order[moves > np.sqrt(moves @ moves / max(len(working), 1))]
            largest_move = moves.max(initial=0)
            if 0 < len(slow) < _FEW * len(working):
                for _ in range(min(len(working) // len(slow), _MOST_SHORT_PASSES)):
                    one_pass(slow)
