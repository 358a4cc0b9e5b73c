"""Scoring a fold's held-out predictions with a scikit-learn scorer."""

import inspect
import warnings
from collections.abc import Callable
from difflib import get_close_matches
from functools import cache
from typing import Any, NamedTuple, SupportsFloat

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from svmopt.data.arrays import Floats, Indices, Matrix
from svmopt.display.words import clipped, listing, shown

# How the names of the scorers of a regression end.
_REGRESSION_SUFFIXES = ("r2", "_variance", "_error", "_error_score", "_deviance")


#: A scikit-learn scorer: ``scorer(estimator, X, y)``, and ``sample_weight=`` if rows have weights.
ScoringFunction = Callable[..., float]


class Predictions(NamedTuple):
    """What a model says about some rows.

    `predicted` is the index of each row's predicted class, or its value in a regression. `values`
    are the decision values, or None if they were not computed.
    """

    predicted: NDArray[Any]
    values: Floats | None


#: A trained model, as a function that returns its predictions for any rows.
Predictor = Callable[[Matrix], Predictions]


class Scorer:
    """Computes a fold's score from its predictions for the held-out rows.

    Parameters
    ----------
    scoring : str or function
        The name of a scikit-learn scorer, or a function ``(estimator, X, y)``.
    X, truth, weights
        The features, class index (or regression target) and weight of every row.
    labels : ndarray or None
        The label of each class index, or None in a regression.
    positive : int, optional
        The index of the positive class, for a named two-class scorer such as "f1".

    Attributes
    ----------
    name : str
        The name of the scorer.
    needs_values : bool
        Whether the scorer reads decision values, and not only predicted classes.
    """

    def __init__(
        self,
        scoring: str | ScoringFunction,
        X: Matrix,
        truth: NDArray[Any],
        weights: Floats,
        labels: NDArray[Any] | None,
        positive: int | None = None,
    ) -> None:
        if not (isinstance(scoring, str) or callable(scoring)):
            raise TypeError(
                f'scoring must be a scorer or its name, such as "roc_auc", not {shown(scoring)}.'
            )
        self.X = X
        self.truth = truth
        self.weights = weights
        self.labels = labels if positive is None else np.arange(2)
        self.name = str(getattr(scoring, "__name__", scoring))
        self._swaps_classes = positive == 0
        self._is_weighted = bool(np.ptp(weights[weights > 0]))
        self._may_read_X = not isinstance(scoring, str)
        if isinstance(scoring, str):
            self._scorer = _named_scorer(scoring, is_regression=labels is None)
            self._fast_metric = _FAST_METRICS.get(scoring)
            self.needs_values = self._fast_metric is None and self._reads_values()
        else:
            _require_scorer(scoring, self._is_weighted)
            self._scorer = scoring
            self._fast_metric = None
            self.needs_values = True

    def __call__(
        self, test: Indices, predictions: Predictions, refit: Callable[[], Predictor]
    ) -> float:
        """Return the score of `predictions` for the rows `test`. Higher is better.

        `refit` trains the fold's model again. It is called only if the scorer predicts other rows.
        """
        truth = self.truth[test]
        weights = self.weights[test]
        if self._swaps_classes:
            truth = 1 - truth
            values = None if predictions.values is None else -predictions.values
            predictions = Predictions(1 - predictions.predicted, values)
        if self._fast_metric is not None:
            return self._fast_metric(truth, predictions.predicted, weights)
        # A named scorer only passes X on to the estimator, so the rows need not be copied.
        X = self.X[test] if self._may_read_X else test
        predictor = cache(refit)

        def predict(rows: Matrix) -> Predictions:
            """Return the stored predictions for the held-out rows, or compute those of others."""
            return predictions if rows is X else predictor()(rows)

        try:
            return self._score(self._stub(predict), X, truth, weights)
        except AttributeError as error:
            error.add_note(
                "In this search a scorer's estimator has predict, score and, for a classifier, "
                "decision_function and classes_. For more, put SVMClassifier in GridSearchCV."
            )
            raise
        except ValueError as error:
            reason = clipped(str(error)).rstrip(".")
            raise ValueError(
                f"scoring={shown(self.name)} cannot judge a fold: {reason}. "
                "Use another scoring, or other folds."
            ) from error

    def _stub(self, predictor: Predictor) -> "_StubEstimator":
        """Return a stub estimator that gives a scikit-learn scorer the results of `predictor`."""
        kind = _StubRegressor if self.labels is None else _StubClassifier
        return kind(predictor, self.labels)

    def _score(
        self, stub: "_StubEstimator", X: Matrix, truth: NDArray[Any], weights: Floats
    ) -> float:
        """Call the scikit-learn scorer on a stub estimator, and return its score."""
        options = {"sample_weight": weights} if self._is_weighted else {}
        y = truth if self.labels is None else self.labels[truth]
        score = self._scorer(stub, X, y, **options)
        if not isinstance(score, SupportsFloat):
            raise TypeError(
                f"scoring={shown(self.name)} must return one number, not {shown(score)}."
            )
        return float(score)

    def _reads_values(self) -> bool:
        """Return whether the scorer needs decision values, by trying it on a few made-up rows.

        A scorer that cannot work with an SVM raises ValueError here, before any fit.
        """
        # A logarithmic regression error needs targets above 0.
        outputs = np.array([1, 2]) if self.labels is None else np.arange(len(self.labels))
        truth = np.repeat(outputs, 2)
        predicted = np.tile(outputs, 2)
        values = predicted - 0.5 if len(outputs) == 2 else np.eye(len(outputs))[predicted]
        stub = self._stub(lambda _: Predictions(predicted, values))
        try:
            with warnings.catch_warnings(action="ignore"):
                self._score(stub, truth, truth, np.ones(len(truth)))
        except (AttributeError, TypeError, ValueError) as error:
            name = shown(self.name)
            if self.labels is None:
                raise ValueError(f'scoring={name} takes no weights. Use "r2".') from error
            raise ValueError(
                f"scoring={name} cannot judge {'a weighted' if self._is_weighted else 'an'} "
                f"SVM, which gives the labels {listing(self.labels.tolist())} and scores but "
                'no probabilities. Use "accuracy", "balanced_accuracy" or "f1_macro".'
            ) from error
        return self.labels is None or stub.was_asked_for_values


