"""Searches for Farkas certificates, which prove that a problem has no feasible point.

A hard margin is infeasible if some point lies in the convex hulls of both classes. The weights that
give that point are called a witness. Added constraints are infeasible if a non-negative sum of them
reads ``0 >= 1``. `kkt` checks whatever is found here.
"""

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

# The most operations to spend in a dense method, which cannot be interrupted.
_DENSE_WORK = 2**31
# The most rows whose kernel matrix is factorised, for the same reason.
_KERNEL_ROWS = 1500
# Each step of refinement gains about as many digits as the first, so a few reach rounding level.
_REFINEMENTS = 6
# When alpha diverges, some row's margin falls under the first fraction of its threshold. The
# alpha-weighted mean margin, which equals the threshold at an optimum, falls under the second.
_LEAST_MARGIN = 1e-3
_MEAN_MARGIN = 0.05
# The factor by which alpha must grow before a search that failed is made again.
_REGROWTH = 10


class DivergenceWatch:
    """Detects an alpha that grows without bound, the sign of an infeasible hard margin."""

    def __init__(self, form: Form, clock: Clock) -> None:
        self.form = form
        self.clock = clock
        self.searched_at = 0.0

    def suspects(self, alpha: Floats, u: Floats) -> bool:
        """Return whether alpha seems to diverge, so that a test of separability is now worthwhile.

        u holds the shortfalls ``1 - y f(x)``. alpha and u may cover only some of the samples.
        """
        if not self.form.is_hard_margin or alpha.sum() <= _REGROWTH * self.searched_at:
            return False
        h = self.form.h.min()
        if u.max() < (1 - _LEAST_MARGIN) * h or alpha @ (h - u) > _MEAN_MARGIN * h * alpha.sum():
            return False
        self.searched_at = alpha.sum()
        return True

    def refute(self, alpha: Floats) -> None:
        """Raise NotSeparableError if a diverging alpha proves that the classes overlap."""
        refute_by_hulls(self.form, self.clock, alpha)


def refute_by_duplicates(form: Form) -> None:
    """Raise NotSeparableError if the same sample occurs in both classes."""
    rows = form.loss.weighted_rows
    points = form.by_row(form.samples.copies)[rows]
    y = form.y[rows]
    both = np.intersect1d(points[y > 0], points[y < 0])
    if both.size:
        pair = [rows[(points == both[0]) & (y == sign)][0] for sign in (1, -1)]
        check_witness(form, np.bincount(pair, np.ones(2), len(form)).astype(float))


def refute_by_hulls(form: Form, clock: Clock, hint: Floats | None = None) -> None:
    """Raise NotSeparableError if a point is found in the convex hulls of both classes.

    Returning proves nothing. By Farkas's lemma, the weights of such a point solve
    ``M v = (0, ..., 0, 2)`` with v >= 0. Column r of M holds sample r's ``y x``, intercept
    coefficients and margin threshold. A diverging alpha is close to a multiple of those weights,
    and may be given as the `hint`.
    """
    if form.added:
        hint = None if hint is None else hint[form.data_rows]
        form = form.unconstrained()
    kernel = form.samples.kernel
    if isinstance(kernel, RBF):
        return  # under this kernel, distinct samples are always separable
    rows = form.loss.weighted_rows if hint is None else np.flatnonzero(hint > 0)
    if kernel is not None and len(rows) > _KERNEL_ROWS:
        order = np.arange(len(rows)) if hint is None else np.argsort(-hint[rows], kind="stable")
        by_class = [order[form.y[rows[order]] == sign][: _KERNEL_ROWS // 2] for sign in (1, -1)]
        rows = np.sort(rows[np.concatenate(by_class)])
    if not rows.size:
        return
    weights = np.zeros(len(form))
    guess = None if hint is None else hint[rows]
    for v in _nonnegative_solutions(
        _witness_equations(form, rows), clock, guess, is_small=kernel is not None
    ):
        weights[rows] = v
        check_witness(form, weights)


def _nonnegative_solutions(
    M: Matrix, clock: Clock, hint: Floats | None = None, *, is_small: bool = False
) -> Iterator[Floats]:
    """Yield ever more accurate solutions v >= 0 of ``M v = (0, ..., 0, 2)``.

    The first comes from non-negative least squares if M is small, and otherwise from `hint` or a
    linear program.
    """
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
        v = _refined(M, v, residual)
        error = abs(residual).max()


def _refined(M: Matrix, v: Floats, residual: Floats) -> Floats:
    """Return v >= 0 after one weighted least-squares step that reduces the `residual` of ``M v``.

    Each entry moves in proportion to its square root, so zeros stay zero.
    """
    from scipy.sparse.linalg import lsmr

    support = np.flatnonzero(v > 0)
    step = np.zeros_like(v)
    root = np.sqrt(v[support])
    A = M[:, support] * root
    if _is_cheap(A):
        step[support] = root * np.linalg.lstsq(dense(A), residual)[0]
    else:
        step[support] = root * lsmr(A, residual, atol=1e-10, btol=1e-10, maxiter=500)[0]
    return np.maximum(v + step, 0)


def _witness_equations(form: Form, rows: Indices) -> Matrix:
    """Return the matrix M of the Farkas system ``M v = (0, ..., 0, 2)`` for overlapping classes.

    It has a column ``(y x, e, h)`` for each margin constraint in `rows`, where e holds the
    intercept coefficients and h is the margin threshold. The rows of M are scaled to about 1.
    """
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
    """Return whether M is small enough for a dense least-squares method."""
    return M.shape[0] * M.shape[1] * min(M.shape) <= _DENSE_WORK


def refute_constraints(form: Form, clock: Clock) -> None:
    """Raise InfeasibleError if the user's affine constraints on w and b are proved infeasible.

    They are tried alone, and then together with a hard margin. Returning proves nothing.
    """
    if _are_infeasible(form, np.arange(form.data_rows.stop, len(form)), clock):
        raise InfeasibleError(
            "The added constraints cannot be met: they contradict each other. Relax or remove one."
        )
    if form.is_hard_margin and _are_infeasible(form, form.loss.hard, clock):
        refute_by_hulls(form, clock)  # the classes may overlap without any constraint
        raise InfeasibleError(
            "The added constraints cannot be met together with a hard margin. Relax them, or use "
            "a finite C."
        )


def _are_infeasible(form: Form, rows: Indices, clock: Clock) -> bool:
    """Return whether a Farkas certificate is found that the constraints `rows` cannot all hold.

    `rows` indexes constraints of `form` that allow no slack: hard margins, or those a user added.
    """
    if form.h[rows].max() <= 0:  # w = 0 and b = 0 meet them all
        return False
    Z = scale_rows(form.samples.X[form.index[rows]], form.y[rows])
    A = sparse.hstack([sparse.csr_array(part) for part in (Z, form.e[rows], form.h[rows, None])])
    M = _equilibrated(sparse.csr_array(_equilibrated(sparse.csr_array(A)).T))
    return any(is_contradiction(M, v) for v in _nonnegative_solutions(M, clock))


def _equilibrated(A: Matrix) -> Matrix:
    """Return sparse A with each row scaled by a power of two, to a largest entry of about 1."""
    sizes: Floats = abs(A).max(axis=1).toarray().ravel()
    return scale_rows(A, 1 / power_of_two(np.where(sizes > 0, sizes, 1)))
