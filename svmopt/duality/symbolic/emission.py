"""The expressions and conditions of a symbolic dual as cvxpy objects, in the form that is printed.

A `Combination` is multiplied out. Here the maps that its terms share are factored out again.
"""

from __future__ import annotations

import math
import operator
from fractions import Fraction
from functools import reduce

import cvxpy as cp
import numpy as np
from scipy import sparse

from svmopt.duality.symbolic import functions, maps
from svmopt.duality.symbolic.combinations import Call, Combination, Multiplier, Term
from svmopt.duality.symbolic.described import Described, matrix_of_map
from svmopt.duality.symbolic.maps import Map, Place, Selection
from svmopt.duality.symbolic.monomials import Monomial, Powers
from svmopt.duality.symbolic.program import Condition


def expression(u: Combination) -> cp.Expression:
    """Return a combination as a cvxpy expression, with its linear terms first."""
    if not u:
        return _repeated(cp.Constant(0), u.shape)
    groups: dict[object, list[tuple[Term, Fraction]]] = {}
    for term, number in u.terms.items():
        groups.setdefault(_group_of(term), []).append((term, number))
    parts = [Combination(u.shape, terms) for terms in groups.values()]
    if len(parts) > 1 and _is_negative(parts[0]):  # a sum reads best from a positive term
        parts.sort(key=_is_negative)
    summands = [_group(part) for part in parts]
    return cp.AddExpression(summands) if len(summands) > 1 else summands[0]


def factored(u: Combination) -> cp.Expression:
    """Return a combination as a cvxpy expression, with any factor of all its terms in front."""
    factor = functions.common_factor(u) if len(u.terms) > 1 else Monomial()
    factor = factor * (1 if factor.number > 0 else -1)
    return _scaled(expression(u / factor), factor)


def constraint(condition: Condition) -> cp.Constraint:
    """Return a condition as a cvxpy constraint, with each term on its usual side."""
    if condition.cone is not None:
        return condition.cone(*map(expression, condition.parts))
    u = condition.left
    left = _left_side(condition)
    divisor = Fraction(1)
    if left:
        is_bound = condition.kind == "<=" and len(left.terms) == 1
        first = next(iter(left.terms.values()))
        divisor = first if is_bound or not u - left else first / abs(first)
    sides = expression(left / divisor), expression((left - u) / divisor)
    if condition.kind == "==":
        return cp.constraints.Equality(*sides)
    return cp.constraints.Inequality(*(sides if divisor > 0 else reversed(sides)))


def constant(value: Monomial) -> cp.Expression:
    """Return a monomial as a cvxpy expression."""
    return _scaled(None, value)


def _left_side(condition: Condition) -> Combination:
    """Return the terms of an equation or an inequality that belong on its left side."""
    varying = condition.left.part(lambda term: term.multipliers)
    if not varying.is_affine:
        return varying.part(lambda term: isinstance(term.base, Call))
    if all(isinstance(term.last_map, maps.Sum) for term in varying.terms):
        return varying
    bare = varying.part(lambda term: not term.chain) or varying
    is_negative = _is_negative(bare) and (condition.kind == "==" or max(bare.terms.values()) < 0)
    return bare.part(lambda term: (bare.terms[term] < 0) == is_negative)


def _is_negative(u: Combination) -> bool:
    """Return whether the first term of a combination has a minus sign."""
    return next(iter(u.terms.values()), 0) < 0


def _group_of(term: Term) -> object:
    """Return a key that is equal for the terms which are written under one map."""
    if not term.chain:
        return term
    last = term.chain[-1]
    if isinstance(last, Place):
        return Place
    if isinstance(last, maps.Sum):  # one sum sign is for terms that are alike
        kind = term.base.function if isinstance(term.base, Call) else term.base is None
        return term.chain[-2:], term.inner_shape, term.scalars, kind
    return last, term.inner_shape


def _group(u: Combination) -> cp.Expression:
    """Return the cvxpy expression of one term, or of several that share their last map."""
    value = u.monomial
    if value is not None:
        return _repeated(constant(value), u.shape)
    term = next(iter(u.terms))
    if not term.chain:
        assert term.base is not None
        return _scaled(_base(term.base), u.coefficient(term))
    if isinstance(term.chain[-1], maps.Broadcast):
        return _repeated(expression(u.without_last_map()), u.shape)

    factor = functions.common_factor(u)
    if isinstance(term.chain[-1], Place):
        return _scaled(_placed(u / factor), factor)
    return _scaled(_mapped(expression((u / factor).without_last_map()), term.chain[-1]), factor)


