"""A change of origin and unit for each feature, learnt in training and repeated in prediction."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from svmopt.data import arrays
from svmopt.data.arrays import Floats, Matrix, frozen
from svmopt.data.dask import Chunked
from svmopt.pickling import public


@public
@dataclass(frozen=True, eq=False)
class Scaling:
    """The map ``x_j -> (x_j - centre_j) / unit_j``, and ``x_j -> 0`` where the unit is 0.

    A feature that is constant in training has no unit to be measured in, so it is left out.

    >>> Scaling(np.array([1.0, 7.0]), np.array([2.0, 0.0])).apply(np.array([[5.0, 9.0]]))
    array([[2., 0.]])
    """

    centre: Floats
    unit: Floats

    def __post_init__(self) -> None:
        frozen(self.centre)
        frozen(self.unit)

    def apply(self, X: Matrix) -> Matrix:
        """Return the scaled copy of X. A sparse X stays sparse unless most columns move."""
        if isinstance(X, Chunked):
            return X.mapped(self.apply)
        divisor = np.where(self.unit > 0, self.unit, np.inf)
        if 2 * np.count_nonzero(self.centre) > X.shape[1]:
            X = arrays.dense(X)
        with np.errstate(over="ignore", invalid="ignore"):  # whoever takes the result checks it
            X = arrays.shifted(X, self.centre)
            if not sparse.issparse(X):
                return X / divisor
            return sparse.csr_array((X.data / divisor[X.indices], X.indices, X.indptr), X.shape)


def standardising(X: Matrix, weights: Floats) -> Scaling:
    """Return the scaling to mean 0 and variance 1. A row of weight k counts as k copies."""
    # Squares neither overflow nor underflow in units of the largest entry.
    low, high = _range(X, weights)
    size = Scaling(np.zeros_like(low), np.where(low < high, np.maximum(-low, high), 0))
    if not isinstance(X, Chunked):
        X, weights = arrays.take_rows(X, np.flatnonzero(weights)), weights[weights > 0]
    mean, variance = moments(size.apply(X), weights)
    return Scaling(mean * size.unit, np.sqrt(variance) * size.unit)


def to_unit_range(X: Matrix, weights: Floats) -> Scaling:
    """Return the scaling that takes the rows of positive weight onto [-1, 1]."""
    low, high = _range(X, weights)
    return Scaling(np.where(low < high, low / 2 + high / 2, 0), high / 2 - low / 2)


def moments(X: Matrix, weights: Floats) -> tuple[Floats, Floats]:
    """Return the weighted mean and variance of each column, without filling in a sparse X."""
    share = weights / weights.sum()
    mean = share @ X
    if isinstance(X, Chunked):
        return mean, X.sum(_spread, share, mean=mean)
    if not sparse.issparse(X):
        return mean, _spread(X, share, mean)

    def column_sums(entries: Floats) -> Floats:
        return share @ sparse.csr_array((entries, X.indices, X.indptr), X.shape)

    has_zeros = np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0]
    share_of_zeros = has_zeros * np.maximum(1 - column_sums(np.ones(X.nnz)), 0)
    return mean, column_sums(np.square(X.data - mean[X.indices])) + share_of_zeros * mean**2


def _spread(X: Matrix, share: Floats, mean: Floats) -> Floats:
    return share @ np.square(X - mean)


def _range(X: Matrix, weights: Floats) -> tuple[Floats, Floats]:
    if isinstance(X, Chunked):
        return arrays.column_range(X.ends if weights.all() else np.vstack(X.map(_ends, weights)))
    return arrays.column_range(arrays.take_rows(X, np.flatnonzero(weights)))


def _ends(X: Matrix, weights: Floats) -> Floats:
    return np.array(_range(X, weights)) if weights.any() else X[:0]
