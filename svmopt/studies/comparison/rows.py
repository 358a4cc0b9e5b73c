"""One row of a comparison: what a solver claimed, how long it took, and what the check found."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from svmopt.answers.solution import Solution
from svmopt.display.words import clipped, without_numpy
from svmopt.kkt.report import Report

#: The `Row.form` of a solver that is given the statement, and not a primal or a dual.
BOTH = "both"
_MAX_LABEL_LENGTH = 40  # room for a setting, and half a line of a terminal
_PARTS_OF_GAP = ("stationarity", "complementarity")


@dataclass(frozen=True, eq=False)
class Row:
    """The result of running one solver on the primal or the dual of one problem.

    Attributes
    ----------
    solver : str
        Its label, or its name in lower case.
    form : str
        "primal" or "dual"; "both" for the native solver, LIBSVM and a function.
    status : str
        What the solver claimed, in cvxpy's words; or "unsupported", or "error".
    seconds : float
        Wall-clock time to build, compile and solve: the median of `times`.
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
    accuracy : float or None
        The value given to the solver's tolerances, or None if it kept its own.
    times : tuple of float
        The seconds of each repeat, in order.
    is_undecided : bool
        Whether the check failed only because it found no accurate bound of its own. The answer
        may then be right.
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
    accuracy: float | None = None
    times: tuple[float, ...] = ()
    is_undecided: bool = False

    @property
    def support(self) -> int | None:
        """The number of support vectors, if the answer is an SVM's."""
        return None if self.solution is None or self.report is None else len(self.report.support)

    @property
    def residual(self) -> float:
        """The verified error: the largest of the relative gap and the other KKT residuals.

        It is NaN if there is no answer, or if the check is undecided.
        """
        return math.nan if self.report is None or self.is_undecided else self.report.residual

    @property
    def failed(self) -> str:
        """The conditions that the answer fails, such as "primal feasibility", or "" if none.

        The two parts of the relative gap are not named beside it.
        """
        if self.report is None or self.is_undecided:
            return ""
        names = self.report.failed
        implied = _PARTS_OF_GAP if "relative_gap" in names else ()
        return ", ".join(name.replace("_", " ") for name in names if name not in implied)

    @property
    def is_false_optimal(self) -> bool:
        """Whether the solver claimed "optimal" for an answer that the check shows to be off.

        The error must exceed both the check's tolerance and any accuracy that was asked for.
        """
        if self.status != "optimal" or self.is_undecided:
            return False
        return self.report is None or not self.residual <= max(self.report.tol, self.accuracy or 0)

    @property
    def verdict(self) -> str:
        """The result of the check: "passed", "FAILED", "undecided" or "no answer"."""
        if self.report is None:
            return "no answer"
        if self.is_undecided:
            return "undecided"
        return "passed" if self.report else "FAILED"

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
            "accuracy": self.accuracy,
            "residual": self.residual,
            "failed": self.failed,
            "undecided": self.is_undecided,
        }

    def cells(self) -> dict[str, str]:
        """Return this solver run's line of the printed comparison, as text by column heading."""
        report = self.report
        has_run = self.status != "unsupported"
        return {
            "problem": "" if self.problem is None else short_label(self.problem),
            "solver": short_label(self.solver),
            "form": self.form,
            "accuracy": accuracy_text(self.accuracy),
            "claimed": self.status,
            "verify": self.verdict,
            "objective": "" if report is None else f"{report.primal_objective:.9g}",
            "gap": "" if report is None or self.is_undecided else f"{report.relative_gap:.1e}",
            "support": "" if self.support is None else f"{self.support:,}",
            "iters": "" if self.iterations is None else f"{self.iterations:,}",
            "seconds": f"{self.seconds:.4f}" if has_run else "",
            "compile": f"{self.compile_seconds:.4f}" if has_run else "",
            "failed on": self.failed,
        }

    def __repr__(self) -> str:
        return f"Row({', '.join(filter(None, self.cells().values()))})"


def accuracy_text(accuracy: float | None) -> str:
    """Return an accuracy in scientific notation, such as "1e-03", or "" for None."""
    return "" if accuracy is None else np.format_float_scientific(accuracy, precision=2, trim="-")


def short_label(label: Hashable) -> str:
    """Return a user's name for a solver or a problem as text of at most 40 characters."""
    return clipped(without_numpy(str(label)), _MAX_LABEL_LENGTH)
