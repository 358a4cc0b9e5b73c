"""The exact problem behind a form, whose numbers are the statement's after a few roundings."""

from __future__ import annotations

import numpy as np

from svmopt.data.arrays import Indices
from svmopt.kkt.proofs.balls import Ball
from svmopt.kkt.proofs.loss import Loss
from svmopt.problems.form import Form

#: A threshold is a target less the width of a tube.
H_ROUNDINGS = 1
#: q is a product of a few numbers, one of which may have passed its limit by a dozen roundings.
Q_ROUNDINGS = 16


class Problem:
    """The rows of `form` that have a cost, with enclosures of h and q. Added rows are exact."""

    def __init__(self, form: Form) -> None:
        self.loss, self.penalty = Loss(form.loss), form.penalty
        rows = self.loss.rows
        self.index, self.y, self.e, h = form.index[rows], form.y[rows], form.e[rows], form.h[rows]
        self.is_own = rows < form.data_rows.stop
        self.h = Ball.rounded(h, H_ROUNDINGS, where=self.is_own & (h != 0))
        self.q = Ball.rounded(form.q, Q_ROUNDINGS, where=form.q != 0)
        #: Whether stretching (w, b) brings a positive margin to its threshold, and breaks no row.
        self.can_stretch = not form.q.any() and bool(np.where(self.is_own, h > 0, h >= 0).all())

    def margins(self, products: Ball, b: Ball) -> Ball:
        """Return ``z @ w + e @ b`` for each row, given each sample's product with w."""
        margins = products[self.index].signed(self.y)
        for j, e in enumerate(self.e.T):
            term = Ball(e) * b[j]  # an intercept that is unknown spoils only its own rows
            margins += Ball(*(np.where(e != 0, part, 0.0) for part in (term.middle, term.radius)))
        return margins

    def combine(self, alpha: Ball, rows: Indices) -> tuple[Ball, Indices]:
        """Return ``sum alpha_r z_r`` over `rows`, as coefficients and the samples that have one."""
        index, v = self.index[rows], alpha.signed(self.y[rows])
        counts = np.bincount(index)
        samples, additions = np.flatnonzero(counts), int(counts.max(initial=1)) - 1
        return v.grouped(index, additions)[samples], samples
