"""The dual of an edited primal or of any convex problem, as a cvxpy problem in its own symbols."""

from __future__ import annotations

import copy
import math
from typing import Any

import cvxpy as cp
import numpy as np

from svmopt.answers.solution import Solution
from svmopt.builders.primal import Primal
from svmopt.builders.retries import TOL, Attempt, Retried, bits_of
from svmopt.data.arrays import dense
from svmopt.display.sheets import Sheet, Typeset
from svmopt.display.words import shortened
from svmopt.duality import internals
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.internals import Result
from svmopt.duality.printing.derivation import DerivationLines
from svmopt.duality.runs import Run
from svmopt.duality.symbolic import emission, maps
from svmopt.duality.symbolic.combinations import Combination
from svmopt.duality.symbolic.problem import SymbolicProblem
from svmopt.errors import SolverError
from svmopt.pickling import State, public
from svmopt.solvers.clock import Clock

_NEAR_ZERO = 1e-8  # Clarabel's absolute tolerance


@public
class DerivedDual(Typeset, Retried):
    """The Lagrangian dual of a convex problem, as an ordinary cvxpy problem with the same optimum.

    Its variables are the multipliers that could not be eliminated, and ``var_dict`` has them by
    name. It shares the problem's parameters. It refuses to solve if one that it divides by has
    become 0, or if one that it could hold only by value has changed.
    """

    gives_advice = False

    def __init__(self, primal: SymbolicProblem) -> None:
        self.primal = primal
        elimination = primal.elimination
        super().__init__(*primal.emitted(elimination.result))
        self._divisors = elimination.divisors
        self._fixed = {parameter: bits_of(parameter) for parameter in primal.lagrangian.fixed}

    def solve(self, solver: str | None = None, *args: Any, **options: Any) -> float:
        """Solve as cvxpy does. With no solver named, the result is checked as by `verify`."""
        self.require_current()
        if not options.get("enforce_dpp") and not self.is_dpp():  # it divides by a parameter
            options = {"ignore_dpp": True} | options
        if not self.variables():
            return cp.Problem.solve(self, solver, *args, **options)
        return super().solve(solver, *args, **options)

    def unpack(self, solution: Result) -> None:
        """Write a solver's result to the variables, as cvxpy does.

        A solver may leave a value just outside the domain of a power or an entropy, where cvxpy's
        objective is not a number. The value is then taken on the boundary of that domain.
        """
        with np.errstate(all="ignore"):
            super().unpack(solution)
        if solution.status in cp.settings.SOLUTION_PRESENT and not math.isfinite(self.value):
            value = float(Evaluation(solution.primal_vars)(self.objective))
            internals.amend(self, value=value if math.isfinite(value) else solution.opt_val)

    def _judged(self, run: Run, seconds: float) -> Attempt:
        """Check a solver's run, after raising to 0 the multipliers that it left just below.

        A relative check cannot confirm multipliers that should all be 0 and are only near it. So a
        run that fails is checked again with 0 for those, and the better of the two is returned.
        """
        values = run.result.primal_vars
        for multiplier in self.primal.elimination.result.nonneg:
            values[multiplier.variable.id] = np.maximum(values[multiplier.variable.id], 0)
        clock = Clock(seconds, TOL)
        attempt = super()._judged(run, clock.remaining)
        rounded = {key: np.where(abs(x) < _NEAR_ZERO, 0, x) for key, x in values.items()}
        if attempt.error <= TOL or all(map(np.array_equal, values.values(), rounded.values())):
            return attempt
        result = copy.copy(run.result)
        result.primal_vars = rounded
        second = super()._judged(Run(result, run.stats), clock.remaining)
        return min(attempt, second, key=lambda x: (not x.is_usable, x.error))

    def require_current(self) -> None:
        """Raise ValueError if the present values of the parameters need another dual."""
        for parameter, bits in self._fixed.items():
            if bits_of(parameter) != bits:
                raise ValueError(
                    f"This dual was built for another value of the parameter {parameter.name()}. "
                    "Build it again with build_dual(problem)."
                )
        for divisor in self._divisors:
            if divisor.value is not None and not np.all(dense(divisor.value)):
                raise ValueError(
                    f"This dual divides by `{shortened(divisor)}`, which is now 0. "
                    "Build it again with build_dual(problem)."
                )

    def title(self) -> str:
        """Return one line with this problem's kind and status."""
        return f"Dual: {self.status or 'unsolved'}"

    def sheet(self) -> Sheet:
        """Return this dual laid out for printing."""
        return Sheet(DerivationLines(self.primal).dual())

    def __reduce__(self) -> tuple[Any, ...]:
        # cvxpy's own copies carry solver state. This one is derived again, and is unsolved.
        return (
            object.__new__,
            (DerivedDual,),
            {"objective": self.primal.objective, "constraints": list(self.primal.constraints)},
        )

    def __setstate__(self, state: State) -> None:
        DerivedDual.__init__(self, SymbolicProblem(state["objective"], state["constraints"]))

    def __copy__(self) -> DerivedDual:
        return DerivedDual(SymbolicProblem(self.primal.objective, self.primal.constraints))

    def __deepcopy__(self, memo: object) -> DerivedDual:
        return self.__copy__()


