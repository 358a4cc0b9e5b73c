"""A one-class model flags no training row on its boundary, and so at most the share nu."""

import pickle

import dask.array as da
import numpy as np
import pytest
from libsvm import svmutil
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from svmopt import (
    RBF,
    OneClassSVM,
    Polynomial,
    Precomputed,
    Solution,
    build_dual,
    build_primal,
    load,
    solve,
    verify,
)
from svmopt.kkt.boundary import with_boundary_inside


def normal(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def assert_only_outliers_are_flagged(solution, labels):
    svm, is_flagged = solution.svm, np.asarray(labels) == -1
    assert svm.sample_weight @ is_flagged <= svm.nu * svm.sample_weight.sum()
    assert not np.any(is_flagged & (solution.alpha < 0.99 * svm.form.loss.costs))


@pytest.mark.parametrize("solver", [None, "clarabel", "osqp"])
@pytest.mark.parametrize(
    ("X", "gamma"),
    [
        (normal(100, 2), 0.1),
        (normal(100, 2), 0.5),
        (normal(100, 2), 100),
        (normal(100, 5), 5),
        (np.eye(10), 0.5),
    ],
)
def test_one_class_flags_at_most_the_share_nu_of_its_training_rows(X, gamma, solver):
    solution = solve(OneClassSVM(X, nu=0.05, kernel=RBF(gamma)), solver)
    assert_only_outliers_are_flagged(solution, solution.predict(X))
    assert np.all(solution.predict(X + 10) == -1)


@pytest.mark.parametrize("seed", range(24))
def test_the_boundary_stays_inside_however_the_model_is_stored_or_the_rows_are_given(
    seed, tmp_path
):
    rng = np.random.default_rng(seed)
    unit, offset = rng.choice([1e-8, 1, 1e8]), rng.choice([5, 1e3, 1e6])
    X = unit * (normal(60, rng.choice([1, 3, 20]), seed) + offset)
    kernel = [None, RBF(rng.choice([0.01, 1, 100]) / unit**2), Polynomial(2, gamma=unit**-2)][
        seed % 3
    ]
    weights = rng.integers(4, size=60) if seed % 2 else None
    stored = sparse.csr_array(X) if seed % 4 == 0 else X
    nu = rng.choice([0.01, 0.1, 0.5, 1])
    solution = solve(OneClassSVM(stored, nu=nu, kernel=kernel, sample_weight=weights))
    solution.save(tmp_path / "model")
    for model in (solution, load(tmp_path / "model"), pickle.loads(pickle.dumps(solution))):
        for rows in (X, np.asfortranarray(X), sparse.csr_array(X), da.from_array(X, (7, -1))):
            assert_only_outliers_are_flagged(solution, model.predict(rows))
    assert_only_outliers_are_flagged(solution, [solution.predict([row])[0] for row in X])

    solution.save(tmp_path / "libsvm", format="libsvm")
    exported = svmutil.svm_load_model(str(tmp_path / "libsvm"))
    assert_only_outliers_are_flagged(
        solution, svmutil.svm_predict([], X.tolist(), exported, "-q")[0]
    )


@pytest.mark.parametrize("tol", [1e-2, 1e-6])
def test_thousands_of_rows_on_the_boundary(tol):
    X = normal(4000, 8)
    solution = solve(OneClassSVM(X, nu=0.05, kernel=RBF(0.7)), tol=tol)
    assert np.count_nonzero(solution.alpha) > 2000
    assert_only_outliers_are_flagged(solution, solution.predict(X))


def test_a_kernel_that_the_user_computes():
    X = normal(100, 3) + 10
    by_function = solve(OneClassSVM(X, nu=0.05, kernel=lambda A, B: rbf_kernel(A, B, 2)))
    assert_only_outliers_are_flagged(by_function, by_function.predict(X))
    by_matrix = solve(OneClassSVM(rbf_kernel(X, gamma=2), nu=0.05, kernel=Precomputed()))
    assert_only_outliers_are_flagged(by_matrix, by_matrix.predict(rbf_kernel(X, X.copy(), 2)))


def test_the_answer_of_a_builder_or_of_a_constrained_primal():
    dual = build_dual(OneClassSVM(normal(100, 5), nu=0.05, kernel=RBF(5)))
    primal = build_primal(OneClassSVM(np.eye(10), nu=0.2))
    constrained = primal.subject_to(primal.w <= 1)
    for problem in (dual, primal, constrained):
        problem.solve()
        solution = problem.to_solution()
        assert verify(solution)
        assert np.all(solution.predict(solution.svm.X) == 1)
    assert np.all(solve(constrained).predict(np.eye(10)) == 1)


def test_rho_moves_by_rounding_alone_and_outliers_stay_flagged():
    """The optimum has alpha = (1/2, 1/2, 0, 0) and w = 3/2, and any rho from 3 to 4.5."""
    X = [[1], [2], [3], [4]]
    for rho, labels in [(3, [-1, 1, 1, 1]), (4, [-1, -1, 1, 1]), (4.5, [-1, -1, 1, 1])]:
        exact = Solution(OneClassSVM(X, nu=0.5), alpha=[0.5, 0.5, 0, 0], b=-rho)
        placed = exact.with_point(with_boundary_inside(exact.point))
        assert placed.rho == pytest.approx(rho, rel=1e-14)
        assert placed.predict(X).tolist() == labels


def test_with_w_zero_far_points_are_still_flagged():
    X = normal(50, 2)
    solution = solve(OneClassSVM(X - X.mean(axis=0), nu=0.1))
    assert solution.is_constant
    assert np.all(solution.predict(X + 100) == -1)
