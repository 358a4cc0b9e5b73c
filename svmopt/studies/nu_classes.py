"""Every contest among several classes as a ν-SVM, which chooses a margin of its own."""

import numpy as np

from svmopt.answers.checks import trimmed
from svmopt.data.arrays import Floats
from svmopt.errors import located, message_of
from svmopt.problems.multiclass import MulticlassProblem
from svmopt.solvers.clock import Clock
from svmopt.solving import best_answer
from svmopt.studies.multiclass import Fit


def fit_nu_contests(
    problem: MulticlassProblem, solver: str | None, tol: float, clock: Clock
) -> tuple[list[Fit], Floats]:
    """Return the answer to each contest, and its rho. Each gets an equal share of the time left."""
    _require_feasible(problem)
    fits, rhos, count = [], [], len(problem.scheme)
    for k in range(count):
        rows, svm = problem.statement(k)
        share = clock.part(clock.remaining / (count - k))
        solution, miss = best_answer(svm, solver, tol=tol, clock=share)
        miss = miss and located(problem.name(k), miss)
        fits.append(Fit.of(*trimmed(solution, tol), rows, miss))
        rhos.append(solution.rho)
    return fits, np.array(rhos)


def _require_feasible(problem: MulticlassProblem) -> None:
    """State the most uneven pair before any is solved: its limit on nu holds for them all."""
    order = np.argsort(np.bincount(problem.codes + 1, problem.weights)[1:]).tolist()
    k = problem.scheme.class_pairs.index((min(order[0], order[-1]), max(order[0], order[-1])))
    try:
        problem.statement(k)
    except ValueError as error:
        raise ValueError(located(problem.name(k), message_of(error))) from None
