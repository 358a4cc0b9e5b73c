"""The builders emit the mathematics as ordinary cvxpy problems."""

import copy
import math
import pickle
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
from cases.problems import blobs, cancer, hard_cases, hard_svm
from numpy.testing import assert_allclose
from scipy import sparse

from svmopt import RBF, SVM, Polynomial, SolverError, build_dual, build_primal, solve, verify
from svmopt.builders import backends

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
both = pytest.mark.parametrize("build", [build_primal, build_dual])
needs_ecos = pytest.mark.skipif("ecos" not in backends.installed(), reason="needs ECOS")
TIGHT = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
svm = SVM(*blobs(30))


def solved(problem, *arguments, **options):
    problem.solve(*arguments, **options)
    return problem


@both
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "name",
    ["benign/p1", "benign/p1.5", "benign/p3", "benign/hard", "weights/zero", "weights/zero-p2"],
)
def test_value_and_multipliers_are_the_planted_ones(build, layout, name):
    case = hard_cases()[name]
    problem = solved(build(hard_svm(case).replace(X=layout(case.X))), **TIGHT)
    solution = problem.to_solution()
    assert isinstance(problem, cp.Problem)
    assert problem.value == pytest.approx(float(case.optimum), rel=1e-7)
    assert_allclose(solution.w, case.w, atol=1e-4)
    assert_allclose(solution.alpha, case.alpha, atol=1e-3)
    assert solution.b == pytest.approx(case.b_low, abs=1e-4)


def test_the_constraints_carry_alpha_beta_and_b():
    X, y = [[2, 0], [0, 1], [0, -1], [-1, 0]], [1, -1, -1, 1]
    primal, dual = solved(build_primal(X, y, C=2)), solved(build_dual(X, y, C=2))
    assert_allclose(primal.constraints[0].dual_value, [1.5, 1.75, 1.75, 2], atol=1e-6)
    assert_allclose(primal.constraints[1].dual_value, [0.5, 0.25, 0.25, 0], atol=1e-6)
    assert_allclose(primal.xi.value, [0, 0, 0, 3], atol=1e-6)
    assert_allclose(dual.alpha.value, [1.5, 1.75, 1.75, 2], atol=1e-6)
    assert_allclose([primal.b.value, dual.constraints[0].dual_value], -1, atol=1e-6)


@pytest.mark.parametrize("p", [1, 1.5, 2, math.pi, 10])
def test_primal_and_dual_agree_on_breast_cancer(p):
    primal, dual = (solved(build(*cancer(), p=p)) for build in (build_primal, build_dual))
    assert primal.value == pytest.approx(dual.value, rel=1e-6)
    assert verify(primal, dual)


def test_the_dual_finds_b_with_no_free_support_vector():
    case = hard_cases()["no-free/p1"]
    solution = solved(build_dual(hard_svm(case))).to_solution()
    assert case.b_low < case.b_high
    assert case.b_low - 1e-6 <= solution.b <= case.b_high + 1e-6


@both
@pytest.mark.parametrize("p", [1, 1.5, 2, math.pi])
def test_C_is_a_parameter_that_the_svm_follows(build, p):
    problem = build(svm.replace(p=p))
    assert problem.is_dpp()
    for C in (1e-2, 0, 100):
        problem.C.value = C
        value = problem.solve(enforce_dpp=True)
        assert problem.svm.C == problem.to_solution().svm.C == C
        assert value == pytest.approx(build_primal(svm.replace(C=C, p=p)).solve(), 1e-5, 1e-6)


@both
def test_C_cannot_cross_between_soft_and_hard(build):
    for before, after in [(1, math.inf), (math.inf, 1)]:
        problem = build(svm.replace(C=before))
        problem.C.value = after
        with pytest.raises(ValueError, match="Build a new problem"):
            problem.solve()


