"""One proximal step on the dual of a linear problem:

    alpha <- argmax  D(a) - |a - alpha|² / 2 sigma.

It is ``prox(alpha + sigma u)`` at the shortfalls u of a (w, b) that Newton's method finds. Under
the hinge loss its equations hold only the rows within ``c / sigma`` of the margin, a band that
narrows as sigma grows. The samples are read through their products alone, so this serves
Dask data, and the completion of an answer that has no alpha.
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

_GROWTH = 10  # the factor by which sigma grows after each proximal step
_MOST_STEPS = 100  # of Newton's method in one proximal step, where 3 to 15 are usual
# Newton's method stops when a step gains this fraction of what the proximal step has gained.
_SOLVED = 1e-6
# The ridge for a variable that has no curvature, as a fraction of what one row would give.
_FLAT = 1e-9
# Up to the first order a factorisation costs nothing, and beyond the second it costs too much.
_SMALL = 200
_LARGEST = 1500
# Conjugate gradients need only give a rough step, since a line search follows.
_CG_TOLERANCE = 1e-3
_CG_STEPS = 500
_RIDGE_GROWTH = 64  # coarse, since each try costs a factorisation


def column_squares(X: Matrix) -> Floats:
    """Return the squared length of each column of X. A zero column gets that of the longest."""
    squares = X.sum(_squares) if isinstance(X, Chunked) else _squares(X)
    return np.where(squares > 0, squares, squares.max() or 1.0)


def _squares(X: Matrix) -> Floats:
    """Return the sum of squares of each column of a matrix in memory."""
    return (X * X).sum(axis=0)


@dataclass(frozen=True)
class ProximalIterate:
    """The state of the proximal point method on the dual of a linear SVM.

    `point` holds (w, b), and `alpha` the multipliers of the rows. `s` holds those of the L1
    penalty, from ``l1 |w|_1 = max s @ w`` over ``|s| <= l1``. `sigma` is the next step's size.
    `squares` has the squared length of each column, which puts s in the units of alpha.
    """

    point: Point
    alpha: Floats
    s: Floats
    sigma: float
    squares: Floats

    def step(self, is_late: Callable[[], bool] = lambda: False) -> tuple[ProximalIterate, bool]:
        """Take one proximal step. Return the next state, and whether Newton's method converged.

        The step is cut short once `is_late` returns True.
        """
        form = self.point.form
        sigma = self.sigma
        w = self.point.w
        b = self.point.centred_b
        l1 = form.penalty.l1
        l2 = form.penalty.l2
        tau = sigma * self.squares
        sizes = np.r_[np.sqrt(self.squares / len(form.samples)), np.ones(len(b))]
        # These are moved and never recomputed, since sigma would magnify the rounding of u.
        z = self.alpha + sigma * self.point.shortfalls
        r = self.s + tau * w

        def derivative(t: float) -> float:
            """Return the slope of the step's objective at the length t along Newton's direction."""
            alpha_change = self._prox(z - t * sigma * dt)[0] - alpha
            w_gradient_change = np.clip(r + t * tau * dw, -l1, l1) - s + t * l2 * dw
            return float(w_gradient_change @ dw - alpha_change @ dt - descent @ step)

        for _ in range(_MOST_STEPS):
            alpha, weights = self._prox(z)
            s = np.clip(r, -l1, l1)
            v, newton_step = linearised(form, alpha, weights)
            descent = np.r_[v - s - l2 * w, alpha @ form.e - form.q]
            is_solved = not np.any(abs(descent) > EPSILON * alpha.sum() * sizes)
            if is_solved:
                break
            on_w = np.where(abs(r) < l1, tau + l2, l2 or _FLAT * tau)
            on_b = np.where(weights @ abs(form.e) > 0, 0, _FLAT * sigma)
            step = newton_step(np.r_[on_w, on_b], descent)
            dw, db = np.split(step, [len(w)])
            dt = form.y * form.by_row(form.samples.times(dw)) + form.e @ db
            t = zero_of(derivative, 1.0)
            w = w + t * dw
            b = b + t * db
            z = z - t * sigma * dt
            r = r + t * tau * dw
            gained = np.sum(self.moves(alpha, s) ** 2) / sigma
            is_solved = not (t and descent @ step > _SOLVED * gained)
            if is_solved or is_late():
                break
        point = Point.about_centre(form, w, b)
        s = np.clip(r, -l1, l1)
        return ProximalIterate(point, self._prox(z)[0], s, _GROWTH * sigma, self.squares), is_solved

    def moves(self, alpha: Floats, s: Floats) -> Floats:
        """Return the change from this state's multipliers to alpha and s, as one vector.

        s holds the L1 penalty's multipliers. Their changes are divided by the lengths of X's
        columns.
        """
        return np.r_[alpha - self.alpha, (s - self.s) / np.sqrt(self.squares)]

    def _prox(self, z: Floats) -> tuple[Floats, Floats]:
        """Return the proximal map of the loss's conjugate at z, and its derivative times sigma."""
        loss = self.point.form.loss
        sigma = np.broadcast_to(self.sigma, z.shape)
        return in_blocks(lambda at: prox(z[at], sigma[at], loss.costs[at], loss.p), len(z))


