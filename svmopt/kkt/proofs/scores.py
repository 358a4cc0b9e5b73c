"""Enclosures of the scores that an optimum gives to new points."""

from __future__ import annotations

from dataclasses import dataclass

from svmopt.data.arrays import Floats, Indices, Matrix
from svmopt.data.rows import take_columns
from svmopt.kkt.proofs.balls import Ball
from svmopt.kkt.proofs.bounds import Bounds
from svmopt.kkt.proofs.rounding import up
from svmopt.kkt.proofs.spaces import FeatureSpace, Space


def optimal_products(products: Ball, lengths: Floats | float, bounds: Bounds) -> Ball:
    """Return a ball around ``x @ w`` at the optimal w, from the candidate's `products` ``x @ w``.

    `lengths` bounds each ``|x|``, and `bounds` the distance to the optimal w. By Cauchy-Schwarz, an
    error in w moves a product by at most its norm times ``|x|``.
    """
    return products * Ball(bounds.scale) + Ball(0.0, up(bounds.radius * lengths))


@dataclass(frozen=True, eq=False)
class OptimalScores:
    """An enclosure of the decision function of every optimum, evaluated on new points by `at`."""

    space: Space
    bounds: Bounds
    centre_score: Ball
    b: Ball
    v: Ball  # the optimal ``sum alpha_r z_r``, by its coefficients on `support`
    support: Indices
    columns: Indices | slice  # the features that `space` holds; an optimal w is 0 on the others

    def at(self, X: Matrix) -> Ball:
        """Return a ball that holds f(x) for every optimum, for each row of X."""
        space = self.space
        X = take_columns(X, self.columns)
        if isinstance(space, FeatureSpace) and not space.bounds_new_scores:  # go through alpha
            return space.expansion(X, self.v, self.support) + self.b
        products = optimal_products(space.products(X), space.lengths(X), self.bounds)
        return products + self.centre_score
