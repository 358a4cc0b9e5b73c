"""The same problem, with the argument of each power, square, exponential and logarithm near 1.

cvxpy states ``x**3 <= t`` by cones over x, t and the constant 1. At x = 1000 these differ by nine
orders of magnitude, which no scaling of rows and columns can undo, and a solver loses as many
digits. ``1000**3 * (x / 1000)**3`` is the same function, and its cones are well conditioned.
"""

from __future__ import annotations

import math

import cvxpy as cp
import numpy as np

from svmopt.data.arrays import dense, power_of_two
from svmopt.duality import internals
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.internals import Compiled
from svmopt.duality.snapshot import Node, Snapshot, TreeCopy, compiled

# An argument within this factor of 1 is left as it is.
_NEAR_ONE = 4
_LARGEST_EXPONENT = 500  # of a factor, to the base 2, which leaves room to square it


def balanced(snapshot: Snapshot, at: Evaluation) -> Compiled | None:
    """Return the conic form with the atoms rescaled for a point, or None if none needs that."""
    rescaled: list[Node] = []

    def change(original: Node, copy: Node) -> Node:
        is_atom = isinstance(original, cp.Expression) and not original.is_constant()
        replacement = _rescaled(original, copy, at) if is_atom else None
        if replacement is None:
            return copy
        rescaled.append(original)
        return replacement

    objective, *constraints = TreeCopy(change)([snapshot.objective, *snapshot.all_constraints])
    return compiled(objective, constraints) if rescaled else None


def _rescaled(original: Node, atom: Node, at: Evaluation) -> Node | None:
    """Return an expression equal to `atom`, whose argument is near 1 where `original` is taken."""
    if isinstance(atom, cp.exp):
        shift = float(np.max(at(original.args[0])))
        is_worth_it = math.log(_NEAR_ONE) < abs(shift) < _LARGEST_EXPONENT * math.log(2)
        return math.exp(shift) * cp.exp(atom.args[0] - shift) if is_worth_it else None
    if isinstance(atom, cp.quad_over_lin):
        x, y = atom.args
        s = _size(np.linalg.norm(np.ravel(at(original.args[0]))))
        t = _size(at(original.args[1]))
        return s * s / t * atom.copy([x / s, y / t]) if (s, t) != (1, 1) else None
    if isinstance(atom, internals.QuadForm):
        x, matrix = atom.args
        s = _size(np.sqrt(abs(at(original)) / abs(dense(matrix.value)).max()))
        return s * s * atom.copy([x / s, matrix]) if s != 1 else None
    if type(atom) not in (cp.log, cp.entr) and not isinstance(atom, internals.Power):
        return None

    x, s = atom.args[0], _size(at(original.args[0]))
    if s == 1:
        return None
    if isinstance(atom, cp.log):
        return cp.log(x / s) + math.log(s)
    if isinstance(atom, cp.entr):
        return s * cp.entr(x / s) - math.log(s) * x
    p = float(atom.p_used)
    return s**p * atom.copy([x / s]) if abs(p * math.log2(s)) < _LARGEST_EXPONENT else None


def _size(values: object) -> float:
    """Return the power of two nearest the largest magnitude, or 1 if that is near 1 or extreme."""
    size = float(power_of_two(np.max(abs(dense(values)))))
    is_usable = math.log2(_NEAR_ONE) < abs(math.log2(size)) < _LARGEST_EXPONENT / 2
    return size if is_usable else 1.0
