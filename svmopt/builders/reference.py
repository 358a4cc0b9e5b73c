"""Two small models to set beside the SVM: the perceptron and the zero-one loss."""

from __future__ import annotations

import warnings
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from svmopt.builders.standardised import Answer, fewest_violations, find_separator, violations_of
from svmopt.builders.textbook import labels_of
from svmopt.data import inputs
from svmopt.data.arrays import Indices, scale_rows
from svmopt.display.formulas import ONE, norm, symbol
from svmopt.display.sheets import Sheet, Typeset
from svmopt.duality import internals
from svmopt.duality.internals import Result
from svmopt.duality.printing.problems import primal_sheet
from svmopt.duality.runs import Runnable
from svmopt.duality.symbolic.described import Described
from svmopt.duality.symbolic.problem import SymbolicProblem
from svmopt.errors import AccuracyWarning
from svmopt.pickling import public
from svmopt.problems.classification import SVM


@public
class Hyperplane(Typeset, Runnable):
    """The perceptron or zero-one problem in `w` and `b`, as a cvxpy problem.

    HiGHS solves it unless another solver is named. See `build_perceptron` and `build_zero_one`.
    """

    def __init__(self, svm: SVM, bound: float | None) -> None:
        n, d = svm.X.shape
        self.w = cp.Variable(d, name="w")
        self.b = cp.Variable(name="b")
        self.training_set = svm
        self.bound = bound
        yX = cp.Constant(scale_rows(svm.X, svm.y), name="yX")
        margins = yX @ self.w + cp.Constant(svm.y, name="y") * self.b
        if bound is None:
            super().__init__(cp.Minimize(0), [margins >= 1])
            return
        z = cp.Variable(n, boolean=True, name="z")  # 1 for a row that may violate its margin
        self._z = z
        # Inside the box, no margin is further than this below 1.
        M = cp.Constant(1 + bound * (abs(svm.X) @ np.ones(d) + 1), name="M")
        self._M = M
        box = [self.w <= bound, self.w >= -bound, self.b <= bound, self.b >= -bound]
        super().__init__(cp.Minimize(cp.sum(z)), [margins >= 1 - cp.multiply(M, z), *box])

    def solve(self, solver: str | None = None, *args: Any, **options: Any) -> float:
        """Solve as cvxpy does, but on standardised features. The result is in the user's units.

        Returns the objective. The margin violations are recounted from w and b, with a warning if
        the solver counted fewer.
        """
        internals.clear(self)
        if solver is None and not {"solver_path", "method"} & options.keys():
            solver = cp.HIGHS
        if solver is not None:
            args = (solver.upper() if isinstance(solver, str) else solver, *args)

        def run(problem: cp.Problem) -> None:
            """Solve a cvxpy problem with the user's solver and options."""
            problem.solve(*args, **options)

        if self.bound is None:
            answer = find_separator(self.training_set, run)
        else:
            answer = fewest_violations(self.training_set, self.bound, run)
        self.unpack(self._result(answer))
        internals.amend(self, solver_stats=answer.problem.solver_stats)
        if answer.w is not None:
            internals.amend(self, value=float(self.value))  # cvxpy leaves a NumPy scalar
            self._recount(round(answer.value))
        return self.value

    def _result(self, answer: Answer) -> Result:
        """Return the hyperplane and status in `answer` as a cvxpy result for this problem."""
        if answer.w is None:
            return Result(answer.status, answer.value, {}, {}, {})
        values = {self.w.id: answer.w, self.b.id: np.array(answer.b)}
        multipliers = {}
        if self.bound is None:  # the objective is constant, so every multiplier is 0
            multipliers[self.constraints[0].id] = np.zeros(len(self.training_set.y))
        else:
            rows = violations_of(self.training_set, answer.w, answer.b)
            values[self._z.id] = np.bincount(rows, minlength=len(self.training_set.y)).astype(float)
        return Result(answer.status, answer.value, values, multipliers, {})

    def _recount(self, claimed: int) -> None:
        """Warn if the hyperplane has more violations than the solver `claimed`."""
        count = len(self.violations)
        if count <= claimed:
            return
        if self.status == cp.USER_LIMIT:
            why = "it stopped at a limit before it found a good one. Raise the limit"
        else:
            internals.amend(self, status=cp.OPTIMAL_INACCURATE)
            why = "its tolerance or rounding hides them. Centre X, or try another solver"
            if self.bound is not None:
                why = f"bound={self.bound:g} magnifies its tolerance. Use a smaller bound"
        warnings.warn(
            f"The solver could not rule out {claimed} violations, but its hyperplane has {count}: "
            f"{why}.",
            AccuracyWarning,
            stacklevel=3,
        )

    @property
    def violations(self) -> Indices:
        """The indices of the samples with ``y (X w + b) < 1``, at the present values of w and b."""
        if self.w.value is None:
            state = f"its status is {self.status!r}" if self.status else "call solve() first"
            raise ValueError(f"This problem has no hyperplane to count violations of: {state}.")
        return violations_of(self.training_set, self.w.value, float(self.b.value))

    def title(self) -> str:
        """Return one line with the problem's kind, size and status."""
        n, d = self.training_set.X.shape
        kind = "Perceptron" if self.bound is None else "Zero-one loss"
        return f"{kind} ({n:,} x {d:,}): {self.status or 'unsolved'}"

    def sheet(self) -> Sheet:
        """Return the objective and the constraints laid out for printing, in textbook form."""
        svm = self.training_set
        X = cp.Constant(svm.X, name="X")
        margins = cp.multiply(labels_of(svm, svm.y), X @ self.w + self.b)
        constraints = [margins >= 1]
        if self.bound is not None:
            B = cp.Constant(self.bound, name="B")
            size = norm(symbol("x").sub("i"), ONE)
            M = Described(self._M.value, "M", "has the entries ", ONE + symbol("B") * (size + ONE))
            box = [cp.norm_inf(self.w) <= B, cp.abs(self.b) <= B]
            constraints = [margins >= 1 - cp.multiply(M, self._z), *box]
        return primal_sheet(SymbolicProblem(self.objective, constraints), len(svm.y))

    def __reduce__(self) -> tuple[object, ...]:
        return Hyperplane, (self.training_set, self.bound)

    def __copy__(self) -> Hyperplane:
        return Hyperplane(self.training_set, self.bound)

    def __deepcopy__(self, memo: object) -> Hyperplane:
        return self.__copy__()


def build_perceptron(X: ArrayLike, y: ArrayLike) -> Hyperplane:
    """Return the feasibility problem ``y (X w + b) >= 1``: any separator, not the widest.

    Examples
    --------
    >>> build_perceptron([[0], [1], [2]], [1, -1, 1]).solve()
    inf
    """
    return Hyperplane(SVM(X, y).loaded("build_perceptron"), None)


def build_zero_one(X: ArrayLike, y: ArrayLike, *, bound: float) -> Hyperplane:
    """Return the integer program that minimises the number of rows with ``y (X w + b) < 1``.

    Every ``|w_j|`` and ``|b|`` is at most `bound`, on which the answer depends. The problem is
    NP-hard: with overlapping classes, expect seconds at a hundred rows, and pass
    ``time_limit=`` to ``solve`` beyond that. The value and `violations` are recounted from w and b.

    Examples
    --------
    >>> build_zero_one([[0], [1], [2]], [1, -1, 1], bound=10).solve()
    1.0
    """
    return Hyperplane(SVM(X, y).loaded("build_zero_one"), inputs.as_positive(bound, "bound"))
