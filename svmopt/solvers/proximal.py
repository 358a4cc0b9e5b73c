"""One proximal step on the dual of a linear problem:

    alpha <- argmax  D(a) - |a - alpha|² / 2 sigma.

It is ``prox(alpha + sigma u)`` at the shortfalls u of a plane, which Newton's method finds. Under
the hinge loss its equations hold only the rows within ``c / sigma`` of the margin, a band that
narrows as sigma grows. The samples are read through their products alone.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from svmopt._core.loss import prox
from svmopt.data.arrays import EPSILON, Floats, Matrix, in_blocks
from svmopt.data.dask import Chunked
from svmopt.problems.point import Point
from svmopt.problems.roots import zero_of
from svmopt.solvers.proximal_equations import linearised

_GROWTH = 10  # of sigma
_MOST_STEPS = 100  # of Newton's method in one round, where 3 to 15 are usual
_SOLVED = 1e-6  # a round ends when Newton's step gains this share of what the round has gained
# The ridge that stands in where nothing gives curvature, as a share of what one row would give.
_FLAT = 1e-9


def column_squares(X: Matrix) -> Floats:
    """Return the squared length of each column, with the longest in the place of any that is 0."""
    squares = X.sum(_squares) if isinstance(X, Chunked) else _squares(X)
    return np.where(squares > 0, squares, squares.max() or 1.0)


def _squares(X: Matrix) -> Floats:
    return (X * X).sum(axis=0)


@dataclass(frozen=True)
class Step:
    """One step from alpha, and from the s with ``l1 |w|_1 = max s @ w`` over ``|s| <= l1``."""

    point: Point
    alpha: Floats
    s: Floats
    sigma: float
    squares: Floats  # the squared length of each column, which puts s in the units of alpha

    def taken(self, is_late: Callable[[], bool] = bool) -> tuple[Step, bool]:
        """Return the next step, and whether its plane is stationary for its alpha and s."""
        form, sigma, w, b = self.point.form, self.sigma, self.point.w, self.point.centred_b
        l1, l2, tau = form.penalty.l1, form.penalty.l2, sigma * self.squares
        sizes = np.r_[np.sqrt(self.squares / len(form.samples)), np.ones(len(b))]
        # These are moved and never recomputed, since sigma would magnify the rounding of u.
        z, r = self.alpha + sigma * self.point.shortfalls, self.s + tau * w

        def derivative(t: float) -> float:
            pull = self._prox(z - t * sigma * dt)[0] - alpha
            push = np.clip(r + t * tau * dw, -l1, l1) - s + t * l2 * dw
            return float(push @ dw - pull @ dt - descent @ step)

        for _ in range(_MOST_STEPS):
            (alpha, weights), s = self._prox(z), np.clip(r, -l1, l1)
            v, newton_step = linearised(form, alpha, weights)
            descent = np.r_[v - s - l2 * w, alpha @ form.e - form.q]
            if is_solved := not np.any(abs(descent) > EPSILON * alpha.sum() * sizes):
                break
            on_w = np.where(abs(r) < l1, tau + l2, l2 or _FLAT * tau)
            on_b = np.where(weights @ abs(form.e) > 0, 0, _FLAT * sigma)
            step = newton_step(np.r_[on_w, on_b], descent)
            dw, db = np.split(step, [len(w)])
            dt = form.y * form.by_row(form.samples.times(dw)) + form.e @ db
            t = zero_of(derivative, 1.0)
            w, b, z, r = w + t * dw, b + t * db, z - t * sigma * dt, r + t * tau * dw
            gained = np.sum(self.moves(alpha, s) ** 2) / sigma
            if (is_solved := not (t and descent @ step > _SOLVED * gained)) or is_late():
                break
        point = Point.about_centre(form, w, b), self._prox(z)[0], np.clip(r, -l1, l1)
        return Step(*point, _GROWTH * sigma, self.squares), is_solved

    def moves(self, alpha: Floats, s: Floats) -> Floats:
        """Return how far each multiplier has come."""
        return np.r_[alpha - self.alpha, (s - self.s) / np.sqrt(self.squares)]

    def _prox(self, z: Floats) -> tuple[Floats, Floats]:
        loss = self.point.form.loss
        sigma = np.broadcast_to(self.sigma, z.shape)
        return in_blocks(lambda at: prox(z[at], sigma[at], loss.costs[at], loss.p), len(z))
