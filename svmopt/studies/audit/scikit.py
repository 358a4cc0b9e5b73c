"""Restating a fitted SVM of scikit-learn or scikit-learn-intelex as a candidate solution.

Only the estimator's public attributes are read.
"""

import copy
import inspect

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from svmopt.answers.solution import Solution
from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices, Matrix, dense
from svmopt.data.kernels import Kernel, named_kernel, scale_gamma
from svmopt.display.words import listing, short_refusals
from svmopt.models.training import not_trained_on
from svmopt.problems.statement import Statement
from svmopt.storage.liblinear import Objective
from svmopt.studies.audit.candidate import (
    FLOAT32_ERROR,
    FORMULATIONS,
    AuditedModel,
    Request,
    candidate_from_coefficients,
    checked_parameters,
    kernel_rounding_error,
    kkt_violation,
    wrong_data_error,
)
from svmopt.studies.audit.files import linear_candidate
from svmopt.studies.audit.machines import AgainstRest, Machine, Pair, SingleMachine, choose_machines

_FORMULATION_OF = {
    "SVC": "c_svc",
    "NuSVC": "nu_svc",
    "SVR": "epsilon_svr",
    "NuSVR": "nu_svr",
    "OneClassSVM": "one_class",
    "LinearSVC": "c_svc",
    "LinearSVR": "epsilon_svr",
}
_LIBLINEAR = ("LinearSVC", "LinearSVR")
# How far a stored support vector may be from its row, relative to the largest entry. A
# transformer's `transform` need not repeat the arithmetic of its `fit_transform`.
_DRIFT = 1e-12
_TRANSFORMED_DRIFT = 1e-5
_SAME_FIT = "Pass the X, y and sample_weight that it was fitted with, and change no parameter."


@short_refusals()
def from_estimator(model: BaseEstimator, request: Request) -> AuditedModel:
    """Return a fitted scikit-learn SVM as an `AuditedModel`: a solution of its training problem.

    `model` may be a pipeline or search that ends in the SVM. `request` holds the training data, and
    selects one binary SVM of a multiclass model.
    """
    transformers, model = _unwrap(model)
    kind, names = FORMULATIONS[_FORMULATION_OF[_sklearn_class_name(model)]]
    parameters = {name: getattr(model, name) for name in names}
    for name, value in checked_parameters(request.given, parameters).items():
        if value != parameters[name]:
            raise ValueError(
                f"{name}={value:g} was given, but the model's own {name} is {parameters[name]:g}. "
                f"Omit {name}."
            )
    X: Matrix = request.X
    for transformer in transformers:
        X = transformer.transform(X)
    X = _checked_matrix(model, X)
    n = X.shape[0]
    labels = getattr(model, "classes_", None)
    is_linear = _sklearn_class_name(model) in _LIBLINEAR
    scheme = getattr(model, "multi_class", "ovr")
    if scheme != "ovr":
        raise ValueError(
            f"A LinearSVC with multi_class={scheme!r} solves another problem than the SVM's. "
            "Fit it with multi_class='ovr'."
        )
    (machine,) = choose_machines(
        kind, labels, request.y, n, request.classes, against_rest=is_linear
    )
    weights = inputs.as_weights(request.sample_weight, n)
    if is_linear:
        return _from_liblinear(model, X, machine, weights, parameters)
    assert not isinstance(machine, AgainstRest)
    costs = weights
    if _uses_class_weight(model):
        costs = weights * model.class_weight_[machine.codes]
    svm = machine.statement(kind, X, costs, kernel=_kernel(model, X), **parameters)
    return _from_libsvm(
        model, svm, machine, weights, _TRANSFORMED_DRIFT if transformers else _DRIFT
    )


def _sklearn_class_name(model: BaseEstimator) -> str:
    """Return the name of the scikit-learn SVM class that `model` derives from, or "" if none.

    Names are compared because ``patch_sklearn`` replaces those classes with subclasses.
    """
    names = (c.__name__ for c in type(model).__mro__ if c.__module__.startswith("sklearn.svm."))
    return next((name for name in names if name in _FORMULATION_OF), "")


def _is_onedal(model: BaseEstimator) -> bool:
    """Return whether oneDAL, the library behind scikit-learn-intelex, trained the model.

    With a precomputed kernel, scikit-learn-intelex uses LIBSVM instead.
    """
    packages = {c.__module__.partition(".")[0] for c in type(model).__mro__}
    return "sklearnex" in packages and model.kernel != "precomputed"


