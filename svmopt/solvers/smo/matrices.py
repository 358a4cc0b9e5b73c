"""The kernel matrix of a problem: stored row by row, or computed as needed behind an LRU cache."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from svmopt import _core
from svmopt._core.strips import RowSource
from svmopt._core.threads import parallel_map, slices
from svmopt.data.arrays import Floats, Indices, Mask, Matrix
from svmopt.data.gram import KernelMatrix
from svmopt.data.kernels import RBF, Kernel, Precomputed, is_function
from svmopt.data.rows import used_rows
from svmopt.solvers.presolve import Presolved

_MOST_STORED = 2**29  # bytes: beyond it, a cache of the rows in use is faster
_LEAST_SINGLE = 1200  # rows: on fewer, the rounds of a search in single precision cost too much
_MOST_SERIAL = 1024  # samples: up to this many, one thread computes kernel rows as quickly as two
_PANEL = 1024  # the width of a tile
# Writing a kernel row to fresh memory can cost more than computing it again.
_CHEAP_ROW = 100  # if the samples have more non-zeros than this, a row is cached at once
_FEW_USES = 6  # otherwise it is cached after this many uses
_MANY_FREE = 0.3  # if this share of the rows is free, each will be used more than a few times
_FEW_CACHED = 0.25  # with less than this share of its rows in the cache, a block is computed whole
_PIECE = 2**20  # the stored values that are worth a second thread


def single_kernel_matrix(problem: Presolved, capacity: int) -> CachedKernel | None:
    """Return the problem's kernel matrix in single precision, with a cache of `capacity` bytes.

    Returns None if the kernel or the data needs double precision, or the matrix is small.
    """
    n = problem.X.shape[0]
    if not isinstance(problem.kernel, RBF) or (n < _LEAST_SINGLE and can_store(n, capacity)):
        return None
    K = CachedKernel(problem, capacity, single=True)
    return K if K.is_single else None


def kernel_matrix(problem: Presolved, capacity: int) -> CachedKernel | StoredKernel:
    """Return the problem's kernel matrix in double precision, in at most `capacity` bytes."""
    n = problem.X.shape[0]
    if isinstance(problem.kernel, Precomputed):
        return StoredKernel(np.ascontiguousarray(problem.X), problem.index, np.arange(n))
    if not can_store(n, capacity):
        return CachedKernel(problem, capacity, single=False)
    return _stored(problem.kernel, problem.X, problem.index)


def kernel_submatrix(problem: Presolved, rows: Indices) -> StoredKernel:
    """Return ``K[rows][:, rows]`` for the problem's kernel matrix K."""
    return _stored(problem.kernel, *used_rows(problem.X, problem.index[rows]))


def _stored(kernel: Kernel, X: Matrix, index: Indices) -> StoredKernel:
    """Return the kernel matrix of ``X[index]``, with no row computed yet."""
    n = X.shape[0]
    source = KernelMatrix(kernel, X, width=_panel_width(n))
    row_source = source.strips.source if source.strips and n <= _MOST_SERIAL else None
    return StoredKernel(np.empty((n, n)), index, np.full(n, -1), source, row_source)


def exact_products(problem: Presolved, beta: Floats, rows: Indices) -> Floats:
    """Return ``K[rows] @ beta`` for the problem's kernel matrix K, in double precision."""
    support = np.flatnonzero(beta)
    K = KernelMatrix(problem.kernel, problem.X[problem.index[support]])
    return K.times(problem.X[problem.index[rows]], beta[support])


class StoredKernel:
    """A kernel matrix with room for every row, in double precision, each computed on first use.

    Sample i has the row ``store[slot_of[i]]``, or the slot -1 until it is fetched from `source`.
    Memory is taken only as it is written. `index` gives the sample of each of the problem's rows.
    If there is a `row_source`, the compiled SMO fetches its own rows, on one thread.
    """

    is_single = False
    working_set: ClassVar[int] = 128  # rows: steps are cheap in a block that fits in the CPU cache

    def __init__(
        self,
        store: Floats,
        index: Indices,
        slot_of: Indices,
        source: KernelMatrix | None = None,
        row_source: RowSource | None = None,
    ) -> None:
        self.store = store
        self.index = index
        self.slot_of = slot_of
        self.row_source = row_source
        self._source = source

    def fetch(self, rows: Indices) -> None:
        """Compute and store the kernel rows of these problem rows, unless they are stored."""
        samples = self.index[rows]
        samples = np.unique(samples[self.slot_of[samples] < 0])
        if self._source is not None and samples.size:
            slots = np.count_nonzero(self.slot_of >= 0) + np.arange(len(samples))
            no_sum = np.zeros(len(samples))  # `combine` is called only to store the rows
            self._source.combine(samples, no_sum, self.store, slots)
            self.slot_of[samples] = slots

    def block(self, rows: Indices) -> Floats:
        """Return ``K[rows][:, rows]``."""
        self.fetch(rows)
        samples = self.index[rows]
        return _core.cached_block(self.store, self.slot_of[samples], samples, np.zeros((0, 0)))

    def products(self, beta: Floats) -> Floats:
        """Return ``K @ beta``, without storing any more rows."""
        support = np.flatnonzero(beta)
        samples = self.index[support]
        slots = self.slot_of[samples]
        is_new = slots < 0
        v = beta[support]
        total = _combine(self.store, slots[~is_new], v[~is_new])
        if self._source is not None and is_new.any():
            total += self._source.combine(samples[is_new], v[is_new], self.store, slots[is_new])
        return total[self.index]


