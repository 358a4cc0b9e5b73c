"""The perceptron and the zero-one problem."""

import copy
import itertools
import math
import pickle
import warnings

import numpy as np
import pytest
from cases.problems import blobs
from scipy import optimize, sparse

from svmopt import SVM, AccuracyWarning, build_perceptron, build_zero_one, solve


def margins(problem, X, y):
    return y * (X @ problem.w.value + problem.b.value)


def fewest_violations(X, y, bound):
    """Try every set of rows to give up on, smallest first."""
    rows = y[:, None] * np.c_[X, np.ones(len(y))]
    for kept in range(len(y), 0, -1):
        for A in itertools.combinations(-rows, kept):
            if optimize.linprog(0 * A[0], A, -np.ones(kept), bounds=(-bound, bound)).success:
                return len(y) - kept
    return len(y)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", [None, "clarabel"])
def test_the_perceptron_separates_but_no_wider_than_the_hard_margin(layout, solver):
    X, y = blobs(distance=7)
    problem = build_perceptron(layout(X), np.where(y > 0, "b", "a"))
    assert problem.solve(solver) == 0
    assert margins(problem, X, y).min() >= 1 - 1e-7
    widest = solve(SVM(X, y, C=math.inf), "clarabel").margin
    assert 1 / np.linalg.norm(problem.w.value) <= widest


def test_the_perceptron_is_infeasible_where_classes_overlap():
    problem = build_perceptron(*blobs(distance=0))
    with pytest.raises(ValueError, match=r"call solve\(\) first"):
        _ = problem.violations
    problem.solve()
    with pytest.raises(ValueError, match="its status is 'infeasible'"):
        _ = problem.violations


@pytest.mark.parametrize(("seed", "bound"), [(0, 10), (1, 10), (2, 1), (3, 0.6)])
def test_zero_one_matches_exhaustive_search(seed, bound):
    X, y = blobs(7, 2, seed, distance=0.5)
    problem = build_zero_one(sparse.csr_array(X) if seed % 2 else X, y, bound=bound)
    assert problem.solve() == fewest_violations(X, y, bound) == len(problem.violations)
    assert max(*abs(problem.w.value), abs(problem.b.value)) <= bound + 1e-7


def test_the_count_is_the_hyperplanes_own_when_the_solver_is_fooled():
    X, y = blobs(20, 2, distance=0.5)
    problem = build_zero_one(X, y, bound=1e4)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        value = problem.solve(mip_feasibility_tolerance=1e-3)
    assert value == np.count_nonzero(margins(problem, X, y) < 1 - 1e-6) > 0
    assert problem.status == "optimal_inaccurate"
    assert AccuracyWarning in [warning.category for warning in caught]


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_a_time_out_is_not_blamed_on_the_bound():
    problem = build_zero_one(*blobs(200, 2, distance=0.5), bound=10)
    with pytest.warns(AccuracyWarning, match="stopped at a limit"):
        value = problem.solve(time_limit=1e-9)
    assert (value, problem.status) == (len(problem.violations), "user_limit")


@pytest.mark.parametrize("bound", [0, -1, math.inf, math.nan])
def test_the_bound_must_be_positive_and_finite(bound):
    with pytest.raises(ValueError, match="bound must be"):
        build_zero_one(*blobs(), bound=bound)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))]
)
def test_a_copy_is_rebuilt_unsolved(clone):
    problem = build_zero_one([[0], [1], [2]], [1, -1, 1], bound=10)
    problem.solve()
    twin = clone(problem)
    assert twin.w.value is None
    assert twin.solve() == 1


@pytest.mark.parametrize("unit", [1e-10, 1e16])
def test_the_perceptron_separates_in_any_unit(unit):
    X, y = unit * np.array([[1.0], [2], [4], [5]]), np.array([-1, -1, 1, 1])
    problem = build_perceptron(X, y)
    assert problem.solve() == 0
    assert margins(problem, X, y).min() >= 1 - 1e-7
    assert problem.constraints[0].value()


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("kind", ["offsets", "a narrow gap", "a far row", "overlap"])
def test_the_perceptron_is_infeasible_only_where_classes_overlap_in_any_units(kind, seed):
    rng = np.random.default_rng(seed)
    X, w = rng.normal(size=(40, 3)), rng.normal(size=3)
    y = np.sign(X @ w)
    if kind == "a narrow gap":
        X[:30] += np.outer(1e-11 * y[:30] - X[:30] @ w, w / (w @ w))
    elif kind == "a far row":
        X[0] += 1e12 * y[0] * w
    else:
        X += [0, 1e3, 1e9]
    if kind == "overlap":
        y = rng.permutation(y)
    X *= 10.0 ** rng.integers(-30, 30, 3)
    problem = build_perceptron(sparse.csr_array(X) if seed % 2 else X, y)
    problem.solve()
    assert problem.status == ("infeasible" if kind == "overlap" else "optimal")
    assert kind == "overlap" or margins(problem, X, y).min() > 0.99


@pytest.mark.parametrize(
    ("unit", "offset", "bound"),
    [(1e-10, 0, 1e11), (1e16, 0, 10), (1, 1e9, 1e11), ([1e-10, 1e10], 0, 1e11)],
)
def test_zero_one_separates_in_any_unit(unit, offset, bound):
    X, y = np.array([[1.0, 3], [2, 1], [4, 2], [5, 3]]), np.array([-1, -1, 1, 1])
    X = (X + offset) * unit
    problem = build_zero_one(X, y, bound=bound)
    assert (problem.solve(), problem.status) == (0, "optimal")
    assert margins(problem, X, y).min() > 0.99
    assert max(*abs(problem.w.value), abs(problem.b.value)) <= bound


@pytest.mark.parametrize("seed", range(3))
def test_zero_one_counts_alike_in_small_units_and_keeps_its_box_far_from_the_origin(seed):
    X, y = blobs(7, 2, seed, distance=0.5)
    assert build_zero_one(1e-10 * X, y, bound=1e12).solve() == fewest_violations(X, y, 100)
    assert build_zero_one(X + 200, y, bound=10).solve() == fewest_violations(X + 200, y, 10)


def test_a_zero_one_count_that_cannot_be_confirmed_is_warned_about():
    problem = build_zero_one([[0], [1e16], [2e16]], [1, -1, 1], bound=10)
    with pytest.warns(AccuracyWarning, match="smaller bound"):
        assert problem.solve() == 1
    assert problem.status == "optimal_inaccurate"
