"""The evidence on a point of any convex problem: its objective, its violations and a dual bound."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from svmopt.data.arrays import EPSILON, Floats, cached_property
from svmopt.display.words import shortened
from svmopt.duality import reference
from svmopt.duality.balancing import balanced
from svmopt.duality.evaluation import ROUNDING, Evaluation, Measured, flat
from svmopt.duality.internals import Compiled, Result, Values
from svmopt.duality.reference import Proposal
from svmopt.duality.snapshot import Node, Snapshot, TreeCopy
from svmopt.kkt.confirmation import Evidence, confirm
from svmopt.kkt.conic import Scales
from svmopt.kkt.verdict import DEFAULT_TOL

# The search ends at a dual point whose own error is this share of the objective's size, or this
# share of the gap that it shows.
_ACCURATE = 1e-9
_ENOUGH = 1e-2
# An objective that is exactly 0, with no rounding, still needs a positive size.
_LEAST_SIZE = 1e-100
# The default tolerance. Rounding is this share of the least size at which it can be resolved.
_RESOLVED = 1e-6
# An objective whose terms cancel to 0 has this share of their size, which a solver can resolve.
_CANCELLED = 1e-4


class DualPoint(NamedTuple):
    """A dual point and its lower bound, with the conic form that they belong to."""

    compiled: Compiled
    proposal: Proposal

    def result(self) -> Result:
        """Return the primal and dual point of this solve as a cvxpy result."""
        return self.compiled.result(self.proposal.x, self.proposal.bound.z)


class Violation(NamedTuple):
    """A point's worst violation as a share of its natural size, with the constraint and its row."""

    share: float
    text: str
    place: tuple[int, int | None]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A point of a convex problem, which can measure its own duality gap and violations.

    Attributes
    ----------
    snapshot : Snapshot
    values : dict
        The value of each variable, by its id.
    largest_size : float
        The most that the gap may be measured against, if the caller knows that the rest of the
        objective is constant.
    data_error : float
        By how much the rounding of the problem's own data may have moved its optimum.
    own_evidence : function, optional
        ``own_evidence(candidate, scale=scale)`` is the evidence from the dual point of the solve
        that gave the values, which may save the search for another.
    """

    snapshot: Snapshot
    values: Values
    largest_size: float = math.inf
    data_error: float = 0.0
    own_evidence: Callable[..., Evidence] | None = None
    _dual_points: dict[float, DualPoint] = field(default_factory=dict)
    _own: dict[float, Evidence] = field(default_factory=dict, init=False)

    @cached_property
    def objective(self) -> float:
        """The objective at these values."""
        return float(np.real(Evaluation(self.values)(self.snapshot.objective)))

    @np.errstate(all="ignore")
    def evidence(
        self, scale: float = 0.0, seconds: float = math.inf, tol: float = DEFAULT_TOL
    ) -> Evidence:
        """Return the objective, the worst violation, and a dual bound.

        The bound is from the solve's own dual point if that confirms the values at `tol`. Otherwise
        it is the best that Clarabel finds within `seconds`. The gap is relative to the objective's
        magnitude, which is taken to be at least `scale`.
        """
        if self.own_evidence is None:
            return self._evidence_by(self.dual_point(scale, seconds), scale)
        if scale not in self._own:
            self._own[scale] = self.own_evidence(self, scale=scale)
        own = self._own[scale]
        if seconds <= 0 or confirm(own, tol):
            return own
        found = self._evidence_by(self.dual_point(scale, seconds), scale)
        was_cut_short = scale not in self._dual_points
        return own if was_cut_short and not confirm(found, tol) else found

    @np.errstate(all="ignore")
    def evidence_by(
        self, x: Floats, z: Floats, scale: float = 0.0, sizes: Values | None = None
    ) -> Evidence:
        """Return the objective, the worst violation, and the bound from a given dual point.

        x and z are a primal and a dual point of the problem's conic form. The gap is relative to
        the objective's magnitude, which is taken to be at least `scale`. `sizes` holds, for some
        variables, the largest magnitudes against which to measure a violation.
        """
        compiled = self.snapshot.compiled
        x = np.where(np.isfinite(x), x, compiled.x_of(self.values))
        return self._evidence_by(self._given(compiled, x, z, scale), scale, sizes)

    def evidence_without_bound(self) -> Evidence:
        """Return the objective and the worst violation, without the solve that a bound needs."""
        compiled = self.snapshot.compiled
        return self.evidence_by(compiled.x_of(self.values), np.zeros(len(compiled.form.b)))

    def moved_to(self, values: Values) -> Candidate:
        """Return a copy with other `values` of the variables, and the dual points found so far."""
        return replace(self, values=values, _dual_points=dict(self._dual_points))

    @np.errstate(all="ignore")
    def dual_point(self, scale: float = 0.0, seconds: float = math.inf) -> DualPoint:
        """Return the dual point with the best lower bound that Clarabel finds within `seconds`.

        `scale` is the least magnitude assumed for the objective. A search that ends in time is
        cached.
        """
        if scale in self._dual_points:
            return self._dual_points[scale]
        deadline = time.monotonic() + seconds
        best = self._search(scale, deadline)
        if time.monotonic() < deadline:
            self._dual_points[scale] = best
        return best

    @np.errstate(all="ignore")
    def most_accurate_solve(self, scale: float, deadline: float) -> DualPoint | None:
        """Solve with Clarabel about these values, and return the most accurate primal-dual pair.

        Accuracy is by duality gap and infeasibility, relative to an objective of at least `scale`.
        Returns None if no solve gives a pair by the `deadline`.
        """
        best = None
        least_error = math.inf
        size = self._size_to_solve(scale)
        for compiled in self._conic_forms():
            start = compiled.x_of(self.values)
            for proposal in reference.proposals(compiled.form, start, size, deadline):
                error = proposal.error / max(size, abs(proposal.bound.value))
                if error < least_error:
                    best = DualPoint(compiled, proposal)
                    least_error = error
                if least_error <= _ACCURATE:
                    return best
        return best

    def _search(self, scale: float, deadline: float) -> DualPoint:
        """Return the first dual point whose bound meets the objective, or else that of best bound.

        Clarabel solves until the `deadline`. `scale` is the least magnitude assumed for the
        objective.
        """
        objective = self.snapshot.sign * self._measured.objective
        size = self._size_to_solve(scale)
        best = None
        best_rank = False, -math.inf
        for compiled in self._conic_forms():
            start = compiled.x_of(self.values)
            # z = 0 bounds a sum of squares exactly.
            trivial = self._given(compiled, start, np.zeros(len(compiled.form.b)), scale).proposal
            solves = reference.proposals(compiled.form, start, size, deadline)
            for proposal in chain([trivial], solves):
                bound = proposal.bound
                distance = abs(objective - bound.value)
                if distance + bound.error <= _ACCURATE * size:
                    return DualPoint(compiled, proposal)
                # The error of a bound is a local estimate, which is of no use once it is large.
                rank = bound.error <= _ENOUGH * max(size, distance), bound.lower
                if best is None or rank > best_rank:
                    best = DualPoint(compiled, proposal)
                    best_rank = rank
                if proposal.error <= max(_ACCURATE * size, _ENOUGH * distance) < math.inf:
                    if distance <= _RESOLVED * size:
                        return DualPoint(compiled, proposal)
                    break  # the point looks wrong, but ill-conditioned cones can mislead a solver
            if time.monotonic() >= deadline:
                break
        assert best is not None
        return best

    def _conic_forms(self) -> Iterator[Compiled]:
        """Yield equivalent conic forms of the problem, scaled differently, for Clarabel to try.

        The arguments of nonlinear atoms are scaled to about 1 at these values: first by one factor
        each, then entry by entry, and last not at all.
        """
        at = Evaluation(self.values)
        rescaled = balanced(self.snapshot, at, by_entry=False)
        yield rescaled or self.snapshot.compiled
        by_entry = balanced(self.snapshot, at, by_entry=True)
        if by_entry:
            yield by_entry
        if rescaled:
            yield self.snapshot.compiled

    def _given(self, compiled: Compiled, x: Floats, z: Floats, scale: float) -> DualPoint:
        """Return the multipliers z as a `DualPoint`, with their lower bound computed about x.

        x is a primal point of the conic form `compiled`, and `scale` the least magnitude assumed
        for the objective.
        """
        centred = compiled.form.about(x)
        scales = centred.scales(self._size_to_solve(scale))
        bound = centred.bound(np.zeros_like(x), z, scales)
        return DualPoint(compiled, Proposal(x, bound, scales, math.inf))

    @cached_property
    def _measured(self) -> Measured:
        """The objective, its rounding error and the constraints' violations at these values."""
        return Evaluation(self.values).measure(self.snapshot)

    @cached_property
    def _constant(self) -> float:
        """The sum of the objective's terms that have no variables."""
        return float(sum(np.real(np.sum(t.value)) for t in self.snapshot.terms if t.is_constant()))

    @cached_property
    def _floor(self) -> float:
        """The lower bound that the signs of the objective's terms give, as for a sum of norms."""
        sign = self.snapshot.sign
        if all(term.is_constant() or (sign * term).is_nonneg() for term in self.snapshot.terms):
            return sign * self._constant
        return -math.inf

    def _size(self, scale: float) -> float:
        """Return the magnitude of the objective, at least `scale`, by which the gap is divided.

        It is the smaller of the objective's magnitudes with and without its constant term.
        """
        objective = self._measured.objective
        size = min(abs(objective), abs(objective - self._constant), self.largest_size)
        if abs(objective) <= self._measured.rounding:  # its terms cancel
            values = Evaluation(self.values)
            size = _CANCELLED * sum(abs(np.sum(values(term))) for term in self.snapshot.terms)
        return max(min(size, self.largest_size), scale, _LEAST_SIZE)

    def _size_to_solve(self, scale: float) -> float:
        """Return the magnitude by which to divide the objective before a solve.

        It is the objective's own, but at least `scale` and well above the objective's rounding
        error.
        """
        resolved = min(self._measured.rounding / _RESOLVED, self.largest_size)
        size = max(self._size(scale), resolved)
        return size if size < math.inf else 1.0

    def _evidence_by(self, dual: DualPoint, scale: float, sizes: Values | None = None) -> Evidence:
        """Return the objective, the worst relative violation, and the bound from `dual`.

        `scale` is the least magnitude of the objective against which the gap is measured, and
        `sizes` are those of `evidence_by`.
        """
        snapshot = self.snapshot
        measured = self._measured
        form = dual.compiled.form
        x, bound, scales, _ = dual.proposal
        sign = snapshot.sign
        objective = sign * measured.objective
        start = dual.compiled.x_of(self.values)
        rounding = measured.rounding
        size = min(self._size(0.0), form.objective_range())
        if abs(objective) > rounding:
            size = min(size, abs(objective - form.d))

        # A square that is multiplied out cancels, in the objective and in the bound alike.
        cancellation = EPSILON * float(abs(start) @ (abs(form.P) @ abs(start)))
        if cancellation > _ACCURATE * size and dual.compiled.has_own_objective:
            # About the point itself, both get the same error, and their difference has none.
            centred = replace(form.about(start), d=objective)
            bound = centred.bound(x - start, bound.z, scales)
            rounding = min(rounding, ROUNDING * float(abs(centred.q) @ abs(start)))
            size = min(size, abs(objective) - cancellation)
            cancellation = 0.0
        if self.largest_size < math.inf:  # the rounding of the constant part can hide the rest
            rounding = 0.0
            cancellation += EPSILON * abs(objective)

        lower = bound.value
        error = max(bound.error - rounding, 0) + cancellation
        if not lower - error > self._floor and self._floor > -math.inf and form.is_convex:
            lower = self._floor
            error = 0.0
        size = max(size, scale, _LEAST_SIZE)

        if sizes is not None and measured.has_violation:
            scales = form.about(x).capped(scales, dual.compiled.x_of(sizes))
        worst = worst_violation(snapshot, dual.compiled, measured, start, scales)
        multipliers = dual.compiled.by_constraint(bound.z)
        return Evidence(
            objective=measured.objective,
            bound=sign * lower,
            bound_error=error + self.data_error,
            size=size,
            violation=worst.share,
            violated=worst.text,
            multipliers=tuple(multipliers.get(c.id) for c in snapshot.constraints),
            rounding=rounding,
            sign=sign,
            violated_at=worst.place,
        )


