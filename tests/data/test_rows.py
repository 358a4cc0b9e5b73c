"""Products with chosen rows, however X is stored and however many pieces the work is cut into."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from svmopt import RBF
from svmopt.data import rows as module
from svmopt.data.gram import KernelMatrix
from svmopt.data.rows import (
    DesignMatrix,
    densified,
    first_duplicates,
    flat_rows,
    sparsified,
    used_columns,
    used_rows,
)


def read_only(X):
    """Return a read-only copy of X."""
    X = X.copy()
    X.flags.writeable = False
    return X


def with_long_indices(X):
    """Return X as a CSR array with 64-bit indices."""
    X = sparse.csr_array(X)
    X.indices = X.indices.astype(np.int64)
    X.indptr = X.indptr.astype(np.int64)
    return X


def strided(X):
    """Return the values of X in an array that is not contiguous."""
    return np.repeat(X, 2, axis=1)[:, ::2]


LAYOUTS = [read_only, np.asfortranarray, strided, sparse.csr_array, with_long_indices]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(70, 6)) * (RNG.random((70, 6)) < 0.2)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("piece", [1, 60, 10**9])
@pytest.mark.parametrize("count", [0, 1, 45])
def test_products_agree_with_those_of_a_copy(monkeypatch, layout, piece, count):
    monkeypatch.setattr(module, "_PIECE", piece)
    monkeypatch.setattr(module, "_GRAM_PIECE", piece)
    rng = np.random.default_rng(1)
    rows = np.arange(count)
    gram = np.zeros((8, 8))
    index = rng.integers(70, size=100, dtype=np.int32)[::2]
    border = rng.normal(size=(2, 50)).T
    A = DesignMatrix(layout(X), index, border)
    copy = np.c_[X[index], border]
    v = rng.normal(size=8)
    weights = rng.normal(size=count)
    A.loops.add_gram(rows, weights, gram)
    assert_allclose(A.take(rows).times(v), copy[rows] @ v, atol=1e-12)
    assert_allclose(A.combine(rows, weights), weights @ copy[rows], atol=1e-12)
    assert_allclose(np.triu(gram), np.triu(copy[rows].T * weights @ copy[rows]), atol=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_copies_and_kernels_take_any_layout(layout):
    first = first_duplicates(layout(X), np.zeros(140, int)[::2])
    assert first.tolist() == [X.tolist().index(row) for row in X.tolist()]
    expected = np.exp(-np.square(X[:, None] - X).sum(axis=2))
    assert_allclose(KernelMatrix(RBF(1), layout(X)).block(layout(X)), expected, atol=1e-14)
    assert KernelMatrix(RBF(1), layout(X)).block(layout(X[:0])).shape == (0, 70)


def test_columns_beyond_32_bits_are_refused():
    with pytest.raises(ValueError, match="Drop the empty ones"):
        flat_rows(sparse.csr_array((1, 2**31)))


def test_a_matrix_is_made_compact_only_where_that_pays():
    wide, columns = used_columns(sparse.hstack([sparse.csr_array((70, 99)), X], format="csr"))
    assert columns.tolist() == list(range(99, 105))
    assert_allclose(wide.toarray(), X)
    assert sparse.issparse(densified(sparse.csr_array(X)))
    assert_allclose(densified(sparse.csr_array(X + 1)), X + 1)
    few, index = used_rows(X, np.array([5, 2, 5]))
    assert_allclose(few[index], X[[5, 2, 5]])
    assert len(few) == 2


@pytest.mark.parametrize(("share", "becomes_sparse"), [(0, True), (0.1, True), (0.2, False)])
def test_dense_data_that_is_mostly_zero_is_made_sparse(share, becomes_sparse):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 100)) * (rng.random((700, 100)) < share)
    X[[0, 9, -1]] = 0
    result = sparsified(X)
    assert sparse.issparse(result) == becomes_sparse
    assert np.array_equal(sparse.csr_array(result).toarray(), X)
