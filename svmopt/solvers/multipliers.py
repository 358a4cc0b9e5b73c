"""The multipliers that give a linear classifier (w, b) the least duality gap.

The gap ``P(w, b) - D(alpha)`` is least at the dual optimum, whatever (w, b) is, and it is then the
true excess of the objective. The KKT conditions alone do not give that alpha: they leave it open on
the margin, and no threshold tells which rows a rough w meant to put there. So D is raised by
proximal steps, which start at the given (w, b).

Nothing here is trusted: a poor alpha can only widen the gap that `verify` measures.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmopt.data.arrays import EPSILON, Floats
from svmopt.kkt.conditions import SUM_ERROR
from svmopt.problems.form import Form
from svmopt.problems.point import Point
from svmopt.solvers.proximal import ProximalIterate, column_squares

_MOST_ROUNDS = 30  # proximal steps, of which 4 to 10 are usual
_ENOUGH = 2  # so many steps in a row that move nothing, or do not converge, end the ascent
# The factors on sigma for the single long steps, which suit points of every accuracy.
_LEAPS = 1e10, 1e8, 1e6, 1e4, 1e2
# The search ends once the error in alpha accounts for no more than this fraction of the gap.
_SHARE = 1e-6
_ROUNDING = 16 * EPSILON  # of a sum, relative to its terms


@np.errstate(all="ignore")  # a point that overflows is simply not used as the start
def best_multipliers(point: Point) -> Floats:
    """Return the feasible alpha that gives the least duality gap with a linear SVM's (w, b)."""
    form = point.form
    best = form.repaired(np.zeros(len(form)))
    lower = -math.inf
    upper = math.inf
    flat = Point(form, 0 * point.w, 0 * point.b).at_best_intercepts()
    start = point if point.objective < flat.objective or form.added else flat
    for alpha, nearby in _ascent(start):
        alpha, D = _feasible(form, alpha)
        if abs(alpha @ form.e - form.q).sum() > SUM_ERROR * alpha.sum():
            continue  # the multipliers of added constraints leave no balance, so D is no bound
        rounding = _ROUNDING * abs(D)
        added_slacks = nearby.slacks(nearby.shortfalls[form.data_rows.stop :])
        if not added_slacks.any():
            upper = min(upper, nearby.objective)
        if D + rounding >= lower:
            best = alpha
            lower = D
        if upper - lower + rounding <= _SHARE * min(point.objective - lower, abs(lower)):
            break
    return best


def _feasible(form: Form, alpha: Floats) -> tuple[Floats, float]:
    """Return alpha made dual feasible as the KKT check would do it, and its dual objective."""
    alpha = form.repaired(alpha)
    alpha *= form.penalty.feasible_share(form.combine(alpha))
    w = form.penalty.minimiser(form.combine(alpha))
    D = form.h @ alpha - form.loss.conjugate(alpha).sum() - form.penalty.l2 * (w @ w) / 2
    return alpha, float(D)


def _ascent(point: Point) -> Iterator[tuple[Floats, Point]]:
    """Run the proximal point method from `point`, and yield alpha and (w, b) after each step."""
    form = point.form
    penalty = point.form.penalty
    squares = column_squares(form.samples.X)
    # The first step can reach the size that the penalty, or else the objective, gives alpha.
    length = math.sqrt(form.samples.diagonal.mean()) or 1.0
    sigma = penalty.l2 / length**2 + penalty.l1 / length / point.scale
    if form.scale and point.objective < math.inf:
        sigma = max(sigma, point.objective / len(form) / form.scale**2)

    first = ProximalIterate(
        point, np.zeros(len(form)), penalty.l1 * np.sign(point.w), sigma, squares
    )
    state = first
    unmoved = 0
    unsolved = 0
    for _ in range(_MOST_ROUNDS):
        last = state
        state, is_solved = last.step()
        yield state.alpha, state.point
        # A move over sigma is a misfit of the margins, which ends at their rounding.
        misfit = abs(last.moves(state.alpha, state.s)).max() / last.sigma
        unmoved = 0 if misfit > _ROUNDING * state.point.scale else unmoved + 1
        unsolved = 0 if is_solved else unsolved + 1
        if unmoved == _ENOUGH:
            return
        if unsolved == _ENOUGH:
            break
    # Newton's method can get lost among the kinks of a wide L1 problem. One long step barely moves
    # (w, b), and so meets few: it suits a point whose error is about 1 / sigma.
    for leap in _LEAPS:
        state, _ = replace(first, sigma=leap * sigma).step()
        yield state.alpha, state.point
