"""Decomposition: optimise a working set of a few hundred rows, then update all products at once."""

from __future__ import annotations

import numpy as np

from svmopt import _core
from svmopt.data.arrays import Floats
from svmopt.solvers.clock import Clock
from svmopt.solvers.presolve import Presolved
from svmopt.solvers.smo.matrices import CachedKernel, StoredKernel

_SLICE = 2e7  # the compiled core's work between two checks of the deadline: about 20 ms
# SMO's steps in one call, of which a few a row are usual. Beyond these it is making no headway.
_STEPS_PER_ROW = 60
_LEAST_STEPS = 10_000


def improve(
    smo: _core.Decomposition,
    K: CachedKernel | StoredKernel,
    goal: float,
    clock: Clock,
    max_steps: float = np.inf,
) -> bool:
    """Run SMO in place until no KKT violation exceeds `goal`, and return whether it got there.

    It also stops at the deadline, or after `max_steps`.

    The solver `smo` only ever updates its products ``K @ (y alpha)``. If they start exact, single
    precision in the kernel matrix K disturbs just the change that is made here, so a second call
    corrects the first.
    """
    first = smo.steps
    beta, products = smo.iterate
    max_steps = min(max_steps, _STEPS_PER_ROW * len(beta) + _LEAST_STEPS)
    while True:
        W = smo.run(K.store, K.slot_of, goal, _SLICE)
        clock.report(smo.violation * smo.violation)
        if smo.is_over or smo.steps - first > max_steps or clock.expired:
            break
        if smo.is_pivoting and K.is_single:
            K.use_double()
            products[:] = K.products(beta, np.arange(len(beta)))
        elif W is not None and isinstance(K, StoredKernel):
            K.fetch(W)
        elif W is not None and isinstance(K, CachedKernel):  # most of its rows are used once
            change = smo.run_block(K.block(W), goal)
            moved = np.flatnonzero(change)
            if moved.size:
                products += K.combine(W[moved], change[moved], smo.is_free(W[moved]))
    clock.steps += smo.steps - first
    return smo.violation <= goal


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
