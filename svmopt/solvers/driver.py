"""`solve`: collect proposals until one passes `verify`."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from svmopt.builders.verification import is_problem
from svmopt.data import inputs
from svmopt.data.chunks import Chunked
from svmopt.data.gram import require_dense_fits
from svmopt.display.progress import progress
from svmopt.display.words import listing, shown
from svmopt.errors import AccuracyWarning, Message, Remedy, SolverError
from svmopt.kkt.conditions import verdict
from svmopt.kkt.constant import exactly_constant
from svmopt.kkt.report import Report
from svmopt.models.solution import Solution
from svmopt.problems.form import Form
from svmopt.problems.plane import Plane
from svmopt.problems.statement import Statement, require_statement
from svmopt.solvers import farkas, hulls, native
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import NATIVE
from svmopt.solvers.passes import linear as passes

if TYPE_CHECKING:
    from svmopt.builders.primal import Primal

_CACHE_MEBIBYTES = 1024
# Beyond this many entries in its matrix, cvxpy takes too long to be worth trying unasked.
_FALLBACK_ENTRIES = 2_000_000
_FALLBACK_ATTEMPTS = 8  # one round of units, in both forms
_ROUNDING = 1e-13  # a residual that no other solver would improve on
_HOPELESS = 0.5  # near 1 the relative gap tells answers apart no more, and the objective does


def solve(
    svm: Statement | Primal,
    solver: str | None = None,
    *,
    form: str | None = None,
    tol: float = 1e-6,
    start: Solution | None = None,
    time_limit: float | None = None,
    options: Mapping[str, Any] | None = None,
) -> Solution:
    """Return a solution that passes ``verify(solution, tol=tol)``, or say plainly that none did.

    Parameters
    ----------
    svm : SVM or another statement, or a Primal
        A primal keeps its edits, and its variables keep their values. One that is edited beyond
        affine constraints on w and b goes to a cvxpy backend as it is, by default Clarabel.
    solver : str, optional
        "native", or a cvxpy backend such as "clarabel", "osqp" or "ecos", in any case. A named
        solver is retried in other units, and is never swapped. By default the native solver goes
        first, and Clarabel follows if it misses.
    form : "primal" or "dual", optional
        The program that a cvxpy backend is given; by default either. It selects Clarabel if no
        solver is named.
    tol : float
        The bound on the relative gap and on each KKT residual.
    start : Solution, optional
        A solution on the same rows, such as at another C, for the native solver to start from.
    time_limit : float, optional
        Seconds, after which the best answer so far is checked and returned.
    options : dict, optional
        For the native solver and the default, ``cache_size``: the MiB to hold of the kernel matrix,
        or of the rows of Dask data (1024). For a cvxpy backend, its own options.

    Warns
    -----
    AccuracyWarning
        If the answer is the best one found and misses `tol`.

    Raises
    ------
    NotSeparableError
        If a hard margin is asked for and the classes overlap.
    InfeasibleError
        If affine constraints on w and b cannot be met.
    SolverError
        If there is no answer at all.

    Examples
    --------
    >>> from svmopt import SVM
    >>> solution = solve(SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=10))
    >>> solution.alpha.round(12), round(solution.b, 12)
    (array([0.25, 0.  , 0.25]), -2.0)
    """
    solution, miss = best_answer(
        svm, solver, form=form, tol=tol, start=start, time_limit=time_limit, options=options
    )
    if miss:
        warnings.warn(miss, AccuracyWarning, stacklevel=2)
    return solution


def best_answer(
    svm: Any,
    solver: str | None = None,
    *,
    form: str | None = None,
    tol: float = 1e-6,
    start: Solution | None = None,
    time_limit: float | None = None,
    options: Mapping[str, Any] | None = None,
    clock: Clock | None = None,
) -> tuple[Solution, str]:
    """Return what `solve` does, and the text of its warning, which is empty if there is none.

    Warning filters belong to the whole process, so code that runs in threads cannot rely on them.
    A caller that wants the count of steps brings its own `clock`, in the place of `time_limit`.
    """
    primal = svm if is_problem(svm) and hasattr(svm, "subject_to") else None
    stated, affine = (svm, None) if primal is None else (primal.svm, primal.affine)
    require_statement(stated, "solve")
    svm = affine.constrain(stated) if affine else stated
    tol, seconds = inputs.as_positive(tol, "tol"), as_seconds(time_limit)
    if not isinstance(solver, str | None):
        raise TypeError(
            f'solver must be a name such as "native" or "clarabel", not {shown(solver)}.'
        )
    if not isinstance(options, Mapping | None):
        raise TypeError(f"options must be a dict, not {shown(options)}.")
    name, options = None if solver is None else solver.lower(), dict(options or {})
    forms = _forms(svm, name, form)
    if name not in (None, NATIVE) or form is not None:
        svm = svm.loaded("A cvxpy backend")
    _check_costs(svm.form)
    if unstated := primal is not None and primal.unstated:
        name = _conic_solver(unstated, name, form)
    _check_start(svm, start, name not in (None, NATIVE) or form is not None)

    with progress("solve") as advance:
        search = _Search(svm, tol, clock or Clock(seconds, tol, advance))
        if svm.form.added:
            farkas.refute_constraints(svm.form, search.clock)
        if unstated:
            search.weigh(search.as_edited(primal, str(name), options))
        elif name not in (None, NATIVE):
            search.weigh(search.by_backend(str(name), forms, options))
        else:
            cache_bytes = _cache_bytes(options)
            if form is None:
                search.weigh(search.natively(start, cache_bytes))
            if name is None and (form is not None or search.deserves_fallback()):
                most = None if form else _FALLBACK_ATTEMPTS
                attempts = islice(search.by_backend("clarabel", forms, {}), most)
                search.weigh(search.finished(attempts, cache_bytes))
    solution, miss = search.outcome()
    return affine.answer(stated, solution) if affine else solution, miss


def as_seconds(time_limit: float | None) -> float:
    """Return a time limit as a positive number, which is infinite if there is none."""
    if time_limit is None or time_limit == math.inf:
        return math.inf
    return inputs.as_positive(time_limit, "time_limit")


class _Search:
    """The sources of proposals for one problem, and the best proposal so far."""

    def __init__(self, svm: Any, tol: float, clock: Clock) -> None:
        self.svm, self.tol, self.clock = svm, tol, clock
        self.best: tuple[Solution, Report] | None = None
        self.suspects = "any options"
        self.reason = (
            "no hyperplane that was found separates the classes, nor is there a witness"
            if svm.form.is_hard_margin
            else "the objective overflowed"
        )

    def weigh(self, proposals: Iterable[Solution | str]) -> None:
        """Check proposals until one passes. Text is the reason why an attempt made none."""
        for proposal in proposals:
            if isinstance(proposal, str):
                self.reason = proposal
                continue
            report = verdict(proposal, self.tol)
            proposal, report = exactly_constant(proposal, report) or (proposal, report)
            if self.best is None or _rank(report) <= _rank(self.best[1]):
                self.best = proposal, report
                self.clock.report(report.residual)
            if report.residual <= self.tol:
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
        # A backend solves the nearest semidefinite matrix, and so can miss by the rounding too.
        if report.kernel_rounding > min(self.tol, report.residual**2) and not is_late:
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
        if solution.unstated:
            return solution, f"{cause} It is not confirmed, and may be right: see verify."
        move = "raise" if report.w_gap > report.relative_gap else "lower"
        return solution, f"{cause} Standardise X, {move} C, or loosen tol."

    def deserves_fallback(self) -> bool:
        """Whether the best proposal failed, by more than rounding, on a problem fit for cvxpy."""
        if isinstance((svm := self.svm).X, Chunked):
            return False
        entries = svm.X.size if svm.kernel is None else len(svm.form.loss.live) ** 2
        has_failed = self.best is None or self.best[1].residual > max(self.tol, _ROUNDING)
        return has_failed and entries <= _FALLBACK_ENTRIES and not self.clock.expired

    def natively(self, start: Solution | None, cache_bytes: int) -> Iterator[Solution | str]:
        """Yield the native solver's proposals."""
        if _is_idle(self.svm.form):
            yield self._at_zero(NATIVE)
            return
        self.clock.announce("starting")
        if isinstance(self.svm.X, Chunked):
            room = passes.room_for(self.svm, cache_bytes)
            yield from passes.proposals(self.svm, start, self.tol, self.clock, room, self._held)
            return
        if self.svm.form.is_hard_margin:
            hulls.refute_by_twins(self.svm.form)
        try:
            yield from native.proposals(self.svm, start, self.tol, self.clock, cache_bytes)
        except FloatingPointError as error:
            yield str(error)

    def by_backend(
        self, name: str, forms: list[str], options: dict[str, Any]
    ) -> Iterator[Solution | str]:
        """Yield a cvxpy backend's proposals."""
        from svmopt.builders import backends, running  # loads cvxpy
        from svmopt.solvers import conic as conditioned

        svm, clock, backend = self.svm, self.clock, backends.find(name)
        backends.require_cones(backend, svm.form.loss.p)
        if clock.remaining < math.inf:
            running.require_time_limit(backend)
        if svm.kernel is not None:
            require_dense_fits(len(svm.form.loss.live), f"With a kernel, {name}")
        if _is_idle(svm.form):
            yield self._at_zero(name)
            return
        attempts = conditioned.proposals(svm, backend, forms, self.tol, clock, options)
        yield from islice(attempts, 1)
        if svm.form.is_hard_margin and not clock.expired:
            hulls.refute_by_twins(svm.form)
            hulls.refute_by_hulls(svm.form, clock)
        yield from attempts

    def as_edited(
        self, primal: Any, name: str, options: dict[str, Any]
    ) -> Iterator[Solution | str]:
        """Yield a backend's proposals for a primal that the standard form cannot state."""
        from svmopt.builders import backends, running
        from svmopt.solvers import edited

        backend, self.suspects = backends.find(name), "that the edits can be met and are bounded"
        if self.clock.remaining < math.inf:
            running.require_time_limit(backend)
        return edited.proposals(primal, backend, self.tol, self.clock, options)

    def finished(
        self, proposals: Iterable[Solution | str], cache_bytes: int
    ) -> Iterator[Solution | str]:
        """Yield each proposal after the native solver's exact finish, and then as it came."""
        for proposal in proposals:
            if isinstance(proposal, Solution) and math.isfinite(proposal.objective):
                for exact in islice(self.natively(proposal, cache_bytes), 1):
                    yield exact.found_by(proposal.solver) if isinstance(exact, Solution) else exact
            yield proposal

    def _held(self, form: Form) -> Solution:
        """Return the best answer to a form that stands in for Dask data."""
        svm, clock = self.svm.with_attributes(form=form, X=form.samples.X), self.clock.part()
        solution, _ = best_answer(svm, NATIVE, tol=min(self.tol, passes.EXACT), clock=clock)
        self.clock.steps += clock.steps
        return solution

    def _at_zero(self, name: str) -> Solution:
        """Return the solution at C = 0, where alpha can only be 0 and solvers only add noise."""
        form = self.svm.form
        plane = Plane(form, form.combine(alpha := np.zeros(len(form))), np.zeros(len(form.q)))
        return Solution.of(self.svm, plane, alpha, name)


