"""Merged rows, natural units and warm starts."""

import math

import numpy as np
import pytest
from cases.problems import blobs, cancer
from cases.statements import SHAPES

from svmopt import RBF, SVM, Solution, solve, verify


@pytest.mark.parametrize("kernel", [None, RBF(0.03)])
@pytest.mark.parametrize(
    "other", [{}, {"C": 0}, {"C": 1e-3}, {"C": 3}, {"C": math.inf}, {"p": 2}, {"kernel": RBF(1)}]
)
def test_any_start_leads_to_the_same_answer(kernel, other):
    svm = SVM(*cancer(), kernel=kernel)
    warm = solve(svm, start=solve(svm.replace(**other)))
    assert warm.alpha == pytest.approx(solve(svm).alpha, abs=1e-7)


@pytest.mark.parametrize("size", [1, 1e30, -1e200])
def test_a_start_far_from_the_optimum_does_no_harm(size):
    svm = SVM(*cancer())
    start = Solution(svm, alpha=np.full(569, abs(size) ** 0.5), b=size, w=np.full(30, size**0 / 7))
    assert solve(svm, "native", start=start).objective == pytest.approx(26.5254552)


def test_a_start_beyond_its_costs_near_p_1():
    svm = SVM(*blobs(400), p=1.001, kernel=RBF(0.1))
    other = svm.replace(sample_weight=np.where(svm.y > 0, 1, 0.3))
    assert verify(solve(other, "native", start=solve(svm)))


def test_duplicates_of_a_row_share_its_alpha():
    X, y = blobs()
    once = solve(SVM(X, y, sample_weight=np.full(60, 3)))
    thrice = solve(SVM(np.tile(X, (3, 1)), np.tile(y, 3)))
    assert thrice.alpha == pytest.approx(np.tile(once.alpha, 3) / 3, abs=1e-12)


@pytest.mark.parametrize("kernel", [None, RBF(0.5)], ids=str)
@pytest.mark.parametrize("unit", [1e-12, 1e9])
@pytest.mark.parametrize("p", [1, 1.5])
def test_the_unit_of_the_thresholds_does_not_matter(kernel, unit, p):
    plain, _ = SHAPES["regression"][0](*blobs(), kernel, p=p)
    scaled = plain._copy(h=unit * plain.h, C=plain.C * unit ** (2 - p))
    objective = solve(scaled, "native", tol=1e-10).objective
    assert objective == pytest.approx(unit**2 * solve(plain, "native").objective, rel=1e-9)


@pytest.mark.parametrize("kernel", [None, RBF(0.5)], ids=str)
def test_duplicates_may_be_hard_soft_or_weightless(kernel):
    X, y = blobs(30)
    once, _ = SHAPES["some hard"][0](X, y, kernel)
    rows = np.r_[np.arange(30), 0, 0, 1, 5]
    many, _ = SHAPES["some hard"][0](X[rows], y[rows], kernel)
    many = many._copy(weights=np.r_[once.weights, math.inf, 1, 0, 0])
    assert solve(many, "native").objective == pytest.approx(solve(once, "native").objective)
