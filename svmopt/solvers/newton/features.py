"""The Newton equations of the linear kernel, and the choice among four ways to solve them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from svmopt import _core
from svmopt._core.threads import slices
from svmopt.data.arrays import Floats, Indices, dense
from svmopt.data.rows import DesignMatrix
from svmopt.solvers.clock import Clock
from svmopt.solvers.newton.expansions import SAME_WEIGHT, RowSystem
from svmopt.solvers.newton.intercepts import Intercepts
from svmopt.solvers.newton.updates import LowRankUpdate

#: A function from a gradient to the solution of factorised Newton equations.
Solver: TypeAlias = Callable[[Floats], Floats]

#: The largest matrix that is factorised (2 s, 128 MB); conjugate gradients take over beyond it.
MAX_FACTOR = 4000
# A pivot that keeps a smaller fraction of its diagonal entry has under four digits left.
_LOST_PIVOT = 1e-12
# The entries of X that the QR method makes dense at a time.
_QR_ENTRIES = 2**19

# Costs, in operations of BLAS.
_ROWS_OVERHEAD = 1e7  # of copying the active rows and setting up their equations
_CG_PER_ENTRY = 24_000  # of conjugate gradients, for each entry of the active rows
_CG_LEAST = 3e9  # the least for which conjugate gradients are worth their risk of failing

_FEW_FEATURES = 320  # up to this, the normal equations cost no more than _ROWS_OVERHEAD
_MANY_FEATURES = 500  # beyond this, a new factor costs more than an update in NumPy
# Conjugate gradients need only a few digits, since the next Newton step corrects the rest.
_CG_TOLERANCE = 1e-3
_CG_STEPS = 1000


class LinearSpace:
    """The Newton equations of a linear SVM, in which w is a vector of d numbers.

    It implements `Space`, and solves each system by the cheapest of the normal equations, QR, a
    system over the active rows, and conjugate gradients.
    """

    def __init__(self, A: DesignMatrix, clock: Clock, failed: set[str] | None = None) -> None:
        self.A = A
        self.clock = clock
        self.d = A.X.shape[1]
        self.intercepts = Intercepts(A.border)
        self._failed = set() if failed is None else failed  # failed methods, shared by `take`
        self._normal: _core.NormalEquations | None = None
        self._updated: LowRankUpdate | None = None
        self._last: tuple[Indices, Floats, Solver] | None = None

    def take(self, rows: Indices) -> LinearSpace:
        """Return the Newton equations restricted to these rows, without copying X."""
        return LinearSpace(self.A.take(rows), self.clock, self._failed)

    def covector(self, z: Floats) -> Floats:
        """Return z itself, since the inner product of feature vectors is the dot product."""
        return z

    def solve(self, rows: Indices, weights: Floats, g: Floats) -> Floats:
        """Solve the Newton equations of the active `rows` for the gradient g; return (dw, db)."""
        last = self._last
        if last and np.array_equal(rows, last[0]) and np.allclose(weights, last[1], SAME_WEIGHT, 0):
            return last[2](g)
        self._last = last = None  # frees its memory first
        method = None if self.d <= _FEW_FEATURES else self._cheaper(len(rows))
        if method is None:
            z = self._by_normal_equations(rows, weights, g)
            if z is not None:
                return z
            self._normal = None
            self._updated = None
            method = self._by_qr
        self._last = rows.copy(), weights.copy(), method(rows, weights)
        return self._last[2](g)

    def _cheaper(self, m: int) -> Callable[[Indices, Floats], Solver] | None:
        """Return the cheapest method to solve the Newton equations of m active samples.

        That is `_by_cg` (conjugate gradients) or `_by_rows` (a factor over the samples), or None if
        the normal equations are cheapest.
        """
        d = self.d
        length = self.A.length
        cost = self.A.cost
        normal = cost * m * length**2 + d**3 / 3 if d <= MAX_FACTOR else np.inf
        by_rows = 2 * cost * m**2 * length + m**3 / 3 if m <= MAX_FACTOR else np.inf
        by_cg = max(_CG_LEAST, _CG_PER_ENTRY * m * length)
        direct = min(normal, by_rows + _ROWS_OVERHEAD)
        if direct == np.inf or (by_cg < direct and "cg" not in self._failed):
            return self._by_cg
        return None if normal == direct else self._by_rows

    def _by_normal_equations(self, rows: Indices, weights: Floats, g: Floats) -> Floats | None:
        """Solve the Newton equations by a Cholesky factor over the features.

        Returns None if the weights are so large that rounding has lost the identity term.
        """
        regulariser = self.intercepts.regulariser(rows, weights)
        z = self._updated.solve(rows, weights, regulariser, g) if self._updated else None
        if z is not None:
            return z
        self._normal = self._normal or _core.NormalEquations(self.A.loops, SAME_WEIGHT)
        z, pivot = self._normal.solve(rows, weights, regulariser, g)
        if self.d > _MANY_FEATURES:
            self._updated = LowRankUpdate(self.A, self._normal.factor, rows, weights)
        return z if pivot >= _LOST_PIVOT else None

    def _by_qr(self, rows: Indices, weights: Floats) -> Solver:
        """Factorise the Newton equations by QR, and return the function that solves them.

        This keeps the identity term where forming the normal equations would lose it.
        """
        d = self.d
        R: Any = np.diag(np.sqrt(np.append(np.ones(d), self.intercepts.regulariser(rows, weights))))
        for part in slices(len(rows), max(_QR_ENTRIES // d, d)):
            block = np.hstack([dense(self.A.samples(rows[part])), self.A.border[rows[part]]])
            R = np.linalg.qr(np.vstack([block * np.sqrt(weights[part, None]), R]), mode="r")
        return partial(_core.cholesky_solve, np.ascontiguousarray(R))

    def _by_rows(self, rows: Indices, weights: Floats) -> Solver:
        """Factorise the Newton equations over the active rows, and return their solver."""
        X = self.A.samples(rows)
        d = self.d
        intercepts = Intercepts(self.A.border[rows])
        K = np.ascontiguousarray(dense(X @ X.T))
        system = RowSystem(K, intercepts, np.arange(len(rows)), weights)
        # Among dependent rows, only 1/weights keeps K regular, and rounding can swamp it.
        if system.least_pivot < _LOST_PIVOT / 10 and d <= MAX_FACTOR / 2:
            return self._by_qr(rows, weights)

        def solve(g: Floats) -> Floats:
            """Return the Newton step (dw, db) for the gradient g, from the factor over the rows."""
            s, db = system.solve(X @ g[:d], g[d:])
            return np.concatenate([g[:d] - s @ X, db])

        return solve

    def _by_cg(self, rows: Indices, weights: Floats) -> Solver:
        """Return a function that solves the Newton equations by conjugate gradients.

        It eliminates db, which centres the rows on their weighted means, and iterates on dw.
        """
        d = self.d
        border = self.A.border[rows]
        everything = np.arange(len(rows))
        A = DesignMatrix(self.A.samples(rows), everything, border)
        clock = self.clock
        failed = self._failed
        weighted = border.T * weights
        inverse = np.linalg.pinv(
            weighted @ border + np.diag(self.intercepts.regulariser(rows, weights))
        )
        sums = weighted @ A.X
        means = inverse @ sums

        def hessian(v: Floats) -> Floats:
            """Return the Newton matrix for dw, with db eliminated, times v."""
            scores = A.times(np.concatenate([v, -means.dot(v)]))
            return v + A.combine(everything, weights * scores)[:d]

        # Scaling by the diagonal evens out the columns, but it scatters the eigenvalues that are
        # exactly 1, of which wide data has many. The mean diagonal is a floor that limits this.
        squares = weights @ (A.X * A.X)
        floor = squares.mean() if len(rows) < d else 0
        diagonal = 1 + np.maximum(squares - (sums * means).sum(axis=0), floor)

        def solve(g: Floats) -> Floats:
            """Return the Newton step (dw, db) for the gradient g, by conjugate gradients."""
            dw, has_converged = _conjugate_gradients(
                hessian, diagonal, g[:d] - g[d:] @ means, clock
            )
            if not has_converged:
                failed.add("cg")
            return np.concatenate([dw, inverse @ g[d:] - means @ dw])

        return solve


class _OutOfTime(Exception):
    """Stops SciPy's conjugate gradients at the deadline. Its argument is their last iterate."""


def _conjugate_gradients(
    product: Callable[[Floats], Floats], diagonal: Floats, rhs: Floats, clock: Clock
) -> tuple[Floats, bool]:
    """Solve ``product(x) = rhs`` to a few digits, with the matrix's `diagonal` as preconditioner.

    Returns x, and whether the method converged. If it did not, x is still a direction of descent.
    """
    from scipy.sparse.linalg import LinearOperator, cg  # slow to import, and seldom needed

    def stop_if_late(x: Floats) -> None:
        """Raise `_OutOfTime` with the iterate x if the deadline has passed."""
        if clock.expired:
            raise _OutOfTime(x)

    shape = (len(rhs), len(rhs))
    H = LinearOperator(shape, product, dtype=float)
    M = LinearOperator(shape, lambda residual: residual / diagonal, dtype=float)
    try:
        x, status = cg(H, rhs, rtol=_CG_TOLERANCE, maxiter=_CG_STEPS, M=M, callback=stop_if_late)
    except _OutOfTime as stop:
        return stop.args[0], False
    return x, status == 0