class CachedKernel:
    """A kernel matrix behind a least-recently-used cache of rows, of at most `capacity` bytes.

    It is in single precision if `single` is true and the data allows it. A regression's two
    constraints on one sample share a cached row. SMO never reads the cache directly: `store` and
    `slot_of` hold no rows, so that every working set goes through `block` and `combine`.
    """

    row_source = None
    working_set: ClassVar[int] = 256  # rows: enough to share their computing between threads

    def __init__(self, problem: Presolved, capacity: int, *, single: bool) -> None:
        X = problem.X
        n = X.shape[0]
        self.index = problem.index
        self.store = np.zeros((0, 0))
        self.slot_of = np.full(n, -1)
        self._source = KernelMatrix(problem.kernel, X, single=single, width=_panel_width(n))
        self.is_single = self._source.dtype is np.float32
        self._cache = _Cache(n, self._source.dtype, capacity)
        self._is_costly = is_function(problem.kernel) or self._source.nonzeros > _CHEAP_ROW
        self._can_be_stored = can_store(n, capacity)
        self._uses = np.zeros(n, np.intp)

    def should_be_stored(self, free: int) -> bool:
        """Return whether the whole matrix fits, and storing its rows would now be faster.

        That is so if they have been used many times each, or if many of them are `free`.
        """
        is_reused = self._uses.sum() > _FEW_USES * np.count_nonzero(self._uses)
        return self._can_be_stored and (is_reused or free > _MANY_FREE * len(self._uses))

    def block(self, rows: Indices) -> Floats:
        """Return ``K[rows][:, rows]``."""
        samples = self.index[rows]
        slots = self._cache.slot_of[samples]
        if np.count_nonzero(slots >= 0) < _FEW_CACHED * len(rows) or not self._is_costly:
            return self._source.submatrix(samples)
        rest = self._source.submatrix(samples[slots < 0])
        return _core.cached_block(self._cache.store, slots, samples, rest)

    def products(self, beta: Floats) -> Floats:
        """Return ``K @ beta``."""
        support = np.flatnonzero(beta)
        slots = np.full(len(support), -1)
        total = self._source.combine(self.index[support], beta[support], self._cache.store, slots)
        return total[self.index]

    def combine(self, rows: Indices, v: Floats, keep: Mask) -> Floats:
        """Return ``v @ K[rows]``. Rows marked `keep` are likely to be asked for again."""
        cache = self._cache
        samples = self.index[rows]
        if len(self.index) > len(self._uses):  # some rows share a sample
            samples, place = np.unique(samples, return_inverse=True)
            v = np.asarray(np.bincount(place, v), float)
            keep = np.bincount(place, keep) > 0
        self._uses[samples] += 1
        keep = self._is_costly | (keep & (self._uses[samples] > _FEW_USES))
        slots = cache.touch(samples, keep)
        is_new = slots < 0
        total = _combine(cache.store, slots[~is_new], v[~is_new].astype(cache.store.dtype))
        samples = samples[is_new]
        if samples.size:
            slots = cache.admit(samples, keep[is_new])
            total += self._source.combine(samples, v[is_new], cache.store, slots)
        return total[self.index]


class _Cache:
    """A least-recently-used cache of the rows of a matrix of order n, in `capacity` bytes."""

    def __init__(self, n: int, dtype: type[np.floating], capacity: int) -> None:
        slots = min(n, capacity // (n * np.dtype(dtype).itemsize))
        self.store = np.empty((slots, n), dtype)  # memory is taken only as it is written
        self.slot_of = np.full(n, -1)
        self.row_in = np.full(slots, -1)
        self.used_at = np.zeros(slots, np.int64)
        self.time = 0

    def touch(self, rows: Indices, keep: Mask) -> Indices:
        """Return each row's cache slot, or -1 if it has none, and mark it as just used.

        Rows that are not marked `keep` become the first to be evicted instead.
        """
        slots = self.slot_of[rows]
        self.time += 1
        self.used_at[slots[slots >= 0]] = np.where(keep[slots >= 0], self.time, -1)
        return slots

    def admit(self, rows: Indices, keep: Mask) -> Indices:
        """Assign a cache slot to each new row marked `keep`, evicting the least recently used.

        Returns the slot of each row, with -1 for those that get none.
        """
        wanted = np.flatnonzero(keep)[: len(self.store)]
        if not wanted.size:
            return self.slot_of[rows]
        vacant = np.argsort(self.used_at, kind="stable")[: len(wanted)]
        evicted = self.row_in[vacant]
        self.slot_of[evicted[evicted >= 0]] = -1
        self.slot_of[rows[wanted]] = vacant
        self.row_in[vacant] = rows[wanted]
        self.used_at[vacant] = self.time
        return self.slot_of[rows]


def can_store(n: int, capacity: int) -> bool:
    """Return whether a kernel matrix of order n is to be stored whole, within `capacity` bytes."""
    return 8 * n * n <= min(capacity / 2, _MOST_STORED)  # the other half is for the exact finish


def _panel_width(n: int) -> int:
    """Return the width of the panels of columns in which kernel rows of length n are computed."""
    panels = 2 * math.ceil(n / (2 * _PANEL))  # an even number shares well between threads
    return math.ceil(n / panels)


def _combine(matrix: NDArray[np.floating], rows: Indices, v: NDArray[np.floating]) -> Floats:
    """Return ``v @ matrix[rows]`` without copying the rows."""
    total = np.zeros(matrix.shape[1])
    n = matrix.shape[1]
    parts = slices(n, n if rows.size * n < _PIECE else math.ceil(n / 2))
    parallel_map(lambda part: _core.add_rows(matrix, rows, v, part.start, total[part]), parts)
    return total
