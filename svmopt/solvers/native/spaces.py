"""Where w lives: among the features, or among the rows of a kernel matrix.

Both spaces solve the Newton equations of the augmented Lagrangian, for rows J with curvatures h:

    (dw, 0) + sum_J h_i (x_i @ dw + db) (x_i, 1) = -(g_w, g_b)
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from svmopt.arrays import EPSILON, Floats, Indices, Matrix, dense, flat_rows, frozen
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import loops
from svmopt.threads import parallel_map, slices

Step: TypeAlias = tuple[Floats, float]
Solver: TypeAlias = Callable[[Floats, float], Step]  # from (g_w, g_b) to (dw, db)

#: The largest matrix that is factorised (2 s, 128 MB); conjugate gradients take over beyond it.
MAX_FACTOR = 4000
_PIECE = 2**19  # the entries of X that are worth a thread


class Features:
    """The linear kernel: w is a vector of d numbers."""

    def __init__(self, X: Matrix, clock: Clock) -> None:
        self.X, self.clock, self.is_sparse = X, clock, sparse.issparse(X)
        self.flat = flat_rows(X)
        self.data: tuple[Any, ...] = self.flat if self.is_sparse else (frozen(X.view()),)
        self.row_length = max(self.flat[2].size / X.shape[0], 1)
        self.rows = np.arange(X.shape[0])  # the rows of X that take part
        self._gram: tuple[Floats, Floats] | None = None  # the last one, with its h for all rows

    def restricted(self, rows: Indices) -> Features:
        """Return the space of `rows` alone. X is not copied."""
        other = copy.copy(self)
        other.rows, other._gram = self.rows[rows], None
        return other

    def scores(self, w: Floats) -> Floats:
        """Return ``x_i @ w`` for every row."""
        out, pieces = np.empty(len(self.rows)), self._pieces(len(self.rows))
        if not self.is_sparse and len(self.rows) == len(self.X):
            parallel_map(lambda piece: np.dot(self.X[piece], w, out=out[piece]), pieces)
        else:
            loop: Any = loops.sparse_scores if self.is_sparse else loops.dense_scores
            parallel_map(lambda piece: loop(*self.data, self.rows[piece], w, out[piece]), pieces)
        return out

    def combine(self, rows: Indices, v: Floats) -> Floats:
        """Return ``sum v_i x_i`` over `rows`."""
        loop: Any = loops.sparse_combine if self.is_sparse else loops.dense_combine
        rows = self.rows[rows]

        def part(piece: slice) -> Floats:
            out = np.zeros(self.X.shape[1])
            loop(*self.data, rows[piece], v[piece], out)
            return out

        first, *rest = parallel_map(part, self._pieces(len(rows)))
        return sum(rest, first)

    def _pieces(self, count: int) -> list[slice]:
        if count * self.row_length < _PIECE:
            return [slice(count)]
        return slices(count, -(-count // (2 if count * self.row_length < 16 * _PIECE else 8)))

    def covector(self, w: Floats, scores: Floats) -> Floats:
        """Return the vector whose dot product with any v is the inner product of w and v."""
        return w

    def factorise(self, J: Indices, h: Floats) -> Solver:
        """Return the solver of the Newton equations that costs least."""
        m, d, k = len(J), self.X.shape[1], self.row_length
        slow = 30 if self.is_sparse else 1  # a sparse product, against one inside BLAS
        by_features = slow * m * k * k + d**3 / 3 if d <= MAX_FACTOR else np.inf
        by_rows = 2 * slow * m * m * k + m**3 / 3 + 3e6 if m <= MAX_FACTOR else np.inf
        if min(by_features, by_rows) > max(3e9, 400 * 60 * m * k):
            return self._by_gradients(J, h)
        if by_features <= by_rows:
            return self._by_features(J, h)
        X = self.X[self.rows[J]]
        coefficients = _by_rows(dense(X @ X.T), h)

        def solve(g_w: Floats, g_b: float) -> Step:
            s, db = coefficients(X @ g_w, g_b)
            return self.combine(J, s) - g_w, db

        return solve

    def _by_features(self, J: Indices, h: Floats) -> Solver:
        d = self.X.shape[1]
        H = self._weighted_gram(J, h)
        H.flat[: d * (d + 2) : d + 2] += 1
        diagonal = H.diagonal().copy()
        R, failed = lapack.dpotrf(H.T, overwrite_a=True, clean=False)
        if failed or (R.diagonal() ** 2 < 1e-12 * diagonal).any():
            # The identity drowned in the sum. QR does not square the condition number.
            R, self._gram = np.eye(d + 1) * np.r_[np.ones(d), 0], None
            for part in slices(len(J), max(_PIECE // d, d)):
                X = dense(self.X[self.rows[J[part]]])
                stack = np.c_[X, np.ones(len(X))] * np.sqrt(h[part, None])
                R = np.linalg.qr(np.r_[stack, R], mode="r")

        def solve(g_w: Floats, g_b: float) -> Step:
            step = lapack.dpotrs(R, np.concatenate([g_w, [g_b]]))[0]
            return -step[:d], -float(step[d])

        return solve

    def _weighted_gram(self, J: Indices, h: Floats) -> Floats:
        """Return ``sum_J h (x, 1) (x, 1)ᵀ``, of which only the lower triangle counts."""
        n, d = len(self.rows), self.X.shape[1]
        if len(J) * self.row_length**2 < 4 * n + d * d:
            return self._sum_squares(J, h)
        # From one step to the next few rows enter or leave, and the rest keep their h.
        weights, gram = np.zeros(n), None
        weights[J] = h
        if self._gram is not None:
            change = weights - self._gram[1]
            more, less = np.flatnonzero(change > 0), np.flatnonzero(change < 0)
            if len(more) + len(less) < len(J) / 2:
                gram = self._gram[0] + self._sum_squares(more, change[more])
                gram -= self._sum_squares(less, -change[less])
        self._gram = self._sum_squares(J, h) if gram is None else gram, weights
        return self._gram[0].copy()

    def _sum_squares(self, rows: Indices, h: Floats) -> Floats:
        d, rows = self.X.shape[1], self.rows[rows]

        def part(piece: slice) -> Floats:
            total = np.zeros((d + 1, d + 1))
            if self.is_sparse:
                loops.sparse_gram(*self.flat, rows[piece], h[piece], total)
                return total
            chosen, roots = rows[piece], np.sqrt(h[piece])
            for block in slices(len(chosen), max(2**15 // d, 256)):  # a block stays in cache
                B = loops.dense_gather(self.data[0], chosen[block], roots[block])
                total += B.T @ B
            return total

        work = len(rows) * self.row_length**2 * (20 if self.is_sparse else 1)
        count = 1 if work < 2e7 else 2 if work < 2e9 or d > 1000 else 8
        first, *rest = parallel_map(part, slices(len(rows), -(-len(rows) // count)) or [slice(0)])
        return sum(rest, first)

    def _by_gradients(self, J: Indices, h: Floats) -> Solver:
        """Eliminate db, which centres the rows on their h-weighted mean, and iterate on dw."""
        rows = Features(self.X[self.rows[J]], self.clock)
        everything, total = np.arange(len(J)), h.sum()
        mean = rows.combine(everything, h) / total

        def hessian(v: Floats) -> Floats:
            return v + rows.combine(everything, h * (rows.scores(v) - mean @ v))

        squares = h @ (rows.X * rows.X)
        # Scaling by the diagonal evens out the columns, but it scatters the eigenvalues that are
        # exactly 1, of which wide data has many. The mean diagonal is a floor that limits this.
        diagonal = 1 + np.maximum(squares - total * mean**2, squares.mean() * (len(J) < len(mean)))

        def solve(g_w: Floats, g_b: float) -> Step:
            dw = _conjugate_gradients(hessian, diagonal, g_b * mean - g_w, self.clock)
            return dw, -g_b / total - float(mean @ dw)

        return solve


class Expansions:
    """A kernel with matrix K: w is ``sum_j w_j phi(x_j)``, and is stored as its n coefficients."""

    def __init__(self, K: Floats) -> None:
        self.K = frozen(K)

    def scores(self, w: Floats) -> Floats:
        return self.K @ w

    def combine(self, rows: Indices, v: Floats) -> Floats:
        out = np.zeros(len(self.K))
        out[rows] = v
        return out

    def covector(self, w: Floats, scores: Floats) -> Floats:
        return scores

    def factorise(self, J: Indices, h: Floats) -> Solver:
        coefficients = _by_rows(loops.square_block(self.K, J), h)

        def solve(g_w: Floats, g_b: float) -> Step:
            s, db = coefficients((self.K @ g_w)[J], g_b)
            return self.combine(J, s) - g_w, db

        return solve


def _by_rows(K: Floats, h: Floats) -> Solver:
    """Return the map from (Kg, g_b) to the (s, db) with ``(K + 1/h) s + db = Kg``, sum(s) = g_b.

    Then ``dw = sum s_i x_i - g_w`` solves the Newton equations. K is overwritten.
    """
    diagonal, ridge = K.diagonal().copy(), 4 * EPSILON
    while True:
        # A failed factorisation leaves the other triangle intact, so K can be restored from it.
        K.flat[:: len(K) + 1] = diagonal * (1 + ridge) + 1 / np.maximum(h, 1e-300)
        R, failed = lapack.dpotrf(K.T, overwrite_a=True, clean=False)
        if not failed or ridge > 1:
            break
        K[:], ridge = np.triu(K, 1) + np.triu(K, 1).T, 16 * ridge
    per_b = lapack.dpotrs(R, np.ones(len(K)))[0]

    def solve(Kg: Floats, g_b: float) -> Step:
        s = lapack.dpotrs(R, Kg)[0]
        db = float((s.sum() - g_b) / per_b.sum())
        return s - db * per_b, db

    return solve


def _conjugate_gradients(
    product: Callable[[Floats], Floats], diagonal: Floats, rhs: Floats, clock: Clock
) -> Floats:
    """Solve to a few digits, or until time is up. Every iterate is a direction of descent."""
    shape, last = (len(rhs), len(rhs)), [np.zeros_like(rhs)]

    def watch(x: Floats) -> None:
        last[0] = x
        if clock.expired:
            raise TimeoutError

    A = LinearOperator(shape, product, dtype=float)
    M = LinearOperator(shape, lambda v: v / diagonal, dtype=float)
    try:
        return cg(A, rhs, rtol=1e-3, maxiter=1000, M=M, callback=watch)[0]
    except TimeoutError:
        return last[0]
