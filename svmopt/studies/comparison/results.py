"""What `compare` returns, as a sequence, as data frames and in print."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, overload

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.builders.primal import Primal
from svmopt.data.arrays import Floats
from svmopt.display.tables import Table, Tabular, data_frame, with_plain_text
from svmopt.display.words import clipped, counted, without_numpy
from svmopt.kkt.report import Report
from svmopt.pickling import State, public
from svmopt.problems.statement import Statement

#: The form of a solver that is handed the statement, and not a program.
BOTH = "both"
_LONGEST_LABEL = 40  # characters: room for a setting, and half a line of a terminal


@dataclass(frozen=True, eq=False)
class Row:
    """One solver on one form of one problem.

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

    def record(self) -> dict[str, Any]:
        """Return the row and the main figures of its report, as plain values."""
        figures = ("primal_objective", "dual_objective", "relative_gap")
        rest = ("support", "seconds", "compile_seconds", "error", "iterations", "problem")
        return (
            {"solver": self.solver, "form": self.form, "status": self.status}
            | {"ok": bool(self.report)}
            | {name: getattr(self.report, name, math.nan) for name in figures}
            | {name: getattr(self, name) for name in rest}
        )

    def cells(self) -> dict[str, str]:
        """Return the text under each heading of a table."""
        report = self.report
        return {
            "problem": "" if self.problem is None else short(self.problem),
            "solver": short(self.solver),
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


def short(label: Hashable) -> str:
    """Return a user's name for a solver or a problem, fit for a table or a legend."""
    return clipped(without_numpy(str(label)), _LONGEST_LABEL)


#: Seconds added to each time in a geometric mean. It is about what cvxpy takes to compile a small
#: problem, and without it the noise in the shortest times would outweigh the long ones.
SHIFT = 0.01
# A failure costs this many times the longest run, or the time limit, or at least of one second.
_PENALTY, _LEAST_RUN = 10, 1.0
_TICK = 1e-9  # seconds: a clock can read the same twice


class Standing(NamedTuple):
    """One solver on one form, over all the problems. See `Comparison.summary`."""

    solver: str
    form: str
    verified: float
    false_optimal: int
    unsupported: int
    mean_seconds: float

    def cells(self) -> dict[str, str]:
        """Return the text under each heading of a table."""
        return {
            "solver": short(self.solver),
            "form": self.form,
            "verified": percent(self.verified),
            'false "optimal"': f"{self.false_optimal:,}",
            "unsupported": f"{self.unsupported:,}",
            "mean seconds": f"{self.mean_seconds:.3g}",
        }


def standings(rows: Sequence[Row], failure: float) -> list[Standing]:
    """Return each solver's figures, if a problem with no verified answer costs `failure`."""
    found = []
    for entry, seconds in verified_seconds(rows).items():
        own, passed = [row for row in rows if (row.solver, row.form) == entry], seconds < math.inf
        false = sum(row.status == "optimal" and not row.report for row in own)
        unsupported = sum(row.status == "unsupported" for row in own)
        mean = _shifted_mean(np.where(passed, seconds, failure)) if passed.any() else math.inf
        found.append(Standing(*entry, float(passed.mean()), false, unsupported, mean))
    return found


def failure_seconds(rows: Sequence[Row], time_limit: float | None) -> float:
    """Return the cost of a failure: far more than any run took, however quickly it failed."""
    return _PENALTY * max(_LEAST_RUN, time_limit or 0, *(row.seconds for row in rows))


def performance_ratios(rows: Sequence[Row]) -> dict[tuple[str, str], Floats]:
    """Return each time over the least for its problem, and infinity with no verified answer."""
    seconds = verified_seconds(rows)
    least = np.min(list(seconds.values()), axis=0)
    least[np.isinf(least)] = 1  # a problem that nobody solves counts against all
    return {entry: own / least for entry, own in seconds.items()}


def verified_seconds(rows: Sequence[Row]) -> dict[tuple[str, str], Floats]:
    """Return, by solver and form, the time to a verified answer for each problem, or infinity."""
    place = {name: k for k, name in enumerate(dict.fromkeys(row.problem for row in rows))}
    entries = dict.fromkeys((row.solver, row.form) for row in rows)
    seconds = {entry: np.full(len(place), math.inf) for entry in entries}
    for row in rows:
        if row.report:
            seconds[row.solver, row.form][place[row.problem]] = max(row.seconds, _TICK)
    return seconds


def percent(share: float) -> str:
    """Return a share in whole percent, where only all is 100% and only none is 0%."""
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


def _shifted_mean(seconds: Floats) -> float:
    """Return ``exp(mean(log(t + SHIFT))) - SHIFT``."""
    return SHIFT * math.expm1(np.log1p(seconds / SHIFT).mean())


_MOST_LINES, _MOST_ERRORS = 30, 8  # together they fill a screen


@public
@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabular, Sequence[Row]):
    """The rows of `compare`, as a sequence, with the `svm` and the `tol` they were judged by.

    If the problems have names, `svm` is the dict of them. A long study prints as its `summary`.
    """

    svm: Any  # a statement or a cvxpy problem, or a dict of them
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

    def to_pandas(self) -> Any:
        """Return a data frame with one line a row, and the main figures of its report."""
        return with_plain_text(data_frame(self.records()))

    def summary(self) -> Any:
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
        return with_plain_text(data_frame(standings(self, self._failure_seconds)))

    def records(self) -> list[dict[str, Any]]:
        return [row.record() for row in self]

    @property
    def subject(self) -> str:
        """What was compared, in a line."""
        if isinstance(svm := self.svm, Mapping):
            return counted(len(svm), "problem")
        if isinstance(svm, Primal):
            return f"primal of {svm.svm.summary()}"
        return svm.summary() if isinstance(svm, Statement) else "cvxpy problem"

    def table(self) -> Table:
        lines, notes = [row.cells() for row in self], self._errors()
        are_named = isinstance(self.svm, Mapping)
        if are_named and len(lines) > _MOST_LINES:
            failure = self._failure_seconds
            lines = [standing.cells() for standing in standings(self, failure)]
            mean = f"The mean is geometric, shifted by {SHIFT:g} s"
            notes.insert(0, f"{mean}, and a failure costs {failure:,.0f} s.")
        if len(self) > _MOST_LINES or len(notes) > _MOST_ERRORS:
            notes[_MOST_ERRORS:] = [f"to_pandas() has all {len(self):,} rows, with their errors."]
        header = [name for line in lines[:1] for name in line if are_named or name != "problem"]
        cells = [[line[name] for name in header] for line in lines[:_MOST_LINES]]
        cells += [["..."] * len(header)] * (len(lines) > _MOST_LINES)
        return Table(f"Backends ({self.subject}) at tol={self.tol:g}", cells, header, notes)

    @property
    def _failure_seconds(self) -> float:
        return failure_seconds(self, self.time_limit)

    def _errors(self) -> list[str]:
        """Return each solver's reasons for no answer, once, with the crashes first."""
        rows = sorted((row for row in self if row.error), key=lambda row: row.status != "error")
        return list(dict.fromkeys(f"{short(row.solver)}: {row.error}" for row in rows))

    def __getstate__(self) -> State:
        return vars(self) | {"rows": [vars(row) for row in self.rows]}

    def __setstate__(self, state: State) -> None:
        vars(self).update(state, rows=tuple(Row(**row) for row in state["rows"]))
