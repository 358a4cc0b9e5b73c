"""From a solver's numbers to a `Solution` that loses nothing to rounding."""

from __future__ import annotations

import math

import numpy as np

from svmopt import losses
from svmopt.arrays import EPSILON, Floats, score_at
from svmopt.kkt.candidates import repaired
from svmopt.solution import Solution
from svmopt.svm import SVM


def assemble(svm: SVM, alpha: Floats, b: float, w: Floats | None, solver: str) -> Solution:
    """Return the solution with a feasible alpha, for an intercept b of ``svm._centred``.

    A row that belongs on the margin and falls short by 1e-16 costs that times C, or breaks a hard
    margin. Where this matters, (w, b) is stretched a little, which costs only twice the stretch.
    """
    feasible = repaired(svm, alpha)
    # Balancing would move a bounded alpha off its bound for the sake of one rounding.
    if abs(feasible - alpha).sum() > 64 * EPSILON * feasible.sum() or alpha.min() < 0:
        alpha = feasible
    alpha = np.minimum(alpha, losses.ceiling(svm._costs, svm.p))

    def stretched(by: float) -> Solution:
        if w is None:
            return Solution(svm, alpha=by * alpha, b=by * b)._from(solver)
        plain_b = score_at(-svm._centre, by * w, by * b)
        return Solution(svm, alpha=alpha, b=plain_b, w=by * w)._from(solver)

    solution = stretched(1.0)
    if not math.isfinite(solution.objective) or (
        w is None and np.any(alpha[alpha > 0] == svm._costs[alpha > 0])
    ):
        return solution
    near = np.flatnonzero((solution._margins < 1 + 1e-9) & (alpha < svm._costs))
    if not near.size or solution._margins[near].min() <= 0.5:
        return solution
    terms = abs(svm._centred[near]) @ abs(w) if w is not None else np.zeros(1)
    rounding = 2 * EPSILON * (terms.max() + abs(b)) + math.ulp(solution.b)
    short = losses.slack(solution._margins[near] - rounding)
    cost = short.max()
    if not svm._is_hard:
        cost = losses.penalty(short, svm._costs[near], svm.p).sum() / (solution.objective or 1)
    # With a kernel, stretching takes another pass over the data, so it has to be worth more.
    if cost > (1e-10 if w is None else 0 if svm._is_hard else 1e-12) and short.max() < 0.5:
        other = stretched(1 / (1 - short.max()))
        if svm._is_hard or other.objective <= solution.objective * (1 + cost / 2):
            return other
    return solution
