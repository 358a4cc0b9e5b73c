"""Audits of scikit-learn's models, against objectives computed from the models themselves."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from cases.problems import blobs, cancer
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import SGDClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC, NuSVC

from svmopt import audit, verify

X, y = blobs(80)
WEIGHTS = np.random.default_rng(0).choice([0, 0.5, 1, 3], len(y))


def linear_objective(model, X, y, weights=1, p=1):
    slack = np.maximum(1 - np.where(y > 0, 1, -1) * model.decision_function(X), 0)
    return (model.coef_**2).sum() / 2 + model.C * np.sum(weights * slack**p)


def test_single_precision_spoils_raw_breast_cancer_and_standardising_cures_it():
    X, y = cancer(standardised=False)
    model = SVC(kernel="linear").fit(X, y)
    result = audit(model, X, y)
    assert not result
    assert result.optimum.objective == pytest.approx(48.876, abs=1e-3)
    assert result.objective == pytest.approx(linear_objective(model, X, y))
    assert 0.005 < result.excess < 0.05
    differ = np.flatnonzero(model.predict(X) != result.optimum.predict(X))
    assert result.changed.tolist() == differ.tolist()
    assert 4 <= len(differ) <= 12
    assert "single precision" in result.cause
    assert "unscaled" in result.cause
    for text in (repr(result), result._repr_html_()):
        assert "Audit of SVC FAILED" in text
        assert f"{len(differ)} of 569" in text
        assert result.cause in text
    assert audit(model, X, y, tol=0.1)

    cured = audit(make_pipeline(StandardScaler(), SVC(kernel="linear")).fit(X, y), X, y)
    assert (cured.ok, cured.cause, cured.changed.size) == (True, None, 0)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    kernel=st.sampled_from(["linear", "rbf", "poly"]),
    gamma=st.sampled_from(["scale", "auto", 0.2]),
    C=st.sampled_from([0.01, 1, 10]),
    class_weight=st.sampled_from([None, "balanced", {"a": 3}]),
    weighted=st.booleans(),
    form=st.sampled_from([np.array, sparse.csr_matrix, pd.DataFrame]),
    classes=st.sampled_from([None, ("a", "b"), ("c", "a"), ("b", "d"), ("c", "d")]),
)
def test_a_converged_svc_passes(kernel, gamma, C, class_weight, weighted, form, classes):
    labels = np.array(list("abcd"))[(y > 0) + 2 * (X[:, 0] > 0.3) * (classes is not None)]
    weights = WEIGHTS if weighted else None
    data = form(np.where(abs(X) < 0.3, 0, X + 0.5))
    model = SVC(kernel=kernel, gamma=gamma, C=C, coef0=1, class_weight=class_weight, tol=1e-8)
    model.fit(data, labels, weights)
    result = audit(model, data, labels, sample_weight=weights, classes=classes)
    assert result.excess < 1e-4
    assert result.changed.size == 0
    assert verify(result.optimum)
    assert result.optimum.svm.classes.tolist() == sorted(classes or "ab")
    assert model.decision_function_shape == "ovr"


def test_a_pair_keeps_the_row_numbers_of_the_whole():
    X, y = load_iris(return_X_y=True)
    result = audit(SVC(kernel="linear", tol=1.9).fit(X, y), X, y, classes=(2, 1))
    alone = audit(SVC(kernel="linear", tol=1.9).fit(X[50:], y[50:]), X[50:], y[50:])
    assert result.excess == pytest.approx(alone.excess, rel=1e-4)
    assert result.changed.size
    assert result.changed.tolist() == (alone.changed + 50).tolist()


def test_a_precomputed_kernel_and_a_hard_margin():
    K = rbf_kernel(X, gamma=2)
    result = audit(SVC(kernel="precomputed", C=math.inf, tol=1e-6).fit(K, y), K, y)
    same = audit(SVC(gamma=2, C=math.inf, tol=1e-6).fit(X, y), X, y)
    assert result
    assert result.optimum.objective == pytest.approx(same.optimum.objective)


def test_a_search_over_nested_pipelines_with_named_columns():
    frame = pd.DataFrame(X.astype(np.float32), columns=list("uvw"))
    inner = make_pipeline(PCA(2), "passthrough", SVC(tol=1e-6))
    search = GridSearchCV(make_pipeline(StandardScaler(), inner), {"pipeline__svc__C": [3]}, cv=2)
    result = audit(search.fit(frame, y), frame, y)
    assert result
    assert (result.optimum.svm.C, result.optimum.svm.X.shape) == (3, (80, 2))
    assert audit(SVC(tol=1e-6).fit(frame, y), frame[list("wuv")], y)


def test_a_free_choice_of_intercept_changes_nothing():
    X, y = [[1], [3]], [0, 1]
    model = LinearSVC(loss="hinge", C=0.1, tol=1e-9).fit(X, y)  # any b in [-1.2, 0.4] is optimal
    result = audit(model, X, y)
    assert result
    assert result.changed.size == 0
    assert result.optimum.b == pytest.approx(model.intercept_[0])


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_linear_svc_is_measured_against_the_free_intercept(loss, form):
    model = LinearSVC(loss=loss, class_weight="balanced", tol=1e-7, max_iter=10**6, random_state=0)
    result = audit(model.fit(form(X + 4), y, WEIGHTS), form(X + 4), y, sample_weight=WEIGHTS)
    weights = WEIGHTS * WEIGHTS.sum() / 2 / np.bincount(y > 0, WEIGHTS)[(y > 0) * 1]
    p = 1 if loss == "hinge" else 2
    assert result.objective == pytest.approx(linear_objective(model, X + 4, y, weights, p))
    assert not result
    assert result.cause.startswith("LinearSVC penalises the intercept")
    assert "tol" not in result.cause
    assert "free intercept" in repr(result)
    model.set_params(intercept_scaling=10)
    assert audit(model.fit(form(X), y, WEIGHTS), form(X), y, sample_weight=WEIGHTS)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "shift", "cause"),
    [
        (SVC(tol=0.9), 0, "tolerance is too loose"),
        (SVC(max_iter=5), 0, "max_iter=5"),
        (SVC(kernel="linear", tol=1e-6), 3e3, "offset far from the origin"),
        (LinearSVC(loss="hinge", max_iter=1, random_state=0), 0, "max_iter=1"),
        (LinearSVC(loss="hinge", tol=50, random_state=0), 0, "tolerance is too loose"),
    ],
)
def test_each_cause_is_named(model, shift, cause):
    result = pickle.loads(pickle.dumps(audit(model.fit(X + shift, y), X + shift, y)))
    assert not result.ok
    assert cause in result.cause


def test_a_model_of_standardised_columns_is_not_blamed_on_its_tolerance():
    raw = X * np.arange(1, X.shape[1] + 1) + 3
    model = LinearSVC(tol=1e-8).fit((raw - raw.mean(axis=0)) / raw.std(axis=0), y)
    result = audit(model, raw, y)
    assert "cause" not in vars(result)  # it is looked for only now
    assert "optimum for standardised columns" in result.cause
    assert "tolerance" not in result.cause


def changed(array, row, value):
    array = array.copy()
    array[row] = value
    return array


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_other_data_is_refused(kernel):
    model = SVC(kernel=kernel).fit(X, y)
    inside, outside = model.support_[0], np.setdiff1d(np.arange(len(y)), model.support_)[0]
    for data, labels, weights, evidence in [
        (X[1:], y[1:], None, "79 rows"),
        (X[:, :2], y, None, "2 columns"),
        (X[::-1], y[::-1], None, "differs from the support vector"),
        (X * 1.001, y, None, "differs from the support vector"),
        (X, y + 1, None, "has the label 0"),
        (X, abs(y), None, "no row of class -1"),
        (X, changed(y, inside, -y[inside]), None, f"row {inside} is a support vector of another"),
        (X, changed(y, outside, -y[outside]), None, "more than rounding explains"),
        (changed(X, outside, -3 * X[outside]), y, None, "gamma" if kernel == "rbf" else "KKT"),
        (X, y, np.full(len(y), 0.5), "above C times its weight"),
        (X, y, np.full(len(y), 2.0), "more than rounding explains"),
    ]:
        with pytest.raises(ValueError, match=f"not the data .* trained on: .*{evidence}"):
            audit(model, data, labels, sample_weight=weights)


THREE = np.arange(len(y)) % 3


@pytest.mark.parametrize(
    ("model", "labels", "options", "message"),
    [
        (SVC(kernel="sigmoid"), y, {}, "sigmoid kernel is not positive semidefinite"),
        (SVC(kernel="poly", coef0=-1), y, {}, "not positive semidefinite"),
        (SVC(kernel=rbf_kernel), y, {}, "precomputed"),
        (make_pipeline(StandardScaler(), SGDClassifier()), y, {}, "not SGDClassifier"),
        (LinearSVC(multi_class="crammer_singer"), y, {}, "multi_class='ovr'"),
        (NuSVC(), y, {"C": 1}, "has no C"),
        (NuSVC(), y, {"nu": 0.3}, "own nu is 0.5"),
        (SVR(), y, {"classes": (-1, 1)}, "Omit classes"),
        (LinearSVC(), THREE, {"classes": (0, 1)}, "each against the rest"),
        (GridSearchCV(SVC(), {"C": [1]}, cv=2, refit=False), y, {}, "refit=True"),
        (SVC(), THREE, {}, r"classes=\(0, 1\)"),
        (SVC(), THREE, {"classes": (0, 5)}, "two of the labels 0, 1, 2"),
        (SVC(), THREE, {"classes": (1, 1)}, "two of the labels 0, 1, 2"),
        (SVC(), y, {"C": 2}, "own C is 1"),
        (SVC(), y, {"tol": 0}, "tol must be"),
    ],
)
def test_what_cannot_be_audited_is_refused(model, labels, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        audit(model.fit(X, labels), X, labels, **options)


@pytest.mark.parametrize(
    "model", [SVC(), LinearSVC(), make_pipeline(PCA(), SVC()), GridSearchCV(SVC(), {})]
)
def test_an_unfitted_model_is_refused(model):
    with pytest.raises(NotFittedError, match="before audit"):
        audit(model, X, y)


def test_faults_of_svc_with_zero_weights_are_named():
    K = rbf_kernel(X)
    with pytest.raises(ValueError, match="wrong columns"):
        audit(SVC(kernel="precomputed").fit(K, y, WEIGHTS), K, y, sample_weight=WEIGHTS)
    model = SVC().fit(X, THREE, THREE > 0)
    with pytest.raises(ValueError, match="no weight on a whole class"):
        audit(model, X, THREE, sample_weight=THREE > 0, classes=(1, 2))
