"""The augmented Lagrangian method, with semismooth Newton steps.

Write ``u = 1 - y f(x)``. Each round fixes alpha and penalties sigma, and minimises over (w, b) a
smooth convex function whose gradient is

    g_w = w - sum a y x,    g_b = -sum a y,    where a = prox(alpha + sigma u).

Then a becomes the next alpha, and sigma grows. Only rows where the prox is not flat enter the
Newton matrix. Once they stop changing, a round is one step of iterative refinement on the KKT
equations of that active set: the method is its own exact finish, it needs no independence among
the active rows, and the zeros that it leaves in alpha are true zeros.

u and g are only ever updated, never recomputed. Their errors thus shrink with the steps, which
allows a very large sigma; and a row that sits out a round needs no further thought, because its
share of the gradient is already in g.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svmopt.arrays import Floats, Indices
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import proximal
from svmopt.solvers.native.spaces import Expansions, Features, Solver

_ROUNDS, _STEPS = 120, 100
_SETTLED = 1e-12  # of the margins, relative to their spread
_MANY_ROWS = 1500  # below this, leaving rows out saves less than it costs
_WARMTH = 30  # how much larger sigma can start when the active set is nearly known


def first_sigma(c: Floats, p: float, diagonal: Floats | float, near: Floats | None) -> Floats:
    """Return the penalties to begin with, which are larger if alpha is already `near` the optimum.

    ``sigma = c`` rounds off the hinge over one unit of margin. A huge C starts as a moderate one
    would, and the growth of sigma continues from there. A smooth loss needs little rounding off.
    """
    warmth, reached = (1, 0.0) if near is None else (_WARMTH, float(np.max(near * diagonal)))
    share = c / c.mean() if np.isfinite(c[0]) else 1
    boost = 30 if 1.25 <= p <= 4 else 1
    return warmth * np.minimum(boost * c, max(1e3, reached) / diagonal * share)


class _Active(NamedTuple):
    """The rows where the prox is not flat, with ``h = da/du`` and the residuals ``u - xi(a)``."""

    rows: Indices
    h: Floats
    residuals: Floats


@dataclass
class Lagrangian:
    """The state of the method. Between rounds, `g_w` and `g_b` are the gradient at a = alpha."""

    space: Features | Expansions
    y: Floats
    c: Floats
    p: float
    sigma: Floats
    alpha: Floats
    w: Floats
    b: float
    u: Floats
    g_w: Floats
    g_b: float
    _factorised: tuple[Indices, Floats, Solver] | None = None

    def rounds(
        self, clock: Clock, size: float, most: float = math.inf, rows: Indices | None = None
    ) -> Iterator[float]:
        """Run to convergence, yielding after each round how far the margins are from settled.

        `size` is a typical ``k(x, x)``, and `most` a limit on sigma. `rows` are those that
        may move in the first round, if that is known.
        """
        active: _Active | None = None
        rows, least, stalls = np.arange(len(self.y)) if rows is None else rows, math.inf, 0
        for _ in range(_ROUNDS):
            before = self.u.copy()
            if isinstance(self.space, Features) and len(self.y) > max(2 * len(rows), _MANY_ROWS):
                active, steps, motion = self._round_on(self.space, rows, active, clock)
            else:
                active, steps, motion = self._round(active, clock)
            rows, violation, spread = proximal.survey(
                self.alpha, self.u, before, self.y, self.c, self.p
            )
            error = max(abs(active.residuals).max(initial=0), motion, violation) / spread
            yield error

            # Rounding in u reaches alpha multiplied by sigma, which sets a limit. It is lifted
            # only for nearly dependent rows, on which progress is slow without it.
            limit = max(1e7 * self.alpha.max(), 1e4 / size) * (1e4 if error > least / 100 else 1)
            growth: float = 100 if steps <= 1 else 10 if steps <= 3 else 4
            if (
                error < least / 300 < 1e-6
            ):  # fast already, and a fixed sigma keeps the factorisation
                growth = 1
            growth = max(1, min(growth, min(limit, most) / self.sigma.max()))
            stalls = stalls + 1 if growth < 2 and error > least / 2 else 0
            least = min(least, error)
            if error <= _SETTLED or stalls > (2 if least < 1e-9 else 12) or clock.expired:
                return
            # The same growth, seen in h = 1 / (1/sigma + phi'').
            h = active.h / (1 - active.h / self.sigma[active.rows] * (1 - 1 / growth))
            active = active._replace(h=h)
            self.sigma *= growth

    def _round_on(
        self, space: Features, rows: Indices, last: _Active | None, clock: Clock
    ) -> tuple[_Active, int, float]:
        """Run a round in which only `rows`, a superset of the active ones, take part."""
        parts = {name: getattr(self, name)[rows] for name in ("y", "c", "sigma", "alpha", "u")}
        part = replace(self, space=space.restricted(rows), _factorised=None, **parts)
        if last:
            last = last._replace(rows=np.searchsorted(rows, last.rows))
        active, steps, motion = part._round(last, clock)
        self.u -= self.y * (self.space.scores(part.w - self.w) + (part.b - self.b))
        self.u[rows], self.alpha[rows] = part.u, part.alpha
        self.w, self.b, self.g_w, self.g_b = part.w, part.b, part.g_w, part.g_b
        return active._replace(rows=rows[active.rows]), steps, motion

    def _round(self, last: _Active | None, clock: Clock) -> tuple[_Active, int, float]:
        """Minimise, and update alpha. Return the active rows, the steps and the last's size."""
        predicted = None
        if last and last.rows.size:
            # A larger sigma throws most active rows onto a flat piece of the prox, although they
            # will be back. So the first step assumes that the active set has not changed.
            v = self.y[last.rows] * last.h * last.residuals
            g_w, g_b = self.g_w - self.space.combine(last.rows, v), self.g_b - float(v.sum())
            predicted = self._solver(last.rows, last.h)(g_w, g_b)
        a, h = np.empty_like(self.u), np.empty_like(self.u)
        self._absorb(*proximal.begin(self.alpha, self.u, self.sigma, self.y, self.c, self.p, a, h))
        J = self._move(*predicted, a, h)[0] if predicted else np.flatnonzero(h != 0)

        steps = 0
        while steps < _STEPS:
            if has_curvature := J.size > 0:
                dw, db = self._solver(J, h[J])(self.g_w, self.g_b)
            elif abs(self.g_b) > 1e-13 * a.sum():  # b alone goes to the nearest kink
                dw, db = np.zeros_like(self.w), -math.copysign(1, self.g_b)
            else:
                dw, db = -self.g_w, 0.0
            J, decrement, motion = self._move(dw, db, a, h)
            steps += 1
            # There is no use in solving a round much better than its alpha deserves.
            enough = 0.05 * proximal.distance(a, self.alpha, self.sigma) * has_curvature
            # But sigma magnifies a tiny step, and after one there may be no round to mend alpha.
            is_rough = 0 < motion <= _SETTLED and abs(self.g_b) > 1e-12 * a.sum()
            is_done = decrement <= enough or motion <= _SETTLED / 1e3
            if (is_done and not is_rough) or clock.expired:
                break
        residuals, self.alpha = (a[J] - self.alpha[J]) / self.sigma[J], a
        return _Active(J, h[J], residuals), steps, motion

    def _solver(self, J: Indices, h: Floats) -> Solver:
        """Return the solver of the Newton equations: the last one, if they have barely changed."""
        if self._factorised:
            rows, curvatures, solver = self._factorised
            if np.array_equal(J, rows) and (abs(h - curvatures) <= 1e-4 * h).all():
                return solver
            del solver
        self._factorised = None  # frees its memory first
        self._factorised = J, h, self.space.factorise(J, h)
        return self._factorised[2]

    def _move(self, dw: Floats, db: float, a: Floats, h: Floats) -> tuple[Indices, float, float]:
        """Minimise along (dw, db). Return the active rows, the descent rate and the size in u."""
        scores = self.space.scores(dw)
        covector = self.space.covector(dw, scores)
        slope, curvature = float(self.g_w @ covector) + self.g_b * db, float(dw @ covector)
        if not -math.inf < slope < 0:
            return np.flatnonzero(h != 0), 0.0, 0.0
        t, size, J, rows, change = proximal.line_search(
            self.alpha, self.u, self.sigma, self.y, self.c, self.p, a, h,
            scores, float(db), slope, max(curvature, 0.0),
        )  # fmt: skip
        self.w, self.g_w, self.b = self.w + t * dw, self.g_w + t * dw, self.b + t * db
        self._absorb(rows, change)
        return J, -slope, size

    def _absorb(self, rows: Indices, change: Floats) -> None:
        """Update the gradient for a change of ``y a`` on `rows`."""
        self.g_w = self.g_w - self.space.combine(rows, change)
        self.g_b -= float(change.sum())
