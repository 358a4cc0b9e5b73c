"""How large w can be, and so what a gap says about it.

If ``C |x|²`` is tiny, P is nearly all constant loss, and a gap that is small beside P leaves w
open: -w passes. Since ``w = sum alpha y (x - mean)``, the size that w can have is

    U = sum alpha |x - mean|,

and a gap under ``tol U²`` puts w within ``sqrt(2 tol) U`` of the optimum. On ordinary problems
U² > P, and the relative gap says more.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from svmopt.data.arrays import EPSILON, Floats, blocks, squared_norms
from svmopt.data.kernels import RBF
from svmopt.kkt.boundary import score_rounding
from svmopt.kkt.report import ratio
from svmopt.problems.form import Form
from svmopt.problems.point import Point

# A regression's row is far from its tube beyond this many times the usual range of the targets.
_FAR = 4
# Support vectors this close together, relative to the spread of the data, are one point.
_ONE_POINT = 1e-6
# At the default tolerance these let w(alpha) be 1e-9 of its terms, which a backend reaches; or
# 1e-7, since a kernel holds squared lengths, and so knows a length to half the digits.
_VANISHED = 1e-12
_VANISHED_IN_A_KERNEL = 1e-8


class NormBound(NamedTuple):
    """The upper bound ``U = sum alpha |x - mean|`` on the norm of w.

    `norm` is U, and `squared` is U² in the objective's units. `margins` holds how far a change of w
    by U can move each constraint's margin.
    """

    norm: float  # U
    squared: float  # U², in the objective's units
    margins: Floats  # how far a change of w by U can move each row's margin


def small_norm_bound(point: Point, alpha: Floats, unit: float) -> NormBound | None:
    """Return the bound ``U = sum alpha |x - mean|`` on |w| if U² < `unit`, and else None.

    `unit` is the magnitude of the objective. A smaller U² means that the objective is nearly all
    loss that w cannot change, as at a tiny C.
    """
    form = point.form
    alpha_sum = float(alpha.sum())
    l2 = form.penalty.l2
    if not (0 < alpha_sum < math.inf and unit < math.inf and l2):
        return None  # without curvature, no gap says anything of w
    # An intercept absorbs any common shift of the points, so they are measured from their mean.
    shares = form.e.dot(np.ones(len(form.q)))
    shares *= form.y
    products = form.by_row(point.products)
    parts = [(alpha[at], shares[at], products[at]) for at in blocks(len(form))]
    total = sum(float((a * s) @ s) for a, s, _ in parts) or 1.0

    # The spread of the scores bounds U from below, which settles most problems with no new pass.
    middle = sum(float((a * s / total) @ t) for a, s, t in parts)
    spread = sum(float(a @ abs(t - s * middle)) for a, s, t in parts)
    if spread * spread >= l2 * unit * point.squared_norm > 0:
        return None
    if _bound_by_pairs(form, alpha, shares) ** 2 >= l2 * unit:
        return None

    distances = _distances(form, shares, alpha * shares / total)
    if not distances[form.loss.weighted_rows].any():
        return None  # all points are one, and no score depends on w
    typical = float(np.median(distances[(distances > 0) & (form.loss.weights > 0)]))
    mean = float(alpha @ distances) / alpha_sum
    mean = mean if mean > _ONE_POINT * typical else typical
    norm = alpha_sum * mean / l2
    squared = l2 * norm * norm
    return NormBound(norm, squared, norm * (distances + mean)) if squared < unit else None


def without_far_loss(point: Point) -> tuple[float, float] | None:
    """Return a regression's objective with its slacks capped, and the cap.

    Under the hinge loss, a far target has the same multiplier as one that is just outside the tube,
    so moving it nearer leaves the optimum as it is. Returns None unless the cap at least halves the
    objective.
    """
    form = point.form
    furthest = _FAR * form.scale
    if form.loss.is_smooth or not np.ptp(form.h[form.data_rows]) > furthest:
        return None
    loss = form.loss.value(np.minimum(point.slacks(point.shortfalls), furthest)).sum()
    penalty = form.penalty.value(form.samples, point.w, point.products)
    objective = penalty + abs(float(form.q @ point.b + loss))
    return (objective, furthest) if 0 < objective < abs(point.objective) / 2 else None


def gap_unit_at_zero(form: Form, alpha: Floats) -> float:
    """Return the denominator of the relative gap for a point with w = 0 and objective 0.

    The gap is then ``|sum alpha y x|² / 2``. The denominator is a tiny fraction of ``(sum alpha
    |x|)²``, so the terms of the sum must cancel almost to rounding.
    """
    share = _VANISHED if form.samples.kernel is None else _VANISHED_IN_A_KERNEL
    return share * _uncancelled(form, alpha) ** 2


def gap_unit_near_zero(form: Form, alpha: Floats) -> float:
    """Return the denominator of the relative gap if the optimum is known to be 0, at w = 0.

    It is ``l2 |w|²`` for the larger of two norms: that of ``sum alpha y x`` if no terms cancelled,
    and that which moves a score by a typical amount.
    """
    longest = float(form.samples.diagonal.max())
    l2 = form.penalty.l2
    by_score = l2 * form.scale**2 / longest if longest else 0.0
    return max(by_score, _uncancelled(form, alpha) ** 2 / l2) if l2 else 0.0


def _uncancelled(form: Form, alpha: Floats) -> np.float64:
    """Return ``sum |alpha| |x|``, the norm of ``sum alpha y x`` if no terms cancelled."""
    return abs(alpha) @ np.sqrt(form.by_row(form.samples.diagonal))


def shortfalls_at_best_b(point: Point) -> Floats:
    """Return each shortfall ``1 - y f(x)``, with b moved towards its optimum within its rounding.

    Where the scores spread by less than the last digit of b, no float can place the margin among
    them, and that is no fault of w.
    """
    form = point.form
    rest = form.h - form.e.dot(point.centred_b)
    products = form.y * form.by_row(point.products)
    roundings = 2 * EPSILON * np.maximum(abs(point.b), abs(point.centred_b))
    if form.q.sum():  # one class, whose rho is lowered on purpose by the rounding of a score
        roundings += 2 * score_rounding(point)
    # The products may be lost beside that digit, so a second move follows once it is gone.
    for _ in range(2):
        for e, q, most in zip(form.e.T, form.q, roundings, strict=True):
            rest -= e * np.clip(form.loss.nearest_best_shift(rest - products, e, q), -most, most)
    return rest - products


def gap_in_w(bound: NormBound, mismatch: float, shares: Floats, u: Floats) -> float:
    """Return the duality gap divided by U², where U is the `bound` on the norm of w.

    `mismatch` is the gap's stationarity term, and `shares` are its complementarity terms. Each of
    those is an error of alpha times the row's shortfall ``u = 1 - y f(x)``. That error moves w no
    more if u is large, so u is capped at what a change of w by U can do to a margin.
    """
    within = np.divide(bound.margins, abs(u), out=np.ones_like(u), where=abs(u) > bound.margins)
    return ratio(mismatch + float(shares @ within), bound.squared)


def _bound_by_pairs(form: Form, alpha: Floats, shares: Floats) -> float:
    """Return a lower bound on ``sum alpha |x - mean|`` that takes no pass over an RBF kernel.

    The support vectors are paired off. By the triangle inequality, a pair adds at least its smaller
    alpha times ``|x - z|``. The bound is 0 for other kernels, and unless all `shares` are 1.
    """
    kernel = form.samples.kernel
    if not (isinstance(kernel, RBF) and np.all(shares == 1)):
        return 0.0
    support = np.flatnonzero(alpha > 0)
    pairs = len(support) // 2
    first = support[:pairs]
    second = support[pairs : 2 * pairs]
    X = form.samples.X
    exponents = kernel.gamma * squared_norms(X[form.index[first]] - X[form.index[second]])
    distances = np.sqrt(-2 * np.expm1(-exponents))
    return float(np.minimum(alpha[first], alpha[second]) @ distances)


def _distances(form: Form, shares: Floats, weights: Floats) -> Floats:
    """Return ``|x_r - shares_r mean|`` in feature space, for the sample x_r of each constraint.

    The mean is ``sum weights_r x_r``. `shares` is 1 where an intercept absorbs a shift of the
    samples, and 0 where there is no intercept.
    """
    samples = form.samples
    mean = form.combine(weights * form.y)
    products = samples.times(mean)
    squares = form.by_row(samples.diagonal)
    offsets = shares * (shares * samples.squared_norm(mean, products) - 2 * form.by_row(products))
    # What is left of equal points is the rounding of this difference.
    return np.sqrt(np.where(squares + offsets > 16 * EPSILON * squares, squares + offsets, 0))
