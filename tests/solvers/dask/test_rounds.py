"""Dask data has the optimum that the same rows have in memory, however few of them are held."""

import math
import pickle

import numpy as np
import pytest
from cases import hard
from cases.chunked import holding, in_chunks, one_thread, overlapping  # noqa: F401
from cases.problems import hard_cases
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.svm import SVC

from svmopt import (
    SVM,
    SVR,
    AccuracyWarning,
    ElasticNet,
    NotSeparableError,
    Solution,
    certify,
    solve,
    solve_path,
    verify,
)
from svmopt.solvers.clock import Clock
from svmopt.solving import best_answer

X, y = overlapping()
WEIGHTS = np.random.default_rng(1).choice([0, 0.5, 1, 3], len(y))
TARGETS = X @ [1, -2, 0, 0.5] + np.random.default_rng(2).normal(size=len(y))
# Room for every row, for those near the margin, and for so few that Newton's method must go on.
ROOMS = 10_000, 1200, 60


def assert_same(kind, X, y, rows, chunks=5, **options):
    """Assert that solving in chunks, with room for `rows` rows, gives the in-memory optimum."""
    svm = kind(in_chunks(X, chunks), y, **options)
    known = solve(kind(X, y, **options), tol=1e-9)
    found = solve(svm, options=holding(svm, rows))
    assert found.objective == pytest.approx(known.objective, rel=1e-9)
    # The check in memory shares no pass with the solver.
    assert verify(Solution(known.svm, alpha=found.alpha, b=found.b, w=found.w))
    assert verify(found)
    return found, known


@pytest.mark.parametrize("rows", ROOMS)
@pytest.mark.parametrize("p", [1, 1.1, 1.5, 2, 3])
def test_any_exponent_with_weights(p, rows):
    found, known = assert_same(SVM, X, y, rows, p=p, sample_weight=WEIGHTS)
    assert found.w == pytest.approx(known.w, abs=1e-4)


@pytest.mark.parametrize("rows", ROOMS)
@pytest.mark.parametrize(
    "options",
    [{}, {"p": 2}, {"epsilon": 0}, {"nu": 0.3}, {"intercept": False}, {"sample_weight": WEIGHTS}],
    ids=["plain", "squared", "no tube", "nu", "no intercept", "weights"],
)
def test_regression(options, rows):
    assert_same(SVR, X, TARGETS, rows, **options)


@pytest.mark.parametrize("rows", ROOMS)
@pytest.mark.parametrize(
    "options",
    [
        {"intercept": False},
        {"penalty": ElasticNet(30, 1)},
        {"penalty": ElasticNet(30, 0)},
        {"C": 1e-9},
        {"C": 1e5},
        {"C": 0},
    ],
    ids=str,
)
def test_relatives_and_extreme_costs(options, rows):
    assert_same(SVM, X, y, rows, **options)


@pytest.mark.parametrize("rows", ROOMS)
def test_sparse_chunks(rows):
    assert_same(SVM, sparse.csr_matrix(X * (abs(X) > 1)), y, rows)


@pytest.mark.parametrize("rows", ROOMS)
def test_rows_sorted_by_label_and_far_from_the_origin(rows):
    order = np.argsort(y)
    assert_same(SVM, X[order] + [0, 2.0**14, 0, 0], y[order], rows, chunks=12)


@pytest.mark.parametrize("rows", ROOMS)
def test_a_constant_optimum_is_exact(rows):
    rare = np.random.default_rng(3).random(len(y)) < 0.1
    found, _ = assert_same(SVM, X, rare, rows)
    assert found.is_constant
    assert found.objective == 2 * rare.sum()


def test_libsvm_agrees():
    svm = SVM(in_chunks(X), y)
    theirs = SVC(kernel="linear", tol=1e-8).fit(X, y)
    assert solve(svm, options=holding(svm, 1200)).w == pytest.approx(theirs.coef_[0], abs=1e-5)


@pytest.mark.parametrize("rows", [*ROOMS, 24])
def test_a_hard_margin_is_found_or_refuted(rows):
    score = X @ [1, 1, -1, 0.5]
    apart = abs(score) > 0.01
    Z = X[apart]
    labels = np.sign(score[apart])
    assert_same(SVM, Z, labels, rows, C=math.inf)
    labels[np.argsort(abs(score[apart]))[1000]] *= -1
    svm = SVM(in_chunks(Z), labels, C=math.inf)
    with pytest.raises(NotSeparableError) as caught:
        solve(svm, options=holding(svm, rows))
    v = caught.value.witness
    assert [v[labels > 0].sum(), v[labels < 0].sum(), v.min()] == pytest.approx([1, 1, 0])
    assert abs((v * labels) @ Z).max() < 1e-12


@pytest.mark.parametrize("name", list(hard_cases())[::3])
def test_planted_optima(name):
    case = hard_cases()[name]
    svm = SVM(in_chunks(case.X, 2), case.y, C=case.C, p=case.p, sample_weight=case.sample_weight)
    found = solve(svm, options=holding(svm, 4 * (case.X.shape[1] + 2)))
    assert found.objective == pytest.approx(float(case.optimum), rel=1e-6)
    certificate = certify(found)
    assert certificate.lower <= case.optimum <= certificate.upper


