"""An edited primal with its margins set apart, and the check that needs no conic form of them.

If no edit reads the slacks, the primal is ``min f(x) + sum loss(h - Z w - e b)``. Here x holds w, b
and the edits' own variables, and f is the penalty, the cost of the intercepts and the added terms,
on the set that the added constraints allow. For any alpha within its bounds,

    loss(u) >= alpha u - conjugate(alpha),

which is linear in (w, b). With that in the place of the loss, what is left is a small conic problem
in x. Any lower bound on it is one on the primal, and `ConicForm.bound` gives one from any dual
point. So the gap is the rows' terms of the usual identity, plus the gap of the small problem.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from svmopt.builders.parts import PrimalParts
from svmopt.data.arrays import EPSILON, Floats, Indices
from svmopt.duality.check import Candidate, Violation, worst_violation
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.internals import Values
from svmopt.duality.snapshot import Snapshot
from svmopt.kkt.confirmation import Evidence
from svmopt.kkt.conic import ConicForm
from svmopt.problems.form import Form
from svmopt.problems.point import Point


@dataclass(frozen=True, eq=False)
class Split:
    """An edited primal as its margins and loss, and a small problem that holds all the rest.

    Attributes
    ----------
    form : Form
        The margins and the loss, as a linear problem.
    basis : ndarray, shape (k, k)
        The matrix from the intercept variables to the form's intercepts.
    parts : PrimalParts
    small : Snapshot
    w, b : ndarray of int
        The places of w and of the intercept variables in the small problem's conic form.
    """

    form: Form
    basis: Floats
    parts: PrimalParts
    small: Snapshot
    w: Indices
    b: Indices

    @staticmethod
    def of(whole: Snapshot, parts: PrimalParts, form: Form, basis: Floats) -> Split:
        """Split the snapshot of a primal with these `parts`. No edit may read its slacks."""
        variables = {variable.id: variable for variable in whole.variables}
        slack = None if parts.slack is None else parts.slack.id
        terms = [t for t in whole.terms if all(v.id != slack for v in t.variables())]
        # An intercept may occur in the margins alone, and still needs its place.
        terms += [0 * variables[intercept.id] for intercept in parts.b]
        added = whole.constraints[1 + len(parts.signs) :]
        small = Snapshot(cp.Minimize(cp.AddExpression(terms)), added)
        places = small.compiled.places_of
        b = np.array([places(intercept)[0] for intercept in parts.b], np.intp)
        return Split(form, basis, parts, small, places(parts.w), b)

    def point_at(self, values: Values) -> Point:
        """Return the w and the intercepts among the variables' `values`."""
        intercepts = np.array([values[intercept.id] for intercept in self.parts.b], float)
        return Point(self.form, values[self.parts.w.id], self.basis @ intercepts)

    @np.errstate(all="ignore")
    def evidence(
        self, candidate: Candidate, x: Floats, z: Floats, alpha: Floats, scale: float
    ) -> Evidence:
        """Return the objective and the worst violation of `candidate`, and a bound on the optimum.

        x and z are any primal and dual point of the small problem's conic form, and alpha any
        multipliers of the margins. `scale` is the least size of the objective.
        """
        parts = self.parts
        loss = self.form.loss
        compiled = self.small.compiled
        point = self.point_at(candidate.values)
        xi = np.zeros(len(self.form))
        if parts.slack is not None:
            xi[parts.soft_rows] = candidate.values[parts.slack.id]
        measured = Evaluation(candidate.values).measure(self.small)
        objective = measured.objective + float(loss.value(xi).sum())
        size = min(abs(objective), abs(objective - compiled.form.d), candidate.largest_size)
        size = max(size, scale)

        start = compiled.x_of(candidate.values)
        x = x.copy()
        x[self.w] = start[self.w]
        x[self.b] = start[self.b]
        about = compiled.form.about(x)
        scales = about.scales(size, self.intercept_sizes(point))
        relaxed, alpha = self.relaxed(about, point, z, alpha)
        bound = relaxed.bound(np.zeros(len(x)), z, scales)
        terms = abs(objective) + abs(x) @ (abs(about.P) @ abs(x))

        if measured.has_violation:
            # The slacks take their share of the objective, as they do in the check of the whole.
            share = len(x) / (len(x) + len(parts.soft_rows))
            scales = about.scales(share * size, self.intercept_sizes(point))
            scales = about.capped(scales, compiled.x_of(natural_sizes(self.form, parts)))
        worst = worst_violation(self.small, compiled, measured, start, scales)
        worst = worst._replace(place=(1 + len(parts.signs) + worst.place[0], worst.place[1]))
        worst = max(self._worst_margin(point, xi), worst, key=lambda violation: violation.share)
        added = compiled.by_constraint(bound.z)
        own = self.multipliers(xi, alpha).values()
        return Evidence(
            objective=objective,
            bound=bound.value,
            bound_error=bound.error + EPSILON * float(terms) + candidate.data_error,
            size=size,
            violation=worst.share,
            violated=worst.text,
            violated_at=worst.place,
            multipliers=(*own, *(added.get(c.id) for c in self.small.constraints)),
        )

    def relaxed(
        self, about: ConicForm, point: Point, z: Floats, alpha: Floats
    ) -> tuple[ConicForm, Floats]:
        """Return the small problem plus a linear lower bound on the loss, and the alpha of that.

        `about` is its conic form with the origin at `point`, and z a dual point. alpha is moved
        within its bounds, and balanced so that the Lagrangian is level in the intercepts. Without
        an edit of b, that is the dual's ``y @ alpha = 0``.
        """
        form = self.form
        gradient = about.q + about.into_dual(z) @ about.A
        alpha = replace(form, q=np.linalg.solve(self.basis.T, gradient[self.b])).repaired(alpha)
        q = about.q.copy()
        q[self.w] -= form.combine(alpha) + (alpha @ form.y) * form.samples.centre
        q[self.b] -= alpha @ form.e @ self.basis
        under_loss = float(alpha @ point.shortfalls - form.loss.conjugate(alpha).sum())
        return replace(about, q=q, d=about.d + under_loss), alpha

    def intercept_sizes(self, point: Point) -> Floats:
        """Return how far each intercept may be from its optimum, with 0 for the other variables.

        Only the margins hold an intercept in place, so it may have to move as far as they can.
        """
        sizes = np.zeros(len(self.small.compiled.form.q))
        sizes[self.b] = point.scale + abs(point.products).max() + abs(point.b).sum()
        return sizes

    def multipliers(self, xi: Floats, alpha: Floats) -> dict[int, Floats]:
        """Return the multipliers of the margins and of ``xi >= 0``, by their constraints' ids."""
        parts = self.parts
        multipliers = {parts.margins.id: alpha[parts.stated_rows]}
        for signs in parts.signs:
            beta = self.form.loss.slope(xi) - alpha
            multipliers[signs.id] = np.maximum(beta[parts.soft_rows], 0)
        return multipliers

    def _worst_margin(self, point: Point, xi: Floats) -> Violation:
        """Return the worst violation of the margins or of ``xi >= 0``, as a share of a margin."""
        excess = np.maximum(point.slacks(point.shortfalls - xi), -xi)[self.parts.stated_rows]
        share = float(np.fmin(abs(excess.max()) / point.margin_unit, math.inf))  # NaN fails
        return Violation(share, "a margin" if share else "", (0, int(excess.argmax())))


def natural_sizes(form: Form, parts: PrimalParts) -> Values:
    """Return the change of each entry of w, and of each intercept, that moves a score by a margin.

    The result is by variable id, and is 0 for an empty column. A constraint that is broken by a
    share of these sizes has a like effect on the scores, whatever the units of the columns.
    """
    sizes = {intercept.id: np.array(form.margin_unit) for intercept in parts.b}
    columns = form.samples.column_sizes
    sizes[parts.w.id] = form.margin_unit / np.where(columns > 0, columns, math.inf)
    return sizes
