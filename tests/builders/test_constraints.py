"""Constraints added by `subject_to` are solved for, and `verify` judges them."""

import copy
import math
import pickle

import cvxpy as cp
import numpy as np
import pytest
from cases.problems import blobs, cancer
from scipy import sparse

import svmopt
from svmopt import SVM, Solution, SolverError, build_dual, build_primal, compare, solve, verify

X, y = blobs(40)
AFFINE = {
    "sign": lambda w, b: [w[0] <= 0],
    "box": lambda w, b: [w <= 0.25, w >= -0.25],
    "no intercept": lambda w, b: [b == 0],
    "large intercept": lambda w, b: [b >= 2],
    "sum": lambda w, b: [cp.sum(w) == 1],
    "scores": lambda w, b: [X[:3] @ w + b >= 2],
    "sparse": lambda w, b: [sparse.csr_array(X[:2]) @ w == b],
    "matrix": lambda w, b: [cp.vstack([w, 2 * w]) <= np.array([[0.1, 9, 9], [9, 0.3, 9]])],
    "cone": lambda w, b: [cp.NonNeg(0.1 - w)],
    "zero": lambda w, b: [w == 0],
    "other units": lambda w, b: [1e4 * w[1] <= 1e3],
}


@pytest.mark.parametrize("name", AFFINE)
@pytest.mark.parametrize("p", [1, 2])
def test_an_affine_constraint_enters_through_its_multiplier(name, p):
    primal = build_primal(X, y, p=p)
    constrained = primal.subject_to(*AFFINE[name](primal.w, primal.b))
    w, b = cp.Variable(3), cp.Variable()
    loss = cp.sum(cp.pos(1 - (y[:, None] * X) @ w - y * b) ** p)
    plain = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), AFFINE[name](w, b))
    assert constrained.solve() == pytest.approx(plain.solve(cp.CLARABEL), rel=1e-6)
    report, found = verify(constrained), constrained.to_solution()
    assert report
    assert report.dual_objective == pytest.approx(plain.value, rel=1e-6)
    assert verify(pickle.loads(pickle.dumps(found)))
    assert not verify(Solution(primal.svm, alpha=found.alpha, w=found.w, b=found.b))


@pytest.mark.parametrize("shift", [0, 100])
def test_a_constrained_hard_margin(shift):
    primal = build_primal(np.array([[3, 3], [4, 3], [1, 1]]) + shift, [1, 1, -1], C=math.inf)
    constrained = primal.subject_to(primal.w[0] <= 0)
    assert constrained.solve() == pytest.approx(0.5, rel=1e-6)
    assert verify(constrained)


@pytest.mark.parametrize(("least", "value"), [(-1, 0), (2, 6)])
def test_at_zero_cost_only_the_constraint_moves_w(least, value):
    primal = build_primal(X, y, C=0)
    constrained = primal.subject_to(primal.w >= least)
    assert constrained.solve() == pytest.approx(value, abs=1e-6)
    assert verify(constrained)


def test_the_advice_on_a_contradiction_does_not_drop_it():
    primal = build_primal(X, y)
    constrained = primal.subject_to(primal.w <= 0, primal.w >= 1)
    constrained.solve()
    with pytest.raises(SolverError, match=r"'infeasible'.*added constraints can all be met"):
        constrained.to_solution()


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_an_unfinished_solve_breaks_its_constraint():
    primal = build_primal(X, y)
    constrained = primal.subject_to(primal.w >= 5)
    constrained.solve("osqp", max_iter=2)
    assert "primal_feasibility" in verify(constrained).failed


def test_each_problem_keeps_its_own_answer():
    primal = build_primal(X, y)
    once = primal.subject_to(primal.w[0] == 0)
    twice = once.subject_to(primal.w[1] == 0)
    values = [problem.solve() for problem in (primal, once, twice)]
    assert values[0] < values[1] < values[2]
    for problem, value in zip((primal, once, twice), values, strict=True):
        report = verify(problem)
        assert report
        assert report.primal_objective == pytest.approx(value, rel=1e-6)


def test_a_parameter_of_the_users_is_followed():
    primal, cap = build_primal(X, y), cp.Parameter(name="cap", value=0.1)
    constrained = primal.subject_to(primal.w <= cap)
    constrained.solve()
    cap.value = 0.2
    with pytest.raises(ValueError, match="since cap changed"):
        verify(constrained)
    constrained.solve()
    assert verify(constrained)


@pytest.mark.parametrize(
    "constraint",
    [lambda p: cp.norm1(p.w) <= 0.5, lambda p: p.xi[0] == 0, lambda p: p.w[0] == cp.Variable()],
)
def test_other_constraints_are_judged_in_conic_form(constraint):
    primal = build_primal(X, y)
    constrained = primal.subject_to(constraint(primal))
    constrained.solve()
    assert constrained.to_solution().predict(X).shape == y.shape
    assert "Optimum confirmed" in repr(verify(constrained))


def test_misuse_is_refused():
    svm = SVM(X, y)
    primal, dual = build_primal(svm), build_dual(svm)
    with pytest.raises(TypeError, match=r"Unpack a list with \*"):
        primal.subject_to([primal.w >= 0])
    constrained = primal.subject_to(primal.w <= 0)
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.deepcopy(constrained)
    constrained.solve()
    dual.solve()
    with pytest.raises(ValueError, match="Check it alone"):
        verify(constrained, dual)


def test_an_infinite_bound_is_no_constraint():
    primal = build_primal(*cancer())
    bounded = primal.subject_to(primal.w <= np.r_[-1, np.full(29, np.inf)])
    bounded.solve()
    assert verify(bounded)
    assert primal.w.value[0] == pytest.approx(-1)


