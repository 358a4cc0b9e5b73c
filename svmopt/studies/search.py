"""The grid search over C and gamma behind `cross_validate`, `SVMClassifierCV` and ``fit --cv``.

A task solves one fold under one kernel at every C, in increasing order. The folds of a kernel share
its Gram matrix, if that fits in memory.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from svmopt._core.threads import slices
from svmopt.data import gram, inputs
from svmopt.data.arrays import Floats, Indices, Matrix
from svmopt.data.gram import GramFamily, GramMatrix
from svmopt.data.kernels import RBF, Kernel, Polynomial, kernel_name
from svmopt.data.samples import KernelSamples, PrecomputedSamples
from svmopt.display.progress import progress
from svmopt.display.words import counted, shown
from svmopt.errors import Message, NotSeparableError, Remedy, SolverError
from svmopt.problems.classification import SVM
from svmopt.problems.multiclass import MulticlassProblem, MulticlassScheme
from svmopt.problems.regression import SVR
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import is_native
from svmopt.solvers.smo.tabulated import MOST_LINEAR_ROWS
from svmopt.solving import best_answer
from svmopt.studies.editing import EditFunction
from svmopt.studies.fold_path import FoldPath, FoldSettings, leaves_few_out
from svmopt.studies.folds import Fold
from svmopt.studies.multiclass import fit_binary_problems
from svmopt.studies.path import as_values
from svmopt.studies.scoring import Predictions, Predictor, Scorer
from svmopt.studies.workers import Workers

#: The share of a time limit that a search may take. The rest is for the solve at its best point.
SEARCH_SHARE = 0.8
# Folds that leave few rows out are grouped, since each of their tasks solves the whole problem too.
_FOLDS_PER_TASK = 256
# Mean scores this close, relative to their size, differ only by the rounding of their sums.
_TIE_TOLERANCE = 1e-13

#: Returns the features of all the rows, with the preprocessing fitted on a fold's training rows.
FoldFeatures = Callable[[Fold], Matrix]


class SearchResult(NamedTuple):
    """The held-out scores of a grid search over C and gamma, and the best pair.

    `scores` has shape (Cs, folds) or (gammas, Cs, folds), and `scoring` names the scorer.
    `best_kernel` is the kernel at `best_gamma`. At the best pair, `best_score` is the mean over the
    folds, and `correct` counts each class's held-out rows that were predicted correctly. The caller
    should issue the `warnings`.
    """

    Cs: Floats
    scores: Floats
    scoring: str
    best_C: float
    gammas: Floats | None
    best_gamma: float | None
    best_kernel: Kernel
    best_score: float
    correct: Indices
    warnings: list[str]

    def public_fields(self) -> dict[str, Any]:
        """Return a dict of the grid, the scores, the scorer's name and the best C and gamma."""
        names = ("Cs", "scores", "scoring", "best_C", "gammas", "best_gamma")
        return {name: getattr(self, name) for name in names}


