"""The native solver, against planted optima, the cvxpy builders and LIBSVM."""

import math
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
from cases import hard, reported
from cases.problems import blobs, cancer, hard_cases, hard_svm, reported_svm, wide_sparse
from cases.statements import SHAPES, shaped
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.svm import SVC

from svmopt import (
    RBF,
    SVM,
    AccuracyWarning,
    NotSeparableError,
    Polynomial,
    Precomputed,
    build_dual,
    solve,
    verify,
)
from svmopt.problems.form import Constraints
from svmopt.solvers import infeasibility, native

SEEDS = (0, 1, 2)


def assert_is_witness(svm, error):
    """Assert that the error's witness weights give both classes of `svm` the same mean."""
    v = error.witness
    X = sparse.csr_array(svm.X)
    assert v.min() >= 0
    assert [v[svm.y > 0].sum(), v[svm.y < 0].sum()] == pytest.approx([1, 1], abs=1e-12)
    assert abs((v * svm.y) @ X).max() <= 1e-12 * abs(X).max()


@pytest.mark.parametrize("seed", SEEDS)
def test_planted_optima_are_found_with_their_w(seed):
    for name, case in hard_cases(seed).items():
        solution = solve(hard_svm(case), "native", tol=1e-8)
        assert solution.objective == pytest.approx(float(case.optimum), rel=1e-8, abs=0), name
        assert np.linalg.norm(solution.w - case.w) <= 1e-6 * (np.linalg.norm(case.w) or 1), name
        assert not solution.alpha[np.array(case.kind) == "interior"].any(), name