@pytest.mark.parametrize("case", hard.nonseparable(), ids=lambda case: case.name)
def test_planted_overlaps(case):
    with pytest.raises(NotSeparableError):
        solve(SVM(in_chunks(case.X, 2), case.y, C=math.inf))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(1, 9), st.integers(30, 500), st.sampled_from([1, 1.5, 2]))
def test_neither_chunks_nor_budget_change_the_optimum(seed, chunks, rows, p):
    Z, labels = overlapping(400, 3, seed, distance=seed % 5)
    assert_same(SVM, Z.round(seed % 3), labels, rows, chunks, p=p, C=10.0 ** (seed % 4 - 2))


def test_passes_are_few():
    svm = SVM(in_chunks(overlapping(40_000)[0]), overlapping(40_000)[1])
    assert svm.X.passes == 1
    found = solve(svm)
    solved = svm.X.passes
    assert 4 < solved <= 8
    assert verify(found).relative_gap < 1e-12
    assert svm.X.passes == solved + 1
    certify(found)
    assert svm.X.passes <= solved + 3


def test_no_more_rows_are_held_than_the_budget_allows(monkeypatch):
    from svmopt.solvers import native

    sizes = []
    solve_small = native.best_point
    monkeypatch.setattr(
        native,
        "best_point",
        lambda form, *rest: sizes.append(len(form)) or solve_small(form, *rest),
    )
    svm = SVM(in_chunks(X), y)
    solve(svm, options=holding(svm, 200))
    assert 100 <= max(sizes) <= 200 + 4  # and a mean for each group


def test_the_checks_say_what_they_do_in_memory():
    known = solve(SVM(X, y, sample_weight=WEIGHTS))
    parts = {"alpha": known.alpha, "w": known.w}
    svm = SVM(in_chunks(X), y, sample_weight=in_chunks(WEIGHTS[:, None])[:, 0])
    assert not verify(Solution(svm, b=known.b + 0.01, **parts))
    found = Solution(svm, b=known.b, **parts)
    assert verify(found, known)
    for check, names in (verify, "support outliers"), (certify, "on_margin outliers not_support"):
        ours = check(found)
        theirs = check(known)
        for name in names.split():
            assert getattr(ours, name).tolist() == getattr(theirs, name).tolist()
    assert ours.lower <= known.objective <= ours.upper < ours.lower * (1 + 1e-9)
    assert ours.on_margin.size == 5
    with pytest.raises(ValueError, match="they differ in X"):
        verify(found, solve(SVM(X + 1, y, sample_weight=WEIGHTS)))


def test_a_partial_answer_is_completed():
    known = solve(SVM(X, y))
    svm = SVM(in_chunks(X), y)
    assert verify(Solution(svm, w=known.w, b=known.b))
    assert verify(Solution(svm, alpha=known.alpha))


def test_a_path_starts_each_solve_from_the_last():
    Z, labels = overlapping(20_000)
    Cs = [10, 0.01, 0.1, 1]
    svm = SVM(in_chunks(Z), labels)
    ours = solve_path(svm, Cs)
    theirs = solve_path(SVM(Z, labels), Cs)
    assert [s.objective for s in ours] == pytest.approx([s.objective for s in theirs], rel=1e-9)
    assert svm.X.passes <= 6 * len(Cs)


@pytest.mark.parametrize("p", [1, 2])
def test_a_time_limit_gives_a_checked_answer_and_a_warning(p):
    svm = SVM(in_chunks(X), y, p=p)
    with pytest.warns(AccuracyWarning, match="time limit ran out"):
        found = solve(svm, time_limit=1e-9, options=holding(svm, 60))
    assert svm.X.passes <= 9
    assert solve(SVM(X, y, p=p)).objective < found.objective < math.inf


def test_progress_shows_the_pass_and_the_gap():
    svm = SVM(in_chunks(X), y)
    seen = []
    clock = Clock(math.inf, 1e-6, lambda _, text: seen.append(text))
    best_answer(svm, clock=clock, options=holding(svm, 300))
    assert {"pass 2", "pass 3"} <= set(seen)
    assert any(text.startswith("pass") and ", gap " in text for text in seen)


def test_too_small_a_budget_is_refused_with_one_that_will_do():
    svm = SVM(in_chunks(X), y)
    with pytest.raises(ValueError, match=r"at least 24 rows must be held.*cache_size of 1 MiB"):
        solve(svm, options=holding(svm, 23))
    assert svm.X.passes == 1
    wide = SVM(in_chunks(sparse.eye(50_000, 4001, format="csr")), np.arange(50_000) % 2)
    with pytest.raises(ValueError, match=r"beyond 4,000 all rows must be held.* of 13 MiB"):
        solve(wide, options={"cache_size": 12})
    assert verify(solve(wide, options={"cache_size": 13}))


def test_a_pickle_keeps_the_way_to_the_data():
    found = solve(SVM(in_chunks(X), y))
    assert verify(pickle.loads(pickle.dumps(found)))
