"""A small problem in the place of a large one: some rows are held, and the rest are averaged.

The loss is convex, so a group's mean row at the group's total weight costs no more than its rows
do. The small optimum is therefore a lower bound, and its multipliers, shared out by weight, are
feasible for the large problem. The two optima are equal once the loss is linear on each group.
Quantile regression uses the same device, under the name of preprocessing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svmopt.data.arrays import Floats, Indices, Mask, Matrix, dense
from svmopt.data.dask import stack_blocks
from svmopt.data.samples import LinearSamples
from svmopt.errors import NotSeparableError
from svmopt.problems.form import Form
from svmopt.problems.point import Point

#: What solves a form whose samples are in memory.
Solver = Callable[[Form], Point]

# A row's code is 2 [y > 0] + [it is inside its margin] if it is in a group, and else one of these.
_GROUPS = 4
_HELD, _WEIGHTLESS = 4, 5


class Reduced(NamedTuple):
    """The optimum of a small problem, in the terms of the large one."""

    point: Point
    alpha: Floats
    lower: float


def sampled(form: Form, size: int, solve: Solver) -> Point:
    """Return the optimal plane of about `size` rows, among which each sign keeps its weight."""
    random = np.random.default_rng(0)
    parts = [_drawn(form.loss.weights * (form.y == sign), size // 2, random) for sign in (-1, 1)]
    rows, weights = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(form.index[rows], kind="stable")
    rows, weights = rows[order], weights[order]
    small = _form(form, form.samples.X[form.index[rows]], rows, form.h[rows], weights)

    def expand(alpha: Floats) -> Floats:
        return np.asarray(np.bincount(rows, alpha, len(form)), float)

    return _solved(form, small, solve, expand).point


def _drawn(weights: Floats, count: int, random: np.random.Generator) -> tuple[Indices, Floats]:
    """Return a row from each of `count` equal stretches of the weight, and what each stands for."""
    if np.count_nonzero(weights) <= count:
        return np.flatnonzero(weights), weights[weights > 0]
    running = np.cumsum(weights)
    places = (np.arange(1, count + 1) - random.random(count)) / count * running[-1]
    rows, times = np.unique(np.searchsorted(running, places), return_counts=True)
    return rows, times * (running[-1] / count)


class WorkingSet:
    """The rows `held`, and the others in groups, by their sign and by `is_inside`.

    Making one takes a pass.
    """

    def __init__(self, form: Form, held: Indices, is_inside: Mask) -> None:
        self.form, self.X, weights = form, form.samples.X, form.loss.weights
        self.codes = 2 * (form.y > 0).view(np.int8) + is_inside.view(np.int8)
        self.codes[weights == 0], self.codes[held] = _WEIGHTLESS, _HELD
        found = self.X.map(_gathered, *self._by_sample(self.codes, weights))
        self.held = self._in_order(held)
        self.sums = dense(sum(sums for _, sums in found))
        self.points = stack_blocks([points for points, _ in found])

    def solved(self, solve: Solver) -> Reduced:
        """Return the optimum of the small problem. It takes no pass."""
        form, held, weights = self.form, self.held, self.form.loss.weights
        groups = np.flatnonzero(np.bincount(self.codes, minlength=_GROUPS)[:_GROUPS])
        firsts, totals, h = np.reshape([self._summary(k) for k in groups], (-1, 3)).T
        X = stack_blocks([self.points, self.sums[groups] / totals[:, None]])
        rows = np.r_[held, firsts.astype(np.intp)]
        small = _form(form, X, rows, np.r_[form.h[held], h], np.r_[weights[held], totals])

        def expand(alpha: Floats) -> Floats:
            own, shared = np.split(alpha, [len(held)])
            is_bounded = shared == small.loss.alpha_max[len(held) :]  # and so is each row, exactly
            per_weight = np.zeros(_WEIGHTLESS + 1)
            per_weight[groups] = np.where(is_bounded, form.loss.C, shared / totals)
            whole = per_weight[self.codes]
            whole *= weights
            whole[held] = own
            return whole

        return _solved(form, small, solve, expand)

    def sweep(self, point: Point, spare: int) -> tuple[Point, Indices, Matrix | None]:
        """Score every row, in one pass.

        Return the plane with its products, and the rows on the wrong side of their groups. Their
        points come too, unless some chunk has more than its part of `spare` of them.
        """
        form = self.form
        offsets = [form.e[np.argmax(form.y == sign)] @ point.centred_b for sign in (-1, 1)]
        shared = {"w": point.w, "offsets": np.array(offsets), "share": spare / len(self.X)}
        found = self.X.map(_swept, *self._by_sample(self.codes, form.h), **shared)
        products, is_wrong, points = zip(*found, strict=True)
        wrong = self._in_order(np.flatnonzero(np.concatenate(is_wrong).T))
        has_all = all(part is not None for part in points)
        return (
            point.with_products(np.concatenate(products)),
            wrong,
            stack_blocks(points) if has_all else None,
        )

    def hold(self, rows: Indices, points: Matrix | None) -> None:
        """Take rows out of their groups. Without their points, that takes a pass."""
        form = self.form
        points = self.X[form.index[rows]] if points is None else points
        self.sums -= dense(
            _group_sums(points, self.codes[rows, None], form.loss.weights[rows, None])
        )
        self.codes[rows] = _HELD
        self.held, self.points = np.r_[self.held, rows], stack_blocks([self.points, points])

    def _summary(self, code: Any) -> tuple[float, float, float]:
        """Return a group's first row, its weight, and its mean h, which keeps equal values."""
        is_member = self.codes == code
        h, weights = self.form.h[is_member], self.form.loss.weights[is_member]
        first, total = int(is_member.argmax()), weights.sum()
        h -= self.form.h[first]
        return first, total, self.form.h[first] + h @ weights / total

    def _by_sample(self, *vectors: Any) -> list[Any]:
        """Return each vector with a row for each sample. A regression has two columns."""
        return [vector.reshape(-1, len(self.X)).T for vector in vectors]

    def _in_order(self, rows: Indices) -> Indices:
        """Return increasing rows in the order in which a pass meets them."""
        return rows[np.argsort(self.form.index[rows], kind="stable")]


