"""SMO, its cache, and its turns with Newton's method."""

import math
import tracemalloc

import numpy as np
import pytest
from cases.problems import blobs
from cases.statements import SHAPES
from sklearn.svm import SVC

from svmopt import RBF, SVM, AccuracyWarning, solve, verify
from svmopt.kkt.verdict import verdict
from svmopt.solvers.clock import Clock
from svmopt.solvers.presolve import Iterate, Presolved
from svmopt.solvers.smo import matrices, mixed_precision
from svmopt.solvers.smo.decomposition import decomposition, feasible_start, improve
from svmopt.solvers.smo.matrices import kernel_matrix


@pytest.mark.parametrize(("C", "p"), [(1, 1), (1, 1.5), (1, 2), (math.inf, 1)])
def test_a_small_cache_bounds_memory_and_keeps_the_answer(C, p):
    svm = SVM(*blobs(2500, 12, distance=4), C=C, p=p, kernel=RBF(0.3))
    expected = solve(svm, "native")
    tracemalloc.start()
    solution = solve(svm, "native", options={"cache_size": 1})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.objective == pytest.approx(expected.objective, rel=2e-6)
    assert peak < 2500**2 * 4 / 2  # half of the matrix in single precision


@pytest.mark.parametrize(("C", "gamma"), [(3e-4, 1e-4), (1e-2, 1e-5), (1e-5, 1e-3)])
def test_a_kernel_whose_scores_barely_differ(C, gamma):
    rng = np.random.default_rng(0)
    X = rng.random((1600, 40)) < 0.3
    y = X[:, :5].sum(axis=1) + rng.normal(size=1600) > 2.5
    assert verify(solve(SVM(X, y, C=C, kernel=RBF(gamma)), "native"), tol=1e-12)


@pytest.mark.parametrize("turns", [2, 4, 6])
def test_an_answer_at_the_time_limit_is_no_worse_than_none(monkeypatch, turns):
    svm = SVM(*blobs(400, 2, distance=1), C=1e7, kernel=RBF(1))
    reports = []
    monkeypatch.setattr("svmopt.solvers.smo.decomposition._SLICE", 1e5)
    monkeypatch.setattr(Clock, "report", lambda self, gap: reports.append(gap))
    monkeypatch.setattr(Clock, "expired", property(lambda self: len(reports) > turns))
    with pytest.warns(AccuracyWarning, match="time limit"):
        assert solve(svm, "native").objective <= 400 * svm.C


def test_a_kernel_of_low_rank_whose_optimum_is_flat():
    rng = np.random.default_rng(1)
    for _ in range(8):
        x = rng.normal(size=(300, 1))
        y = x[:, 0] + 5 * rng.normal(size=300) > 4
        assert verify(solve(SVM(x, y, C=3e4, kernel=RBF(0.09)), "native"))


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("largest", [16, 512])
@pytest.mark.parametrize("capacity", [2**14, 2**20], ids=["cached", "stored"])
def test_decomposition_alone_solves_every_shape(name, largest, capacity):
    make, options = SHAPES[name]
    statement, _ = make(*blobs(90, 6), RBF(0.5), **options)
    problem = Presolved(statement.form)
    K = kernel_matrix(problem, capacity)
    alpha = feasible_start(problem)
    assert alpha @ problem.e == pytest.approx(problem.q, abs=1e-12)
    point = Iterate(alpha, 0 * problem.q, None, K.products(alpha * problem.y))
    smo = decomposition(problem, K, point, 24 * largest**2)
    assert improve(smo, K, 1e-8, Clock(math.inf, 1, print))
    assert verdict(problem.postsolve(Iterate(abs(smo.iterate[0]), np.array(smo.b))), 1e-6)


@pytest.fixture
def passes(monkeypatch):
    """Search in single precision at any size, and return a list with an item for each check."""
    monkeypatch.setattr(matrices, "_LEAST_SINGLE", 0)
    monkeypatch.setattr(matrices.CachedKernel, "should_be_stored", lambda *_: False)
    found = []
    postsolve = Presolved.postsolve
    monkeypatch.setattr(Presolved, "postsolve", lambda *state: found.append(0) or postsolve(*state))
    return found


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("megabytes", [0.2, 100], ids=["all rows", "near rows"])
def test_a_search_in_single_precision_solves_every_shape(name, megabytes, request):
    make, options = SHAPES[name]
    statement, _ = make(*blobs(400, 6), RBF(0.2), **options)
    expected = solve(statement, "native")
    request.getfixturevalue("passes")
    solution = solve(statement, "native", options={"cache_size": megabytes})
    assert verify(solution)
    assert solution.objective == pytest.approx(expected.objective, rel=2e-6)


def test_the_check_is_the_only_pass_in_double_precision(passes):
    X, y = blobs(1500, 6)
    solution = solve(SVM(X, y, kernel=RBF(0.1)), "native")
    assert len(passes) == 1
    libsvm = SVC(gamma=0.1, tol=1e-9).fit(X, y)
    assert solution.decision_function(X) == pytest.approx(libsvm.decision_function(X), abs=1e-5)


def test_the_check_finds_the_rows_that_the_search_wrongly_left_out(passes, monkeypatch):
    monkeypatch.setattr(mixed_precision, "_NEAR", 0.0)
    monkeypatch.setattr(mixed_precision, "_SEARCH_GOALS", (0.5,))
    assert verify(solve(SVM(*blobs(1500, 6), kernel=RBF(0.1)), "native"))
    assert len(passes) > 1
