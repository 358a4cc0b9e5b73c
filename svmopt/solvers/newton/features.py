"""The Newton equations of the linear kernel: over the features, over the rows, or by iteration."""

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
from svmopt.solvers.newton.updates import Updated

Solver: TypeAlias = Callable[[Floats], Floats]  # from a gradient to the solution of the equations

#: The largest matrix that is factorised (2 s, 128 MB); conjugate gradients take over beyond it.
MAX_FACTOR = 4000
_LOST_PIVOT = 1e-12  # a pivot that keeps less of its diagonal entry has under four digits left
_QR_ENTRIES = 2**19  # the rows made dense at a time
# Costs, in operations of BLAS: that of copying rows and setting up their system; that of conjugate
# gradients for each entry of the active rows; and the least for which they are worth their risk.
_ROWS_OVERHEAD, _CG_PER_ENTRY, _CG_LEAST = 1e7, 24_000, 3e9
_FEW_FEATURES = 320  # up to this, the normal equations cost no more than that overhead
_MANY_FEATURES = 500  # beyond this, a new factor costs more than an update in NumPy
_CG_TOLERANCE, _CG_STEPS = 1e-3, 1000  # the next Newton step mends what is left


class Features:
    """The `Space` in which w is a vector of d numbers."""

    def __init__(self, A: DesignMatrix, clock: Clock, failed: set[str] | None = None) -> None:
        self.A, self.clock, self.d, self.intercepts = A, clock, A.X.shape[1], Intercepts(A.border)
        self._failed = set() if failed is None else failed  # methods; shared with every `take`
        self._normal: _core.NormalEquations | None = None
        self._updated: Updated | None = None
        self._last: tuple[Indices, Floats, Solver] | None = None  # by any other method

    def take(self, rows: Indices) -> Features:
        """Return the space of these rows alone. X is not copied."""
        return Features(self.A.take(rows), self.clock, self._failed)

    def covector(self, z: Floats) -> Floats:
        return z

    def solve(self, rows: Indices, weights: Floats, g: Floats) -> Floats:
        last = self._last
        if last and np.array_equal(rows, last[0]) and np.allclose(weights, last[1], SAME_WEIGHT, 0):
            return last[2](g)
        self._last = last = None  # frees its memory first
        method = None if self.d <= _FEW_FEATURES else self._cheaper(len(rows))
        if method is None:
            if (z := self._by_normal_equations(rows, weights, g)) is not None:
                return z
            self._normal, self._updated, method = None, None, self._by_qr
        self._last = rows.copy(), weights.copy(), method(rows, weights)
        return self._last[2](g)

    def _cheaper(self, m: int) -> Callable[[Indices, Floats], Solver] | None:
        """Return the method for m rows that costs least, or None for the normal equations."""
        d, length, cost = self.d, self.A.length, self.A.cost
        normal = cost * m * length**2 + d**3 / 3 if d <= MAX_FACTOR else np.inf
        by_rows = 2 * cost * m**2 * length + m**3 / 3 if m <= MAX_FACTOR else np.inf
        by_cg = max(_CG_LEAST, _CG_PER_ENTRY * m * length)
        direct = min(normal, by_rows + _ROWS_OVERHEAD)
        if direct == np.inf or (by_cg < direct and "cg" not in self._failed):
            return self._by_cg
        return None if normal == direct else self._by_rows

    def _by_normal_equations(self, rows: Indices, weights: Floats, g: Floats) -> Floats | None:
        """Return the solution, or None if the identity has drowned in the matrix."""
        pins = self.intercepts.pins(rows, weights)
        if self._updated and (z := self._updated.solve(rows, weights, pins, g)) is not None:
            return z
        self._normal = self._normal or _core.NormalEquations(self.A.loops, SAME_WEIGHT)
        z, pivot = self._normal.solve(rows, weights, pins, g)
        if self.d > _MANY_FEATURES:
            self._updated = Updated(self.A, self._normal.factor, rows, weights)
        return z if pivot >= _LOST_PIVOT else None

    def _by_qr(self, rows: Indices, weights: Floats) -> Solver:
        """Factorise the normal equations without forming them, where the identity would drown."""
        d = self.d
        R: Any = np.diag(np.sqrt(np.append(np.ones(d), self.intercepts.pins(rows, weights))))
        for part in slices(len(rows), max(_QR_ENTRIES // d, d)):
            block = np.hstack([dense(self.A.samples(rows[part])), self.A.border[rows[part]]])
            R = np.linalg.qr(np.vstack([block * np.sqrt(weights[part, None]), R]), mode="r")
        return partial(_core.cholesky_solve, np.ascontiguousarray(R))

    def _by_rows(self, rows: Indices, weights: Floats) -> Solver:
        X, d, intercepts = self.A.samples(rows), self.d, Intercepts(self.A.border[rows])
        K = np.ascontiguousarray(dense(X @ X.T))
        system = RowSystem(K, intercepts, np.arange(len(rows)), weights)
        # Among dependent rows, only 1/weights keeps K regular, and it can drown. Features need not.
        if system.least_pivot < _LOST_PIVOT / 10 and d <= MAX_FACTOR / 2:
            return self._by_qr(rows, weights)

        def solve(g: Floats) -> Floats:
            s, db = system.solve(X @ g[:d], g[d:])
            return np.concatenate([g[:d] - s @ X, db])

        return solve

    def _by_cg(self, rows: Indices, weights: Floats) -> Solver:
        """Eliminate db, which centres the rows on their weighted means, and iterate on dw."""
        d, border, everything = self.d, self.A.border[rows], np.arange(len(rows))
        A, clock, failed = (
            DesignMatrix(self.A.samples(rows), everything, border),
            self.clock,
            self._failed,
        )
        weighted = border.T * weights
        inverse = np.linalg.pinv(weighted @ border + np.diag(self.intercepts.pins(rows, weights)))
        means = inverse @ (sums := weighted @ A.X)

        def hessian(v: Floats) -> Floats:
            scores = A.times(np.concatenate([v, -means.dot(v)]))
            return v + A.combine(everything, weights * scores)[:d]

        # Scaling by the diagonal evens out the columns, but it scatters the eigenvalues that are
        # exactly 1, of which wide data has many. The mean diagonal is a floor that limits this.
        squares = weights @ (A.X * A.X)
        floor = squares.mean() if len(rows) < d else 0
        diagonal = 1 + np.maximum(squares - (sums * means).sum(axis=0), floor)

        def solve(g: Floats) -> Floats:
            dw, has_converged = _conjugate_gradients(
                hessian, diagonal, g[:d] - g[d:] @ means, clock
            )
            if not has_converged:
                failed.add("cg")
            return np.concatenate([dw, inverse @ g[d:] - means @ dw])

        return solve


def _conjugate_gradients(
    product: Callable[[Floats], Floats], diagonal: Floats, rhs: Floats, clock: Clock
) -> tuple[Floats, bool]:
    """Solve to a few digits, and say whether that worked. Any iterate is a direction of descent."""
    x, residual, direction, before = np.zeros_like(rhs), rhs.copy(), np.zeros_like(rhs), np.inf
    goal = _CG_TOLERANCE * np.linalg.norm(rhs)
    for _ in range(_CG_STEPS):
        if (has_converged := bool(np.linalg.norm(residual) <= goal)) or clock.expired:
            break
        scaled = residual / diagonal
        energy = float(residual @ scaled)
        direction, before = scaled + (energy / before) * direction, energy
        image = product(direction)
        t = energy / (direction @ image)
        x += t * direction
        residual -= t * image
    return x, has_converged
