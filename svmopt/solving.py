"""`solve`: choose the solvers for a problem, and run them until an answer passes `verify`."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, cast

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.data import inputs
from svmopt.data.dask import Chunked
from svmopt.data.gram import require_dense_fits
from svmopt.data.kernels import Polynomial
from svmopt.display.progress import progress
from svmopt.display.words import listing, shown
from svmopt.errors import AccuracyWarning, Message, Remedy
from svmopt.kkt.report import Report
from svmopt.problems.form import Form
from svmopt.problems.point import Point
from svmopt.problems.statement import Statement, require_statement
from svmopt.solvers import infeasibility, native
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import CACHE_BYTES, NATIVE
from svmopt.solvers.search import Search, polished, search_for
from svmopt.verification import is_problem

if TYPE_CHECKING:
    from svmopt.builders.primal import Primal

# Beyond this many entries in its matrix, cvxpy takes too long to be worth trying unasked.
_FALLBACK_ENTRIES = 2_000_000
_FALLBACK_ATTEMPTS = 8  # one round of units, in both forms
_ROUNDING = 1e-13  # a residual that no other solver would improve on


def solve(
    svm: Statement | Primal,
    solver: str | None = None,
    *,
    form: str | None = None,
    tol: float = 1e-6,
    start: Solution | None = None,
    time_limit: float | None = None,
    options: Mapping[str, object] | None = None,
) -> Solution:
    """Return a solution that passes ``verify(solution, tol=tol)``, or say plainly that none did.

    Parameters
    ----------
    svm : SVM or another statement, or a Primal
        A primal keeps its edits, and its variables keep their values. The native solver takes
        any convex edit of w and the intercepts. An edit of xi goes to a backend.
    solver : str, optional
        "native", or a cvxpy backend such as "clarabel", "osqp" or "ecos", in any case. A named
        solver is retried in other units, and is never swapped. By default the native solver goes
        first, and Clarabel follows if it misses. Beyond affine edits, Clarabel goes first where
        that is less work, as with few rows to a column.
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
    solution, warning = best_answer(
        svm, solver, form=form, tol=tol, start=start, time_limit=time_limit, options=options
    )
    if warning:
        warnings.warn(warning, AccuracyWarning, stacklevel=2)
    return solution


def best_answer(
    svm: Statement | Primal,
    solver: str | None = None,
    *,
    form: str | None = None,
    tol: float = 1e-6,
    start: Solution | None = None,
    time_limit: float | None = None,
    options: Mapping[str, object] | None = None,
    clock: Clock | None = None,
) -> tuple[Solution, str]:
    """Solve an SVM, and return the solution and the text of its accuracy warning ("" if none).

    The arguments are those of `solve`, which issues that warning instead. Warning filters belong to
    the whole process, so code that runs in threads cannot rely on them. A caller that wants the
    count of steps brings its own `clock`, in the place of `time_limit`.
    """
    primal = _as_primal(svm)
    statement = cast(Statement, svm) if primal is None else primal.svm
    affine = None if primal is None else primal.affine
    require_statement(statement, "solve")
    tol = inputs.as_positive(tol, "tol")
    seconds = as_seconds(time_limit)
    name = _solver_name(solver)
    options = _as_options(options)
    is_conic = primal is not None and primal.edits.is_conic
    programs = _programs(statement.kernel is None or is_conic, name, form)
    uses_cvxpy = name not in (None, NATIVE) or form is not None
    if uses_cvxpy:
        statement = statement.loaded("A cvxpy backend")
    standard_form = affine.constrain(statement.form) if affine else statement.form
    _check_costs(standard_form)
    if primal is not None and primal.edits.is_conic:
        _check_edited(primal.edits.conic_text, name, form, start, options)
    _check_start(statement, start, uses_cvxpy)

    with progress("solve") as advance:
        clock = clock or Clock(seconds, tol, advance)
        if primal is not None and primal.edits.is_conic:
            from svmopt.builders.edited import best_solution

            name = name or ("clarabel" if form else None)
            found = best_solution(primal, name, tol, clock, options)
            return found.answer, _warning(found.answer, found.report, clock.expired)

        search = search_for(standard_form, tol, clock)
        if name in (None, NATIVE):
            settings = native.Settings(tol, clock, _cache_bytes(options))
            if form is None:
                start_point = None if start is None else start.completed_point
                search.run(native.proposals(standard_form, start_point, settings), NATIVE)
            if name is None and (form is not None or _needs_fallback(search, statement)):
                attempts = _by_backend(standard_form, "clarabel", programs, search, {})
                attempts = islice(attempts, None if form else _FALLBACK_ATTEMPTS)
                search.run(native.refined(attempts, settings), "clarabel")
                _polish(search)
        else:
            attempts = _by_backend(standard_form, str(name), programs, search, options)
            search.run(attempts, str(name))
            _polish(search)

    best = search.result()
    if affine:
        solution = affine.answer(statement, best.answer, best.solver)
    else:
        solution = Solution.of(statement, best.answer, best.solver)
    return solution, _warning(solution, best.report, clock.expired)


