"""Half an answer is completed as well as it can be, so that `verify` judges the given half."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from cases.problems import blobs, cancer, exact_solution, hard_cases, wide_sparse
from cases.relatives import CASES, RELATIVES, relative, textbook
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, load_wine
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from svmopt import RBF, SVM, SVR, ElasticNet, NuSVM, Polynomial, Solution, solve, verify
from svmopt.solvers import multipliers, proximal

THREE = SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1])


def spoiled(values, by=0.1):
    """Return the values with an error of relative size `by`, which a check should reject."""
    return values * (1 + by * np.random.default_rng(0).normal(size=len(values)))


def dataset(name):
    """Return X and two-class labels y for the small data set of this name."""
    if name == "cancer":
        return cancer()[0][::3], cancer()[1][::3]
    if name == "blobs":
        return blobs(120, 5)
    X, y = (load_wine if name == "wine" else load_digits)(return_X_y=True)
    return (scale(X), y == 1) if name == "wine" else (X[:200] / 16, y[:200] % 2)


@pytest.mark.parametrize("name", ["cancer", "blobs", "wine", "digits"])
@pytest.mark.parametrize("C", [0.01, 1, 10])
@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        (None, {"kernel": "linear"}),
        (RBF(0.05), {"gamma": 0.05}),
        (Polynomial(2, 0.1, 1), {"kernel": "poly", "degree": 2, "gamma": 0.1, "coef0": 1}),
    ],
    ids=["linear", "rbf", "poly"],
)
def test_either_half_of_an_accurate_svc_passes_and_a_spoiled_one_fails(name, C, kernel, options):
    X, y = dataset(name)
    model = SVC(C=C, tol=1e-8, **options).fit(X, y)
    svm = SVM(X, y, C=C, kernel=kernel)
    alpha = np.zeros(len(y))
    alpha[model.support_] = abs(model.dual_coef_[0])
    assert verify(Solution(svm, alpha=alpha), tol=1e-4)
    assert not verify(Solution(svm, alpha=0.9 * alpha), tol=1e-4)
    if kernel is None:
        w = model.coef_
        b = model.intercept_
        assert verify(Solution(svm, w=w, b=b), tol=1e-4)
        assert verify(Solution(svm, w=w), tol=1e-4)
        assert not verify(Solution(svm, w=spoiled(w[0]), b=b), tol=1e-4)
        assert not verify(Solution(svm, w=w, b=b + 0.2), tol=1e-4)


@pytest.mark.parametrize("name", hard_cases())
def test_either_half_of_a_planted_optimum_gives_the_other(name):
    case = hard_cases()[name]
    exact = exact_solution(case)
    assert verify(Solution(exact.svm, w=case.w, b=exact.b), tol=1e-9)
    assert Solution(exact.svm, w=case.w).b == pytest.approx(exact.b, rel=1e-9, abs=1e-9)
    assert verify(Solution(exact.svm, alpha=case.alpha), tol=1e-9)


@pytest.mark.parametrize(("name", "kernel"), CASES, ids=str)
def test_the_alpha_of_a_relative_gives_its_intercepts(name, kernel):
    found = solve(relative(name, kernel), tol=1e-10)
    half = Solution(found.svm, alpha=found.alpha, w=None if found.form.penalty.l2 else found.w)
    assert verify(half)
    assert half.objective == pytest.approx(textbook(name, kernel)[0], rel=1e-6)


@pytest.mark.parametrize("name", RELATIVES)
def test_the_gap_of_a_given_w_is_its_excess_over_the_optimum(name):
    found = solve(relative(name), tol=1e-10)
    optimum = textbook(name, None)[0]
    assert verify(Solution(found.svm, w=found.w, b=found.b), tol=1e-8)
    for w in (spoiled(found.w), -found.w, 1e6 * found.w):
        wrong = Solution(found.svm, w=w, b=found.b)
        report = verify(wrong)
        assert not report
        assert report.gap == pytest.approx(wrong.objective - optimum, rel=1e-4)


@pytest.mark.parametrize("error", [1e-8, 1e-5, 1e-2])
@pytest.mark.parametrize("p", [1, 1.2, 3])
def test_a_nearly_optimal_w_passes_at_the_tolerance_that_it_deserves(error, p):
    X, y = blobs(90, 3)
    found = solve(SVM(np.round(X), y, p=p), tol=1e-13)  # full of ties and repeated rows
    near = Solution(found.svm, w=spoiled(found.w, error), b=found.b + error)
    excess = 1 - found.objective / near.objective
    assert verify(near).relative_gap == pytest.approx(excess, rel=1e-3, abs=1e-13)


@pytest.mark.parametrize("penalty", [None, ElasticNet(0.05), ElasticNet(0.05, 0)], ids=str)
def test_wide_sparse_data(penalty):
    found = solve(SVM(*wide_sparse(60, 400), C=5, penalty=penalty), tol=1e-10)
    assert verify(Solution(found.svm, w=sparse.csr_matrix(found.w), b=found.b), tol=1e-8)
    assert not verify(Solution(found.svm, w=spoiled(found.w), b=found.b))


@pytest.mark.parametrize(
    ("shape", "steps"),
    [((100, 1000), 10), pytest.param((900, 3000), proximal._MOST_STEPS, marks=pytest.mark.slow)],
)
def test_long_steps_find_alpha_where_newtons_method_runs_out_of_steps(shape, steps, monkeypatch):
    monkeypatch.setattr(proximal, "_MOST_STEPS", steps)
    found = solve(SVM(*wide_sparse(*shape), C=5, penalty=ElasticNet(0.05, 0)), tol=1e-10)
    near = Solution(found.svm, w=spoiled(found.w, 1e-7), b=found.b)
    excess = 1 - found.objective / near.objective
    assert verify(near).relative_gap == pytest.approx(excess, rel=0.05)
    monkeypatch.setattr(multipliers, "_LEAPS", ())
    assert verify(Solution(found.svm, w=near.w, b=near.b)).relative_gap > 100 * excess


@pytest.mark.parametrize(("small", "largest"), [(99, 99), (0, 20), (0, 0)])
def test_each_way_to_a_newton_step_solves_its_equations(small, largest, monkeypatch):
    for name, value in {"_SMALL": small, "_LARGEST": largest, "_CG_TOLERANCE": 1e-13}.items():
        monkeypatch.setattr(proximal, name, value)
    rng = np.random.default_rng(0)
    form = NuSVM(*blobs(20, 30)).form
    weights = rng.random(20).round() * 3
    ridge = np.r_[1 + rng.random(30), 0, 0]
    g = rng.random(32)
    A = np.c_[form.y[:, None] * form.samples.X, form.e]
    step = proximal.newton_step(form, weights, ridge, g)
    assert_allclose(ridge * step + A.T @ (weights * (A @ step)), g, atol=1e-9)


@pytest.mark.parametrize(
    ("svm", "w", "b"),
    [
        (SVM([[1], [3]], [-1, 1], C=0.1), 0.2, -0.4),  # any b from -1.2 to 0.4
        (SVM([[1], [3]], [-1, 1], p=2), 5, -10),  # no loss from -14 to -6
        (SVM([[1], [3]], [-1, 1], p=2, sample_weight=[1, 3]), 0, 0.5),
        (SVM([[1], [3]], [-1, 1], p=2000), 0, 0),
        (SVM([[1], [3], [9]], [-1, 1, -1], C=math.inf, sample_weight=[1, 1, 0]), 0.5, -1),
        (SVM([[1], [3]], [-1, 1], C=0), 0, 0),
        (SVM([[1], [3]], [-1, 1], intercept=False), 1, 0),
        (SVR([[0], [1], [2]], [7, 8, 9], epsilon=0.5), 1, 7),
    ],
)
def test_b_is_the_middle_of_the_best(svm, w, b):
    assert Solution(svm, w=[w]).b == pytest.approx(b, abs=1e-12)


def test_a_w_that_the_constant_loss_hides_is_still_judged():
    found = solve(SVM(*dataset("cancer"), C=1e-10))
    assert verify(Solution(found.svm, w=found.w, b=found.b))
    assert "w_gap" in verify(Solution(found.svm, w=-found.w)).failed


@pytest.mark.parametrize("C", [1, math.inf])
@pytest.mark.parametrize("size", [0, 1, 1e150, 1e308])
@pytest.mark.parametrize("b", [None, 1e300])
def test_a_w_far_from_optimal_fails(C, size, b):
    assert not verify(Solution(SVM(*blobs(12), C=C), w=np.full(3, size), b=b))


def test_what_is_given_is_kept_in_any_container():
    half = Fraction(1, 2)
    quarter = Fraction(1, 4)
    assert Solution(THREE, alpha=[quarter, 0, quarter]).b == -2
    assert_array_equal(Solution(THREE, alpha=[9, -1, 0]).alpha, [9, -1, 0])
    for w in ([half, half], [[0.5, 0.5]], sparse.csr_matrix([0.5, 0.5])):
        solution = Solution(THREE, w=w, b=[Fraction(-2)])
        assert (solution.w.tolist(), solution.b) == ([0.5, 0.5], -2)
        assert_allclose(solution.alpha, [0.25, 0, 0.25], atol=1e-12)


@pytest.mark.parametrize("w", [pd.Series({"v": 2, "u": 1}), {"v": 2, "u": 1}, pd.Series([1, 2])])
def test_weights_that_have_the_columns_names_are_matched_by_them(w):
    svm = SVM(pd.DataFrame(THREE.X, columns=["u", "v"]), THREE.y)
    assert Solution(svm, w=w).w.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("svm", "parts", "error", "message"),
    [
        (THREE, {}, TypeError, r"needs alpha or w\. .*solve\(svm\)"),
        (THREE, {"b": 1}, TypeError, "needs alpha or w"),
        (THREE.replace(kernel=RBF(1)), {"b": 1}, TypeError, r"needs alpha\."),
        (THREE.replace(kernel=RBF(1)), {"w": [1, 1], "b": 1}, ValueError, "Give alpha instead"),
        (THREE.replace(penalty=ElasticNet(1, 0)), {"alpha": [0] * 3}, ValueError, "Give w too"),
    ],
)
def test_an_answer_with_too_few_parts_is_refused(svm, parts, error, message):
    with pytest.raises(error, match=message):
        Solution(svm, **parts)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_dual_coef_is_recognised(layout):
    X, y = blobs(20)
    few, all_rows = (SVC(C=C, kernel="linear").fit(layout(X), y) for C in (1, 1e-3))
    with pytest.raises(ValueError, match=r"but X has 20 rows.*dual_coef_.*support_"):
        Solution(SVM(X, y), alpha=few.dual_coef_)
    assert "dual_coef_" in repr(verify(Solution(SVM(X, y, C=1e-3), alpha=all_rows.dual_coef_)))
