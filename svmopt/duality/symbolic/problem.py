"""A convex problem in the symbols in which its dual is derived and printed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cvxpy as cp

from svmopt.data.arrays import cached_property
from svmopt.data.kernels import Kernel
from svmopt.duality import internals
from svmopt.duality.snapshot import frozen_copies, require_solvable
from svmopt.duality.symbolic import emission
from svmopt.duality.symbolic.combinations import Multiplier, Role
from svmopt.duality.symbolic.elimination import Elimination
from svmopt.duality.symbolic.lagrangian import Lagrangian
from svmopt.duality.symbolic.names import leaves_of
from svmopt.duality.symbolic.normal_form import NormalForm
from svmopt.duality.symbolic.program import Condition, DualProgram


class Features(NamedTuple):
    """A kernel, and the matrices whose rows are the features phi(x) of the rows that are scored.

    Each matrix comes with the name of its rows, or None. `w` is the variable that they multiply.
    """

    kernel: Kernel
    matrices: Sequence[tuple[str | None, cp.Expression]]
    w: cp.Expression


@dataclass(frozen=True, eq=False)
class SymbolicProblem:
    """A cvxpy objective and constraints, whose Lagrangian and dual are derived on first use.

    Attributes
    ----------
    names : mapping, optional
        Names for the multipliers of constraints, by the constraints' ids. By default the margins of
        an SVM are looked for, and any label is used.
    kept : sequence of cvxpy.Constraint
        The constraints whose multipliers stay variables of the dual.
    features : Features, optional
        The kernel, if the problem has one.
    """

    objective: cp.Minimize | cp.Maximize
    constraints: Sequence[cp.Constraint]
    names: Mapping[int, str] | None = None
    kept: Sequence[cp.Constraint] = ()
    features: Features | None = None
    _normal: NormalForm = field(default_factory=NormalForm)

    @property
    def sign(self) -> int:
        """1 for a minimisation and -1 for a maximisation."""
        return 1 if isinstance(self.objective, cp.Minimize) else -1

    @cached_property
    def is_complex(self) -> bool:
        """Whether the problem has complex numbers, and so is derived in their two real parts."""
        return any(leaf.is_complex() for leaf in leaves_of([self.objective, *self.constraints]))

    @cached_property
    def goal(self) -> cp.Minimize | cp.Maximize:
        """The objective in real numbers and in `NormalForm`."""
        return self._normal(self._real.objective)

    @cached_property
    def lagrangian(self) -> Lagrangian:
        """The Lagrangian. Raises ValueError if the problem is not continuous and convex."""
        require_solvable([self.objective, *self.constraints])
        objective = self.goal.expr if self.sign > 0 else -self.goal.expr
        constraints = self._real.constraints
        lagrangian = Lagrangian(objective, constraints, self.names, self._normal)
        if self.is_complex:
            lagrangian.fixed += cp.Problem(self.objective, list(self.constraints)).parameters()
        return lagrangian

    @cached_property
    def elimination(self) -> Elimination:
        """The steps from the Lagrangian to the shortest dual."""
        pairings = (self.lagrangian.by_constraint.get(c.id) for c in self.kept)
        kept = {m for pairing in pairings if pairing is not None for m in pairing.multipliers}
        return Elimination(self.lagrangian, kept)

    def emitted(self, dual: DualProgram) -> tuple[cp.Minimize | cp.Maximize, list[cp.Constraint]]:
        """Return the cvxpy objective and constraints of a dual of this problem."""
        sense = cp.Maximize if self.sign > 0 else cp.Minimize
        objective = sense(emission.expression(dual.objective * self.sign))
        return objective, list(map(emission.constraint, sorted(dual.conditions, key=_place)))

    @cached_property
    def _real(self) -> cp.Problem | SymbolicProblem:
        """This problem, or its equivalent in real numbers at the parameters' present values."""
        if not self.is_complex:
            return self
        objective, *constraints = frozen_copies([self.objective, *self.constraints])
        return internals.in_real_numbers(cp.Problem(objective, constraints))


def _place(condition: Condition) -> tuple[bool, bool]:
    """Return a key that puts a dual's stationarity equations first, then the bounds on alpha."""
    terms = (term for term in condition.left.terms if term.base is not None)
    is_on_alpha = all(isinstance(t.base, Multiplier) and t.base.role is Role.MARGIN for t in terms)
    return condition.variable is None, condition.variable is None and not is_on_alpha
