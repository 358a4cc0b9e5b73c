"""The constraints and terms that a user adds to a primal, and the answers that include them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from svmopt.answers.completion import Vector, point_from, with_best_alpha
from svmopt.answers.edit import Edit
from svmopt.answers.expansion import COEFFICIENTS, Span
from svmopt.answers.solution import Solution
from svmopt.builders import backends
from svmopt.builders.affine import Affine, is_affine, numbers
from svmopt.builders.parts import PrimalParts
from svmopt.builders.program import require_finite, solution_from
from svmopt.builders.retries import NoOptimumError
from svmopt.data import inputs
from svmopt.data.arrays import Floats, frozen
from svmopt.display.words import listing, shortened, shown
from svmopt.duality.check import Candidate, completed
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.internals import Result, Values
from svmopt.duality.snapshot import Snapshot, is_discrete, require_convex
from svmopt.kkt.sensitivity import small_norm_bound, without_far_loss
from svmopt.problems.form import Form
from svmopt.problems.point import Point
from svmopt.problems.statement import Statement

#: The name of a set of scored rows, if it has one, and their coordinates in feature space.
FeatureMatrix: TypeAlias = tuple[str | None, cp.Constant]
#: The key under which a solver's result may hold the `own_evidence` of its `Candidate`.
OWN_EVIDENCE = "svmopt.own_evidence"


@dataclass(frozen=True, eq=False)
class Edits:
    """An SVM primal's variables, objective and constraints, and those that a user has added.

    An edit is one added objective term or one added constraint. With a kernel, w holds coordinates
    in the `span` of the scored rows, and `feature_matrices` holds those of each set of rows.
    """

    parts: PrimalParts
    terms: tuple[cp.Expression, ...] = ()
    constraints: tuple[cp.Constraint, ...] = ()
    span: Span | None = None
    feature_matrices: tuple[FeatureMatrix, ...] = ()

    def subject_to(self, constraints: Sequence[cp.Constraint]) -> Edits:
        """Return a copy of this record of additions to a primal, with `constraints` appended."""
        for constraint in constraints:
            if not isinstance(constraint, cp.Constraint):
                hint = " Unpack a list with *." if isinstance(constraint, list | tuple) else ""
                raise TypeError(
                    "subject_to takes cvxpy constraints such as primal.w >= 0, "
                    f"not {type(constraint).__name__}.{hint}"
                )
        return replace(self, constraints=(*self.constraints, *constraints))

    def plus(self, term: cp.Expression) -> Edits:
        """Return a copy of these additions to a primal, with a convex objective `term` added."""
        if not isinstance(term, cp.Expression):
            hint = " Pass it to subject_to." if isinstance(term, cp.Constraint) else ""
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
        return replace(self, terms=(*self.terms, term))

    @property
    def is_conic(self) -> bool:
        """Whether the primal has any addition but affine constraints on w and the intercepts.

        With a kernel, any addition counts.
        """
        return bool(self._beyond_the_form())

    @property
    def conic_text(self) -> str:
        """The first added term, or added constraint not affine in w and b, quoted for a message."""
        text = f"`{shortened(self._beyond_the_form()[0])}`"
        return f"{text} with a kernel" if self.span else text

    @property
    def reads_slacks(self) -> bool:
        """Whether any added term or constraint involves xi."""
        return self.parts.slack is not None and self.reads([self.parts.slack])

    def reads(self, variables: Sequence[cp.Variable]) -> bool:
        """Return whether any added term or constraint involves one of these variables."""
        read = {v.id for edit in (*self.terms, *self.constraints) for v in edit.variables()}
        return any(variable.id in read for variable in variables)

    @property
    def has_dual(self) -> bool:
        """Whether every added constraint is convex, in continuous variables."""
        return all(c.is_dcp() and not is_discrete(c) for c in self.constraints)

    @property
    def parameters(self) -> list[cp.Parameter]:
        """The parameters in the added constraints."""
        return [parameter for c in self.constraints for parameter in c.parameters()]

    def affine(self, svm: Statement) -> Affine | None:
        """Return the coefficients of the constraints that were added to the primal of `svm`.

        Returns None if nothing was added, or anything but affine constraints on w and b.
        """
        if self.is_conic or not self.constraints:
            return None
        return Affine.of(self.constraints, [self.parts.w, *self.parts.b], svm.basis)

    def linear_form(self, svm: Statement) -> Form:
        """Return the standard form of `svm`, which with a kernel is in the span's coordinates."""
        return self.span.linear_form(svm) if self.span else svm.form

    def require_continuous(self) -> None:
        """Refuse integer variables for Clarabel, which would relax a FiniteSet in silence."""
        if any(map(is_discrete, self.constraints)):
            install = "" if "ecos" in backends.installed() else ", after pip install ecos"
            raise NoOptimumError(
                "Clarabel takes no integer variables. Name a solver that does, such as "
                f'"ECOS_BB"{install}.'
            )

    def read(
        self,
        svm: Statement,
        snapshot: Snapshot | None,
        result: Result,
        candidate: Candidate | None = None,
    ) -> Solution:
        """Return a solver's result for the primal with its added terms and constraints.

        The result is a `Solution` of `svm`. `snapshot` is an immutable copy of the whole problem,
        given if it is to be verified by conic duality. `candidate` holds the result's values for
        that check, and is built here if it is None.
        """
        w, intercepts, alpha = self.parts.read(result)
        b = svm.basis @ intercepts
        multipliers = [result.dual_vars.get(c.id) for c in self.constraints]
        affine = self.affine(svm)
        if affine:
            return solution_from(svm, w, b, np.r_[alpha, affine.by_row(multipliers)], affine)
        if not self.is_conic:
            return solution_from(svm, svm.form.combine(alpha) if self.span else w, b, alpha)
        if snapshot is None:  # an integer solver gives no multipliers
            found = self._solution_at(svm, w, b, np.nan_to_num(alpha))
            return found.with_edit(svm, found.edit._replace(text=self.conic_text))

        found = self._solution_at(svm, w, b, alpha)
        values = result.primal_vars
        slacks = None
        if self.parts.signs:
            xi = svm.by_sample(np.maximum(numbers(Evaluation(values)(self.parts.xi)), 0))
            beta = svm.by_sample(numbers(result.dual_vars.get(self.parts.signs[0].id)))
            slacks = frozen(xi), frozen(beta)
        own = {v.id for v in (self.parts.w, *self.parts.b, *self.parts.xi.variables())}
        added = [v for v in snapshot.variables if v.id not in own]
        if candidate is None:
            candidate = _candidate(snapshot, values, found.point)
            candidate = replace(candidate, own_evidence=result.attr.get(OWN_EVIDENCE))
        if self.span and found.edit.expansion:
            error = self.span.rounding_error(found.edit.expansion, svm.form.combine(alpha))
            candidate = replace(candidate, data_error=error)
        edit = found.edit._replace(
            multipliers=tuple(multipliers),
            variables=tuple((v.name(), frozen(values[v.id])) for v in added),
            slacks=slacks,
            text=self.conic_text,
            candidate=candidate,
        )
        return found.with_edit(svm, edit)

    def write(self, svm: Statement, solution: Solution) -> tuple[Values, Values]:
        """Return a solution as cvxpy's values of the variables and multipliers, by their ids.

        Only affine constraints on w and b may have been added to the primal.
        """
        parts = self.parts
        alpha = solution.multipliers[solution.form.data_rows]
        values = self._values_at(svm, solution.point)
        if self.span:
            values[parts.w.id] = self.span.coordinates(solution.point.w)
        multipliers = {parts.margins.id: alpha[parts.stated_rows]}
        if parts.slack is not None:
            slopes = svm.form.loss.take(parts.soft_rows).slope(values[parts.slack.id])
            multipliers[parts.signs[0].id] = np.maximum(slopes - alpha[parts.soft_rows], 0)
        for constraint, value in zip(self.constraints, solution.edit.multipliers, strict=True):
            multipliers[constraint.id] = np.array(value)
        return values, multipliers

    def complete(
        self,
        svm: Statement,
        snapshot: Snapshot,
        w: Vector | None,
        b: float | None,
        values: Mapping[str, ArrayLike],
    ) -> Solution:
        """Return a user's w and b as a `Solution`, with the multipliers of the best dual bound.

        `snapshot` is an immutable copy of the primal with its added terms and constraints. `values`
        gives its other variables by name. With a kernel w is None, and `values` also holds the
        coefficients of w over the scored rows.
        """
        if not isinstance(values, Mapping):
            raise TypeError(f"values must be a dict from names to values, not {shown(values)}.")
        if self.span:
            values = dict(values)
            w = _coordinates(svm, self.span, values.pop(COEFFICIENTS, None), w)
        given = self._by_id(values, snapshot.variables if self.is_conic else self.parts.b)
        affine = self.affine(svm)
        if affine:
            primal_point = point_from(svm, affine.constrain(svm.form), None, b, w)
            primal_point = self._with_given_intercepts(svm, primal_point, given)
            return affine.answer(svm, with_best_alpha(primal_point), None)

        linear = svm.replace(X=self.span.training, kernel=None) if self.span else svm
        point = self._with_given_intercepts(svm, Solution(linear, b=b, w=w).point, given)
        all_values = self._values_at(svm, point) | given
        missing = [v.name() for v in snapshot.variables if v.id not in all_values]
        if missing:
            raise ValueError(
                f"The edited primal needs a value for {listing(missing)}. "
                "Give it by name in the dict `values`."
            )
        slack = self.parts.slack
        if slack is not None and slack.id not in given and self.reads_slacks:
            del all_values[slack.id]  # the edit may need more slack than the margins do
            all_values = dict(completed(snapshot, all_values))
        candidate = _candidate(snapshot, all_values, point)
        pairs = zip(snapshot.constraints, candidate.evidence().multipliers, strict=True)
        multipliers = {constraint.id: value for constraint, value in pairs}
        result = Result(cp.OPTIMAL, None, all_values, multipliers, {})
        return self.read(svm, snapshot, result, candidate)

    def with_w(self, svm: Statement, solution: Solution, w: Floats) -> Solution:
        """Return a copy of `solution` with w replaced, and with the same dual bound.

        The solution must be of a primal with added terms or non-affine constraints.
        """
        candidate = solution.edit.candidate
        assert isinstance(candidate, Candidate)
        candidate = candidate.moved_to({**candidate.values, self.parts.w.id: w})
        moved = self._solution_at(svm, w, solution.point.b, solution.multipliers)
        edit = solution.edit._replace(candidate=candidate, expansion=moved.edit.expansion)
        return moved.found_by(solution.solver).with_edit(svm, edit)

    def _solution_at(self, svm: Statement, w: Floats, b: Floats, alpha: Floats) -> Solution:
        """Return the variable w, the intercepts b and the margins' multipliers as a `Solution`.

        With a kernel, its `edit` holds the expansion of w, and nothing else yet.
        """
        if self.span is None:
            return solution_from(svm, w, b, alpha)
        require_finite(w, b, alpha)
        found = Solution.of(svm, Point(self.span.linear_form(svm), w, b, alpha), None)
        return found.with_edit(svm, Edit(expansion=self.span.expansion(w)))

    def _beyond_the_form(self) -> list[cp.Expression | cp.Constraint]:
        """Return the added terms, and the added constraints that are not affine in w and b."""
        if self.span:  # the standard form takes added rows only with the linear kernel
            return [*self.terms, *self.constraints]
        variables = [self.parts.w, *self.parts.b]
        return [*self.terms, *(c for c in self.constraints if not is_affine(c, variables))]

    def _values_at(self, svm: Statement, point: Point) -> dict[int, Floats]:
        """Return a point's w, intercepts and smallest feasible slacks, by cvxpy variable id."""
        parts = self.parts
        intercepts = np.linalg.solve(svm.basis, point.b)
        values = {v.id: np.array(b) for v, b in zip(parts.b, intercepts, strict=True)}
        values[parts.w.id] = point.w.copy()
        if parts.slack is not None:
            values[parts.slack.id] = point.slacks(point.shortfalls[parts.soft_rows])
        return values

    def _with_given_intercepts(self, svm: Statement, point: Point, given: Values) -> Point:
        """Return `point` with the user's own rho or epsilon, if `given` holds one by its id."""
        if not any(v.id in given for v in self.parts.b):
            return point
        values = {**self._values_at(svm, point), **given}
        return replace(point, b=svm.basis @ np.array([values[v.id] for v in self.parts.b]))

    def _by_id(
        self, values: Mapping[str, ArrayLike], variables: Sequence[cp.Variable]
    ) -> dict[int, Floats]:
        """Convert a user's dict of values by variable name to one by variable id, with checks."""
        given_apart = {self.parts.w.id, *(v.id for v in self.parts.b if v.name() == "b")}
        variables = [v for v in variables if v.id not in given_apart]
        by_id = {}
        for name, value in values.items():
            named = [v for v in variables if v.name() == name]
            if len(named) != 1:
                names = listing(v.name() for v in variables) or "none"
                raise ValueError(
                    f"No one variable is named {shown(name)}. Each key of `values` must name "
                    f"exactly one of the edited primal's variables besides w and b: {names}."
                )
            entries = inputs.as_vector(np.ravel(value), name, named[0].size, "entries")
            by_id[named[0].id] = np.reshape(entries, named[0].shape)
        return by_id


