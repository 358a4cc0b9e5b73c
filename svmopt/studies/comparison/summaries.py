"""Each solver's success rate and time over all the problems of a comparison."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svmopt.data.arrays import Floats
from svmopt.studies.comparison.rows import Row, accuracy_text, short_label

#: Seconds added to each time in a geometric mean. It is about what cvxpy takes to compile a small
#: problem, and without it the noise in the shortest times would outweigh the long ones.
SHIFT = 0.01
# A failure counts as this many times the longest run, the time limit or one second.
_FAILURE_FACTOR = 10
_MIN_SECONDS = 1e-9  # a clock can read the same twice, and ratios divide by a time


class SolverSummary(NamedTuple):
    """One solver's success rate and mean time over all the compared problems, primal or dual."""

    solver: str
    form: str
    accuracy: float | None
    verified: float
    false_optimal: int
    unsupported: int
    mean_seconds: float

    def cells(self) -> dict[str, str]:
        """Return this solver's line of the printed summary, as text by column heading."""
        return {
            "solver": short_label(self.solver),
            "form": self.form,
            "accuracy": accuracy_text(self.accuracy),
            "verified": percent(self.verified),
            'false "optimal"': f"{self.false_optimal:,}",
            "unsupported": f"{self.unsupported:,}",
            "mean seconds": f"{self.mean_seconds:.3g}",
        }


def solver_summaries(rows: Sequence[Row], failure: float) -> list[SolverSummary]:
    """Return the success rate and mean time of each solver, form and accuracy among `rows`.

    In the mean, a problem with no verified answer counts as `failure` seconds.
    """
    groups = defaultdict(list)
    for row in rows:
        groups[row.solver, row.form, row.accuracy].append(row)
    summaries = []
    for setting, runs in groups.items():
        seconds = np.array([_verified_seconds(row) for row in runs])
        is_verified = seconds < math.inf
        mean_seconds = math.inf
        if is_verified.any():
            mean_seconds = _shifted_geometric_mean(np.where(is_verified, seconds, failure))
        summary = SolverSummary(
            *setting,
            verified=float(is_verified.mean()),
            false_optimal=sum(row.is_false_optimal for row in runs),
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
    ratio is infinite where the solver has no verified answer. Of a solver's runs at several
    accuracies, the fastest that is verified counts.
    """
    problems = dict.fromkeys(row.problem for row in rows)
    index = {name: k for k, name in enumerate(problems)}
    seconds: dict[tuple[str, str], Floats] = defaultdict(lambda: np.full(len(problems), math.inf))
    for row in rows:
        times = seconds[row.solver, row.form]
        k = index[row.problem]
        times[k] = min(times[k], _verified_seconds(row))
    fastest = np.min(list(seconds.values()), axis=0)
    fastest[np.isinf(fastest)] = 1  # a problem that no solver solves counts against all
    return {key: times / fastest for key, times in seconds.items()}


def _verified_seconds(row: Row) -> float:
    """Return a run's time to a verified answer, or infinity if it has none."""
    return max(row.seconds, _MIN_SECONDS) if row.report else math.inf


def percent(share: float) -> str:
    """Format a fraction as a whole percentage. Only exactly 0 and 1 are shown as 0% and 100%."""
    if 0 < share < 1:
        share = min(max(share, 0.01), 0.99)
    return f"{share:.0%}"


def _shifted_geometric_mean(seconds: Floats) -> float:
    """Return ``exp(mean(log(seconds + s))) - s`` for the shift s = 0.01."""
    return SHIFT * math.expm1(np.log1p(seconds / SHIFT).mean())