def _base(base: Multiplier | Call) -> cp.Expression:
    """Return the cvxpy expression of a multiplier or a function value."""
    if isinstance(base, Multiplier):
        return base.variable
    return base.function.atom(*map(factored, base.arguments), *base.options)


def _mapped(x: cp.Expression, step: Map) -> cp.Expression:
    """Return a linear map of a cvxpy expression. `_repeated` and `_placed` have the other maps."""
    match step:
        case maps.Scale(powers=powers):
            return _scaled(x, Monomial(powers=powers))
        case maps.Sum(shape=shape, axes=axes):
            return cp.sum(x, axis=(axes if len(axes) > 1 else axes[0]) if shape else None)
        case maps.Reshape(shape=shape, order=order):
            return cp.reshape(x, shape, order=order)
        case maps.Transpose(axes=axes):
            return x.T if len(axes) == 2 else cp.transpose(x, axes)
        case maps.Product(matrix=symbol, is_transposed=is_transposed, side=side):
            matrix = symbol.expression.T if is_transposed else symbol.expression
            return matrix @ x if side == "left" else x @ matrix
    assert isinstance(step, maps.Select)
    return x[step.selection.key]


def _repeated(x: cp.Expression, shape: maps.Shape) -> cp.Expression:
    """Return a cvxpy expression broadcast to a shape."""
    if x.shape == shape:
        return x
    return cp.broadcast_to(x, shape) if x.ndim else cp.promote(x, shape)


def _placed(u: Combination) -> cp.Expression:
    """Return a sum of pieces, each at its place in an array of zeros: stacked, if they can be."""
    pieces = functions.disjoint_pieces(u)
    if pieces and len(u.shape) == 1 and all(map(_is_contiguous, pieces)):
        return _stacked(pieces, u.shape[0])
    summands = []
    for selection, piece in functions.pieces_of(u).items():
        entries = _selector(selection).T @ _vector(expression(piece))
        summands.append(entries if len(u.shape) == 1 else cp.reshape(entries, u.shape, order="F"))
    return reduce(operator.add, summands)


def _is_contiguous(selection: Selection) -> bool:
    """Return whether a selection takes consecutive entries, in order."""
    return bool(np.all(np.diff(selection.positions.ravel(order="F")) == 1))


def _stacked(pieces: dict[Selection, Combination], length: int) -> cp.Expression:
    """Return a vector of this length with each piece at its entries, and 0 elsewhere."""
    parts = []
    end = 0
    for selection in sorted(pieces, key=lambda selection: min(selection.entries)):
        start = min(selection.entries)
        parts.append(np.zeros(start - end))
        parts.append(_vector(expression(pieces[selection])))
        end = start + len(selection.entries)
    parts.append(np.zeros(length - end))
    return cp.hstack([part for part in parts if part.size])


def _vector(x: cp.Expression) -> cp.Expression:
    """Return the entries of a cvxpy expression as a vector, by columns."""
    return x if x.ndim == 1 else cp.vec(x, order="F")


def _selector(selection: Selection) -> Described:
    """Return the matrix E of zeros and ones for which ``E @ vec(u)`` is ``vec(u[key])``."""
    columns = selection.positions.ravel(order="F")
    entries = np.ones(len(columns)), (np.arange(len(columns)), columns)
    matrix = sparse.csc_array(entries, shape=(len(columns), math.prod(selection.source)))
    u = cp.Variable(selection.source, name="u")
    return matrix_of_map(matrix, "E", u, u[selection.key])


def _scaled(x: cp.Expression | None, factor: Monomial) -> cp.Expression:
    """Return a cvxpy expression times a monomial, or the monomial alone if x is None."""
    if factor.number < 0:
        return -_scaled(x, -factor)
    above = _factors(factor.powers, 1)
    below = _factors(factor.powers, -1)
    if factor.number != 1 or (not above and (below or x is None)):
        above.insert(0, cp.Constant(float(factor.number)))
    if below:
        above = [reduce(cp.multiply, above) / reduce(cp.multiply, below)]
    return reduce(cp.multiply, above if x is None else [*above, x])


def _factors(powers: Powers, sign: int) -> list[cp.Expression]:
    """Return the factors of a product whose exponents have this sign, without that sign."""
    factors = []
    for symbol, power in powers:
        x = symbol.expression
        # cvxpy defines odd powers only for x >= 0.
        factors += [cp.square(x)] if sign * power == 2 else sign * power * [x]
    return factors
