"""LIBSVM's layout of a precomputed kernel: a serial number, then k(x, x_1), ..., k(x, x_L).

The serial number of a training row says which of the L columns is its own. So the rows may come in
any order, and any of them may be left out or repeated.
"""

import numpy as np

from svmopt.data.arrays import Indices, Mask, Matrix, dense
from svmopt.data.precomputed import first_asymmetry


def is_kernel_matrix(X: Matrix) -> bool:
    """Return whether X is the bare matrix of a kernel, with no serial numbers in front.

    Repeated rows can make a numbered matrix square, but hardly symmetric.
    """
    return X.shape[0] == X.shape[1] and bool(bad_serials(X).any() or not first_asymmetry(dense(X)))


def bad_serials(X: Matrix) -> Mask:
    """Return a mask of the rows of a precomputed kernel whose serial number is invalid.

    As in LIBSVM, it is the row's first entry, and must be the index of one of the other columns.
    """
    first = dense(X[:, :1]).ravel()
    return (first % 1 != 0) | (first < 1) | (first >= X.shape[1])


def unnumbered(X: Matrix) -> tuple[Matrix, Indices]:
    """Convert rows in LIBSVM's precomputed format to a square kernel matrix and serial numbers.

    Column 0 of X holds each sample's serial number j, and column j its kernel value with itself.

    >>> K, serials = unnumbered(np.array([[3, 13, 23, 33], [1, 11, 12, 13]]))
    >>> K.tolist(), serials.tolist()
    ([[33, 13], [13, 11]], [3, 1])
    """
    serials = dense(X[:, :1]).ravel().astype(np.intp)
    return dense(X[:, serials]), serials
