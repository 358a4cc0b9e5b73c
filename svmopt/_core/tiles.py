"""Filling one tile of a kernel matrix, in single or double precision."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from svmopt._core.aliases import Reals
from svmopt._core.rows import FlatMatrix


def gaussian(tile: Reals, left: Reals, right: Reals, scale: float) -> None:
    """Turn a tile of inner products into RBF kernel values, in place.

    Entry (i, j) becomes ``exp(scale * min(0, tile[i, j] - left[i] - right[j]))``. Tiny values
    are set to 0, because products with them would be subnormal, which is slow.
    """
    least = -50 if tile.dtype == np.float32 else -600
    with np.errstate(all="ignore"):
        tile -= left[:, None]
        tile -= right
        tile *= scale
        is_kept = tile >= least
        np.exp(tile.clip(least, 0, out=tile), out=tile)
        tile *= is_kept


def polynomial(tile: Reals, gamma: float, coef0: float, degree: int) -> None:
    """Overwrite `tile` with ``(gamma * tile + coef0)**degree``."""
    with np.errstate(all="ignore"):
        tile[:] = (gamma * tile + coef0) ** degree


def sparse_by_sparse(XT: FlatMatrix, Z: FlatMatrix, start: int, tile: Reals) -> None:
    """Fill `tile` with the columns of ``X @ Z.T`` from `start` on, given the transpose of X."""
    product: sparse.csr_array = Z.matrix()[start : start + tile.shape[1]] @ XT.matrix()
    tile[:] = product.toarray().T
