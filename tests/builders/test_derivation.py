"""`derive` and the derived dual: their values, their sizes and the classical derivation."""

import copy
import pickle
import re
import shutil
import subprocess
from contextlib import suppress
from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from cases import variants
from cases.problems import blobs
from cases.random_models import RandomModel
from scipy.sparse.csgraph import laplacian
from sklearn.datasets import load_breast_cancer, make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph

from svmopt import (
    RBF,
    SVM,
    SVR,
    NuSVM,
    OneClassSVM,
    Precomputed,
    build_dual,
    build_primal,
    certify,
    compare,
    derive,
    solve,
    verify,
)

X, y = blobs(30, 3)
each_variant = pytest.mark.parametrize("model", variants.MULTIPLIERS, ids=lambda m: m.__name__)


def cancer():
    X, labels = load_breast_cancer(return_X_y=True)
    X = X[::5, :8]
    return (X - X.mean(axis=0)) / X.std(axis=0), 2.0 * labels[::5] - 1


DATA = [variants.rows(), variants.rows(41, 7, seed=1), variants.rows(16, 20, seed=2), cancer()]


@each_variant
@pytest.mark.parametrize("data", DATA, ids=["60x5", "41x7", "16x20", "cancer"])
def test_the_dual_of_a_variant_has_its_value_and_the_textbooks_size(model, data):
    problem = model(*data)
    dual = build_dual(problem)
    optimum = problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    assert dual.solve() == pytest.approx(optimum, rel=1e-6, abs=1e-8)
    n, d = data[0].shape
    sizes = {"n": n, "3n": 3 * n, "d": d, "d-1": d - 1, "1": 1}
    book = [sizes[size] for size in variants.MULTIPLIERS[model].split()]
    assert len(dual.variables()) <= len(book)
    assert sum(v.size for v in dual.variables()) <= sum(book)


@each_variant
def test_a_variant_is_confirmed_by_its_dual(model):
    problem = model(*variants.rows())
    dual = derive(problem).dual
    problem.solve(cp.CLARABEL)
    dual.solve()
    assert verify(problem, dual)


def assert_strong_duality(seeds):
    compared = 0
    for seed in seeds:
        problem = RandomModel(seed).problem
        with suppress(cp.SolverError, NotImplementedError):  # cvxpy cannot compile a few
            problem.solve(cp.CLARABEL, ignore_dpp=True)
        optimum = problem.value
        if problem.status == cp.OPTIMAL:  # otherwise there is no reference
            dual = build_dual(problem)
            value = dual.solve(cp.CLARABEL)
            value = value if dual.status == cp.OPTIMAL else dual.solve()
            assert value == pytest.approx(optimum, rel=1e-6, abs=1e-6), seed
            compared += 1
    return compared


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_random_models_have_the_value_of_their_duals():
    assert assert_strong_duality(range(40)) == 40


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_five_hundred_more_random_models_have_it_too():
    assert assert_strong_duality(range(40, 550)) >= 500


