"""The held-out scores of one problem as C grows: on a shared table, and else through `solve`.

A fold gives its held-out rows no weight, so that nothing is copied and their scores come with the
others'. It starts from its own answer at the last C, or, if it leaves out few rows, from the answer
on all the rows. That often needs no step at all: a row with alpha = 0 can go and change nothing,
and a row that is misclassified in training is so when it is left out, since its loss can only rise.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.data.arrays import Floats, Indices
from svmopt.data.gram import GramMatrix
from svmopt.data.kernels import Precomputed
from svmopt.problems.classification import SVM
from svmopt.problems.loss import loss_of
from svmopt.problems.regression import SVR
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import is_native
from svmopt.solvers.optimality import has_free_row
from svmopt.solvers.smo import tabulated
from svmopt.solvers.smo.tabulated import GramSMO
from svmopt.studies.folds import Fold
from svmopt.studies.path import located_answer

_FEW = 0.02  # the share of the rows up to which the whole answer is the nearer start
_CLEARLY_WRONG = -0.01  # a margin that the error of a checked answer does not explain
_WALKOVER = 1e150  # the score against a class that a fold lacks: above any other, and fit for sums


class Settings(NamedTuple):
    """How the folds are solved. Unless it `needs_values`, only the scores' signs are right."""

    needs_values: bool
    solver: str | None = None
    tol: float = 1e-6


class _Answer(NamedTuple):
    scores: Floats
    alpha: Floats
    source: GramSMO | Solution | None


def leaves_few_out(fold: Fold, n: int) -> bool:
    """Return whether a fold of n rows should start from the answer on all of them."""
    only_drops_rows = not fold.counts.any() and fold.class_factors is None
    return only_drops_rows and len(fold.changed) <= max(_FEW * n, 1)


