"""The passes over the rows that a semismooth Newton step needs. See `solvers.newton`."""

from __future__ import annotations

import numpy as np

from svmopt._core.aliases import Floats, Indices
from svmopt._core.loss import prox
from svmopt._core.rows import RowProducts


class Subproblem:
    """The inner problem of one round of the augmented Lagrangian method, at its current point.

    The point is the stacked vector ``wb = (w, b)``, with the shortfalls ``u = h - margins`` and the
    gradient g. `descend` changes all three in place. g must be given for ``a = alpha``.

    Attributes
    ----------
    a : ndarray
        The multipliers at this point, ``prox(alpha + sigma u)``.
    active, weights : ndarray
        The rows where da/du is not 0, and its values there. The next step may overwrite them.
    """

    def __init__(
        self,
        A: RowProducts,
        y: Floats,
        c: Floats,
        p: float,
        sigma: Floats,
        alpha: Floats,
        u: Floats,
        wb: Floats,
        g: Floats,
    ) -> None:
        self.A = A
        self.y = y
        self.sigma = sigma
        self.alpha = alpha
        self.a = alpha
        self.u = u
        self.wb = wb
        self.g = g
        self._prox = lambda u: prox(alpha + sigma * u, sigma, c, p)
        self._update_multipliers()

    def descend(self, z: Floats, covector: Floats) -> tuple[float, float]:
        """Move (w, b) along -z by a line search on the augmented Lagrangian.

        Returns the initial rate of descent, and the largest change of a margin per unit step. Both
        are 0 if -z is not a descent direction. `covector` is ``z = (dw, db)`` itself, or
        ``(K dw, db)`` with a kernel matrix K.
        """
        from scipy.optimize import brentq

        def derivative(t: float) -> float:
            """Return the objective's derivative at the step length t, or 0 if it is small."""
            value = t * curvature - decrement + (self._prox(self.u + t * du)[0] - self.a) @ du
            if abs(value) <= 0.01 * decrement:
                return 0
            return float(np.nan_to_num(value, nan=np.inf))

        d = self.A.d
        du = np.empty(len(self.u))
        t = 1.0
        decrement = float(self.g @ covector)
        curvature = max(float(z[:d] @ covector[:d]), 0)
        if not 0 < decrement < np.inf:
            return 0.0, 0.0
        self.A.multiply(covector, du, 0)
        du *= self.y
        value = derivative(t)
        while value < 0 and t < 1e30:
            t *= 4
            value = derivative(t)
        while value > 0 and derivative(t / 1e3) > 0:  # bisection is slow to find an exponent
            t /= 1e3
        if value:
            t = brentq(derivative, 0, t, xtol=1e-300, rtol=1e-9, disp=False) if value > 0 else 0.0
        self.u += t * du
        self.wb -= t * z
        self.g[:d] -= t * z[:d]
        self._update_multipliers()
        return decrement, abs(du).max(initial=0)

    def distance(self) -> float:
        """Return ``sum (a - alpha)² / sigma``: how far the multipliers a have moved from alpha.

        alpha holds those at the start of this outer iteration, and sigma the penalty parameters.
        """
        return float((self.a - self.alpha) @ ((self.a - self.alpha) / self.sigma))

    def _update_multipliers(self) -> None:
        """Recompute the multipliers ``a = prox(alpha + sigma u)`` and the gradient in (w, b).

        u holds the shortfalls ``1 - y f(x)``. The rows where da/du is not 0, and its values there,
        are stored as `active` and `weights`.
        """
        before = self.a
        self.a, weights = self._prox(self.u)
        moved = np.flatnonzero(self.a != before)
        combination = np.empty(len(self.g))
        self.A.combine(moved, (self.y * (self.a - before))[moved], combination)
        self.g -= combination
        self.active = np.flatnonzero(weights)
        self.weights = weights[weights != 0]


def shrink(
    y: Floats, h: Floats, c: Floats, p: float, alpha: Floats, u: Floats, before: Floats
) -> tuple[Indices, float, float]:
    """Apply the shrinking heuristic, to choose the samples whose alpha may still change.

    u holds the shortfalls ``h - y f(x)``, `before` their previous values, and the loss is
    ``c xi**p``. Returns the rows to keep, the largest KKT violation at a bound, and the range of
    the scores. A row at a bound is kept if it violates KKT, or if u is nearer to 0 than half its
    last change or than the mean change.
    """
    is_at_zero = alpha == 0
    is_at_cost = (alpha == c) & (p == 1)
    violations = u * (is_at_zero.astype(float) - is_at_cost)
    moves = abs(u - before)
    rows = np.flatnonzero(violations >= -np.maximum(moves / 2, moves.mean()))
    return rows, violations.max(initial=0), np.ptp(y * (h - u))
