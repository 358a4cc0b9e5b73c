"""The built-in kernels, called for their matrices."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

import svmopt
from svmopt import RBF, SVM, Polynomial
from svmopt.data.samples import KernelSamples

rng = np.random.default_rng(0)
A, B = rng.normal(size=(5, 3)), rng.normal(size=(4, 3))
MATRICES = {
    RBF(0.7): rbf_kernel(A, B, gamma=0.7),
    Polynomial(3, 0.5, 2): polynomial_kernel(A, B, degree=3, gamma=0.5, coef0=2),
}


@pytest.mark.parametrize("kernel", MATRICES, ids=str)
@pytest.mark.parametrize("first", [np.array, np.ndarray.tolist, sparse.csr_matrix, pd.DataFrame])
@pytest.mark.parametrize("second", [np.array, sparse.coo_array])
def test_a_kernel_returns_its_matrix(kernel, first, second):
    K = kernel(first(A), second(B))
    assert type(K) is np.ndarray
    assert pytest.approx(MATRICES[kernel], rel=1e-12) == K


@pytest.mark.parametrize("kernel", MATRICES, ids=str)
def test_columns_must_match(kernel):
    first, second = (pd.DataFrame(rows, columns=list("abc")) for rows in (A, B))
    assert kernel(first, second[list("cab")]) == pytest.approx(MATRICES[kernel])
    with pytest.raises(ValueError, match="Only one of A and B has the columns 'c'"):
        kernel(first, second[list("ab")])
    with pytest.raises(ValueError, match="3 columns and B has 2"):
        kernel(A, B[:, :2])


def test_a_gaussian_keeps_its_digits_far_from_the_origin():
    assert RBF(1)([[1e9]], [[1e9 + 1]]) == pytest.approx(np.exp(-1), rel=1e-15)


def test_a_built_in_kernel_is_not_taken_for_a_users_function():
    assert type(SVM(B, [0, 0, 1, 1], kernel=RBF(1)).samples) is KernelSamples
    # These two read the `kernel` argument of an estimator, where any callable is a kernel.
    sources = Path(svmopt.__file__).parent.rglob("*.py")
    test = re.compile(r"(if|or|not|=) callable\([\w.]*kernel\)")
    found = {path.name for path in sources if test.search(path.read_text("utf-8"))}
    assert found == {"base.py", "scikit.py"}
