"""Constants that svmopt introduces itself, and that therefore need a definition in print."""

from __future__ import annotations

import cvxpy as cp

from svmopt.data.arrays import Matrix
from svmopt.display.formulas import Formula


class Described(cp.Constant):
    """A named cvxpy constant with the words that define it.

    `description` follows the name in print, as in "D is the matrix of first differences". It may
    hold formulas, and cvxpy expressions that are to be printed as such.
    """

    def __init__(
        self, value: Matrix | float, name: str, *description: str | Formula | cp.Expression
    ) -> None:
        super().__init__(value, name=name)
        self.description = description
