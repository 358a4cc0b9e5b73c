"""The linear and second-order cones of an edit, within the margins' interior-point method.

The constraints are ``b - A x = s``, with s and its multiplier z strictly inside the cones. A linear
inequality is a second-order cone of one dimension. Newton's equations for ``s ∘ z = mu e`` are
stated in the scaling W of Nesterov and Todd, for which ``W z = W⁻¹ s = lam``. The formulas are in
Vandenberghe, "The CVXOPT linear and quadratic cone program solvers" (2010).
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from svmopt.data.arrays import Floats, Indices
from svmopt.data.rows import DesignMatrix
from svmopt.kkt.conic import ConicForm

_MOST_UNKNOWNS = 3000  # of Newton's equations, which take a few dense matrices of 72 MB
_RIDGE = 1e-14  # beside a unit diagonal, for equalities that are dependent
# The start, for rows of unit size.
_FIRST_SLACK = 0.3  # how far each cone is inside its boundary
_SHARE_OF_GAP = 0.1  # the cones' part of the duality gap, relative to the margins'
_SHARE_OF_COST = 0.3  # the least complementarity product, relative to the costliest variable


def is_supported(form: ConicForm) -> bool:
    """Return whether a conic program has only linear and second-order cones, and is small."""
    kinds = {block.kind for block in form.blocks}
    return kinds <= {"zero", "nonnegative", "second-order"} and unknowns(form) <= _MOST_UNKNOWNS


def unknowns(form: ConicForm) -> int:
    """Return the order of a conic program's Newton equations: its variables and equalities."""
    return len(form.q) + sum(block.rows.size for block in form.blocks if block.kind == "zero")


class _Cones:
    """The algebra of a product of second-order cones, of these sizes.

    A vector holds one cone after another. The first entry of a cone is its head, and J is the
    matrix that negates the other entries.
    """

    def __init__(self, sizes: Indices) -> None:
        self.bounds = np.r_[0, np.cumsum(sizes)]
        self.heads = self.bounds[:-1]
        self.cone_of = np.repeat(np.arange(len(sizes)), sizes)
        self.identity = np.zeros(len(self.cone_of))
        self.identity[self.heads] = 1
        self.J = 2 * self.identity - 1

    def dot(self, u: Floats, v: Floats) -> Floats:
        """Return ``u @ v`` within each cone, repeated for each of the cone's entries."""
        return np.asarray(np.bincount(self.cone_of, u * v), float)[self.cone_of]

    def head(self, u: Floats) -> Floats:
        """Return the head of each cone, repeated for each of its entries."""
        return u[self.heads][self.cone_of]

    def tail_norm(self, u: Floats) -> Floats:
        """Return the norm of each cone without its head, repeated for each of its entries."""
        return np.sqrt(self.dot(u, u - self.identity * u))

    def norm(self, u: Floats) -> Floats:
        """Return ``sqrt(u @ J @ u)`` within each cone, repeated for each of its entries."""
        head = self.head(u)
        tail = self.tail_norm(u)
        return np.sqrt((head - tail) * (head + tail))

    def product(self, u: Floats, v: Floats) -> Floats:
        """Return the Jordan product ``u ∘ v``."""
        return np.where(self.identity, self.dot(u, v), self.head(u) * v + self.head(v) * u)

    def quotient(self, v: Floats, u: Floats) -> Floats:
        """Return the x with ``u ∘ x = v``."""
        head = self.dot(u, self.J * v) / self.norm(u) ** 2
        return np.where(self.identity, head, (v - head * u) / self.head(u))

    def rotated(self, w: Floats, u: Floats) -> Floats:
        """Return u after the hyperbolic rotation that takes the identity to w, of norm 1."""
        head = self.dot(w, u)
        tail = u + w * (head + self.head(u)) / (1 + self.head(w))
        return np.where(self.identity, head, tail)

    def longest_step(self, u: Floats, du: Floats) -> float:
        """Return the largest t, up to 1, for which ``u + t du`` is in the cones."""
        norm = self.norm(u)
        v = self.rotated(self.J * u / norm, du) / norm  # this takes u to the identity
        return 1 / float(np.max(self.tail_norm(v) - self.head(v), initial=1))


