"""`cross_validate`, its result, and the table in which the scores are printed."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from svmopt.answers.solution import Solution
from svmopt.data.arrays import Floats, Immutable
from svmopt.display.tables import Table, Tabular, data_frame
from svmopt.errors import AccuracyWarning
from svmopt.pickling import public
from svmopt.problems.classification import SVM
from svmopt.problems.regression import SVR
from svmopt.solvers.clock import Clock
from svmopt.solving import as_seconds, best_answer
from svmopt.studies.editing import EditFunction, as_edit, edited, require_unedited
from svmopt.studies.folds import Splits, make_folds
from svmopt.studies.path import C_COUNT, C_DECADES, as_Cs
from svmopt.studies.scoring import Scorer, ScoringFunction
from svmopt.studies.search import (
    SEARCH_SHARE,
    SearchResult,
    as_gammas,
    grid_search,
    with_kernel,
)
from svmopt.studies.workers import Workers

if TYPE_CHECKING:
    import pandas


@public
@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Immutable, Tabular):
    """The held-out scores of each C and gamma, and the solution at the best of them.

    Attributes
    ----------
    Cs : ndarray, shape (m,)
        In the order given.
    scores : ndarray, shape (m, folds), or (len(gammas), m, folds)
        Higher is better.
    scoring : str
        The name of the scorer.
    best_C : float
        The C of the highest mean score, and the smallest such C if there are several.
    solution : Solution
        The answer at the best point, on all the rows and with any edit.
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
        """Return a printable table of the mean held-out score at each C and gamma."""
        summary = self.solution.svm.summary()
        return score_table(self, f"{summary}, edited" if self.solution.is_edited else summary)

    def to_pandas(self) -> pandas.DataFrame:
        """Return a data frame with a row for each C and gamma, in the order given.

        Its columns are ``C``, ``gamma`` if that was searched, and the scores under the names that
        ``GridSearchCV`` uses: ``split0_test_score`` and so on for the folds, ``mean_test_score``,
        ``std_test_score`` and ``rank_test_score``.
        """
        results = cv_results(self.Cs, self.gammas, self.scores)
        del results["params"]
        return data_frame({name.removeprefix("param_"): column for name, column in results.items()})


def cv_results(Cs: Floats, gammas: Floats | None, scores: Floats) -> dict[str, Any]:
    """Return a search's scores as the ``cv_results_`` of ``GridSearchCV``.

    `scores` has shape (gammas, Cs, folds), or (Cs, folds).
    """
    grid = {"C": Cs.tolist()}
    if gammas is not None:
        grid["gamma"] = gammas.tolist()
    points = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    by_point = np.moveaxis(scores, -2, 0).reshape(len(points), -1)
    means = by_point.mean(axis=1)
    ranks = rankdata(np.where(np.isnan(means), np.inf, -means), "min")  # NaN comes last
    results: dict[str, Any] = {"params": points}
    results |= {f"param_{name}": np.array([point[name] for point in points]) for name in grid}
    results |= {f"split{k}_test_score": column for k, column in enumerate(by_point.T)}
    return results | {
        "mean_test_score": means,
        "std_test_score": by_point.std(axis=1),
        "rank_test_score": ranks.astype(np.int32),
    }


def score_table(result: CrossValidation | SearchResult, summary: str) -> Table:
    """Return a table of the mean score at each C and gamma, with the best one marked.

    `summary` describes the problem in the title.
    """
    means = result.scores.mean(axis=-1)
    is_best_C = result.Cs == result.best_C
    title = f"{result.scores.shape[-1]}-fold cross-validation ({summary})"
    notes = _edge_of_grid_notes("C", result.Cs, result.best_C, means)
    largest = np.nanmax(abs(means))  # a regression's errors can be in any unit
    style = "%.4f" if largest == 0 or 0.01 <= largest < 1e6 else "%.4e"
    if result.gammas is None:
        rows = [
            (f"{C:g}", style % row.mean(), style % row.std(), "best" if is_best else "")
            for C, row, is_best in zip(result.Cs, result.scores, is_best_C, strict=True)
        ]
        return Table(title, rows, ("C", result.scoring, "std", ""), notes)
    stars = np.where(np.outer(is_best_C, result.gammas == result.best_gamma), "*", "")
    cells = np.char.add(np.char.mod(style, means.T), stars).tolist()
    grid = [(f"{C:.3g}", *row) for C, row in zip(result.Cs, cells, strict=True)]
    header = ("C \\ gamma", *(f"{gamma:.3g}" for gamma in result.gammas))
    notes += _edge_of_grid_notes("gamma", result.gammas, result.best_gamma, means)
    return Table(title, grid, header, [f"The mean {result.scoring}; * is the best.", *notes])


