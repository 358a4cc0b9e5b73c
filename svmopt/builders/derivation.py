"""`derive`: the Lagrangian, the KKT conditions and the dual of a problem, as in a textbook."""

from __future__ import annotations

import cvxpy as cp

from svmopt.builders.derived import DerivedDual
from svmopt.builders.dual import Dual, build_dual, symbolic
from svmopt.builders.primal import Primal
from svmopt.builders.textbook import Textbook
from svmopt.data.arrays import cached_property
from svmopt.display.sheets import Sheet, Typeset, title
from svmopt.duality.printing.derivation import DerivationLines
from svmopt.duality.snapshot import require_solvable
from svmopt.duality.symbolic.problem import SymbolicProblem
from svmopt.pickling import public
from svmopt.problems.statement import Statement, require_statement

_PARTS = {
    "Primal": DerivationLines.primal,
    "Lagrangian": DerivationLines.lagrangian,
    "Stationarity": DerivationLines.stationarity,
    "KKT conditions": DerivationLines.conditions,
    "Elimination": DerivationLines.steps,
    "Dual": DerivationLines.dual,
}


def derive(problem: Statement | cp.Problem) -> Derivation:
    """Derive the dual of a problem step by step, in the problem's own symbols.

    The problem is a statement such as an `SVM`, a `Primal` with or without edits, or any continuous
    DCP ``cvxpy.Problem``. Raises ValueError if it is not convex or has integer variables.

    Examples
    --------
    >>> from svmopt import SVM
    >>> derivation = derive(SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=10))
    >>> print(derivation.stationarity)  # doctest: +ELLIPSIS
    Stationarity
      in w        w = sum_i alpha_i y_i x_i
      in b        sum_i alpha_i y_i = 0
      in xi       alpha + beta = C
    ...
    >>> print(f"{derivation.dual.solve():.6f}")
    0.250000
    """
    if isinstance(problem, cp.Problem):
        return Derivation(problem)
    if not isinstance(problem, Statement):
        raise TypeError(
            "derive takes a statement such as SVM(X, y), a Primal or a cvxpy.Problem, "
            f"not {type(problem).__name__}."
        )
    require_statement(problem, "derive")
    return Derivation(problem.loaded("derive"))


class Part(Typeset):
    """One part of a `Derivation`, which prints as mathematics and has ``to_latex()``."""

    def __init__(self, heading: str, problem: SymbolicProblem) -> None:
        self._heading = heading
        self._problem = problem

    def title(self) -> str:
        """Return the name of this part."""
        return self._heading

    def sheet(self) -> Sheet:
        """Return this part laid out for printing, with the definitions of its symbols."""
        return Sheet(_PARTS[self._heading](DerivationLines(self._problem)))


@public
class Derivation(Typeset):
    """The derivation of a problem's dual. It prints as text, and is typeset in a notebook.

    So does each part, and all have ``to_latex()``. Parameters are printed at their present values.

    Attributes
    ----------
    primal
        The problem, with the multiplier of each constraint beside it.
    lagrangian
        The Lagrangian, and each atom that is not differentiated as a maximum over a multiplier.
    stationarity
        One equation for each variable.
    conditions
        The KKT conditions: stationarity, primal and dual feasibility, and complementary slackness.
    steps
        The dual function, and each step that eliminates a multiplier from it.
    dual : cvxpy.Problem
        The result, which is ``build_dual(problem)``.
    """

    def __init__(self, problem: Statement | cp.Problem) -> None:
        self._problem = problem
        self._symbolic = (
            Textbook(problem).problem if isinstance(problem, Statement) else symbolic(problem)
        )
        require_solvable([self._symbolic.objective, *self._symbolic.constraints])
        self.primal = Part("Primal", self._symbolic)
        self.lagrangian = Part("Lagrangian", self._symbolic)
        self.stationarity = Part("Stationarity", self._symbolic)
        self.conditions = Part("KKT conditions", self._symbolic)
        self.steps = Part("Elimination", self._symbolic)

    @cached_property
    def dual(self) -> Dual | DerivedDual:
        """The dual as a cvxpy problem, which is built on first use."""
        if isinstance(self._problem, Statement | Primal):
            return build_dual(self._problem)
        return DerivedDual(self._symbolic)

    def title(self) -> str:
        """Return one line that names the problem."""
        svm = self._problem.svm if isinstance(self._problem, Primal) else self._problem
        if not isinstance(svm, Statement):
            return "Derivation of the dual"
        is_edited = isinstance(self._problem, Primal) and self._problem.is_edited
        kind = f"edited {type(svm).__name__}" if is_edited else type(svm).__name__
        return f"Derivation of the dual of {kind} ({svm.summary()})"

    def sheet(self) -> Sheet:
        """Return all the parts laid out for printing, and then the definitions of their symbols."""
        lines = DerivationLines(self._symbolic)
        parts = _PARTS | {"KKT conditions": DerivationLines.further_conditions}
        return Sheet([x for name, part in parts.items() for x in (title(name), *part(lines))])

    def __reduce__(self) -> tuple[type[Derivation], tuple[Statement | cp.Problem]]:
        return Derivation, (self._problem,)
