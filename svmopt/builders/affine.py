"""Affine constraints on w and the intercepts, as rows of the standard form."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from svmopt.answers.edit import Edit
from svmopt.answers.solution import Solution
from svmopt.data.arrays import Floats, Indices, Matrix, cached_property, dense, frozen
from svmopt.data.rows import take_columns
from svmopt.display.words import shortened
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.snapshot import frozen_copies
from svmopt.errors import InfeasibleError
from svmopt.pickling import State
from svmopt.problems.form import Constraints, Form
from svmopt.problems.point import Point
from svmopt.problems.statement import Statement

# Each kind of constraint says ``sign * expr >= 0``, and cvxpy's multiplier is that of this row.
_INEQUALITIES = {cp.constraints.Inequality: -1, cp.constraints.NonPos: -1, cp.constraints.NonNeg: 1}
_EQUALITIES = {cp.constraints.Equality: -1, cp.constraints.Zero: -1}
_SIGNS = _INEQUALITIES | _EQUALITIES


def is_affine(constraint: cp.Constraint, variables: Sequence[cp.Variable]) -> bool:
    """Return whether a constraint is real and affine, in these variables alone."""
    if type(constraint) not in _SIGNS or not set(constraint.variables()) <= set(variables):
        return False
    return constraint.expr.is_affine() and constraint.expr.is_real()


class AddedRows(NamedTuple):
    """The multipliers of a user's affine constraints, and the terms that they add to the dual."""

    multipliers: list[cp.Variable]
    signs: list[cp.Constraint]
    gain: cp.Expression
    v: cp.Expression
    sums: list[cp.Expression]  # one for each intercept


