"""The relatives of the SVM, against textbook models, LIBSVM and closed forms."""

import math
import pickle

import numpy as np
import pytest
from cases.problems import cancer
from cases.relatives import CASES, KERNEL, relative, textbook
from numpy.testing import assert_allclose
from sklearn import svm as libsvm

from svmopt import (
    SVM,
    SVR,
    ElasticNet,
    NuSVM,
    OneClassSVM,
    Precomputed,
    Solution,
    build_dual,
    build_primal,
    certify,
    load,
    solve,
    solve_path,
    verify,
)

LINE = [[0], [1], [2]]
FOUR = ([[0], [1], [2], [4]], [-1, -1, -1, 1])


@pytest.mark.parametrize(("name", "kernel"), CASES, ids=str)
def test_the_native_answer_is_the_textbooks_and_a_spoiled_one_fails(name, kernel):
    problem = relative(name, kernel)
    optimum, scores = textbook(name, kernel)
    found = solve(problem, "native")
    assert found.objective == pytest.approx(optimum, rel=1e-7)
    assert_allclose(found.decision_function(problem.X), scores, atol=1e-3 * np.ptp(scores))
    assert repr(verify(pickle.loads(pickle.dumps(found)))) == repr(verify(found))

    parts = {"alpha": found.alpha, "b": found.b, "w": found.w}
    spoils = [{"alpha": 0.99 * found.alpha}, {"alpha": np.roll(found.alpha, 1)}]
    spoils += [{"b": found.b + 0.01 * np.ptp(scores)}] * bool(problem.intercepts)
    spoils += [] if kernel else [{"w": 1.01 * found.w}, {"w": -found.w}]
    assert verify(Solution(problem, **parts))
    assert not any(verify(Solution(problem, **parts | spoil)) for spoil in spoils)


@pytest.mark.parametrize("kernel", [None, KERNEL], ids=str)
@pytest.mark.parametrize(
    ("name", "theirs", "factor"),
    [
        ("nu", libsvm.NuSVC(nu=0.3), lambda found: 1 / found.rho),
        ("one class", libsvm.OneClassSVM(nu=0.2), lambda found: 0.2 * len(found.alpha)),
        ("regression", libsvm.SVR(C=2, epsilon=0.3), lambda found: 1),
        ("regression by nu", libsvm.NuSVR(C=2, nu=0.4), lambda found: 1),
    ],
)
def test_the_scores_and_the_support_are_libsvms(name, theirs, factor, kernel):
    problem = relative(name, kernel, weighted=False)
    theirs.set_params(kernel="rbf" if kernel else "linear", gamma=KERNEL.gamma, tol=1e-9)
    theirs.fit(problem.X, getattr(problem, "y", None))
    scores = getattr(theirs, "decision_function", theirs.predict)(problem.X)
    found = solve(problem)
    assert_allclose(factor(found) * found.decision_function(problem.X), scores, atol=1e-4)
    report = verify(found)
    assert report.support.tolist() == sorted(theirs.support_)
    nu = getattr(problem, "nu", None)
    if nu:
        assert len(report.outliers) <= nu * len(scores) <= len(report.support)


@pytest.mark.parametrize(
    ("targets", "epsilon", "right"),
    [
        ([0, 0.05, 0.1], 0.02, (0.00045, 0.03, 0.02)),
        ([1000, 1001, 1002], 0.5, (1 / 8, 0.5, 1000.5)),
    ],
)
def test_regressions_in_closed_form(targets, epsilon, right):
    found = solve(SVR(LINE, targets, epsilon=epsilon))
    assert (found.objective, found.w[0], found.b) == pytest.approx(right, rel=1e-9)
    assert found.alpha == pytest.approx([-right[1] / 2, 0, right[1] / 2])
    assert (verify(found).on_margin.tolist(), found.epsilon) == ([0, 2], epsilon)
    assert found.predict([[10]]) == pytest.approx(10 * right[1] + right[2])


