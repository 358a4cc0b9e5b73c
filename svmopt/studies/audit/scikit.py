"""scikit-learn's models and scikit-learn-intelex's, read through their public attributes alone."""

import copy
import inspect
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from svmopt.answers.solution import Solution
from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices, Matrix, dense
from svmopt.data.kernels import Kernel, named_kernel, scale_gamma
from svmopt.display.words import listing, short_refusals
from svmopt.models.training import not_trained_on
from svmopt.storage.liblinear import Objective
from svmopt.studies.audit.candidate import (
    FORMULATIONS,
    SINGLE,
    AuditedModel,
    Request,
    not_its_data,
    parameters,
    restated,
    rounding,
    violation,
)  # fmt: skip
from svmopt.studies.audit.files import linear_candidate
from svmopt.studies.audit.machines import AgainstRest, Machine, Pair, Sole, choose_machines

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
_DRIFT, _TRANSFORMED_DRIFT = 1e-12, 1e-5
_SAME_FIT = "Pass the X, y and sample_weight that it was fitted with, and change no parameter."


@short_refusals()
def from_estimator(model: Any, request: Request) -> AuditedModel:
    """Restate a fitted SVM, or a pipeline or search that ends in one."""
    transformers, model = _unwrap(model)
    kind, names = FORMULATIONS[_FORMULATION_OF[_family(model)]]
    own = {name: getattr(model, name) for name in names}
    for name, value in parameters(request.given, own).items():
        if value != own[name]:
            raise ValueError(
                f"{name}={value:g} was given, but the model's own {name} is {own[name]:g}. "
                f"Omit {name}."
            )
    X = request.X
    for transformer in transformers:
        X = transformer.transform(X)
    X, labels = _matrix(model, X), getattr(model, "classes_", None)
    n, is_linear = X.shape[0], _family(model) in _LIBLINEAR
    if (scheme := getattr(model, "multi_class", "ovr")) != "ovr":
        raise ValueError(
            f"A LinearSVC with multi_class={scheme!r} solves another problem than the SVM's. "
            "Fit it with multi_class='ovr'."
        )
    (machine,) = choose_machines(
        kind, labels, request.y, n, request.classes, against_rest=is_linear
    )
    weights = inputs.as_weights(request.sample_weight, n)
    if is_linear:
        return _of_liblinear(model, X, machine, weights, own)
    costs = weights * model.class_weight_[machine.codes] if _weighs_classes(model) else weights
    svm = machine.problem(kind, X, costs, kernel=_kernel(model, X), **own)
    return _of_libsvm(model, svm, machine, weights, _TRANSFORMED_DRIFT if transformers else _DRIFT)


def _family(model: Any) -> str:
    """Return the name of scikit-learn's SVM of which `model` is one, or "".

    Names decide, since ``patch_sklearn`` puts subclasses in the place of those classes.
    """
    names = (c.__name__ for c in type(model).__mro__ if c.__module__.startswith("sklearn.svm."))
    return next((name for name in names if name in _FORMULATION_OF), "")


def _is_onedal(model: Any) -> bool:
    """Return whether oneDAL trained the model. It leaves a precomputed kernel to LIBSVM."""
    packages = {c.__module__.partition(".")[0] for c in type(model).__mro__}
    return "sklearnex" in packages and model.kernel != "precomputed"


def _weighs_classes(model: Any) -> bool:
    """Return whether `class_weight` counts. In LIBSVM it scales C, which a NuSVC does not have."""
    return _family(model) == "SVC" or (_family(model) == "NuSVC" and _is_onedal(model))


def _unwrap(model: Any) -> tuple[list[Any], Any]:
    """Return the transformers that the data passes through, and the fitted SVM at the end."""
    if _family(model):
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
    hint = " Use verify or certify on it." if isinstance(model, Solution) else ""
    hint = " Its reports_ hold the check of each fit." if hasattr(model, "reports_") else hint
    raise TypeError(
        f"audit takes a fitted {', '.join(_FORMULATION_OF)}, a pipeline or search that ends in "
        f"one, or the path of another library's model file, not {type(model).__name__}.{hint}"
    )