def as_seconds(time_limit: float | None) -> float:
    """Return a time limit as a positive number, which is infinite if there is none."""
    if time_limit is None or inputs.as_number(time_limit, "time_limit") == math.inf:
        return math.inf
    return inputs.as_positive(time_limit, "time_limit")


def _as_primal(svm: object) -> Primal | None:
    """Return `svm` if it is a `Primal`, and None otherwise, without loading cvxpy."""
    return cast("Primal", svm) if is_problem(svm) and hasattr(svm, "subject_to") else None


def _solver_name(solver: object) -> str | None:
    """Check the `solver` argument, and return it in lower case."""
    if not isinstance(solver, str | None):
        raise TypeError(
            f'solver must be a name such as "native" or "clarabel", not {shown(solver)}.'
        )
    return None if solver is None else solver.lower()


def _as_options(options: object) -> dict[str, object]:
    """Check the `options` argument, and return a copy of it as a dict."""
    if not isinstance(options, Mapping | None):
        raise TypeError(f"options must be a dict, not {shown(options)}.")
    return dict(options or {})


def _needs_fallback(search: Search[Point], svm: Statement) -> bool:
    """Return whether to try Clarabel: the native solver missed, and the problem is small enough."""
    if isinstance(svm.X, Chunked):
        return False
    entries = svm.X.size if svm.kernel is None else len(svm.form.loss.weighted_rows) ** 2
    has_failed = search.best is None or search.best.report.residual > max(search.tol, _ROUNDING)
    return has_failed and entries <= _FALLBACK_ENTRIES and not search.clock.expired


def _by_backend(
    form: Form, name: str, programs: list[str], search: Search[Point], options: dict[str, object]
) -> Iterator[Point | str]:
    """Yield the (w, b, alpha) that the cvxpy solver `name` finds in each attempt, or why it failed.

    `programs` says which of "primal" and "dual" to give it, for the SVM problem `form`. `search`
    has the tolerance and the deadline.
    """
    from svmopt.builders import backends, running, scaled  # loads cvxpy

    clock = search.clock
    backend = backends.find(name)
    backends.require_cones(backend, form.loss.p)
    if clock.remaining < math.inf:
        running.require_time_limit(backend)
    if form.samples.kernel is not None:
        require_dense_fits(len(form.loss.weighted_rows), f"With a kernel, {name}")
    if native.has_zero_optimum(form):
        yield native.zero_point(form)
        return
    attempts = scaled.proposals(form, backend, programs, search.tol, clock, options)
    yield from islice(attempts, 1)
    # The first attempt failed. Before retrying, see whether the classes can be separated at all.
    if form.is_hard_margin and not clock.expired:
        infeasibility.refute_by_duplicates(form)
        infeasibility.refute_by_hulls(form, clock)
    yield from attempts


def _polish(search: Search[Point]) -> None:
    """If the best answer in `search` misses the tolerance, try to improve on it.

    The KKT equations are solved on its active set, and `search` keeps the result if it is better.
    """
    best = search.best
    if best is not None and not search.is_done and not search.clock.expired:
        search.run(polished(best.answer, best.report), best.solver)


