"""The duality gap as a sum of non-negative terms, one for each constraint and nonlinear atom.

Take a feasible primal point, and multipliers that meet all the dual's conditions. Then P - D is the
sum of

    -lam g(x)                                for each constraint g(x) <= 0, and
    lam f(u) + lam f*(v / lam) - <v, u>      for each atom f(u) of weight lam.

The first is non-negative by feasibility, and the second by the Fenchel-Young inequality. So both
points are optimal exactly if every term is 0, and a gap can be traced to its terms and their rows.
"""

from __future__ import annotations

from typing import NamedTuple

import cvxpy as cp
import numpy as np

from svmopt.data.arrays import Floats, dense
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.internals import Values
from svmopt.duality.symbolic import emission, maps
from svmopt.duality.symbolic.adjoints import axes_of
from svmopt.duality.symbolic.combinations import Combination
from svmopt.duality.symbolic.conjugates import constant_weight
from svmopt.duality.symbolic.lagrangian import Pairing
from svmopt.duality.symbolic.monomials import plain_number


class Measured(NamedTuple):
    """One term of the gap, and its multiplier, each with an entry for each row of the term."""

    shares: Floats
    multiplier: Floats


def weighted(pairing: Pairing) -> cp.Expression:
    """Return ``lam f(u)`` for an atom, and 0 for a constraint, with the rows of `affine_side`."""
    if isinstance(pairing.node, cp.Constraint):
        return cp.Constant(0)
    value = _times(pairing.weight, pairing.node)
    return value if _has_rows(pairing) else _total(value)


def affine_side(pairing: Pairing, sign: int = 1, *, is_summed: bool = False) -> cp.Expression:
    """Return ``<v, u> - lam f*(v / lam)`` for an atom, or ``lam g(x)`` for a constraint.

    The result is multiplied by `sign`. It has an entry for each entry of the atom or constraint if
    it separates into such, unless `is_summed`, and is otherwise a scalar.
    """
    node = pairing.node
    has_rows = _has_rows(pairing) and not is_summed
    parts = []
    for u, v in pairing.conjugate.shares:
        if not v or plain_number(u) == 0:
            continue
        product = _times(v * sign, u) if has_rows else _inner_product(v * sign, u)
        if has_rows and product.shape != node.shape:
            product = cp.reshape(cp.sum(product, axis=axes_of(node)), node.shape, order="F")
        parts.append(product)
    offset = pairing.conjugate.offset * sign
    if offset or not parts:
        parts.append(emission.expression(offset if has_rows else offset.total()))
    return sum(parts[1:], parts[0])


def measured(pairing: Pairing, values: Values) -> Measured:
    """Return a term of the gap at the `values` of the variables and of all multipliers, by id.

    Where a row has a vector of multipliers, its multiplier is their Euclidean norm.
    """
    value_of = Evaluation(values)
    shares = np.asarray(dense(value_of(weighted(pairing) - affine_side(pairing))), float)
    multipliers = [np.asarray(values[m.variable.id], float) for m in pairing.multipliers]
    if len(multipliers) == 1 and multipliers[0].size == shares.size:
        return Measured(shares, multipliers[0].reshape(shares.shape))
    squares = np.zeros(shares.shape)
    for multiplier in multipliers:
        is_by_row = multiplier.shape == shares.shape
        axes = axes_of(pairing.node) if shares.shape and not is_by_row else None
        squares += multiplier**2 if is_by_row else np.sum(multiplier**2, axes).reshape(shares.shape)
    return Measured(shares, np.sqrt(squares))


def _has_rows(pairing: Pairing) -> bool:
    """Return whether a term of the gap has a non-negative part for each entry of its node."""
    node = pairing.node
    offset = pairing.conjugate.offset
    if node.size == 1 or (offset and offset.shape != node.shape):
        return False
    shapes = {v.shape for _, v in pairing.conjugate.shares}
    if isinstance(node, cp.Constraint):
        return not isinstance(node, cp.PSD | cp.SOC) and shapes == {node.shape}
    is_reduction = getattr(node, "axis", None) is not None and shapes == {node.args[0].shape}
    reduced = maps.sum_over(node.args[0].shape, axes_of(node)).shape
    return shapes == {node.shape} or (is_reduction and np.prod(reduced) == node.size)


def _times(weight: Combination, u: cp.Expression) -> cp.Expression:
    """Return a weight times an expression, entry by entry."""
    c = constant_weight(weight)
    product = cp.multiply(emission.expression(weight) if c is None else emission.constant(c), u)
    return product if product.shape == weight.shape else cp.broadcast_to(product, weight.shape)


def _inner_product(v: Combination, u: cp.Expression) -> cp.Expression:
    """Return the sum of the products of the entries of a weight and an expression."""
    if len(v.shape) == 1 and v.shape == u.shape and u.size > 1:
        return emission.expression(v) @ u
    return _total(_times(v, u))


def _total(u: cp.Expression) -> cp.Expression:
    """Return the sum of the entries of an expression."""
    return cp.sum(u) if u.shape else u
