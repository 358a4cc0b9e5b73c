"""The results of `compare`: a row for each run, and each solver's summary over all problems."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, overload

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.builders.primal import Primal
from svmopt.data.arrays import Floats
from svmopt.display.tables import Table, Tabular, data_frame, with_plain_text
from svmopt.display.words import clipped, counted, without_numpy
from svmopt.duality import internals
from svmopt.kkt.report import Report
from svmopt.pickling import State, public
from svmopt.problems.statement import Statement

if TYPE_CHECKING:
    import pandas as pd

#: What `compare` can solve. A `Primal`, edited or not, is a cvxpy problem.
Problem: TypeAlias = Statement | internals.Problem

#: The `Row.form` of a solver that is given the statement, and not a primal or a dual.
BOTH = "both"
_MAX_LABEL_LENGTH = 40  # room for a setting, and half a line of a terminal
# A printed table and its error messages together fill a screen.
_MAX_LINES = 30
_MAX_ERRORS = 8

# Seconds added to each time in a geometric mean. It is about what cvxpy takes to compile a small
# problem, and without it the noise in the shortest times would outweigh the long ones.
_SHIFT = 0.01
# A failure counts as this many times the longest run, the time limit or one second.
_FAILURE_FACTOR = 10
_MIN_SECONDS = 1e-9  # a clock can read the same twice, and ratios divide by a time


@dataclass(frozen=True, eq=False)
class Row:
    """The result of running one solver on the primal or the dual of one problem.

    Attributes
    ----------
    solver : str
        Its label, or its name in lower case.
    form : str
        "primal" or "dual"; "both" for the native solver and for a function, which have one row.
    status : str
        What the solver claimed, in cvxpy's words; or "unsupported", or "error".
    seconds : float
        Wall-clock time to build, compile and solve.
    compile_seconds : float
        The part of it that cvxpy took.
    solution, report : Solution, Report or None
        The answer as the solver gave it, and what `verify` found.
    error : str or None
        Why there is no answer.
    iterations : int or None
        The solver's own count, if it gives one.
    problem
        The name of the problem, or None if it was given alone.
    """

    solver: str
    form: str
    status: str
    seconds: float
    compile_seconds: float = 0.0
    solution: Solution | None = None
    report: Report | None = None
    error: str | None = None
    iterations: int | None = None
    problem: Hashable = None

    @property
    def support(self) -> int | None:
        """The number of support vectors, if the answer is an SVM's."""
        return None if self.solution is None or self.report is None else len(self.report.support)

    def record(self) -> dict[str, object]:
        """Return this solver run's status, times, objectives and gap, as plain values by name."""
        report = self.report
        return {
            "solver": self.solver,
            "form": self.form,
            "status": self.status,
            "ok": bool(report),
            "primal_objective": math.nan if report is None else report.primal_objective,
            "dual_objective": math.nan if report is None else report.dual_objective,
            "relative_gap": math.nan if report is None else report.relative_gap,
            "support": self.support,
            "seconds": self.seconds,
            "compile_seconds": self.compile_seconds,
            "error": self.error,
            "iterations": self.iterations,
            "problem": self.problem,
        }

    def cells(self) -> dict[str, str]:
        """Return this solver run's line of the printed comparison, as text by column heading."""
        report = self.report
        return {
            "problem": "" if self.problem is None else short_label(self.problem),
            "solver": short_label(self.solver),
            "form": self.form,
            "claimed": self.status,
            "verify": "no answer" if report is None else "passed" if report else "FAILED",
            "objective": "" if report is None else f"{report.primal_objective:.9g}",
            "gap": "" if report is None else f"{report.relative_gap:.1e}",
            "support": "" if self.support is None else f"{self.support:,}",
            "iters": "" if self.iterations is None else f"{self.iterations:,}",
            "seconds": f"{self.seconds:.3f}",
            "compile": f"{self.compile_seconds:.3f}",
        }

    def __repr__(self) -> str:
        return f"Row({', '.join(filter(None, self.cells().values()))})"


def short_label(label: Hashable) -> str:
    """Return a user's name for a solver or a problem as text of at most 40 characters."""
    return clipped(without_numpy(str(label)), _MAX_LABEL_LENGTH)


class SolverSummary(NamedTuple):
    """One solver's success rate and mean time over all the compared problems, primal or dual."""

    solver: str
    form: str
    verified: float
    false_optimal: int
    unsupported: int
    mean_seconds: float

    def cells(self) -> dict[str, str]:
        """Return this solver's line of the printed summary, as text by column heading."""
        return {
            "solver": short_label(self.solver),
            "form": self.form,
            "verified": percent(self.verified),
            'false "optimal"': f"{self.false_optimal:,}",
            "unsupported": f"{self.unsupported:,}",
            "mean seconds": f"{self.mean_seconds:.3g}",
        }


def solver_summaries(rows: Sequence[Row], failure: float) -> list[SolverSummary]:
    """Return each solver's success rate and mean time over the runs `rows`, primal and dual apart.

    In the mean, a problem with no verified answer counts as `failure` seconds.
    """
    summaries = []
    for (solver, form), seconds in _verified_seconds(rows).items():
        runs = [row for row in rows if (row.solver, row.form) == (solver, form)]
        is_verified = seconds < math.inf
        mean_seconds = math.inf
        if is_verified.any():
            mean_seconds = _shifted_geometric_mean(np.where(is_verified, seconds, failure))
        summary = SolverSummary(
            solver,
            form,
            verified=float(is_verified.mean()),
            false_optimal=sum(row.status == "optimal" and not row.report for row in runs),
            unsupported=sum(row.status == "unsupported" for row in runs),
            mean_seconds=mean_seconds,
        )
        summaries.append(summary)
    return summaries


