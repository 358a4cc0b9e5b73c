"""Presolve: a smaller standard form in natural units, and the way back to a `Solution`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svmopt.data.arrays import Floats, Indices, power_of_two, scale_rows
from svmopt.data.kernels import Precomputed
from svmopt.data.rows import densified, sparsified, used_columns, used_rows
from svmopt.problems.form import Form
from svmopt.problems.loss import loss_of
from svmopt.problems.point import Point
from svmopt.solvers.postsolve import assemble

#: What is left of a sum of multipliers that should be 0, relative to their size.
ROUNDING = 1e-13
_FAR = 1e3  # a warm start that is off by this factor, in C, in slack or in w, is no help
_SOME_LOSS = 1e-3  # a loss that is this share of the penalty shows that there are outliers
_MOST_FINER = 1e4  # the margins of a failed attempt may be nothing but noise
_CANCELLING = 16  # scores are typically this much smaller than the terms that they sum


@dataclass
class Iterate:
    """An iterate. With a kernel, w is None and stands for ``w(alpha)``."""

    alpha: Floats
    b: Floats
    w: Floats | None = None
    products: Floats | None = None  # x @ w for each row, where it is known already


class Presolved:
    """A form with no costless rows and no empty columns, with equal rows merged.

    It is scaled by powers of two so that margins are of order 1, which lets the methods state their
    thresholds as plain numbers. Rows of the first intercept come before those of the second.

    Attributes
    ----------
    y, e, h, q, loss, kernel
        As in the form.
    X, index
        A matrix that holds the samples, and where each row's is. It is the form's own, if a copy
        gains nothing.
    border : ndarray, shape (m, k)
        ``y e``, so that a margin is y times the product of (x, border) with (w, b).
    diagonal : ndarray, shape (m,)
        ``k(x, x)`` for each row.
    l1 : float
        That of the penalty, in these units. Its l2 is the same in all.
    tilt : ndarray or None
        Adds ``tilt @ w`` to the objective, for the linear kernel.
    """

    def __init__(self, form: Form, tilt: Floats | None = None, unit: float | None = None) -> None:
        self.form = form
        self.kernel, loss = form.samples.kernel, form.loss
        self._unit = unit = unit or _margin_unit(form)
        merged = np.asarray(np.bincount(form.first_duplicates, loss.weights, len(form)), float)
        loss = loss_of(loss.C * np.float64(unit) ** (loss.p - 2), merged, loss.p)
        rows = np.flatnonzero(loss.costs != 0)
        if len(form.q) > 1:
            rows = rows[np.argsort(form.e[rows, 1] != 0, kind="stable")]
        self._rows: Indices = rows

        X, index = form.samples.X, form.index[rows]
        self._columns: Indices | slice = slice(None)
        self.y, self.e, self.h, self.q = form.y[rows], form.e[rows], form.h[rows], form.q / unit
        self.loss, self.diagonal = loss.take(rows), form.samples.diagonal[index]
        self._sizes: Floats | float = 1.0
        if form.added is not None:
            self._sizes = sizes = _row_sizes(form)[rows]
            X, index = scale_rows(X[index], 1 / sizes), np.arange(len(rows))
            self.e, self.diagonal = self.e / sizes[:, None], self.diagonal / sizes / sizes
        self.h, self.border = self.h / (unit * self._sizes), self.y[:, None] * self.e

        if self.kernel is None:
            X, self._columns = used_columns(sparsified(X))
        elif not isinstance(self.kernel, Precomputed):
            X, index = used_rows(densified(X), index)
        self.tilt = None if tilt is None else tilt[self._columns] / unit
        self.l1 = form.penalty.l1 / unit
        self.X, self.index = densified(X), index

    def shortfalls(self, products: Floats, b: Floats) -> Floats:
        """Return ``u = h - t``, in the order that keeps every digit of tiny products."""
        return (self.h - self.e.dot(b)) - self.y * products

    def finer_unit(self, point: Point) -> float | None:
        """Return a smaller unit, if this one was a guess and the solution's margins are far less.

        At an optimum ``|w|²`` is the alpha-weighted sum of the products.
        """
        if self.form.h[self.form.data_rows].any() or not (mass := point.alpha.sum()):
            return None
        unit = max(point.squared_norm / mass, self._unit / _MOST_FINER)
        return float(power_of_two(unit)) if unit < self._unit / _CANCELLING else None

    def point(self, point: Point) -> Iterate:
        """Return a solution of this problem with a kernel as a point, with its exact products."""
        products = point.products[self.form.index[self._rows]] / self._unit
        b = point.centred_b / self._unit
        return Iterate(self._merge(point.alpha), b, None, products)

    def warm_start(self, start: Point) -> Iterate | None:
        """Return a solution of a similar problem as a point of this one; None if it is no help."""
        form, old, plane, ratio = self.form, start.form, start, 1.0
        if old.e.shape != form.e.shape or (self.kernel is None and old.samples.kernel is not None):
            return None
        # Outliers stay outliers as C moves, so their alphas follow it.
        has_outliers = start.objective > (1 + _SOME_LOSS) * plane.squared_norm / 2
        if has_outliers and 0 < old.loss.C < np.inf and np.inf > form.loss.C:
            ratio = form.loss.C / old.loss.C
        # Near p = 1, an alpha a little over its cost stands for an astronomic slack.
        most = form.loss.slope(np.full(len(form), _FAR * self._unit))
        alpha = form.repaired(np.fmin(ratio * start.alpha, most))
        if not (1 / _FAR <= ratio <= _FAR and 0 < alpha.sum() < np.inf):
            return None

        if self.kernel is not None:
            point = Iterate(self._merge(alpha), plane.centred_b / self._unit)
            is_known = old.samples.X is form.samples.X and old.samples.kernel == self.kernel
            is_scaled = abs(alpha * form.y - ratio * old.y * start.alpha) <= ROUNDING * alpha
            if is_known and is_scaled.all():
                point.products = plane.products[form.index[self._rows]] * (ratio / self._unit)
            return point
        # At an optimum |w|² is the alpha-weighted sum of the scores, which are of order 1.
        if abs(plane.w).max() > _FAR * np.sqrt(alpha.sum() * self._unit):
            return None
        b = np.array([form.samples.centre_score(plane.w, b) for b in plane.b])
        return self.reduced(Iterate(alpha, b, plane.w))

    def expand(self, alpha: Floats) -> Floats:
        """Return alpha on the form's rows. Copies of a row share it as they do its weight."""
        form, whole = self.form, np.zeros(len(self.form))
        whole[self._rows] = alpha * (self._unit / self._sizes)
        if len(alpha) == len(form):
            return whole
        whole[self._rows[alpha == self.loss.alpha_max]] = np.inf  # each copy exactly at its bound
        return np.fmin(whole[form.first_duplicates] * form.duplicate_shares, form.loss.alpha_max)

    def reduced(self, point: Iterate) -> Iterate:
        """Return a point of the form, with b about its centre, as a point of this problem."""
        w = None if point.w is None else point.w[self._columns] / self._unit
        return Iterate(self._merge(point.alpha), point.b / self._unit, w)

    def restored(self, point: Iterate) -> Iterate:
        """Undo `reduced`."""
        if not all(np.isfinite(x).all() for x in (point.alpha, point.b, point.w) if x is not None):
            raise FloatingPointError("the native solver's iterates overflowed")
        w = None
        if point.w is not None:
            w = np.zeros(self.form.samples.X.shape[1])
            w[self._columns] = self._unit * point.w
        return Iterate(self.expand(point.alpha), self._unit * point.b, w)

    def postsolve(self, point: Iterate) -> Point:
        """Return `point` as a solution of the statement."""
        whole = self.restored(point)
        return assemble(self.form, whole.alpha, whole.b, whole.w)

    def _merge(self, alpha: Floats) -> Floats:
        """Return the form's alpha as this problem's, with bounded rows exactly at their bounds."""
        merged = np.bincount(self.form.first_duplicates, alpha)[self._rows] * (
            self._sizes / self._unit
        )
        return np.where(merged > (1 - ROUNDING) * self.loss.alpha_max, self.loss.alpha_max, merged)


def _margin_unit(form: Form) -> float:
    """Return the size of a margin. If no threshold sets one, the dual's equalities do."""
    size = form.scale or abs(form.h[form.data_rows]).max()
    size = size or abs(form.q).sum() * form.samples.diagonal.mean() / _CANCELLING
    return 1.0 if size == 1 else float(power_of_two(size))


def _row_sizes(form: Form) -> Floats:
    """Return the size of each added constraint beside a typical row, and 1 for the other rows."""
    squares = form.by_row(form.samples.diagonal)
    sizes = np.maximum(
        np.sqrt(squares / (squares[form.data_rows].mean() or 1)), abs(form.e).sum(axis=1)
    )
    sizes[form.data_rows] = 1
    return power_of_two(sizes)
