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
    """What `Report.to_pandas` lists, less the roles, and the rest of the gap.

    Most arrays are the check's own, and what follows from them is worked out when it is asked for.
    """

    rows: Indices | range
    loss: Loss
    margin: Floats
    u: Floats  # the shortfall, whose positive part is the slack
    alpha: Floats  # with its sign, in a regression
    abs_alpha: Floats  # without
    shares: Floats
    slacks: tuple[Floats, Floats] | None  # xi and beta, where an edit has a say in them
    elsewhere: dict[str, float]

    @property
    def has_weight(self) -> Mask:
        return self.loss.weights > 0

    def columns(self) -> dict[str, Floats]:
        xi, loss = np.maximum(self.u, 0), self.loss
        beta = np.where(loss.costs < math.inf, loss.slope(xi) - self.abs_alpha, 0.0)
        xi, beta = self.slacks or (xi, beta)
        found = {"margin": self.margin, "xi": xi, "alpha": self.alpha, "beta": beta}
        return found | {"gap_share": self.shares}

    def to_state(self) -> State:
        """Return these figures as plain data for a pickle."""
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
        """Return the figures that `to_state` described."""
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
    """Return the row_report of a plane, from the multipliers and the shares of its form's rows."""
    form, n = point.form, point.form.sample_count
    own, loss = form.data_rows, form.loss.take(slice(n))
    index, y, u, alpha = form.index[own], form.y[own], point.shortfalls[own], alpha[own]
    if len(index) == n:
        margin = point.scores[:n]
        margin *= y
        columns = margin, u, alpha, alpha, shares[own]
    else:  # a regression has a row for each side of its tube
        np.minimum.at(margin := np.full(n, math.inf), index, -u)
        sides = np.maximum(u, 0), y * alpha, alpha, shares[own]
        xi, signed, abs_alpha, total = (np.bincount(index, v, n).astype(float) for v in sides)
        columns = margin, xi, signed, abs_alpha, total
    elsewhere = {"w": mismatch, "constraints": float(shares[own.stop :].sum())}
    return RowReport(range(n), loss, *columns, slacks, elsewhere)
