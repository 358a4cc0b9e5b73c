"""`Solution.support` lists the rows that `verify` does."""

import cvxpy as cp
import numpy as np
import pytest
from cases.problems import blobs
from cases.relatives import RELATIVES, relative
from numpy.testing import assert_array_equal

from svmopt import SVM, Solution, build_primal, solve, verify


def test_a_row_on_the_margin_with_no_alpha_is_left_out():
    svm = SVM([[0, 0], [2, 0], [2, 1], [5, 5]], [-1, 1, 1, 1])
    assert Solution(svm, w=[1, 0], b=-1).support.tolist() == [0, 1]


def test_the_traces_that_a_backend_leaves_are_no_support_vectors():
    svm = SVM(*blobs(30))
    found = solve(svm, "clarabel")
    assert_array_equal(found.support, np.flatnonzero(solve(svm).alpha))
    assert len(found.support) < np.count_nonzero(found.alpha)


@pytest.mark.parametrize("name", RELATIVES)
def test_a_right_and_a_wrong_answer_agree_with_their_reports(name):
    found = solve(relative(name))
    for answer in (found, Solution(found.svm, alpha=found.alpha, w=0.8 * found.w)):
        assert_array_equal(answer.support, verify(answer).support)


def test_an_edited_answer_agrees_with_its_report():
    primal = build_primal(*blobs(20))
    for constraint in (primal.w[0] <= 0.1, cp.norm(primal.w) <= 0.5):
        found = solve(primal.subject_to(constraint))
        assert found.support.size
        assert_array_equal(found.support, verify(found).support)