def grid_search(
    problem: SVM | SVR | MulticlassProblem,
    Cs: Floats,
    gammas: Floats | None,
    folds: Sequence[Fold],
    scorer: Scorer,
    workers: Workers,
    *,
    solver: str | None = None,
    tol: float = 1e-6,
    break_ties: bool = False,
    features: FoldFeatures | None = None,
    edit: EditFunction | None = None,
) -> SearchResult:
    """Score every fold at every C and gamma, and return the scores with the best pair.

    The problem is not refitted on all the rows. Scores that the time limit cuts off are NaN.

    Parameters
    ----------
    Cs, gammas : ndarray
        The values to try, checked already, in any order and with repeats. With ``gammas=None`` the
        problem keeps its kernel.
    break_ties : bool
        Whether decision values break a tied vote in a multiclass problem.
    features : function, optional
        Gives each fold its own X, so that preprocessing never sees the held-out rows.
    edit : function, optional
        Applied to the primal of each binary problem in each fold, at each C and gamma.
    """
    needs_values = scorer.needs_values
    voting = None
    if isinstance(problem, MulticlassProblem):
        svm: SVM | SVR = problem.whole
        scheme = problem.scheme
        names = [problem.name(k) if scheme.size > 2 else "" for k in range(len(scheme))]
        voting = _Voting(scheme, problem.codes, break_ties, names)
        needs_values = needs_values or scheme.against_rest or (break_ties and scheme.size > 2)
    else:
        svm = problem
    settings = FoldSettings(needs_values, solver, tol, edit)
    kernels, kernel_order = _distinct_kernels(svm, gammas)
    distinct_Cs, C_order = np.unique(Cs, return_inverse=True)

    with progress("cross-validation") as advance:
        if np.isinf(Cs).any():
            for kernel in kernels:
                _require_separable(problem, kernel, settings, workers)
        grid = _Grid(svm, kernels, distinct_Cs.tolist(), settings, voting, features)
        tasks = _run_tasks(grid, folds, workers, advance)
    warnings = _collect_warnings(grid, tasks)
    scores, correct = _score_tasks(grid, tasks, len(folds), scorer)
    best = _best_point(scores, scorer.name)
    best_kernel = kernels[best[0]]
    in_given_order = scores[kernel_order][:, C_order]
    return SearchResult(
        Cs=Cs,
        scores=in_given_order[0] if gammas is None else in_given_order,
        scoring=scorer.name,
        best_C=grid.Cs[best[1]],
        gammas=gammas,
        best_gamma=None if gammas is None else getattr(best_kernel, "gamma", None),
        best_kernel=best_kernel,
        best_score=float(scores[best].mean()),
        correct=correct[best],
        warnings=warnings,
    )


def as_gammas(gammas: Iterable[float]) -> Floats:
    """Return a grid of gammas as an array. Raises ValueError unless each is finite and above 0."""
    values = as_values(gammas, "gammas")
    return np.array([inputs.as_positive(gamma, f"gammas[{k}]") for k, gamma in enumerate(values)])


def with_kernel(svm: SVM | SVR, kernel: Kernel) -> SVM | SVR:
    """Return `svm` with this kernel. If it has that kernel already, nothing is copied."""
    return svm if kernel is svm.kernel else svm.replace(kernel=kernel)


def _distinct_kernels(svm: SVM | SVR, gammas: Floats | None) -> tuple[Sequence[Kernel], Indices]:
    """Return the kernel at each distinct gamma, in increasing order, and each gamma's index."""
    if gammas is None:
        return [svm.kernel], np.zeros(1, np.intp)
    if not isinstance(svm.kernel, RBF | Polynomial):
        raise ValueError(
            f"gammas needs an RBF or polynomial kernel, and this one is {kernel_name(svm.kernel)}. "
            "Leave it out, or change the kernel."
        )
    distinct, order = np.unique(gammas, return_inverse=True)
    kernels = [replace(svm.kernel, gamma=gamma) for gamma in distinct.tolist()]
    svm.replace(kernel=kernels[-1])  # refuses a kernel that overflows before any time is spent
    return kernels, order


def _require_separable(
    problem: SVM | SVR | MulticlassProblem, kernel: Kernel, settings: FoldSettings, workers: Workers
) -> None:
    """Raise NotSeparableError unless a hard margin exists on all the rows, and so in each fold."""
    try:
        if isinstance(problem, MulticlassProblem):
            hard_margin = replace(problem, kernel=kernel, C=math.inf)
            fit_binary_problems(hard_margin, settings.solver, settings.tol, workers)
        else:
            svm = with_kernel(problem, kernel).replace(C=math.inf)
            best_answer(svm, settings.solver, tol=settings.tol, clock=workers.clock)
    except NotSeparableError as error:
        error.args = (f"Cs holds C=inf. {error}",)
        raise


