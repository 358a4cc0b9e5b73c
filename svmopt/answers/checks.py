"""The KKT check of a `Solution`.

`kkt.verdict` decides whether a point passes. This module adds what only the user's statement
knows: its edits, its misclassified rows, and the advice that goes with a finding.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Protocol, TypeAlias

import numpy as np

from svmopt.answers.completion import DUAL_COEF
from svmopt.answers.solution import Solution
from svmopt.data.arrays import Floats, frozen
from svmopt.errors import Message
from svmopt.kkt import verdict
from svmopt.kkt.conditions import may_overflow
from svmopt.kkt.confirmation import confirm
from svmopt.kkt.report import Report
from svmopt.models.model import CONSTANT
from svmopt.problems.statement import Statement

# Multipliers whose sum is under this fraction of their size look like y alpha, whose sum is 0.
_CANCELLED = 1e-3


class Solved(Protocol):
    """The protocol of a solved primal or dual SVM problem, whose values make a `Solution`."""

    def to_solution(self) -> Solution:
        """Return the values that the solver found, as a `Solution`."""


#: What `verify`, `certify` and the plots accept as an answer.
Candidate: TypeAlias = Solution | Solved


def verdict_on(solution: Solution, tol: float, seconds: float = math.inf) -> Report:
    """Return the KKT report on a solution, without the sets of support vectors and outliers.

    If the user added more than affine constraints on w and b, the solution is checked against a
    dual point of the conic form, and `seconds` limits the search for that point.
    """
    if solution.edit.is_conic:
        return confirm(solution.edit.evidence(0.0, seconds, tol), tol)
    return verdict.verdict(solution.completed_point, tol)


@may_overflow
def full_report(
    solution: Solution, tol: float, multipliers: Floats | None = None, *, refine: bool = True
) -> Report:
    """Return the KKT report on a solution, with its support vectors, outliers and notes.

    The solution may have added constraints only if they are affine. If `multipliers` are given,
    they are checked in the place of the solution's own. Unless `refine` is true, the support
    vectors are read from the answer as it is, and not from the exact optimum near it.
    """
    point = (
        solution.completed_point if multipliers is None else solution.point.with_alpha(multipliers)
    )
    conditions, report = verdict.judge(point, tol)
    notes: tuple[str, ...] = ()
    if report and conditions.penalty <= conditions.gap_in_w:
        finding = CONSTANT if solution.is_constant else "As far as this gap tells, w = 0."
        notes = (Message(finding, solution.svm.remedy),)
    elif abs(point.alpha.sum()) < _CANCELLED * abs(point.alpha).sum():
        notes = (f"Alpha is as much negative as positive. {DUAL_COEF}",)
    has_alpha = multipliers is not None or solution.has_own_alpha
    report = replace(report, notes=notes, has_alpha=has_alpha)
    report = verdict.with_rows(report, conditions, refine=refine)
    return _with_misclassified(report, solution)


def with_edited_roles(report: Report, solution: Solution) -> Report:
    """Return `report` with the solution's support vectors, outliers and misclassified samples.

    This is for an SVM to which the user added more than affine constraints on w and b. Its report
    comes from a check in conic form, which does not list them.
    """
    report = verdict.with_edited_rows(report, solution.completed_point, solution.edit.slacks)
    return _with_misclassified(report, solution)


def trimmed(solution: Solution, tol: float) -> tuple[Solution, Report]:
    """Set alpha to exactly 0 off the support vectors, if the result still passes the KKT check.

    A cvxpy backend leaves a tiny alpha on every row. Returns the solution that is kept, which may
    be the one given, and its full report.
    """
    report = full_report(solution, tol)
    support = report.support
    if np.count_nonzero(solution.alpha) <= len(support):
        return solution, report
    alpha = np.bincount(support, solution.alpha[support], len(solution.alpha))
    sparser = Solution(solution.svm, alpha=alpha, b=solution.b, w=solution.w)
    sparser_report = full_report(sparser, tol)
    if sparser_report:
        return sparser.found_by(solution.solver), sparser_report
    return solution, report


def solutions(primal: Candidate, dual: Candidate | None) -> tuple[Solution, Solution]:
    """Return the two arguments of a check as solutions: one for (w, b), and one for alpha.

    Without `dual` both are the same. Raises ValueError if the two belong to different problems.
    """
    first = as_solution(primal)
    second = first if dual is None or dual is primal else as_solution(dual)
    if second is first:
        return first, second
    difference = first.svm.difference(second.svm)
    if difference:
        raise ValueError(
            f"The primal and the dual state different problems: they differ in {difference}. "
            "Build both from the same data, or from one SVM."
        )
    added = first.form.added
    has_same_constraints = added.equals(second.form.added) if added else not second.form.added
    if first.edit.is_conic or second.edit.is_conic or not has_same_constraints:
        raise ValueError(
            "An edited primal has a different dual from the one given. Check it alone, or "
            "pass the problem itself and its solved build_dual(primal)."
        )
    return first, second


def as_solution(candidate: Candidate) -> Solution:
    """Return a `Solution` as it is, or that of a solved problem. Raise TypeError for all else."""
    if isinstance(candidate, Solution):
        return candidate
    if hasattr(candidate, "to_solution"):
        return candidate.to_solution()
    hint = " Pass solve(svm)." if isinstance(candidate, Statement) else ""
    raise TypeError(
        "A check takes a Solution, or a solved problem from build_primal or build_dual, "
        f"not {type(candidate).__name__}.{hint}"
    )


def _with_misclassified(report: Report, solution: Solution) -> Report:
    """Return `report` with the numbers of the training rows that the solution misclassifies."""
    scores = solution.point.scores[: solution.form.sample_count]
    return replace(report, misclassified=frozen(solution.svm.misclassified(scores)))
