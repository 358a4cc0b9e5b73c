"""The score of each kernel, C and fold. The folds of a kernel share its matrix, if that fits."""

from __future__ import annotations

from _thread import allocate_lock
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from svmopt._core.threads import slices
from svmopt.data import gram
from svmopt.data.arrays import Floats, Indices, Matrix
from svmopt.data.gram import GramFamily, GramMatrix
from svmopt.data.kernels import Kernel
from svmopt.data.samples import KernelSamples, PrecomputedSamples
from svmopt.display.words import counted
from svmopt.errors import Message, Remedy, SolverError
from svmopt.problems.classification import SVM
from svmopt.problems.multiclass import MulticlassScheme
from svmopt.problems.regression import SVR
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import is_native
from svmopt.solvers.smo.tabulated import MOST_LINEAR_ROWS
from svmopt.studies.fold_path import Climb, Settings, leaves_few_out
from svmopt.studies.folds import Fold
from svmopt.studies.scoring import Outcome, Scorer
from svmopt.studies.workers import Workers

#: The share of a time limit that a search may take. The rest is for the solve at its best point.
SEARCH_SHARE = 0.8
_FOLDS_PER_TASK = 256  # of those that leave few rows out: each task solves the whole problem too
# Mean scores this close, relative to their size, differ only by the rounding of their sums.
_TIE = 1e-13


class Classes(NamedTuple):
    """The contests that take the place of the problem's own labels, and each row's class."""

    scheme: MulticlassScheme
    codes: Indices
    break_ties: bool


#: Returns the features of all the rows, with the preprocessing fitted on a fold's training rows.
FoldFeatures = Callable[[Fold], Matrix]


class GridScores(NamedTuple):
    """What a search found.

    `scores` has shape (kernels, Cs, folds), with NaN where the time limit cut one off. `hits` has
    shape (kernels, Cs, classes), and counts the held-out rows of each class that were predicted
    correctly. `warnings` are those that the caller should issue.
    """

    scores: Floats
    hits: Indices
    warnings: list[str]


