"""A problem is checked and solved on a copy, which changes nothing that the user holds."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
from cases.edits import data, pair
from cases.problems import blobs

from svmopt import build_dual, build_primal, compare, solve, verify
from svmopt.duality import reference
from svmopt.duality.snapshot import Snapshot, values_of


@pytest.fixture
def eager_threads():
    """Let threads take turns often, and undo what they do to the warning filters."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with warnings.catch_warnings():
        yield
    sys.setswitchinterval(before)


@pytest.mark.usefixtures("eager_threads")
def test_threads_may_solve_different_edits_of_one_primal():
    """With w at most t, every thread gets the optimum t²/2 + 2 (1 - t)."""
    primal = pair()

    def outcome(k):
        t = 0.1 + k % 7 / 10
        try:
            solution = solve(primal.subject_to((cp.norm(primal.w) if k % 2 else primal.w) <= t))
        except Exception as error:
            return type(error).__name__
        if not verify(solution):
            return "fails"
        is_right = solution.objective == pytest.approx(t * t / 2 + 2 * (1 - t), rel=1e-5)
        return "right" if is_right else "wrong, and passes"

    assert {outcome(0), outcome(1)} == {"right"}
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(outcome, range(120)))
    assert {name: outcomes.count(name) for name in set(outcomes)} == {"right": 120}


@pytest.mark.usefixtures("eager_threads")
def test_threads_leave_the_warning_filters_as_they_were():
    """The same filters after threads have each solved a problem of their own."""

    def work(_):
        primal = pair()
        return solve(primal.subject_to(cp.norm(primal.w) <= 0.5))

    work(0)  # an import may add filters
    before = list(warnings.filters)
    for _ in range(10):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
        assert [entry for entry in warnings.filters if entry not in before] == []


AFFINE = {
    # The sum of w is at most 0.2; that of any two entries at most 0.1; each at most 0.05.
    "sum of upper_tri": lambda w: cp.sum(cp.upper_tri(w[:, None] + w[None, :]) - 0.1) <= 0,
    "upper_tri": lambda w: cp.upper_tri(w[:, None] + w[None, :]) <= 0.1,
    "first power": lambda w: w**1 <= 0.05,
}


@pytest.mark.parametrize("name", AFFINE)
def test_an_affine_constraint_means_what_it_means_to_cvxpy(name):
    """w = 0.05 in each entry, by symmetry, since w = 0.25 without the constraint."""
    primal = build_primal([[-1] * 4, [1] * 4], [-1, 1])
    solution = solve(primal.subject_to(AFFINE[name](primal.w)))
    assert solution.w == pytest.approx([0.05] * 4, abs=1e-4)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("solver", ["highs", "piqp"])
def test_compare_does_not_blame_a_solver_for_bounds_that_cvxpy_made_up(solver):
    """On the usual hand-written SVM the solver passes."""
    (X, y), w, b = blobs(40, 2), cp.Variable(2), cp.Variable()
    hinge = cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + hinge))
    (row,) = compare(problem, [solver], forms=["primal"])
    assert row.report


@pytest.mark.parametrize("solver", ["highs", "piqp"])
def test_an_added_hinge_term_has_the_same_optimum_under_every_backend(solver):
    """The objective that Clarabel finds."""
    X, y = blobs(40, 2)
    primal = build_primal(X, y)
    edited = primal.plus(cp.sum(cp.pos(2 - cp.multiply(y, X @ primal.w + primal.b))))
    assert solve(edited, solver).objective == pytest.approx(solve(edited).objective, rel=1e-5)


def test_solve_drops_the_warnings_of_cvxpy_that_it_means_to_drop():
    """No advice on repeated solves from cvxpy, since `solve` works on a private copy."""
    primal, a = build_primal(*blobs(20)), cp.Parameter(value=1.0, nonneg=True)
    edited = primal.plus(a * a * cp.norm1(primal.w))
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        solve(edited)
    assert not [warning for warning in seen if "DPP" in str(warning.message)]


def test_the_real_part_of_w_is_w():
    primal = pair()
    assert solve(primal.subject_to(cp.real(primal.w) <= 0.5)).w == pytest.approx([0.5])


@pytest.mark.usefixtures("eager_threads")
def test_threads_may_call_solve_on_different_edits_of_one_primal():
    primal = pair()

    def error(t):
        edited = primal.subject_to(cp.norm(primal.w) <= t)
        value = edited.solve()
        return max(abs(value - (t * t / 2 + 2 * (1 - t))), abs(edited.to_solution().w[0] - t))

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(error, np.linspace(0.1, 0.9, 40))) < 1e-5


