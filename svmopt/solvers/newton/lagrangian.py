"""The outer loop of the augmented Lagrangian method: the penalties sigma, shrinking, stopping."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from svmopt import _core
from svmopt.data.arrays import EPSILON, Floats, Indices
from svmopt.problems.loss import Loss
from svmopt.solvers.clock import Clock
from svmopt.solvers.newton.expansions import KernelSpace
from svmopt.solvers.newton.features import LinearSpace
from svmopt.solvers.newton.semismooth import Active, State, is_balanced, minimise
from svmopt.solvers.optimality import violations

# A KKT violation, relative to the range of the scores, that no longer matters.
_CONVERGED = 1e-12
# The same for a Newton step, many of which add up.
_NEGLIGIBLE = _CONVERGED / 1e3
# Enough rounds for sigma to cross the whole range of C.
_MOST_ROUNDS = 120
_NO_ROWS = Active(np.zeros(0, np.intp), np.zeros(0), np.zeros(0))

# With fewer rows, shrinking saves less than it costs.
_MANY_ROWS = 1500
# The fraction of the rows on which to finish, once only half as many may still move.
_POOL = 1 / 6

# The largest first sigma times k(x, x). Beyond it, the first round takes very many steps.
_STIFFEST_START = 1e3
# The factor by which sigma can start larger when the active set is nearly known.
_WARM_START = 30
# The same for a p in the range below, whose loss has no sharp bend.
_SMOOTH_START = 30
_SMOOTH_P = (1.25, 4)

# Rounding in u reaches alpha multiplied by sigma. So sigma is limited to the larger of these
# multiples of the largest alpha and of 1 / k(x, x).
_OVER_ALPHA = 1e7
_OVER_KERNEL = 1e4
# If a round cuts the error by less than the first factor, as on nearly dependent rows, that limit
# rises by the second.
_SLOW = 100
_RELIEF = 1e4
# If a round cuts an error that is under _CLOSE by more than _FAST, sigma stays as it is, so that
# the Cholesky factor can be used again.
_FAST = 300
_CLOSE = 3e-4
# The stalled rounds that are allowed once the error is under _ACCURATE, and before.
_ACCURATE = 1e-9
_PATIENCE_IF_ACCURATE = 2
_PATIENCE = 12


def first_sigma(
    loss: Loss, diagonal: Floats | float, warm_start: Floats | None, products: Floats
) -> Floats:
    """Return the augmented Lagrangian method's initial penalty sigma for each margin constraint.

    `diagonal` is ``k(x, x)``. A sigma equal to the cost c rounds off the hinge over one unit of
    margin. It is larger if there is a `warm_start` alpha, and more so if that start's `products`
    ``x @ w`` span less than 1. A huge C starts as a moderate one would, and the growth of sigma
    continues from there. A hard constraint starts as the costliest soft one.
    """
    c = np.minimum(loss.costs, loss.finite_costs.max() or np.inf)
    shares = c / c.mean() if c[0] < np.inf else 1
    if _SMOOTH_P[0] <= loss.p <= _SMOOTH_P[1]:
        c = _SMOOTH_START * c
    if warm_start is None:
        return np.minimum(c, _STIFFEST_START / diagonal * shares)
    stiffest = max(_STIFFEST_START, float(np.max(warm_start * diagonal)))
    span = min(float(np.ptp(products)) or 1.0, 1.0)
    return _WARM_START * np.minimum(c / span, stiffest / diagonal * shares)


@dataclass
class SigmaSchedule:
    """The rule by which the augmented Lagrangian's penalties sigma grow after each outer iteration.

    It also counts the iterations that stall. `size` is a typical ``k(x, x)``, and `max_sigma` an
    upper limit on sigma.
    """

    size: float
    max_sigma: float = math.inf
    least_error: float = math.inf
    stalls: int = 0

    def growth(self, s: State, error: float, steps: int) -> float:
        """Return the factor by which the augmented Lagrangian's penalties sigma should grow.

        It records the KKT `error` of the outer iteration that led to the state s. The factor is
        larger if that took few Newton `steps`.
        """
        least = self.least_error
        self.least_error = min(least, error)
        limit = max(_OVER_ALPHA * s.alpha.max(), _OVER_KERNEL / self.size)
        limit = min(limit * (_RELIEF if error > least / _SLOW else 1), self.max_sigma)
        if error < least / _FAST and least < _CLOSE:
            growth = 1.0
        elif steps <= 1:
            growth = 100.0
        elif steps <= 3:
            growth = 10.0
        else:
            growth = 4.0
        growth = max(1, min(growth, limit / s.sigma.max()))
        self.stalls = self.stalls + 1 if growth < 2 and error > least / 2 else 0
        return growth

    @property
    def has_stalled(self) -> bool:
        """Whether too many iterations in a row neither raised the penalty nor halved the error."""
        return self.stalls > (_PATIENCE if self.least_error >= _ACCURATE else _PATIENCE_IF_ACCURATE)


def rounds(
    space: LinearSpace | KernelSpace,
    s: State,
    schedule: SigmaSchedule,
    clock: Clock,
    working: Indices | None = None,
    active: Active = _NO_ROWS,
) -> Iterator[float]:
    """Run the augmented Lagrangian method on the state s, in place, until it converges.

    After each outer iteration it yields the largest relative KKT violation. `space` solves the
    Newton equations, and `schedule` raises the penalties. `working` are the samples whose alpha may
    move in the first iteration, and `active` those that were free before it, if that is known.
    """
    n = len(s.y)
    spread = 1.0
    is_last = False
    working = np.arange(n) if working is None else working
    may_pool = len(s.loss.hard) < n  # under a hard margin, the caller watches every round
    for _ in range(_MOST_ROUNDS):
        # Steps are judged beside the scores, unless sigma times one is lost in rounding alpha.
        unit = spread if spread == 1 else min(max(spread, s.alpha.max() / s.sigma.max()), 1)
        before = s.u.copy()
        negligible = _NEGLIGIBLE * unit
        if not isinstance(space, LinearSpace) or n <= max(2 * len(working), _MANY_ROWS):
            active, steps, size = minimise(space, s, active, negligible, is_last, clock)
        elif may_pool and not is_last and 2 * len(working) < _POOL * n:
            yield from _rounds_on_pool(space, s, schedule, clock, working, active)
            working, violation, spread = _shrink(s, before, _NO_ROWS, schedule.size)
            if violation <= _CONVERGED * spread or clock.expired:
                return
            active = _NO_ROWS
            may_pool = False
            continue
        else:
            part = s.take(working)
            wb = s.wb.copy()
            active, steps, size = minimise(
                space.take(working), part, _renumbered(working, active), negligible, is_last, clock
            )
            active = active._replace(rows=working[active.rows])
            _catch_up(space, s, wb, working, part)
        working, violation, spread = _shrink(s, before, active, schedule.size)
        error = float(max(abs(active.residuals).max(initial=0), size, violation) / spread)
        yield error

        growth = schedule.growth(s, error, steps)
        if is_last or clock.expired:
            return
        if error <= _CONVERGED or schedule.has_stalled:
            # A round that is left early leaves alpha off by sigma times its next step.
            if is_balanced(s.g[space.d :], s.alpha):
                return
            is_last = True
        elif growth > 1:
            # The same growth, seen in the weights 1 / (1/sigma + phi'').
            softening = 1 - active.weights / s.sigma[active.rows] * (1 - 1 / growth)
            active = active._replace(weights=active.weights / softening)
            s.sigma *= growth


def _rounds_on_pool(
    space: LinearSpace,
    s: State,
    schedule: SigmaSchedule,
    clock: Clock,
    working: Indices,
    active: Active,
) -> Iterator[float]:
    """Run the augmented Lagrangian method on only the samples nearest the margin, in place.

    Those include the `working` set; the other alphas will probably not move again. Yields the
    largest relative KKT violation after each outer iteration, and finally updates the whole state
    s. `active` are the samples that were free in the iteration before.
    """
    priority = violations(s.loss, s.alpha, s.u)
    size = int(_POOL * len(s.y))
    priority[working] = np.inf
    pool = np.sort(np.argpartition(-priority, size)[:size])
    part = s.take(pool)
    wb = s.wb.copy()
    schedule = SigmaSchedule(schedule.size, schedule.max_sigma)  # with no errors recorded
    working = np.searchsorted(pool, working)
    yield from rounds(space.take(pool), part, schedule, clock, working, _renumbered(pool, active))
    _catch_up(space, s, wb, pool, part)


def _shrink(s: State, before: Floats, active: Active, size: float) -> tuple[Indices, float, float]:
    """Apply the shrinking heuristic after an outer iteration of the augmented Lagrangian method.

    `before` holds the shortfalls ``1 - y f(x)`` before that iteration, `active` the free support
    vectors, and `size` a typical ``k(x, x)``. Returns the samples to keep optimising, the worst KKT
    violation at a bound, and the scale, up to 1, to divide violations by.

    The scale is the range of the scores, which is tiny if C is, but no less than the rounding of
    alpha can resolve. Nor is it less than the least shortfall of an active sample: under a smooth
    loss, alpha depends only on the leading digits of the slacks.
    """
    rows, worst, spread = _core.shrink(s.y, s.h, s.loss.costs, s.loss.p, s.alpha, s.u, before)
    if spread < 1:
        nearest = abs(s.u[active.rows]).min() if active.rows.size else 0
        spread = max(spread, nearest, EPSILON / _CONVERGED * s.alpha.max() * size)
    return rows, worst, min(spread or 1.0, 1.0)


def _catch_up(space: LinearSpace, s: State, wb: Floats, rows: Indices, part: State) -> None:
    """Update alpha and the shortfalls ``1 - y f(x)`` in s, after only `rows` were optimised.

    s is the solver's state on all samples, and `part` its state on `rows`. `wb` is (w, b) as it was
    before they were optimised.
    """
    s.u -= s.y * space.A.times(s.wb - wb)
    s.u[rows] = part.u
    s.alpha[rows] = part.alpha


def _renumbered(rows: Indices, active: Active) -> Active:
    """Return the active set with its row indices given as positions in the sorted `rows`."""
    return active._replace(rows=np.searchsorted(rows, active.rows))
