"""The search for an answer that passes the check: the best proposal so far, and its verdict."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.data.dask import Chunked
from svmopt.data.kernels import Polynomial
from svmopt.errors import Message, Remedy, SolverError
from svmopt.kkt.boundary import with_boundary_inside
from svmopt.kkt.report import Report
from svmopt.kkt.roles import nearest_optimum
from svmopt.kkt.verdict import exactly_constant, verdict
from svmopt.problems.form import Form
from svmopt.problems.point import Point
from svmopt.problems.statement import Statement
from svmopt.solvers import infeasibility, native
from svmopt.solvers.clock import Clock
from svmopt.solvers.dask import rounds as passes
from svmopt.solvers.native import NATIVE

CACHE_BYTES = 2**30
_NEARLY_OPTIMAL = 1e-3
_HOPELESS = 0.5  # near 1 the relative gap tells answers apart no more, and the objective does


class Search:
    """The best of the proposals for one problem, and the native solver as a source of them.

    Raises InfeasibleError at once if constraints that were added are shown to conflict.
    """

    def __init__(self, svm: Statement, tol: float, clock: Clock) -> None:
        self.svm, self.tol, self.clock = svm, tol, clock
        self.best: tuple[Solution, Report] | None = None
        self.suspects = "any options"
        self.reason = (
            "no hyperplane that was found separates the classes, nor is there a witness"
            if svm.form.is_hard_margin
            else "the objective overflowed"
        )
        if svm.form.added:
            infeasibility.refute_constraints(svm.form, clock)

    def weigh(self, proposals: Iterable[Solution | str]) -> None:
        """Check proposals until one passes. Text is the reason why an attempt made none."""
        for proposal in proposals:
            if isinstance(proposal, str):
                self.reason = proposal
                continue
            proposal = with_boundary_inside(proposal)
            report = verdict(proposal, self.tol, self.clock.remaining)
            if not proposal.edit.is_conic:
                proposal, report = exactly_constant(proposal, report) or (proposal, report)
            if self.best is None or _rank(report) <= _rank(self.best[1]):
                self.best = proposal, report
                self.clock.report(report.residual)
            if report.residual <= self.tol:  # if it still fails, no solver can mend that
                return

    def outcome(self) -> tuple[Solution, str]:
        """Return the best proposal, and what to say if it did not pass."""
        is_late = self.clock.expired
        if self.best is None or (math.isinf(self.best[0].objective) and not is_late):
            raise SolverError(
                f"No answer was found{' within the time limit' * is_late}: {self.reason}. "
                f"Check {self.suspects}, standardise X, lower C, or try another solver."
            )
        solution, report = self.best
        if report:
            return solution, ""
        if isinstance(self.svm.kernel, Polynomial) and report.kernel_rounding > self.tol:
            return solution, (
                "The rounding of the kernel's values decides this answer: about "
                f"{report.kernel_rounding:.1e} of the objective rests on it. Standardise X, or "
                "lower C or the degree."
            )
        # A backend solves the nearest semidefinite matrix, and so can miss by the rounding too.
        is_rounded = report.kernel_rounding > min(self.tol, report.residual**2)
        if is_rounded and not (is_late or isinstance(self.svm.kernel, Polynomial)):
            return solution, (
                "The rounding of the kernel matrix decides this answer: about "
                f"{math.sqrt(report.kernel_rounding):.1e} of the objective rests on it. Compute "
                "the matrix in float64 and keep all its digits, or pass the features and a kernel."
            )
        worst = max(report.relative_gap, report.w_gap)
        cause = (
            f"{'The time limit ran out' if is_late else 'No attempt passed the KKT check'}: "
            f"the best answer, from {solution.solver}, has a relative gap of {worst:.2e} and "
            f"fails on {', '.join(report.failed)} at tol={self.tol:g}."
        )
        if is_late:
            return solution, Message(cause, Remedy.MORE_TIME)
        if solution.edit.is_conic and "primal_feasibility" in report.failed:
            return solution, f"{cause} Check that the edits can be met."
        if solution.edit.is_conic:
            return solution, f"{cause} It is not confirmed, and may be right: see verify."
        move = "raise" if report.w_gap > report.relative_gap else "lower"
        return solution, f"{cause} Standardise X, {move} C, or loosen tol."

    def natively(
        self, start: Solution | None = None, cache_bytes: int = CACHE_BYTES
    ) -> Iterator[Solution | str]:
        """Yield the native solver's proposals."""
        if is_idle(self.svm.form):
            yield self.at_zero(NATIVE)
            return
        self.clock.announce("starting")
        if isinstance(self.svm.X, Chunked):
            room = passes.room_for(self.svm, cache_bytes)
            yield from passes.proposals(self.svm, start, self.tol, self.clock, room, self._held)
            return
        if self.svm.form.is_hard_margin:
            infeasibility.refute_by_twins(self.svm.form)
        try:
            yield from native.proposals(self.svm, start, self.tol, self.clock, cache_bytes)
        except FloatingPointError as error:
            yield str(error)

    def finished(
        self, proposals: Iterable[Solution | str], cache_bytes: int
    ) -> Iterator[Solution | str]:
        """Yield each proposal after the native solver's exact finish, and then as it came."""
        for proposal in proposals:
            if isinstance(proposal, Solution) and math.isfinite(proposal.objective):
                for exact in islice(self.natively(proposal, cache_bytes), 1):
                    yield exact.found_by(proposal.solver) if isinstance(exact, Solution) else exact
            yield proposal

    def polished(self) -> Iterator[Solution]:
        """Yield the best proposal after solving the KKT equations on its active set.

        This is only for a proposal whose dual objective is right to the tolerance. A conic solver
        then knows alpha to the root of that, which can be too little for the margins.
        """
        if self.best is None or not self.best[1].residual < _NEARLY_OPTIMAL:
            return
        solution, report = self.best
        alpha = solution.form.repaired(solution.multipliers)
        exact = nearest_optimum(solution.point, alpha, report.gap)
        if exact is None:
            return
        plane, alpha = exact
        if abs(plane.objective - report.dual_objective) <= self.tol * abs(plane.objective):
            yield Solution.of(solution.svm, plane, alpha, solution.solver)

    def _held(self, form: Form) -> Solution:
        """Return the best answer to a form that stands in for Dask data."""
        svm, clock = self.svm.with_attributes(form=form, X=form.samples.X), self.clock.part()
        search = Search(svm, min(self.tol, passes.EXACT), clock)
        search.weigh(search.natively())
        self.clock.steps += clock.steps
        return search.outcome()[0]

    def at_zero(self, name: str) -> Solution:
        """Return the solution at C = 0, where alpha can only be 0 and solvers only add noise."""
        form = self.svm.form
        plane = Point(form, form.combine(alpha := np.zeros(len(form))), np.zeros(len(form.q)))
        return Solution.of(self.svm, plane, alpha, name)


def is_idle(form: Form) -> bool:
    """Return whether C is 0, and no constraint holds w and b away from 0."""
    return form.loss.C == 0 and not np.any(form.h[form.loss.hard] > 0)


def _rank(report: Report) -> tuple[float, float]:
    """Order proposals, the best first."""
    return min(report.residual, _HOPELESS), report.primal_objective
