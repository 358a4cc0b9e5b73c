"""The scikit-learn regressor."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Matrix
from svmopt.data.kernels import is_function
from svmopt.display.words import short_refusals
from svmopt.errors import AccuracyWarning
from svmopt.estimators.base import KernelEstimator
from svmopt.models.parameters import Parameters
from svmopt.models.training import Training
from svmopt.pickling import public
from svmopt.problems.penalty import ElasticNet
from svmopt.problems.regression import SVR
from svmopt.solvers.clock import Clock
from svmopt.solving import as_seconds, best_answer
from svmopt.studies.editing import EditFunction, edited, with_report


@public
@dataclass(kw_only=True, eq=False, repr=False)
class SVMRegressor(RegressorMixin, KernelEstimator):
    """A support-vector regressor that takes the place of scikit-learn's ``SVR`` and checks its fit.

    It minimises ``|w|²/2 + C sum_i s_i max(0, |y_i - f(x_i)| - epsilon)**p``. A sample weight of k
    is the same as k copies of the row.

    Parameters
    ----------
    C : float
        The cost of slack: finite, and at least 0.
    epsilon : float
        Half the width of the tube in which an error costs nothing, in the units of y.
    p : float
        The exponent of slack, at least 1.
    kernel, gamma, degree, coef0, solver, tol, penalty, fit_intercept, time_limit, edit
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

    _kind = SVR
    _libsvm_type = "epsilon_svr"

    C: float = 1.0
    epsilon: float = 0.1
    p: float = 1.0
    kernel: str | Callable[..., Floats] = "rbf"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    solver: str | None = None
    tol: float = 1e-6
    penalty: ElasticNet | None = None
    fit_intercept: bool = True
    time_limit: float | None = None
    edit: EditFunction | None = None

    @short_refusals()
    def fit(
        self,
        X: ArrayLike | Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        rows: ArrayLike | None = None,
    ) -> Self:
        """Solve and verify the regression, and return self. `rows` is as in `SVMClassifier`."""
        X, y, weights = self._start_fit(X, y, sample_weight)
        clock = Clock(as_seconds(self.time_limit), 1)
        if not weights.any():
            raise ValueError("sample_weight is zero on every row. Give some a positive weight.")
        svm = SVR(
            X,
            y,
            C=self.C,
            epsilon=inputs.as_number(self.epsilon, "epsilon"),
            p=self.p,
            kernel=self._make_kernel(self.gamma, X, weights),
            sample_weight=weights,
            penalty=self.penalty,
            intercept=inputs.as_flag(self.fit_intercept, "fit_intercept"),
        )
        edit = self._edit_on(rows, len(y))
        problem = edited(svm.with_feature_names(self._feature_names()), edit)
        solution, warning = best_answer(
            problem, self.solver, tol=self.tol, time_limit=self.time_limit
        )
        solution, report = with_report(solution, self.tol, clock.remaining)
        machines = solution.machines_with_support()
        if svm.kernel is None:
            machines = replace(machines, support_vectors=X[machines.support])
        self._record_machines(machines, X)
        self.n_support_ = np.array([len(self.support_)], np.int32)
        self._parameters = dict(Parameters.of(svm).values)
        self._training = (
            None if is_function(svm.kernel) else Training.of(svm, None, solution.is_edited)
        )
        self._inverse_norm = solution.margin
        self._solver_name = solution.solver
        self.reports_ = (report,)
        self.fit_status_ = 0 if report.ok else 1
        if warning:
            warnings.warn(warning, AccuracyWarning, stacklevel=3)
        return self

    @short_refusals()
    def predict(self, X: ArrayLike | Matrix) -> Floats:
        """Return f(x) for each row of X, shape (m,)."""
        return self._machines().predictions(self._check_X(X, reset=False))

    def _class_fields(self) -> dict[str, Any]:
        """Return a dict of ``classes=None`` and, for each support vector, the class number 1."""
        return {"classes": None, "support_classes": np.ones(len(self.support_), np.intp)}

    def _answer_fields(self) -> dict[str, Any]:
        """Return ``1 / |w|`` and the name of the solver, as arguments of `Model`."""
        return {"inverse_norm": self._inverse_norm, "solver_name": self._solver_name}
