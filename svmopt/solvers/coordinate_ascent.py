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

_PATIENCE, _PROGRESS = 6, 3  # Newton's method takes over unless six checks cut the gap threefold
_IMBALANCE_PRICE = 0.01  # beside a typical |x|²; a high one would shorten every step
_SHRINKING = 0.25  # a row at a bound is kept within this share of the last pass's largest move
_MOST_PASSES = 12  # between two checks, which otherwise come after two passes' worth of rows
_FEW, _MOST_SHORT_PASSES = 0.2, 50  # the share of rows that earns passes of its own, and how many


def ascend(
    problem: Presolved, A: DesignMatrix, start: Iterate, tol: float, clock: Clock
) -> tuple[Iterate, bool]:
    """Improve `start` while that goes well. Return the point, and whether its gap is within tol."""
    y, loss, d = problem.y, problem.loss, problem.X.shape[1]
    alpha, support = start.alpha.copy(), np.flatnonzero(start.alpha)
    plane = A.combine(support, (alpha * y)[support])
    imbalance, plane[d:] = plane[d:] - problem.q, start.b
    rho = _IMBALANCE_PRICE * (problem.diagonal.mean() or 1)
    sigma = 1 / (problem.diagonal + rho * np.maximum(np.square(problem.e).sum(axis=1), 1))
    random, gaps, largest_move = np.random.default_rng(0), [np.inf] * _PATIENCE, np.inf

    def one_pass(rows: Indices) -> tuple[Indices, Floats]:
        order, clock.steps = random.permutation(rows), clock.steps + 1
        return order, _core.ascent_pass(
            A.loops, order, y, problem.h, loss.costs, loss.p, sigma, rho, alpha, plane, imbalance
        )

    while True:
        u = problem.h - y * A.times(plane)
        gaps.append(gap := estimated_gap(problem, alpha, u))
        clock.report(gap)
        if gap <= tol / 2 or gap > gaps[-1 - _PATIENCE] / _PROGRESS or clock.expired:
            return Iterate(alpha, plane[d:], plane[:d]), gap <= tol / 2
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