def linearised(
    form: Form, alpha: Floats, weights: Floats
) -> tuple[Floats, Callable[[Floats, Floats], Floats]]:
    """Return ``sum alpha y x``, and a function that solves the Newton equations with `weights`.

    The function maps `ridge` and `g` to the x with
    ``(diag(ridge) + A.T @ diag(weights) @ A) x = g``, where A holds the margins' gradients in (w,
    b). Dask data is read once for both results.
    """
    X = form.samples.X
    if not isinstance(X, Chunked):
        return form.combine(alpha), partial(newton_step, form, weights)
    signed = [form.by_sample(form.y * v) for v in (alpha, *(weights * e for e in form.e.T))]
    sums = X.sum(_moments, form.by_sample(weights), *signed)
    gram, v, border = np.split(sums, X.shape[1] + np.arange(2))
    H = np.block([[gram, border.T], [border, form.e.T @ (weights[:, None] * form.e)]])
    return v[0], lambda ridge, g: _solve(H + np.diag(ridge), g)


def _moments(X: Matrix, weights: Floats, *vectors: Floats) -> Floats:
    """Return ``X.T @ diag(weights) @ X`` for one chunk, with each ``v @ X`` as a row below it."""
    rows = np.flatnonzero(weights)
    Z = scale_rows(X[rows], np.sqrt(weights[rows]))
    return np.vstack([dense(Z.T @ Z), *(v @ X for v in vectors)])


def newton_step(form: Form, weights: Floats, ridge: Floats, g: Floats) -> Floats:
    """Return the Newton step x with ``(diag(ridge) + A.T @ diag(weights) @ A) x = g``.

    Each row of A is the gradient in (w, b) of one margin of the linear SVM `form`. It works over
    the columns or over the rows of positive weight, whichever are fewer, and by conjugate gradients
    if both are many.
    """
    rows = np.flatnonzero(weights)
    root = np.sqrt(weights[rows])
    Z = scale_rows(form.samples.X[form.index[rows]], root * form.y[rows])
    E = root[:, None] * form.e[rows]
    d = Z.shape[1]
    if d <= min(max(len(rows), _SMALL), _LARGEST):
        border = Z.T @ E
        return _solve(np.block([[dense(Z.T @ Z), border], [border.T, E.T @ E]]) + np.diag(ridge), g)
    if len(rows) <= _LARGEST:
        return _by_rows(Z, E, ridge, g)
    return _by_conjugate_gradients(Z, E, ridge, g)


def _by_rows(Z: Matrix, E: Floats, ridge: Floats, g: Floats) -> Floats:
    """Solve ``(diag(ridge) + A.T @ A) x = g`` for ``A = [Z, E]``, by Woodbury's identity.

    This factorises a matrix over the rows, and so suits a Z with more columns than rows.
    """
    d = Z.shape[1]
    Z_over_ridge = Z @ scipy.sparse.diags_array(1 / ridge[:d])
    solved = _solve(dense(Z_over_ridge @ Z.T) + np.eye(len(E)), np.c_[Z_over_ridge @ g[:d], E])
    free = solved[:, 0]
    per_b = solved[:, 1:]
    db = np.linalg.solve(E.T @ per_b + np.diag(ridge[d:]), g[d:] - free @ E)
    return np.r_[(g[:d] - (free + per_b @ db) @ Z) / ridge[:d], db]


def _by_conjugate_gradients(Z: Matrix, E: Floats, ridge: Floats, g: Floats) -> Floats:
    """Solve ``(diag(ridge) + A.T @ A) x = g`` for ``A = [Z, E]``, by conjugate gradients."""
    A = scipy.sparse.hstack([scipy.sparse.csr_array(Z), E], format="csr")
    H = scipy.sparse.linalg.LinearOperator(2 * g.shape, lambda x: ridge * x + A.T @ (A @ x))
    M = scipy.sparse.diags_array(1 / (ridge + (A * A).sum(axis=0)))
    return scipy.sparse.linalg.cg(H, g, rtol=_CG_TOLERANCE, maxiter=_CG_STEPS, M=M)[0]


def _solve(H: Floats, g: Floats) -> Floats:
    """Solve ``H x = g`` by Cholesky's method, with the least ridge that rounding needs.

    Returns zeros if no ridge makes H positive definite.
    """
    share = EPSILON
    while share < 1:
        try:
            factor = scipy.linalg.cho_factor(H + np.diag(share * H.diagonal()), check_finite=False)
        except np.linalg.LinAlgError:
            share *= _RIDGE_GROWTH
        else:
            return scipy.linalg.cho_solve(factor, g, check_finite=False)
    return np.zeros_like(g)
