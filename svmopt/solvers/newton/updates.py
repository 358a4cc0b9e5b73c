"""Newton equations that differ by a few rows from ones whose factor is known.

With ``M = Rᵀ R`` and ``Z = R⁻ᵀ Aᵀ`` for the rows A whose weights have changed by D, the
Sherman-Morrison-Woodbury formula gives

    (M + Aᵀ D A)⁻¹ = R⁻¹ (I - Z (D⁻¹ + Zᵀ Z)⁻¹ Zᵀ) R⁻ᵀ.

Each row that changes costs one triangular solve, once, where a new factor costs d / 3 of them.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import linalg

from svmopt.data.arrays import Floats, Indices, dense
from svmopt.data.rows import DesignMatrix
from svmopt.solvers.newton.expansions import SAME_WEIGHT

_MOST_CHANGED = 1 / 5  # of the order: beyond it, Zᵀ Z costs much of a new factor
_RESIDUAL = 1e-4  # relative: rows that leave can cancel all the digits of the formula


class LowRankUpdate:
    """Solves normal equations that differ in a few rows from those with the Cholesky factor R.

    R was computed for these `rows` of A and their `weights`.
    """

    def __init__(self, A: DesignMatrix, R: Floats, rows: Indices, weights: Floats) -> None:
        self.A = A
        self.held = np.bincount(rows, weights, len(A.index))
        self._solve = partial(linalg.solve_triangular, R.T, lower=True, check_finite=False)
        self._changed = np.zeros(0, np.intp)
        self._Z = np.zeros((len(R), 0))

    def solve(
        self, rows: Indices, weights: Floats, regulariser: Floats, g: Floats
    ) -> Floats | None:
        """Solve the normal equations of these rows and weights for g, by a low-rank update.

        Returns None if too many rows have changed or the result is inaccurate: a new factor is then
        due.
        """
        A = self.A
        change = np.bincount(rows, weights, len(self.held)) - self.held
        changed = np.flatnonzero(abs(change) > SAME_WEIGHT * self.held)
        if len(changed) > _MOST_CHANGED * len(g):
            return None
        is_kept = np.isin(self._changed, changed)
        new = np.setdiff1d(changed, self._changed)
        columns = self._solve(np.hstack([dense(A.samples(new)), A.border[new]]).T)
        self._changed = np.r_[self._changed[is_kept], new]
        self._Z = Z = np.hstack([self._Z[:, is_kept], columns])

        t = self._solve(g)
        try:
            t -= Z @ np.linalg.solve(Z.T @ Z + np.diag(1 / change[self._changed]), t @ Z)
        except np.linalg.LinAlgError:
            return None
        z = self._solve(t, trans="T")
        image = A.combine(rows, weights * A.take(rows).times(z))
        image += z * np.append(np.ones(len(z) - len(regulariser)), regulariser)
        return z if np.linalg.norm(image - g) <= _RESIDUAL * np.linalg.norm(g) else None
