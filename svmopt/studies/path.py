"""The regularisation path: one problem at many values of C, with warm starts."""

import warnings
from collections.abc import Iterable
from functools import partial
from itertools import chain, count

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
from svmopt.problems.statement import Statement, require_statement
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import is_native
from svmopt.solving import as_seconds, best_answer

# A warm-started linear solve keeps only one core busy. So from this many rows on, a path is cut
# into segments of this many Cs, which run in parallel, each from a cold start.
_PARALLEL_ROWS = 10_000
_SEGMENT_LENGTH = 10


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
    grid, order = np.unique(as_Cs(svm, Cs), return_inverse=True)
    clock = Clock(as_seconds(time_limit), 1)
    is_parallel = (
        svm.kernel is None
        and is_native(solver)
        and len(svm.form) >= _PARALLEL_ROWS
        and not isinstance(svm.X, Chunked)  # Dask keeps its workers busy already
    )
    finished = count(1)

    def solve_segment(segment: slice) -> list[tuple[Solution, str]]:
        """Return the solution and the accuracy warning at each C of ``grid[segment]``."""
        answers = []
        problem = svm
        solution = None
        for C in grid[segment].tolist():
            problem = problem.replace(C=C)  # keeps what is cached about the data
            solution, warning = located_answer(problem, solver, tol, solution, f"At C={C:g}", clock)
            answers.append((solution, warning))
            done = next(finished)
            advance(done / len(grid), f"{done} of {len(grid)} values of C")
        return answers

    with progress("solve_path") as advance:
        segments = slices(len(grid), _SEGMENT_LENGTH if is_parallel else len(grid))
        results = parallel_map(lambda part: clock.guard(partial(solve_segment, part)), segments)
    solutions = []
    for solution, warning in chain.from_iterable(results):
        solutions.append(solution)
        if warning:
            warnings.warn(warning, AccuracyWarning, stacklevel=2)
    return [solutions[k] for k in order]


def located_answer(
    svm: Statement,
    solver: str | None,
    tol: float,
    warm_start: Solution | None,
    location: str,
    clock: Clock,
) -> tuple[Solution, str]:
    """Solve `svm`, and return the solution and a warning if it misses `tol`, or else "".

    The warning, and any SolverError, begins with `location`, such as "At C=10". Only the native
    solver uses `warm_start`.
    """
    start = warm_start if is_native(solver) else None
    try:
        solution, warning = best_answer(svm, solver, tol=tol, start=start, clock=clock)
    except SolverError as error:
        raise SolverError(located(location, message_of(error))) from error
    return solution, located(location, warning) if warning else ""


def as_Cs(svm: SVM | SVR, Cs: Iterable[float]) -> Floats:
    """Return a grid of Cs as an array, after checking that `svm` accepts each as its C."""
    if "C" not in svm.parameters:
        raise TypeError(
            f"{type(svm).__name__} has no C to vary. Call solve(svm.replace(nu=nu)) for each nu."
        )
    values = as_values(Cs, "Cs")
    for C in (values.min(), values[np.isfinite(values)].max(initial=0), values.max()):
        svm.replace(C=C)  # refuses a C that is out of range before any time is spent
    return values


def as_values(values: Iterable[float], name: str) -> Floats:
    """Return the argument called `name` as an array, if it is a non-empty list of numbers."""
    if isinstance(values, str) or not np.iterable(values):
        raise TypeError(
            f"{name} must be a list of numbers, such as [0.1, 1, 10], not {shown(values)}."
        )
    numbers = np.array([inputs.as_number(x, f"{name}[{k}]") for k, x in enumerate(values)])
    if not numbers.size:
        raise ValueError(f"{name} is empty. Give at least one value, such as [0.1, 1, 10].")
    return numbers