def _run_tasks(
    grid: _Grid, folds: Sequence[Fold], workers: Workers, advance: Callable[[float, str], None]
) -> list[_Task]:
    """Train every fold at every C and kernel, and return the tasks, which hold the predictions.

    A task covers some folds under one kernel, and lacks its last Cs if the time ran out. `advance`
    updates the progress bar.
    """
    n = len(grid.svm.y)
    is_edited = grid.settings.edit is not None
    small_folds = []
    single_folds = []
    for number, fold in enumerate(folds):
        if grid.features is None and not is_edited and leaves_few_out(fold, n):
            small_folds.append((number, fold))
        else:
            single_folds.append([(number, fold)])
    groups = [small_folds[part] for part in slices(len(small_folds), _FOLDS_PER_TASK)]
    groups += single_folds
    tasks = [_Task(grid, k, group) for k in range(len(grid.kernels)) for group in groups]

    # An edit is the user's code, so it runs in several threads only if `n_jobs` asks for that.
    single_threaded = (
        is_native(grid.settings.solver)
        and not is_edited
        and (grid.svm.kernel is None or grid.stores_gram)
    )
    # Each running task may hold its own Gram matrix, and computing one takes two more.
    matrices_that_fit = gram.MAX_GRAM_BYTES // (8 * n * n)
    batch = None
    if grid.stores_gram and workers.count(single_threaded) + 2 > matrices_that_fit:
        # The folds of one kernel share a matrix, unless each has its own features.
        batch = len(groups) if grid.features is None else max(matrices_that_fit, 1)

    finished = count(1)

    def report_progress() -> None:
        """Advance the progress bar by one finished task."""
        done = next(finished)
        advance(done / (len(tasks) + 1), f"{done} of {counted(len(tasks), 'path')}")

    try:
        return workers.finish(tasks, single_threaded, report_progress, batch)
    finally:
        grid.clear_cache()  # joblib may hold on to its tasks, and the final solve needs the memory


def _collect_warnings(grid: _Grid, tasks: Sequence[_Task]) -> list[str]:
    """Return a grid search's accuracy warnings, and one more if the time limit cut it short.

    Raises SolverError if no pair of C and kernel was solved in every fold.
    """
    warnings = []
    solved_Cs = [len(grid.Cs)] * len(grid.kernels)  # in every fold, for each kernel
    for task in tasks:
        solved_Cs[task.kernel] = min(solved_Cs[task.kernel], len(task.predictions))
        for warning in task.warnings:
            if len(grid.kernels) > 1:
                warning = f"{grid.kernels[task.kernel]}: {warning}"
            warnings.append(warning)
    if not any(solved_Cs):
        cause = "The time limit ran out before any point of the grid had all its folds."
        raise SolverError(Message(cause, Remedy.MORE_TIME))
    unsolved = len(grid.kernels) * len(grid.Cs) - sum(solved_Cs)
    if unsolved:
        cause = f"The time limit ran out, and left {counted(unsolved, 'point')} of the grid as NaN."
        warnings.append(Message(cause, Remedy.MORE_TIME))
    return warnings


def _score_tasks(
    grid: _Grid, tasks: Sequence[_Task], n_folds: int, scorer: Scorer
) -> tuple[Floats, Indices]:
    """Return a grid search's held-out scores, and its counts of correct predictions by class.

    `tasks` hold the predictions. The shapes are (kernels, Cs, folds) and (kernels, Cs, classes). An
    unsolved fold scores NaN.
    """
    shape = (len(grid.kernels), len(grid.Cs))
    n_classes = 0 if scorer.labels is None else len(scorer.labels)
    scores = np.full((*shape, n_folds), np.nan)
    correct = np.zeros((*shape, n_classes), np.intp)
    for task in tasks:
        for c, by_fold in enumerate(task.predictions):
            for (number, fold), predictions in zip(task.folds, by_fold, strict=True):
                refit = partial(grid.predictor, task.kernel, grid.Cs[c], number, fold)
                scores[task.kernel, c, number] = scorer(fold.test, predictions, refit)
                if n_classes:
                    truth = scorer.truth[fold.test]
                    matches = truth[predictions.predicted == truth]
                    correct[task.kernel, c] += np.bincount(matches, minlength=n_classes)
    return scores, correct


