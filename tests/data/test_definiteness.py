"""Semidefiniteness in integers, against the principal minors."""

from itertools import combinations

import numpy as np
import pytest

from svmopt.data import rationals
from svmopt.data.rationals import is_semidefinite


def test_small_matrices_are_semidefinite_when_no_principal_minor_is_negative():
    rng, verdicts = np.random.default_rng(0), []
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
