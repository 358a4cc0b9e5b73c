"""Paths and cross-validation, against single solves and scikit-learn's own search."""

import math
import pickle
import threading
import warnings
import weakref

import distributed
import joblib
import numpy as np
import pytest
from cases.problems import blobs
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import get_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold
from sklearn.svm import SVC

from svmopt import (
    RBF,
    SVM,
    AccuracyWarning,
    NotSeparableError,
    Precomputed,
    cross_validate,
    solve,
    solve_path,
    verify,
)
from svmopt.data import gram
from svmopt.solving import best_answer
from svmopt.studies import path, search, validation

X, y = blobs(72)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(y))
CS = [10, 0.1, 1]


def scores_of_svc(Cs, scoring="accuracy", weights=None, folds=3, seed=0):
    weights = np.ones(len(y)) if weights is None else weights
    splits = list(StratifiedKFold(folds, shuffle=True, random_state=seed).split(X, y))

    def score(C, train, test):
        model = SVC(C=C, gamma=0.5, tol=1e-10).fit(X[train], y[train], weights[train])
        return get_scorer(scoring)(model, X[test], y[test], sample_weight=weights[test])

    return np.array([[score(C, *split) for split in splits] for C in Cs])


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    Cs=st.lists(st.sampled_from([0, 1e-3, 0.1, 1, 30, 1e3]), min_size=1, max_size=5),
    p=st.sampled_from([1, 1.5, 2]),
    kernel=st.sampled_from([None, RBF(0.5)]),
)
def test_a_path_is_its_single_solves_in_the_order_given(Cs, p, kernel):
    svm = SVM(X, y, p=p, kernel=kernel)
    for C, solution in zip(Cs, solve_path(svm, iter(Cs)), strict=True):
        assert solution.svm.C == C
        assert verify(solution)
        assert solution.objective == pytest.approx(solve(svm.replace(C=C)).objective, rel=2e-6)


@pytest.mark.parametrize(
    ("solver", "starts"),
    [(None, [None, 0.1, 1]), ("Native", [None, 0.1, 1]), ("clarabel", [None, None, None])],
)
def test_a_path_goes_by_increasing_C_and_starts_warm_where_it_can(monkeypatch, solver, starts):
    calls = []

    def spy(svm, solver, *, start, **options):
        calls.append((svm.C, start and start.svm.C))
        return best_answer(svm, solver, start=start, **options)

    monkeypatch.setattr(path, "best_answer", spy)
    solve_path(SVM(X, y), [*CS, 1], solver=solver)
    assert calls == list(zip([0.1, 1, 10], starts, strict=True))


def test_a_long_linear_path_goes_in_segments_that_each_start_cold(monkeypatch):
    Cs, cold = np.geomspace(0.01, 100, 13), []
    expected = [solution.objective for solution in solve_path(SVM(X, y), Cs)]

    def spy(svm, solver, *, start, **options):
        cold.extend([svm.C] * (start is None))
        return best_answer(svm, solver, start=start, **options)

    monkeypatch.setattr(path, "best_answer", spy)
    monkeypatch.setattr(path, "_PARALLEL_ROWS", len(y))
    assert [s.objective for s in solve_path(SVM(X, y), Cs)] == pytest.approx(expected, rel=1e-9)
    assert sorted(cold) == [Cs[0], Cs[6]]


def test_a_path_ends_at_the_hard_margin():
    soft, hard = solve_path(SVM(*blobs(distance=12)), [1e6, math.inf])
    assert hard.w == pytest.approx(soft.w, rel=1e-4)


def test_a_warning_on_a_path_names_its_C_and_the_callers_line():
    with pytest.warns(AccuracyWarning, match="At C=3: ") as caught:
        solve_path(SVM(X, y), [3], solver="clarabel", tol=1e-300)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy", "f1", "roc_auc"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_scores_are_those_of_svc(scoring, weights):
    svm = SVM(X, y, kernel=RBF(0.5), sample_weight=weights)
    result = cross_validate(svm, CS, folds=3, scoring=scoring, seed=4)
    expected = scores_of_svc(CS, scoring, weights, seed=4)
    assert result.scores == pytest.approx(expected, abs=1e-12)
    assert result.Cs.tolist() == CS
    assert expected[CS.index(result.best_C)].mean() == pytest.approx(expected.mean(axis=1).max())
    assert result.solution.svm.difference(svm.replace(C=result.best_C)) is None
    assert verify(result.solution)


