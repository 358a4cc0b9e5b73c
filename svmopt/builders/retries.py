"""A solve with no solver named: one attempt after another, until the check accepts a result."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from svmopt.answers.edit import Checkable
from svmopt.builders import backends
from svmopt.builders.backends import Options
from svmopt.builders.running import retried
from svmopt.data.arrays import dense
from svmopt.duality import internals
from svmopt.duality.check import Candidate, improved
from svmopt.duality.internals import Result, SolverStats
from svmopt.duality.reference import status_without_optimum
from svmopt.duality.runs import Run, Runnable
from svmopt.duality.snapshot import Snapshot
from svmopt.errors import SolverError
from svmopt.kkt.confirmation import confirm
from svmopt.pickling import State
from svmopt.solvers.clock import Clock

#: The tolerance at which a result is checked, which is the default of `verify`.
TOL = 1e-6
#: If no attempt passes, one is still returned as inaccurate if it is about as good as Clarabel's
#: own "almost solved".
TOLERABLE = 5e-5
# Options with which cvxpy chooses the solver itself.
_CHOOSE_A_SOLVER = ("solver_path", "method", "requires_grad", "nlp", "gp", "qcp")
# Options that mean the same to every solver. Any other is Clarabel's, and binds the solve to it.
_GENERAL = {"verbose", "solver_verbose", "warm_start", "time_limit", "bibtex"}
_GENERAL |= {"enforce_dpp", "ignore_dpp", "canon_backend", *_CHOOSE_A_SOLVER}
# The arguments that cvxpy's solve takes by position, after the solver.
_POSITIONAL = ["warm_start", "verbose", "bibtex", "gp", "qcp", "requires_grad", "enforce_dpp"]
_POSITIONAL += ["ignore_dpp", "canon_backend", "nlp"]
_INACCURATE = "Solution may be inaccurate"  # cvxpy's words, which users filter by


class NoOptimumError(SolverError, cp.SolverError):
    """Raised when ``problem.solve()``, with no solver named, finds no result that is optimal."""


class Attempt(NamedTuple):
    """One run of a solver, with the least tolerance at which it passes the optimality check.

    `is_usable` says whether it may be returned as inaccurate if no run passes.
    """

    run: Run
    error: float  # the least tolerance at which it passes
    is_usable: bool = True  # whether it may be returned as inaccurate, if no attempt passes

    def improves_on(self, earlier: Attempt) -> bool:
        """Return whether this attempt passes the check, or has under half the error of another.

        A poor dual bound gives every attempt the same error but for noise, however good it is.
        """
        return self.error <= TOL or self.error < earlier.error / 2


class Retried(Runnable):
    """A cvxpy problem whose solve retries until the result is optimal, unless a solver is named.

    Results are checked by feasibility and the conic duality gap. A subclass may replace that check,
    `_judged`, and the fallback solver, `_by_another_method`.
    """

    def __init__(
        self, objective: cp.Minimize | cp.Maximize, constraints: list[cp.Constraint]
    ) -> None:
        super().__init__(objective, constraints)
        self._snapshot: tuple[list[bytes], Snapshot] | None = None

    @property
    def snapshot(self) -> Snapshot:
        """An immutable copy of this cvxpy problem, at the present values of its parameters."""
        values = [bits_of(parameter) for parameter in self.parameters()]
        cached = self._snapshot
        if cached is None or cached[0] != values:
            cached = values, Snapshot.of(self.objective, self.constraints)
            self._snapshot = cached
        return cached[1]

    def solve(self, solver: str | None = None, *args: Any, **options: Any) -> float:
        """Solve as cvxpy does, but by default with ``warm_start=False``.

        A named solver runs once, and its status is its own. With no solver named, the result is
        checked. If Clarabel's fails, other settings follow, and another method unless the options
        include Clarabel's own. The status is then "infeasible" or "unbounded" only with a checked
        certificate of that.

        Raises
        ------
        SolverError
            If no solver was named and no attempt gave the optimum. It is cvxpy's error too.
        """
        # A warm start would keep the options and the scaling of the last solve.
        options = {"warm_start": False} | dict(zip(_POSITIONAL, args, strict=False)) | options
        if solver is None and not any(map(options.get, _CHOOSE_A_SOLVER)):
            return self._solve_with_retries(options)
        if solver is not None:
            options["solver"] = solver
        return super().solve(**options)

    def _solve_with_retries(self, options: Options) -> float:
        """Try solvers until the check passes, store the best result, and return its objective.

        Warns if the best result is only nearly right, and raises NoOptimumError if none is.
        """
        try:
            best = self._best_attempt(options)
        except NoOptimumError:
            self._clear()
            raise

        result = best.run.result
        if best.error > TOL:
            result.status = cp.OPTIMAL_INACCURATE
        if not best.run.has_point:
            is_above = (result.status == cp.INFEASIBLE) == isinstance(self.objective, cp.Minimize)
            result.opt_val = math.inf if is_above else -math.inf
        self.unpack(result)
        internals.amend(self, solver_stats=best.run.stats)
        if self.status in cp.settings.INACCURATE:
            warnings.warn(f"{_INACCURATE}. {self._advice()}", stacklevel=4)
        return self.value

    def _best_attempt(self, options: Options) -> Attempt:
        """Try solvers until the check passes, and return the best attempt, without storing it.

        Raises NoOptimumError if none is even nearly right.
        """
        best = None
        reason = ""
        for attempt in self._attempts(options):
            if isinstance(attempt, str):
                reason = f" ({attempt})"
            elif attempt.is_usable and (best is None or attempt.improves_on(best)):
                best = attempt
            if best is not None and best.error <= TOL:
                break
        if best is None:
            raise NoOptimumError(
                f"No setting of Clarabel gave the optimum{reason}. {self._advice()}"
            )
        return best

    def _attempts(self, options: Options) -> Iterator[Attempt | str]:
        """Solve with each of Clarabel's settings and a fallback method, under the user's `options`.

        Yields each run with its error in the optimality check, or the reason why a solve failed.
        """

        def settings() -> Iterator[tuple[Runnable, Options]]:
            """Yield this problem with each of Clarabel's settings in turn."""
            for retry in backends.RETRIES:
                yield self, retry | options
                internals.forget_solver(self)

        clock = Clock(options.get("time_limit", math.inf), TOL)
        if options.keys() <= {"warm_start", "time_limit"} and not options["warm_start"]:
            for attempt in self._first_attempts(clock):
                if attempt.error > TOL and clock.expired:  # it stopped where the user asked it to
                    attempt.run.result.status = cp.USER_LIMIT
                    attempt = Attempt(attempt.run, 0.0)
                yield attempt
        clarabel = backends.find("clarabel")
        may_switch = options.keys() <= _GENERAL
        runs = retried(settings(), clarabel, clock, self._by_another_method, may_switch=may_switch)
        for run in runs:
            if isinstance(run, str):
                yield run
            elif not run.has_point:  # its status has a certificate
                yield Attempt(run, 0.0)
            elif options.keys() & backends.STOPPING_RULES.get(run.result.status, set()):
                yield Attempt(run, 0.0)  # it stopped where the user asked it to
            else:
                run.result.status = cp.OPTIMAL
                yield self._judged(run, clock.remaining)

    def _first_attempts(self, clock: Clock) -> Iterator[Attempt]:
        """Yield any quicker attempts, which go first if the user set no option of cvxpy's."""
        return iter(())

    def _judged(self, run: Run, seconds: float) -> Attempt:
        """Return a solver's run with the larger of its relative duality gap and infeasibility.

        The search for a dual bound takes at most `seconds`.
        """
        return judged_in_conic_form(run, Candidate(self.snapshot, run.result.primal_vars), seconds)

    def _by_another_method(self, latest: Run | None, seconds: float) -> Run | None:
        """Return a run of the rescaled problem, or a certified infeasible or unbounded status.

        The values of the `latest` run set the scaling. Returns None if neither is found within
        `seconds`.
        """
        return in_other_units(self.snapshot, latest, seconds)

    def __setstate__(self, state: State) -> None:
        # Of a pickled conic dual only the problem is kept, and none of its solver's state.
        Retried.__init__(self, state["_objective"], state["_constraints"])

    def _clear(self) -> None:
        """Leave the problem with no status and no values."""
        internals.clear(self)

    def _advice(self) -> str:
        """Return what to try after a solve that failed or is inaccurate."""
        return "Name another solver, or rescale the problem. verify(problem) shows what fails."


