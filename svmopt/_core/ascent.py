"""One pass of dual coordinate ascent. See `solvers.coordinate_ascent`."""

from __future__ import annotations

import numpy as np

from svmopt._core.aliases import Floats, Indices
from svmopt._core.loss import prox
from svmopt._core.rows import RowProducts


def ascent_pass(
    rows: RowProducts,
    order: Indices,
    y: Floats,
    h: Floats,
    c: Floats,
    p: float,
    sigma: Floats,
    rho: float,
    alpha: Floats,
    wb: Floats,
    imbalance: Floats,
) -> Floats:
    """Run one pass of dual coordinate ascent for a linear SVM, over the samples in `order`.

    `rows` is the design matrix, h holds the margin thresholds, and the loss is ``c xi**p``. Returns
    the change of each visited alpha, in absolute value and divided by its step size sigma. alpha,
    the stacked vector ``wb = (w, b)`` and `imbalance`, the residual of the dual's equalities,
    change in place. b moves by rho times the imbalance at the start, and then by rho times each
    change of it.
    """
    d = rows.d
    z = np.empty(len(wb))
    moves = np.empty(len(order))
    wb[d:] += rho * imbalance
    for r, i in enumerate(order[:, None]):
        rows.combine(i, y[i], z)
        new, _ = prox(alpha[i] + sigma[i] * (h[i] - z @ wb), sigma[i], c[i], p)
        step = (new - alpha[i]).item()
        alpha[i] = new
        wb += step * np.r_[z[:d], rho * z[d:]]
        imbalance += step * z[d:]
        moves[r] = abs(step) / sigma[i].item()
    return moves
