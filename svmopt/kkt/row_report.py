"""What a check found for each sample, in plain arrays that hold none of the data."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from svmopt.data.arrays import Floats, Indices, Mask
from svmopt.pickling import State
from svmopt.problems.loss import Loss, loss_of
from svmopt.problems.point import Point


class RowReport(NamedTuple):
    """Each sample's margin, slack, multipliers and term of the duality gap, from a KKT check."""

    rows: Indices | range
    loss: Loss
    margin: Floats
    u: Floats  # the shortfall, whose positive part is the slack
    alpha: Floats  # with its sign, in a regression
    abs_alpha: Floats
    shares: Floats  # of the duality gap
    slacks: tuple[Floats, Floats] | None  # the solver's xi and beta, if an edit may constrain them
    elsewhere: dict[str, float]  # the parts of the gap that belong to no sample

    @property
    def has_weight(self) -> Mask:
        """The mask of the samples whose weight is positive."""
        return self.loss.weights > 0

    def columns(self) -> dict[str, Floats]:
        """Return the table's numeric columns by name: margin, xi, alpha, beta and gap_share."""
        loss = self.loss
        xi = np.maximum(self.u, 0)
        beta = np.where(loss.costs < math.inf, loss.slope(xi) - self.abs_alpha, 0.0)
        xi, beta = self.slacks or (xi, beta)
        found = {"margin": self.margin, "xi": xi, "alpha": self.alpha, "beta": beta}
        return found | {"gap_share": self.shares}

    def to_state(self) -> State:
        """Return these per-sample KKT figures as a dict of plain data, for a pickle."""
        return {
            "rows": self.rows,
            "C": self.loss.C,
            "p": self.loss.p,
            "weights": self.loss.weights,
            "margin": self.margin,
            "shortfall": self.u,
            "alpha": self.alpha,
            "abs_alpha": self.abs_alpha,
            "gap_shares": self.shares,
            "slacks": self.slacks,
            "other_gap_shares": self.elsewhere,
        }

    @staticmethod
    def from_state(state: State) -> RowReport:
        """Rebuild the per-sample KKT figures from the dict of plain data in a pickle."""
        return RowReport(
            state["rows"],
            loss_of(state["C"], state["weights"], state["p"]),
            state["margin"],
            state["shortfall"],
            state["alpha"],
            state["abs_alpha"],
            state["gap_shares"],
            state["slacks"],
            state["other_gap_shares"],
        )


def row_report_of(
    point: Point,
    alpha: Floats,
    shares: Floats,
    mismatch: float,
    slacks: tuple[Floats, Floats] | None = None,
) -> RowReport:
    """Return each sample's margin, slack, multipliers and term of the duality gap at `point`.

    `alpha` and the gap's terms `shares` have an entry for each constraint, of which a regression
    has two for each sample. `mismatch` is the gap's stationarity term. `slacks` holds the solver's
    xi and the multipliers of ``xi >= 0``, if added constraints may involve the slacks.
    """
    form = point.form
    n = form.sample_count
    rows = form.data_rows
    index = form.index[rows]
    y = form.y[rows]
    u = point.shortfalls[rows]
    alpha = alpha[rows]
    if len(index) == n:
        margin = point.scores[:n]
        margin *= y
        columns = margin, u, alpha, alpha, shares[rows]
    else:  # a regression has a row for each side of its tube
        margin = np.full(n, math.inf)
        np.minimum.at(margin, index, -u)
        sides = np.maximum(u, 0), y * alpha, alpha, shares[rows]
        xi, signed, abs_alpha, total = (np.bincount(index, v, n).astype(float) for v in sides)
        columns = margin, xi, signed, abs_alpha, total
    elsewhere = {"w": mismatch, "constraints": float(shares[rows.stop :].sum())}
    return RowReport(range(n), form.loss.take(slice(n)), *columns, slacks, elsewhere)
