"""The search for a point in both classes' convex hulls, which rules out a hard margin."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from svmopt.data import arrays
from svmopt.data.arrays import Floats, Indices, Matrix, dense, power_of_two, scale_rows
from svmopt.data.kernels import RBF
from svmopt.errors import InfeasibleError
from svmopt.kkt.constraints import is_contradiction
from svmopt.kkt.separability import check_witness
from svmopt.problems.form import Form
from svmopt.solvers.clock import Clock

_DENSE_WORK = 2**31  # the most operations to spend in a dense method, which cannot be interrupted
_KERNEL_ROWS = 1500  # the most rows whose kernel matrix is factorised, for the same reason
_REFINEMENTS = 6  # each gains about as many digits as the first, so few reach rounding level
# Along a ray some row has lost all but this share of its margin, ...
_LOST = 1e-3
# ... and the alpha-weighted mean margin, which is the whole at an optimum, tends to 0.
_FADED = 0.05
_REGROWTH = 10  # how much alpha must grow before a search that failed is made again


class DivergenceWatch:
    """Tells when a method's alpha seems to grow without bound, as it does with no hard margin."""

    def __init__(self, form: Form, clock: Clock) -> None:
        self.form, self.clock, self.searched_at = form, clock, 0.0

    def suspects(self, alpha: Floats, u: Floats) -> bool:
        """Whether a search is due, for the multipliers and shortfalls of some of the rows."""
        if not self.form.is_hard_margin or alpha.sum() <= _REGROWTH * self.searched_at:
            return False
        h = self.form.h.min()
        if u.max() < (1 - _LOST) * h or alpha @ (h - u) > _FADED * h * alpha.sum():
            return False
        self.searched_at = alpha.sum()
        return True

    def refute(self, alpha: Floats) -> None:
        """Raise NotSeparableError if alpha, on all the rows, leads to a witness."""
        refute_by_hulls(self.form, self.clock, alpha)


def refute_by_duplicates(form: Form) -> None:
    """Raise NotSeparableError if one point carries both signs."""
    live = form.loss.weighted_rows
    points, y = form.by_row(form.samples.copies)[live], form.y[live]
    if (both := np.intersect1d(points[y > 0], points[y < 0])).size:
        twins = [live[(points == both[0]) & (y == sign)][0] for sign in (1, -1)]
        check_witness(form, np.bincount(twins, np.ones(2), len(form)).astype(float))