@both
def test_a_hard_margin_ignores_p_and_rows_of_zero_weight(build):
    problem = build([[-1], [5], [1]], [0, 0, 1], C=math.inf, p=math.pi, sample_weight=[1, 0, 3])
    assert problem.solve("osqp") == pytest.approx(0.5, rel=1e-4)
    assert verify(problem, tol=1e-4).support.tolist() == [0, 2]


@both
def test_the_defaults_are_clarabel_and_a_cold_start(build):
    problem = solved(build(svm), max_iter=2)
    assert problem.status == "user_limit"
    assert not verify(problem)
    assert problem.to_solution().solver == "clarabel"
    solved(problem, "clarabel", max_iter=2, warm_start=True)
    assert solved(problem, "clarabel", warm_start=True).status == "user_limit"  # it kept max_iter
    assert solved(problem, "clarabel").status == "optimal"
    assert solved(problem, solver=cp.SCS).to_solution().solver == "scs"
    assert solved(problem, solver_path=["OSQP"]).to_solution().solver == "osqp"


@both
def test_leftovers_are_never_returned(build):
    problem = solved(build(svm))
    earlier = problem.to_solution()
    problem.C.value = 5
    with pytest.raises(ValueError, match="not been solved since C changed"):
        problem.to_solution()
    assert solved(problem).to_solution().objective > earlier.objective
    assert verify(earlier)
    with pytest.raises(TypeError):
        problem.solve(no_such_option=1)
    with pytest.raises(SolverError, match="raised an error"):
        problem.to_solution()


@both
def test_an_overwritten_variable_leaves_no_answer(build):
    problem = solved(build(svm))
    for variable in problem.variables():
        earlier, variable.value = variable.value, variable.value + 1
        with pytest.raises(ValueError, match=f"since {variable.name()} changed"):
            verify(problem)
        variable.value = earlier
    assert verify(problem)
    problem.variables()[0].value[0] += 1
    with pytest.raises(ValueError, match="your own values as a Solution"):
        problem.to_solution()


@pytest.mark.parametrize(
    ("build", "status"), [(build_primal, "infeasible"), (build_dual, "unbounded")]
)
def test_overlapping_classes_leave_no_solution(build, status):
    problem = solved(build([[-1], [0], [1]], [1, 0, 1], C=math.inf))
    with pytest.raises(SolverError, match=f"status '{status}'.*witness"):
        problem.to_solution()


@both
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))]
)
def test_a_copy_is_rebuilt_unsolved(build, clone):
    problem = build(svm)
    problem.C.value = 4
    twin = clone(solved(problem))
    assert (type(twin), twin.status, twin.svm.C) == (type(problem), None, 4)
    assert twin.solve() == pytest.approx(problem.value)
    twin.C.value = 9
    assert verify(problem)


def test_a_pickle_solves_rightly_in_a_fresh_process():
    problems = [solved(build(svm.replace(p=1.5))) for build in (build_primal, build_dual)]
    script = "import pickle, sys; print(*(p.solve() for p in pickle.load(sys.stdin.buffer)))"
    output = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(problems))
    assert list(map(float, output.split())) == pytest.approx([p.value for p in problems])


@both
@pytest.mark.parametrize("p", [1.0004, 1.01, 2.0005, math.pi, 3000])
def test_p_is_never_rounded(build, p):
    problem = build([[-1], [1]], [0, 1], C=3, p=p)
    for variable in problem.variables():
        variable.value = np.full(variable.shape, 1.1)
    if build is build_primal:
        expected = 1.1**2 / 2 + 6 * 1.1**p
    else:
        problem.C.value = 1 / p  # so that phi is of a size that shows
        expected = 2.2 - 2.2**2 / 2 - 2 * (p - 1) / p * 1.1 ** (p / (p - 1))
    assert problem.objective.value == pytest.approx(expected, rel=1e-9)


