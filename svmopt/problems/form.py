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

from svmopt.data.arrays import Floats, Indices, Matrix, are_equal, cached_property, frozen, stacked
from svmopt.data.samples import LinearSamples, Samples
from svmopt.problems.loss import Loss
from svmopt.problems.penalty import Penalty, SquaredNorm

# A target is far if it is this many times as far from the median as this share of them are.
_TAIL, _USUAL = 8, 0.9
# A target that is this many times as far from the median as half of them are is no part of that
# share, so that fill values cannot set the scale unless they are the majority.
_FILL_VALUE = 1e4


class Constraints(NamedTuple):
    """The inequalities ``G @ w + g @ b >= h``. An equality is two of them."""

    G: Matrix  # sparse, shape (j, d)
    g: Floats  # shape (j, k)
    h: Floats

    def equals(self, other: Constraints | None) -> bool:
        """Return whether two sets hold the same rows, in the same order."""
        if other is None or self.G.shape != other.G.shape:
            return False
        return all(map(are_equal, self, other))

    def joined(self, other: Constraints) -> Constraints:
        return Constraints(stacked(self.G, other.G), np.r_[self.g, other.g], np.r_[self.h, other.h])


@dataclass(frozen=True, eq=False)
class Form:
    """A problem of m rows over n samples, with k = 0, 1 or 2 intercepts.

    Attributes
    ----------
    samples : Samples
        The points x_i. They may be centred only if a shift of every intercept makes up for it.
    index : ndarray of int, shape (m,)
        The sample of each row. If m = n, row r has sample r.
    y : ndarray, shape (m,)
        The sign of each row, -1 or +1.
    e : ndarray, shape (m, k)
        Each of the statement's own rows has ``y_r`` on one intercept, and 0 on any other.
    h : ndarray, shape (m,)
    q : ndarray, shape (k,)
    loss : Loss
    penalty : SquaredNorm or ElasticNet
    added : Constraints or None
        What a user added, which the last rows state.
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
        return len(self.h)

    @property
    def data_rows(self) -> slice:
        """The rows of the statement itself."""
        return slice(len(self) - (len(self.added.h) if self.added else 0))

    @property
    def sample_count(self) -> int:
        """The number n of training samples. The samples after them belong to added constraints."""
        return len(self.samples) - (len(self.added.h) if self.added else 0)

    @property
    def is_one_class(self) -> bool:
        """Whether this is the form of a one-class SVM, whose one intercept is -rho."""
        rows = self.data_rows
        return self.q.tolist() == [1] and self.y[rows].min() > 0 and not self.h[rows].any()

    @cached_property
    def is_hard_margin(self) -> bool:
        """Whether no slack is allowed, and stretching (w, b) removes it from a separating plane."""
        return math.isinf(self.loss.C) and self.h[self.data_rows].min() > 0 and not self.q.any()

    @cached_property
    def scale(self) -> float:
        """Half the range of the scores that the thresholds ask for: 1 in classification.

        A few far targets, such as fill values, do not count.
        """
        asked = (self.y * self.h)[self.data_rows]
        if not np.ptp(self.h[self.data_rows]):
            return float(np.ptp(asked)) / 2
        asked = asked[self.loss.weights[self.data_rows] > 0]
        away = abs(asked - np.median(asked))
        away = away[away > 0]
        if not away.size:
            return 0.0
        away = away[away <= _FILL_VALUE * np.quantile(away, 0.5, method="lower")]
        usual = np.quantile(away, _USUAL, method="lower")
        return float(min(np.ptp(asked) / 2, _TAIL * usual))

    @cached_property
    def copies(self) -> Indices:
        """For each row, the first of its point and sign if that asks the same, and else itself."""
        rows, weights = np.arange(len(self)), self.loss.weights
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
    def shares(self) -> Floats:
        """Each row's share of the weight of its `copies`; NaN for a row that has none."""
        weights = np.where(self.loss.weights < math.inf, self.loss.weights, 1.0)
        return frozen(weights / np.bincount(self.copies, weights)[self.copies])

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """Return each row's entry of `values`, which has one for each sample."""
        return values if len(self) == len(self.samples) else values[self.index]

    def by_sample(self, values: Floats) -> Floats:
        """Return, for each sample, the sum of `values` over its rows."""
        n = len(self.samples)
        return values if len(self) == n else np.asarray(np.bincount(self.index, values, n), float)

    def combine(self, alpha: Floats) -> Floats:
        """Return the coefficients of ``v = sum alpha_r z_r``."""
        return self.samples.combine(self.by_sample(alpha * self.y))

    def shortfalls(self, products: Floats, b: Floats) -> Floats:
        """Return ``u = h - t``, for ``products = samples.times(w)`` and b about the same centre.

        Where w is tiny, b nearly cancels h. Taking it off first keeps every digit of the products.
        """
        u = self.h - self.e.dot(b)
        u -= self.y * self.by_row(products)
        return u

    def repaired(self, alpha: Floats) -> Floats:
        """Return alpha within its bounds, and with ``alpha @ e = q`` if the own rows allow that."""
        ceiling, own = self.loss.alpha_max, self.data_rows
        alpha = np.clip(alpha, 0, ceiling)
        for e, q in zip(self.e.T, self.q, strict=True):
            rest = float(alpha[own.stop :] @ e[own.stop :])
            alpha[own] = _balanced(alpha[own], e[own], q - rest, ceiling[own])
        return alpha

    def with_loss(self, loss: Loss) -> Form:
        """Return this form with another C or p, and with what it knows of its rows."""
        other = replace(self, loss=loss)
        vars(other).update({name: vars(self)[name] for name in vars(self).keys() & _OF_ROWS})
        return other

    def constrained(self, added: Constraints) -> Form:
        """Return this form with one more row of infinite cost for each constraint."""
        assert isinstance(self.samples, LinearSamples)
        ones, n = np.ones(len(added.h)), len(self.samples)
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

    def unconstrained(self) -> Form:
        """Return this form without its added constraints."""
        own = self.data_rows
        samples = self.samples.take(np.arange(self.index[own].max() + 1))
        rows = self.index[own], self.y[own], self.e[own], self.h[own]
        return Form(samples, *rows, self.q, self.loss.take(own), self.penalty)


_OF_ROWS = {"scale", "copies", "shares"}


def _balanced(alpha: Floats, e: Floats, q: float, ceiling: Floats) -> Floats:
    """Return alpha, which it may overwrite, moved until ``alpha @ e = q``.

    The entries of e are -1, 0 or +1. The heavy side is scaled down, which keeps zeros at zero. If q
    is not 0 that may fall short, and then the light side rises: its free rows if they have the
    room, and otherwise all.
    """
    signed = alpha * e
    plus = np.maximum(signed, 0)
    minus = np.subtract(plus, signed, out=signed)
    heavy, total, wanted, sign = plus, plus.sum(), minus.sum() + q, 1
    if total < wanted:
        heavy, total, wanted, sign = minus, minus.sum(), total - q, -1
    if total > max(wanted, 0):
        alpha -= heavy
        heavy *= max(wanted, 0) / total
        alpha += heavy
    if wanted < 0:
        room = np.where(sign * e < 0, np.minimum(ceiling - alpha, -wanted), 0)
        room = free if (free := np.minimum(room, alpha)).sum() >= -wanted else room
        alpha = np.minimum(alpha + room * (-wanted / max(room.sum(), -wanted)), ceiling)
    return alpha