def snapshot_of(problem: cp.Problem) -> Snapshot:
    """Return an immutable copy of a cvxpy problem, at the present values of its parameters.

    A problem from `build_primal` or `build_dual` returns its cached copy.
    """
    if isinstance(problem, Retried):
        return problem.snapshot
    return Snapshot.of(problem.objective, problem.constraints)


def judged_in_conic_form(run: Run, candidate: Checkable, seconds: float) -> Attempt:
    """Return a solver's run with its largest residual in the check of feasibility and duality gap.

    `candidate` holds the run's values, and the check takes at most `seconds`. A result that fails
    may still be right, as at an optimum of 0, where a relative gap has no meaning. So it is marked
    usable if it is nearly feasible beside an objective of size 1.
    """
    clock = Clock(seconds, TOL)
    report = confirm(candidate.evidence(seconds=clock.remaining), TOL)
    violation = report.primal_feasibility
    if violation > TOLERABLE:
        violation = candidate.evidence(1.0, clock.remaining).violation
    return Attempt(run, report.residual, is_usable=violation <= TOLERABLE)


def in_other_units(snapshot: Snapshot, latest: Run | None, seconds: float) -> Run | None:
    """Return a run with a certified infeasible or unbounded status, or else with the optimum.

    Clarabel solves the problem `snapshot`, rescaled by the values of the `latest` run. Returns None
    if neither is found within `seconds`.
    """
    deadline = time.monotonic() + seconds
    status = status_without_optimum(snapshot, deadline)
    if status:
        return without_optimum(status, cp.CLARABEL)
    result = improved(snapshot, None if latest is None else latest.result.primal_vars, deadline)
    return None if result is None else run_of(result, cp.CLARABEL)


def without_optimum(status: str, solver: str) -> Run:
    """Return a run of the named solver that ended as "infeasible" or "unbounded"."""
    return run_of(internals.failure_solution(status), solver)


def run_of(result: Result, solver: str) -> Run:
    """Wrap a result that did not come from a cvxpy solve as a `Run` of the named solver."""
    return Run(result, SolverStats.from_dict(result.attr, solver))


def bits_of(leaf: cp.Variable | cp.Parameter) -> bytes:
    """Return the bytes of a variable's or parameter's value, by which to detect a change."""
    return np.asarray(dense(internals.value_of(leaf)), complex).tobytes()
