"""The proof, step by step."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.data.arrays import Floats, Indices, Mask, frozen
from svmopt.kkt.proofs.balls import Ball
from svmopt.kkt.proofs.bounds import duality_bounds
from svmopt.kkt.proofs.dual_point import Multipliers, feasible
from svmopt.kkt.proofs.intercept import optimal_intercepts
from svmopt.kkt.proofs.multipliers import narrowed
from svmopt.kkt.proofs.problem import Problem
from svmopt.kkt.proofs.rounding import above
from svmopt.kkt.proofs.scores import OptimalScores, optimal_products
from svmopt.kkt.proofs.spaces import MatrixSpace, space_of


class Proof(NamedTuple):
    """The results that a `Certificate` shows, and the enclosure of the optimal scores."""

    lower: float
    upper: float
    w_error: float
    b_interval: tuple[float, float]
    not_support: Indices
    on_margin: Indices
    outliers: Indices
    undecided: Indices
    optimal_scores: OptimalScores


@np.errstate(all="ignore")  # what overflows becomes an infinite bound
def prove(candidate: Solution, given: Floats) -> Proof:
    """Bound the optimum from the candidate's (w, b) and the `given` multipliers."""
    problem = Problem(candidate.form)
    loss, space = problem.loss, space_of(candidate, problem)

    # A feasible pair bounds the optimum, and its gap bounds the distance to the optimal w.
    alpha = feasible(problem, given[loss.rows])
    measured = space.measure(*problem.combine(*alpha.nonzero()))
    bounds = duality_bounds(problem, alpha, space, measured)

    # That fixes the optimal scores up to the intercepts, which the balance of the rows fixes.
    lengths = space.lengths()
    products = optimal_products(measured.products, lengths, bounds)
    gap = above(problem.penalty.l2 * above(bounds.radius * bounds.radius, 1), 1)
    intercepts = optimal_intercepts(problem, products, alpha, gap)
    k = len(intercepts.middle)
    centre_score = intercepts.sum().over(max(k, 1))
    b = optimal_products(*space.origin(), bounds) + centre_score

    # The optimal margins then bound the optimal alphas.
    shortfall = problem.h - problem.margins(products, intercepts)
    low, high = shortfall.low, shortfall.high
    optimal = Multipliers(*loss.slopes(low, high))
    optimal = narrowed(optimal, alpha, bounds.radius, problem, space, lengths)
    v, support = problem.combine(*optimal.nonzero())
    if isinstance(space, MatrixSpace):
        b -= space.offset(v, support)
    is_free = (optimal.low > 0) & (optimal.high < loss.cost_low) & (not loss.is_smooth)

    def has_row(is_such: Mask) -> Mask:
        samples = problem.index[is_such & problem.is_own]
        return np.bincount(samples, minlength=candidate.svm.X.shape[0]) > 0

    is_outlier, may_pull = has_row(low > 0), has_row(high >= 0)
    is_undecided = has_row((high >= 0) & ~is_free) & ~is_outlier
    return Proof(
        lower=bounds.lower,
        upper=bounds.upper,
        w_error=bounds.w_error,
        b_interval=(float(b.low), float(b.high)) if k else (0.0, 0.0),
        not_support=_numbers(~may_pull),
        on_margin=_numbers(may_pull & ~is_outlier & ~is_undecided),
        outliers=_numbers(is_outlier),
        undecided=_numbers(is_undecided),
        optimal_scores=OptimalScores(
            space, bounds, centre_score, b if k else Ball(0.0), v, support
        ),
    )


def _numbers(is_member: Mask) -> Indices:
    return frozen(np.flatnonzero(is_member))
