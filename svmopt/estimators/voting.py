"""What the two classifiers share: a verified SVM for each binary problem, and their vote."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices, Matrix
from svmopt.data.kernels import RBF, Polynomial, is_function
from svmopt.data.samples import samples_of
from svmopt.display.words import counted, listing, short_refusals, shown
from svmopt.errors import AccuracyWarning
from svmopt.estimators.base import KernelEstimator, as_choice
from svmopt.kkt.report import Report
from svmopt.models.training import Training
from svmopt.pickling import State
from svmopt.problems.classification import SVM
from svmopt.problems.multiclass import MulticlassProblem, MulticlassScheme
from svmopt.problems.penalty import ElasticNet, as_penalty
from svmopt.solvers.clock import Clock
from svmopt.studies.editing import EditFunction
from svmopt.studies.multiclass import fit_multiclass
from svmopt.studies.workers import Workers

_MAX_WARNINGS = 3  # of one fit; the last says how many more there are


class VotingClassifier(ClassifierMixin, KernelEstimator):
    """A classifier with the attributes and the predictions of ``SVC``. A subclass adds `fit`."""

    _kind = SVM
    _libsvm_type = "c_svc"

    p: float
    class_weight: Mapping[Any, float] | str | None
    solver: str | None
    tol: float
    penalty: ElasticNet | None
    fit_intercept: bool
    multi_class: str
    decision_function_shape: str
    break_ties: bool
    n_jobs: int | None

    _against_rest: bool
    _dropped: tuple[str, ...]  # as `Training.dropped`
    _reports: Sequence[Report | Callable[[], Report]]
    _edited_squared_norm: float | None = None  # |w|² of two classes, if an edit added anything

    @property
    def reports_(self) -> tuple[Report, ...]:
        """The KKT report of each binary SVM. `fit` does the check, and first use builds these."""
        check_is_fitted(self)
        reports = tuple(report() if callable(report) else report for report in self._reports)
        self._reports = reports
        return reports

    def decision_function(self, X: ArrayLike | Matrix) -> Floats:
        """Return f(x), shape (m,), which is positive for ``classes_[1]``.

        With more than two classes, return shape (m, classes) as ``SVC`` does: each class's votes,
        plus its summed scores squeezed into (-1/3, 1/3); or its score against the rest. Under
        ``decision_function_shape="ovo"``, return the score of each pair.
        """
        machines = self._machines()
        X = self._check_new_rows(X)
        if self._check_decision_shape(machines.scheme) == "ovo" and len(machines) > 1:
            return machines.scores(X)
        return machines.decisions(X)

    def predict(self, X: ArrayLike | Matrix) -> NDArray[Any]:
        """Return the class with the most votes, or with the highest score against the rest."""
        return self._machines().predictions(self._check_new_rows(X))

    def __getstate__(self) -> State:
        state = super().__getstate__()
        if self.__sklearn_is_fitted__():
            state["_reports"] = self.reports_
        else:
            state.pop("_reports", None)
        return state

    def _state_problem(
        self,
        X: ArrayLike | Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        C: float,
        gamma: float | str,
    ) -> MulticlassProblem:
        """Check the data and the arguments, set `classes_`, and return the problem to solve."""
        X, y, weights = self._start_fit(X, y, sample_weight)
        self.classes_, self.class_weight_, codes = _weigh_classes(y, weights, self.class_weight)
        self._dropped = tuple(map(str, np.unique(y[codes < 0]).tolist()))
        kernel = self._make_kernel(gamma, X, weights)
        if isinstance(kernel, RBF | Polynomial | None):
            samples_of(X, kernel)  # refuses a kernel that overflows
        multi_class = as_choice(self.multi_class, "multi_class", ("ovo", "ovr"))
        scheme = MulticlassScheme(len(self.classes_), multi_class == "ovr")
        self._check_decision_shape(scheme)
        weights = weights * self.class_weight_[codes] * (codes >= 0)
        return MulticlassProblem(
            X,
            codes,
            self.classes_,
            weights,
            scheme,
            kernel,
            C=inputs.as_C(C, weights),
            p=inputs.as_exponent(self.p),
            penalty=as_penalty(self.penalty, kernel),
            intercept=inputs.as_flag(self.fit_intercept, "fit_intercept"),
            feature_names=self._feature_names(),
        )

    def _fit_problem(
        self,
        problem: MulticlassProblem,
        edit: EditFunction | None,
        clock: Clock,
        earlier_warnings: Sequence[str] = (),
    ) -> None:
        """Solve and verify each binary problem, set the fitted attributes, and issue warnings."""
        tol = inputs.as_positive(self.tol, "tol")
        fit = fit_multiclass(problem, self.solver, tol, Workers(self.n_jobs, clock), edit)
        self._record_machines(fit.machines, problem.X)
        counts = np.bincount(fit.machines.support_classes, minlength=len(self.classes_))
        self.n_support_ = counts.astype(np.int32)
        self._against_rest = problem.scheme.against_rest
        self._parameters = problem.parameters
        self._training = None
        if not is_function(problem.kernel):
            training = Training.of_multiclass(problem)
            is_edited = bool(fit.edited_norms)
            self._training = replace(training, is_constrained=is_edited, dropped=self._dropped)
        self._edited_squared_norm = fit.edited_norms[0] if fit.edited_norms else None
        self._reports = fit.reports
        self.fit_status_ = 1 if fit.warnings else 0

        texts = [text for text in [*earlier_warnings, *fit.warnings] if text]
        left_out = len(texts) - _MAX_WARNINGS
        if left_out > 0:
            texts[_MAX_WARNINGS - 1] += f" {counted(left_out, 'more warning')} left out."
        for text in texts[:_MAX_WARNINGS]:
            warnings.warn(text, AccuracyWarning, stacklevel=4)

    def _check_decision_shape(self, scheme: MulticlassScheme) -> str:
        """Return the estimator's `decision_function_shape`, "ovr" or "ovo", after checking it.

        Raises ValueError for "ovo" with `break_ties`, or with a one-against-the-rest `scheme`.
        """
        shape = as_choice(self.decision_function_shape, "decision_function_shape", ("ovr", "ovo"))
        if inputs.as_flag(self.break_ties, "break_ties") and shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        if scheme.against_rest and shape == "ovo":
            raise ValueError(
                'multi_class="ovr" has no pairs to score. Leave out decision_function_shape.'
            )
        return shape

    def _class_fields(self) -> dict[str, Any]:
        """Return a dict of the classes, each support vector's class and the voting rule."""
        size = len(self.classes_)
        return {
            "classes": self.classes_,
            "support_classes": np.repeat(np.arange(size), self.n_support_),
            "scheme": MulticlassScheme(size, self._against_rest),
            "break_ties": inputs.as_flag(self.break_ties, "break_ties"),
        }

    def _answer_fields(self) -> dict[str, Any]:
        """Return ``1 / |w|`` as an argument of `Model`, or nothing for more than two classes."""
        if len(self.classes_) > 2:
            return {}
        if self._constants:
            squared_norm = 0.0
        elif self._edited_squared_norm is not None:
            squared_norm = self._edited_squared_norm
        elif self._coef is not None:
            squared_norm = float(self.coef_[0] @ self.coef_[0])
        else:  # |w|² = sum alpha y f(x), in which b cancels. That needs no kernel values.
            rows = self.reports_[0].row_report
            assert rows is not None
            squared_norm = float(rows.alpha @ rows.margin)
        return {"inverse_norm": 1 / math.sqrt(squared_norm) if squared_norm > 0 else math.inf}

    @short_refusals()
    def _check_new_rows(self, X: ArrayLike | Matrix) -> Matrix:
        """Return rows to predict as a checked matrix, with the columns of training."""
        return self._check_X(X, reset=False)


