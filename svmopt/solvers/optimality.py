"""What the native methods read off an iterate: its alpha, and its shortfalls ``u = h - t``."""

from __future__ import annotations

import numpy as np

from svmopt.data.arrays import Floats
from svmopt.problems.loss import Loss
from svmopt.solvers.presolve import ROUNDING, Presolved

_HUGE = 1e300  # for a gap that is not known; unlike infinity, it compares with its multiples


def violations(loss: Loss, alpha: Floats, u: Floats) -> Floats:
    """Return the KKT violation of each row at a bound, which is negative if it belongs there.

    A free row gets infinity, so that it comes first into any working set.
    """
    return np.where(loss.is_free(alpha), np.inf, u * (2.0 * (alpha == 0) - 1))


def free_count(loss: Loss, alpha: Floats) -> int:
    """Return the number of rows strictly inside their bounds: the order of an exact finish."""
    return int(np.count_nonzero(loss.is_free(alpha)))


def has_free_row(loss: Loss, alpha: Floats) -> bool:
    """Return whether some alpha is inside its bounds by more than rounding, which fixes b."""
    free = np.flatnonzero(loss.is_free(alpha))
    inner, top = alpha[free], loss.alpha_max[free]
    noise = ROUNDING * np.minimum(top, alpha.max(initial=0))
    return bool(np.any((inner >= noise) & (inner <= top - noise)))


def estimated_gap(problem: Presolved, alpha: Floats, u: Floats) -> float:
    """Estimate the relative gap, counting what it would cost to make the iterate feasible."""
    loss, xi = problem.loss, np.maximum(u, 0)
    value, imbalance = loss.value(xi).sum(), abs(alpha @ problem.e - problem.q).sum()
    gap = value + loss.conjugate(alpha).sum() - alpha @ u + alpha[loss.hard] @ xi[loss.hard]
    objective = abs(alpha @ (problem.h - u)) / 2 + value
    # Stretching (w, b) by a share s, until the hard rows hold, costs 2 s.
    stretch = xi[loss.hard].max(initial=0)
    return float(np.fmin((gap + 2 * imbalance) / objective + 2 * stretch, _HUGE))


def snapped(loss: Loss, e: Floats, q: Floats, alpha: Floats, u: Floats) -> tuple[Floats, Floats]:
    """Return alpha with mere rounding moved onto its bounds, and a shift of the intercepts.

    An intercept with no free row is optimal on an interval, and the shift leads to its middle.
    If an interval has no middle, all go to the end where ``q @ b`` is largest: the least margin.
    """
    shift, ends = np.zeros(len(q)), np.zeros((len(q), 2))
    if loss.is_smooth:
        return alpha, shift
    free = np.flatnonzero(loss.is_free(alpha))
    alpha, inner, top = alpha.copy(), alpha[free], loss.alpha_max[free]
    noise = ROUNDING * np.minimum(top, alpha.max())
    alpha[free] = np.where(inner > top - noise, top, inner)
    is_tiny, is_inside = inner < noise, (inner >= noise) & (inner <= top - noise)
    for j, column in enumerate(e.T):
        # A row far out in feature space needs only a tiny alpha. So that is a sign of rounding
        # only where no other row is free.
        if column[free[is_inside]].any():
            continue
        alpha[free[is_tiny & (column[free] != 0)]] = 0
        rows = np.flatnonzero((column != 0) & (loss.alpha_max > 0))
        kinks = (u - e.dot(shift))[rows] / column[rows]
        is_below = (alpha[rows] == 0) == (column[rows] > 0)
        ends[j] = kinks[is_below].max(initial=-np.inf), kinks[~is_below].min(initial=np.inf)
        shift[j] = middle(*ends[j])
    if np.isinf(ends).any() and q.all():
        shift = np.array([middle(end) for end in np.where(q > 0, ends[:, 1], ends[:, 0])])
    return alpha, shift


def middle(*ends: float) -> float:
    """Return the middle of an interval: its finite end if it has one only, and 0 if it has none."""
    finite = [end for end in ends if abs(end) < np.inf]
    return sum(finite) / max(len(finite), 1)
