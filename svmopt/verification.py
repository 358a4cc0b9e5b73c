"""`verify`, for anything that has an answer. It loads cvxpy only if it is handed a problem."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from svmopt.answers.checks import as_solution, full_report, solutions, with_edited_roles
from svmopt.causes.search import with_cause
from svmopt.data import inputs
from svmopt.kkt.confirmation import confirm
from svmopt.kkt.report import Report

if TYPE_CHECKING:
    from svmopt.answers.solution import Solution
    from svmopt.duality.internals import Problem


def verify(
    primal: Solution | Problem,
    dual: Solution | Problem | None = None,
    *,
    tol: float = 1e-6,
    scale: float | None = None,
) -> Report:
    """Check the KKT conditions in floating point, whatever the solver claimed.

    For a statement, with any affine constraints on w and b, time and memory are linear in the
    non-zeros of X, and a kernel is evaluated in blocks. Any other problem needs a dual point, which
    comes from svmopt's own solve or else from Clarabel. Its report says "confirmed" or "not
    confirmed".

    Parameters
    ----------
    primal, dual : Solution, or a solved Primal, Dual or continuous DCP cvxpy.Problem
        Given two, the point comes from the first and the multipliers from the second. A dual that
        you derived by hand must be feasible for the true dual, and have its objective. Its
        variables are matched to the multipliers of `derive` by name, or else by shape.
    tol : float
        The bound on the relative gap and on each residual, all of which are free of units.
    scale : float, optional
        The least size of the objective that the gap is measured against, for a hand-written
        problem or a conic edit whose optimum may be 0.

    Examples
    --------
    >>> from svmopt import SVM, Solution
    >>> svm = SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> verify(Solution(svm, alpha=[0.25, 0, 0.25], b=-2)).support
    array([0, 2])
    >>> verify(Solution(svm, alpha=[0.25, 0, 0.25], b=-2.1)).failed
    ('complementarity', 'relative_gap')
    """
    tol = inputs.as_positive(tol, "tol")
    least_size = 0.0 if scale is None else inputs.as_positive(scale, "scale")
    if is_problem(dual) and dual is not primal and not _is_program(dual):
        return _with_own_dual(verify(primal, tol=tol, scale=scale), primal, dual)
    if is_problem(primal) and not _is_program(primal):
        from svmopt.builders import edited

        if dual is not None and dual is not primal:
            raise ValueError(
                "This problem has a different dual from the one given. Check it alone, or with "
                "the solved build_dual(problem)."
            )
        return edited.judge(primal, tol, least_size)
    first, second = solutions(primal, dual)
    if first.edit.is_conic:
        return _edited_report(first, tol, least_size)
    if scale is not None:
        raise ValueError(
            "scale is for a problem that is hand-written, or edited beyond affine constraints on "
            "w and b. For this one, leave out scale."
        )
    report = full_report(first, tol, None if second is first else second.multipliers)
    return with_cause(report, first, second)


def is_problem(value: object) -> bool:
    """Return whether `value` is a cvxpy problem, which it cannot be before cvxpy is loaded."""
    return isinstance(value, getattr(sys.modules.get("cvxpy"), "Problem", ()))


def _is_program(problem: Problem) -> bool:
    """Return whether a cvxpy problem is a `Primal`, or a `Dual` of the standard form."""
    from svmopt.builders.program import Program

    return isinstance(problem, Program)


def _edited_report(solution: Solution, tol: float, scale: float) -> Report:
    """Return the report on the solution of a primal with added terms or non-affine constraints."""
    report = confirm(solution.edit.evidence(scale, tol=tol), tol)
    if solution.edit.candidate is not None:  # a pickle keeps the figures, and not the problem
        from svmopt.builders.gap_terms import with_terms
        from svmopt.duality.check import Candidate

        assert isinstance(solution.edit.candidate, Candidate)
        report = with_terms(report, solution.edit.candidate, solution)
    return with_edited_roles(report, solution)


def _with_own_dual(report: Report, primal: Solution | Problem, dual: Problem) -> Report:
    """Return the `report` on `primal`, with the verdict on a derived or hand-written dual added."""
    from svmopt.builders.dual import symbolic
    from svmopt.builders.own_dual import with_own_dual
    from svmopt.builders.primal import Primal

    if not is_problem(primal):
        solution = as_solution(primal)
        if solution.is_edited:
            raise ValueError(
                "A solution does not hold its edits as cvxpy expressions, from which their dual "
                "is derived. Pass the solved edited primal itself."
            )
        primal = Primal(solution.svm.loaded("verify"))
    return with_own_dual(report, symbolic(primal), dual)
