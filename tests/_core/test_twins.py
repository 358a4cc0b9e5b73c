"""Each compiled loop computes what its NumPy definition does."""

import inspect
import math
from fractions import Fraction
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from svmopt import RBF, _core
from svmopt._core.decomposition import DualData
from svmopt._core.loss import prox, slack
from svmopt._core.rows import FlatMatrix
from svmopt._core.strips import STRIP_BYTES, Formula, SparseRows, Strips
from svmopt.data.rows import flat_rows
from svmopt.data.strips import StripMatrix, in_precision, sparse_rows

pytestmark = [
    pytest.mark.skipif(not _core.IS_COMPILED, reason="there is only one twin"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),  # the loops use infinities on purpose
]

SUBJECTS = [
    import_module(f"svmopt._core.{path.stem}") for path in Path(_core.__file__).parent.glob("*.pxi")
]
DEFINITIONS = SimpleNamespace(
    **{name: vars(m)[name] for m in SUBJECTS for name in _core.__all__ if name in vars(m)}
)
TWINS = (_core, DEFINITIONS)
EXPONENTS = [1.0, 1.001, 1.5, 2.0, 3.0, math.pi]
REALS = [np.float32, np.float64]


@pytest.fixture(params=range(12))
def rng(request):
    return np.random.default_rng(request.param)


def agree(run, rtol=1e-10, atol=1e-10):
    """Check that ``run(twin)`` returns the same arrays for both twins."""
    for ours, theirs in zip(*map(run, TWINS), strict=True):
        assert_allclose(ours, theirs, rtol=rtol, atol=atol)


def matrix(rng, n):
    """Return a read-only X, dense or sparse with empty rows, of a width that may leave a tail."""
    X = rng.normal(size=(n, rng.choice([1, 3, 4, 9, 30])))
    X *= rng.random(X.shape) < rng.choice([0, 0.3, 1, 1])
    X.flags.writeable = False
    return sparse.csr_array(X) if rng.bit_generator.seed_seq.entropy % 2 else X


def bordered(rng, m):
    """Return the arguments of `RowProducts`, and its width."""
    X = matrix(rng, 25)
    k = rng.integers(3)
    return (flat_rows(X), rng.integers(25, size=m), rng.normal(size=(m, k))), X.shape[1] + k


def costs(rng, m):
    """Return m random costs, which include 0 and infinity."""
    return rng.choice([0, 0.1, 1, 1, 30, math.inf], m)


def test_no_loop_lacks_its_twin():
    compiled = vars(import_module("svmopt._core.compiled"))
    ours = {n for n, x in compiled.items() if getattr(x, "__module__", "") == compiled["__name__"]}
    assert {name for name in ours if name[0] != "_"} == {*_core.__all__} == {*vars(DEFINITIONS)}
    for name, definition in vars(DEFINITIONS).items():
        pairs = [(compiled[name], definition)]
        if inspect.isclass(definition):
            methods = [n for n, f in vars(compiled[name]).items() if callable(f) and n[0] != "_"]
            assert methods
            pairs = [(getattr(compiled[name], n), getattr(definition, n)) for n in methods]
        for pair in pairs:
            assert len({tuple(inspect.signature(f).parameters) for f in pair}) == 1, name
        assert getattr(_core, name) is compiled[name]
        assert f"twin.{name}(" in Path(__file__).read_text("utf-8")


def test_a_loop_refuses_an_array_that_it_would_misread():
    frozen = np.eye(2)
    frozen.flags.writeable = False
    for A in (np.eye(4)[::2, ::2], np.eye(2, dtype=int), np.ones(2), frozen):
        with pytest.raises(ValueError, match=r"contiguous|dtype|dimensions|read-only"):
            _core.cholesky(A, np.zeros(2))


@pytest.mark.parametrize("m", [0, 1, 7, 300])
def test_products_with_rows(rng, m):
    arguments, size = bordered(rng, m)
    rows = np.flatnonzero(rng.random(m) < 0.7)
    start = m // 3
    v, weights, all_weights = (rng.normal(size=k) for k in (size, len(rows), m))

    def run(twin):
        A = twin.RowProducts(*arguments)
        gram = np.ones((size, size))
        products = np.full(m - start, np.nan)
        combination = np.full(size, np.nan)
        A.multiply(v, products, start)
        A.combine(rows, weights, combination)
        A.add_gram(rows, weights, gram)
        return products, combination, np.triu(gram), A.exact_residual(v, all_weights)

    agree(run)


@pytest.mark.parametrize("twin", TWINS, ids=["compiled", "numpy"])
def test_an_exact_residual_has_twice_the_digits(rng, twin):
    X = rng.normal(size=(50, 2))
    v = rng.normal(size=50)
    exact = np.vectorize(Fraction)
    truth = (exact(v @ X) - exact(v) @ exact(X)).astype(float)
    A = twin.RowProducts(flat_rows(X[:, :1]), np.arange(50), X[:, 1:].copy())
    assert_allclose(A.exact_residual(v @ X, v), truth, rtol=1e-12, atol=1e-28)


