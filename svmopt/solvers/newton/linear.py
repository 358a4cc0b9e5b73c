"""The solver for the linear kernel: Newton's method, after coordinate ascent on large data."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from svmopt import _core
from svmopt.data.arrays import EPSILON, Floats
from svmopt.data.rows import DesignMatrix
from svmopt.problems.point import Point
from svmopt.solvers.clock import Clock
from svmopt.solvers.constant import constant_optimum
from svmopt.solvers.coordinate_ascent import ascend
from svmopt.solvers.infeasibility import DivergenceWatch
from svmopt.solvers.newton.features import LinearSpace
from svmopt.solvers.newton.lagrangian import SigmaSchedule, first_sigma, rounds
from svmopt.solvers.newton.semismooth import State
from svmopt.solvers.optimality import estimated_gap, free_count, snapped, violations
from svmopt.solvers.presolve import ROUNDING, Iterate, Presolved

# With more rows and more columns than this, coordinate ascent goes first.
_LARGE = 400
# The order of a Newton matrix that is still worth factorising once the tolerance is met.
_CHEAP_FINISH = 1000
# After a warm start, the first working set has the rows within this distance of a KKT violation.
_NEAR_MARGIN = 0.1
# Each restart gains what one step of iterative refinement does, so more gain nothing.
_RESTARTS = 3
# The relative rounding error in w beyond which a restart is due, whatever the gap.
_W_ERROR = 1e-10


def proposals(
    problem: Presolved, start: Iterate | None, tol: float, clock: Clock
) -> Iterator[Point]:
    """Yield ever more accurate points (w, b, alpha) of a linear SVM, from `start` or from 0.

    They are points of the original problem, with the presolve undone.
    """
    loss = problem.loss
    m = len(problem.y)
    d = problem.X.shape[1]
    A = DesignMatrix(problem.X, problem.index, problem.border)
    space = LinearSpace(A, clock)
    watch = DivergenceWatch(problem.form, clock)
    iterate = start or Iterate(np.zeros(m), np.zeros(len(problem.q)), np.zeros(d))
    is_warm = start is not None
    # Whether w = 0 does not depend on C, so a start that is not constant has answered that.
    if not np.any(iterate.w):
        constant = constant_optimum(problem, A, clock)
        if constant is not None:
            yield problem.postsolve(constant)

    def is_finish_costly(alpha: Floats) -> bool:
        """Return whether solving the KKT equations on alpha's active set takes a large factor."""
        return d > _CHEAP_FINISH and free_count(loss, alpha) > _CHEAP_FINISH

    # Coordinate ascent takes a row at a time, which is slow in NumPy. It has no linear term.
    if min(m, d) > _LARGE and _core.IS_COMPILED and problem.linear_term is None:
        iterate, is_warm = ascend(problem, A, iterate, tol, clock)
        if (is_warm and is_finish_costly(iterate.alpha)) or clock.expired:
            yield problem.postsolve(iterate)

    for restarts in range(_RESTARTS + 1):
        s = _state(problem, A, iterate, is_warm, is_exact=restarts > 0)
        w = s.wb[:d]
        b = s.wb[d:]
        working = None
        if is_warm:
            working = np.flatnonzero(violations(loss, s.alpha, s.u) > -_NEAR_MARGIN)
        for error in rounds(space, s, SigmaSchedule(problem.diagonal.max() or 1), clock, working):
            clock.report(error)
            if watch.suspects(s.alpha, s.u):
                watch.refute(problem.expand_alpha(s.alpha))
            if is_finish_costly(s.alpha) and estimated_gap(problem, s.alpha, s.u) <= tol:
                yield problem.postsolve(Iterate(s.alpha, b, w))
        alpha, shift = snapped(loss, problem.e, problem.q, s.alpha, s.u)
        iterate = Iterate(alpha, b + shift, w)
        is_warm = True
        # The gap hides an error in w. At a large C, w is a small difference of large terms; and at
        # a tiny one, its scores were rounded beside thresholds of order 1.
        lengths = np.sqrt(problem.diagonal)
        rounding = EPSILON * (alpha @ lengths + 1 / lengths.max())
        if restarts or rounding <= _W_ERROR * np.linalg.norm(w) or clock.expired:
            yield problem.postsolve(iterate)
            # With no thresholds P vanishes with w, so a w that is all rounding never passes.
            if not problem.h.any() and np.linalg.norm(w) <= ROUNDING * alpha.sum() * lengths.mean():
                alpha = np.where(alpha > ROUNDING * alpha.max(), alpha, 0)
                yield problem.postsolve(Iterate(alpha, 0 * b, 0 * w))
        if clock.expired:
            return


def _state(
    problem: Presolved, A: DesignMatrix, iterate: Iterate, is_warm: bool, is_exact: bool
) -> State:
    """Return the state of the augmented Lagrangian method at `iterate`, with fresh residuals.

    `A` is the design matrix. With `is_warm`, the penalties sigma start larger. With `is_exact`, the
    gradient is summed in extra precision.
    """
    assert iterate.w is not None
    signed = iterate.alpha * problem.y
    target = np.concatenate([iterate.w, problem.q])
    if problem.linear_term is not None:
        target[: len(iterate.w)] += problem.linear_term
    if is_exact:
        g = A.loops.exact_residual(target, signed)
    else:
        support = np.flatnonzero(signed != 0)
        g = target - A.combine(support, signed[support])
    h = problem.h - problem.e.dot(iterate.b)
    products = A.times(np.append(iterate.w, 0 * iterate.b)) if iterate.w.any() else np.zeros(len(h))
    typical = problem.diagonal.mean() or 1
    sigma = first_sigma(problem.loss, typical, iterate.alpha if is_warm else None, products)
    u = h - problem.y * products
    wb = np.concatenate([iterate.w, iterate.b])
    return State(problem.y, h, problem.loss, sigma, iterate.alpha.copy(), u, wb, g)
