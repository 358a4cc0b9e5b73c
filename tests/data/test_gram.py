"""Tiled kernel matrices agree with the kernels' definitions."""

import tracemalloc

import numpy as np
import pytest
from cases.problems import blobs
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

from svmopt import RBF, SVM, Polynomial, Precomputed, build_dual, solve
from svmopt.data import gram
from svmopt.data.gram import MAX_DENSE_ROWS, KernelMatrix, factor
from svmopt.data.kernels import scale_gamma

REFERENCES = {
    None: lambda X, Z: X @ Z.T,
    RBF(0.2): lambda X, Z: rbf_kernel(X, Z, gamma=0.2),
    Polynomial(5, 0.3, 2): lambda X, Z: polynomial_kernel(X, Z, degree=5, gamma=0.3, coef0=2),
}
LAYOUTS = [np.asarray, sparse.csr_array]


def points(n, seed):
    """Return n random rows of 12 columns, most of whose entries are 0."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 12)) * (rng.random((n, 12)) < 0.15)


@pytest.mark.parametrize("kernel", REFERENCES, ids=str)
@pytest.mark.parametrize("rows", LAYOUTS)
@pytest.mark.parametrize("columns", LAYOUTS)
@pytest.mark.parametrize("by_blas", [False, True])
def test_blocks_and_products_span_several_tiles(kernel, rows, columns, by_blas, monkeypatch):
    if by_blas:
        monkeypatch.setattr(gram, "_MANY_NONZEROS", 0)
        monkeypatch.setattr(gram, "_DENSE_SHARE", 0)
    X = points(700, 0)
    Z = points(600, 1)
    v = np.linspace(-1, 1, 1200).reshape(600, 2)
    K = KernelMatrix(kernel, columns(Z))
    expected = REFERENCES[kernel](X, Z)
    assert_allclose(K.block(rows(X)), expected, rtol=1e-12, atol=1e-12)
    assert_allclose(K.times(rows(X), v), expected @ v, atol=1e-8)
    assert_allclose(K.times(rows(X), v[:, 0]), expected @ v[:, 0], atol=1e-8)

    chosen = np.arange(599, 0, -2)
    own = REFERENCES[kernel](Z[chosen], Z)
    assert_allclose(K.submatrix(chosen), own[:, chosen], rtol=1e-12, atol=1e-12)
    store = np.zeros((299, 600))
    total = K.combine(chosen, v[:300, 0].copy(), store, np.arange(-1, 299))
    assert_allclose(total, v[:300, 0] @ own, atol=1e-8)
    assert_allclose(store, own[1:], rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("kernel", REFERENCES, ids=str)
def test_landmarks_too_wide_to_store_densely(kernel, monkeypatch):
    monkeypatch.setattr(gram, "_DENSE_ENTRIES", 64)
    X = points(30, 0)
    Z = points(20, 1)
    K = KernelMatrix(kernel, sparse.csr_array(Z))
    assert K.is_wide
    assert_allclose(K.block(sparse.csr_array(X)), REFERENCES[kernel](X, Z), rtol=1e-12, atol=1e-12)


def test_a_precomputed_kernel_knows_its_landmarks_by_number():
    K = points(5, 0)
    rows = np.array([1, 4, 7])
    assert_allclose(KernelMatrix(Precomputed(), rows).block(K), K[:, rows])


def test_no_landmarks_give_zero():
    assert not KernelMatrix(RBF(1), points(0, 0)).times(points(3, 0), np.zeros(0)).any()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shift", [1e8, np.tile([[1e8], [-1e8]], (15, 1))], ids=["one", "two"])
def test_the_gaussian_does_not_cancel_in_far_clusters(layout, shift):
    X = points(30, 0) + shift
    expected = np.exp(-0.5 * np.square(X[:, None] - X).sum(axis=2))
    assert_allclose(KernelMatrix(RBF(0.5), layout(X)).block(layout(X)), expected, atol=1e-12)


def test_single_precision_is_close():
    X = points(50, 0)
    block = KernelMatrix(RBF(0.2), X, single=True).block(X)
    assert block.dtype == np.float32
    assert_allclose(block, rbf_kernel(X, gamma=0.2), atol=1e-5)


def test_the_factor_keeps_small_rows_and_finds_the_rank():
    X = blobs(20)[0] * np.logspace(-20, 20, 20)[:, None]
    Z = factor(X @ X.T)
    sizes = np.linalg.norm(X, axis=1)
    assert Z.shape == (20, 3)
    assert (abs(Z @ Z.T - X @ X.T) < 1e-13 * np.outer(sizes, sizes)).all()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_scale_gamma_counts_a_weight_as_copies(layout):
    X = points(20, 0)
    counts = np.arange(20) % 4
    expected = 1 / (12 * np.repeat(X, counts, axis=0).var())
    assert scale_gamma(layout(X), counts.astype(float)) == pytest.approx(expected)
    assert scale_gamma(layout(np.full((7, 3), 0.1))) == 1


@pytest.mark.parametrize("use", [SVM.gram, build_dual, lambda svm: solve(svm, "clarabel")])
def test_a_large_kernel_matrix_is_refused_before_allocating(use):
    svm = SVM(*blobs(MAX_DENSE_ROWS + 1), kernel=RBF(1))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"limit is 10,000 rows. Use solve\(svm\)"):
            use(svm)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
