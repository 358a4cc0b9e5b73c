"""Two small models to set beside the SVM: the perceptron and the zero-one loss."""

from __future__ import annotations

import warnings
from typing import Any

import cvxpy as cp
import numpy as np

from svmopt.builders import internals
from svmopt.builders.interrupts import Interruptible
from svmopt.builders.printing.hyperplanes import perceptron, zero_one
from svmopt.builders.printing.rows import Rows
from svmopt.data import inputs
from svmopt.data.arrays import Indices, scale_rows
from svmopt.display.sheets import Sheet, Typeset
from svmopt.errors import AccuracyWarning
from svmopt.problems.svm import SVM

# A margin counts as short of 1 beyond HiGHS's own feasibility tolerance.
_FEASIBILITY = 1e-6


class Hyperplane(Typeset, Interruptible):
    """A cvxpy problem over a hyperplane (`w`, `b`), solved by HiGHS unless another is named."""

    def __init__(self, svm: SVM, bound: float | None) -> None:
        n, d = svm.X.shape
        self.w, self.b = cp.Variable(d, name="w"), cp.Variable(name="b")
        self._svm, self._bound = svm, bound
        yX = cp.Constant(scale_rows(svm.X, svm.y), name="yX")
        self._margins = yX @ self.w + cp.Constant(svm.y, name="y") * self.b
        if bound is None:
            super().__init__(cp.Minimize(0), [self._margins >= 1])
            return
        excused = cp.Variable(n, boolean=True, name="z")
        # Inside the box, no margin is further than this below 1.
        M = cp.Constant(1 + bound * (abs(svm.X) @ np.ones(d) + 1), name="M")
        box = [self.w <= bound, self.w >= -bound, self.b <= bound, self.b >= -bound]
        margins = self._margins >= 1 - cp.multiply(M, excused)
        super().__init__(cp.Minimize(cp.sum(excused)), [margins, *box])

    def solve(self, solver: Any = None, *args: Any, **options: Any) -> Any:
        """Solve as cvxpy does. A zero-one count that (w, b) does not bear out is corrected."""
        self.w.value = self.b.value = None
        if solver is None and not {"solver_path", "method"} & options.keys():
            solver = cp.HIGHS
        if solver is None:
            return super().solve(*args, **options)
        return super().solve(
            solver.upper() if isinstance(solver, str) else solver, *args, **options
        )

    def unpack(self, solution: Any) -> None:
        """Take in a solver's result, and recount its violations from w and b."""
        super().unpack(solution)
        if self._bound is None or self.w.value is None:
            return
        claimed, count = round(self.value), len(self.violations)
        internals.amend(self, value=float(count))
        if count > claimed:
            why = "it stopped at a limit before it found a good one. Raise the limit"
            if self.status != cp.USER_LIMIT:
                internals.amend(self, status=cp.OPTIMAL_INACCURATE)
                why = f"bound={self._bound:g} magnifies its tolerance. Use a smaller bound"
            warnings.warn(
                f"The solver counted {claimed} violations, but its hyperplane has {count}: {why}.",
                AccuracyWarning,
                stacklevel=2,
            )

    @property
    def violations(self) -> Indices:
        """The rows whose margin is below 1, recounted from the values of w and b."""
        if self.w.value is None:
            state = f"its status is {self.status!r}" if self.status else "call solve() first"
            raise ValueError(f"This problem has no hyperplane to count violations of: {state}.")
        return np.flatnonzero(self._margins.value < 1 - _FEASIBILITY)

    def title(self) -> str:
        """Return the problem and its state in a line."""
        (n, d), kind = self._svm.X.shape, "Perceptron" if self._bound is None else "Zero-one loss"
        return f"{kind} ({n:,} x {d:,}): {self.status or 'unsolved'}"

    def sheet(self) -> Sheet:
        """Return the problem as a textbook writes it."""
        rows = Rows(self._svm)
        return perceptron(rows) if self._bound is None else zero_one(rows, self._bound)

    def __reduce__(self) -> tuple[Any, ...]:
        return Hyperplane, (self._svm, self._bound)

    def __copy__(self) -> Hyperplane:
        return Hyperplane(self._svm, self._bound)

    def __deepcopy__(self, memo: Any) -> Hyperplane:
        return self.__copy__()


def build_perceptron(X: Any, y: Any) -> Hyperplane:
    """Return the feasibility problem ``y (X w + b) >= 1``: any separator, not the widest.

    Examples
    --------
    >>> build_perceptron([[0], [1], [2]], [1, -1, 1]).solve()
    inf
    """
    return Hyperplane(SVM(X, y).loaded("build_perceptron"), None)


def build_zero_one(X: Any, y: Any, *, bound: float) -> Hyperplane:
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
