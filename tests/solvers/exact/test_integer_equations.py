"""Linear equations in integers."""

import random

import numpy as np
import pytest

from svmopt.solvers.exact.equations import PRIME, independent_columns, solve


@pytest.mark.parametrize(("n", "bits", "right"), [(1, 1, 1), (3, 2, 900), (8, 300, 0), (60, 9, 9)])
def test_the_solution_is_exact(n, bits, right):
    draw = random.Random(0).randint
    for _ in range(5):
        A = np.array([[draw(-(2**bits), 2**bits) for _ in range(n)] for _ in range(n)], object)
        A += np.diag([3 * n << bits] * n)[::-1]
        b = np.array([draw(-(2**right), 2**right) for _ in range(n)], object)
        x, denominator = solve(A, b)
        assert denominator > 0
        assert list(A @ x) == list(b * denominator)


def test_a_determinant_that_the_prime_divides():
    x, denominator = solve(np.array([[0, PRIME], [1, 0]], object), np.array([1, -1], object))
    assert (list(x), denominator) == ([-PRIME, 1], PRIME)


def test_independent_columns():
    assert independent_columns(np.array([[0, 1, 2, 0], [0, 2, 4, 1]], object)) == [1, 3]
    assert independent_columns(np.zeros((0, 0), object)) == []