def _uses_class_weight(model: BaseEstimator) -> bool:
    """Return whether the estimator's `class_weight` affected its training.

    In LIBSVM class weights scale C, which a NuSVC does not have.
    """
    return _sklearn_class_name(model) == "SVC" or (
        _sklearn_class_name(model) == "NuSVC" and _is_onedal(model)
    )


def _unwrap(model: BaseEstimator) -> tuple[list[BaseEstimator], BaseEstimator]:
    """Return the transformers of a pipeline, a search or a bare SVM, and the final fitted SVM."""
    if _sklearn_class_name(model):
        check_is_fitted(model, msg="This %(name)s is not fitted. Call fit before audit.")
        return [], model
    if isinstance(model, Pipeline):
        *steps, last = (step for _, step in model.steps)
        later, model = _unwrap(last)
        return [step for step in steps if step not in (None, "passthrough")] + later, model
    # A search, unlike a wrapper that tunes a threshold, names what it tries.
    is_search = hasattr(model, "param_grid") or hasattr(model, "param_distributions")
    if is_search or hasattr(model, "best_estimator_"):
        advice = "Fit it with refit=True before audit."
        check_is_fitted(model, "best_estimator_", msg=f"This %(name)s is not fitted. {advice}")
        return _unwrap(model.best_estimator_)
    hint = ""
    if hasattr(model, "reports_"):
        hint = " Its reports_ hold the check of each fit."
    elif isinstance(model, Solution):
        hint = " Use verify or certify on it."
    raise TypeError(
        f"audit takes a fitted {', '.join(_FORMULATION_OF)}, a pipeline or search that ends in "
        f"one, or the path of another library's model file, not {type(model).__name__}.{hint}"
    )


def _checked_matrix(model: BaseEstimator, X: Matrix) -> Matrix:
    """Return X as a matrix, with a data frame's columns in the order of training.

    Raises ValueError if its shape or its column names are not those of training.
    """
    names = inputs.feature_names(X)
    trained = list(getattr(model, "feature_names_in_", ()))
    if names and trained:
        unshared = sorted(set(names) ^ set(trained))
        if unshared:
            raise wrong_data_error(f"only one of the two has the columns {listing(unshared)}")
        X = X[trained]
    X = inputs.as_matrix(X, copy=False)
    shape = getattr(model, "shape_fit_", None) or (X.shape[0], model.n_features_in_)
    for given, seen, what in zip(X.shape, shape, ("rows", "columns"), strict=True):
        if given != seen:
            raise wrong_data_error(f"X has {given:,} {what}, and training had {seen:,}")
    return X


def _from_liblinear(
    model: BaseEstimator, X: Matrix, machine: Machine, weights: Floats, parameters: dict[str, float]
) -> AuditedModel:
    """Return one SVM of a fitted ``LinearSVC`` or ``LinearSVR`` as a solution of its problem on X.

    `machine` selects the SVM, `weights` are the sample weights, and `parameters` are C and any
    epsilon.
    """
    name = _sklearn_class_name(model)
    p = 2 if model.loss.startswith("squared") else 1
    objective = Objective(_FORMULATION_OF[name], p, getattr(model, "penalty", "l2") == "l1")
    if not isinstance(machine, SingleMachine):
        weights = weights * _class_weights(model, machine, weights)[machine.codes]
    w = np.atleast_2d(dense(model.coef_))[machine.index]
    # With no intercept, a single 0 stands for that of every machine.
    b = np.resize(model.intercept_, machine.index + 1)[-1]
    constant = model.intercept_scaling if model.fit_intercept else 0.0
    return AuditedModel(
        name,
        linear_candidate(objective, machine, X, weights, parameters, w, b, constant),
        machine.rows,
        model.tol,
        stopped_at=model.max_iter if model.n_iter_ >= model.max_iter else None,
        constant_feature=constant,
        against_rest=machine.against_rest,
    )


