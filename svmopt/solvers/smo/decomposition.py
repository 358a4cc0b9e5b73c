"""Decomposition: optimise a working set of a few hundred rows, then update all products at once."""

from __future__ import annotations

import numpy as np

from svmopt import _core
from svmopt.data.arrays import Floats
from svmopt.solvers.clock import Clock
from svmopt.solvers.presolve import Presolved
from svmopt.solvers.smo.matrices import Cached, Stored

_SLICE = 2e7  # of the core's work, about 20 ms, between two looks at the clock
# SMO's steps in one call, of which a few a row are usual. Beyond these it is making no headway.
_STEPS_PER_ROW, _LEAST_STEPS = 60, 10_000


def improve(
    smo: _core.Decomposition, K: Cached | Stored, goal: float, clock: Clock, most: float = np.inf
) -> bool:
    """Move beta and the products in place. Return whether no violation is left over `goal`.

    Products are only ever updated. If they start exact, single precision in K disturbs just the
    change that is made here, so a second call corrects the first.
    """
    first, (beta, products) = smo.steps, smo.iterate
    most = min(most, _STEPS_PER_ROW * len(beta) + _LEAST_STEPS)
    while True:
        W = smo.run(K.store, K.slot_of, goal, _SLICE)
        clock.report(smo.violation * smo.violation)
        if smo.is_over or smo.steps - first > most or clock.expired:
            break
        if smo.is_pivoting and K.is_single:
            K.use_double()
            products[:] = K.products(beta, np.arange(len(beta)))
        elif W is not None and isinstance(K, Stored):
            K.fetch(W)
        elif W is not None and isinstance(K, Cached):  # most of its rows are used once
            change = smo.run_block(K.block(W), goal)
            if (moved := np.flatnonzero(change)).size:
                products += K.combine(W[moved], change[moved], smo.is_free(W[moved]))
    clock.steps += smo.steps - first
    return smo.violation <= goal


def feasible_start(problem: Presolved) -> Floats:
    """Return an alpha with ``alpha @ e = q``, on few rows, since each costs a row of K."""
    alpha = np.zeros(len(problem.y))
    for e, q in zip(problem.e.T, problem.q, strict=True):
        if q:
            room = np.minimum(problem.loss.costs, abs(q)) * (e * q > 0)
            room *= max(abs(q) / room.sum(), 1) if room.any() else 0
            alpha += np.clip(abs(q) - (np.cumsum(room) - room), 0, room)
    return np.minimum(alpha, problem.loss.alpha_max)
