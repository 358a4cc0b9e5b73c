"""Kernels: decomposition finds the active set, and Newton's method on a block makes it exact."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from svmopt import losses
from svmopt.arrays import EPSILON, Floats, Indices
from svmopt.gram import KernelMatrix
from svmopt.kernels import landmarks
from svmopt.solution import Solution
from svmopt.solvers.clock import Clock
from svmopt.solvers.hulls import DivergenceWatch
from svmopt.solvers.native.decomposition import Decomposition
from svmopt.solvers.native.lagrangian import Lagrangian, first_sigma, E
from svmopt.solvers.native.optimality import is_free, settled, urgency
from svmopt.solvers.native.problem import Point, Problem
from svmopt.solvers.native.spaces import MAX_FACTOR, Expansions

_ROUGH = E("ROUGH", 1e-2)  # the violation at which the active set is nearly known
_ROUNDS = 200


def proposals(
    problem: Problem, start: Point | None, tol: float, clock: Clock, capacity: int
) -> Iterator[Solution]:
    """Yield ever better solutions, holding at most `capacity` bytes of the kernel matrix."""
    y, c, p, n = problem.y, problem.c, problem.p, len(problem.y)
    largest = min(MAX_FACTOR, math.isqrt(capacity // 24))  # Newton holds three blocks
    watch = DivergenceWatch(problem.svm, clock)
    alpha, b, scores = np.zeros(n), 0.0, np.zeros(n)
    if start is not None:
        alpha = start.alpha
        scores = _scores(problem, alpha, np.arange(n)) if start.scores is None else start.scores

    smo: Decomposition | None = None
    goal, is_easy, by_newton, best, stalls = _ROUGH, True, False, -math.inf, 0
    for attempt in range(_ROUNDS):
        if not by_newton:
            smo, beta = smo or Decomposition(problem, capacity, single=is_easy), alpha * y
            b, reached = smo.run(beta, scores, goal, clock)
            free = np.count_nonzero(is_free(abs(beta), c, p))
            by_newton = free < 0.8 * largest and (not reached or _is_cheap(free, beta))
            if reached and not by_newton:
                goal = min(goal / 10, _goal(problem, abs(beta), tol))
                b, reached = smo.run(beta, scores, goal, clock)
                by_newton = free < 0.8 * largest and not reached
            if by_newton or (is_easy and not reached):
                smo = None  # free the cache for the block, or refill it in double precision
            alpha, is_easy = abs(beta), is_easy and reached

        u = 1 - y * (scores + b)
        if by_newton and not clock.expired:
            free = np.count_nonzero(is_free(alpha, c, p))
            size = (free + 100 + free // 2) * (1 + attempt) if is_easy else largest
            W = np.sort(np.argsort(-urgency(alpha, u, c, p), kind="stable")[: min(size, largest)])
            alpha, b = _newton(problem, W, alpha, b, is_easy, clock, watch)
            by_newton = np.count_nonzero(is_free(alpha, c, p)) < 0.8 * largest
        elif watch.suspects(alpha, u):
            watch.refute(problem.expand(alpha))

        # The solution's own scores are exact, and are the ones that the check is about to need.
        solution = problem.solution(Point(alpha, b, None))
        alpha, b = problem.alpha_of(solution.alpha), solution.b
        scores = solution._products[problem.rows]
        pressure = urgency(alpha, 1 - y * (scores + b), c, p)
        is_exact = not np.any((pressure > 1e-9) & (pressure < np.inf))
        dual = alpha.sum() - solution._squared_norm / 2 - losses.conjugate(alpha, c, p).sum()
        stalls, best = (0, dual) if dual > best + 1e-14 * abs(dual) else (stalls + 1, best)
        if is_exact or not by_newton or attempt > 1 or clock.expired:
            yield solution
        if stalls > 1 or clock.expired:
            return


def _is_cheap(free: int, beta: Floats) -> bool:
    """Whether a few factorisations cost no more than the pass over the data that must follow."""
    return 4 * free**3 <= max(1e9, 100 * len(beta) * np.count_nonzero(beta))


def _goal(problem: Problem, alpha: Floats, tol: float) -> float:
    """Return a violation at which the relative gap should be under tol."""
    if problem.p > 1:  # a smooth loss makes the gap quadratic in the violation
        return tol ** max(1 / problem.p, 0.5) / 4
    c = problem.c[is_free(alpha, problem.c, 1)]
    exposure = c.sum() / alpha.sum() if np.isfinite(problem.c[0]) else 1
    return tol / 4 / max(exposure, 0.1)


def _scores(problem: Problem, alpha: Floats, rows: Indices) -> Floats:
    """Return ``f(x) - b`` on `rows`, in double precision."""
    support = np.flatnonzero(alpha)
    K = KernelMatrix(problem.kernel, landmarks(problem.kernel, problem.X, support))
    return K.times(problem.X[rows], (alpha * problem.y)[support])


def _newton(
    problem: Problem, W: Indices, alpha: Floats, b: float, is_warm: bool, clock: Clock,
    watch: DivergenceWatch,
) -> tuple[Floats, float]:  # fmt: skip
    """Return the optimal alpha and b when the rows outside W keep their alphas."""
    y, c, p = problem.y[W], problem.c[W], problem.p
    K = KernelMatrix(problem.kernel, landmarks(problem.kernel, problem.X, W)).block(problem.X[W])
    u, zero = 1 - y * (_scores(problem, alpha, W) + b), np.zeros(len(W))
    # A margin that rounds to just under 1 costs c times the error, and one over it only alpha
    # times. So rows with room to spare aim a rounding error high.
    u += EPSILON * (abs(K) @ alpha[W]) * (alpha[W] < c / 2)
    diagonal = problem.diagonal[W]
    diagonal = np.maximum(diagonal, np.quantile(diagonal[diagonal > 0], 0.1) if K.any() else 1)
    sigma = first_sigma(c, p, diagonal, alpha[W], is_warm)
    g_b = -math.fsum((alpha * problem.y)[alpha > 0])
    method = Lagrangian(Expansions(K), y, c, p, sigma, alpha[W], zero, b, u, zero, g_b)
    alpha = alpha.copy()
    # Past this sigma, rounding in K outweighs 1 / sigma, and the rounds are no longer convex.
    most = 0.01 / (EPSILON * diagonal.min())
    np.minimum(sigma, most * diagonal.min() / diagonal, out=sigma)
    for error in method.rounds(clock, diagonal.min(), most):
        if not EPSILON * (method.alpha @ diagonal) < 1:  # the margins are now all rounding
            return alpha, b
        alpha[W], b = method.alpha, method.b
        clock.report(error)
        if watch.suspects(method.alpha, method.u):
            watch.refute(problem.expand(alpha))
    alpha[W], shift = settled(method.alpha, method.u, y, c, p)
    return alpha, method.b + shift
