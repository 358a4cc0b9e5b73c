"""Running one solver on one problem: a cvxpy backend, the native solver, LIBSVM or a function.

A failure is recorded in the row that is returned, and never raised. Each run gets its own copy of
the statement, so that it gains nothing from what an earlier run or check has cached.
"""

from __future__ import annotations

import math
import time
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.builders import backends, running
from svmopt.builders.dual import Dual, build_dual
from svmopt.builders.edited import is_conic
from svmopt.builders.first_runs import native_obstacle
from svmopt.builders.gap_terms import with_terms
from svmopt.builders.primal import Primal
from svmopt.builders.program import Program
from svmopt.builders.retries import snapshot_of
from svmopt.data.arrays import frozen
from svmopt.display.words import shortened, shown
from svmopt.duality.check import Candidate
from svmopt.errors import (
    AccuracyWarning,
    InfeasibleError,
    NotSeparableError,
    SolverError,
    message_of,
)
from svmopt.kkt.confirmation import ConicReport, confirm
from svmopt.kkt.report import Report
from svmopt.problems.point import Point
from svmopt.problems.statement import Statement
from svmopt.solvers.clock import Clock
from svmopt.solving import NATIVE, as_seconds, best_answer
from svmopt.studies.comparison import libsvm
from svmopt.studies.comparison.results import Problem
from svmopt.studies.comparison.rows import BOTH, Row
from svmopt.studies.comparison.specs import SolverFunction, SolverSpec, signature_of
from svmopt.verification import verify

FORMS = {"primal": Primal, "dual": Dual}
# A gap is the answer's fault if the errors of the check's own solve are below this share of it.
_OWN_SHARE_OF_GAP = 0.5


def backend_row(svm: Problem, spec: SolverSpec, form: str, tol: float, limit: float) -> Row:
    """Run a cvxpy solver once on the unscaled problem, and return its status, time and KKT check.

    `spec` names the solver and its options, and `form` is "primal" or "dual". `tol` is the
    tolerance of the check, and `limit` the time limit in seconds. A failure is recorded, not
    raised.
    """
    backend = backends.find(str(spec.solver))
    row = partial(Row, spec.label, form)
    # These hold what the row should say if the next step raises.
    status = "unsupported"
    iterations = None
    seconds = 0.0
    compiling = 0.0
    copy = _uncached(svm)
    start = time.perf_counter()
    try:
        backends.require_accuracy(backend, spec.accuracy)
        if isinstance(svm, Statement | Primal):
            backends.require_cones(backend, getattr(svm, "svm", svm).form.loss.p)
        if limit < math.inf:
            running.require_time_limit(backend)
        if not has_standard_form(svm):
            running.require_able(snapshot_of(svm), backend)
            start = time.perf_counter()
        if isinstance(copy, Statement):
            problem = FORMS[form](copy)
        else:
            problem = svm if form == "primal" else build_dual(svm)
        snapshot = snapshot_of(problem) if problem is svm or is_conic(problem) else None
        runnable = problem if snapshot is None else snapshot.problem()

        status = "error"
        run, probing, compiling = running.run(runnable, backend, spec.options, limit)
        seconds = time.perf_counter() - start - probing
        status = run.result.status
        count = run.stats.num_iters
        iterations = None if count is None or count < 0 else int(count)
        if not run.has_point:
            raise SolverError(
                f"The solver reports the {form} {status}, with no solution. Try another."
            )
        solution = problem.solution_of(run) if isinstance(problem, Program) else None
        candidate = None if snapshot is None else Candidate(snapshot, run.result.primal_vars)
        if solution is None:
            assert candidate is not None
            report: Report = with_terms(confirm(candidate.evidence(), tol), candidate, None)
        else:
            solution = _restated(solution, svm)
            report = verify(solution, tol=tol)
        is_undecided = candidate is not None and _is_undecided(report, candidate)
    except Exception as error:  # backends raise all sorts, and none may lose the other rows
        reason = message_of(error) or repr(error)
        if status == "error":
            reason = shortened(reason)
        seconds = seconds or time.perf_counter() - start
        return row(status, seconds, compiling, error=reason, iterations=iterations)
    answered = row(status, seconds, compiling, solution, report, iterations=iterations)
    return replace(answered, is_undecided=is_undecided)


