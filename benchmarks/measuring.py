"""Timing, memory measurement, reference objectives and Markdown tables for the benchmarks."""

import os
import re
import time
import tracemalloc
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from datasets import Matrix
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

DOCS = Path(__file__).resolve().parent.parent / "docs"


#: A line of a table: its leading cells, and its ratios. A ratio of None leaves its cell empty.
RatioRow = tuple[Sequence[object], Sequence[float | None]]


class Timing(NamedTuple):
    """The shortest time that a task took, and what its last run returned."""

    seconds: float
    result: Any


def time_tasks(
    tasks: Mapping[Hashable, Callable[[], object]],
    *,
    repeats: int = 7,
    least_repeats: int = 1,
    budget: float = 3.0,
    pause: float = 0.15,
) -> dict[Hashable, Timing]:
    """Run each task up to `repeats` times, and return its `Timing` by name.

    The tasks take turns, so that a busy machine slows them all alike. A task that has used `budget`
    seconds in total is not run again, once it has run `least_repeats` times. Each run follows a
    sleep of `pause` seconds.
    """
    times = {name: [] for name in tasks}
    results = {}
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    for _ in range(repeats):
        for name, task in tasks.items():
            if sum(times[name]) < budget or len(times[name]) < least_repeats:
                time.sleep(pause)  # lets the last task's threads stop spinning
                start = time.perf_counter()
                results[name] = task()
                times[name].append(time.perf_counter() - start)
                if cores:  # liquidSVM leaves this thread bound to one core
                    os.sched_setaffinity(0, cores)
    return {name: Timing(min(times[name]), results[name]) for name in tasks}


def fit_quietly(model: BaseEstimator, X: Matrix, y: np.ndarray) -> BaseEstimator:
    """Return ``model.fit(X, y)``, without scikit-learn's warnings about convergence."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(X, y)


def peak_bytes(task: Callable[[], object]) -> int:
    """Return the most memory that Python and NumPy take while `task` runs."""
    tracemalloc.start()
    try:
        task()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def linear_objective(X: Matrix, y: np.ndarray, w: np.ndarray, b: float, p: float = 1.0) -> float:
    """Return a linear SVM's primal objective at C = 1, computed without svmopt."""
    return w @ w / 2 + np.sum(np.maximum(1 - y * (X @ w + b), 0) ** p)


def rbf_objective(
    X: Matrix, y: np.ndarray, gamma: float, support: np.ndarray, coefficients: np.ndarray, b: float
) -> float:
    """Return an RBF SVM's primal objective at C = 1 and p = 1, computed without svmopt."""
    blocks = (X[start : start + 1000] for start in range(0, X.shape[0], 1000))
    f = np.concatenate([rbf_kernel(B, X[support], gamma=gamma) @ coefficients for B in blocks])
    return coefficients @ f[support] / 2 + np.sum(np.maximum(1 - y * (f + b), 0))


def geometric_mean(values: Iterable[float]) -> float:
    """Return the geometric mean of positive numbers."""
    return float(np.exp(np.mean(np.log(list(values)))))


def three_digits(value: float) -> str:
    """Format a positive number with at least three significant digits, and no exponent."""
    decimals = max(0, 2 - int(np.floor(np.log10(value))))
    return f"{value:,.{decimals}f}"


def time_and_excess(seconds: float, excess: float) -> str:
    """Format a time in milliseconds, and in brackets the relative excess of its objective."""
    shown = f"{excess:.0e}" if excess > 1e-13 else "0"
    return f"{three_digits(1e3 * seconds)} ({shown})"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table whose columns after the first are right-aligned."""
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, rule, *rows))


def table_with_means(
    header: Sequence[str],
    groups: Iterable[Sequence[RatioRow]],
    worst: Callable[[Sequence[float]], float] = min,
) -> str:
    """Return a Markdown table of groups of rows that end in ratios.

    Under each group of several rows stand the geometric mean and the `worst` of each ratio.
    """
    lines = []
    for group in groups:
        for cells, ratios in group:
            lines.append(
                [*cells, *(three_digits(ratio) + "×" if ratio else "" for ratio in ratios)]
            )
        if len(group) == 1:
            continue
        columns = zip(*(ratios for _, ratios in group), strict=True)
        columns = [[ratio for ratio in column if ratio] for column in columns]
        padding = [""] * (len(header) - 1 - len(columns))
        for title, summarise in (("Geometric mean", geometric_mean), ("Worst", worst)):
            summaries = [f"**{three_digits(summarise(column))}×**" for column in columns]
            lines.append([f"**{title}**", *padding, *summaries])
    return table(header, lines)


def publish(name: str, text: str) -> None:
    """Replace what stands between ``<!-- name -->`` and ``<!-- end -->`` on the benchmarks page."""
    path = DOCS / "reference" / "benchmarks.md"
    pattern = re.compile(rf"<!-- {name} -->\n.*?<!-- end -->", re.DOTALL)
    new, count = pattern.subn(
        lambda _: f"<!-- {name} -->\n{text}\n<!-- end -->", path.read_text("utf-8")
    )
    if count != 1:
        raise SystemExit(f"{path} needs exactly one '<!-- {name} -->' ... '<!-- end -->' pair.")
    path.write_text(new, "utf-8")
