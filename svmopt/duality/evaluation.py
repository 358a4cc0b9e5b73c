"""The objective of a snapshot at given values, and how far those violate each constraint."""

from __future__ import annotations

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from svmopt.data.arrays import EPSILON, Floats, dense
from svmopt.display.words import shortened
from svmopt.duality import internals
from svmopt.duality.internals import Values
from svmopt.duality.snapshot import Node, Snapshot, TreeCopy, same_variable
from svmopt.kkt.cones import into_exponential, into_power

# No floats may hit the optimum exactly. What a change of each value by this share can do to the
# objective or a constraint is put down to rounding. A few random changes estimate it.
ROUNDING = 64 * EPSILON
_CHANGES = 3
# Atoms that are defined on non-negative arguments, and have no value just below 0.
_NONNEGATIVE_DOMAIN = (internals.Power, internals.GeoMean, cp.entr, cp.rel_entr, cp.kl_div)


class Measured(NamedTuple):
    """A problem's objective, its rounding error and the constraints' violations at one point."""

    objective: float
    rounding: float  # how far the last digits of the point can move the objective
    violations: list[Floats]  # beyond rounding, for each entry or cone of each constraint

    @property
    def has_violation(self) -> bool:
        """Whether any constraint is violated beyond rounding."""
        return any(distances.any() for distances in self.violations)


class Evaluation:
    """A function from a cvxpy expression to its value at `values`, which writes to no variable.

    An argument that is outside its atom's domain is moved onto the boundary. The domain is a
    constraint like any other, and is judged as one.
    """

    def __init__(self, values: Values) -> None:
        self._values = values
        self._variables: list[cp.Variable] = []
        self._copy = TreeCopy(self._with_values)

    @np.errstate(all="ignore")
    def __call__(self, expression: Node) -> Any:
        return self._copy(expression).value

    def gradients(self, expression: Node) -> Values:
        """Return an expression's transposed Jacobian in each of its variables, by their ids."""
        return {variable.id: part for variable, part in self._copy(expression).grad.items()}

    @np.errstate(all="ignore")
    def measure(self, snapshot: Snapshot) -> Measured:
        """Return a problem's objective, its rounding error and the violations at these values.

        The violations are those of each constraint, and of the domains of the atoms and variables.
        """
        constraints = self._copy(list(snapshot.all_constraints))
        objective = float(np.real(self(snapshot.objective)))
        violations = [_distances(constraint) for constraint in constraints]

        rounding = ROUNDING * abs(objective) / _CHANGES
        by_rounding = [np.zeros_like(distances) for distances in violations]
        rng = np.random.default_rng(0)
        for _ in range(_CHANGES):
            self._assign(rng)
            rounding = np.fmax(rounding, abs(np.real(self(snapshot.objective)) - objective))
            for k, constraint in enumerate(constraints):
                if violations[k].any():
                    by_rounding[k] = np.fmax(
                        by_rounding[k], abs(_distances(constraint) - violations[k])
                    )
        self._assign(None)

        beyond = [
            np.maximum(distances - np.nan_to_num(change, posinf=0), 0)
            for distances, change in zip(violations, by_rounding, strict=True)
        ]
        return Measured(objective, float(np.nan_to_num(rounding, posinf=0)), beyond)

    def _assign(self, rng: np.random.Generator | None) -> None:
        """Set the private copies of the variables to their values, perturbed if `rng` is given.

        The random perturbation is of the last digits, and serves to estimate rounding errors.
        """
        for variable in self._variables:
            value = self._values[variable.id]
            if rng is not None:
                changes = rng.choice([-1, 1], variable.shape) * rng.uniform(0.5, 1, variable.shape)
                if variable.ndim == 2 and variable.is_hermitian():
                    changes = (changes + changes.T) / 2
                value = value * (1 + ROUNDING * changes)
            variable.save_value(value)

    def _with_values(self, original: Node, copy: Node) -> Node:
        """Return the node that replaces `original` in the copy of an expression to be evaluated.

        A variable becomes a new one that holds its value. An atom of non-negative domain has its
        arguments clipped at 0. Any other node is `copy`, whose arguments are already replaced.
        """
        if isinstance(original, cp.Variable):
            variable = same_variable(original)
            variable.save_value(self._values[original.id])
            self._variables.append(variable)
            return variable
        if isinstance(original, _NONNEGATIVE_DOMAIN) and internals.has_domain(original):
            return copy.copy([cp.maximum(argument, 0) for argument in copy.args])
        return copy


def _distances(constraint: cp.Constraint) -> Floats:
    """Return by how much each entry or cone of a constraint is violated.

    For some cones, cvxpy's own ``residual`` would run a solver.
    """
    if isinstance(constraint, cp.RelEntrConeQuad | cp.OpRelEntrConeQuad):
        raise ValueError(
            f"svmopt cannot measure the {type(constraint).__name__} `{shortened(constraint)}`. "
            "State it with atoms, such as rel_entr."
        )
    if isinstance(constraint, cp.PowConeND):
        W, z, a = (part.value for part in (*constraint.args, constraint.alpha))
        W, a = (np.atleast_2d(part if constraint.axis else part.T) for part in (W, a))
        points = np.c_[W, flat(z)]
        return np.linalg.norm(into_power(points, a) - points, axis=1)
    if not isinstance(constraint, cp.ExpCone | cp.PowCone3D):
        return flat(constraint.residual)
    points = np.column_stack([flat(part.value) for part in constraint.args])
    if isinstance(constraint, cp.ExpCone):
        return np.linalg.norm(into_exponential(points) - points, axis=1)
    a = flat(constraint.alpha.value)
    return np.linalg.norm(into_power(points, np.c_[a, 1 - a]) - points, axis=1)


def flat(value: Any) -> Floats:
    """Return a value of any shape as a vector, by columns as cvxpy orders it."""
    return np.ravel(dense(value), order="F")
