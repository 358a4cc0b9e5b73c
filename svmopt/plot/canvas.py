"""Axes, colours, legends and text that all the plots share."""

import math
from collections.abc import Collection
from typing import Any

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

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

_LEGEND_STYLE: Options = {
    "fontsize": "small",
    "frameon": False,
    "borderaxespad": 0.2,
    "columnspacing": 1.2,
    "handletextpad": 0.5,
}
_LEGEND_ROWS = 18  # as many as fit beside a new figure
_LEGEND_COLUMNS = 3  # as many as fit under one
_MAX_LEGEND_SHARE = 0.6  # of the room that the axes had, so that some is left for the data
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

        _, ax = pyplot.subplots(figsize=(width, 4.6), layout="constrained")
    elif not isinstance(ax, Axes):
        raise TypeError(
            f"ax must be one matplotlib Axes, not {type(ax).__name__}. "
            "Pass one of those that pyplot.subplots returns, or leave it out."
        )
    ax.set_title(escape_math(title), loc="center", fontsize="medium")
    ax.set(xlabel=escape_math(xlabel), ylabel=escape_math(ylabel))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Axes) -> None:
    """Add a legend under `ax` and its labels, in as many columns as fit the width of `ax`."""
    figure = ax.figure.figure
    is_first = ax.get_legend() is None
    ticks_and_label = ax.xaxis.get_tightbbox() or ax.bbox
    depth = (ax.bbox.y0 - ticks_and_label.y0) / figure.dpi
    below = ax.transAxes + ScaledTranslation(0, -depth, figure.dpi_scale_trans)
    place: Options = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    for columns in range(_LEGEND_COLUMNS, 0, -1):
        box = ax.legend(ncols=columns, **place, **_LEGEND_STYLE).get_window_extent()
        if box.width <= ax.bbox.width:
            break
    if is_first:
        overhang = ax.figure.bbox.y0 - box.y0
        _make_room(ax, height=max(box.height, overhang))


def legend_beside(ax: Axes, **options: Any) -> None:
    """Add a legend to the right of `ax`, in as many columns as a long list of labels needs."""
    is_first = ax.get_legend() is None
    _, labels = ax.get_legend_handles_labels()
    columns = math.ceil(len(labels) / _LEGEND_ROWS)
    place: Options = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    box = ax.legend(ncols=columns, **place, **_LEGEND_STYLE, **options).get_window_extent()
    if is_first:
        _make_room(ax, width=box.width)


def _make_room(ax: Axes, *, width: float = 0, height: float = 0) -> None:
    """Shrink `ax` by `width` pixels on the right and `height` at the bottom, to fit its legend.

    A figure that has a layout engine does that itself, and axes that were placed by hand stay put.
    """
    cell = ax.get_subplotspec()
    if cell is None or ax.figure.figure.get_layout_engine() is not None:
        return
    room = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    right = min(width / room.width, _MAX_LEGEND_SHARE)
    bottom = min(height / room.height, _MAX_LEGEND_SHARE)
    # Splitting the cell of the grid, as a colour bar does, outlasts a call of tight_layout.
    ratios: Options = {"width_ratios": (1 - right, right), "height_ratios": (1 - bottom, bottom)}
    ax.set_subplotspec(cell.subgridspec(2, 2, wspace=0, hspace=0, **ratios)[0, 0])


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
