"""The enclosures that proofs are built from, and what they assume of exp and pow."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from cases.optima import exact, exact_kernel, mp, precise
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from svmopt import RBF, Polynomial, Precomputed, _core
from svmopt.data import gram
from svmopt.kkt.proofs import kernel_error, rounding
from svmopt.kkt.proofs.balls import Ball, product
from svmopt.kkt.proofs.kernel_error import kernel_block, kernel_product

quick = settings(derandomize=True, deadline=None, max_examples=100)
numbers = st.floats(allow_nan=False, allow_infinity=False) | st.floats(-2, 2)
radii = st.just(0.0) | numbers.map(abs)
vectors = st.lists(numbers, min_size=5, max_size=5).map(np.array)


@pytest.fixture(autouse=True, scope="module")
def _overflow_is_expected():
    with np.errstate(all="ignore"):
        yield


def holds(ball, values):
    """Return whether the ball contains these exact values."""
    low, high = (np.asarray(end).astype(object) for end in (ball.low, ball.high))
    return bool(np.all((low <= values) & (values <= high)))


@quick
@given(numbers, radii, numbers, radii)
def test_ball_operations_hold_every_exact_result(a, a_radius, b, b_radius):
    for operation in (operator.add, operator.sub, operator.mul):
        ball = operation(Ball(a, a_radius), Ball(b, b_radius))
        for x in Fraction(a) + exact([-a_radius, a_radius]):
            assert holds(ball, operation(x, Fraction(b) + exact([-b_radius, b_radius])))
    assert holds(Ball.between(min(a, b), max(a, b)), exact([a, b]))


@quick
@given(vectors, vectors, radii)
def test_sums_and_products_hold_the_exact_result(x, v, radius):
    assert holds(Ball(v, radius).sum(), exact(v).sum() + 5 * Fraction(radius))
    farthest = exact(v) + Fraction(radius) * exact(np.sign(x))
    for M in (x[None], sparse.csr_array(x[None])):
        assert holds(product(M, Ball(v, radius), 5), exact(x) @ farthest)


@quick
@given(numbers.map(abs), st.floats(1, 1e6, exclude_min=True) | st.floats(1.001, 4))
def test_powers_hold_the_exact_result_though_the_exponent_is_rounded(base, p):
    truth = mp.mpf(base) ** (1 / (mp.mpf(p) - 1))
    assert float(rounding.power_below(base, 1 / (p - 1))) <= truth
    assert truth <= float(rounding.power_above(base, 1 / (p - 1)))


def test_nan_becomes_the_bound_that_says_nothing():
    ball = Ball(math.inf, math.inf) * Ball(0.0)
    assert (ball.low, ball.high, ball.size) == (-math.inf, math.inf, math.inf)
    assert (rounding.below(math.nan, 1), rounding.above(math.nan, 1)) == (0, math.inf)


def test_this_platforms_exp_and_pow_are_as_accurate_as_assumed():
    rng = np.random.default_rng(0)
    x = -np.r_[rng.uniform(0, 600, 1000), rng.uniform(0, 1, 500), np.arange(0.5, 865) * math.log(2)]
    base = np.exp(rng.uniform(-30, 30, 1000))
    exponent = rng.uniform(0, 20, 1000)
    tile = x[None].copy()
    _core.gaussian(tile, np.zeros(1), np.zeros(len(x)), 1.0)
    exponentials = np.array([mp.exp(value) for value in x])
    for computed, truth in [
        (tile[0], exponentials),
        (np.exp(x), exponentials),
        (base**exponent, precise(base) ** precise(exponent)),
    ]:
        error = max(abs(precise(computed) / truth - 1))
        assert error <= rounding.LIBRARY_ROUNDINGS * rounding.UNIT


def cloud(scale=1.0, offset=0.0, density=1.0, spread=0.0, d=6):
    """Return 12 points, in two clusters that are `spread` apart, and 9 landmarks near them."""
    rng = np.random.default_rng(0)
    points = scale * rng.normal(size=(21, d)) * (rng.random((21, d)) < density) + offset
    points[::2, 0] += spread
    points = points if density == 1 else sparse.csr_array(points)
    return points[:12], points[12:]


PATHS = {
    "rbf dense": (RBF(0.3), *cloud()),
    "rbf dense, by BLAS": (RBF(0.03), *cloud(d=80)),
    "rbf CSR rows, dense landmarks": (RBF(0.1), cloud(density=0.15, d=20)[0], cloud(d=20)[1]),
    "rbf dense rows, sparse landmarks": (RBF(0.1), cloud(d=20)[0], cloud(density=0.15, d=20)[1]),
    "rbf offset": (RBF(0.3), *cloud(offset=1e9)),
    "rbf cancelling": (RBF(0.3), *cloud(spread=90)),
    "rbf flushed": (RBF(0.3), *cloud(spread=46)),
    "rbf differences": (RBF(2.0), *cloud(spread=1e5)),
    "rbf sparse": (RBF(0.3), *cloud(density=0.15, d=20)),
    "rbf sparse, made dense": (RBF(0.3), *cloud(density=0.8)),
    "rbf sparse differences": (RBF(0.3), *cloud(density=0.1, spread=1e5, d=20)),
    "rbf underflowing": (RBF(1e300), *cloud(scale=1e-158)),
    "polynomial": (Polynomial(7, 0.3, 0.1), *cloud()),
    "polynomial by BLAS": (Polynomial(3, 0.3), *cloud(d=80)),
    "polynomial sparse": (Polynomial(3, 0.3), *cloud(density=0.15, d=20)),
    "polynomial underflowing": (Polynomial(2, 1e300, 0), *cloud(scale=1e-160)),
    "precomputed": (Precomputed(), cloud(d=9)[0], np.arange(9)),
}


def enclosures(path):
    """Return whether a block and a product hold their exact values, and the product's radius."""
    kernel, X, Z = PATHS[path]
    K = exact_kernel(kernel, X, Z)
    V = np.random.default_rng(1).normal(size=(9, 2))
    KV = kernel_product(kernel, X, Z, Ball(V))
    return holds(kernel_block(kernel, X, Z), K), holds(KV, K @ exact(V)), KV


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("small_tiles", [False, True])
def test_every_way_to_evaluate_a_kernel_is_enclosed(path, small_tiles, monkeypatch):
    if small_tiles:  # several panels and bands, and sparse landmarks that stay sparse
        for name, value in {"_PANEL_WIDTH": 4, "_TILE_ENTRIES": 16, "_DENSE_ENTRIES": 64}.items():
            monkeypatch.setattr(gram, name, value)
    block_holds, product_holds, KV = enclosures(path)
    assert block_holds
    assert product_holds
    if "underflowing" not in path:
        assert KV.radius.max() < 1e-9 * max(abs(KV.middle).max(), 1)


@pytest.mark.parametrize("path", [path for path in PATHS if "underflowing" not in path])
def test_kernel_enclosures_fail_without_the_rounding_terms(path, monkeypatch):
    monkeypatch.setattr(rounding, "UNIT", 0.0)
    assert not enclosures(path)[1]


def test_a_gaussian_that_is_flushed_to_zero_needs_its_own_term(monkeypatch):
    assert not gram.KernelMatrix(*PATHS["rbf flushed"][::2]).block(PATHS["rbf flushed"][1]).all()
    monkeypatch.setattr(kernel_error, "_ROOT_OF_NEGLIGIBLE", 0.0)
    assert not enclosures("rbf flushed")[0]


def test_the_cases_take_the_paths_that_they_name():
    for path, (kernel, _, Z) in PATHS.items():
        if isinstance(kernel, RBF):
            matrix = gram.KernelMatrix(kernel, Z)
            assert (matrix.strips is None) == ("differences" in path or "BLAS" in path)
            assert matrix.by_differences == ("differences" in path)
            assert matrix.is_sparse == ("sparse" in path and "made dense" not in path)