@both
@pytest.mark.parametrize(
    ("solver", "p", "reason"),
    [
        ("osqp", 1.5, "OSQP solves quadratic programs, and p=1.5 is not one"),
        ("HiGHS", 3, "HIGHS solves quadratic programs"),
        pytest.param("ecos", math.pi, "ECOS has no power cones", marks=needs_ecos),
    ],
)
def test_an_unsuitable_backend_names_those_that_work(build, solver, p, reason):
    problem = build(svm.replace(p=p))
    with pytest.raises(ValueError, match=reason) as refusal:
        problem.solve(solver)
    suggested = str(refusal.value).split('"')[1::2]
    assert "clarabel" in suggested
    for name in suggested:
        assert verify(solved(problem, name), tol=1e-2), name


@pytest.mark.parametrize(
    ("solver", "message"),
    [
        ("clarabell", "no installed solver called 'clarabell'. Choose from native, clarabel"),
        ("native", r'Use solve\(problem.svm, "native"\)'),
        ("scipy", "linear programs only"),
    ],
)
def test_an_unknown_backend_is_refused(solver, message):
    with pytest.raises(ValueError, match=message):
        build_primal(svm).solve(solver)


def test_the_linear_dual_never_forms_the_gram_matrix():
    dual = build_dual(*blobs(50_000))
    assert max(constant.size for constant in dual.constants()) == 50_000 * 3


def test_a_kernel_has_a_dual_and_a_primal():
    xor = SVM([[1, 1], [-1, -1], [1, -1], [-1, 1]], [0, 0, 1, 1], C=math.inf, kernel=Polynomial(2))
    assert_allclose(solved(build_dual(xor)).alpha.value, 1 / 8, rtol=1e-6)
    assert_allclose(solved(build_primal(xor)).constraints[0].dual_value, 1 / 8, rtol=1e-6)
    assert verify(solved(build_dual(svm.X, svm.y, kernel=RBF(1), p=2)))


@both
def test_options_beside_an_svm_are_refused_not_ignored(build):
    with pytest.raises(TypeError, match=r"already fixes 'C'.*svm.replace\(C=...\)"):
        build(svm.replace(C=5), C=1.0)
    with pytest.raises(TypeError, match="already fixes 'y'"):
        build(svm, svm.y)
    with pytest.raises(TypeError, match="needs the labels"):
        build(svm.X)


@both
def test_printing_shows_names_and_not_data(build):
    text = str(build(*cancer()))
    assert "subject to" in text
    assert len(text) < 400


@pytest.mark.parametrize("seed", range(4))
def test_repeated_rows_leave_a_kernel_dual_right_on_a_solver_of_cones(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(50, 3))[rng.integers(50, size=80)]
    svm = SVM(points, np.resize([1, -1], 80), kernel=RBF(0.5))
    dual = build_dual(svm)
    optimum = dual.solve(cp.CLARABEL, use_quad_obj=False)
    assert optimum == pytest.approx(solve(svm).objective, rel=1e-6)


@pytest.mark.parametrize("layout", [np.array, sparse.csc_array])
@pytest.mark.parametrize("seed", range(4))
def test_a_singular_quadratic_form_in_a_constraint_is_compiled_rightly(seed, layout):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(20, 3))[rng.integers(20, size=40)]
    P = np.exp(-np.square(points[:, None] - points).sum(axis=2) / 2)
    values, vectors = np.linalg.eigh(P)
    root = vectors * np.sqrt(np.maximum(values, 0))
    primal = build_primal(rng.normal(size=(60, 40)), np.resize([1, -1], 60))
    by_form = primal.subject_to(cp.quad_form(primal.w, cp.psd_wrap(layout(P))) <= 0.01)
    by_norm = primal.subject_to(cp.norm(root.T @ primal.w) <= 0.1)
    assert by_form.solve(cp.CLARABEL) == pytest.approx(by_norm.solve(cp.CLARABEL), rel=1e-6)
    assert verify(solve(by_form))
