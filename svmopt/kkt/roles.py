"""Which rows are support vectors on the margin, and which are outliers.

At an optimum each row is outside its margin with alpha = 0, on it, or inside it with a positive
slack. An answer that passes the check is only near an optimum, so the roles are read from the exact
solution of the KKT equations nearest to it. Only rounding is then left to be told from zero.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svmopt.data.arrays import EPSILON, Floats, Mask, blocks, in_blocks
from svmopt.data.dask import Chunked
from svmopt.kkt.active_set import refinements, sum_rounding
from svmopt.kkt.conditions import Conditions
from svmopt.problems.point import RESOLUTION, Point

# A residual of the KKT conditions can stand for an error this many times as large.
_SAFETY = 10
# A row further than this share of a margin from its threshold is never on it. That is the root of
# the default tolerance, and so about the error of a score that barely passes.
_WIDEST = 1e-3
_NEARLY_EXACT = 1e-8  # the native solver's alpha is right to about this share
_FEW_ROWS = 200
_ALPHA_ROUNDING = 1024 * EPSILON  # of the largest multiplier


class Roles(NamedTuple):
    """Two masks that split the support vectors: those on the margin, and outliers, with slack."""

    on_margin: Mask
    outliers: Mask


def optimal_roles(conditions: Conditions) -> Roles:
    """Return which rows are on the margin and which are outliers at the exact optimum.

    `conditions` holds the KKT residuals of an answer that is optimal within the tolerance. If the
    KKT equations are too large to solve, the two masks are read from that answer as it is.
    """
    point = conditions.point
    alpha = conditions.alpha
    given = _Complementarity(point, alpha, point.shortfalls)
    if isinstance(point.form.samples.X, Chunked):
        return given.roles()
    error = _error_of_alpha(conditions)
    if given.is_exact and error <= _NEARLY_EXACT:
        roles = given.roles(least_alpha=_SAFETY * error)
        # An alpha within that error is worth a solve only if the equations are few.
        has_many = np.count_nonzero(roles.on_margin) > _FEW_ROWS
        if has_many or np.array_equal(roles.on_margin, given.roles().on_margin):
            return roles
    exact = nearest_optimum(point, alpha, conditions.gap_in_w)
    if exact is None:
        return given.roles()
    point, alpha = exact
    return _Complementarity(point, alpha, point.shortfalls, is_summed=True).roles()


@np.errstate(all="ignore")
def nearest_optimum(point: Point, alpha: Floats, gap: float) -> tuple[Point, Floats] | None:
    """Return the exact optimum, as (w, b) and alpha, or None if it is not found quickly.

    The search starts from the feasible `point` and `alpha`, whose duality gap is `gap`.
    """
    for refined, multipliers in refinements(point, alpha, gap):
        if _Complementarity(refined, multipliers, refined.shortfalls, is_summed=True).is_exact:
            return refined, multipliers
    return None


def _error_of_alpha(conditions: Conditions) -> float:
    """Return the relative distance from w to ``sum alpha y x``, if that distance is tiny.

    A larger distance gives 0 if rounding explains it, and else infinity.
    """
    point = conditions.point
    form = conditions.form
    distance = conditions.distance_from_sum()
    norm = np.sqrt(point.squared_norm)
    if norm > 0 and distance <= _NEARLY_EXACT * norm:
        return float(distance / norm)
    lengths = np.sqrt(form.by_row(form.samples.diagonal))
    if point.is_constant and distance <= _SAFETY * _ALPHA_ROUNDING * (conditions.alpha @ lengths):
        return 0.0  # the terms cancel as far as alpha's own rounding lets them
    errors = distance * lengths
    is_rounding = np.all(errors <= point.rounding + sum_rounding(form, conditions.alpha))
    return 0.0 if is_rounding else np.inf


def roles_as_given(point: Point, alpha: Floats, u: Floats) -> Roles:
    """Return masks of the support vectors on the margin and of the outliers, at this point.

    They are read from alpha and the shortfalls ``u = 1 - y f(x)``, which need not be optimal.
    """
    return _Complementarity(point, alpha, u).roles()


def edited_roles(point: Point, alpha: Floats, slacks: tuple[Floats, Floats] | None) -> Roles:
    """Return masks of the support vectors on the margin and of the outliers, in an edited SVM.

    The user's added constraints may involve the slacks. `slacks` then holds the solver's xi, and
    the multipliers beta of ``xi >= 0``. The multipliers of all constraints that push a slack up sum
    to the loss's slope less beta. Where that exceeds alpha, an added constraint is the one that
    makes the row a support vector.
    """
    form = point.form
    u = point.shortfalls
    if slacks is None:
        return roles_as_given(point, alpha, u)
    xi, beta = slacks
    slope = form.loss.slope(form.by_row(xi))
    added = form.by_row(form.by_sample(slope - alpha) - beta)
    is_pushed = added > _WIDEST**2 * _SAFETY * slope
    alpha = np.where(is_pushed, np.minimum(alpha + added, form.loss.alpha_max), alpha)
    return roles_as_given(point, alpha, np.where(is_pushed, form.by_row(xi), u))


class _Complementarity:
    """A test of complementary slackness between each alpha and its shortfall ``u = 1 - y f(x)``.

    Each is divided by the least value that can be told from 0. If `is_summed`, the point's w was
    computed as ``sum alpha y x``, as with a kernel it always is. Its margins then carry the
    rounding of that sum.
    """

    def __init__(self, point: Point, alpha: Floats, u: Floats, *, is_summed: bool = False) -> None:
        form = point.form
        self.loss = form.loss
        self.alpha = alpha
        self.u = u
        self.data_rows = form.data_rows

        self.least_u = np.broadcast_to(point.least_shortfall, len(form))
        if is_summed or form.samples.kernel is not None:
            self.least_u = self.least_u + sum_rounding(form, alpha)

        # A row adds alpha |x| to w. With a kernel or added rows, lengths can span many magnitudes.
        lengths = np.broadcast_to(1.0, len(form))
        if form.samples.kernel is not None or form.added:
            lengths = np.sqrt(form.by_row(form.samples.diagonal))

        # At a large C, the alphas on the margin are far smaller than those of the outliers. They
        # then have about the size that they would have under a hard margin.
        largest = max((alpha[at] * lengths[at]).max() for at in blocks(len(form)))
        penalty = form.penalty.value(form.samples, point.w, point.products)
        share = min(penalty / point.margin_unit / (alpha.max() or 1.0), 1.0)
        self.least_term = (RESOLUTION * share + _ALPHA_ROUNDING) * largest
        self.lengths = lengths
        self.widest = _WIDEST * point.margin_unit / point.least_shortfall
        self.residual = max(self._residual(at) for at in blocks(len(form)))

    @property
    def is_exact(self) -> bool:
        """Whether every row meets complementary slackness with an error that counts as zero."""
        return _SAFETY * self.residual <= 1

    def roles(self, least_alpha: float = 0.0) -> Roles:
        """Return masks of the support vectors on the margin and of the outliers.

        An alpha or a slack within the answer's own error is taken as 0. So is any alpha under the
        fraction `least_alpha` of a typical one.
        """
        zero = max(min(_SAFETY * self.residual, self.widest), 1.0)
        is_soft = np.isfinite(self.loss.C)

        def masks(at: slice) -> tuple[Mask, Mask]:
            """Return the masks of the rows on the margin and of the outliers, for one block."""
            alpha, room, u = self._scaled(at)
            is_support = alpha > np.maximum(-u, max(zero, least_alpha / RESOLUTION))
            is_inside = (u > max(self.widest, 1.0)) | (u > np.maximum(room, zero))
            if self.loss.is_smooth:  # alpha is positive exactly where the slack is
                is_inside = (u > zero) | (is_support & (u >= -zero))
            outliers = is_inside & (self.loss.costs[at] > 0) & is_soft
            return is_support & ~outliers & (abs(u) <= max(self.widest, 1.0)), outliers

        return Roles(*in_blocks(masks, self.data_rows.stop))

    @np.errstate(all="ignore")
    def _scaled(self, at: slice) -> tuple[Floats, Floats, Floats]:
        """Return alpha, its distance from its upper bound, and ``1 - y f(x)``, for the rows `at`.

        Each is divided by the least value that can be told from 0.
        """
        alpha = self.alpha[at]
        alpha_max = self.loss.alpha_max[at]
        least = np.fmin(self.least_term / self.lengths[at], RESOLUTION * self.loss.costs[at])
        scaled_alpha = np.fmax(alpha / least, 0.0)  # fmax turns 0 / 0 into 0
        room = np.fmax((alpha_max - alpha) / least, 0.0)
        return scaled_alpha, room, self.u[at] / self.least_u[at]

    @np.errstate(all="ignore")
    def _residual(self, at: slice) -> float:
        """Return the largest scaled violation of complementary slackness in a block of rows."""
        alpha, room, u = self._scaled(at)
        if self.loss.is_smooth:
            loss = self.loss.take(at)
            excess = u - loss.slack(self.alpha[at]) / self.least_u[at]
            misfit = np.where(excess > 0, excess, np.minimum(alpha, -excess))
            # For a large p, a slack near 0 has an alpha that rounding hides.
            error = abs(self.alpha[at] - loss.slope(np.maximum(self.u[at], 0)))
            misfit = np.fmin(misfit, error * self.lengths[at] / self.least_term)
            return float(np.where(loss.costs > 0, misfit, 0.0).max())
        return float(np.minimum(np.where(u > 0, room, alpha), abs(u)).max())
