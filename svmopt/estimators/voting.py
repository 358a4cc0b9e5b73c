"""What the two classifiers share: a verified SVM for each contest, and the vote."""

import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices, Matrix, dense, frozen
from svmopt.data.kernels import RBF, Polynomial, Precomputed
from svmopt.data.samples import samples_of
from svmopt.display.words import counted, listing, short_refusals, shown
from svmopt.errors import AccuracyWarning
from svmopt.estimators.base import KernelEstimator, as_choice
from svmopt.estimators.saving import model_of_pair
from svmopt.kkt.report import Report
from svmopt.models import model_file
from svmopt.models.export import is_libsvm, save_votes_libsvm
from svmopt.models.machines import Committee, constants_of, laid_out, normals_of
from svmopt.models.model import Model, Training
from svmopt.models.multiclass import MulticlassModel
from svmopt.models.parameters import holds_no_code, outline
from svmopt.problems.classification import SVM
from svmopt.problems.multiclass import MulticlassProblem, MulticlassScheme
from svmopt.problems.penalty import ElasticNet, as_penalty
from svmopt.solvers.clock import Clock
from svmopt.storage.files import FilePath
from svmopt.studies.multiclass import fit_binary_problems
from svmopt.studies.workers import Workers

_MOST_WARNINGS = 3  # of one fit; the last says how many more there are