def _matrix(model: Any, X: Any) -> Matrix:
    """Return X checked, with a data frame's columns in the order of training."""
    names, trained = inputs.feature_names(X), list(getattr(model, "feature_names_in_", ()))
    if names and trained:
        if odd := sorted(set(names) ^ set(trained)):
            raise not_its_data(f"only one of the two has the columns {listing(odd)}")
        X = X[trained]
    X = inputs.as_matrix(X, copy=False)
    shape = getattr(model, "shape_fit_", None) or (X.shape[0], model.n_features_in_)
    for given, seen, what in zip(X.shape, shape, ("rows", "columns"), strict=True):
        if given != seen:
            raise not_its_data(f"X has {given:,} {what}, and training had {seen:,}")
    return X


def _of_liblinear(
    model: Any, X: Matrix, machine: Machine, weights: Floats, own: dict[str, float]
) -> AuditedModel:
    name, p = _family(model), 2 if model.loss.startswith("squared") else 1
    objective = Objective(_FORMULATION_OF[name], p, getattr(model, "penalty", "l2") == "l1")
    if not isinstance(machine, Sole):
        weights = weights * _class_weights(model, machine, weights)[machine.codes]
    w = np.atleast_2d(dense(model.coef_))[machine.index]
    b = np.resize(model.intercept_, machine.index + 1)[
        -1
    ]  # one 0 stands for all, if none is fitted
    constant = model.intercept_scaling if model.fit_intercept else 0.0
    return AuditedModel(
        name,
        linear_candidate(objective, machine, X, weights, own, w, b, constant),
        machine.rows,
        model.tol,
        stopped_at=model.max_iter if model.n_iter_ >= model.max_iter else None,
        constant_feature=constant,
        against_rest=machine.against_rest,
    )


def _class_weights(model: Any, machine: Pair | AgainstRest, weights: Floats) -> Floats:
    """Return the weight that a LinearSVC gave each class in this machine. It keeps none."""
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


def _kernel(model: Any, X: Matrix) -> Kernel:
    if callable(model.kernel):
        raise ValueError(
            'audit cannot take a kernel that is a function. Fit with kernel="precomputed".'
        )
    gamma = model.gamma
    if isinstance(gamma, str):  # the model keeps the number private, and ignores weights in it
        gamma = scale_gamma(X) if gamma == "scale" else 1 / X.shape[1]
    return named_kernel(model.kernel, gamma, model.degree, model.coef0)


def _of_libsvm(
    model: Any, svm: Any, machine: Pair | Sole, weights: Floats, allowed_drift: float
) -> AuditedModel:
    name, table = _family(model), dense(model.dual_coef_).astype(float)
    k = len(getattr(model, "classes_", ()))
    if k and len(table) != k - 1:
        raise ValueError(
            f"This {name} was fitted with no weight on a whole class, which leaves its "
            "coefficients out of step with its labels. Drop those rows and fit it again."
        )
    rows, drift = _support_rows(model, svm.X, weights, allowed_drift)
    owners = np.repeat(np.arange(len(model.n_support_)), model.n_support_)
    if k == 2 and np.any(machine.codes[rows] != owners):
        # scikit-learn-intelex lists them by row and not by class, so the signs tell the classes.
        owners = (table[0] > 0).astype(np.intp)
    if (relabelled := rows[machine.codes[rows] != owners]).size:
        raise not_its_data(f"row {relabelled[0]} is a support vector of another class than y gives")
    turn = -1 if k == 2 else 1  # with two classes, scikit-learn has turned LIBSVM's signs round
    signed = np.zeros(len(weights))
    signed[rows] = machine.coefficients(turn * table, owners)
    candidate, unit = restated(svm, signed, turn * machine.sign * model.intercept_[machine.index])

    noise = rounding(candidate, SINGLE + 100 * drift)
    _confirm_scores(model, candidate, unit, machine, noise)
    precision = float(np.finfo(model.dual_coef_.dtype).eps)
    # Without a C the bound comes from the sum of alpha, which drifts in single precision.
    if "C" in svm.parameters or precision < SINGLE:
        _confirm_bounds(candidate, precision)
    is_cut_short = bool(model.fit_status_)
    if _is_onedal(model):  # it stops where progress stalls too, and never says why it stopped
        seen, gain = violation(candidate)
        is_cut_short = model.max_iter > 0 and seen * gain > 2 * model.tol
    elif not is_cut_short:
        _confirm_stopping_rule(model, candidate, noise)
    is_ignored = getattr(model, "class_weight", None) is not None and not _weighs_classes(model)
    return AuditedModel(
        name,
        candidate,
        machine.rows,
        model.tol,
        stopped_at=model.max_iter if is_cut_short else None,
        is_onedal=_is_onedal(model),
        is_reversed=unit < 0,
        notes=("NuSVC ignored its class_weight. Use sample_weight.",) * is_ignored,
    )


