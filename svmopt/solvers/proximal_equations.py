"""The linear equations of one Newton step of the proximal method."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy

from svmopt.data.arrays import EPSILON, Floats, Matrix, dense, scale_rows
from svmopt.data.dask import Chunked
from svmopt.problems.form import Form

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
