"""The one rule by which an answer is accepted.

`verify`, `solve`, the builders' retries, the studies, the plots and the command line all come here.
An answer passes if every residual in its report is within the tolerance.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from svmopt.data.arrays import EPSILON, Floats, Indices, Mask, frozen
from svmopt.kkt.conditions import SUM_ERROR, Conditions, may_overflow
from svmopt.kkt.report import NO_ROWS, Report, ratio
from svmopt.kkt.roles import Roles, edited_roles, optimal_roles, roles_as_given
from svmopt.kkt.row_report import row_report_of
from svmopt.kkt.sensitivity import gap_unit_near_zero
from svmopt.problems.form import Form
from svmopt.problems.point import Point

#: The tolerance of `verify`, unless another is asked for.
DEFAULT_TOL = 1e-6
# A row with less than this share of the worst row's residual is not worth naming.
_NEGLIGIBLE = 1e-6
_MOST_NAMED = 5
# A kernel gives |w|² to about half the digits of P when C is large.
_NORM_ERROR = math.sqrt(EPSILON)
# Two gaps that differ by less than this are equal to rounding.
_SAME_GAP = 16 * EPSILON


def verdict(point: Point, tol: float) -> Report:
    """Return the report on whether a point (w, b, alpha) meets the KKT conditions within `tol`.

    It does not list the support vectors or the outliers, which a solver does not need.
    """
    return judge(point, tol)[1]


def judge(point: Point, tol: float) -> tuple[Conditions, Report]:
    """Return the KKT residuals of a point (w, b, alpha), and the report on them at `tol`.

    Relative to an optimal objective of 0 every error is large, and no solver's answer would pass.
    So where the answer shows that w = 0 attains 0, its gap is measured against the penalty of a w
    of typical norm.
    """
    form = point.form
    conditions = Conditions(point)
    report = _report(conditions, tol)
    if report or form.h[form.data_rows].min() > 0:  # a positive threshold always has a cost
        return conditions, report
    constant = exactly_constant(point, report)
    if constant is None or constant[0].objective:
        return conditions, report
    conditions = Conditions(point, gap_unit_near_zero(form, point.alpha))
    return conditions, _report(conditions, tol)


@may_overflow
def with_rows(report: Report, conditions: Conditions, *, refine: bool = True) -> Report:
    """Return a KKT report with its support vectors, outliers and worst violators filled in.

    `conditions` holds the residuals behind the report. With `refine`, a report that passes lists
    the support vectors of the exact optimum nearby. Otherwise they are those of the point as it is.
    """
    point = conditions.point
    alpha = conditions.alpha
    if report and refine:
        roles = optimal_roles(conditions)
    else:
        roles = roles_as_given(point, alpha, conditions.u)
    if not report and report.has_alpha:  # a wrong alpha can be 0 on a row that violates its margin
        is_nonzero = point.alpha[point.form.data_rows] != 0
        roles = Roles(roles.on_margin & is_nonzero, roles.outliers & is_nonzero)

    residuals = {
        "complementarity": lambda: conditions.shares,
        "dual_feasibility": conditions.repairs,
        "primal_feasibility": lambda: conditions.violations,
    }
    failed = [name for name in report.failed if name in residuals]
    return replace(
        _with_roles(report, point.form, roles),
        worst_rows={name: _worst_rows(point.form, residuals[name]()) for name in failed},
        row_report=row_report_of(point, alpha, conditions.shares, conditions.mismatch),
    )


def with_edited_rows(report: Report, point: Point, slacks: tuple[Floats, Floats] | None) -> Report:
    """Return `report` with the support vectors and the outliers at `point` filled in.

    This is for an SVM to which the user added more than affine constraints on w and b. `slacks`
    holds the solver's xi and the multipliers of ``xi >= 0``, if the additions may involve xi.
    """
    alpha = np.maximum(point.alpha, 0)
    roles = edited_roles(point, alpha, slacks)
    row_report = row_report_of(point, alpha, math.nan * alpha, math.nan, slacks)
    return replace(_with_roles(report, point.form, roles), row_report=row_report)


def support_of(point: Point, has_alpha: bool) -> Indices:
    """Return the support vectors that the KKT report on a point (w, b, alpha) lists by default.

    `has_alpha` says whether alpha came with the answer, and was not worked out from w and b.
    """
    conditions, report = judge(point, DEFAULT_TOL)
    return with_rows(replace(report, has_alpha=has_alpha), conditions).support


def edited_support_of(point: Point, slacks: tuple[Floats, Floats] | None) -> Indices:
    """Return the support vectors that `with_edited_rows` lists for the same arguments."""
    roles = edited_roles(point, np.maximum(point.alpha, 0), slacks)
    return _samples(point.form, roles.on_margin | roles.outliers)


def exactly_constant(point: Point, report: Report) -> tuple[Point, Report] | None:
    """Return a copy of `point` with w = 0 and its KKT report, or None if that copy is worse.

    The copy must pass the check, with a gap no larger than in `report`, which is that on `point`. A
    solver leaves rounding or its tolerance in a w that should be 0, and with it a margin of 1e16.
    """
    form = point.form
    uncertainty = report.gap + _NORM_ERROR * abs(point.objective)
    penalty = form.penalty.value(form.samples, point.w, point.products)
    if not uncertainty < math.inf or (report and not (point.w.any() and penalty <= uncertainty)):
        return None
    constant = _constant_near(point, report.gap)
    if constant is None:
        return None
    found = _report(Conditions(constant), report.tol)
    ours, theirs = (max(r.relative_gap, r.w_gap) for r in (found, report))
    is_no_worse = ours <= theirs + _SAME_GAP or not constant.objective
    return (constant, found) if found.residual <= report.tol and is_no_worse else None


def _constant_near(point: Point, gap: float) -> Point | None:
    """Return a copy of `point` with w = 0 and the nearest b that is optimal for w = 0.

    Returns None if that raises the objective by more than the duality gap `gap`.
    """
    form = point.form
    b = point.centred_b.copy()
    for _ in range(2):  # the second move takes out the rounding of the first
        for j, e in enumerate(form.e.T):
            b[j] += form.loss.nearest_best_shift(form.h - form.e.dot(b), e, form.q[j])
    flat = Point(form, np.zeros_like(point.w), b, point.alpha)
    if not flat.objective <= point.objective + gap + SUM_ERROR * abs(point.objective):
        return None
    if not (flat.objective or form.q.any()):  # with no loss, no row needs a multiplier
        return flat.with_alpha(np.zeros_like(point.alpha))
    return flat


@may_overflow
def _report(conditions: Conditions, tol: float) -> Report:
    """Return the relative KKT residuals as a report, with no support vectors or outliers listed."""
    unit = conditions.unit
    return Report(
        primal_objective=conditions.P,
        dual_objective=float(np.fmax(conditions.D, -math.inf)),
        gap=conditions.gap,
        relative_gap=ratio(conditions.gap, unit),
        stationarity=ratio(conditions.mismatch, unit),
        complementarity=ratio(float(conditions.shares.sum()), unit),
        primal_feasibility=float(conditions.violations.max()),
        dual_feasibility=conditions.dual_infeasibility(),
        w_gap=conditions.w_gap,
        kernel_rounding=conditions.kernel_rounding(),
        support=NO_ROWS,
        on_margin=NO_ROWS,
        outliers=NO_ROWS,
        misclassified=NO_ROWS,
        worst_rows={},
        tol=tol,
        is_stretched=conditions.is_stretched,
        least_objective=-math.inf if conditions.form.q.any() else 0.0,
    )


def _with_roles(report: Report, form: Form, roles: Roles) -> Report:
    """Return the report with its sets `support`, `on_margin` and `outliers` filled in."""
    outliers = _samples(form, roles.outliers)
    support = _samples(form, roles.on_margin | roles.outliers)
    return replace(
        report,
        support=support,
        on_margin=_samples(form, roles.on_margin),
        outliers=outliers,
    )


def _samples(form: Form, rows: Mask) -> Indices:
    """Return the indices of the samples that have a margin constraint in the mask `rows`.

    A regression has two such constraints for each sample.
    """
    found = np.flatnonzero(rows)
    return frozen(found if len(form) == len(form.samples) else np.unique(form.index[found]))


def _worst_rows(form: Form, residuals: Floats) -> Indices:
    """Return the sample indices of up to five constraints with the largest `residuals`.

    The worst comes first.
    """
    rows = np.argsort(-residuals[form.data_rows], kind="stable")[:_MOST_NAMED]
    is_worth_naming = residuals[rows] > _NEGLIGIBLE * min(residuals.max(), 1e300)
    return frozen(form.index[rows[is_worth_naming]])
