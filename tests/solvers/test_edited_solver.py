"""The native solver on edited models, against hand-written cvxpy models and closed forms."""

import math

import cvxpy as cp
import numpy as np
import pytest
from cases.edits import data, pair
from scipy import sparse

from svmopt import (
    RBF,
    SVM,
    SVR,
    AccuracyWarning,
    ElasticNet,
    NuSVM,
    OneClassSVM,
    Polynomial,
    SolverError,
    build_primal,
    compare,
    solve,
    verify,
)
from svmopt.duality import direct, reference
from svmopt.duality.internals import Compiled
from svmopt.solvers import cone_barrier

X, y = data(n=120)
TARGETS = X @ np.arange(6) + np.random.default_rng(1).normal(size=len(y))
APART = X + 3 * y[:, None]
TIGHT = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}


def grouped(w, b):
    return 3 * cp.norm(w[:3]) + cp.norm(w[3:]), [cp.norm(w) <= 0.8]


def auxiliary(w, b):
    t = cp.Variable(nonneg=True)
    return 2 * t, [cp.abs(w) <= t, cp.abs(b - 0.3) <= t / 4]


def equalities(w, b):
    """Return an edit with no inequality, whose last equality follows from the others."""
    return cp.sum_squares(cp.diff(w)), [w[0] == w[1], w[1] == w[2], w[0] == w[2]]


def exponential(w, b):
    return cp.log_sum_exp(3 * w) + cp.square(b - 1), [w >= 0]


def semidefinite(w, b):
    return cp.normNuc(cp.reshape(w, (2, 3), order="F")), [cp.sum(w) == 2]


def edited(svm, edit):
    primal = build_primal(svm)
    term, constraints = edit(primal.w, primal.b)
    return primal.plus(term).subject_to(*constraints)


def by_hand(X, y, C, edit):
    """Return the optimum of an edited hinge-loss SVM that is written in plain cvxpy."""
    w = cp.Variable(X.shape[1])
    b = cp.Variable()
    term, constraints = edit(w, b)
    loss = cp.sum(cp.pos(1 - (y[:, None] * X) @ w - y * b))
    objective = (cp.sum_squares(w) / 2 + term) / max(C, 1) + min(C, 1) * loss
    return max(C, 1) * cp.Problem(cp.Minimize(objective), constraints).solve(cp.CLARABEL, **TIGHT)


STATEMENTS = {
    "hinge": SVM(X, y),
    "squared": SVM(X, y, p=2),
    "near 1": SVM(X, y, p=1.1),
    "steep": SVM(X, y, p=4),
    "hard": SVM(APART, y, C=math.inf),
    "weighted": SVM(X, y, sample_weight=np.resize([0, 1e-3, 1, 30, 2], len(y))),
    "sparse": SVM(sparse.csr_array(X * (abs(X) > 1.5)), y),
    "L1": SVM(X, y, penalty=ElasticNet(1, 0)),
    "elastic": SVM(X, y, penalty=ElasticNet(1, 0.3)),
    "no intercept": SVM(X, y, intercept=False),
    "regression": SVR(X, TARGETS),
    "nu regression": SVR(X, TARGETS, nu=0.5),
    "nu": NuSVM(10 * APART, y, nu=0.5),
    "one class": OneClassSVM(X + 5),
}


@pytest.mark.parametrize("solver", ["native", "clarabel"])
@pytest.mark.parametrize("edit", [grouped, auxiliary, exponential, semidefinite])
@pytest.mark.parametrize("name", STATEMENTS)
def test_every_statement_takes_every_cone(name, edit, solver):
    problem = edited(STATEMENTS[name], edit)
    solution = solve(problem, solver)
    assert solution.solver == solver
    assert verify(solution)
    optimum = cp.Problem(problem.objective, problem.constraints).solve(cp.CLARABEL)
    assert solution.objective == pytest.approx(optimum, rel=2e-6)


HARD = {
    "badly scaled columns": (X * np.logspace(-4, 4, 6), y, 1),
    "shifted columns": (X + 1e3, y, 1),
    "tiny C": (X, y, 1e-5),
    "huge C": (X, y, 1e8),
    "duplicate rows": (np.tile(X[:10], (12, 1)), y, 1),
    "duplicates of both labels": (np.r_[X, X[:60]], np.r_[y, -y[:60]], 1),
    "more columns than rows": (X[:4], y[:4], 1),
    "an empty column": (X * (np.arange(6) != 2), y, 1),
}


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")  # of the model by hand
@pytest.mark.parametrize("edit", [grouped, auxiliary, equalities])
@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("by_newton", [True, False], ids=["Newton's steps", "whole solves"])
def test_the_hard_cases_with_edits(name, edit, by_newton, monkeypatch):
    if by_newton:
        monkeypatch.delattr(direct.Steps, "step")
    else:
        monkeypatch.setattr(cone_barrier, "is_supported", lambda form: False)
    rows, labels, C = HARD[name]
    solution = solve(edited(SVM(rows, labels, C=C), edit), "native")
    assert verify(solution)
    assert solution.objective == pytest.approx(by_hand(rows, labels, C, edit), rel=1e-6)


@pytest.mark.parametrize("solver", ["native", "clarabel"])
def test_a_far_shift_of_the_data_changes_only_b(solver):
    solution = solve(edited(SVM(X + 1e7, y), grouped), solver)
    assert verify(solution)
    assert solution.objective == pytest.approx(by_hand(X, y, 1, grouped), rel=1e-6)