def _coordinates(
    svm: Statement, span: Span, coefficients: ArrayLike | None, w: Vector | None
) -> Floats:
    """Check a user's `coefficients` over the scored rows, and return w's coordinates in `span`.

    The user's `w` must be None: it could be mistaken for either of the two.
    """
    size = len(span.factor)
    n = svm.X.shape[0]
    if w is not None or coefficients is None or np.size(coefficients) != size:
        others = f", and then for each of the {size - n:,} other scored rows" if size > n else ""
        raise ValueError(
            f'With a kernel, give b and values={{"{COEFFICIENTS}": c}}, and no w or alpha. Here '
            f"f(x) = sum_i c_i k(x_i, x) + b, and c has an entry for each of the {n:,} training "
            f"rows{others}."
        )
    return span.coordinates(inputs.as_vector(coefficients, COEFFICIENTS, size))


def _candidate(snapshot: Snapshot, values: Values, point: Point) -> Candidate:
    """Return the variables' values as a `Candidate`, which measures their gap and violations.

    `snapshot` is the primal with its additions, and `point` the same answer as (w, b, alpha). If
    most of the objective is loss that no w can change, the gap is measured against the rest.
    """
    loss = point.form.loss
    slopes = loss.slope(np.full(len(point.form), point.scale))
    largest_alpha = np.where(loss.finite_costs > 0, slopes, 0)
    near = without_far_loss(point)
    size = math.inf if near is None else near[0]
    bound = small_norm_bound(point, largest_alpha, min(size, abs(point.objective)))
    if bound is not None:
        size = max(bound.squared, point.squared_norm)
    return Candidate(snapshot, values, size)
