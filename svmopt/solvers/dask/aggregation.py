"""Row aggregation: a small problem that keeps some rows of a large one and averages the rest.

The loss is convex, so a group's mean row at the group's total weight costs no more than its rows
do. The small optimum is therefore a lower bound, and its multipliers, shared out by weight, are
feasible for the large problem. The two optima are equal once the loss is linear on each group.
Quantile regression uses the same device, under the name of preprocessing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmopt.data.arrays import Floats, Indices, Mask, Matrix, dense
from svmopt.data.dask import stack_blocks
from svmopt.data.samples import LinearSamples
from svmopt.errors import NotSeparableError
from svmopt.problems.form import Form
from svmopt.problems.point import Point

#: A function that returns the optimum of a form whose samples are in memory.
Solver = Callable[[Form], Point]

# The code of an aggregated row is its group: 2 [y > 0] + [it is inside its margin].
# The other rows are held in memory, or have no weight.
_GROUPS = 4
_HELD = 4
_WEIGHTLESS = 5


class Reduced(NamedTuple):
    """The optimum of an SVM with groups of samples averaged, as (w, b) and alpha of the full SVM.

    `lower` is the smaller problem's objective, which is a lower bound on the full optimum.
    """

    point: Point
    alpha: Floats
    lower: float


def sampled(form: Form, size: int, solve: Solver) -> Point:
    """Solve the SVM on about `size` randomly drawn training rows, and return its (w, b).

    The rows are reweighted so that each sign of y keeps its total weight. `solve` finds the optimum
    of that smaller problem.
    """
    random = np.random.default_rng(0)
    parts = [
        _stratified_sample(form.loss.weights * (form.y == sign), size // 2, random)
        for sign in (-1, 1)
    ]
    rows, weights = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(form.index[rows], kind="stable")
    rows = rows[order]
    weights = weights[order]
    small = _small_form(form, form.samples.X[form.index[rows]], rows, form.h[rows], weights)

    def expand(alpha: Floats) -> Floats:
        """Return the sample's multipliers as a vector over all rows of the form."""
        return np.asarray(np.bincount(rows, alpha, len(form)), float)

    return _solved(form, small, solve, expand).point


def _stratified_sample(
    weights: Floats, count: int, random: np.random.Generator
) -> tuple[Indices, Floats]:
    """Draw up to `count` rows in proportion to their weights, one from each equal stratum.

    Returns the distinct rows, and new weights for them that keep the total.
    """
    if np.count_nonzero(weights) <= count:
        return np.flatnonzero(weights), weights[weights > 0]
    running = np.cumsum(weights)
    places = (np.arange(1, count + 1) - random.random(count)) / count * running[-1]
    rows, times = np.unique(np.searchsorted(running, places), return_counts=True)
    return rows, times * (running[-1] / count)


class WorkingSet:
    """The rows of Dask data that are held in memory, and the weighted sums of all the others.

    The others form four groups, by their sign and by whether they are inside the margin
    (`is_inside`). Constructing one takes a pass over the data.
    """

    def __init__(self, form: Form, held: Indices, is_inside: Mask) -> None:
        self.form = form
        self.X = form.samples.X
        weights = form.loss.weights
        self.codes = 2 * (form.y > 0).view(np.int8) + is_inside.view(np.int8)
        self.codes[weights == 0] = _WEIGHTLESS
        self.codes[held] = _HELD
        found = self.X.map(_gather_chunk, *self._by_sample(self.codes, weights))
        self.held = self._in_order(held)
        self.sums = dense(sum(sums for _, sums in found))
        self.points = stack_blocks([points for points, _ in found])

    def solved(self, solve: Solver) -> Reduced:
        """Solve the SVM on the rows in memory and the mean of each group of the other rows.

        `solve` finds that optimum, with no pass over the Dask data. Returns it as (w, b) and alpha
        of the full problem, with its objective, which is a lower bound on the full optimum.
        """
        form = self.form
        held = self.held
        weights = self.form.loss.weights
        groups = np.flatnonzero(np.bincount(self.codes, minlength=_GROUPS)[:_GROUPS])
        firsts, totals, h = np.reshape([self._group_summary(k) for k in groups.tolist()], (-1, 3)).T
        X = stack_blocks([self.points, self.sums[groups] / totals[:, None]])
        rows = np.r_[held, firsts.astype(np.intp)]
        small = _small_form(form, X, rows, np.r_[form.h[held], h], np.r_[weights[held], totals])

        def expand(alpha: Floats) -> Floats:
            """Return the small problem's alpha over all rows, sharing each group's by weight."""
            held_alpha, group_alpha = np.split(alpha, [len(held)])
            # If a group's alpha is at its bound, so is that of each of its rows, exactly.
            is_bounded = group_alpha == small.loss.alpha_max[len(held) :]
            per_weight = np.zeros(_WEIGHTLESS + 1)
            per_weight[groups] = np.where(is_bounded, form.loss.C, group_alpha / totals)
            whole = per_weight[self.codes]
            whole *= weights
            whole[held] = held_alpha
            return whole

        return _solved(form, small, solve, expand)

    def sweep(self, point: Point, spare: int) -> tuple[Point, Indices, Matrix | None]:
        """Score all training rows at the (w, b) of `point` in one pass, and find misgrouped ones.

        Rows that are not in memory are averaged in groups, by their side of the margin. Returns
        `point` with ``X @ w`` cached, the indices of the rows that are now on the other side, and
        their feature vectors. Memory has room for `spare` more rows: the vectors are None if some
        chunk has more than its proportion of that.
        """
        form = self.form
        offsets = [form.e[np.argmax(form.y == sign)] @ point.centred_b for sign in (-1, 1)]
        arguments = {"w": point.w, "offsets": np.array(offsets), "share": spare / len(self.X)}
        found = self.X.map(_sweep_chunk, *self._by_sample(self.codes, form.h), **arguments)
        products, is_wrong, points = zip(*found, strict=True)
        wrong = self._in_order(np.flatnonzero(np.concatenate(is_wrong).T))
        has_all = all(part is not None for part in points)
        return (
            point.with_products(np.concatenate(products)),
            wrong,
            stack_blocks(points) if has_all else None,
        )

    def hold(self, rows: Indices, points: Matrix | None) -> None:
        """Take these training rows out of their groups' sums, and keep them in memory instead.

        `points` holds their feature vectors. If it is None, they are read from the Dask data.
        """
        form = self.form
        points = self.X[form.index[rows]] if points is None else points
        self.sums -= dense(
            _group_sums(points, self.codes[rows, None], form.loss.weights[rows, None])
        )
        self.codes[rows] = _HELD
        self.held = np.r_[self.held, rows]
        self.points = stack_blocks([self.points, points])

    def _group_summary(self, code: int) -> tuple[float, float, float]:
        """Return the first row's index, the total weight and the mean margin threshold of a group.

        `code` names one of the four groups of averaged rows, by sign and by side of the margin.
        """
        is_member = self.codes == code
        h = self.form.h[is_member]
        weights = self.form.loss.weights[is_member]
        first = int(is_member.argmax())
        total = weights.sum()
        h -= self.form.h[first]
        return first, total, self.form.h[first] + h @ weights / total

    def _by_sample(self, *vectors: np.ndarray) -> list[np.ndarray]:
        """Reshape vectors with an entry for each margin constraint to have a row for each sample.

        The shape is (n, 1), or (n, 2) in a regression, which has two constraints for each sample.
        """
        return [vector.reshape(-1, len(self.X)).T for vector in vectors]

    def _in_order(self, rows: Indices) -> Indices:
        """Return these indices of margin constraints, sorted by their samples' positions in X."""
        return rows[np.argsort(self.form.index[rows], kind="stable")]