def _named_scorer(name: str, is_regression: bool) -> ScoringFunction:
    """Return scikit-learn's scorer of this name. Raises ValueError if none suits the task."""
    if is_regression and not name.endswith(_REGRESSION_SUFFIXES):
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


def _require_scorer(function: ScoringFunction, is_weighted: bool) -> None:
    """Raise TypeError unless `function` has the signature of a scikit-learn scorer."""
    weights = {"sample_weight": None} if is_weighted else {}
    try:
        inspect.signature(function).bind("estimator", "X", "y", **weights)
    except TypeError:
        parameters = ", ".join(["estimator", "X", "y", *weights])
        raise TypeError(
            f"A scoring function must take ({parameters}). "
            "For a metric of (y_true, y_pred), pass sklearn.metrics.make_scorer(metric)."
        ) from None


def _accuracy(truth: Indices, predicted: Indices, weights: Floats) -> float:
    """Return the weighted share of the rows whose class is predicted correctly."""
    return float(weights[predicted == truth].sum() / weights.sum())


def _balanced_accuracy(truth: Indices, predicted: Indices, weights: Floats) -> float:
    """Return the mean of the weighted recalls of the classes that occur in `truth`."""
    correct = np.bincount(truth, weights * (predicted == truth))
    totals = np.bincount(truth, weights)
    return float(np.mean(correct[totals > 0] / totals[totals > 0]))


# scikit-learn spends a millisecond a call on checking its input, which is as long as a small fit.
_FAST_METRICS = {"accuracy": _accuracy, "balanced_accuracy": _balanced_accuracy}


class _StubEstimator(BaseEstimator):
    """A stub estimator that takes its predictions from a function."""

    def __init__(self, predictor: Predictor, labels: NDArray[Any] | None) -> None:
        self.predictor = predictor
        self.labels = labels
        self.was_asked_for_values = False

    def predict(self, X: Matrix) -> NDArray[Any]:
        """Return the predicted labels, or the values of a regression."""
        predicted = self.predictor(X).predicted
        return predicted if self.labels is None else self.labels[predicted]


class _StubRegressor(RegressorMixin, _StubEstimator):
    """A stub estimator that scikit-learn recognises as a regressor."""


class _StubClassifier(ClassifierMixin, _StubEstimator):
    """A stub estimator that scikit-learn recognises as a classifier."""

    @property
    def classes_(self) -> NDArray[Any] | None:
        """The class labels."""
        return self.labels

    def decision_function(self, X: Matrix) -> Floats | None:
        """Return the decision values, and record that they were asked for."""
        self.was_asked_for_values = True
        return self.predictor(X).values