@dataclass(frozen=True, eq=False)
class Affine:
    """The user's constraints ``G @ w + g @ b >= h``, or ``== h``, with a row for each entry."""

    entries: Constraints
    shapes: tuple[tuple[int, ...], ...]
    are_equalities: tuple[bool, ...]

    @staticmethod
    def of(
        constraints: Sequence[cp.Constraint], variables: Sequence[cp.Variable], basis: Floats
    ) -> Affine:
        """Return the coefficients of cvxpy constraints that are affine in w and the intercepts.

        `variables` holds w and then the model's intercepts, such as b and rho. The matrix `basis`
        maps those to the intercepts of the standard form, in which the solvers take every kind of
        SVM.
        """
        # At the origin an expression is its constant term, exactly.
        at_origin = Evaluation({v.id: np.zeros(v.shape) for v in variables})
        copies = frozen_copies(list(constraints))
        blocks, h = zip(*(_coefficients(c, variables, at_origin) for c in copies), strict=True)
        A = sparse.block_array(blocks, format="csr", dtype=np.float64)
        d = variables[0].size
        entries = Constraints(A[:, :d], A[:, d:] @ np.linalg.inv(basis), np.concatenate(h))
        shapes = tuple(c.shape for c in constraints)
        return Affine(entries, shapes, tuple(type(c) in _EQUALITIES for c in constraints))

    def constrain(self, form: Form) -> Form:
        """Return the SVM `form` with these affine constraints appended to its margin constraints.

        An equality gives two rows, and an infinite bound gives none.
        """
        rows = Constraints(*(self._signs @ part for part in self.entries))
        return form.constrained(rows) if rows.h.size else form

    def answer(self, svm: Statement, point: Point, solver: str | None) -> Solution:
        """Return a primal-dual point (w, b, alpha) of `svm` with these constraints as a `Solution`.

        The entries of alpha after the margin constraints' become one multiplier for each added
        constraint. `solver` is the name of the solver that found the point.
        """
        flat = self._signs.T @ point.alpha[point.form.data_rows.stop :]
        shaped = (frozen(part) if part.ndim else part.item() for part in self._shaped(flat))
        return Solution.of(svm, point, solver).with_edit(svm, Edit(tuple(shaped)))

    def dual_rows(self, basis: Floats, columns: Indices | slice, names: Sequence[str]) -> AddedRows:
        """Return the variables and terms that these constraints add to the dual.

        The matrix `basis` maps the model's intercepts, such as b and rho, to those that multiply
        the coefficients g of these constraints. `columns` are the features that the dual keeps,
        and `names` those of the multipliers.
        """
        G, g, h = self.entries
        variables = [
            cp.Variable(shape, name) for shape, name in zip(self.shapes, names, strict=True)
        ]
        flat = cp.hstack([cp.vec(variable, order="F") for variable in variables])
        pairs = zip(variables, self.are_equalities, strict=True)
        signs = [variable >= 0 for variable, is_equality in pairs if not is_equality]
        is_infinite = np.isinf(h)
        if is_infinite.any():  # such a bound is no constraint
            signs.append(flat[is_infinite] == 0)
        return AddedRows(
            multipliers=variables,
            signs=signs,
            gain=cp.Constant(np.where(is_infinite, 0, h), name="h") @ flat,
            v=cp.Constant(take_columns(G, columns).T, name="G.T") @ flat,
            sums=[cp.Constant(e, name="g") @ flat for e in (g @ basis).T],
        )

    def constraints(
        self, w: cp.Expression, b: Sequence[cp.Variable], basis: Floats
    ) -> list[cp.Constraint]:
        """Return these constraints in cvxpy, on w and on the model's intercepts b.

        The matrix `basis` maps those intercepts to the ones that multiply the coefficients g.
        """
        G, g, h = self.entries
        found = []
        ends = np.cumsum(self._sizes)
        for end, size, is_equality in zip(ends, self._sizes, self.are_equalities, strict=True):
            rows = slice(end - size, end)
            left = cp.Constant(G[rows]) @ w
            for intercept, column in zip(b, (g[rows] @ basis).T, strict=True):
                left += column * intercept
            bound = cp.Constant(h[rows])
            found.append(cp.constraints.Equality(bound, left) if is_equality else bound <= left)
        return found

    def slacks(self, w: Floats, b: Floats) -> list[Floats]:
        """Return the slack of each inequality at (w, b), in its shape. An infinite one is 0."""
        G, g, h = self.entries
        flat = np.nan_to_num(np.maximum(G @ w + g @ b - h, 0), posinf=0)
        pairs = zip(self._shaped(flat), self.are_equalities, strict=True)
        return [slack for slack, is_equality in pairs if not is_equality]

    def by_row(self, multipliers: Sequence[ArrayLike | None]) -> Floats:
        """Convert cvxpy's multipliers, an array per constraint, to one non-negative vector.

        It has an entry for each scalar inequality. An equality counts as two opposite inequalities,
        and its multiplier goes to the one for which it is positive.
        """
        pairs = zip(multipliers, self._sizes, strict=True)
        flat = np.concatenate([numbers(multiplier, size) for multiplier, size in pairs])
        return np.maximum(self._signs @ flat, 0)

    def _shaped(self, flat: Floats) -> list[Floats]:
        """Split a vector over all the constraints' scalar entries into an array per constraint."""
        parts = zip(np.split(flat, np.cumsum(self._sizes)[:-1]), self.shapes, strict=True)
        return [part.reshape(shape, order="F") for part, shape in parts]

    @property
    def _sizes(self) -> list[int]:
        """The number of entries of each constraint."""
        return [math.prod(shape) for shape in self.shapes]

    @cached_property
    def _signs(self) -> Matrix:
        """The matrix of ±1 that maps the constraints' scalar entries to ``>=`` inequalities.

        An equality gives two opposite inequalities, and an infinite bound gives none.
        """
        h = self.entries.h
        is_equality = np.repeat(self.are_equalities, self._sizes)
        identity = sparse.eye_array(len(h), format="csr")
        return sparse.vstack([identity[h > -math.inf], -identity[is_equality]], format="csr")

    def to_state(self) -> State:
        """Return these constraints as plain data for a pickle."""
        entries = tuple(self.entries)
        return {"entries": entries, "shapes": self.shapes, "are_equalities": self.are_equalities}

    @staticmethod
    def from_state(state: State) -> Affine:
        """Return the affine constraints rebuilt from the plain data that a pickle holds."""
        return Affine(Constraints(*state["entries"]), state["shapes"], state["are_equalities"])


def _coefficients(
    constraint: cp.Constraint, variables: Sequence[cp.Variable], at_origin: Evaluation
) -> tuple[list[Matrix], Floats]:
    """Write one constraint as ``sum G_v @ v >= h``, and return each variable's G_v and h.

    `at_origin` evaluates expressions with every variable at 0.
    """
    expr = constraint.expr
    sign = _SIGNS[type(constraint)]
    gradient = at_origin.gradients(expr)
    h = -sign * np.ravel(dense(at_origin(expr)), order="F")
    if np.isnan(h).any():
        raise ValueError(
            f"`{shortened(constraint)}` has a coefficient that is not finite. "
            "Replace any NaN or infinity in it."
        )
    if math.inf in (abs(h) if type(constraint) in _EQUALITIES else h):
        raise InfeasibleError(f"`{shortened(constraint)}` cannot be met. Give it a finite bound.")
    parts = [gradient.get(v.id, sparse.csr_array((v.size, expr.size))) for v in variables]
    return [sign * sparse.csr_array(G if np.ndim(G) else [[G]]).T for G in parts], h


def numbers(value: ArrayLike | None, size: int = 1) -> Floats:
    """Return a variable's value or a multiplier as a new flat array, or `size` NaNs for None."""
    return np.full(size, np.nan) if value is None else np.array(value, float).ravel(order="F")
