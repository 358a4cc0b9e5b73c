"""Verify and solve the problems that the SVM's standard form cannot state, in conic form."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import cvxpy as cp
import numpy as np

from svmopt.answers.checks import verdict_on
from svmopt.answers.solution import Solution
from svmopt.builders import backends
from svmopt.builders.dual import Dual
from svmopt.builders.gap_terms import with_terms
from svmopt.builders.primal import Primal
from svmopt.builders.retries import in_other_units, snapshot_of
from svmopt.builders.running import require_able, retried
from svmopt.display.words import shortened
from svmopt.duality.check import Candidate
from svmopt.duality.runs import Run
from svmopt.duality.snapshot import values_of
from svmopt.errors import SolverError
from svmopt.kkt.confirmation import ConicReport, confirm
from svmopt.solvers.clock import Clock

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


def proposals(
    primal: Primal, backend: backends.Backend, tol: float, clock: Clock, options: backends.Options
) -> Iterator[Solution | str]:
    """Solve a primal that has added terms or constraints, with one solver setting after another.

    Yields each solution, or the reason for a failure, until `clock` runs out. Raises SolverError if
    a certificate shows that the problem is infeasible or unbounded.
    """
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
    for outcome in retried(attempts, backend, clock, other_method, may_switch=may_switch):
        if isinstance(outcome, str):
            yield outcome
        elif outcome.has_point:
            yield _proposal(primal, outcome, tol, clock)
        else:
            raise SolverError(_WITHOUT_OPTIMUM[outcome.result.status])


def _proposal(primal: Primal, outcome: Run, tol: float, clock: Clock) -> Solution | str:
    """Return a solver's run as a `Solution`, or a message if it left values out.

    w is set to exactly 0 if the solution then passes the optimality check at `tol` and is no worse.
    """
    try:
        solution = primal.solution_of(outcome)
    except SolverError as error:
        return shortened(error)

    # A solver leaves its tolerance in a w that should be 0, and with it a margin of 1e12.
    report = verdict_on(solution, tol, clock.remaining)
    if not report or solution.point.squared_norm / 2 > report.gap:
        return solution
    constant = primal.edits.with_w(primal.svm, solution, np.zeros_like(solution.point.w))
    is_as_good = constant.objective <= solution.objective + report.gap
    return constant if is_as_good and verdict_on(constant, tol, clock.remaining) else solution