def _best_point(scores: Floats, scoring: str) -> tuple[int, int]:
    """Return the indices (kernel, C) of the highest mean of `scores`, shape (kernels, Cs, folds).

    A tie goes to the first C, and then to the first kernel. If every mean is NaN, it raises a
    ValueError that names the scorer `scoring`.
    """
    means = scores.mean(axis=2)
    if np.isnan(means).all():
        raise ValueError(
            f"At every C, the scoring {shown(scoring)} is undefined in some fold, so no C is best. "
            "Use fewer folds or another scoring."
        )
    is_best = np.isclose(means, np.nanmax(means), rtol=_TIE_TOLERANCE, atol=0)
    c, kernel = np.argwhere(is_best.T)[0].tolist()
    return kernel, c


class _Voting(NamedTuple):
    """How a multiclass problem splits into binary ones, each row's class, and the rule for ties.

    `names` are the words that name each binary problem in messages.
    """

    scheme: MulticlassScheme
    codes: Indices
    break_ties: bool
    names: list[str]


class _Grid:
    """The problem, kernels and Cs of one grid search, with a Gram matrix that its folds share.

    The `Cs` are increasing. For a multiclass problem, `voting` gives the labels of each binary SVM,
    which replace those of `svm`. The cached matrix is not pickled, so a worker in another process
    computes its own.
    """

    def __init__(
        self,
        svm: SVM | SVR,
        kernels: Sequence[Kernel],
        Cs: list[float],
        settings: FoldSettings,
        voting: _Voting | None,
        features: FoldFeatures | None,
    ) -> None:
        self.svm = svm
        self.kernels = kernels
        self.Cs = Cs
        self.settings = settings
        self.voting = voting
        self.features = features

        n = len(svm.y)
        rows_per_problem: float = n
        if voting is not None and not voting.scheme.against_rest:
            rows_per_problem = 2 * n / voting.scheme.size
        smo_is_fastest = svm.kernel is not None or rows_per_problem <= MOST_LINEAR_ROWS
        is_precomputed = isinstance(svm.samples, PrecomputedSamples)
        gram_pays = is_precomputed or (smo_is_fastest and n <= gram.MAX_GRAM_ROWS)
        self.stores_gram = gram_pays and settings.edit is None
        self._lock = Lock()
        self.clear_cache()

    def __reduce__(self) -> tuple[type[_Grid], tuple[object, ...]]:
        return _Grid, (self.svm, self.kernels, self.Cs, self.settings, self.voting, self.features)

    def clear_cache(self) -> None:
        """Free the cached Gram matrix and inner products of the grid search."""
        # Keeping the inner products for the next gamma takes room for three matrices.
        has_room = 3 * 8 * len(self.svm.y) ** 2 <= gram.MAX_GRAM_BYTES
        self._family = GramFamily(self.svm.samples.X, len(self.kernels) > 1 and has_room)
        self._cached: dict[int, tuple[SVM | SVR, GramMatrix | None]] = {}

    def fold_paths(self, kernel: int, folds: Sequence[tuple[int, Fold]]) -> list[FoldPath]:
        """Return for each binary SVM a `FoldPath`, which trains it on `folds` at increasing C.

        `kernel` is an index into the grid's kernels, and each fold comes with its number.
        """
        if self.features is None:
            with self._lock:
                if kernel not in self._cached:
                    self._cached.clear()
                    svm = with_kernel(self.svm, self.kernels[kernel])
                    self._cached[kernel] = self._with_gram(svm, self._family)
                svm, matrix = self._cached[kernel]
        else:
            [(_, fold)] = folds
            svm = self.svm.replace(X=self.features(fold), kernel=self.kernels[kernel])
            svm, matrix = self._with_gram(svm, GramFamily(svm.samples.X, False))

        new_path = partial(FoldPath, svm, gram=matrix, folds=folds, settings=self.settings)
        if self.voting is None:
            return [new_path(svm.y, svm.sample_weight, np.arange(len(svm.y)), "")]
        scheme, codes, _, names = self.voting
        paths = []
        for k, name in enumerate(names):
            sides = scheme.sides(k, codes)  # 0 for a row of neither class
            y = np.where(sides > 0, 1.0, -1.0)
            weights = svm.sample_weight * abs(sides)
            paths.append(new_path(y, weights, scheme.members(sides), name))
        return paths

    def predictor(self, kernel: int, C: float, number: int, fold: Fold) -> Predictor:
        """Train one fold again at one point of the grid, and return a function that predicts.

        The search keeps only held-out predictions, so this serves a scorer that asks for others.
        """
        paths = self.fold_paths(kernel, [(number, fold)])
        clock = Clock(math.inf, self.settings.tol)
        functions = [path.score_function(C, clock) for path in paths]
        return lambda X: self.predict([f(X) for f in functions])

    def predict(self, scores: Sequence[Floats]) -> Predictions:
        """Return the predictions for a fold's held-out rows, from each binary problem's scores."""
        if self.voting is None:
            [f] = scores
            is_regression = self.svm.classes is None
            return Predictions(f if is_regression else (f > 0).astype(np.intp), f)
        scheme, _, break_ties, _ = self.voting
        f = np.column_stack(scores)
        values = scheme.decisions(f) if self.settings.needs_values else None
        return Predictions(scheme.winners(f, break_ties), values)

    def _with_gram(self, svm: SVM | SVR, family: GramFamily) -> tuple[SVM | SVR, GramMatrix | None]:
        """Return `svm` with its kernel values cached, and the Gram matrix if SMO may use it."""
        if not self.stores_gram:
            return svm, None
        if not isinstance(svm.samples, KernelSamples):
            return svm, GramMatrix.linear(svm.samples.X)
        if not isinstance(svm.samples, PrecomputedSamples):
            svm = svm.with_kernel_matrix(family.matrix(svm.samples.kernel))
        samples = svm.samples
        if samples.centre.any() or samples.rounding_error(np.ones(len(samples))):
            return svm, None  # only `solve` allows for a matrix that is centred or rounded
        return svm, GramMatrix(samples.X)


