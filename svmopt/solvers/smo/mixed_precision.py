"""A search in single precision for the rows near the margin, which are then optimised in double.

Single precision halves the cost of a kernel value, and the search stores no row of the kernel
matrix that it uses only a few times. The rows far from the margin keep their alphas, which are at a
bound. The check's own pass over the data shows whether that was right.
"""

from __future__ import annotations

from collections.abc import Generator

import numpy as np

from svmopt.data.arrays import Indices
from svmopt.problems.point import Point
from svmopt.solvers.clock import Clock
from svmopt.solvers.optimality import free_count, has_free_row, snapped, violations
from svmopt.solvers.presolve import Iterate, Presolved
from svmopt.solvers.smo.decomposition import decomposition, final_goal, improve
from svmopt.solvers.smo.matrices import CachedKernel, can_store, exact_products, kernel_submatrix

# SMO runs to each of these KKT tolerances in turn, and stops once few rows are near the margin.
_SEARCH_GOALS = (0.1, 0.03, 0.01)
# A row is near if it is within this multiple of the tolerance of violating its KKT condition.
_NEAR = 1.5
# The near rows are few if there are at most this many for each free row, plus the spare rows.
_ROWS_PER_FREE_ROW = 2
_SPARE_ROWS = 200
_MOST_ROUNDS = 4  # of optimising the near rows, and checking all


def proposals(
    problem: Presolved, K: CachedKernel, iterate: Iterate, tol: float, capacity: int, clock: Clock
) -> Generator[Point, None, Iterate]:
    """Yield points whose duality gap should be within `tol`, starting from `iterate`.

    K is the kernel matrix in single precision, and `capacity` the bytes that may be held of it.
    Returns the last iterate, whose ``x @ w`` is exact or None unless time has run out.
    """
    if iterate.products is None:
        iterate.products = K.products(iterate.alpha * problem.y)
    W = _search(problem, K, iterate, capacity, clock)
    if W is None:
        return iterate if clock.expired else Iterate(iterate.alpha, iterate.b)
    for rounds in range(_MOST_ROUNDS):
        goal = final_goal(problem, iterate.alpha, tol)
        if can_store(len(W), capacity):
            is_exact = rounds > 0  # the check has then computed the products
            is_solved = _optimise_rows(problem, iterate, W, is_exact, goal, capacity, clock)
        else:
            is_solved = _optimise_all(problem, K, iterate, goal, capacity, clock)
        if not (is_solved or clock.expired):
            return Iterate(iterate.alpha, iterate.b)
        point = problem.postsolve(iterate)
        iterate = problem.kernel_iterate(point)
        yield point
        if clock.expired:
            break
        W = _nearest_rows(problem, iterate, np.inf)
    return iterate


def _search(
    problem: Presolved, K: CachedKernel, iterate: Iterate, capacity: int, clock: Clock
) -> Indices | None:
    """Run SMO on `iterate`, in place, until few rows are near the margin, and return those rows.

    Returns None if SMO stops early, as it does when single precision no longer suits it.
    """
    smo = decomposition(problem, K, iterate, capacity, is_rough=True)
    b = iterate.b
    for goal in _SEARCH_GOALS:
        has_converged = improve(smo, K, goal, clock)
        iterate.alpha = abs(smo.iterate[0])
        iterate.b = b + smo.b
        if not has_converged:
            return None
        W = _nearest_rows(problem, iterate, _NEAR * goal * smo.unit)
        if len(W) < _most_near_rows(problem, iterate):
            break
    return W if W.size else None


def _most_near_rows(problem: Presolved, iterate: Iterate) -> int:
    """Return the most rows that are worth optimising apart from the others."""
    return _ROWS_PER_FREE_ROW * free_count(problem.loss, iterate.alpha) + _SPARE_ROWS


def _nearest_rows(problem: Presolved, iterate: Iterate, within: float) -> Indices:
    """Return the rows that violate KKT or are `within` so much of doing so, in increasing order.

    If they are too many, the nearest are returned.
    """
    assert iterate.products is not None
    u = problem.shortfalls(iterate.products, iterate.b)
    distances = -violations(problem.loss, iterate.alpha, u)
    rows = np.flatnonzero(distances < within)
    most = _most_near_rows(problem, iterate)
    if len(rows) > most:
        rows = np.sort(np.argpartition(distances, most)[:most])
    return rows


def _optimise_rows(
    problem: Presolved,
    iterate: Iterate,
    W: Indices,
    is_exact: bool,
    goal: float,
    capacity: int,
    clock: Clock,
) -> bool:
    """Optimise the alphas of the rows W in double precision, with the other alphas fixed.

    The iterate is changed in place, and `is_exact` says whether its products already are. Returns
    whether the KKT violation on those rows is at most `goal`.
    """
    assert iterate.products is not None
    loss = problem.loss.take(W)
    K = kernel_submatrix(problem, W)
    K.fetch(np.flatnonzero(loss.is_free(iterate.alpha[W])))
    if not is_exact:
        beta = iterate.alpha * problem.y
        from_W = K.products(beta[W])
        beta[W] = 0
        iterate.products[W] = from_W + exact_products(problem, beta, W)

    smo = decomposition(problem, K, iterate, capacity, W)
    is_solved = improve(smo, K, goal, clock)
    beta, iterate.products[W] = smo.iterate
    b = iterate.b + smo.b
    u = problem.shortfalls(iterate.products, b)[W]
    iterate.alpha[W], shift = snapped(loss, problem.e[W], problem.q, abs(beta), u)
    iterate.b = b + shift
    return is_solved


def _optimise_all(
    problem: Presolved, K: CachedKernel, iterate: Iterate, goal: float, capacity: int, clock: Clock
) -> bool:
    """Run SMO on `iterate` in single precision, and return whether its violation reached `goal`.

    If its products start exact, rounding disturbs only the change that is made here, so a second
    call corrects the first.
    """
    smo = decomposition(problem, K, iterate, capacity)
    is_solved = improve(smo, K, goal, clock)
    iterate.alpha = abs(smo.iterate[0])
    iterate.b = iterate.b + smo.b
    return is_solved and has_free_row(problem.loss, iterate.alpha)
