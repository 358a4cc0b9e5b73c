"""Verify and solve the problems that the SVM's standard form cannot state, in conic form."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator
from functools import partial

import cvxpy as cp
import numpy as np

from svmopt.answers.checks import verdict_on
from svmopt.answers.solution import Solution
from svmopt.builders import backends
from svmopt.builders.dual import Dual
from svmopt.builders.first_runs import native_obstacle
from svmopt.builders.gap_terms import with_terms
from svmopt.builders.primal import Primal
from svmopt.builders.retries import in_other_units, snapshot_of
from svmopt.builders.running import require_able, require_time_limit, retried
from svmopt.display.words import shortened
from svmopt.duality.check import Candidate
from svmopt.duality.reference import status_without_optimum
from svmopt.duality.runs import Run
from svmopt.duality.snapshot import values_of
from svmopt.errors import SolverError
from svmopt.kkt.confirmation import ConicReport, confirm
from svmopt.kkt.report import Report
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import NATIVE
from svmopt.solvers.search import Checked, Search

_NO_STEP = "the solver could take no step"
_LIKELY_FAULT = "that the edits can be met and are bounded"
_WITHOUT_OPTIMUM = {
    cp.INFEASIBLE: "The edited primal is infeasible: a checked certificate shows that not all the "
    "edits can be met. Relax or remove one.",
    cp.UNBOUNDED: "The edited primal is unbounded: its objective falls without end along a checked "
    "ray. Bound the variables of the added terms.",
}


def is_conic(problem: cp.Problem) -> bool:
    """Return whether a problem must be verified by conic duality, not the SVM's KKT conditions.

    That holds for all but a `Dual`, and a `Primal` to which at most affine constraints on w and b
    have been added.
    """
    if isinstance(problem, Primal):
        return problem.edits.is_conic
    return not isinstance(problem, Dual)


def judge(problem: cp.Problem, tol: float, scale: float) -> ConicReport:
    """Check the feasibility and the duality gap of a solved problem that is no `Primal`.

    The gap is relative to the objective's magnitude, which is taken to be at least `scale`.
    """
    candidate = Candidate(snapshot_of(problem), values_of(problem))
    if any(value is None for value in candidate.values.values()):
        state = f"its status is {problem.status!r}" if problem.status else "call its solve() first"
        raise ValueError(f"This problem has no answer to check: {state}.")
    return with_terms(confirm(candidate.evidence(scale), tol), candidate, None)


def best_solution(
    primal: Primal, name: str | None, tol: float, clock: Clock, options: backends.Options
) -> Checked[Solution]:
    """Solve a primal that has added terms or non-affine constraints, and return the checked answer.

    `name` is "native" or a backend. With None, the native solver and Clarabel are both
    tried. Raises SolverError if there is no answer, and says so if a certificate shows
    that the problem is infeasible or unbounded.
    """
    runs = primal.first_runs(tol, clock)
    obstacle = name == NATIVE and native_obstacle(primal.svm, primal.edits)
    if obstacle:
        raise ValueError(f"{obstacle} Leave out solver, or name a cvxpy backend.")
    backend = backends.find("clarabel" if name in (None, NATIVE) else name)
    if clock.remaining < math.inf:
        require_time_limit(backend)

    search = Search(partial(_checked, primal, tol, clock), tol, clock, _NO_STEP, _LIKELY_FAULT)
    if backend.name == "clarabel" and not options:
        search.run(_solutions(primal, runs.by(name)), name or backend.name)
    if search.is_done or (search.best is not None and clock.expired):
        return search.result()
    if name == NATIVE:
        _require_optimum(primal, clock)
    else:
        attempts = _by_backend(primal, backend, tol, clock, options)
        search.run(_solutions(primal, attempts), backend.name)
    return search.result()


def _require_optimum(primal: Primal, clock: Clock) -> None:
    """Raise SolverError if a certificate shows that a primal is infeasible or unbounded."""
    status = status_without_optimum(primal.snapshot, time.monotonic() + clock.remaining)
    if status:
        raise SolverError(_WITHOUT_OPTIMUM[status])


def _by_backend(
    primal: Primal, backend: backends.Backend, tol: float, clock: Clock, options: backends.Options
) -> Iterator[Run | str]:
    """Yield a backend's run on a primal with one setting after another, or why it failed."""
    snapshot = primal.snapshot
    require_able(snapshot, backend)
    problem = snapshot.problem()
    is_clarabel = backend.name == "clarabel"
    rounds = backend.rounds(tol)
    if is_clarabel:
        rounds += [backend.other_options | retry for retry in backends.RETRIES[1:]]
    attempts = ((problem, settings | options) for settings in rounds)
    other_method = partial(in_other_units, snapshot)
    may_switch = is_clarabel and not options
    yield from retried(attempts, backend, clock, other_method, may_switch=may_switch)


def _solutions(primal: Primal, outcomes: Iterable[Run | str]) -> Iterator[Solution | str]:
    """Yield each run as a `Solution`, or the reason why there is none.

    Raises SolverError at a run whose certificate shows that the problem is infeasible or unbounded.
    """
    for outcome in outcomes:
        if isinstance(outcome, str):
            yield outcome
        elif not outcome.has_point:
            raise SolverError(_WITHOUT_OPTIMUM[outcome.result.status])
        else:
            try:
                yield primal.solution_of(outcome)
            except SolverError as error:
                yield shortened(error)


def _checked(
    primal: Primal, tol: float, clock: Clock, solution: Solution
) -> tuple[Solution, Report]:
    """Return a solution and its report at `tol`, with w set to exactly 0 if that is as good.

    A solution that brings a dual point is judged by that alone, since the next run costs less than
    a search for another. The search for any other ends with `clock`.
    """
    candidate = solution.edit.candidate
    assert isinstance(candidate, Candidate)
    clock = clock.part(0.0) if candidate.own_evidence else clock
    report = verdict_on(solution, tol, clock.remaining)
    # A solver leaves its tolerance in a w that should be 0, and with it a margin of 1e12.
    if not report or solution.point.squared_norm / 2 > report.gap:
        return solution, report
    constant = primal.edits.with_w(primal.svm, solution, np.zeros_like(solution.point.w))
    if constant.objective > solution.objective + report.gap:
        return solution, report
    of_constant = verdict_on(constant, tol, clock.remaining)
    return (constant, of_constant) if of_constant else (solution, report)
