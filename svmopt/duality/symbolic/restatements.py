"""An atom or a constraint that has no rule of its own, restated in those that have one."""

from __future__ import annotations

import cvxpy as cp
import numpy as np
from scipy import linalg

from svmopt.data.arrays import dense
from svmopt.duality import internals
from svmopt.duality.snapshot import Node
from svmopt.duality.symbolic.described import Described
from svmopt.duality.symbolic.normal_form import is_square


def without_new_variables(atom: cp.Expression) -> cp.Expression | None:
    """Return an expression that equals an atom and suits a variable weight, or None."""
    if isinstance(atom, cp.QuadForm):
        sign = 1 if atom.is_atom_convex() else -1
        return sign * cp.sum_squares(_root(sign * atom.args[1]) @ atom.args[0])
    if is_square(atom) and isinstance(atom.args[0], cp.AddExpression):
        return _multiplied_out(atom.args[0])
    return None


def in_conic_form(node: Node, arguments: list[Node]) -> tuple[cp.Expression, list[cp.Constraint]]:
    """Return an affine expression and cone constraints whose best value is the atom `node`.

    The atom is taken at `arguments`. For a constraint the expression is 0.
    """
    if isinstance(node, cp.Power) and not is_square(node):  # one power cone, not a tower of cones
        return internals.conic_form(cp.power(arguments[0], float(node.p_used), approx=False))
    by_id = dict(zip(map(id, node.args), arguments, strict=True))
    return internals.conic_form(internals.with_arguments(node, lambda x: by_id.get(id(x), x)))


def _root(matrix: cp.Expression) -> Described:
    """Return a matrix R for which R'R is a positive semidefinite matrix, at its present value."""
    values, vectors = linalg.eigh(dense(matrix.value))
    R = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
    return Described(R, "R", "is a matrix whose Gram matrix is ", matrix)


def _multiplied_out(total: cp.Expression) -> cp.Expression | None:
    """Return the square of ``c + u`` multiplied out, if u is broadcast to the constant c's shape.

    That is the squared distance from each row of X to one centre. The square of u then has one
    weight for all the rows, so its multiplier is as small as u.
    """
    constants = [part for part in total.args if part.is_constant()]
    varying = [part for part in total.args if not part.is_constant()]
    if len(constants) != 1 or len(varying) != 1 or not total.is_affine():
        return None
    (c,) = constants
    (u,) = varying
    narrow = u
    while isinstance(narrow, cp.broadcast_to | internals.Promote | internals.NegExpression):
        narrow = narrow.args[0]
    if narrow.size == total.size:
        return None
    return cp.square(c) + 2 * cp.multiply(c, u) + cp.broadcast_to(cp.square(narrow), total.shape)
