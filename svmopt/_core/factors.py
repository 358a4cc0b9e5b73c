"""Cholesky factors ``A = Rᵀ R`` of order m, in the upper triangle of a larger array's corner."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from svmopt._core.aliases import Floats, Indices
from svmopt._core.rows import RowProducts


def cholesky(R: Floats, diagonal: Floats) -> float:
    """Add `diagonal` to the matrix in the top left corner of R, and factor the sum in place.

    Returns the least ratio of a squared pivot to its diagonal entry, which is 0 if the sum is not
    positive definite.
    """
    m = len(diagonal)
    A = R[:m, :m] + np.diag(diagonal)
    R[:m, :m], info = linalg.lapack.dpotrf(A)
    return 0.0 if info else float(np.min(R.diagonal()[:m] ** 2 / A.diagonal(), initial=1))


def cholesky_solve(R: Floats, rhs: Floats) -> Floats:
    """Return the x with ``A x = rhs``, given the Cholesky factor R of A."""
    m = len(rhs)
    return linalg.cho_solve((R[:m, :m], False), rhs, check_finite=False)


def cholesky_append(R: Floats, column: Floats, corner: float) -> bool:
    """Update the Cholesky factor R in place for a matrix with one more row and column.

    `corner` is the new diagonal entry. Returns whether the matrix is still positive definite.
    """
    m = len(column)
    R[:m, m] = linalg.solve_triangular(R[:m, :m], column, "T", check_finite=False)
    R[m, m] = np.sqrt(max(corner - float(R[:m, m] @ R[:m, m]), 0))
    return bool(R[m, m] > 0)


def cholesky_isolate(R: Floats, m: int, k: int) -> None:
    """Update the Cholesky factor R, of order m, so that its matrix has row and column k of I."""
    rest = np.triu(R[k:m, k:m])
    _, rest = linalg.qr_delete(np.eye(m - k), rest, 0, which="col", check_finite=False)
    R[:m, k] = 0
    R[k, :m] = 0
    R[k, k] = 1
    R[k + 1 : m, k + 1 : m] = rest[:-1]


class NormalEquations:
    """A solver of ``(D + A[rows].T @ diag(weights) @ A[rows]) z = g`` for changing rows and
    weights.

    D is diagonal: 1 for each column of X, and `border_diagonal` for the border columns. Few rows
    change from one call to the next, so the compiled version updates its matrix, and keeps its
    Cholesky `factor` if nothing changed. It ignores a relative change of a weight below
    `tolerance`.
    """

    def __init__(self, A: RowProducts, tolerance: float) -> None:
        self.A = A

    def solve(
        self, rows: Indices, weights: Floats, border_diagonal: Floats, g: Floats
    ) -> tuple[Floats, float]:
        """Return the solution z, and the least pivot ratio as `cholesky` does.

        `rows` must be increasing. The next call may overwrite z.
        """
        self.factor = R = np.zeros((len(g), len(g)))
        self.A.add_gram(rows, weights, R)
        least = cholesky(R, np.append(np.ones(self.A.d), border_diagonal))
        return cholesky_solve(R, g), least
