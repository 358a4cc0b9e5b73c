"""The same problem, with the argument of each power, square, exponential and logarithm near 1.

cvxpy states ``x**3 <= t`` by cones over x, t and the constant 1. At x = 1000 these differ by nine
orders of magnitude, which no scaling of rows and columns can undo, and a solver loses as many
digits. ``1000**3 * (x / 1000)**3`` is the same function, and its cones are well conditioned.
"""

from __future__ import annotations

import math

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from svmopt.data.arrays import Floats, dense, power_of_two
from svmopt.duality import internals
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.internals import Compiled
from svmopt.duality.snapshot import Node, Snapshot, TreeCopy, compiled

# An argument within this factor of 1 is left as it is.
_NEAR_ONE = 4
_LARGEST_EXPONENT = 500  # of a factor, to the base 2, which leaves room to square it


def balanced(snapshot: Snapshot, at: Evaluation, *, by_entry: bool) -> Compiled | None:
    """Return a problem's conic form with the arguments of its nonlinear atoms scaled to about 1.

    The scaling suits the variables' values in `at`, and leaves the problem equivalent. An argument
    is divided by its largest entry, or with `by_entry` each entry by its own size. Returns None if
    no atom needs scaling.
    """
    rescaled: list[Node] = []

    def change(original: Node, copy: Node) -> Node:
        """Return a node's rescaled replacement, or its plain copy if it needs none."""
        is_atom = isinstance(original, cp.Expression) and not original.is_constant()
        replacement = _rescaled(original, copy, at, by_entry) if is_atom else None
        if replacement is None:
            return copy
        rescaled.append(original)
        return replacement

    objective, *constraints = TreeCopy(change)([snapshot.objective, *snapshot.all_constraints])
    return compiled(objective, constraints) if rescaled else None


def _rescaled(original: Node, atom: Node, at: Evaluation, by_entry: bool) -> Node | None:
    """Return an expression equal to `atom`, with its argument scaled to about 1 at a point.

    `at` evaluates `original`, of which `atom` is a copy. Returns None if no scaling is needed. With
    `by_entry`, each entry of the argument has its own factor.
    """
    if isinstance(atom, cp.exp):
        shift = at(original.args[0]) if by_entry else np.max(at(original.args[0]))
        is_worth_it = math.log(_NEAR_ONE) < np.max(abs(shift)) < _LARGEST_EXPONENT * math.log(2)
        return cp.multiply(np.exp(shift), cp.exp(atom.args[0] - shift)) if is_worth_it else None
    if isinstance(atom, cp.quad_over_lin):
        x, y = atom.args
        s = float(_sizes(np.linalg.norm(np.ravel(dense(at(original.args[0]))))))
        t = float(_sizes(np.max(at(original.args[1]))))
        return s * s / t * atom.copy([x / s, y / t]) if (s, t) != (1, 1) else None
    if isinstance(atom, internals.QuadForm):
        x, matrix = atom.args
        s = float(_sizes(np.sqrt(np.max(abs(at(original))) / abs(dense(matrix.value)).max())))
        return s * s * atom.copy([x / s, matrix]) if s != 1 else None
    is_mean = by_entry and isinstance(atom, internals.GeoMean)
    if not (is_mean or type(atom) in (cp.log, cp.entr) or isinstance(atom, internals.Power)):
        return None

    x = atom.args[0]
    values = abs(dense(at(original.args[0])))
    sizes = _sizes(np.where(values > 0, values, values.max()) if by_entry else values.max())
    if np.all(sizes == 1):
        return None
    if isinstance(atom, cp.log):
        return cp.log(x / sizes) + np.log(sizes)
    if isinstance(atom, cp.entr):
        return cp.multiply(sizes, cp.entr(x / sizes)) - cp.multiply(np.log(sizes), x)
    # A power and a geometric mean turn products into products.
    factors = atom.copy([cp.Constant(sizes)]).value
    is_in_range = np.all(abs(np.log2(factors)) < _LARGEST_EXPONENT)
    return cp.multiply(factors, atom.copy([x / sizes])) if is_in_range else None


def _sizes(magnitudes: ArrayLike) -> Floats:
    """Return the power of two nearest to each magnitude, or 1 if that is near 1 or extreme."""
    sizes = power_of_two(np.asarray(magnitudes, float))
    exponents = abs(np.log2(sizes))
    return np.where(
        (exponents > math.log2(_NEAR_ONE)) & (exponents < _LARGEST_EXPONENT / 2), sizes, 1.0
    )
