"""Certificates of the relatives and of added constraints: none is false, and they are sharp."""

import math
import pickle
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from cases.drawn import KINDS, NOISES, VARIANTS, answer, answers
from cases.optima import exact
from cases.relatives import CASES, relative
from scipy import sparse

from svmopt import (
    SVM,
    ElasticNet,
    Precomputed,
    Solution,
    build_primal,
    certify,
    solve,
    verify,
)
from svmopt.kkt.proofs import bounds, dual_point, intercept, primal_point, problem, spaces
from svmopt.problems.form import Constraints

pytestmark = pytest.mark.filterwarnings("ignore::svmopt.AccuracyWarning")


def false_claims(optima, noises=NOISES):
    """Yield the name of each false claim in the certificates of noisy copies of these optima."""
    rng = np.random.default_rng(0)
    for optimum in optima:
        for noise in noises:
            yield from optimum.false_claims(optimum.candidate(noise, rng))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", KINDS)
def test_no_claim_is_false_of_an_exact_spoiled_or_wild_candidate(kind, variant):
    assert list(false_claims(answers([kind], [variant]))) == []


def without_gap(
    loss, rows, breakpoints, positive, alpha, gap, within_gap=intercept._upper_bound_from_gap
):
    """Bound the intercept as if the duality gap were 0, which is unsound."""
    return within_gap(loss, rows, breakpoints, positive, alpha, 1e-300)


def no_increase(deficit, room, alpha, is_known_to_fit):
    """Increase no alpha, which leaves the dual point infeasible."""
    return dual_point.AlphaBounds(0 * alpha, 0 * alpha)


#: For each step: where it is, what leaves it out, the problems that need it, and the claim lost.
STEPS = {
    "_increase": (dual_point, no_increase, "one class", "linear", "lower"),
    "feasible_point": (spaces, lambda A, h, x: x.astype(object), "svm", "constrained", "upper"),
    "_l1_lower_bound": (
        bounds,
        lambda _, space, dual, v: dual.low,
        "tube by nu",
        "linear",
        "lower",
    ),
    "_upper_bound_from_gap": (intercept, without_gap, "nu", "constrained", "b_interval"),
}


@pytest.mark.parametrize("step", STEPS)
def test_a_claim_turns_false_without_each_step(step, monkeypatch):
    module, stand_in, kind, variant, claim = STEPS[step]
    monkeypatch.setattr(module, step, stand_in)
    assert claim in false_claims(answers([kind], [variant], range(40)), [1e-4, 1e-2, 1e-2, 1])


def test_the_distance_to_w_needs_the_kinks_of_the_elastic_net(monkeypatch):
    # No margin reaches 1, and w(alpha) is optimal. All but |w|²/2 of the gap is in the kink at 0.
    svm = SVM([[1.0], [-1.0]], [1, -1], C=0.1, penalty=ElasticNet(1, 1e-3))
    candidate = Solution(svm, alpha=[0.1, 0.1], b=0, w=[0.5])
    assert certify(candidate).w_error > 20
    monkeypatch.setattr(bounds, "l1_gap_above", lambda *_: 0.0)
    assert certify(candidate).w_error == pytest.approx(0.5)


def test_a_column_that_l1_leaves_out_does_not_tell_rows_apart(monkeypatch):
    # The positive rows differ only where w is 0, so either can take all of their alpha.
    svm = SVM([[1, 0.1], [1, -0.1], [-1, 0]], [1, 1, -1], C=10, penalty=ElasticNet(1))
    candidate = Solution(svm, alpha=[0.5, 0.5, 1], b=0)
    assert certify(Solution(svm, alpha=[1, 0, 1], b=0)).lower == pytest.approx(1.5)
    assert certify(candidate).undecided.tolist() == [0, 1, 2]
    monkeypatch.setattr(spaces.InputSpace, "where_w_exceeds", lambda space, size: space)
    assert certify(candidate).on_margin.tolist() == [0, 1, 2]


def test_the_statements_exact_numbers_are_enclosed(monkeypatch):
    def missed():
        for optimum in answers():
            truth = optimum.problem
            held = problem.Problem(optimum.problem.form)
            loss = held.loss
            for name, ball, values in [("h", held.h, truth.h[loss.rows]), ("q", held.q, truth.q)]:
                if np.any(abs(exact(ball.middle) - values) > exact(ball.radius)):
                    yield name
            if np.any((loss.cost_low > truth.c[loss.rows]) | (loss.cost_high < truth.c[loss.rows])):
                yield "c"

    assert set(missed()) == set()
    monkeypatch.setattr("svmopt.kkt.proofs.rounding.UNIT", 0.0)
    assert set(missed()) == {"h", "q", "c"}