@pytest.mark.parametrize(
    "svm",
    [
        SVM(rbf_kernel(X, gamma=0.5), y, kernel=Precomputed()),
        SVM(sparse.csr_array(X), y, kernel=RBF(0.5)),
        SVM(X, np.where(y > 0, "yes", "no"), kernel=RBF(0.5)),
        SVM(np.r_[X[:9], X], np.r_[-y[:9], y], kernel=RBF(0.5), sample_weight=[0] * 9 + [1] * 72),
    ],
    ids=["precomputed", "sparse", "text labels", "weightless rows"],
)
def test_the_same_problem_in_another_form_scores_the_same(svm):
    scores = cross_validate(svm, CS, folds=3, scoring="f1").scores
    assert scores == pytest.approx(scores_of_svc(CS, "f1"), abs=1e-12)


def test_folds_too_large_to_share_a_kernel_matrix_score_the_same(monkeypatch):
    monkeypatch.setattr(gram, "MAX_GRAM_ROWS", len(y) - 1)
    monkeypatch.setattr(gram.GramFamily, "matrix", None)
    result = cross_validate(SVM(X, y, kernel=RBF(0.5), sample_weight=WEIGHTS), CS, folds=3)
    assert result.scores == pytest.approx(scores_of_svc(CS, weights=WEIGHTS), abs=1e-12)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_the_shared_kernel_matrix_is_freed_before_the_final_solve(monkeypatch, n_jobs):
    matrices = []

    def in_fold(svm, *args, **options):
        matrices.append(weakref.ref(svm.samples.X))
        return best_answer(svm, *args, **options)

    def at_the_end(svm, clock):
        assert [matrix() is None for matrix in matrices] == [True, True]
        return best_answer(svm)

    monkeypatch.setattr(path, "best_answer", in_fold)
    monkeypatch.setattr(validation, "best_answer", at_the_end)
    cross_validate(SVM(X, y, p=1.5, kernel=RBF(0.5)), [1], folds=2, n_jobs=n_jobs)


def test_ties_go_to_the_smaller_C():
    result = cross_validate(SVM(*blobs(distance=20)), [math.inf, 5, 2, 0, 100], folds=2)
    assert result.scores.mean(axis=1).tolist() == [1, 1, 1, 0.5, 1]
    assert result.best_C == 2


def test_the_result_is_frozen_and_prints():
    result = pickle.loads(pickle.dumps(cross_validate(SVM(*blobs(distance=20)), [0, 2], folds=2)))
    with pytest.raises(ValueError, match="read-only"):
        result.scores[0] = 0
    assert "2  1.0000    0.0000  best" in repr(result)
    assert "largest tried" in result._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": []}, "Cs is empty"),
        ({"Cs": 10}, "must be a list"),
        ({"Cs": [1, math.nan]}, r"Cs\[1\] must be a number"),
        ({"Cs": [1, -1]}, "at least 0"),
        ({"folds": 1}, "at least 2"),
        ({"folds": 2.5}, "whole number"),
        ({"folds": 37}, "has 36 rows, .* Use folds=36"),
        ({"folds": "loo"}, "a scikit-learn splitter"),
        ({"folds": [(range(9), [72])]}, "names row 72, and the rows are 0 to 71"),
        ({"folds": [[0.5, 1]]}, r"Fold 0 must be a \(train, test\) pair"),
        ({"folds": [(np.flatnonzero(y > 0), [0])]}, "Fold 0 trains on no row of class -1"),
        ({"folds": []}, "No fold holds out a row"),
        ({"folds": GroupKFold(2)}, r"Pass groups="),
        ({"folds": KFold(3), "seed": 1}, "its own random_state"),
        ({"gammas": [1]}, "needs an RBF or polynomial kernel"),
        ({"gammas": [1, 0]}, r"gammas\[1\] must be a finite number above 0"),
        ({"gammas": 3}, "gammas must be a list"),
        ({"time_limit": 0}, "time_limit must be"),
        ({"seed": None}, "seed must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"scoring": "acuracy"}, "Try 'accuracy'"),
        ({"scoring": "neg_log_loss"}, "no probabilities"),
        ({"scoring": len}, "must take .estimator, X, y"),
        ({"scoring": 3}, "a scorer or its name"),
    ],
)
def test_bad_options_are_refused_before_any_solve(monkeypatch, options, message):
    monkeypatch.delattr(search, "_run_tasks")
    with pytest.raises((TypeError, ValueError), match=message):
        cross_validate(SVM(X, y), **{"Cs": CS} | options)


