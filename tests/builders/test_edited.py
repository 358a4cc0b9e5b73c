"""Any other edit, and any hand-written problem, gets a dual, a check and a comparison."""

import math
import pickle
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
from cases.edits import MODELS, data, pair, unwarned
from cases.problems import blobs

import svmopt
from svmopt import (
    SVR,
    AccuracyWarning,
    ElasticNet,
    Solution,
    SolverError,
    build_dual,
    build_primal,
    compare,
    cross_validate,
    solve,
    verify,
)
from svmopt.duality import reference
from svmopt.duality.snapshot import Snapshot

X, y = data()
TIGHT = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}
pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.mark.parametrize("name", MODELS)
def test_the_dual_matches_and_only_the_optimum_is_confirmed(name):
    problem = MODELS[name](X, y, 1.0)
    dual = build_dual(problem)
    assert dual.solve(**TIGHT) == pytest.approx(problem.solve("CLARABEL", **TIGHT), rel=1e-7)
    assert verify(problem)
    assert verify(problem, dual)
    problem.solve("CLARABEL", max_iter=3)
    assert "not confirmed" in repr(verify(problem))
    assert not verify(problem, dual)


def test_the_models_cover_every_cone():
    problems = [make(X, y, 1.0) for make in MODELS.values()]
    forms = [Snapshot.of(p.objective, p.constraints).compiled.form for p in problems]
    blocks = [block for form in forms for block in form.blocks]
    assert len({block.kind for block in blocks}) == 6
    assert {block.rows.shape[1] for block in blocks if block.kind == "power"} == {3, 4}


@pytest.mark.parametrize("name", ["semidefinite", "exponential", "power", "mean"])
def test_a_broken_cone_is_seen(name):
    problem = MODELS[name](X, y, 1.0)
    problem.solve("CLARABEL", **TIGHT)
    cone = next(c for c in problem.constraints if isinstance(c, cp.constraints.cones.Cone))
    bounded = next(v for v in cone.variables() if v.name() not in ("w", "b"))
    bounded.value = bounded.value * (1.01 if name == "mean" else 0.99)
    assert "primal_feasibility" in verify(problem).failed


def test_a_solution_stands_for_its_edit(tmp_path):
    primal, t = build_primal(X, y), cp.Variable(name="t")
    edited = primal.plus(3 * t).subject_to(cp.norm(primal.w) <= t)
    found = pickle.loads(pickle.dumps(solve(edited)))
    assert (t.value, primal.w.value, edited.status) == (None, None, None)
    assert found.objective == pytest.approx(edited.solve(), rel=1e-6)
    assert found.value_of("t") == pytest.approx(np.linalg.norm(found.w), rel=1e-6)
    assert found.constraint_multipliers == pytest.approx([3], rel=1e-5)
    report = verify(found)
    assert report
    assert np.array_equal(report.outliers, np.flatnonzero(found.xi > 1e-4))
    found.save(tmp_path / "model.json")
    with pytest.raises(ValueError, match="constraint"):
        svmopt.Solution.from_model(svmopt.load(tmp_path / "model.json"), X, y)
    with pytest.raises(ValueError, match=r"constraint|edit"):
        svmopt.certify(found)


@pytest.mark.parametrize("name", ["ball", "logistic"])
def test_compare_leaves_the_values_alone(name):
    problem = MODELS[name](X, y, 1.0)
    value = problem.solve("CLARABEL", **TIGHT)
    before = [variable.value.copy() for variable in problem.variables()]
    rows = compare(problem, ["native", "clarabel", "osqp"], options={"clarabel": TIGHT})
    is_written = name == "logistic"
    assert [row.status == "unsupported" for row in rows] == [is_written, False, False, True, True]
    for row in rows[is_written:3]:
        assert row.report.primal_objective == pytest.approx(value, rel=1e-6)
    assert "passed" in repr(rows)
    assert all(map(np.array_equal, before, [variable.value for variable in problem.variables()]))
    assert verify(problem)


def test_an_optimum_of_zero_needs_a_scale():
    x = cp.Variable(6)
    problem = cp.Problem(cp.Minimize(cp.norm1(X @ x - X @ np.arange(6))))
    x.value = np.arange(6) + 1e-10
    assert "as scale" in repr(verify(problem))
    assert verify(problem, scale=1)
    x.value = x.value + 1e-3
    assert not verify(problem, scale=1)
    with pytest.raises(ValueError, match="leave out scale"):
        verify(solve(svmopt.SVM(X, y)), scale=1)