@pytest.mark.parametrize("kind", KINDS)
def test_exact_candidates_give_tight_bounds(kind):
    for optimum in answers([kind], ["linear"]):
        proof = certify(optimum.candidate())
        assert proof.upper - proof.lower <= 1e-8 * (1 + abs(optimum.value))


@pytest.mark.parametrize(("name", "kernel"), CASES, ids=str)
def test_a_solved_relative_leaves_nothing_open(name, kernel):
    solution = solve(relative(name, kernel), tol=1e-9)
    proof = certify(solution)
    svm = solution.svm
    assert proof.upper - proof.lower < 2e-9 * abs(proof.upper)
    assert (proof.b_interval == (0, 0)) == (not svm.intercepts)
    if not svm.form.penalty.l2:
        assert proof.w_error == math.inf
        assert proof.undecided.tolist() == np.flatnonzero(svm.sample_weight).tolist()
        assert "pure L1" in repr(proof)
        return
    assert proof.undecided.size == 0
    assert proof.outliers.tolist() == verify(solution).outliers.tolist()
    if svm.classes is None:
        with pytest.raises(TypeError, match="a regression has none"):
            proof.proves(svm.X)
    else:  # one class has its margin on the boundary
        assert np.delete(proof.proves(svm.X), proof.on_margin).all()


CONSTRAINTS = {
    "sign": lambda w, b: [w <= 0],
    "box": lambda w, b: [3 * w <= 1, 3 * w >= -1],
    "b": lambda w, b: [b == 0],
    "far b": lambda w, b: [b >= 50, w <= 0.1, w >= -0.1],
    "simplex": lambda w, b: [cp.sum(w) == -1, w <= 0],
    "twice": lambda w, b: [cp.sum(w) == 1, cp.sum(w) == 1],
    "fair": lambda w, b: [np.cos(np.arange(30)) @ w == 0.01],
    "ordered": lambda w, b: [cp.diff(w) >= 0],
}


@pytest.mark.parametrize(
    ("name", "C"), [*((name, 1) for name in CONSTRAINTS), ("fair", math.inf), ("sign", math.inf)]
)
def test_common_constraints_leave_nothing_open(name, C):
    primal = build_primal(relative("no intercept").replace(intercept=True, C=C))
    primal = primal.subject_to(*CONSTRAINTS[name](primal.w, primal.b))
    primal.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    proof = certify(primal)
    assert proof.upper - proof.lower < 1e-9 * proof.upper
    assert proof.undecided.size == 0
    X = primal.svm.X
    assert pickle.loads(pickle.dumps(proof)).proves(X).all()


def test_constraints_that_cannot_be_met_give_no_upper_bound():
    optimum, G = answer("nu", "linear", 0), np.eye(1, answer("nu", "linear", 0).w.size)
    added = Constraints(sparse.csr_array(np.r_[G, -G]), np.zeros((2, 2)), np.array([1e-300, 0]))
    plane = optimum.candidate().point
    plane = type(plane)(plane.form.constrained(added), plane.w, plane.b)
    proof = certify(
        Solution.of(optimum.problem.svm, plane.with_alpha(np.ones(len(plane.form))), None)
    )
    assert proof.upper == proof.w_error == math.inf
    assert "meet the constraints" in repr(proof)


def test_an_equality_that_no_float_meets_is_met_by_fractions(monkeypatch):
    A = sparse.csr_array([[3.0, 3], [-3, -3]])
    h = np.array([1.0, -1])
    start = np.array([0.3, 0.03])
    assert exact(primal_point.feasible_point(A, h, start)).sum() == Fraction(1, 3)
    monkeypatch.setattr(primal_point, "MAX_BITS", 0)
    assert primal_point.feasible_point(A, h, start) is None


@pytest.mark.parametrize("shift", [0, -9])
def test_a_kernel_function_is_taken_as_computed(shift):
    words, y = ["a", "ab", "abc", "xy", "xyz", "cx"], [1, 1, 1, -1, -1, -1]

    def shared_letters(A, B):
        return np.array([[len(set(a) & set(b)) + shift for b in B] for a in A], float)

    proof = certify(solve(SVM(words, y, kernel=shared_letters, C=10)))
    matrix = certify(solve(SVM(shared_letters(words, words), y, kernel=Precomputed(), C=10)))
    assert (proof.lower, proof.upper) == pytest.approx((matrix.lower, matrix.upper), rel=1e-9)
    assert proof.proves(["ab", "xyz"]).all()
    assert "assumes" in repr(proof)
