"""The dual of any continuous DCP problem, in the matrices of its conic form."""

from __future__ import annotations

import math

import cvxpy as cp
import numpy as np

from svmopt.builders.printing.cones import conic_dual
from svmopt.builders.retries import Retried
from svmopt.data.arrays import Floats
from svmopt.display.sheets import ProblemLayout, Typeset
from svmopt.duality.snapshot import Snapshot
from svmopt.kkt.cones import Block, triangle


class ConicDual(Typeset, Retried):
    """The dual of a problem's conic form, as an ordinary cvxpy problem with the same optimum.

    It refuses to solve once a parameter of that problem has changed.

    Attributes
    ----------
    z : cvxpy.Variable
        A multiplier for each row of the conic form.
    constraints : list
        Stationarity, and then the dual cones.
    """

    def __init__(self, primal: Snapshot) -> None:
        self._primal = primal
        form = primal.compiled.form
        z = cp.Variable(len(form.b), name="z")
        self.z = z
        gain = form.d - cp.Constant(form.b, name="b") @ z
        gradient = cp.Constant(form.A.T, name="A.T") @ z + cp.Constant(form.q, name="q")
        curved = np.flatnonzero(form.P.diagonal() > 0)
        if curved.size:
            u = cp.Variable(len(curved), name="u")
            P = form.P[curved][:, curved]
            gradient += cp.Constant(form.P[:, curved], name="P") @ u
            if P.count_nonzero() == len(curved):
                gain -= cp.sum_squares(cp.multiply(np.sqrt(P.diagonal()), u)) / 2
            else:
                gain -= cp.quad_form(u, cp.psd_wrap(P)) / 2
        cones = [cone for block in form.blocks for cone in _dual_cones(block, z)]
        objective = cp.Maximize(gain) if primal.sign > 0 else cp.Minimize(-gain)
        super().__init__(objective, [gradient == 0, *cones])

    def title(self) -> str:
        """Return a one-line heading that names this dual and gives its solve status."""
        return f"Dual of a conic form: {self.status or 'unsolved'}"

    def sheet(self) -> ProblemLayout:
        """Return this dual laid out for printing, in the matrices of the primal's conic form."""
        return conic_dual(self._primal.compiled.form, self._primal.sign)

    def point(self, primal: Snapshot) -> tuple[Floats, Floats]:
        """Return the primal point x and the multipliers z of the conic form, from the last solve.

        Raises ValueError if this is unsolved, or is not the dual of `primal`.
        """
        form = primal.compiled.form
        if not self._primal.compiled.form.equals(form):
            raise ValueError(
                "This is the dual of another problem, or of other values of its parameters. "
                "Build it again with build_dual(problem)."
            )
        if self.z.value is None:
            raise ValueError("The dual has no answer to check by. Call its solve() first.")
        x = self.constraints[0].dual_value
        return np.full(len(form.q), math.nan) if x is None else -np.ravel(x), self.z.value


def _dual_cones(block: Block, z: cp.Variable) -> list[cp.Constraint]:
    """Return cvxpy constraints that put the multipliers z of a block in its dual cones."""
    rows = block.rows
    a = block.weights
    match block.kind:
        case "zero":
            return []
        case "nonnegative":
            return [z[rows[0, 0] : rows[-1, 0] + 1] >= 0]
        case "second-order":
            return [cp.SOC(z[rows[:, 0]], z[rows[:, 1:]], axis=1)]
        case "semidefinite":
            places, factors = triangle(rows.shape[1])
            return [z[cone[places]] / factors >> 0 for cone in rows]
        case "exponential":
            r, s, t = (z[column] for column in rows.T)
            return [cp.ExpCone(r - s, -r, t)]
        case "power" if rows.shape[1] == 3:
            r, s, t = (z[column] for column in rows.T)
            return [cp.PowCone3D(r / a[:, 0], s / a[:, 1], t, a[:, 0])]
        case _:
            return [cp.PowConeND(z[rows[:, :-1]] / a, z[rows[:, -1]], a, axis=1)]