def test_domains_infinite_bounds_and_no_rows():
    x = cp.Variable()
    problem = cp.Problem(cp.Minimize(cp.square(x) + cp.abs(x)), [cp.inv_pos(x) <= 1, x <= np.inf])
    assert build_dual(problem).solve() == pytest.approx(2, rel=1e-6)
    x.value = -1  # the optimal value, outside the domain
    assert verify(problem).failed == ("primal_feasibility",)
    free = cp.Problem(cp.Minimize(cp.square(x) + 2 * x))
    assert verify(free)
    assert build_dual(free).solve() == pytest.approx(-1, rel=1e-6)


@pytest.mark.filterwarnings("ignore::FutureWarning")  # cvxpy's, from inside FiniteSet
@pytest.mark.parametrize("by_set", [False, True])
def test_integer_constraints_solve_on_a_named_solver_and_nothing_judges_them(by_set):
    pytest.importorskip("ecos")
    primal = build_primal([[1], [-1]], [1, -1], C=0.2)  # free, w is 0.4
    whole = cp.FiniteSet(primal.w, [-1, 2]) if by_set else primal.w == 2 * cp.Variable(integer=True)
    edited = primal.subject_to(whole, primal.w >= 0.1)
    with pytest.raises(cp.SolverError, match="no integer variables"):
        edited.solve()
    assert edited.solve(solver="ECOS_BB") == pytest.approx(2, rel=1e-5)
    assert edited.to_solution().w == pytest.approx([2], rel=1e-5)
    for call in (verify, solve, build_dual, compare):
        with pytest.raises(ValueError, match="integer variables"):
            call(edited)


def test_a_constraint_that_is_not_convex_is_refused_by_whatever_needs_its_dual():
    primal = build_primal(X, y)
    for call in (solve, build_dual, compare):
        with pytest.raises(ValueError, match="not convex"):
            call(primal.subject_to(cp.norm(primal.w) >= 1))


def test_misuse_is_refused():
    primal = build_primal(X, y)
    ball = primal.subject_to(cp.norm(primal.w) <= 0.5)
    other = build_dual(primal.subject_to(cp.norm(primal.w) <= 0.6))
    ball.solve(), other.solve()
    for words, call in {
        "not convex": lambda: primal.plus(-cp.norm(primal.w)),
        "real scalar": lambda: primal.plus(cp.abs(primal.w)),
        "integer": lambda: primal.plus(cp.Variable(integer=True)),
        "another problem": lambda: verify(ball, other),
        "not of xi": lambda: solve(ball.subject_to(primal.xi <= 2), "native"),
        "no options": lambda: solve(ball, "native", options={"cache_size": 1}),
        "cannot use start": lambda: solve(ball, start=solve(primal)),
        "lacks a cone.*clarabel": lambda: solve(ball, "osqp"),
        "no answer to check": lambda: verify(MODELS["linear"](X, y, 1.0)),
    }.items():
        with pytest.raises(ValueError, match=words):
            call()
    with pytest.raises(TypeError, match="Leave out 'C'"):
        build_dual(ball, C=2)
    with pytest.raises(SolverError, match="edits can be met"):
        solve(ball.subject_to(primal.w >= 1))


def test_idle_loose_bounds_do_not_spoil_an_edited_model():
    """The optimum without the bounds, and no warning, since |w| is about 1."""
    primal = build_primal(*blobs(20))
    edited = primal.plus(cp.norm(primal.w))
    optimum = cp.Problem(edited.objective, edited.constraints).solve(cp.CLARABEL)
    solution = unwarned(edited.subject_to(primal.w <= 1e12, primal.w >= -1e12))
    assert solution is not None
    assert solution.objective == pytest.approx(optimum, rel=1e-5)


def test_an_edited_model_whose_w_is_zero_is_constant():
    """w = 0, as no slope of the loss comes near 1000; so constant, with margin inf."""
    primal = build_primal(*blobs(20))
    solution = solve(primal.plus(1000 * cp.norm1(primal.w)))
    assert (solution.is_constant, solution.margin) == (True, math.inf)


WITHOUT_ECOS = """
import sys
sys.modules["ecos"] = None
import cvxpy as cp
from svmopt import build_primal

primal, used = build_primal([[3, 3], [4, 3], [1, 1]], [1, 1, -1]), cp.Variable(2, boolean=True)
try:
    primal.subject_to(cp.abs(primal.w) <= 10 * used, cp.sum(used) <= 1).solve()
except cp.SolverError as error:
    print(error)
"""


