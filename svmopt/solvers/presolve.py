"""Presolve: a smaller, well-scaled version of a standard form, for the native methods."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svmopt.data.arrays import Floats, Indices, power_of_two, scale_rows
from svmopt.data.kernels import Precomputed
from svmopt.data.rows import densified, on_all_columns, sparsified, used_columns, used_rows
from svmopt.problems.form import CANCELLING, Form
from svmopt.problems.loss import loss_of
from svmopt.problems.point import Point
from svmopt.solvers.postsolve import assemble

#: The rounding error of a sum of multipliers, relative to their size.
ROUNDING = 1e-13
# A warm start that is off by this factor, in C, in slack or in w, is no help.
_FAR = 1e3
# A loss that is this fraction of the penalty shows that there are outliers.
_SOME_LOSS = 1e-3
# The most that the margin unit may shrink at once, since a failed attempt's margins may be noise.
_MOST_FINER = 1e4


@dataclass
class Iterate:
    """A native method's current alpha, b and w, which it may change in place.

    With a kernel, w is None and stands for ``sum alpha y x``. `products` holds ``x @ w`` for each
    row, if that is known.
    """

    alpha: Floats
    b: Floats
    w: Floats | None = None
    products: Floats | None = None  # x @ w for each row, where it is known already


class Presolved:
    """A standard form, reduced and scaled for the native methods, with the maps back to it.

    Rows of cost 0 and empty columns are dropped, and duplicate rows are merged. Margins are divided
    by a power of two, the margin unit, to be of order 1, so that the methods can state their
    thresholds as plain numbers. Rows of the first intercept come before those of the second.

    Parameters
    ----------
    form : Form
    linear_term : ndarray, shape (d,), optional
        Adds ``linear_term @ w`` to the objective, for the linear kernel.
    unit : float, optional
        The margin unit. By default it is estimated from the form.

    Attributes
    ----------
    y, e, h, q, loss, kernel, linear_term
        As in the form and above, after the reduction and scaling.
    X, index
        The matrix of samples, and the index in it of each row's sample. X is the form's own matrix
        if a copy would gain nothing.
    border : ndarray, shape (m, k)
        ``y e``, so that a margin is y times the product of (x, border) with (w, b).
    diagonal : ndarray, shape (m,)
        ``k(x, x)`` for each row.
    l1 : float
        The penalty's l1, scaled. Its l2 is not changed by the scaling.
    """

    def __init__(
        self, form: Form, linear_term: Floats | None = None, unit: float | None = None
    ) -> None:
        self.form = form
        self.kernel = form.samples.kernel
        loss = form.loss
        unit = unit or form.margin_unit
        self._unit = unit
        weights = np.asarray(np.bincount(form.first_duplicates, loss.weights, len(form)), float)
        loss = loss_of(loss.C * np.float64(unit) ** (loss.p - 2), weights, loss.p)
        rows = np.flatnonzero(loss.costs != 0)
        if len(form.q) > 1:
            rows = rows[np.argsort(form.e[rows, 1] != 0, kind="stable")]
        self._rows: Indices = rows

        X = form.samples.X
        index = form.index[rows]
        self._columns: Indices | slice = slice(None)
        self.y = form.y[rows]
        self.e = form.e[rows]
        self.h = form.h[rows]
        self.q = form.q / unit
        self.loss = loss.take(rows)
        self.diagonal = form.samples.diagonal[index]
        self._sizes: Floats | float = 1.0
        if form.added is not None:
            sizes = _row_sizes(form)[rows]
            self._sizes = sizes
            X = scale_rows(X[index], 1 / sizes)
            index = np.arange(len(rows))
            self.e = self.e / sizes[:, None]
            self.diagonal = self.diagonal / sizes / sizes
        self.h = self.h / (unit * self._sizes)
        self.border = self.y[:, None] * self.e

        if self.kernel is None:
            X, self._columns = used_columns(sparsified(X))
        elif not isinstance(self.kernel, Precomputed):
            X, index = used_rows(densified(X), index)
        self.linear_term = None if linear_term is None else linear_term[self._columns] / unit
        self.l1 = form.penalty.l1 / unit
        self.X = densified(X)
        self.index = index

    def shortfalls(self, products: Floats, b: Floats) -> Floats:
        """Return each margin's shortfall from its threshold, ``h - y (products + b)``.

        `products` holds ``x @ w``. The order of the operations keeps every digit of tiny products.
        """
        return (self.h - self.e.dot(b)) - self.y * products

    def finer_unit(self, point: Point) -> float | None:
        """Return a smaller scale to divide the margins by, if those at `point` are far below it.

        Returns None if the presolve's current scale will do. Only a problem whose margin thresholds
        are all 0, such as a nu-SVM, has to guess the scale. At an optimum ``|w|²`` is the
        alpha-weighted sum of ``y x @ w``, which gives the estimate.
        """
        total_alpha = point.alpha.sum()
        if self.form.h[self.form.data_rows].any() or not total_alpha:
            return None
        unit = max(point.squared_norm / total_alpha, self._unit / _MOST_FINER)
        return float(power_of_two(unit)) if unit < self._unit / CANCELLING else None

    def kernel_iterate(self, point: Point) -> Iterate:
        """Convert a point of the original kernel SVM to an iterate of the presolved problem.

        The iterate has alpha, b and the point's own ``x @ w``, free of any rounding from updates.
        """
        products = point.products[self.form.index[self._rows]] / self._unit
        b = point.centred_b / self._unit
        return Iterate(self._merge(point.alpha), b, None, products)

    def warm_start(self, start: Point) -> Iterate | None:
        """Convert a solution of a similar problem, such as at another C, to a starting iterate.

        Returns None if `start` is too far off to help.
        """
        form = self.form
        old = start.form
        ratio = 1.0
        if old.e.shape != form.e.shape or (self.kernel is None and old.samples.kernel is not None):
            return None
        # Outliers stay outliers as C moves, so their alphas follow it.
        has_outliers = start.objective > (1 + _SOME_LOSS) * start.squared_norm / 2
        if has_outliers and 0 < old.loss.C < np.inf and np.inf > form.loss.C:
            ratio = form.loss.C / old.loss.C
        # Near p = 1, an alpha a little over its cost stands for an astronomic slack.
        largest_alpha = form.loss.slope(np.full(len(form), _FAR * self._unit))
        alpha = form.repaired(np.fmin(ratio * start.alpha, largest_alpha))
        if not (1 / _FAR <= ratio <= _FAR and 0 < alpha.sum() < np.inf):
            return None

        if self.kernel is not None:
            iterate = Iterate(self._merge(alpha), start.centred_b / self._unit)
            is_known = old.samples.X is form.samples.X and old.samples.kernel == self.kernel
            is_scaled = abs(alpha * form.y - ratio * old.y * start.alpha) <= ROUNDING * alpha
            if is_known and is_scaled.all():
                iterate.products = start.products[form.index[self._rows]] * (ratio / self._unit)
            return iterate
        # At an optimum |w|² is the alpha-weighted sum of the scores, which are of order 1.
        if abs(start.w).max() > _FAR * np.sqrt(alpha.sum() * self._unit):
            return None
        b = np.array([form.samples.centre_score(start.w, b) for b in start.b])
        return self.reduced(Iterate(alpha, b, start.w))

    def expand_alpha(self, alpha: Floats) -> Floats:
        """Return the presolved problem's alpha as multipliers of the original problem.

        Duplicate samples that were merged divide their alpha in proportion to their weights.
        """
        form = self.form
        whole = np.zeros(len(self.form))
        whole[self._rows] = alpha * (self._unit / self._sizes)
        if len(alpha) == len(form):
            return whole
        whole[self._rows[alpha == self.loss.alpha_max]] = np.inf  # each duplicate at its bound
        return np.fmin(whole[form.first_duplicates] * form.duplicate_shares, form.loss.alpha_max)

    def reduced(self, iterate: Iterate) -> Iterate:
        """Convert an iterate (alpha, b, w) of the original problem to one of the presolved problem.

        Its b must be the intercept for centred samples.
        """
        w = None if iterate.w is None else iterate.w[self._columns] / self._unit
        return Iterate(self._merge(iterate.alpha), iterate.b / self._unit, w)

    def restored(self, iterate: Iterate) -> Iterate:
        """Convert an iterate (alpha, b, w) of the presolved problem to one of the original problem.

        Its b is the intercept for centred samples. Raises FloatingPointError if it is not finite.
        """
        if not all(
            np.isfinite(x).all() for x in (iterate.alpha, iterate.b, iterate.w) if x is not None
        ):
            raise FloatingPointError("the native solver's iterates overflowed")
        w = None
        if iterate.w is not None:
            w = on_all_columns(self._unit * iterate.w, self._columns, self.form.samples.X.shape[1])
        return Iterate(self.expand_alpha(iterate.alpha), self._unit * iterate.b, w)

    def postsolve(self, iterate: Iterate) -> Point:
        """Undo the presolve on an iterate, and return it as a feasible point (w, b, alpha)."""
        whole = self.restored(iterate)
        return assemble(self.form, whole.alpha, whole.b, whole.w)

    def _merge(self, alpha: Floats) -> Floats:
        """Presolve the original problem's alpha: return it summed over duplicates, and scaled.

        An entry within rounding of its upper bound is set to that bound.
        """
        merged = np.bincount(self.form.first_duplicates, alpha)[self._rows] * (
            self._sizes / self._unit
        )
        return np.where(merged > (1 - ROUNDING) * self.loss.alpha_max, self.loss.alpha_max, merged)


def _row_sizes(form: Form) -> Floats:
    """Return the divisor, shape (m,), that scales each constraint to a typical sample's length.

    It is a power of two for a constraint that the user added, and 1 for a sample's margin.
    """
    squares = form.by_row(form.samples.diagonal)
    sizes = np.maximum(
        np.sqrt(squares / (squares[form.data_rows].mean() or 1)), abs(form.e).sum(axis=1)
    )
    sizes[form.data_rows] = 1
    return power_of_two(sizes)
