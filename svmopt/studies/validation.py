"""Cross-validation over C and gamma."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from svmopt.answers.solution import Solution
from svmopt.data import inputs
from svmopt.data.arrays import Floats, Immutable, Indices
from svmopt.data.kernels import RBF, Kernel, Polynomial, kernel_name
from svmopt.display.progress import progress
from svmopt.display.tables import Table, Tabular
from svmopt.display.words import shown
from svmopt.errors import AccuracyWarning, NotSeparableError
from svmopt.pickling import public
from svmopt.problems.classification import SVM
from svmopt.problems.multiclass import MulticlassProblem
from svmopt.problems.regression import SVR
from svmopt.problems.statement import require_statement
from svmopt.solvers.clock import Clock
from svmopt.solving import as_seconds, best_answer
from svmopt.studies.fold_path import Settings
from svmopt.studies.folds import Fold, folds_of
from svmopt.studies.multiclass import fit_binary_problems
from svmopt.studies.path import as_Cs, as_values
from svmopt.studies.scoring import Scorer
from svmopt.studies.search import SEARCH_SHARE, Classes, FoldFeatures, Grid, best_point, search
from svmopt.studies.workers import Workers


@public
@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Immutable, Tabular):
    """The held-out scores of each C and gamma, and the answer at the best.

    Attributes
    ----------
    Cs : ndarray, shape (m,)
        In the order given.
    scores : ndarray, shape (m, folds), or (len(gammas), m, folds)
        Higher is better.
    scoring : str
    best_C : float
        The C of the highest mean score, and the smallest such C if there are several.
    solution : Solution
        The answer at the best point, on all the rows.
    gammas : ndarray or None
        In the order given.
    best_gamma : float or None
        The smallest gamma that has the highest mean score at `best_C`.
    """

    Cs: Floats
    scores: Floats
    scoring: str
    best_C: float
    solution: Solution
    gammas: Floats | None = None
    best_gamma: float | None = None

    def __post_init__(self) -> None:
        self._fill(Cs=self.Cs, scores=self.scores, gammas=self.gammas)

    def table(self) -> Table:
        return score_table(self, self.solution.svm.summary())


class Search(NamedTuple):
    """The result of a grid search, before the final solve on all the rows.

    `scores` has shape (gammas, Cs, folds), in the order given. `C` and `kernel` are the best point.
    There, `hits` counts the held-out rows of each class that were predicted correctly.
    """

    scores: Floats
    C: float
    kernel: Kernel
    best_score: float
    hits: Indices
    warnings: Sequence[str]


class Scores(NamedTuple):
    """The fields of a `CrossValidation`, without its solution."""

    Cs: Floats
    scores: Floats
    scoring: str
    best_C: float
    gammas: Floats | None
    best_gamma: float | None

    @staticmethod
    def of(found: Search, Cs: Floats, gammas: Floats | None, scoring: str) -> "Scores":
        """Return the scores of a search over these values."""
        if gammas is None:
            return Scores(Cs, found.scores[0], scoring, found.C, None, None)
        best_gamma = getattr(found.kernel, "gamma", None)
        return Scores(Cs, found.scores, scoring, found.C, gammas, best_gamma)


def score_table(found: CrossValidation | Scores, summary: str) -> Table:
    """Return the mean scores, under the `summary` of the problem at the best."""
    means, is_best = found.scores.mean(axis=-1), found.Cs == found.best_C
    title = f"{found.scores.shape[-1]}-fold cross-validation ({summary})"
    notes = _at_an_end("C", found.Cs, found.best_C, means)
    largest = np.nanmax(abs(means))
    style = "%.4f" if largest == 0 or 0.01 <= largest < 1e6 else "%.4e"  # errors in any unit
    if found.gammas is None:
        rows = [
            (f"{C:g}", style % row.mean(), style % row.std(), "best" if best else "")
            for C, row, best in zip(found.Cs, found.scores, is_best, strict=True)
        ]
        return Table(title, rows, ("C", found.scoring, "std", ""), notes)
    stars = np.where(np.outer(is_best, found.gammas == found.best_gamma), "*", "")
    cells = np.char.add(np.char.mod(style, means.T), stars).tolist()
    grid = [(f"{C:.3g}", *row) for C, row in zip(found.Cs, cells, strict=True)]
    header = ("C \\ gamma", *(f"{gamma:.3g}" for gamma in found.gammas))
    notes += _at_an_end("gamma", found.gammas, found.best_gamma, means)
    return Table(title, grid, header, [f"The mean {found.scoring}; * is the best.", *notes])


def _at_an_end(name: str, values: Floats, best: float | None, means: Floats) -> list[str]:
    if best == values.max() < math.inf and np.ptp(values) > 0:
        return [f"The best {name} is the largest tried, so a larger one may be better still."]
    if 0 < values.min() == best < values.max() and np.nanmin(means) < np.nanmax(means):
        return [f"The best {name} is the smallest tried, so a smaller one may be better still."]
    return []


class _Default(str):
    """Known by its identity, so that a regression can replace the default and refuse the word."""


_ACCURACY = _Default("accuracy")


def cross_validate(
    svm: SVM | SVR,
    Cs: Iterable[float],
    *,
    gammas: Iterable[float] | None = None,
    folds: Any = 5,
    scoring: str = _ACCURACY,
    seed: int = 0,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    groups: ArrayLike | None = None,
) -> CrossValidation:
    """Score each C, and each gamma, on held-out rows, and solve the whole problem at the best.

    The scores are those of exact solves. Weights count in fitting and in scoring, and ``svm.C``
    plays no part.

    Parameters
    ----------
    Cs : numbers from 0 to ``math.inf``
    gammas : numbers above 0, optional
        They take the place of the gamma of an RBF or polynomial kernel.
    folds : int, a scikit-learn splitter, or a list of (train, test) pairs
        A count means ``StratifiedKFold(folds, shuffle=True, random_state=seed)`` on the rows of
        positive weight, or ``KFold`` in a regression. ``LeaveOneOut()`` needs few solves.
    scoring : str
        The name of a scikit-learn scorer that needs no probabilities, such as "f1" or "roc_auc".
        The positive class is ``svm.classes[1]``. By default "accuracy", and in a regression
        "neg_mean_squared_error".
    seed : int
    time_limit : float, optional
        Seconds. The scores that it cuts off are NaN, with a warning.
    n_jobs : int, optional
        How many folds run at once, in threads; -1 is one for each core. ``joblib.parallel_config``
        sets the default and the backend. Neither changes the result.
    groups : array_like of shape (n,), optional
        Rows with the same entry, such as those of one patient, are never on both sides of a fold.
        A count of folds then means ``StratifiedGroupKFold``, or ``GroupKFold`` in a regression.

    Examples
    --------
    >>> svm = SVM([[0], [1], [2], [3], [7], [8], [9], [10]], [0, 0, 0, 0, 1, 1, 1, 1])
    >>> result = cross_validate(svm, [10, 1, 0], folds=2)
    >>> result.scores.mean(axis=1), result.best_C
    (array([1. , 1. , 0.5]), 1.0)
    """
    require_statement(svm, "cross_validate")
    svm = svm.loaded("cross_validate")
    clock, values = Clock(as_seconds(time_limit), 1), as_Cs(svm, Cs)
    widths = None if gammas is None else as_gammas(gammas)
    kernels, _ = kernels_of(svm, widths)
    splits = folds_of(svm, folds, seed, groups)
    if scoring is _ACCURACY:
        scoring = "neg_mean_squared_error" if svm.classes is None else "accuracy"
    if not isinstance(scoring, str):
        raise TypeError(f'scoring must name a scorer, such as "roc_auc", not {shown(scoring)}.')
    truth, labels = (svm.y, None) if svm.classes is None else (1 * (svm.y > 0), np.arange(2))
    scorer = Scorer(scoring, svm.X, truth, svm.sample_weight, labels)
    workers = Workers(n_jobs, clock.part(SEARCH_SHARE * clock.remaining))

    with progress("cross_validate") as advance:
        for kernel in kernels if np.isinf(values).any() else ():
            with hard_margin_trial():
                best_answer(_at(svm, kernel, math.inf), clock=clock)
        settings = Settings(scorer.needs_values)
        found = search_grid(svm, values, widths, splits, scorer, workers, settings, advance)
        solution, miss = best_answer(_at(svm, found.kernel, found.C), clock=clock)
    for text in filter(None, [*found.warnings, miss]):  # here, they meet the caller's own filters
        warnings.warn(text, AccuracyWarning, stacklevel=2)
    return CrossValidation(solution=solution, **Scores.of(found, values, widths, scoring)._asdict())


def search_grid(
    svm: SVM | SVR,
    Cs: Floats,
    gammas: Floats | None,
    folds: Sequence[Fold],
    scorer: Scorer,
    workers: Workers,
    settings: Settings,
    advance: Callable[[float, str], None],
    classes: Classes | None = None,
    features: FoldFeatures | None = None,
) -> Search:
    """Score checked values of C and gamma, in any order and with any repeats, and find the best.

    `advance` reports progress. `classes` and `features` are as in `Grid`.
    """
    kernels, kernel_places = kernels_of(svm, gammas)
    increasing, places = np.unique(Cs, return_inverse=True)
    grid = Grid(svm, kernels, increasing, settings, classes, features)
    scores, hits, messages = search(grid, folds, scorer, workers, advance)
    g, c = best_point(scores, scorer.name)
    in_given_order = scores[kernel_places][:, places]
    best_score = float(scores[g, c].mean())
    return Search(
        in_given_order, float(increasing[c]), kernels[g], best_score, hits[g, c], messages
    )


def search_classes(
    problem: MulticlassProblem,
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
) -> Search:
    """Do as `search_grid` does, for any number of classes, by the vote of the binary problems."""
    svm, scheme = problem.whole, problem.scheme
    reads_sizes = scheme.against_rest or (break_ties and scheme.size > 2)
    settings = Settings(scorer.needs_values or reads_sizes, solver, tol)
    for kernel in kernels_of(svm, gammas)[0] if np.isinf(Cs).any() else ():
        with hard_margin_trial():
            fit_binary_problems(replace(problem, kernel=kernel, C=math.inf), solver, tol, workers)
    classes = Classes(scheme, problem.codes, break_ties)
    with progress("search") as advance:
        return search_grid(
            svm, Cs, gammas, folds, scorer, workers, settings, advance, classes, features
        )


def as_gammas(gammas: Iterable[float]) -> Floats:
    """Return the values, each of which is finite and above 0."""
    values = as_values(gammas, "gammas")
    return np.array([inputs.as_positive(gamma, f"gammas[{k}]") for k, gamma in enumerate(values)])


def kernels_of(svm: SVM | SVR, gammas: Floats | None) -> tuple[Sequence[Kernel], Any]:
    """Return the problem's kernel at each gamma in increasing order, and where each gamma went."""
    if gammas is None:
        return [svm.kernel], [0]
    if not isinstance(svm.kernel, RBF | Polynomial):
        raise ValueError(
            f"gammas needs an RBF or polynomial kernel, and this one is {kernel_name(svm.kernel)}. "
            "Leave it out, or change the kernel."
        )
    increasing, places = np.unique(gammas, return_inverse=True)
    kernels = [replace(svm.kernel, gamma=gamma) for gamma in increasing.tolist()]
    svm.with_attributes(kernel=kernels[-1]).samples  # noqa: B018  (refuses one that overflows)
    return kernels, places


def _at(svm: SVM | SVR, kernel: Kernel, C: float) -> SVM | SVR:
    return (svm if kernel is svm.kernel else svm.with_attributes(kernel=kernel)).replace(C=C)


@contextmanager
def hard_margin_trial() -> Iterator[None]:
    """Surround a solve at C = inf before any fold: if all the rows are separable, every fold is."""
    try:
        yield
    except NotSeparableError as error:
        error.args = (f"Cs holds C=inf. {error}",)
        raise