def _warning(solution: Solution, report: Report, is_late: bool) -> str:
    """Return the text of the AccuracyWarning for a solution, or "" if its report passed.

    `is_late` says whether the time limit ran out.
    """
    if report:
        return ""
    is_polynomial = isinstance(solution.svm.kernel, Polynomial)
    if is_polynomial and report.kernel_rounding > report.tol:
        return (
            "The rounding of the kernel's values decides this answer: about "
            f"{report.kernel_rounding:.1e} of the objective rests on it. Standardise X, or "
            "lower C or the degree."
        )
    # A backend solves the nearest semidefinite matrix, and so can miss by the rounding too.
    is_rounded = report.kernel_rounding > min(report.tol, report.residual**2)
    if is_rounded and not is_late and not is_polynomial:
        return (
            "The rounding of the kernel matrix decides this answer: about "
            f"{math.sqrt(report.kernel_rounding):.1e} of the objective rests on it. Compute "
            "the matrix in float64 and keep all its digits, or pass the features and a kernel."
        )

    event = "The time limit ran out" if is_late else "No attempt passed the KKT check"
    gap = max(report.relative_gap, report.w_gap)
    cause = (
        f"{event}: the best answer, from {solution.solver}, has a relative gap of {gap:.2e} and "
        f"fails on {', '.join(report.failed)} at tol={report.tol:g}."
    )
    if is_late:
        return Message(cause, Remedy.MORE_TIME)
    if solution.edit.is_conic and "primal_feasibility" in report.failed:
        return f"{cause} Check that the edits can be met."
    if solution.edit.is_conic:
        return f"{cause} It is not confirmed, and may be right: see verify."
    direction = "raise" if report.w_gap > report.relative_gap else "lower"
    return f"{cause} Standardise X, {direction} C, or loosen tol."


def _check_edited(
    edit: str, solver: str | None, form: str | None, start: object, options: dict[str, object]
) -> None:
    """Raise ValueError for an argument that a primal with more than affine edits cannot take.

    `edit` is the description of that change, for the message.
    """
    if form == "dual":
        raise ValueError(f"With {edit}, solve works on the primal. Leave out form.")
    if start is not None:
        raise ValueError(f"With {edit}, solve cannot use start. Leave it out.")
    if solver == NATIVE and options:
        raise ValueError(f"With {edit}, the native solver has no options. Leave them out.")


def _programs(has_primal: bool, solver: str | None, form: str | None) -> list[str]:
    """Check the `form` argument, and return which of "primal" and "dual" a backend may be given.

    `has_primal` is false for a kernel SVM with no edit, which is always solved by its dual.
    """
    if form is None:
        return ["primal", "dual"] if has_primal else ["dual"]
    if not isinstance(form, str) or form not in ("primal", "dual"):
        raise ValueError(f'form must be "primal", "dual" or None, not {shown(form)}.')
    if solver == NATIVE:
        raise ValueError("The native solver works on both forms at once. Leave out form.")
    if form == "primal" and not has_primal:
        raise ValueError(
            'With a kernel, solve works on the dual. Use form="dual", or build_primal(svm).solve().'
        )
    return [form]


def _check_costs(form: Form) -> None:
    """Raise ValueError if C times the sample weights underflows on every row of a class."""
    loss = form.loss
    if not loss.C or loss.costs.min() >= sys.float_info.min:
        return
    for sign in np.unique(form.y[loss.weighted_rows]):
        if loss.costs[form.y == sign].max() < sys.float_info.min:
            raise ValueError(
                f"C={loss.C:g} times the weights underflows on a whole class, which leaves nothing "
                "to solve. Use a larger C, or larger weights."
            )


def _check_start(svm: Statement, start: Solution | None, uses_cvxpy: bool) -> None:
    """Raise if the warm start is not a `Solution` on an X of the same shape, or if `uses_cvxpy`.

    cvxpy backends cannot use a warm start. A `start` of None always passes.
    """
    if start is None:
        return
    if not isinstance(start, Solution):
        raise TypeError(f"start must be a Solution, not {type(start).__name__}.")
    if uses_cvxpy:
        raise ValueError(
            'cvxpy backends cannot use start. Leave it out, or use solver="native" with no form.'
        )
    if start.edit.expansion:
        raise ValueError(
            "start solves an edited problem with a kernel, whose alpha does not give its w. "
            "Leave it out."
        )
    if start.svm.X.shape != svm.X.shape:
        raise ValueError(
            f"start solves a problem whose X has shape {start.svm.X.shape}, and this one has "
            f"{svm.X.shape}. Start from a solution on the same rows and columns."
        )


def _cache_bytes(options: dict[str, object]) -> int:
    """Check the native solver's options, and return its ``cache_size`` in bytes."""
    unknown = options.keys() - {"cache_size"}
    if unknown:
        raise ValueError(
            f"The native solver has no option {listing(sorted(unknown))}. It takes "
            "cache_size, in MiB. To pass a backend's options, name that backend as the solver."
        )
    size = inputs.as_positive(options.get("cache_size", CACHE_BYTES / 2**20), "cache_size")
    return int(min(2**20 * size, 2**60))