def _class_weights(model: BaseEstimator, machine: Pair | AgainstRest, weights: Floats) -> Floats:
    """Return the weight that a ``LinearSVC`` gave each class in the binary SVM `machine`.

    `weights` are the sample weights, which ``class_weight="balanced"`` may count.
    """
    # They count sample weights from version 1.7 on.
    counts_weights = "sample_weight" in inspect.signature(compute_class_weight).parameters
    by_class = compute_class_weight(
        model.class_weight,
        classes=model.classes_,
        y=model.classes_[machine.codes],
        **({"sample_weight": weights} if counts_weights else {}),
    )
    if isinstance(machine, AgainstRest):  # LIBLINEAR weighs only the one class
        return np.where(np.arange(len(by_class)) == machine.index, by_class, 1)
    return by_class


def _kernel(model: BaseEstimator, X: Matrix) -> Kernel:
    """Return the kernel of a fitted estimator, with gamma worked out from its training data X."""
    if callable(model.kernel):
        raise ValueError(
            'audit cannot take a kernel that is a function. Fit with kernel="precomputed".'
        )
    gamma = model.gamma
    if isinstance(gamma, str):  # the model keeps the number private, and ignores weights in it
        gamma = scale_gamma(X) if gamma == "scale" else 1 / X.shape[1]
    return named_kernel(model.kernel, gamma, model.degree, model.coef0)


def _from_libsvm(
    model: BaseEstimator,
    svm: Statement,
    machine: Pair | SingleMachine,
    weights: Floats,
    allowed_drift: float,
) -> AuditedModel:
    """Return one SVM of an estimator that LIBSVM or oneDAL fitted, as a solution of problem `svm`.

    `machine` selects the SVM. Raises ValueError if the model cannot have been trained on `svm`.
    `allowed_drift` is how far a stored support vector may be from its row of X, relative to the
    largest entry.
    """
    name = _sklearn_class_name(model)
    table = dense(model.dual_coef_).astype(float)
    k = len(getattr(model, "classes_", ()))
    if k and len(table) != k - 1:
        raise ValueError(
            f"This {name} was fitted with no weight on a whole class, which leaves its "
            "coefficients out of step with its labels. Drop those rows and fit it again."
        )
    rows, drift = _support_rows(model, svm.X, weights, allowed_drift)
    vector_classes = np.repeat(np.arange(len(model.n_support_)), model.n_support_)
    if k == 2 and np.any(machine.codes[rows] != vector_classes):
        # scikit-learn-intelex lists them by row and not by class, so the signs tell the classes.
        vector_classes = (table[0] > 0).astype(np.intp)
    relabelled = rows[machine.codes[rows] != vector_classes]
    if relabelled.size:
        raise wrong_data_error(
            f"row {relabelled[0]} is a support vector of another class than y gives"
        )
    flip = -1 if k == 2 else 1  # with two classes, scikit-learn has flipped LIBSVM's signs
    signed = np.zeros(len(weights))
    signed[rows] = machine.coefficients(flip * table, vector_classes)
    candidate, unit = candidate_from_coefficients(
        svm, signed, flip * machine.sign * model.intercept_[machine.index]
    )

    noise = kernel_rounding_error(candidate, FLOAT32_ERROR + 100 * drift)
    _require_same_scores(model, candidate, unit, machine, noise)
    precision = float(np.finfo(model.dual_coef_.dtype).eps)
    # Without a C the bound comes from the sum of alpha, which drifts in single precision.
    if "C" in svm.parameters or precision < FLOAT32_ERROR:
        _require_alpha_in_bounds(candidate, precision)
    hit_max_iter = bool(model.fit_status_)
    if _is_onedal(model):  # it stops where progress stalls too, and never says why it stopped
        violation, scale = kkt_violation(candidate)
        hit_max_iter = model.max_iter > 0 and violation * scale > 2 * model.tol
    elif not hit_max_iter:
        _require_stopping_rule(model, candidate, noise)
    notes = []
    if getattr(model, "class_weight", None) is not None and not _uses_class_weight(model):
        notes.append("NuSVC ignored its class_weight. Use sample_weight.")
    return AuditedModel(
        name,
        candidate,
        machine.rows,
        model.tol,
        stopped_at=model.max_iter if hit_max_iter else None,
        is_onedal=_is_onedal(model),
        is_reversed=unit < 0,
        notes=tuple(notes),
    )


