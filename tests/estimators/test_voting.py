"""Several classes as one study, and the search over it, against SVC and against `verify`."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from svmopt import (
    SVM,
    AccuracyWarning,
    ElasticNet,
    NotSeparableError,
    Solution,
    SVMClassifier,
    SVMClassifierCV,
    solve,
    verify,
)
from svmopt.data.gram import KernelMatrix
from svmopt.data.strips import StripMatrix
from svmopt.models import machines
from svmopt.solvers.clock import Clock
from svmopt.solvers.smo import batch
from svmopt.studies import multiclass

X, y = make_blobs(90, 3, centers=5, cluster_std=1.5, center_box=(-3, 3), random_state=0)
NEW = np.random.default_rng(0).normal(scale=3, size=(700, 3))


@parametrize_with_checks([SVMClassifier(multi_class="ovr"), SVMClassifierCV(Cs=2, gammas=1, cv=2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 99),
    C=st.sampled_from([1e-9, 1e-3, 1, 1e4]),
    p=st.sampled_from([1, 2, 3]),
    kernel=st.sampled_from(["linear", "rbf", "poly"]),
    multi_class=st.sampled_from(["ovo", "ovr"]),
    fit_intercept=st.booleans(),
)
def test_each_binary_problem_passes_verify_and_its_report_is_that_one(seed, **options):
    weights = np.random.default_rng(seed).choice([0, 0.5, 1, 3], len(y))
    model = SVMClassifier(**options).fit(X, y, weights)
    betas = np.zeros((len(model.dual_coef_), len(y)))
    betas[:, model.support_] = model.dual_coef_
    for k, (i, j) in enumerate(model._machines().scheme.class_pairs):
        rows = np.flatnonzero((y == i) | (y == j) | (j < 0))
        beta = betas[i if j < 0 else np.where(y[rows] == i, j - 1, i), rows]
        svm = SVM(
            X[rows], y[rows] == i, C=model.C, p=model.p, kernel=model._kernel,
            sample_weight=weights[rows], intercept=model.fit_intercept,
        )  # fmt: skip
        w = model.coef_[k] if model.kernel == "linear" else None
        report = verify(Solution(svm, alpha=beta * svm.y, b=model.intercept_[k], w=w))
        assert report
        assert model.reports_[k]
        assert model.reports_[k].primal_objective == pytest.approx(report.primal_objective, 1e-8)
        assert model.reports_[k].to_pandas().index.tolist() == rows.tolist()
        if model.C >= 1:
            assert model.reports_[k].support.tolist() == rows[report.support].tolist()


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_one_against_the_rest_is_scikit_learns(kernel):
    X = np.eye(5)[y] @ [[3, 0, 0], [0, 3, 0], [0, 0, 3], [-3, 0, 0], [0, -3, 0]] + NEW[:90] / 3
    ours = SVMClassifier(kernel=kernel, multi_class="ovr").fit(X, y)
    theirs = OneVsRestClassifier(SVC(kernel=kernel, tol=1e-6)).fit(X, y)
    assert ours.decision_function(NEW) == pytest.approx(theirs.decision_function(NEW), abs=1e-3)
    assert np.array_equal(ours.predict(NEW), theirs.predict(NEW))
    assert ours.dual_coef_.shape == (5, len(ours.support_))


@pytest.mark.parametrize("options", [{"decision_function_shape": "ovo"}, {"break_ties": True}])
def test_pair_scores_and_broken_ties_are_those_of_svc(options):
    ours = SVMClassifier(kernel="linear", **options).fit(X, y)
    theirs = SVC(kernel="linear", tol=1e-6, **options).fit(X, y)
    assert ours.decision_function(NEW) == pytest.approx(theirs.decision_function(NEW), abs=1e-3)
    assert np.array_equal(ours.predict(NEW), theirs.predict(NEW))
    plain = SVMClassifier(kernel="linear").fit(X, y).predict(NEW)
    assert np.any(plain != ours.predict(NEW)) == ours.break_ties


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    "change",
    [
        (multiclass, "_MOST_ROWS", 0),  # no batches
        (batch.BatchSMO, "has_cheap_rows", False),  # a shared Gram matrix
        (KernelMatrix, "strips_of", lambda *arguments: None),  # one for each pair
        (multiclass, "_ROWS_PER_THREAD", 1),  # threads
        (batch, "improve", lambda *arguments, max_work: False),  # answers that fail their check
        (machines, "_MIN_SPARSE_ENTRIES", 0),
    ],
    ids=lambda change: change[1],
)
def test_every_way_gives_the_same_model(monkeypatch, change, kernel):
    wide = sparse.csr_array(np.c_[X, np.zeros((90, 9))])
    expected = SVMClassifier(kernel=kernel).fit(wide, y).decision_function(wide)
    monkeypatch.setattr(*change)
    for n_jobs in (None, 2):
        model = pickle.loads(pickle.dumps(SVMClassifier(kernel=kernel, n_jobs=n_jobs).fit(wide, y)))
        assert model.decision_function(wide) == pytest.approx(expected, abs=1e-8)
        assert all(model.reports_)


def test_prediction_evaluates_each_support_vector_once(monkeypatch):
    model = SVMClassifier().fit(X, y)
    values = []
    tile_of = StripMatrix.tile

    def counted(*arguments):
        tile = tile_of(*arguments)
        values.append(tile.size)
        return tile

    monkeypatch.setattr(StripMatrix, "tile", counted)
    monkeypatch.setattr("svmopt.data.gram._PANEL_WIDTH", 16)  # a class spans several tiles
    assert np.array_equal(model.predict(NEW), SVC(tol=1e-6).fit(X, y).predict(NEW))
    assert sum(values) == len(NEW) * len(model.support_)


def test_a_penalty_reaches_each_binary_problem():
    model = SVMClassifier(kernel="linear", penalty=ElasticNet(9, 0), multi_class="ovr").fit(X, y)
    for k, report in enumerate(model.reports_):
        alone = solve(SVM(X, y == k, penalty=ElasticNet(9, 0)))
        assert report.primal_objective == pytest.approx(alone.objective)
    assert np.any(model.coef_ == 0)


def test_a_class_that_cannot_be_cut_off_from_the_rest_is_named():
    with pytest.raises(NotSeparableError, match="Between label 1 and the rest"):
        SVMClassifier(kernel="linear", C=math.inf, multi_class="ovr", n_jobs=1).fit(
            *load_iris(return_X_y=True)
        )


def test_a_fit_out_of_time_says_so_a_few_times_and_still_predicts(monkeypatch):
    monkeypatch.setattr(Clock, "expired", True)
    monkeypatch.setattr("svmopt.solvers.smo.decomposition._SLICE", 0)
    with pytest.warns(AccuracyWarning, match="Between labels 0, .: The time limit") as caught:
        model = SVMClassifier(time_limit=9).fit(X, y)
    assert [warning.filename for warning in caught] == [__file__] * 3
    assert "7 more warnings" in str(caught[-1].message)
    assert (model.fit_status_, any(model.reports_), len(model.predict(X))) == (1, False, 90)


@pytest.mark.parametrize(
    ("options", "search"),
    [
        ({}, {}),
        ({"multi_class": "ovr", "class_weight": {1: 3}}, {"scoring": "f1_macro"}),
        ({"break_ties": True, "p": 1.5}, {"scoring": "top_k_accuracy"}),
        ({"kernel": "poly"}, {"scoring": make_scorer(f1_score, average="weighted")}),
        ({}, {"cv": list(LeaveOneOut().split(X))[::9]}),
        ({}, {"cv": [(np.flatnonzero(y > 1), np.arange(90))]}),  # two classes are missing
        ({"multi_class": "ovr"}, {"cv": [(np.flatnonzero(y > 0), np.arange(90))]}),
    ],
    ids=str,
)
def test_a_search_is_grid_search_cv(options, search):
    Cs, gammas, labels = [0.3, 30], [1, 0.1], np.array(list("abcde"))[y]
    options = options | ({"class_weight": {"b": 3}} if "class_weight" in options else {})
    search = {"cv": 3} | search
    ours = SVMClassifierCV(Cs=Cs, gammas=gammas, **search, **options).fit(X, labels)
    theirs = GridSearchCV(SVMClassifier(**options), {"C": Cs, "gamma": gammas}, **search)
    results = theirs.fit(X, labels).cv_results_
    expected = np.array([results[f"split{k}_test_score"] for k in range(theirs.n_splits_)])
    assert ours.scores_ == pytest.approx(expected.reshape(-1, 2, 2).T, abs=1e-12)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    alone = SVMClassifier(C=ours.C_, gamma=ours.gamma_, **options).fit(X, labels)
    assert np.array_equal(ours.decision_function(NEW), alone.decision_function(NEW))


def test_counts_span_the_usual_ranges_and_a_linear_kernel_has_no_gamma():
    model = SVMClassifierCV(Cs=4, gammas=3, cv=KFold(2)).fit(X, y > 1)
    assert model.Cs_ == pytest.approx([0.01, 1, 100, 1e4])
    assert model.gammas_ * 3 * X.var() == pytest.approx([0.01, 1, 100])
    model.set_params(kernel="linear").fit(X, y)
    assert (model.gamma_, model.gammas_, model.scores_.shape) == (None, None, (1, 4, 2))
    assert model.coef_.shape == (10, 3)


def test_a_scorer_needs_to_take_weights_only_if_they_differ():
    options = {"Cs": 1, "gammas": 1, "class_weight": {0: 0.1}}
    model = SVMClassifierCV(scoring=lambda model, X, y: model.score(X, y), **options)
    named = SVMClassifierCV(scoring="accuracy", **options)
    assert model.fit(X, y, 3.0).scores_ == pytest.approx(named.fit(X, y, np.full(90, 3)).scores_)
    with pytest.raises(TypeError, match=r"must take \(estimator, X, y, sample_weight\)"):
        model.fit(X, y, 1 + y)


def test_a_search_with_a_hard_margin_names_the_overlap_in_the_rows_as_given():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(NotSeparableError, match=r"Cs holds C=inf\. Between labels 1, 2") as caught:
        SVMClassifierCV(Cs=[1, math.inf], kernel="linear").fit(X, y)
    assert (caught.value.witness * np.where(y == 2, 1, -1)) @ X == pytest.approx(0, abs=1e-9)
    assert SVMClassifierCV(Cs=[math.inf], gammas=[1], cv=2).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVMClassifier(multi_class="crammer_singer"), "one of 'ovo', 'ovr'"),
        (SVMClassifier(multi_class="ovr", decision_function_shape="ovo"), "no pairs to score"),
        (SVMClassifier(break_ties=True, decision_function_shape="ovo"), "must be False"),
        (SVMClassifier(penalty=ElasticNet(1)), "Leave out the kernel or the penalty"),
        (SVMClassifier(fit_intercept="no"), "True or False"),
        (SVMClassifier(time_limit=-1), "time_limit must be"),
        (SVMClassifier(n_jobs=0), "n_jobs must be"),
        (SVMClassifierCV(Cs=0), "a count from 1"),
        (SVMClassifierCV(Cs=1.0), "must be a list"),
        (SVMClassifierCV(gammas=[1], kernel="linear"), "needs an RBF or polynomial"),
        (SVMClassifierCV(scoring="roc_auc_ovr"), "no probabilities"),
        (SVMClassifier(class_weight={1: "3"}), r"class_weight\[1\] must be a number"),
        (SVMClassifierCV(gammas=-3, kernel="linear"), "a count from 1"),
        (SVMClassifierCV(cv=1), "cv must be a whole number"),
        (SVMClassifierCV(cv=b"5"), "cv must be a whole number"),
        (SVMClassifierCV(cv=KFold), r"Call it, as in KFold\(\)"),
        (SVMClassifierCV(cv=[1, 2]), "Fold 0 must be a"),
        (SVMClassifierCV(cv=[([0, 1], [2, [3]])]), "Fold 0 must be a"),
        (SVMClassifierCV(scoring=f1_score), "make_scorer"),
        (SVMClassifierCV(Cs=1, gammas=1, scoring=lambda *_: {"f1": 1}), "return one number"),
        (SVMClassifierCV(Cs=1, gammas=1, scoring=make_scorer(f1_score)), "cannot judge a fold"),
        (SVMClassifierCV(scoring=3), "a scorer or its name"),
    ],
)
def test_bad_settings_are_refused(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(X, y)


def test_a_row_of_no_weight_has_no_say_in_where_b_is_centred():
    X, y = [[1.9], [-0.5], [-2.6], [-2.8], [0.3], [1], [0.1], [1.9]], [1, 0, 0, 0, 0, 1, 1, 1]
    weights = [1, 1, 3, 0.5, 0, 0, 0.5, 3]
    model = SVMClassifier(kernel="linear", C=0.01).fit(X, y, weights)
    assert model.intercept_ == pytest.approx(solve(SVM(X, y, C=0.01, sample_weight=weights)).b)


@pytest.mark.filterwarnings("ignore::svmopt.AccuracyWarning")
@pytest.mark.parametrize(("offset", "C", "p"), [(100, 1, 2), (100, 1, 1), (1e6, 1e10, 2)])
def test_a_fit_that_rounding_decides_is_not_reported_as_passing(offset, C, p):
    for seed in range(178, 184):
        X, y = np.random.default_rng(seed).normal(size=(12, 1)) + offset, np.arange(12) % 2
        model = SVMClassifier(kernel="poly", C=C, p=p).fit(X, y)
        assert model.fit_status_ == (not model.reports_[0])
        alpha = np.bincount(model.support_, abs(model.dual_coef_[0]), 12)
        svm = SVM(X, y, C=C, p=p, kernel=model._kernel)
        is_constant = any("constant" in note for note in model.reports_[0].notes)
        again = verify(Solution(svm, alpha=alpha, b=model.intercept_[0]))
        assert again or model.fit_status_ or is_constant


def test_a_constant_machine_scores_b_exactly_under_a_kernel():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(30, 1))
    model = SVMClassifier(kernel="poly", C=1e8).fit(X, rng.random(30) < 0.25)
    assert model.dual_coef_.any()
    assert model.decision_function(X).tolist() == 30 * model.intercept_.tolist()
