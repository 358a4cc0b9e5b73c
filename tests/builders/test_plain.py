"""With no solver named, a solve gives the optimum or raises."""

import math

import cvxpy as cp
import numpy as np
import pytest
from cases.edits import data, pair, unwarned
from cases.problems import blobs, cancer, hard_cases, hard_svm
from cases.seeded import any_statement
from sklearn.datasets import load_iris
from sklearn.preprocessing import scale

from svmopt import (
    RBF,
    SVM,
    SVR,
    ElasticNet,
    NuSVM,
    Polynomial,
    SolverError,
    build_dual,
    build_primal,
    solve,
    verify,
)
from svmopt.builders import backends

both = pytest.mark.parametrize("build", [build_primal, build_dual])


@pytest.fixture
def runs(monkeypatch):
    """The options of each run of a backend."""
    seen, solve_once = [], cp.Problem.solve

    def spy(self, *arguments, **options):
        seen.append(options)
        return solve_once(self, *arguments, **options)

    monkeypatch.setattr(cp.Problem, "solve", spy)
    return seen


@pytest.mark.parametrize("C", [1e-4, 2, 1000, 1e6])
@pytest.mark.parametrize("p", [1, np.arange(1, 3, 0.1)[2], 1.5, 2, math.pi])
def test_the_primal_and_the_dual_agree(p, C):
    X, y = blobs(80, 5)
    weights = np.random.default_rng(0).integers(4, size=80)
    primal, dual = (b(X, y, C=C, p=p, sample_weight=weights) for b in (build_primal, build_dual))
    assert primal.solve() == pytest.approx(dual.solve(), rel=2e-6)
    assert primal.status == dual.status == "optimal"


@pytest.mark.parametrize(
    ("n", "d", "seed", "p"), [(300, 10, 0, math.pi), (1000, 2, 1, 1.2 + 2e-16)]
)
def test_a_dual_on_which_the_defaults_stall_is_solved(n, d, seed, p):
    y = np.resize([1, -1], n)
    X = np.random.default_rng(seed).normal(size=(n, d)) + y[:, None] / 2
    svm = SVM(scale(X), y, C=2, p=p)
    assert build_dual(svm).solve() == pytest.approx(solve(svm).objective, rel=2e-6)


def test_a_kernel_dual_is_solved_at_a_large_cost():
    svm = SVM(*blobs(), C=1e5, p=math.pi, kernel=RBF(0.1))
    assert build_dual(svm).solve() == pytest.approx(solve(svm).objective, rel=2e-6)


def test_a_bounded_dual_is_unbounded_only_to_a_named_solver(runs):
    svm = SVM(*blobs(12, 2, distance=0), C=1e8)
    dual = build_dual(svm)
    assert (dual.solve("clarabel"), dual.status, len(runs)) == (math.inf, "unbounded", 1)
    assert dual.solve() == pytest.approx(solve(svm).objective, rel=2e-6)


def test_a_claim_of_optimality_is_not_enough():
    primal = build_primal(*cancer(), C=1e-6)
    primal.solve("clarabel")
    assert (primal.status, verify(primal).ok) == ("optimal", False)
    primal.solve()
    assert verify(primal)


def test_a_right_value_with_a_hidden_w_is_mended_or_called_inaccurate():
    svm = SVM(*cancer(), C=1e-9)
    primal = build_primal(svm)
    primal.solve()
    assert (primal.solver_stats.solver_name, verify(primal).ok) == ("NATIVE", True)
    with pytest.warns(UserWarning, match="may be inaccurate.*svmopt.solve"):
        value = primal.solve(max_iter=200)  # an option of Clarabel's keeps the solve to Clarabel
    assert value == pytest.approx(solve(svm).objective, rel=1e-4, abs=0)
    assert primal.status == "optimal_inaccurate"
    assert "w_gap" in verify(primal).failed


def test_a_dual_whose_w_cancels_is_solved():
    svm = SVM(*cancer(standardised=False), C=math.inf)
    dual = build_dual(svm)
    assert dual.solve() == pytest.approx(solve(svm).objective, rel=2e-6)
    assert verify(dual)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@both
def test_a_narrow_margin_is_not_called_impossible(build):
    case = hard_cases()["narrow/2^-20"]
    problem = build(hard_svm(case))
    assert problem.solve("clarabel") == math.inf
    assert problem.solve() == pytest.approx(float(case.optimum), rel=1e-4)


