"""The standard form: the one problem that builders, checks and solvers read.

    minimise  penalty(w) + q @ b + sum c_r xi_r**p   with  t_r >= h_r - xi_r,  xi_r >= 0
    maximise  h @ alpha - penalty*(v) - sum phi_r(alpha_r)   with  alpha @ e = q,  alpha >= 0

Row r has the margin ``t_r = z_r @ w + e_r @ b``, where ``z_r = y_r x_i`` for its sample i, and
``v = sum alpha_r z_r``. See docs/reference/mathematics.md.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from svmopt.data.arrays import (
    Floats,
    Indices,
    Matrix,
    are_equal,
    cached_property,
    frozen,
    power_of_two,
    stacked,
)
from svmopt.data.samples import LinearSamples, Samples
from svmopt.problems.loss import Loss
from svmopt.problems.penalty import Penalty, SquaredNorm

# For the scale of a regression, targets count up to this many times the usual distance from their
# median. That distance is the quantile below.
_MOST_USUAL_DISTANCES = 8
_USUAL_QUANTILE = 0.9
# A target this many times the median distance away is left out of that quantile, so that fill
# values cannot set the scale unless they are the majority.
_FILL_VALUE = 1e4
#: Scores are typically this much smaller than the terms that they sum.
CANCELLING = 16
# The cached properties of a form that do not depend on C or p.
_INDEPENDENT_OF_C = {"scale", "first_duplicates", "duplicate_shares"}


class Constraints(NamedTuple):
    """Affine constraints ``G @ w + g @ b >= h``. An equality is written as two inequalities."""

    G: Matrix  # sparse, shape (j, d)
    g: Floats  # shape (j, k)
    h: Floats

    def equals(self, other: Constraints | None) -> bool:
        """Return whether `other` holds the same inequalities, in the same order."""
        if other is None or self.G.shape != other.G.shape:
            return False
        return all(map(are_equal, self, other))

    def joined(self, other: Constraints) -> Constraints:
        """Return these inequalities followed by those of `other`."""
        return Constraints(stacked(self.G, other.G), np.r_[self.g, other.g], np.r_[self.h, other.h])


@dataclass(frozen=True, eq=False)
class Form:
    """An SVM problem in standard form: m rows (margin constraints) on n samples, with k intercepts.

    A classifier has a row for each sample, and a regression has two. k is 0, 1 or 2.

    Attributes
    ----------
    samples : Samples
        The points x_i. They may be centred only if a shift of every intercept makes up for it.
    index : ndarray of int, shape (m,)
        The sample of each row. If m = n, row r has sample r.
    y : ndarray, shape (m,)
        The sign of each row, -1 or +1.
    e : ndarray, shape (m, k)
        The coefficients of the intercepts. A data row has ``y_r`` on one, and 0 on any other.
    h : ndarray, shape (m,)
        The threshold that each margin must reach: 1 in an `SVM`.
    q : ndarray, shape (k,)
        The coefficients of the intercepts in the objective.
    loss : Loss
    penalty : SquaredNorm or ElasticNet
    added : Constraints or None
        The affine constraints that a user added. They are the last rows, after the data rows.
    """

    samples: Samples
    index: Indices
    y: Floats
    e: Floats
    h: Floats
    q: Floats
    loss: Loss
    penalty: Penalty = field(default_factory=SquaredNorm)
    added: Constraints | None = None

    def __len__(self) -> int:
        """Return the number of rows, m."""
        return len(self.h)

    @property
    def data_rows(self) -> slice:
        """The slice of the margin constraints that come from training samples.

        The affine constraints that a user added come after them.
        """
        return slice(len(self) - (len(self.added.h) if self.added else 0))

    @property
    def sample_count(self) -> int:
        """The number n of training samples, without the vectors stored for added constraints."""
        return len(self.samples) - (len(self.added.h) if self.added else 0)

    @property
    def is_one_class(self) -> bool:
        """Whether this is the form of a one-class SVM, whose one intercept is -rho."""
        rows = self.data_rows
        return self.q.tolist() == [1] and self.y[rows].min() > 0 and not self.h[rows].any()

    @cached_property
    def is_hard_margin(self) -> bool:
        """Whether this is a hard-margin classifier: C is infinite and all thresholds are positive.

        Any (w, b) that separates the classes can then be scaled up until it is feasible.
        """
        return math.isinf(self.loss.C) and self.h[self.data_rows].min() > 0 and not self.q.any()

    @cached_property
    def scale(self) -> float:
        """Half the range of the scores that the samples should reach: labels ±1, or targets.

        It is 1 for an `SVM`. A few far targets of a regression, such as fill values, do not count.
        """
        targets = (self.y * self.h)[self.data_rows]
        if not np.ptp(self.h[self.data_rows]):
            return float(np.ptp(targets)) / 2
        targets = targets[self.loss.weights[self.data_rows] > 0]
        distances = abs(targets - np.median(targets))
        distances = distances[distances > 0]
        if not distances.size:
            return 0.0
        distances = distances[
            distances <= _FILL_VALUE * np.quantile(distances, 0.5, method="lower")
        ]
        usual = np.quantile(distances, _USUAL_QUANTILE, method="lower")
        return float(min(np.ptp(targets) / 2, _MOST_USUAL_DISTANCES * usual))

    @cached_property
    def margin_unit(self) -> float:
        """The expected size of the margins, as a power of two.

        It comes from the thresholds, or from the right side q of the dual's equalities if they are
        all 0.
        """
        size = self.scale or abs(self.h[self.data_rows]).max()
        size = size or abs(self.q).sum() * self.samples.diagonal.mean() / CANCELLING
        return 1.0 if size == 1 else float(power_of_two(size))

    @cached_property
    def first_duplicates(self) -> Indices:
        """For each margin constraint, the index of the first that it duplicates, or its own.

        Duplicates have equal samples, signs, thresholds and intercepts, and positive, finite
        weights. The solver merges them.
        """
        rows = np.arange(len(self))
        weights = self.loss.weights
        key = 2 * self.by_row(self.samples.copies) + (self.y > 0)
        firsts = np.full(2 * len(self.samples), len(self) - 1)
        np.minimum.at(firsts, key[self.loss.weighted_rows], self.loss.weighted_rows)
        first = firsts[key]
        is_same = (weights > 0) & (weights + weights[first] < math.inf)
        for column in (self.h, *self.e.T):
            is_same &= column == column[first]
        return frozen(np.where(is_same, first, rows))

    @cached_property
    @np.errstate(invalid="ignore")
    def duplicate_shares(self) -> Floats:
        """Each margin constraint's fraction of the total weight of itself and its duplicates.

        The shape is (m,). The fraction is NaN for a constraint of weight 0.
        """
        weights = np.where(self.loss.weights < math.inf, self.loss.weights, 1.0)
        return frozen(weights / np.bincount(self.first_duplicates, weights)[self.first_duplicates])

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """Expand a vector over the n samples to one over the m margin constraints.

        Each constraint gets the value of its sample. A regression has two for each sample.
        """
        return values if len(self) == len(self.samples) else values[self.index]

    def by_sample(self, values: Floats) -> Floats:
        """Sum a vector over the m margin constraints into one over the n samples.

        Each sample gets the sum over its constraints, of which a regression has two.
        """
        n = len(self.samples)
        return values if len(self) == n else np.asarray(np.bincount(self.index, values, n), float)

    def combine(self, alpha: Floats) -> Floats:
        """Return ``v = sum_r alpha_r y_r x_r``, the weight vector that the multipliers give.

        The sum is over the margin constraints r. With a kernel, the result is the coefficient of
        each sample in v.
        """
        return self.samples.combine(self.by_sample(alpha * self.y))

    def shortfalls(self, products: Floats, b: Floats) -> Floats:
        """Return by how much each margin falls short of its threshold h: ``1 - y f(x)`` in an SVM.

        The result has an entry for each margin constraint. `products` holds ``w @ x`` for each
        centred sample, and b the intercepts for those samples. Where w is tiny, b nearly cancels h,
        so b is subtracted first to keep every digit of the products.
        """
        u = self.h - self.e.dot(b)
        u -= self.y * self.by_row(products)
        return u

    def repaired(self, alpha: Floats) -> Floats:
        """Return a dual feasible copy of alpha: within its bounds, and with ``alpha @ e = q``.

        The equalities are the dual's, one for each intercept: ``alpha @ y = 0`` in an SVM. The
        multipliers of constraints that a user added are not moved to meet them, and meeting them
        may be impossible.
        """
        alpha_max = self.loss.alpha_max
        rows = self.data_rows
        alpha = np.clip(alpha, 0, alpha_max)
        for e, q in zip(self.e.T, self.q, strict=True):
            added_sum = float(alpha[rows.stop :] @ e[rows.stop :])
            alpha[rows] = _balanced(alpha[rows], e[rows], q - added_sum, alpha_max[rows])
        return alpha

    def with_loss(self, loss: Loss) -> Form:
        """Return this standard-form problem with a loss of another C or p.

        Cached values that depend on neither are kept.
        """
        other = replace(self, loss=loss)
        for name in vars(self).keys() & _INDEPENDENT_OF_C:
            vars(other)[name] = vars(self)[name]
        return other

    def constrained(self, added: Constraints) -> Form:
        """Return this standard-form problem with the affine constraints `added` on w and b.

        Each becomes one more margin constraint, of infinite cost so that it allows no slack.
        """
        assert isinstance(self.samples, LinearSamples)
        ones = np.ones(len(added.h))
        n = len(self.samples)
        return replace(
            self,
            samples=self.samples.extended(added.G, added.g.sum(axis=1)),
            index=np.r_[self.index, n + np.arange(len(ones))],
            y=np.r_[self.y, ones],
            e=np.r_[self.e, added.g],
            h=np.r_[self.h, added.h],
            loss=self.loss.reweighted(np.r_[self.loss.weights, math.inf * ones]),
            added=added if self.added is None else self.added.joined(added),
        )

    def on_columns(self, columns: Indices) -> Form:
        """Return this linear problem, with any added constraints, on only these features."""
        samples = LinearSamples(self.samples.X[:, columns], self.samples.centre[columns])
        added = self.added and self.added._replace(G=self.added.G[:, columns])
        return replace(self, samples=samples, added=added)

    def unconstrained(self) -> Form:
        """Return this standard-form problem without the affine constraints that a user added."""
        rows = self.data_rows
        samples = self.samples.take(np.arange(self.index[rows].max() + 1))
        loss = self.loss.take(rows)
        return Form(
            samples,
            self.index[rows],
            self.y[rows],
            self.e[rows],
            self.h[rows],
            self.q,
            loss,
            self.penalty,
        )


def _balanced(alpha: Floats, e: Floats, q: float, alpha_max: Floats) -> Floats:
    """Return alpha, which may be overwritten, adjusted so that ``alpha @ e = q``.

    The entries of e are -1, 0 or +1. The side whose sum is too large is scaled down, which keeps
    zeros at zero. If q is not 0 that may not be enough, and then the other side rises towards
    `alpha_max`: its free rows if they have the room, and otherwise all.
    """
    signed = alpha * e
    plus = np.maximum(signed, 0)
    minus = np.subtract(plus, signed, out=signed)
    sign = -1 if plus.sum() < minus.sum() + q else 1
    larger_side, smaller_side = (plus, minus) if sign > 0 else (minus, plus)
    total = larger_side.sum()
    wanted = smaller_side.sum() + sign * q
    if total > max(wanted, 0):
        alpha -= larger_side
        larger_side *= max(wanted, 0) / total
        alpha += larger_side
    if wanted < 0:
        room = np.where(sign * e < 0, np.minimum(alpha_max - alpha, -wanted), 0)
        free_room = np.minimum(room, alpha)
        if free_room.sum() >= -wanted:
            room = free_room
        alpha = np.minimum(alpha + room * (-wanted / max(room.sum(), -wanted)), alpha_max)
    return alpha
