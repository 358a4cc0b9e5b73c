"""The search for an answer that passes the KKT check, among those that solvers propose."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from svmopt._core.threads import with_serial_blas
from svmopt.errors import SolverError
from svmopt.kkt.boundary import with_boundary_inside
from svmopt.kkt.report import Report
from svmopt.kkt.roles import nearest_optimum
from svmopt.kkt.verdict import exactly_constant, verdict
from svmopt.problems.form import Form
from svmopt.problems.point import Point
from svmopt.solvers.clock import Clock
from svmopt.solvers.infeasibility import refute_constraints

# The residual below which an answer's active set is reliable enough to polish it.
_NEARLY_OPTIMAL = 1e-3
# Answers with a larger residual are ranked by their objectives, since their gaps are all near 1.
_USELESS_RESIDUAL = 0.5

#: A `Point`, or a whole solution if the problem is edited beyond the standard form.
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Checked(Generic[Answer]):
    """An answer, the KKT report on it, and the name of the solver that proposed it."""

    answer: Answer
    report: Report
    solver: str


class Search(Generic[Answer]):
    """Checks the answers that solvers propose for one problem, and keeps the best.

    Parameters
    ----------
    check : function
        Takes a proposal. Returns the answer to keep, which it may have adjusted, and its report.
    tol : float
        The search is done once an answer has no larger residual.
    clock : Clock
    failure : str
        The cause to report if no answer is usable and no solver says why.
    likely_fault : str
        What that error asks the user to check.
    """

    def __init__(
        self,
        check: Callable[[Answer], tuple[Answer, Report]],
        tol: float,
        clock: Clock,
        failure: str = "the objective overflowed",
        likely_fault: str = "any options",
    ) -> None:
        self.tol = tol
        self.clock = clock
        self.best: Checked[Answer] | None = None
        self._check = check
        self._failure = failure
        self._likely_fault = likely_fault

    @property
    def is_done(self) -> bool:
        """Whether the best answer is within `tol` on every residual that a solver can reduce."""
        return self.best is not None and self.best.report.residual <= self.tol

    def run(self, proposals: Iterable[Answer | str], solver: str) -> None:
        """Check a solver's proposals in turn, until one is within the tolerance or none is left.

        A proposal that is a string is the reason why an attempt gave no answer.
        """
        for proposal in proposals:
            if isinstance(proposal, str):
                self._failure = proposal
                continue
            # BLAS's own threads would go on spinning, and hold up those of the solver.
            answer, report = with_serial_blas(partial(self._check, proposal))
            if self.best is None or _rank(report) <= _rank(self.best.report):
                self.best = Checked(answer, report, solver)
                self.clock.report(report.residual)
            if report.residual <= self.tol:
                return

    def result(self) -> Checked[Answer]:
        """Return the best answer, which may miss `tol`. Raise SolverError if none is usable.

        An answer with an infinite objective is usable only if the time limit cut the solver short.
        """
        is_late = self.clock.expired
        if self.best is not None and (is_late or not math.isinf(self.best.report.primal_objective)):
            return self.best
        when = " within the time limit" if is_late else ""
        raise SolverError(
            f"No answer was found{when}: {self._failure}. "
            f"Check {self._likely_fault}, standardise X, lower C, or try another solver."
        )


def search_for(form: Form, tol: float, clock: Clock) -> Search[Point]:
    """Return a `Search` that checks solutions of the SVM problem `form`, and keeps the best.

    It is done once one passes the KKT check at `tol`. Raises InfeasibleError at once if the
    constraints that the user added are shown to be infeasible.
    """
    if form.added:
        refute_constraints(form, clock)
    check = partial(_checked_point, tol=tol)
    if form.is_hard_margin:
        failure = "no hyperplane that was found separates the classes, nor is there a witness"
        return Search(check, tol, clock, failure)
    return Search(check, tol, clock)


def polished(point: Point, report: Report) -> Iterator[Point]:
    """Yield the solution of the KKT equations on the active set of a nearly optimal point.

    The result is one point (w, b, alpha). Nothing is yielded unless its objective agrees with the
    dual objective in the KKT `report` on `point`, to the tolerance. A conic solver then knows alpha
    to the square root of the tolerance, which can be too little for the margins.
    """
    if not report.residual < _NEARLY_OPTIMAL:
        return
    found = nearest_optimum(point, point.form.repaired(point.alpha), report.gap)
    if found is None:
        return
    exact, alpha = found
    if abs(exact.objective - report.dual_objective) <= report.tol * abs(exact.objective):
        yield exact.with_alpha(alpha)


def _checked_point(point: Point, tol: float) -> tuple[Point, Report]:
    """Return a proposed point and its KKT report, after two adjustments for rounding.

    A one-class threshold is placed just below the boundary rows, and a w that is nearly 0 is set to
    0 if that is no worse.
    """
    point = with_boundary_inside(point)
    report = verdict(point, tol)
    constant = exactly_constant(point, report)
    if constant is None and report.failed == ("w_gap",):
        # If the support vectors are all one point, a trace of alpha on any other row is the whole
        # of w, and no smaller trace would pass.
        constant = exactly_constant(_without_traces(point, tol), report)
    return constant or (point, report)


def _without_traces(point: Point, tol: float) -> Point:
    """Return the point with each tiny alpha set to 0, and its value given to the rest of its class.

    An alpha is tiny if it is under the root of `tol` times the largest, which is a solver's error.
    """
    form = point.form
    alpha = np.where(point.alpha < math.sqrt(tol) * point.alpha.max(), 0, point.alpha)
    for sign in (-1, 1):
        rows = form.y == sign
        if alpha[rows].any():
            alpha[rows] *= point.alpha[rows].sum() / alpha[rows].sum()
    return point.with_alpha(form.repaired(alpha))


def _rank(report: Report) -> tuple[float, float]:
    """Return a sort key for an answer's report, which is smaller for a better answer."""
    return min(report.residual, _USELESS_RESIDUAL), report.primal_objective
