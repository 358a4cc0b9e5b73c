"""The report on a general convex problem, from its duality gap and its violated constraints."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from svmopt.display.tables import Table
from svmopt.kkt.report import NO_ROWS, Report, ratio
from svmopt.pickling import public

_SCOPE = (
    "Judged: the objective and every constraint, against a dual point of cvxpy's conic form.",
    "Not judged: the distance to the optimal point, and the solver's own multipliers.",
)
# Solvers stop at about this absolute gap, so an objective below it may be an optimum of 0.
_NEAR_ZERO = 1e-6
_NEEDS_SCALE = (
    "If the optimum is 0, pass verify the problem and the objective's usual size as scale."
)


class Evidence(NamedTuple):
    """The figures by which a candidate solution of any convex problem is judged.

    They are its objective, a dual bound from the problem's conic form with that bound's error and
    multipliers, and the candidate's largest relative constraint violation.
    """

    objective: float
    bound: float  # the dual objective
    bound_error: float  # by how much the dual point's residual may have moved the bound
    size: float  # of the objective, less its constant
    violation: float  # the largest, as a share of its constraint's natural size
    violated: str  # the text of that constraint
    multipliers: tuple[Any, ...]  # the dual point's, for each constraint
    rounding: float = 0.0  # how far the last digits of the point can move the objective


@public
@dataclass(frozen=True, eq=False, repr=False)
class ConicReport(Report):
    """Whether a dual point confirms an answer. A failure means "not confirmed", and not "wrong".

    Attributes
    ----------
    complementarity, stationarity : float
        The distance between the two objectives, and what the dual point's residual may add to
        it, each over the size of the objective. `relative_gap` is their sum.
    primal_feasibility : float
        The largest violation of a constraint, as a share of its natural size.
    dual_feasibility : float
        0, since the dual point is moved into its cones before it is used.
    violated : str
        The constraint that has the largest violation, if any has one.
    multipliers : tuple
        The dual point's, for each of the problem's constraints.
    support, on_margin, outliers, misclassified : ndarray of int
        Those of an edited SVM's own margin constraints. For any other problem they are empty.
    """

    violated: str = ""
    multipliers: tuple[object, ...] = ()

    def table(self) -> Table:
        """Return the report as a table for printing."""
        findings = {
            "relative_gap": "the dual point does not bear out the objective",
            "primal_feasibility": f"breaks {self.violated}",
        }
        rows = [
            (
                name.replace("_", " "),
                f"{getattr(self, name):.1e}",
                why if name in self.failed else "ok",
            )
            for name, why in findings.items()
        ]
        rows += self._objectives()
        if self.support.size:
            rows += self._roles()
        title = f"Optimum {'confirmed' if self else 'not confirmed'} at tol={self.tol:g}"
        return Table(title, rows, notes=self.notes, lead="" if self else self._finding())

    def _finding(self) -> str:
        """Return a sentence that says why the answer is not confirmed."""
        if "primal_feasibility" in self.failed:
            return f"The point is not feasible: it breaks {self.violated}."
        if not math.isfinite(self.gap):
            return "No dual point bounds the objective, so the answer may be right or far off."
        return f"The dual point does not bear out this answer, so {self._excess()}."


def confirm(evidence: Evidence, tol: float) -> ConicReport:
    """Return a report on whether a convex problem's candidate solution is optimal within `tol`.

    `evidence` holds its objective, a dual bound and its largest constraint violation.
    """
    # An objective on the wrong side of the bound counts too: it shows an infeasible point.
    distance = np.maximum(abs(evidence.objective - evidence.bound) - evidence.rounding, 0)
    gap = float(np.fmin(distance + evidence.bound_error, math.inf))
    unit = evidence.size
    may_be_zero = tol * unit < gap and unit < _NEAR_ZERO
    return ConicReport(
        primal_objective=evidence.objective,
        dual_objective=evidence.bound,
        gap=gap,
        relative_gap=ratio(gap, unit),
        stationarity=ratio(evidence.bound_error, unit),
        complementarity=ratio(distance, unit),
        primal_feasibility=evidence.violation,
        dual_feasibility=0.0,
        support=NO_ROWS,
        on_margin=NO_ROWS,
        outliers=NO_ROWS,
        misclassified=NO_ROWS,
        worst_rows={},
        tol=tol,
        notes=(*_SCOPE, _NEEDS_SCALE) if may_be_zero else _SCOPE,
        violated=evidence.violated,
        multipliers=evidence.multipliers,
    )
