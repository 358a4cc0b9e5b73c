"""One run of a cvxpy backend or of the native solver. Whatever happens, the result is a row."""

from __future__ import annotations

import inspect
import math
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.builders import backends, running
from svmopt.builders.dual import Dual, build_dual
from svmopt.builders.edited import is_conic, snapshot_of
from svmopt.builders.primal import Primal
from svmopt.builders.program import Program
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
from svmopt.kkt.confirmation import confirm
from svmopt.problems.point import Point
from svmopt.problems.statement import Statement
from svmopt.solvers.clock import Clock
from svmopt.solving import NATIVE, as_seconds, best_answer
from svmopt.studies.comparison.results import BOTH, Row
from svmopt.studies.comparison.specs import Entrant
from svmopt.verification import verify

FORMS = {"primal": Primal, "dual": Dual}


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
            problem = FORMS[form](svm)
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


class Function:
    """A function from a statement to a `Solution`, with `options` as its keyword arguments.

    Python cannot stop it. If it has a parameter ``time_limit``, it is passed the limit and left to
    keep to it, as a backend is. Otherwise an answer that comes late is not counted.
    """

    def __init__(
        self, label: str, function: Callable[..., Any], options: dict[str, Any], limit: float
    ) -> None:
        signature = _signature(function)
        self.label, self.limit, self.is_told = label, limit, "time_limit" in signature.parameters
        if self.is_told and limit < math.inf:
            options = options | {"time_limit": min(limit, as_seconds(options.get("time_limit")))}
        try:
            signature.bind("svm", **options)
        except TypeError as error:
            raise ValueError(
                f"The function {shown(label)} is called with a statement, and its options as "
                f"keywords: {shortened(error)}. Change its parameters or its options."
            ) from None
        self.call = partial(function, **options)

    def row(self, problem: Any, tol: float) -> Row:
        """Return its row. To return a `Solution` with no `AccuracyWarning` claims "optimal"."""
        row = partial(Row, self.label, BOTH)
        if not isinstance(problem, Statement) and (not is_stated(problem) or problem.affine):
            return row("unsupported", 0.0, error="takes statements, which hold no edits")
        svm = problem if isinstance(problem, Statement) else problem.svm
        lent, start = _private_copy(svm), time.perf_counter()
        try:
            answer, is_doubtful = self._answer(lent)
        except (Exception, SystemExit) as error:  # Ctrl-C is neither
            reason = shortened(f"raised {type(error).__name__}: {error}").removesuffix(":")
            return row(status_of(error), time.perf_counter() - start, error=reason)
        seconds = time.perf_counter() - start
        if (is_late := seconds > self.limit) and not self.is_told:
            late = "answered after the time limit. With a parameter time_limit it is told the limit"
            return row("user_limit", seconds, error=late)
        try:
            solution = _answer_to(svm, lent, answer, self.label)
            report = verify(solution, tol=tol)
        except Exception as error:
            return row("error", seconds, error=shortened(error))
        claim = "optimal_inaccurate" if is_doubtful else "optimal"
        status = "user_limit" if is_late and not report else claim
        return row(status, seconds, 0.0, solution, report)

    def _answer(self, svm: Statement) -> tuple[Any, bool]:
        """Return what the function does, and whether it warned that this misses its tolerance."""
        doubts, show = [], warnings.showwarning

        def sort(message: Any, category: type[Warning], *place: Any, **more: Any) -> None:
            if issubclass(category, AccuracyWarning):
                doubts.append(message)
            else:
                show(message, category, *place, **more)

        with warnings.catch_warnings(action="always", category=AccuracyWarning):
            warnings.showwarning = sort  # type: ignore[assignment]
            return self.call(svm), bool(doubts)


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # a compiled function need not have one, and may then take anything
        return inspect.signature(lambda *arguments, **keywords: None)


def _private_copy(svm: Statement) -> Statement:
    """Return `svm` with arrays of its own, since compiled code can write to a read-only one."""
    state: Any = svm.__getstate__()
    arrays = {name: value.copy() for name, value in state.items() if hasattr(value, "shape")}
    return svm.with_attributes(**arrays).replace()  # which prepares the samples, off the clock


def _answer_to(svm: Statement, lent: Statement, answer: Any, solver: str) -> Solution:
    """Return the numbers of `answer` as a solution of `svm`, or raise if they are not one."""
    if change := svm.difference(lent):
        raise ValueError(f"changed {change} of its statement. Work on a copy.")
    if hasattr(answer, "to_solution"):  # an exact answer, or a solved primal or dual
        answer = answer.to_solution()
    if not isinstance(answer, Solution):
        raise TypeError(f"returned {shown(answer)}. Return Solution(svm, alpha=..., b=...).")
    if change := "its edits" if answer.is_edited else svm.difference(answer.svm):
        raise ValueError(f"returned a Solution of another problem, which differs in {change}.")
    plane = answer.point
    w, b, alpha = (frozen(part.copy()) for part in (plane.w, plane.b, answer.multipliers))
    if not all(np.isfinite(part).all() for part in (w, b, alpha)):
        raise ValueError("returned a Solution that is not finite.")
    return Solution.of(svm, Point(svm.form, w, b, alpha), solver)
