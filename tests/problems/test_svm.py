"""An SVM is an immutable statement, whatever container its data came in."""

import copy
import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from cases.problems import blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from svmopt import RBF, SVM, Polynomial, Precomputed
from svmopt.data.arrays import dense

X = np.array([[3.0, 0], [4, 3], [0, 1], [1, 1]])
y = np.array([1, 1, -1, -1])


def with_int64_indices(X):
    """Return X as a CSR array with 64-bit indices."""
    X = sparse.csr_array(X)
    X.indices = X.indices.astype(np.int64)
    X.indptr = X.indptr.astype(np.int64)
    return X


CONTAINERS = {
    "list": np.ndarray.tolist,
    "integers": lambda X: X.astype(np.uint8),
    "float32": lambda X: X.astype(np.float32),
    "big-endian": lambda X: X.astype(">f8"),
    "objects": lambda X: X.astype(object),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "unmasked": np.ma.masked_invalid,
    "frame": lambda X: pd.DataFrame(X, index=[9, 7, 5, 3]),
    "nullable frame": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "Float32"}),
    "int64 indices": with_int64_indices,
    **{
        f"{layout}_{kind}": getattr(sparse, f"{layout}_{kind}")
        for layout in ("csr", "csc", "coo", "lil", "dok", "dia", "bsr")
        for kind in ("array", "matrix")
    },
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_matrix(container):
    given = CONTAINERS[container](X)
    svm = SVM(given, y)
    assert svm.X.dtype == np.float64
    assert type(svm.X) is (sparse.csr_array if sparse.issparse(given) else np.ndarray)
    assert_array_equal(dense(svm.X), X)


def test_repeated_sparse_entries_add_up_without_wrapping():
    given = sparse.coo_array((np.uint8([200, 200, 1]), ([0, 0, 1], [0, 0, 1])))
    assert_array_equal(SVM(given, [0, 1]).X.toarray(), [[400, 0], [0, 1]])


@pytest.mark.parametrize(
    ("low", "high"),
    [(0, 1), (-1, 1), (2, 10), (-0.5, 0.25), (False, True), ("no", "yes"), (2**62, 2**62 + 1)],
)
@pytest.mark.parametrize(
    "container", [list, np.array, pd.Series, pd.Categorical, pd.DataFrame, lambda y: np.c_[y]]
)
def test_the_larger_label_is_positive(low, high, container):
    svm = SVM(X, container([high, high, low, low]))
    assert svm.classes.tolist() == [low, high]
    assert_array_equal(svm.y, y)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, pd.DataFrame])
def test_later_edits_do_not_reach_it(container):
    given = container(X.copy())
    labels = y.astype(float)
    weights = np.ones(4)
    svm = SVM(given, labels, sample_weight=weights)
    getattr(given, "iloc", given)[0, 0] = labels[0] = weights[0] = 99
    assert (svm.X[0, 0], svm.y[0], svm.sample_weight[0]) == (3, 1, 1)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "clone", [lambda svm: svm, copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_it_and_its_copies_are_immutable(container, clone):
    original = SVM(container(X), y, C=3, p=1.5, kernel=RBF(2), sample_weight=[1, 2, 3, 4])
    svm = clone(original)
    assert repr(svm) == repr(original)
    assert_array_equal(svm.gram(), original.gram())
    with pytest.raises(AttributeError, match="immutable"):
        svm.C = 2
    with pytest.raises(AttributeError, match="immutable"):
        del svm.X
    for array, index in [(svm.X, (0, 0)), (svm.y, 0), (svm.sample_weight, 0), (svm.classes, 0)]:
        with pytest.raises(ValueError, match="read-only"):
            array[index] = 7


def test_replace_changes_only_what_it_is_given():
    svm = SVM(X, list("bbaa"), C=3, p=2, kernel=RBF(1), sample_weight=[1, 2, 3, 4])
    cheaper = svm.replace(C=0.5)
    linear = svm.replace(kernel=None)
    assert (svm.C, cheaper.C, cheaper.p, cheaper.kernel) == (3, 0.5, 2, RBF(1))
    assert cheaper.X is svm.X
    assert (linear.kernel, linear.C, linear.classes.tolist()) == (None, 3, ["a", "b"])
    assert_array_equal(linear.sample_weight, [1, 2, 3, 4])
    assert_array_equal(svm.replace(sample_weight=None).sample_weight, 1)
    assert_array_equal(svm.replace(y=[0, 0, 1, 1]).y, -y)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"gamma": 1}, TypeError, "no 'gamma' to replace. Choose from X, y, kernel, C, p"),
        ({"C": -1}, ValueError, "C must be at least 0"),
        ({"sample_weight": [0, 0, 1, 1]}, ValueError, "Class 1 has no weight"),
        ({"X": X[:3]}, ValueError, "y has length 4, but X has 3 rows"),
    ],
)
def test_replace_checks_what_it_is_given(changes, error, message):
    with pytest.raises(error, match=message):
        SVM(X, y).replace(**changes)


def test_the_gram_matrix_is_the_signed_kernel():
    X, y = blobs(20)
    products = X @ X.T
    signs = np.outer(y, y)
    for kernel, data, K in [
        (None, X, products),
        (Polynomial(3, 0.5, 2), X, (0.5 * products + 2) ** 3),
        (RBF(0.3), X, np.exp(-0.3 * np.square(X[:, None] - X).sum(axis=2))),
        (Precomputed(), products, products),
    ]:
        A = SVM(data, y, kernel=kernel).gram()
        assert_allclose(A, signs * K, rtol=1e-12, atol=1e-13)
        assert_array_equal(A, A.T)


def test_the_ends_of_the_ranges_are_allowed():
    assert [SVM(X, y, C=C).C for C in (0, np.float32(2), np.array(3), math.inf)] == [
        0,
        2,
        3,
        math.inf,
    ]


def test_stating_and_checking_import_nothing_heavy():
    script = (
        "import sys, svmopt\n"
        "svm = svmopt.SVM([[0], [2]], [0, 1])\n"
        "assert svmopt.verify(svmopt.Solution(svm, alpha=[0.5, 0.5], b=-1))\n"
        "print(*sorted({'cvxpy', 'pandas', 'matplotlib', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
