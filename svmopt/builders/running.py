"""One run of one backend, within a time limit."""

from __future__ import annotations

import math
import time
from typing import Any, NamedTuple

import cvxpy as cp

from svmopt.builders.backends import Backend, UnsuitableSolverError, installed
from svmopt.builders.dual import Dual
from svmopt.builders.primal import Primal
from svmopt.duality.runs import Run, Runnable
from svmopt.duality.snapshot import Snapshot
from svmopt.errors import Message, Remedy

FORMS = {"primal": Primal, "dual": Dual}
#: What cvxpy and its backends raise when a solve goes wrong.
FAILURES = (cp.SolverError, ArithmeticError, ValueError)
_PROBE = 3  # iterations: enough to outweigh the set-up, and a small share of a solve
_INSTANT = 1e-6  # seconds; some backends read a limit of 0 as none
# An active-set method that does not cycle takes a few steps for each variable.
_LEAST_STEPS, _STEPS_A_VARIABLE = 1000, 100


class Timed(NamedTuple):
    """A run, with the seconds that went into timing a backend without a clock, and into cvxpy."""

    run: Run
    probing: float
    compiling: float


def require_time_limit(backend: Backend) -> None:
    """Raise ValueError if there is no way to stop `backend` in time."""
    if not (backend.seconds or backend.iterations):
        raise ValueError(
            f"svmopt does not know how to limit the time of {backend.name}. "
            "Leave out time_limit, and pass the solver's own limit in options."
        )


def require_able(snapshot: Snapshot, backend: Backend) -> None:
    """Raise if `backend` lacks a cone of any problem, naming the backends that have them all."""
    if not snapshot.problem().suits(backend.name):
        able = " or ".join(f'"{name}"' for name in installed() if snapshot.problem().suits(name))
        cause = f"{backend.name.upper()} lacks a cone that this problem needs."
        raise UnsuitableSolverError(Message(cause, Remedy.ABLE_SOLVER, {"solvers": able}))


def run(problem: Runnable, backend: Backend, options: dict[str, Any], seconds: float) -> Timed:
    """Run a backend on `problem`, stopping after about `seconds`. No variable is written to."""
    options, probing, compiling = {"warm_start": False} | options, 0.0, 0.0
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
