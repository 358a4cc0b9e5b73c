"""The training samples as points in feature space, for dense, sparse, Dask and kernel data.

A weight vector w is held by its coefficients: its d entries for the linear kernel, and otherwise
the n numbers with ``w = sum_i w_i x_i``. Points are measured from a `centre`, which is the origin
unless that would cost accuracy or convexity. Moving the centre changes only the intercept.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from scipy import sparse

from svmopt.data import arrays, inputs, precomputed
from svmopt.data.arrays import EPSILON, Floats, Immutable, Indices, Matrix, cached_property, frozen
from svmopt.data.dask import Chunked, in_memory
from svmopt.data.gram import MAX_DENSE_ROWS, KernelMatrix, factor, require_dense_fits
from svmopt.data.kernels import (
    RBF,
    Function,
    Kernel,
    Polynomial,
    Precomputed,
    as_samples,
    diagonal,
    is_function,
    require_matrix_valued,
    support_vectors,
)
from svmopt.data.rows import first_duplicates
from svmopt.display.words import shown


class Samples(Immutable, ABC):
    """The n training points in feature space, with the products that solvers and checks need.

    Attributes
    ----------
    X : matrix
        The points less the centre, or their kernel matrix if it is precomputed.
    kernel : Kernel
    centre : ndarray
        Its product with the coefficients of w is the score of the centre.
    is_tested : bool
        False for a kernel function whose matrix was not tested in full for semidefiniteness.
    """

    X: Matrix
    kernel: Kernel
    centre: Floats
    is_tested: bool = True
    #: For a kernel matrix that svmopt tabulated, the samples that it was computed from.
    source: Samples | None = None

    def __len__(self) -> int:
        return self.X.shape[0]

    @cached_property
    def diagonal(self) -> Floats:
        """The kernel value ``k(x_i, x_i)`` of each training sample with itself, shape (n,)."""
        return frozen(diagonal(self.kernel, self.X))

    @cached_property
    def column_sizes(self) -> Floats:
        """The root mean square of each column of X, which only the linear kernel has a use for."""
        X = self.X
        if sparse.issparse(X):
            squares = np.bincount(X.indices, np.square(X.data), X.shape[1])
        else:
            squares = np.einsum("ij,ij->j", X, X)
        return frozen(np.sqrt(squares / len(self)))

    @cached_property
    def copies(self) -> Indices:
        """For each point, the index of the first point that equals it, shape (n,)."""
        return frozen(first_duplicates(self.X, np.zeros(len(self))))

    @abstractmethod
    def combine(self, v: Floats) -> Floats:
        """Return the weight vector ``sum_i v_i x_i`` over the training samples x_i.

        That is its d entries for the linear kernel, and otherwise its n coefficients v.
        """

    @abstractmethod
    def times(self, w: Floats) -> Floats:
        """Return the inner product of w with each sample in feature space, shape (n,).

        With a kernel, w is given by its coefficients over the samples.
        """

    @abstractmethod
    def squared_norm(self, w: Floats, products: Floats) -> float:
        """Return ``|w|²`` in feature space. `products` holds ``w @ x_i`` for each sample."""

    @abstractmethod
    def squared_norms(self, w: Floats, products: Floats, v: Floats) -> tuple[float, float]:
        """Return ``|w - v|²`` and ``|v|²`` for two weight vectors in feature space.

        `products` holds ``w @ x_i`` for each sample.
        """

    @abstractmethod
    def factor(self) -> Matrix:
        """Return coordinates of the samples: a Z for which ``Z @ Z.T`` is the kernel matrix."""

    @abstractmethod
    def take(self, rows: Indices) -> Samples:
        """Return the subset of the points with these increasing indices, with the same centre."""

    def gram(self) -> Floats:
        """Return the kernel matrix, shape (n, n). Raises ValueError above 10,000 points."""
        require_dense_fits(len(self), "The Gram matrix")
        K = KernelMatrix(self.kernel, self.support_vectors(np.arange(len(self)))).block(self.X)
        K += K.T  # rounding may differ across the diagonal
        K /= 2
        return K

    @property
    def is_indefinite(self) -> bool:
        """Whether the user's kernel matrix has a negative eigenvalue because it was rounded."""
        return False

    def rounding_error(self, w: Floats) -> float:
        """Return an estimate of the error in ``|w|²`` that a rounded kernel matrix causes."""
        return 0.0

    def support_vectors(self, rows: Indices) -> Matrix:
        """Return the samples `rows` as the second argument Z of a kernel matrix ``k(X, Z)``.

        That is ``X[rows]``, or for a precomputed kernel the indices themselves.
        """
        return support_vectors(self.kernel, self.X, rows)

    def centre_score(self, w: Floats, b: float) -> float:
        """Return ``w @ centre + b``, which is the intercept for the centred points."""
        return float(w @ self.centre) + b

    def centred_on(self, rows: Indices) -> Self:
        """Return all the samples, shifted so that those indexed by `rows` lie near the origin.

        That keeps the terms of their scores from cancelling. Only the linear kernel shifts them,
        and only if they are far from the origin.
        """
        return self