@both
def test_an_ordinary_problem_is_solved_once(build, runs):
    build(*cancer()).solve()
    assert len(runs) == 1


@both
def test_failure_raises_both_errors_and_leaves_nothing(build, runs):
    problem = build(*blobs())
    problem.solve()
    with pytest.raises(SolverError, match=r"No setting.*svmopt.solve") as failure:
        problem.solve(max_step_fraction=1e-9)
    assert isinstance(failure.value, cp.SolverError)
    assert [run["max_step_fraction"] for run in runs[1:]] == [1e-9] * len(backends.RETRIES)
    assert problem.status is problem.value is None
    assert all(variable.value is None for variable in problem.variables())
    with pytest.raises(SolverError, match="left no solution"):
        problem.to_solution()


@both
def test_a_solve_stops_where_it_is_told_to(build, runs):
    problem = build(*cancer())
    problem.solve(tol_gap_rel=0.1, tol_feas=0.1)
    assert (problem.status, verify(problem, tol=1e-3).ok) == ("optimal", False)
    with pytest.warns(UserWarning, match="may be inaccurate"):
        problem.solve(time_limit=1e-9)
    assert (problem.status, len(runs)) == ("user_limit", 2)


@both
def test_gradients_need_no_solver_name(build):
    assert build([[1], [-1]], [1, -1]).solve(requires_grad=True) == pytest.approx(0.5, rel=1e-3)


@pytest.mark.parametrize(("p", "C", "slope"), [(1, 0.25, 1), (2, 1, 2 / 25), (3, 1 / 3, 3 / 12)])
def test_the_dual_has_the_right_derivative_in_C(p, C, slope):
    """Both multipliers are the root of alpha = p C (1 - 2 alpha)**(p - 1)."""
    dual = build_dual([[1], [-1]], [1, -1], C=C, p=p)
    dual.solve(requires_grad=True, eps=1e-10)
    dual.C.delta = 1.0
    dual.derivative()
    assert dual.alpha.delta == pytest.approx([slope] * 2, rel=1e-3)
    dual.backward()
    assert dual.C.gradient == pytest.approx(2 * slope, rel=1e-3)


THREE = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]


IRIS = tuple(part[:100] for part in load_iris(return_X_y=True))


@pytest.mark.parametrize("C", [1, math.inf])
@pytest.mark.parametrize("data", [THREE, IRIS], ids=["three points", "iris"])
def test_the_dual_with_the_lectures_kernel_solves(data, C):
    """With (x.z + 1)^10, the optimum that solve finds; 3.26e-13 on the three points."""
    svm = SVM(*data, C=C, kernel=Polynomial(10))
    assert build_dual(svm).solve() == pytest.approx(solve(svm).objective, rel=1e-5, abs=0)


@pytest.mark.parametrize("build", [build_primal, build_dual])
def test_a_plain_solve_finds_the_zero_optimum_of_a_nu_svm_with_equal_rows(build):
    """The value 0, which svmopt.solve finds."""
    svm = NuSVM([[0], [1], [0], [0]], [1, -1, 1, -1], nu=0.5)
    assert build(svm).solve() == pytest.approx(0, abs=1e-7)


def test_a_plain_solve_takes_a_fractional_p_on_separable_raw_data():
    """The value 2.469e-6, which svmopt.solve finds."""
    X = [[0, 500], [9, -900], [-7, 600], [9, -500], [-4, 700], [-1, -400]]
    primal = build_primal(X, [1, -1] * 3, C=1e4, p=1.5)
    assert primal.solve() == pytest.approx(2.46913e-6, rel=1e-4)


def test_a_strictly_convex_edit_is_not_called_unbounded():
    """w = 1e8, which the problem's own solve() finds."""
    primal = pair()
    assert solve(primal.plus(-1e8 * cp.sum(primal.w))).w == pytest.approx([1e8], rel=1e-3)


@both
def test_derivatives_through_a_power_cone_are_refused_by_name(build):
    with pytest.raises(ValueError, match=r"requires_grad.*power cones"):
        build([[-1], [1]], [-1, 1], p=math.pi).solve(requires_grad=True)


FEASIBLE = {
    "absolute": (lambda w: [cp.abs(w - 1e6) <= 1], 1e6 - 1),
    "affine": (lambda w: [w >= 1e10], 1e10),
    "square": (lambda w: [cp.sum_squares(w) <= cp.Variable(), w >= 1e7], 1e7),
}