def test_a_check_writes_to_no_variable_and_no_warning_filter(monkeypatch):
    primal, t = build_primal(*data()), cp.Variable(name="t")
    edited = primal.plus(t**3).subject_to(cp.norm(primal.w) <= t)
    edited.solve()
    by_hand = cp.Problem(edited.objective, edited.constraints)
    theirs = {id(v) for v in (*edited.variables(), *edited.constraints[-1].dual_variables)}

    def watched(variable, name, value):
        assert id(variable) not in theirs or name != "_value"
        object.__setattr__(variable, name, value)

    with monkeypatch.context() as patch:
        patch.setattr(cp.Variable, "__setattr__", watched, raising=False)
        patch.delattr(warnings, "catch_warnings")
        assert verify(edited)
        assert verify(by_hand)
        assert verify(solve(edited))
        assert all(row.report for row in compare(edited, ["clarabel"], forms=["primal"]))
        with pytest.raises(AssertionError):
            t.value = 1


def test_to_solution_runs_no_solver(monkeypatch):
    primal = build_primal(*data())
    edited = primal.subject_to(cp.norm(primal.w) <= 0.5)
    value = edited.solve("scs", eps=1e-9)
    with monkeypatch.context() as patch:
        patch.delattr(reference, "run_clarabel")
        solution = edited.to_solution()
        assert solution.objective == pytest.approx(value)
    assert verify(solution)


def test_a_solution_keeps_the_problem_as_it_was():
    primal, radius, centre = pair(), cp.Parameter(value=0.25), np.zeros(1)
    edited = primal.subject_to(cp.norm(primal.w - centre) <= radius)
    edited.solve("clarabel")
    solution = edited.to_solution()
    radius.value, centre[0], primal.C.value = 0.9, 5, 7
    assert verify(solution)
    assert solution.objective == pytest.approx(0.25**2 / 2 + 1.5)


RNG = np.random.default_rng(0)
A, M = RNG.normal(size=(6, 3)), RNG.normal(size=(3, 3))
S = M @ M.T + np.eye(3)
#: Variables with each attribute, and atoms that keep a part outside their arguments.
UNUSUAL = {
    "complex": ({"shape": 3, "complex": True}, lambda x: cp.sum_squares(A @ x - 1j) + cp.norm1(x)),
    "hermitian": ({"shape": (3, 3), "hermitian": True}, lambda X: cp.norm(X - M - 1j * S, "fro")),
    "diagonal": ({"shape": (3, 3), "diag": True}, lambda X: cp.sum_squares(X - M)),
    "sparse": ({"shape": (3, 3), "sparsity": ([0, 1], [1, 2])}, lambda X: cp.sum_squares(X - M)),
    "semidefinite": ({"shape": (3, 3), "PSD": True}, lambda X: cp.trace(S @ X) - cp.log_det(X)),
    "bounds": ({"shape": 3, "bounds": [-1, cp.Parameter(value=0.2)]}, lambda x: cp.norm(x - 1)),
    "huber": (
        {"shape": 3},
        lambda x: cp.sum(cp.huber(A @ x - 1, cp.Parameter(nonneg=True, value=0.3))),
    ),
    "matrix parameter": (
        {"shape": 3},
        lambda x: cp.quad_form(x, cp.Parameter((3, 3), PSD=True, value=S)) + cp.sum(x),
    ),
    "concave form": ({"shape": 3}, lambda x: cp.sum(x) - cp.quad_form(x, -S)),
    "three axes": ({"shape": (2, 2, 2), "nonpos": True}, lambda x: cp.sum_squares(x - 1)),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", UNUSUAL)
def test_the_copy_has_the_optimum_of_the_original(name):
    attributes, objective = UNUSUAL[name]
    x = cp.Variable(**attributes)
    problem = cp.Problem(cp.Minimize(objective(x)))
    value = problem.solve(cp.CLARABEL)
    assert verify(problem)
    assert build_dual(problem).solve() == pytest.approx(value, rel=1e-5)
    assert not Snapshot.of(problem.objective, []).problem().parameters()
    x.save_value(0.5 * values_of(problem)[x.id] - (name == "three axes"))
    assert not verify(problem)