class ConeBarrier:
    """Newton's steps for a conic program to whose objective a changing quadratic is added.

    It implements `edited.StepSolver`. The quadratic acts on the variables at `places`. The start is
    at x, where the margins have the complementarity `gap`.
    """

    # The last step, as W⁻¹ ds and W dz.
    _scaled_ds: Floats
    _scaled_dz: Floats

    def __init__(self, form: ConicForm, places: Indices, x: Floats, gap: float) -> None:
        is_equality = np.zeros(len(form.b), bool)
        sizes = np.zeros(0, np.intp)
        for block in form.blocks:
            is_equality[block.rows] = block.kind == "zero"
            if block.kind != "zero":
                sizes = np.r_[sizes, np.full(len(block.rows), block.rows.shape[1])]
        self._form = form
        self._places = places
        self._cones = _Cones(sizes)
        self._equalities = np.flatnonzero(is_equality)
        self._rows = np.flatnonzero(~is_equality)
        A = sparse.csr_array(form.A)
        self._A = DesignMatrix.of(A.sorted_indices())
        self._in_cones = A[self._rows]
        self._E = A[self._equalities].toarray()
        self._P = form.P.toarray()

        cones = self._cones
        s = (form.b - A @ x)[self._rows]
        s += cones.identity * (_FIRST_SLACK + np.maximum(cones.tail_norm(s) - cones.head(s), 0))
        self._s = s
        # Steps are short if the multipliers start far below the costs that they must balance.
        costs = abs(form.q + self._P @ x) * np.maximum(abs(x), 1)
        by_costs = _SHARE_OF_COST * float(costs.max())
        self._first_product = max(_SHARE_OF_GAP * gap / max(len(sizes), 1), by_costs)
        self.z = np.zeros(len(form.b))
        self.z[self._rows] = self._first_product * cones.J * s / cones.norm(s) ** 2

    @property
    def gap(self) -> float:
        """The sum of the complementarity products of the cones."""
        return float(self._s @ self.z[self._rows])

    def prepare(self, H: Floats, x: Floats, size: float) -> None:
        """Factorise Newton's equations at x, given the upper triangle H of the quadratic.

        The objective's `size` is not needed.
        """
        form = self._form
        cones = self._cones
        s = self._s
        z = self.z[self._rows]
        s_norm = cones.norm(s)
        z_norm = cones.norm(z)
        w = s / s_norm + cones.J * z / z_norm
        self._w = w / np.sqrt(2 + 2 * cones.dot(s, z) / (s_norm * z_norm))
        self._eta = np.sqrt(s_norm / z_norm)
        self._lam = self._times_W(z)

        self._hessian = self._P.copy()
        self._hessian[np.ix_(self._places, self._places)] += _symmetric(H)
        self._dual_residual = form.q + self._P @ x + self._transposed(self.z)
        self._primal_residual = form.b - self._A.times(x)
        self._primal_residual[self._rows] -= s

        # W⁻² is (2 J w w' J - J) / eta², which is a diagonal matrix and one of rank 1 a cone.
        gram = np.zeros_like(self._P)
        self._A.loops.add_gram(self._rows, -cones.J / self._eta**2, gram)
        entries = cones.J * self._w / self._eta, np.arange(len(s)), cones.bounds
        by_cone = sparse.csr_array(entries, (len(cones.heads), len(s))) @ self._in_cones
        U = DesignMatrix.of(by_cone.sorted_indices())
        U.loops.add_gram(U.index, np.full(len(U.index), 2.0), gram)
        self._factorise(self._hessian + _symmetric(gram))

    def step(self, slope: Floats, tol: float, gap_fraction: float) -> Floats | None:
        """Return the step in x with this added slope, or None if it is not finite.

        It aims at `gap_fraction` times the first gap. Unless that is 0, it corrects the last
        step. `tol` is not needed, since the equations are solved directly.
        """
        cones = self._cones
        lam = self._lam
        change = -lam
        if gap_fraction:
            products = gap_fraction * self._first_product * cones.identity
            products -= cones.product(self._scaled_ds, self._scaled_dz)
            change += cones.quotient(products, lam)
        gradient = self._dual_residual.copy()
        gradient[self._places] += slope
        residual = self._primal_residual.copy()
        residual[self._rows] -= self._times_W(change)

        dx, dz = self._solve(gradient, residual)
        # The large weights of active cones magnify the rounding of dx, so it is refined once.
        gradient += self._hessian @ dx + self._transposed(dz)
        residual -= self._A.times(dx)
        residual[self._rows] = 0
        more_dx, more_dz = self._solve(gradient, residual)
        dx += more_dx
        self._dz = dz + more_dz
        self._ds = (self._primal_residual - self._A.times(dx))[self._rows]
        self._scaled_ds = self._times_W_inverse(self._ds)
        self._scaled_dz = self._times_W(self._dz[self._rows])
        return dx if np.isfinite(dx).all() and np.isfinite(self._dz).all() else None

    def longest_step(self) -> float:
        """Return the largest fraction of the last step that keeps s and z in the cones."""
        steps = self._scaled_ds, self._scaled_dz
        return min(self._cones.longest_step(self._lam, step) for step in steps)

    def advance(self, length: float) -> None:
        """Move s and z by this fraction of the last step."""
        self._s += length * self._ds
        self.z += length * self._dz

    def _factorise(self, M: Floats) -> None:
        """Factorise ``[[M, E'], [E, 0]]`` for the equalities E, scaled to entries of at most 1."""
        diagonal = M.diagonal()
        scales = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
        lengths = np.linalg.norm(self._E * scales, axis=1)
        self._equilibration = np.concatenate([scales, 1 / np.where(lengths > 0, lengths, 1)])
        n = len(M)
        system = np.zeros((len(self._equilibration), len(self._equilibration)))
        system[:n, :n] = M
        system[n:, :n] = self._E
        system[:n, n:] = self._E.T
        system *= self._equilibration
        system *= self._equilibration[:, None]
        system[np.diag_indices_from(system)] += np.repeat([_RIDGE, -_RIDGE], [n, len(lengths)])
        self._lu, self._pivots, _ = lapack.dgetrf(system.T, overwrite_a=True)

    def _solve(self, gradient: Floats, residual: Floats) -> tuple[Floats, Floats]:
        """Return dx and dz with ``(P + H) dx + A'dz = -gradient`` and ``A dx - W² dz = residual``.

        W is 0 for the equalities.
        """
        rows = self._rows
        dz = np.zeros(len(residual))
        dz[rows] = self._times_W_inverse_squared(residual[rows])
        right = np.concatenate([self._transposed(dz) - gradient, residual[self._equalities]])
        solution, _ = lapack.dgetrs(self._lu, self._pivots, self._equilibration * right)
        solution *= self._equilibration
        dx = solution[: len(gradient)]
        dz[self._equalities] = solution[len(gradient) :]
        dz[rows] = self._times_W_inverse_squared((self._A.times(dx) - residual)[rows])
        return dx, dz

    def _times_W(self, u: Floats) -> Floats:
        """Return ``W u``."""
        return self._eta * self._cones.rotated(self._w, u)

    def _times_W_inverse(self, u: Floats) -> Floats:
        """Return ``W⁻¹ u``."""
        return self._cones.rotated(self._cones.J * self._w, u) / self._eta

    def _times_W_inverse_squared(self, u: Floats) -> Floats:
        """Return ``W⁻² u``."""
        return self._times_W_inverse(self._times_W_inverse(u))

    def _transposed(self, z: Floats) -> Floats:
        """Return ``A'z``."""
        return self._A.combine(self._A.index, z)


def _symmetric(upper: Floats) -> Floats:
    """Return the symmetric matrix with this upper triangle."""
    return np.triu(upper) + np.triu(upper, 1).T
