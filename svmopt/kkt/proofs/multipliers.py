"""Bounds on the optimal alphas of the rows that may lie on the margin, called open rows here.

Let d = alpha - alpha* for the feasible alpha in hand. Then ``sum d_r z_r = v - v*`` has a small
norm and ``d @ e = 0``. The other rows' d_r are known, so those of the open rows combine the vectors
(z_r, height e_r) to a vector of small norm. If these are independent, each such d_r is small.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from svmopt.data.arrays import Floats, Indices
from svmopt.data.rows import first_duplicates
from svmopt.kkt.proofs.balls import Ball, product
from svmopt.kkt.proofs.dual_point import AlphaBounds
from svmopt.kkt.proofs.problem import Problem
from svmopt.kkt.proofs.rounding import above, down, root_above, up
from svmopt.kkt.proofs.spaces import InputSpace, Space

#: The most rows whose independence is tested, at a cost of about ten times their number cubed.
MAX_OPEN_ROWS = 2_000


def tightened_bounds(
    optimal: AlphaBounds,
    alpha: AlphaBounds,
    radius: float,
    problem: Problem,
    space: Space,
    lengths: Floats,
) -> AlphaBounds:
    """Tighten the bounds `optimal` on the optimal alphas, for rows that may lie on the margin.

    `alpha` is a feasible point with ``|w(alpha) - w*| <= radius``, and `lengths` bounds the norm of
    each sample. The bounds are returned unchanged if nothing more can be proved.
    """
    loss = problem.loss
    penalty = problem.penalty
    e = problem.e
    is_open = (optimal.low == 0) & (optimal.high > 0)
    open_rows = np.flatnonzero(is_open & problem.is_data_row)
    if loss.is_smooth or not open_rows.size or radius == math.inf:
        return optimal
    rows = open_rows
    most = MAX_OPEN_ROWS
    if isinstance(space, InputSpace):
        if penalty.l1:  # v - v* is l2 (w(alpha) - w*) only where those two have the same sign
            space = space.where_w_exceeds(radius)
        rows = np.r_[
            open_rows,
            _distinct_constraints(problem, space, np.flatnonzero(is_open & ~problem.is_data_row)),
        ]
        most = min(most, space.points.shape[1] + e.shape[1])
    if len(rows) > most:
        return optimal

    lengths = lengths[problem.index]
    # Any height is valid. This one suits the scale of the data.
    height = lengths[problem.is_data_row].mean()
    lengths = lengths + height * abs(e).sum(axis=1)
    known = np.maximum(optimal.high - alpha.low, alpha.high - optimal.low)
    others = np.flatnonzero(~is_open & (known > 0))
    combination_norm = above(
        penalty.l2 * radius + (known[others] * lengths[others]).sum(), len(others) + 6
    )
    room = np.minimum(alpha.low, loss.cost_low - alpha.high)[rows] * problem.is_data_row[rows]
    if not np.any(room * lengths[rows] > combination_norm):  # even orthogonal rows would fail
        return optimal

    gram = space.gram(problem.index[rows]).signed(np.outer(problem.y[rows], problem.y[rows]))
    for column in e[rows].T:
        border = Ball(column) * Ball(height)
        gram += border[:, None] * border
    spread = up(combination_norm * _coefficient_bounds(gram, useful=room / combination_norm))[
        : len(open_rows)
    ]
    low, high = optimal.low.copy(), optimal.high.copy()
    low[open_rows] = np.maximum(down(alpha.low[open_rows] - spread), 0.0)
    high[open_rows] = np.minimum(up(alpha.high[open_rows] + spread), high[open_rows])
    return AlphaBounds(low, high)


def _distinct_constraints(problem: Problem, space: InputSpace, added: Indices) -> Indices:
    """Return the `added` constraint rows that are not 0, and repeat no earlier row up to sign.

    The two rows of an equality are dependent, but only the difference of their multipliers matters.
    """
    if not added.size:
        return added
    parts = space.points[problem.index[added]], problem.e[added]
    A = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    firsts = first_duplicates(sparse.vstack([A, -A], format="csr"), np.zeros(2 * len(added)))
    same, opposite = np.split(firsts, 2)
    numbers = np.arange(len(added))
    return added[(same == numbers) & (opposite > numbers)]


def _coefficient_bounds(gram: Ball, useful: Floats) -> Floats:
    """Return h with ``|d_i| <= h_i sqrt(d @ M @ d)`` for all d and the symmetric M in `gram`.

    All of h is infinite if M is not proved positive definite, or if no entry would be below its
    entry of `useful`, the largest value that the caller can use.
    """
    m = len(useful)
    unknown = np.full(m, math.inf)
    # R is only a guess at a matrix with R M Rᵀ = I. The proof is the check that follows.
    factor, failed = lapack.dpotrf(gram.middle, lower=True)
    if failed:
        return unknown
    R = lapack.dtrtri(factor, lower=True)[0]
    squares = above(np.square(R).sum(axis=0), m)
    is_singular = np.any(squares * gram.radius.diagonal() >= 1)  # to within M's own error
    if is_singular or not np.any(np.sqrt(squares) < useful):
        return unknown

    RM = product(R, gram, m)
    residual = product(R, Ball(RM.middle.T, RM.radius.T), m) - Ball(np.eye(m))
    # By Gershgorin's theorem, no eigenvalue of R M Rᵀ is below this.
    least = down(1 - above(residual.size.sum(axis=1), m).max())
    return root_above(up(squares / least)) if least > 0 else unknown
