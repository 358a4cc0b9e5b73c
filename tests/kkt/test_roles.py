"""Each row's role agrees with its margin, whichever backend gave the answer."""

import math

import cvxpy as cp
import numpy as np
import pytest
from cases.problems import blobs, cancer
from cases.seeded import integer_svm

import svmopt
from svmopt import (
    RBF,
    SVM,
    SVR,
    ElasticNet,
    NuSVM,
    Solution,
    build_dual,
    build_primal,
    compare,
    solve,
    solve_exact,
    verify,
)
from svmopt.builders import backends

FLAT = SVM(np.r_[np.linspace(-1, 1, 20), -0.2, 0.3][:, None], np.r_[-np.ones(20), 1, 1])


@pytest.mark.parametrize(("alpha", "w", "outliers"), [(0.25, 0.5, [0, 1]), (0.5, 1.2, [])])
def test_rows_off_the_margin_are_not_reported_on_it(alpha, w, outliers):
    report = verify(Solution(SVM([[1], [-1]], [1, -1]), alpha=[alpha] * 2, b=0, w=[w]))
    assert not report
    assert report.on_margin.tolist() == []
    assert report.outliers.tolist() == report.support.tolist() == outliers


@pytest.mark.parametrize("build", [build_primal, build_dual])
@pytest.mark.parametrize("solver", ["clarabel", "highs", "osqp"])
def test_at_w_zero_the_larger_class_keeps_its_support_vectors(build, solver):
    problem = build(FLAT)
    problem.solve(solver)
    report, alpha = verify(problem, tol=1e-4), problem.to_solution().alpha
    assert report
    assert report.outliers.tolist() == [20, 21]
    assert alpha[report.on_margin].sum() == pytest.approx(2, abs=1e-3)
    assert "w = 0" in repr(report)


@pytest.mark.parametrize("C", [1e-2, 1, 100])
@pytest.mark.parametrize("seed", range(3))
def test_every_passing_backend_names_the_exact_roles(C, seed):
    svm = SVM(*blobs(40, seed=seed), C=C, sample_weight=np.linspace(1, 2, 40))
    exact = solve(svm, "native")
    reports = [row.report for row in compare(svm, ["clarabel", "osqp", "highs"]) if row.report]
    assert len(reports) >= 3
    for report in reports:
        assert report.support.tolist() == np.flatnonzero(exact.alpha).tolist()
        assert report.outliers.tolist() == np.flatnonzero(exact.beta == 0).tolist()


def test_a_row_on_the_margin_with_no_alpha_is_no_support_vector():
    """alpha = (2/9, 2/9, 0), the only one with w = (0, 2/3), so the support is [0, 1]."""
    solution = solve(SVM([[0, 0], [0, 3], [2, 3]], [-1, 1, 1], C=math.inf))
    assert verify(solution).support.tolist() == [0, 1]


def test_a_row_on_the_margin_with_alpha_at_C_is_no_outlier():
    """w = (1, 0) and b = 0, so the margins are (0, 1, 1) and the outliers are [0]."""
    solution = solve(SVM([[0, 0], [1, 3], [1, 0]], [-1, 1, 1], C=1))
    assert verify(solution).outliers.tolist() == [0]


def test_the_roles_of_an_edited_model_agree_with_its_slacks():
    """xi = (0.1, 0.7, 0.7, 0.1) at b = 0, so four outliers."""
    # The objective is w²/2 + 0.3 (1 - w/2) + 0.3 (1 - 3w/2), which is least at w = 0.6.
    x, y = np.array([-2, -1, 1, 2]), np.array([-1, -1, 1, 1])
    primal = build_primal(x[:, None], y, C=0.15)
    margins = cp.multiply(y, x * primal.w[0] + primal.b)
    robust = primal.subject_to(margins >= 1 - primal.xi + cp.norm(primal.w) / 2, primal.b == 0)
    solution = solve(robust)
    assert solution.xi == pytest.approx([0.1, 0.7, 0.7, 0.1], abs=1e-4)
    report = verify(solution)
    assert report.support.tolist() == report.outliers.tolist()
    assert report.outliers.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("C", [1, math.inf])
def test_a_pass_on_three_decimals_of_alpha_has_its_support_vectors(C):
    """Support [0, 1], since alpha = (2/17, 2/17, 0) is unique and 0.118 was given."""
    svm = SVM([[0, 0], [4, 1], [6, 3]], [-1, 1, 1], C=C)
    report = verify(Solution(svm, alpha=[0.118, 0.118, 0]), tol=1e-2)
    assert report
    assert report.support.tolist() == [0, 1]


def sets_of(report):
    return [rows.tolist() for rows in (report.support, report.on_margin, report.outliers)]


