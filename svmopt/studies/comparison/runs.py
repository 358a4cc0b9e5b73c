"""One run of a cvxpy backend or of the native solver. Whatever happens, the result is a row."""

from __future__ import annotations

import math
import time
from functools import partial
from typing import Any

from svmopt.builders import backends, running
from svmopt.builders.dual import build_dual
from svmopt.builders.edited import is_conic, snapshot_of
from svmopt.builders.primal import Primal
from svmopt.builders.program import Program
from svmopt.display.words import shortened
from svmopt.duality.check import Candidate
from svmopt.errors import InfeasibleError, NotSeparableError, SolverError, message_of
from svmopt.kkt.confirmation import confirm
from svmopt.problems.statement import Statement
from svmopt.solvers.clock import Clock
from svmopt.solving import NATIVE, best_answer
from svmopt.studies.comparison.entrants import Entrant
from svmopt.studies.comparison.row import BOTH, Row
from svmopt.verification import verify


def backend_row(svm: Any, entrant: Entrant, form: str, tol: float, limit: float) -> Row:
    """Return the row of a cvxpy backend, on the program as the builders emit it."""
    backend, row = backends.find(str(entrant.solver)), partial(Row, entrant.label, form)
    start, status, iterations = time.perf_counter(), "unsupported", None
    seconds = compiling = 0.0
    try:
        if isinstance(svm, Statement | Primal):
            backends.require_cones(backend, getattr(svm, "svm", svm).form.loss.p)
        if limit < math.inf:
            running.require_time_limit(backend)
        if not is_stated(svm):
            running.require_able(snapshot_of(svm), backend)
            start = time.perf_counter()
        if isinstance(svm, Statement):
            problem = running.FORMS[form](svm)
        else:
            problem = svm if form == "primal" else build_dual(svm)
        snapshot = snapshot_of(problem) if problem is svm or not is_stated(svm) else None
        runnable = problem if snapshot is None else snapshot.problem()

        status = "error"
        run, probing, compiling = running.run(runnable, backend, entrant.options, limit)
        status, seconds = run.result.status, time.perf_counter() - start - probing
        count = run.stats.num_iters
        iterations = None if count is None or count < 0 else int(count)
        if not run.has_point:
            raise SolverError(f"reports the {form} {status}")
        solution = problem.solution_of(run) if isinstance(problem, Program) else None
        if solution is None:
            assert snapshot is not None
            report = confirm(Candidate(snapshot, run.result.primal_vars).evidence(), tol)
        else:
            report = verify(solution, tol=tol)
    except Exception as error:  # backends raise all sorts, and none may lose the other rows
        reason = message_of(error) or repr(error)
        if status == "error":
            reason = shortened(reason)
        seconds = seconds or time.perf_counter() - start
        return row(status, seconds, compiling, error=reason, iterations=iterations)
    return row(status, seconds, compiling, solution, report, iterations=iterations)


def native_row(svm: Any, entrant: Entrant, tol: float, limit: float) -> Row:
    """Return the row of the native solver."""
    row = partial(Row, entrant.label, BOTH)
    if not is_stated(svm):
        why = "takes statements, with affine constraints on w and b at most"
        return row("unsupported", 0.0, error=why)
    start, clock = time.perf_counter(), Clock(limit, tol, lambda *_: None)
    try:
        solution, _ = best_answer(svm, NATIVE, tol=tol, options=entrant.options, clock=clock)
    except Exception as error:
        return row(status_of(error), time.perf_counter() - start, error=message_of(error))
    seconds, report = time.perf_counter() - start, verify(solution, tol=tol)
    status = "optimal" if report else "user_limit" if seconds >= limit else "optimal_inaccurate"
    return row(status, seconds, 0.0, solution, report, iterations=clock.steps or None)


def is_stated(svm: Any) -> bool:
    """Return whether the standard form states a problem, with all its edits."""
    return isinstance(svm, Statement) or not is_conic(svm)


def status_of(error: BaseException) -> str:
    """Return what a solver claims by raising `error`."""
    return "infeasible" if isinstance(error, NotSeparableError | InfeasibleError) else "error"
