"""The speed targets: for each kind of work, a geometric mean of ratios and the worst case."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cvxpy as cp
import target_cases
from datasets import Source
from measuring import geometric_mean, table, three_digits, time_tasks
from target_cases import BACKENDS, Case

from svmopt import AccuracyWarning, SolverError


class Target(NamedTuple):
    """A line of the table: the time of the task `numerator` over that of the task `denominator`.

    It covers the cases of one `group`, or all of them. `worst` picks the worst of the ratios.
    """

    work: str
    goal: str
    numerator: str
    denominator: str = "svmopt"
    group: str | None = None
    worst: Callable[..., str] = min


class Part(NamedTuple):
    """Cases that can be run on their own, and the targets that they measure.

    A task is repeated until it has used `budget` seconds.
    """

    cases: Callable[[Source], Iterator[Case]]
    budget: float
    targets: Sequence[Target]


class Outcome(NamedTuple):
    """The time of each task of a case, and whether svmopt's answers were right."""

    name: str
    group: str | None
    seconds: dict[str, float]
    is_right: bool


PARTS = {
    "edited": Part(
        target_cases.edited_models,
        0.5,
        [
            Target(f"`{call}` and `verify`, {rows} rows, against cvxpy", goal, "cvxpy", call, group)
            for call in ("solve(edited)", "edited.solve()")
            for rows, goal, group in (
                ("5,000 to 10,000", "8×", "large"),
                ("50 to 10,000", "worst 1×", None),
            )
        ],
    ),
    "dual": Part(
        target_cases.kernel_duals,
        0.1,
        [
            Target(f"RBF `build_dual` on {name}, against cvxpy", "worst 0.95×", "cvxpy", group=name)
            for name in BACKENDS
        ],
    ),
    "rbf": Part(
        target_cases.rbf_fits,
        0.7,
        [
            Target("RBF at C = 1, against `SVC`", "5×", "SVC"),
            Target("RBF at C = 1, against intelex `SVC`", "3×", "intelex SVC"),
        ],
    ),
    "passes": Part(
        target_cases.rbf_passes,
        0.4,
        [Target("RBF at C = 1, in passes", "at most 3×", "svmopt", "one pass", worst=max)],
    ),
    "range": Part(
        target_cases.rbf_range,
        0.15,
        [Target("RBF at any C and γ, against `SVC`", "5×, worst 1×", "SVC")],
    ),
    "classes": Part(
        target_cases.multiclass_fits,
        0.5,
        [
            Target(f"4 to 26 classes, {name}, against `SVC`", "3×, worst 1×", "SVC", group=kernel)
            for name, kernel in (("RBF", "rbf"), ("linear", "linear"))
        ],
    ),
    "grid": Part(
        target_cases.grid_searches,
        1.5,
        [Target("A 10 × 10 grid in 5 folds, against liquidSVM", "2×, worst 1×", "liquidSVM")],
    ),
    "small": Part(
        target_cases.small_linear_fits,
        0.3,
        [Target("Small linear problems, against ReHLine", "4×, worst 1×", "ReHLine")],
    ),
}


def _run(case: Case, budget: float) -> Outcome:
    """Time the tasks of a case and check svmopt's answers. A failed solve gives no times."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            timings = time_tasks(case.tasks, repeats=5, budget=budget, pause=0.02)
        except (SolverError, cp.SolverError) as error:
            print(f"{case.name}: {error}")
            return Outcome(case.name, case.group, {}, False)
    has_warned = any(issubclass(warning.category, AccuracyWarning) for warning in caught)
    answers = {task: timing.result for task, timing in timings.items()}
    seconds = {task: timing.seconds for task, timing in timings.items()}
    return Outcome(case.name, case.group, seconds, case.check(answers) and not has_warned)


def _ratios(target: Target, outcomes: Sequence[Outcome]) -> dict[str, float]:
    """Return a target's ratio in each case in which both of its tasks were timed, by name."""
    return {
        outcome.name: outcome.seconds[target.numerator] / outcome.seconds[target.denominator]
        for outcome in outcomes
        if {target.numerator, target.denominator} <= outcome.seconds.keys()
    }


def _described(outcome: Outcome, targets: Sequence[Target]) -> str:
    """Return a line of text with a case's times, its ratios and any failure of its check."""
    cells = [f"{task} {three_digits(1e3 * time)} ms" for task, time in outcome.seconds.items()]
    by_tasks = {(target.numerator, target.denominator): target for target in targets}
    for target in by_tasks.values():
        cells += [f"{three_digits(ratio)}×" for ratio in _ratios(target, [outcome]).values()]
    if not outcome.is_right:
        cells.append("NOT VERIFIED")
    return f"{outcome.name}: {'  '.join(cells)}"


def _summary(target: Target, outcomes: Sequence[Outcome]) -> list[str]:
    """Return the table's cells for one target."""
    outcomes = [outcome for outcome in outcomes if target.group in (None, outcome.group)]
    ratios = _ratios(target, outcomes)
    if not ratios:
        return [target.work, target.goal, "not measured", "", "", ""]
    worst = target.worst(ratios, key=ratios.get)
    figures = [f"{three_digits(x)}×" for x in (geometric_mean(ratios.values()), ratios[worst])]
    verified = f"{sum(outcome.is_right for outcome in outcomes)} of {len(outcomes)}"
    return [target.work, target.goal, *figures, worst, verified]


def measure(source: Source, parts: Sequence[str]) -> str:
    """Return the table of the targets of these `PARTS`, and print each case's times on the way."""
    lines = []
    for name in parts:
        part = PARTS[name]
        outcomes = []
        for case in part.cases(source):
            outcomes.append(_run(case, part.budget))
            print(f"{name}, {_described(outcomes[-1], part.targets)}", flush=True)
        lines += [_summary(target, outcomes) for target in part.targets]
    return table(["Work", "Target", "Geometric mean", "Worst", "Worst case", "Verified"], lines)
