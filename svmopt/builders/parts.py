"""What goes into the textbook's primal and dual, and the named parts that come out of them.

The parts also know where a solver's result holds w, b and alpha, and how to write them back.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from svmopt.builders.affine import numbers
from svmopt.builders.loss import Cones, cones_for
from svmopt.data.arrays import Floats, Indices, Matrix, scale_rows
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.internals import Result
from svmopt.problems.form import Form
from svmopt.problems.penalty import Penalty
from svmopt.problems.statement import Statement


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The data of the standard form, with C as a cvxpy parameter.

    Attributes
    ----------
    Z : matrix, shape (m, d)
        Row r is ``y_r x_r``. With a kernel, x is a row of a factor of the kernel matrix.
    e : ndarray, shape (m, k)
        The coefficient of each intercept in each row, which for the SVM is y.
    q : list of k numbers or expressions
        The cost of each intercept, which for the SVM is 0.
    h : ndarray, shape (m,)
        The margin that each row should reach, which for the SVM is 1.
    C, s, p
        The loss of row r is ``C * s[r] * xi**p``.
    penalty : SquaredNorm or ElasticNet
    cones : str
        The kind of cone by which to state the power p.
    """

    Z: Matrix
    e: Floats
    q: list[float | cp.Expression]
    h: Floats
    C: cp.Parameter
    s: Floats
    p: float
    penalty: Penalty
    cones: Cones

    @staticmethod
    def of_statement(svm: Statement, C: cp.Parameter, factor: Matrix = None) -> Coefficients:
        """Return the matrices and vectors of an SVM's primal and dual, with the parameter `C`.

        The samples are not centred, and the intercepts are the model's own, such as b and rho.
        `factor` is a factor of the kernel matrix, if the caller has one.
        """
        form = svm.form
        basis = svm.basis
        factor = svm.samples.factor() if factor is None else factor
        Z = scale_rows(factor[form.index], form.y)
        costs = zip((form.q @ basis).tolist(), (svm.q_per_C() @ basis).tolist(), strict=True)
        q = [per_C * C if per_C else fixed for fixed, per_C in costs]
        s = form.loss.weights
        p = form.loss.p
        return Coefficients(Z, form.e @ basis, q, form.h, C, s, p, form.penalty, cones_for(p))

    @staticmethod
    def of_form(form: Form, cones: Cones) -> Coefficients:
        """Return the matrices and vectors of the SVM `form`, with a new cvxpy parameter for C.

        `cones` names the kind of cone that is to state the loss ``xi**p``.
        """
        Z = scale_rows(form.samples.factor()[form.index], form.y)
        C = cost_parameter(form)
        s = form.loss.weights
        p = form.loss.p
        return Coefficients(Z, form.e, form.q.tolist(), form.h, C, s, p, form.penalty, cones)

    @property
    def soft_rows(self) -> Indices:
        """The indices of the margin constraints that have a slack: none under a hard margin."""
        return np.flatnonzero(np.isfinite(self.s) & math.isfinite(self.C.value))

    @property
    def stated_rows(self) -> Indices:
        """The indices of the margin constraints that the primal includes.

        These are all but those of zero weight under a hard margin.
        """
        return np.flatnonzero((self.s > 0) | math.isfinite(self.C.value))


def cost_parameter(form: Form) -> cp.Parameter:
    """Return a new non-negative cvxpy parameter, set to the cost C of the SVM `form`."""
    return cp.Parameter(nonneg=True, name="C", value=form.loss.C)


class PrimalParts(NamedTuple):
    """The primal's variables, objective and constraints."""

    w: cp.Expression
    b: Sequence[cp.Variable]  # the intercepts
    xi: cp.Expression  # for every row of the form
    slack: cp.Variable | None  # the entries of xi that are variables
    objective: cp.Expression
    margins: cp.Constraint  # whose multipliers are alpha
    signs: list[cp.Constraint]  # xi >= 0, whose multipliers are beta; empty under a hard margin
    stated_rows: Indices
    soft_rows: Indices

    def read(self, result: Result) -> tuple[Floats, Floats, Floats]:
        """Return w, the intercepts and alpha from a solver's result."""
        value_of = Evaluation(result.primal_vars)
        alpha = np.zeros(self.xi.size)
        alpha[self.stated_rows] = numbers(result.dual_vars.get(self.margins.id))
        return numbers(value_of(self.w)), numbers([value_of(b) for b in self.b]), alpha


class DualParts(NamedTuple):
    """The terms and constraints of the dual that come from the margins and the loss."""

    gain: cp.Expression  # the objective, less the conjugate of the penalty
    v: cp.Expression  # sum alpha_r z_r
    balances: list[cp.Constraint]  # one for each intercept, which is its multiplier
    sign: cp.Constraint  # alpha >= 0
    bounds: list[cp.Constraint]  # the upper bounds on alpha


class Conjugate(NamedTuple):
    """The conjugate of the penalty on w: a term of the dual objective, and its constraints."""

    value: cp.Expression
    constraints: list[cp.Constraint]
    z: cp.Variable | None = None  # a subgradient of the L1 norm at w