def _is_undecided(report: Report, candidate: Candidate) -> bool:
    """Return whether `candidate` fails its `report` only for want of an accurate bound.

    The check in conic form gets its bound from a solve of its own, and that solve can fail.
    """
    if report or not isinstance(report, ConicReport):
        return False
    if report.tol < report.primal_feasibility < math.inf:
        return False
    reference = candidate.dual_point().proposal
    return not reference.error + reference.bound.error < _OWN_SHARE_OF_GAP * report.gap


def native_row(svm: Problem, spec: SolverSpec, tol: float, limit: float) -> Row:
    """Run svmopt's own solver on `svm`, and return its status, time and KKT check at `tol`.

    `spec` gives the solver's label, options and accuracy, which is `tol` by default. `limit` is the
    time limit in seconds.
    """
    row = partial(Row, spec.label, BOTH)
    obstacle = obstacle_to_native(svm)
    if obstacle:
        return row("unsupported", 0.0, error=f"{obstacle} Use a backend.")
    aim = spec.accuracy or tol
    copy = _uncached(svm)
    start = time.perf_counter()
    clock = Clock(limit, aim)
    try:
        solution, warning = best_answer(copy, NATIVE, tol=aim, options=spec.options, clock=clock)
    except Exception as error:
        return row(_status_of(error), time.perf_counter() - start, error=message_of(error))
    seconds = time.perf_counter() - start
    solution = _restated(solution, svm)
    report = verify(solution, tol=tol)
    if not warning:
        status = "optimal"
    elif seconds >= limit:
        status = "user_limit"
    else:
        status = "optimal_inaccurate"
    return row(status, seconds, 0.0, solution, report, iterations=clock.steps or None)


def libsvm_row(problem: Problem, spec: SolverSpec, tol: float, limit: float) -> Row:
    """Run LIBSVM on `problem`, and return its status, time and KKT check at `tol`.

    `spec` gives the solver's label and options, and `limit` is the time limit in seconds.
    """
    row = partial(Row, spec.label, BOTH)
    svm = _unedited(problem)
    if svm is None:
        return row("unsupported", 0.0, error="LIBSVM takes only unmodified SVM problems.")
    obstacle = libsvm.obstacle(svm)
    if obstacle:
        return row("unsupported", 0.0, error=obstacle)
    start = time.perf_counter()
    try:
        fit = libsvm.fit(svm, spec.options, limit)
        report = verify(fit.solution, tol=tol)
    except Exception as error:
        return row("error", time.perf_counter() - start, error=shortened(error))
    status = "optimal" if fit.has_converged else "user_limit"
    return row(status, fit.seconds, 0.0, fit.solution, report, iterations=fit.iterations)


def obstacle_to_native(problem: Problem) -> str | None:
    """Return why the native solver cannot take a problem, as a sentence, or None if it can."""
    if has_standard_form(problem):
        return None
    if isinstance(problem, Primal):
        return native_obstacle(problem.svm, problem.edits)
    return "The native solver takes SVMs and their edits, and no hand-written problem."


def has_standard_form(svm: Problem) -> bool:
    """Return whether a problem is an SVM with at most affine constraints added on w and b."""
    return isinstance(svm, Statement) or not is_conic(svm)


def _unedited(problem: Problem) -> Statement | None:
    """Return a statement, or the statement of a primal that has no edits. Otherwise return None."""
    if isinstance(problem, Statement):
        return problem
    return problem.svm if has_standard_form(problem) and not problem.affine else None


def _uncached(problem: Problem) -> Problem:
    """Return a copy of a statement with nothing cached. A cvxpy problem is returned as it is."""
    return problem.with_own_arrays() if isinstance(problem, Statement) else problem


def _restated(solution: Solution, problem: Problem) -> Solution:
    """Return a solution of ``_uncached(problem)`` as one of `problem`, which frees the copy."""
    if not isinstance(problem, Statement):
        return solution
    point = replace(solution.point, form=problem.form)
    return Solution.of(problem, point, solution.solver)


def _status_of(error: BaseException) -> str:
    """Return the status of a solver that raised `error`: "infeasible" or "error"."""
    return "infeasible" if isinstance(error, NotSeparableError | InfeasibleError) else "error"


