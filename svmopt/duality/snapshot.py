"""A user's cvxpy problem as an immutable value.

cvxpy stores results on variables, which several problems can share, and reads parameters when it
compiles. A snapshot is a copy of the expression trees with variables of its own, and with constants
in the place of parameters. Nothing writes to it, so any number of threads can solve and check it.
Its variables and constraints keep the ids of the originals, by which values and results are known.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from scipy import linalg

from svmopt.data.arrays import EPSILON, Floats, cached_property, dense
from svmopt.display.words import shortened
from svmopt.duality import internals
from svmopt.duality.internals import Compiled, Values
from svmopt.duality.runs import Runnable

Node: TypeAlias = Any  # a cvxpy expression, constraint or objective, which share no public base
# A semidefinite matrix of order n with a unit diagonal can have eigenvalues down to about -n times
# this, from the rounding of its entries.
_EIGENVALUE_ROUNDING = 64 * EPSILON


class TreeCopy:
    """A function that copies expression trees from the leaves up, each shared node once.

    ``change(original, copy)`` returns what takes the place of each node. For a leaf, `copy` is the
    leaf itself.
    """

    def __init__(self, change: Callable[[Node, Node], Node]) -> None:
        self._change = change
        self._copies: dict[int, tuple[Node, Node]] = {}

    def __call__(self, node: Node) -> Node:
        if isinstance(node, list):
            return [self(item) for item in node]
        if id(node) not in self._copies:
            copy = internals.with_arguments(node, self) if node.args else node
            self._copies[id(node)] = node, self._change(node, copy)
        return self._copies[id(node)][1]


@dataclass(frozen=True, eq=False)
class Snapshot:
    """An immutable copy of a cvxpy problem, with its parameters replaced by their values.

    Attributes
    ----------
    objective : cvxpy.Minimize or cvxpy.Maximize
    constraints : tuple of cvxpy.Constraint
    """

    objective: cp.Minimize | cp.Maximize
    constraints: tuple[cp.Constraint, ...]

    @staticmethod
    def of(objective: cp.Minimize | cp.Maximize, constraints: Iterable[cp.Constraint]) -> Snapshot:
        """Return an immutable copy of a cvxpy problem, with its parameters fixed at their values.

        Raises ValueError if the problem is not continuous and convex.
        """
        parts = [objective, *constraints]
        require_solvable(parts)
        objective, *copies = frozen_copies(parts)
        return Snapshot(objective, tuple(copies))

    @property
    def sign(self) -> int:
        """1 for a minimisation and -1 for a maximisation."""
        return 1 if isinstance(self.objective, cp.Minimize) else -1

    @property
    def terms(self) -> list[cp.Expression]:
        """The terms that are added to give the objective."""
        expression = self.objective.expr
        return expression.args if isinstance(expression, cp.AddExpression) else [expression]

    @cached_property
    def variables(self) -> tuple[cp.Variable, ...]:
        """This copy of a cvxpy problem's variables, which have the originals' ids and no values."""
        return tuple(self.problem().variables())

    @cached_property
    def all_constraints(self) -> tuple[cp.Constraint, ...]:
        """The constraints, and then the domains of the atoms and the variables.

        Outside its domain an atom may still have a value: ``1 / x <= 1`` would hold at x = -1.
        """
        parts = [part for whole in (self.objective, *self.constraints) for part in whole.args]
        domain = {}
        for constraint in (c for part in parts for c in part.domain):
            if constraint.variables() and constraint.is_dcp():
                # A variable that occurs twice gives its domain twice.
                sides = (a.id if isinstance(a, cp.Variable) else id(a) for a in constraint.args)
                domain[type(constraint), *sides] = constraint
        return (*self.constraints, *domain.values()) or (cp.Constant(0) <= 1,)  # one row at least

    @cached_property
    def compiled(self) -> Compiled:
        """The problem compiled to conic form, with its atoms' domains among the constraints."""
        return compiled(self.objective, self.all_constraints)

    def problem(self) -> Runnable:
        """Return a new cvxpy problem with this immutable objective and these constraints.

        Solve it only with `Runnable.run`, which writes no values to the shared variables.
        """
        problem = Runnable(self.objective, list(self.constraints))
        problem.gives_advice = False
        return problem


def frozen_copies(parts: list[Node]) -> list[Node]:
    """Return copies of expressions or constraints, with new variables and no parameters."""
    return TreeCopy(_frozen)(parts)


def compiled(objective: Node, constraints: Iterable[cp.Constraint]) -> Compiled:
    """Return the conic form of expressions that have neither parameters nor values."""
    return Compiled(Snapshot(objective, tuple(constraints)).problem())


def values_of(problem: cp.Problem) -> Values:
    """Return a copy of the present value of each of a problem's variables."""
    return {variable.id: internals.value_of(variable) for variable in problem.variables()}


def require_solvable(parts: list[Node]) -> None:
    """Raise ValueError unless an objective and constraints are convex, and have a variable."""
    require_convex(parts)
    if not any(part.variables() for part in parts):
        raise ValueError("This problem has no variables, and so nothing to solve or to check.")


