"""scikit-learn's scorers, as functions of what a fold predicts for its held-out rows."""

import inspect
import warnings
from difflib import get_close_matches
from typing import Any, NamedTuple, SupportsFloat

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from svmopt.data.arrays import Floats, Indices, Matrix
from svmopt.display.words import clipped, listing, shown

# How the names of the scorers of a regression end.
_OF_REGRESSION = ("r2", "_variance", "_error", "_error_score", "_deviance")


class Outcome(NamedTuple):
    """The number of each row's predicted class, or its prediction; and the decision values."""

    predicted: NDArray[Any]
    values: Floats | None


class Scorer:
    """Scores the outcome on some of the rows of X, whose `truth` is a class's number or a target.

    `scoring` is a scorer's name, or a function ``(estimator, X, y)``. A regression has no `labels`.
    `needs_values` says whether it reads more than the predicted classes. `positive` is for a
    scorer of two classes such as "f1": the number of the class to take for the positive one.
    """

    def __init__(
        self,
        scoring: Any,
        X: Matrix,
        truth: NDArray[Any],
        weights: Floats,
        labels: NDArray[Any] | None,
        positive: int | None = None,
    ) -> None:
        self.X, self.truth, self.weights = X, truth, weights
        self.labels = labels if positive is None else np.arange(2)
        self._swaps_classes = positive == 0
        self._is_weighted = bool(np.ptp(weights[weights > 0]))
        self._is_named, self.needs_values = isinstance(scoring, str), True
        self._scorer = _named(scoring, labels is None) if self._is_named else scoring
        self.name = shown(getattr(scoring, "__name__", scoring))
        # scikit-learn spends a millisecond a call on checking its input, as long as a small fit.
        self._quick = _QUICK.get(scoring) if self._is_named else None
        if self._is_named:
            self.needs_values = not self._quick and self._reads_values(scoring)
        else:
            _require_scorer(scoring, self._is_weighted)

    def __call__(self, test: Indices, outcome: Outcome) -> float:
        truth, weights = self.truth[test], self.weights[test]
        if self._swaps_classes:
            values = None if outcome.values is None else -outcome.values
            truth, outcome = 1 - truth, Outcome(1 - outcome.predicted, values)
        if self._quick:
            return self._quick(truth, outcome.predicted, weights)
        echo = self._echo(test if self._is_named else self.X[test], outcome)
        try:
            return self._score(echo, truth, weights)
        except ValueError as error:
            raise ValueError(
                f"scoring={self.name} cannot judge a fold: {clipped(str(error)).rstrip('.')}. "
                "Use another scoring, or other folds."
            ) from error

    def _echo(self, X: Any, outcome: Outcome) -> Any:
        return (_Regressor if self.labels is None else _Classifier)(X, outcome, self.labels)

    def _score(self, echo: Any, truth: NDArray[Any], weights: Floats) -> float:
        options = {"sample_weight": weights} if self._is_weighted else {}
        y = truth if self.labels is None else self.labels[truth]
        if not isinstance(score := self._scorer(echo, echo.X, y, **options), SupportsFloat):
            raise TypeError(f"scoring={self.name} must return one number, not {shown(score)}.")
        return float(score)

    def _reads_values(self, name: str) -> bool:
        """Try the scorer on a few rows now, rather than after the first fit."""
        k = 2 if self.labels is None else len(self.labels)
        numbers = np.arange(k) + (self.labels is None)  # a log needs targets above 0
        truth, predicted = np.repeat(numbers, 2), np.tile(numbers, 2)
        values: Any = predicted - 0.5 if k == 2 else np.eye(k)[predicted]
        echo = self._echo(truth, Outcome(predicted, values))
        try:
            with warnings.catch_warnings(action="ignore"):
                self._score(echo, truth, np.ones(2 * k))
        except (AttributeError, TypeError, ValueError) as error:
            if self.labels is None:
                raise ValueError(f'scoring={shown(name)} takes no weights. Use "r2".') from error
            raise ValueError(
                f"scoring={shown(name)} cannot judge {'a weighted' if self._is_weighted else 'an'} "
                f"SVM, which gives the labels {listing(self.labels.tolist())} and scores but "
                'no probabilities. Use "accuracy", "balanced_accuracy" or "f1_macro".'
            ) from error
        return self.labels is None or echo.gave_values


def _named(name: str, is_regression: bool) -> Any:
    if is_regression and not name.endswith(_OF_REGRESSION):
        raise ValueError(
            f'scoring={shown(name)} cannot judge a regression. Use "neg_mean_squared_error", '
            '"neg_mean_absolute_error" or "r2".'
        )
    if name not in get_scorer_names():
        close = get_close_matches(name.lower(), get_scorer_names()) or ["accuracy", "f1", "roc_auc"]
        raise ValueError(
            f"scikit-learn has no scorer named {shown(name)}. Try {listing(close)}, or see "
            "sklearn.metrics.get_scorer_names()."
        )
    return get_scorer(name)


def _require_scorer(function: Any, is_weighted: bool) -> None:
    """Refuse a function that cannot be called as a scorer now, rather than after the search."""
    weights = {"sample_weight": None} if is_weighted else {}
    try:
        inspect.signature(function).bind("estimator", "X", "y", **weights)
    except TypeError:
        raise TypeError(
            f"A scoring function must take (estimator, X, y{', sample_weight' * is_weighted}). "
            "For a metric of (y_true, y_pred), pass sklearn.metrics.make_scorer(metric)."
        ) from None


def _accuracy(truth: Indices, predicted: Indices, weights: Floats) -> float:
    return float(weights[predicted == truth].sum() / weights.sum())


def _balanced_accuracy(truth: Indices, predicted: Indices, weights: Floats) -> float:
    right, totals = np.bincount(truth, weights * (predicted == truth)), np.bincount(truth, weights)
    return float(np.mean(right[totals > 0] / totals[totals > 0]))


_QUICK = {"accuracy": _accuracy, "balanced_accuracy": _balanced_accuracy}


class _Echo(BaseEstimator):
    """A stand-in estimator that returns the stored predictions for X, and refuses other rows."""

    def __init__(self, X: Any, outcome: Outcome, labels: Any) -> None:
        self.X, self.outcome, self.labels, self.gave_values = X, outcome, labels, False

    def predict(self, X: Any) -> NDArray[Any]:
        predicted = self._on(X).predicted
        return predicted if self.labels is None else self.labels[predicted]

    def _on(self, X: Any) -> Outcome:
        if X is not self.X:
            raise ValueError(
                "Here a scorer can predict only the X that it is given. For one that needs more, "
                "put SVMClassifier in GridSearchCV."
            )
        return self.outcome


class _Regressor(RegressorMixin, _Echo):
    pass


class _Classifier(ClassifierMixin, _Echo):
    @property
    def classes_(self) -> NDArray[Any]:
        return self.labels

    def decision_function(self, X: Any) -> Floats | None:
        self.gave_values = True
        return self._on(X).values
