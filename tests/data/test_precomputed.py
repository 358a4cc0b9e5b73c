"""Kernel matrices as they really come: rounded, or only conditionally positive definite."""

import math
import pickle
import warnings

import numpy as np
import pytest
from cases.problems import blobs
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from svmopt import (
    SVM,
    AccuracyWarning,
    Precomputed,
    Solution,
    build_dual,
    certify,
    cross_validate,
    load,
    solve,
    verify,
)

X, y = blobs(80, 2)
KERNELS = {
    "linear": X @ X.T,
    "rbf": np.exp(-cdist(X, X, "sqeuclidean") / 4),
    "negative squared distance": -cdist(X, X, "sqeuclidean") / 2,
}
FORMATS = {
    "float32": lambda K: K.astype(np.float32),
    "float32, then scaled": lambda K: (3 * K).astype(np.float32).astype(float) / 3,
    "%g": np.vectorize(lambda value: float(f"{value:g}")),
    "%.6f": lambda K: K.round(6),
}


def given(K, labels=y, **options):
    """Return the SVM with the precomputed kernel matrix K."""
    return SVM(K, labels, kernel=Precomputed(), **options)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("format", FORMATS)
def test_a_rounded_matrix_is_solved_rightly_or_warned_about(kernel, format):
    K = KERNELS[kernel]
    warned = []
    rounded = FORMATS[format](K)
    for C in (0.01, 1, 100, 1e6):
        with warnings.catch_warnings(record=True, action="always") as caught:
            solution = solve(given(rounded, C=C))
        report = verify(solution)
        warned.append(bool(caught))
        assert report.ok != warned[-1]
        if caught:
            assert "rounding of the kernel matrix" in str(caught[0].message)
            assert "kernel_rounding" in report.failed
        else:
            assert solution.objective == pytest.approx(solve(given(K, C=C)).objective, rel=1e-4)
            assert report.dual_objective == pytest.approx(report.primal_objective, rel=1e-6)
    assert warned[:2] == [False, False]
    assert warned[-1]


@pytest.mark.parametrize(("format", "apart"), [("%g", 0.0012), ("float32", 0.0003)])
def test_rounding_is_warned_about_where_it_leaves_the_matrix_definite(format, apart):
    x = np.array([0, apart, 1, 2])
    labels = [1, -1, -1, 1]
    K = np.exp(-(np.subtract.outer(x, x) ** 2))
    with pytest.warns(AccuracyWarning, match="rounding of the kernel matrix"):
        rounded = solve(given(FORMATS[format](K), labels, C=math.inf))
    assert abs(rounded.objective / solve(given(K, labels, C=math.inf)).objective - 1) > 0.2
    assert certify(solve(given(FORMATS[format](K), labels))).w_error < 1e-4


def test_a_negative_squared_norm_does_not_pass():
    x, labels = blobs(10, 1, distance=1)
    with pytest.warns(AccuracyWarning, match="float64"):
        solution = solve(given(np.outer(100 * x, 100 * x).astype(np.float32), labels, C=100))
    assert not verify(solution)


def test_a_gram_matrix_printed_to_six_digits():
    x = np.array([1, 2, 4, 5, 7, 8]) / 7
    solution = solve(given(FORMATS["%g"](np.outer(x, x)), [-1, -1, 1, 1, 1, 1], C=100))
    assert (solution.objective, solution.b) == pytest.approx((24.5, -3), rel=1e-3)


def test_an_exact_matrix_of_few_digits_is_not_taken_for_a_rounded_one():
    Z = X.round()
    solution = solve(given((Z @ Z.T).astype(np.float32), C=1e5))
    assert solution.objective == pytest.approx(solve(SVM(Z, y, C=1e5)).objective, rel=1e-6)


@pytest.mark.parametrize("solver", [None, "clarabel"])
@pytest.mark.parametrize("C", [10, math.inf])
def test_negative_distances(solver, C):
    x = np.array([0.0, 1, 2, 3, 5])
    labels = [-1, -1, -1, -1, 1]
    K = -abs(x - x[:, None])
    solution = solve(given(K, labels, C=C), solver, tol=1e-9)
    assert_allclose(solution.alpha, [0, 0, 0, 0.5, 0.5], atol=1e-4)
    assert_allclose(solution.decision_function(K), labels, atol=1e-4)
    assert solution.objective == pytest.approx(0.5)


