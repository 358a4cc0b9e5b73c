"""`ExactSolution`, the result of `solve_exact`."""

from __future__ import annotations

from dataclasses import dataclass, field
from decimal import Context
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple, cast

from svmopt.answers.solution import Solution
from svmopt.display.formulas import Formula, symbol
from svmopt.display.latex import Cell, tabular
from svmopt.display.tables import Table, Tabular, brief, data_frame
from svmopt.errors import Message
from svmopt.models.model import CONSTANT
from svmopt.pickling import public
from svmopt.problems.classification import SVM
from svmopt.problems.rational import rational_C, rational_margins, rational_weights
from svmopt.problems.statement import Statement

if TYPE_CHECKING:
    import pandas

_LONGEST = 10**12  # a fraction of longer integers is shown by its first digits
_MOST_SHOWN = 8  # entries of a vector
_ZERO = Fraction(0)


class _Row(NamedTuple):
    """One sample's margin, slack, multipliers and role at the optimum."""

    margin: Fraction
    xi: Fraction
    alpha: Fraction
    beta: Fraction
    role: str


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

    def to_pandas(self) -> pandas.DataFrame:
        """Return the data frame of `Report.to_pandas` at this optimum, with exact fractions.

        It has a row for each sample: its ``margin`` y f(x), its slack ``xi``, its multipliers
        ``alpha`` and ``beta``, its ``role``, and a ``gap_share`` of 0. Where b or alpha is not
        unique, the rows are those of the `b` and the `alpha` of this solution.

        Examples
        --------
        >>> from svmopt import SVM, solve_exact
        >>> solve_exact(SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1])).to_pandas()
          margin xi alpha beta         role gap_share
        0      1  0   1/4  3/4    on margin         0
        1    3/2  0     0    1  not support         0
        2      1  0   1/4  3/4    on margin         0
        """
        frame = data_frame(self._rows())
        frame["gap_share"] = _ZERO
        frame.attrs["gap_elsewhere"] = {"w": _ZERO, "constraints": _ZERO}
        return frame

    def to_latex(self) -> str:
        """Return an answer key as a LaTeX ``tabular``, which needs no package.

        It lists each sample's label, margin, slack, multipliers and role, and under them w, b and
        the objective. A fraction of more than twelve digits is shown by its first six.
        """
        margin = Formula("y f(x)", "y_i f(x_i)")
        variables = [symbol(name).sub("i") for name in ("xi", "alpha", "beta")]
        header: list[Cell] = [symbol("i"), symbol("y").sub("i"), margin, *variables, "role"]
        labels = self.svm.form.y
        rows: list[list[Cell]] = []
        for i, row in enumerate(self._rows()):
            numbers = [Fraction(labels[i]), row.margin, row.xi, row.alpha, row.beta]
            rows.append([str(i), *map(_typeset, numbers), row.role])
        facts = dict(self._facts(most_shown=self.svm.X.shape[1]))
        del facts["alpha"]  # it is a column
        notes = [f"{name} = {text}".replace("~", "about ") for name, text in facts.items()]
        if not self.alpha_is_unique:
            notes.append("Other values of α are optimal too.")
        return tabular(header, rows, align="rrrrrrl", notes=notes)

    def table(self) -> Table:
        """Return the objective, w, b and alpha as a table, and whether b and alpha are unique."""
        notes = [Message(CONSTANT, self.svm.remedy)] if self.is_constant else []
        return Table(f"ExactSolution ({self.svm.summary()})", self._facts(_MOST_SHOWN), notes=notes)

    def _facts(self, most_shown: int) -> list[tuple[str, str]]:
        """Return the objective, w, b and alpha as text by name. Vectors are cut to a length."""
        low, high = self.b_interval
        b_note = "unique"
        if low != high:
            b_note = f"any from {_format_number(low)} to {_format_number(high)}"
        alpha_note = "unique" if self.alpha_is_unique else "one of many"
        facts = [("objective", _format_number(self.objective))]
        if self.w is not None:
            facts.append(("w", _format_vector(self.w, most_shown)))
        facts.append(("b", f"{_format_number(self.b)} ({b_note})"))
        facts.append(("alpha", f"{_format_vector(self.alpha, most_shown)} ({alpha_note})"))
        return facts

    def _rows(self) -> list[_Row]:
        """Return each sample's margin, slack, multipliers and role."""
        svm = cast(SVM, self.svm)  # solve_exact takes no other statement
        margins = rational_margins(svm, self.alpha, self.w, self.b)
        C = rational_C(svm)
        rows = []
        for margin, alpha, weight in zip(margins, self.alpha, rational_weights(svm), strict=True):
            xi = max(1 - margin, _ZERO)
            # A hard margin has no slack, and at p = 2 alpha is the whole slope of the loss.
            beta = C * weight - alpha if C is not None and svm.p == 1 else _ZERO
            if alpha:
                role = "outlier" if xi else "on margin"
            else:
                role = "not support" if weight else "no weight"
            rows.append(_Row(margin, xi, alpha, beta, role))
        return rows


def _format_number(value: Fraction | float) -> str:
    """Format a fraction as ``p/q``, or as ``~`` and six digits if p or q is very long."""
    if isinstance(value, float) or max(abs(value.numerator), value.denominator) < _LONGEST:
        return str(value)
    return f"~{Context(prec=6).divide(value.numerator, value.denominator):g}"


def _format_vector(values: tuple[Fraction, ...], most: int) -> str:
    """Format up to `most` fractions of a vector as a list."""
    return brief([_format_number(value) for value in values], most)


def _typeset(value: Fraction) -> Formula:
    """Return a fraction as a formula, or its first digits if it is too long to print."""
    text = _format_number(value)
    if text.startswith("~"):
        mantissa, _, exponent = text[1:].partition("e")
        power = rf" \times 10^{{{int(exponent)}}}" if exponent else ""
        return Formula(text, rf"\approx {mantissa}{power}")
    if value.denominator == 1:
        return Formula(text, text)
    sign = "-" if value < 0 else ""
    return Formula(text, rf"{sign}\frac{{{abs(value.numerator)}}}{{{value.denominator}}}")
