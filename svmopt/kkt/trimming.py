"""An answer whose alpha is 0 off the support, as an estimator's attributes need it."""

import numpy as np

from svmopt.kkt.report import Report
from svmopt.kkt.verdict import full_report
from svmopt.models.solution import Solution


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
