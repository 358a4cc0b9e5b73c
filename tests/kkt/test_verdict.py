"""One rule accepts an answer, and neither constant loss nor rounding can mislead it."""

import math
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from cases.edits import unwarned
from matplotlib.figure import Figure

from svmopt import (
    SVM,
    SVR,
    ElasticNet,
    Polynomial,
    Solution,
    build_primal,
    compare,
    plot,
    solve,
    solve_exact,
    verify,
)


def filled(fill):
    """Return y = 2x with its middle target lost. That row pulls on b alone, so w = 2."""
    return SVR(np.arange(5)[:, None], [0, 2, fill, 6, 8], C=10, penalty=ElasticNet(l1=1, l2=0))


@pytest.mark.parametrize("fill", [1e20, 9.97e36])
def test_a_fill_value_among_the_targets_does_not_flatten_an_l1_regression(fill):
    """w = 2, as for any other target above the tube; or a warning."""
    solution = unwarned(filled(fill))
    assert solution is None or solution.w[0] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(("unit", "C", "solver"), [(1e6, 1e3, None), (1, 1e6, "clarabel")])
def test_a_fill_value_among_the_targets_does_not_flatten_an_l2_regression(unit, C, solver):
    """A rise of 2 from row to row, as for any other target above the tube; or a warning."""
    solution = unwarned(SVR(unit * np.arange(6)[:, None], [0, 2, 1e20, 6, 8, 10], C=C), solver)
    assert solution is None or unit * solution.w[0] == pytest.approx(2, abs=0.05)


def test_a_fill_value_among_the_targets_does_not_hide_a_wrong_w():
    """w = 0 fails, since it costs 96 more than w = 2, as under an L2 penalty."""
    assert not verify(Solution(filled(1e9), w=[0]))


@pytest.mark.parametrize(
    ("far", "degree", "gamma"), [(800_000, 10, 1.0), (10**6, 20, 1e-12), (5 * 10**6, 200, 4e-14)]
)
def test_a_polynomial_kernel_far_from_the_origin_passes_only_the_optimum(far, degree, gamma):
    """A warning, or 2 / |phi(x) - phi(z)|², the optimum of two points, to 2e-6."""

    def k(x, z):
        return (Fraction(gamma) * x * z + 1) ** degree

    optimum = 2 / (k(far, far) - 2 * k(far, far + 1) + k(far + 1, far + 1))
    kernel = Polynomial(degree, gamma=gamma)
    solution = unwarned(SVM([[far], [far + 1]], [-1, 1], C=math.inf, kernel=kernel))
    assert solution is None or abs(solution.objective / float(optimum) - 1) <= 2e-6


def test_a_constraint_on_a_far_column_holds_if_the_check_passes():
    """An answer that passes gives the middle of the data a score of at least 0.5."""
    far = 1e6
    primal = build_primal(far + np.arange(4)[:, None], [-1, -1, 1, 1], C=1)
    edited = primal.subject_to((far + 1.5) * primal.w[0] + primal.b >= 0.5)
    for row in compare(edited, ["native", "clarabel", "highs"]):
        if row.report:
            assert row.solution.decision_function([[far + 1.5]])[0] >= 0.5 - 1e-3


def wide_tube():
    """Return a backend's answer to a regression whose optimum is 0, at w = 0 and b = 1."""
    primal = build_primal(SVR([[2], [1], [0], [-2]], [2, 1, 1, 0], epsilon=5))
    primal.solve(solver="CLARABEL")
    return primal.to_solution()


def test_the_command_line_agrees_with_verify_on_an_optimum_of_zero(tmp_path):
    """`svmopt check` exits with 0 where verify passes; the objective is 6e-22."""
    solution, model, data = wide_tube(), tmp_path / "model.json", tmp_path / "train.csv"
    solution.save(model)
    data.write_text("2,2\n1,1\n0,1\n-2,0\n")
    command = [sys.executable, "-m", "svmopt", "check", str(model), str(data)]
    result = subprocess.run(command, capture_output=True, timeout=240, check=False)
    assert (bool(verify(solution)), result.returncode) == (True, 0)


def test_a_plot_agrees_with_verify_on_an_optimum_of_zero():
    """No caution in the title of an answer that verify passes."""
    solution, ax = wide_tube(), Figure().subplots()
    assert verify(solution)
    plot.multipliers(solution, ax=ax)
    assert "fails" not in " ".join(ax.get_title(side) for side in ("left", "center", "right"))


@pytest.mark.parametrize("C", [1e9, 1e12, 1e15])
def test_an_exact_answer_passes_at_a_large_C(C):
    """w = 2/3 and b = -5/3, rounded to floats, pass."""
    exact = solve_exact(SVM([[1], [4]], [-1, 1], C=C))
    assert (exact.w[0], exact.b) == (Fraction(2, 3), Fraction(-5, 3))
    assert verify(exact.to_solution())


@pytest.mark.parametrize("seed", range(30))
def test_fill_values_leave_the_w_of_targets_that_are_merely_far(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20, 2))
    y = X @ [2, -1] + rng.normal(size=20) / 4
    signs = np.where(np.arange(20) < rng.integers(1, 5), rng.choice([-1, 1], 20), 0)
    options = {"C": 10 ** rng.uniform(-1, 2), "penalty": [None, ElasticNet(1, 0)][seed % 2]}
    expected = solve(SVR(X, y + 1e3 * signs, **options))
    svm = SVR(X, np.where(signs, signs * rng.choice([1e9, 1e20, 9.97e36]), y), **options)
    assert solve(svm).w == pytest.approx(expected.w, abs=1e-3)
    assert not verify(Solution(svm, w=expected.w + 0.1))


def test_a_margin_that_is_short_by_more_than_rounding_is_paid_for():
    svm = SVM([[1], [4]], [-1, 1], C=1e12)
    assert not verify(Solution(svm, alpha=[2 / 9, 2 / 9], w=[2 / 3], b=-5 / 3 + 1e-13))