class EditedDual(DerivedDual):
    """The dual of a `Primal` that the standard form cannot state. See `build_dual`.

    Attributes
    ----------
    alpha : cvxpy.Expression
        The multipliers of the margin constraints. In a regression it is the difference of two.
    multipliers : list of cvxpy.Expression
        That of each added constraint, in its shape. One that was eliminated is an expression in the
        dual's variables. A cone constraint has a list, with one for each of its arguments.
    C : cvxpy.Parameter
        The primal's own.
    """

    def __init__(self, edited: Primal) -> None:
        self._edited = edited
        self._textbook = edited.textbook()
        super().__init__(self._textbook.problem)
        self.C = edited.C
        self._solved_at: list[bytes] = []

        sides = [self._weight(constraint) for constraint in self._textbook.margins]
        alpha = sides[0] if len(sides) == 1 else sides[0] - sides[1]
        every_row = maps.Selection((len(edited.svm.form) // len(sides),), self._textbook.rows)
        self.alpha = self._in_variables(alpha.mapped(maps.Place(every_row)))
        self.multipliers = [self._multipliers_of(c) for c in self._textbook.added]

    def unpack(self, solution: Result) -> None:
        """Write a solver's result to the variables, and note the parameters that it is for."""
        super().unpack(solution)
        self._solved_at = list(map(bits_of, self._edited.parameters()))

    def to_solution(self) -> Solution:
        """Return the classifier that belongs to the last solve, as a `Solution` of the primal.

        The equations whose multipliers are w, b and the edit's variables have been eliminated from
        this dual. So those come from a solve of the primal, whose variables keep their values.
        """
        if self.status is None:
            raise ValueError("This problem has not been solved yet. Call its solve() first.")
        if self.status not in cp.settings.SOLUTION_PRESENT:
            raise SolverError(
                f"The last solve ended with status {self.status!r}, and left no solution."
            )
        if self._solved_at != list(map(bits_of, self._edited.parameters())):
            raise ValueError("A parameter has changed since the last solve. Call solve() again.")
        return self._edited.solution_by_retries()

    def title(self) -> str:
        """Return one line with this problem's kind, size and status."""
        svm = self._edited.svm
        return f"Dual of edited {type(svm).__name__} ({svm.summary()}): {self.status or 'unsolved'}"

    def _weight(self, constraint: cp.Constraint) -> Combination:
        """Return the multiplier of one of the margin constraints."""
        (multiplier,) = self.primal.lagrangian.by_constraint[constraint.id].multipliers
        return Combination.of(multiplier)

    def _multipliers_of(self, constraint: cp.Constraint) -> cp.Expression | list[cp.Expression]:
        """Return the multiplier of an added constraint, or a list of those of a cone."""
        pairing = self.primal.lagrangian.by_constraint.get(constraint.id)
        if pairing is None:  # every bound is infinite
            return cp.Constant(np.zeros(constraint.shape))
        parts = [self._in_variables(Combination.of(m)) for m in pairing.multipliers]
        return parts[0] if len(parts) == 1 else parts

    def _in_variables(self, u: Combination) -> cp.Expression:
        """Return an expression in any multipliers as one in this dual's cvxpy variables."""
        return emission.expression(self.primal.elimination.in_the_result(u))

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("The dual of this edited primal cannot be pickled. Pickle to_solution().")

    def __copy__(self) -> EditedDual:
        return EditedDual(self._edited)
