"""A point (w, b, alpha) of the standard form, with its margins and its primal objective."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from svmopt.data.arrays import EPSILON, Floats, blocks, cached_property, frozen
from svmopt.problems.form import Form

#: The fraction of a margin, or of a multiplier's usual size, below which a value counts as zero. An
#: exact solve of the KKT equations leaves errors of about 1e-13, and more where they are
#: ill-conditioned.
RESOLUTION = 1e-10


@dataclass(frozen=True, eq=False)
class Point:
    """A primal-dual point (w, b, alpha) of an SVM problem. It need not be feasible or optimal.

    Solvers yield points, and checks judge them. The products ``X @ w`` take a pass over the data,
    so they and all that follows from them are computed once, when they are first read.

    Attributes
    ----------
    form : Form
        The problem, in standard form.
    w : ndarray
        The weights, shape (d,). With a kernel, the coefficients of w over the samples, shape (n,).
    b : ndarray, shape (k,)
        The intercepts, for the samples as the user gave them and not for the centred ones.
    alpha : ndarray, shape (m,)
        The multiplier of each margin constraint. It is empty if there are primal variables only.
    """

    form: Form
    w: Floats
    b: Floats
    alpha: Floats = field(default_factory=lambda: np.zeros(0))

    @staticmethod
    def about_centre(form: Form, w: Floats, centred_b: Floats) -> Point:
        """Return the primal point (w, b) of the problem `form`, from intercepts for centred data.

        `centred_b` goes with the samples less their centre, so ``b = centred_b - w @ centre``.
        """
        return Point(form, w, np.array([form.samples.centre_score(-w, b) for b in centred_b]))

    def with_alpha(self, alpha: Floats) -> Point:
        """Return a primal-dual point with the same w and b, and with the multipliers `alpha`.

        Both points share one computation of ``X @ w``.
        """
        other = replace(self)
        vars(other).update(vars(self), products=self.products, alpha=alpha)
        return other

    def with_products(self, products: Floats) -> Point:
        """Return a copy of this point (w, b, alpha) with ``products = X @ w`` already cached.

        That saves a pass over the data.
        """
        other = replace(self)
        vars(other)["products"] = frozen(products)
        return other

    @np.errstate(over="ignore", invalid="ignore")
    def at_best_intercepts(self) -> Point:
        """Return a copy of (w, b, alpha) whose b minimises the primal objective for this w.

        If a whole interval is optimal, its middle is taken. If the scores overflow, the point is
        returned unchanged.
        """
        form = self.form
        b = np.zeros(len(self.b))
        for _ in range(2):  # the second shift takes out the rounding of the first
            # No data row has two intercepts, so each can be optimised separately.
            for j, e in enumerate(form.e.T):
                b[j] += form.loss.middle_shift(form.shortfalls(self.products, b), e, form.q[j])
        if not np.isfinite(b).all():
            return self
        return replace(self, b=Point.about_centre(form, self.w, b).b)

    def at_best_width(self) -> Point:
        """Return a copy of (w, b, alpha) with the best rho of a nu-SVM, or epsilon of a nu-SVR.

        These problems are stored with two intercepts, b ± rho or b ± epsilon. Their half difference
        is optimised, while w and their mean b are kept. A point with fewer than two intercepts is
        returned unchanged.
        """
        form = self.form
        if len(self.b) < 2:
            return self
        apart = np.array([1.0, -1.0])
        shift = form.loss.nearest_best_shift(self.shortfalls, form.e @ apart, form.q @ apart)
        return replace(self, b=self.b + shift * apart)

    @property
    def intercept(self) -> float:
        """The b of the score ``f(x) = w @ x + b``, or 0 for a problem with no intercept.

        A nu-SVM or nu-SVR stores two intercepts, b ± rho or b ± epsilon, and b is their mean.
        """
        return float(self.b.mean()) if self.b.size else 0.0

    @cached_property
    def centred_b(self) -> Floats:
        """The k intercepts for the samples less their centre: ``b + w @ centre``, shape (k,)."""
        return frozen(np.array([self.form.samples.centre_score(self.w, b) for b in self.b]))

    @cached_property
    def products(self) -> Floats:
        """``w @ (x - centre)`` for each sample, shape (n,). It takes one pass over the data."""
        return frozen(self.form.samples.times(self.w))

    @cached_property
    def margins(self) -> Floats:
        """The left side of each margin constraint, shape (m,): ``y f(x)`` in a classifier.

        In general it is ``y w @ x + e @ b``, where e holds the coefficients of the intercepts.
        """
        form = self.form
        return frozen(form.y * form.by_row(self.products) + form.e.dot(self.centred_b))

    @cached_property
    def shortfalls(self) -> Floats:
        """How far each margin falls short of its threshold, shape (m,): ``1 - y f(x)`` in an SVM.

        The least feasible slack is the positive part of that.
        """
        return frozen(self.form.shortfalls(self.products, self.centred_b))

    @cached_property
    @np.errstate(over="ignore")
    def squared_norm(self) -> float:
        """``|w|²``, in the kernel's feature space if there is a kernel."""
        return self.form.samples.squared_norm(self.w, self.products)

    @property
    def is_constant(self) -> bool:
        """Whether w is exactly 0, so that every sample gets the same score."""
        return not self.w.any() or not (self.squared_norm or self.products.any())

    @property
    def scores(self) -> Floats:
        """The score ``f(x) = w @ x + b`` of each sample, shape (n,)."""
        return self.products + self.centred_b.sum() / max(len(self.b), 1)

    @property
    def scale(self) -> float:
        """The typical size of a margin: 1 in an SVM, about half the targets' range in a regression.

        Where the problem gives no such size, it is the largest ``|b|``, or 1 if that is 0.
        """
        return self.form.scale or float(abs(self.b).max(initial=0)) or 1.0

    @cached_property
    def margin_unit(self) -> float:
        """The size against which errors in the margins are measured.

        It is the typical size of a margin (1 in an SVM), unless the scores cannot vary by that
        much, as at a tiny C. It is then the range that they can have.
        """
        form = self.form
        score_range = float(np.ptp(self.products))
        if score_range >= self.scale or form.loss.hard.size:
            return self.scale
        largest_alpha = form.loss.slope(np.full(len(form), self.scale))
        possible_range = float(largest_alpha @ form.by_row(form.samples.diagonal))
        return min(self.scale, max(score_range, possible_range)) or self.scale

    @cached_property
    def rounding(self) -> float:
        """An estimate of the largest rounding error in a computed margin."""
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
        """The tolerance within which a margin ``y f(x)`` counts as equal to its threshold."""
        return RESOLUTION * self.margin_unit + self.rounding

    def slacks(self, u: Floats) -> Floats:
        """Return the slacks ``max(u, 0)``, with 0 wherever u is only rounding error.

        u holds how far each margin falls short of its threshold: ``1 - y f(x)`` in an SVM. No
        floating-point w and b may be able to meet a margin exactly, and a large C would magnify its
        last digit.
        """
        return np.where(u <= self.rounding, 0.0, u)

    @cached_property
    def margin_ratio(self) -> float:
        """The least ratio of a margin to its threshold under a hard margin, capped at 1.

        If it is positive, dividing (w, b) by it makes the point feasible. A soft margin gives 1.
        """
        form = self.form
        if not form.is_hard_margin:
            return 1.0
        rows = form.loss.take(form.data_rows).weighted_rows
        return min(float((self.margins[rows] / form.h[rows]).min()), 1.0)

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def objective(self) -> float:
        """The primal objective of (w, b) with the least feasible slacks.

        Under a hard margin (w, b) is first scaled up until every margin holds. The objective is
        infinite if the point does not separate the classes.
        """
        form = self.form
        ratio = self.margin_ratio
        if not ratio > 0:
            return math.inf
        penalty = form.penalty.value(form.samples, self.w / ratio, self.products / ratio)
        u = self.shortfalls
        loss = sum(form.loss.take(at).value(self.slacks(u[at])).sum() for at in blocks(len(u)))
        return float(np.fmin(penalty + form.q @ self.b + loss, math.inf))  # overflow may give NaN
