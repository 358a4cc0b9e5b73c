"""The rounds of the solver for Dask data: which rows to hold in memory, and when to stop.

A sample tells roughly where the margin is. The rows near it are held, the others are averaged, and
any row that turns out to be on the wrong side of the margin for its group is held too. A round
takes one pass. If the rows that matter do not fit, proximal steps are summed over the chunks
instead.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from svmopt.data.arrays import Floats, Indices
from svmopt.data.dask import Chunked
from svmopt.kkt.report import ratio
from svmopt.kkt.verdict import verdict
from svmopt.problems.form import Form
from svmopt.problems.point import Point
from svmopt.solvers.clock import Clock
from svmopt.solvers.dask.aggregation import Solver, WorkingSet, sampled
from svmopt.solvers.proximal import ProximalIterate, column_squares

#: The most columns of data that does not fit in memory: a Newton matrix then takes 128 MB.
MAX_COLUMNS = 4000
#: The gap that is aimed at whatever `tol` is, since it makes the answer the same in any chunks.
TARGET_GAP = 1e-10
# For each row, the solver in memory needs so many copies of it, and so many bytes in its vectors.
_COPIES = 3
_ROW_BYTES = 240
# An optimum has up to d + 1 rows on its margin, and the search for them needs room.
_ROWS_PER_COLUMN = 4
# If one row in so many would be held, holding all of them saves passes.
_FEW = 4
# Two to four rounds of either kind are usual.
_MOST_ROUNDS = 20
_MOST_NEWTON_ROUNDS = 12
# The first sigma over the cost, at p = 1 and from p = 2 on. It is interpolated in between.
_SIGMA_KINKED = 10.0
_SIGMA_SMOOTH = 1e4


def row_budget(form: Form, cache_bytes: int) -> int:
    """Return how many rows of Dask data fit in `cache_bytes`. Raise ValueError if too few do."""
    X = form.samples.X
    m = len(form.loss.weighted_rows)
    row_bytes = _COPIES * X.nbytes / len(X) + _ROW_BYTES
    max_rows = int(cache_bytes / row_bytes)
    needed = min(m, _ROWS_PER_COLUMN * (X.shape[1] + 2))
    if max_rows < m and X.shape[1] > MAX_COLUMNS:
        cause = f"X has {X.shape[1]:,} columns, and beyond {MAX_COLUMNS:,} all rows must be held"
        needed = m
    else:
        cause = f"With {X.shape[1]:,} columns, at least {needed:,} rows must be held"
    if max_rows < needed:
        raise ValueError(
            f"{cause} in memory to solve on Dask data. That takes a cache_size of "
            f"{math.ceil(needed * row_bytes / 2**20):,} MiB: raise it in options, or use fewer "
            "columns."
        )
    return max_rows


def proposals(
    form: Form, start: Point | None, tol: float, clock: Clock, max_rows: int, solve: Solver
) -> Iterator[Point]:
    """Yield ever better primal-dual points (w, b, alpha) of a linear SVM on Dask data.

    At most `max_rows` training rows are held in memory, and `solve` finds the optimum of each
    subproblem on them. `start` is an optional warm start.
    """
    return _Rounds(form, min(tol, TARGET_GAP), clock, max_rows, solve).proposals(start)


class _Rounds:
    """One run of the solver for Dask data, with its limits and the best gap seen so far."""

    def __init__(
        self, form: Form, target_gap: float, clock: Clock, max_rows: int, solve: Solver
    ) -> None:
        self.form = form
        self.target_gap = target_gap
        self.clock = clock
        self.solve = solve
        self.X: Chunked = form.samples.X
        self.max_rows = max_rows
        self.gap = math.inf
        # A sample of s rows places the margin to within a band of m sqrt(d / s) rows.
        m = len(self.form.loss.weighted_rows)
        self.size = min(int(((self.X.shape[1] + 1) * m) ** (2 / 3)), max_rows // 2)
        self.holds_all = m <= max_rows and (m <= _FEW * self.size or self.X.shape[1] > MAX_COLUMNS)

    def proposals(self, start: Point | None) -> Iterator[Point]:
        """Yield ever better primal-dual points (w, b, alpha) of an SVM on Dask data.

        Rows near the margin are held in memory, and the others are averaged in groups. If too many
        are near it, the proximal point method runs over the chunks instead. `start` is an optional
        warm start.
        """
        form = self.form
        self._report()
        if self.holds_all:
            working_set = WorkingSet(form, form.loss.weighted_rows, np.zeros(len(form), bool))
            found = working_set.solved(self.solve)
            yield found.point.with_alpha(found.alpha)
            return
        point = self._warm_start(start) or sampled(form, self.size, self.solve)
        if self.clock.expired:
            yield point.with_alpha(form.repaired(self._implied_alpha(point)))
            return
        # A copy, so that its scores are not kept once they have served.
        if (yield from self._by_aggregation(replace(point))):
            return
        for step in self._newton_rounds(point):
            proposal = step.point.with_alpha(form.repaired(step.alpha))
            if self.clock.expired:
                break
            if (yield from self._by_aggregation(step.point)):
                return
            gap = verdict(proposal, self.target_gap).relative_gap
            self._report(gap)
            if gap <= self.target_gap:
                yield proposal
        yield proposal

    def _warm_start(self, start: Point | None) -> Point | None:
        """Return the (w, b) of the earlier solution `start` as a starting point for this problem.

        Returns None if `start` is None, has a kernel, or has another number of intercepts.
        """
        if (
            start is None
            or start.form.samples.kernel is not None
            or start.b.shape != self.form.q.shape
        ):
            return None
        return Point(self.form, start.w, start.b)

    def _working_set_near(self, point: Point) -> WorkingSet | None:
        """Load the rows near the margin of the hyperplane `point`, and sum the others in groups.

        Returns that working set, or None if too many rows are near the margin to fit in memory.
        """
        form = self.form
        loss = self.form.loss
        size = self.size
        self._report()
        u = point.shortfalls
        has_weight = loss.weights > 0
        if loss.is_smooth or form.is_hard_margin:  # only the rows outside can be averaged
            distances = -u
            is_inside = np.zeros(len(u), bool)
            if loss.is_smooth:
                size += int(np.count_nonzero((u > 0) & has_weight))
        else:
            distances = abs(u)
            is_inside = u > 0
        size = min(size, len(loss.weighted_rows))
        if size > self.max_rows:
            return None
        distances[~has_weight] = math.inf
        self._report()
        return WorkingSet(form, _smallest(distances, size), is_inside)

    def _by_aggregation(self, point: Point) -> Generator[Point, None, bool]:
        """Yield (w, b, alpha) from SVMs in which rows far from the margin are averaged in groups.

        The first groups come from the hyperplane `point`. After each pass, rows on the wrong side
        of the margin for their group are held in memory instead. The generator returns True at the
        optimum or the deadline, and False if the rows that matter did not fit in memory.
        """
        working_set = self._working_set_near(point)
        first = replace(point)  # without its cached products
        upper = point.objective
        del point
        for _ in range(_MOST_ROUNDS):
            if working_set is None:
                break
            point, alpha, lower = working_set.solved(self.solve)
            self._report()
            spare = self.max_rows - len(working_set.held)
            point, wrong, points = working_set.sweep(point, spare)
            gap = ratio(point.objective - lower, abs(point.objective))
            self._report(gap)
            if not wrong.size or self.clock.expired:
                del working_set  # the check needs the memory
                is_worse = wrong.size and point.objective > upper
                best = first if is_worse else point
                yield best.with_alpha(alpha)
                return True
            if gap <= self.target_gap:
                yield point.with_alpha(alpha)
            if len(wrong) <= spare:
                working_set.hold(wrong, points)
            else:
                working_set = self._exchanged(point, alpha, working_set.held, wrong)
            del point, alpha, points
        return False

    def _exchanged(
        self, point: Point, alpha: Floats, held: Indices, wrong: Indices
    ) -> WorkingSet | None:
        """Return a new working set for a hard margin: the support vectors and the worst violators.

        The support vectors are the `held` rows with positive alpha. The violators are the `wrong`
        rows with the most slack at `point`. Returns None for a soft margin, or if the support
        vectors leave no room in memory.
        """
        kept = held[alpha[held] > 0]
        if not self.form.is_hard_margin or len(kept) >= self.max_rows - 1:
            return None
        worst = wrong[_smallest(-point.shortfalls[wrong], (self.max_rows - len(kept)) // 2)]
        return WorkingSet(self.form, np.union1d(kept, worst), np.zeros(len(alpha), bool))

    def _newton_rounds(self, point: Point) -> Iterator[ProximalIterate]:
        """Run the proximal point method over the chunks from `point`, and yield each state."""
        form = self.form
        loss = self.form.loss
        alpha = self._implied_alpha(point)
        squares = column_squares(form.samples.X)
        if form.is_hard_margin:
            cost = point.squared_norm or len(self.X) / squares.sum()
        else:
            cost = loss.costs[loss.weighted_rows].mean() * point.scale ** (loss.p - 2)
        sigma = cost * _SIGMA_KINKED * (_SIGMA_SMOOTH / _SIGMA_KINKED) ** min(loss.p - 1, 1)
        step = ProximalIterate(point, alpha, form.penalty.l1 * np.sign(point.w), sigma, squares)
        for _ in range(_MOST_NEWTON_ROUNDS):
            step, _ = step.step(self._is_late)
            yield step

    def _implied_alpha(self, point: Point) -> Floats:
        """Return the loss's slope for each row that has slack at `point`, and 0 for the others."""
        loss = self.form.loss
        u = point.shortfalls
        return np.where((u > 0) & (loss.finite_costs > 0), loss.slope(np.maximum(u, 0)), 0.0)

    def _is_late(self) -> bool:
        """Update the progress bar, and return whether the deadline has passed."""
        self._report()
        return self.clock.expired

    def _report(self, gap: float = math.inf) -> None:
        """Show the number of the current pass and the least gap so far on the progress bar."""
        self.gap = min(self.gap, gap)
        self.clock.report(self.gap, f"pass {self.X.passes + 1}")


def _smallest(values: Floats, count: int) -> Indices:
    """Return the sorted indices of the `count` smallest values. Ties are sampled evenly."""
    if not 0 < count < len(values):
        return np.arange(min(count, len(values)))
    cut = np.partition(values, count - 1)[count - 1]
    below = np.flatnonzero(values < cut)
    ties = np.flatnonzero(values == cut)
    return np.union1d(below, ties[np.linspace(0, len(ties) - 1, count - len(below)).astype(int)])
