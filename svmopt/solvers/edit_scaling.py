"""An edited linear SVM as plain arrays, and its version that is centred and scaled for a solver."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmopt.data.arrays import Floats, Indices
from svmopt.data.rows import DesignMatrix, densified, sparsified, used_columns
from svmopt.kkt.cones import Block
from svmopt.kkt.conic import ConicForm, Scales
from svmopt.problems.form import Form


class EditedForm(NamedTuple):
    """A linear SVM whose objective and constraints, but for the margins, are a conic program.

    Attributes
    ----------
    form : Form
        Its margins and its loss are read. Its penalty and its q are part of `conic`.
    conic : ConicForm
    w, b : ndarray of int
        The places of w and of the intercept variables among the variables of `conic`.
    basis : ndarray, shape (k, k)
        The matrix from those variables to the form's intercepts.
    """

    form: Form
    conic: ConicForm
    w: Indices
    b: Indices
    basis: Floats


class PrimalDual(NamedTuple):
    """A primal point x and a dual point z of the conic program, and the margins' multipliers."""

    x: Floats
    z: Floats
    alpha: Floats


class Standardised:
    """An edited problem without its idle rows and columns, in variables of about unit size.

    The intercepts become those of the centred samples, so that shifted data costs no digits.

    Attributes
    ----------
    A : DesignMatrix
        The margins are ``y * A.times(sizes * x[scored])``.
    y, h, loss
        Those of the rows of positive cost.
    conic : ConicForm
        The penalty and the edits in the new variables x, with rows of about unit size.
    scored : ndarray of int
        The variables on which the margins depend, and `sizes` are their units.
    unit, typical : float
        The expected sizes of a margin and of a multiplier.
    """

    def __init__(self, problem: EditedForm) -> None:
        form = problem.form
        rows = np.flatnonzero(form.loss.costs > 0)
        X, columns = used_columns(sparsified(form.samples.X))
        self.y = form.y[rows]
        self.h = form.h[rows]
        self.loss = form.loss.take(rows)
        self.A = DesignMatrix(densified(X), form.index[rows], self.y[:, None] * form.e[rows])
        self.scored = np.r_[problem.w[columns], problem.b]
        self.b = problem.b
        self._rows = rows
        self._row_count = len(form)

        self.unit = form.margin_unit
        slopes = self.loss.slope(np.full(len(rows), self.unit))
        soft = slopes[slopes < math.inf]
        length = math.sqrt(form.samples.diagonal.mean()) or 1.0
        hard = form.penalty.l1 / length + form.penalty.l2 * self.unit / length**2
        self.typical = float(soft.mean()) if soft.size else hard

        self._centring = _centring(problem)
        conic = problem.conic
        if self._centring is not None:
            M = self._centring
            conic = replace(conic, P=M.T @ conic.P @ M, q=conic.q @ M, A=conic.A @ M)
        known = np.zeros(len(conic.q))
        known[problem.w] = _weight_sizes(form, self.typical)
        known[problem.b] = self.unit
        variables, row_sizes = conic.linked_sizes(known)
        row_sizes = np.maximum(row_sizes, conic.by_cone(abs(conic.b)))  # a bound may be loose
        self._scales = Scales(
            1.0, np.where(variables > 0, variables, 1.0), np.where(row_sizes > 0, row_sizes, 1.0)
        )
        self.conic = conic.rescaled(self._scales)
        self.sizes = self._scales.variables[self.scored]

    def restored(self, x: Floats, z: Floats, alpha: Floats) -> PrimalDual:
        """Return a primal-dual point of this problem as one of the original."""
        x = self._scales.variables * x
        every_alpha = np.zeros(self._row_count)
        every_alpha[self._rows] = alpha
        x = x if self._centring is None else self._centring @ x
        return PrimalDual(x, z / self._scales.rows, every_alpha)

    def whole(self) -> ConicForm:
        """Return the conic program with the margins and the loss put back, for p = 1 or 2.

        The slacks follow the other variables. The margins, and then the slacks' signs, follow the
        other rows. Slacks and margins are in units of `unit`.
        """
        conic = self.conic
        m = len(self.h)
        n = len(conic.q)
        soft = np.flatnonzero(self.loss.costs < math.inf)
        slacks = np.arange(len(soft))
        own = conic.A.tocoo()
        Z = sparse.coo_array(self.A.samples(np.arange(m)))
        at, intercept = self.A.border.nonzero()
        rows = np.r_[Z.row, at]
        columns = np.r_[Z.col, Z.shape[1] + intercept]
        margins = np.r_[Z.data, self.A.border[at, intercept]] * self.y[rows]
        margins *= self.sizes[columns] / self.unit

        first = len(conic.b)
        entries = np.r_[own.data, -margins, np.full(2 * len(soft), -1.0)]
        rows = np.r_[own.row, first + rows, first + soft, first + m + slacks]
        columns = np.r_[own.col, self.scored[columns], n + slacks, n + slacks]
        b = np.r_[conic.b, -self.h / self.unit, np.zeros(len(soft))]
        A = sparse.csc_array((entries, (rows, columns)), shape=(len(b), n + len(soft)))
        costs = self.loss.costs[soft] * self.unit**self.loss.p
        P = conic.P.copy()
        P.resize(A.shape[1], A.shape[1])
        q = np.r_[conic.q, costs]
        if self.loss.is_smooth:
            P += sparse.diags_array(np.r_[np.zeros(n), 2 * costs])
            q[n:] = 0
        block = Block("nonnegative", np.arange(first, len(b))[:, None])
        unit = self._objective_unit
        return ConicForm(P / unit, q / unit, 0.0, A, b, (*conic.blocks, block))

    def restored_whole(self, x: Floats, z: Floats) -> PrimalDual:
        """Return a primal and a dual point of `whole` as a point of the original problem."""
        z, alpha, _ = np.split(
            self._objective_unit * z, len(self.conic.b) + np.array([0, len(self.h)])
        )
        return self.restored(x[: len(self.conic.q)], z, alpha / self.unit)

    @property
    def _objective_unit(self) -> float:
        """The divisor of the objective of `whole`. A general solver expects one of at least 1."""
        return min(self.typical * self.unit, 1.0)


def _weight_sizes(form: Form, typical: float) -> Floats:
    """Return the expected size of each entry of w, given the `typical` size of a multiplier.

    It is the size that moves a score by a margin, but at most that at which the entry costs as much
    as one slack, and at most what all the multipliers together can give.
    """
    columns = form.samples.column_sizes
    usual = np.median(columns[columns > 0]) if columns.any() else 1.0
    sizes = form.margin_unit / np.where(columns > 0, columns, usual)
    cost = typical * form.margin_unit
    l2 = form.penalty.l2
    if not l2:
        return np.minimum(sizes, cost / form.penalty.l1)
    by_multipliers = len(form) * typical * (columns.max() or 1.0) / l2
    return np.minimum(sizes, min(math.sqrt(cost / l2), by_multipliers))


def _centring(problem: EditedForm) -> sparse.csr_array | None:
    """Return the matrix to the conic variables from those with the centred samples' intercepts.

    Returns None if the two are the same.
    """
    centre = problem.form.samples.centre
    if not centre.any() and np.array_equal(problem.basis, np.eye(len(problem.b))):
        return None
    inverse = np.linalg.inv(problem.basis)
    matrix = sparse.eye_array(len(problem.conic.q), format="lil")
    matrix[np.ix_(problem.b, problem.b)] = inverse
    matrix[np.ix_(problem.b, problem.w)] = -np.outer(inverse.sum(axis=1), centre)
    return matrix.tocsr()
