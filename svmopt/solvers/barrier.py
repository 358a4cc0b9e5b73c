"""The margin constraints in an interior-point method, whatever else the problem holds.

A row with the margin t and the threshold h has a surplus ``s = t + xi - h``, complementary to
alpha. Unless it is hard it has a slack xi, complementary to ``beta = loss'(xi) - alpha``. Once the
steps in s, xi and beta are eliminated from Newton's equations, what is left of a row is

    dalpha = weight * (wanted - dt),

so the rows reach the equations in (w, b) as one weighted least-squares term.

The steps are the predictor and corrector of Mehrotra, "On the implementation of a primal-dual
interior point method" (SIAM Journal on Optimization 2, 1992).
"""

from __future__ import annotations

import numpy as np

from svmopt.data.arrays import Floats
from svmopt.problems.loss import Loss

MOST_STEPS = 100  # 15 to 40 are usual
STALLED = 1e-6  # a step this short shows that the equations have lost their digits
_TO_BOUNDARY = 0.995  # the fraction of the way to the boundary that a step may go


class Barrier:
    """The positive variables of m margin constraints, and their part of a Newton step.

    Parameters
    ----------
    loss : Loss
        Its costs are positive.
    u : ndarray, shape (m,)
        The shortfalls ``h - t`` at the start.
    typical : float
        The expected size of a multiplier.
    unit : float
        The expected size of a margin.

    Attributes
    ----------
    x, z : ndarray
        The surpluses and slacks ``(s, xi)``, and their multipliers ``(alpha, beta)``.
    soft : ndarray of int, or slice
        The rows that have a slack.
    weights : ndarray, shape (m,)
        Each row's weight in Newton's equations, after `linearise`.
    """

    def __init__(self, loss: Loss, u: Floats, typical: float, unit: float = 1.0) -> None:
        self.m = len(u)
        self.soft = np.flatnonzero(loss.costs < np.inf) if loss.hard.size else slice(None)
        self._loss = loss.take(self.soft)
        # Each alpha starts halfway to the loss's slope, and each pair at about the same product.
        slopes = loss.slope(unit + np.maximum(u, 0))
        alpha = np.where(slopes < np.inf, slopes, typical) / 2
        room = unit if loss.is_smooth else unit * typical / 2 / alpha
        self.x = np.r_[room + np.maximum(-u, 0), (room + np.maximum(u, 0))[self.soft]]
        self.z = np.r_[alpha, alpha[self.soft]]

    @property
    def alpha(self) -> Floats:
        """The multipliers of the margin constraints."""
        return self.z[: self.m]

    @property
    def gap(self) -> float:
        """The sum of the complementarity products, which is the duality gap once feasible."""
        return float(self.x @ self.z)

    def linearise(self) -> None:
        """Compute the rows' `weights` in Newton's equations at the current iterate."""
        m = self.m
        self._divisors = self.z
        if self._loss.is_smooth:  # Newton's step in beta is residual + curvature dxi - dalpha
            xi = self.x[m:]
            slopes = self._loss.slope(xi)
            self._residual = slopes - self.alpha[self.soft] - self.z[m:]
            self._curvature = (self._loss.p - 1) * slopes / xi
            self._divisors = np.concatenate([self.alpha, self.z[m:] + self._curvature * xi])
        self._ratios = self.x / self._divisors
        self.weights = 1 / self._by_row(self._ratios, 1)

    def aims(self, products: Floats | float) -> Floats:
        """Return where a step towards ``x * z = products`` takes x, if alpha does not move."""
        aims = products / self._divisors
        if self._loss.is_smooth:
            m = self.m
            aims[m:] += self._ratios[m:] * (self._curvature * self.x[m:] - self._residual)
        return aims

    def wanted(self, u: Floats, aims: Floats) -> Floats:
        """Return the change of each margin that meets the `aims`, given the shortfalls u."""
        return u + self._by_row(aims, -1)

    def direction(self, aims: Floats, dalpha: Floats) -> tuple[Floats, Floats]:
        """Return the steps in x and in z that go with the `aims` and the step in alpha."""
        dz = np.concatenate([dalpha, -dalpha[self.soft]])
        dx = aims - self.x - self._ratios * dz
        if self._loss.is_smooth:
            dz[self.m :] += self._residual + self._curvature * dx[self.m :]
        return dx, dz

    def corrected_products(self, dx: Floats, dz: Floats, most: float = 1.0) -> tuple[float, Floats]:
        """Return the corrector's targets for the gap and for ``x * z``.

        dx and dz are the predictor's steps, of which other constraints allow the fraction `most`.
        """
        x = self.x + min(_longest_step(self.x, dx), most) * dx
        z = self.z + min(_longest_step(self.z, dz), most) * dz
        gap = self.gap
        target = gap * float(x @ z / gap) ** 3
        return target, target / len(x) - dx * dz

    def advance(
        self, dx: Floats, dz: Floats, most: float = 1.0, *, together: bool
    ) -> tuple[float, float]:
        """Move x and z along their steps as far as keeps them positive, and return both fractions.

        Other constraints allow the fraction `most`. With `together`, both take the smaller one.
        """
        primal = _TO_BOUNDARY * min(_longest_step(self.x, dx), most)
        dual = _TO_BOUNDARY * min(_longest_step(self.z, dz), most)
        if together:
            primal = dual = min(primal, dual)
        self.x += primal * dx
        self.z += dual * dz
        return primal, dual

    def _by_row(self, pairs: Floats, sign: int) -> Floats:
        """Return each row's surplus entry of `pairs`, plus `sign` times its slack entry."""
        total = pairs[: self.m].copy()
        total[self.soft] += sign * pairs[self.m :]
        return total


def _longest_step(x: Floats, dx: Floats) -> float:
    """Return the largest t, up to 1, for which ``x + t dx`` is not negative."""
    return 1 / max(-float((dx / x).min()), 1)