class LinearSamples(Samples):
    """Samples for the linear kernel: the rows of a dense or sparse X, with `centre` subtracted."""

    kernel = None

    def __init__(self, X: Matrix, centre: Floats | None = None) -> None:
        self._fill(X=X, centre=np.zeros(X.shape[1]) if centre is None else centre)

    def combine(self, v: Floats) -> Floats:
        """Return ``v @ X``, the vector ``sum_i v_i x_i``."""
        return v @ self.X

    def times(self, w: Floats) -> Floats:
        """Return ``X @ w``, shape (n,)."""
        return self.X @ w

    def squared_norm(self, w: Floats, products: Floats) -> float:
        """Return ``|w|²``. `products` is not needed for the linear kernel."""
        return float(w @ w)

    def squared_norms(self, w: Floats, products: Floats, v: Floats) -> tuple[float, float]:
        """Return ``|w - v|²`` and ``|v|²``. `products` is not needed for the linear kernel."""
        return float((w - v) @ (w - v)), float(v @ v)

    def factor(self) -> Matrix:
        """Return X, which is a factor of the kernel matrix ``X @ X.T``."""
        return self.X

    def centre_score(self, w: Floats, b: float) -> float:
        """Return ``w @ centre + b`` with a single rounding."""
        return arrays.score_at(self.centre, w, b)

    def centred_on(self, rows: Indices) -> Self:
        """Return the samples with each column centred whose values on `rows` are far from zero.

        Far means relative to their range. The midpoint of those values is subtracted from the whole
        column.
        """
        return self._with_centre(arrays.distant_centre(self.X, rows))

    def _with_centre(self, centre: Floats) -> Self:
        """Return the points with `centre` subtracted, or these same points if it is zero."""
        return type(self)(arrays.shifted(self.X, centre), centre) if centre.any() else self

    def take(self, rows: Indices) -> LinearSamples:
        """Return the subset of the points with these increasing indices."""
        return LinearSamples(arrays.take_rows(self.X, rows), self.centre)

    def extended(self, G: Matrix, share: Floats) -> LinearSamples:
        """Return these samples followed by a vector for each added constraint ``G @ w + g b >= h``.

        `share` holds each constraint's coefficient g of the intercept. The vector is ``G[r] -
        share[r] * centre``, which states the constraint for the centred samples.
        """
        G = G - sparse.csr_array(share[:, None]) @ sparse.csr_array(self.centre[None])
        return LinearSamples(arrays.stacked(self.X, G), self.centre)


class ChunkedSamples(LinearSamples):
    """Samples for the linear kernel on Dask data. Each product reads the data once."""

    X: Chunked

    @cached_property
    def diagonal(self) -> Floats:
        """The squared norm of each point, shape (n,)."""
        return frozen(np.concatenate(self.X.map(arrays.squared_norms)))

    def centred_on(self, rows: Indices) -> Self:
        """Return the samples with each column centred that is far from zero for its range.

        `rows` is ignored, since only the ranges over all the rows are known without a pass.
        """
        return self._with_centre(arrays.distant_centre_of_ranges(*self.X.ends))