@pytest.mark.parametrize("solver", [None, "clarabel"])
@pytest.mark.parametrize("p", [1, 2])
def test_a_tube_that_holds_every_target(solver, p):
    found = solve(SVR(LINE, [0, 0.05, 0.1], p=p), solver)
    assert (found.objective, found.w[0], found.is_constant) == (0, 0, True)
    assert 0 <= found.b <= 0.1
    assert verify(found).support.tolist() == []
    assert "smaller epsilon" in repr(found)


def test_a_tube_that_nu_closes():
    found = solve(SVR(LINE, [0, 1, 2], C=10, nu=1))
    assert (found.w[0], found.epsilon) == pytest.approx((1, 0), abs=1e-12)
    assert verify(Solution(found.svm, alpha=found.alpha, b=found.b))


def test_nu_at_its_limit_has_a_finite_answer():
    found = solve(NuSVM(*FOUR, nu=0.5))
    assert (found.objective, found.w[0]) == pytest.approx((-1 / 8, 0.5))
    assert found.decision_function(FOUR[0]) / found.rho == pytest.approx([-3, -2, -1, 1])


def test_the_limit_that_is_named_can_be_used():
    X, y = cancer()
    with pytest.raises(ValueError, match="nu is at most") as refusal:
        NuSVM(X, y, nu=0.9, kernel=KERNEL)
    limit = float(str(refusal.value).split("at most ")[1].split(",")[0])
    assert limit == pytest.approx(2 * 212 / 569)
    assert all(verify(solve(NuSVM(X, y, nu=limit, kernel=kernel))) for kernel in (None, KERNEL))


@pytest.mark.parametrize("solver", [None, "clarabel"])
def test_a_nu_so_small_that_w_is_zero(solver):
    found = solve(NuSVM([[0.1], [1], [2.3], [3], [4.7]], [0, 1, 0, 1, 0], nu=0.1), solver)
    assert (found.w[0], found.rho, found.objective) == (0, 0, 0)
    assert "larger nu" in repr(verify(found))


def test_w_zero_does_not_pass_for_a_narrow_margin():
    problem = NuSVM(*cancer(standardised=False), nu=0.002)
    alpha = solve(problem.replace(nu=0.01)).alpha / 5
    assert not verify(Solution(problem, alpha=alpha, w=np.zeros(30), b=0))


@pytest.mark.parametrize(
    ("share", "C", "objective", "w"),
    [
        (1, 1, 0.5, [0.5, 0]),
        (1, 0.2, 0.4, [0, 0]),
        (0.5, 1, 5 / 16, [0.5, 0]),
        (0.1, 1, 67 / 450, [19 / 45, 7 / 45]),
    ],
)
def test_the_elastic_net_in_closed_form_with_true_zeros(share, C, objective, w):
    found = solve(SVM([[2, 1], [-2, -1]], [1, -1], C=C, penalty=ElasticNet(share, 1 - share)))
    assert found.objective == pytest.approx(objective)
    assert found.w == pytest.approx(w, rel=1e-9, abs=0)
    assert ("smaller l1" in repr(found)) == (not any(w))


@pytest.mark.parametrize("build", [build_primal, build_dual])
@pytest.mark.parametrize(
    "state",
    [
        lambda X, y: SVR(X, y, epsilon=9),
        lambda X, y: NuSVM(X, y, nu=0.1),
        lambda X, y: OneClassSVM(X),
    ],
)
def test_beside_an_optimum_of_zero_a_backend_passes_and_a_spoiled_w_does_not(build, state):
    X = np.random.default_rng(0).normal(size=(60, 2))
    problem = build(state(X - X.mean(axis=0), np.resize([0, 1], 60)))
    problem.solve()
    report = verify(problem)
    assert "w = 0" in repr(report)
    assert report
    found = problem.to_solution()
    assert not verify(Solution(found.svm, alpha=found.alpha, b=found.b, w=[0.05, 0]))


