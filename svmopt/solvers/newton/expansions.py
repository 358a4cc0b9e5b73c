"""The Newton equations over the rows of a kernel matrix, by a Cholesky factor that is updated."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from svmopt import _core
from svmopt.data.arrays import EPSILON, Floats, Indices
from svmopt.data.rows import DesignMatrix
from svmopt.solvers.newton.intercepts import Intercepts

#: A relative change of a weight that is not worth a new factorisation.
SAME_WEIGHT = 1e-4
_FEW_CHANGES = 1 / 16  # the share of the rows up to which updates beat a new factorisation
_LEAST_WEIGHT = 1e-300  # so that its inverse is finite


class Expansions:
    """The `Space` in which w is ``sum_j w_j phi(x_j)``, for a kernel with the matrix K."""

    def __init__(self, K: Floats, border: Floats) -> None:
        self.K, self.d, self.intercepts = K, len(K), Intercepts(border)
        # In this basis the points themselves are the rows of the identity.
        self.A = DesignMatrix(sparse.eye_array(len(K), format="csr"), np.arange(len(K)), border)
        self._system: RowSystem | None = None

    def covector(self, z: Floats) -> Floats:
        return np.concatenate([self.K.dot(z[: self.d]), z[self.d :]])

    def solve(self, rows: Indices, weights: Floats, g: Floats) -> Floats:
        if not (self._system and self._system.follow(rows, weights)):
            self._system = None  # frees its memory first
            self._system = RowSystem(self.K, self.intercepts, rows, weights)
        s, db = self._system.solve(self.K.dot(g[: self.d]), g[self.d :])
        return np.concatenate([g[: self.d] - s, db])


class RowSystem:
    """The equations ``(K + 1/weights) s - border db = K g_w`` and ``s @ border = g_b`` on `rows`.

    Then ``dw = g_w - sum s_r x_r`` solves the Newton equations. The factor has spare slots, so that
    a row can enter or leave for the price of a solve.

    Attributes
    ----------
    least_pivot : float
        The least share of a diagonal entry that is left once the rows before it are eliminated.
    """

    def __init__(self, K: Floats, intercepts: Intercepts, rows: Indices, weights: Floats) -> None:
        self.K, self.intercepts = K, intercepts
        self.rows, self.weights = rows.copy(), weights.copy()  # a weight of 0 marks a row that left
        size = min(len(rows) + int(2 * _FEW_CHANGES * len(rows)), len(K)) + 8
        self.R, self.ridge = np.empty((size, size)), 4 * EPSILON
        while True:  # rounding can leave the matrix indefinite
            _core.upper_block(K, rows, self.R)
            self.least_pivot = _core.cholesky(self.R, self._added(rows, weights))
            if self.least_pivot or self.ridge > 1:
                break
            self.ridge *= 16
        self._eliminate()

    def follow(self, rows: Indices, weights: Floats) -> bool:
        """Update the factor for new rows. Return False, spoiling it, if a new one is cheaper."""
        wanted, is_in = np.zeros(len(self.K)), self.weights > 0
        wanted[rows] = weights
        kept = wanted[self.rows] * is_in
        if ((kept > 0) & (abs(kept - self.weights) > SAME_WEIGHT * kept)).any():
            return False
        wanted[self.rows[is_in]] = 0
        leaving, entering = np.flatnonzero(is_in & (kept == 0)), np.flatnonzero(wanted)
        changes = len(leaving) + len(entering)
        if changes > _FEW_CHANGES * len(rows) or len(self.rows) + len(entering) > len(self.R):
            return False

        for slot in leaving.tolist():
            _core.cholesky_isolate(self.R, len(self.rows), slot)
        self.weights[leaving] = 0
        for i in entering.tolist():
            column, weight = self.K[i, self.rows] * (self.weights > 0), wanted[i]
            if not _core.cholesky_append(self.R, column, self.K[i, i] + self._added(i, weight)):
                return False
            self.rows, self.weights = np.append(self.rows, i), np.append(self.weights, weight)
        if changes:
            self._eliminate()
        return True

    def solve(self, Kg: Floats, g_b: Floats) -> tuple[Floats, Floats]:
        """Return s and db. Both s and `Kg` have an entry for every row of K."""
        s = _core.cholesky_solve(self.R, Kg[self.rows] * (self.weights > 0))
        db = _core.cholesky_solve(self._schur, g_b - s.dot(self._border))
        return np.asarray(np.bincount(self.rows, s + db.dot(self._per_b), len(self.K)), float), db

    def _eliminate(self) -> None:
        """Find how s depends on db, and factorise what that leaves of the equations for db."""
        is_in = self.weights > 0
        self._border = border = self.intercepts.border[self.rows] * is_in[:, None]
        self._per_b = np.reshape(
            [_core.cholesky_solve(self.R, e) for e in border.T], border.T.shape
        )
        self._schur = self._per_b.dot(border)
        _core.cholesky(self._schur, self.intercepts.pins(self.rows[is_in], self.weights))

    def _added(self, rows: Indices | int, weights: Floats) -> Floats:
        return self.ridge * self.K[rows, rows] + 1 / np.maximum(weights, _LEAST_WEIGHT)
