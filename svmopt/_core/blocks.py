"""Reading rows and blocks of a stored kernel matrix. A row that is not stored has the slot -1."""

from __future__ import annotations

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from svmopt._core.aliases import Floats, Indices, Reals

_Real = TypeVar("_Real", bound=np.floating)


def add_rows(matrix: Reals, rows: Indices, v: Reals, start: int, out: Floats) -> None:
    """Add the entries of ``v @ matrix[rows]`` from `start` on to `out`."""
    for r in range(0, len(rows), 64):  # so that little is copied
        out += v[r : r + 64] @ matrix[rows[r : r + 64], start : start + len(out)]


def block_times(K: Floats, rows: Indices, v: Floats, columns: Indices) -> Floats:
    """Return ``v @ K[rows][:, columns]``."""
    return v[v != 0] @ K[np.ix_(rows[v != 0], columns)]


def store_rows(tile: Reals, slots: Indices, start: int, store: Reals) -> None:
    """Copy row r of `tile` to row ``slots[r]`` of `store`, from column `start` on.

    Rows whose slot is -1 are skipped.
    """
    store[slots[slots >= 0], start : start + tile.shape[1]] = tile[slots >= 0]


def upper_block(K: Floats, rows: Indices, out: Floats) -> None:
    """Copy the upper triangle of ``K[rows][:, rows]`` to the top left corner of `out`."""
    out[: len(rows), : len(rows)] = K[np.ix_(rows, rows)]


def cached_block(
    store: NDArray[_Real], slots: Indices, rows: Indices, rest: Reals
) -> NDArray[_Real]:
    """Return the block ``K[rows][:, rows]`` of a symmetric kernel matrix that is partly cached.

    ``store[slots[r]]`` is the cached row ``K[rows[r]]``. `rest` is the block among the rows that
    are not cached, whose slot is -1.
    """
    is_stored = slots >= 0
    stored = store[np.ix_(slots[is_stored], rows)]
    out = np.empty((len(rows), len(rows)), store.dtype)
    out[:, is_stored] = stored.T
    out[is_stored] = stored
    out[np.ix_(~is_stored, ~is_stored)] = rest
    return out
