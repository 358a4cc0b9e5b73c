"""Runs of a cvxpy backend within a time limit, and the loop that retries it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import cvxpy as cp

from svmopt.builders.backends import Backend, Options, UnsuitableSolverError, installed
from svmopt.display.words import short_refusals, shortened
from svmopt.duality.runs import Run, Runnable
from svmopt.duality.snapshot import Snapshot
from svmopt.errors import Message, Remedy
from svmopt.solvers.clock import Clock

#: What cvxpy and its backends raise when a solve goes wrong.
FAILURES = (cp.SolverError, ArithmeticError, ValueError)
_PROBE = 3  # iterations: enough to outweigh the set-up, and a small share of a solve
_INSTANT = 1e-6  # seconds; some backends read a limit of 0 as none
# An active-set method that does not cycle takes a few steps for each variable.
_LEAST_STEPS = 1000
_STEPS_A_VARIABLE = 100


class Timed(NamedTuple):
    """A solver's run, with the seconds that were spent outside the solve itself."""

    run: Run
    probing: float  # on a trial of a few iterations, for a backend that has no time limit
    compiling: float  # in cvxpy


def require_time_limit(backend: Backend) -> None:
    """Raise ValueError if there is no way to stop `backend` in time."""
    if not (backend.seconds or backend.iterations):
        raise ValueError(
            f"svmopt does not know how to limit the time of {backend.name}. "
            "Leave out time_limit, and pass the solver's own limit in options."
        )


def require_able(snapshot: Snapshot, backend: Backend) -> None:
    """Raise UnsuitableSolverError if `backend` lacks a cone that the problem needs."""
    if not snapshot.problem().suits(backend.name):
        able = " or ".join(f'"{name}"' for name in installed() if snapshot.problem().suits(name))
        cause = f"{backend.name.upper()} lacks a cone that this problem needs."
        raise UnsuitableSolverError(Message(cause, Remedy.ABLE_SOLVER, {"solvers": able}))


def retried(
    attempts: Iterable[tuple[Runnable, Options]],
    backend: Backend,
    clock: Clock,
    another_method: Callable[[Run | None, float], Run | None] | None = None,
    *,
    may_switch: bool = False,
) -> Iterator[Run | str]:
    """Run a backend on each problem with its options, until the caller stops or time is up.

    Yields each run that has values for the variables, and otherwise the reason why it has none. A
    backend's claim that there is no optimum is only such a reason.

    The fallback ``another_method(latest, seconds)`` is called once: at the first such claim, or
    after the second attempt if `may_switch` is true. It gets the latest run that had values. It
    returns a run with values, or one with a certified infeasible or unbounded status, or None.
    """
    latest = None
    for number, (problem, options) in enumerate(attempts):
        if number and clock.expired:
            return
        outcome = None
        try:
            with short_refusals():  # a backend quotes any option that it does not know
                outcome = run(problem, backend, options, clock.remaining).run
        except FAILURES as error:
            yield f"{backend.name} failed: {shortened(error)}"
        is_claim = outcome is not None and not outcome.has_point
        if outcome is not None and outcome.has_point:
            latest = outcome
            yield outcome
        elif outcome is not None:
            yield f"{backend.name} claimed that there is no optimum, with no valid certificate"

        if another_method is not None and (is_claim or (number > 0 and may_switch)):
            other = another_method(latest, clock.remaining)
            another_method = None
            if other is not None and outcome is not None and is_claim and not other.has_point:
                # The backend's own run has its ray among the multipliers.
                other = outcome if outcome.result.status == other.result.status else other
            if other is not None and (may_switch or not other.has_point):
                yield other


def run(problem: Runnable, backend: Backend, options: Options, seconds: float) -> Timed:
    """Run a backend on `problem`, stopping after about `seconds`. No variable is written to.

    Returns the solver's result, with the seconds spent on compiling and on any trial iterations.
    """
    options = {"warm_start": False} | options
    probing = 0.0
    compiling = 0.0
    name = backend.name.upper()
    if backend.name == "highs":
        # cvxpy refuses a name that is both nested and not. Only "solver" has to stay nested.
        options |= options.pop("highs_options", {})
        options["highs_options"] = {"solver": options.pop("solver")} if "solver" in options else {}
        # Its active-set method can cycle, and by default never gives up.
        size = sum(variable.size for variable in problem.variables())
        options.setdefault("qp_iteration_limit", _LEAST_STEPS + _STEPS_A_VARIABLE * size)
    if seconds < math.inf and backend.seconds:
        asked = options.get(backend.seconds, math.inf)
        options[backend.seconds] = min(max(seconds, _INSTANT), asked)
    elif seconds < math.inf and backend.iterations:
        # This backend has no clock. Time a few iterations, and allow as many as then fit.
        start = time.perf_counter()
        probe = problem.run(name, **(options | {backend.iterations: _PROBE}))
        compiling = problem.compilation_time
        probing = max(time.perf_counter() - start - compiling, _INSTANT)
        fit = int((seconds - probing) / probing * _PROBE)
        if fit <= _PROBE:
            return Timed(probe, 0.0, compiling)
        most = options.get(backend.iterations, backend.default_iterations)
        options[backend.iterations] = min(most, fit)
    finished = problem.run(name, **options)
    return Timed(finished, probing, compiling + problem.compilation_time)