def _weigh_classes(
    y: NDArray[Any], weights: Floats, class_weight: Mapping[Any, float] | str | None
) -> tuple[NDArray[Any], Floats, Indices]:
    """Return the classes that have weight, their class weights, and each row's class number.

    A row whose class has no weight gets the number -1.
    """
    are_whole_floats = y.dtype == float and not (y % 1).any()
    if not (y.dtype.kind in "biuU" or are_whole_floats):
        check_classification_targets(y)  # which would take a tenth of every small fit
    labels, codes = np.unique(y, return_inverse=True)
    totals = np.bincount(codes, weights)
    if class_weight is None:
        factors = np.ones(len(labels))
    elif isinstance(class_weight, dict):
        for label, factor in class_weight.items():
            inputs.as_number(factor, f"class_weight[{shown(label)}]")
        factors = compute_class_weight(class_weight, classes=labels, y=y)
    elif isinstance(class_weight, str) and class_weight == "balanced":
        # Counting weights rather than rows keeps a weight of k equal to k copies.
        shares = totals * np.count_nonzero(totals)
        factors = np.divide(totals.sum(), shares, out=np.zeros_like(totals), where=totals > 0)
    else:
        raise ValueError(
            'class_weight must be "balanced", None or a dict from labels to factors, not '
            f"{shown(class_weight)}."
        )
    if not np.all(np.isfinite(factors) & (factors >= 0)):
        raise ValueError(f"class_weight must be finite and at least 0, not {shown(class_weight)}.")
    kept = (totals > 0) & (factors > 0)
    if kept.sum() < 2:
        left = f"one class ({listing(labels[kept].tolist())})" if kept.any() else "no class"
        raise ValueError(
            f"The rows whose weight is not zero hold {left}, and a classifier needs two. "
            "Include or give weight to rows of another."
        )
    class_numbers = np.where(kept, np.cumsum(kept) - 1, -1)
    return labels[kept], factors[kept], class_numbers[codes]
