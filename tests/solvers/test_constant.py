"""The test for w = 0, against a linear program that asks the same question."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

from svmopt import SVM, solve
from svmopt.data.rows import DesignMatrix
from svmopt.kkt.verdict import verdict
from svmopt.solvers.clock import Clock
from svmopt.solvers.constant import constant_optimum
from svmopt.solvers.newton import linear
from svmopt.solvers.presolve import Presolved


def imbalanced(seed, shift):
    """Return 700 rows with one-hot, empty and badly scaled columns; a tenth are shifted."""
    rng = np.random.default_rng(seed)
    y = rng.random(700) < 0.1
    levels = np.where(y, rng.integers(3, size=700), rng.integers(4, size=700))
    X = rng.normal(size=(700, 3)) + shift * y[:, None]
    X = np.c_[X * [1, 1e4, 1e-3], np.eye(5)[levels]]
    return X, y ^ bool(seed % 2), rng.choice([0, 1, 2.5], 700)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 999),
    shift=st.floats(0, 1.6),
    C=st.sampled_from([1e-6, 1, 1e3]),
    form=st.sampled_from([np.array, sparse.csr_array]),
)
def test_it_finds_a_constant_optimum_exactly_when_there_is_one(seed, shift, C, form):
    X, y, weights = imbalanced(seed, shift)
    Z = np.c_[X / [1, 1e4, 1e-3, 1, 1, 1, 1, 1], np.ones(700)]
    heavy = y == (y.mean() > 0.5)
    bounds = np.c_[0 * weights, weights][heavy]
    program = linprog(
        0 * weights[heavy], None, None, Z[heavy].T, weights[~heavy] @ Z[~heavy], bounds
    )
    problem = Presolved(SVM(form(X), y, C=C, sample_weight=weights).form)
    A = DesignMatrix(problem.X, problem.index, problem.border)
    point = constant_optimum(problem, A, Clock(math.inf, 1))
    assert (point is not None) == program.success
    if point:
        solution = problem.postsolve(point)
        assert verdict(solution, 1e-9)
        assert solution.objective == pytest.approx(2 * C * weights[~heavy].sum(), rel=1e-14)


def test_solve_then_needs_no_other_method(monkeypatch):
    monkeypatch.delattr(linear, "rounds")
    solution = solve(SVM(*imbalanced(0, 0.2)[:2]), "native")
    assert (solution.is_constant, solution.b) == (True, -1)