@pytest.mark.parametrize("n", [0, 1, 200])
def test_first_duplicates(rng, n):
    X = rng.choice([-0.0, 0.0, 1.0, 1 + 2**-52], (n, 3))
    X, tags = (
        flat_rows(sparse.csr_array(X) if rng.random() < 0.5 else X),
        rng.choice([-0.0, 0, 1], n),
    )
    agree(lambda twin: [twin.first_duplicates(X, tags)])


@pytest.mark.parametrize("m", [2, 5, 40])
def test_a_factor_follows_its_matrix(rng, m):
    B = rng.normal(size=(m + 9, m + 1))
    diagonal = rng.random(m)
    rhs = rng.normal(size=m + 1)
    A = B.T @ B
    k = rng.integers(m + 1)
    final = A + np.diag(np.append(diagonal, 0))
    final[k] = np.eye(m + 1)[k]
    final[:, k] = np.eye(m + 1)[k]

    def run(twin):
        R = np.full((m + 3, m + 3), np.nan)
        R[:m, :m] = np.triu(A[:m, :m])
        least = twin.cholesky(R, diagonal)
        assert twin.cholesky_append(R, A[:m, m], A[m, m])
        twin.cholesky_isolate(R, m + 1, k)
        return least, twin.cholesky_solve(R, rhs)

    agree(run)
    assert_allclose(final @ run(_core)[1], rhs, atol=1e-10)


@pytest.mark.parametrize("twin", TWINS, ids=["compiled", "numpy"])
def test_indefinite_and_empty_matrices(twin):
    assert not twin.cholesky(np.array([[1.0, 2], [2, 1]]), np.zeros(2))
    assert not twin.cholesky_append(np.eye(2), np.array([2.0]), 1.0)
    assert twin.cholesky(np.zeros((0, 0)), np.zeros(0))
    assert twin.cholesky_solve(np.zeros((0, 0)), np.zeros(0)).shape == (0,)


def test_normal_equations_follow_their_rows(rng):
    arguments, size = bordered(rng, 90)
    weights, g, border_diagonal = (
        rng.uniform(1, 9, 90),
        rng.normal(size=size),
        rng.random(arguments[2].shape[1]),
    )

    def run(twin):
        equations = twin.NormalEquations(twin.RowProducts(*arguments), 1e-12)
        for start, stop, scale in [(0, 60, 1), (3, 62, 1), (3, 62, 1), (3, 62, 2), (80, 90, 2)]:
            z, least = equations.solve(
                np.arange(start, stop), scale * weights[start:stop], border_diagonal, g
            )
            yield np.append(z, least)

    agree(run, rtol=1e-8)


