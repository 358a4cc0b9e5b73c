"""The loss, its slope and its conjugate fit together for every p."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from svmopt.problems.loss import loss_of

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
exponents = st.sampled_from([1, 1.001, 1.5, 2, math.pi, 10]) | st.floats(1.001, 20)
sizes = st.floats(1e-3, 1e3).map(lambda value: np.array([value]))


def test_closed_forms():
    xi = np.array([3, 0.5, 0, 0])
    weights = np.ones(4)
    hinge, square, cube = (loss_of(2.0, weights, p) for p in (1, 2, 3))
    assert_array_equal(hinge.value(xi), [6, 1, 0, 0])
    assert_array_equal(square.value(xi), [18, 0.5, 0, 0])
    assert_array_equal(hinge.slope(xi), 2)
    assert_array_equal(cube.slope(xi), [54, 1.5, 0, 0])
    assert_allclose(square.conjugate(xi), xi**2 / 8)
    assert_allclose(cube.slack(np.array([54, 1.5, 0, 0])), xi)
    assert hinge.is_free(xi).tolist() == [False, True, False, False]
    assert square.is_free(xi).tolist() == [True, True, False, False]


@quick
@given(sizes, sizes, exponents)
def test_fenchel_young_is_tight_at_the_slope(xi, c, p):
    loss = loss_of(1.0, c, p)
    alpha = loss.slope(xi)
    assert_allclose(loss.value(xi) + loss.conjugate(alpha), alpha * xi, rtol=1e-11)


@quick
@given(sizes, sizes, sizes, exponents)
def test_fenchel_young_holds_for_every_feasible_alpha(xi, alpha, c, p):
    loss = loss_of(1.0, c, p)
    alpha = np.minimum(alpha, loss.alpha_max)
    assert loss.value(xi) + loss.conjugate(alpha) >= alpha * xi * (1 - 1e-12)


@pytest.mark.parametrize("p", [1, 1.5, 2, 500])
@pytest.mark.parametrize("C", [0, 3, math.inf])
def test_weights_of_zero_and_infinity_mean_the_same_at_every_C(C, p):
    loss = loss_of(C, np.array([0, math.inf]), p)
    far = np.full(2, 1e300)
    assert (
        loss.costs.tolist() == loss.alpha_max.tolist() == loss.slope(far).tolist() == [0, math.inf]
    )
    assert loss.value(far).tolist() == loss.conjugate(np.array([0, 7.0])).tolist() == [0, 0]
    assert (loss.weighted_rows.tolist(), loss.hard.tolist()) == ([1], [1])


def test_overflow_is_a_quiet_infinity():
    assert loss_of(1.0, np.ones(1), 500).value(np.array([1e10])) == math.inf
    assert loss_of(1.0, np.ones(1), 1 + 1e-9).conjugate(np.array([3.0])) == math.inf


@quick
@given(st.integers(0, 2**32))
def test_the_nearest_best_shift_is_the_least_shift_to_a_minimum(seed):
    rng = np.random.default_rng(seed)
    e = np.r_[1, -1, rng.integers(-1, 2, 7)]
    u = rng.integers(-5, 6, 9).astype(float)
    loss = loss_of(0.1, rng.integers(1, 3, 9).astype(float), 1)
    q = rng.choice([0, 0.05])
    moves = np.arange(-5.0, 6)
    values = np.array([q * s + loss.value(np.maximum(u - e * s, 0)).sum() for s in moves])
    assert loss.nearest_best_shift(u, e, q) == min(moves[values <= values.min() + 1e-9], key=abs)
