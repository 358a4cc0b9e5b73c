"""The active-set method on one block of the kernel matrix.

The basic rows are free to move, and the others are held at their bounds. A step goes toward the
optimum of the basic rows. If a bound stops it, that row leaves the basis; if not, the worst
violator enters. The compiled twin updates one Cholesky factor as rows come and go.
"""

from __future__ import annotations

import numpy as np

from svmopt._core.aliases import Floats, Mask, Reals

# pivots.pxi gives the reason
_RIDGE = 64 * 2.0**-52
_TINY = 1e-300


def pivot_steps(
    K: Reals, beta: Floats, v: Floats, low: Floats, high: Floats, E: Mask, goal: float
) -> int:
    """Run the active-set method on the kernel block K, and return the number of steps taken.

    It stops when no KKT violation exceeds `goal`, or after four steps for each row. beta and the
    gradient v change in place, within ``low <= beta <= high``. E is a mask with a column for each
    group of rows, and ``beta @ E`` does not change. A small ridge turns a direction of zero
    curvature into a long step, which a bound stops.
    """
    E = E[:, E.any(axis=0)]
    is_basic = (low < beta) & (beta < high)
    is_basic[E.argmax(axis=0)] |= ~E[is_basic].any(axis=0)  # a basic row fixes each intercept
    ridge = _RIDGE * (K.diagonal() + K.diagonal().mean()) + _TINY
    corner = np.zeros(2 * E.shape[1:])
    for steps in range(1, 4 * len(v)):
        B = np.flatnonzero(is_basic)
        system = np.block([[K[np.ix_(B, B)] + np.diag(ridge[B]), E[B]], [E[B].T, corner]])
        x, b = np.split(np.linalg.solve(system, np.r_[v[B], corner.diagonal()]), [len(B)])
        x -= E[B] @ (x @ E[B] / E[B].sum(axis=0))  # so that rounding does not leak out of the sums
        ends = np.where(x > 0, high[B], low[B])
        rooms = np.divide(ends - beta[B], x, out=np.full_like(x, np.inf), where=x != 0)
        t = rooms.min(initial=1)
        beta[B] = np.clip(beta[B] + t * x, low[B], high[B])
        v -= t * x @ K[B]
        if t < 1:
            blocking = rooms.argmin()
            beta[B[blocking]] = ends[blocking]
            is_basic[B[blocking]] = False
            continue
        excess = v - E @ b
        violations = np.maximum(excess * (beta < high), -excess * (beta > low)) * ~is_basic
        if not violations.max() > goal:
            return steps
        is_basic[violations.argmax()] = True
    return 4 * len(v)
