"""What a picture of a boundary shows: a score function, its title, and the rows to mark."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from svmopt.data.arrays import Indices
from svmopt.kkt.candidates import Candidate, as_solution
from svmopt.models.solution import Solution
from svmopt.plot import canvas
from svmopt.verification import verify

if TYPE_CHECKING:
    from svmopt.builders.reference import Hyperplane


class Subject(NamedTuple):
    """`marks` holds the rows of each kind that the problem has, by the name in the legend."""

    solution: Solution
    title: str
    marks: dict[str, Indices]


def subject_of(answer: Candidate | Hyperplane) -> Subject:
    """Return what there is to show of a solution, or of a solved problem."""
    # Asked of the class, since the property raises if unsolved. An isinstance would load cvxpy.
    return (_of_hyperplane if hasattr(type(answer), "violations") else _of_candidate)(answer)


def _of_candidate(candidate: Any) -> Subject:
    solution = as_solution(candidate)
    report = verify(solution)
    marks = {"on the margin": report.on_margin, "outliers": report.outliers}
    return Subject(solution, canvas.caption(solution, report), marks)


def _of_hyperplane(problem: Any) -> Subject:
    """Neither the perceptron nor the zero-one problem has support vectors, or a KKT check."""
    if problem.w.value is None:
        state = f"its status is {problem.status!r}" if problem.status else "call solve() first"
        hint = " Where no hyperplane separates the classes, use build_zero_one or an SVM."
        is_infeasible = "infeasible" in (problem.status or "")
        raise ValueError(f"This problem has no hyperplane to draw: {state}.{hint * is_infeasible}")
    _, (svm, bound) = problem.__reduce__()  # the arguments that it was built from
    solution = Solution(svm, alpha=np.zeros(len(svm.y)), w=problem.w.value, b=problem.b.value)
    if bound is None:
        return Subject(solution, "perceptron", {})
    caution = "" if problem.status == "optimal" else " (may not be optimal)"
    title = f"zero-one, bound={bound:g}{caution}"
    return Subject(solution, title, {"violations": problem.violations})
