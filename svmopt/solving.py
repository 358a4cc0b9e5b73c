"""`solve`: collect proposals until one passes `verify`."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.data import inputs
from svmopt.data.dask import Chunked
from svmopt.data.gram import require_dense_fits
from svmopt.display.progress import progress
from svmopt.display.words import listing, shown
from svmopt.errors import AccuracyWarning
from svmopt.problems.form import Form
from svmopt.problems.statement import Statement, require_statement
from svmopt.solvers import infeasibility
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import NATIVE
from svmopt.solvers.search import CACHE_BYTES, Search, is_idle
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
    is_conic = primal is not None and primal.edits.is_conic
    if primal is not None and is_conic:
        name = _conic_solver(primal.edits.conic_text, name, form)
    _check_start(svm, start, name not in (None, NATIVE) or form is not None)

    with progress("solve") as advance:
        search = Search(svm, tol, clock or Clock(seconds, tol, advance))
        if primal is not None and is_conic:
            search.weigh(_as_edited(search, primal, str(name), options))
        elif name not in (None, NATIVE):
            search.weigh(_by_backend(search, str(name), forms, options))
        else:
            cache_bytes = _cache_bytes(options)
            if form is None:
                search.weigh(search.natively(start, cache_bytes))
            if name is None and (form is not None or _deserves_fallback(search)):
                most = None if form else _FALLBACK_ATTEMPTS
                attempts = islice(_by_backend(search, "clarabel", forms, {}), most)
                search.weigh(search.finished(attempts, cache_bytes))
    solution, miss = search.outcome()
    return affine.answer(stated, solution) if affine else solution, miss


def as_seconds(time_limit: float | None) -> float:
    """Return a time limit as a positive number, which is infinite if there is none."""
    if time_limit is None or inputs.as_number(time_limit, "time_limit") == math.inf:
        return math.inf
    return inputs.as_positive(time_limit, "time_limit")


def _deserves_fallback(search: Search) -> bool:
    """Return whether the best proposal failed by more than rounding, and cvxpy can try."""
    svm = search.svm
    if isinstance(svm.X, Chunked):
        return False
    entries = svm.X.size if svm.kernel is None else len(svm.form.loss.weighted_rows) ** 2
    has_failed = search.best is None or search.best[1].residual > max(search.tol, _ROUNDING)
    return has_failed and entries <= _FALLBACK_ENTRIES and not search.clock.expired


def _by_backend(
    search: Search, name: str, forms: list[str], options: dict[str, Any]
) -> Iterator[Solution | str]:
    """Yield a cvxpy backend's proposals."""
    from svmopt.builders import backends, running, scaled  # loads cvxpy

    svm, clock, backend = search.svm, search.clock, backends.find(name)
    backends.require_cones(backend, svm.form.loss.p)
    if clock.remaining < math.inf:
        running.require_time_limit(backend)
    if svm.kernel is not None:
        require_dense_fits(len(svm.form.loss.weighted_rows), f"With a kernel, {name}")
    if is_idle(svm.form):
        yield search.at_zero(name)
        return
    attempts = scaled.proposals(svm, backend, forms, search.tol, clock, options)
    yield from islice(attempts, 1)
    if svm.form.is_hard_margin and not clock.expired:
        infeasibility.refute_by_twins(svm.form)
        infeasibility.refute_by_hulls(svm.form, clock)
    yield from attempts
    if not clock.expired:
        yield from search.polished()


def _as_edited(
    search: Search, primal: Primal, name: str, options: dict[str, Any]
) -> Iterator[Solution | str]:
    """Return a backend's proposals for a primal that the standard form cannot state."""
    from svmopt.builders import backends, edited, running

    backend = backends.find(name)
    search.suspects = "that the edits can be met and are bounded"
    if search.clock.remaining < math.inf:
        running.require_time_limit(backend)
    return edited.proposals(primal, backend, search.tol, search.clock, options)


def _conic_solver(edit: str, solver: str | None, form: str | None) -> str:
    if solver == NATIVE:
        raise ValueError(
            f"The native solver takes affine constraints on w and b, and not {edit}. "
            "Leave out solver, or name a cvxpy backend."
        )
    if form == "dual":
        raise ValueError(f"With {edit}, solve works on the primal. Leave out form.")
    return solver or "clarabel"


def _forms(svm: Statement, solver: str | None, form: str | None) -> list[str]:
    if form is None:
        return ["primal", "dual"] if svm.kernel is None else ["dual"]
    if not isinstance(form, str) or form not in ("primal", "dual"):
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
    for sign in np.unique(form.y[loss.weighted_rows]):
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
    size = inputs.as_positive(options.get("cache_size", CACHE_BYTES / 2**20), "cache_size")
    return int(min(2**20 * size, 2**60))
