"""Constraints without slack: the unit of each violation, and the check of infeasibility."""

from __future__ import annotations

import math

import numpy as np

from svmopt.data.arrays import EPSILON, Floats, Matrix, column_range, dense, take_rows
from svmopt.problems.point import Point

# What a weighted sum of rows loses to rounding, and the far larger share of its terms that the
# sum of their thresholds must keep, so that an equality given twice is no conflict.
_ROUNDING = 128 * EPSILON
_CLEAR = 1e-10


def row_units(point: Point, largest_w: float) -> Floats:
    """Return the divisor that makes each constraint's violation at `point` relative, shape (m,).

    For a sample's margin constraint it is the typical size of a margin, which is 1 for a C-SVM. For
    an added constraint ``G @ w + g @ b >= h`` it is ``|G| @ |w| + |g| @ |b| + |h|``, or the same
    sum after centring the samples if that is less. So that the divisor does not vanish with w, each
    ``|w_j|`` is raised to the value that would change a score by one margin, but not beyond
    `largest_w`, an upper bound on the norm of the optimal w.
    """
    form = point.form
    units = np.broadcast_to(point.scale, form.data_rows.stop)
    if form.added is None:
        return units
    G, g, h = form.added
    points = np.unique(form.index[form.loss.take(form.data_rows).weighted_rows])
    low, high = column_range(take_rows(form.samples.X, points))
    with np.errstate(divide="ignore"):
        by_margin = np.minimum(point.scale / ((high - low) / 2), largest_w or math.inf)
    w = np.maximum(abs(point.w), np.where(by_margin < math.inf, by_margin, 0))
    sizes = abs(G) @ w + abs(g) @ np.maximum(abs(point.b), point.scale) + abs(h)

    # Far from the origin, w @ x and b are both large and cancel in every score.
    middle = (low + high) / 2
    rows = np.flatnonzero(g.any(axis=1))
    centred_G = dense(G[rows]) - np.outer(g[rows].sum(axis=1), middle + form.samples.centre)
    centred_b = np.maximum(abs(point.centred_b + point.w @ middle), point.scale)
    centred_sizes = abs(centred_G) @ w + abs(g[rows]) @ centred_b + abs(h[rows])
    sizes[rows] = np.minimum(sizes[rows], centred_sizes)
    return np.r_[units, np.where(sizes > 0, sizes, 1)]


def is_contradiction(M: Matrix, weights: Floats) -> bool:
    """Return whether `weights` are a Farkas certificate that some constraints are infeasible.

    Each column ``(z, e, h)`` of M is a constraint ``z @ w + e @ b >= h``. Their weighted sum must
    read ``0 >= h`` with h > 0.
    """
    v = np.where(weights > _ROUNDING * weights.max(), weights, 0)
    sums = M @ v
    terms = abs(M) @ v
    return bool(np.all(abs(sums[:-1]) <= _ROUNDING * terms[:-1]) and sums[-1] > _CLEAR * terms[-1])
