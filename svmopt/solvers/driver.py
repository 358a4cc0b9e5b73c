"""`solve`: collect proposals until one passes `verify`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from svmopt import inputs
from svmopt.errors import AccuracyWarning, SolverError
from svmopt.gram import require_dense_fits
from svmopt.kkt.report import Report
from svmopt.kkt.verification import verify
from svmopt.progress import progress
from svmopt.solution import Solution, require_svm
from svmopt.solvers.clock import Clock
from svmopt.svm import SVM

NATIVE = "native"


def solve(
    svm: SVM,
    solver: str | None = None,
    *,
    form: str | None = None,
    tol: float = 1e-6,
    start: Solution | None = None,
    time_limit: float | None = None,
    options: Mapping[str, Any] | None = None,
) -> Solution:
    """Return a solution that passes ``verify(solution, tol=tol)``, or say that there is none."""
    require_svm(svm, "solve")
    tol = inputs.as_positive(tol, "tol")
    seconds = as_seconds(time_limit)
    with progress("solve") as advance:
        clock = Clock(seconds, tol, advance)
        forms = [form] if form else ["primal", "dual"] if svm.kernel is None else ["dual"]
        name = "clarabel" if solver in (None, "native") else str(solver)
        return _choose(_by_backend(svm, name, forms, tol, clock, {}), tol, clock)


def as_seconds(time_limit: float | None) -> float:
    """Return a time limit as a positive number, which is infinite if there is none."""
    if time_limit is None or time_limit == math.inf:
        return math.inf
    return inputs.as_positive(time_limit, "time_limit")


def _choose(proposals: Iterator[Solution | str], tol: float, clock: Clock) -> Solution:
    """Return the first proposal that passes, or else the best one with a warning."""
    best: tuple[Solution, Report] | None = None
    reason = "no hyperplane that was found separates the classes"
    for proposal in proposals:
        if isinstance(proposal, str):
            reason = proposal
            continue
        report = verify(proposal, tol=tol)
        if report:
            return proposal
        if best is None or report._residual <= best[1]._residual:
            best = proposal, report
            clock.report(report._residual)

    if best is None or (math.isinf(best[0].objective) and not clock.expired):
        late = " before the time limit" if clock.expired else ""
        raise SolverError(
            f"No answer was found{late}: {reason}. Standardise X, lower C, or try another solver."
        )
    solution, report = best
    advice = "Allow more time" if clock.expired else "Standardise X, lower C, or loosen tol"
    warnings.warn(
        f"{'The time limit ran out' if clock.expired else 'No attempt passed the KKT check'}: the "
        f"best answer, from {solution.solver}, has a relative gap of {report.relative_gap:.2e} "
        f"and fails on {', '.join(report.failed)} at tol={tol:g}. {advice}.",
        AccuracyWarning,
        stacklevel=3,
    )
    return solution


def _by_backend(
    svm: SVM, name: str, forms: list[str], tol: float, clock: Clock, options: dict[str, Any]
) -> Iterator[Solution | str]:
    from svmopt.builders import backends, program, running  # loads cvxpy
    from svmopt.solvers import conditioned, hulls

    backend = backends.find(name)
    backends.require_cones(backend, program.cones_of(svm), svm.p)
    if clock.remaining < math.inf:
        running.require_time_limit(backend)
    if svm.kernel is not None:
        require_dense_fits(len(svm._live), f"With a kernel, {backend.name}")
    if svm.C == 0:
        yield Solution(svm, alpha=np.zeros(len(svm.y)), b=0.0)._from(backend.name)
    for k, proposal in enumerate(conditioned.proposals(svm, backend, forms, tol, clock, options)):
        yield proposal
        if k == 0 and svm._is_hard:
            hulls.refute_by_twins(svm)
            hulls.refute_by_hulls(svm, clock)
