"""Statements by nu, in which only the answer tells the size of a margin or of a tube."""

import numpy as np
import pytest
from cases.problems import cancer

from svmopt import RBF, SVR, NuSVM, OneClassSVM, solve, verify


@pytest.mark.parametrize("nu", [0.002, 0.01])
def test_a_margin_far_below_the_size_of_the_rows(nu):
    X, y = cancer(standardised=False)
    found = solve(NuSVM(X, y, nu=nu), "native")
    assert verify(found)
    assert 0 < found.rho < 1e-9 * nu * np.square(X).sum(axis=1).mean()


@pytest.mark.parametrize("kernel", [None, RBF(0.1)], ids=str)
def test_one_class_at_its_limit_takes_the_least_rho(kernel):
    X = np.random.default_rng(0).normal(2, size=(40, 3))
    found = solve(OneClassSVM(X, nu=1, kernel=kernel), "native")
    assert found.decision_function(X).max() == pytest.approx(0, abs=1e-12)


def test_a_tube_that_closes_at_a_large_C():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 10))
    y = rng.normal(size=150)
    found = solve(SVR(X, y, C=1e5, nu=0.3, kernel=RBF(0.1)), "native")
    assert verify(found)
    assert found.epsilon == pytest.approx(0, abs=1e-12)


def test_one_class_about_the_origin_is_constant():
    X, _ = cancer()
    with_zero_rows = cancer(standardised=False)[0] * (X > 0)
    for problem in (OneClassSVM(X, nu=1), OneClassSVM(with_zero_rows, nu=0.01)):
        assert solve(problem, "native").is_constant
