"""The regularisation path: one problem at many values of C, with warm starts."""

import warnings
from collections.abc import Iterable
from functools import partial
from itertools import chain, count

import numpy as np

from svmopt._core.threads import parallel_map, slices
from svmopt.answers.solution import Solution
from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices
from svmopt.data.dask import Chunked
from svmopt.display.progress import progress
from svmopt.display.words import shown
from svmopt.errors import AccuracyWarning, InfeasibleError, SolverError, located, message_of
from svmopt.problems.classification import SVM
from svmopt.problems.regression import SVR
from svmopt.problems.statement import Statement
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import is_native
from svmopt.solving import as_seconds, best_answer
from svmopt.studies.editing import EditFunction, as_edit, edited, require_unedited

# A warm-started linear solve keeps only one core busy. So from this many rows on, a path is cut
# into segments of this many Cs, which run in parallel, each from a cold start.
_PARALLEL_ROWS = 10_000
_SEGMENT_LENGTH = 10
#: The default grid of C: so many values, spaced evenly between these powers of ten.
C_COUNT = 10
C_DECADES = (-2, 4)


def solve_path(
    svm: SVM | SVR,
    Cs: Iterable[float],
    *,
    solver: str | None = None,
    tol: float = 1e-6,
    time_limit: float | None = None,
    edit: EditFunction | None = None,
) -> list[Solution]:
    """Return ``solve(svm.replace(C=C), solver, tol=tol)`` for each C, in the order given.

    The values are solved in increasing order, and the native solver starts each from the answer
    before it. Every answer passes `verify` at `tol`, or an `AccuracyWarning` names its C. Once
    `time_limit` seconds have passed, each value that is left gets a first rough answer.

    `edit` is a function from a `Primal` to a `Primal`. It is applied to the primal at each C, and
    the edited problem is solved from a cold start.

    Examples
    --------
    >>> svm = SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> [round(solution.margin, 3) for solution in solve_path(svm, [float("inf"), 0.1])]
    [1.414, 3.536]
    """
    require_unedited(svm, "solve_path")
    if as_edit(edit) is not None:
        svm = svm.loaded("An edit")
    grid, order = np.unique(as_Cs(svm, Cs), return_inverse=True)
    clock = Clock(as_seconds(time_limit), 1)
    is_parallel = (
        svm.kernel is None
        and edit is None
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
            solution, warning = located_answer(
                problem, solver, tol, solution, f"At C={C:g}", clock, edit
            )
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
    edit: EditFunction | None = None,
    rows: Indices | None = None,
) -> tuple[Solution, str]:
    """Solve `svm` with any `edit`. Return the solution, and a warning if it misses `tol` or "".

    The warning, and the error if there is no answer, begins with `location`, such as "At C=10".
    `rows` become the edit's `Primal.rows`. Only the native solver uses `warm_start`, and only
    without an edit, which may add other constraints each time.
    """
    start = warm_start if is_native(solver) and edit is None else None
    try:
        problem = edited(svm, edit, rows)
    except Exception as error:
        error.add_note(located(location, "the edit failed."))
        raise
    try:
        solution, warning = best_answer(problem, solver, tol=tol, start=start, clock=clock)
    except (SolverError, InfeasibleError) as error:
        error.args = (located(location, message_of(error)),)
        raise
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
