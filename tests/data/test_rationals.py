"""Exact copies of the numbers that float64 rounds, and the exact test of semidefiniteness."""

import math
import pickle
from dataclasses import asdict
from decimal import Decimal
from fractions import Fraction as F
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from svmopt import SVM, Polynomial, load, solve, solve_exact
from svmopt.data import rationals
from svmopt.data.rationals import is_semidefinite
from svmopt.problems.rational import rational_form

SINGLE = np.float32([[0.1, 0], [0.3, 7]])
LONG = 2**60 + 1
TENTHS = [[F(1, 10), 0], [F(3, 10), 7]]


@pytest.mark.parametrize(
    ("X", "values"),
    [
        (SINGLE, TENTHS),
        (SINGLE.astype(np.float16), TENTHS),
        (list(SINGLE), TENTHS),
        ([SINGLE[0], [0.3, 7]], TENTHS),
        (sparse.coo_matrix(SINGLE), TENTHS),
        (pd.DataFrame(SINGLE), TENTHS),
        (pd.DataFrame({"dtype": SINGLE[:, 0], "items": [0, 7]}), TENTHS),
        (pd.DataFrame({"a": [0.5, 1], "b": [0, LONG]}), [[0.5, 0], [1, LONG]]),
        (np.array([[0], [-LONG]]), [[0], [-LONG]]),
        (sparse.csr_array([[0], [LONG]]), [[0], [LONG]]),
        ([[True], [Decimal("0.3")]], [[1], [F(3, 10)]]),
    ],
)
def test_each_container_gives_its_own_numbers(X, values):
    form = rational_form(SVM(X, [0, 1]))
    assert (form.y[:, None] * form.Z.numerators * F(1, form.Z.denominator)).tolist() == values


@pytest.mark.parametrize(
    "X",
    [
        [[0.1], [2]],
        np.eye(2),
        np.eye(2, dtype=int),
        sparse.eye_array(2),
        pd.DataFrame({"a": [0.5, 1], "b": [0, 1]}),
        np.ones((201, 1), np.float32),
    ],
)
def test_nothing_is_kept_of_ordinary_or_large_input(X):
    n = np.shape(X)[0]
    svm = SVM(X, np.arange(n) % 2, C=10, sample_weight=[1] * n, kernel=Polynomial(2, 1, 0.5))
    assert "given" not in vars(svm) | vars(svm.replace(C=2)) | vars(svm.kernel)


def stated(number=F, **changes):
    """Return a small SVM whose fractions are converted by `number`, with changed arguments."""
    arguments = {
        "X": [[number(F(1, 3))], [1], [2]],
        "y": [0, 1, 1],
        "C": number(F(1, 7)),
        "sample_weight": [number(F(2, 3)), 1, 1],
        "kernel": Polynomial(2, gamma=number(F(1, 3))),
    }
    return SVM(**arguments | changes)


@pytest.mark.parametrize(
    "change",
    [
        {"p": 2},
        {"C": 1 / 7},
        {"C": F(1, 9)},
        {"y": [0, 0, 1]},
        {"kernel": None},
        {"X": [[1 / 3], [1], [2]]},
        {"X": [[F(1, 9)], [1], [2]]},
        {"sample_weight": None},
    ],
)
def test_replace_and_pickle_keep_what_does_not_change(change):
    replaced = pickle.loads(pickle.dumps(stated())).replace(**change)
    assert solve_exact(replaced) == solve_exact(stated(**change))
    assert solve_exact(replaced) != solve_exact(stated(float, **change))


def test_a_subset_keeps_its_rows():
    expected = stated(X=[[F(1, 3)], [2]], y=[0, 1], sample_weight=[F(2, 3), 1])
    assert solve_exact(stated().subset(np.array([0, 2]))) == solve_exact(expected)


def test_what_is_kept_is_a_copy():
    X = np.array([[F(0)], [F(1, 3)]])
    svm = SVM(X, [0, 1], C=math.inf)
    X[1] = 5
    assert solve_exact(svm).w == (6,)


def test_comparisons_and_model_files_see_only_the_floats(tmp_path):
    assert stated().difference(stated(float)) is stated(float).difference(stated()) is None
    assert asdict(stated().kernel) == {"degree": 2, "gamma": 1 / 3, "coef0": 1}
    solve(stated()).save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").kernel == stated(float).kernel


def test_a_decimal_too_large_for_a_float_is_no_hard_margin():
    with pytest.raises(ValueError, match="too large"):
        stated(C=Decimal("1e400"))
    assert math.isinf(stated(C=Decimal("inf")).C)


def test_small_matrices_are_semidefinite_when_no_principal_minor_is_negative():
    rng = np.random.default_rng(0)
    verdicts = []
    for _ in range(400):
        X, (i, j) = rng.integers(-1, 2, (4, rng.integers(1, 6))), rng.integers(4, size=2)
        K = X @ X.T
        K[i, j] = K[j, i] = K[i, j] + rng.integers(-1, 2)
        subsets = (s for size in range(1, 5) for s in combinations(range(4), size))
        verdicts.append(all(np.linalg.det(K[np.ix_(s, s)]) > -0.5 for s in subsets))
        assert is_semidefinite(K.astype(object)) == verdicts[-1]
    assert 100 < sum(verdicts) < 300


@pytest.mark.parametrize("shift", [-1, 0, 1])
def test_the_last_digit_decides_and_only_a_singular_matrix_needs_elimination(shift, monkeypatch):
    if shift:
        monkeypatch.delattr(rationals, "_by_elimination")
    X = np.random.default_rng(0).integers(-(10**17), 10**17, (20, 6)).astype(object)
    assert is_semidefinite(X @ X.T + shift * np.eye(20, dtype=object)) == (shift >= 0)


def test_an_elimination_that_grows_too_long_is_refused(monkeypatch):
    monkeypatch.setattr(rationals, "_MOST_WORK", 10**6)
    X = np.random.default_rng(0).integers(-(10**17), 10**17, (20, 6)).astype(object)
    with pytest.raises(ValueError, match="Pass the features"):
        is_semidefinite(X @ X.T)
