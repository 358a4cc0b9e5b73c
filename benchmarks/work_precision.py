"""The work-precision plot in docs/comparing.md: six solvers on one real data set."""

from importlib.metadata import version
from pathlib import Path

import datasets
from matplotlib.figure import Figure
from measuring import DOCS, table, three_digits

from svmopt import SVM, compare, plot
from svmopt.studies.comparison import Row

NAME = "german.numer"
MAX_ROWS = 1000
SOLVERS = ["native", "libsvm", "clarabel", "ecos", "osqp", "scs"]
ACCURACIES = [10.0**-k for k in range(1, 11)]
REPEATS = 5
ERRORS = [1e-3, 1e-6, 1e-9]


def least_milliseconds(rows: list[Row], error: float) -> str:
    """Return the least time among the runs whose verified error is at most `error`, as text."""
    times = [row.seconds for row in rows if row.residual <= error]
    return three_digits(1000 * min(times)) if times else "not reached"


def measure(folder: Path) -> str:
    """Save the plot, and return a table of each solver's time to reach some errors."""
    svm = SVM(*datasets.dense_subsample(folder, NAME, MAX_ROWS))
    comparison = compare(svm, SOLVERS, accuracies=ACCURACIES, repeats=REPEATS)

    figure = Figure(figsize=(8, 4.8), layout="constrained")
    ax = plot.work_precision(comparison, ax=figure.subplots())
    ax.set_title(f"{NAME}: {comparison.subject}", fontsize="medium")
    figure.savefig(DOCS / "images" / "work_precision.png", dpi=110, metadata={"Software": None})

    lines = []
    for curve in dict.fromkeys((row.solver, row.form) for row in comparison):
        rows = [row for row in comparison if (row.solver, row.form) == curve]
        lines.append([*curve, *(least_milliseconds(rows, error) for error in ERRORS)])
    header = ["Solver", "Form", *(f"To {error:.0e}, ms" for error in ERRORS)]
    others = ", ".join(f"{name} {version(name)}" for name in ("ecos", "osqp", "scs"))
    return f"{table(header, lines)}\n\nThe other backends: {others}."
