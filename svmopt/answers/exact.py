"""`ExactSolution`, the result of `solve_exact`."""

from __future__ import annotations

from dataclasses import dataclass, field
from decimal import Context
from fractions import Fraction

from svmopt.answers.solution import Solution
from svmopt.display.tables import Table, Tabular, brief
from svmopt.errors import Message
from svmopt.models.model import CONSTANT
from svmopt.pickling import public
from svmopt.problems.statement import Statement

_LONGEST = 10**12  # a fraction of longer integers is shown by its first digits
_MOST_SHOWN = 8  # entries of a vector


@public
@dataclass(frozen=True, repr=False)
class ExactSolution(Tabular):
    """An optimum that meets the KKT conditions exactly.

    Attributes
    ----------
    svm : SVM
    w : tuple of d Fractions, or None with a kernel
        It is always unique.
    b : Fraction
        The middle of `b_interval`, or 0 if every b is optimal.
    alpha : tuple of n Fractions
        One optimal alpha, which is a vertex of the set of them all.
    objective : Fraction
    b_interval : (Fraction, Fraction)
        The least and the greatest optimal b. At C = 0 they are ``-math.inf`` and ``math.inf``.
    alpha_is_unique : bool
    is_constant : bool
        Whether w is 0, so that every point gets the score b.
    """

    svm: Statement = field(compare=False)
    w: tuple[Fraction, ...] | None
    b: Fraction
    alpha: tuple[Fraction, ...]
    objective: Fraction
    b_interval: tuple[Fraction | float, Fraction | float]
    alpha_is_unique: bool
    is_constant: bool

    def to_solution(self) -> Solution:
        """Return this answer rounded to floats, which predicts and can be saved.

        `verify`, `certify`, `compare` and the plots call this themselves.
        """
        return Solution(self.svm, alpha=self.alpha, b=float(self.b), w=self.w).found_by("exact")

    def table(self) -> Table:
        """Return the objective, w, b and alpha as a table, and whether b and alpha are unique."""
        low, high = self.b_interval
        b_note = "unique"
        if low != high:
            b_note = f"any from {_format_number(low)} to {_format_number(high)}"
        alpha_note = "unique" if self.alpha_is_unique else "one of many"
        rows = [("objective", _format_number(self.objective))]
        if self.w is not None:
            rows.append(("w", _format_vector(self.w)))
        rows.append(("b", f"{_format_number(self.b)} ({b_note})"))
        rows.append(("alpha", f"{_format_vector(self.alpha)} ({alpha_note})"))
        notes = [Message(CONSTANT, self.svm.remedy)] if self.is_constant else []
        return Table(f"ExactSolution ({self.svm.summary()})", rows, notes=notes)


def _format_number(value: Fraction | float) -> str:
    """Format a fraction as ``p/q``, or as ``~`` and six digits if p or q is very long."""
    if isinstance(value, float) or max(abs(value.numerator), value.denominator) < _LONGEST:
        return str(value)
    return f"~{Context(prec=6).divide(value.numerator, value.denominator):g}"


def _format_vector(values: tuple[Fraction, ...]) -> str:
    """Format the first few fractions of a vector as a list."""
    return brief([_format_number(value) for value in values], _MOST_SHOWN)
