"""The ``edit`` argument of the studies and the estimators: a function from a Primal to a Primal.

It is called afresh for every problem that is solved, on a primal that holds only that problem's
training rows. So it sees the right C and kernel, and nothing of the held-out rows.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn, TypeAlias, cast

import numpy as np

from svmopt.answers.checks import full_report, trimmed, verdict_on, with_edited_roles
from svmopt.answers.solution import Solution
from svmopt.data.arrays import Indices, frozen
from svmopt.kkt.report import Report
from svmopt.problems.statement import Statement, require_statement
from svmopt.verification import is_problem

if TYPE_CHECKING:
    from svmopt.builders.primal import Primal

#: Adds terms or constraints to a primal, and returns the result.
EditFunction: TypeAlias = Callable[["Primal"], "Primal"]

_EXAMPLE = "lambda primal: primal.subject_to(primal.b == 0)"


def as_edit(edit: EditFunction | None) -> EditFunction | None:
    """Return the argument `edit`. Raises TypeError unless it is None or can be called."""
    if edit is None:
        return None
    if isinstance(edit, type):
        raise TypeError(f"edit is the class {edit.__name__}. Pass an instance of it.")
    if not callable(edit):
        raise TypeError(
            f"edit must be a function from a Primal to a Primal, not {type(edit).__name__}. "
            f"For example, edit={_EXAMPLE}."
        )
    return edit


def require_unedited(svm: object, caller: str) -> None:
    """Raise an error unless `svm` is a statement. For a primal, it points to ``edit=``."""
    if is_problem(svm) and hasattr(svm, "subject_to"):
        raise TypeError(
            f"{caller} builds a primal for each solve, and cannot take this one. Pass its .svm, "
            f"and any additions as a function, such as edit={_EXAMPLE}."
        )
    require_statement(svm, caller)


def edited(
    svm: Statement, edit: EditFunction | None, rows: Indices | None = None
) -> Statement | Primal:
    """Return the problem to solve: the primal of `svm` after `edit`, or `svm` if there is no edit.

    `rows` are the numbers that the rows of `svm` have in the user's data, by default 0 to n - 1.
    Raises an error if the edit returns anything but a primal of the same data and parameters.
    """
    if edit is None:
        return svm
    from svmopt.builders.primal import Primal  # loads cvxpy

    svm = svm.loaded("An edit")
    result = edit(Primal(svm, rows))
    if not isinstance(result, Primal):
        raise TypeError(
            f"edit must return a Primal, not {type(result).__name__}. Return the result of "
            "primal.subject_to(...) or primal.plus(...), which leave the primal itself unchanged."
        )
    difference = None if result.svm is svm else svm.difference(result.svm)
    if difference:
        raise ValueError(
            f"edit returned the primal of another problem, which differs in {difference}. "
            "Add to the primal that it is given, with subject_to or plus."
        )
    return result


def renumbered(edit: EditFunction, numbers: Indices | None, primal: Primal) -> Primal:
    """Apply `edit` to a primal whose ``rows`` count through a part of the user's data.

    `numbers` has the user's number of each row of that part, or is None if they are unknown.
    """
    unknown = cast(Indices, _UnknownRows(len(primal.rows)))
    primal.rows = unknown if numbers is None else frozen(numbers[primal.rows])
    return edit(primal)


class _UnknownRows:
    """Row numbers of which only the count is known. Any use of their values raises ValueError."""

    __hash__ = None  # type: ignore[assignment]  # or pandas would take this for a label

    def __init__(self, size: int) -> None:
        self.size = size
        self.shape = (size,)

    def __len__(self) -> int:
        return self.size

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise ValueError(
            "primal.rows is unknown in a clone of the estimator, which GridSearchCV and "
            "cross_val_score fit on a fold as if it were all the data. Pass rows=np.arange(len(X)) "
            "to fit, or as params={'rows': ...} to cross_val_score, which cut it to each fold."
        )

    __array__ = __iter__ = __getitem__ = __eq__ = tolist = copy = _refuse


def with_report(solution: Solution, tol: float, seconds: float) -> tuple[Solution, Report]:
    """Return the solution for an estimator to keep, and its report at `tol`, with any edit checked.

    A cvxpy backend leaves a tiny alpha on every row. Where that does no harm, alpha is set to 0 off
    the support vectors. `seconds` limits the search for a dual point of an edited problem.
    """
    if not solution.is_edited:
        return trimmed(solution, tol)
    if solution.edit.is_conic:
        report = with_edited_roles(verdict_on(solution, tol, seconds), solution)
    else:
        report = full_report(solution, tol)
    if solution.svm.kernel is not None:
        return solution, report
    # A linear model predicts from w, which stays as it was checked.
    form = solution.form
    alpha = solution.multipliers.copy()
    alpha[form.data_rows] *= np.isin(form.index[form.data_rows], report.support)
    return solution.with_point(solution.point.with_alpha(alpha)), report