def test_a_dual_whose_multipliers_are_all_zero_is_solved():
    dual = build_dual(RandomModel(548).problem)
    assert dual.solve() == pytest.approx(-1 / 8)
    assert dual.status == cp.OPTIMAL


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", [597, 795, 1299, 1409], ids=["trace", "0", "no bound", "0, max"])
def test_the_check_does_not_refuse_a_right_dual(seed):
    problem = RandomModel(seed).problem
    assert build_dual(problem).solve() == pytest.approx(problem.solve(cp.CLARABEL), rel=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("norm", [cp.sum_squares, cp.norm1, cp.norm])
def test_a_dual_whose_optimum_is_zero_is_solved_without_a_warning(norm):
    w = cp.Variable(3)
    dual = build_dual(cp.Problem(cp.Minimize(norm(w)), [X @ w <= 1]))
    assert dual.solve() == pytest.approx(0, abs=1e-12)


def test_the_classical_derivation():
    derivation = derive(SVM(X, y, C=2))
    expected = {
        derivation.lagrangian: ["- sum_i alpha_i (y_i (w'x_i + b) - 1 + xi_i) - sum_i beta_i xi_i"],
        derivation.stationarity: [
            "w = sum_i alpha_i y_i x_i",
            "sum_i alpha_i y_i = 0",
            "alpha + beta = C",
        ],
        derivation.conditions: ["alpha_i (y_i (w'x_i + b) - 1 + xi_i) = 0", "beta_i xi_i = 0"],
        derivation.steps: ["beta = C - alpha", "beta >= 0 becomes alpha <= C"],
        derivation.dual: ["||alpha||_1 - 1/2 alpha'A alpha", "0 <= alpha <= C"],
    }
    for part, lines in expected.items():
        assert [line for line in lines if line not in str(part)] == []
        assert [line for line in lines if line not in str(derivation)] == []
        assert part.to_latex() in part._repr_latex_()
    assert derivation.dual.solve() == pytest.approx(solve(SVM(X, y, C=2)).objective)


def test_multipliers_are_named_after_labels_and_names_get_subscripts():
    primal = build_primal(X, y)
    C_u, gamma_I = (cp.Parameter(name=name, nonneg=True, value=1) for name in ("C_u", "gamma_I"))
    edited = primal.subject_to((cp.sum(primal.w) <= C_u).set_label("budget"))
    derivation = derive(edited.plus(gamma_I * cp.norm1(primal.w)))
    assert "budget" in derivation.dual.var_dict
    latex = derivation.to_latex()
    assert [x for x in ("C_{u}", r"\gamma_{I}", r"\lambda_{\text{budget}}") if x not in latex] == []


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_pdflatex_sets_every_derivation_within_a_page(tmp_path):
    pages = [derive(model(*variants.rows())).to_latex() for model in variants.MULTIPLIERS]
    body = "\n\\newpage\n".join(f"\\noindent$\\displaystyle {page}$" for page in pages)
    packages = r"\usepackage[a4paper,margin=1in]{geometry}\usepackage{amsmath,amssymb}"
    source = rf"\documentclass{{article}}{packages}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "all.tex").write_text(source)
    command = ["pdflatex", "-halt-on-error", "all.tex"]
    log = subprocess.check_output(command, cwd=tmp_path, text=True, stdin=subprocess.DEVNULL)
    assert "Overfull" not in log


@pytest.mark.parametrize("p", [1, 1.5, 2])
def test_parameters_stay_parameters(p):
    primal = build_primal(X, y, p=p)
    radius, weight = (cp.Parameter(nonneg=True, value=0.5) for _ in range(2))
    edited = primal.subject_to(cp.norm(primal.w) <= radius).plus(weight * cp.norm1(primal.w))
    dual = build_dual(edited)
    assert {x.id for x in dual.parameters()} == {primal.C.id, radius.id, weight.id}
    for primal.C.value, radius.value, weight.value in [(1, 0.5, 0.5), (3, 0.2, 0), (0.1, 2, 0.3)]:
        assert dual.solve() == pytest.approx(edited.solve(), rel=1e-6)


def test_a_dual_that_cannot_follow_a_parameter_refuses_to_solve():
    primal = build_primal(X, y, p=2)
    edited = primal.plus(cp.norm1(primal.w - 1))
    dual = build_dual(edited)
    primal.C.value = 0
    with pytest.raises(ValueError, match=r"divides by `.*C.*`, which is now 0. Build it again"):
        dual.solve()
    assert build_dual(edited).solve() == pytest.approx(1.5)  # w = 1 in three entries

    x, taps = cp.Variable(3), cp.Parameter(2, name="taps", value=[1, 2])
    dual = build_dual(cp.Problem(cp.Minimize(cp.norm1(cp.convolve(taps, x) - 1))))
    taps.value = [1, 3]
    with pytest.raises(ValueError, match="another value of the parameter taps"):
        dual.solve()


STATEMENTS = {
    "svm": SVM(X, y, sample_weight=np.resize([1, 0, 2], 30)),
    "p=1.5": SVM(X, y, p=1.5, sample_weight=np.resize([1, 0, 2], 30)),
    "p=pi": SVM(X, y, p=np.pi, intercept=False),
    "hard": SVM(X + 3 * y[:, None], y, C=np.inf, sample_weight=np.resize([1, 0, 2], 30)),
    "nu": NuSVM(X, y, nu=0.8),
    "one class": OneClassSVM(X + 2, nu=0.3),
    "regression": SVR(X, X[:, 0] + y, p=2),
    "nu regression": SVR(X, X[:, 0] + y, nu=0.4),
    "kernel": SVM(X, y, kernel=RBF(0.5)),
    "kernel regression": SVR(X, X[:, 0] + y, kernel=RBF(0.5)),
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_the_dual_of_an_edited_statement_has_its_multipliers(name):
    primal = build_primal(STATEMENTS[name])
    cap = cp.sum(primal.decision_function(X[:5])) + primal.b <= -0.3
    edited = primal.subject_to(cap).plus(cp.norm(primal.w) / 10)
    dual = build_dual(edited)
    assert dual.solve() == pytest.approx(edited.solve(), rel=1e-6)
    assert verify(edited, dual)
    assert dual.multipliers[0].value == pytest.approx(cap.dual_value, abs=2e-3)
    solution = dual.to_solution()
    assert verify(solution)
    if name != "nu regression":  # its alpha is not unique
        assert dual.alpha.value == pytest.approx(solution.alpha, abs=5e-3)


def test_a_kernel_dual_has_no_multiplier_in_the_feature_space():
    primal = build_primal(X, y, kernel=RBF(0.5))
    for ball in (cp.norm(primal.w) <= 1, cp.sum_squares(primal.w) <= 1):
        dual = build_dual(primal.subject_to(ball))
        assert sorted(v.size for v in dual.variables()) == [1, 30]
        assert "phi" not in str(dual)


def test_the_dual_of_affine_constraints_with_a_parameter_certifies():
    primal = build_primal(X, y)
    edited = primal.subject_to(primal.w[0] <= cp.Parameter(value=0.1))
    dual = build_dual(edited)
    with pytest.raises(ValueError, match="not been solved"):
        dual.to_solution()
    optimum = edited.solve()
    dual.solve()
    certificate = certify(edited, dual)
    assert certificate.lower <= optimum * (1 + 1e-8) <= certificate.upper * (1 + 2e-8)
    assert all(row.report for row in compare(edited, ["clarabel"]))


def test_a_derivation_and_a_derived_dual_can_be_copied():
    derivation = derive(SVM(X, y))
    str(derivation)
    assert str(pickle.loads(pickle.dumps(derivation))) == str(derivation)
    dual = build_dual(variants.robust(*variants.rows()))
    value = dual.solve()
    for other in (copy.copy(dual), copy.deepcopy(dual), pickle.loads(pickle.dumps(dual))):
        assert other.solve() == pytest.approx(value)
        assert str(other) == str(dual)


def test_a_problem_without_a_dual_is_refused_by_the_term_at_fault():
    w = cp.Variable(3, name="w")
    concave = cp.Problem(cp.Minimize(cp.sum_squares(w) + cp.sqrt(w[1]) + cp.norm1(w)))
    whole = cp.Variable(name="count", integer=True)
    for call in (derive, build_dual):
        with pytest.raises(ValueError, match=r"`Power\w*\(w\[1\], 0.5\)` is not convex"):
            call(concave)
        with pytest.raises(ValueError, match=r"count.*integer variables"):
            call(cp.Problem(cp.Minimize(cp.sum_squares(w)), [whole >= w[0]]))
    with pytest.raises(TypeError, match="derive takes a statement"):
        derive(X)


def test_a_problem_that_is_too_large_to_print_still_has_its_dual():
    w, b = cp.Variable(3), cp.Variable()
    rows = [
        y_i * (x_i @ w + b) >= 1
        for x_i, y_i in zip(2 * [*(X + 3 * y[:, None])], 2 * [*y], strict=True)
    ]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w)), rows)
    derivation = derive(problem)
    assert re.search("too large to print.*more than 40 constraints", str(derivation))
    with pytest.raises(ValueError, match="too large to print"):
        derivation.to_latex()
    assert derivation.dual.solve() == pytest.approx(problem.solve(cp.CLARABEL), rel=1e-6)


