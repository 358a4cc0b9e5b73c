"""The kernel matrix of a problem: stored row by row if it fits, and else behind an LRU cache."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from svmopt import _core
from svmopt._core.threads import parallel_map, slices
from svmopt.data.arrays import Floats, Indices, Mask
from svmopt.data.gram import KernelMatrix
from svmopt.data.kernels import Precomputed, is_function
from svmopt.solvers.presolve import Presolved

_MOST_STORED = 2**29  # bytes: beyond it, single precision gains more than keeping every row does
_PANEL = 1024  # the width of a tile
_CHEAP_ROW = 100  # features: computing a row from fewer costs less than writing it to fresh memory
_FEW_CACHED = 0.25  # with less than this share of its rows in the cache, a block is computed whole
_PIECE = 2**20  # the stored values that are worth a second thread


def kernel_matrix(problem: Presolved, capacity: int) -> CachedKernel | StoredKernel:
    """Return the problem's kernel matrix, stored or cached in at most `capacity` bytes."""
    n = problem.X.shape[0]
    if isinstance(problem.kernel, Precomputed):
        return StoredKernel(np.ascontiguousarray(problem.X), problem.index, np.arange(n))
    if 8 * n * n > min(capacity / 2, _MOST_STORED):  # the other half is for the exact finish
        return CachedKernel(problem, capacity)
    source = KernelMatrix(problem.kernel, problem.X, width=_panel_width(n))
    return StoredKernel(np.empty((n, n)), problem.index, np.full(n, -1), source)


class StoredKernel:
    """A kernel matrix with room for every row, in double precision, each computed on first use.

    Sample i has the row ``store[slot_of[i]]``, or the slot -1 until it is fetched from `source`.
    Memory is taken only as it is written. `index` gives the sample of each of the problem's rows.
    """

    is_single = False
    working_set: ClassVar[int] = 128  # rows: steps are cheap in a block that fits in the CPU cache

    def __init__(
        self, store: Floats, index: Indices, slot_of: Indices, source: KernelMatrix | None = None
    ) -> None:
        self.store = store
        self.index = index
        self.slot_of = slot_of
        self._source = source
        self._count = 0

    def use_double(self) -> None:
        """Do nothing, since this matrix is always in double precision."""

    def fetch(self, rows: Indices) -> None:
        """Compute and store the kernel rows of these problem rows, unless they are stored."""
        samples = self.index[rows]
        samples = np.unique(samples[self.slot_of[samples] < 0])
        if self._source is not None and samples.size:
            slots = np.arange(self._count, self._count + len(samples))
            self._source.combine(samples, np.zeros(len(samples)), self.store, slots)
            self.slot_of[samples] = slots
            self._count = self._count + len(samples)

    def block(self, rows: Indices) -> Floats:
        """Return ``K[rows][:, rows]``."""
        self.fetch(rows)
        samples = self.index[rows]
        return _core.cached_block(self.store, self.slot_of[samples], samples, np.zeros((0, 0)))

    def products(self, beta: Floats, rows: Indices) -> Floats:
        """Return ``K[rows] @ beta``."""
        support = np.flatnonzero(beta)
        self.fetch(support)
        slots = self.slot_of[self.index[support]]
        return _combine(self.store, slots, beta[support])[self.index[rows]]


class CachedKernel:
    """A kernel matrix behind a least-recently-used cache of rows, of at most `capacity` bytes.

    A regression's two constraints on one sample share a cached row. While `is_single` is set,
    `block` and `combine` may work in single precision. SMO never reads the cache directly, so every
    working set goes through those two methods.
    """

    working_set: ClassVar[int] = 512  # rows: enough for BLAS to compute them at full speed

    def __init__(self, problem: Presolved, capacity: int) -> None:
        self.kernel = problem.kernel
        self.X = problem.X
        self.index = problem.index
        self.capacity = capacity
        self.keeps_all = is_function(self.kernel) or self.X.size > _CHEAP_ROW * self.X.shape[0]
        self.is_single = True
        self.cache: _Cache | None = None
        self.store = np.zeros((0, 0))
        self.slot_of = np.full(self.X.shape[0], -1)

    def use_double(self) -> None:
        """Empty the cache, and work in double precision from now on."""
        self.is_single = False
        self.cache = None

    def block(self, rows: Indices) -> Floats:
        """Return ``K[rows][:, rows]``."""
        cache = self.cache
        samples = self.index[rows]
        if cache is None or np.mean(cache.slot_of[samples] >= 0) < _FEW_CACHED:
            return self._computed_block(samples, self.is_single)
        slots = cache.slot_of[samples]
        dtype = cache.K.dtype
        rest = self._computed_block(samples[slots < 0], dtype == np.float32)
        return _core.cached_block(cache.store, slots, samples, rest.astype(dtype, copy=False))

    def products(self, beta: Floats, rows: Indices) -> Floats:
        """Return ``K[rows] @ beta`` in double precision."""
        w = np.asarray(np.bincount(self.index, beta), float)
        support = np.flatnonzero(w)
        if not support.size:
            return np.zeros(len(rows))
        return KernelMatrix(self.kernel, self.X[support]).times(
            self.X[self.index[rows]], w[support]
        )

    def combine(self, rows: Indices, v: Floats, keep: Mask) -> Floats:
        """Return ``v @ K[rows]``. Rows marked `keep` are likely to be asked for again."""
        if self.cache is None:
            width = _panel_width(self.X.shape[0])
            K = KernelMatrix(self.kernel, self.X, single=self.is_single, width=width)
            self.cache = _Cache(K, self.capacity)
        cache = self.cache
        samples, place = np.unique(self.index[rows], return_inverse=True)
        v = np.bincount(place, v).astype(cache.K.dtype)
        keep = (np.bincount(place, keep) > 0) | self.keeps_all
        slots = cache.touch(samples, keep)
        hit = slots >= 0
        total = _combine(cache.store, slots[hit], v[hit])
        samples = samples[~hit]
        v = v[~hit]
        slots = cache.admit(samples, keep[~hit])
        if samples.size:
            total += cache.K.combine(samples, v.astype(float), cache.store, slots)
        return total[self.index]

    def _computed_block(self, samples: Indices, single: bool) -> Floats:
        """Compute the kernel matrix of these samples without the cache, in float32 if `single`."""
        X = self.X[samples]
        return KernelMatrix(self.kernel, X, single=single).block(X)


class _Cache:
    """A least-recently-used cache of the rows of a kernel matrix K, in `capacity` bytes."""

    def __init__(self, K: KernelMatrix, capacity: int) -> None:
        self.K = K
        n = K.Z.shape[0]
        slots = min(n, capacity // (n * np.dtype(K.dtype).itemsize))
        self.store = np.empty((slots, n), K.dtype)  # memory is taken only as it is written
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
        vacant = np.argsort(self.used_at, kind="stable")[: len(wanted)]
        evicted = self.row_in[vacant]
        self.slot_of[evicted[evicted >= 0]] = -1
        self.slot_of[rows[wanted]] = vacant
        self.row_in[vacant] = rows[wanted]
        self.used_at[vacant] = self.time
        return self.slot_of[rows]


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