@pytest.mark.parametrize("p", [1, 1.5])
def test_negative_squared_distances_are_the_linear_kernel_everywhere(p, tmp_path):
    svm, linear = given(KERNELS["negative squared distance"], p=p), SVM(X, y, p=p)
    solution = solve(svm)
    right = solve(linear)
    new = blobs(9, 2, seed=1)[0]
    K = -cdist(new, X, "sqeuclidean") / 2
    solution.save(tmp_path / "m.json")
    dual = build_dual(svm)
    assert dual.solve() == pytest.approx(right.objective, rel=1e-6)
    for model in (solution, load(tmp_path / "m.json"), pickle.loads(pickle.dumps(solution))):
        assert_allclose(model.decision_function(K), right.decision_function(new), atol=1e-7)
    assert_allclose(dual.to_solution().decision_function(K), solution.decision_function(K), 0, 1e-3)
    assert verify(Solution.from_model(load(tmp_path / "m.json"), svm.X, y))
    assert not verify(Solution(svm, alpha=solution.alpha, b=solution.b + 0.01))
    ours, theirs = (cross_validate(s, [0.01, 1], scoring="roc_auc") for s in (svm, linear))
    assert_allclose(ours.scores, theirs.scores)
    assert_allclose(*(cross_validate(s, [1]).scores for s in (svm, linear)))


@pytest.mark.parametrize("error", [0, 1e-4, 0.3])
def test_certify_on_negative_distances(error):
    x = np.array([0.0, 1, 3, 4])
    K = -abs(x - x[:, None]) + np.add.outer(x, x)  # optimum 1/2 at alpha = (0, 1/2, 1/2, 0), b = -1
    alpha = np.array([0, 0.5, 0.5, 0]) + error * np.array([1, 0, 2, 0])
    proof = certify(Solution(given(K, [0, 0, 1, 1], C=10), alpha=alpha, b=-1 + error))
    assert proof.lower <= 0.5 <= proof.upper
    assert proof.b_interval[0] <= -1 <= proof.b_interval[1]
    if not error:
        assert proof.upper - proof.lower < 1e-12
        assert np.ptp(proof.b_interval) < 1e-4
        assert proof.proves(K).all()


def test_nothing_is_proved_of_a_matrix_that_is_known_to_be_indefinite():
    proof = certify(solve(given(KERNELS["linear"].astype(np.float32))))
    assert (proof.lower, proof.upper, len(proof.undecided)) == (0, math.inf, len(y))
    assert "nothing is proved" in repr(proof)


@pytest.mark.parametrize("seed", range(4))
def test_an_indefinite_kernel_is_refused_with_no_offer_of_another_problem(seed):
    Z, labels = blobs(20, seed=seed)
    with pytest.raises(ValueError, match="indefinite") as refusal:
        given(np.tanh(Z @ Z.T), labels)
    assert "diagonal" not in str(refusal.value)


def test_distances_are_refused_with_a_way_out_that_works():
    D = cdist(X, X)
    with pytest.raises(ValueError, match=r"distances D: pass -D, or exp\(-gamma \* D\)"):
        given(D)
    assert all(verify(solve(given(K))) for K in (-D, np.exp(-0.3 * D)))


def test_an_exact_kernel_matrix_is_not_taken_for_a_rounded_one():
    Z = np.array([[-237.0], [342.75], [361.875]])
    assert verify(solve(given(Z @ Z.T, [1, -1, 1]))).failed == ()


def shows_rounding(K):
    """Return whether svmopt takes the entries of K to have been rounded."""
    samples = given(K, np.arange(len(K)) % 2).samples
    return samples.rounding_error(np.ones(len(K))) > 0


@pytest.mark.parametrize("seed", range(40))
def test_exact_products_that_fit_a_coarse_format_show_no_rounding(seed):
    rng = np.random.default_rng(seed)
    d = rng.integers(1, 4)
    largest, denominator = [(2000, 8), (150, 2)][seed % 2]  # these fill float32, and six digits
    Z = rng.integers(-largest, largest, (d + rng.integers(3, 30), d)) / denominator
    assert not shows_rounding(Z @ Z.T)
    assert not shows_rounding(-cdist(Z / 2, Z / 2, "sqeuclidean"))


@pytest.mark.parametrize(("format", "base"), [("float32", 2), ("%g", 10)])
@pytest.mark.parametrize(("factor", "power"), [(1, 0), (-1, 0), (1, 1), (1 + 1e-7, 0), (0, 0)])
@pytest.mark.parametrize("seed", range(10))
def test_a_rounded_matrix_with_a_repeated_row_still_shows_its_rounding(
    seed, factor, power, format, base
):
    """Such a matrix can be singular however it was rounded."""
    Z = np.random.default_rng(seed).normal(size=(4, 6))
    Z = np.vstack([Z, factor * base**power * Z[0]])
    assert shows_rounding(FORMATS[format](Z @ Z.T))