def failure_seconds(rows: Sequence[Row], time_limit: float | None) -> float:
    """Return the seconds that a failed run counts as in a mean: far more than any run took."""
    return _FAILURE_FACTOR * max(1.0, time_limit or 0, *(row.seconds for row in rows))


def performance_ratios(rows: Sequence[Row]) -> dict[tuple[str, str], Floats]:
    """Return each solver's time on each problem, divided by the fastest verified time on it.

    `rows` are the runs. The keys are (solver, form), where form is "primal", "dual" or "both". The
    ratio is infinite where the solver has no verified answer.
    """
    seconds = _verified_seconds(rows)
    fastest = np.min(list(seconds.values()), axis=0)
    fastest[np.isinf(fastest)] = 1  # a problem that no solver solves counts against all
    return {key: times / fastest for key, times in seconds.items()}


def _verified_seconds(rows: Sequence[Row]) -> dict[tuple[str, str], Floats]:
    """Return each solver's time to a verified answer on each problem, or infinity if it has none.

    `rows` are the runs. The keys are (solver, form), where form is "primal", "dual" or "both".
    """
    problems = dict.fromkeys(row.problem for row in rows)
    index = {name: k for k, name in enumerate(problems)}
    keys = dict.fromkeys((row.solver, row.form) for row in rows)
    seconds = {key: np.full(len(problems), math.inf) for key in keys}
    for row in rows:
        if row.report:
            seconds[row.solver, row.form][index[row.problem]] = max(row.seconds, _MIN_SECONDS)
    return seconds


def percent(share: float) -> str:
    """Format a fraction as a whole percentage. Only exactly 0 and 1 are shown as 0% and 100%."""
    if 0 < share < 1:
        share = min(max(share, 0.01), 0.99)
    return f"{share:.0%}"


def _shifted_geometric_mean(seconds: Floats) -> float:
    """Return ``exp(mean(log(seconds + s))) - s`` for the shift s = 0.01."""
    return _SHIFT * math.expm1(np.log1p(seconds / _SHIFT).mean())


@public
@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabular, Sequence[Row]):
    """The results of a comparison of solvers: a sequence with one `Row` for each run.

    `svm` is the problem, or the dict of named problems, and `tol` the tolerance at which the
    answers were verified. A long comparison prints as its `summary`.
    """

    svm: Problem | Mapping[Hashable, Problem]
    tol: float
    rows: tuple[Row, ...]
    time_limit: float | None = None

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | Sequence[Row]:
        return self.rows[index]

    def __len__(self) -> int:
        return len(self.rows)

    def to_pandas(self) -> pd.DataFrame:
        """Return a data frame of each solver run's status, times, objectives and duality gap."""
        return with_plain_text(data_frame(self.records()))

    def summary(self) -> pd.DataFrame:
        """Return a data frame with one line for each solver and form, over all the problems.

        Its columns are ``solver``, ``form`` and

        verified
            The share of the problems on which its answer passes `verify`.
        false_optimal
            How often it claimed "optimal" with no such answer.
        unsupported
            How many of the problems it cannot take. They count as failures.
        mean_seconds
            The shifted geometric mean ``exp(mean(log(t + 0.01))) - 0.01``. For a failure, t is ten
            times the largest of 1 s, the time limit and the longest run of the whole study. With
            no verified answer at all the mean is infinite.
        """
        return with_plain_text(data_frame(solver_summaries(self, self._failure_seconds)))

    def records(self) -> list[dict[str, object]]:
        """Return a dict for each solver run, of its status, times, objectives and duality gap."""
        return [row.record() for row in self]

    @property
    def subject(self) -> str:
        """A one-line description of what was solved, such as "3 problems"."""
        svm = self.svm
        if isinstance(svm, Mapping):
            return counted(len(svm), "problem")
        if isinstance(svm, Primal):
            return f"primal of {svm.svm.summary()}"
        return svm.summary() if isinstance(svm, Statement) else "cvxpy problem"

    def table(self) -> Table:
        """Return the table to print: a line for each run, or for each solver in a long study."""
        lines = [row.cells() for row in self]
        notes = self._errors()
        has_names = isinstance(self.svm, Mapping)
        if has_names and len(lines) > _MAX_LINES:
            failure = self._failure_seconds
            lines = [summary.cells() for summary in solver_summaries(self, failure)]
            mean = f"The mean is geometric, shifted by {_SHIFT:g} s"
            notes.insert(0, f"{mean}, and a failure costs {failure:,.0f} s.")
        if len(self) > _MAX_LINES or len(notes) > _MAX_ERRORS:
            notes = notes[:_MAX_ERRORS]
            notes.append(f"to_pandas() has all {len(self):,} rows, with their errors.")
        header = [name for name in lines[0] if has_names or name != "problem"] if lines else []
        cells = [[line[name] for name in header] for line in lines[:_MAX_LINES]]
        if len(lines) > _MAX_LINES:
            cells.append(["..."] * len(header))
        return Table(f"Backends ({self.subject}) at tol={self.tol:g}", cells, header, notes)

    @property
    def _failure_seconds(self) -> float:
        """The seconds that a failed run counts as in each solver's mean time."""
        return failure_seconds(self, self.time_limit)

    def _errors(self) -> list[str]:
        """Return the distinct lines "solver: error message", with those of status "error" first."""
        rows = sorted((row for row in self if row.error), key=lambda row: row.status != "error")
        return list(dict.fromkeys(f"{short_label(row.solver)}: {row.error}" for row in rows))

    def __getstate__(self) -> State:
        return vars(self) | {"rows": [vars(row) for row in self.rows]}

    def __setstate__(self, state: State) -> None:
        vars(self).update(state, rows=tuple(Row(**row) for row in state["rows"]))
