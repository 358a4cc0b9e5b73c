"""The result of a command: its tables, its JSON data and its exit code."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Self

from svmopt.cli.advice import advice
from svmopt.display.tables import Table
from svmopt.errors import Message
from svmopt.kkt.report import Report
from svmopt.models.model import CONSTANT
from svmopt.models.parameters import Parameters
from svmopt.problems.statement import Statement

if TYPE_CHECKING:  # importing it loads the solvers, which a prediction does not need
    from svmopt.answers.solution import Solution


class Exit(IntEnum):
    """The exit codes of the command line. `BROKEN_PIPE` is what a shell reports for SIGPIPE."""

    OK = 0
    CHECK_FAILED = 1
    BAD_INPUT = 2
    NO_ANSWER = 3
    BUG = 4
    BROKEN_PIPE = 141


@dataclass(frozen=True)
class Outcome:
    """A command's result: `parts` to print, `data` for ``--json``, and whether it is `ok`."""

    parts: Sequence[Table | str]
    data: dict[str, Any]
    ok: bool = True
    summary: str | None = None  # follows the parts, on standard error

    def adding(self, data: dict[str, Any]) -> Self:
        """Return a copy of this command result, with the items of `data` added to its JSON."""
        return replace(self, data=self.data | data)


def attributes(result: object, names: str) -> dict[str, Any]:
    """Return a dict of the attributes of `result` that `names` lists, separated by spaces."""
    return {name: getattr(result, name) for name in names.split()}


def report_data(report: Report) -> dict[str, Any]:
    """Return the verdict and the figures of a KKT report for ``--json``."""
    inner = ("row_report", "has_alpha", "is_stretched", "least_objective", "diagnosis")
    figures = {name: value for name, value in vars(report).items() if name not in inner}
    return attributes(report, "ok failed cause") | figures


def solution_output(solution: "Solution", report: Report) -> tuple[Report, dict[str, Any]]:
    """Return a solution's KKT report with advice in command-line options, and its JSON data."""
    notes = [constant_note(solution.svm)] if solution.is_constant else map(advice, report.notes)
    report = replace(report, notes=tuple(notes))
    return report, {
        "problem": problem_data(solution.svm),
        "report": report_data(report),
        "is_constant": solution.is_constant,
    }


def constant_note(svm: Statement | Parameters) -> str:
    """Return the note that a model is constant (w = 0), with advice for its kind of problem."""
    return advice(Message(CONSTANT, svm.remedy))


def problem_data(svm: Statement) -> dict[str, Any]:
    """Return a problem's size, kernel and parameters for ``--json``."""
    n, d = svm.X.shape
    return {"rows": n, "features": d} | Parameters.of(svm).to_json()


def report_table(report: Report, svm: Statement) -> Table:
    """Return the table of a KKT report. That of a regression counts no misclassified rows."""
    table = report.table()
    if svm.classes is not None:
        return table
    return replace(table, rows=[row for row in table.rows if row[0] != "misclassified"])