class VotingClassifier(ClassifierMixin, KernelEstimator):
    """A classifier with the attributes and the predictions of ``SVC``."""

    p: float
    class_weight: Any
    solver: str | None
    tol: float
    penalty: ElasticNet | None
    fit_intercept: bool
    multi_class: str
    decision_function_shape: str
    break_ties: bool
    n_jobs: int | None
    _reports: Sequence[Report | Callable[[], Report]]
    _constants: tuple[int, ...] = ()
    _dropped: tuple[str, ...] = ()

    @property
    def coef_(self) -> Floats:
        """The w of each contest, shape (contests, d). Only the linear kernel has it."""
        check_is_fitted(self)
        if self._normals is None:
            raise AttributeError('coef_ exists only after a fit with kernel="linear".')
        return frozen(dense(self._normals).T)

    @property
    def reports_(self) -> tuple[Report, ...]:
        """The KKT check of each contest. `fit` made the checks, and their rows are listed now."""
        check_is_fitted(self)
        self._reports = reports = tuple(r() if callable(r) else r for r in self._reports)
        return reports

    def decision_function(self, X: Any) -> Floats:
        """Return f(x), shape (m,), which is positive for ``classes_[1]``.

        With more than two classes, return shape (m, classes) as ``SVC`` does: each class's votes,
        plus its summed scores squeezed into (-1/3, 1/3); or its score against the rest. Under
        ``decision_function_shape="ovo"``, return the score of each pair.
        """
        committee, X = self._committee(), self._new_rows(X)
        is_raw = self._wants_pairs(self._tournament) and len(self._tournament) > 1
        return committee.scores(X) if is_raw else committee.decisions(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class with the most votes, or with the highest score against the rest."""
        winners = self._committee().winners(self._new_rows(X), self.break_ties)
        return self.classes_[winners]

    def save(self, path: FilePath, format: str = "svmopt") -> None:
        """Write a model file for `svmopt.load` or, with ``format="libsvm"``, for svm-predict.

        It replaces `path` whole or not at all, and has the limits of `Solution.save`.
        """
        if is_libsvm(format):
            save_votes_libsvm(self._committee(), self.classes_, self.break_ties, path)
        else:
            model_file.save(self._model(), path)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"_reports": self.reports_} if self.__sklearn_is_fitted__() else state

    def _stated(self, X: Any, y: Any, sample_weight: Any, C: Any, gamma: Any) -> MulticlassProblem:
        """Check the data and the arguments, set what they show, and return the problem."""
        X, y, weights = self._training_data(X, y, sample_weight)
        self.classes_, self.class_weight_, codes = _weigh_classes(y, weights, self.class_weight)
        self._dropped = tuple(map(str, np.unique(y[codes < 0]).tolist()))
        kernel = self._kernel_at(gamma, X, weights)
        if isinstance(kernel, RBF | Polynomial | None):
            samples_of(X, kernel)  # refuses one that overflows
        multi_class = as_choice(self.multi_class, "multi_class", ("ovo", "ovr"))
        self._wants_pairs(scheme := MulticlassScheme(len(self.classes_), multi_class == "ovr"))
        weights = weights * self.class_weight_[codes] * (codes >= 0)
        return MulticlassProblem(
            X, codes, self.classes_, weights, scheme, kernel, inputs.as_C(C, weights),
            inputs.as_exponent(self.p), as_penalty(self.penalty, kernel),
            inputs.as_flag(self.fit_intercept, "fit_intercept"),
        )  # fmt: skip

    def _fit(self, problem: MulticlassProblem, clock: Clock, misses: Sequence[str] = ()) -> None:
        """Solve and verify each contest, set the attributes, and warn of `misses` and its own."""
        tol, X = inputs.as_positive(self.tol, "tol"), problem.X
        fits = fit_binary_problems(problem, self.solver, tol, Workers(self.n_jobs, clock))
        members, self._reports, own = zip(*fits, strict=True)
        support, counts, self.dual_coef_ = laid_out(problem.scheme, problem.codes, members)
        self.support_, self.n_support_ = support.astype(np.int32), counts.astype(np.int32)
        is_given = isinstance(problem.kernel, Precomputed)
        self.support_vectors_ = np.empty((0, 0)) if is_given else X[support]
        self.intercept_, self.shape_fit_ = np.array([member.b for member in members]), X.shape
        self._tournament, self._kernel = problem.scheme, problem.kernel
        self._training = None if callable(problem.kernel) else Training.of_classes(problem)
        self._parameters, self._constants = problem.kind[1], constants_of(members)
        self._normals, self.fit_status_ = normals_of(members), int(any(own))
        texts = list(filter(None, [*misses, *own]))
        if (more := len(texts) - _MOST_WARNINGS) > 0:
            texts[_MOST_WARNINGS - 1] += f" {counted(more, 'more warning')} left out."
        for text in texts[:_MOST_WARNINGS]:
            warnings.warn(text, AccuracyWarning, stacklevel=4)

    def _wants_pairs(self, scheme: MulticlassScheme) -> bool:
        """Return whether `decision_function` gives the pairs' scores, if the arguments allow it."""
        shape = as_choice(self.decision_function_shape, "decision_function_shape", ("ovr", "ovo"))
        if inputs.as_flag(self.break_ties, "break_ties") and shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        if scheme.against_rest and shape == "ovo":
            raise ValueError(
                'multi_class="ovr" has no pairs to score. Leave out decision_function_shape.'
            )
        return shape == "ovo"

    def _committee(self) -> Committee:
        """Return the model as the attributes now stand, so that a moved intercept counts."""
        check_is_fitted(self)
        is_given = isinstance(self._kernel, Precomputed)
        return Committee(
            self._tournament, self._kernel, self.n_support_,
            self.support_ if is_given else self.support_vectors_, self.dual_coef_, self.intercept_,
            self._normals, self._constants,
        )  # fmt: skip

    def _model(self) -> Model | MulticlassModel:
        committee, classes = deepcopy((self._committee(), self.classes_))  # a model freezes them
        if callable(self._kernel):
            raise holds_no_code()
        if (training := getattr(self, "_training", None)) is None:
            raise ValueError(
                "An earlier svmopt fitted this estimator, and kept no record of its data. Fit it "
                'again, or use format="libsvm". Nothing was written.'
            )
        training = replace(training, dropped=self._dropped)
        stated, support = (
            outline(SVM, self._kernel, **self._parameters),
            self.support_.astype(np.intp),
        )
        features = classes, self.shape_fit_[1], self._feature_names()
        if len(classes) == 2:
            return model_of_pair(stated, committee, support, *features, training, self.reports_[0])
        ties = inputs.as_flag(self.break_ties, "break_ties")
        return MulticlassModel(stated, committee, support, *features, training, ties)

    @short_refusals()
    def _new_rows(self, X: Any) -> Matrix:
        return self._checked(X, reset=False)


def _weigh_classes(
    y: NDArray[Any], weights: Floats, class_weight: Any
) -> tuple[NDArray[Any], Floats, Indices]:
    """Return the classes that have weight, their factors, and each row's class or else -1."""
    if not (y.dtype.kind in "biuU" or (y.dtype == float and not (y % 1).any())):
        check_classification_targets(y)  # which takes a tenth of a small fit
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
    return labels[kept], factors[kept], np.where(kept, np.cumsum(kept) - 1, -1)[codes]