def worst_violation(
    snapshot: Snapshot, compiled: Compiled, measured: Measured, x: Floats, scales: Scales
) -> Violation:
    """Return the worst of a problem's `measured` violations, each beside its natural size.

    x is the point in the conic form `compiled`, and `scales` the typical magnitudes near it.
    """
    constraints = snapshot.all_constraints
    units: Values = {}
    if measured.has_violation:
        units = compiled.by_constraint(compiled.form.constraint_units(x, scales))
    shares = [
        _shares(distances, units.get(constraint.id, 0.0))
        for constraint, distances in zip(constraints, measured.violations, strict=True)
    ]
    worst = int(np.argmax([entries.max(initial=0) for entries in shares]))
    share = float(shares[worst].max(initial=0))
    text = f"`{shortened(constraints[worst])}`" if share else ""
    return Violation(share, text, (worst, _worst_row(shares[worst], constraints[worst])))


def improved(snapshot: Snapshot, start: Values | None, deadline: float) -> Result | None:
    """Solve a problem with Clarabel, scaled by the rough values `start`, and return the result.

    With no `start` the solves begin at 0. Returns None if none gives a point by the `deadline`.
    """
    values = start or {variable.id: np.zeros(variable.shape) for variable in snapshot.variables}
    result = None
    for scale in (0.0 if start else 1.0, 0.0):  # the first result gives the second its units
        found = Candidate(snapshot, values).most_accurate_solve(scale, deadline)
        if found:
            result = found.result()
            values = result.primal_vars
    return result


