"""The one rule by which an answer is accepted.

`verify`, `solve`, the builders' retries, the studies, the plots and the command line all come here.
An answer passes if every residual in its report is within the tolerance.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from svmopt.answers.completion import DUAL_COEF
from svmopt.answers.solution import Solution
from svmopt.data.arrays import EPSILON, Floats, Indices, Mask, frozen
from svmopt.errors import Message
from svmopt.kkt.conditions import SUM_ERROR, Conditions, may_overflow
from svmopt.kkt.confirmation import confirm
from svmopt.kkt.ledger import ledger_of
from svmopt.kkt.report import NO_ROWS, Report, ratio
from svmopt.kkt.roles import Roles, edited_roles, optimal_roles, roles_as_given
from svmopt.kkt.sensitivity import gap_unit_near_zero
from svmopt.models.model import CONSTANT
from svmopt.problems.form import Form
from svmopt.problems.point import Point

# A row with less than this share of the worst row's residual is not worth naming.
_NEGLIGIBLE = 1e-6
_MOST_NAMED = 5
# Multipliers whose sum is under this share of their size look like y alpha, whose sum is 0.
_CANCELLED = 1e-3
# A kernel gives |w|² to about half the digits of P when C is large.
_NORM_ERROR = math.sqrt(EPSILON)
# Two gaps that differ by less than this are equal to rounding.
_SAME_GAP = 16 * EPSILON


def verdict(solution: Solution, tol: float, seconds: float = math.inf) -> Report:
    """Return the report on a solution without its sets of rows, which a solver does not need.

    `seconds` limits the search for a dual point, which only an edit beyond affine constraints has.
    """
    if solution.edit.is_conic:
        return confirm(solution.edit.evidence(seconds=seconds), tol)
    return _judged(solution, solution.multipliers, tol)[1]


@may_overflow
def full_report(
    solution: Solution, tol: float, multipliers: Floats | None = None, *, refine: bool = True
) -> Report:
    """Return the verdict on a solution of the standard form, with the roles of its rows.

    `multipliers` take the place of the solution's own. Without `refine`, the roles are those in
    the answer as it is, and not those at the optimum.
    """
    given = solution.multipliers if multipliers is None else multipliers
    conditions, report = _judged(solution, given, tol)
    point, alpha = solution.point, conditions.alpha
    if report and refine:
        roles = optimal_roles(conditions)
    else:
        roles = roles_as_given(point, alpha, conditions.u)

    residuals = {
        "complementarity": lambda: conditions.shares,
        "dual_feasibility": conditions.repairs,
        "primal_feasibility": lambda: conditions.violations,
    }
    failed = [name for name in report.failed if name in residuals]
    notes: tuple[str, ...] = ()
    if report and conditions.penalty <= conditions.gap_in_w:
        finding = CONSTANT if solution.is_constant else "As far as this gap tells, w = 0."
        notes = (Message(finding, solution.svm.remedy),)
    elif abs(given.sum()) < _CANCELLED * abs(given).sum():
        notes = (f"Alpha is as much negative as positive. {DUAL_COEF}",)
    return replace(
        _with_roles(report, solution, roles),
        worst_rows={name: _worst_rows(solution.form, residuals[name]()) for name in failed},
        notes=notes,
        ledger=ledger_of(solution, alpha, conditions.shares, conditions.mismatch),
    )


def with_edited_roles(report: Report, solution: Solution) -> Report:
    """Return the report on an edit beyond affine constraints, with the roles of its rows."""
    alpha = np.maximum(solution.multipliers, 0)
    roles = edited_roles(solution.point, alpha, solution.edit.slacks)
    ledger = ledger_of(solution, alpha, math.nan * alpha, math.nan)
    return replace(_with_roles(report, solution, roles), ledger=ledger)


def exactly_constant(solution: Solution, report: Report) -> tuple[Solution, Report] | None:
    """Return the answer with w = 0 and its report, if that passes and its gap is no larger.

    A solver leaves rounding or its tolerance in a w that should be 0, and with it a margin of 1e16.
    """
    form, point = solution.form, solution.point
    uncertainty = report.gap + _NORM_ERROR * abs(solution.objective)
    penalty = form.penalty.value(form.samples, point.w, point.products)
    if not uncertainty < math.inf or (report and not (point.w.any() and penalty <= uncertainty)):
        return None
    constant = _constant_near(solution, report.gap)
    if constant is None:
        return None
    found = _report(Conditions(constant.point, constant.multipliers), report.tol)
    ours, theirs = (max(r.relative_gap, r.w_gap) for r in (found, report))
    is_no_worse = ours <= theirs + _SAME_GAP or not constant.objective
    return (constant, found) if found.residual <= report.tol and is_no_worse else None


def _constant_near(solution: Solution, gap: float) -> Solution | None:
    """Return the answer with w = 0 and the nearest best b, unless that costs more than the gap."""
    form, point = solution.form, solution.point
    b = point.centred_b.copy()
    for _ in range(2):  # the second move takes out the rounding of the first
        for j, e in enumerate(form.e.T):
            b[j] += form.loss.nearest_best_shift(form.h - form.e.dot(b), e, form.q[j])
    flat = Point(form, np.zeros_like(point.w), b)
    if not flat.objective <= point.objective + gap + SUM_ERROR * abs(point.objective):
        return None
    alpha = solution.multipliers
    if not (flat.objective or form.q.any()):  # with no loss, no row needs a multiplier
        alpha = np.zeros_like(alpha)
    return Solution.of(solution.svm, flat, alpha, solution.solver)


def _judged(solution: Solution, multipliers: Floats, tol: float) -> tuple[Conditions, Report]:
    """Return the conditions of a solution's plane with these multipliers, and the report on them.

    Beside an optimum of 0 every error is large, and no backend's answer would pass. So where the
    answer shows that w = 0 attains 0, its gap is measured against the size that w can have.
    """
    form = solution.form
    conditions = Conditions(solution.point, multipliers)
    report = _report(conditions, tol)
    if report or form.h[form.data_rows].min() > 0:  # a positive threshold always has a cost
        return conditions, report
    answer = Solution.of(solution.svm, solution.point, multipliers, None)
    constant = exactly_constant(answer, report)
    if constant is None or constant[0].objective:
        return conditions, report
    conditions = Conditions(solution.point, multipliers, gap_unit_near_zero(form, multipliers))
    return conditions, _report(conditions, tol)


@may_overflow
def _report(conditions: Conditions, tol: float) -> Report:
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
    )


def _with_roles(report: Report, solution: Solution, roles: Roles) -> Report:
    form, svm = solution.form, solution.svm
    outliers = _samples(form, roles.outliers)
    support = _samples(form, roles.on_margin | roles.outliers)
    return replace(
        report,
        support=support,
        on_margin=_samples(form, roles.on_margin),
        outliers=outliers,
        misclassified=frozen(svm.misclassified(solution.point.scores[: len(svm.samples)])),
    )


def _samples(form: Form, rows: Mask) -> Indices:
    """Return the user's row numbers for a mask over the statement's own rows."""
    found = np.flatnonzero(rows)
    return frozen(found if len(form) == len(form.samples) else np.unique(form.index[found]))


def _worst_rows(form: Form, residuals: Floats) -> Indices:
    rows = np.argsort(-residuals[form.data_rows], kind="stable")[:_MOST_NAMED]
    is_worth_naming = residuals[rows] > _NEGLIGIBLE * min(residuals.max(), 1e300)
    return frozen(form.index[rows[is_worth_naming]])