def sets_in_fractions(svm):
    """Return the exact support vectors, margin rows and outliers, or None if they are open."""
    try:
        exact = solve_exact(svm)
    except svmopt.NotSeparableError:
        return None
    if not exact.alpha_is_unique or exact.b_interval[0] != exact.b_interval[1]:
        return None
    X, y = (part.astype(int).astype(object) for part in (svm.X, svm.y))
    K = X @ X.T if svm.kernel is None else (X @ X.T + 1) ** 2
    alpha = np.array(exact.alpha, object)
    margins = y * (K @ (alpha * y) + exact.b)
    masks = alpha > 0, (alpha > 0) & (margins == 1), margins < 1
    return [np.flatnonzero(mask).tolist() for mask in masks]


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in range(100, 2000, 100))]
)
def test_every_passing_answer_has_the_sets_of_exact_arithmetic(first):
    solvers = [name for name in ("clarabel", "osqp", "ecos") if name in backends.installed()]
    compared = 0
    for seed in range(first, first + 100):
        svm = integer_svm(seed)
        if (expected := sets_in_fractions(svm)) is None:
            continue
        native = solve(svm, "native")
        assert sets_of(verify(native)) == expected, seed
        assert np.flatnonzero(native.xi > 0).tolist() == expected[2], seed
        for row in compare(svm, solvers):
            if row.report:
                compared += 1
                assert sets_of(row.report) == expected, (seed, row.solver, row.form)
    assert compared > 200


@pytest.mark.parametrize("seed", range(60))
def test_a_rough_answer_that_passes_has_the_exact_sets(seed):
    svm = integer_svm(seed)
    expected = sets_in_fractions(svm)
    if expected is None or solve(svm).is_constant:  # where w = 0, no rough w passes
        svm = SVM([[0, 0], [0, 3], [2, 3], [1, seed + 4]], [-1, 1, 1, 1], C=10)
        expected = sets_in_fractions(svm)
    best, rng = solve(svm), np.random.default_rng(seed)
    alpha = best.alpha + 1e-5 * best.alpha.min(where=best.alpha > 1e-9, initial=1) * rng.random(
        len(svm.y)
    )
    w = None if best.w is None else best.w * (1 + 1e-6 * rng.normal(size=len(best.w)))
    report = verify(Solution(svm, alpha=alpha, w=w, b=best.b), tol=0.05)
    assert report
    assert sets_of(report) == expected


@pytest.mark.parametrize(
    "svm",
    [
        SVM(*cancer(), C=10),
        SVM(*cancer(), p=1.5),
        SVM(*blobs(5000, distance=0.5), p=2),
        SVM(*cancer(), penalty=ElasticNet(2, 1)),
        SVM(*cancer(), penalty=ElasticNet(2, 0)),
        SVM(*blobs(150), C=100, kernel=RBF(0.5)),
        NuSVM(*cancer(), nu=0.3),
        SVR(cancer()[0][:, 1:], cancer()[0][:, 0], epsilon=0.05),
        svmopt.OneClassSVM(blobs(150)[0], nu=0.2, kernel=RBF(0.5)),
    ],
    ids=lambda svm: f"{type(svm).__name__}, {svm.summary()}",
)
def test_an_interior_point_has_the_sets_of_an_active_set_method(svm):
    dual = build_dual(svm)
    dual.solve("clarabel", tol_gap_rel=1e-6, tol_gap_abs=1e-6)
    assert np.all(dual.to_solution().alpha != 0)
    report, native = verify(dual, tol=1e-3), solve(svm, "native")
    assert report
    assert sets_of(report) == sets_of(verify(native))
    assert report.support.tolist() == np.flatnonzero(native.alpha).tolist()


def test_the_table_of_a_passing_report_has_no_slack_off_the_outliers():
    primal = build_primal([[0, 0], [1, 3], [1, 0]], [-1, 1, 1], C=1)
    primal.solve("clarabel")
    assert np.flatnonzero(verify(primal).to_pandas().xi).tolist() == [0]


def test_a_constant_model_from_a_backend_has_the_exact_support():
    svm = SVM([[-1, 1, -2], [-1, -3, 1], [-1, -3, 1], [-1, 1, -2]], [1, -1, 1, 1], C=64)
    assert verify(solve(svm, "clarabel")).support.tolist() == [1, 2]


def test_an_exact_constant_model_keeps_the_support_of_its_own_alpha():
    rng = np.random.default_rng(0)
    y = np.where(np.arange(600) < 40, 1, -1)
    solution = solve(SVM(rng.normal(size=(600, 4)), y))
    report = verify(solution)
    assert not solution.w.any()
    assert report.outliers.tolist() == list(range(40))
    assert report.support.tolist() == np.flatnonzero(solution.alpha).tolist()
