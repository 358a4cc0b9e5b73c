"""Cross-validation over C and gamma."""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Immutable
from svmopt.data.kernels import RBF, Kernel, Polynomial, kernel_name
from svmopt.display.progress import progress
from svmopt.display.tables import Table, Tabular
from svmopt.display.words import shown
from svmopt.errors import AccuracyWarning, NotSeparableError
from svmopt.models.solution import Solution
from svmopt.problems.many_classes import ManyClasses
from svmopt.problems.statement import require_statement
from svmopt.problems.svm import SVM
from svmopt.problems.svr import SVR
from svmopt.solvers.clock import Clock
from svmopt.solving import as_seconds, best_answer
from svmopt.studies.classes import fit_contests
from svmopt.studies.folds import as_folds, folds_of, shuffled
from svmopt.studies.grid import SEARCH_SHARE, Classes, Grid, best_point, search
from svmopt.studies.held_out import Settings
from svmopt.studies.path import as_Cs, as_values
from svmopt.studies.scoring import Scorer
from svmopt.studies.workers import Workers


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


class Scores(NamedTuple):
    """A `CrossValidation` before its final solve, with the `kernel` at the best gamma."""

    Cs: Floats
    scores: Floats
    scoring: str
    best_C: float
    kernel: Kernel
    gammas: Floats | None
    best_gamma: float | None


def score_table(found: CrossValidation | Scores, summary: str) -> Table:
    """Return the mean scores, under the `summary` of the problem at the best."""
    means, is_best = found.scores.mean(axis=-1), found.Cs == found.best_C
    title = f"{found.scores.shape[-1]}-fold cross-validation ({summary})"
    notes = _at_an_end("C", found.Cs, found.best_C, means)
    if found.gammas is None:
        rows = [
            (f"{C:g}", f"{row.mean():.4f}", f"{row.std():.4f}", "best" * bool(best))
            for C, row, best in zip(found.Cs, found.scores, is_best, strict=True)
        ]
        return Table(title, rows, ("C", found.scoring, "std", ""), notes)
    stars = np.where(np.outer(is_best, found.gammas == found.best_gamma), "*", "")
    cells = np.char.add(np.char.mod("%.4f", means.T), stars).tolist()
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
    kernels, kernel_places = kernels_of(svm, widths)
    increasing, places = np.unique(values, return_inverse=True)
    splits = folds_of(svm, folds, seed)
    if scoring is _ACCURACY:
        scoring = "neg_mean_squared_error" if svm.classes is None else "accuracy"
    if not isinstance(scoring, str):
        raise TypeError(f'scoring must name a scorer, such as "roc_auc", not {shown(scoring)}.')
    truth, labels = (svm.y, None) if svm.classes is None else (1 * (svm.y > 0), np.arange(2))
    scorer = Scorer(scoring, svm.X, truth, svm.sample_weight, labels)
    workers = Workers(n_jobs, clock.part(SEARCH_SHARE * clock.remaining))

    with progress("cross_validate") as advance:
        for kernel in kernels if math.isinf(increasing[-1]) else ():
            with hard_margin_trial():
                best_answer(_at(svm, kernel, math.inf), clock=clock)
        grid = Grid(svm, kernels, increasing, Settings(scorer.needs_values))
        scores, misses = search(grid, splits, scorer, workers, advance)
        g, c = best_point(scores, shown(scoring))
        solution, miss = best_answer(_at(svm, kernels[g], increasing[c]), clock=clock)
    for text in filter(None, [*misses, miss]):  # here, they meet the caller's own filters
        warnings.warn(text, AccuracyWarning, stacklevel=2)
    scores, C = scores[kernel_places][:, places], solution.svm.C
    if widths is None:
        return CrossValidation(values, scores[0], scoring, C, solution)
    return CrossValidation(values, scores, scoring, C, solution, widths, solution.svm.kernel.gamma)


def cross_validate_classes(
    problem: ManyClasses, Cs: Iterable[float], *, gammas: Iterable[float] | None = None,
    folds: int = 5, scoring: str = "accuracy", seed: int = 0, n_jobs: int | None = None,
) -> Scores:  # fmt: skip
    """Score the grid as `cross_validate` does, by the vote of a tournament's contests."""
    svm, codes, weights = problem.whole, problem.codes, problem.weights
    values, widths = as_Cs(svm, Cs), None if gammas is None else as_gammas(gammas)
    splits = as_folds(shuffled(codes, problem.labels, weights, folds, seed), svm.X, codes, weights)
    scorer = Scorer(scoring, svm.X, codes, weights, problem.labels)
    workers = Workers(n_jobs, Clock(as_seconds(None), 1))
    found = search_classes(problem, values, widths, splits, scorer, shown(scoring), workers)
    for text in found.misses:
        warnings.warn(text, AccuracyWarning, stacklevel=2)
    C, kernel = found.best.C, found.best.kernel
    if widths is None:
        return Scores(values, found.scores[0], scoring, C, kernel, None, None)
    return Scores(values, found.scores, scoring, C, kernel, widths, getattr(kernel, "gamma", None))


class Search(NamedTuple):
    """Scores of shape (gammas, Cs, folds) in the order given, and the problem at the best point."""

    scores: Floats
    best: ManyClasses
    best_score: float
    misses: Sequence[str]


def search_classes(
    problem: ManyClasses, Cs: Floats, gammas: Floats | None, folds: Any, scorer: Scorer,
    scoring: str, workers: Workers, *, solver: str | None = None, tol: float = 1e-6,
    break_ties: bool = False,
) -> Search:  # fmt: skip
    """Score a checked grid by the vote of a tournament's contests. `scoring` is for messages."""
    svm, tournament = problem.whole, problem.tournament
    kernels, kernel_places = kernels_of(svm, gammas)
    increasing, places = np.unique(Cs, return_inverse=True)
    reads_sizes = tournament.against_rest or (break_ties and tournament.size > 2)
    settings = Settings(scorer.needs_values or reads_sizes, solver, tol)
    grid = Grid(svm, kernels, increasing, settings, Classes(tournament, problem.codes, break_ties))
    for kernel in kernels if math.isinf(increasing[-1]) else ():
        with hard_margin_trial():
            fit_contests(replace(problem, kernel=kernel, C=math.inf), solver, tol, workers)
    with progress("search") as advance:
        scores, misses = search(grid, folds, scorer, workers, advance)
    g, c = best_point(scores, scoring)
    best = replace(problem, kernel=kernels[g], C=float(increasing[c]))
    return Search(scores[kernel_places][:, places], best, float(scores[g, c].mean()), misses)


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
