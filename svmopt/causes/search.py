"""The search for the simplest mistakes whose undoing makes an answer pass the KKT check."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from functools import cache, partial
from itertools import chain
from typing import TypeAlias

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.causes import formulations, numbers
from svmopt.causes.answer import given_in
from svmopt.causes.hypothesis import Hypothesis, Mistake
from svmopt.causes.problem import Budget, Problem
from svmopt.data.dask import Chunked
from svmopt.kkt.report import Report
from svmopt.kkt.verdict import DEFAULT_TOL

#: Mistakes that exclude each other, each with a rank: 1 for a slip in the numbers, 2 for a usual
#: mistake, and 3 for a rare one or one that takes many solves to undo.
Stage: TypeAlias = dict[Mistake, int]

SIGNS: Stage = {numbers.flipped_signs: 1, numbers.signed_alpha: 1}
DATA: Stage = {
    formulations.standardised: 2,
    formulations.otherwise_scaled: 3,
    formulations.unweighted: 2,
    formulations.other_kernel: 3,
}
EXPONENT: Stage = {formulations.other_usual_p: 2, formulations.other_rare_p: 3}
INTERCEPT: Stage = {formulations.no_intercept: 2, formulations.penalised_intercept: 2}
COST: Stage = {
    formulations.missing_half: 2,
    formulations.other_usual_C: 2,
    formulations.any_other_C: 3,
}
# A hypothesis undoes at most one mistake of each stage, in this order. A C, a factor or a b is
# fitted to the problem that the earlier stages leave.
_STAGES: list[Stage] = [
    SIGNS,
    DATA,
    EXPONENT,
    INTERCEPT,
    COST,
    {numbers.wrong_factor: 2},
    {numbers.clearly_wrong_b: 1},
]
# Fitting p takes dozens of solves, so it comes last, with what the others leave of the budget.
_LAST_STAGES: list[Stage] = [SIGNS, {formulations.any_other_p: 3}, {numbers.clearly_wrong_b: 1}]
_MOST_RANK = 4  # of the mistakes in one hypothesis together: two usual ones

# An answer is near the optimum, as if its solver had stopped early, up to this relative gap.
_NEAR = 1e-2
# The bound on its other residuals, which fall more slowly than the gap. It is also that on the gap
# of a dual feasible alpha, which is itself the sign of a solver such as SMO.
_ROUGHLY = 5e-2
# One of many hypotheses may come that near by chance, unless it rests on many numbers. One that
# rests on few must come ten times nearer, and one that rests on fewer must pass.
_MANY_NUMBERS = 10
_FEW_NUMBERS = 3
_LEAST_GAIN = 30  # the factor by which a hypothesis must be nearer than a simpler one


def with_cause(report: Report, primal: Solution, dual: Solution) -> Report:
    """Return a report that, if it failed, looks for its cause when that is first read.

    It is the report on the (w, b) of `primal` and the alpha of `dual`, which may be the same.
    """
    if report:
        return report
    return replace(report, diagnosis=cache(partial(_cause_of, report, primal, dual)))


@np.errstate(all="ignore")  # a wrong hypothesis may overflow, and then fails its check
def _cause_of(report: Report, primal: Solution, dual: Solution) -> str | None:
    """Return one sentence that names the mistake behind a failed report, or None."""
    if report.kernel_rounding > report.tol:  # no answer passes, so no mistake can be tested
        return None
    start = _as_given(primal, dual if report.has_alpha else None)
    if start is None:
        return None

    tol = report.tol
    is_feasible = report.has_alpha and report.dual_feasibility <= tol
    is_near = report.residual <= _ROUGHLY and (is_feasible or report.relative_gap <= _NEAR)
    near = [(start, report.residual)] if is_near else []
    tested = chain(_tested(start, _STAGES), _tested(start, _LAST_STAGES, least_rank=3))
    if primal.is_constant and not report.has_alpha:  # w = 0 is the optimum of too many problems
        tested = chain()
    for claim, residual in tested:
        if is_near and claim.fitted and claim.evidence < 2:  # it would suit any answer this near
            continue
        # At a loose tolerance several hypotheses would pass, so the search asks for more.
        if residual <= min(tol, DEFAULT_TOL):
            return claim.sentence()
        if residual <= max(tol, DEFAULT_TOL) or _is_near(claim, residual):
            near.append((claim, residual))
    if is_near:
        return _nearly_right(near, tol)
    return (
        explanation(start, [{numbers.wrong_b: 1}], tol)  # a large C magnifies the least error in b
        or _nearly_right(near, tol)
        or explanation(start, [{numbers.wrong_w_or_alpha: 1}], tol)  # says which, but not why
    )


def _as_given(primal: Solution, dual: Solution | None) -> Hypothesis | None:
    """Return the claim that an answer is optimal as it is, or None if it cannot be searched from.

    The answer has the (w, b) of `primal`, and the alpha of `dual` if there is one.
    """
    svm = primal.svm
    # Another problem would lack the edit, and Dask data may be gone by the time a report is read.
    if primal.is_edited or isinstance(svm.X, Chunked):
        return None
    budget = Budget(svm)
    if budget.is_spent:
        return None
    if dual is None:
        return Hypothesis(Problem(svm, budget, primal.multipliers), given_in(primal, None))
    answer = given_in(primal, dual.alpha)
    if svm.kernel is not None and "w" in answer:  # with a kernel, an answer has no w of its own
        return None
    return Hypothesis(Problem(svm, budget), answer)


def explanation(start: Hypothesis, stages: Sequence[Stage], tol: float) -> str | None:
    """Return the sentence on the simplest mistakes of `stages` that explain a failure at `tol`.

    Mistakes of rank 0, and rounding, are named only together with another.
    """
    tested = _tested(start, stages, least_rank=1)
    passing = (claim for claim, residual in tested if residual <= tol)
    return next((claim.sentence() for claim in passing), None)


def _tested(
    start: Hypothesis, stages: Sequence[Stage], least_rank: int = 0
) -> Iterator[tuple[Hypothesis, float]]:
    """Yield `start` with mistakes undone, the simplest first, each with its residual in the check.

    Their ranks sum to at least `least_rank`. Each is followed by the same with its rounding undone,
    where that applies. `start` itself is left out. The search ends once its budget is spent.
    """
    budget = start.problem.budget
    for rank in range(least_rank, _MOST_RANK + 1):
        for claim in _undone(start, stages, rank):
            if budget.is_spent:
                return
            if claim is not start:
                yield claim, claim.residual()
            for exact in numbers.unrounded(claim):
                yield exact, exact.residual()


def _undone(claim: Hypothesis, stages: Sequence[Stage], rank: int) -> Iterator[Hypothesis]:
    """Yield `claim` with at most one mistake of each stage undone, whose ranks sum to `rank`."""
    if not stages:
        if rank == 0:
            yield claim
        return
    yield from _undone(claim, stages[1:], rank)
    for undo, own_rank in stages[0].items():
        if own_rank <= rank:
            for other in undo(claim):
                yield from _undone(other, stages[1:], rank - own_rank)


def _is_near(claim: Hypothesis, residual: float) -> bool:
    """Return whether a hypothesis with this residual is nearer to passing than chance explains."""
    if claim.evidence >= _MANY_NUMBERS:
        return residual <= _NEAR
    return claim.evidence >= _FEW_NUMBERS and residual <= _NEAR / 10


def _nearly_right(near: list[tuple[Hypothesis, float]], tol: float) -> str | None:
    """Return the sentence on the simplest hypothesis that no other is far better than, if any.

    `near` holds the hypotheses that pass at `tol` or nearly do, with their residuals, the simplest
    first.
    """
    if not near:
        return None
    best = min(residual for _, residual in near)
    claim, residual = next(pair for pair in near if pair[1] <= _LEAST_GAIN * best)
    return claim.sentence(passes_at=_rounded_up(residual) if residual > tol else None)


def _rounded_up(residual: float) -> float:
    """Return the least number of one significant digit that is above a residual."""
    above = math.nextafter(residual, math.inf)
    return float(Context(prec=1, rounding=ROUND_CEILING).create_decimal(above))
