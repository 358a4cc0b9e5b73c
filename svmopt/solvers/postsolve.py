"""Postsolve: from a solver's raw numbers to a feasible `Point` that loses nothing to rounding."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from svmopt.data.arrays import EPSILON, Floats
from svmopt.kkt.conditions import SUM_ERROR
from svmopt.problems.form import Form
from svmopt.problems.point import Point

# A row whose margin is within this fraction of its threshold counts as on the margin.
_ON_MARGIN = 1e-9
# A row that lacks more than this fraction of its threshold is short by more than rounding.
_FAR_SHORT = 0.5
# The least relative gain in the objective for which (w, b) is scaled up.
_LEAST_GAIN = 1e-12
# The same with a kernel, where scaling takes another pass over the data. It is also the most that
# scaling may add to the objective.
_LEAST_KERNEL_GAIN = 1e-9


def assemble(form: Form, alpha: Floats, b: Floats, w: Floats | None) -> Point:
    """Return a solver's alpha, b and w as a `Point` of the problem `form`, with alpha feasible.

    `b` holds the intercepts for the centred samples. If w is None, it is computed from alpha.

    A sample that belongs on the margin and falls short by 1e-16 costs that times C, or breaks a
    hard margin. Where this matters, (w, b) is scaled up by a factor of 1 + s, which adds only 2 s
    to the relative objective.
    """
    loss = form.loss
    feasible = form.repaired(alpha)
    # Balancing would move a bounded alpha off its bound for the sake of one rounding.
    if abs(feasible - alpha).sum() > SUM_ERROR * feasible.sum() or alpha.min() < 0:
        alpha = feasible
    alpha = np.minimum(alpha, loss.alpha_max)

    point = _scaled_point(form, alpha, b, w, 1.0)
    objective = point.objective
    near = np.flatnonzero((point.shortfalls > -_ON_MARGIN * form.h) & (alpha < loss.costs))
    h = form.h[near]
    u = point.shortfalls[near]
    if not (near.size and np.all((h > 0) & (u < _FAR_SHORT * h)) and 0 < objective < math.inf):
        return point
    if w is None and np.any((alpha == loss.costs) & (alpha > 0)):
        return point  # scaling alpha would push it past its bound

    terms = 0.0 if w is None else (abs(form.samples.X[form.index[near]]) @ abs(w)).max()
    rounding = 2 * EPSILON * (terms + abs(b).max(initial=0)) + math.ulp(point.intercept)
    worst_slacks = np.maximum(u + rounding, 0)
    deficit = float((worst_slacks / h).max())
    if form.is_hard_margin:
        gain = deficit
        least_gain = 0.0
        # The objective already counts the scaling that is due, so only the safety on top is a cost.
        allowed_rise = max(1 - point.margin_ratio, _LEAST_GAIN)
    else:
        near_loss = loss.take(near)
        gain = near_loss.value(worst_slacks).sum() / objective
        least_gain = _LEAST_GAIN
        rounding_cost = near_loss.value(np.full(len(near), rounding)).sum() / objective
        allowed_rise = min(gain / 2, rounding_cost, _LEAST_KERNEL_GAIN)
    if w is None:
        least_gain = _LEAST_KERNEL_GAIN
    if gain > least_gain and deficit < _FAR_SHORT:
        scaled = _scaled_point(form, alpha, b, w, 1 / (1 - deficit))
        # The objective leaves out added constraints, and scaling up can break one such as w <= 1.
        caps = loss.hard[form.h[loss.hard] < 0]
        keeps_caps = np.all(scaled.shortfalls[caps] <= -_ON_MARGIN * form.h[caps])
        if keeps_caps and scaled.objective <= objective * (1 + allowed_rise):
            return scaled
    return point


def _scaled_point(form: Form, alpha: Floats, b: Floats, w: Floats | None, factor: float) -> Point:
    """Return the primal-dual point (w, b, alpha) of `form`, with w and b multiplied by `factor`.

    b is the intercept for centred samples. If w is None, alpha is scaled, and w computed from it.
    """
    if w is None:
        alpha = factor * alpha
        scaled_w = form.penalty.minimiser(form.combine(alpha))
    else:
        scaled_w = factor * w
    return replace(Point.about_centre(form, scaled_w, factor * b), alpha=alpha)
