"""Searches over C and gamma, on any folds, against a solve from nothing for every score."""

import numpy as np
import pytest
from cases.problems import blobs
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, LeaveOneOut, LeavePOut, ShuffleSplit, cross_val_score
from sklearn.svm import SVC

from svmopt import (
    RBF,
    SVM,
    SVR,
    AccuracyWarning,
    ElasticNet,
    Polynomial,
    SolverError,
    cross_validate,
    solve,
    solve_path,
    verify,
)
from svmopt.solvers.clock import Clock
from svmopt.solvers.smo.tabulated import GramSMO
from svmopt.studies import fold_path, path

X, y = blobs(60, distance=1.5)


def refitted(svm, C, pairs):
    """Return each fold's weighted accuracy, or its squared error, from a copy of its rows."""
    scores = []
    for train, test in pairs:
        part = svm.replace(X=svm.X[train], y=svm.y[train], sample_weight=svm.sample_weight[train])
        f = solve(part.replace(C=C), tol=1e-9).decision_function(svm.X[test])
        merit = -((f - svm.y[test]) ** 2) if svm.classes is None else (f > 0) == (svm.y[test] > 0)
        scores.append(np.average(merit, weights=svm.sample_weight[test]))
    return scores


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc"])
@pytest.mark.parametrize(("name", "kernel"), [("rbf", RBF(9)), ("poly", Polynomial(3, 9, 0))])
def test_a_grid_has_the_scores_of_svc_in_the_order_given(name, kernel, scoring):
    Cs, gammas, folds = [10, 0.1, 1], [1, 0.05, 0.3, 1], KFold(3, shuffle=True, random_state=0)
    svm = SVM(X, y, kernel=kernel)
    result = cross_validate(svm, Cs, gammas=gammas, folds=folds, scoring=scoring)
    models = [[SVC(C=C, kernel=name, gamma=gamma, tol=1e-6) for C in Cs] for gamma in gammas]
    scorer = get_scorer(scoring)
    expected = np.array(
        [
            [cross_val_score(model, X, y, cv=folds, scoring=scorer) for model in row]
            for row in models
        ]
    )
    assert result.scores == pytest.approx(expected, abs=1e-12)
    best = expected[gammas.index(result.best_gamma), Cs.index(result.best_C)]
    assert best.mean() == pytest.approx(expected.mean(axis=2).max())
    assert (result.solution.svm.kernel.gamma, result.gammas.tolist()) == (result.best_gamma, gammas)
    assert verify(result.solution)
    assert f"{best.mean():.4f}*" in repr(result)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 999),
    kernel=st.sampled_from([None, RBF(0.1), RBF(3), Polynomial(2)]),
    options=st.sampled_from([{}, {}, {"p": 2}, {"p": 1.5}, {"intercept": False}]),
    splitter=st.sampled_from([LeaveOneOut(), KFold(4), ShuffleSplit(3, random_state=0)]),
)
def test_scores_are_those_of_exact_solves(seed, kernel, options, splitter):
    rng, Cs = np.random.default_rng(seed), [0.003, 0.7, 300]
    X, y = rng.normal(size=(26, 2)), np.arange(26) % 2
    X[y == 1, 0] += 1
    X[:3] = X[4:7]  # duplicates
    weights = rng.uniform(0.3, 2, 26) if seed % 2 else None  # equal ones leave b an interval
    svm = SVM(X, y, kernel=kernel, sample_weight=weights, **options)
    scores = cross_validate(svm, Cs, folds=splitter).scores
    expected = [refitted(svm, C, splitter.split(X)) for C in Cs]
    assert scores == pytest.approx(np.array(expected), abs=1e-12)


@pytest.mark.parametrize("C", [1e-3, 1, 1e3])
def test_leave_one_out_has_the_outcomes_of_svc_and_skips_what_is_known(monkeypatch, C):
    X, y = blobs(150, distance=2)
    left_out, without = [], GramSMO.without
    monkeypatch.setattr(
        GramSMO, "without", lambda a, rows: left_out.extend(rows) or without(a, rows)
    )
    result = cross_validate(SVM(X, y, kernel=RBF(0.5)), [C], folds=LeaveOneOut())
    expected = cross_val_score(SVC(C=C, gamma=0.5, tol=1e-6), X, y, cv=LeaveOneOut())
    assert result.scores[0].tolist() == expected.tolist()
    if C >= 1:
        report = verify(result.solution)
        assert (
            set(report.support) - set(report.misclassified) <= set(left_out) <= set(report.support)
        )
        assert len(left_out) < 100


