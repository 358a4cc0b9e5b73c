"""The feasible primal and dual points behind the bounds of `certify`, in fractions.

The proof only encloses its points. Its bounds hold for every feasible point of those enclosures, so
any one of them lets a reader confirm the bounds by evaluating the two objectives.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from svmopt.data.arrays import Floats, Matrix
from svmopt.data.kernels import Kernel
from svmopt.kkt.proofs.bounds import l1_mixture
from svmopt.kkt.proofs.certification import feasible_pair
from svmopt.kkt.proofs.dual_point import AlphaBounds
from svmopt.problems.point import Point

#: The non-zero entries of a vector, by index.
Entries = dict[int, Fraction]


class ExactPoints(NamedTuple):
    """Bounds on the optimum, and the feasible (w, b) and alpha that prove them.

    A point is None if its bound is infinite.
    """

    lower: float
    upper: float
    primal: tuple[Entries, list[Fraction]] | None
    alpha: Entries | None


@np.errstate(all="ignore")  # what overflows becomes an infinite bound
def exact_points(
    candidate: Point,
    X: Matrix,
    kernel: Kernel,
    costs: Sequence[Fraction | float],
    q: Sequence[Fraction],
) -> ExactPoints:
    """Return the bounds that `prove` gives, and feasible points with objectives between them.

    The first three arguments are those of `prove`. `costs` and `q` are the exact values of the
    form's cost of each row, which may be infinite, and of its coefficients of the intercepts.
    """
    problem, space, columns, box, computed, bounds = feasible_pair(candidate, X, kernel)

    primal = None
    if bounds.upper < math.inf:
        w, b = space.exact_point
        scale = Fraction(bounds.scale)
        features = range(len(w)) if isinstance(columns, slice) else columns.tolist()
        scaled_w = {features[j]: scale * Fraction(w[j]) for j in np.flatnonzero(w).tolist()}
        primal = scaled_w, [scale * Fraction(intercept) for intercept in b]

    if bounds.lower == -math.inf:
        return ExactPoints(bounds.lower, bounds.upper, primal, None)
    if bounds.lower == 0 and not any(q):  # the dual objective at alpha = 0
        return ExactPoints(bounds.lower, bounds.upper, primal, {})
    rows = problem.loss.rows.tolist()
    given = candidate.alpha[rows]
    limits = [math.inf if problem.loss.is_smooth else costs[r] for r in rows]
    alpha = _feasible_within(box, given, problem.e, q, limits)
    mixture = None if problem.penalty.l2 else l1_mixture(problem, space, computed.v)
    if mixture is not None:
        anchor = _feasible_within(mixture[0], np.zeros_like(given), problem.e, q, limits)
        share = Fraction(mixture[1])
        alpha = [start + share * (end - start) for start, end in zip(anchor, alpha, strict=True)]
    entries = {r: a for r, a in zip(rows, alpha, strict=True) if a}
    return ExactPoints(bounds.lower, bounds.upper, primal, entries)


def _feasible_within(
    box: AlphaBounds,
    near: Floats,
    e: Floats,
    q: Sequence[Fraction],
    limits: Sequence[Fraction | float],
) -> list[Fraction]:
    """Return an alpha in the box, and at most `limits`, with ``alpha @ e = q`` exactly.

    It starts from the point of the box that is nearest to `near`, and each entry in turn takes up
    as much of an equality's residual as it can. The box must hold such an alpha, and must fix each
    entry that is in two equalities, as one from `feasible_alpha` does.
    """
    low = [Fraction(end) for end in box.low.tolist()]
    high = [Fraction(min(end, limit)) for end, limit in zip(box.high.tolist(), limits, strict=True)]
    starts = np.clip(near, box.low, box.high).tolist()
    alpha = [min(Fraction(start), end) for start, end in zip(starts, high, strict=True)]
    for column, wanted in zip(e.T, q, strict=True):
        terms = {r: Fraction(column[r]) for r in np.flatnonzero(column).tolist()}
        residual = wanted - sum(factor * alpha[r] for r, factor in terms.items())
        for r, factor in terms.items():
            moved = min(max(alpha[r] + residual / factor, low[r]), high[r])
            residual -= factor * (moved - alpha[r])
            alpha[r] = moved
        assert residual == 0
    return alpha