def refute_by_hulls(form: Form, clock: Clock, hint: Floats | None = None) -> None:
    """Raise NotSeparableError if a witness is found. Returning proves nothing.

    By Farkas's lemma, a witness is a solution v >= 0 of ``M v = (0, ..., 0, 2)``, where column r
    of M holds ``(z_r, e_r, h_r)``. A diverging alpha points to one, and is the `hint`.
    """
    if form.added:
        form, hint = form.unconstrained(), None if hint is None else hint[form.data_rows]
    kernel = form.samples.kernel
    if isinstance(kernel, RBF):
        return  # only twins can meet
    rows = form.loss.weighted_rows if hint is None else np.flatnonzero(hint > 0)
    if kernel is not None and len(rows) > _KERNEL_ROWS:
        order = np.arange(len(rows)) if hint is None else np.argsort(-hint[rows], kind="stable")
        by_class = [order[form.y[rows[order]] == sign][: _KERNEL_ROWS // 2] for sign in (1, -1)]
        rows = np.sort(rows[np.concatenate(by_class)])
    if not rows.size:
        return
    weights = np.zeros(len(form))
    guess = None if hint is None else hint[rows]
    for v in candidates(_equations(form, rows), clock, guess, is_small=kernel is not None):
        weights[rows] = v
        check_witness(form, weights)


def candidates(
    M: Matrix, clock: Clock, hint: Floats | None = None, *, is_small: bool = False
) -> Iterator[Floats]:
    """Yield ever nearer solutions v >= 0 of ``M v = (0, ..., 0, 2)``."""
    from scipy import optimize  # slow to import, and seldom needed

    target = np.r_[np.zeros(M.shape[0] - 1), 2]
    if is_small or _is_cheap(M):
        try:
            v = optimize.nnls(dense(M), target, maxiter=20 * M.shape[1])[0]
        except RuntimeError:  # out of iterations
            return
    elif hint is not None:
        v = hint / ((M @ hint)[-1] / 2)
    else:
        limit = {"time_limit": min(max(clock.remaining, 1e-3), 1e9)}
        v = optimize.linprog(np.zeros(M.shape[1]), A_eq=M, b_eq=target, options=limit).x
        if v is None:
            return

    error = np.inf
    for _ in range(_REFINEMENTS):
        yield v
        residual = target - M @ v
        if clock.expired or not v.any() or not abs(residual).max() < error / 2:
            return
        v, error = _refined(M, v, residual), abs(residual).max()


def _refined(M: Matrix, v: Floats, residual: Floats) -> Floats:
    """Return v after a least-squares step that moves each weight in proportion to its root."""
    from scipy.sparse.linalg import lsmr

    support, step = np.flatnonzero(v > 0), np.zeros_like(v)
    root = np.sqrt(v[support])
    A = M[:, support] * root
    if _is_cheap(A):
        step[support] = root * np.linalg.lstsq(dense(A), residual)[0]
    else:
        step[support] = root * lsmr(A, residual, atol=1e-10, btol=1e-10, maxiter=500)[0]
    return np.maximum(v + step, 0)


def _equations(form: Form, rows: Indices) -> Matrix:
    """Return M for these rows, each equation scaled to size 1."""
    points, places = np.unique(form.index[rows], return_inverse=True)
    X = arrays.without_empty_columns(form.samples.take(points).factor()[places])
    if form.samples.kernel is not None:
        size = np.full(X.shape[1], np.median(abs(X).max(axis=1)) or 1)
    else:
        X = arrays.shifted_to_first(X) if form.q.size else X
        low, high = arrays.column_range(X)
        size = arrays.power_of_two(np.maximum(high, -low))
    Z = arrays.stacked(scale_rows(X, form.y[rows]).T, np.c_[form.e[rows], form.h[rows]].T)
    return scale_rows(Z, 1 / np.r_[size, np.ones(Z.shape[0] - len(size))])


def _is_cheap(M: Matrix) -> bool:
    return M.shape[0] * M.shape[1] * min(M.shape) <= _DENSE_WORK


def refute_constraints(form: Form, clock: Clock) -> None:
    """Raise if the added constraints are found to be impossible. Returning proves nothing."""
    if _conflict(form, np.arange(form.data_rows.stop, len(form)), clock):
        raise InfeasibleError(
            "The added constraints cannot be met: they contradict each other. Relax or remove one."
        )
    if form.is_hard_margin and _conflict(form, form.loss.hard, clock):
        refute_by_hulls(form, clock)  # the classes alone may be to blame
        raise InfeasibleError(
            "The added constraints cannot be met together with a hard margin. Relax them, or use "
            "a finite C."
        )


def _conflict(form: Form, rows: Indices, clock: Clock) -> bool:
    if form.h[rows].max() <= 0:  # w = 0 and b = 0 meet them all
        return False
    Z = scale_rows(form.samples.X[form.index[rows]], form.y[rows])
    A = sparse.hstack([sparse.csr_array(part) for part in (Z, form.e[rows], form.h[rows, None])])
    M = _levelled(sparse.csr_array(_levelled(sparse.csr_array(A)).T))
    return any(is_contradiction(M, v) for v in candidates(M, clock))


def _levelled(A: Matrix) -> Matrix:
    """Return A with each row scaled, exactly, to a size of about 1."""
    sizes: Floats = abs(A).max(axis=1).toarray().ravel()
    return scale_rows(A, 1 / power_of_two(np.where(sizes > 0, sizes, 1)))
