"""A failed report says only what is true of the answer as it was given."""

import math
import re

import numpy as np
import pytest
from cases.homework import classroom, dual_by_hand

from svmopt import SVM, OneClassSVM, Solution, solve, verify

HARD = SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=math.inf)


def test_a_forgotten_balance_is_not_blamed_on_w_or_on_the_margins():
    svm = classroom()
    answer = Solution(svm, **dual_by_hand(svm, balanced=False))
    margins = svm.y * answer.decision_function(svm.X)
    assert np.allclose(answer.w, (answer.alpha * svm.y) @ svm.X)
    assert np.allclose(answer.alpha * np.maximum(margins - 1, 0), 0, atol=1e-6)
    assert np.allclose((svm.C - answer.alpha) * np.maximum(1 - margins, 0), 0, atol=1e-6)
    report = verify(answer)
    assert "FAILED once alpha is made feasible" in str(report)
    assert not re.findall("w is not sum|alpha does not fit", str(report))


def test_a_w_that_was_taken_from_alpha_is_not_said_to_differ_from_it():
    report = verify(Solution(HARD, alpha=[1 / 8, 0, 1 / 8]))
    assert "FAILED once (w, b) is scaled up" in str(report)
    assert "w is not sum" not in str(report)


def test_a_w_that_differs_from_a_feasible_alpha_is_said_to():
    assert "w is not sum" in str(verify(Solution(HARD, alpha=[0.25, 0, 0.25], w=[1, 1], b=-4)))


@pytest.mark.parametrize("C", [0.1, 1, math.inf])
@pytest.mark.parametrize("w", [[1, 1], [1, 0.2], [0.1, 0.3], [-1, 2]])
def test_an_alpha_that_was_not_given_is_not_blamed(C, w):
    report = verify(Solution(HARD.replace(C=C), w=w, b=-3))
    assert not report
    assert "alpha" not in str(report).lower()


def test_an_objective_cannot_fall_by_more_than_itself():
    svm = classroom()
    report = verify(Solution(svm, **dual_by_hand(svm, balanced=False)))
    assert report.gap > 2 * report.primal_objective
    assert f"fall by up to {report.primal_objective:.0f} (100%)" in str(report)


def test_a_negative_objective_can_fall_by_more_than_its_size():
    svm = OneClassSVM([[1.0], [2], [3], [9]], nu=0.5)
    answer = Solution(svm, w=[0.1], b=-0.1)
    fall = answer.objective - solve(svm).objective
    assert fall > 10 * abs(answer.objective)
    assert f"fall by up to {fall:.2g}." in str(verify(answer))


def test_a_row_whose_alpha_is_zero_is_no_support_vector_of_a_wrong_answer():
    svm = classroom()
    answer = Solution(svm, **dual_by_hand(svm, half=1))
    assert np.any(answer.xi[answer.alpha == 0] > 0)
    support = verify(answer).support
    assert support.size
    assert answer.alpha[support].all()