def test_constraints_far_from_the_start_are_reached():
    shifted = build_primal(X + 1e5, y)
    problem = shifted.plus(cp.norm1(shifted.w)).subject_to(cp.sum(shifted.w) == 1, shifted.b == 0)
    assert verify(solve(problem, "native"))
    small = build_primal(X, y, C=1e-6)
    solution = solve(small.subject_to(cp.norm(small.w - 1e3) <= 1), "native")
    assert solution.w == pytest.approx(np.full(6, 1e3 - 1 / math.sqrt(6)))


def test_a_closed_form_with_its_multipliers():
    primal = pair()
    solution = solve(primal.subject_to(cp.abs(primal.w) <= 0.5), "native", tol=1e-9)
    assert solution.w == pytest.approx([0.5])
    assert solution.alpha == pytest.approx([1, 1])
    assert solution.constraint_multipliers[0] == pytest.approx([1.5])


@pytest.mark.parametrize("solver", ["native", "clarabel"])
def test_b_is_the_middle_of_its_optimal_interval(solver):
    """At w = 0.1 the loss is level for b from -1 to 0.7."""
    primal = build_primal([[0], [1], [2], [3]], [-1, -1, 1, 1])
    assert solve(primal.subject_to(cp.norm(primal.w) <= 0.1), solver).b == pytest.approx(-0.15)


@pytest.mark.parametrize("solver", ["native", None])
def test_an_edit_that_cannot_be_met_is_shown_to_be(solver):
    soft = build_primal(X, y)
    hard = build_primal(APART, y, C=math.inf)
    for problem in (
        soft.subject_to(cp.norm(soft.w) <= 1, soft.w >= 1),
        hard.subject_to(cp.norm(hard.w) <= 1e-2),
    ):
        with pytest.raises(SolverError, match="is infeasible"):
            solve(problem, solver)
        assert problem.solve() == math.inf
    with pytest.raises(SolverError, match="is unbounded"):
        solve(soft.plus(1000 * soft.b), solver)


@pytest.mark.parametrize("kernel", [RBF(0.2), Polynomial(2)])
def test_a_kernel_edit(kernel):
    primal = build_primal(X[:60, :2], y[:60], kernel=kernel)
    problem = primal.subject_to(cp.abs(primal.decision_function(X[-5:, :2])) <= 0.1)
    solution = solve(problem, "native")
    assert abs(solution.decision_function(X[-5:, :2])).max() == pytest.approx(0.1, rel=1e-4)
    assert solution.objective == pytest.approx(problem.solve(cp.CLARABEL), rel=1e-6)


@pytest.mark.parametrize(
    ("n", "reads_xi", "solver"),
    [(3000, False, "native"), (30, False, "clarabel"), (30, True, "clarabel")],
)
@pytest.mark.parametrize("by_method", [False, True])
def test_a_checked_answer_takes_one_compilation_and_one_solve(
    monkeypatch, n, reads_xi, solver, by_method
):
    problem = edited(SVM(*data(n=n)), grouped)
    problem = problem.subject_to(problem.xi <= 3) if reads_xi else problem
    compiled = []
    solved = []
    compile_problem = Compiled.__init__
    solve_form = direct.solve
    monkeypatch.setattr(Compiled, "__init__", lambda *a: compiled.append(a) or compile_problem(*a))
    monkeypatch.setattr(direct, "solve", lambda *a: solved.append(a) or solve_form(*a))
    monkeypatch.delattr(reference, "run_clarabel")
    if by_method:
        assert problem.solve() == pytest.approx(problem.to_solution().objective)
        assert problem.constraints[0].dual_value @ data(n=n)[1] == pytest.approx(0, abs=1e-5)
    answer = problem.to_solution() if by_method else solve(problem)
    assert verify(problem if by_method else answer)
    assert (answer.solver, len(compiled), len(solved)) == (solver, 1, int(solver != "native"))
    assert (len(compiled[0][0].form.b) > n) == reads_xi


def test_the_time_limit_stops_the_solver_and_its_check(monkeypatch):
    problem = edited(SVM(*data(n=3000)), grouped)
    monkeypatch.delattr(reference, "run_clarabel")
    monkeypatch.delattr(direct, "run_clarabel")
    with pytest.warns(AccuracyWarning, match="time limit"):
        assert solve(problem, time_limit=1e-9).solver == "native"
    with pytest.warns(UserWarning, match="inaccurate"):
        problem.solve(time_limit=1e-9)
    assert problem.status == cp.USER_LIMIT


def test_too_many_columns_are_refused_by_name_and_go_to_clarabel_by_default():
    primal = build_primal(sparse.random_array((40, 5000), density=0.03, rng=0), y[:40])
    problem = primal.subject_to(cp.norm(primal.w) <= 0.5)
    with pytest.raises(ValueError, match="takes 2,000 columns"):
        solve(problem, "native")
    assert verify(solve(problem))


def test_compare_offers_the_native_solver_unless_an_edit_reads_xi():
    problem = edited(SVM(X, y), grouped)
    first = compare(problem, forms=["primal"])[0]
    assert (first.solver, first.status, first.report.ok) == ("native", "optimal", True)
    assert compare(problem.subject_to(problem.xi <= 3), forms=["primal"])[0].solver != "native"
