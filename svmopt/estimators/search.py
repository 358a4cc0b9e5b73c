"""The scikit-learn classifier that chooses its own C and gamma."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator, StratifiedGroupKFold, StratifiedKFold

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices, Matrix
from svmopt.data.kernels import RBF, Polynomial
from svmopt.display.words import short_refusals, shown
from svmopt.estimators.base import as_sample_weights
from svmopt.estimators.voting import VotingClassifier
from svmopt.pickling import public
from svmopt.problems.penalty import ElasticNet
from svmopt.solvers.clock import Clock
from svmopt.solving import as_seconds
from svmopt.studies.editing import EditFunction
from svmopt.studies.folds import (
    as_folds,
    as_groups,
    is_splitter_or_list,
    require_groups,
    with_balanced_weights,
)
from svmopt.studies.path import C_COUNT, C_DECADES, as_Cs
from svmopt.studies.scoring import Scorer
from svmopt.studies.search import SEARCH_SHARE, as_gammas, grid_search
from svmopt.studies.validation import cv_results
from svmopt.studies.workers import Workers, is_whole

# The powers of ten between which a count of values of gamma / "scale" is spaced.
_GAMMA_DECADES = (-2, 2)
_MAX_VALUES = 1000
_DEFAULT_FOLDS = 5

#: A scikit-learn splitter, or the training rows and the test rows of each fold.
_Splits: TypeAlias = BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]]


@public
@dataclass(kw_only=True, eq=False, repr=False)
class SVMClassifierCV(VotingClassifier):
    """`SVMClassifier`, at the C and gamma that cross-validation finds best.

    The scores are those of ``GridSearchCV(SVMClassifier())``, but the folds, the binary problems
    and the values of C share their kernel values, and each solve is warm-started.

    Parameters
    ----------
    Cs : int or list of float
        The values of C, or how many to space evenly on a log scale from 0.01 to 10,000.
    gammas : int or list of float
        The same, from 0.01 to 100 times "scale". Only "rbf" and "poly" have a gamma.
    cv : int, a scikit-learn splitter, or a list of (train, test) pairs
        A count means ``StratifiedKFold(cv)``, which does not shuffle; or with groups,
        ``StratifiedGroupKFold(cv)``.
    scoring : str or function, optional
        A scikit-learn scorer that needs no probabilities. It is given the sample weights. The
        default is the accuracy under `class_weight` too, which a search would otherwise undo.
    time_limit : float, optional
        Seconds for the search and the final fit. The scores that it cuts off are NaN.
    edit : function, optional
        As in `SVMClassifier`. In each fold it gets the primal of the training rows alone, and
        ``primal.rows`` holds their numbers in X.

    The other parameters are those of `SVMClassifier`.

    Attributes
    ----------
    C_, gamma_ : float
        The best point: in a tie the smallest C, then gamma, which is None if the kernel has none.
    Cs_, gammas_ : ndarray
        The values that were tried; `gammas_` is None likewise.
    scores_ : ndarray, shape (len(gammas_), len(Cs_), folds)
        The first axis has length 1 if the kernel has no gamma.
    best_score_, best_index_, best_params_, cv_results_
        As in ``GridSearchCV``, without the times.

    The other attributes are those of `SVMClassifier`, fitted on all the rows.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [7], [8], [9], [10]], list("aaaabbbb")
    >>> model = SVMClassifierCV(Cs=[0.1, 10], gammas=3, cv=2).fit(X, y)
    >>> model.scores_.shape, model.best_score_, model.predict([[4]]).tolist()
    ((3, 2, 2), 1.0, ['a'])
    """

    Cs: int | Iterable[float] = C_COUNT
    gammas: int | Iterable[float] = 10
    cv: int | _Splits | None = 5
    scoring: str | Callable[..., float] | None = None
    p: float = 1.0
    kernel: str | Callable[..., Floats] = "rbf"
    degree: int = 3
    coef0: float = 0.0
    class_weight: Mapping[Any, float] | str | None = None
    solver: str | None = None
    tol: float = 1e-6
    penalty: ElasticNet | None = None
    fit_intercept: bool = True
    multi_class: str = "ovo"
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    time_limit: float | None = None
    n_jobs: int | None = None
    edit: EditFunction | None = None

    @short_refusals()
    def fit(
        self,
        X: ArrayLike | Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        rows: ArrayLike | None = None,
    ) -> Self:
        """Cross-validate each C and gamma, fit all the rows at the best pair, and return self.

        Rows with the same entry in `groups` are never on both sides of a fold. `rows` is as in
        `SVMClassifier`.
        """
        clock = Clock(as_seconds(self.time_limit), 1)
        problem = self._state_problem(X, y, sample_weight, 1.0, "scale")
        svm = problem.whole
        codes = problem.codes
        edit = self._edit_on(rows, len(codes))
        self.Cs_ = as_Cs(svm, _grid_values(self.Cs, "Cs", C_DECADES, 1))
        scale = svm.kernel.gamma if isinstance(svm.kernel, RBF | Polynomial) else None
        gammas = as_gammas(_grid_values(self.gammas, "gammas", _GAMMA_DECADES, scale or 1))
        # Under a kernel with no gamma, a count is ignored. The search refuses a list.
        self.gammas_ = None if scale is None and is_whole(self.gammas) else gammas

        scoring = "accuracy" if self.scoring is None else self.scoring
        given_weights = as_sample_weights(sample_weight, len(codes)) * (codes >= 0)
        weights = problem.weights if self.scoring is None else given_weights
        scorer = Scorer(scoring, svm.X, codes, weights, self.classes_)
        groups = as_groups(groups, len(codes))
        folds = as_folds(_splitter(self.cv, groups), svm.X, codes, weights, groups)
        if isinstance(self.class_weight, str):  # "balanced"
            folds = with_balanced_weights(folds, codes, problem.weights, given_weights)
        workers = Workers(self.n_jobs, clock.part(SEARCH_SHARE * clock.remaining))
        found = grid_search(
            problem,
            self.Cs_,
            self.gammas_,
            folds,
            scorer,
            workers,
            solver=self.solver,
            tol=inputs.as_positive(self.tol, "tol"),
            break_ties=self.break_ties,
            edit=edit,
        )
        self.scores_ = found.scores[None] if self.gammas_ is None else found.scores
        self.best_score_ = found.best_score
        self.C_ = found.best_C
        self.gamma_ = found.best_gamma
        self.best_params_: dict[str, float | None] = {"C": self.C_}
        if self.gammas_ is not None:
            self.best_params_["gamma"] = self.gamma_
        self.cv_results_ = cv_results(self.Cs_, self.gammas_, self.scores_)
        self.best_index_ = self.cv_results_["params"].index(self.best_params_)
        best = replace(problem, C=found.best_C, kernel=found.best_kernel)
        self._fit_problem(best, edit, clock, found.warnings)
        return self


def _splitter(cv: int | _Splits | None, groups: Indices | None) -> _Splits:
    """Return the cross-validation splitter for `cv`. A splitter or list is returned as it is.

    A count gives stratified folds, which never split rows that share an entry in `groups`.
    """
    if is_splitter_or_list(cv):
        return cv
    if cv is not None and not (is_whole(cv) and cv >= 2):
        raise ValueError(
            "cv must be a whole number of at least 2, a scikit-learn splitter or a list of "
            f"(train, test) pairs, not {shown(cv)}."
        )
    count = _DEFAULT_FOLDS if cv is None else cv
    if groups is None:
        return StratifiedKFold(count)
    require_groups(groups, count)
    return StratifiedGroupKFold(count)


def _grid_values(
    values: int | Iterable[float], name: str, decades: tuple[int, int], unit: float
) -> Iterable[float]:
    """Return the values to try for the argument `name`.

    A list is returned as it is. A count gives so many values from ``unit * 10**decades[0]`` to
    ``unit * 10**decades[1]``, evenly on a log scale.
    """
    if not is_whole(values):
        return cast(Iterable[float], values)
    if not 1 <= values <= _MAX_VALUES:
        raise ValueError(
            f"{name} must be a count from 1 to {_MAX_VALUES:,} or a list, not {shown(values)}."
        )
    return unit * np.logspace(*decades, values) if values > 1 else [unit]