def _edge_of_grid_notes(name: str, values: Floats, best: float | None, means: Floats) -> list[str]:
    """Return a list of one note if a parameter's `best` value is at an end of its grid, else [].

    The smallest of the `values` gets no note if the mean scores `means` are all equal.
    """
    if best == values.max() < math.inf and np.ptp(values) > 0:
        return [f"The best {name} is the largest tried, so a larger one may be better still."]
    if 0 < values.min() == best < values.max() and np.nanmin(means) < np.nanmax(means):
        return [f"The best {name} is the smallest tried, so a smaller one may be better still."]
    return []


class _Default(str):
    """A default argument that `is` can tell apart from an equal string that a caller passed."""


# A regression replaces this default, and refuses an explicit "accuracy".
_ACCURACY = _Default("accuracy")


def cross_validate(
    svm: SVM | SVR,
    Cs: Iterable[float] | None = None,
    *,
    gammas: Iterable[float] | None = None,
    folds: int | Splits = 5,
    scoring: str | ScoringFunction = _ACCURACY,
    seed: int = 0,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    edit: EditFunction | None = None,
    groups: ArrayLike | None = None,
) -> CrossValidation:
    """Score each C, and each gamma, on held-out rows, and solve the whole problem at the best.

    The scores are those of exact solves. Weights count in fitting and in scoring, and ``svm.C``
    plays no part.

    Parameters
    ----------
    Cs : numbers from 0 to ``math.inf``, optional
        By default ten values from 0.01 to 10,000 on a log scale, as in `SVMClassifierCV`.
    gammas : numbers above 0, optional
        They take the place of the gamma of an RBF or polynomial kernel.
    folds : int, a scikit-learn splitter, or a list of (train, test) pairs
        A count means ``StratifiedKFold(folds, shuffle=True, random_state=seed)`` on the rows of
        positive weight, or ``KFold`` in a regression. ``LeaveOneOut()`` needs few solves.
    scoring : str or function
        The name of a scikit-learn scorer that needs no probabilities, such as "f1" or "roc_auc",
        whose positive class is ``svm.classes[1]``. Or a scorer, or any function ``(estimator, X,
        y)``, which sees the labels as given. By default "accuracy", and in a regression
        "neg_mean_squared_error".
    seed : int
    time_limit : float, optional
        Seconds. The scores that it cuts off are NaN, with a warning.
    n_jobs : int, optional
        How many folds run at once, in threads; -1 is one for each core. ``joblib.parallel_config``
        sets the default and the backend. Neither changes the result.
    edit : function, optional
        Takes a `Primal`, and returns it with terms or constraints added. It is applied in each
        fold to the primal of the training rows, whose numbers are ``primal.rows``, and then to
        that of all the rows.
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
    require_unedited(svm, "cross_validate")
    edit = as_edit(edit)
    svm = svm.loaded("cross_validate")
    clock = Clock(as_seconds(time_limit), 1)
    C_grid = as_Cs(svm, np.logspace(*C_DECADES, C_COUNT) if Cs is None else Cs)
    gamma_grid = None if gammas is None else as_gammas(gammas)
    splits = make_folds(svm, folds, seed, groups)
    if scoring is _ACCURACY:
        scoring = "neg_mean_squared_error" if svm.classes is None else "accuracy"
    if svm.classes is None:
        scorer = Scorer(scoring, svm.X, svm.y, svm.sample_weight, labels=None)
    else:
        codes = (svm.y > 0).astype(np.intp)
        # A named scorer takes the label 1 as positive.
        labels = np.arange(2) if isinstance(scoring, str) else svm.classes
        scorer = Scorer(scoring, svm.X, codes, svm.sample_weight, labels)
    workers = Workers(n_jobs, clock.part(SEARCH_SHARE * clock.remaining))

    result = grid_search(svm, C_grid, gamma_grid, splits, scorer, workers, edit=edit)
    best = with_kernel(svm, result.best_kernel).replace(C=result.best_C)
    solution, final_warning = best_answer(edited(best, edit), clock=clock)
    # Issued here and not in the workers, so that the caller's warning filters apply.
    for warning in [*result.warnings, final_warning]:
        if warning:
            warnings.warn(warning, AccuracyWarning, stacklevel=2)
    return CrossValidation(solution=solution, **result.public_fields())
