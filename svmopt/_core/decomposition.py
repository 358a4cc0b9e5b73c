"""SMO and the active-set method, on one working set after another. See `solvers.smo`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svmopt._core.aliases import Floats, Indices, Mask, Reals
from svmopt._core.blocks import block_times
from svmopt._core.loss import slack
from svmopt._core.pivots import pivot_steps
from svmopt._core.smo import smo_steps
from svmopt._core.strips import RowSource, kernel_rows

# decomposition.pxi gives the reasons.
_EPSILON = 2.0**-52
_EXACT = 1e-11
_ROUGH = 1e-3
_LEAST_SPREAD = 1e-4
_MAX_ROUNDING = 0.01
_REDUCTION = 0.1
_STEPS_PER_ROW = 8
_MOST_STALLS = 3
_NO_GAIN = 1e-14


class DualData(NamedTuple):
    """The data of an SVM dual, with one entry of each array for each row.

    Row r belongs to sample ``index[r]``, and has the sign y, the margin threshold h, the cost c and
    the kernel value `diagonal`. There is one equality constraint for each of the `groups`. If there
    are two groups, the first has the rows before `split`.
    """

    index: Indices  # type: ignore[assignment]  # it hides tuple.index
    y: Floats
    h: Floats
    c: Floats
    p: float
    diagonal: Floats
    groups: int  # the number of intercepts
    split: int


class Decomposition:
    """A decomposition solver for the SVM dual, which optimises one working set at a time.

    It updates ``iterate = (beta, products)`` in place, where ``beta = y * alpha`` and ``products =
    K @ beta``. SMO works on `size` rows at a time. For p = 1 or 2, the active-set method (pivots)
    takes over while fewer than `max_basis` rows are free, and runs until no KKT condition is
    violated.

    The compiled version reaches the same optimum by other steps. It splits the rows into buckets
    and takes the worst violator of each, which needs no sort. It switches to pivots once their
    estimated cost is below that of the SMO steps so far, plus `negligible_cost`.

    If `lifts_margins` is true, SMO raises each margin's target by the error that it may leave,
    because a margin that falls short is charged at the row's full cost.

    Attributes
    ----------
    b : list of float
        The intercepts.
    violation : float
        The largest KKT violation, relative to the range of the products.
    free : int
        The number of rows strictly inside their bounds.
    work : float
        The estimated cost so far, in units of about a nanosecond of the compiled version.
    is_over : bool
        Whether the goal is reached, or progress has stalled.
    may_finish : bool
        Set it to False if another method will finish. Pivots are then used only if SMO is slow.
    """

    def __init__(
        self,
        dual: DualData,
        iterate: tuple[Floats, Floats],
        size: int,
        max_basis: int,
        negligible_cost: float,
        lifts_margins: bool,
    ) -> None:
        self.dual = dual
        self.iterate = iterate
        self.size = size
        self.lifts_margins = lifts_margins
        upper = np.where(dual.c > 0, dual.c if dual.p == 1 else np.inf, 0)
        self.low = np.where(dual.y < 0, -upper, 0)
        self.high = np.where(dual.y > 0, upper, 0)
        is_second = (np.arange(len(upper)) >= dual.split) & (dual.groups == 2)
        self.E = np.column_stack([~is_second, is_second])[:, : dual.groups]
        self.max_basis = max_basis if dual.p in (1, 2) else 0
        self.b = [0.0] * dual.groups
        self.may_finish = True
        self.is_pivoting = False
        self.is_over = False
        self.zigzags = False
        self.steps = 0
        self.work = 0.0
        self.stalls = 0
        self.gain = 0.0
        self.violation = np.inf

    def is_free(self, rows: Indices | slice) -> Mask:
        """Return which of these rows are strictly inside their bounds."""
        beta = self.iterate[0][rows]
        return (self.low[rows] < beta) & (beta < self.high[rows])

    @np.errstate(all="ignore")
    def run(
        self,
        store: Floats,
        slot_of: Indices,
        goal: float,
        budget: float,
        source: RowSource | None = None,
    ) -> Indices | None:
        """Optimise until the KKT violation is at most `goal`, or about `budget` work is done.

        Sample i has the cached kernel row ``store[slot_of[i]]``, or the slot -1 if it is not
        cached. Such a row is computed from `source`, in double precision, into the next slot. With
        no source, the rows of the working set that needs it are returned, and the caller must cache
        them or call `run_block`. Otherwise the result is None. This NumPy version always does one
        round.
        """
        self._choose(goal)
        if self.is_over:
            return None
        samples = self.dual.index[self.W]
        if source is not None:
            missing = np.unique(samples[slot_of[samples] < 0])
            slot_of[missing] = np.count_nonzero(slot_of >= 0) + np.arange(len(missing))
            columns = slice(0, len(slot_of))
            kernel_rows(source.X, source.rows[missing], source.Z, columns, store, slot_of[missing])
        slots = slot_of[samples]
        if slots.min() < 0:
            return self.W
        change = self.run_block(store[np.ix_(slots, samples)], goal)
        self.iterate[1][:] += block_times(store, slots, change, self.dual.index)
        return None

    @np.errstate(all="ignore")
    def run_block(self, K: Reals, goal: float) -> Floats:
        """Optimise the current working set, given its kernel block K; return the change of y alpha.

        `goal` is the final KKT violation to aim at. The caller must add the change's effect to the
        stored products of the whole kernel matrix with y alpha.
        """
        dual, W, before = self.dual, self.W, self.iterate[0][self.W]
        beta, v, y, c, low, high = (
            x[W] for x in (self.iterate[0], self.v, dual.y, dual.c, self.low, self.high)
        )
        if self.is_pivoting:
            hessian = K + np.diag((dual.p - 1) / (2 * c))
            steps = pivot_steps(hessian, beta, v, low, high, self.E[W], self.unit * _EXACT / 4)
        else:
            split = int(self.E[W, :1].sum())
            limit = _STEPS_PER_ROW * len(W)
            if not dual.groups:  # pair each row with an extra row of zeros
                K = np.pad(K, (0, 1))
                beta = np.r_[beta, 0]
                v = np.r_[v, 0]
                y = np.r_[y, 1]
                c = np.r_[c, np.inf]
                low = np.r_[low, -np.inf]
                high = np.r_[high, np.inf]
            goal = self.unit * max(goal / 2, _REDUCTION * self.violation)
            steps = smo_steps(K, beta, v, y, c, dual.p, low, high, split, goal, limit)
            beta = beta[: len(W)]
            v = v[: len(W)]
            self.zigzags = steps >= limit
        self.steps += steps
        self.work += len(W) * (steps + len(W))
        if not np.finfo(K.dtype).eps * np.linalg.norm(beta * dual.diagonal[W]) < _MAX_ROUNDING:
            self.stalls = _MOST_STALLS
            return 0 * before
        gain = float((beta - before) @ ((self.v[W] + v) / 2 - self.E[W] @ self.b))
        self.gain += gain
        least_gain = _NO_GAIN * self.gain if self.is_pivoting else 0
        self.stalls = 0 if gain > least_gain else self.stalls + 1
        self.iterate[0][W] = beta
        return beta - before

    def _choose(self, goal: float) -> None:
        """Choose the next working set W, and whether SMO or the active-set method optimises it.

        Sets `is_over` if the KKT violation is within `goal`, or progress has stalled.
        """
        is_free = self.is_free(slice(None))
        rising, falling = self._measure(goal)
        is_near = self.zigzags or (self.may_finish and self.violation <= _ROUGH)
        was_pivoting = self.is_pivoting
        self.free = int(is_free.sum())
        self.is_pivoting = (was_pivoting or is_near) and self.free < self.max_basis
        if self.is_pivoting != was_pivoting:
            rising, falling = self._measure(goal)
        goal = _EXACT if self.is_pivoting else goal
        self.is_over = self.stalls >= _MOST_STALLS or not self.violation > goal

        chosen = is_free & self.is_pivoting
        groups = self.E.T if self.dual.groups else [True]
        for group in groups:
            for score in (np.where(group, rising, -np.inf), np.where(group, -falling, -np.inf)):
                worst = np.argsort(-score, kind="stable")[: self.size // (2 * len(groups))]
                chosen[worst[score[worst] > -np.inf]] = True
        self.W = np.flatnonzero(chosen)

    def _measure(self, goal: float) -> tuple[Floats, Floats]:
        """Compute the dual gradient v, the intercepts and the largest KKT violation.

        Returns v twice: with -inf where ``y alpha`` cannot rise, and with inf where it cannot fall.
        `goal` is the violation aimed at, which sets how far SMO may raise the margins' targets.
        """
        _, y, h, c, p, diagonal, groups, _ = self.dual
        beta, products = self.iterate
        most = 1 if p > 1 else min(float(abs(beta) @ diagonal), 1)
        self.unit = min(max(np.ptp(products), _LEAST_SPREAD * most) or 1, 1)
        is_lifted = self.lifts_margins and p == 1 and not self.is_pivoting
        lift = goal * self.unit / 2 if is_lifted else 0.0
        self.v = (
            y * h - products + np.where(c > 0, lift * (y - beta / c) - y * slack(beta, c, p), 0)
        )
        rising = np.where(beta < self.high, self.v, -np.inf)
        falling = np.where(beta > self.low, self.v, np.inf)
        ends = [(rising[e].max(), falling[e].min()) for e in self.E.T]
        self.b = [float(np.mean([*filter(np.isfinite, pair)] or [0])) for pair in ends]
        gaps = [
            top - low - 4 * _EPSILON * abs(b) for (top, low), b in zip(ends, self.b, strict=True)
        ]
        widest = max(gaps) if groups else max(rising.max(), 0) - min(falling.min(), 0)
        self.violation = max(widest / self.unit, 0.0)
        return rising, falling