def _gather_chunk(X: Matrix, codes: NDArray[np.int8], weights: Floats) -> tuple[Matrix, Matrix]:
    """Return one chunk's samples that are to be held in memory, and weighted sums of the rest.

    `codes` marks each sample as held, as weightless, or as in one of four groups, by its sign and
    its side of the margin. There is one sum for each group.
    """
    return X[np.nonzero(codes == _HELD)[0]], _group_sums(X, codes, weights)


def _group_sums(X: Matrix, codes: NDArray[np.int8], weights: Floats) -> Matrix:
    """Return the weighted sum of the samples of X in each of the four groups, shape (4, d).

    `codes` gives each sample's group, 0 to 3, by its sign and its side of the margin. Samples with
    a larger code are left out.
    """
    at = np.nonzero(codes < _GROUPS)
    return sparse.csr_array((weights[at], (codes[at], at[0])), (_GROUPS, len(codes))) @ X


def _sweep_chunk(
    X: Matrix, codes: NDArray[np.int8], h: Floats, w: Floats, offsets: Floats, share: float
) -> tuple[Floats, Mask, Matrix | None]:
    """Return one chunk's ``X @ w``, a mask of its misgrouped rows, and their feature vectors.

    `codes` gives each row's group: its sign and its assumed side of the margin threshold h. A row
    is misgrouped if w puts it on the other side. The vectors are None if more than the fraction
    `share` of the rows are. `offsets` holds the intercept's part of the margin for each sign.
    """
    products = X @ w
    is_positive = codes // 2 == 1
    u = h - offsets[1 * is_positive] - np.where(is_positive, 1, -1) * products[:, None]
    is_wrong = (codes < _GROUPS) & np.where(codes % 2, u < 0, u > 0)
    samples = np.nonzero(is_wrong)[0]
    return products, is_wrong, X[samples] if len(samples) <= 1 + share * len(codes) else None


def _small_form(form: Form, X: Matrix, rows: Indices, h: Floats, weights: Floats) -> Form:
    """Return an SVM problem like `form` on the samples X, with margin thresholds h and `weights`.

    Sample i takes its sign and its intercept from the margin constraint ``rows[i]`` of `form`.
    """
    loss = form.loss.reweighted(weights)
    return Form(
        LinearSamples(X),
        np.arange(len(h)),
        form.y[rows],
        form.e[rows],
        h,
        form.q,
        loss,
        form.penalty,
    )


def _solved(form: Form, small: Form, solve: Solver, expand: Callable[[Floats], Floats]) -> Reduced:
    """Solve `small`, a sampled or averaged version of the SVM problem `form`, with `solve`.

    Returns its optimal (w, b), its alpha as multipliers of `form`, and its objective. `expand` does
    that mapping of alpha.
    """
    try:
        found = solve(small)
    except NotSeparableError as error:  # a convex combination of group means is one of rows
        raise NotSeparableError(expand(error.witness), error.margin_bound) from None
    point = Point.about_centre(form, found.w, found.b)
    return Reduced(point, expand(found.alpha), found.objective)