class Climb:
    """A problem in one fold, or in many that each leave few rows out, at increasing values of C.

    `folds` come with their numbers. `misses` gathers the warnings, which a worker cannot show.
    """

    def __init__(
        self, svm: SVM | SVR, table: GramMatrix | None, folds: Sequence[tuple[int, Fold]],
        settings: Settings,
    ) -> None:  # fmt: skip
        self.folds, self.settings, self.misses = folds, settings, list[str]()
        self._starts_whole = leaves_few_out(folds[0][1], len(svm.y))
        is_used = svm.sample_weight > 0
        is_used[np.concatenate([fold.test for _, fold in folds])] = True
        self._svm, self._rows, self._y = svm, np.flatnonzero(is_used), svm.y[is_used]
        is_short = np.count_nonzero(svm.sample_weight) <= tabulated.MOST_LINEAR_ROWS
        is_plain = isinstance(svm, SVM) and is_native(settings.solver)
        self._table = table if is_plain and (svm.kernel is not None or is_short) else None
        self._last: _Answer | None = None
        self._part: SVM | SVR | None = None

    def scores(self, C: float, clock: Clock) -> list[Floats]:
        """Return f(x) on each fold's test rows. Once the clock has expired they mean nothing."""
        if self._starts_whole:
            whole = self._climb(C, self._svm.sample_weight, None, "on all the rows", clock)
            is_firm = self._is_firm(whole, C)
            return [self._without(whole, is_firm, C, k, fold, clock) for k, fold in self.folds]
        ((k, fold),) = self.folds
        test, weights = self._local(fold.test), fold.weights(self._svm.sample_weight)
        return [self._climb(C, weights, test, f"in fold {k}", clock).scores[test]]

    def _climb(
        self, C: float, weights: Floats, test: Indices | None, where: str, clock: Clock
    ) -> _Answer:
        svm, weights, last = self._svm, weights[self._rows], self._last
        if constant := self._if_one_sided(weights):
            return constant
        ascent = None
        if self._table is not None and tabulated.suits(C, svm.p, svm.penalty):
            loss = loss_of(C, weights, svm.p)
            if last and isinstance(last.source, GramSMO):
                ascent = last.source.with_loss(loss)
            else:
                ascent = GramSMO(self._table, self._rows, self._y, loss, svm.intercept)
        self._last = self._answer(ascent, last, C, weights, test, where, clock)
        return self._last

    def _without(
        self, whole: _Answer, is_firm: bool, C: float, k: int, fold: Fold, clock: Clock
    ) -> Floats:
        test, weights = self._local(fold.test), self._svm.sample_weight
        gone, scores = self._local(fold.changed[weights[fold.changed] > 0]), whole.scores[test]
        if clock.expired or not gone.size or (is_firm and not whole.alpha[gone].any()):
            return scores
        is_alone = len(gone) == len(test) == 1 and gone[0] == test[0]
        if is_alone and not self.settings.needs_values and self._y[test] * scores < _CLEARLY_WRONG:
            return scores
        weights = fold.weights(weights)[self._rows]
        if constant := self._if_one_sided(weights):
            return constant.scores[test]
        ascent = whole.source.without(gone) if isinstance(whole.source, GramSMO) else None
        return self._answer(ascent, whole, C, weights, test, f"in fold {k}", clock).scores[test]

    def _is_firm(self, whole: _Answer, C: float) -> bool:
        """Return whether the optimum stays the only one when rows with alpha = 0 are taken away.

        With no free row, the interval of b may widen. Under L1, w need not be unique. And under
        nu, the price of the tube follows the total weight.
        """
        svm = self._svm
        loss = loss_of(C, svm.sample_weight[self._rows], svm.p)
        return (
            has_free_row(loss, whole.alpha)
            and svm.penalty is None
            and getattr(svm, "nu", None) is None
        )

    def _answer(
        self, ascent: GramSMO | None, near: _Answer | None, C: float, weights: Floats,
        test: Indices | None, where: str, clock: Clock,
    ) -> _Answer:  # fmt: skip
        """Return the ascent's answer if it is settled, and else that of `solve`."""
        needs_values, solver, tol = self.settings
        if ascent and (ascent.settle(None if needs_values else test, tol, clock) or clock.expired):
            return _Answer(ascent.products + ascent.b, abs(ascent.beta), ascent)
        svm, places = self._stated(C, weights)
        start = near.source if near and isinstance(near.source, Solution) else None
        solution, miss = located_answer(svm, solver, tol, start, f"At C={C:g} {where}", clock)
        self.misses += [miss] * bool(miss and not clock.expired)
        return _Answer(solution.point.scores[places], abs(solution.alpha[places]), solution)

    def _stated(self, C: float, weights: Floats) -> tuple[SVM | SVR, Indices | slice]:
        """Return the problem for `solve`, and where the rows are in it."""
        svm, rows = self._svm, self._rows
        if isinstance(svm.samples.kernel, Precomputed) or callable(svm.kernel):  # dear to copy
            return svm.replace(C=C, sample_weight=np.bincount(rows, weights, len(svm.y))), rows
        part = self._part or (svm if len(rows) == len(svm.y) else svm.subset(rows))
        is_same = np.array_equal(part.sample_weight, weights)  # then it hands on what it knows
        self._part = part.replace(C=C) if is_same else part.replace(C=C, sample_weight=weights)
        return self._part, slice(None)

    def _if_one_sided(self, weights: Floats) -> _Answer | None:
        """Return the constant answer, if training lacks a side of a contest among many classes."""
        signs = self._y[weights > 0]
        if self._svm.classes is None or abs(signs.sum()) < len(signs):
            return None
        score = _WALKOVER if signs.sum() > 0 else -_WALKOVER
        return _Answer(np.full(len(weights), score), 0 * weights, None)

    def _local(self, rows: Indices) -> Indices:
        return rows if len(self._rows) == len(self._svm.y) else self._rows.searchsorted(rows)
