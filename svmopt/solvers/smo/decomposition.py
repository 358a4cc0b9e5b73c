"""Decomposition: optimise a working set of a few hundred rows, then update all products at once."""

from __future__ import annotations

import math

import numpy as np

from svmopt import _core
from svmopt._core.decomposition import DualData
from svmopt.data.arrays import Floats, Indices
from svmopt.solvers.clock import Clock
from svmopt.solvers.newton.features import MAX_FACTOR
from svmopt.solvers.presolve import Iterate, Presolved
from svmopt.solvers.smo.matrices import CachedKernel, StoredKernel

#: The KKT violation, relative to the range of the products, that nearly settles the active set.
ROUGH = 1e-3
#: The fraction of a block of the kernel matrix that free rows may take.
FULL = 0.8

_SLICE = 2e7  # the compiled core's work between two checks of the deadline: about 20 ms
# SMO's steps in one call, of which a few a row are usual. Beyond these it is making no headway.
_STEPS_PER_ROW = 60
_LEAST_STEPS = 10_000
_LEAST_WORKING_SET = 8  # a pair for each of two groups, and as many rows that stay
# An amount of work in the compiled core that is always worth spending on an exact finish.
_NEGLIGIBLE_WORK = 5e6


def largest_block(capacity: int) -> int:
    """Return the order of the largest block of the kernel matrix to factor in `capacity` bytes."""
    return min(MAX_FACTOR, math.isqrt(capacity // 24))  # Newton's method holds three blocks


def decomposition(
    problem: Presolved,
    K: CachedKernel | StoredKernel,
    iterate: Iterate,
    capacity: int,
    rows: Indices | slice = slice(None),
    *,
    is_rough: bool = False,
) -> _core.Decomposition:
    """Return a compiled SMO solver that starts at `iterate`, and moves only the alphas of `rows`.

    K is the kernel matrix of those rows, which must be increasing. If they are all the rows, the
    iterate's ``x @ w`` is updated in place. The solver's b is a shift to add to the iterate's.
    `capacity` limits the bytes of a working set, and of the basis of the active-set method. If
    `is_rough`, SMO does not add its tolerance to the required margins.
    """
    assert iterate.products is not None
    y = problem.y[rows]
    e = problem.e[rows]
    loss = problem.loss
    h = problem.h[rows] - e.dot(iterate.b)
    split = len(y) - int(np.count_nonzero(e[:, 1:]))
    diagonal = problem.diagonal[rows]
    dual = DualData(K.index, y, h, loss.costs[rows], loss.p, diagonal, len(problem.q), split)
    max_block = largest_block(capacity)
    size = max(min(K.working_set, max_block), _LEAST_WORKING_SET)
    max_basis = int(FULL * max_block)
    smo = _core.Decomposition(
        dual,
        (y * iterate.alpha[rows], iterate.products[rows]),
        size,
        max_basis,
        _NEGLIGIBLE_WORK,
        _may_raise_margins(problem) and not is_rough,
    )
    smo.may_finish = not K.is_single
    return smo


def improve(
    smo: _core.Decomposition,
    K: CachedKernel | StoredKernel,
    goal: float,
    clock: Clock,
    max_steps: float = np.inf,
    max_work: float = np.inf,
) -> bool:
    """Run SMO in place until no KKT violation exceeds `goal`, and return whether it got there.

    It also stops at the deadline, after `max_steps` or `max_work`, or once single precision in the
    kernel matrix K no longer suits it. The solver `smo` only ever updates its ``K @ (y alpha)``.
    """
    first = smo.steps
    beta, products = smo.iterate
    max_steps = min(max_steps, _STEPS_PER_ROW * len(beta) + _LEAST_STEPS)
    while True:
        W = smo.run(K.store, K.slot_of, goal, min(_SLICE, max_work), K.row_source)
        clock.report(smo.violation * smo.violation)
        if smo.is_over or smo.steps - first > max_steps or clock.expired:
            break
        if smo.work >= max_work or _needs_double_precision(smo, K):
            break
        if W is not None and isinstance(K, StoredKernel):
            K.fetch(W)
        elif W is not None and isinstance(K, CachedKernel):  # most of its rows are used once
            change = smo.run_block(K.block(W), goal)
            moved = np.flatnonzero(change)
            if moved.size:
                products += K.combine(W[moved], change[moved], smo.is_free(W[moved]))
    clock.steps += smo.steps - first
    return smo.violation <= goal


def final_goal(problem: Presolved, alpha: Floats, tol: float) -> float:
    """Return the KKT violation at which the relative duality gap should be well under `tol`."""
    loss = problem.loss
    if loss.is_smooth:  # the gap is a power of the violation
        return tol ** max(1 / loss.p, 0.5) / 4
    if _may_raise_margins(problem):
        return tol / 4
    # A free row's shortfall enters the gap times its cost. A hard row's enters times its alpha.
    free_cost = np.where(loss.costs < np.inf, loss.costs, alpha)[loss.is_free(alpha)].sum()
    return tol / 4 / max(0.1, free_cost / alpha.sum())


def feasible_start(problem: Presolved) -> Floats:
    """Return a sparse dual feasible alpha for SMO to start from.

    It has few non-zeros, since each costs a row of the kernel matrix.
    """
    alpha = np.zeros(len(problem.y))
    for e, q in zip(problem.e.T, problem.q, strict=True):
        if q:
            room = np.minimum(problem.loss.costs, abs(q)) * (e * q > 0)
            room *= max(abs(q) / room.sum(), 1) if room.any() else 0
            alpha += np.clip(abs(q) - (np.cumsum(room) - room), 0, room)
    return np.minimum(alpha, problem.loss.alpha_max)


def _needs_double_precision(smo: _core.Decomposition, K: CachedKernel | StoredKernel) -> bool:
    """Return whether K is in single precision, and SMO should now pivot or store all its rows."""
    if not (isinstance(K, CachedKernel) and K.is_single):
        return False
    return smo.is_pivoting or K.should_be_stored(smo.free)


def _may_raise_margins(problem: Presolved) -> bool:
    """Return whether SMO may aim for margins slightly above those required, to allow for rounding.

    It may not in a regression, where a sample's two constraints would conflict.
    """
    return len(problem.form) == len(problem.form.samples)