def _support_rows(
    model: BaseEstimator, X: Matrix, weights: Floats, allowed: float
) -> tuple[Indices, float]:
    """Return the row of X of each support vector, and the largest relative difference from it.

    Raises ValueError if that difference is above `allowed`.
    """
    weighted_rows = np.flatnonzero(weights)
    # LIBSVM's `support_` counts only the rows that have weight, and oneDAL's counts them all.
    candidates = []
    if model.support_.max(initial=0) < len(weighted_rows):
        candidates.append(weighted_rows[model.support_])
    if weights[model.support_].all():
        candidates.append(model.support_)
    if not candidates:
        raise wrong_data_error("sample_weight is 0 on more rows than in training")
    if model.kernel == "precomputed" or not model.support_.size:
        return candidates[0], 0.0
    stored = sparse.csr_array(model.support_vectors_, dtype=float)
    size = abs(stored).max() or 1
    differences = [
        dense(abs(stored - sparse.csr_array(X[rows])).max(axis=1)) / size for rows in candidates
    ]
    rows, drifts = min(zip(candidates, differences, strict=True), key=lambda pair: pair[1].max())
    if drifts.max() > allowed:
        advice = "Pass the same rows in the same order, with the same scaling and sample_weight."
        if allowed > _DRIFT:
            advice += " A pipeline's transform must repeat its fit_transform."
        raise not_trained_on(
            f"row {rows[drifts.argmax()]} differs from the support vector that it should be", advice
        )
    return rows, float(drifts.max())


def _require_same_scores(
    model: BaseEstimator, candidate: Solution, unit: float, machine: Machine, noise: Floats
) -> None:
    """Raise ValueError unless an estimator and the solution read from it agree on f(x).

    Up to 64 training rows of the SVM `machine` are compared. The estimator's values are divided by
    `unit`, LIBSVM's scale factor, and may differ from `candidate`'s by the rounding bound `noise`.
    """
    svm = candidate.svm
    model = copy.copy(model)
    rows = np.flatnonzero(machine.rows)
    rows = rows[:: 1 + len(rows) // 64]
    if isinstance(machine, Pair):
        model.set_params(decision_function_shape="ovo", break_ties=False)
    vars(model).pop("feature_names_in_", None)  # the columns are matched already
    score = getattr(model, "decision_function", model.predict)
    theirs = score(svm.X[rows] if sparse.issparse(model.dual_coef_) else dense(svm.X[rows]))
    if theirs.ndim == 2:
        theirs = machine.sign * theirs[:, machine.index]
    errors = abs(theirs / unit - candidate.point.scores[rows])
    if np.all(errors <= noise[rows] + FLOAT32_ERROR * abs(candidate.b)):
        return
    if model.kernel == "precomputed" and not svm.sample_weight[machine.rows].all():
        raise ValueError(
            "After a fit with zero weights, scikit-learn predicts from the wrong columns of a "
            "precomputed kernel. Drop those rows and columns, and fit it again."
        )
    evidence = f"its coefficients miss its own scores by {errors.max():.2g}"
    if model.gamma == "scale" and model.kernel in ("rbf", "poly"):
        evidence = f'gamma="scale" comes out differently on this X, and {evidence}'
    raise wrong_data_error(evidence)


def _require_alpha_in_bounds(candidate: Solution, precision: float) -> None:
    """Raise ValueError if an alpha exceeds its upper bound by more than its rounding explains.

    `precision` is the machine epsilon of the type in which the model stored its alphas.
    """
    form = candidate.form
    alpha = candidate.multipliers
    costs = form.loss.costs
    too_large = np.flatnonzero(alpha > costs * (1 + 1e-9 + precision))
    if too_large.size:
        r = too_large[0]
        bound = "C times" if "C" in candidate.svm.parameters else "the bound from"
        raise not_trained_on(
            f"row {form.index[r]} has alpha = {alpha[r]:.6g}, above {bound} its weight, "
            f"{costs[r]:.6g}",
            _SAME_FIT,
        )


def _require_stopping_rule(model: BaseEstimator, candidate: Solution, noise: Floats) -> None:
    """Raise ValueError if the candidate violates the KKT conditions by more than LIBSVM allows.

    LIBSVM's stopping rule covers every row, so this detects changes to rows that are not
    support vectors. `noise` bounds the effect of rounding on each score.
    """
    violation, scale = kkt_violation(candidate)
    if violation > 2 * (model.tol / scale + 2 * noise.max()):
        raise not_trained_on(
            f"it met the KKT conditions to tol={model.tol:g}, and here it misses them by "
            f"{violation * scale:.2g}, which is more than rounding explains",
            _SAME_FIT,
        )
