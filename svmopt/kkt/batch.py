"""A quick check of many two-class answers at once, from their products ``w @ x`` alone.

Where ``w = w(alpha)``, projecting the samples onto w changes no margin, nor P, nor D, and can only
shrink the size that w can have. So an answer passes `verify` if its projection does, and that is a
problem in one feature. This check may turn down a right answer, which `verify` must then judge.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from svmopt.data.arrays import EPSILON, Floats, Indices, Mask, frozen
from svmopt.data.samples import LinearSamples
from svmopt.kkt.conditions import SUM_ERROR, gap_shares
from svmopt.kkt.report import Report
from svmopt.kkt.verdict import judge, with_rows
from svmopt.problems.form import Form
from svmopt.problems.loss import Loss
from svmopt.problems.point import Point

_IMBALANCE = 1e-12  # of alpha's sum: repairing it would move the gap by no more
_NEARLY_CONSTANT = 1e-7  # a penalty under this share of P may be that of w = 0, and its rounding
_ROUNDINGS = 4  # of the terms of a product: the kernel has some, and most of them cancel
_ROOM = 0.5  # the share of tol that a gap may take, since `verify` rounds differently


class BatchCheck:
    """The duality gaps of many two-class answers, whose rows are concatenated.

    Problem k has the rows from ``starts[k]`` on, and the intercept ``b[k]``. `b` is None for
    problems with no intercept. `products` holds ``w @ x``. The loss has a finite C above 0.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        y: Floats,
        loss: Loss,
        alpha: Floats,
        products: Floats,
        b: Floats | None,
        starts: Indices,
    ) -> None:
        self.y = y
        self.loss = loss
        self.alpha = alpha
        self.products = products
        self.b = b
        self._starts = starts
        self._counts = np.diff(starts, append=len(y))

        u = self._shortfalls(0.0)
        self.squared_norms = self._sums(alpha * y * products)
        self.P = self.squared_norms / 2 + self._sums(loss.value(np.maximum(u, 0)))
        self.alpha_sums = self._sums(alpha)
        self.gaps = self._sums(gap_shares(loss, alpha, loss.conjugate(alpha), u))
        is_feasible = self._sums((alpha < 0) | (alpha > loss.alpha_max)) == 0
        if b is not None:
            is_feasible &= abs(self._sums(alpha * y)) <= _IMBALANCE * self.alpha_sums
        self.gaps[~is_feasible] = math.inf

    @np.errstate(all="ignore")
    def passes(self, tol: float, lengths: Floats) -> Mask:
        """Return a mask of the batch's answers that have w != 0 and are sure to pass `verify`.

        `tol` is the tolerance of that KKT check, and `lengths` holds the norm of each row's sample.
        `verify` computes ``w @ x`` anew, so each row is judged at the worse end of what rounding
        can make of its margin.
        """
        terms = lengths * self._by_row(self._sums(self.alpha * lengths))
        if self.b is not None:
            terms = terms + self._by_row(abs(self.b))
        error = _ROUNDINGS * EPSILON * terms
        u = self._shortfalls(0.0)
        phi = self.loss.conjugate(self.alpha)
        shares = (gap_shares(self.loss, self.alpha, phi, u + move) for move in (error, -error))
        gaps = np.maximum(self._sums(np.maximum(*shares)), self.gaps)
        mean = 0 if self.b is None else self._sums(self.alpha * self.products) / self.alpha_sums
        spread = self._sums(self.alpha * abs(self.products - self._by_row(mean)))
        unit = np.minimum(self.P, spread * spread / self.squared_norms)
        is_constant = self.squared_norms <= 2 * (gaps + _NEARLY_CONSTANT * self.P)
        return (gaps + _IMBALANCE * self.P <= _ROOM * tol * unit) & ~is_constant

    @np.errstate(all="ignore")
    def sign_uncertainty(self, scores: Floats, diameter: float) -> float:
        """Return a bound on the error of the decision values `scores`, over the least ``|score|``.

        The batch must hold one problem. If the result is under 1, every optimum gives these scores
        the same signs.

        A duality gap G puts w within √G of the optimum. That moves a score, relative to any
        training sample's, by at most √G times the `diameter` of the samples. So if the loss of w
        rises on both sides of an interval of b, that interval and that move together bound every
        optimal score. The result is 1 if the interval is too wide.
        """
        rounding = SUM_ERROR * self.P[0] + EPSILON * (self.alpha_sums[0] * diameter) ** 2
        move = math.sqrt(self.gaps[0] + rounding) * diameter
        least = float(abs(scores).min())
        if not move < least:
            return move / least if least else math.inf
        for side in () if self.b is None else (-1, 1):
            u = self._shortfalls(side * (least - move))
            slopes = self.loss.slope(np.maximum(u, 0)) * (u > 0)
            if not side * (self.y @ slopes) < -SUM_ERROR * slopes.sum():
                return 1.0
        return move / least

    def report(self, k: int, tol: float) -> Report:
        """Return the KKT report at `tol` on the batch's answer k, for which `passes` is true."""
        rows = slice(self._starts[k], self._starts[k] + self._counts[k])
        loss = self.loss.take(rows)
        norm = math.sqrt(self.squared_norms[k])
        y = self.y[rows]
        b = np.zeros(0) if self.b is None else self.b[k : k + 1]
        samples = LinearSamples(self.products[rows, None] / norm)
        if b.size:
            samples = samples.centred_on(loss.weighted_rows)
        e = y[:, None][:, : b.size]
        form = Form(samples, np.arange(len(y)), y, e, np.ones(len(y)), np.zeros(b.size), loss)
        point = Point(form, np.array([norm]), b, self.alpha[rows])
        conditions, report = judge(point, tol)
        # The projected problem has an optimum of its own, which must not decide the roles.
        report = with_rows(report, conditions, refine=False)
        is_wrong = ((point.scores > 0) != (y > 0)) & (loss.weights > 0)
        return replace(report, misclassified=frozen(np.flatnonzero(is_wrong)))

    def _shortfalls(self, shift: float) -> Floats:
        """Return ``1 - y (w @ x + b + shift)`` for each row."""
        b = 0.0 if self.b is None else self._by_row(self.b + shift)
        return (1 - self.y * b) - self.y * self.products

    def _sums(self, values: Floats | Mask) -> Floats:
        """Return the sum of `values`, which has one entry a row, over each problem of the batch."""
        return np.add.reduceat(values, self._starts, dtype=float)

    def _by_row(self, values: Floats | float) -> Floats | float:
        """Expand one value for each problem of the batch to one for each of the problem's rows."""
        return values if np.size(values) == 1 else np.repeat(values, self._counts)
