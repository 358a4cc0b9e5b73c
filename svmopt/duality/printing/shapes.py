"""What the printer reads from the shapes and the structure of cvxpy expressions."""

from __future__ import annotations

import operator
from fractions import Fraction
from functools import reduce
from typing import NamedTuple, TypeAlias

import cvxpy as cp
import numpy as np

from svmopt.duality import internals
from svmopt.duality.snapshot import Node
from svmopt.duality.symbolic.monomials import exact, plain_number

#: An index letter for each axis of an expression, and "" for an axis of length 1. The empty tuple
#: stands for the whole expression.
At: TypeAlias = tuple[str, ...]


class Factors(NamedTuple):
    """A product or a quotient, taken entry by entry, as a number and its other factors."""

    number: Fraction
    above: list[cp.Expression]
    below: list[cp.Expression]


def factors_of(node: cp.Expression) -> Factors:
    """Return the factors of a nest of entrywise products, quotients and minus signs."""
    node = unbroadcast(node)
    value = plain_number(node)
    if value is not None and np.isfinite(value):
        return Factors(exact(value), [], [])
    if isinstance(node, internals.NegExpression):
        number, above, below = factors_of(node.args[0])
        return Factors(-number, above, below)
    if isinstance(node, cp.multiply | internals.DivExpression):
        first, second = map(factors_of, node.args)
        if isinstance(node, cp.multiply):
            return Factors(
                first.number * second.number, first.above + second.above, first.below + second.below
            )
        if second.number:
            return Factors(
                first.number / second.number, first.above + second.below, first.below + second.above
            )
        return Factors(first.number, first.above, [*first.below, node.args[1]])
    if is_square_of_number(node):
        base, *divisors = node.args
        square = factors_of(base).number ** 2
        if not divisors:
            return Factors(square, [], [])
        return factors_of(cp.Constant(float(square * base.size)) / divisors[0])
    return Factors(Fraction(1), [node], [])


def is_square_of_number(node: cp.Expression) -> bool:
    """Return whether an atom squares a plain number, or sums the squares of equal numbers."""
    is_square = isinstance(node, cp.Power) and node.p_used == 2
    if not (is_square or (isinstance(node, cp.quad_over_lin) and node.size == 1)):
        return False
    _, above, below = factors_of(node.args[0])
    return not above and not below


def scalar_and_array(node: cp.Expression) -> tuple[cp.Expression | None, cp.Expression]:
    """Split a product into its scalar factors and the rest, or return None and the product."""
    value, above, below = factors_of(node)
    scalars = [[x for x in part if x.size == 1] for part in (above, below)]
    arrays = [[x for x in part if x.size > 1] for part in (above, below)]
    if not arrays[0] or (value == 1 and not any(scalars)):
        return None, node
    array = _quotient(*arrays)
    if array.shape != node.shape:
        return None, node
    return _quotient([cp.Constant(float(value)), *scalars[0]], scalars[1]), array


def _quotient(above: list[cp.Expression], below: list[cp.Expression]) -> cp.Expression:
    """Return the product of the factors `above`, divided by each of those `below`."""
    return reduce(operator.truediv, below, reduce(cp.multiply, above))


def is_multiple_of(node: cp.Expression, vector: cp.Expression) -> bool:
    """Return whether an expression is a vector, or a product that has it as a factor."""
    return any(factor is vector for factor in factors_of(node).above)


def unbroadcast(node: Node) -> Node:
    """Return the expression inside any broadcasts, or the node itself if it is no broadcast."""
    while isinstance(node, internals.Promote | cp.broadcast_to):
        node = node.args[0]
    return node


def aligned(at: At, node: cp.Expression) -> At:
    """Return the index letters of an expression that is broadcast to one with the letters `at`."""
    if not at or node.size == 1:
        return ()
    letters = at[len(at) - node.ndim :]
    return tuple(
        letter if size > 1 else "" for letter, size in zip(letters, node.shape, strict=True)
    )


def keeps_its_axes(reshape: cp.reshape) -> bool:
    """Return whether a reshape only adds or removes axes of length 1."""
    before, after = ([size for size in x.shape if size > 1] for x in (reshape.args[0], reshape))
    return before == after


def relabelled(at: At, shape: tuple[int, ...]) -> At:
    """Return the letters of `at`, in order, on the axes of `shape` that are longer than 1."""
    letters = iter(filter(None, at))
    return tuple(next(letters) if size > 1 else "" for size in shape) if any(at) else ()


def summands_of(node: cp.Expression) -> list[cp.Expression]:
    """Return the terms of a sum, or any other expression as its only term."""
    return list(node.args) if isinstance(node, cp.AddExpression) else [node]


def reads_by_entry(node: Node) -> bool:
    """Return whether an array or a constraint on one reads better with an index than as a whole.

    That is so if it multiplies arrays entry by entry, applies a function to each entry or line, or
    adds a scalar variable to each entry.
    """
    if not node.args or node.size == 1:
        return False
    if isinstance(node, cp.multiply | internals.DivExpression):
        _, above, below = factors_of(node)
        arrays = [x for x in above + below if x.size > 1]
        return len(arrays) > 1 or any(x.size > 1 for x in below) or any(map(reads_by_entry, arrays))
    if isinstance(node, cp.Constraint | cp.AddExpression | internals.NegExpression | cp.abs):
        narrow = [x for x in map(unbroadcast, node.args) if x.shape != node.shape]
        is_broadcast = any(x.size > 1 or not x.is_constant() for x in narrow)
        return is_broadcast or any(reads_by_entry(unbroadcast(x)) for x in node.args)
    return isinstance(node, cp.Sum) or not internals.is_affine_atom(node)