@pytest.mark.parametrize("p", EXPONENTS[1:])
def test_the_prox_is_the_point_where_the_loss_has_that_slope(rng, p):
    z, sigma, c = np.exp(rng.uniform(-9, 9, (3, 50)))
    a, weights = prox(z, sigma, c, p)
    assert_allclose(a + sigma * slack(a, c, p), z, rtol=1e-9)
    secant = (prox(z * (1 + 1e-7), sigma, c, p)[0] - a) / (1e-7 * z)
    assert_allclose(weights / sigma, secant, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("p", EXPONENTS)
def test_a_newton_subproblem(rng, p):
    m = 80
    arguments, size = bordered(rng, m)
    y = rng.choice([-1.0, 1], m)
    c = costs(rng, m)
    sigma = np.exp(rng.normal(size=m))
    alpha = np.minimum(rng.random(m), c) * (rng.random(m) < 0.5)
    u = rng.normal(size=m)
    wb = rng.normal(size=size)
    g = rng.normal(size=size)

    def start(twin, *point):
        return twin.Subproblem(twin.RowProducts(*arguments), y, c, p, sigma, alpha, *point)

    def run(twin):
        point = u.copy(), wb.copy(), g.copy()
        f = start(twin, *point)
        z = point[2] * 10.0 ** (size % 5 - 3)
        yield from (f.a.copy(), f.active.copy(), f.weights.copy(), f.distance(), z)
        assert f.descend(-z, -z) == (0, 0)
        descent = f.descend(z, z)
        yield descent

        # The twins may stop at different points near the minimum, but each is true to its own.
        assert abs(point[2] @ z) <= 0.0101 * descent[0]
        move = point[1] - wb
        scores = np.empty(m)
        DEFINITIONS.RowProducts(*arguments).multiply(move, scores, 0)
        assert_allclose(point[0], u - y * scores, atol=1e-9)
        expected = g + move * (np.arange(size) < arguments[0].width)
        there = start(DEFINITIONS, point[0], wb, expected)
        assert_allclose(point[2], expected, atol=1e-9)
        assert_allclose(f.a, there.a, atol=1e-12)
        assert_array_equal(f.active, there.active)

    agree(run, rtol=1e-7)  # the weights are taken before the last correction of the prox


@pytest.mark.parametrize("p", [1.0, 2.0])
def test_shrinking(rng, p):
    y, (h, u, move), c = rng.choice([-1.0, 1], 90), rng.normal(size=(3, 90)), costs(rng, 90)
    alpha = np.minimum(rng.choice([0, 0.05, 50], 90), c)
    agree(lambda twin: twin.shrink(y, h, c, p, alpha, u, u + move / 5))


@pytest.mark.parametrize("p", EXPONENTS)
@pytest.mark.parametrize("visits", [0, 40])
def test_a_pass_of_coordinate_ascent(rng, p, visits):
    m = 30
    arguments, size = bordered(rng, m)
    y = rng.choice([-1.0, 1], m)
    c = costs(rng, m)
    h = rng.normal(size=m)
    sigma = rng.random(m) / 30
    order = rng.integers(m, size=visits)
    start = rng.normal(size=size)

    def run(twin):
        point = np.zeros(m), start.copy(), np.ones(arguments[2].shape[1])
        return twin.ascent_pass(
            twin.RowProducts(*arguments), order, y, h, c, p, sigma, 0.1, *point
        ), *point

    agree(run)


def decomposed(twin, K, y, h, c, p, groups, max_basis, dtype=None):
    """Return the state at the optimum, with K read in place, or else handed over as blocks."""
    n = len(y)
    iterate = tuple(np.zeros((2, len(y))))
    dual = DualData(
        np.arange(n), y, h, c, p, K.diagonal().copy(), groups, n // 2 if groups == 2 else n
    )
    smo = twin.Decomposition(dual, iterate, 12, max_basis, 1e9, False)
    while not smo.is_over:
        W = smo.run(K, np.arange(n) if dtype is None else np.full(n, -1), 1e-9, 1e5)
        if W is not None:
            iterate[1][:] += smo.run_block(K[np.ix_(W, W)].astype(dtype), 1e-9) @ K[W]
    return smo


@pytest.mark.parametrize("p", [1.0, 1.1, 2.0, math.pi])
@pytest.mark.parametrize(
    ("max_basis", "dtype"), [(0, None), (0, np.float32), (99, None), (99, float)]
)
def test_decomposition(rng, p, max_basis, dtype):
    n = 30
    groups = rng.integers(3)
    B = rng.normal(size=(n, 90)) / 9
    y = rng.choice([-1.0, 1], n)
    h = rng.random(n) + 0.5
    K = B @ B.T
    c = rng.choice([0, 0.1, 1, 1, math.inf], n)

    def run(twin):
        smo = decomposed(twin, K, y, h, c, p, groups, max_basis, dtype)
        beta, products = smo.iterate
        assert smo.is_pivoting == (max_basis > 0 and p in (1, 2))
        assert smo.violation <= (1e-11 if smo.is_pivoting else 1e-9)
        assert_allclose(products, K @ beta, atol=1e-12)
        assert_allclose([beta.sum(), beta[: n // 2].sum()][:groups], 0, atol=1e-12)
        assert_array_equal(smo.is_free(np.arange(n)), (beta != 0) & ((abs(beta) < c) | (p > 1)))
        return beta, smo.b

    agree(run, atol=1e-7)


def test_decomposition_computes_only_the_kernel_rows_that_it_needs(rng):
    X = rng.normal(size=(400, 2)) + 3 * np.resize([1, -1], (400, 1))
    points = np.sort(rng.choice(400, 300, replace=False))
    y = np.resize([1.0, -1], 400)[points]
    K = RBF(0.05)(X[points], X[points])
    source = StripMatrix(RBF(0.05), sparse_rows(X), points).source
    ones = np.ones(300)

    def run(twin):
        beta, products = np.zeros((2, 300))
        dual = DualData(np.arange(300), y, ones, ones, 2.0, ones, 1, 300)
        smo = twin.Decomposition(dual, (beta, products), 12, 0, 0, False)
        store, slot_of = np.empty((300, 300)), np.full(300, -1)
        while not smo.is_over:
            assert smo.run(store, slot_of, 1e-9, 1e5, source) is None
        stored = np.flatnonzero(slot_of >= 0)
        assert len(stored) < 300
        assert_array_equal(np.sort(slot_of[stored]), np.arange(len(stored)))
        assert_allclose(store[slot_of[stored]], K[stored])
        assert_allclose(products, K @ beta, atol=1e-12)
        return (beta,)

    agree(run, atol=1e-7)


@pytest.mark.parametrize("groups", [0, 1])
def test_pivots_solve_a_kernel_of_low_rank_where_smo_zigzags(rng, groups):
    X = rng.normal(size=(60, 3))
    y = rng.choice([-1.0, 1], 60)
    ones = np.ones(60)
    X[:9] = X[9] + y[9]  # duplicate rows, with both labels

    def run(twin):
        smo = decomposed(twin, X @ X.T, y, ones, 1e3 * ones, 1.0, groups, 99)
        (beta, products), b = smo.iterate, sum(smo.b)
        primal = beta @ products / 2 + 1e3 * np.maximum(1 - y * (products + b), 0).sum()
        assert abs(beta).sum() - beta @ products / 2 == pytest.approx(primal, rel=1e-9)
        return [primal]

    agree(run, rtol=1e-9)


@pytest.mark.parametrize("twin", TWINS, ids=["compiled", "numpy"])
@pytest.mark.parametrize("p", [1.5, 2.0, 10.0])
def test_a_pair_of_empty_rows_takes_its_step(twin, p):
    y = np.array([1.0, -1])
    beta, _ = decomposed(twin, np.zeros((2, 2)), y, y * y, y * y, p, 1, 0).iterate
    assert beta == pytest.approx(p * y)  # f = 0, so xi = 1 and alpha = p c


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("m", [0, 3, 21])
def test_stored_rows_and_blocks(rng, dtype, m):
    K = rng.normal(size=(30, 30))
    rows = rng.permutation(30)[:m]
    v = rng.normal(size=m)
    K = K + K.T
    slots = np.where(rng.random(m) < 0.6, rng.permutation(m), -1)
    stored = K.astype(dtype)
    rest = np.ix_(rows[slots < 0], rows[slots < 0])

    def run(twin):
        total = np.ones(19)
        store = np.zeros((m, 30), dtype)
        block = np.empty((m, m))
        twin.add_rows(stored, rows, v.astype(dtype), 4, total)
        for start in (0, 15):
            twin.store_rows(stored[rows, start : start + 15], slots, start, store)
        twin.upper_block(K, rows, block)
        assert_array_equal(np.triu(block), np.triu(K[np.ix_(rows, rows)]))
        block = twin.cached_block(store, slots, rows, stored[rest])
        assert_array_equal(block, stored[np.ix_(rows, rows)])
        return total, store, twin.block_times(K, rows, v, np.sort(rows[::2]))

    agree(run, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (9, 37)])
def test_tiles(rng, dtype, shape):
    X, Z = (sparse.random_array((n + 2, 11), density=0.5, rng=rng, format="csr") for n in shape)
    products = rng.normal(size=shape)
    left, right = (rng.random(n).astype(dtype) for n in shape)
    scale = rng.choice([0.1, 30, 500])
    degree = rng.integers(1, 12)

    def run(twin):
        gaussian = products.astype(dtype)
        polynomial = products.copy()
        inner = np.full(shape, np.nan, dtype)
        twin.gaussian(gaussian, left, right, float(scale))
        twin.polynomial(polynomial, 0.3, 2.0, int(degree))
        twin.sparse_by_sparse(flat_rows(X[2:].T.tocsr()), flat_rows(Z), 2, inner)
        return gaussian, polynomial, inner

    agree(run, rtol=100 * np.finfo(dtype).eps, atol=0)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("formula", [Formula(0.3, 0, 0), Formula(0.3, 2, 3)], ids=["rbf", "cubic"])
@pytest.mark.parametrize(("m", "start", "stop"), [(0, 0, 5), (5, 0, 64), (150, 37, 131)])
def test_strips(rng, dtype, formula, m, start, stop):
    X = rng.integers(0, 3, (140, 7)) / 2
    rows = rng.integers(0, 140, m)
    slots = rng.permutation(m) - 1
    v = rng.random(m)
    u = rng.random(stop)

    def run(twin):
        *entries, norms = twin.nonzero_entries(X, np.full(7, 0.5))
        points = in_precision(SparseRows(FlatMatrix(*entries, 7), norms / 2), dtype)
        width = STRIP_BYTES // dtype().itemsize
        values = np.zeros((192 // width, 7, width), dtype)
        twin.fill_strips(points.flat, np.arange(140), values)
        Z = Strips(values, np.pad(points.half_norms, (0, 52)), formula)
        store = np.zeros((m, 100), dtype)
        column_sums = np.ones(stop - start)
        twin.kernel_rows(points, rows, Z, slice(start, stop), store, slots, 3, v, column_sums)
        row_sums = np.ones(m)
        if dtype is np.float64:
            twin.kernel_times(points, rows, Z, u, row_sums)
        return *entries, values, store, column_sums, row_sums

    agree(run, rtol=100 * np.finfo(dtype).eps, atol=0)
