"""An enclosure of an exactly feasible dual point near a given alpha.

The point is a vector of real numbers, which need not be floats.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from svmopt.data.arrays import Floats, Indices
from svmopt.kkt.proofs.balls import Ball
from svmopt.kkt.proofs.problem import Problem
from svmopt.kkt.proofs.rounding import above, below

# The multipliers of added constraints on b may be larger than the other rows can balance. They are
# then reduced by each of these shares in turn.
_CUTS = (0, *(16.0**-k for k in range(12, -1, -1)))


class AlphaBounds(NamedTuple):
    """Lower and upper bounds on each entry of a vector of dual multipliers."""

    low: Floats
    high: Floats

    def ball(self, rows: Indices) -> Ball:
        """Return a ball that contains the multipliers of these rows."""
        return Ball.between(self.low[rows], self.high[rows])

    def nonzero(self) -> tuple[Ball, Indices]:
        """Return a ball around the multipliers that may be positive, and their row indices."""
        rows = np.flatnonzero(self.high)
        return self.ball(rows), rows


def feasible_alpha(problem: Problem, given: Floats) -> AlphaBounds:
    """Return bounds on an exactly dual feasible alpha that is near the `given` one.

    It lies within its box, and meets the dual's equalities, such as ``y @ alpha = 0``, exactly. If
    none is found, the upper bounds are infinite, and so prove nothing.
    """
    alpha = np.clip(given, 0, problem.loss.alpha_max_low)
    constrains_b = ~problem.is_data_row & problem.e.any(axis=1)
    for cut in _CUTS:
        found = _balanced(problem, alpha * (1 - cut * constrains_b))
        if found:
            return found
    return AlphaBounds(np.zeros_like(alpha), np.full_like(alpha, math.inf))


def _balanced(problem: Problem, alpha: Floats) -> AlphaBounds | None:
    """Return bounds on alpha adjusted to meet the dual's equalities exactly, or None on failure.

    Each intercept has one equality, such as ``y @ alpha = 0``. The class with the larger sum is
    scaled down, and if that is not enough the other is increased. Rounding may hide which class is
    which, so the bounds hold either way.
    """
    low = alpha.copy()
    high = alpha.copy()
    loss = problem.loss
    for j, e in enumerate(problem.e.T):
        q = problem.q[j]
        added = np.flatnonzero(~problem.is_data_row & (e != 0) & (alpha > 0))
        if added.size:
            q -= (Ball(alpha[added]) * Ball(e[added])).sum()
        sides = {sign: np.flatnonzero(problem.is_data_row & (e == sign)) for sign in (1, -1)}
        totals = {sign: Ball(alpha[rows]).sum() for sign, rows in sides.items()}
        for sign, rows in sides.items():
            current = alpha[rows]
            target = q.signed(sign)
            least, most = _ratio_bounds(totals[-sign] + target, totals[sign])
            low[rows] = below(current * least, 1)
            high[rows] = np.minimum(above(current * most, 1), current)

            deficit = target - totals[sign]
            if target.middle <= -target.radius or deficit.high <= 0:
                continue
            room = AlphaBounds(
                loss.alpha_max_low[rows] - current, loss.alpha_max_high[rows] - current
            )
            increase = _increase(deficit, room, current, is_known_to_fit=not added.size)
            if increase is None:
                return None
            low[rows] = below(low[rows] + increase.low, 1)
            high[rows] = np.where(
                increase.high > 0, above(high[rows] + increase.high, 1), high[rows]
            )
    return AlphaBounds(low, high)


def _increase(
    deficit: Ball, room: AlphaBounds, alpha: Floats, is_known_to_fit: bool
) -> AlphaBounds | None:
    """Return bounds on increases of alpha that sum to `deficit`, or None if they do not fit.

    They are proportional to each row's `room` below its upper bound, and if possible are 0 where
    alpha is. `is_known_to_fit` says that the dual is feasible. That settles the case in which the
    room equals the deficit to within rounding, as it does when a single alpha is feasible.
    """
    for cap in (np.minimum(alpha, 2 * deficit.high), 2 * deficit.high):
        low, high = below(np.minimum(room.low, cap), 1), above(np.minimum(room.high, cap), 1)
        total = Ball.between(low, high).sum()
        if total.low >= deficit.high:
            break
    else:
        if not is_known_to_fit or total.high < deficit.low:
            return None
    least, most = _ratio_bounds(deficit, total)
    return AlphaBounds(below(low * least, 1), np.where(cap > 0, above(high * most, 1), 0.0))


def _ratio_bounds(part: Ball, whole: Ball) -> tuple[float, float]:
    """Return lower and upper bounds on ``part / whole`` clipped to [0, 1], for whole >= 0."""
    least = below(np.minimum(part.low / whole.high, 1.0), 1)
    most = above(np.maximum(part.high, 0.0) / np.maximum(whole.low, 0.0), 1)
    return float(least), min(float(most), 1.0)
