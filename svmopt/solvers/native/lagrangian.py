"""The augmented Lagrangian method, with semismooth Newton steps.

Write ``u = 1 - y f(x)``. Each round fixes alpha and penalties sigma, and minimises over (w, b) a
smooth convex function whose gradient is

    g_w = w - sum a y x,    g_b = -sum a y,    where a = prox(alpha + sigma u).

Then a becomes the next alpha, and sigma grows. Only rows where the prox is not flat enter the
Newton matrix. Once they stop changing, a round is one step of iterative refinement on the KKT
equations of that active set: the method is its own exact finish, it needs no independence among
the active rows, and the zeros that it leaves in alpha are true zeros.

u and g are only ever updated, never recomputed. Their errors thus shrink with the steps, which
allows a very large sigma; and rows that are left out of a subproblem need no further thought.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
import os

import numpy as np

from svmopt.arrays import Floats, Indices
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import proximal
from svmopt.solvers.native.spaces import Expansions, Features, Solver

_ROUNDS = 120
_SETTLED = 1e-12  # of the margins, relative to their spread
E = lambda k, v: float(os.environ.get(k, v))
KAPPA, GROW, PRED, FAST = E("KAPPA", .05), E("GROW", 4), E("PRED", 1), E("FAST", 10)
STATS = []


def first_sigma(c: Floats, p: float, diagonal: Floats, alpha: Floats, is_warm: bool) -> Floats:
    """Return the penalties to begin with.

    ``sigma = c`` rounds off the hinge over one unit of margin. A huge C starts as a moderate one
    would, and the growth of sigma continues from there. A smooth loss needs little rounding off.
    """
    diagonal = np.where(diagonal > 0, diagonal, 1)
    scale = max(E("CAP", 1e3), is_warm * (alpha * diagonal).max()) / diagonal
    share = c / c.mean() if np.isfinite(c[0]) else 1
    boost = E("S1", 30) if 1.25 <= p <= 4 else E("S0", 1)
    return np.minimum(boost * c, scale * share) * (E("WARM", 10) if is_warm else 1)


@dataclass
class Lagrangian:
    """The state of the method. `g_w` and `g_b` are given as the gradient at ``a = alpha``."""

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

    def rounds(self, clock: Clock, size: float, most: float = math.inf) -> Iterator[float]:
        """Run to convergence, yielding after each round how far the margins are from settled.

        `size` is a typical ``k(x, x)``, and `most` a limit on sigma.
        """
        a, h = self.alpha.copy(), np.zeros_like(self.alpha)
        guess, least, stalls = None, math.inf, 0
        for _ in range(_ROUNDS):
            steps, motion = self._minimise(a, h, guess, clock)
            J = np.flatnonzero(h)
            residuals = (a[J] - self.alpha[J]) / self.sigma[J]  # u - xi(a), which should be 0
            self.alpha[:] = a
            spread = min(float(np.ptp(self.y * (1 - self.u))), 1.0) or 1.0
            error = max(float(abs(residuals).max(initial=0)), motion) / spread
            STATS.append((steps, len(J), error))
            yield error

            # Rounding in u reaches alpha multiplied by sigma, which sets a limit.
            # It is lifted only for nearly dependent rows, on which progress is slow without it.
            limit = max(1e7 * a.max(), 1e4 / (size or 1)) * (1e4 if error > least / 100 else 1)
            limit = min(limit, most) / self.sigma.max()
            growth = max(1, min(limit, FAST * FAST if steps <= 1 else FAST if steps <= 3 else GROW))
            stalls = stalls + 1 if growth < 2 and error > least / 2 else 0
            least = min(least, error)
            if error <= _SETTLED or stalls > (2 if least < 1e-9 else 12) or clock.expired:
                return
            # The same change of sigma, seen in h = 1 / (1/sigma + phi'').
            stiffer = h[J] / (1 - h[J] / self.sigma[J] * (1 - 1 / growth))
            guess = (J, stiffer, residuals) if J.size and PRED else None
            self.sigma *= growth

    def _minimise(
        self, a: Floats, h: Floats, guess: tuple[Indices, Floats, Floats] | None, clock: Clock
    ) -> tuple[int, float]:
        """Take Newton steps on (w, b). Return their number, and the size of the last in u."""
        predicted = None
        if guess:
            # A larger sigma throws most active rows onto a flat piece of the prox, although they
            # will be back. So the first step assumes that the active set has not changed.
            J, stiffness, residuals = guess
            v = self.y[J] * stiffness * residuals
            g_w, g_b = self.g_w - self.space.combine(J, v), self.g_b - float(v.sum())
            predicted = self._solver(J, stiffness)(g_w, g_b)
        proximal.evaluate(self.alpha, self.u, self.sigma, self.c, self.p, a, h)
        moved = np.flatnonzero(a != self.alpha)
        self._absorb(moved, a[moved] - self.alpha[moved])
        if predicted:
            self._move(*predicted, a, h)

        steps, motion = 0, 0.0
        for steps in range(1, 100):
            J = np.flatnonzero(h != 0)
            if J.size:
                dw, db = self._solver(J, h[J])(self.g_w, self.g_b)
            elif abs(self.g_b) > 1e-13 * a.sum():  # no curvature in b: go to the nearest kink
                dw, db = np.zeros_like(self.w), -math.copysign(1, self.g_b)
            else:
                dw, db = -self.g_w, 0.0
            decrement, motion = self._move(dw, db, a, h)
            # There is no use in solving a round much better than its alpha deserves.
            change = a - self.alpha
            enough = KAPPA * float(change @ (change / self.sigma))
            if (decrement <= enough and J.size) or motion <= _SETTLED / 1e3 or clock.expired:
                break
        return steps, motion

    def _solver(self, J: Indices, h: Floats) -> Solver:
        """Return the solver of the Newton equations: the last one, if they have barely changed."""
        if self._factorised:
            rows, curvatures, solver = self._factorised
            if np.array_equal(J, rows) and (abs(h - curvatures) <= 1e-4 * h).all():
                return solver
        self._factorised = None  # free its memory first
        self._factorised = J, h, self.space.factorise(J, h)
        return self._factorised[2]

    def _move(self, dw: Floats, db: float, a: Floats, h: Floats) -> tuple[float, float]:
        """Minimise along (dw, db). Return the rate of descent, and the full step's size in u."""
        scores = self.space.scores(dw)
        covector = self.space.covector(dw, scores)
        slope, curvature = float(self.g_w @ covector) + self.g_b * db, float(dw @ covector)
        if not -math.inf < slope < 0:
            return 0.0, 0.0
        du = -self.y * (scores + db)
        t, rows, change = proximal.line_search(
            self.alpha, self.u, self.sigma, self.c, self.p, a, h, du, slope, max(curvature, 0.0)
        )
        self.w, self.g_w, self.b = self.w + t * dw, self.g_w + t * dw, self.b + t * db
        self._absorb(rows, change)
        return -slope, max(float(du.max()), -float(du.min()))

    def _absorb(self, rows: Indices, change: Floats) -> None:
        """Update the gradient for a change of a on `rows`."""
        signed = self.y[rows] * change
        self.g_w = self.g_w - self.space.combine(rows, signed)
        self.g_b -= float(signed.sum())
