"""Each relative's primal and dual, in its textbook variables."""

import math

import numpy as np
import pytest
from cases.problems import blobs
from cases.relatives import CASES, relative, textbook

from svmopt import SVM, SVR, ElasticNet, NuSVM, build_dual, build_primal, compare, solve, verify


@pytest.mark.parametrize(("name", "kernel"), CASES, ids=str)
def test_the_primal_the_dual_and_a_backend_reach_the_textbook_optimum(name, kernel):
    problem, optimum = relative(name, kernel), textbook(name, kernel)[0]
    programs = [build(problem) for build in (build_primal, build_dual)]
    for program in programs:
        assert program.solve() == pytest.approx(optimum, rel=1e-6)
        assert verify(program)
    assert verify(programs[0], programs[-1])
    for form in ("primal", "dual")[kernel is not None :]:
        assert solve(problem, "clarabel", form=form).objective == pytest.approx(optimum, rel=1e-6)


def test_the_variables_of_a_nu_svm():
    problem = NuSVM([[0], [1], [2], [4]], [-1, -1, -1, 1], nu=0.25)
    primal, dual = build_primal(problem), build_dual(problem)
    assert primal.solve() == pytest.approx(dual.solve()) == pytest.approx(-1 / 32)
    values = primal.w.value[0], primal.b.value, primal.rho.value
    assert values == pytest.approx((0.25, -0.75, 0.25), abs=1e-5)
    assert [c.dual_value for c in dual.constraints[:2]] == pytest.approx([-0.75, 0.25], abs=1e-5)
    assert dual.alpha.value.sum() == pytest.approx(0.25)
    capped = primal.subject_to(primal.rho <= 0.1, primal.b >= -0.2)
    assert capped.solve() > -1 / 32
    assert verify(capped)


def test_a_regression_has_a_signed_alpha_and_follows_C():
    problem = relative("regression by nu")
    primal, dual = build_primal(problem), build_dual(problem)
    primal.C.value = dual.C.value = 0.1
    right = solve(problem.replace(C=0.1))
    assert [primal.solve(), dual.solve()] == pytest.approx([right.objective] * 2)
    assert primal.is_dpp()
    assert primal.epsilon.value == pytest.approx(right.epsilon, abs=1e-5)
    live = problem.sample_weight > 0
    assert primal.xi.value[live] == pytest.approx(right.xi[live], abs=1e-5)
    assert dual.alpha.value @ problem.X == pytest.approx(right.w, abs=1e-5)


@pytest.mark.parametrize("build", [build_primal, build_dual])
@pytest.mark.parametrize("C", [1, math.inf])
def test_the_builders_take_a_penalty_and_no_intercept(build, C):
    program = build([[2, 1], [-2, -1]], [1, -1], C=C, penalty=ElasticNet(1, 0), intercept=False)
    assert program.solve() == pytest.approx(0.5)
    assert program.to_solution().w == pytest.approx([0.5, 0], abs=1e-6)
    with pytest.raises(TypeError, match="already fixes 'intercept'"):
        build(SVM(*blobs()), intercept=False)


@pytest.mark.parametrize("build", [build_primal, build_dual])
@pytest.mark.parametrize(
    "problem", [SVR([[0], [1], [2]], [0, 0.05, 0.1]), NuSVM(*blobs(distance=0), nu=0.05)], ids=type
)
def test_an_optimum_of_zero_is_found(build, problem):
    assert build(problem).solve() == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("name", ["nu", "one class", "regression", "no intercept"])
def test_compare_takes_each(name):
    rows = compare(relative(name), ["native", "clarabel"], tol=1e-5)
    assert [row.report.ok for row in rows] == [True] * 3
    assert np.ptp([row.solution.objective for row in rows]) < 1e-5 * abs(textbook(name)[0])