class KernelSamples(Samples):
    """The rows of X mapped into a kernel's feature space. Kernel values are computed as needed."""

    #: What must be added to the diagonal of a rounded kernel matrix to make it semidefinite.
    ridge: Floats

    def __init__(
        self,
        X: Matrix,
        kernel: Kernel,
        centre: Floats | float = 0,
        ridge: Floats | float = 0,
        *,
        is_tested: bool = True,
    ) -> None:
        zeros = np.zeros(X.shape[0])
        self._fill(X=X, kernel=kernel, centre=centre + zeros, ridge=ridge + zeros)
        self._fill(is_tested=is_tested)

    def combine(self, v: Floats) -> Floats:
        """Return the coefficients of ``sum_i v_i x_i``, which are v itself."""
        return v

    def times(self, w: Floats) -> Floats:
        """Return ``K @ w``: each sample's inner product with ``sum_i w_i x_i``, shape (n,)."""
        # The last term is 0 if w sums to 0. It makes these the scores of the uncentred kernel.
        return self._matrix_times(w) + w.sum() * self.centre

    def squared_norm(self, w: Floats, products: Floats) -> float:
        """Return the squared norm ``w @ K @ w`` in feature space, given ``products = K @ w``."""
        return max(float(w @ products), 0.0)

    def squared_norms(self, w: Floats, products: Floats, v: Floats) -> tuple[float, float]:
        """Return ``|w - v|²`` and ``|v|²`` in feature space, given ``products = K @ w``.

        Both weight vectors are given by their coefficients over the samples.
        """
        delta = w - v
        norm = float(w @ products)
        # The triangle inequality settles a difference at rounding level without the kernel.
        distance = float(np.square(abs(delta) @ np.sqrt(self.diagonal)))
        if distance > EPSILON * abs(norm):
            rows = np.flatnonzero(delta)
            K = KernelMatrix(self.kernel, self.support_vectors(rows))
            distance = float(delta[rows] @ K.times(self.X[rows], delta[rows]))
        return abs(distance), max(norm - 2 * float(delta @ products) + distance, 0.0)

    @property
    def is_indefinite(self) -> bool:
        """Whether the kernel matrix needs a ridge to be positive semidefinite."""
        return bool(self.ridge.any())

    def rounding_error(self, w: Floats) -> float:
        """Return an estimate of the error in ``|w|² = w @ K @ w`` that a rounded K causes.

        It is ``ridge @ w**2``, where the ridge is what K's diagonal needs to make K semidefinite.
        """
        return float(self.ridge @ (w * w))

    def factor(self) -> Matrix:
        """Return a Z with ``Z @ Z.T`` equal to the kernel matrix, or its semidefinite part."""
        if not self.is_indefinite:
            return factor(self.gram())
        # Cholesky would divide by the rounding. This is the nearest matrix that has a factor.
        size = np.sqrt(np.where(self.ridge > 0, self.ridge, self.ridge.max()))
        values, vectors = np.linalg.eigh(self.gram() / size / size[:, None])
        return size[:, None] * vectors[:, values > 0] * np.sqrt(values[values > 0])

    def take(self, rows: Indices) -> KernelSamples:
        """Return the subset of the points with these increasing indices."""
        X = arrays.take_rows(self.X, rows)
        centre = self.centre[rows]
        ridge = self.ridge[rows]
        return KernelSamples(X, self.kernel, centre, ridge, is_tested=self.is_tested)

    def tabulated(self, K: Floats) -> PrecomputedSamples:
        """Return the same points as precomputed samples, given their whole kernel matrix K."""
        table = PrecomputedSamples(
            K, self.centre, self.ridge, self.ridge, self.copies, is_tested=self.is_tested
        )
        table._fill(source=self)
        return table

    def _matrix_times(self, w: Floats) -> Floats:
        """Return ``K @ w``, evaluating the kernel only where w is not zero."""
        # Kernel values are expensive, so equal points are evaluated once, on both sides.
        distinct = np.flatnonzero(self.copies == np.arange(len(self)))
        merged: Any = np.bincount(self.copies, w)
        support = np.flatnonzero(merged)
        products = np.empty(len(self))
        K = KernelMatrix(self.kernel, self.X[support])
        products[distinct] = K.times(arrays.take_rows(self.X, distinct), merged[support])
        return products[self.copies]


class PrecomputedSamples(KernelSamples):
    """Points that are known only by their kernel matrix."""

    #: The rounding error of each row's entries, estimated from their number of digits.
    rounding: Floats

    def __init__(
        self,
        K: Floats,
        centre: Floats,
        ridge: Floats,
        rounding: Floats,
        copies: Indices | None = None,
        *,
        is_tested: bool = True,
    ) -> None:
        super().__init__(K, Precomputed(), centre, ridge, is_tested=is_tested)
        self._fill(rounding=rounding, copies=np.arange(len(K)) if copies is None else copies)

    def rounding_error(self, w: Floats) -> float:
        """Return an estimate of the error in ``|w|²`` that the rounding of the matrix causes."""
        return float(np.maximum(self.ridge, self.rounding) @ (w * w))

    def take(self, rows: Indices) -> PrecomputedSamples:
        """Return the subset of the points with these increasing indices."""
        K = self.X if len(rows) == len(self) else self.X[np.ix_(rows, rows)]
        return PrecomputedSamples(
            K, self.centre[rows], self.ridge[rows], self.rounding[rows], is_tested=self.is_tested
        )

    def _matrix_times(self, w: Floats) -> Floats:
        """Return ``K @ w``, reading only the rows of K where w is not zero."""
        return (sparse.csr_array(w[None]) @ self.X)[0]  # by symmetry, the support's rows suffice


