"""The report that `verify` returns."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from svmopt.data.arrays import Indices, frozen
from svmopt.display.tables import Table, Tabular, data_frame, percent
from svmopt.kkt.row_report import RowReport
from svmopt.pickling import State, public

if TYPE_CHECKING:
    import pandas

_MEANINGS = {
    "stationarity": "w is not sum(alpha y x)",
    "primal_feasibility": "(w, b) breaks a constraint",
    "dual_feasibility": "alpha breaks its bounds or y @ alpha = 0",
    "complementarity": "alpha does not fit the margins",
    "relative_gap": "the two objectives are apart",
    "w_gap": "the error in w is large relative to its norm bound",
    "kernel_rounding": "the rounding of the kernel matrix decides the answer",
}
# The same for an answer that came without alpha, and is checked against the optimal one.
_MEANINGS_WITHOUT_ALPHA = _MEANINGS | {
    "stationarity": "w is not the optimum's",
    "dual_feasibility": "no feasible multipliers were found",
    "complementarity": "the margins are not the optimum's",
}
# The conditions that are measured after the answer has been made feasible.
_AFTER_REPAIR = ("stationarity", "complementarity")
_RARE = ("w_gap", "kernel_rounding")  # shown only where they apply
NO_ROWS: Indices = frozen(np.zeros(0, np.intp))
_SETS = ("support", "on_margin", "outliers", "misclassified")


@public
@dataclass(frozen=True, eq=False, repr=False)
class Report(Tabular):
    """How well a candidate meets the KKT conditions. It is true if they all hold within `tol`.

    Attributes
    ----------
    primal_objective, dual_objective : float
        P and D once the candidate is made feasible: an upper and a lower bound on the optimum.
    gap, relative_gap : float
        ``P - D``, summed from its non-negative parts, and ``(P - D) / P``.
    stationarity : float
        ``|w - sum(alpha y x)|² / 2P``.
    complementarity : float
        The rest of the relative gap: the products of multipliers and slacks, over P.
    primal_feasibility : float
        How far the least margin is below 1 (hard margin), or an added constraint is broken.
    dual_feasibility : float
        How much of alpha had to change to make it feasible, as a fraction of its sum.
    w_gap : float
        The gap over U², where ``U = sum alpha |x - mean|`` is the size that w can have. It is 0
        unless U² < P, as at a tiny C, since the relative gap then says it all.
    kernel_rounding : float
        The square of the share of P that rests on the rounding of a precomputed kernel.
    support, on_margin, outliers, misclassified : ndarray of int
        Row numbers. `on_margin` and `outliers` split `support`. Rows of zero weight are in none.
    worst_rows : dict of str to ndarray of int
        For each condition that failed, up to five rows that add most to it, worst first.
    tol : float
    notes : tuple of str
        What the figures leave unsaid, such as that the optimum is a constant.
    cause : str or None
        One sentence that names the mistake behind a failure.
    """

    primal_objective: float
    dual_objective: float
    gap: float
    relative_gap: float
    stationarity: float
    complementarity: float
    primal_feasibility: float
    dual_feasibility: float
    support: Indices
    on_margin: Indices
    outliers: Indices
    misclassified: Indices
    worst_rows: dict[str, Indices]
    tol: float
    w_gap: float = 0.0
    kernel_rounding: float = 0.0
    notes: tuple[str, ...] = ()
    row_report: RowReport | None = None
    #: Whether the answer came with its own alpha.
    has_alpha: bool = True
    #: Whether the check scaled (w, b) up to meet a hard margin.
    is_stretched: bool = False
    #: A bound that the objective cannot fall below, whatever the answer: 0 for an `SVM`.
    least_objective: float = -math.inf
    #: The cause, or a function that looks for it.
    diagnosis: Callable[[], str | None] | str | None = None

    @property
    def cause(self) -> str | None:
        """One sentence that names the mistake behind a failure, or None.

        A mistake is named only if the answer passes the check once it is undone. The search for it
        runs once, when the cause is first read or the report is printed or pickled.

        Examples
        --------
        >>> from svmopt import SVM, Solution, verify
        >>> svm = SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
        >>> verify(Solution(svm, alpha=[0.25, 0, 0.25], b=-2.3)).cause
        'Alpha is right; b should be -2, not -2.3.'
        """
        return self.diagnosis() if callable(self.diagnosis) else self.diagnosis

    @property
    def failed(self) -> tuple[str, ...]:
        """The names of the KKT residuals, such as "relative_gap", that exceed `tol`."""
        return tuple(name for name in _MEANINGS if not getattr(self, name) <= self.tol)

    @property
    def ok(self) -> bool:
        """Whether every condition holds within `tol`."""
        return not self.failed

    def __bool__(self) -> bool:
        return self.ok

    @property
    def residual(self) -> float:
        """The largest residual of the report, leaving out `kernel_rounding`."""
        return max(getattr(self, name) for name in _MEANINGS if name != "kernel_rounding")

    def to_pandas(self) -> pandas.DataFrame:
        """Return a data frame with a row for each sample, indexed by its row number.

        ``margin`` is ``y f(x)``; for one class f(x), and in a regression ``epsilon - |y - f(x)|``.
        ``xi`` is the least slack, and in a passing report 0 on or outside the margin. ``alpha``
        and ``beta`` are the multipliers after repair.
        ``role`` is "on margin", "outlier", "not support" or "no weight". ``gap_share`` is the
        row's part of `gap`. The rest of it is in the frame's ``attrs["gap_elsewhere"]``: the part
        of w, and that of added constraints.

        Examples
        --------
        >>> from svmopt import SVM, Solution, verify
        >>> svm = SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
        >>> verify(Solution(svm, alpha=[0.25, 0, 0.25])).to_pandas()
           margin   xi  alpha  beta         role  gap_share
        0     1.0  0.0   0.25  0.75    on margin        0.0
        1     1.5  0.0   0.00  1.00  not support        0.0
        2     1.0  0.0   0.25  0.75    on margin        0.0
        """
        if self.row_report is None:
            raise ValueError(
                "This report has no rows to list, since an earlier release made it. "
                "Call verify on the solution again."
            )
        rows = self.row_report.rows
        columns = self.row_report.columns()
        is_outlier = np.isin(rows, self.outliers)
        has_weight = self.row_report.has_weight
        kinds = [np.isin(rows, self.on_margin), is_outlier, has_weight]
        roles = np.select(kinds, ["on margin", "outlier", "not support"], "no weight")
        if self and self.row_report.slacks is None:  # any other slack is the answer's own error
            is_free = self.row_report.loss.costs == 0  # such a row has slack and is no outlier
            columns["xi"] = np.where(is_outlier | is_free, columns["xi"], 0.0)
        frame = data_frame(columns, rows)
        frame.insert(len(columns) - 1, "role", roles)
        frame.attrs["gap_elsewhere"] = dict(self.row_report.elsewhere)
        return frame.sort_index()

    def renumbered(self, rows: Indices) -> Self:
        """Return this report with row i called ``rows[i]``, for a problem on part of the data."""
        sets: dict[str, Any] = {name: frozen(np.sort(rows[getattr(self, name)])) for name in _SETS}
        worst = {name: frozen(rows[found]) for name, found in self.worst_rows.items()}
        row_report = self.row_report
        if row_report is not None:
            row_report = row_report._replace(rows=frozen(rows[row_report.rows]))
        return replace(self, worst_rows=worst, row_report=row_report, **sets)

    def table(self) -> Table:
        """Return the report as a table for printing."""
        rows = [
            (name.replace("_", " "), f"{getattr(self, name):.1e}", self._verdict(name))
            for name in _MEANINGS
            if name not in _RARE or getattr(self, name)
        ]
        rows += self._objectives() + self._roles()
        title = f"KKT check {'passed' if self else 'FAILED'} at tol={self.tol:g}"
        if self:
            return Table(title, rows, notes=self.notes)
        if self.cause is None:
            return Table(title, rows, notes=self.notes, lead=self._finding())
        return Table(title, rows, notes=(self._finding(), *self.notes), lead=self.cause)

    def _finding(self) -> str:
        """Return one sentence on the most serious failed KKT condition, and how much it matters."""
        failed = self.failed
        if "primal_feasibility" in failed:
            if self.primal_objective == math.inf and self.primal_feasibility >= 1:
                return "The hyperplane does not separate the classes, so it has no hard margin."
            return (
                "The hyperplane is not feasible: it falls short of a hard margin or an added "
                f"constraint by {percent(self.primal_feasibility)}."
            )
        if not math.isfinite(self.gap):
            return "The numbers overflow, so nothing shows that this answer is near the optimum."
        if not self.has_alpha and "relative_gap" in failed:
            return f"The hyperplane is not the optimum: {self._excess()}."
        if self.has_alpha and "dual_feasibility" in failed:
            return (
                f"Alpha is out of its bounds or its balance by {percent(self.dual_feasibility)}, "
                f"and once that is repaired {self._excess()}."
            )
        if {"relative_gap", "stationarity", "complementarity"}.intersection(failed):
            is_w = self.stationarity > self.complementarity
            fault = "w is not the one that alpha gives" if is_w else "margins do not fit alpha"
            return f"The {fault}, so {self._excess()}."
        if "w_gap" in failed:
            return (
                "The objective is right but is nearly all constant loss, and w may be off by "
                f"{percent(math.sqrt(2 * self.w_gap))} of the size that it can have."
            )
        return (
            f"The kernel matrix is rounded, and {percent(math.sqrt(self.kernel_rounding))} of the "
            "objective rests on that rounding, which no solver can mend."
        )

    def _excess(self) -> str:
        """Return a clause that says by how much the objective could still fall."""
        fall = min(self.gap, self.primal_objective - self.least_objective)
        share = self.relative_gap if fall == self.gap else 1.0
        share_text = f" ({percent(share)})" if share <= 1 else ""
        return f"the objective could still fall by up to {float(f'{fall:.2g}'):g}{share_text}"

    def _objectives(self) -> list[tuple[str, str, str]]:
        """Return the table rows that show the primal and the dual objective."""
        return [
            ("primal objective", f"{self.primal_objective:.10g}", ""),
            ("dual objective", f"{self.dual_objective:.10g}", ""),
        ]

    def _roles(self) -> list[tuple[str, str, str]]:
        """Return the table rows that count support vectors and misclassified samples."""
        split = f"{len(self.on_margin):,} on the margin, {len(self.outliers):,} outliers"
        return [
            ("support vectors", f"{len(self.support):,}", split),
            ("misclassified", f"{len(self.misclassified):,}", ""),
        ]

    def _verdict(self, name: str) -> str:
        """Return "ok" for the named condition, or "FAILED" with its meaning and worst rows."""
        if name not in self.failed:
            return "ok"
        # The answer as it was given may well meet a condition that its repaired copy fails.
        if name in _AFTER_REPAIR and "dual_feasibility" in self.failed:
            return "FAILED once alpha is made feasible"
        if name in _AFTER_REPAIR and "primal_feasibility" in self.failed and self.is_stretched:
            return "FAILED once (w, b) is scaled up to meet the margin"
        meaning = (_MEANINGS if self.has_alpha else _MEANINGS_WITHOUT_ALPHA)[name]
        rows = ", ".join(map(str, self.worst_rows.get(name, ())))
        return f"FAILED: {meaning}" + (f"; worst rows {rows}" if rows else "")

    def __getstate__(self) -> State:
        # A pickle holds none of the data, so the cause cannot be looked for afterwards.
        state: State = vars(self) | {"diagnosis": self.cause}
        row_report = state.pop("row_report", None)
        return state | {"row_report": None if row_report is None else row_report.to_state()}

    def __setstate__(self, state: State) -> None:
        rows = state.pop("row_report", None)
        vars(self).update(state, row_report=None if rows is None else RowReport.from_state(rows))


def ratio(part: float, whole: float) -> float:
    """Return ``part / whole``: 0 if `part` is 0, and infinity if the quotient has no meaning."""
    if part == 0:
        return 0.0
    return float(part / whole) if math.isfinite(part) and 0 < whole < math.inf else math.inf
