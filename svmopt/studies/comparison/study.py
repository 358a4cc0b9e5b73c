"""`compare`: check the arguments, and then run every solver on every problem."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

from svmopt.builders import backends
from svmopt.builders.edited import is_conic
from svmopt.builders.primal import Primal
from svmopt.builders.retries import snapshot_of
from svmopt.data import inputs
from svmopt.display.progress import progress
from svmopt.display.words import listing, shown
from svmopt.problems.classification import SVM
from svmopt.problems.statement import Statement, require_statement
from svmopt.solving import NATIVE, as_seconds
from svmopt.studies.comparison.libsvm import LIBSVM
from svmopt.studies.comparison.results import Comparison, Problem
from svmopt.studies.comparison.rows import Row, accuracy_text, short_label
from svmopt.studies.comparison.runs import (
    FORMS,
    UserSolver,
    backend_row,
    libsvm_row,
    native_row,
    obstacle_to_native,
)
from svmopt.studies.comparison.specs import (
    Options,
    SolverArgument,
    SolverSpec,
    as_accuracies,
    as_names,
    at_accuracies,
    solver_specs,
)
from svmopt.studies.workers import is_whole
from svmopt.verification import is_problem


class _Run(NamedTuple):
    """One solver on one form at one accuracy. `row` times and verifies it on a problem."""

    title: str
    accuracy: float | None
    row: Callable[[Problem], Row]


def compare(
    problems: Problem | Mapping[Any, Problem],
    solvers: Iterable[str] | Mapping[str, SolverArgument] | None = None,
    *,
    forms: Iterable[str] = ("primal", "dual"),
    tol: float = 1e-6,
    time_limit: float | None = None,
    options: Mapping[str, Options] | None = None,
    accuracies: Iterable[float] | None = None,
    repeats: int = 1,
) -> Comparison:
    """Run each solver on each problem, time it, and verify its answer.

    Backends get the primal or dual as the builders state it, with no scaling and no retries. A
    failure or a time-out is recorded in a row, and is not raised. A time covers building,
    compiling and solving, and not the check. Each named solver is loaded beforehand.

    Parameters
    ----------
    problems : a problem, or a dict from names to problems
        Each is an SVM problem, a Primal, modified or not, or a continuous DCP cvxpy.Problem. A
        problem's variables keep their values.
    solvers : names, or a dict from labels to solvers, optional
        By default every installed backend, and "native" if it takes a problem. "libsvm" is
        scikit-learn's LIBSVM. The case of a name is ignored. In a dict, a solver is a name, a
        function from a statement to a `Solution`, or either in a pair with its options.
    forms : "primal", "dual" or both
        What the backends are given: only the dual if every problem is a statement with a kernel.
    tol : float
        The tolerance of `verify`. Without `accuracies` the native solver aims at it, and the
        others keep their defaults.
    time_limit : float, optional
        Seconds for each row's solver. A function cannot be stopped: it is passed `time_limit` if
        it has such a parameter, and otherwise an answer that comes late is not counted.
    options : dict, optional
        Options by name or label, such as ``{"osqp": {"eps_abs": 1e-9}}``. A function gets its
        options as keyword arguments.
    accuracies : floats, optional
        Each solver gets a row for each of these, with its own tolerances set to that value. A
        function is passed it as ``tol``. A solver that has no tolerance gets one row and a note.
    repeats : int
        How often each row is run. The solvers take turns, every run starts from nothing, and the
        median time counts. A row passes only if all its runs do.

    Examples
    --------
    >>> from svmopt import SVM, Solution
    >>> svm = SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> [(row.form, row.status, row.report.ok) for row in compare(svm, ["clarabel"])]
    [('primal', 'optimal', True), ('dual', 'optimal', True)]
    >>> guess = {"guess": lambda svm: Solution(svm, alpha=[0.25, 0, 0.25], b=-2)}
    >>> study = compare({"firm": svm, "soft": svm.replace(C=0.1)}, guess)
    >>> [(row.problem, row.report.ok) for row in study]
    [('firm', True), ('soft', False)]
    """
    named = _problems_by_name(problems)
    tol = inputs.as_positive(tol, "tol")
    limit = as_seconds(time_limit)
    if solvers is None:
        solvers = list(backends.installed())
        if not all(map(obstacle_to_native, named.values())):
            solvers.insert(0, NATIVE)
    specs = solver_specs(solvers, options)
    wanted = _checked_forms(forms, named.values())
    accuracies = as_accuracies(accuracies)
    if not (is_whole(repeats) and repeats >= 1):
        raise ValueError(f"repeats must be a whole number of at least 1, not {shown(repeats)}.")
    runs = [run for spec in specs for run in _runs(spec, wanted, accuracies, tol, limit)]

    total = len(named) * repeats * len(runs)
    done = 0
    rows: list[Row] = []
    with progress("compare") as advance:
        for spec in specs:
            if isinstance(spec.solver, str):
                _warm_up(spec.solver)
        for name, problem in named.items():
            repeated: list[list[Row]] = [[] for _ in runs]
            # The solvers take turns, so that a slow spell of the machine falls on all alike.
            for _, (run, own) in product(range(repeats), zip(runs, repeated, strict=True)):
                detail = run.title if name is None else f"{short_label(name)}, {run.title}"
                advance(done / total, detail)
                own.append(replace(run.row(problem), problem=name, accuracy=run.accuracy))
                done += 1
            rows += map(_merged, repeated)
    subject = named if isinstance(problems, Mapping) else problems
    time_limit = limit if limit < math.inf else None
    return Comparison(subject, tol, tuple(rows), time_limit, accuracies, int(repeats))


@cache
def _warm_up(solver: str) -> None:
    """Run the named solver on three points, so that no timed run pays for loading it."""
    svm = SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    for run in _runs(SolverSpec(solver, solver, {}), list(FORMS), (), tol=1e-6, limit=math.inf):
        run.row(svm)


def _merged(repeats: list[Row]) -> Row:
    """Return the repeats of one run as one row, with their median times.

    The answer is that of the first repeat that does not pass the check, or else of the first.
    """
    times = tuple(row.seconds for row in repeats)
    return replace(
        min(repeats, key=lambda row: bool(row.report)),
        seconds=statistics.median(times),
        compile_seconds=statistics.median(row.compile_seconds for row in repeats),
        times=times,
    )


def _problems_by_name(problems: Problem | Mapping[Any, Problem]) -> dict[Hashable, Problem]:
    """Check each problem, and return them as a dict. A single problem gets the name None."""
    if not isinstance(problems, Mapping):
        return {None: _checked_problem(problems)}
    if not problems:
        raise ValueError('problems is empty. Give at least one, as in {"first": SVM(X, y)}.')
    checked = {}
    for name, problem in problems.items():
        try:
            checked[name] = _checked_problem(problem)
        except (TypeError, ValueError) as error:
            error.args = (f"Problem {shown(name)}: {error}",)
            raise
    return checked


def _checked_problem(problem: Problem) -> Problem:
    """Return the problem with its data in memory, or raise an error if it cannot be compared."""
    if is_problem(problem) and is_conic(problem):
        snapshot_of(problem)  # one that cannot be judged is refused once, and not in every row
    elif isinstance(problem, list | tuple) and any(isinstance(p, Statement) for p in problem):
        raise TypeError("Several problems need names. Pass dict(enumerate(problems)), or the like.")
    elif not isinstance(problem, Primal):
        require_statement(problem, "compare")
        return problem.loaded("compare")
    return problem


def _checked_forms(forms: Iterable[str], problems: Iterable[Problem]) -> list[str]:
    """Check that `forms` names "primal", "dual" or both, and return those to run as a list.

    The primal is left out if every problem has a kernel.
    """
    wanted = as_names(forms, "forms")
    unknown = set(wanted) - FORMS.keys()
    if unknown:
        raise ValueError(f'forms must be "primal" or "dual", not {listing(sorted(unknown))}.')
    if not all(isinstance(svm, Statement) and svm.kernel is not None for svm in problems):
        return wanted
    if "dual" not in wanted:
        raise ValueError(
            'A kernel SVM is compared by its dual. Use forms=["dual"], or pass build_primal(svm).'
        )
    return ["dual"]


def _runs(
    spec: SolverSpec, forms: list[str], accuracies: tuple[float, ...], tol: float, limit: float
) -> list[_Run]:
    """Return a solver's runs: one for each accuracy, and for a cvxpy backend each of `forms` too.

    `tol` is the tolerance of verification, and `limit` the time limit in seconds.
    """
    solver = spec.solver
    is_backend = isinstance(solver, str) and solver not in (NATIVE, LIBSVM)
    runs = []
    for form, tuned in product(forms if is_backend else [""], at_accuracies(spec, accuracies)):
        if callable(solver):
            row = partial(UserSolver(spec.label, solver, tuned.options, limit).row, tol=tol)
        elif is_backend:
            row = partial(backend_row, spec=tuned, form=form, tol=tol, limit=limit)
        else:
            run = native_row if solver == NATIVE else libsvm_row
            row = partial(run, spec=tuned, tol=tol, limit=limit)
        title = ", ".join(filter(None, [spec.label, form, accuracy_text(tuned.accuracy)]))
        runs.append(_Run(title, tuned.accuracy, row))
    return runs
