"""From what a caller hands to a check, to the solutions that it judges."""

from __future__ import annotations

from typing import Protocol, TypeAlias

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.kkt.report import Report
from svmopt.kkt.verdict import full_report
from svmopt.problems.statement import Statement


class Solved(Protocol):
    """A solved `Primal` or `Dual`."""

    def to_solution(self) -> Solution: ...


Candidate: TypeAlias = Solution | Solved


def solutions(primal: Candidate, dual: Candidate | None) -> tuple[Solution, Solution]:
    """Return the solution that gives (w, b) and the one that gives alpha."""
    first = as_solution(primal)
    second = first if dual is None or dual is primal else as_solution(dual)
    if second is not first:
        if difference := first.svm.difference(second.svm):
            raise ValueError(
                f"The primal and the dual state different problems: they differ in {difference}. "
                "Build both from the same data, or from one SVM."
            )
        ours, theirs = first.form.added, second.form.added
        are_same = ours.equals(theirs) if ours else not theirs
        if first.edit.is_conic or second.edit.is_conic or not are_same:
            raise ValueError(
                "An edited primal has a different dual from the one given. Check it alone, or "
                "pass the problem itself and its solved build_dual(primal)."
            )
    return first, second


def as_solution(candidate: Candidate) -> Solution:
    """Return a candidate's answer, or raise TypeError if it is no candidate."""
    if isinstance(candidate, Solution):
        return candidate
    if hasattr(candidate, "to_solution"):
        return candidate.to_solution()
    hint = " Pass solve(svm)." if isinstance(candidate, Statement) else ""
    raise TypeError(
        "A check takes a Solution, or a solved problem from build_primal or build_dual, "
        f"not {type(candidate).__name__}.{hint}"
    )


def trimmed(solution: Solution, tol: float) -> tuple[Solution, Report]:
    """Drop the traces of alpha that a cvxpy backend leaves on every row, if the check allows.

    Return the answer that is kept, and its report.
    """
    report = full_report(solution, tol)
    if np.count_nonzero(solution.alpha) > len(support := report.support):
        alpha = np.bincount(support, solution.alpha[support], len(solution.alpha))
        shorter = Solution(solution.svm, alpha=alpha, b=solution.b, w=solution.w)
        if second_report := full_report(shorter, tol):
            return shorter.found_by(solution.solver), second_report
    return solution, report
