"""Which rows to hold, and what to do when too many matter.

A sample tells roughly where the margin is. The rows near it are held, the others are averaged, and
any row that turns out to be on the wrong side of its group is held too. A round takes one pass.
Where the rows that matter do not fit, Newton steps are summed over the chunks instead.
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
from svmopt.solvers.proximal import Step, column_squares

#: The most columns of data that cannot be held whole: a Newton matrix then takes 128 MB.
MAX_COLUMNS = 4000
# What the solver in memory needs for a row: so many copies of it, and its share of the vectors.
_COPIES, _ROW_BYTES = 3, 240
_ROWS_PER_COLUMN = 4  # an optimum has up to d + 1 rows on its margin, and a search needs room
_FEW = 4  # if one row in so many would be held, holding all of them saves passes
#: The gap that is aimed at whatever `tol` is, since it makes the answer the same in any chunks.
TARGET_GAP = 1e-10
_MOST_ROUNDS, _MOST_NEWTON_ROUNDS = 20, 12  # 2 to 4 of either are usual
# The first sigma over the cost, where the loss bends from p = 1 to p = 2.
_SIGMA_KINKED, _SIGMA_SMOOTH = 10.0, 1e4


def row_budget(form: Form, cache_bytes: int) -> int:
    """Return how many rows of the form may be held, or refuse a budget that is too small."""
    X, m = form.samples.X, len(form.loss.weighted_rows)
    row_bytes = _COPIES * X.nbytes / len(X) + _ROW_BYTES
    room, needed = int(cache_bytes / row_bytes), min(m, _ROWS_PER_COLUMN * (X.shape[1] + 2))
    if room < m and X.shape[1] > MAX_COLUMNS:
        cause = f"X has {X.shape[1]:,} columns, and beyond {MAX_COLUMNS:,} all rows must be held"
        needed = m
    else:
        cause = f"With {X.shape[1]:,} columns, at least {needed:,} rows must be held"
    if room < needed:
        raise ValueError(
            f"{cause}. That takes a cache_size of {math.ceil(needed * row_bytes / 2**20):,} MiB: "
            "raise it in options, or use fewer columns."
        )
    return room


def proposals(
    form: Form, start: Point | None, tol: float, clock: Clock, room: int, solve: Solver
) -> Iterator[Point]:
    """Yield ever better solutions, with at most `room` rows in memory."""
    return _Search(form, min(tol, TARGET_GAP), clock, room, solve).proposals(start)


class _Search:
    def __init__(self, form: Form, aim: float, clock: Clock, room: int, solve: Solver) -> None:
        self.form, self.aim, self.clock, self.solve = form, aim, clock, solve
        self.X: Chunked = form.samples.X
        self.room, self.gap = room, math.inf
        # A sample of s rows places the margin to within a band of m sqrt(d / s) rows.
        m = len(self.form.loss.weighted_rows)
        self.size = min(int(((self.X.shape[1] + 1) * m) ** (2 / 3)), room // 2)
        self.holds_all = m <= room and (m <= _FEW * self.size or self.X.shape[1] > MAX_COLUMNS)

    def proposals(self, start: Point | None) -> Iterator[Point]:
        form = self.form
        self._tell()
        if self.holds_all:
            found = WorkingSet(form, form.loss.weighted_rows, np.zeros(len(form), bool)).solved(
                self.solve
            )
            yield self._solution(found.point, found.alpha)
            return
        point = self._plane_of(start) or sampled(form, self.size, self.solve)
        if self.clock.expired:
            yield self._solution(point, form.repaired(self._slopes(point)))
            return
        # A copy, so that its scores are not kept once they have served.
        if (yield from self._by_holding(replace(point))):
            return
        for step in self._newton_rounds(point):
            solution = self._solution(step.point, form.repaired(step.alpha))
            if self.clock.expired:
                break
            if (yield from self._by_holding(step.point)):
                return
            self._tell(gap := verdict(solution, self.aim).relative_gap)
            if gap <= self.aim:
                yield solution
        yield solution

    def _plane_of(self, start: Point | None) -> Point | None:
        if (
            start is None
            or start.form.samples.kernel is not None
            or start.b.shape != self.form.q.shape
        ):
            return None
        return Point(self.form, start.w, start.b)

    def _holding(self, point: Point) -> WorkingSet | None:
        """Hold the rows that matter near `plane`, unless they are too many."""
        form, loss, size = self.form, self.form.loss, self.size
        self._tell()
        u, is_live = point.shortfalls, loss.weights > 0
        if loss.is_smooth or form.is_hard_margin:  # only the rows outside can be averaged
            distances, is_inside = -u, np.zeros(len(u), bool)
            size += np.count_nonzero((u > 0) & is_live) * loss.is_smooth
        else:
            distances, is_inside = abs(u), u > 0
        if (size := min(size, len(loss.weighted_rows))) > self.room:
            return None
        distances[~is_live] = math.inf
        self._tell()
        return WorkingSet(form, _least(distances, size), is_inside)

    def _by_holding(self, point: Point) -> Generator[Point, None, bool]:
        """Yield the answers that holding rows gives. Return whether there is no more to do."""
        holding, first, upper = self._holding(point), replace(point), point.objective
        del point
        for _ in range(_MOST_ROUNDS):
            if holding is None:
                break
            point, alpha, lower = holding.solved(self.solve)
            self._tell()
            point, wrong, points = holding.sweep(point, spare := self.room - len(holding.held))
            self._tell(gap := ratio(point.objective - lower, abs(point.objective)))
            if not wrong.size or self.clock.expired:
                del holding  # the check needs the memory
                is_astray = wrong.size and point.objective > upper
                yield self._solution(first if is_astray else point, alpha)
                return True
            if gap <= self.aim:
                yield self._solution(point, alpha)
            if len(wrong) <= spare:
                holding.hold(wrong, points)
            else:
                holding = self._worst_held(point, alpha, holding.held, wrong)
            del point, alpha, points
        return False

    def _worst_held(
        self, point: Point, alpha: Floats, held: Indices, wrong: Indices
    ) -> WorkingSet | None:
        """Under a hard margin, trade the rows that do not pull for the worst of the others."""
        kept = held[alpha[held] > 0]
        if not self.form.is_hard_margin or len(kept) >= self.room - 1:
            return None
        worst = wrong[_least(-point.shortfalls[wrong], (self.room - len(kept)) // 2)]
        return WorkingSet(self.form, np.union1d(kept, worst), np.zeros(len(alpha), bool))

    def _newton_rounds(self, point: Point) -> Iterator[Step]:
        form, loss = self.form, self.form.loss
        alpha, squares = self._slopes(point), column_squares(form.samples.X)
        if form.is_hard_margin:
            cost = point.squared_norm or len(self.X) / squares.sum()
        else:
            cost = loss.costs[loss.weighted_rows].mean() * point.scale ** (loss.p - 2)
        sigma = cost * _SIGMA_KINKED * (_SIGMA_SMOOTH / _SIGMA_KINKED) ** min(loss.p - 1, 1)
        step = Step(point, alpha, form.penalty.l1 * np.sign(point.w), sigma, squares)
        for _ in range(_MOST_NEWTON_ROUNDS):
            step, _ = step.taken(self._is_late)
            yield step

    def _slopes(self, point: Point) -> Floats:
        """Return the multipliers that a plane implies for the rows that pay for their slack."""
        loss, u = self.form.loss, point.shortfalls
        return np.where((u > 0) & (loss.finite_costs > 0), loss.slope(np.maximum(u, 0)), 0.0)

    def _is_late(self) -> bool:
        self._tell()
        return self.clock.expired

    def _tell(self, gap: float = math.inf) -> None:
        self.gap = min(self.gap, gap)
        self.clock.report(self.gap, f"pass {self.X.passes + 1}")

    def _solution(self, point: Point, alpha: Floats) -> Point:
        return point.with_alpha(alpha)


def _least(values: Floats, count: int) -> Indices:
    """Return the places of the `count` least values, in order. Ties are broken evenly."""
    if not 0 < count < len(values):
        return np.arange(min(count, len(values)))
    cut = np.partition(values, count - 1)[count - 1]
    below, ties = np.flatnonzero(values < cut), np.flatnonzero(values == cut)
    return np.union1d(below, ties[np.linspace(0, len(ties) - 1, count - len(below)).astype(int)])