def test_the_advice_on_integer_variables_can_be_followed_without_ecos():
    """With no ECOS, as on Python 3.13, advice that names it says to install it."""
    run = subprocess.run([sys.executable, "-c", WITHOUT_ECOS], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "pip install ecos" in run.stdout


@pytest.mark.parametrize("kind", ["affine", "conic"])
def test_an_outside_answer_is_judged_with_the_edit(kind):
    primal = pair()
    edited = primal.subject_to((primal.w if kind == "affine" else cp.abs(primal.w)) <= 0.5)
    verdicts = [verify(Solution(edited, w=[w], b=0)).ok for w in (0.25, 0.5, 1)]
    assert verdicts == [False, True, False]
    (multiplier,) = Solution(edited, w=[0.5], b=0).constraint_multipliers
    assert multiplier == pytest.approx([1.5])


def test_an_outside_answer_gives_the_values_of_added_variables():
    primal, t = pair(), cp.Variable(name="t")
    edited = primal.plus(1.5 * t).subject_to(cp.abs(primal.w) <= t)
    assert verify(Solution(edited, w=[0.5], b=0, values={"t": 0.5}))
    assert not verify(Solution(edited, w=[0.5], b=0, values={"t": 0.6}))
    with pytest.raises(ValueError, match="needs a value for 't'"):
        Solution(edited, w=[0.5], b=0)
    with pytest.raises(ValueError, match="No one variable is named 's'"):
        Solution(edited, w=[0.5], b=0, values={"t": 0.5, "s": 1})
    with pytest.raises(TypeError, match="takes w and b"):
        Solution(edited, alpha=[1, 1])


@pytest.mark.parametrize("call", [solve, build_dual, compare, lambda svm: cross_validate(svm, [1])])
def test_the_statement_of_an_edited_solution_is_not_taken_for_the_whole(call):
    primal = build_primal(X, y)
    solution = pickle.loads(pickle.dumps(solve(primal.subject_to(primal.w <= 0.1))))
    for svm in (solution.svm, solution.svm.replace(C=2), solution.svm.replace(X=2 * X)):
        with pytest.raises(ValueError, match="lacks the edit"):
            call(svm)
    assert call(primal.svm) is not None


def test_constant_loss_does_not_hide_the_w_of_an_edited_model():
    primal = build_primal(X, y, C=1e-9)
    edited, best = primal.subject_to(cp.norm(primal.w) <= 1), solve(primal.svm)
    assert verify(Solution(edited, w=best.w, b=best.b), tol=1e-4)
    assert not verify(Solution(edited, w=-best.w, b=best.b), tol=1e-4)


@pytest.mark.parametrize("kind", ["affine", "conic"])
def test_a_dual_follows_a_parameter_of_its_edit(kind):
    primal, tau = build_primal(X, y), cp.Parameter(value=0.1, name="tau")
    bounded = primal.subject_to((primal.w[0] if kind == "affine" else cp.norm(primal.w)) <= tau)
    dual = build_dual(bounded)
    for tau.value in (0.1, 0.5):
        assert dual.solve() == pytest.approx(bounded.solve(), rel=1e-6)
        assert verify(bounded, dual)
        assert verify(dual.to_solution())


def test_the_dual_of_a_primal_follows_its_C():
    primal = build_primal(X, y)
    signed = primal.subject_to(primal.w >= 0)
    dual = build_dual(signed)
    primal.C.value = 5
    assert dual.solve() == pytest.approx(signed.solve(), rel=1e-5)
    assert verify(signed, dual, tol=1e-5)


@pytest.mark.filterwarnings("ignore::svmopt.AccuracyWarning")
def test_no_search_for_a_dual_point_starts_after_the_time_limit(monkeypatch):
    primal = build_primal(X, y)
    edited = primal.plus(cp.norm(primal.w))
    with monkeypatch.context() as patch:
        patch.delattr(reference, "run_clarabel")
        with pytest.warns(AccuracyWarning, match="time limit"):
            solution = solve(edited, time_limit=1e-9)
    assert verify(solution).dual_objective == pytest.approx(solve(edited).objective, rel=1e-2)


@pytest.mark.parametrize("penalty", [None, ElasticNet(1, 0)])
@pytest.mark.parametrize("fill", [1e9, 1e20])
def test_a_fill_value_does_not_hide_the_w_of_an_edited_regression(fill, penalty):
    primal = build_primal(SVR(np.arange(5)[:, None], [0, 2, fill, 6, 8], C=10, penalty=penalty))
    edited = primal.subject_to(cp.norm(primal.w) <= 100)
    assert not verify(Solution(edited, w=[0], b=6))
    solution = unwarned(edited)
    assert solution is None or solution.w[0] == pytest.approx(2, abs=0.06)


def test_an_outside_answer_gets_the_slack_that_its_edit_needs():
    problem = MODELS["robust"](X, y, 1.0)
    best = solve(problem)
    assert verify(Solution(problem, w=best.w, b=best.b))
    assert not verify(Solution(problem, w=best.w, b=best.b + 0.3))
