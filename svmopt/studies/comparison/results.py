"""What `compare` returns, as a sequence, as data frames and in print."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

from svmopt.builders.primal import Primal
from svmopt.display.tables import Table, Tabular, data_frame, with_plain_text
from svmopt.display.words import counted
from svmopt.pickling import State, public
from svmopt.problems.statement import Statement
from svmopt.studies.comparison import scores
from svmopt.studies.comparison.row import Row, short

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
        return with_plain_text(data_frame(scores.standings(self, self._failure_seconds)))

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
            lines = [standing.cells() for standing in scores.standings(self, failure)]
            mean = f"The mean is geometric, shifted by {scores.SHIFT:g} s"
            notes.insert(0, f"{mean}, and a failure costs {failure:,.0f} s.")
        if len(self) > _MOST_LINES or len(notes) > _MOST_ERRORS:
            notes[_MOST_ERRORS:] = [f"to_pandas() has all {len(self):,} rows, with their errors."]
        header = [name for line in lines[:1] for name in line if are_named or name != "problem"]
        cells = [[line[name] for name in header] for line in lines[:_MOST_LINES]]
        cells += [["..."] * len(header)] * (len(lines) > _MOST_LINES)
        return Table(f"Backends ({self.subject}) at tol={self.tol:g}", cells, header, notes)

    @property
    def _failure_seconds(self) -> float:
        return scores.failure_seconds(self, self.time_limit)

    def _errors(self) -> list[str]:
        """Return each solver's reasons for no answer, once, with the crashes first."""
        rows = sorted((row for row in self if row.error), key=lambda row: row.status != "error")
        return list(dict.fromkeys(f"{short(row.solver)}: {row.error}" for row in rows))

    def __getstate__(self) -> State:
        return vars(self) | {"rows": [vars(row) for row in self.rows]}

    def __setstate__(self, state: State) -> None:
        vars(self).update(state, rows=tuple(Row(**row) for row in state["rows"]))
