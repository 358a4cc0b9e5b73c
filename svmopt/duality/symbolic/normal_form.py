"""A problem's expression trees with equal subexpressions shared, and one spelling for each idea."""

from __future__ import annotations

from collections.abc import Hashable
from numbers import Number

import cvxpy as cp
import numpy as np
from scipy import sparse

from svmopt.data.arrays import are_equal
from svmopt.duality import internals
from svmopt.duality.snapshot import Node, TreeCopy, repaired
from svmopt.duality.symbolic.described import Described
from svmopt.duality.symbolic.maps import Selection
from svmopt.duality.symbolic.monomials import plain_number


class NormalForm:
    """A function that copies expression trees, and keeps their variables and parameters.

    Equal constants become one object, and so do equal atoms of the same arguments. An atom that
    occurs twice then gets one multiplier, and terms in one matrix are collected.

    With `is_checked`, atoms are also `repaired`, which refuses some that have no dual.
    """

    def __init__(self, *, is_checked: bool = True) -> None:
        self._is_checked = is_checked
        self._constants: dict[Hashable, list[cp.Constant]] = {}
        self._atoms: dict[tuple[object, ...], cp.Expression] = {}
        self._copy = TreeCopy(self._change)

    def __call__(self, node: Node) -> Node:
        return self._copy(node)

    def _change(self, original: Node, copy: Node) -> Node:
        """Return the node that replaces `original`. `copy` has its arguments replaced already."""
        if isinstance(original, cp.Constant):
            return self._shared_constant(original)
        atom = repaired(original, copy) if self._is_checked else copy
        if not isinstance(atom, internals.Atom):
            return atom
        return self._shared_atom(self._respelled(atom))

    def _shared_constant(self, constant: cp.Constant) -> cp.Constant:
        """Return an earlier constant of the same value, unless the two have different names."""
        name = internals.given_name(constant)
        is_number = plain_number(constant) is not None
        key = constant.shape, sparse.issparse(constant.value), is_number, constant.value.sum()
        similar = self._constants.setdefault(key, [])
        for other in similar:
            has_its_name = name is None or name == internals.given_name(other)
            if has_its_name and are_equal(other.value, constant.value):
                return other
        similar.append(constant)
        return constant

    def _shared_atom(self, atom: cp.Expression) -> cp.Expression:
        """Return an earlier atom of the same kind, arguments and settings, or else this one."""
        settings = atom.get_data() or ()
        if not atom.args or not all(isinstance(s, Number | str | None) for s in settings):
            return atom
        if isinstance(atom, cp.perspective):  # its function is no argument
            return atom
        key = type(atom), atom.shape, tuple(settings), tuple(map(id, atom.args))
        return self._atoms.setdefault(key, atom)

    def _respelled(self, atom: cp.Expression) -> cp.Expression:
        """Return an atom in the spelling that has the most readable dual."""
        u = atom.args[0]
        last = atom.args[-1]
        match atom:
            case cp.multiply():
                return atom
            case cp.MulExpression() if _is_ones(u, axis=1):  # cvxpy broadcasts by such products
                return cp.broadcast_to(last, atom.shape)
            case cp.MulExpression() if _is_ones(last, axis=0):
                return cp.broadcast_to(u, atom.shape)
            case internals.special_index() if _only_adds_axes(internals.key_of(atom)):
                return cp.reshape(u, atom.shape, order="F")
            case cp.AddExpression() if _is_first_difference(atom):
                return self._shared_constant(_difference_matrix(atom.size)) @ u.args[0]
            case cp.Sum() if not atom.shape and is_square(u):
                return cp.quad_over_lin(u.args[0], self(cp.Constant(1)))
            case cp.Power() if is_square(atom) and isinstance(u, cp.Pnorm) and u.p == 2:
                return atom if u.shape else cp.quad_over_lin(u.args[0], self(cp.Constant(1)))
            case cp.quad_over_lin() if atom.axis is not None and last.is_constant():
                return cp.sum(cp.square(u), atom.axis, atom.keepdims) / last
            case cp.QuadForm(args=[_, internals.Wrap(args=[cp.Constant() as P])]):
                return atom.copy([u, last.copy([_without_rounded_rows(P, atom)])])
            case cp.max(args=[cp.maximum(args=[x, floor])]) if not atom.shape and not floor.shape:
                return cp.maximum(cp.max(x), floor)  # then the largest hinge loss has one vector
            case cp.log1p():
                return cp.log(1 + u)
        return atom


def is_square(node: cp.Expression) -> bool:
    """Return whether an expression is the entrywise square of its argument."""
    return isinstance(node, cp.Power) and node.p_used == 2


def _without_rounded_rows(matrix: cp.Constant, form: cp.Expression) -> cp.Constant:
    """Return the matrix of a quadratic form, with 0 where its diagonal has the wrong sign.

    Only rounding can have caused that, but it would make the dual unbounded.
    """
    is_right = matrix.value.diagonal() * (1 if form.is_atom_convex() else -1) >= 0
    if is_right.all():
        return matrix
    kept = sparse.diags_array(1.0 * is_right)
    return cp.Constant(kept @ matrix.value @ kept, name=internals.given_name(matrix))


def _is_ones(factor: cp.Expression, axis: int) -> bool:
    """Return whether a factor of a matrix product is a column or a row of ones, by its `axis`."""
    return factor.ndim == 2 and factor.shape[axis] == 1 and plain_number(factor) == 1


def _only_adds_axes(key: object) -> bool:
    """Return whether an index is like ``[:, None]``."""
    parts = key if isinstance(key, tuple) else (key,)
    return all(part is None or (isinstance(part, slice) and part == slice(None)) for part in parts)


def _is_first_difference(total: cp.Expression) -> bool:
    """Return whether a sum is ``u[1:] - u[:-1]`` for a vector u, as `cvxpy.diff` writes it."""
    match total.args:
        case [
            internals.index() as later,
            internals.NegExpression(args=[internals.index() as rest]),
        ]:
            u = later.args[0]
            if u is not rest.args[0] or u.ndim != 1 or total.size < 2:
                return False
            found = [Selection(u.shape, internals.key_of(part)) for part in (later, rest)]
            return found == [Selection(u.shape, np.s_[1:]), Selection(u.shape, np.s_[:-1])]
    return False


def _difference_matrix(rows: int) -> Described:
    """Return the matrix D with this many rows for which ``D @ u`` is ``u[1:] - u[:-1]``."""
    matrix = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(rows, rows + 1), format="csc")
    return Described(matrix, "D", "is the matrix of first differences")
