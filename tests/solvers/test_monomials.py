"""Polynomial kernels on raw data: by their monomials where those are few, and else not for long."""

import pytest
from cases.problems import blobs
from sklearn.metrics.pairwise import polynomial_kernel

from svmopt import SVM, SVR, AccuracyWarning, NuSVM, Polynomial, solve, verify
from svmopt.solvers import monomials
from svmopt.solvers.smo import kernelised

X, y = blobs(200, 2, distance=1)


@pytest.mark.parametrize("arguments", [(1, 2, 3), (3, 0.5, 0), (5, 0.1, 2)])
def test_the_monomials_give_the_kernel(arguments):
    kernel = Polynomial(*arguments)
    Z = monomials.monomials(kernel, X)
    expected = polynomial_kernel(X, degree=kernel.degree, gamma=kernel.gamma, coef0=kernel.coef0)
    assert pytest.approx(expected, abs=1e-10) == Z @ Z.T


@pytest.mark.parametrize("state", [SVM, SVR, NuSVM])
def test_a_stiff_problem_needs_no_kernel_solver(monkeypatch, state):
    svm = state(X + 0.3, y, kernel=Polynomial(2))
    expected = solve(svm).objective
    monkeypatch.setattr(monomials, "_STIFF", 0)
    monkeypatch.delattr(kernelised, "proposals")
    solution = solve(svm, "native")
    assert verify(solution)
    assert solution.objective == pytest.approx(expected, rel=2e-6)


def test_a_tolerance_that_rounding_puts_out_of_reach_is_given_up_at_once(monkeypatch):
    turns = []
    assess = kernelised._assess
    monkeypatch.setattr(kernelised, "_assess", lambda *state: turns.append(0) or assess(*state))
    svm = SVM(100 * X + [300, 0], y, kernel=Polynomial(3))
    with pytest.warns(AccuracyWarning, match="Standardise X"):
        solution = solve(svm, "native")
    assert len(turns) <= 2
    assert not verify(solution)