def _is_idle(form: Form) -> bool:
    """Return whether C is 0, and no constraint holds w and b away from 0."""
    return form.loss.C == 0 and not np.any(form.h[form.loss.hard] > 0)


def _conic_solver(edit: str, solver: str | None, form: str | None) -> str:
    if solver == NATIVE:
        raise ValueError(
            f"The native solver takes affine constraints on w and b, and not {edit}. "
            "Leave out solver, or name a cvxpy backend."
        )
    if form == "dual":
        raise ValueError(f"With {edit}, solve works on the primal. Leave out form.")
    return solver or "clarabel"


def _rank(report: Report) -> tuple[float, float]:
    """Order proposals, the best first."""
    return min(report.residual, _HOPELESS), report.primal_objective


def _forms(svm: Statement, solver: str | None, form: str | None) -> list[str]:
    if form is None:
        return ["primal", "dual"] if svm.kernel is None else ["dual"]
    if form not in ("primal", "dual"):
        raise ValueError(f'form must be "primal", "dual" or None, not {shown(form)}.')
    if solver == NATIVE:
        raise ValueError("The native solver works on both forms at once. Leave out form.")
    if form == "primal" and svm.kernel is not None:
        raise ValueError('With a kernel there is no primal to build. Use form="dual" (build_dual).')
    return [form]