@pytest.mark.parametrize("name", FEASIBLE)
def test_a_feasible_edit_is_not_called_infeasible(name):
    primal, (constraints, w) = pair(), FEASIBLE[name]
    edited = primal.subject_to(*constraints(primal.w))
    assert edited.solve() == pytest.approx(w * w / 2, rel=1e-5)
    assert solve(edited).objective == pytest.approx(w * w / 2, rel=1e-5)


WITHOUT_OPTIMUM = {
    "ball": ("infeasible", lambda p, t: p.subject_to(cp.norm(p.w) <= 0.5, p.w[0] >= 1)),
    "square": ("infeasible", lambda p, t: p.subject_to(cp.sum_squares(p.w) <= 1e-4, p.w >= 1)),
    "slack": ("infeasible", lambda p, t: p.subject_to(p.xi <= 0.1)),
    "exponential": ("infeasible", lambda p, t: p.subject_to(cp.exp(p.w[0]) <= 1, p.w >= 1)),
    "free variable": ("unbounded", lambda p, t: p.plus(t)),
    "cone": ("unbounded", lambda p, t: p.plus(-t).subject_to(cp.norm(p.w) <= t)),
    "slack reward": ("unbounded", lambda p, t: p.plus(-2 * cp.sum(p.xi))),
}


@pytest.mark.parametrize("name", WITHOUT_OPTIMUM)
def test_a_certificate_shows_that_an_edit_has_no_optimum(name):
    status, edit = WITHOUT_OPTIMUM[name]
    edited = edit(build_primal(*data()), cp.Variable())
    assert abs(edited.solve()) == math.inf
    assert edited.status == status
    with pytest.raises(SolverError, match=f"is {status}"):
        solve(edited)


@both
def test_a_hard_margin_is_impossible_only_with_a_witness(build, monkeypatch):
    problem = build([[0], [1], [2]], [1, -1, 1], C=math.inf)
    assert problem.solve() == math.inf
    assert problem.status == ("infeasible" if build is build_primal else "unbounded")
    monkeypatch.setattr(type(problem), "_by_another_method", lambda *_: None)
    with pytest.raises(SolverError, match="No setting"):
        problem.solve()


@both
@pytest.mark.parametrize("name", ["hinge", "power", "L1", "tube", "constrained"])
def test_the_native_answer_fills_variables_and_multipliers_as_clarabel_does(
    build, name, monkeypatch
):
    X, y = blobs(30)
    svm = {
        "power": SVM(X + 40, y, p=2),
        "L1": SVM(X, y, penalty=ElasticNet(2, 0)),
        "tube": SVR(X, np.sin(3 * X[:, 0]) + y, nu=0.45),
    }.get(name, SVM(X + 40, y))
    problem = build_primal(svm)
    if name == "constrained":
        problem = problem.subject_to(problem.w[0] <= 0.1, problem.w[1] + problem.b == 3)
    problem = problem if build is build_primal else build_dual(problem)

    def numbers():
        leaves = [v.value for v in problem.variables()]
        multipliers = [c.dual_value for c in problem.constraints]
        if name == "power":  # beta = 0 and xi = 0 at once, which Clarabel finds to a root only
            multipliers = multipliers[:1]
        return np.concatenate([np.ravel(part) for part in (problem.value, *leaves, *multipliers)])

    problem.solve("clarabel", tol_gap_rel=1e-11, tol_gap_abs=1e-11, tol_feas=1e-11)
    expected = numbers()
    monkeypatch.setattr(backends, "RETRIES", 2 * [{"max_iter": 1}])
    problem.solve()
    assert problem.solver_stats.solver_name == "NATIVE"
    if name == "L1" and build is build_dual:  # two of its constraints share the multiplier w
        assert verify(problem)
    else:
        assert numbers() == pytest.approx(expected, rel=1e-3, abs=1e-3)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize(
    "first", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in range(100, 1000, 100))]
)
def test_a_plain_solve_succeeds_wherever_the_native_solver_does(first):
    beyond_float64 = 0
    for seed in range(first, first + 100):
        svm = any_statement(seed)
        native = unwarned(svm, "native")
        if native is None:
            beyond_float64 += 1
            continue
        for build in (build_dual, build_primal) if svm.kernel is None else (build_dual,):
            problem = build(svm)
            value = problem.solve()
            assert verify(problem), seed
            assert value == pytest.approx(native.objective, rel=3e-6, abs=1e-14), seed
    assert beyond_float64 <= 3
