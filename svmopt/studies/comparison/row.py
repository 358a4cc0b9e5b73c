"""The record of one run."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from svmopt.answers.solution import Solution
from svmopt.display.words import clipped, without_numpy
from svmopt.kkt.report import Report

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
