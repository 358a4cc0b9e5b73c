"""Kernels: SMO finds the active set, and pivots or Newton's method make it exact."""

from __future__ import annotations

import math
from collections.abc import Iterator
from enum import Enum, auto

import numpy as np

from svmopt import _core
from svmopt._core.decomposition import DualData
from svmopt.data.arrays import EPSILON, Floats, Indices
from svmopt.problems.point import Point
from svmopt.solvers.clock import Clock
from svmopt.solvers.infeasibility import DivergenceWatch
from svmopt.solvers.newton.expansions import Expansions
from svmopt.solvers.newton.features import MAX_FACTOR
from svmopt.solvers.newton.lagrangian import Schedule, first_sigma, rounds
from svmopt.solvers.newton.semismooth import State
from svmopt.solvers.optimality import free_count, has_free_row, snapped, violations
from svmopt.solvers.presolve import Iterate, Presolved
from svmopt.solvers.smo.decomposition import feasible_start, improve
from svmopt.solvers.smo.matrices import Cached, Stored, kernel_matrix

# KKT violations, relative to the range of the products
_ROUGH = 1e-3  # at which the active set is nearly known
_EXACT = 1e-9  # below which a row at a bound is in its place
_LEAST_SPREAD = 1e-4  # that range itself, relative to the most that it could be, as when w = 0

_MOST_TURNS, _PATIENCE = 200, 2  # in all, and in a row without progress
_PROGRESS = 1e-14  # a relative rise of the dual that is more than its rounding
_OUT_OF_REACH = 1e3  # a bound on the rounding of the gap, over tol, that no luck will make up for
_LOST = 0.1  # the same for that of one margin
_LEAST_WORKING_SET = 8  # a pair for each of two groups, and as many rows that stay
_PIVOT_MOMENT = 5e6  # of the core's work, which an exact finish is always worth

# Newton's block
_FULL = 0.8  # the share of it that free rows may take
_SPARE_ROWS = 100  # at bounds, besides a quarter as many as are free
_SMALL_ROWS = 0.1  # the quantile of k(x, x) that sets its scale, so that a few huge rows do not
_RIDGE_SHARE = 0.01  # the most of 1/sigma that its ridge may be
# In SMO steps: its cost is the cube of the free rows over this, and a moment is as many steps.
_CUBE_PER_STEP = _MOMENT = 2e4
_VALUES_PER_STEP = 1e3  # the kernel values that cost as much as an SMO step


class _Turn(Enum):
    """Which method goes next."""

    SMO = auto()
    FINISH = auto()  # Newton's method, on an active set that is nearly known
    RESCUE = auto()  # Newton's method, on the largest block, since SMO made no headway


