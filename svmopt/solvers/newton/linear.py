"""The linear kernel: Newton's method, after coordinate ascent if the data is large both ways."""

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
from svmopt.solvers.newton.features import Features
from svmopt.solvers.newton.lagrangian import Schedule, first_sigma, rounds
from svmopt.solvers.newton.semismooth import State
from svmopt.solvers.optimality import estimated_gap, free_count, snapped, violations
from svmopt.solvers.presolve import ROUNDING, Iterate, Presolved

_LARGE = 400  # rows and columns, beyond which coordinate ascent goes first
_CHEAP_FINISH = 1000  # the order of a Newton matrix that is still worth factorising once tol is met
_NEAR_MARGIN = 0.1  # how far inside its bound a row of a warm start may be, and still be looked at
_RESTARTS = 3  # each gains what one step of iterative refinement does, so more gain nothing
_W_ERROR = 1e-10  # the relative rounding in w beyond which a restart is due, whatever the gap


def proposals(
    problem: Presolved, start: Iterate | None, tol: float, clock: Clock
) -> Iterator[Point]:
    """Yield ever more careful solutions."""
    loss, m, d = problem.loss, len(problem.y), problem.X.shape[1]
    A = DesignMatrix(problem.X, problem.index, problem.border)
    space, watch = Features(A, clock), DivergenceWatch(problem.form, clock)
    point = start or Iterate(np.zeros(m), np.zeros(len(problem.q)), np.zeros(d))
    is_warm = start is not None
    # Whether w = 0 does not depend on C, so a start that is not constant has answered that.
    if not np.any(point.w) and (constant := constant_optimum(problem, A, clock)):
        yield problem.postsolve(constant)

    def is_finish_costly(alpha: Floats) -> bool:
        return d > _CHEAP_FINISH and free_count(loss, alpha) > _CHEAP_FINISH

    # GramSMO takes a row at a time, which NumPy cannot do with any speed, and knows no linear_term.
    if min(m, d) > _LARGE and _core.IS_COMPILED and problem.linear_term is None:
        point, is_warm = ascend(problem, A, point, tol, clock)
        if (is_warm and is_finish_costly(point.alpha)) or clock.expired:
            yield problem.postsolve(point)

    for restarts in range(_RESTARTS + 1):
        s = _state(problem, A, point, is_warm, is_exact=restarts > 0)
        w, b, working = s.plane[:d], s.plane[d:], None
        if is_warm:
            working = np.flatnonzero(violations(loss, s.alpha, s.u) > -_NEAR_MARGIN)
        for error in rounds(space, s, Schedule(problem.diagonal.max() or 1), clock, working):
            clock.report(error)
            if watch.suspects(s.alpha, s.u):
                watch.refute(problem.expand_alpha(s.alpha))
            if is_finish_costly(s.alpha) and estimated_gap(problem, s.alpha, s.u) <= tol:
                yield problem.postsolve(Iterate(s.alpha, b, w))
        alpha, shift = snapped(loss, problem.e, problem.q, s.alpha, s.u)
        point, is_warm = Iterate(alpha, b + shift, w), True
        # The gap hides an error in w. At a large C, w is a small difference of large terms; and at
        # a tiny one, its scores were rounded beside thresholds of order 1.
        lengths = np.sqrt(problem.diagonal)
        rounding = EPSILON * (alpha @ lengths + 1 / lengths.max())
        if restarts or rounding <= _W_ERROR * np.linalg.norm(w) or clock.expired:
            yield problem.postsolve(point)
            # With no thresholds P vanishes with w, so a w that is all rounding never passes.
            if not problem.h.any() and np.linalg.norm(w) <= ROUNDING * alpha.sum() * lengths.mean():
                alpha = np.where(alpha > ROUNDING * alpha.max(), alpha, 0)
                yield problem.postsolve(Iterate(alpha, 0 * b, 0 * w))
        if clock.expired:
            return


def _state(
    problem: Presolved, A: DesignMatrix, point: Iterate, is_warm: bool, is_exact: bool
) -> State:
    """Return the state at `point`, with true residuals, free of the errors that rounds gather."""
    assert point.w is not None
    signed, target = point.alpha * problem.y, np.concatenate([point.w, problem.q])
    if problem.linear_term is not None:
        target[: len(point.w)] += problem.linear_term
    if is_exact:
        g = A.loops.exact_residual(target, signed)
    else:
        support = np.flatnonzero(signed != 0)
        g = target - A.combine(support, signed[support])
    h = problem.h - problem.e.dot(point.b)
    products = A.times(np.append(point.w, 0 * point.b)) if point.w.any() else np.zeros(len(h))
    typical = problem.diagonal.mean() or 1
    sigma = first_sigma(problem.loss, typical, point.alpha if is_warm else None, products)
    u, plane = h - problem.y * products, np.concatenate([point.w, point.b])
    return State(problem.y, h, problem.loss, sigma, point.alpha.copy(), u, plane, g)
