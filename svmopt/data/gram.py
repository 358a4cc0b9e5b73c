"""Kernel matrices: evaluated one cache-sized tile at a time, or stored whole for a study.

A tile is a band of the rows of X against a panel of the rows of Z. Its inner products come from
the loops of `strips` if the points have few non-zeros, and otherwise from BLAS.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from svmopt import _core
from svmopt._core.aliases import Reals
from svmopt._core.strips import SparseRows
from svmopt._core.threads import parallel_map, slices, with_serial_blas
from svmopt.data.arrays import (
    Floats,
    Indices,
    Matrix,
    cached_property,
    dense,
    shifted,
    squared_norms,
)
from svmopt.data.kernels import (
    RBF,
    Kernel,
    Polynomial,
    Precomputed,
    evaluate,
    gaussian_by_differences,
    is_function,
)
from svmopt.data.rows import DesignMatrix, flat_rows
from svmopt.data.strips import StripMatrix, in_precision, sparse_rows
from svmopt.errors import Message, Remedy

#: The most rows for which svmopt forms a dense kernel matrix (800 MB).
MAX_DENSE_ROWS = 10_000

_Piece = TypeVar("_Piece")
_Bands: TypeAlias = Callable[[slice], Callable[[int], Floats]]

_TILE_ENTRIES = 2**17
_PANEL_WIDTH = 512
_BAND_HEIGHT = 256
_SAMPLED_ROWS = 31  # from which the columns' medians and the number of non-zeros are estimated
# BLAS is faster than the strips on rows with more non-zeros than this, and than this share of all.
_MANY_NONZEROS = 64
_DENSE_SHARE = 1 / 3
# A sparse Z is stored densely while that takes no more entries than this (128 MB).
_DENSE_ENTRIES = 2**24
# Computing |x - z|² as |x|² + |z|² - 2 x·z costs the exponent about gamma |x|² roundings. Above
# the first of these values of gamma |x|², double precision is used, and above the second, x - z.
_MAX_SINGLE_EXPONENT = 2.0**8
_MAX_DOUBLE_EXPONENT = 2.0**12


class KernelMatrix:
    """The kernel matrix ``k(X, Z)`` as a function of X, for fixed support vectors Z.

    It is computed in tiles, which are cache-sized submatrices of `width` columns. For a precomputed
    kernel, Z holds the support vectors' indices. With ``single=True`` an RBF kernel is evaluated in
    single precision, if the data allows it.
    """

    # A kernel that has a formula stores ``Z - centre`` in one of these forms.
    rows: SparseRows
    transposes: list[Floats]  # of each panel, for BLAS

    def __init__(
        self, kernel: Kernel, Z: Matrix, *, single: bool = False, width: int | None = None
    ) -> None:
        self.kernel = kernel
        self.Z = Z
        self.width = width or _PANEL_WIDTH
        self.panels = slices(Z.shape[0], self.width)
        self.dtype: type[np.floating] = np.float64
        self.centre: Floats | None = None
        self.half_norms: Reals = np.zeros(0)
        self.by_differences = False  # whether RBF distances are computed from x - z
        self.is_sparse = False
        self.is_wide = False  # whether a sparse Z is too large to store densely
        self.nonzeros = 0.0  # the mean number of non-zeros in a row of Z - centre
        self.strips: StripMatrix | None = None
        # A user's function need not be safe in threads.
        self.map: Callable[..., object] = _serial_map if is_function(kernel) else parallel_map
        if isinstance(kernel, RBF | Polynomial | None) and self.panels:
            self._prepare(kernel, single)

    def _prepare(self, kernel: RBF | Polynomial | None, single: bool) -> None:
        """Choose how to evaluate a kernel that has a formula, and store Z in the form for that."""
        Z = self.Z
        entries = Z.shape[0] * Z.shape[1]
        self.is_wide = sparse.issparse(Z) and entries > min(_DENSE_ENTRIES, 2**16 + 64 * Z.nnz)
        if sparse.issparse(Z) and not self.is_wide and Z.nnz > entries / 4:
            Z = self.Z = Z.toarray()
        self.is_sparse = sparse.issparse(Z)
        if self.is_sparse:
            self.nonzeros = Z.nnz / Z.shape[0]
        else:
            sample = Z[:: 1 + len(Z) // _SAMPLED_ROWS]
            if isinstance(kernel, RBF):
                # Unlike the mean, the median leaves a column of mostly equal entries sparse.
                self.centre = np.sort(sample, axis=0)[len(sample) // 2]
                sample = sample - self.centre
            self.nonzeros = np.count_nonzero(sample) / len(sample)

        is_full = self.nonzeros > max(_MANY_NONZEROS, _DENSE_SHARE * Z.shape[1])
        uses_blas = is_full and not self.is_sparse
        half_norms: Reals
        if uses_blas:
            Z = Z if self.centre is None else Z - self.centre
            half_norms = squared_norms(Z) / 2
        else:
            self.rows = sparse_rows(Z, self.centre)
            half_norms = self.rows.half_norms
        if isinstance(kernel, RBF):
            exponent = 2 * kernel.gamma * half_norms.max()
            self.by_differences = exponent > _MAX_DOUBLE_EXPONENT
            if single and exponent <= _MAX_SINGLE_EXPONENT and 1e-20 < kernel.gamma < 1e20:
                self.dtype = np.float32
        self.half_norms = half_norms.astype(self.dtype)
        if uses_blas:
            self.transposes = [Z[panel].T.astype(self.dtype, order="C") for panel in self.panels]
        elif not (self.is_wide or self.by_differences):
            self.rows = in_precision(self.rows, self.dtype)
            self.strips = StripMatrix(kernel, self.rows, np.arange(Z.shape[0]))

    def times(self, X: Matrix, v: Floats) -> Floats:
        """Return ``k(X, Z) @ v`` for support vectors Z, and v of shape (len(Z),) or (len(Z), k)."""
        result = np.zeros((X.shape[0], *v.shape[1:]))
        if self.strips and v.size == len(v) and self.dtype is np.float64:
            u = np.ascontiguousarray(v, float).ravel()
            for rows, chunk in self._chunks(X):
                self.strips.times(self._sparse_rows(chunk), u, result.ravel()[rows])
            return result
        v = v.astype(self.dtype, copy=False)

        def add(rows: slice, columns: slice, tile: Floats) -> None:
            """Add one tile's part of the product to the result."""
            with np.errstate(over="ignore", invalid="ignore"):  # callers check for overflow
                result[rows] += tile @ v[columns]

        self.visit(X, add)
        return result

    def block(self, X: Matrix) -> Floats:
        """Return the kernel matrix of X and the support vectors Z, shape (len(X), len(Z))."""
        result = np.empty((X.shape[0], self.Z.shape[0]), self.dtype)
        if self.strips:
            for rows, chunk in self._chunks(X):
                self.strips.fill(self._sparse_rows(chunk), np.arange(chunk.shape[0]), result[rows])
            return result

        def store(rows: slice, columns: slice, tile: Floats) -> None:
            """Copy one tile into the result."""
            result[rows, columns] = tile

        self.visit(X, store)
        return result

    def strips_of(self, points: Indices) -> StripMatrix | None:
        """Return ``Z[points]`` in the layout of the compiled kernel loops.

        Returns None if this kernel matrix is computed in another way, such as by BLAS.
        """
        if self.strips and isinstance(self.kernel, RBF | Polynomial | None):
            return StripMatrix(self.kernel, self.rows, points)
        return None

    def submatrix(self, points: Indices) -> Floats:
        """Return the kernel matrix of ``Z[points]`` with themselves."""
        strips = self.strips_of(points)
        if strips:
            result = np.empty((len(points), len(points)), self.dtype)
            strips.fill(self.rows, points, result)
            return result
        Z = self.Z[points]
        result = KernelMatrix(self.kernel, Z, single=self.dtype is np.float32).block(Z)
        return result.astype(self.dtype, copy=False)

    def combine(self, points: Indices, v: Floats, store: Reals, slots: Indices) -> Floats:
        """Return ``v @ K`` for ``K = k(Z[points], Z)``, and copy K's rows to `store`.

        Row i goes to ``store[slots[i]]``, unless that slot is negative.
        """
        if self.strips:
            return self.strips.combine(self.rows, points, v, store, slots)
        total = np.zeros(self.Z.shape[0])
        factors = v.astype(self.dtype)
        band = self._bands(self.Z[points])
        bands = [(rows, band(rows)) for rows in slices(len(points), _BAND_HEIGHT)]

        def add_panel(k: int) -> None:
            """Compute the tiles of column panel k, and add and store them."""
            columns = self.panels[k]
            for rows, tile_at in bands:
                tile = tile_at(k)
                _core.add_rows(tile, np.arange(len(tile)), factors[rows], 0, total[columns])
                _core.store_rows(tile, slots[rows], columns.start, store)

        self.map(add_panel, range(len(self.panels)))
        return total

    def visit(self, X: Matrix, use: Callable[[slice, slice, Floats], None]) -> None:
        """Call ``use(rows, columns, tile)`` on every tile of the kernel matrix ``k(X, Z)``.

        Z is the support vectors, and a tile is the submatrix at the slices `rows` and `columns`.
        One thread sees all the tiles of the same rows, left to right. `use` may overwrite them.
        """
        if not self.panels:
            return
        height = max(1, _TILE_ENTRIES // min(self.Z.shape[0], self.width))

        def visit_band(band: _Bands, offset: int, rows: slice) -> None:
            """Pass every tile of one band of rows to `use`. The rows count from `offset` in X."""
            tile_at = band(rows)
            for k, columns in enumerate(self.panels):
                use(slice(offset + rows.start, offset + rows.stop), columns, tile_at(k))

        for rows, chunk in self._chunks(X):
            count = chunk.shape[0]
            is_shared = count * self.Z.shape[0] > _TILE_ENTRIES
            bands = slices(count, min(height, -(-count // 2)) if is_shared else height)
            self.map(partial(visit_band, self._bands(chunk), rows.start), bands)

    def finish(self, tile: Floats, half_norms: Reals, columns: slice) -> None:
        """Turn `tile`, a block of inner products ``x @ z``, into kernel values in place.

        `half_norms` is ``|x|² / 2`` for its rows, and `columns` is its slice of the support
        vectors.
        """
        kernel = self.kernel
        if isinstance(kernel, RBF):
            _core.gaussian(tile, half_norms, self.half_norms[columns], 2 * kernel.gamma)
        elif isinstance(kernel, Polynomial):
            _core.polynomial(tile, kernel.gamma, kernel.coef0, kernel.degree)

    def _chunks(self, X: Matrix) -> Iterator[tuple[slice, Matrix]]:
        """Yield ranges of the rows of X, each with those rows, to be converted one at a time.

        They are large, since converting holds the GIL, and yet take little memory.
        """
        row_size = X.size / max(X.shape[0], 1) if self.is_sparse else math.prod(X.shape[1:])
        for rows in slices(X.shape[0], int(_DENSE_ENTRIES // 4 / max(row_size, 1))):
            yield rows, X if rows.stop - rows.start == X.shape[0] else X[rows]

    def _in_format_of_Z(self, X: Matrix) -> Matrix:
        """Return X as a sparse matrix if Z is one, and otherwise as a dense one."""
        if sparse.issparse(X) == self.is_sparse:
            return X
        return sparse.csr_array(X) if self.is_sparse else X.toarray()

    def _sparse_rows(self, X: Matrix) -> SparseRows:
        """Return the rows of X, less the centre, as the strips take them."""
        return in_precision(sparse_rows(self._in_format_of_Z(X), self.centre), self.dtype)

    def _bands(self, X: Matrix) -> _Bands:
        """Return a function f such that ``f(rows)(j)`` computes one block of the kernel matrix.

        The block is between ``X[rows]`` and the j-th slice of the support vectors.
        """
        kernel = self.kernel
        if isinstance(kernel, Precomputed):
            X = dense(X)
            return lambda rows: lambda k: X[rows].take(self.Z[self.panels[k]], axis=1)
        if is_function(kernel):
            return lambda rows: lambda k: evaluate(kernel, X[rows], self.Z[self.panels[k]])
        if self.by_differences and isinstance(kernel, RBF):
            Z = self.Z
            panels = self.panels
            gamma = kernel.gamma
            return lambda rows: lambda k: gaussian_by_differences(X[rows], Z[panels[k]], gamma)

        if self.strips:
            tile_of = partial(self.strips.tile, self._sparse_rows(X))
            return lambda rows: lambda k: tile_of(rows, self.panels[k])

        X = self._in_format_of_Z(X)
        X = X if self.centre is None else X - self.centre
        with np.errstate(over="ignore"):
            half_norms = (squared_norms(X) / 2).astype(self.dtype)
            X = X if self.is_wide else X.astype(self.dtype, copy=False)

        def band(rows: slice) -> Callable[[int], Floats]:
            """Return the function that computes these rows' tile for a given panel number."""
            transpose = flat_rows(X[rows].T.tocsr()) if self.is_wide else None

            def tile_at(k: int) -> Floats:
                """Return the kernel values between this band of rows and panel k of Z."""
                columns = self.panels[k]
                tile = np.empty((rows.stop - rows.start, columns.stop - columns.start), self.dtype)
                if transpose is not None:
                    _core.sparse_by_sparse(transpose, self.rows.flat, columns.start, tile)
                else:
                    np.matmul(X[rows], self.transposes[k], out=tile)
                self.finish(tile, half_norms[rows], columns)
                return tile

            return tile_at

        return band


def _serial_map(work: Callable[[_Piece], None], pieces: Sequence[_Piece]) -> None:
    """Call `work` on each piece in turn, on the calling thread."""
    for piece in pieces:
        work(piece)


def require_dense_fits(n: int, what: str, way_out: str | None = None) -> None:
    """Raise ValueError if a dense n by n matrix would have more than `MAX_DENSE_ROWS` rows.

    The message says that `what` needs the matrix, and ends with the advice `way_out`.
    """
    if n > MAX_DENSE_ROWS:
        cause = (
            f"{what} needs a dense {n:,} x {n:,} matrix ({8e-9 * n * n:,.1f} GB), and the limit "
            f"is {MAX_DENSE_ROWS:,} rows."
        )
        if way_out:
            raise ValueError(f"{cause} {way_out}")
        raise ValueError(Message(cause, Remedy.NATIVE_SOLVER))


def factor(A: Floats) -> Floats:
    """Return Z with ``Z @ Z.T = A`` to rounding, and as few columns as A's numerical rank.

    Pivoted Cholesky runs on A scaled to a unit diagonal, so small rows keep their accuracy
    beside large ones.
    """
    size = np.sqrt(np.where(A.diagonal() > 0, A.diagonal(), 1))
    scaled = A / size / size[:, None]
    L, pivots, rank, _ = with_serial_blas(lambda: lapack.dpstrf(scaled, lower=True))
    Z = np.zeros((len(A), max(rank, 1)))
    Z[pivots - 1, :rank] = np.tril(L[:, :rank])
    return Z * size[:, None]


#: The most rows of a `GramMatrix`, and the most bytes that a study holds in them (512 MB).
MAX_GRAM_ROWS = 8000
MAX_GRAM_BYTES = 8 * MAX_GRAM_ROWS**2
_BAND_ENTRIES = 2**16  # the values that are finished at a time, within the L2 cache


class GramMatrix:
    """The stored kernel matrix K of n samples, for solving many problems on the same data.

    For the linear kernel, X is the samples themselves, and otherwise it is None.
    """

    def __init__(self, K: Floats, X: Matrix = None) -> None:
        self.K = K
        self.diagonal = K.diagonal().copy()
        self.lengths = np.sqrt(np.maximum(self.diagonal, 0))
        self.numbers = np.arange(len(K))
        self.ones = np.ones(len(K))
        self._rows = None if X is None else DesignMatrix.of(X)

    @staticmethod
    def linear(X: Matrix) -> GramMatrix:
        """Compute the whole matrix of inner products of the samples X."""
        return GramMatrix(KernelMatrix(None, X).block(X), X)

    def __reduce__(self) -> tuple[type[GramMatrix], tuple[Floats, Matrix]]:
        return GramMatrix, (self.K, self._rows and self._rows.X)

    @cached_property
    def diameter(self) -> float:
        """An upper bound on the feature-space distance between two samples, or to the origin."""
        return math.sqrt(2 * (self.diagonal.max() - min(self.K.min(), 0)))

    def products(self, index: Indices, beta: Floats, at: Indices) -> Floats:
        """Return ``w @ x_i`` for each sample i in `at`, where ``w = sum_r beta[r] x[index[r]]``.

        `at` must be increasing. For the linear kernel w is formed explicitly, because a product
        through K loses twice as many digits.
        """
        if self._rows is None:
            return _core.block_times(self.K, index, beta, at)
        return self._rows.take(at).times(self._rows.combine(index, beta))


class GramFamily:
    """Computes the kernel matrices of X for several kernels that differ only in gamma.

    All are functions of one matrix of inner products, which is cached if `keeps_products` is true
    and it is costly to compute.
    """

    def __init__(self, X: Matrix, keeps_products: bool) -> None:
        self.X = X
        self.keeps_products = keeps_products
        self._inner: Floats | None = None

    def matrix(self, kernel: Kernel) -> Floats:
        """Return the kernel matrix ``k(X, X)`` of the stored samples X under this kernel."""
        K = KernelMatrix(kernel, self.X)
        n = self.X.shape[0]
        if not self.keeps_products or K.by_differences or K.strips:
            return K.block(self.X)
        if self._inner is None:
            Z = self.X if K.centre is None else shifted(K.Z, K.centre)
            self._inner = KernelMatrix(None, Z).block(Z)
        inner = self._inner
        result = np.empty((n, n))

        def fill_bands(bands: Sequence[slice]) -> None:
            """Compute these bands of rows of the kernel matrix from the cached inner products."""
            for rows in bands:
                result[rows] = inner[rows]
                K.finish(result[rows], K.half_norms[rows], slice(None))

        bands = slices(n, _BAND_ENTRIES // n)
        parallel_map(fill_bands, [bands[part] for part in slices(len(bands), 16)])
        return result
