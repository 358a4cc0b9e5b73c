"""The cones of a conic form, and approximate projections onto each in closed form.

Every function takes one point a row, and returns a point of the cone that is near it.
"""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from svmopt.data.arrays import Floats, Indices


class Block(NamedTuple):
    """A group of cones of one kind and dimension in a conic program's ``b - A x in K``.

    `rows` holds each cone's row indices in A, and `weights` the exponents of power cones.
    """

    kind: Literal["zero", "nonnegative", "second-order", "semidefinite", "exponential", "power"]
    rows: Indices  # shape (cones, size)
    weights: Floats = np.zeros(0)  # of power cones, shape (cones, size - 1)

    def into_primal(self, s: Floats) -> Floats:
        """Return s, which has one row for each cone, with each row moved into its cone."""
        match self.kind:
            case "zero":
                return np.zeros_like(s)
            case "exponential":
                return into_exponential(s)
            case "power":
                return into_power(s, self.weights)
            case _:  # the others are their own duals
                return self.into_dual(s)

    def into_dual(self, z: Floats) -> Floats:
        """Return these cones' multipliers, moved into the dual cones."""
        match self.kind:
            case "zero":
                return z
            case "nonnegative":
                return np.maximum(z, 0)
            case "second-order":
                return np.c_[np.maximum(z[:, 0], np.linalg.norm(z[:, 1:], axis=1)), z[:, 1:]]
            case "semidefinite":
                return _into_semidefinite(z)
            case "exponential":  # (r, s, t) is in the dual cone if (r - s, -r, t) is in the cone
                r, s, t = z.T
                x, y, t = into_exponential(np.c_[r - s, -r, t]).T
                return np.c_[-y, -y - x, t]
            case "power":  # and here, if it is in the cone once divided by the weights
                units = np.c_[self.weights, np.ones(len(z))]
                return units * into_power(z / units, self.weights)


@np.errstate(all="ignore")
def into_exponential(points: Floats) -> Floats:
    """Move each row (x, y, z) into the exponential cone ``y exp(x / y) <= z``.

    The move is the shortest of three: z up, x down, or to y = 0.
    """
    x, y, z = points.T
    inside = np.where(y > 0, y, np.nan)
    raised = np.c_[x, y, np.maximum(z, inside * np.exp(x / y))]
    lowered = np.c_[np.minimum(x, inside * np.log(z / y)), y, z]
    moves = np.array([np.c_[np.minimum(x, 0), 0 * y, np.maximum(z, 0)], raised, lowered])
    lengths = np.fmin(abs(moves - points).sum(axis=2), math.inf)
    return moves[lengths.argmin(axis=0), np.arange(len(points))]


def into_power(points: Floats, weights: Floats) -> Floats:
    """Move each row (x, z) into the power cone ``prod(x**weights) >= |z|``, by shrinking z."""
    x = np.maximum(points[:, :-1], 0)
    mean = np.prod(x**weights, axis=1)
    return np.c_[x, np.clip(points[:, -1], -mean, mean)]


def triangle(size: int) -> tuple[Indices, Floats]:
    """Return the index and the scale factor of each entry of a symmetric matrix, once packed.

    The packed vector has `size` entries. It holds the upper triangle by columns, with the entries
    off the diagonal times sqrt(2).
    """
    order = math.isqrt(2 * size)
    i, j = np.sort(np.indices((order, order)), axis=0)
    return j * (j + 1) // 2 + i, np.where(i == j, 1, math.sqrt(2))


def _into_semidefinite(points: Floats) -> Floats:
    """Project each row, a packed symmetric matrix, onto the positive semidefinite cone."""
    places, factors = triangle(points.shape[1])
    values, vectors = np.linalg.eigh(points[:, places] / factors)
    clipped = (vectors * np.maximum(values, 0)[:, None]) @ vectors.swapaxes(1, 2)
    moved = np.empty_like(points)
    moved[:, places] = clipped * factors
    return moved
