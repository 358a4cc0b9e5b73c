"""Kernel matrices: evaluated one cache-sized tile at a time, or stored whole for a study.

A tile is a band of the rows of X against a panel of the rows of Z.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from svmopt import _core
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
from svmopt.data.rows import DesignMatrix, densified, flat_rows
from svmopt.errors import Message, Remedy

#: The most rows for which svmopt forms a dense kernel matrix (800 MB).
MAX_DENSE_ROWS = 10_000

_Piece = TypeVar("_Piece")
_Bands: TypeAlias = Callable[[slice], Callable[[int], Floats]]

_TILE_ENTRIES = 2**17
_PANEL_WIDTH = 512
_BAND_HEIGHT = 256
_NARROW = 12  # BLAS is slow on products with fewer features than this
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

    def __init__(
        self, kernel: Kernel, Z: Matrix, *, single: bool = False, width: int | None = None
    ) -> None:
        self.kernel = kernel
        self.Z = Z
        self.width = width or _PANEL_WIDTH
        self.panels = slices(Z.shape[0], self.width)
        self.dtype: type[np.floating] = np.float64
        self.centre: Floats | None = None
        self.half_norms = np.zeros(0)
        self.by_differences = False  # whether RBF distances are computed from x - z
        self.is_sparse = False
        self.is_wide = False  # whether a sparse Z is too large to store densely
        # A user's function need not be safe in threads.
        self.map: Callable[..., object] = _serial_map if is_function(kernel) else parallel_map
        if isinstance(kernel, Precomputed) or is_function(kernel) or not self.panels:
            return

        entries = Z.shape[0] * Z.shape[1]
        self.is_wide = sparse.issparse(Z) and entries > min(_DENSE_ENTRIES, 2**16 + 64 * Z.nnz)
        if sparse.issparse(Z) and not self.is_wide and Z.nnz > entries / 4:
            Z = self.Z = Z.toarray()  # BLAS beats the sparse loop on data this full
        self.is_sparse = sparse.issparse(Z)
        if self.is_sparse and not self.is_wide:  # the sparse loop wants its panel in the L2 cache
            self.width = min(self.width, max(128, 2 ** (16 if single else 15) // Z.shape[1]))
            self.panels = slices(Z.shape[0], self.width)
        if isinstance(kernel, RBF):
            if not self.is_sparse:
                self.centre = Z.mean(axis=0)
                Z = Z - self.centre
            norms = squared_norms(Z)
            exponent = kernel.gamma * norms.max()
            self.by_differences = exponent > _MAX_DOUBLE_EXPONENT
            if single and exponent <= _MAX_SINGLE_EXPONENT and 1e-20 < kernel.gamma < 1e20:
                self.dtype = np.float32
            self.half_norms = (norms / 2).astype(self.dtype)
        if self.is_wide:
            self.flat = flat_rows(self.Z)
        else:
            Z = dense(Z)
            self.transposes = [Z[panel].T.astype(self.dtype, order="C") for panel in self.panels]

    def times(self, X: Matrix, v: Floats) -> Floats:
        """Return ``k(X, Z) @ v`` for support vectors Z, and v of shape (len(Z),) or (len(Z), k)."""
        result = np.zeros((X.shape[0], *v.shape[1:]))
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

        def store(rows: slice, columns: slice, tile: Floats) -> None:
            """Copy one tile into the result."""
            result[rows, columns] = tile

        self.visit(X, store)
        return result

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

        # X is converted a chunk at a time: seldom, since that holds the GIL, and in little memory.
        row_size = X.size / max(X.shape[0], 1) if self.is_sparse else math.prod(X.shape[1:])
        for chunk in slices(X.shape[0], int(_DENSE_ENTRIES // 4 / max(row_size, 1))):
            count = chunk.stop - chunk.start
            band = self._bands(X if count == X.shape[0] else X[chunk])
            is_shared = count * self.Z.shape[0] > _TILE_ENTRIES
            bands = slices(count, min(height, -(-count // 2)) if is_shared else height)
            self.map(partial(visit_band, band, chunk.start), bands)

    def visit_panels(self, X: Matrix, use: Callable[[slice, slice, Floats], None]) -> None:
        """Call ``use(rows, columns, tile)`` on every tile of ``k(X, Z)``, for an X of few rows.

        Z is the support vectors, and a tile is the kernel submatrix at the slices `rows` and
        `columns`. One thread sees all the tiles of the same columns.
        """
        band = self._bands(X)
        bands = [(rows, band(rows)) for rows in slices(X.shape[0], _BAND_HEIGHT)]

        def visit_panel(k: int) -> None:
            """Pass every tile of column panel k to `use`."""
            for rows, tile_at in bands:
                use(rows, self.panels[k], tile_at(k))

        self.map(visit_panel, range(len(self.panels)))

    def finish(self, tile: Floats, half_norms: Floats, columns: slice) -> None:
        """Turn `tile`, a block of inner products ``x @ z``, into kernel values in place.

        `half_norms` is ``|x|² / 2`` for its rows, and `columns` is its slice of the support
        vectors.
        """
        kernel = self.kernel
        if isinstance(kernel, RBF):
            _core.gaussian(tile, half_norms, self.half_norms[columns], 2 * kernel.gamma)
        elif isinstance(kernel, Polynomial):
            _core.polynomial(tile, kernel.gamma, kernel.coef0, kernel.degree)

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

        if sparse.issparse(X) != self.is_sparse:
            X = sparse.csr_array(X) if self.is_sparse else X.toarray()
        X = X if self.centre is None else X - self.centre
        with np.errstate(over="ignore"):
            half_norms = (squared_norms(X) / 2).astype(self.dtype)
            flat = flat_rows(X, self.dtype)
        if flat.columns is None and flat.width < _NARROW:
            flat = flat._replace(columns=np.tile(np.arange(flat.width, dtype=np.int32), len(X)))

        def band(rows: slice) -> Callable[[int], Floats]:
            """Return the function that computes these rows' tile for a given panel number."""
            transpose = flat_rows(X[rows].T.tocsr()) if self.is_wide else None

            def tile_at(k: int) -> Floats:
                """Return the kernel values between this band of rows and panel k of Z."""
                columns = self.panels[k]
                tile = np.empty((rows.stop - rows.start, columns.stop - columns.start), self.dtype)
                if transpose is not None:
                    _core.sparse_by_sparse(transpose, self.flat, columns.start, tile)
                elif flat.columns is not None:
                    _core.sparse_by_dense(flat, rows.start, self.transposes[k], tile)
                else:
                    np.matmul(flat.matrix()[rows], self.transposes[k], out=tile)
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
        self._rows = (
            None if X is None else DesignMatrix(densified(X), self.numbers, np.zeros((len(K), 0)))
        )

    @staticmethod
    def of(kernel: Kernel, X: Matrix) -> GramMatrix:
        """Compute the whole kernel matrix of the samples X."""
        return GramMatrix(KernelMatrix(kernel, X).block(X), None if kernel else X)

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
        return self._rows.take(at).times(self.coef(index, beta))

    def coef(self, index: Indices, beta: Floats) -> Floats:
        """Return ``w = sum_r beta[r] X[index[r]]``. The kernel must be linear."""
        assert self._rows is not None
        return self._rows.combine(index, beta)


class GramFamily:
    """Computes the kernel matrices of X for several kernels that differ only in gamma.

    All are functions of one matrix of inner products, which is cached if `keeps_products` is true.
    """

    def __init__(self, X: Matrix, keeps_products: bool) -> None:
        self.X = X
        self.keeps_products = keeps_products
        self._inner: Floats | None = None

    def matrix(self, kernel: Kernel) -> Floats:
        """Return the kernel matrix ``k(X, X)`` of the stored samples X under this kernel."""
        K = KernelMatrix(kernel, self.X)
        n = self.X.shape[0]
        if not self.keeps_products or K.by_differences:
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
