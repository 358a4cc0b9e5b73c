"""SVMClassifier, against scikit-learn's own checks and a tightly converged SVC."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from cases import reported
from cases.problems import blobs
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from svmopt import AccuracyWarning, NotSeparableError, SVMClassifier

X, y = blobs(60)
FOUR = (y > 0) + 2 * (X[:, 0] > 0.2)


@parametrize_with_checks([SVMClassifier(), SVMClassifier(kernel="linear")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("load", [load_iris, load_wine, load_digits])
def test_predictions_are_those_of_svc(load, kernel):
    X, y = load(return_X_y=True)
    X = scale(X)
    ours = SVMClassifier(kernel=kernel).fit(X[::2], y[::2])
    theirs = SVC(kernel=kernel, tol=1e-10).fit(X[::2], y[::2])
    assert np.array_equal(ours.predict(X), theirs.predict(X))
    assert len(ours.reports_) == math.comb(len(ours.classes_), 2)
    assert all(ours.reports_)


@pytest.mark.parametrize("labels", [y, FOUR], ids=["two", "four"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "linear", "class_weight": {1: 3}},
        {"gamma": "auto", "class_weight": "balanced"},
        {"kernel": "poly", "degree": 2, "coef0": 1, "C": 3},
        {"C": 0.01},
    ],
    ids=str,
)
def test_attributes_are_those_of_svc(labels, form, options):
    ours = SVMClassifier(**options).fit(form(X), labels)
    theirs = SVC(**options, tol=1e-10).fit(X, labels)
    names = (
        "classes_ class_weight_ support_ n_support_ dual_coef_ intercept_ fit_status_ shape_fit_"
    )
    for name in [*names.split(), "support_vectors_", *["coef_"] * hasattr(theirs, "coef_")]:
        value = getattr(ours, name)
        value = value.toarray() if sparse.issparse(value) else value
        unit = min(ours.C, 1) if name == "dual_coef_" else 1
        assert value == pytest.approx(getattr(theirs, name), abs=1e-3 * unit), name
    assert hasattr(ours, "coef_") == hasattr(theirs, "coef_")
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-4)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 99),
    kernel=st.sampled_from(["linear", "rbf", "poly"]),
    p=st.sampled_from([1, 1.5, 2]),
    class_weight=st.sampled_from([None, "balanced", {1: 2.5}]),
    dropped=st.sampled_from([None, 0, 2]),
)
def test_a_weight_of_k_is_k_copies(seed, kernel, p, class_weight, dropped):
    counts = np.random.default_rng(seed).integers(0, 4, len(y)) * np.not_equal(FOUR, dropped)
    options = {"kernel": kernel, "p": p, "class_weight": class_weight}
    weighted = SVMClassifier(**options).fit(X, FOUR, counts)
    repeated = SVMClassifier(**options).fit(X.repeat(counts, axis=0), FOUR.repeat(counts))
    assert np.array_equal(weighted.classes_, repeated.classes_)
    assert weighted.decision_function(X) == pytest.approx(repeated.decision_function(X), abs=1e-6)


def fit_case(case):
    model = SVMClassifier(C=case.C, p=case.p, **case.kernel)
    return model.fit(case.X, case.y.ravel(), case.weights)


@pytest.mark.parametrize("name", [k for k, f in reported.CASES.items() if "obj" in f.right])
def test_reported_cases_reach_their_optimum(name):
    (report,) = fit_case(reported.CASES[name]()).reports_
    optimum = reported.CASES[name].right["obj"]
    assert report.primal_objective == pytest.approx(optimum, rel=1e-6, abs=0)


@pytest.mark.parametrize("name", [k for k, f in reported.CASES.items() if "refuse" in f.right])
def test_reported_cases_without_an_answer_are_refused(name):
    with pytest.raises(ValueError, match=r"semidefinite|not separable|negative|one class"):
        fit_case(reported.CASES[name]())


def test_coef_is_read_only_and_the_intercept_can_be_moved():
    fitted = SVMClassifier(kernel="linear").fit(X, y)
    for model in (pickle.loads(pickle.dumps(fitted)), fitted):
        with pytest.raises(ValueError, match="read-only"):
            model.coef_[0, 0] = 7
        before = model.intercept_.copy()
        model.intercept_ += 1
        assert np.array_equal(model.intercept_, before + 1)


def test_a_weightless_class_shifts_no_label():
    make = reported.first_of_three_classes_weightless
    assert fit_case(make()).predict(make().X).tolist() == make.right["predict"]


def test_gamma_scale_counts_weights():
    case = reported.weights_versus_repeats()
    counts = case.weights.astype(int)
    theirs = SVC(tol=1e-10).fit(case.X.repeat(counts, axis=0), case.y.repeat(counts))
    ours = fit_case(case).decision_function(case.X)
    assert ours == pytest.approx(theirs.decision_function(case.X), abs=1e-5)


def test_reports_and_witnesses_number_the_rows_as_given():
    X, y = load_iris(return_X_y=True)
    model = SVMClassifier(kernel="linear").fit(X, y)
    assert set(np.concatenate([r.support for r in model.reports_])) == set(model.support_)
    assert (
        model.reports_[2].misclassified.tolist() == np.flatnonzero(model.predict(X) != y).tolist()
    )
    with pytest.raises(NotSeparableError, match="Between labels 1, 2") as caught:
        model.set_params(C=math.inf).fit(X, y)
    assert (caught.value.witness * np.where(y == 2, 1, -1)) @ X == pytest.approx(0, abs=1e-9)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_precomputed_or_callable_kernel_is_the_named_one():
    def scores(kernel, X):
        model = SVMClassifier(kernel=kernel, gamma=1 / 3)
        return cross_val_score(model, X, FOUR, cv=2, error_score="raise").tolist()

    assert scores("precomputed", rbf_kernel(X)) == scores(rbf_kernel, X) == scores("rbf", X)


def test_a_search_over_p_in_a_pipeline_on_a_frame():
    frame, labels = pd.DataFrame(X, columns=list("uvw")), pd.Series(np.where(y > 0, "yes", "no"))
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), SVMClassifier())
    grid = {"svmclassifier__p": [1, 1.5], "svmclassifier__C": [0, 1]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(frame, labels)
    assert search.best_params_["svmclassifier__C"] == 1
    assert search.best_estimator_[-1].feature_names_in_.tolist() == list("uvw")
    assert set(search.predict(frame)) == {"yes", "no"}


def test_a_backend_gives_the_same_support_and_a_miss_is_reported():
    native = SVMClassifier().fit(X, y)
    assert np.array_equal(SVMClassifier(solver="clarabel").fit(X, y).support_, native.support_)
    with pytest.warns(AccuracyWarning):
        missed = SVMClassifier(kernel="linear", solver="clarabel", tol=1e-300).fit(X, y)
    assert (missed.fit_status_, missed.reports_[0].ok) == (1, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "sigmoid"}, "not convex"),
        ({"kernel": "gaussian"}, "kernel must be"),
        ({"kernel": "precomputed"}, "must be square"),
        ({"gamma": "big"}, "gamma must be"),
        ({"gamma": -1}, "gamma must be"),
        ({"C": -1}, "C must be"),
        ({"p": 0.5}, "p must be"),
        ({"tol": 0}, "tol must be"),
        ({"solver": "simplex"}, "simplex"),
        ({"class_weight": {1: -1}}, "class_weight must be"),
        ({"class_weight": "equal"}, "a dict from labels"),
        ({"class_weight": np.ones(2)}, "a dict from labels"),
    ],
    ids=str,
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        SVMClassifier(**options).fit(X, y)


@pytest.mark.parametrize("form", [pd.DataFrame, np.ndarray.tolist, sparse.coo_array])
def test_a_kernel_function_may_return_any_kind_of_matrix(form):
    model = SVMClassifier(kernel=lambda A, B: form(rbf_kernel(A, B))).fit(X, FOUR)
    expected = SVMClassifier(gamma="auto").fit(X, FOUR).decision_function(X)
    assert model.decision_function(X) == pytest.approx(expected, abs=1e-4)


def test_a_kernel_function_that_ignores_its_second_argument_is_refused():
    with pytest.raises(ValueError, match="kernel function returned shape"):
        SVMClassifier(kernel=lambda A, B: rbf_kernel(A)).fit(X, y)


def shared_letters(A, B):
    return [[sum(a.count(c) * b.count(c) for c in "ab") for b in B] for a in A]


@pytest.mark.parametrize(
    ("kernel", "samples"),
    [
        (lambda A, B: A @ B.T, [[2, 1], [3, 0], [1, 2], [0, 3]]),
        (shared_letters, ["aab", "aaa", "abb", "bbb"]),
    ],
    ids=["counts", "words"],
)
def test_a_kernel_function_reads_any_samples(kernel, samples):
    model = SVMClassifier(kernel=kernel, C=10).fit(samples, [0, 0, 1, 1])
    assert model.decision_function(samples) == pytest.approx([-1, -3, 1, 3])  # w = (-1, 1), b = 0


@pytest.mark.parametrize("labels", ["bcaa", "abcc", "cabb"])
def test_scores_break_a_three_way_tie_under_any_names(labels):
    # Each class has one vote at the probe. The scores sum to -2, -1.5 and, for the last, 3.5.
    X, probe = [[-1, -1], [1, -1], [-1, 0], [1, -3]], [[-2, 3]]
    model = SVMClassifier(kernel="linear", C=100, break_ties=True).fit(X, list(labels))
    assert model.classes_[model.decision_function(probe).argmax()] == labels[-1]
    assert model.predict(probe)[0] == labels[-1]
    assert model.set_params(break_ties=False).predict(probe)[0] == "a"


def test_a_refit_on_words_forgets_the_width_of_the_last_table():
    model = SVMClassifier().fit(X, y).set_params(kernel=shared_letters)
    assert not hasattr(model.fit(["aab", "abb"], [0, 1]), "n_features_in_")


def test_one_number_weighs_every_row():
    expected = SVMClassifier(C=3).fit(X, y).decision_function(X)
    assert SVMClassifier().fit(X, y, 3).decision_function(X) == pytest.approx(expected)
