"""`compare`: check the arguments, and then run every solver on every problem."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from svmopt.builders import backends
from svmopt.builders.edited import is_conic
from svmopt.builders.primal import Primal
from svmopt.builders.retries import snapshot_of
from svmopt.data import inputs
from svmopt.display.progress import progress
from svmopt.display.words import listing, shown
from svmopt.problems.statement import Statement, require_statement
from svmopt.solving import NATIVE, as_seconds
from svmopt.studies.comparison.results import Comparison, Problem, Row, short_label
from svmopt.studies.comparison.runs import (
    FORMS,
    UserSolver,
    backend_row,
    has_standard_form,
    native_row,
)
from svmopt.studies.comparison.specs import (
    Options,
    SolverArgument,
    SolverSpec,
    as_names,
    solver_specs,
)
from svmopt.verification import is_problem


def compare(
    problems: Problem | Mapping[Any, Problem],
    solvers: Iterable[str] | Mapping[str, SolverArgument] | None = None,
    *,
    forms: Iterable[str] = ("primal", "dual"),
    tol: float = 1e-6,
    time_limit: float | None = None,
    options: Mapping[str, Options] | None = None,
) -> Comparison:
    """Run each solver on each problem, time it, and verify its answer.

    Backends get the primal or dual as the builders state it, with no scaling and no retries. A
    failure or a time-out is recorded in a row, and is not raised.

    Parameters
    ----------
    problems : a problem, or a dict from names to problems
        Each is an SVM problem, a Primal, modified or not, or a continuous DCP cvxpy.Problem. A
        problem's variables keep their values.
    solvers : names, or a dict from labels to solvers, optional
        By default every installed backend, and "native" if it takes a problem. The case of a name
        is ignored. In a dict, a solver is a name, a function from a statement to a `Solution`, or
        either in a pair with its options.
    forms : "primal", "dual" or both
        What the backends are given. A statement with a kernel gets only the dual.
    tol : float
        The tolerance of `verify`, which the native solver aims at. Others keep their defaults.
    time_limit : float, optional
        Seconds for each row's solver. A function cannot be stopped: it is passed `time_limit` if
        it has such a parameter, and otherwise an answer that comes late is not counted.
    options : dict, optional
        Options by name or label, such as ``{"osqp": {"eps_abs": 1e-9}}``. A function gets its
        options as keyword arguments.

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
        if any(has_standard_form(problem) for problem in named.values()):
            solvers.insert(0, NATIVE)
    specs = solver_specs(solvers, options)
    wanted = _checked_forms(forms, named.values())
    runs = [run for spec in specs for run in _runs(spec, wanted, tol, limit)]

    rows: list[Row] = []
    with progress("compare") as advance:
        for (name, problem), (title, run) in product(named.items(), runs):
            detail = title if name is None else f"{short_label(name)}, {title}"
            advance(len(rows) / (len(named) * len(runs)), detail)
            rows.append(replace(run(problem), problem=name))
    subject = named if isinstance(problems, Mapping) else problems
    return Comparison(subject, tol, tuple(rows), limit if limit < math.inf else None)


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
    spec: SolverSpec, forms: list[str], tol: float, limit: float
) -> list[tuple[str, Callable[[Problem], Row]]]:
    """Return a solver's runs, each as a title and a function that times and verifies a problem.

    A cvxpy backend has one run for each of `forms` ("primal", "dual"), and any other solver has
    one. `tol` is the tolerance of verification, and `limit` the time limit in seconds.
    """
    label, solver, options = spec
    if callable(solver):
        return [(label, partial(UserSolver(label, solver, options, limit).row, tol=tol))]
    if solver == NATIVE:
        return [(label, partial(native_row, spec=spec, tol=tol, limit=limit))]
    run = partial(backend_row, spec=spec, tol=tol, limit=limit)
    return [(f"{label}, {form}", partial(run, form=form)) for form in forms]
