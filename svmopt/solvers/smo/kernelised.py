"""The solver for kernels: SMO finds the active set, and pivoting or Newton's method finishes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from enum import Enum, auto

import numpy as np

from svmopt import _core
from svmopt.data.arrays import EPSILON, Floats, Indices
from svmopt.problems.point import Point
from svmopt.solvers.clock import Clock
from svmopt.solvers.infeasibility import DivergenceWatch
from svmopt.solvers.newton.expansions import KernelSpace
from svmopt.solvers.newton.lagrangian import SigmaSchedule, first_sigma, rounds
from svmopt.solvers.newton.semismooth import State
from svmopt.solvers.optimality import free_count, has_free_row, snapped, violations
from svmopt.solvers.presolve import Iterate, Presolved
from svmopt.solvers.smo import mixed_precision
from svmopt.solvers.smo.decomposition import (
    FULL,
    ROUGH,
    decomposition,
    feasible_start,
    final_goal,
    improve,
    largest_block,
)
from svmopt.solvers.smo.matrices import (
    CachedKernel,
    StoredKernel,
    kernel_matrix,
    single_kernel_matrix,
)

# The KKT violation, relative to the range of the products, below which a row is rightly at a bound.
_EXACT = 1e-9
# The least value for that range, relative to the most that it could be. It matters when w = 0.
_LEAST_SPREAD = 1e-4

_MOST_TURNS = 200  # runs of one method or the other, in all
_PATIENCE = 2  # turns in a row without progress
_PROGRESS = 1e-14  # a relative rise of the dual that is more than its rounding
# The solver gives up if rounding can move the gap by this multiple of the tolerance, or one margin
# by the amount below.
_HOPELESS_GAP = 1e3
_HOPELESS_MARGIN = 0.1

# Newton's method works on a block of the kernel matrix.
_SPARE_ROWS = 100  # rows at their bounds in the block, besides a quarter as many as are free
_SMALL_ROWS = 0.1  # the quantile of k(x, x) that sets its scale, so that a few huge rows do not
_RIDGE_SHARE = 0.01  # the largest fraction of 1/sigma that its ridge may be

# Costs, in SMO steps.
_CUBE_PER_STEP = 2e4  # factorising f free rows costs f³ over this
_NEGLIGIBLE_STEPS = 2e4
_VALUES_PER_STEP = 1e3  # so many kernel values cost as much as a step


class _Turn(Enum):
    """Which method the kernel solver runs next."""

    SMO = auto()
    FINISH = auto()  # Newton's method, on an active set that is nearly known
    RESCUE = auto()  # Newton's method, on the largest block, since SMO made no headway


def proposals(
    problem: Presolved, start: Iterate | None, tol: float, clock: Clock, capacity: int
) -> Iterator[Point]:
    """Yield ever better points (w, b, alpha) of a kernel SVM, from `start` or from a cold start.

    They are points of the original problem, with the presolve undone. At most `capacity` bytes of
    the kernel matrix are held.
    """
    iterate = start or Iterate(feasible_start(problem), np.zeros(len(problem.q)))
    single = single_kernel_matrix(problem, capacity)
    if single is not None:
        iterate = yield from mixed_precision.proposals(
            problem, single, iterate, tol, capacity, clock
        )
        del single  # frees its cache
    yield from _in_double_precision(problem, iterate, tol, capacity, clock)


def _in_double_precision(
    problem: Presolved, iterate: Iterate, tol: float, capacity: int, clock: Clock
) -> Iterator[Point]:
    """Yield ever better points from `iterate`, by turns of SMO and of Newton's method."""
    loss = problem.loss
    watch = DivergenceWatch(problem.form, clock)
    K = kernel_matrix(problem, capacity)
    max_block = largest_block(capacity)
    if iterate.products is None:
        if isinstance(K, StoredKernel):
            K.fetch(np.flatnonzero(loss.is_free(iterate.alpha)))
        iterate.products = K.products(iterate.alpha * problem.y)

    turn = _Turn.SMO
    goal = ROUGH
    best_dual = -math.inf
    least_violation = math.inf
    stalls = 0
    hopeless_turns = 0
    for turns in range(_MOST_TURNS):
        is_exact = False
        if turn is _Turn.SMO:
            smo = decomposition(problem, K, iterate, capacity)
            goal, turn = _run_smo(problem, smo, K, goal, tol, max_block, clock)
            iterate.alpha = abs(smo.iterate[0])
            iterate.b = iterate.b + smo.b
            is_exact = smo.is_pivoting
        assert iterate.products is not None
        u = problem.shortfalls(iterate.products, iterate.b)
        size = max_block
        if is_exact or (turn is _Turn.SMO and not has_free_row(loss, iterate.alpha)):
            iterate.alpha, shift = snapped(loss, problem.e, problem.q, iterate.alpha, u)
            iterate.b += shift
        if turn is not _Turn.SMO and not clock.expired:
            is_warm = turn is _Turn.FINISH
            if is_warm:
                size = (free_count(loss, iterate.alpha) * 5 // 4 + _SPARE_ROWS) * (1 + turns)
                size = min(size, max_block)
            W = np.sort(np.argsort(-violations(loss, iterate.alpha, u), kind="stable")[:size])
            before = iterate
            iterate = _run_newton(problem, K.block(W), W, iterate, is_warm, clock, watch)
            if clock.expired:  # part way, Newton's method may be worse off than when it began
                yield problem.postsolve(before)
        elif watch.suspects(iterate.alpha, u):
            watch.refute(problem.expand_alpha(iterate.alpha))
        elif clock.expired and not (problem.q.any() or problem.loss.hard.size):
            iterate = _best_multiple(problem, iterate)

        # The point's own products are exact, and are the ones that the check is about to need.
        point = problem.postsolve(iterate)
        iterate = problem.kernel_iterate(point)
        dual, worst, violators = _assess(problem, iterate)
        has_gained = dual > best_dual + _PROGRESS * abs(dual) or 0 < worst < least_violation / 2
        stalls = 0 if has_gained else stalls + 1
        best_dual = max(best_dual, dual)
        least_violation = min(least_violation, worst)

        if free_count(loss, iterate.alpha) >= FULL * max_block:
            turn = _Turn.SMO
        hopeless_turns = (
            hopeless_turns + 1 if _is_limited_by_rounding(problem, iterate, tol * abs(dual)) else 0
        )
        if max(stalls, hopeless_turns) >= _PATIENCE or clock.expired:
            yield point
            return
        if not violators or turn is _Turn.SMO or turns > 1:  # else an exact one is at hand
            yield point
        if turn is _Turn.FINISH and violators > (0 if stalls else size / 4):
            # the active set was not nearly known
            turn = _Turn.SMO
            goal = goal / 100
        elif turn is _Turn.SMO and is_exact and free_count(loss, iterate.alpha) < FULL * max_block:
            turn = _Turn.FINISH  # rounding is what failed, and Newton's method allows for it


def _best_multiple(problem: Presolved, iterate: Iterate) -> Iterate:
    """Return the iterate scaled by whichever of 1, 1/2, 1/4, ... or 0 has the best primal value.

    This is for a solve that ran out of time, where a good dual value can go with a poor primal one.
    """
    assert iterate.products is not None
    margins = problem.h - problem.shortfalls(iterate.products, iterate.b)
    h = problem.h
    penalty = (iterate.alpha * problem.y) @ iterate.products / 2

    def primal(t: float) -> float:
        """Return the primal objective of the iterate times t."""
        return t * t * penalty + problem.loss.value(np.maximum(h - t * margins, 0)).sum()

    t = min([*0.5 ** np.arange(16), 0], key=primal)
    return Iterate(t * iterate.alpha, t * iterate.b)


def _spread(problem: Presolved, iterate: Iterate) -> float:
    """Return the scale that KKT violations are divided by: the range of the scores, up to 1.

    At a small C all the scores are close together.
    """
    assert iterate.products is not None
    # A smooth loss reads the slack off alpha, and so only to the digits of a number of order 1.
    most = 1 if problem.loss.is_smooth else min(iterate.alpha @ problem.diagonal, 1)
    return min(max(float(np.ptp(iterate.products)), _LEAST_SPREAD * most) or 1, 1)


def _assess(problem: Presolved, iterate: Iterate) -> tuple[float, float, int]:
    """Return the dual objective, and the largest and the number of KKT violations at a bound."""
    assert iterate.products is not None
    alpha = iterate.alpha
    loss = problem.loss
    dual = alpha @ (problem.h - problem.y * iterate.products / 2) - loss.conjugate(alpha).sum()
    found = violations(loss, alpha, problem.shortfalls(iterate.products, iterate.b))
    found = found[(found > _EXACT * _spread(problem, iterate)) & (found < np.inf)]
    return float(dual), float(found.max(initial=0)), len(found)


def _is_limited_by_rounding(problem: Presolved, iterate: Iterate, gap: float) -> bool:
    """Return whether rounding in the free rows' margins rules out so small a duality `gap`."""
    lengths = np.sqrt(problem.diagonal)
    free = problem.loss.is_free(iterate.alpha)
    errors = EPSILON * (iterate.alpha @ lengths) * lengths[free]
    return bool(
        errors @ iterate.alpha[free] > _HOPELESS_GAP * gap
        or errors.max(initial=0) > _HOPELESS_MARGIN
    )


def _run_smo(
    problem: Presolved,
    smo: _core.Decomposition,
    K: CachedKernel | StoredKernel,
    goal: float,
    tol: float,
    max_block: int,
    clock: Clock,
) -> tuple[float, _Turn]:
    """Run SMO, with active-set pivots if they are cheaper, until the active set is known.

    `goal` is the first KKT violation to aim at, and `tol` the final relative duality gap. Newton's
    method can take over on at most `max_block` rows. Returns the last KKT violation that was aimed
    at, and the method to run next.
    """
    may_pivot = problem.loss.p in (1, 2)
    is_near = improve(smo, K, goal, clock)
    if is_near and smo.is_pivoting:
        return goal, _Turn.SMO

    alpha = abs(smo.iterate[0])
    free = free_count(problem.loss, alpha)
    fits = free < FULL * max_block
    finish_cost = free**3 / _CUBE_PER_STEP
    # An exact finish may take negligible time, or as long as the next pass over the data.
    allowance = max(_NEGLIGIBLE_STEPS, len(alpha) * np.count_nonzero(alpha) / _VALUES_PER_STEP)
    is_finish_cheap = fits and finish_cost < allowance
    if is_near and (may_pivot or not is_finish_cheap):
        # If only Newton's method could finish, SMO may take as long as that would to reach tol.
        goal = min(goal / 10, final_goal(problem, alpha, tol))
        if improve(smo, K, goal, clock, finish_cost if fits and not may_pivot else math.inf):
            return goal, _Turn.SMO
    if not fits:
        return goal, _Turn.SMO
    return goal, _Turn.FINISH if is_near else _Turn.RESCUE


def _run_newton(
    problem: Presolved,
    block: Floats,
    W: Indices,
    start: Iterate,
    is_warm: bool,
    clock: Clock,
    watch: DivergenceWatch,
) -> Iterate:
    """Optimise the alphas of the rows W by Newton's method, with the other alphas fixed.

    `block` is the kernel matrix of those rows, and is overwritten. `is_warm` says that `start` is
    near the optimum, and `watch` detects an infeasible hard margin. Returns the new alpha and b.
    """
    assert start.products is not None
    y = problem.y[W]
    loss = problem.loss.take(W)
    alpha = start.alpha.copy()
    b = start.b
    h = problem.h[W] - problem.e[W].dot(b)
    # A margin that rounds to just under its threshold costs c times the error, and one over it only
    # alpha times. So rows with room to spare aim a rounding error high.
    # In a tube of no width they have none, since a sample's two rows would be infeasible.
    magnitudes = abs(block)
    samples = problem.index[W]
    u = h - y * start.products[W]
    is_closed = (np.bincount(samples) > 1) & (np.bincount(samples, u) > -ROUGH)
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
    max_sigma = _RIDGE_SHARE / ridge
    del magnitudes

    sigma = first_sigma(loss, diagonal, alpha[W] if is_warm else None, start.products)
    support = np.flatnonzero(alpha)
    dw = np.zeros(len(W))
    terms = (-alpha[support] * problem.e[support].T).tolist()
    g_b = [math.fsum([q, *column]) for q, column in zip(problem.q, terms, strict=True)]
    s = State(
        y, h, loss, np.minimum(sigma, max_sigma), alpha[W], u, np.append(dw, b), np.append(dw, g_b)
    )
    space = KernelSpace(block, problem.border[W])
    for error in rounds(space, s, SigmaSchedule(size, max_sigma.max()), clock):
        if not EPSILON * (s.alpha @ diagonal) < 1:  # the margins are now all rounding
            return Iterate(alpha, b)
        alpha[W] = s.alpha
        b = s.wb[len(W) :].copy()
        clock.report(error)
        if watch.suspects(s.alpha, s.u):
            watch.refute(problem.expand_alpha(alpha))
    alpha[W], shift = snapped(loss, problem.e[W], problem.q, s.alpha, s.u)
    return Iterate(alpha, s.wb[len(W) :] + shift)