def test_only_rows_with_weight_can_fill_a_fold():
    svm = SVM(X, y, sample_weight=(y < 0) | (np.arange(len(y)) < 6))
    with pytest.raises(ValueError, match=r"Class 1 has 3 rows of positive weight.*folds=3"):
        cross_validate(svm, [1])
    assert cross_validate(svm, [1], folds=3).scores.shape == (1, 3)


def test_an_impossible_hard_margin_has_a_witness_on_the_rows_as_given():
    with pytest.raises(NotSeparableError, match="Cs holds C=inf") as caught:
        cross_validate(SVM(X, y), [1, math.inf])
    assert (caught.value.witness * y) @ X == pytest.approx(0, abs=1e-12)


def test_a_scorers_warnings_reach_the_caller():
    with pytest.warns(UserWarning, match="Precision is ill-defined"):  # no row is called positive
        cross_validate(SVM(X, y), [0], scoring="precision", n_jobs=2)


def assert_same_as_one_job(p=1, **options):
    svm = SVM(X, y, p=p, kernel=RBF(0.5), sample_weight=WEIGHTS)
    result = cross_validate(svm, CS, folds=3, scoring="roc_auc", **options)
    with joblib.parallel_config("sequential"):
        expected = cross_validate(svm, CS, folds=3, scoring="roc_auc")
    assert np.array_equal(result.scores, expected.scores)
    assert np.array_equal(result.solution.alpha, expected.solution.alpha)


def test_threads_change_nothing():
    assert_same_as_one_job(n_jobs=3)


@pytest.mark.parametrize(("n_jobs", "in_caller"), [(None, False), (1, True)])
def test_parallel_config_sets_n_jobs_unless_the_call_does(monkeypatch, n_jobs, in_caller):
    threads = set()

    def spy(*args, **options):
        threads.add(threading.get_ident())
        return best_answer(*args, **options)

    monkeypatch.setattr(path, "best_answer", spy)
    with joblib.parallel_config(n_jobs=2):
        cross_validate(SVM(X, y, p=1.5), [1], folds=2, n_jobs=n_jobs)
    assert threads
    assert (threading.get_ident() in threads) == in_caller


def test_a_dask_cluster_does_the_work_changes_nothing_and_passes_warnings_on():
    def warn_at_each_solve():
        def with_warning(*args, **options):
            return best_answer(*args, **options)[0], "from the cluster"

        path.best_answer = with_warning

    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", processes=True, **options) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        client.run(warn_at_each_solve)
        with pytest.warns(AccuracyWarning) as caught:
            assert_same_as_one_job(p=1.5)
        assert_same_as_one_job()
    assert sum("from the cluster" in str(warning.message) for warning in caught) == 3 * len(CS)


@pytest.mark.parametrize("backend", ["threading", "sequential"])
def test_warnings_in_folds_reach_the_caller_under_the_callers_filters(monkeypatch, backend):
    threads = set()

    def with_warning(svm, *args, **options):
        threads.add(threading.get_ident())
        return best_answer(svm, *args, **options)[0], "missed"

    monkeypatch.setattr(path, "best_answer", with_warning)
    with joblib.parallel_config(backend, n_jobs=2):
        with pytest.warns(AccuracyWarning) as caught:
            cross_validate(SVM(X, y, p=1.5), [2, 1], folds=2)
        with pytest.raises(AccuracyWarning), warnings.catch_warnings(action="error"):
            cross_validate(SVM(X, y, p=1.5), [1], folds=2)
    expected = [f"At C={C} in fold {k}: missed" for k in (0, 1) for C in (1, 2)]
    assert [str(warning.message) for warning in caught] == expected
    assert (threading.get_ident() in threads) == (backend == "sequential")
