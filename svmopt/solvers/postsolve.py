"""From a solver's numbers to a `Solution` that loses nothing to rounding."""

from __future__ import annotations

import math

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.data.arrays import EPSILON, Floats
from svmopt.kkt.conditions import SUM_ERROR
from svmopt.problems.point import Point
from svmopt.problems.statement import Statement

# A row within this share of its threshold counts as on the margin.
_TOUCHING = 1e-9
# A row that lacks more than this share of its margin is short by more than rounding.
_FAR_SHORT = 0.5
# The least share of the objective that is worth a stretch: with w at hand, and with a kernel,
# where it takes another pass over the data. The second is also the most that one may cost.
_WORTH, _WORTH_A_PASS = 1e-12, 1e-9


def assemble(svm: Statement, alpha: Floats, b: Floats, w: Floats | None, solver: str) -> Solution:
    """Return the solution with a feasible alpha, for intercepts b about the samples' centre.

    If w is None it is ``w(alpha)``. A row that belongs on the margin and falls short by 1e-16
    costs that times C, or breaks a hard margin. Where this matters, (w, b) is stretched a little,
    which costs only twice the stretch.
    """
    form = svm.form
    feasible = form.repaired(alpha)
    # Balancing would move a bounded alpha off its bound for the sake of one rounding.
    if abs(feasible - alpha).sum() > SUM_ERROR * feasible.sum() or alpha.min() < 0:
        alpha = feasible
    alpha = np.minimum(alpha, form.loss.alpha_max)

    def stretched(by: float) -> Solution:
        multipliers = by * alpha if w is None else alpha
        normal = form.penalty.minimiser(form.combine(multipliers)) if w is None else by * w
        return Solution.of(svm, Point.about_centre(form, normal, by * b), multipliers, solver)

    solution, loss = stretched(1.0), form.loss
    point, objective = solution.point, solution.objective
    near = np.flatnonzero((point.shortfalls > -_TOUCHING * form.h) & (alpha < loss.costs))
    h, u = form.h[near], point.shortfalls[near]
    if not (near.size and np.all((h > 0) & (u < _FAR_SHORT * h)) and 0 < objective < math.inf):
        return solution
    if w is None and np.any((alpha == loss.costs) & (alpha > 0)):
        return solution  # stretching alpha would push it past its bound

    terms = 0.0 if w is None else (abs(form.samples.X[form.index[near]]) @ abs(w)).max()
    rounding = 2 * EPSILON * (terms + abs(b).max(initial=0)) + math.ulp(solution.b)
    short = np.maximum(u + rounding, 0)
    lack = float((short / h).max())
    if form.is_hard_margin:
        # The objective already counts the stretch that is due; only the safety on top is a cost.
        at_stake, price, worth = lack, max(1 - point.margin_ratio, _WORTH), 0.0
    else:
        part, worth = loss.take(near), _WORTH
        at_stake = part.value(short).sum() / objective
        price = min(at_stake / 2, part.value(0 * h + rounding).sum() / objective, _WORTH_A_PASS)
    if at_stake > (_WORTH_A_PASS if w is None else worth) and lack < _FAR_SHORT:
        other = stretched(1 / (1 - lack))
        if other.objective <= objective * (1 + price):
            return other
    return solution
