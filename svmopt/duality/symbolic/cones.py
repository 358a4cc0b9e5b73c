"""The multipliers of constraints, each of which lies in the dual of its constraint's cone."""

from __future__ import annotations

import operator
from functools import partial

import cvxpy as cp
import numpy as np

from svmopt.data.arrays import dense
from svmopt.duality import internals
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.snapshot import Node, TreeCopy
from svmopt.duality.symbolic import functions
from svmopt.duality.symbolic.combinations import Combination
from svmopt.duality.symbolic.conjugates import Conjugate
from svmopt.duality.symbolic.maps import Reshape, Select, Selection
from svmopt.duality.symbolic.monomials import stored_entries
from svmopt.duality.symbolic.names import Names
from svmopt.duality.symbolic.program import Condition, at_least_zero, at_most

INEQUALITIES = (cp.constraints.Inequality, cp.NonNeg, cp.NonPos)
EQUALITIES = (cp.constraints.Equality, cp.Zero)


def dual_cone(constraint: cp.Constraint, names: Names, sign: int = 1) -> Conjugate | None:
    """Return a constraint's part of the Lagrangian, with new multipliers from `names`.

    The maximum of that part over the multipliers is 0 if the constraint holds, and infinite if not.
    The multipliers have cvxpy's signs, except that an equality's is multiplied by `sign`. Returns
    None if there is no rule for this kind of constraint.
    """
    sides = constraint.args
    if isinstance(constraint, INEQUALITIES + EQUALITIES):
        lam = names.of_node(constraint, constraint.shape)
        is_equality = isinstance(constraint, EQUALITIES)
        weight = -lam if isinstance(constraint, cp.NonNeg) else lam * sign
        shares = list(zip(sides, (weight, -weight), strict=False))
        return Conjugate(shares, domain=[] if is_equality else [at_least_zero(lam)])
    if isinstance(constraint, cp.PSD):
        S = names.of_node(constraint, constraint.shape, symmetric=True)
        return Conjugate([(sides[0], -S)], domain=[Condition("cone", (S,), cp.PSD)])
    if not isinstance(constraint, cp.SOC | cp.ExpCone | cp.PowCone3D | cp.PowConeND):
        return None

    # A scalar multiplier reads better than one of shape (1,).
    parts = [names.of_node(constraint, () if x.size == 1 else x.shape) for x in sides]
    weights = [-part.mapped(Reshape(x.shape)) for part, x in zip(parts, sides, strict=True)]
    if isinstance(constraint, cp.SOC):
        head, tail = parts
        size = functions.norm(tail, axes=(constraint.axis,) if head.shape else None)
        domain = [at_most(size, head)]
    elif isinstance(constraint, cp.ExpCone):
        r, s, t = parts
        weights[0] = -weights[0]
        entropy = functions.entrywise(functions.REL_ENTR, r, t)
        domain = [at_least_zero(r), at_least_zero(t), at_most(entropy - r, s)]
    else:
        cone = partial(_dual_power_cone, constraint)
        domain = [Condition("cone", tuple(-weight for weight in weights), cone)]
    return Conjugate(list(zip(sides, weights, strict=True)), domain=domain)


def _dual_power_cone(primal: cp.Constraint, *parts: cp.Expression) -> cp.Constraint:
    """Return the constraint that `parts` lie in the dual of the power cone `primal`."""
    a = primal.alpha
    if isinstance(primal, cp.PowConeND):
        return cp.PowConeND(parts[0] / a, parts[1], a, axis=primal.axis)
    return cp.PowCone3D(parts[0] / a, parts[1] / (1 - a), parts[2], a)


def attribute_constraints(variable: cp.Variable) -> list[cp.Constraint]:
    """Return the constraints that a variable's attributes, such as ``nonneg=True``, stand for."""
    has = variable.attributes
    constraints = []
    if has["nonneg"] or has["pos"]:
        constraints.append(variable >= 0)
    if has["nonpos"] or has["neg"]:
        constraints.append(variable <= 0)
    if has["PSD"] or has["NSD"]:
        constraints.append(cp.PSD(variable if has["PSD"] else -variable))
    if has["bounds"] is not None:
        for compare, bound in zip((operator.ge, operator.le), variable.bounds, strict=True):
            constraints.append(compare(variable, bound))
    return constraints


def free_part(variable: cp.Variable, gradient: Combination) -> Combination:
    """Return the part of a gradient that must vanish, given the entries that a variable fixes."""
    if variable.sparse_idx is not None:
        return gradient.mapped(Select(Selection(variable.shape, tuple(variable.sparse_idx))))
    if variable.attributes["diag"]:
        return gradient.mapped(
            Select(Selection(variable.shape, np.diag_indices(variable.shape[0])))
        )
    if any(variable.attributes[name] for name in ("symmetric", "PSD", "NSD")):
        return (gradient + gradient.transposed()) / 2
    return gradient


def has_infinite_bound(constraint: cp.Constraint) -> bool:
    """Return whether an inequality has a constant or a parameter with an infinite entry."""
    leaves = [*constraint.constants(), *constraint.parameters()]
    return isinstance(constraint, INEQUALITIES) and any(map(_is_infinite, leaves))


def finite_part(constraint: cp.Constraint) -> cp.Constraint | None:
    """Return an inequality without the entries whose bound is infinite, or None if all are."""
    ones = {variable.id: np.ones(variable.shape) for variable in constraint.variables()}
    excess = dense(Evaluation(ones)(constraint.expr)) * (
        -1 if isinstance(constraint, cp.NonNeg) else 1
    )
    is_bound = np.broadcast_to(excess != -np.inf, constraint.shape)
    if not is_bound.any():
        return None
    if not np.isfinite(excess[is_bound]).all():
        return constraint  # it cannot be met, which the error on its constant will say

    def finite(original: Node, copy: Node) -> Node:
        """Return a leaf with 0 for its infinite entries, and any other node as it is."""
        if not isinstance(original, cp.Constant | cp.Parameter) or not _is_infinite(original):
            return copy
        value = np.nan_to_num(dense(original.value), nan=np.nan, posinf=0, neginf=0)
        return cp.Constant(value, name=internals.given_name(original))

    sides = TreeCopy(finite)(list(constraint.args))
    key = Selection.of_mask(is_bound).key
    sides = [
        x if x.shape in ((), constraint.shape) else cp.broadcast_to(x, constraint.shape)
        for x in sides
    ]
    return constraint.copy([x[key] if x.ndim else x for x in sides])


def _is_infinite(leaf: cp.Constant | cp.Parameter) -> bool:
    """Return whether a constant or a parameter has an infinite entry."""
    return leaf.value is not None and bool(np.isinf(stored_entries(leaf)).any())