def require_convex(parts: Iterable[Node]) -> None:
    """Raise ValueError unless each objective or constraint is DCP, in continuous variables."""
    for part in parts:
        if not part.is_dcp():
            raise ValueError(
                f"`{shortened(_least_nonconvex(part))}` is not convex by cvxpy's rules (DCP) where "
                "it stands. Restate it with atoms whose curvature cvxpy knows."
            )
        if is_discrete(part):
            raise ValueError(
                f"`{shortened(part)}` has integer variables, so there is no dual. "
                "Relax them, or name an integer solver in the problem's own solve()."
            )


def _least_nonconvex(node: Node) -> Node:
    """Return the smallest part of an objective, a constraint or an expression that is not DCP."""
    culprits = [part for part in node.args if isinstance(part, cp.Expression) and not part.is_dcp()]
    if not culprits:
        return node
    first = culprits[0]
    if isinstance(first, cp.AddExpression) and all(term.is_dcp() for term in first.args):
        # The sum mixes convex and concave terms, of which its place allows only one kind.
        is_concave = isinstance(node, cp.Maximize) or first is not node.args[0]
        return next(x for x in first.args if not (x.is_concave() if is_concave else x.is_convex()))
    return _least_nonconvex(first)


def is_discrete(part: Node) -> bool:
    """Return whether an objective or a constraint takes integer variables to state."""
    return isinstance(part, cp.FiniteSet) or any(
        v.attributes["integer"] or v.attributes["boolean"] for v in part.variables()
    )


def same_variable(variable: cp.Variable) -> cp.Variable:
    """Return a new variable with the shape, name, id and attributes of this one, and no value."""
    attributes = {name: value for name, value in variable.attributes.items() if value is not False}
    if attributes.get("bounds") is not None:
        attributes["bounds"] = [
            bound.value if isinstance(bound, cp.Expression) else bound
            for bound in attributes["bounds"]
        ]
    return cp.Variable(variable.shape, variable.name(), variable.id, **attributes)


def _frozen(original: Node, copy: Node) -> Node:
    """Return the node that replaces `original` in an immutable copy of a cvxpy expression.

    A variable becomes a new one with the same id, and a parameter a constant. `copy` is the node
    with its arguments already replaced.
    """
    if isinstance(original, cp.Variable):
        return same_variable(original)
    if isinstance(original, cp.Parameter):
        value = internals.value_of(original)
        if value is None:
            raise ValueError(f"The parameter {original.name()} has no value. Give it one.")
        return cp.Constant(value, name=original.name())
    if isinstance(original, cp.Constant):  # it may share its array with the user
        return cp.Constant(original.value.copy(), name=internals.given_name(original))
    return repaired(original, copy)


def repaired(original: Node, copy: Node) -> Node:
    """Return the copy of a node, restated if cvxpy evaluates or compiles that atom wrongly.

    `copy` is `original` with its arguments already replaced. Raises ValueError for a quadratic form
    whose matrix is not semidefinite, and for an indicator.
    """
    if isinstance(original, cp.transforms.indicator):
        raise ValueError("svmopt cannot check an indicator. State its constraints as constraints.")
    if isinstance(original, internals.QuadForm) and _is_fixed(copy.args[1]):
        return _tested_form(original, *copy.args)
    if isinstance(original, cp.upper_tri):  # its value has another shape than it declares
        return cp.reshape(copy, copy.shape, order="F")
    if isinstance(original, internals.Power) and original.p_used == 1:  # it has no gradient
        return copy.args[0]
    # cvxpy compiles these only in a problem that has complex numbers.
    if isinstance(original, cp.real | cp.conj) and copy.args[0].is_real():
        return copy.args[0]
    if isinstance(original, cp.imag) and copy.args[0].is_real():
        return 0 * copy.args[0]
    return copy


def _is_fixed(expression: cp.Expression) -> bool:
    """Return whether an expression has neither variables nor parameters."""
    return expression.is_constant() and not expression.parameters()


def _tested_form(original: Node, x: cp.Expression, matrix: cp.Expression) -> cp.Expression:
    """Return ``x' matrix x``, or raise ValueError if it lacks the curvature of the atom `original`.

    cvxpy takes ``psd_wrap`` on trust, and its own test has an absolute tolerance.
    """
    values = dense(matrix.value)
    if original.is_atom_convex() and _is_semidefinite(values):
        return internals.QuadForm(x, cp.psd_wrap(matrix))
    if not original.is_atom_convex() and _is_semidefinite(-values):
        return internals.QuadForm(x, internals.nsd_wrap(matrix))
    eigenvalues = linalg.eigvalsh(values)
    raise ValueError(
        f"The matrix of `{shortened(original)}` has eigenvalues from {eigenvalues[0]:.3g} to "
        f"{eigenvalues[-1]:.3g}, so it is not semidefinite and the problem is not convex. If that "
        "is only rounding, compute it in float64, or set its negative eigenvalues to 0."
    )


def _is_semidefinite(matrix: Floats) -> bool:
    """Return whether a symmetric matrix is positive semidefinite to rounding, in any units."""
    diagonal = matrix.diagonal().real
    rounding = len(matrix) * _EIGENVALUE_ROUNDING
    # A diagonal entry that is 0 but for rounding has no size of its own.
    least = EPSILON * diagonal.max() / rounding or math.ulp(1)
    sizes = np.sqrt(np.where(diagonal > 0, diagonal, abs(least)))
    scaled = matrix / sizes / sizes[:, None] + rounding * np.eye(len(matrix))
    try:
        linalg.cholesky(scaled, overwrite_a=True)
    except linalg.LinAlgError:
        return False
    return True
