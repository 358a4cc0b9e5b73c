"""A problem's dual with as few multipliers as closed-form steps can leave."""

from __future__ import annotations

from collections.abc import Collection

import cvxpy as cp
import numpy as np

from svmopt.data.arrays import dense
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.internals import Values
from svmopt.duality.symbolic import emission, equations, functions, maximisation
from svmopt.duality.symbolic.combinations import Combination, Multiplier
from svmopt.duality.symbolic.lagrangian import Lagrangian
from svmopt.duality.symbolic.monomials import Symbol
from svmopt.duality.symbolic.program import DualProgram
from svmopt.duality.symbolic.steps import Step


class Elimination:
    """The steps from the dual of a `Lagrangian` to its shortest form.

    The multipliers in `kept` are not eliminated.

    Attributes
    ----------
    lagrangian : Lagrangian
    start, result : DualProgram
        The dual with every multiplier, and after the last step.
    steps : list of Step
    """

    def __init__(self, lagrangian: Lagrangian, kept: Collection[Multiplier] = ()) -> None:
        self.lagrangian = lagrangian
        self.start = lagrangian.program.simplified()
        self.steps: list[Step] = []
        self._kept = kept
        program = self.start
        while True:
            shorter = self._next(program)
            if shorter is None:
                break
            program = shorter
        self.result = equations.with_constant_divisors(program).simplified()

    @property
    def divisors(self) -> list[cp.Expression]:
        """The expressions in parameters that the result divides by, and so must not become 0."""
        symbols = [s for step in self.steps for divisor in step.divisors for s, _ in divisor.powers]
        for pairing in self.lagrangian.pairings:
            weight = pairing.weight
            is_gradient = any(m in self.lagrangian.gradients for m in pairing.multipliers)
            if pairing.conjugate.offset and not weight.multipliers and not is_gradient:
                symbols.append(Symbol(emission.expression(weight)))
        expressions = (
            symbol.expression for symbol in dict.fromkeys(symbols) if not symbol.has_zero
        )
        return [expression for expression in expressions if expression.parameters()]

    @property
    def multipliers(self) -> list[Multiplier]:
        """Every multiplier that occurs anywhere in the derivation."""
        found = [m for pairing in self.lagrangian.pairings for m in pairing.multipliers]
        found += self.lagrangian.program.multipliers
        found += [m for step in self.steps for m in step.value.multipliers]
        return list(dict.fromkeys(found))

    def in_the_result(self, u: Combination) -> Combination:
        """Return an expression in any of the multipliers as one in those of the result."""
        for step in self.steps:
            u = functions.substituted(u, step.multiplier, step.value)
        return u

    def all_values(self, values: Values) -> Values:
        """Return the values of all the multipliers from those of the result's, by variable id."""
        # A multiplier that has dropped out of the dual may have any value.
        found = {m.variable.id: np.zeros(m.shape) for m in self.multipliers} | dict(values)
        for step in reversed(self.steps):
            value = dense(Evaluation(found)(emission.expression(step.value)))
            found[step.multiplier.variable.id] = np.nan_to_num(value).reshape(step.value.shape)
        return found

    def _next(self, program: DualProgram) -> DualProgram | None:
        """Take and record one more step, and return the new dual, or None if no step applies."""
        kept = self._kept
        names = self.lagrangian.names
        step = equations.by_equation(program, kept)
        if step is None:
            split = equations.with_split_equation(program, kept)
            if split is not None:
                return split
            step = (
                equations.by_pieces(program, kept, names)
                or equations.by_quadratic_form(program, kept)
                or maximisation.by_direction(program, kept, names)
                or maximisation.by_bound(program, kept)
                or maximisation.by_change_of_alpha(program, kept, names)
            )
        if step is None:
            return None
        self.steps.append(step)
        return step.after