def completed(problem: Snapshot, given: Values) -> Values:
    """Return the `given` values of some of a problem's variables, and the best ones of the rest."""
    missing = {v.id: np.zeros(v.shape) for v in problem.variables if v.id not in given}
    if not missing:
        return given
    value_of = Evaluation(given)

    def fixed(original: Node, copy: Node) -> Node:
        """Return the value of an expression in the given variables, and another node as it is."""
        ids = {variable.id for variable in original.variables()}
        is_known = isinstance(original, cp.Expression) and ids and ids <= given.keys()
        return cp.Constant(value_of(original)) if is_known else copy

    objective, *constraints = TreeCopy(fixed)([problem.objective, *problem.constraints])
    rest = Snapshot(objective, tuple(c for c in constraints if c.variables()))
    result = improved(rest, None, math.inf)
    return {**missing, **({} if result is None else result.primal_vars), **given}


def _shares(distances: Floats, units: object) -> Floats:
    """Return a constraint's violations `distances`, each relative to its `units`.

    `units` holds the typical magnitude of each of the constraint's entries.
    """
    if not distances.any():
        return distances
    sizes = abs(flat(units))
    sizes = sizes.reshape(len(distances), -1).max(axis=1) if sizes.size > 1 else sizes
    return np.where(distances != 0, np.fmin(distances / sizes, math.inf), 0)  # NaN fails


def _worst_row(shares: Floats, constraint: cp.Constraint) -> int | None:
    """Return the row of a constraint with the largest of its `shares`, or None for a scalar."""
    if len(shares) < 2:
        return None
    rows = constraint.shape[0] if len(shares) == constraint.size else len(shares)
    return int(np.argmax(shares)) % rows  # the entries are ordered by columns
