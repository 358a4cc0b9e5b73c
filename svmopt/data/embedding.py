"""From a caller's X and kernel to the points that they stand for."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from svmopt.data import arrays, inputs, precomputed
from svmopt.data.arrays import Floats, Matrix
from svmopt.data.chunks import Chunked, in_memory
from svmopt.data.functions import Function, as_samples, require_matrix_valued
from svmopt.data.gram import MAX_DENSE_ROWS, KernelMatrix, require_dense_fits
from svmopt.data.kernels import RBF, Kernel, Polynomial, Precomputed, diagonal
from svmopt.data.samples import (
    ChunkedSamples,
    KernelSamples,
    LinearSamples,
    PrecomputedSamples,
    Samples,
)
from svmopt.display.words import shown

# Kernel values up to this leave room to sum them.
_LARGEST_KERNEL_VALUE = 1e300
#: A kernel function on at most this many samples is tabulated, and its whole matrix is tested.
MOST_TABULATED = MAX_DENSE_ROWS
#: With more samples, the matrix of this many is tested, and the function is called as needed.
SAMPLE_SIZE = 1000


def checked(X: Any, kernel: Kernel) -> Matrix:
    """Return a caller's X as an array of its own, which is symmetric if it is a kernel's."""
    is_function = callable(kernel) and not isinstance(kernel, type)
    if not (is_function or isinstance(kernel, RBF | Polynomial | Precomputed | None)):
        raise TypeError(
            "kernel must be None (linear), RBF(gamma), Polynomial(degree), Precomputed() or a "
            f"function k(A, B), not {shown(kernel)}."
        )
    if kernel is not None:
        X = in_memory(X, "A kernel")
    if inputs.is_dask(X):
        X = Chunked(X)
    elif not isinstance(X, Chunked):
        X = as_samples(X) if is_function else inputs.as_matrix(X)
    if X.shape[0] == 0:
        raise ValueError("X is empty: it has no rows. An SVM needs one of each class.")
    if not isinstance(kernel, Precomputed):
        return X
    if sparse.issparse(X):
        way_out = "If it fits in memory, pass X.toarray()."
        require_dense_fits(max(X.shape), "A sparse precomputed kernel", way_out)
    return precomputed.symmetrised(arrays.dense(X))


def samples_of(X: Matrix, kernel: Kernel) -> Samples:
    """Return the points that a `checked` X stands for, or refuse a kernel that is unfit."""
    if callable(kernel):
        return _function_samples(kernel, X)
    samples = LinearSamples(X) if kernel is None else KernelSamples(X, kernel)
    if isinstance(X, Chunked):
        samples = ChunkedSamples(X)
        if abs(X.ends).max() <= math.sqrt(_LARGEST_KERNEL_VALUE / X.shape[1]):
            return samples  # with no pass
    sizes = diagonal(None, X) if isinstance(kernel, RBF) else samples.diagonal
    if sizes.max() > _LARGEST_KERNEL_VALUE:
        lower = ", or lower gamma or the degree" if isinstance(kernel, Polynomial) else ""
        raise ValueError(
            f"The kernel overflows: row {sizes.argmax()} with itself gives more than "
            f"{_LARGEST_KERNEL_VALUE:g}. Scale X down{lower}."
        )
    if isinstance(kernel, Precomputed):
        return PrecomputedSamples(*precomputed.semidefinite(X))
    return samples


def _function_samples(function: Function, X: Matrix) -> Samples:
    """Return the points that a kernel function maps X to.

    Raises ValueError if the tested matrix is not symmetric and positive semidefinite.
    """
    require_matrix_valued(function, X)
    n = X.shape[0]
    rows = np.linspace(0, n - 1, n if n <= MOST_TABULATED else SAMPLE_SIZE).round()
    tested = KernelMatrix(function, X[rows.astype(np.intp)])
    K = tested.block(tested.Z)
    if skew := precomputed.first_skew(K):
        i, j = rows[list(skew)].astype(int)
        raise ValueError(
            f"The kernel function is not symmetric: it gives {K[skew]:.9g} for samples {i} and "
            f"{j}, and {K[skew[::-1]]:.9g} for {j} and {i}. A kernel needs k(x, z) = k(z, x)."
        )
    # The test is of the symmetric part, which is not the function's matrix if the two differ.
    is_symmetric = precomputed.first_skew(K, precomputed.DOUBLE_ERROR) is None
    K /= 2
    K += K.T
    found = precomputed.semidefinite(K, "The kernel function's matrix")
    if len(rows) == n:
        return PrecomputedSamples(*found, is_tested=is_symmetric)

    centre = np.zeros(n)
    if found.centre.any():
        centre = tested.times(X, np.full(len(rows), 1 / len(rows))) - K.mean() / 2

    def by_number(A: Floats, B: Floats) -> Floats:
        i, j = A[:, 0].astype(np.intp), B[:, 0].astype(np.intp)
        return KernelMatrix(function, X[j]).block(X[i]) - centre[i, None] - centre[j]

    ridge = found.ridge.max() * math.sqrt(n / len(rows))
    numbers = np.arange(n, dtype=float)[:, None]
    return KernelSamples(numbers, by_number, centre, ridge, is_tested=False)
