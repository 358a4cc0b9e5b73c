"""The threshold rho of a one-class SVM, placed so that rows on the boundary are not flagged.

At the optimum such rows score exactly 0. A computed score is off by the solver's error and by
rounding, in either direction, and `predict` flags every score that is not positive.
"""

from __future__ import annotations

import numpy as np

from svmopt.data.kernels import support_vectors
from svmopt.data.precomputed import DOUBLE_ERROR
from svmopt.kkt.proofs.balls import Ball, max_row_terms, product
from svmopt.kkt.proofs.kernel_error import has_no_formula, kernel_product
from svmopt.problems.point import Point

# A multiplier is below its upper bound if it lacks this share of a typical multiplier. Backends
# leave those of outliers slightly below their bounds too.
_BELOW_BOUND = 1e-3
# A row whose multiplier is at its bound may be on the boundary too. It is taken to be if its score
# is within this many times the error that the other rows show.
_ERROR_MULTIPLE = 2
# Rounding is bounded for the rows whose scores are within this share of rho from the boundary.
_NEAR = 1e-3


def with_boundary_inside(point: Point) -> Point:
    """Return a one-class SVM's (w, rho), with rho lowered until boundary samples score above 0.

    The samples that are still flagged as outliers then hold at most the fraction nu of the weight,
    however their scores are rounded. The objective changes by no more than rho does.

    A point of any other kind of SVM is returned as it is. So is one with w = 0, which has no
    boundary, and one with an added constraint that involves rho.
    """
    form = point.form
    if not form.is_one_class or point.is_constant:
        return point
    if form.added is not None and form.added.g.any():
        return point
    if not np.isfinite(point.objective):
        return point
    loss = form.loss.take(form.data_rows)
    alpha = form.repaired(point.alpha)[form.data_rows]
    products = point.products[form.data_rows]

    # For this w, the largest optimal rho is the nu-quantile of the products.
    least_b, _ = loss.best_shifts(-products, np.ones(len(alpha)), form.q[0])
    rho = min(-point.intercept, -least_b)
    # The multipliers sum to 1, so alpha @ alpha is their weighted mean.
    is_below_bound = loss.costs - alpha > _BELOW_BOUND * (alpha @ alpha)
    error = rho - products.min(where=is_below_bound, initial=rho)

    rounding = score_rounding(_at_threshold(point, rho))
    is_inside = products >= rho - _ERROR_MULTIPLE * error - rounding
    rho = min(rho, products.min(where=is_inside, initial=np.inf) - rounding)
    return _at_threshold(point, rho)


@np.errstate(all="ignore")
def score_rounding(point: Point) -> float:
    """Return how far two evaluations of a one-class score near the boundary can differ.

    Each is within the error bound that `certify` uses, whatever the order of its sums.
    """
    samples = point.form.samples
    distances = abs(point.shortfalls[point.form.data_rows])
    X = samples.X[np.flatnonzero(distances <= distances.min() + _NEAR * point.scale)]
    if samples.kernel is None:
        # Two more roundings are for adding the intercept, and for rescaling it in an export.
        products = product(X, Ball(point.w), max_row_terms(X) + 2)
    else:
        support = np.flatnonzero(point.w)
        weights = point.w[support, None]
        # The values of a user's kernel may differ in their last digits when they are recomputed.
        kernel_error = DOUBLE_ERROR if has_no_formula(samples.kernel) else 0.0
        Z = support_vectors(samples.kernel, samples.X, support)
        products = kernel_product(samples.kernel, X, Z, Ball(weights, kernel_error * abs(weights)))
    return 2 * float(products.radius.max(where=np.isfinite(products.radius), initial=0))


def _at_threshold(point: Point, rho: float) -> Point:
    """Return a one-class point with its threshold set to rho."""
    return Point(point.form, point.w, np.array([-rho]), point.alpha).with_products(point.products)
