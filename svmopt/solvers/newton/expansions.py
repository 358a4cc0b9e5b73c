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


class KernelSpace:
    """The Newton equations of a kernel SVM, in which ``w = sum_j w_j phi(x_j)``.

    It implements `Space` for the kernel matrix K.
    """

    def __init__(self, K: Floats, border: Floats) -> None:
        self.K = K
        self.d = len(K)
        self.intercepts = Intercepts(border)
        # In this basis the points themselves are the rows of the identity.
        self.A = DesignMatrix(sparse.eye_array(len(K), format="csr"), np.arange(len(K)), border)
        self._system: RowSystem | None = None

    def covector(self, z: Floats) -> Floats:
        """Return ``(K @ w, b)`` for ``z = (w, b)``, to take inner products in the feature space."""
        return np.concatenate([self.K.dot(z[: self.d]), z[self.d :]])

    def solve(self, rows: Indices, weights: Floats, g: Floats) -> Floats:
        """Solve the Newton equations of the active `rows` for the gradient g; return (dw, db)."""
        if not (self._system and self._system.update(rows, weights)):
            self._system = None  # frees its memory first
            self._system = RowSystem(self.K, self.intercepts, rows, weights)
        s, db = self._system.solve(self.K.dot(g[: self.d]), g[self.d :])
        return np.concatenate([g[: self.d] - s, db])


class RowSystem:
    """An SVM's Newton equations over the active samples `rows`, with a Cholesky factor to update.

    They are ``(K + 1/weights) s - border db = K g_w`` and ``s @ border = g_b``, for the kernel
    matrix K, the gradient (g_w, g_b) and the intercepts' coefficients `border`.

    Then db and ``dw = g_w - sum s_r x_r`` are the Newton step. The factor has spare slots, so that
    a row can enter or leave for the cost of a solve.

    Attributes
    ----------
    least_pivot : float
        The least share of a diagonal entry that is left once the rows before it are eliminated.
    """

    def __init__(self, K: Floats, intercepts: Intercepts, rows: Indices, weights: Floats) -> None:
        self.K = K
        self.intercepts = intercepts
        # a weight of 0 marks a row that left
        self.rows = rows.copy()
        self.weights = weights.copy()
        size = min(len(rows) + int(2 * _FEW_CHANGES * len(rows)), len(K)) + 8
        self.R = np.empty((size, size))
        self.ridge = 4 * EPSILON
        while True:  # rounding can leave the matrix indefinite
            _core.upper_block(K, rows, self.R)
            self.least_pivot = _core.cholesky(self.R, self._added(rows, weights))
            if self.least_pivot or self.ridge > 1:
                break
            self.ridge *= 16
        self._eliminate()

    def update(self, rows: Indices, weights: Floats) -> bool:
        """Update the factor in place for a new active set, and return whether that was done.

        False means that a new factorisation is needed or cheaper, and this one must not be used
        again.
        """
        wanted = np.zeros(len(self.K))
        is_in = self.weights > 0
        wanted[rows] = weights
        kept = wanted[self.rows] * is_in
        if ((kept > 0) & (abs(kept - self.weights) > SAME_WEIGHT * kept)).any():
            return False
        wanted[self.rows[is_in]] = 0
        leaving = np.flatnonzero(is_in & (kept == 0))
        entering = np.flatnonzero(wanted)
        changes = len(leaving) + len(entering)
        if changes > _FEW_CHANGES * len(rows) or len(self.rows) + len(entering) > len(self.R):
            return False

        for slot in leaving.tolist():
            _core.cholesky_isolate(self.R, len(self.rows), slot)
        self.weights[leaving] = 0
        for i in entering.tolist():
            column = self.K[i, self.rows] * (self.weights > 0)
            weight = wanted[i]
            if not _core.cholesky_append(self.R, column, self.K[i, i] + self._added(i, weight)):
                return False
            self.rows = np.append(self.rows, i)
            self.weights = np.append(self.weights, weight)
        if changes:
            self._eliminate()
        return True

    def solve(self, Kg: Floats, g_b: Floats) -> tuple[Floats, Floats]:
        """Solve the factorised Newton equations for the gradient (g_w, g_b), and return s and db.

        `Kg` is the kernel matrix times g_w. db is the step in b, and ``g_w - sum s_r x_r`` that in
        w. Both s and `Kg` have an entry for every row of the kernel matrix.
        """
        s = _core.cholesky_solve(self.R, Kg[self.rows] * (self.weights > 0))
        db = _core.cholesky_solve(self._schur, g_b - s.dot(self._border))
        return np.asarray(np.bincount(self.rows, s + db.dot(self._per_b), len(self.K)), float), db

    def _eliminate(self) -> None:
        """Compute and factorise the Newton equations' Schur complement for the step in b."""
        is_in = self.weights > 0
        self._border = border = self.intercepts.border[self.rows] * is_in[:, None]
        self._per_b = np.reshape(
            [_core.cholesky_solve(self.R, e) for e in border.T], border.T.shape
        )
        self._schur = self._per_b.dot(border)
        _core.cholesky(self._schur, self.intercepts.regulariser(self.rows[is_in], self.weights))

    def _added(self, rows: Indices | int, weights: Floats) -> Floats:
        """Return what is added to K's diagonal for these rows: ``1 / weights`` and a ridge."""
        return self.ridge * self.K[rows, rows] + 1 / np.maximum(weights, _LEAST_WEIGHT)
