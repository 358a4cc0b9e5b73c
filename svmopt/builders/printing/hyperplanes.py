"""The perceptron and the zero-one problem."""

from __future__ import annotations

from svmopt.builders.printing.rows import Rows
from svmopt.builders.printing.textbook import margins
from svmopt.display.formulas import (
    INFINITY,
    ONE,
    ZERO,
    Formula,
    absolute,
    constant,
    joined,
    norm,
    relation,
    summed,
    symbol,
)
from svmopt.display.sheets import ProblemLayout


def perceptron(rows: Rows) -> ProblemLayout:
    """Return the search for any separator."""
    return ProblemLayout("find", [joined([rows.w, symbol("b")])], margins(rows, [ZERO]))


def zero_one(rows: Rows, bound: float) -> ProblemLayout:
    """Return the least count of the rows that are excused from their margin."""
    B, (x, z, M) = constant("B", bound), (symbol(name).sub("i") for name in "xzM")
    M = M.defined(relation(M, "=", ONE + B * (norm(x, ONE) + ONE)))
    binary = rows.for_all(relation(z, "in", Formula("{0, 1}", r"\{0, 1\}")))
    box = [relation(size, "<=", B) for size in (norm(rows.w, INFINITY), absolute(symbol("b")))]
    return ProblemLayout("minimize", [summed(z)], [*margins(rows, [M * z]), binary, *box])