def test_a_refusal_quotes_only_the_start_of_a_constraint():
    primal = build_primal(X, y)
    ball = primal.subject_to(cp.norm(X[:30] @ primal.w) <= 1)
    with pytest.raises(ValueError, match="works on the primal") as refusal:
        solve(ball, form="dual")
    assert len(str(refusal.value)) < 400


STATEMENTS = {
    "SVM": lambda: SVM(X + 50, y),
    "p=1.5": lambda: SVM(X, y, p=1.5),
    "no intercept": lambda: SVM(X, y, intercept=False),
    "elastic net": lambda: SVM(X, y, penalty=svmopt.ElasticNet(0.5, 2)),
    "L1": lambda: SVM(X, y, penalty=svmopt.ElasticNet(0.5, 0)),
    "SVR": lambda: svmopt.SVR(X, X[:, 0] + y + 10),
    "SVR by nu": lambda: svmopt.SVR(X, X[:, 0] + y + 10, nu=0.4),
    "nu": lambda: svmopt.NuSVM(X, y, nu=0.7),
    "one class": lambda: svmopt.OneClassSVM(X + 2),
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_every_way_gives_the_same_optimum_and_multipliers(name):
    primal = build_primal(STATEMENTS[name]())
    w, bounds = primal.w, np.array([[-0.2], [np.inf]])
    added = [w[1] + primal.b / 100 == 0.3, cp.reshape(w[::2], (2, 1), order="F") <= bounds]
    constrained = primal.subject_to(*added)
    found = [solve(constrained, solver) for solver in ("native", "clarabel")]
    found.append(solve(constrained, form="dual"))
    assert w.value is None
    dual, value = build_dual(constrained), constrained.solve()
    assert dual.solve() == pytest.approx(value, rel=1e-6)
    assert verify(constrained, dual, tol=1e-5)
    for solution in [*found, pickle.loads(pickle.dumps(dual.to_solution()))]:
        assert verify(solution)
        assert solution.objective == pytest.approx(value, rel=1e-6)
        for ours, theirs in zip(solution.constraint_multipliers, added, strict=True):
            assert np.shape(ours) == theirs.shape
            assert ours == pytest.approx(theirs.dual_value, rel=2e-3, abs=1e-6)


def test_compare_keeps_the_constraints():
    primal = build_primal(X, y)
    constrained = primal.subject_to(primal.w <= 0.1)
    values = [row.report.primal_objective for row in compare(constrained, ["native", "clarabel"])]
    assert values == pytest.approx(3 * [constrained.solve()], rel=1e-6)


@pytest.mark.parametrize("solver", [None, "clarabel"])
def test_constraints_that_cannot_be_met(solver):
    primal = build_primal([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=math.inf)
    w = primal.w
    with pytest.raises(svmopt.InfeasibleError, match="contradict each other"):
        solve(primal.subject_to(w >= 0.1, 1e4 * cp.sum(w) == 7), solver)
    with pytest.raises(svmopt.InfeasibleError, match="together with a hard margin"):
        solve(primal.subject_to(w <= 0.4), solver)
    twice = solve(primal.subject_to(w[0] == 0.1, 3 * w[0] == 0.3), solver)
    assert twice.w == pytest.approx([0.1, 0.9], rel=1e-5)
    overlapping = build_primal([[0], [1], [2]], [1, -1, 1], C=math.inf)
    with pytest.raises(svmopt.NotSeparableError):
        solve(overlapping.subject_to(overlapping.w >= 0), solver)


@pytest.mark.parametrize("solver", [None, "clarabel"])
def test_solve_at_zero_cost_keeps_the_constraint(solver):
    primal = build_primal(X, y, C=0)
    assert solve(primal.subject_to(primal.w >= 2), solver).objective == pytest.approx(6)


def test_a_constraint_is_not_taken_for_a_sample_of_the_other_class():
    primal = build_primal(X + 3 * y[:, None] + 100, y, C=math.inf)
    for added in [cp.sum(primal.w) == 3], [primal.w[0] <= 0, primal.b >= -50]:
        constrained = primal.subject_to(*added)
        assert solve(constrained, "native").objective == pytest.approx(constrained.solve())


def test_a_sign_constraint_is_not_met_by_clipping():
    primal = build_primal([[1, -2], [-1, 2]], [1, -1], C=10)
    found = solve(primal.subject_to(primal.w >= 0))
    assert [found.objective, *found.w] == pytest.approx([0.5, 1, 0], abs=1e-9)


@pytest.mark.parametrize(("bound", "right"), [(0.1, [0.26, 0.4, 0.6]), (0, [5 / 18, 1 / 3, 2 / 3])])
def test_a_bound_on_the_covariance_with_a_group(bound, right):
    X, group = np.array([[1.0, 1], [5, -1], [-1, -1], [-5, 1]]), np.array([1, 0, 0, 1])
    c, primal = (group - group.mean()) @ X / len(X), build_primal(X, [1, 1, -1, -1], C=10)
    found = solve(primal.subject_to(c @ primal.w <= bound, c @ primal.w >= -bound))
    assert [found.objective, *found.w] == pytest.approx(right, abs=1e-9)


@pytest.mark.parametrize("solver", ["native", "clarabel"])
def test_an_upper_bound_holds_where_a_larger_w_would_cost_less(solver):
    """With w at its bound of 0.75, both rows have a slack of 0.25, which w = 1 would remove."""
    primal = build_primal([[-1], [1]], [-1, 1], C=10, p=2)
    solution = solve(primal.subject_to(primal.w <= 0.75), solver)
    assert solution.w == pytest.approx([0.75])
    assert solution.objective == pytest.approx(0.75**2 / 2 + 20 * 0.25**2)
