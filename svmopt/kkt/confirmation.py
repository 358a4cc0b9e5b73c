"""The report on a general convex problem, from its duality gap and its violated constraints."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from svmopt.data.arrays import Floats, Indices
from svmopt.display.tables import Table, data_frame, percent
from svmopt.kkt.report import NO_ROWS, Report, ratio
from svmopt.pickling import State, public

if TYPE_CHECKING:
    import pandas

_SCOPE = (
    "Judged: the objective and every constraint, against a dual point.",
    "Not judged: the distance to the optimal point.",
)
# Solvers stop at about this absolute gap, so an objective below it may be an optimum of 0.
_NEAR_ZERO = 1e-6
# A term is blamed only if the terms add up to this share of the gap. The rest is the dual's error.
_EXPLAINED = 0.5
_NO_BOUND = 1e-2  # a dual point whose own error is above this share of the objective shows nothing
_MOST_ROWS = 5  # that are named
_NEGLIGIBLE = 1e-3  # a row is not named if its part is under this share of the worst row's
_NEEDS_SCALE = (
    "If the optimum is 0, pass verify the problem and the objective's usual size as scale."
)


class Evidence(NamedTuple):
    """The figures by which a candidate solution of any convex problem is judged.

    They are its objective, a dual bound from the problem's conic form with that bound's error and
    multipliers, and the candidate's largest relative constraint violation.
    """

    objective: float
    bound: float  # the dual objective
    bound_error: float  # by how much the dual point's residual may have moved the bound
    size: float  # of the objective, less its constant
    violation: float  # the largest, as a share of its constraint's natural size
    violated: str  # the text of that constraint
    multipliers: tuple[Any, ...]  # the dual point's, for each constraint
    rounding: float = 0.0  # how far the last digits of the point can move the objective
    sign: int = 1  # -1 for a maximisation
    violated_at: tuple[int, int | None] = (0, None)  # the number of that constraint, and its row


class GapTerm(NamedTuple):
    """The part of the duality gap that belongs to one constraint or nonlinear atom, by row."""

    text: str
    multiplier: str  # its name
    rows: Indices  # for a matrix, the row of each entry
    values: Floats  # of the multiplier, or of its norm where a row has several
    shares: Floats
    is_of_samples: bool = False  # whether it is one of an SVM's own terms, and `rows` are samples


@public
@dataclass(frozen=True, eq=False, repr=False)
class ConicReport(Report):
    """Whether a dual point confirms an answer. A failure means "not confirmed", and not "wrong".

    Attributes
    ----------
    complementarity, stationarity : float
        The distance between the two objectives, and what the dual point's residual may add to
        it, each over the size of the objective. `relative_gap` is their sum.
    primal_feasibility : float
        The largest violation of a constraint, as a share of its natural size.
    dual_feasibility : float
        The same for a dual that was given to `verify`, in the constraints of the true dual.
    violated : str
        The constraint that has the largest violation, if any has one.
    multipliers : tuple
        The dual point's, for each of the problem's constraints.
    support, on_margin, outliers, misclassified : ndarray of int
        Those of an edited SVM's own margin constraints. For any other problem they are empty.
    """

    violated: str = ""
    multipliers: tuple[object, ...] = ()
    violated_row: int | None = None
    is_maximum: bool = False
    #: What is wrong with a dual that was given to `verify`, as a sentence.
    dual_fault: str = ""
    #: The terms of the gap, or a function that computes them.
    explanation: Callable[[], Sequence[GapTerm]] | Sequence[GapTerm] = ()

    def by_term(self) -> pandas.DataFrame:
        """Return the gap term by term, as a data frame with a line for each row of a term.

        A term is a constraint, a bound such as ``nonneg=True``, or a nonlinear atom. The columns
        are ``term``, ``row``, the ``name`` and the value of its ``multiplier``, and ``gap_share``.
        Where a row has several multipliers, the value is their norm. The first use costs a solve.
        """
        terms = self._gap_terms
        if not terms:
            raise ValueError(
                "This report has no terms to list: no dual point was found, the problem has "
                "complex numbers, or the solution came from a pickle."
            )
        counts = [len(term.rows) for term in terms]
        columns = {
            "term": np.repeat([term.text for term in terms], counts),
            "row": np.concatenate([term.rows for term in terms]),
            "name": np.repeat([term.multiplier for term in terms], counts),
            "multiplier": np.concatenate([term.values for term in terms]),
            "gap_share": np.concatenate([term.shares for term in terms]),
        }
        return data_frame(columns, range(sum(counts)))

    def to_pandas(self) -> pandas.DataFrame:
        """Return a data frame with a line for each sample of an SVM, and otherwise `by_term`.

        For an SVM it is the frame of `Report.to_pandas`. Its ``attrs["gap_elsewhere"]`` holds the
        shares of the other terms, by their text.
        """
        report = self.row_report
        if report is None:
            return self.by_term()
        frame = super().to_pandas()
        if self._gap_terms:
            shares = np.zeros(len(frame))
            elsewhere: dict[str, float] = {}
            for term in self._gap_terms:
                if term.is_of_samples:
                    np.add.at(shares, term.rows, term.shares)
                else:
                    elsewhere[term.text] = elsewhere.get(term.text, 0.0) + float(term.shares.sum())
            frame.loc[report.rows, "gap_share"] = shares
            frame.attrs["gap_elsewhere"] = elsewhere
        return frame

    def table(self) -> Table:
        """Return the report as a table for printing."""
        findings = {
            "relative_gap": "the objective is far from the dual bound",
            "primal_feasibility": f"breaks {self.violated}",
        }
        if self.dual_feasibility:
            findings["dual_feasibility"] = "the dual point breaks a constraint"
        rows = [
            (
                name.replace("_", " "),
                f"{getattr(self, name):.1e}",
                why if name in self.failed else "ok",
            )
            for name, why in findings.items()
        ]
        rows += self._objectives()
        if self.support.size:
            rows += self._roles()
        title = f"Optimum {'confirmed' if self else 'not confirmed'} at tol={self.tol:g}"
        return Table(
            title,
            rows,
            notes=(*self._largest_term(), *self.notes),
            lead="" if self else self._finding(),
        )

    @property
    def _gap_terms(self) -> Sequence[GapTerm]:
        """The terms of the gap, or none if they cannot be computed."""
        return self.explanation() if callable(self.explanation) else self.explanation

    def _finding(self) -> str:
        """Return a sentence that says why the answer is not confirmed."""
        if "primal_feasibility" in self.failed:
            row = "" if self.violated_row is None else f", most of all in row {self.violated_row}"
            return f"The point is not feasible: it breaks {self.violated}{row}."
        if self.dual_fault:
            return self.dual_fault
        # The search for a dual point takes its units from the objective, so 0 leaves it none.
        is_inaccurate = self.stationarity > max(self.complementarity, _NO_BOUND)
        if not math.isfinite(self.gap) or is_inaccurate or not self.primal_objective:
            return "No dual point bounds the objective, so the answer may be right or far off."
        excess = self._excess().replace("fall", "rise") if self.is_maximum else self._excess()
        return f"The answer does not meet the dual bound, so {excess}."

    def _largest_term(self) -> tuple[str, ...]:
        """Return a note that names the term and the rows with most of a failed report's gap."""
        if self.ok or "primal_feasibility" in self.failed or self.dual_fault:
            return ()
        totals = [float(np.nan_to_num(term.shares).sum()) for term in self._gap_terms]
        if not totals or not _EXPLAINED * self.gap <= sum(totals):
            return ()
        term = self._gap_terms[totals.index(max(totals))]
        share = percent(min(max(totals) / sum(totals), 1))
        note = f"{share} of the gap is in the term of `{term.text}`"
        by_row = np.bincount(term.rows, np.nan_to_num(term.shares))
        if len(by_row) == 1:
            return (f"{note}.",)
        worst = np.argsort(-by_row, kind="stable")[:_MOST_ROWS]
        worst = worst[by_row[worst] > _NEGLIGIBLE * by_row.max()]
        return (f"{note}; worst rows {', '.join(map(str, worst))}.",)

    def __getstate__(self) -> State:
        # A pickle holds none of the data, so the terms cannot be computed afterwards.
        return super().__getstate__() | {"explanation": tuple(map(tuple, self._gap_terms))}

    def __setstate__(self, state: State) -> None:
        terms = tuple(GapTerm(*term) for term in state.get("explanation", ()))
        super().__setstate__(state | {"explanation": terms})


