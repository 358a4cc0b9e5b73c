"""The result of `compare`, as a sequence of rows, a table, a data frame or LaTeX."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias, overload

from svmopt.builders.primal import Primal
from svmopt.display import latex
from svmopt.display.tables import Table, Tabular, data_frame, with_plain_text
from svmopt.display.words import counted
from svmopt.duality import internals
from svmopt.pickling import State, public
from svmopt.problems.statement import Statement
from svmopt.studies.comparison.rows import Row, short_label
from svmopt.studies.comparison.summaries import SHIFT, failure_seconds, solver_summaries

if TYPE_CHECKING:
    import pandas as pd

#: What `compare` can solve. A `Primal`, edited or not, is a cvxpy problem.
Problem: TypeAlias = Statement | internals.Problem

# A printed table and its error messages together fill a screen, for each accuracy.
_MAX_LINES = 30
_MAX_ERRORS = 8
_OPTIONAL_COLUMNS = ("problem", "accuracy", "failed on")  # shown only if some row fills them
_TEXT_COLUMNS = ("problem", "solver", "form", "claimed", "verify")
_NOT_IN_LATEX = ("support", "iters", "compile", "failed on")  # the rest fill the width of a page


@public
@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabular, Sequence[Row]):
    """The results of a comparison of solvers: a sequence with one `Row` for each run.

    `svm` is the problem, or the dict of named problems, and `tol` the tolerance at which the
    answers were verified. A long comparison prints as its `summary`. `time_limit`, `accuracies`
    and `repeats` are as `compare` was given them.
    """

    svm: Problem | Mapping[Hashable, Problem]
    tol: float
    rows: tuple[Row, ...]
    time_limit: float | None = None
    accuracies: tuple[float, ...] = ()
    repeats: int = 1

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

        Its columns are ``solver``, ``form``, ``accuracy`` if there are accuracies, and

        verified
            The share of the problems on which its answer passes `verify`.
        false_optimal
            How often it claimed "optimal" for an answer that the check shows to be off by more
            than `tol`, and by more than any accuracy that was asked for.
        unsupported
            How many of the problems it cannot take. They count as failures.
        mean_seconds
            The shifted geometric mean ``exp(mean(log(t + 0.01))) - 0.01``. For a failure, t is ten
            times the largest of 1 s, the time limit and the longest run of the whole study. With
            no verified answer at all the mean is infinite.
        """
        frame = data_frame(solver_summaries(self, self._failure_seconds))
        return with_plain_text(frame if self.accuracies else frame.drop(columns="accuracy"))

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

    @property
    def notes(self) -> list[str]:
        """Sentences on what the columns leave unsaid, such as which solver took no accuracy."""
        notes = []
        if self.accuracies:
            untuned = dict.fromkeys(short_label(row.solver) for row in self if row.accuracy is None)
            why = "has no tolerance option that svmopt knows, so it ran at its own accuracy"
            notes += [f"{solver} {why}." for solver in untuned]
        if any(row.is_undecided for row in self):
            notes.append("Undecided: the check found no bound, so the answer may be right.")
        if self.repeats > 1:
            notes.append(
                f"Times are medians of {self.repeats} interleaved runs with no warm start, and "
                "include cvxpy's compilation."
            )
        return notes

    def table(self) -> Table:
        """Return the table to print: a line for each run, or for each solver in a long study."""
        header, lines = self._lines()
        errors = self._errors()
        if len(self) > self._max_lines or len(errors) > _MAX_ERRORS:
            errors = errors[:_MAX_ERRORS]
            errors.append(f"to_pandas() has all {len(self):,} rows, with their errors.")
        cells = [[line[name] for name in header] for line in lines[: self._max_lines]]
        if len(lines) > self._max_lines:
            cells.append(["..."] * len(header))
        title = f"Backends ({self.subject}) at tol={self.tol:g}"
        return Table(title, cells, header, self._table_notes() + errors)

    def to_latex(self) -> str:
        """Return the printed table as a LaTeX ``tabular``, which needs no package.

        No line is cut. So that it fits a page, the failed conditions are in numbered notes, and the
        counts of support vectors and iterations and cvxpy's share of the time are left out.
        """
        header, lines = self._lines()
        failures: dict[str, int] = {}
        for line in lines:
            if line.get("failed on"):
                number = failures.setdefault(line["failed on"], len(failures) + 1)
                line["verify"] += f" ({number})"
        header = [name for name in header if name not in _NOT_IN_LATEX]
        cells = [
            [line[name] if name in _TEXT_COLUMNS else latex.figure(line[name]) for name in header]
            for line in lines
        ]
        align = "".join("l" if name in _TEXT_COLUMNS else "r" for name in header)
        notes = [
            f"{self.subject}; verified to a tolerance of {self.tol:g}.",
            *(f"({number}) Failed on {names}." for names, number in failures.items()),
            *self._table_notes(),
        ]
        return latex.tabular(header, cells, align=align, notes=notes)

    @property
    def _max_lines(self) -> int:
        """The most lines that are printed."""
        return _MAX_LINES * max(len(self.accuracies), 1)

    @property
    def _is_summarised(self) -> bool:
        """Whether a table has a line for each solver over all problems, and not for each run."""
        return isinstance(self.svm, Mapping) and len(self) > self._max_lines

    def _lines(self) -> tuple[list[str], list[dict[str, str]]]:
        """Return the headings of a table's columns, and each line as text by heading."""
        if self._is_summarised:
            lines = [summary.cells() for summary in solver_summaries(self, self._failure_seconds)]
        else:
            lines = [row.cells() for row in self]
        empty = [name for name in _OPTIONAL_COLUMNS if not any(line.get(name) for line in lines)]
        header = [name for name in lines[0] if name not in empty] if lines else []
        return header, lines

    def _table_notes(self) -> list[str]:
        """Return `notes`, after the definition of the mean time if a table shows one."""
        if not self._is_summarised:
            return self.notes
        mean = f"The mean is geometric, shifted by {SHIFT:g} s"
        return [f"{mean}, and a failure costs {self._failure_seconds:,.0f} s.", *self.notes]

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