def _check_costs(form: Form) -> None:
    loss = form.loss
    if not loss.C or loss.costs.min() >= sys.float_info.min:
        return
    for sign in np.unique(form.y[loss.live]):
        if loss.costs[form.y == sign].max() < sys.float_info.min:
            raise ValueError(
                f"C={loss.C:g} times the weights underflows on a whole class, which leaves nothing "
                "to solve. Use a larger C, or larger weights."
            )


def _check_start(svm: Statement, start: Solution | None, uses_cvxpy: bool) -> None:
    if start is None:
        return
    if not isinstance(start, Solution):
        raise TypeError(f"start must be a Solution, not {type(start).__name__}.")
    if uses_cvxpy:
        raise ValueError(
            'cvxpy backends cannot use start. Leave it out, or use solver="native" with no form.'
        )
    if start.svm.X.shape != svm.X.shape:
        raise ValueError(
            f"start solves a problem whose X has shape {start.svm.X.shape}, and this one has "
            f"{svm.X.shape}. Start from a solution on the same rows and columns."
        )


def _cache_bytes(options: dict[str, Any]) -> int:
    if unknown := options.keys() - {"cache_size"}:
        raise ValueError(
            f"The native solver has no option {listing(sorted(unknown))}. It takes "
            "cache_size, in MiB. To pass a backend's options, name that backend as the solver."
        )
    size = inputs.as_positive(options.get("cache_size", _CACHE_MEBIBYTES), "cache_size")
    return int(min(2**20 * size, 2**60))