@pytest.mark.parametrize(("far", "weight"), [(1e4, 1), (1e9, 0), (1e20, 0)])
def test_a_far_target_changes_no_support_vector(far, weight):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3))
    targets = np.r_[far, X[1:] @ [1, 2, -1] + rng.normal(size=99) / 2]
    problem = SVR(X, targets, sample_weight=[weight] + [1] * 99)
    found = solve(problem)
    proof = certify(found)
    for answer in [found, solve(problem, "clarabel")][: 1 + (far < 1e20)]:
        assert verify(answer).on_margin.tolist() == proof.on_margin.tolist() != []


def test_the_margin_of_a_nu_svm_is_a_distance(tmp_path):
    found = solve(NuSVM(*FOUR, nu=0.25))
    found.save(tmp_path / "nu.json")
    for model in (found, load(tmp_path / "nu.json")):
        assert (model.margin, *model.distance([[2], [5]])) == pytest.approx((1, -1, 2))


def test_replace_and_paths():
    problem = relative("regression")
    by_nu = problem.replace(nu=0.4)
    assert (by_nu.epsilon, by_nu.replace(epsilon=1).nu, by_nu.X is problem.X) == (None, None, True)
    assert by_nu.difference(relative("regression by nu")) is None
    assert problem.difference(problem.replace(epsilon=1)) == "epsilon (0.3 and 1.0)"
    for statement, name in ((problem, "regression"), (by_nu, "regression by nu")):
        path = solve_path(statement, [0, 0.1, 2])
        assert path[-1].objective == pytest.approx(textbook(name)[0], rel=1e-7)
    with pytest.raises(TypeError, match="NuSVM has no C to vary"):
        solve_path(relative("nu"), [1])


DISTANCES = -abs(np.subtract.outer([0.0, 1, 2], [0, 1, 2]))


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (lambda: NuSVM(*FOUR, nu=0.51), "nu is at most 0.5,"),
        (lambda: NuSVM(*FOUR, nu=0), "nu must be above 0"),
        (lambda: OneClassSVM(LINE, nu=1.5), "at most 1"),
        (lambda: OneClassSVM(LINE, sample_weight=[0, 0, 0]), "zero on every row"),
        (lambda: OneClassSVM(DISTANCES, kernel=Precomputed()), "depends on the origin"),
        (lambda: SVM(DISTANCES, [0, 1, 1], kernel=Precomputed(), intercept=False), "the origin"),
        (lambda: SVR(LINE, [1, 2, 3], epsilon=0.1, nu=0.5), "epsilon or nu, and not both"),
        (lambda: SVR(LINE, [1, 2, 3], nu=0.5, p=2), "needs p=1, not p=2"),
        (lambda: SVR(LINE, [1, 2, 3], nu=0.5, intercept=False), "needs an intercept"),
        (lambda: SVR(LINE, [1, 2, 3], epsilon=-1), "epsilon must be finite and at least 0"),
        (lambda: SVR(LINE, [1, 2, 3], C=math.inf), "C must be finite"),
        (lambda: SVR(LINE, [1, math.nan, 3]), r"y\[1\] is NaN"),
        (lambda: SVR(LINE, list("abc")), "y must hold numbers"),
        (lambda: SVM(*FOUR, penalty=ElasticNet(1), kernel=KERNEL), "Leave out the kernel"),
        (lambda: SVM(*FOUR, penalty="l1"), r"ElasticNet\(1, 0\)"),
        (lambda: SVM(*FOUR, intercept="no"), "True or False"),
        (lambda: ElasticNet(-1), "l1 must be"),
        (lambda: ElasticNet(0, 0), "both 0"),
        (lambda: Solution(SVM(*FOUR, intercept=False), alpha=[0] * 4, b=1), "b must be 0"),
        (lambda: Solution(SVM(*FOUR, penalty=ElasticNet(1, 0)), alpha=[0] * 4, b=1), "Give w"),
    ],
)
def test_bad_input_is_named(state, message):
    with pytest.raises((ValueError, TypeError), match=message):
        state()


def test_only_some_solutions_have_rho_or_epsilon():
    plain = solve(SVM(*FOUR))
    lone = solve(relative("one class"))
    assert not any(hasattr(plain, name) for name in ("rho", "epsilon"))
    assert lone.rho == -lone.b > 0