def _gathered(X: Matrix, codes: Any, weights: Floats) -> tuple[Matrix, Matrix]:
    return X[np.nonzero(codes == _HELD)[0]], _group_sums(X, codes, weights)


def _group_sums(X: Matrix, codes: Any, weights: Floats) -> Matrix:
    at = np.nonzero(codes < _GROUPS)
    return sparse.csr_array((weights[at], (codes[at], at[0])), (_GROUPS, len(codes))) @ X


def _swept(
    X: Matrix, codes: Any, h: Floats, w: Floats, offsets: Floats, share: float
) -> tuple[Floats, Mask, Matrix | None]:
    products, is_positive = X @ w, codes // 2 == 1
    u = h - offsets[1 * is_positive] - np.where(is_positive, 1, -1) * products[:, None]
    is_wrong = (codes < _GROUPS) & np.where(codes % 2, u < 0, u > 0)
    samples = np.nonzero(is_wrong)[0]
    return products, is_wrong, X[samples] if len(samples) <= 1 + share * len(codes) else None


def _form(form: Form, X: Matrix, rows: Indices, h: Floats, weights: Floats) -> Form:
    """Return the form on the points X, with the signs of `rows`."""
    signs, loss = (form.y[rows], form.e[rows]), form.loss.reweighted(weights)
    return Form(LinearSamples(X), np.arange(len(h)), *signs, h, form.q, loss, form.penalty)


def _solved(form: Form, small: Form, solve: Solver, expand: Callable[[Floats], Floats]) -> Reduced:
    try:
        found = solve(small)
    except NotSeparableError as error:  # a mean of means is a mean
        raise NotSeparableError(expand(error.witness), error.margin_bound) from None
    point = Point.about_centre(form, found.w, found.b)
    return Reduced(point, expand(found.alpha), found.objective)
