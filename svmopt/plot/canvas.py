"""Axes, colours, legends and text that all the plots share."""

import math
from collections.abc import Collection
from typing import Any

from matplotlib import rcParams
from matplotlib.axes import Axes

from svmopt.answers.solution import Solution
from svmopt.kkt.report import Report
from svmopt.problems.classification import BinaryClassification

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
RED = "#D55E00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY)
BLACK = "#222222"
GREY = "#888888"
LINE_STYLES = ("-", "--", "-.", ":")
MARKERS = "osD^v<>ph"

#: Keyword arguments of a matplotlib call, which takes values of many types.
Options = dict[str, Any]

_LEGEND_ROWS = 18  # as many as fit beside a new figure
_AXES_INCHES = 5.5
_LEGEND_HANDLE_INCHES = 0.6
_LETTER_INCHES = 0.07


def labelled_axes(
    ax: Axes | None, title: str, xlabel: str, ylabel: str, *, width: float = 6
) -> Axes:
    """Set the title and axis labels of `ax`, and return it.

    If `ax` is None, a new figure that is `width` inches wide supplies the axes.
    """
    if ax is None:
        from matplotlib import pyplot  # a caller who brings axes may not want its global state

        _, ax = pyplot.subplots(figsize=(width, 4.2), layout="constrained")
    elif not isinstance(ax, Axes):
        raise TypeError(
            f"ax must be one matplotlib Axes, not {type(ax).__name__}. "
            "Pass one of those that pyplot.subplots returns, or leave it out."
        )
    ax.set_title(escape_math(title), loc="center", fontsize="medium")
    ax.set(xlabel=escape_math(xlabel), ylabel=escape_math(ylabel))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Axes, **options: Any) -> None:
    """Add a small legend of everything on `ax` that has a label."""
    ax.legend(fontsize="small", framealpha=0.95, edgecolor="none", **options)


def legend_beside(ax: Axes, **options: Any) -> None:
    """Add a legend to the right of `ax`, in as many columns as it needs.

    A figure with no layout engine would cut it off, so there the legend goes inside the axes.
    """
    _, labels = ax.get_legend_handles_labels()
    columns = math.ceil(len(labels) / _LEGEND_ROWS)
    if ax.figure.figure.get_layout_engine() is None:
        legend(ax, ncols=columns, loc="best", **options)
    else:
        legend(ax, ncols=columns, loc="upper left", bbox_to_anchor=(1, 1), **options)


def width_with_legend(labels: Collection[str]) -> float:
    """Return the width in inches of a figure that has a legend of these labels beside its axes."""
    column_width = _LEGEND_HANDLE_INCHES + _LETTER_INCHES * max(map(len, labels))
    return _AXES_INCHES + column_width * math.ceil(len(labels) / _LEGEND_ROWS)


def escape_math(text: object) -> str:
    """Return `text` with its dollar signs escaped, so that matplotlib does not read a formula."""
    return str(text).replace("$", r"\$") if rcParams["text.parse_math"] else str(text)


def legend_label(text: str) -> str:
    """Return `text` escaped so that a legend shows it unchanged, even if it starts with "_"."""
    if text.startswith("_"):  # matplotlib leaves such labels out
        text = "\N{ZERO WIDTH SPACE}" + text
    return escape_math(text)


def solution_title(solution: Solution, report: Report) -> str:
    """Return a plot title that names the problem, and says so if the solution fails `verify`."""
    title = solution.svm.model_summary()
    if solution.is_edited:
        title += ", edited"
    if not report:
        title += " (fails the KKT check)"
    return title


def margin_threshold(solution: Solution) -> float:
    """Return the margin y f(x) below which a row has a loss.

    It is 1 for an `SVM`, rho for a `NuSVM`, and 0 for any other problem.
    """
    return getattr(solution, "rho", 1.0) if isinstance(solution.svm, BinaryClassification) else 0.0


def scatter_options(n: int) -> Options:
    """Return the marker size and rasterisation for a scatter plot of n points."""
    return {"s": min(22, max(3, 300 / n**0.5)), "rasterized": n > 5000}
