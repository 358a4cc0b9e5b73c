"""The rounds of the augmented Lagrangian method: their penalties, their shrinking and their end."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from svmopt import _core
from svmopt.data.arrays import EPSILON, Floats, Indices
from svmopt.problems.loss import Loss
from svmopt.solvers.clock import Clock
from svmopt.solvers.newton.expansions import Expansions
from svmopt.solvers.newton.features import Features
from svmopt.solvers.newton.semismooth import Active, State, is_balanced, minimise
from svmopt.solvers.optimality import violations

_CONVERGED = 1e-12  # a KKT violation, relative to the range of the scores, that no longer matters
_NEGLIGIBLE = _CONVERGED / 1e3  # the same for a step, many of which add up
_MOST_ROUNDS = 120  # enough for sigma to cross the whole range of C
_NO_ROWS = Active(np.zeros(0, np.intp), np.zeros(0), np.zeros(0))

# Shrinking
_MANY_ROWS = 1500  # below this, leaving rows out saves less than it costs
_POOL = 1 / 6  # the share of the rows to finish on, once half as many may still move

# The first sigma
_STIFFEST_START = 1e3  # of sigma k(x, x): beyond it, the first round takes very many steps
_WARM_START = 30  # how much larger sigma can start when the active set is nearly known
_SMOOTH_START, _WELL_ROUNDED = (
    30,
    (1.25, 4),
)  # the same for such p, which bend gently

# The growth of sigma
_OVER_ALPHA, _OVER_KERNEL = 1e7, 1e4  # its limit: rounding in u reaches alpha multiplied by sigma
_SLOW, _RELIEF = 100, 1e4  # the limit rises if a round gains less, as on nearly dependent rows
_FAST, _CLOSE = 300, 3e-4  # a round that gains more, from this near, has a factor worth keeping
_ACCURATE, _PATIENCE = 1e-9, (2, 12)  # the stalled rounds allowed within this error, and outside


def first_sigma(
    loss: Loss, diagonal: Floats | float, warm_start: Floats | None, products: Floats
) -> Floats:
    """Return the penalties to begin with, which are larger for an alpha near the optimum.

    ``sigma = c`` rounds off the hinge over one unit of margin, and a warm start whose `products`
    span less is rounded off over less. A huge C starts as a moderate one would, and the growth of
    sigma continues from there. A hard row starts as the dearest soft one.
    """
    c = np.minimum(loss.costs, loss.finite_costs.max() or np.inf)
    shares = c / c.mean() if c[0] < np.inf else 1
    if _WELL_ROUNDED[0] <= loss.p <= _WELL_ROUNDED[1]:
        c = _SMOOTH_START * c
    if warm_start is None:
        return np.minimum(c, _STIFFEST_START / diagonal * shares)
    stiffest = max(_STIFFEST_START, float(np.max(warm_start * diagonal)))
    span = min(float(np.ptp(products)) or 1.0, 1.0)
    return _WARM_START * np.minimum(c / span, stiffest / diagonal * shares)


@dataclass
class Schedule:
    """How sigma grows, for a typical ``k(x, x)`` of `size`, to at most `ceiling`."""

    size: float
    ceiling: float = math.inf
    least_error: float = math.inf
    stalls: int = 0

    def growth(self, s: State, error: float, steps: int) -> float:
        """Note a round's outcome, and return the factor for sigma: more after an easy round."""
        least, self.least_error = self.least_error, min(self.least_error, error)
        limit = max(_OVER_ALPHA * s.alpha.max(), _OVER_KERNEL / self.size)
        limit = min(limit * (_RELIEF if error > least / _SLOW else 1), self.ceiling)
        growth: float = 100 if steps <= 1 else 10 if steps <= 3 else 4
        if error < least / _FAST and least < _CLOSE:
            growth = 1
        growth = max(1, min(growth, limit / s.sigma.max()))
        self.stalls = self.stalls + 1 if growth < 2 and error > least / 2 else 0
        return growth

    @property
    def has_stalled(self) -> bool:
        return self.stalls > _PATIENCE[self.least_error >= _ACCURATE]


def rounds(
    space: Features | Expansions, s: State, schedule: Schedule, clock: Clock,
    working: Indices | None = None, active: Active = _NO_ROWS,
) -> Iterator[float]:  # fmt: skip
    """Run s to convergence, yielding after each round its largest relative KKT violation.

    `working` are the rows that may move in the first round, and `active` those that were free in
    the one before, if that is known.
    """
    n, spread, is_last = len(s.y), 1.0, False
    working = np.arange(n) if working is None else working
    may_pool = len(s.loss.hard) < n  # under a hard margin, the caller watches every round
    for _ in range(_MOST_ROUNDS):
        # Steps are judged beside the scores, unless sigma times one is lost in rounding alpha.
        unit = spread if spread == 1 else min(max(spread, s.alpha.max() / s.sigma.max()), 1)
        before, ending = s.u.copy(), (_NEGLIGIBLE * unit, is_last, clock)
        if not isinstance(space, Features) or n <= max(2 * len(working), _MANY_ROWS):
            active, steps, size = minimise(space, s, active, *ending)
        elif may_pool and not is_last and 2 * len(working) < _POOL * n:
            yield from _rounds_on_pool(space, s, replace(schedule), clock, working, active)
            working, violation, spread = _shrink(s, before, _NO_ROWS, schedule.size)
            if violation <= _CONVERGED * spread or clock.expired:
                return
            active, may_pool = _NO_ROWS, False
            continue
        else:
            part, plane = s.take(working), s.plane.copy()
            active, steps, size = minimise(
                space.take(working), part, _within(working, active), *ending
            )
            active = active._replace(rows=working[active.rows])
            _catch_up(space, s, plane, working, part)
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
    space: Features, s: State, schedule: Schedule, clock: Clock, working: Indices, active: Active
) -> Iterator[float]:
    """Finish on the rows nearest the margin, since the others will probably not move again."""
    priority, size = violations(s.loss, s.alpha, s.u), int(_POOL * len(s.y))
    priority[working] = np.inf
    pool = np.sort(np.argpartition(-priority, size)[:size])
    part, plane = s.take(pool), s.plane.copy()
    schedule.least_error, schedule.stalls = math.inf, 0
    known = np.searchsorted(pool, working), _within(pool, active)
    yield from rounds(space.take(pool), part, schedule, clock, *known)
    _catch_up(space, s, plane, pool, part)


def _shrink(s: State, before: Floats, active: Active, size: float) -> tuple[Indices, float, float]:
    """Return the next working set, the worst violation at a bound, and the unit to judge it in.

    That is the range of the scores, which is tiny if C is, but no less than the rounding of alpha
    can resolve. And where no active row is that near its margin, as under a smooth loss, alpha
    depends on the leading digits of the slacks alone.
    """
    rows, worst, spread = _core.shrink(s.y, s.h, s.loss.costs, s.loss.p, s.alpha, s.u, before)
    if spread < 1:
        nearest = abs(s.u[active.rows]).min() if active.rows.size else 0
        spread = max(spread, nearest, EPSILON / _CONVERGED * s.alpha.max() * size)
    return rows, worst, min(spread or 1.0, 1.0)


def _catch_up(space: Features, s: State, plane: Floats, rows: Indices, part: State) -> None:
    """Bring s up to date with `part`, the state of `rows` alone, which has moved from `plane`."""
    s.u -= s.y * space.A.times(s.plane - plane)
    s.u[rows], s.alpha[rows] = part.u, part.alpha


def _within(rows: Indices, active: Active) -> Active:
    return active._replace(rows=np.searchsorted(rows, active.rows))
