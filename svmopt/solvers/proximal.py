"""One proximal step on the dual of a linear problem:

    alpha <- argmax  D(a) - |a - alpha|² / 2 sigma.

It is ``prox(alpha + sigma u)`` at the shortfalls u of a plane, which Newton's method finds. Under
the hinge loss its equations hold only the rows within ``c / sigma`` of the margin, a band that
narrows as sigma grows. The samples are read through their products alone.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from svmopt._core.loss import prox
from svmopt.data.arrays import EPSILON, Floats, Matrix, dense, in_blocks, scale_rows
from svmopt.data.dask import Chunked
from svmopt.problems.form import Form
from svmopt.problems.point import Point
from svmopt.problems.roots import zero_of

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


# Up to the first order a factorisation costs nothing, and beyond the second it costs too much.
_SMALL, _LARGEST = 200, 1500
_CG_TOLERANCE, _CG_STEPS = 1e-3, 500  # a rough step will do, since a line search follows
_RIDGE_GROWTH = 64  # coarse, since each try costs a factorisation


def linearised(
    form: Form, alpha: Floats, weights: Floats
) -> tuple[Floats, Callable[[Floats, Floats], Floats]]:
    """Return ``form.combine(alpha)``, and `newton_step` for these weights. Chunks are read once."""
    if not isinstance(X := form.samples.X, Chunked):
        return form.combine(alpha), partial(newton_step, form, weights)
    signed = [form.by_sample(form.y * v) for v in (alpha, *(weights * e for e in form.e.T))]
    sums = X.sum(_moments, form.by_sample(weights), *signed)
    gram, v, border = np.split(sums, X.shape[1] + np.arange(2))
    H = np.block([[gram, border.T], [border, form.e.T @ (weights[:, None] * form.e)]])
    return v[0], lambda ridge, g: _solve(H + np.diag(ridge), g)


def _moments(X: Matrix, weights: Floats, *vectors: Floats) -> Floats:
    """Return the weighted Gram matrix of the columns, and below it each ``v @ X``."""
    rows = np.flatnonzero(weights)
    Z = scale_rows(X[rows], np.sqrt(weights[rows]))
    return np.vstack([dense(Z.T @ Z), *(v @ X for v in vectors)])


def newton_step(form: Form, weights: Floats, ridge: Floats, g: Floats) -> Floats:
    """Solve ``(diag(ridge) + sum_r weights_r a_r a_r.T) x = g``, for the rows ``a = (z, e)``.

    It works over the columns or over the rows of positive weight, whichever are fewer, and by
    conjugate gradients if both are many.
    """
    rows = np.flatnonzero(weights)
    root = np.sqrt(weights[rows])
    Z = scale_rows(form.samples.X[form.index[rows]], root * form.y[rows])
    E, d = root[:, None] * form.e[rows], Z.shape[1]
    if d <= min(max(len(rows), _SMALL), _LARGEST):
        border = Z.T @ E
        return _solve(np.block([[dense(Z.T @ Z), border], [border.T, E.T @ E]]) + np.diag(ridge), g)
    return (_by_rows if len(rows) <= _LARGEST else _by_iteration)(Z, E, ridge, g)


def _by_rows(Z: Matrix, E: Floats, ridge: Floats, g: Floats) -> Floats:
    """Eliminate w by Woodbury's identity, and then the rows, which leaves the intercepts."""
    d = Z.shape[1]
    over = Z @ scipy.sparse.diags_array(1 / ridge[:d])
    solved = _solve(dense(over @ Z.T) + np.eye(len(E)), np.c_[over @ g[:d], E])
    free, per_b = solved[:, 0], solved[:, 1:]
    db = np.linalg.solve(E.T @ per_b + np.diag(ridge[d:]), g[d:] - free @ E)
    return np.r_[(g[:d] - (free + per_b @ db) @ Z) / ridge[:d], db]


def _by_iteration(Z: Matrix, E: Floats, ridge: Floats, g: Floats) -> Floats:
    A = scipy.sparse.hstack([scipy.sparse.csr_array(Z), E], format="csr")
    H = scipy.sparse.linalg.LinearOperator(2 * g.shape, lambda x: ridge * x + A.T @ (A @ x))
    M = scipy.sparse.diags_array(1 / (ridge + (A * A).sum(axis=0)))
    return scipy.sparse.linalg.cg(H, g, rtol=_CG_TOLERANCE, maxiter=_CG_STEPS, M=M)[0]


def _solve(H: Floats, g: Floats) -> Floats:
    """Solve a positive definite system, with the least ridge that its rounding needs."""
    share = EPSILON
    while share < 1:
        try:
            factor = scipy.linalg.cho_factor(H + np.diag(share * H.diagonal()), check_finite=False)
        except np.linalg.LinAlgError:
            share *= _RIDGE_GROWTH
        else:
            return scipy.linalg.cho_solve(factor, g, check_finite=False)
    return np.zeros_like(g)