@cache
def laplacian_svm():
    """Return a Laplacian SVM on 200 points with 20 labels, and its optimum by a deformed kernel."""
    X, y = make_moons(200, noise=0.08, random_state=0)
    known = np.r_[np.flatnonzero(y == 1)[:10], np.flatnonzero(y == 0)[:10]]
    y = 2.0 * y[known] - 1
    near = kneighbors_graph(X, 7)
    L, K = laplacian(((near + near.T) > 0).astype(float)).toarray(), rbf_kernel(X, gamma=4)
    M = K + K @ L @ K
    a, b, xi = cp.Variable(200, name="a"), cp.Variable(name="b"), cp.Variable(20, name="xi")
    objective = cp.quad_form(a, cp.psd_wrap((M + M.T) / 2)) / 2 + 10 * cp.sum(xi)
    rows = [cp.multiply(y, K[known] @ a + b) >= 1 - xi, xi >= 0]
    G = np.linalg.solve(np.eye(200) + K @ L, K)[np.ix_(known, known)]
    optimum = solve(SVM((G + G.T) / 2, y, C=10, kernel=Precomputed())).objective
    return cp.Problem(cp.Minimize(objective), rows), optimum


@pytest.mark.parametrize("solver", [None, cp.ECOS])
def test_the_dual_of_a_laplacian_svm_has_a_multiplier_for_each_label(solver):
    problem, optimum = laplacian_svm()
    dual = build_dual(problem)
    assert [v.size for v in dual.variables()] == [20]
    assert dual.solve(solver) == pytest.approx(optimum, rel=1e-7)
