"""Constants that svmopt introduces itself, and that therefore need a definition in print."""

from __future__ import annotations

import cvxpy as cp

from svmopt.data.arrays import Matrix
from svmopt.display.formulas import Formula, member, symbol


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


def matrix_of_map(matrix: Matrix, name: str, u: cp.Variable, image: cp.Expression) -> Described:
    """Return the matrix that takes the entries of u to those of `image`, both read by columns."""
    source, target = (cp.vec(x, order="F") if x.ndim > 1 else x for x in (u, image))
    shape = (", for ", member(symbol(u.name()), u.shape)) if u.ndim > 1 else ()
    return Described(matrix, name, "is the matrix of the map from ", source, " to ", target, *shape)
