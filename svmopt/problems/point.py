"""A primal point of the standard form, and what one pass over the data tells of it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from svmopt.data.arrays import EPSILON, Floats, blocks, cached_property, frozen
from svmopt.problems.form import Form

#: The share of a margin, or of a multiplier's usual size, below which a value counts as zero. An
#: exact solve of the KKT equations leaves errors of about 1e-13, and more where they are
#: ill-conditioned.
RESOLUTION = 1e-10


@dataclass(frozen=True, eq=False)
class Point:
    """The coefficients of w over ``form.samples``, and the k intercepts about the user's origin."""

    form: Form
    w: Floats
    b: Floats

    @staticmethod
    def about_centre(form: Form, w: Floats, centred_b: Floats) -> Point:
        """Return the plane whose intercepts are given about the centre of the samples."""
        return Point(form, w, np.array([form.samples.centre_score(-w, b) for b in centred_b]))

    @np.errstate(over="ignore", invalid="ignore")
    def at_best_intercepts(self) -> Point:
        """Return this w with the intercepts that suit it best: the middle, where there is a choice.

        No row of a statement has two intercepts, so each is found apart. If the scores overflow
        none is best, and the plane stays as it is.
        """
        form, b = self.form, np.zeros(len(self.b))
        for j, e in [*enumerate(form.e.T)] * 2:  # the second move takes out the first's rounding
            b[j] += form.loss.middle_shift(form.shortfalls(self.products, b), e, form.q[j])
        return Point.about_centre(form, self.w, b) if np.isfinite(b).all() else self

    def at_best_width(self) -> Point:
        """Return the plane with two intercepts moved apart or together, as suits it best."""
        form = self.form
        if len(self.b) < 2:
            return self
        apart = np.array([1.0, -1.0])
        move = form.loss.nearest_best_shift(self.shortfalls, form.e @ apart, form.q @ apart)
        return Point(form, self.w, self.b + move * apart)

    def with_products(self, products: Floats) -> Point:
        """Return this plane with its `products`, where a pass for another purpose gave them."""
        other = Point(self.form, self.w, self.b)
        vars(other)["products"] = frozen(products)
        return other

    @cached_property
    def centred_b(self) -> Floats:
        """The intercepts that go with `products`, shape (k,)."""
        return frozen(np.array([self.form.samples.centre_score(self.w, b) for b in self.b]))

    @cached_property
    def products(self) -> Floats:
        """``w @ (x - centre)`` for each sample, shape (n,): the one pass over the data."""
        return frozen(self.form.samples.times(self.w))

    @cached_property
    def margins(self) -> Floats:
        """``t = z @ w + e @ b``, shape (m,)."""
        form = self.form
        return frozen(form.y * form.by_row(self.products) + form.e.dot(self.centred_b))

    @cached_property
    def shortfalls(self) -> Floats:
        """``u = h - t``, shape (m,). Its positive part is the least feasible slack."""
        return frozen(self.form.shortfalls(self.products, self.centred_b))

    @cached_property
    @np.errstate(over="ignore")
    def squared_norm(self) -> float:
        """``|w|²``."""
        return self.form.samples.squared_norm(self.w, self.products)

    @property
    def scores(self) -> Floats:
        """f(x) for each sample, at the mean of the intercepts."""
        return self.products + self.centred_b.sum() / max(len(self.b), 1)

    @property
    def scale(self) -> float:
        """The natural unit of a margin. Where no threshold sets one, the intercepts do."""
        return self.form.scale or float(abs(self.b).max(initial=0)) or 1.0

    @cached_property
    def margin_unit(self) -> float:
        """The scale of a margin; or if less, as at a tiny C, the range that scores can have."""
        form, spread = self.form, float(np.ptp(self.products))
        if spread >= self.scale or form.loss.hard.size:
            return self.scale
        largest_alpha = form.loss.slope(np.full(len(form), self.scale))
        possible = float(largest_alpha @ form.by_row(form.samples.diagonal))
        return min(self.scale, max(spread, possible)) or self.scale

    @cached_property
    def rounding(self) -> float:
        """How far from its threshold a margin can be through rounding alone."""
        intercepts = abs(self.b).max(initial=0) + abs(self.centred_b).max(initial=0)
        rounding = 4 * EPSILON * float(self.scale + intercepts)
        samples = self.form.samples
        if samples.kernel is None:
            return rounding
        # With a kernel, a score is a sum of terms that may be far larger than it is.
        lengths = np.sqrt(abs(samples.diagonal))
        terms = float(abs(self.w) @ lengths * lengths.max())
        return rounding + min(4 * EPSILON * terms, RESOLUTION * self.scale)

    @property
    def least_shortfall(self) -> float:
        """The least distance from the margin that is taken to differ from zero."""
        return RESOLUTION * self.margin_unit + self.rounding

    def slacks(self, u: Floats) -> Floats:
        """Return the slacks of rows with the shortfalls u.

        A margin that is short by `rounding` alone has none. No floats w and b may be able to meet
        it, and a large C would magnify its last digit.
        """
        return np.where(u <= self.rounding, 0.0, u)

    @cached_property
    def margin_ratio(self) -> float:
        """The share of a hard margin that every row attains, at most 1; and 1 for a soft one."""
        form = self.form
        if not form.is_hard_margin:
            return 1.0
        rows = form.loss.take(form.data_rows).weighted_rows
        return min(float((self.margins[rows] / form.h[rows]).min()), 1.0)

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def objective(self) -> float:
        """The primal objective at the least slacks, once a hard margin is stretched to hold."""
        form, attained = self.form, self.margin_ratio
        if not attained > 0:
            return math.inf
        penalty = form.penalty.value(form.samples, self.w / attained, self.products / attained)
        u = self.shortfalls
        loss = sum(form.loss.take(at).value(self.slacks(u[at])).sum() for at in blocks(len(u)))
        return float(np.fmin(penalty + form.q @ self.b + loss, math.inf))  # overflow may give NaN
