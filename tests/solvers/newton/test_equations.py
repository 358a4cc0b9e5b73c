"""Every way to solve the Newton equations, against the plain way."""

import math
import tracemalloc

import numpy as np
import pytest
from cases.problems import wide_sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from svmopt import SVM, Precomputed, solve
from svmopt.data.rows import DesignMatrix
from svmopt.solvers.clock import Clock
from svmopt.solvers.newton import features
from svmopt.solvers.newton.expansions import KernelSpace, RowSystem
from svmopt.solvers.newton.intercepts import Intercepts
from svmopt.solvers.newton.updates import LowRankUpdate

CLOCK = Clock(math.inf, 1, print)


def newton_matrix(X, border, weights):
    """Return the dense matrix of the Newton equations, computed from its definition."""
    A = np.c_[X, border]
    return np.diag(np.arange(A.shape[1]) < X.shape[1]) + A.T * weights @ A


@pytest.mark.parametrize("k", [0, 1, 2])
def test_rows_can_enter_and_leave_a_system(k):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 7))
    weights = rng.uniform(1, 9, 80)
    Kg = rng.normal(size=80)
    K = X @ X.T
    J = np.arange(70)
    border = rng.normal(size=(80, k))
    g_b = rng.normal(size=k)
    system = RowSystem(K, Intercepts(border), J, weights[J])
    for changed in ([3, 75], [3, 69], [75, 0, 79]):
        J = np.setxor1d(J, changed)
        assert system.update(J, weights[J])
        s, db = system.solve(Kg, g_b)
        assert (K @ s + s / weights - border @ db)[J] == pytest.approx(Kg[J])
        assert s @ border == pytest.approx(g_b)
        assert not np.delete(s, J).any()
    assert not system.update(J, 2 * weights[J])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    d=st.sampled_from([1, 6, 90]),
    k=st.integers(0, 2),
    is_sparse=st.booleans(),
    is_flat=st.booleans(),
)
def test_every_method_solves_the_newton_equations(seed, d, k, is_sparse, is_flat):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, d)) * (rng.random((60, d)) < 0.4)
    index = np.arange(5, 55)
    weights = rng.uniform(1, 9, 50)
    border = rng.normal(size=(50, k))
    if is_flat:  # no row moves along one direction of b
        border = border[:, :1] * [2, -1][:k] * (k - 1)
    space = features.LinearSpace(
        DesignMatrix(sparse.csr_array(X) if is_sparse else X, index, border), CLOCK
    )
    X, kernel = X[index], KernelSpace(X[index] @ X[index].T, border)
    for J in (np.arange(40), np.arange(2, 43), np.arange(45, 50)):  # few rows change, then all
        H = newton_matrix(X[J], border[J], weights[J])
        coefficients = np.r_[rng.normal(size=50), rng.normal(size=len(J)) @ border[J]]
        g = np.r_[coefficients[:50] @ X, coefficients[50:]]
        z = kernel.solve(J, weights[J], coefficients)
        exact = [np.r_[z[:50] @ X, z[50:]], space.solve(J, weights[J], g)]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(features, "_CG_TOLERANCE", 1e-12)
            for method in ("_by_qr", "_by_rows", "_by_cg"):
                exact.append(getattr(space.take(np.arange(50)), method)(J, weights[J])(g))
        for z in exact:
            assert H @ z == pytest.approx(g, rel=1e-8, abs=1e-8)


def test_conjugate_gradients_that_stall_give_way_to_a_factorisation(monkeypatch):
    calls = []

    def stalling(product, diagonal, rhs, clock):
        calls.append(1)
        return rhs / diagonal, False

    monkeypatch.setattr(features, "_conjugate_gradients", stalling)
    X = sparse.random_array((1500, 3000), density=0.03, rng=0, format="csr")
    rows = np.arange(1500)
    space = features.LinearSpace(DesignMatrix(X, rows, np.ones((1500, 1))), CLOCK)
    space.solve(rows, np.ones(1500), np.ones(3001))
    z = space.take(rows).solve(rows, np.ones(1500), np.ones(3001))
    assert len(calls) == 1
    assert (X @ z[:-1] + z[-1]).sum() == pytest.approx(1)


@pytest.mark.parametrize(("C", "p"), [(1, 1), (1, 1.7), (1e4, 1), (math.inf, 1)])
@pytest.mark.parametrize("factorises", [True, False])
def test_wide_sparse_data_is_never_densified(monkeypatch, C, p, factorises):
    if not factorises:
        monkeypatch.setattr(features, "MAX_FACTOR", 0)
    X, y = wide_sparse(n=500, d=40_000)  # nearly every column is used, so none can be dropped
    svm = SVM(X, y, C=C, p=p)
    tracemalloc.start()
    try:
        solution = solve(svm, "native")
        assert tracemalloc.get_traced_memory()[1] < 8 * 500 * 40_000 / 4
    finally:
        tracemalloc.stop()
    same = solve(SVM((X @ X.T).toarray(), y, C=C, p=p, kernel=Precomputed()), "native")
    assert solution.objective == pytest.approx(same.objective, rel=2e-6)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_factor_serves_until_many_rows_change_or_its_digits_cancel(monkeypatch, form):
    rng = np.random.default_rng(0)
    ones = np.ones((200, 1))
    X = rng.normal(size=(200, 40))
    g = rng.normal(size=41)
    weights = rng.uniform(1, 9, 200)
    monkeypatch.setattr(features, "_MANY_FEATURES", 0)
    space = features.LinearSpace(DesignMatrix(form(X), np.arange(200), ones), CLOCK)
    J = np.arange(100)
    space.solve(J, weights[J], g)
    for changed, is_kept in [([3, 150], 1), ([3, 7, 151], 1), (range(20), 0), ([199], 1)]:
        updated = space._updated
        J = np.setxor1d(J, changed)
        expected = np.linalg.solve(newton_matrix(X[J], ones[J], weights[J]), g)
        assert space.solve(J, weights[J], g) == pytest.approx(expected, rel=1e-8)
        assert (space._updated is updated) == is_kept
    R = np.linalg.cholesky(newton_matrix(X[:41], ones[:41], 1e14)).T
    updated = LowRankUpdate(space.A, R, np.arange(41), np.full(41, 1e14))
    assert updated.solve(np.arange(39), np.full(39, 1e14), np.zeros(1), g) is None
