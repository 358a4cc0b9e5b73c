"""The scikit-learn regressor."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from svmopt.answers.checks import trimmed
from svmopt.data import inputs
from svmopt.data.arrays import Floats, frozen
from svmopt.data.kernels import Precomputed
from svmopt.display.words import short_refusals
from svmopt.errors import AccuracyWarning
from svmopt.estimators.base import KernelEstimator
from svmopt.models import model_file
from svmopt.models.export import is_libsvm, save_libsvm
from svmopt.models.parameters import holds_no_code
from svmopt.pickling import public
from svmopt.problems.penalty import ElasticNet
from svmopt.problems.regression import SVR
from svmopt.solving import best_answer
from svmopt.storage.files import FilePath


@public
@dataclass(kw_only=True, eq=False, repr=False)
class SVMRegressor(RegressorMixin, KernelEstimator):
    """A support-vector regressor that takes the place of scikit-learn's ``SVR`` and checks its fit.

    It minimises ``|w|²/2 + C sum_i s_i max(0, |y_i - f(x_i)| - epsilon)**p``. A sample weight of k
    is the same as k copies of the row.

    Parameters
    ----------
    C : float
        The price of slack: finite, and at least 0.
    epsilon : float
        Half the width of the tube in which an error costs nothing, in the units of y.
    p : float
        The exponent of slack, at least 1.
    kernel, gamma, degree, coef0, solver, tol, penalty, fit_intercept, time_limit
        As in `SVMClassifier`.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        As in ``SVR``: ``dual_coef_[0]`` is the signed alpha of the support vectors.
    n_features_in_, feature_names_in_, shape_fit_
        As in ``SVR``.
    reports_ : tuple of one Report
        The KKT check.
    fit_status_ : int
        0 if it passed, and 1 otherwise.

    Examples
    --------
    >>> model = SVMRegressor(kernel="linear", epsilon=0.5).fit([[0], [1], [2]], [1000, 1001, 1002])
    >>> model.predict([[4]]).round(9), model.support_.tolist(), all(model.reports_)
    (array([1002.5]), [0, 2], True)
    """

    C: float = 1.0
    epsilon: float = 0.1
    p: float = 1.0
    kernel: Any = "rbf"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    solver: str | None = None
    tol: float = 1e-6
    penalty: ElasticNet | None = None
    fit_intercept: bool = True
    time_limit: float | None = None

    @property
    def coef_(self) -> Floats:
        """w, shape (1, d). Only the linear kernel has it."""
        check_is_fitted(self)
        if self._predictor.kernel is not None:
            raise AttributeError('coef_ exists only after a fit with kernel="linear".')
        return frozen(self._predictor.weights[None])

    @short_refusals()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve and verify the regression, and return self."""
        X, y, weights = self._training_data(X, y, sample_weight)
        if not weights.any():
            raise ValueError("sample_weight is zero on every row. Give some a positive weight.")
        svm = SVR(
            X, y, C=self.C, epsilon=inputs.as_number(self.epsilon, "epsilon"), p=self.p,
            kernel=self._kernel_at(self.gamma, X, weights), sample_weight=weights,
            penalty=self.penalty, intercept=inputs.as_flag(self.fit_intercept, "fit_intercept"),
        )  # fmt: skip
        svm = svm.with_attributes(feature_names=self._feature_names())
        solution, miss = best_answer(svm, self.solver, tol=self.tol, time_limit=self.time_limit)
        solution, report = trimmed(solution, self.tol)
        self.support_ = support = np.flatnonzero(solution.alpha).astype(np.int32)
        self.n_support_ = np.array([len(support)], np.int32)
        is_given = isinstance(svm.kernel, Precomputed)
        self.support_vectors_ = np.empty((0, 0)) if is_given else X[support]
        self.dual_coef_, self.intercept_ = solution.alpha[None, support], np.array([solution.b])
        self._predictor = solution.predictor
        self._model = None if callable(svm.kernel) else solution.to_model()  # a file holds no code
        self.reports_, self.shape_fit_, self.fit_status_ = (report,), X.shape, int(not report)
        if miss:
            warnings.warn(miss, AccuracyWarning, stacklevel=3)
        return self

    @short_refusals()
    def predict(self, X: Any) -> Floats:
        """Return f(x), shape (m,)."""
        check_is_fitted(self)
        predictor = replace(self._predictor, b=self.intercept_[0])  # it may have been moved
        return predictor.predict(self._checked(X, reset=False))

    def save(self, path: FilePath, format: str = "svmopt") -> None:
        """Write a model file, as `SVMClassifier.save` does."""
        check_is_fitted(self)
        if self._model is None:
            raise holds_no_code()
        model = self._model.with_intercept(float(self.intercept_[0]))
        if is_libsvm(format):
            save_libsvm(model.outline, model.predictor, {}, path)
        else:
            model_file.save(model, path)