def search(
    grid: Grid,
    folds: Sequence[Fold],
    scorer: Scorer,
    workers: Workers,
    advance: Callable[[float, str], None],
) -> GridScores:
    """Solve every fold at every point of the grid, and score its held-out rows."""
    n = len(grid.svm.y)
    few, alone = [], []
    for k, fold in enumerate(folds):
        if grid.features is None and leaves_few_out(fold, n):
            few.append((k, fold))
        else:
            alone.append([(k, fold)])
    groups = [few[part] for part in slices(len(few), _FOLDS_PER_TASK)] + alone
    tasks = [_Walk(grid, g, group) for g in range(len(grid.kernels)) for group in groups]
    done: list[None] = []

    def note() -> None:
        done.append(None)
        advance(len(done) / (len(tasks) + 1), f"{len(done)} of {counted(len(tasks), 'path')}")

    are_light = is_native(grid.settings.solver) and (grid.svm.kernel is None or grid.is_tabulated)
    is_tight = (
        grid.is_tabulated and 8 * n * n * (workers.count(are_light) + 2) > gram.MAX_GRAM_BYTES
    )
    batch = None
    if is_tight:  # the folds of one kernel share a matrix, unless each has its own features
        batch = len(groups) if grid.features is None else max(gram.MAX_GRAM_BYTES // (8 * n * n), 1)
    try:
        tasks = workers.finish(tasks, are_light, note, batch)
    finally:
        grid.close()  # joblib may hold on to its tasks, and the final solve has a cache to fill

    scores, misses = np.full((len(grid.kernels), len(grid.Cs), len(folds)), np.nan), []
    size = 0 if scorer.labels is None else len(scorer.labels)
    hits = np.zeros((*scores.shape[:2], size), np.intp)
    for task in tasks:
        misses += [grid.located(task.kernel, miss) for miss in task.misses]
        for c, outcomes in enumerate(task.outcomes):
            for (k, fold), outcome in zip(task.folds, outcomes, strict=True):
                scores[task.kernel, c, k] = scorer(fold.test, outcome)
                if size:
                    right = outcome.predicted[outcome.predicted == scorer.truth[fold.test]]
                    hits[task.kernel, c] += np.bincount(right, minlength=size)
    reached = np.reshape([len(task.outcomes) for task in tasks], (-1, len(groups))).min(axis=1)
    if not reached.any():
        cause = "The time limit ran out before any point of the grid had all its folds."
        raise SolverError(Message(cause, Remedy.MORE_TIME))
    if lost := len(grid.kernels) * len(grid.Cs) - int(reached.sum()):
        cause = f"The time limit ran out, and left {counted(lost, 'point')} of the grid as NaN."
        misses.append(Message(cause, Remedy.MORE_TIME))
    return GridScores(scores, hits, misses)


def best_point(scores: Floats, scoring: str) -> tuple[int, int]:
    """Return the kernel and the C of the best mean. A tie goes to the first C, then kernel."""
    means = scores.mean(axis=2)
    if np.isnan(means).all():
        raise ValueError(
            f"At every C, {scoring} is undefined in some fold, so none is best. "
            "Use fewer folds or another scoring."
        )
    c, g = np.argwhere(np.isclose(means, np.nanmax(means), rtol=_TIE, atol=0).T)[0].tolist()
    return g, c


class Grid:
    """A problem under several kernels and increasing Cs.

    The folds share one kernel matrix, unless `features` gives each fold its own X. A copy in
    another process computes its own matrix.
    """

    def __init__(
        self,
        svm: SVM | SVR,
        kernels: Sequence[Kernel],
        Cs: Floats,
        settings: Settings,
        classes: Classes | None = None,
        features: FoldFeatures | None = None,
    ) -> None:
        self.features = features
        self.svm, self.kernels, self.Cs, self.settings = svm, kernels, Cs.tolist(), settings
        self.classes, self._lock, n = classes, allocate_lock(), len(svm.y)
        is_short = svm.kernel is not None or n <= MOST_LINEAR_ROWS * _groups(classes)
        is_given = isinstance(svm.samples, PrecomputedSamples)
        self.is_tabulated = is_given or (is_short and n <= gram.MAX_GRAM_ROWS)
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        Cs = np.array(self.Cs)
        return Grid, (self.svm, self.kernels, Cs, self.settings, self.classes, self.features)

    def close(self) -> None:
        """Free the matrices."""
        shares = len(self.kernels) > 1 and 3 * 8 * len(self.svm.y) ** 2 <= gram.MAX_GRAM_BYTES
        self._family, self._last = GramFamily(self.svm.samples.X, shares), dict[int, Any]()

    def contests(self, g: int, fold: Fold) -> tuple[list[SVM | SVR], GramMatrix | None]:
        """Return the binary problems of a fold under kernel g, and their kernel matrix."""
        if self.features is not None:
            own = self.svm.with_attributes(X=self.features(fold))
            grid = Grid(own, [self.kernels[g]], np.array(self.Cs), self.settings, self.classes)
            return grid.contests(0, fold)
        with self._lock:
            if g not in self._last:
                self._last.clear()
                self._last[g] = self._under(self.kernels[g])
            svm, table = self._last[g]
        if self.classes is None:
            return [svm], table
        scheme, codes, _ = self.classes
        sides = (scheme.sides(k, codes) for k in range(len(scheme.class_pairs)))
        return [
            svm.with_attributes(
                y=np.where(y > 0, 1.0, -1.0), sample_weight=svm.sample_weight * y**2
            )
            for y in sides
        ], table

    def outcome(self, scores: Sequence[Floats]) -> Outcome:
        """Return what a scorer needs of each contest's held-out scores."""
        if self.classes is None:
            return Outcome(
                scores[0] if self.svm.classes is None else 1 * (scores[0] > 0), scores[0]
            )
        (scheme, _, break_ties), f = self.classes, np.column_stack(scores)
        values = scheme.decisions(f) if self.settings.needs_values else None
        return Outcome(scheme.winners(f, break_ties), values)

    def located(self, g: int, miss: str) -> str:
        """Return a fold's warning with its kernel, if there are several."""
        return f"{self.kernels[g]}: {miss}" if len(self.kernels) > 1 else miss

    def _under(self, kernel: Kernel) -> tuple[SVM | SVR, GramMatrix | None]:
        svm = self.svm if kernel is self.svm.kernel else self.svm.with_attributes(kernel=kernel)
        samples = svm.samples
        if not self.is_tabulated:
            return svm, None
        if not isinstance(samples, KernelSamples):
            return svm, GramMatrix.of(None, samples.X)
        if not isinstance(samples, PrecomputedSamples):
            samples = samples.tabulated(self._family.matrix(samples.kernel))
        # A rounded or centred matrix needs all that `verify` knows of it.
        is_plain = not (samples.centre.any() or samples.rounding_error(np.ones(len(samples))))
        return svm.with_attributes(samples=samples), GramMatrix(samples.X) if is_plain else None


def _groups(classes: Classes | None) -> float:
    """Return the number of rows over that of a typical contest."""
    return 1 if classes is None or classes.scheme.against_rest else classes.scheme.size / 2


@dataclass(frozen=True, eq=False)
class _Walk:
    """Some folds under one kernel, and their outcomes at each C so far."""

    grid: Grid
    kernel: int
    folds: Sequence[tuple[int, Fold]]
    outcomes: tuple[list[Outcome], ...] = ()
    misses: tuple[str, ...] = ()

    @property
    def is_done(self) -> bool:
        return len(self.outcomes) == len(self.grid.Cs)

    def resumed(self, clock: Clock) -> _Walk:
        grid, outcomes = self.grid, list(self.outcomes)
        if clock.expired:
            return self
        contests, table = grid.contests(self.kernel, self.folds[0][1])
        climbs = [Climb(svm, table, self.folds, grid.settings) for svm in contests]
        for C in grid.Cs[len(outcomes) :]:
            try:
                scores = [climb.scores(C, clock) for climb in climbs if not clock.expired]
            except SolverError:
                if not clock.expired:
                    raise
            if clock.expired:
                break
            outcomes.append([grid.outcome(f) for f in zip(*scores, strict=True)])
        misses = (miss for climb in climbs for miss in climb.misses)
        return replace(self, outcomes=tuple(outcomes), misses=(*self.misses, *misses))
