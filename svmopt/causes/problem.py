"""A problem that an answer may have been meant for, and the limit on the work spent on all such."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable

from svmopt.answers.solution import Solution
from svmopt.causes.answer import Answer
from svmopt.data.arrays import Floats, cached_property
from svmopt.data.kernels import Precomputed
from svmopt.errors import InfeasibleError, NotSeparableError, SolverError
from svmopt.kkt.verdict import verdict
from svmopt.problems.statement import Statement
from svmopt.solvers import native
from svmopt.solvers.clock import Clock

# Work is counted in entries of X that are read, so that a cause does not depend on the machine.
# The checks may take this much, which is of the order of a second, and so may the solves.
_WORK = 5e8
_WORK_PER_ROW = 100  # a check makes many passes over vectors of length n, and sorts one
_PRODUCTS_PER_ENTRY = 16  # a kernel's matrix product does so many in the time of reading one entry
_CHECKS_PER_LINEAR_SOLVE = 50
_CHECKS_PER_KERNEL_SOLVE = 10
_MOST_SECONDS = 10.0  # for the problems that take a solver far longer than their size suggests
_SOLVE_TOL = 1e-9  # well below the tolerance of any check that uses the optimum


class Budget:
    """How many more checks and solves of problems the size of `svm` a search may make."""

    def __init__(self, svm: Statement) -> None:
        n = svm.X.shape[0]
        work = svm.X.size + _WORK_PER_ROW * n
        if svm.kernel is not None and not isinstance(svm.kernel, Precomputed):
            work += n * (n + svm.X.size / _PRODUCTS_PER_ENTRY)
        per_solve = _CHECKS_PER_LINEAR_SOLVE if svm.kernel is None else _CHECKS_PER_KERNEL_SOLVE
        self.checks = int(_WORK / work)
        self.solves = self.checks // per_solve
        self.clock = Clock(_MOST_SECONDS, _SOLVE_TOL)

    @property
    def is_spent(self) -> bool:
        """Whether no more checks may be made."""
        return self.checks <= 0 or self.clock.expired


class Problem:
    """A statement that checks answers, and is solved at most once.

    Parameters
    ----------
    svm : Statement
    budget : Budget
        It is shared with every variant of the problem.
    multipliers : ndarray, optional
        A dual optimum, if one is known, to check (w, b) with where `svm` is too large to solve.
    """

    def __init__(self, svm: Statement, budget: Budget, multipliers: Floats | None = None) -> None:
        self.svm = svm
        self.budget = budget
        self._multipliers = multipliers
        self._variants: dict[Hashable, Problem] = {}

    @cached_property
    def optimum(self) -> Solution | None:
        """The optimum, or None if there is none or the budget does not allow a solve."""
        budget = self.budget
        if budget.solves <= 0 or budget.is_spent:
            return None
        budget.solves -= 1
        try:
            point = native.best_point(self.svm.form, native.Settings(_SOLVE_TOL, budget.clock))
        except (InfeasibleError, NotSeparableError, SolverError):
            return None
        return Solution.of(self.svm, point, None)

    def residual(self, answer: Answer) -> float:
        """Return the least tolerance at which an answer passes the KKT check of this problem.

        It is infinite if the answer cannot be checked. An answer with no alpha is checked against
        the dual optimum.
        """
        self.budget.checks -= 1
        try:
            point = answer.point(self.svm)
        except ValueError:  # it overflows, or has no w under a penalty that needs one
            return math.inf
        if "alpha" not in answer:
            multipliers = self._multipliers if self.optimum is None else self.optimum.multipliers
            if multipliers is None:
                return math.inf
            point = point.with_alpha(multipliers)
        report = verdict(point, _SOLVE_TOL)
        return max(report.residual, report.kernel_rounding)

    def variant(self, key: Hashable, make: Callable[[], Statement]) -> Problem:
        """Return the problem ``make()``. It is kept under `key`, so that it is solved only once."""
        if key not in self._variants:
            self._variants[key] = Problem(make(), self.budget)
        return self._variants[key]

    def replace(self, **changes: Hashable) -> Problem:
        """Return the variant of this problem with some of the statement's arguments changed."""
        return self.variant(tuple(changes.items()), lambda: self.svm.replace(**changes))