class UserSolver:
    """A user's function from an SVM problem to a `Solution`, to be timed and verified as a solver.

    The function cannot be interrupted. If it has a parameter ``time_limit``, it is passed the time
    limit and trusted to keep to it. Otherwise an answer that comes late is not counted.
    """

    def __init__(
        self, label: str, function: SolverFunction, options: dict[str, Any], limit: float
    ) -> None:
        signature = signature_of(function)
        self.label = label
        self.limit = limit
        self.takes_time_limit = "time_limit" in signature.parameters
        if self.takes_time_limit and limit < math.inf:
            options = options | {"time_limit": min(limit, as_seconds(options.get("time_limit")))}
        try:
            signature.bind("svm", **options)
        except TypeError as error:
            raise ValueError(
                f"The function {shown(label)} is called with a problem, and its options as "
                f"keywords: {shortened(error)}. Change its parameters or its options."
            ) from None
        self.call = partial(function, **options)

    def row(self, problem: Problem, tol: float) -> Row:
        """Run the user's solver on a copy of `problem`, and return its status, time and KKT check.

        Returning a `Solution` with no `AccuracyWarning` counts as the status "optimal".
        """
        row = partial(Row, self.label, BOTH)
        svm = _unedited(problem)
        if svm is None:
            why = "A solver function takes only unmodified SVM problems. Use a backend."
            return row("unsupported", 0.0, error=why)
        copy = svm.with_own_arrays()  # compiled code can write to a read-only array
        start = time.perf_counter()
        try:
            answer, has_warned = self._call(copy)
        except (Exception, SystemExit) as error:  # Ctrl-C is neither
            reason = shortened(f"raised {type(error).__name__}: {error}").removesuffix(":")
            return row(_status_of(error), time.perf_counter() - start, error=reason)
        seconds = time.perf_counter() - start
        is_late = seconds > self.limit
        if is_late and not self.takes_time_limit:
            late = "The solver answered after the time limit. Give it a parameter time_limit."
            return row("user_limit", seconds, error=late)
        try:
            solution = _checked_solution(svm, copy, answer, self.label)
            report = verify(solution, tol=tol)
        except Exception as error:
            return row("error", seconds, error=shortened(error))
        if is_late and not report:
            status = "user_limit"
        elif has_warned:
            status = "optimal_inaccurate"
        else:
            status = "optimal"
        return row(status, seconds, 0.0, solution, report)

    def _call(self, svm: Statement) -> tuple[object, bool]:
        """Return a user's solver's result on `svm`, and whether it issued an `AccuracyWarning`."""
        has_warned = False
        show = warnings.showwarning

        def intercept(message: Warning, category: type[Warning], *rest: Any, **more: Any) -> None:
            """Record an `AccuracyWarning`, and show any other warning as usual."""
            nonlocal has_warned
            if issubclass(category, AccuracyWarning):
                has_warned = True
            else:
                show(message, category, *rest, **more)

        with warnings.catch_warnings(action="always", category=AccuracyWarning):
            warnings.showwarning = intercept  # type: ignore[assignment]
            answer = self.call(svm)
        return answer, has_warned


def _checked_solution(svm: Statement, copy: Statement, answer: object, solver: str) -> Solution:
    """Return what a user's solver returned for `copy` as a solution of the original `svm`.

    Only w, b and the multipliers are kept. Raises an error if the solver changed its copy, or if
    the answer is not a finite solution of that problem.
    """
    change = svm.difference(copy)
    if change:
        raise ValueError(f"The solver changed {change} of its problem. Make it work on a copy.")
    if hasattr(answer, "to_solution"):  # an exact answer, or a solved primal or dual
        answer = answer.to_solution()
    if not isinstance(answer, Solution):
        raise TypeError(
            f"The solver returned {shown(answer)}. Return Solution(svm, alpha=..., b=...)."
        )
    change = "its edits" if answer.is_edited else svm.difference(answer.svm)
    if change:
        raise ValueError(
            f"The solver returned a Solution of another problem, which differs in {change}. "
            "Solve the one given."
        )
    point = answer.point
    w, b, alpha = (frozen(part.copy()) for part in (point.w, point.b, answer.multipliers))
    if not all(np.isfinite(part).all() for part in (w, b, alpha)):
        raise ValueError(
            "The solver returned a Solution that is not finite. Check its w, b and alpha."
        )
    return Solution.of(svm, Point(svm.form, w, b, alpha), solver, answer.has_own_alpha)
