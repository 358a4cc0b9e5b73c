"""A constant optimum is exact and is named, and no other is."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

from svmopt import RBF, SVM, Polynomial, Solution, certify, load, solve, verify

BETWEEN = [[0], [1], [3]], [0, 1, 0]


@pytest.mark.parametrize("solver", [None, "native", "clarabel", "osqp"])
@pytest.mark.parametrize("kernel", [None, Polynomial(1)], ids=str)
def test_a_constant_optimum_is_exact(solver, kernel, tmp_path):
    solution = solve(SVM(*BETWEEN, kernel=kernel), solver)
    solution.save(tmp_path / "m.json")
    model = load(tmp_path / "m.json")
    rejoined = Solution.from_model(model, *BETWEEN)
    for answer in (solution, model, rejoined, pickle.loads(pickle.dumps(solution))):
        assert (answer.is_constant, answer.margin, answer.b) == (True, math.inf, -1)
        assert answer.decision_function([[-1e9], [7]]).tolist() == [-1, -1]
        assert "constant" in repr(answer)
    assert solution.objective == 2
    assert "balance the classes, a kernel" in repr(verify(rejoined))
    assert certify(solution).lower <= 2 <= certify(solution).upper < 2.001


@pytest.mark.parametrize("changes", [{"sample_weight": [1, 2, 1]}, {"kernel": RBF(1)}])
def test_the_advice_on_a_constant_optimum_works(changes):
    solution = solve(SVM(*BETWEEN, **changes))
    assert not solution.is_constant
    assert "constant" not in repr(solution) + repr(verify(solution))


@pytest.mark.parametrize("p", [1.5, 2])
@pytest.mark.parametrize("solver", [None, "clarabel"])
def test_classes_of_one_mean_under_a_smooth_loss(p, solver):
    solution = solve(SVM([[-0.1], [0.2], [0.5]], [0, 1, 0], p=p), solver)
    assert solution.w.tolist() == [0]
    ratio = 2 ** (1 / (p - 1))  # of the slacks, 1 - b and 1 + b
    assert solution.b == pytest.approx((1 - ratio) / (1 + ratio), abs=1e-3)


@pytest.mark.parametrize("gap", [1e-2, 1e-5])
@pytest.mark.parametrize("C", [1e-10, 1])
def test_a_small_w_is_not_taken_for_zero(gap, C):
    solution = solve(SVM([[0], [1], [1 + gap]], [0, 0, 1], C=C))
    assert solution.w == pytest.approx([C * gap], rel=1e-6, abs=0)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32), st.sampled_from([1e-7, 1, 1e4]), st.sampled_from([0, 300]))
def test_it_is_constant_exactly_when_a_linear_program_says_so(seed, C, offset):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(16, 2))
    y = np.arange(16) < rng.integers(1, 7)
    A = np.c_[X, np.ones(16)]
    matches = linprog(np.zeros(np.sum(~y)), A_eq=A[~y].T, b_eq=A[y].sum(axis=0), bounds=(0, 1))
    assert solve(SVM(X + offset, y, C=C)).is_constant == matches.success


def test_costs_that_underflow_are_refused_with_their_cause():
    with pytest.raises(ValueError, match="C=1e-200 times the weights underflows"):
        solve(SVM(*BETWEEN, C=1e-200, sample_weight=[1e-150] * 3))


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("kernel", [None, RBF(1)], ids=str)
def test_a_row_whose_cost_underflows_counts_for_nothing(p, kernel):
    svm = SVM([[0], [1], [3], [4]], [0, 1, 0, 1], C=0.1, p=p, kernel=kernel)
    tiny, none = (svm.replace(sample_weight=[1, 1, weight, 1]) for weight in (5e-324, 0))
    assert solve(tiny).objective == pytest.approx(solve(none).objective)


@pytest.mark.parametrize(("solver", "form"), [("native", None), ("clarabel", "dual")])
def test_a_trace_of_alpha_does_not_hide_a_constant_optimum(solver, form):
    """The two support vectors are at the origin, so any alpha on another row would be all of w."""
    X = sparse.csr_array([[0], [0], [-0.10957735], [0.85490012]])
    solution = solve(SVM(X, [-1, 1, -1, 1], C=1e-3, sample_weight=[1, 2, 0, 3]), solver, form=form)
    assert solution.is_constant
    assert solution.alpha == pytest.approx([1e-3, 1e-3, 0, 0], rel=1e-6, abs=0)
    assert verify(solution)