def proposals(
    problem: Presolved, start: Iterate | None, tol: float, clock: Clock, capacity: int
) -> Iterator[Point]:
    """Yield ever better solutions, holding at most `capacity` bytes of the kernel matrix."""
    loss, watch = problem.loss, DivergenceWatch(problem.form, clock)
    K = kernel_matrix(problem, capacity)
    largest = min(MAX_FACTOR, math.isqrt(capacity // 24))  # Newton's method holds three blocks
    point = start or Iterate(feasible_start(problem), np.zeros(len(problem.q)))
    if point.products is None:
        point.products = K.products(point.alpha * problem.y, np.arange(len(problem.y)))

    turn, goal, best, least, stalls = _Turn.SMO, _ROUGH, -math.inf, math.inf, 0
    swamped = 0
    for turns in range(_MOST_TURNS):
        is_single, is_exact = K.is_single and turn is _Turn.SMO, False
        if turn is _Turn.SMO:
            smo = _decomposition(problem, K, point, largest)
            goal, turn = _run_smo(problem, smo, K, goal, tol, largest, clock)
            point.alpha, point.b, is_exact = abs(smo.iterate[0]), point.b + smo.b, smo.is_pivoting
        assert point.products is not None
        u, size = problem.shortfalls(point.products, point.b), largest
        if is_exact or (turn is _Turn.SMO and not has_free_row(loss, point.alpha)):
            point.alpha, shift = snapped(loss, problem.e, problem.q, point.alpha, u)
            point.b += shift
        if turn is not _Turn.SMO and not clock.expired:
            if is_warm := turn is _Turn.FINISH:
                size = (free_count(loss, point.alpha) * 5 // 4 + _SPARE_ROWS) * (1 + turns)
                size = min(size, largest)
            W = np.sort(np.argsort(-violations(loss, point.alpha, u), kind="stable")[:size])
            if is_single:
                point.products[W] = K.products(point.alpha * problem.y, W)
            before, point = point, _run_newton(problem, K.block(W), W, point, is_warm, clock, watch)
            if clock.expired:  # part way, Newton's method may be worse off than when it began
                yield problem.postsolve(before)
        elif watch.suspects(point.alpha, u):
            watch.refute(problem.expand_alpha(point.alpha))
        elif clock.expired and not (problem.q.any() or problem.loss.hard.size):
            point = _best_multiple(problem, point)

        # The solution's own products are exact, and are the ones that the check is about to need.
        solution = problem.postsolve(point)
        point = problem.kernel_iterate(solution)
        dual, worst, violators = _assess(problem, point)
        has_gained = dual > best + _PROGRESS * abs(dual) or 0 < worst < least / 2
        stalls, best, least = 0 if has_gained else stalls + 1, max(best, dual), min(least, worst)

        if free_count(loss, point.alpha) >= _FULL * largest:
            turn = _Turn.SMO
        swamped = swamped + 1 if _is_swamped(problem, point, tol * abs(dual)) else 0
        if max(stalls, swamped) >= _PATIENCE or clock.expired:
            yield solution
            return
        if not violators or turn is _Turn.SMO or turns > 1:  # else an exact one is at hand
            yield solution
        if turn is _Turn.FINISH and violators > (0 if stalls else size / 4):
            turn, goal = _Turn.SMO, goal / 100  # the active set was not nearly known
        elif turn is _Turn.SMO and is_exact and free_count(loss, point.alpha) < _FULL * largest:
            turn = _Turn.FINISH  # rounding is what failed, and Newton's method allows for it


def _best_multiple(problem: Presolved, point: Iterate) -> Iterate:
    """Return the point times 1, 1/2, ... or 0. Part way, a good dual can have a poor primal."""
    assert point.products is not None
    margins, h = problem.h - problem.shortfalls(point.products, point.b), problem.h
    penalty = (point.alpha * problem.y) @ point.products / 2

    def primal(t: float) -> float:
        return t * t * penalty + problem.loss.value(np.maximum(h - t * margins, 0)).sum()

    t = min([*0.5 ** np.arange(16), 0], key=primal)
    return Iterate(t * point.alpha, t * point.b)


def _spread(problem: Presolved, point: Iterate) -> float:
    """Return the unit of a violation. At a small C all the products are close together."""
    assert point.products is not None
    # A smooth loss reads the slack off alpha, and so only to the digits of a number of order 1.
    most = 1 if problem.loss.is_smooth else min(point.alpha @ problem.diagonal, 1)
    return min(max(float(np.ptp(point.products)), _LEAST_SPREAD * most) or 1, 1)


def _assess(problem: Presolved, point: Iterate) -> tuple[float, float, int]:
    """Return the dual objective, the worst violation at a bound, and the rows that have one."""
    assert point.products is not None
    alpha, loss = point.alpha, problem.loss
    dual = alpha @ (problem.h - problem.y * point.products / 2) - loss.conjugate(alpha).sum()
    found = violations(loss, alpha, problem.shortfalls(point.products, point.b))
    found = found[(found > _EXACT * _spread(problem, point)) & (found < np.inf)]
    return float(dual), float(found.max(initial=0)), len(found)


def _is_swamped(problem: Presolved, point: Iterate, gap: float) -> bool:
    """Return whether the rounding of the free rows' margins keeps so small a gap out of reach."""
    lengths, free = np.sqrt(problem.diagonal), problem.loss.is_free(point.alpha)
    errors = EPSILON * (point.alpha @ lengths) * lengths[free]
    return bool(errors @ point.alpha[free] > _OUT_OF_REACH * gap or errors.max(initial=0) > _LOST)


def _decomposition(
    problem: Presolved, K: Cached | Stored, point: Iterate, largest: int
) -> _core.Decomposition:
    """Return SMO's state at `point`, whose products it shares. Its b is a shift of the point's."""
    assert point.products is not None
    y, loss, h = problem.y, problem.loss, problem.h - problem.e.dot(point.b)
    split = len(y) - int(np.count_nonzero(problem.e[:, 1:]))
    dual = DualData(
        problem.index, y, h, loss.costs, loss.p, problem.diagonal, len(problem.q), split
    )
    size = max(min(K.working_set, largest), _LEAST_WORKING_SET)
    options = size, int(_FULL * largest), _PIVOT_MOMENT, _may_lift(problem)
    return _core.Decomposition(dual, (y * point.alpha, point.products), *options)


def _may_lift(problem: Presolved) -> bool:
    """Whether every row can aim a little high, which the two sides of a tube cannot."""
    return len(problem.form) == len(problem.form.samples)


def _run_smo(
    problem: Presolved, smo: _core.Decomposition, K: Cached | Stored, goal: float, tol: float,
    largest: int, clock: Clock,
) -> tuple[float, _Turn]:  # fmt: skip
    """Run SMO, and pivots if they pay. Return the goal that was aimed at, and the next turn."""
    may_pivot = problem.loss.p in (1, 2) and not K.is_single
    smo.may_finish = may_pivot
    is_near = improve(smo, K, goal, clock)
    if is_near and smo.is_pivoting:
        return goal, _Turn.SMO

    alpha = abs(smo.iterate[0])
    free = free_count(problem.loss, alpha)
    fits, price = free < _FULL * largest, free**3 / _CUBE_PER_STEP
    # An exact finish may cost a moment, or as much as the pass over the data that follows it.
    allowance = max(_MOMENT, len(alpha) * np.count_nonzero(alpha) / _VALUES_PER_STEP)
    if is_near and (may_pivot or not (fits and price < allowance)):  # SMO gets as long to reach tol
        goal = min(goal / 10, _goal_for(problem, alpha, tol))
        if improve(smo, K, goal, clock, price if fits and not may_pivot else math.inf):
            return goal, _Turn.SMO
    if fits or K.is_single:
        K.use_double()
    return goal, _Turn.SMO if not fits else _Turn.FINISH if is_near else _Turn.RESCUE


def _goal_for(problem: Presolved, alpha: Floats, tol: float) -> float:
    """Return a violation at which the relative gap should be well under tol."""
    loss = problem.loss
    if loss.is_smooth:  # the gap is a power of the violation
        return tol ** max(1 / loss.p, 0.5) / 4
    if _may_lift(problem):
        return tol / 4
    # A free row that falls short pays its whole cost; a hard one, through a stretch, pays alpha.
    exposure = np.where(loss.costs < np.inf, loss.costs, alpha)[loss.is_free(alpha)].sum()
    return tol / 4 / max(0.1, exposure / alpha.sum())


def _run_newton(
    problem: Presolved, block: Floats, W: Indices, start: Iterate, is_warm: bool,
    clock: Clock, watch: DivergenceWatch,
) -> Iterate:  # fmt: skip
    """Return the optimum when the rows outside W keep their alphas."""
    assert start.products is not None
    y, loss, alpha, b = problem.y[W], problem.loss.take(W), start.alpha.copy(), start.b
    h = problem.h[W] - problem.e[W].dot(b)
    # A margin that rounds to just under its threshold costs c times the error, and one over it only
    # alpha times. So rows with room to spare aim a rounding error high.
    # In a tube of no width they have none, since a sample's two rows would ask the impossible.
    magnitudes, samples, u = abs(block), problem.index[W], h - y * start.products[W]
    is_closed = (np.bincount(samples) > 1) & (np.bincount(samples, u) > -_ROUGH)
    u += EPSILON * (magnitudes @ alpha[W]) * ((alpha[W] < loss.costs / 2) & ~is_closed[samples])

    diagonal = problem.diagonal[W]
    positive = np.sort(diagonal[diagonal > 0])
    size = float(positive[int(_SMALL_ROWS * len(positive))]) if positive.size else 1.0
    diagonal = np.maximum(diagonal, size)
    # Rounding leaves a K of low rank indefinite. A ridge of that size makes the rounds convex
    # again, and acts only on the change of alpha. A sigma near its inverse would be lost in it.
    length = np.sqrt(diagonal)
    ridge = EPSILON * np.maximum(length * (magnitudes @ (1 / length)), diagonal)
    i, j = np.nonzero(samples[:, None] == samples)  # rows of one sample stay equal
    block[i, j] += ridge[i]
    ceiling = _RIDGE_SHARE / ridge
    del magnitudes

    sigma = first_sigma(loss, diagonal, alpha[W] if is_warm else None, start.products)
    support, dw = np.flatnonzero(alpha), np.zeros(len(W))
    terms = (-alpha[support] * problem.e[support].T).tolist()
    g_b = [math.fsum([q, *column]) for q, column in zip(problem.q, terms, strict=True)]
    s = State(
        y, h, loss, np.minimum(sigma, ceiling), alpha[W], u, np.append(dw, b), np.append(dw, g_b)
    )
    space = Expansions(block, problem.border[W])
    for error in rounds(space, s, Schedule(size, ceiling.max()), clock):
        if not EPSILON * (s.alpha @ diagonal) < 1:  # the margins are now all rounding
            return Iterate(alpha, b)
        alpha[W], b = s.alpha, s.plane[len(W) :].copy()
        clock.report(error)
        if watch.suspects(s.alpha, s.u):
            watch.refute(problem.expand_alpha(alpha))
    alpha[W], shift = snapped(loss, problem.e[W], problem.q, s.alpha, s.u)
    return Iterate(alpha, s.plane[len(W) :] + shift)
