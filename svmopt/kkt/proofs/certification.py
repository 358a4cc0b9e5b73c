"""The steps of the proof behind `certify`, in order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svmopt.data.arrays import Indices, Mask, Matrix, frozen
from svmopt.data.kernels import Kernel
from svmopt.data.rows import columns_in_use
from svmopt.kkt.proofs.balls import Ball
from svmopt.kkt.proofs.bounds import Bounds, duality_bounds
from svmopt.kkt.proofs.dual_point import AlphaBounds, feasible_alpha
from svmopt.kkt.proofs.intercept import optimal_intercepts
from svmopt.kkt.proofs.multipliers import tightened_bounds
from svmopt.kkt.proofs.problem import Problem
from svmopt.kkt.proofs.rounding import above
from svmopt.kkt.proofs.scores import OptimalScores, optimal_products
from svmopt.kkt.proofs.spaces import MatrixSpace, Products, Space, space_of
from svmopt.problems.point import Point


class Proof(NamedTuple):
    """Rigorous bounds on an SVM's optimal objective, w, b and decision function.

    It also lists the samples that are proved to be no support vectors, on the margin or outliers,
    and those that are undecided.
    """

    lower: float
    upper: float
    w_error: float
    b_interval: tuple[float, float]
    not_support: Indices
    on_margin: Indices
    outliers: Indices
    undecided: Indices
    optimal_scores: OptimalScores


class FeasiblePair(NamedTuple):
    """Enclosures of a feasible primal and dual point, and the bounds that weak duality gives."""

    problem: Problem
    space: Space  # it holds the primal point, before that is scaled by `bounds.scale`
    columns: Indices | slice  # the features that `space` holds
    alpha: AlphaBounds
    computed: Products
    bounds: Bounds


@np.errstate(all="ignore")  # what overflows becomes an infinite bound
def prove(candidate: Point, X: Matrix, kernel: Kernel) -> Proof:
    """Return rigorous bounds on the optimal objective, w and b, and on the support vectors.

    Each sample is proved to be no support vector, on the margin or an outlier, or is undecided. The
    proof starts from the candidate's w, b and alpha, which need not be feasible. X and the kernel
    are those that the user gave, since centring may have rounded the candidate's copy of X.
    """
    # A feasible pair bounds the optimum, and its gap bounds the distance to the optimal w.
    problem, space, columns, alpha, computed, bounds = feasible_pair(candidate, X, kernel)
    loss = problem.loss

    # That fixes the optimal scores up to the intercepts, which the balance of the rows fixes.
    lengths = space.lengths()
    products = optimal_products(computed.products, lengths, bounds)
    gap = above(problem.penalty.l2 * above(bounds.radius * bounds.radius, 1), 1)
    intercepts = optimal_intercepts(problem, products, alpha, gap)
    k = len(intercepts.middle)
    centre_score = intercepts.sum().divided_by(max(k, 1))
    b = optimal_products(*space.origin(), bounds) + centre_score

    # The optimal margins then bound the optimal alphas.
    shortfall = problem.h - problem.margins(products, intercepts)
    low, high = shortfall.low, shortfall.high
    optimal = AlphaBounds(*loss.slopes(low, high))
    optimal = tightened_bounds(optimal, alpha, bounds.radius, problem, space, lengths)
    v, support = problem.combine(*optimal.nonzero())
    if isinstance(space, MatrixSpace):
        b -= space.offset(v, support)
    is_free = (optimal.low > 0) & (optimal.high < loss.cost_low) & (not loss.is_smooth)

    def by_sample(is_such: Mask) -> Mask:
        """Return, for each training sample, whether any of its rows is in the mask `is_such`."""
        samples = problem.index[is_such & problem.is_data_row]
        return np.bincount(samples, minlength=X.shape[0]) > 0

    is_outlier = by_sample(low > 0)
    may_be_support = by_sample(high >= 0)
    is_undecided = by_sample((high >= 0) & ~is_free) & ~is_outlier
    return Proof(
        lower=bounds.lower,
        upper=bounds.upper,
        w_error=bounds.w_error,
        b_interval=(float(b.low), float(b.high)) if k else (0.0, 0.0),
        not_support=_indices(~may_be_support),
        on_margin=_indices(may_be_support & ~is_outlier & ~is_undecided),
        outliers=_indices(is_outlier),
        undecided=_indices(is_undecided),
        optimal_scores=OptimalScores(
            space, bounds, centre_score, b if k else Ball(0.0), v, support, columns
        ),
    )


def feasible_pair(candidate: Point, X: Matrix, kernel: Kernel) -> FeasiblePair:
    """Enclose a feasible primal and dual point near the candidate, and bound the optimum by them.

    X and the kernel are those that the user gave.
    """
    candidate, X, columns = _on_used_columns(candidate, X, kernel)
    problem = Problem(candidate.form)
    space = space_of(candidate, X, kernel, problem)
    alpha = feasible_alpha(problem, candidate.alpha[problem.loss.rows])
    computed = space.training_products(*problem.combine(*alpha.nonzero()))
    bounds = duality_bounds(problem, alpha, space, computed)
    return FeasiblePair(problem, space, columns, alpha, computed, bounds)


def _on_used_columns(
    candidate: Point, X: Matrix, kernel: Kernel
) -> tuple[Point, Matrix, Indices | slice]:
    """Return the candidate and X without their empty sparse columns, and the columns that are kept.

    A column is empty if the samples, the added constraints and the candidate's w are all 0 there.
    The penalty then makes every optimal w 0 there too, so no bound depends on that column.
    """
    if kernel is not None:
        return candidate, X, slice(None)
    form = candidate.form
    constraints = [form.added.G] if form.added else []
    columns = columns_in_use(X, candidate.w, *constraints)
    if isinstance(columns, slice):
        return candidate, X, columns
    narrow = Point(form.on_columns(columns), candidate.w[columns], candidate.b, candidate.alpha)
    return narrow, X[:, columns], columns


def _indices(is_member: Mask) -> Indices:
    """Return the indices at which a mask is true, as a read-only array."""
    return frozen(np.flatnonzero(is_member))