def _support_rows(model: Any, X: Matrix, weights: Floats, allowed: float) -> tuple[Indices, float]:
    """Return the row of each support vector, and how far the model's copies are from them."""
    live = np.flatnonzero(weights)
    # LIBSVM's `support_` counts only the rows that have weight, and oneDAL's counts them all.
    readings = [live[model.support_]] if model.support_.max(initial=0) < len(live) else []
    readings += [model.support_] if weights[model.support_].all() else []
    if not readings:
        raise not_its_data("sample_weight is 0 on more rows than in training")
    if model.kernel == "precomputed" or not model.support_.size:
        return readings[0], 0.0
    stored = sparse.csr_array(model.support_vectors_, dtype=float)
    size = abs(stored).max() or 1
    rows, drifts = min(
        ((at, dense(abs(stored - sparse.csr_array(X[at])).max(axis=1)) / size) for at in readings),
        key=lambda reading: reading[1].max(),
    )
    if drifts.max() > allowed:
        raise not_trained_on(
            f"row {rows[drifts.argmax()]} differs from the support vector that it should be",
            "Pass the same rows in the same order, with the same scaling and sample_weight."
            + " A pipeline's transform must repeat its fit_transform." * (allowed > _DRIFT),
        )
    return rows, float(drifts.max())


def _confirm_scores(
    model: Any, candidate: Solution, unit: float, machine: Machine, noise: Floats
) -> None:
    """Raise ValueError unless the candidate scores a sample of rows as the model does."""
    svm, model = candidate.svm, copy.copy(model)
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
    if np.all(errors <= noise[rows] + SINGLE * abs(candidate.b)):
        return
    if model.kernel == "precomputed" and not svm.sample_weight[machine.rows].all():
        raise ValueError(
            "After a fit with zero weights, scikit-learn predicts from the wrong columns of a "
            "precomputed kernel. Drop those rows and columns, and fit it again."
        )
    scaled = model.gamma == "scale" and model.kernel in ("rbf", "poly")
    cause = 'gamma="scale" comes out differently on this X, and ' * scaled
    raise not_its_data(f"{cause}its coefficients miss its own scores by {errors.max():.2g}")


def _confirm_bounds(candidate: Solution, precision: float) -> None:
    """Raise ValueError if some alpha, stored to this precision, is above its bound."""
    form, alpha, costs = candidate.form, candidate.multipliers, candidate.form.loss.costs
    if (over := np.flatnonzero(alpha > costs * (1 + 1e-9 + precision))).size:
        r, bound = over[0], "C times" if "C" in candidate.svm.parameters else "the bound from"
        raise not_trained_on(
            f"row {form.index[r]} has alpha = {alpha[r]:.6g}, above {bound} its weight, "
            f"{costs[r]:.6g}",
            _SAME_FIT,
        )


def _confirm_stopping_rule(model: Any, candidate: Solution, noise: Floats) -> None:
    """Raise ValueError if LIBSVM cannot have stopped here. Its rule speaks for every row."""
    seen, gain = violation(candidate)
    if seen > 2 * (model.tol / gain + 2 * noise.max()):
        raise not_trained_on(
            f"it met the KKT conditions to tol={model.tol:g}, and here it misses them by "
            f"{seen * gain:.2g}, which is more than rounding explains",
            _SAME_FIT,
        )
