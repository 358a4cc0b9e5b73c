"""The multipliers that support a given plane best.

The gap ``P(w, b) - D(alpha)`` is least at the dual optimum, whatever the plane is, and is then the
plane's true excess. The conditions alone do not give that alpha: they leave it open on the margin,
and no threshold tells which rows a rough plane meant to put there. So D is raised by proximal
steps, which start at the given plane.

Nothing here is trusted: a poor alpha can only widen the gap that `verify` measures.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmopt.data.arrays import EPSILON, Floats
from svmopt.problems.form import Form
from svmopt.problems.point import Point
from svmopt.solvers.proximal import Step, column_squares

_MOST_ROUNDS = 30  # 4 to 10 are usual
_ENOUGH = 2  # rounds in a row that move nothing, or that run out of steps
_LEAPS = 1e10, 1e8, 1e6, 1e4, 1e2  # of sigma, for planes of every accuracy
_SHARE = 1e-6  # the search ends once alpha is to blame for no more than this share of the gap
_ROUNDING = 16 * EPSILON  # of a sum, relative to its terms


@np.errstate(all="ignore")  # a wild plane overflows, and is then no place to start from
def best_multipliers(point: Point) -> Floats:
    """Return the feasible multipliers that leave a plane of a linear problem the least gap."""
    form = point.form
    best, lower, upper = form.repaired(np.zeros(len(form))), -math.inf, math.inf
    flat = Point(form, 0 * point.w, 0 * point.b).at_best_intercepts()
    start = point if point.objective < flat.objective or form.added else flat
    for alpha, nearby in _ascent(start):
        alpha, D = _feasible(form, alpha)
        rounding = _ROUNDING * abs(D)
        if not nearby.slacks(
            nearby.shortfalls[form.data_rows.stop :]
        ).any():  # it meets any added rows
            upper = min(upper, nearby.objective)
        if D + rounding >= lower:
            best, lower = alpha, D
        if upper - lower + rounding <= _SHARE * min(point.objective - lower, abs(lower)):
            break
    return best


def _feasible(form: Form, alpha: Floats) -> tuple[Floats, float]:
    """Return alpha as the check will repair it, and its dual objective."""
    alpha = form.repaired(alpha)
    alpha *= form.penalty.feasible_share(form.combine(alpha))
    w = form.penalty.minimiser(form.combine(alpha))
    D = form.h @ alpha - form.loss.conjugate(alpha).sum() - form.penalty.l2 * (w @ w) / 2
    return alpha, float(D)


def _ascent(point: Point) -> Iterator[tuple[Floats, Point]]:
    """Yield alpha after each proximal step, with the plane at which it was found."""
    form, penalty = point.form, point.form.penalty
    squares = column_squares(form.samples.X)
    # The first step can reach the size that the penalty, or else the objective, gives alpha.
    length = math.sqrt(form.samples.diagonal.mean()) or 1.0
    sigma = penalty.l2 / length**2 + penalty.l1 / length / point.scale
    if form.scale and point.objective < math.inf:
        sigma = max(sigma, point.objective / len(form) / form.scale**2)

    first = Step(point, np.zeros(len(form)), penalty.l1 * np.sign(point.w), sigma, squares)
    step, still, unsolved = first, 0, 0
    for _ in range(_MOST_ROUNDS):
        last, (step, is_solved) = step, step.taken()
        yield step.alpha, step.point
        # A move over sigma is a misfit of the margins, which ends at their rounding.
        misfit = abs(last.moves(step.alpha, step.s)).max() / last.sigma
        still = 0 if misfit > _ROUNDING * step.point.scale else still + 1
        unsolved = 0 if is_solved else unsolved + 1
        if still == _ENOUGH:
            return
        if unsolved == _ENOUGH:
            break
    # Newton's method can get lost among the kinks of a wide L1 problem. One long step barely moves
    # the plane, and so meets few: it suits a plane whose error is about 1 / sigma.
    for leap in _LEAPS:
        step, _ = replace(first, sigma=leap * sigma).taken()
        yield step.alpha, step.point