# Kernel values up to this leave room to sum them.
_LARGEST_KERNEL_VALUE = 1e300
#: A kernel function on at most this many samples is tabulated, and its whole matrix is tested.
MOST_TABULATED = MAX_DENSE_ROWS
#: With more samples, the matrix of this many is tested, and the function is called as needed.
SAMPLE_SIZE = 1000


def as_training_data(X: Any, kernel: Kernel) -> Matrix:
    """Check a caller's X and kernel, and return X as a new matrix, or as `Chunked` Dask data.

    A precomputed kernel matrix is returned dense and exactly symmetric.
    """
    if not (is_function(kernel) or isinstance(kernel, RBF | Polynomial | Precomputed | None)):
        raise TypeError(
            "kernel must be None (linear), RBF(gamma), Polynomial(degree), Precomputed() or a "
            f"function k(A, B), not {shown(kernel)}."
        )
    if kernel is not None:
        X = in_memory(X, "A kernel")
    if inputs.is_dask(X):
        X = Chunked(X)
    elif not isinstance(X, Chunked):
        X = as_samples(X) if is_function(kernel) else inputs.as_matrix(X)
    if X.shape[0] == 0:
        raise ValueError("X is empty: it has no rows. Pass a row for each training sample.")
    if not isinstance(kernel, Precomputed):
        return X
    if sparse.issparse(X):
        way_out = "If it fits in memory, pass X.toarray()."
        require_dense_fits(max(X.shape), "A sparse precomputed kernel", way_out)
    return precomputed.symmetrised(arrays.dense(X))


def samples_of(X: Matrix, kernel: Kernel) -> Samples:
    """Return the training data X as points in the kernel's feature space.

    X must have been checked by `as_training_data`. Raises ValueError if the kernel overflows or is
    not positive semidefinite.
    """
    if is_function(kernel):
        return _function_samples(kernel, X)
    samples = LinearSamples(X) if kernel is None else KernelSamples(X, kernel)
    if isinstance(X, Chunked):
        samples = ChunkedSamples(X)
        if abs(X.ends).max() <= math.sqrt(_LARGEST_KERNEL_VALUE / X.shape[1]):
            return samples  # the column ranges rule out overflow, so no pass is needed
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
    """Return the samples X as points in the feature space of a user's kernel function.

    Raises ValueError if the kernel matrix is not symmetric and positive semidefinite. For a large
    X, only the matrix of a subset of the samples is tested.
    """
    require_matrix_valued(function, X)
    n = X.shape[0]
    rows = np.linspace(0, n - 1, n if n <= MOST_TABULATED else SAMPLE_SIZE).round()
    tested = KernelMatrix(function, X[rows.astype(np.intp)])
    K = tested.block(tested.Z)
    asymmetry = precomputed.first_asymmetry(K)
    if asymmetry:
        i, j = rows[list(asymmetry)].astype(int)
        raise ValueError(
            f"The kernel function is not symmetric: it gives {K[asymmetry]:.9g} for samples {i} "
            f"and {j}, and {K[asymmetry[::-1]]:.9g} for {j} and {i}. A kernel needs "
            "k(x, z) = k(z, x)."
        )
    # The test is of the symmetric part, which is not the function's matrix if the two differ.
    is_symmetric = precomputed.first_asymmetry(K, precomputed.DOUBLE_ERROR) is None
    K /= 2
    K += K.T
    found = precomputed.semidefinite(K, "The kernel function's matrix")
    if len(rows) == n:
        return PrecomputedSamples(*found, is_tested=is_symmetric)

    centre = np.zeros(n)
    if found.centre.any():
        centre = tested.times(X, np.full(len(rows), 1 / len(rows))) - K.mean() / 2

    def by_index(A: Floats, B: Floats) -> Floats:
        """Return the centred kernel values of the samples whose indices A and B hold."""
        i, j = A[:, 0].astype(np.intp), B[:, 0].astype(np.intp)
        return KernelMatrix(function, X[j]).block(X[i]) - centre[i, None] - centre[j]

    ridge = found.ridge.max() * math.sqrt(n / len(rows))
    numbers = np.arange(n, dtype=float)[:, None]
    return KernelSamples(numbers, by_index, centre, ridge, is_tested=False)
