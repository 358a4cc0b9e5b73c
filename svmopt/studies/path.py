"""One problem at many values of C, each solve starting from the last."""

import warnings
from collections.abc import Iterable
from functools import partial
from itertools import chain

import numpy as np

from svmopt._core.threads import parallel_map, slices
from svmopt.answers.solution import Solution
from svmopt.data import inputs
from svmopt.data.arrays import Floats
from svmopt.data.dask import Chunked
from svmopt.display.progress import progress
from svmopt.display.words import shown
from svmopt.errors import AccuracyWarning, SolverError, located, message_of
from svmopt.problems.classification import SVM
from svmopt.problems.regression import SVR
from svmopt.problems.statement import require_statement
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import is_native
from svmopt.solving import as_seconds, best_answer

# A warm linear solve keeps one core busy. So on this many rows a path is cut into runs of at most
# this many values, which go side by side, each from a cold start.
_MANY_ROWS, _RUN = 10_000, 10


def solve_path(
    svm: SVM | SVR,
    Cs: Iterable[float],
    *,
    solver: str | None = None,
    tol: float = 1e-6,
    time_limit: float | None = None,
) -> list[Solution]:
    """Return ``solve(svm.replace(C=C), solver, tol=tol)`` for each C, in the order given.

    The values are solved in increasing order, and the native solver starts each from the answer
    before it. Every answer passes `verify` at `tol`, or an `AccuracyWarning` names its C. Once
    `time_limit` seconds have passed, each value that is left gets a first rough answer.

    Examples
    --------
    >>> svm = SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> [round(solution.margin, 3) for solution in solve_path(svm, [float("inf"), 0.1])]
    [1.414, 3.536]
    """
    require_statement(svm, "solve_path")
    grid, places = np.unique(as_Cs(svm, Cs), return_inverse=True)
    clock, done = Clock(as_seconds(time_limit), 1), list[float]()
    is_long = svm.kernel is None and is_native(solver) and len(svm.form) >= _MANY_ROWS
    is_long &= not isinstance(svm.X, Chunked)  # whose passes keep the workers busy

    def climb(run: slice) -> list[tuple[Solution, str]]:
        answers: list[tuple[Solution, str]] = []
        for C in grid[run].tolist():
            near = answers[-1][0] if answers else None
            problem = (near.svm if near else svm).replace(C=C)  # hands on what it knows of the data
            answers.append(located_answer(problem, solver, tol, near, f"At C={C:g}", clock))
            done.append(C)
            advance(len(done) / len(grid), f"{len(done)} of {len(grid)} values of C")
        return answers

    with progress("solve_path") as advance:
        runs = slices(len(grid), _RUN if is_long else len(grid))
        found = parallel_map(lambda run: clock.guard(partial(climb, run)), runs)
    path, misses = zip(*chain.from_iterable(found), strict=True)
    for miss in filter(None, misses):
        warnings.warn(miss, AccuracyWarning, stacklevel=2)
    return [path[k] for k in places]


def located_answer(
    svm: SVM | SVR, solver: str | None, tol: float, near: Solution | None, place: str, clock: Clock
) -> tuple[Solution, str]:
    """Return `best_answer`, from `near` if the solver takes a start. Messages name the `place`."""
    start = near if is_native(solver) else None
    try:
        solution, miss = best_answer(svm, solver, tol=tol, start=start, clock=clock)
    except SolverError as error:
        raise SolverError(located(place, message_of(error))) from error
    return solution, miss and located(place, miss)


def as_Cs(svm: SVM | SVR, Cs: Iterable[float]) -> Floats:
    """Return the values, each of which `svm` accepts as its C."""
    if "C" not in svm.parameters:
        raise TypeError(
            f"{type(svm).__name__} has no C to vary. Call solve(svm.replace(nu=nu)) for each nu."
        )
    values = as_values(Cs, "Cs")
    for C in (values.min(), values[np.isfinite(values)].max(initial=0), values.max()):
        svm.replace(C=C)  # refuses a C that is out of range before any time is spent
    return values


def as_values(values: Iterable[float], name: str) -> Floats:
    """Return the points of a grid, of which there is at least one."""
    if isinstance(values, str) or not np.iterable(values):
        raise TypeError(
            f"{name} must be a list of numbers, such as [0.1, 1, 10], not {shown(values)}."
        )
    numbers = np.array([inputs.as_number(x, f"{name}[{k}]") for k, x in enumerate(values)])
    if not numbers.size:
        raise ValueError(f"{name} is empty. Give at least one value, such as [0.1, 1, 10].")
    return numbers
