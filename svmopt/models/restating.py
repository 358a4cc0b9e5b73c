"""Stating a model's problem again on its training data, after checking that it is that data."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices, Matrix
from svmopt.data.dask import Chunked
from svmopt.data.kernels import Precomputed
from svmopt.data.samples import as_training_data
from svmopt.display.words import listing
from svmopt.models.machines import in_training_order
from svmopt.models.model import Model
from svmopt.models.training import not_trained_on, y_digest
from svmopt.problems.multiclass import MulticlassProblem
from svmopt.problems.statement import Statement
from svmopt.storage.digests import codes_digest, matrix_digest


def restate(model: Model, X: ArrayLike | Matrix, y: ArrayLike | None) -> Statement:
    """Rebuild the problem that a two-class, one-class or regression model was trained on.

    Raises ValueError unless X and y are the model's training data.
    """
    _require_unedited(model)
    kind: Any = model.kind  # the kinds take different arguments
    unscaled = _unscaled_features(model, X, kind.takes_chunks and model.kernel is None)
    data = [model.preparation.scaled(unscaled)]
    if model.parameters.has_y:
        data.append(_training_y(model, y))
    weights = model.training.sample_weight
    svm = kind(*data, kernel=model.kernel, sample_weight=weights, **model.parameters.values)
    _require_same_features(model, svm.X, unscaled)
    if y_digest(svm) != model.training.y_digest:
        what = "targets" if model.classes is None else "labels"
        raise not_trained_on(f"the features are the same, but some {what} differ")
    _require_same_support(model, svm.X, (svm.form.y > 0).astype(np.intp))
    return svm.with_feature_names(model.feature_names)


def restate_multiclass(model: Model, X: ArrayLike | Matrix, y: ArrayLike) -> MulticlassProblem:
    """Return the problem that a model of more than two classes solves.

    Raise ValueError unless X and y are the model's training data.
    """
    assert model.classes is not None
    _require_unedited(model)
    unscaled = _unscaled_features(model, X, takes_chunks=False)
    features = as_training_data(model.preparation.scaled(unscaled), model.kernel)
    _require_same_features(model, features, unscaled)
    _require_y(y)
    number_of = {label: k for k, label in enumerate(model.classes.tolist())}
    labels = inputs.as_column(y, "y", model.training.rows, "rows").tolist()
    codes = np.array([number_of.get(label, -1) for label in labels], np.intp)
    if codes_digest(codes) != model.training.y_digest:
        raise not_trained_on("the features are the same, but some labels differ")
    _require_same_support(model, features, codes)
    return MulticlassProblem(
        features,
        codes,
        model.classes,
        model.sample_weight,
        model.scheme,
        model.kernel,
        **model.parameters.values,
    )


def _require_unedited(model: Model) -> None:
    """Raise ValueError if the model was trained on an edited primal, which cannot be rebuilt."""
    if model.training.is_constrained:
        raise ValueError(
            "This model was trained under added constraints, which its file does not hold, "
            "so it can predict but cannot be checked. Verify the Primal itself, or read the "
            "estimator's reports_."
        )


def form_intercepts(model: Model, svm: Statement, k: int = 0) -> Floats:
    """Return the intercepts of the model's problem number k, in the solvers' standard form.

    `svm` is that problem. The standard form has one intercept for each equality constraint of the
    dual, so ν-SVC and ν-SVR have two. Their mean is the model's b, and their spread gives its rho
    or epsilon.
    """
    values = [model.variables[name][k] if name != "b" else 0.0 for name in svm.intercepts]
    offsets = svm.basis @ values
    mean_offset = offsets.sum() / max(len(offsets), 1)
    return model.machines.intercepts[k] + (offsets - mean_offset)


def _unscaled_features(model: Model, X: ArrayLike | Matrix, takes_chunks: bool) -> Matrix:
    """Return X after encoding and before scaling.

    Raises ValueError for a shape other than that of training. With `takes_chunks`, Dask data stays
    in chunks and is not loaded into memory.
    """
    X = model.preparation.encoded(X)
    if takes_chunks and inputs.is_dask(X):
        X = Chunked(in_training_order(X, model.feature_names))
    elif inputs.feature_names(X):
        X = model.machines.check_input(X)
    elif not (takes_chunks and isinstance(X, Chunked)):
        X = inputs.as_matrix(X)
    n, d = X.shape
    if (n, d) != (model.training.rows, model.width):
        trained = f"{model.training.rows:,} x {model.width:,}"
        raise not_trained_on(f"it is {n:,} x {d:,}, and that was {trained}")
    return X


def _require_same_features(model: Model, stated: Matrix, unscaled: Matrix) -> None:
    """Raise ValueError unless the features have the hash of the model's training features.

    `stated` is X as the rebuilt problem holds it. `unscaled`, X before scaling, is hashed instead
    if the model scales its features.
    """
    # A statement makes a precomputed kernel symmetric, and that is the matrix that was hashed.
    hashed = stated if model.scaling is None else unscaled
    if matrix_digest(hashed) != model.training.X_digest:
        raise not_trained_on("the features differ in some value, or in their order")


def _require_y(y: ArrayLike | None) -> None:
    """Raise ValueError if the labels or targets were left out."""
    if y is None:
        raise ValueError("This model was trained on X and y. Pass y too.")


def _training_y(model: Model, y: ArrayLike | None) -> ArrayLike | None:
    """Return the targets as given, or the labels as an array of the model's two classes."""
    _require_y(y)
    if model.classes is None:
        return y
    known = model.classes.tolist()
    if model.dropped_labels:
        y = _without_dropped_labels(
            model, known, inputs.as_column(y, "y", model.training.rows, "rows")
        )
    classes, signs = inputs.as_labels(y, model.training.rows)
    if classes.tolist() != known:
        given = listing(classes.tolist())
        raise not_trained_on(f"its labels are {given}, and those were {listing(known)}")
    return model.classes[(signs > 0).astype(int)]


def _without_dropped_labels(model: Model, known: list[Any], y: NDArray[Any]) -> list[Any]:
    """Return y with the negative label, ``known[0]``, for each label that is not in `known`.

    Training did the same to the rows of a class whose weights were all 0. Raises ValueError if such
    a row had weight.
    """
    labels = y.tolist()
    is_known = np.array([label in known for label in labels])
    if model.sample_weight[~is_known].any():
        raise not_trained_on(f"a row that had weight has none of the labels {listing(known)}")
    return [label if label in known else known[0] for label in labels]


def _require_same_support(model: Model, X: Matrix, codes: Indices) -> None:
    """Raise ValueError unless the support vectors and their classes are those of the training rows.

    Otherwise a check of alpha would not speak for the numbers that the model predicts with.
    """
    machines = model.machines
    is_same = np.array_equal(codes[machines.support], machines.support_classes)
    if machines.support_vectors is not None and not isinstance(model.kernel, Precomputed):
        stored = matrix_digest(machines.support_vectors)
        is_same = is_same and stored == matrix_digest(X[machines.support])
    if not is_same:
        raise ValueError(
            "The model's support vectors are not the training rows that it says they are, so its "
            "file was altered. Train the model again."
        )