@pytest.mark.filterwarnings("ignore::svmopt.AccuracyWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_nine_digits_can_be_asked_for(seed):
    errors = [
        abs(solve(hard_svm(case), "native", tol=1e-9).objective / float(case.optimum) - 1)
        for case in hard_cases(seed).values()
    ]
    assert sum(error <= 1e-9 for error in errors) >= 62


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_overlapping_classes_are_named_with_a_witness(seed, convert):
    for case in hard.nonseparable(seed):
        svm = SVM(convert(case.X), case.y, C=math.inf)
        with pytest.raises(NotSeparableError) as caught:
            solve(svm, "native")
        assert_is_witness(svm, caught.value)


def test_a_witness_is_found_without_dense_algebra(monkeypatch):
    monkeypatch.setattr(infeasibility, "_DENSE_WORK", 0)
    X, y = wide_sparse(n=600, d=100, noise=3)
    keep = np.diff(X.indptr) > 0  # empty rows would be twins, which is too easy
    svm = SVM(X[keep], y[keep], C=math.inf)
    with pytest.raises(NotSeparableError) as caught:
        solve(svm, "native")
    assert_is_witness(svm, caught.value)


@pytest.mark.parametrize("kernel", [Polynomial(2), Precomputed()])
def test_overlap_in_feature_space_is_named(kernel):
    X, y = blobs(200, 2)
    with pytest.raises(NotSeparableError):
        solve(
            SVM(X @ X.T if kernel == Precomputed() else X, y, C=math.inf, kernel=kernel), "native"
        )


def test_under_rbf_only_duplicates_are_inseparable():
    X = [[0.0], [1e-3], [1.0]]
    y = [1, -1, 1]
    assert verify(solve(SVM(X, y, C=math.inf, kernel=RBF(1)), "native"))
    with pytest.raises(NotSeparableError) as caught:
        solve(SVM([*X, [1.0]], [*y, -1], C=math.inf, kernel=RBF(1)), "native")
    assert caught.value.witness.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("name", [name for name, f in reported.CASES.items() if "obj" in f.right])
def test_reported_faults_get_their_answers(name):
    right = reported.CASES[name].right
    solution = solve(reported_svm(reported.CASES[name]()), "native")
    assert solution.objective == pytest.approx(right["obj"], rel=1e-9, abs=0)
    for part in right.keys() & {"w", "b", "alpha"}:
        assert getattr(solution, part) == pytest.approx(right[part], rel=1e-8, abs=1e-8)
    if "b_interval" in right:
        assert solution.b == pytest.approx(np.mean(right["b_interval"]))


@pytest.mark.parametrize(
    ("standardised", "kernel", "optimum"),
    [(False, None, 2.92126e8), (True, Polynomial(10), 3.07264e-7)],
)
def test_ill_conditioned_hard_margins(standardised, kernel, optimum):
    solution = solve(SVM(*cancer(standardised), C=math.inf, kernel=kernel), "native")
    assert solution.objective == pytest.approx(optimum, rel=1e-5, abs=0)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(4, 40),
    d=st.sampled_from([1, 3, 50]),
    C=st.sampled_from([1e-3, 0.3, 1, 50]),
    p=st.sampled_from([1, 1, 1.1, 1.5, 2, 3, math.pi]),
    kernel=st.sampled_from([None, None, RBF(0.2), Polynomial(2, 0.1)]),
    is_sparse=st.booleans(),
    is_weighted=st.booleans(),
    has_copies=st.booleans(),
)
def test_agrees_with_the_cvxpy_dual(seed, n, d, C, p, kernel, is_sparse, is_weighted, has_copies):
    rng = np.random.default_rng(seed)
    X, y = blobs(n, d, seed)
    X = X[rng.integers(n // 2, size=n)] if has_copies else X
    X = sparse.csr_array(X * (rng.random(X.shape) < 0.2)) if is_sparse else X
    weights = np.r_[1, 2, rng.integers(0, 4, n - 2)] if is_weighted else None
    svm = SVM(X, y, C=C, p=p, kernel=kernel, sample_weight=weights)
    solution = solve(svm, "native", tol=1e-9)
    reference = solve(svm, "clarabel", form="dual")
    assert solution.objective == pytest.approx(reference.objective, rel=1.1e-6)
    assert verify(solution, reference, tol=2e-6)


@pytest.mark.parametrize("kernel", [None, RBF(0.05)])
def test_agrees_with_libsvm_row_by_row(kernel):
    X, y = blobs(1500, 8)
    model = SVC(kernel="rbf" if kernel else "linear", gamma=0.05, tol=1e-8).fit(X, y)
    solution = solve(SVM(X, y, kernel=kernel), "native", tol=1e-12)
    assert np.flatnonzero(solution.alpha).tolist() == sorted(model.support_)
    assert solution.decision_function(X) == pytest.approx(model.decision_function(X), abs=1e-4)


@pytest.mark.parametrize("kernel", [None, RBF(0.1)])
def test_a_time_limit_returns_the_best_so_far(kernel):
    with pytest.warns(AccuracyWarning, match="time limit.*gap"):
        solution = solve(SVM(*blobs(3000, 10), kernel=kernel), time_limit=1e-9)
    assert math.isfinite(solution.objective)


@pytest.mark.parametrize("kernel", [None, RBF(0.1)])
def test_answers_repeat_to_the_bit_on_any_number_of_threads(monkeypatch, kernel):
    svm = SVM(*blobs(2000 if kernel else 50_000, 50), kernel=kernel)
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(solve, [svm, svm]))
    monkeypatch.setattr("svmopt._core.threads._ASKED", "1")
    alone = solve(svm)
    assert all(np.array_equal(a.alpha, alone.alpha) and a.b == alone.b for a in answers)


def test_clarabel_takes_over_when_the_native_solver_misses(monkeypatch):
    genuine = native.proposals

    def only_finishes(form, start, settings):
        return genuine(form, start, settings) if start else iter([native.zero_point(form)])

    monkeypatch.setattr(native, "proposals", only_finishes)
    solution = solve(SVM(*cancer()))
    assert solution.solver == "clarabel"
    assert np.count_nonzero(solution.alpha) == 40  # the exact finish leaves true zeros
    with pytest.warns(AccuracyWarning):
        solve(SVM(*cancer()), native.NATIVE)


def test_a_backend_answer_is_finished_only_when_no_solver_is_named():
    svm = SVM(*cancer())
    assert np.count_nonzero(solve(svm, form="dual").alpha) == 40
    assert np.count_nonzero(solve(svm, "clarabel", form="dual").alpha) > 40
    assert verify(solve(svm, form="dual"), tol=1e-12)
    assert build_dual(svm).solve() == pytest.approx(solve(svm).objective)


@pytest.mark.parametrize("kernel", [None, RBF(0.5), Polynomial(2)], ids=str)
@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize(("n", "d"), [(40, 3), (24, 60), (150, 2)])
def test_every_shape_agrees_with_its_textbook_model(name, kernel, n, d):
    statement, optimum = shaped(name, kernel, n, d)
    solution = solve(statement, "native", tol=1e-8)
    assert solution.objective == pytest.approx(optimum, rel=1e-6, abs=1e-9)
    again = solve(statement, "native", tol=1e-8, start=solution)
    assert again.objective == pytest.approx(optimum, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("kernel", [None, RBF(0.5)], ids=str)
def test_every_shape_at_a_size_that_needs_shrinking_and_many_working_sets(name, kernel):
    make, options = SHAPES[name]
    statement, _ = make(*blobs(2000, 4, distance=2.5), kernel, **options)
    assert verify(solve(statement, "native"))


class Constrained(SVM):
    def __init__(self, X, y, added, **options):
        super().__init__(X, y, **options)
        self._fill(form=self.form.constrained(added))


@pytest.mark.parametrize(("C", "p"), [(1e-4, 1), (1, 1), (1, 1.5), (100, 2), (math.inf, 1)])
@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_added_constraints_of_any_size_are_rows_like_the_others(C, p, size, convert):
    X, y = blobs(80, 4, distance=12 if math.inf == C else 1.5)
    G = np.array([[-1.0, 0, 0, 0], [0, 1, -1, 0], [0, -1, 1, 0], [0, 0, 0, 0], [0, 0, 0, 1]])
    g = np.array([0, 0.5, -0.5, 1, 0])
    h = np.array([0.05, 0.1, -0.1, 0.3, -1e9])
    w = cp.Variable(4)
    b = cp.Variable()
    t = cp.multiply(y, X @ w + b)
    rows = [(G @ w + g * b)[:4] >= h[:4]]
    loss, rows = (0, [*rows, t >= 1]) if math.inf == C else (C * cp.sum(cp.pos(1 - t) ** p), rows)
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), rows).solve(cp.CLARABEL)

    added = Constraints(sparse.csr_array(size * G), size * g[:, None], size * h)
    solution = solve(Constrained(convert(X), y, added, C=C, p=p), "native", tol=1e-9)
    assert solution.objective == pytest.approx(optimum, rel=1e-6)
    assert solution.w == pytest.approx(w.value, abs=1e-4)


@pytest.mark.parametrize("C", [1e-20, 1e-15, 1e-9])
@pytest.mark.parametrize("p", [1, 1.5, 2])
@pytest.mark.parametrize("kernel", [None, RBF(0.25)], ids=str)
@pytest.mark.parametrize("negatives", [1, 6])
def test_w_is_right_where_the_constant_loss_hides_it(C, p, kernel, negatives):
    X, y = blobs(120, 4)
    rows = (y > 0) | (np.arange(120) % negatives == 0)
    assert verify(solve(SVM(X[rows], y[rows], C=C, p=p, kernel=kernel), "native"))


@pytest.mark.parametrize("C", [1e-20, 1e-9])
def test_the_margin_is_placed_among_scores_that_b_cannot_tell_apart(C):
    solution = solve(SVM([[3], [2], [1]], [1, -1, -1], C=C), "native")
    assert solution.alpha / C == pytest.approx([1, 1, 0], abs=1e-9)
