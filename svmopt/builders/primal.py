"""The primal problem."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from svmopt.builders import backends, loss
from svmopt.builders.affine import Affine, is_affine, numbers
from svmopt.builders.printing import textbook
from svmopt.builders.printing.edits import symbols_of, with_edits
from svmopt.builders.program import (
    Program,
    Units,
    cost_parameter,
    intercept_terms,
    rows_of,
    statement,
)
from svmopt.builders.retries import Attempt, NoOptimumError, Retried
from svmopt.data import inputs
from svmopt.data.arrays import Floats, frozen, take_rows
from svmopt.display.sheets import Sheet
from svmopt.display.words import listing, shortened, shown
from svmopt.duality.check import Candidate
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.internals import Result, Values
from svmopt.duality.runs import Run
from svmopt.duality.snapshot import is_discrete, require_convex
from svmopt.kkt.sensitivity import reach_if_hidden
from svmopt.models.edit import Edit
from svmopt.models.solution import Solution, Vector
from svmopt.problems.penalty import ElasticNet, Penalty
from svmopt.problems.plane import Plane
from svmopt.problems.statement import Statement


def build_primal(
    X: Any,
    y: Any = None,
    *,
    C: float = 1.0,
    p: float = 1.0,
    sample_weight: Any = None,
    penalty: ElasticNet | None = None,
    intercept: bool = True,
) -> Primal:
    """Return ``min |w|²/2 + C sum s xi**p`` with ``y (X w + b) >= 1 - xi``, xi >= 0.

    Pass the arguments of `SVM`, or one statement of any kind. At ``C=math.inf`` there is no slack.

    Examples
    --------
    >>> primal = build_primal([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=10)
    >>> print(f"{primal.solve():.6f}", primal.w.value.round(6))
    0.250000 [0.5 0.5]
    """
    given = {"C": C, "p": p, "sample_weight": sample_weight}
    given |= {"penalty": penalty, "intercept": intercept}
    return Primal(statement("build_primal", X, y, build_primal.__kwdefaults__ or {}, **given))


class Primal(Program):
    """The primal as an ordinary cvxpy problem, in the user's units. See `build_primal`.

    Attributes
    ----------
    w, b, xi : cvxpy.Variable
        Under a hard margin `xi` is the constant 0, and so is `b` with no intercept. A regression
        has a slack on each side of its tube, and `xi` is their sum.
    rho, epsilon : cvxpy.Variable
        Where the statement has them as variables.
    C : cvxpy.Parameter
        Set ``C.value`` and solve again; nothing is recompiled.
    constraints : list
        The margins, whose multipliers are alpha; ``xi >= 0``, whose multipliers are beta; and
        then any that were added. A hard margin has no row for a sample of zero weight.
    """

    _if_impossible = cp.INFEASIBLE
    _added: tuple[cp.Constraint, ...] = ()
    _terms: tuple[cp.Expression, ...] = ()

    def __init__(self, svm: Statement, _units: Units | None = None) -> None:
        if svm.kernel is not None:
            raise ValueError(
                "The primal needs w itself, which a kernel leaves implicit. Use build_dual."
            )
        form, size = svm.form, _units.objective if _units else 1.0
        C, s, p = cost_parameter(svm), form.loss.weights, form.loss.p
        w = cp.Variable(svm.X.shape[1], name="w")
        if _units:
            w = cp.multiply(_units.w, w)
        intercepts = [cp.Variable(name=name) for name in svm.intercepts]

        # Rows that have a slack. Under a hard margin none has, and a weightless one is left out.
        soft = np.flatnonzero(np.isfinite(s) & math.isfinite(C.value))
        rows = np.union1d(soft, form.loss.hard)
        # Not multiply(y, X @ w + b): cvxpy infers false bounds for that, which some backends use.
        margins = cp.Constant(take_rows(rows_of(svm), rows), name="yX") @ w
        objective = _penalty(form.penalty, w, size)
        for b, (e, q) in zip(intercepts, intercept_terms(svm, C), strict=True):
            margins += cp.Constant(e[rows], name="y") * b
            if not isinstance(q, float) or q:
                objective += q / size * b
        h = cp.Constant(form.h[rows], name="h") if np.ptp(form.h) else form.h[0]

        xi, slack = cp.Constant(np.zeros(len(form))), None
        constraints = [margins >= h]
        if soft.size:
            xi = slack = cp.Variable(len(soft), name="xi")
            if form.loss.hard.size:
                xi = sparse.eye_array(len(form), format="csc")[:, soft] @ slack
            constraints = [margins >= h - xi, slack >= 0]
            cones = _units.cones if _units else loss.cones_for(p)
            objective += loss.value(slack, C, s[soft] / size, p, cones)

        self.w, self.xi = w, svm.by_sample(xi)
        self.b = cp.mean(svm.basis @ cp.hstack(intercepts)) if intercepts else cp.Constant(0)
        self.__dict__.update(zip(svm.intercepts, intercepts, strict=True))
        self._intercepts, self._rows, self._size = intercepts, rows, size
        self._slack, self._soft = slack, soft
        self._state(svm, C, cp.Minimize(objective), constraints)
        self._own = frozenset(self.variables())

    def subject_to(self, *constraints: cp.Constraint) -> Primal:
        """Return a new, unsolved problem with more DCP constraints, in any variables.

        It shares its variables and `C` with this one, and each keeps its own answer for
        `to_solution`. Those that are affine in w and b become rows of the standard form.

        Examples
        --------
        >>> primal = build_primal([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=10)
        >>> print(f"{primal.subject_to(primal.w[0] == 0).solve():.6f}")
        0.500000
        """
        for constraint in constraints:
            if not isinstance(constraint, cp.Constraint):
                hint = " Unpack a list with *." if isinstance(constraint, list | tuple) else ""
                raise TypeError(
                    "subject_to takes cvxpy constraints such as primal.w >= 0, "
                    f"not {type(constraint).__name__}.{hint}"
                )
        return self._edited((), constraints)

    def plus(self, term: cp.Expression) -> Primal:
        """Return a new, unsolved problem with a convex scalar added to the objective.

        It shares its variables and `C` with this one, as after `subject_to`.

        Examples
        --------
        >>> primal = build_primal([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=10)
        >>> print(f"{primal.plus(cp.norm1(primal.w)).solve():.6f}")
        1.250000
        """
        if not isinstance(term, cp.Expression):
            hint = " Pass it to subject_to." * isinstance(term, cp.Constraint)
            raise TypeError(
                "plus takes a cvxpy expression such as cvxpy.norm1(primal.w), "
                f"not {type(term).__name__}.{hint}"
            )
        if not (term.is_scalar() and term.is_real()):
            raise ValueError(
                f"The term must be a real scalar, and `{shortened(term)}` has shape {term.shape}. "
                "Take its cvxpy.sum, or a norm."
            )
        require_convex([cp.Minimize(term)])
        return self._edited((term,), ())

    @property
    def conic_edit(self) -> str | None:
        """The text of the first edit that the standard form cannot state, if there is one."""
        edits = [*self._terms, *(c for c in self._added if not self._is_row(c))]
        return f"`{shortened(edits[0])}`" if edits else None

    @property
    def affine(self) -> Affine | None:
        """The added constraints as they stand, if the standard form can state every edit."""
        if self._terms or not self._added or not all(map(self._is_row, self._added)):
            return None
        return Affine.of(self._added, [self.w, *self._intercepts], self._svm.basis)

    @property
    def added_parameters(self) -> list[cp.Parameter]:
        """The parameters in the added constraints."""
        return [parameter for constraint in self._added for parameter in constraint.parameters()]

    def answer_at(
        self,
        alpha: Vector | None,
        b: float | None,
        w: Vector | None,
        values: Mapping[str, ArrayLike],
    ) -> Solution:
        """Return ``Solution(self, alpha=alpha, b=b, w=w, values=values)``."""
        svm, affine = self.svm, self.affine
        if not self._is_edited:
            return Solution(svm, alpha=alpha, b=b, w=w, values=values or None)
        if alpha is not None or w is None or (b is None and self._intercepts):
            raise TypeError("An answer to an edited primal takes w and b, and finds alpha itself.")
        if affine:
            self._by_name(values, [])
            return affine.answer(svm, Solution(affine.constrain(svm), b=b, w=w))

        plane = Solution(svm, b=b, w=w).plane
        point = self._point_of(plane) | self._by_name(values, self.variables())
        if missing := [v.name() for v in self.variables() if v.id not in point]:
            raise ValueError(f"The edit needs a value for {listing(missing)}. Give it in values.")
        candidate = self._candidate(point, plane)
        multipliers = zip(self.constraints, candidate.evidence().multipliers, strict=True)
        result = Result(cp.OPTIMAL, None, point, {c.id: value for c, value in multipliers}, {})
        return self._read(result, candidate)

    def with_w(self, solution: Solution, w: Floats) -> Solution:
        """Return an answer in conic form with another w, to be judged by the same dual point."""
        candidate = solution.edit.candidate
        assert isinstance(candidate, Candidate)
        moved = solution.with_plane(Plane(solution.form, w, solution.plane.b))
        candidate = candidate.moved_to({**candidate.values, self.w.id: w})
        return moved.with_edit(self.svm, solution.edit._replace(candidate=candidate))

    def sheet(self) -> Sheet:
        """Return the textbook's primal, and whatever was added to it."""
        rows = self._symbols()
        return with_edits(textbook.primal(rows), symbols_of(self, rows), self._terms, self._added)

    def _edited(
        self, terms: tuple[cp.Expression, ...], constraints: tuple[cp.Constraint, ...]
    ) -> Primal:
        other = object.__new__(Primal)
        shared = ["w", "b", "xi", *self._svm.intercepts]
        shared += ["_intercepts", "_slack", "_soft", "_rows", "_size", "_own"]
        other.__dict__.update({name: getattr(self, name) for name in shared})
        other._terms, other._added = self._terms + terms, self._added + constraints
        other._is_edited = bool(other._terms or other._added)
        objective = cp.Minimize(sum(terms, self.objective.expr))
        other._state(self.svm, self.C, objective, [*self.constraints, *constraints])
        other._written = self._written
        return other

    def _is_row(self, constraint: cp.Constraint) -> bool:
        return is_affine(constraint, [self.w, *self._intercepts])

    def _attempts(self, args: tuple[Any, ...], options: dict[str, Any]) -> Iterator[Attempt]:
        if any(map(is_discrete, self._added)):  # cvxpy lets Clarabel relax a FiniteSet in silence
            install = "" if "ecos" in backends.installed() else ", after pip install ecos"
            raise NoOptimumError(
                "Clarabel takes no integer variables. Name a solver that does, such as "
                f'"ECOS_BB"{install}.'
            )
        return super()._attempts(args, options)

    def _by_another_method(self, latest: Run | None, deadline: float) -> Run | None:
        if self.conic_edit:
            return Retried._by_another_method(self, latest, deadline)
        return super()._by_another_method(latest, deadline)

    def _read(self, result: Result, candidate: Candidate | None = None) -> Solution:
        svm, values = self.svm, result.primal_vars
        at = Evaluation(values)
        margins, *multipliers = (result.dual_vars.get(c.id) for c in self.constraints)
        added = multipliers[len(multipliers) - len(self._added) :]
        w, b = numbers(at(self.w)), svm.basis @ numbers([at(b) for b in self._intercepts])
        alpha = np.zeros(len(svm.form))
        alpha[self._rows] = self._size * numbers(margins)
        if affine := self.affine:
            return self._assemble(svm, w, b, np.r_[alpha, affine.by_row(added)], affine)
        if not self._is_edited:
            return self._assemble(svm, w, b, alpha)
        if not all(c.is_dcp() and not is_discrete(c) for c in self._added):  # so there is no dual
            found = self._assemble(svm, w, b, np.nan_to_num(alpha))
            return found.with_edit(svm, Edit(text=self.conic_edit))

        found, slacks = self._assemble(svm, w, b, alpha), None
        if self._slack is not None:
            beta = svm.by_sample(numbers(multipliers[0]))
            slacks = frozen(np.maximum(numbers(at(self.xi)), 0)), frozen(beta)
        edit = Edit(
            multipliers=tuple(added),
            variables=tuple(
                (v.name(), frozen(values[v.id])) for v in self.variables() if v not in self._own
            ),
            slacks=slacks,
            text=self.conic_edit,
            candidate=candidate or self._candidate(values, found.plane),
        )
        return found.with_edit(svm, edit)

    def _candidate(self, values: Values, plane: Plane) -> Candidate:
        """Return values for the check in conic form, which must not let constant loss hide w."""
        form = plane.form
        largest_alpha = np.where(form.loss.prices > 0, form.loss.slope(plane.scale + 0 * form.h), 0)
        reach = reach_if_hidden(plane, largest_alpha, abs(plane.objective))
        size = math.inf if reach is None else max(reach.energy, plane.squared_norm)
        return Candidate(self.snapshot, values, size)

    def _values_of(self, solution: Solution) -> tuple[Values, Values]:
        alpha = solution.multipliers[solution.form.own]
        multipliers = [alpha[self._rows]]
        values = self._point_of(solution.plane)
        if self._slack is not None:
            slopes = self.svm.form.loss.take(self._soft).slope(values[self._slack.id])
            multipliers.append(np.maximum(slopes - alpha[self._soft], 0))
        pairs = zip(self.constraints, [*multipliers, *solution.edit.multipliers], strict=True)
        return values, {constraint.id: np.array(value) for constraint, value in pairs}

    def _point_of(self, plane: Plane) -> dict[int, Floats]:
        """Return w, the intercepts and the least slacks of a plane, by the variables' ids."""
        intercepts = np.linalg.solve(self._svm.basis, plane.b)
        values = {v.id: np.array(b) for v, b in zip(self._intercepts, intercepts, strict=True)}
        values[self.w.id] = plane.w.copy()
        if self._slack is not None:
            values[self._slack.id] = plane.slacks(plane.shortfalls[self._soft])
        return values

    def _by_name(
        self, values: Mapping[str, ArrayLike], variables: list[cp.Variable]
    ) -> dict[int, Floats]:
        """Return a user's values by the ids of their variables. w and b are not among them."""
        if not isinstance(values, Mapping):
            raise TypeError(f"values must be a dict from names to values, not {shown(values)}.")
        variables = [v for v in variables if v is not self.w and v is not self.b]
        by_id = {}
        for name, value in values.items():
            named = [v for v in variables if v.name() == name]
            if len(named) != 1:
                names = listing(v.name() for v in variables) or "none"
                raise ValueError(f"No one variable is named {shown(name)}. The edit has {names}.")
            entries = inputs.as_vector(np.ravel(value), name, named[0].size, "entries")
            by_id[named[0].id] = np.reshape(entries, named[0].shape)
        return by_id

    def __reduce__(self) -> tuple[Any, ...]:
        if self._is_edited:
            raise TypeError(
                "An edited primal cannot be copied or pickled. Copy the plain one and edit the "
                "copy, or pickle to_solution()."
            )
        return super().__reduce__()


def _penalty(penalty: Penalty, w: cp.Expression, size: float) -> cp.Expression:
    """Return ``(l1 |w|_1 + l2 |w|² / 2) / size``, with no idle term or factor."""
    root = math.sqrt(penalty.l2 / size)
    square = cp.sum_squares(w if root == 1 else root * w) / 2
    if not penalty.l1:
        return square
    return penalty.l1 / size * cp.norm1(w) + (square if root else 0)
