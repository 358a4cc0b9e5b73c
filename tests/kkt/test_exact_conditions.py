"""The rational check passes an optimum, and names what is wrong with anything else."""

import math
from fractions import Fraction as F

import numpy as np
import pytest

from svmopt import SVM, Polynomial, solve_exact
from svmopt.kkt.exact import failed_conditions, is_witness
from svmopt.problems.rational import rational_form

TINY = F(1, 10**60)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kernel", [None, Polynomial(2)])
@pytest.mark.parametrize("loss", [{"C": 2}, {"p": 2}, {"C": math.inf}])
def test_the_least_change_to_any_number_fails(loss, kernel, intercept):
    svm = SVM([[3, 1], [4, 2], [1, 2]], [1, 1, -1], kernel=kernel, intercept=intercept, **loss)
    form = rational_form(svm)
    exact = solve_exact(svm)
    numbers = np.array([*exact.alpha, exact.b, exact.objective, *(exact.w or ())])

    def failed(x):
        return failed_conditions(form, x[:3], tuple(x[5:]) or None, x[3], x[4])

    assert failed(numbers) == []
    for change in np.eye(len(numbers), dtype=object) * TINY:
        assert failed(numbers + change)
        assert failed(numbers - change)


@pytest.mark.parametrize(
    ("options", "alpha", "w", "b", "objective", "name"),
    [
        ({"C": 1}, [1, 1, 0], 1, 0, F(3, 2), None),
        ({"C": 1}, [1, 1, 0], 2, -1, 2, "stationarity in w"),
        ({"C": 9}, [1, 2, 0], 2, -1, 2, "stationarity in b"),
        ({"C": 9}, [2, 3, -1], 2, -1, 2, "alpha >= 0"),
        ({"C": 9}, [4, 4, 0], 4, -2, 8, "complementary slackness of alpha"),
        ({"C": 1}, [2, 2, 0], 2, -1, 2, "beta >= 0"),
        ({"C": 2}, [1, 1, 0], 1, 0, F(5, 2), "complementary slackness of beta"),
        ({"C": math.inf}, [1, 1, 0], 1, 0, F(1, 2), "margins >= 1"),
        ({"p": 2}, [2, 2, 0], 2, -1, 2, "stationarity in xi"),
        ({"C": 1}, [1, 1, 0], 1, 0, 2, "objective"),
    ],
)
def test_each_condition_can_fail_alone(options, alpha, w, b, objective, name):
    form = rational_form(SVM([[0], [1], [1]], [-1, 1, 1], **options))
    assert failed_conditions(form, alpha, [w], F(b), objective) == [name] * bool(name)


def test_only_weights_that_take_both_classes_to_one_point_are_a_witness():
    form = rational_form(SVM([[0], [1], [2]], [1, -1, 1], C=math.inf))
    weights = [1, 2, 1], [0, 0, 0], [-1, -2, -1], [0, 2, 1], [1, 1, 0]
    assert [is_witness(form, np.array(v, object)) for v in weights] == [True] + [False] * 4
