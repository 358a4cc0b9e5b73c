"""Cheap measures of optimality, from an iterate's alpha and its shortfalls ``u = h - t``."""

from __future__ import annotations

import numpy as np

from svmopt.data.arrays import Floats
from svmopt.problems.loss import Loss, middle
from svmopt.solvers.presolve import ROUNDING, Presolved

# Stands for an unknown gap. Unlike infinity, it is larger than a fraction of itself.
_HUGE = 1e300


def violations(loss: Loss, alpha: Floats, u: Floats) -> Floats:
    """Return each sample's KKT violation, given its alpha and its shortfall ``u = 1 - y f(x)``.

    It is negative for an alpha that is rightly at a bound. One strictly between its bounds gets
    infinity, so that it comes first into any working set.
    """
    return np.where(loss.is_free(alpha), np.inf, u * (2.0 * (alpha == 0) - 1))


def free_count(loss: Loss, alpha: Floats) -> int:
    """Return the number of free support vectors: rows with alpha strictly between its bounds."""
    return int(np.count_nonzero(loss.is_free(alpha)))


def has_free_row(loss: Loss, alpha: Floats) -> bool:
    """Return whether some alpha is between its bounds by more than rounding, which determines b."""
    free = np.flatnonzero(loss.is_free(alpha))
    free_alpha = alpha[free]
    bound = loss.alpha_max[free]
    noise = ROUNDING * np.minimum(bound, alpha.max(initial=0))
    return bool(np.any((free_alpha >= noise) & (free_alpha <= bound - noise)))


def estimated_gap(problem: Presolved, alpha: Floats, u: Floats) -> float:
    """Estimate an iterate's relative duality gap, including the cost of making it feasible.

    The iterate is given by its multipliers alpha and its shortfalls ``u = 1 - y f(x)``.
    """
    loss = problem.loss
    xi = np.maximum(u, 0)
    value = loss.value(xi).sum()
    imbalance = abs(alpha @ problem.e - problem.q).sum()
    gap = value + loss.conjugate(alpha).sum() - alpha @ u + alpha[loss.hard] @ xi[loss.hard]
    objective = abs(alpha @ (problem.h - u)) / 2 + value
    # Scaling (w, b) by 1 + s, until the hard rows hold, adds 2 s to the relative gap.
    worst_slack = xi[loss.hard].max(initial=0)
    return float(np.fmin((gap + 2 * imbalance) / objective + 2 * worst_slack, _HUGE))


def snapped(loss: Loss, e: Floats, q: Floats, alpha: Floats, u: Floats) -> tuple[Floats, Floats]:
    """Round alphas that are within rounding error of a bound onto it, and centre the intercepts.

    The dual's equalities are ``alpha @ e = q``, and u holds the shortfalls ``1 - y f(x)``. Returns
    the new alpha, and the shift to add to the intercepts. An intercept with no free support vector
    is optimal on an interval, and the shift leads to its middle. If an interval is unbounded, all
    intercepts go to the end where ``q @ b`` is largest, which gives the least margin.
    """
    shift = np.zeros(len(q))
    ends = np.zeros((len(q), 2))
    if loss.is_smooth:
        return alpha, shift
    free = np.flatnonzero(loss.is_free(alpha))
    alpha = alpha.copy()
    free_alpha = alpha[free]
    bound = loss.alpha_max[free]
    noise = ROUNDING * np.minimum(bound, alpha.max())
    alpha[free] = np.where(free_alpha > bound - noise, bound, free_alpha)
    is_tiny = free_alpha < noise
    is_inside = (free_alpha >= noise) & (free_alpha <= bound - noise)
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
