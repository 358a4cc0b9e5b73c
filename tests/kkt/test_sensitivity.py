"""A pass is about the classifier: where the loss is nearly constant, w is judged all the same."""

import math

import numpy as np
import pytest
from cases.problems import blobs, cancer
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from svmopt import RBF, SVM, Polynomial, Solution, solve, verify
from svmopt.kkt.sensitivity import small_norm_bound


@pytest.mark.parametrize(("x", "C"), [(1, 1e-9), (1e-5, 1), (1, 1e-100)])
def test_a_negated_w_fails_on_its_own_condition(x, C):
    svm = SVM([[x], [-x]], [1, -1], C=C)
    assert verify(Solution(svm, alpha=[C, C], b=0, w=[2 * C * x]))
    report = verify(Solution(svm, alpha=[C, C], b=0, w=[-2 * C * x]))
    assert report.failed == ("w_gap",)
    assert report.w_gap == pytest.approx(2)  # |w - w*|² / 2 = 8 C² x², and U = 2 C x
    assert "relative to its norm bound" in repr(report)


@pytest.mark.parametrize("kernel", [None, Polynomial(1, coef0=0), RBF(0.1)], ids=str)
@pytest.mark.parametrize("C", [1e-9, 1e-13, 1e-30])
def test_alpha_on_the_wrong_row_fails_however_close_the_scores(kernel, C):
    svm = SVM([[3], [2], [1]], [1, -1, -1], C=C, kernel=kernel)
    K = svm.gram() * np.outer(svm.y, svm.y)

    def candidate(alpha, row):
        """Return alpha with the b that puts `row` on its margin."""
        return Solution(svm, alpha=alpha, b=-1 - K[row] @ (svm.y * alpha))

    assert verify(candidate([C, C, 0], 1))
    assert verify(candidate([C, 0, C], 2)).failed == ("w_gap",)


@pytest.mark.parametrize("standardised", [True, False])
@pytest.mark.parametrize("p", [1, 1.5, 2])
@pytest.mark.parametrize("C", [1e-12, 1e-8, 1e-4, 1, 1e3])
def test_on_real_data_the_optimum_passes_and_its_negative_does_not(standardised, p, C):
    found = solve(SVM(*cancer(standardised), C=C, p=p), "native")
    assert not verify(Solution(found.svm, alpha=found.alpha, b=found.b, w=-found.w))


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 2**32),
    C=st.sampled_from([1e-11, 1e-7, 1e-3, 1]),
    p=st.sampled_from([1, 2]),
    offset=st.sampled_from([0, 5, 1e3]),
    layout=st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_a_pass_bounds_the_error_in_w_by_the_size_it_can_have(seed, C, p, offset, layout):
    (X, y), rng = blobs(15, seed=seed), np.random.default_rng(seed)
    found = solve(SVM(layout(X + offset), y, C=C, p=p), "native")
    mean = found.alpha @ X / found.alpha.sum()
    U = found.alpha @ np.linalg.norm(X - mean, axis=1)
    move = rng.normal(size=3)
    move *= 1.01 * math.sqrt(2e-6) * U / np.linalg.norm(move)
    b = found.b - move @ (mean + offset)
    assert not verify(Solution(found.svm, alpha=found.alpha, w=found.w + move, b=b))


@pytest.mark.parametrize("b", [-1.0, np.nextafter(-1, -2), np.nextafter(-1, 0)])
def test_the_last_digit_of_b_hides_no_wrong_alpha(b):
    svm = SVM(1e-20 * np.array([[3], [0], [1]]), [1, -1, -1])
    assert verify(Solution(svm, alpha=[1, 0, 1], b=b))
    assert not verify(Solution(svm, alpha=[1, 0.5, 0.5], b=b))


def test_an_alpha_just_under_its_cost_is_no_error_in_w():
    C = 1e-9
    svm, alpha = SVM([[1], [-1]], [1, -1], C=C), C * (1 - 1e-8)
    assert verify(Solution(svm, alpha=[alpha, alpha], b=0))


@pytest.mark.parametrize("X", [[[2], [2], [2], [2]], [[0], [0], [1], [-1]]])
def test_support_vectors_that_are_one_point_raise_no_false_alarm(X):
    svm = SVM(X, [1, -1, -1, -1])
    assert verify(Solution(svm, alpha=[1, 1, 1e-12, 1e-12], b=-1, w=[1e-10]))


def test_ordinary_problems_do_not_show_it():
    report = verify(solve(SVM(*cancer())))
    assert report.w_gap == 0
    assert "w gap" not in repr(report)


@pytest.mark.parametrize("gamma", [1e-3, 1, 1e3])
@pytest.mark.parametrize("n", [2, 7, 60])
def test_no_shortcut_misses_a_small_bound_on_the_norm(n, gamma):
    X, y = np.random.default_rng(n).normal(size=(n, 3)), np.resize([1, -1], n)
    solution = solve(SVM(X, y, C=1e-4, kernel=RBF(gamma)))
    alpha, K = solution.alpha, RBF(gamma)(X, X)
    mean = alpha / alpha.sum()
    U = alpha @ np.sqrt(1 - 2 * K @ mean + mean @ K @ mean)
    assert small_norm_bound(solution.point, alpha, 1.001 * U * U).norm == pytest.approx(U)
    assert small_norm_bound(solution.point, alpha, 0.999 * U * U) is None