def confirm(evidence: Evidence, tol: float) -> ConicReport:
    """Return a report on whether a convex problem's candidate solution is optimal within `tol`.

    `evidence` holds its objective, a dual bound and its largest constraint violation.
    """
    # An objective on the wrong side of the bound counts too: it shows an infeasible point.
    distance = np.maximum(abs(evidence.objective - evidence.bound) - evidence.rounding, 0)
    gap = float(np.fmin(distance + evidence.bound_error, math.inf))
    unit = evidence.size
    may_be_zero = tol * unit < gap and unit < _NEAR_ZERO
    return ConicReport(
        primal_objective=evidence.objective,
        dual_objective=evidence.bound,
        gap=gap,
        relative_gap=ratio(gap, unit),
        stationarity=ratio(evidence.bound_error, unit),
        complementarity=ratio(distance, unit),
        primal_feasibility=evidence.violation,
        dual_feasibility=0.0,
        support=NO_ROWS,
        on_margin=NO_ROWS,
        outliers=NO_ROWS,
        misclassified=NO_ROWS,
        worst_rows={},
        tol=tol,
        notes=(*_SCOPE, _NEEDS_SCALE) if may_be_zero else _SCOPE,
        violated=evidence.violated,
        multipliers=evidence.multipliers,
        violated_row=evidence.violated_at[1],
        is_maximum=evidence.sign < 0,
    )
