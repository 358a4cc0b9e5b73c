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
    """The linear algebra that Newton's method needs, for the linear kernel or for a kernel matrix.

    A vector has the `d` coefficients of w and then b. Row r of A is ``(x_r, border_r)``.
    """

    A: DesignMatrix
    d: int
    intercepts: Intercepts

    def covector(self, z: Floats) -> Floats:
        """Return the vector whose dot product with any v is the inner product of z and v."""

    def solve(self, rows: Indices, weights: Floats, g: Floats) -> Floats:
        """Solve the Newton equations of the active `rows` for the gradient g; return z = (dw, db).

        The equations are ``(dw, 0) + sum_r weights_r (A_r @ z) A_r = g``.
        """


@dataclass
class State:
    """The state of the augmented Lagrangian method for an SVM, which changes in place.

    For each margin constraint it holds the sign y, threshold h, loss, penalty sigma, multiplier
    alpha and shortfall ``u = h - margin``. `wb` is (w, b), and g the gradient there.
    """

    y: Floats
    h: Floats  # less e @ b at the start, so that h - u has the digits of tiny scores
    loss: Loss
    sigma: Floats
    alpha: Floats
    u: Floats
    wb: Floats  # w, then b
    g: Floats  # g_w, then g_b; between rounds, at a = alpha

    def take(self, rows: Indices) -> State:
        """Return the state restricted to these rows, which shares (w, b) and the gradient."""
        return State(
            self.y[rows],
            self.h[rows],
            self.loss.take(rows),
            self.sigma[rows],
            self.alpha[rows],
            self.u[rows],
            self.wb,
            self.g,
        )


class Active(NamedTuple):
    """The samples that enter a semismooth Newton step: those where the proximal map is not flat.

    That map gives a sample's multiplier a from its shortfall ``u = 1 - y f(x)``. `rows` holds their
    indices, `weights` their da/du, and `residuals` their u less the slack that a implies.
    """

    rows: Indices
    weights: Floats
    residuals: Floats


def minimise(
    space: Space, s: State, known: Active, negligible: float, is_last: bool, clock: Clock
) -> tuple[Active, int, float]:
    """Minimise the augmented Lagrangian over (w, b) by Newton's method, and update the state s.

    Returns the active samples (those in the Newton matrix), the number of steps, and the last
    step's largest change of a margin. `known` are the active samples of the outer iteration before,
    and `negligible` is a step size at which to stop. The accuracy is full only if `is_last`.
    """
    # A larger sigma throws most active rows onto a flat piece of the prox, although they will be
    # back. So the first step assumes that the active set has not changed.
    d = space.d
    g = s.g
    predicted = g - space.A.combine(known.rows, s.y[known.rows] * known.weights * known.residuals)
    f = _core.Subproblem(space.A.loops, s.y, s.loss.costs, s.loss.p, s.sigma, s.alpha, s.u, s.wb, g)
    if known.rows.size:
        z = space.solve(known.rows, known.weights, predicted)
        f.descend(z, space.covector(z))

    steps = 0
    size = 0.0
    g_b = g[d:]
    while steps < _MOST_STEPS:
        steps += 1
        is_newton = False
        flat = space.intercepts.flat_part(f.active, g_b)
        length = 0.0 if flat is None else math.hypot(*flat)
        if flat is not None and length > ROUNDING * f.a.sum():
            z = np.append(np.zeros(d), flat / length)  # b alone goes to the nearest kink
        elif f.active.size:
            z = space.solve(f.active, f.weights, g)
            is_newton = True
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
    """Return whether the multipliers a meet the dual's equalities ``a @ e = q`` to rounding.

    `g_b` is the residual of those equalities, which is also the gradient in b.
    """
    return math.hypot(*g_b) <= 10 * ROUNDING * a.sum()
