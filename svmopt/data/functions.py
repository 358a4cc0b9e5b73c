"""A kernel that the user gives as a function ``k(A, B)``, on any samples that it can read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Matrix, dense
from svmopt.display.words import clipped, shown

#: ``k(A, B)``: the matrix of kernel values between two arrays of samples.
Function: TypeAlias = Callable[[Any, Any], Any]
_EXACT = 2**53  # float64 holds every integer up to this
_CONTRACT = (
    "Given two arrays of samples A and B, it must return the matrix of k(x, z) for each x of A "
    "and z of B. For a function k of two samples, pass "
    "lambda A, B: [[k(x, z) for z in B] for x in A]."
)


def as_samples(X: Any) -> Matrix:
    """Return a copy of X whose first axis runs over the samples.

    A table of numbers becomes float64 if that holds them, and stays sparse if it is. Any other
    array or data frame keeps its values, and any other collection becomes an array of its items.
    """
    if sparse.issparse(X):
        return inputs.as_matrix(X)
    if isinstance(X, str | bytes | Mapping | set) or not isinstance(X, Iterable):
        raise ValueError(f"X must be a list or an array of samples, not {shown(X)}.")
    items = np.array(X) if hasattr(X, "shape") else np.fromiter(X, object)
    try:
        numbers = np.array(items.tolist() if items.dtype == object else items)
    except ValueError:  # they differ in length
        return items
    if numbers.dtype.kind not in "biuf":
        return items
    if (items.dtype == object or numbers.dtype.kind != "f") and np.any(abs(numbers) > _EXACT):
        return items  # such as ids or hashes, which float64 would merge
    return np.ascontiguousarray(numbers, float) if numbers.ndim == 2 else numbers


def require_matrix_valued(function: Function, X: Matrix) -> None:
    """Raise ValueError unless the function maps two arrays of samples of X to their matrix.

    The arrays differ in length, since on a square X a function of two vectors such as ``np.dot``
    returns a matrix of the right shape with the wrong values.
    """
    one, two = X[[0]], X[[0, X.shape[0] - 1]]
    for A, B in ((one, two), (two, one)):
        try:
            K = function(A, B)
        except Exception as error:
            raise ValueError(
                f"The kernel function raised {type(error).__name__} on arrays of shapes {A.shape} "
                f"and {B.shape}: {clipped(str(error), 120)}\n{_CONTRACT}"
            ) from error
        _checked_matrix(K, (A.shape[0], B.shape[0]))


def evaluate(function: Function, A: Matrix, B: Matrix) -> Floats:
    """Return ``function(A, B)`` as a new, finite float64 matrix."""
    return _checked_matrix(function(A, B), (A.shape[0], B.shape[0]))


def _checked_matrix(K: ArrayLike, shape: tuple[int, int]) -> Floats:
    """Return a float64 copy of a kernel function's result, which must be finite and of `shape`."""
    if np.shape(K) != shape:
        raise ValueError(
            f"The kernel function returned shape {np.shape(K)}, and {shape} is needed. {_CONTRACT}"
        )
    matrix = np.array(dense(K), order="C")
    if matrix.dtype.kind not in "biuf" or not np.isfinite(matrix).all():
        raise ValueError("The kernel function returned a value that is not a finite real number.")
    return matrix.astype(float, copy=False)
