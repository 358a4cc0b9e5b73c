"""The adjoint of each affine atom, which hands the atom's weight on to its arguments.

If the Lagrangian holds ``<weight, A u>``, then it holds ``<A' weight, u>``.
"""

from __future__ import annotations

from collections.abc import Iterator

import cvxpy as cp
import numpy as np
from scipy import sparse

from svmopt.data.arrays import dense
from svmopt.duality import internals
from svmopt.duality.snapshot import frozen_copies
from svmopt.duality.symbolic import maps
from svmopt.duality.symbolic.combinations import Combination
from svmopt.duality.symbolic.described import Described, matrix_of_map
from svmopt.duality.symbolic.maps import Place, Product, Reshape, Select, Selection, Transpose
from svmopt.duality.symbolic.monomials import Monomial, Symbol

#: An expression, and the weight with which it enters the Lagrangian.
Share = tuple[cp.Expression, Combination]


def adjoint(atom: cp.Expression, weight: Combination) -> list[Share] | None:
    """Return the arguments of an affine atom, each with the weight that falls to it.

    A weight may have the shape to which its argument is broadcast. Returns None for an atom that
    has no rule here, and needs `adjoint_by_matrix`.
    """
    u = atom.args[0]
    last = atom.args[-1]
    match atom:
        case cp.AddExpression() | internals.Promote() | cp.broadcast_to() | internals.Wrap():
            return [(argument, weight) for argument in atom.args]
        case internals.NegExpression():
            return [(u, -weight)]
        case cp.multiply():
            factor, varying = (u, last) if u.is_constant() else (last, u)
            return [(varying, weight * Monomial.of(factor))]
        case internals.DivExpression():
            return [(u, weight / Monomial.of(last))]
        case cp.MulExpression() if 0 < u.ndim <= 2 and 0 < last.ndim <= 2:
            return [_of_product(u, last, weight)]
        case cp.Sum():
            return [(u, spread(weight, u.shape, axes_of(atom)))]
        case cp.reshape():
            return [(u, weight.mapped(Reshape(u.shape, atom.order)))]
        case cp.transpose():
            axes = np.arange(u.ndim)[list(atom.axes or reversed(range(u.ndim)))]
            return [(u, weight.mapped(Transpose(u.shape, tuple(np.argsort(axes).tolist()))))]
        case internals.index() | internals.special_index():
            place = Place(Selection(u.shape, internals.key_of(atom)))
            return [(u, weight.mapped(Reshape(place.selection.positions.shape), place))]
        case internals.Hstack():
            return list(_of_stack(atom, weight, axis=min(1, atom.ndim - 1)))
        case internals.Vstack():
            return list(_of_stack(atom, weight, axis=0))
        case internals.Concatenate() if atom.axis is not None:
            return list(_of_stack(atom, weight, axis=atom.axis % atom.ndim))
        case cp.Trace() if u.ndim == 2:
            identity = Described(np.eye(u.shape[0]), "I", "is the identity matrix")
            return [(u, weight.broadcast(u.shape) * Monomial.of(identity))]
    return None


def adjoint_by_matrix(atom: cp.Expression, weight: Combination) -> list[Share]:
    """Return the weights of any affine atom's arguments, by the matrices that cvxpy compiles.

    Parameters among the constant arguments enter at their present values.
    """
    varying = [k for k, argument in enumerate(atom.args) if not argument.is_constant()]
    arguments = [frozen_copies([x])[0] if x.is_constant() else x for x in atom.args]
    for k in varying:
        shape = atom.args[k].shape
        name = "u" if len(varying) == 1 else f"u{k + 1}"
        arguments[k] = cp.Variable(shape, name=name, value=np.zeros(shape))
    linear = atom.copy(arguments)

    flat = weight.mapped(Reshape((atom.size,)))
    at_zero = np.reshape(dense(linear.value), atom.shape, order="F")
    shares = [(cp.Constant(at_zero), weight)]
    jacobians = linear.grad
    for k in varying:
        u = arguments[k]
        jacobian = jacobians[u] if sparse.issparse(jacobians[u]) else np.atleast_2d(jacobians[u])
        matrix = matrix_of_map(jacobian.T, "M", u, linear)
        transposed = Product((u.size,), Symbol(matrix), is_transposed=True)
        shares.append((atom.args[k], flat.mapped(transposed, Reshape(u.shape))))
    return shares


def axes_of(atom: cp.Expression) -> tuple[int, ...]:
    """Return the axes of its argument that an atom such as a sum or a norm reduces, in order."""
    ndim = atom.args[0].ndim
    axis = getattr(atom, "axis", None)
    return tuple(range(ndim) if axis is None else sorted(np.atleast_1d(axis) % ndim))


def spread(weight: Combination, shape: maps.Shape, axes: tuple[int, ...]) -> Combination:
    """Return the adjoint of summing an array of this shape over `axes`, which repeats `weight`."""
    return weight.mapped(Reshape(maps.with_ones(shape, axes))).broadcast(shape)


def _of_product(left: cp.Expression, right: cp.Expression, weight: Combination) -> Share:
    """Return the factor of ``left @ right`` that is not constant, with its weight."""
    is_left_constant = left.is_constant()
    factor, u = (left, right) if is_left_constant else (right, left)
    if factor.ndim == 1:  # the weight of a matrix is an outer product
        if u.ndim == 2 and is_left_constant:
            factor = cp.reshape(factor, (factor.size, 1), order="F")
        axis = 0 if is_left_constant else u.ndim - 1
        return u, spread(weight, u.shape, (axis,)) * Monomial.of(factor)

    # The adjoint of u -> u @ A, for a vector u, is A itself.
    is_transposed = is_left_constant or u.ndim == 2
    while isinstance(factor, cp.transpose | internals.Wrap):
        is_transposed ^= isinstance(factor, cp.transpose) and factor.axes in (None, (1, 0), [1, 0])
        factor = factor.args[0]
    side: maps.Side = "left" if is_left_constant or u.ndim == 1 else "right"
    return u, weight.mapped(Product(u.shape, Symbol(factor), is_transposed, side))


def _of_stack(stack: cp.Expression, weight: Combination, axis: int) -> Iterator[Share]:
    """Yield each of the arrays that are stacked along `axis`, with its piece of the weight."""
    start = 0
    for u in stack.args:
        length = maps.padded(u.shape, stack.ndim)[axis]
        is_one_line = u.ndim < stack.ndim or u.size == 1
        along = start if is_one_line else slice(start, start + length)
        key = (*(axis * [slice(None)]), along) if axis else along
        yield u, weight.mapped(Select(Selection(stack.shape, key)), Reshape(u.shape))
        start += length
