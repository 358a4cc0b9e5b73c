"""`compare`: check the arguments, and then run every solver on every problem."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from svmopt.builders import backends
from svmopt.builders.edited import is_conic, snapshot_of
from svmopt.builders.primal import Primal
from svmopt.data import inputs
from svmopt.display.progress import progress
from svmopt.display.words import listing, shown
from svmopt.problems.statement import Statement, require_statement
from svmopt.solving import NATIVE, as_seconds
from svmopt.studies.comparison.results import Comparison, Row, short
from svmopt.studies.comparison.runs import FORMS, Function, backend_row, is_stated, native_row
from svmopt.studies.comparison.specs import Entrant, entrants_of, names_in
from svmopt.verification import is_problem


def compare(
    problems: Any = None,
    solvers: Iterable[str] | Mapping[str, Any] | None = None,
    *,
    forms: Iterable[str] = ("primal", "dual"),
    tol: float = 1e-6,
    time_limit: float | None = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    svm: Any = None,
) -> Comparison:
    """Run each solver as it is, on each problem as the builders emit it, and verify its answer.

    Nothing is conditioned or retried. A failure or a time-out is a row, not an exception.

    Parameters
    ----------
    problems : a problem, or a dict from names to problems
        Each is a statement, a Primal with any edits, or a continuous DCP cvxpy.Problem. A
        problem's variables keep their values.
    solvers : names, or a dict from labels to solvers, optional
        By default every installed backend, and "native" if it takes a problem. The case of a name
        is ignored. In a dict, a solver is a name, a function from a statement to a `Solution`, or
        either in a pair with its options.
    forms : "primal", "dual" or both
        What the backends are given. With a kernel only the dual exists.
    tol : float
        The tolerance of `verify`, which the native solver aims at. Others keep their defaults.
    time_limit : float, optional
        Seconds for each row's solver. A function cannot be stopped: it is passed `time_limit` if
        it has such a parameter, and otherwise an answer that comes late is not counted.
    options : dict, optional
        Options by name or label, such as ``{"osqp": {"eps_abs": 1e-9}}``. A function gets its
        options as keyword arguments.
    svm
        Another name for `problems`.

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
    if problems is not None and svm is not None:
        raise TypeError("compare got both problems and svm, which mean the same. Pass one.")
    given = svm if problems is None else problems
    named = _named(given)
    tol, limit = inputs.as_positive(tol, "tol"), as_seconds(time_limit)
    if solvers is None:
        solvers = [NATIVE] * any(map(is_stated, named.values())) + [*backends.installed()]
    entrants, wanted = entrants_of(solvers, options), _forms(forms, named.values())
    runs = [pair for entrant in entrants for pair in _runs(entrant, wanted, tol, limit)]

    rows: list[Row] = []
    with progress("compare") as advance:
        for (name, problem), (title, run) in product(named.items(), runs):
            detail = title if name is None else f"{short(name)}, {title}"
            advance(len(rows) / (len(named) * len(runs)), detail)
            rows.append(replace(run(problem), problem=name))
    subject = named if isinstance(given, Mapping) else given
    return Comparison(subject, tol, tuple(rows), limit if limit < math.inf else None)


def _named(problems: Any) -> dict[Hashable, Any]:
    """Return the problems by name, once each is known to be one that can be judged."""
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


def _checked_problem(problem: Any) -> Any:
    if is_problem(problem) and is_conic(problem):
        snapshot_of(problem)  # one that cannot be judged is refused once, and not in every row
    elif isinstance(problem, list | tuple) and any(isinstance(p, Statement) for p in problem):
        raise TypeError("Several problems need names. Pass dict(enumerate(problems)), or the like.")
    elif not isinstance(problem, Primal):
        require_statement(problem, "compare")
        return problem.loaded("compare")
    return problem


def _forms(forms: Iterable[str], problems: Iterable[Any]) -> list[str]:
    wanted = names_in(forms, "forms")
    if unknown := set(wanted) - FORMS.keys():
        raise ValueError(f'forms are "primal" and "dual", not {listing(sorted(unknown))}.')
    if not all(isinstance(svm, Statement) and svm.kernel is not None for svm in problems):
        return wanted
    if "dual" not in wanted:
        raise ValueError('With a kernel there is no primal to build. Use forms=["dual"].')
    return ["dual"]


def _runs(
    entrant: Entrant, forms: list[str], tol: float, limit: float
) -> list[tuple[str, Callable[[Any], Row]]]:
    """Return, for each row that a solver has on a problem, its title and what makes it."""
    label, solver, options = entrant
    if callable(solver):
        return [(label, partial(Function(label, solver, options, limit).row, tol=tol))]
    terms: dict[str, Any] = {"entrant": entrant, "tol": tol, "limit": limit}
    if solver == NATIVE:
        return [(label, partial(native_row, **terms))]
    return [(f"{label}, {form}", partial(backend_row, form=form, **terms)) for form in forms]
