"""One round of the augmented Lagrangian method: semismooth Newton steps with line searches."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from svmopt import _core
from svmopt.data.arrays import Floats, Indices
from svmopt.data.rows import DesignMatrix
from svmopt.problems.loss import Loss
from svmopt.solvers.clock import Clock
from svmopt.solvers.newton.intercepts import Intercepts
from svmopt.solvers.presolve import ROUNDING

_MOST_STEPS = 100  # a round takes a few; one that takes more is left to the next
# A round ends when a step gains this share of what alpha has moved: the next round will change the
# function by more than that.
_INEXACTNESS = 0.05


class Space(Protocol):
    """Where w lives: among the features, or among the rows of a kernel matrix.

    A vector has the `d` coefficients of w and then b. Row r of A is ``(x_r, border_r)``.
    """

    A: DesignMatrix
    d: int
    intercepts: Intercepts

    def covector(self, z: Floats) -> Floats:
        """Return the vector whose dot product with any v is the inner product of z and v."""

    def solve(self, rows: Indices, weights: Floats, g: Floats) -> Floats:
        """Return z = (dw, db) with ``(dw, 0) + sum weights_r (A_r @ z) A_r = g`` over `rows`."""


@dataclass
class State:
    """Some rows of the problem, their penalties, and an iterate that changes in place."""

    y: Floats
    h: Floats  # less e @ b at the start, so that h - u has the digits of tiny scores
    loss: Loss
    sigma: Floats
    alpha: Floats
    u: Floats
    plane: Floats  # w, then b
    g: Floats  # g_w, then g_b; between rounds, at a = alpha

    def take(self, rows: Indices) -> State:
        """Return the state of these rows alone, which shares the plane and the gradient."""
        parts = self.sigma[rows], self.alpha[rows], self.u[rows]
        return State(self.y[rows], self.h[rows], self.loss.take(rows), *parts, self.plane, self.g)


class Active(NamedTuple):
    """The rows where the prox is not flat, their weights da/du, and residuals ``u - xi(a)``."""

    rows: Indices
    weights: Floats
    residuals: Floats


def minimise(
    space: Space, s: State, known: Active, negligible: float, is_last: bool, clock: Clock
) -> tuple[Active, int, float]:
    """Minimise, and update alpha. Return the active rows, the steps, and the last one's size in u.

    `known` are the active rows of the round before, and `negligible` a step not worth following
    with another. Only the last round is solved to the end.
    """
    # A larger sigma throws most active rows onto a flat piece of the prox, although they will be
    # back. So the first step assumes that the active set has not changed.
    d, g = space.d, s.g
    predicted = g - space.A.combine(known.rows, s.y[known.rows] * known.weights * known.residuals)
    f = _core.Subproblem(
        space.A.loops, s.y, s.loss.costs, s.loss.p, s.sigma, s.alpha, s.u, s.plane, g
    )
    if known.rows.size:
        z = space.solve(known.rows, known.weights, predicted)
        f.descend(z, space.covector(z))

    steps, size, g_b = 0, 0.0, g[d:]
    while steps < _MOST_STEPS:
        steps, is_newton = steps + 1, False
        flat = space.intercepts.flat_part(f.active, g_b)
        if flat is not None and (length := math.hypot(*flat)) > ROUNDING * f.a.sum():
            z = np.append(np.zeros(d), flat / length)  # b alone goes to the nearest kink
        elif f.active.size:
            z, is_newton = space.solve(f.active, f.weights, g), True
        else:
            z = np.append(g[:d], 0 * g_b)
        decrement, size = f.descend(z, space.covector(z))
        if is_last:
            is_done = size == 0 or is_balanced(g_b, f.a)
        else:
            is_done = size <= negligible or (is_newton and decrement <= _INEXACTNESS * f.distance())
        if is_done or clock.expired:
            break
    clock.steps += steps
    residuals = (f.a[f.active] - s.alpha[f.active]) / s.sigma[f.active]
    s.alpha[:] = f.a
    return Active(f.active.copy(), f.weights.copy(), residuals), steps, size


def is_balanced(g_b: Floats, a: Floats) -> bool:
    """Whether ``a @ e = q`` to rounding, which is the sign that a round was solved to the end."""
    return math.hypot(*g_b) <= 10 * ROUNDING * a.sum()