@pytest.mark.parametrize(
    "svm",
    [
        SVR(X[:20], X[:20, 0] ** 2, kernel=RBF(0.5), epsilon=0.3),
        SVR(X[:20], X[:20, 0] ** 2, nu=0.3),
        SVM(X[:20], y[:20], penalty=ElasticNet(0.5)),
        SVM(X[:20], y[:20], kernel=lambda A, B: (A @ B.T + 1) ** 2),
    ],
    ids=["regression", "nu", "elastic net", "function"],
)
def test_other_problems_leave_one_out(svm):
    expected = [refitted(svm, C, LeaveOneOut().split(svm.X)) for C in (0.3, 5)]
    scores = cross_validate(svm, [0.3, 5], folds=LeaveOneOut()).scores
    assert scores == pytest.approx(np.array(expected), abs=1e-6)


def test_pairs_may_repeat_rows_overlap_be_masks_and_leave_out_a_few():
    X, y = blobs(120, distance=1.5)
    rng, every = np.random.default_rng(0), np.arange(120)
    pairs = [(rng.integers(120, size=120), every), (every[:30], every[90:]), (every, [3, 3, 4])]
    pairs += list(LeavePOut(2).split(X))[::500]
    svm = SVM(X, y, kernel=RBF(0.5))
    scores = cross_validate(svm, [2], folds=iter([*pairs, (every < 30, every >= 90)])).scores
    assert scores[0] == pytest.approx(refitted(svm, 2, [*pairs, pairs[1]]), abs=1e-12)


def test_a_row_of_no_weight_is_not_a_fold():
    svm = SVM(X, y, sample_weight=np.arange(60) >= 10)
    scores = cross_validate(svm, [1], folds=LeaveOneOut()).scores
    assert (
        scores.tolist() == cross_validate(SVM(X[10:], y[10:]), [1], folds=KFold(50)).scores.tolist()
    )


def test_a_fold_that_smo_on_the_gram_matrix_fails_goes_to_solve(monkeypatch):
    svm = SVM(X, y, kernel=RBF(0.5))
    expected = cross_validate(svm, [0.1, 10]).scores
    monkeypatch.setattr(GramSMO, "settle", lambda *arguments: False)
    assert np.array_equal(cross_validate(svm, [0.1, 10]).scores, expected)


@pytest.fixture
def ticking(monkeypatch):
    """Make time pass only while a fold is solved: a second for each unit of C."""
    now, scores = [0.0], fold_path.FoldPath.scores

    def timed(self, C, clock):
        now[0] += min(C, clock.remaining + 1e-9)
        return scores(self, C, clock)

    monkeypatch.setattr("svmopt.solvers.clock.time.perf_counter", lambda: now[0])
    monkeypatch.setattr(fold_path.FoldPath, "scores", timed)
    return now


def test_a_time_limit_leaves_the_slowest_points_as_nan(ticking):
    svm, options = SVM(X, y, kernel=RBF(1)), {"gammas": [0.1, 1], "folds": 3, "n_jobs": 1}
    with pytest.warns(AccuracyWarning, match="left 2 points of the grid as NaN"):
        result = cross_validate(svm, [1, 100, 2], time_limit=60, **options)
    assert ticking[0] <= 60
    assert np.isnan(result.scores[:, 1]).all()
    assert np.array_equal(result.scores[:, ::2], cross_validate(svm, [1, 2], **options).scores)
    assert result.best_C < 100
    with pytest.raises(SolverError, match="before any point of the grid had all its folds"):
        cross_validate(svm, [100], time_limit=60, **options)


def test_time_that_other_folds_leave_goes_to_one_that_needs_it(monkeypatch, ticking):
    timed = fold_path.FoldPath.scores

    def slow_first(self, C, clock):
        [(number, _)] = self.folds
        return timed(self, C if number == 0 else 0, clock)

    monkeypatch.setattr(fold_path.FoldPath, "scores", slow_first)
    assert not np.isnan(cross_validate(SVM(X, y), [50], time_limit=100, n_jobs=1).scores).any()


def test_a_path_shares_one_time_limit(monkeypatch):
    clocks, best_answer = [], path.best_answer

    def spy(*arguments, clock, **options):
        clocks.append(clock)
        return best_answer(*arguments, clock=clock, **options)

    monkeypatch.setattr(path, "best_answer", spy)
    monkeypatch.setattr(Clock, "expired", property(lambda self: len(clocks) > 1))
    with pytest.warns(AccuracyWarning, match="At C=100: The time limit ran out"):
        first, _ = solve_path(SVM(*blobs(400, distance=1)), [1, 100], time_limit=99)
    assert verify(first)
    assert clocks[0] is clocks[1]
    assert clocks[0].remaining < 99
