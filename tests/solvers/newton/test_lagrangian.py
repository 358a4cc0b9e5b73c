"""The rounds of the augmented Lagrangian method, and their short cuts."""

import math

import pytest
from cases.problems import blobs, cancer

from svmopt import RBF, SVM, Polynomial, Solution, solve, verify
from svmopt.solvers.newton import lagrangian


def test_rows_that_were_left_out_wrongly_come_back():
    svm = SVM(*blobs(6000, 2, distance=8))
    optimum = solve(svm)
    start = Solution(svm, alpha=optimum.alpha, b=0, w=40 * optimum.w[::-1] * [1, -1])
    assert verify(solve(svm, "native", start=start), tol=1e-12)


@pytest.mark.parametrize("kernel", [None, RBF(1), Polynomial(3)])
@pytest.mark.parametrize("p", [1, 1.5, 10])
def test_one_point_with_both_labels(kernel, p):
    solution = solve(SVM([[0.3, 0.2]] * 2, [0, 1], C=27.5, p=p, kernel=kernel), "native")
    assert solution.objective == pytest.approx(55, rel=1e-12)


@pytest.mark.parametrize("p", [1, 1.5])
def test_shrinking_changes_nothing(monkeypatch, p):
    svm = SVM(*blobs(6000, 5), p=p)
    quick = solve(svm, "native")
    monkeypatch.setattr(lagrangian, "_MANY_ROWS", math.inf)
    assert quick.alpha == pytest.approx(solve(svm, "native").alpha, abs=1e-9)


def test_a_start_at_the_optimum_is_used(monkeypatch):
    svm = SVM(*cancer())
    steps = []
    minimise = lagrangian.minimise

    def counted(*arguments):
        result = minimise(*arguments)
        steps.append(result[1])
        return result

    monkeypatch.setattr(lagrangian, "minimise", counted)
    optimum = solve(svm)
    cold = sum(steps)
    solve(svm, start=optimum)
    assert 0 < sum(steps) - cold <= cold / 4