@dataclass(frozen=True, eq=False)
class _Task:
    """Some folds to solve under one kernel of a grid, and the results so far.

    ``predictions[c][k]`` is for the held-out rows of ``folds[k]`` at ``grid.Cs[c]``.
    """

    grid: _Grid
    kernel: int
    folds: Sequence[tuple[int, Fold]]
    predictions: tuple[list[Predictions], ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def is_done(self) -> bool:
        """Whether this task's folds have been solved at every C of the grid."""
        return len(self.predictions) == len(self.grid.Cs)

    def resumed(self, clock: Clock) -> _Task:
        """Solve the remaining Cs until the clock expires, and return the task with the results."""
        if clock.expired:
            return self
        paths = self.grid.fold_paths(self.kernel, self.folds)
        predictions = list(self.predictions)
        for C in self.grid.Cs[len(predictions) :]:
            try:
                scores = [path.scores(C, clock) for path in paths if not clock.expired]
            except SolverError:
                if not clock.expired:
                    raise
            if clock.expired:
                break
            by_fold = zip(*scores, strict=True)
            predictions.append([self.grid.predict(fold_scores) for fold_scores in by_fold])
        warnings = tuple(warning for path in paths for warning in path.warnings)
        return replace(self, predictions=tuple(predictions), warnings=self.warnings + warnings)
