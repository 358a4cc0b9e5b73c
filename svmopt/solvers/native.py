"""The native solver: it presolves a form, and chooses the methods that suit it.

| Problem                   | Method                                               |
| ------------------------- | ---------------------------------------------------- |
| Dask data                 | `dask`, which solves small forms in memory           |
| L1 or elastic-net penalty | `elastic_net`                                        |
| linear kernel             | `newton`, after `coordinate_ascent` on large data    |
| any other kernel          | `smo`, after `monomials` if it is a stiff polynomial |
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from svmopt import _core
from svmopt._core.threads import with_serial_blas
from svmopt.data.dask import Chunked
from svmopt.problems.form import Form
from svmopt.problems.penalty import SquaredNorm
from svmopt.problems.point import Point
from svmopt.solvers import elastic_net
from svmopt.solvers.clock import Clock
from svmopt.solvers.dask import rounds
from svmopt.solvers.infeasibility import refute_by_duplicates
from svmopt.solvers.monomials import on_monomials
from svmopt.solvers.newton import linear
from svmopt.solvers.postsolve import assemble
from svmopt.solvers.presolve import Presolved
from svmopt.solvers.search import search_for
from svmopt.solvers.smo import kernelised

NATIVE = "native"
CACHE_BYTES = 2**30
# How many scalings of the margins to try. Together they span the digits of a double.
_MOST_SCALINGS = 5


@dataclass(frozen=True)
class Settings:
    """The native solver's tolerance, its deadline and progress bar, and its memory budget.

    `cache_bytes` limits what is held of a kernel matrix, or of the rows of Dask data.
    """

    tol: float
    clock: Clock
    cache_bytes: int = CACHE_BYTES


def is_native(solver: object) -> bool:
    """Return whether this `solver` argument of `solve` runs the native solver first."""
    return solver is None or str(solver).lower() == NATIVE


def best_point(form: Form, settings: Settings) -> Point:
    """Solve the SVM problem `form` with the built-in solver, and return a point (w, b, alpha).

    It is the first that passes the KKT check, or else the best. Raises SolverError if there is no
    usable point, and InfeasibleError or NotSeparableError if the problem is shown to have none.
    """
    search = search_for(form, settings.tol, settings.clock)
    search.run(proposals(form, None, settings), NATIVE)
    return search.result().answer


def proposals(form: Form, start: Point | None, settings: Settings) -> Iterator[Point | str]:
    """Yield the built-in solver's points (w, b, alpha) for the SVM problem `form`, unchecked.

    Each is meant to be better than the last. `start` is a point of a similar problem to warm-start
    from. If the iterates overflow, the last item is a string that says so.
    """
    if has_zero_optimum(form):
        yield zero_point(form)
        return
    settings.clock.announce("starting")
    if isinstance(form.samples.X, Chunked):
        max_rows = rounds.row_budget(form, settings.cache_bytes)
        solve = partial(_solve_aggregated, settings=settings)
        yield from rounds.proposals(form, start, settings.tol, settings.clock, max_rows, solve)
        return
    if form.is_hard_margin:
        refute_by_duplicates(form)
    _core.warn_if_missing()

    # The methods use infinities on purpose, and the check catches any harm that they do.
    context = copy_context()
    context.run(np.seterr, all="ignore")
    # No generator here yields inside a `with` or a `finally`. Those would run when it is dropped,
    # and Python discards a Ctrl-C that arrives then.
    advance = partial(context.run, next, _proposals_in_memory(form, start, settings), None)
    try:
        yield from iter(partial(with_serial_blas, advance), None)
    except FloatingPointError as error:
        yield str(error)


def refined(answers: Iterable[Point | str], settings: Settings) -> Iterator[Point | str]:
    """Yield each of another solver's answers, after the built-in solver's refinement of it.

    An answer is a point (w, b, alpha), which serves as a warm start, or a string that explains a
    failure. Strings, and points with no finite objective, are passed on unrefined.
    """
    for answer in answers:
        if isinstance(answer, Point) and math.isfinite(answer.objective):
            yield from islice(proposals(answer.form, answer, settings), 1)
        yield answer


def has_zero_optimum(form: Form) -> bool:
    """Return whether w = 0 and b = 0 are optimal because C is 0 and they break no constraint."""
    return form.loss.C == 0 and not np.any(form.h[form.loss.hard] > 0)


def zero_point(form: Form) -> Point:
    """Return the point of `form` at which w, b and alpha are all 0."""
    alpha = np.zeros(len(form))
    return Point(form, form.combine(alpha), np.zeros(len(form.q)), alpha)


def _solve_aggregated(form: Form, settings: Settings) -> Point:
    """Return the optimal (w, b, alpha) of `form`, a small in-memory subproblem of Dask data.

    The solver's steps are added to the count in ``settings.clock``.
    """
    clock = settings.clock.part()
    point = best_point(form, Settings(min(settings.tol, rounds.TARGET_GAP), clock))
    settings.clock.steps += clock.steps
    return point


def _proposals_in_memory(form: Form, start: Point | None, settings: Settings) -> Iterator[Point]:
    """Yield ever better points (w, b, alpha) of an SVM with its samples in memory and C > 0.

    The penalty and the kernel decide the method. `start` is an optional warm start.
    """
    if form.penalty != SquaredNorm():
        yield from elastic_net.proposals(form, start, settings.tol, settings.clock)
        return

    linear_form = on_monomials(form, settings.cache_bytes)
    if linear_form is not None:
        found = next(_proposals_in_memory(linear_form, None, settings))
        start = assemble(form, found.alpha, found.b, None)
        yield start

    problem = Presolved(form)
    for _ in range(_MOST_SCALINGS):
        for point in _warm_then_cold(problem, start, settings, retry_cold=linear_form is None):
            start = point
            yield point
        if settings.clock.expired or start is None:
            return
        unit = problem.finer_unit(start)
        if not unit:
            return
        problem = Presolved(form, unit=unit)


def _warm_then_cold(
    problem: Presolved, start: Point | None, settings: Settings, *, retry_cold: bool
) -> Iterator[Point]:
    """Yield ever better points (w, b, alpha) of `problem`, solved from the warm `start`.

    If `retry_cold`, those of a second solve from a cold start follow. If there is no usable warm
    start, only the cold start is made.
    """
    tol = settings.tol
    clock = settings.clock
    warm_start = None if start is None else problem.warm_start(start)
    starts = [warm_start]
    if warm_start is not None and retry_cold:
        starts.append(None)
    for iterate in starts:
        try:
            if problem.kernel is None:
                yield from linear.proposals(problem, iterate, tol, clock)
            else:
                yield from kernelised.proposals(problem, iterate, tol, clock, settings.cache_bytes)
        except FloatingPointError:
            if iterate is None:
                raise
        if clock.expired:
            return
