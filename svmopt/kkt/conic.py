"""Any convex problem as plain arrays, and the bound that a dual point puts on its optimum.

    minimise  x @ P @ x / 2 + q @ x + d    with  b - A @ x  in the cones K

For any x, and any z in the dual cones K*, the Lagrangian L(x, z) is the objective less
``z @ (b - A @ x)``, and its gradient is ``r = P @ x + A.T @ z + q``. By convexity the optimum is at
least ``L(x, z) + r @ (x* - x)``. The optimal x* is unknown, so the natural size of each variable
stands in for its distance from x. The bound is therefore evidence, and not a proof.

No size here depends on the origin, on the units of a variable or a constraint, or on a loose bound.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svmopt.data.arrays import EPSILON, Floats, Mask, Matrix, are_equal, cached_property
from svmopt.kkt.cones import Block

# A constraint's constant is its unit only down to this share of the size of its terms.
_LEAST_CONSTANT = 1e-6
# The objective gives no size to a variable that shares no rows with it, even indirectly. Such a
# variable has at least this share of its value as its size.
_UNLINKED = 1e-5
_BEYOND_THE_POINT = 10  # no variable's size counts beyond this many times the point's largest entry
_MATTERS = 1e-2  # a value under this share of its variable's size may be a solver's 0
_ROUNDING = 64 * EPSILON
_DIRECTION_BITS = 36  # to which two rows must agree to count as parallel


class Scales(NamedTuple):
    """The typical sizes of the objective, the variables and the rows of a conic form.

    A size of 0 means that none is known.
    """

    objective: float
    variables: Floats
    rows: Floats


class Bound(NamedTuple):
    """A lower bound on a conic program's optimum, from the dual point `z`.

    `value` is the Lagrangian, and `error` estimates how far the dual residual may have raised it.
    """

    value: float  # the Lagrangian
    error: float  # by how much the gradient r may have raised it above the optimum
    z: Floats  # the dual point, in K*

    @property
    def lower(self) -> float:
        """The lower bound on the optimum, which is -inf if the point gave no number."""
        return float(np.fmax(self.value - self.error, -math.inf))


@dataclass(frozen=True, eq=False)
class ConicForm:
    """The problem ``min x'Px/2 + q'x + d`` with ``b - A x`` in a product of cones.

    P and A are sparse, and `blocks` say which rows make up which cones.
    """

    P: Matrix
    q: Floats
    d: float
    A: Matrix
    b: Floats
    blocks: tuple[Block, ...]

    def equals(self, other: ConicForm) -> bool:
        """Return whether two forms hold the same numbers and cones."""
        ours = self._arrays()
        theirs = other._arrays()
        return len(ours) == len(theirs) and all(
            one.shape == two.shape and are_equal(one, two)
            for one, two in zip(ours, theirs, strict=True)
        )

    @property
    def is_convex(self) -> bool:
        """Whether the diagonal of P is non-negative, which rounding can spoil."""
        return not (self.P.diagonal() < 0).any()

    def objective(self, x: Floats) -> float:
        """Return the objective at x."""
        return float(x @ (self.P @ x) / 2 + self.q @ x + self.d)

    def about(self, centre: Floats) -> ConicForm:
        """Return the same problem in the variables ``x - centre``."""
        q = self.q + self.P @ centre
        b = self.b - self.A @ centre
        return replace(self, q=q, d=self.objective(centre), b=b)

    def rescaled(self, scales: Scales) -> ConicForm:
        """Return this conic program, less its constant term, rescaled to magnitudes near 1.

        The objective, each variable and each constraint row is divided by its entry of `scales`.
        """
        columns = scales.variables
        per_row = np.divide(1, scales.rows, out=np.zeros(len(self.b)), where=scales.rows > 0)
        P = _scaled(self.P, columns / scales.objective, columns)
        q = self.q * scales.variables / scales.objective
        A = _scaled(self.A, per_row, columns)
        return ConicForm(P, q, 0.0, A, per_row * self.b, self.blocks)

    def into_dual(self, z: Floats) -> Floats:
        """Return a point of the dual cones near z."""
        z = np.where(np.isfinite(z), z, 0.0)
        for block in self.blocks:
            z[block.rows] = block.into_dual(z[block.rows])
        return z

    def scales(self, objective: float, least: Floats | float = 0.0) -> Scales:
        """Return typical magnitudes, near x = 0, of this program's variables and constraint rows.

        `objective` is the magnitude of the objective. A variable in the objective gets the
        magnitude at which it makes up an equal part of that. It gets at least its entry of
        `least`. The rows and the other variables get their `linked_sizes`.
        """
        curvature = abs(self.P.diagonal())
        share = objective / max(int(self._is_in_objective.sum()), 1)
        slopes = np.maximum(abs(self.q) / share, np.sqrt(curvature / share))
        variables = np.divide(1, slopes, out=np.zeros_like(slopes), where=slopes > 0)
        return Scales(objective, *self.linked_sizes(np.maximum(variables, least)))

    def linked_sizes(self, known: Floats) -> tuple[Floats, Floats]:
        """Return typical magnitudes of all variables and rows, from the `known` ones of variables.

        A row gets that of its largest term, and a nonlinear cone at least that of its value at
        x = 0. A variable whose entry is 0 gets its magnitude from the rows in which it occurs.
        """
        variables = known.copy()
        cone_values = np.where(self._is_linear, 0, self.by_cone(abs(self.b)))
        while True:
            rows = self.by_cone(self._largest_terms(variables))
            rows = np.where(rows > 0, np.maximum(rows, cone_values), 0)
            # The harmonic mean follows the row that is most sensitive to the variable.
            per_row = np.divide(1, rows, out=np.zeros_like(rows), where=rows > 0)
            sensitivity = self._column_sums(per_row)
            is_new = (variables == 0) & (sensitivity > 0) & (sensitivity < math.inf)
            if not is_new.any():
                return variables, rows
            counts = self._column_sums(rows > 0, of_signs=True)
            variables[is_new] = counts[is_new] / sensitivity[is_new]

    def capped(self, scales: Scales, known: Floats) -> Scales:
        """Return `scales`, with no magnitude above the `linked_sizes` of the `known` ones."""
        variables, rows = self.linked_sizes(known)
        variables = np.where(
            variables > 0, np.minimum(scales.variables, variables), scales.variables
        )
        rows = np.where(rows > 0, np.minimum(scales.rows, rows), scales.rows)
        return Scales(scales.objective, variables, rows)

    def bound(self, x: Floats, z: Floats, scales: Scales) -> Bound:
        """Return the lower bound on the optimum that any primal point x and dual point z give.

        The bound is the Lagrangian, with an error that is estimated from the dual residual and the
        typical magnitudes in `scales`.
        """
        P = self.P
        diagonal = P.diagonal()
        z = self.into_dual(np.where(scales.rows > 0, z, 0.0))
        slope = self.A.T @ z + self.q
        # Where a variable has a square of its own, this x leaves no residual.
        is_alone = (diagonal > 0) & (abs(P).sum(axis=1) == diagonal)
        x = np.where(is_alone, -slope / diagonal, np.nan_to_num(x))
        residual = np.where(is_alone, 0, P @ x + slope)
        value = self.d + float(x @ (P @ x) / 2 + slope @ x - self.b @ z)

        # A residual outside the objective matters as much as the rows whose multipliers leave it.
        weighted = self._column_sums(abs(z) * scales.rows, of_signs=True)
        weighted /= self._column_sums(abs(z))
        sizes = np.where(self._is_in_objective, 0, np.nan_to_num(weighted))
        error = float(abs(residual) @ np.maximum(sizes, scales.variables))
        return Bound(value, error if self.is_convex else math.inf, z)

    def constraint_units(self, x: Floats, scales: Scales) -> Floats:
        """Return the divisor that makes each constraint row's violation at x a relative one.

        `scales` holds the typical magnitudes near x. The divisor is the least of the row's typical
        magnitude, its constant, the sum of its terms unless all are negligible, and the width of
        the interval that it makes with an opposite inequality.
        """
        sizes = np.where(scales.variables > 0, scales.variables, self._unlinked_sizes(x))
        units = np.where(scales.rows > 0, scales.rows, self.by_cone(self._largest_terms(sizes)))
        # A variable that costs next to nothing has a huge natural size, which excuses no violation.
        largest = np.full(len(x), _BEYOND_THE_POINT * abs(x).max(initial=0) or math.inf)
        units = np.minimum(units, self.by_cone(self._largest_terms(largest) + abs(self.b)))

        constants = self.by_cone(abs(self.b))
        least = _LEAST_CONSTANT * units
        units = np.where(constants > 0, np.minimum(units, np.maximum(constants, least)), units)
        matters = self._magnitudes @ (abs(x) >= _MATTERS * sizes) > 0
        terms = self._magnitudes @ abs(x) + abs(self.b)
        units = np.where(matters & self._is_linear, np.minimum(units, terms), units)
        return np.minimum(units, self._widths)

    def objective_range(self) -> float:
        """Return how far a linear objective can vary within its variables' bounds, or infinity."""
        if self.P.count_nonzero():
            return math.inf
        entries = self._magnitudes.tocoo()
        is_bound = ((self._magnitudes > 0).sum(axis=1) == 1)[entries.row]
        widths = np.full(len(self.q), math.inf)
        rows = entries.row[is_bound]
        columns = entries.col[is_bound]
        np.minimum.at(widths, columns, self._widths[rows] / entries.data[is_bound])
        return float(abs(self.q[self.q != 0]) @ widths[self.q != 0]) or math.inf

    def rows_of(self, *kinds: str) -> Mask:
        """Return the mask of the rows in cones of these kinds."""
        mask = np.zeros(len(self.b), bool)
        for block in self.blocks:
            mask[block.rows] = block.kind in kinds
        return mask

    def by_cone(self, values: Floats) -> Floats:
        """Return, for each constraint row, the largest of `values` over the rows of its cone."""
        largest = np.empty_like(values)
        for block in self.blocks:
            largest[block.rows] = values[block.rows].max(axis=1, keepdims=True)
        return largest

    @cached_property
    def _magnitudes(self) -> Matrix:
        """The absolute values of A, with no stored zeros."""
        magnitudes = abs(self.A)
        magnitudes.eliminate_zeros()
        return magnitudes

    @cached_property
    def _is_linear(self) -> Mask:
        """The mask of the rows that are linear equalities or inequalities."""
        return self.rows_of("zero", "nonnegative")

    @property
    def _is_in_objective(self) -> Mask:
        """The mask of the variables that occur in the objective."""
        return (self.q != 0) | (self.P.diagonal() != 0)

    def _column_sums(self, weights: Floats | Mask, *, of_signs: bool = False) -> Floats:
        """Return ``weights @ |A|``, or with `of_signs` the same for ``sign |A|``."""
        magnitudes = self._magnitudes
        terms = np.repeat(weights, np.diff(magnitudes.indptr))
        terms = terms if of_signs else terms * magnitudes.data
        return np.asarray(np.bincount(magnitudes.indices, terms, len(self.q)), float)

    def _largest_terms(self, sizes: Floats) -> Floats:
        """Return ``max_j |A_ij| sizes_j`` for each row i."""
        return _largest_products(self._magnitudes, sizes)

    def _unlinked_sizes(self, x: Floats) -> Floats:
        """Return a typical magnitude for each variable from x alone, without the objective.

        It serves for variables that no constraints link to the objective. It is how far the
        constraints' slacks let the variable move, or one that shares a constraint with it. A loose
        bound does not count. With no slack, it is a small fraction of the variable's value, as that
        may be large.
        """
        inverses = self._magnitudes.T.tocsr()
        inverses.data = 1 / inverses.data
        slacks = abs(self.b - self.A @ x)
        room = np.where(slacks <= 2 * (self._magnitudes @ abs(x)), slacks, 0)
        sizes = np.maximum(_largest_products(inverses, room), _UNLINKED * abs(x))
        return _largest_products(inverses, self.by_cone(self._largest_terms(sizes)))

    @cached_property
    def _widths(self) -> Floats:
        """For each linear inequality, its distance from the nearest opposite one, or infinity."""
        widths = np.full(len(self.b), math.inf)
        norms = self._largest_terms(np.ones(len(self.q)))
        rows = np.flatnonzero(self.rows_of("nonnegative") & (norms > 0))
        # Parallel rows are found by their products with one random vector.
        probe = np.random.default_rng(0).uniform(1, 2, len(self.q))
        products = (self.A @ probe)[rows] / norms[rows]
        _, directions = np.unique(np.round(abs(products) * 2**_DIRECTION_BITS), return_inverse=True)
        sides = (products > 0).astype(int)
        limits = self.b[rows] / norms[rows]
        tightest = np.full((len(rows), 2), math.inf)
        np.minimum.at(tightest, (directions, sides), limits)
        width = limits + tightest[directions, 1 - sides]
        is_open = width > _ROUNDING * abs(limits)  # two inequalities may state an equality
        widths[rows[is_open]] = (width * norms[rows])[is_open]
        return widths

    def _arrays(self) -> list[Matrix]:
        """Return every array that defines this form, in a fixed order, for comparison."""
        cones = [array for block in self.blocks for array in map(np.asarray, block)]
        return [self.P, self.q, np.asarray(self.d), self.A, self.b, *cones]


def _scaled(matrix: Matrix, rows: Floats, columns: Floats) -> Matrix:
    """Return ``diag(rows) @ matrix @ diag(columns)`` in CSR form, with no stored zeros."""
    scaled = matrix.tocsr(copy=True)
    scaled.data = np.repeat(rows, np.diff(scaled.indptr)) * scaled.data * columns[scaled.indices]
    scaled.eliminate_zeros()
    return scaled


def _largest_products(matrix: Matrix, factors: Floats) -> Floats:
    """Return ``max_j matrix_ij factors_j`` for each row i of a non-negative CSR matrix."""
    largest = np.zeros(matrix.shape[0])
    rows = np.flatnonzero(np.diff(matrix.indptr))
    largest[rows] = np.maximum.reduceat(matrix.data * factors[matrix.indices], matrix.indptr[rows])
    return largest
