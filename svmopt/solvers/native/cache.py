"""Products with rows of the kernel matrix, of which a bounded number are kept."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmopt.arrays import Floats, Indices, Mask, Matrix
from svmopt.compiled import reordered
from svmopt.gram import KernelMatrix
from svmopt.kernels import Kernel, landmarks
from svmopt.threads import parallel_map, slices


class RowCache:
    """The kernel matrix of X, in at most `capacity` bytes. The rows unused longest go first."""

    def __init__(self, kernel: Kernel, X: Matrix, capacity: int, single: bool) -> None:
        n = X.shape[0]
        self.X, self.K = X, KernelMatrix(kernel, landmarks(kernel, X, np.arange(n)), single=single)
        slots = min(n, capacity // (n * np.dtype(self.K.dtype).itemsize))
        self.store = np.empty((slots, n), self.K.dtype)  # memory is taken only as it is written
        self.slot_of, self.row_in = np.full(n, -1), np.full(slots, -1)
        self.used_at, self.time = np.zeros(slots, np.int64), 0

    def combine(self, rows: Indices, v: Floats, keep: Mask) -> Floats:
        """Return ``v @ K[rows]``. Rows marked `keep` are likely to be asked for again."""
        n, self.time = self.store.shape[1], self.time + 1
        slots = self.slot_of[rows]
        hit = slots >= 0
        total, held, factors = np.zeros(n), slots[hit], v[hit].astype(self.K.dtype)
        parallel_map(
            lambda part: _add_rows(self.store, held, factors, part.start, total[part]),
            slices(n, n if held.size * n < 2**20 else -(-n // 2)),
        )
        self.used_at[held] = np.where(keep[hit], self.time, -1)
        if hit.all():
            return total

        rows, v, slots = rows[~hit], v[~hit].astype(self.K.dtype), slots[~hit]
        wanted = np.flatnonzero(keep[~hit])[: len(self.store)]
        vacant = np.argsort(self.used_at, kind="stable")[: len(wanted)]
        self.slot_of[self.row_in[vacant][self.row_in[vacant] >= 0]] = -1
        self.slot_of[rows[wanted]] = slots[wanted] = vacant
        self.row_in[vacant], self.used_at[vacant] = rows[wanted], self.time
        return total + self._compute(rows, v, slots)

    def _compute(self, rows: Indices, v: Floats, slots: Indices) -> Floats:
        """Return ``v @ K[rows]`` from the kernel itself, storing the rows that have a slot."""
        sums: dict[int, Floats] = {}  # one for each band of rows, so that threads share none

        def absorb(band: slice, columns: slice, tile: Floats) -> None:
            if columns.start == 0:
                sums[band.start] = np.zeros(self.store.shape[1])
            _absorb(tile, v[band], slots[band], self.store, columns.start, sums[band.start][columns])

        self.K.visit(self.X[rows], absorb)
        return np.sum([sums[start] for start in sorted(sums)], axis=0)


@reordered
def _add_rows(rows: Any, chosen: Any, v: Any, start: int, out: Any) -> None:
    """Add ``v @ rows[chosen, start : start + len(out)]`` to `out`."""
    stop, r = start + out.size, 0
    while r + 4 <= chosen.size:
        a, b, c, d = v[r], v[r + 1], v[r + 2], v[r + 3]
        A, B = rows[chosen[r]][start:stop], rows[chosen[r + 1]][start:stop]
        C, D = rows[chosen[r + 2]][start:stop], rows[chosen[r + 3]][start:stop]
        for j in range(out.size):
            out[j] += a * A[j] + b * B[j] + c * C[j] + d * D[j]
        r += 4
    for rest in range(r, chosen.size):
        a, A = v[rest], rows[chosen[rest]][start:stop]
        for j in range(out.size):
            out[j] += a * A[j]


@reordered
def _absorb(tile: Any, v: Any, slots: Any, store: Any, start: int, out: Any) -> None:
    """Add ``v @ tile`` to `out`, and copy the rows that have a slot into the store."""
    _add_rows(tile, np.arange(v.size), v, 0, out)
    for r in range(v.size):
        if slots[r] >= 0:
            source, target = tile[r], store[slots[r]][start : start + out.size]
            for j in range(out.size):
                target[j] = source[j]
