"""Backends by how long they took and how close they came."""

from __future__ import annotations

import math
import textwrap
from collections import Counter
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from svmopt.display.words import clipped, listing
from svmopt.plot import canvas
from svmopt.plot.canvas import GREY, INK, MARKERS, PALETTE

if TYPE_CHECKING:
    from svmopt.studies.comparison import Comparison

# A logarithmic axis has no place for a gap of 0, and one wild gap would flatten all the rest.
_FLOOR, _CEILING = 1e-16, 1e4
_LONGEST_LABEL = 40  # characters
_CROWD = 40  # points, beyond which they are drawn smaller


class Style(NamedTuple):
    """How a solver looks, in every plot of one comparison."""

    colour: str
    marker: str


def backends(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw each row's relative gap against its time, on logarithmic axes: lower left is better.

    A dual is hollow, and an answer that fails `verify` is ringed. A gap is drawn at no less than
    1e-16 and no more than 1e4. Rows with no answer, or with an infinite gap, are named under the
    plot. Each of several problems adds its own points.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare`.
    ax : matplotlib Axes, optional
    """
    styles = styles_of(comparison)
    points = {
        row: (row.seconds, min(max(row.report.relative_gap, _FLOOR), _CEILING))
        for row in comparison
        if row.report is not None and math.isfinite(row.report.relative_gap)
    }
    if not points:
        raise ValueError(
            "No backend gave an answer with a finite gap, so there is nothing to draw. "
            "Print the comparison to see why."
        )
    absent = Counter(entry_name(row.solver, row.form) for row in comparison if row not in points)
    names = (name + f" ({count})" * (count > 1) for name, count in absent.most_common())
    note = "\n" + textwrap.fill(f"No finite gap: {listing(names, str, 8)}", 60) if absent else ""
    keys = dual, fails, tol = "hollow: dual", "fails verify", f"tol = {comparison.tol:g}"
    width = canvas.width_beside([*map(entry_name, styles), *keys])
    ax = canvas.axes(ax, comparison.subject, "seconds" + note, "relative gap", width=width)

    size = 7 if len(points) <= _CROWD else 3.5
    for solver, (colour, marker) in styles.items():
        rows = [row for row in points if row.solver == solver]
        for row in rows:
            face = "none" if row.form == "dual" else colour
            ax.plot(*points[row], marker, color=colour, markerfacecolor=face, markersize=size)
        if rows:
            ax.plot([], [], marker, color=colour, label=canvas.label(entry_name(solver)))
    ax.plot([], [], "o", color=GREY, markerfacecolor="none", label=dual)
    if failed := [point for row, point in points.items() if not row.report]:
        ring: dict[str, Any] = {"mfc": "none", "ms": 2 * size + 1, "mew": size / 9}
        ax.plot(*zip(*failed, strict=True), "o", color=GREY, label=fails, **ring)
    ax.axhline(comparison.tol, color=GREY, ls="--", lw=0.9, label=tol)

    times = [seconds for seconds, _ in points.values()]
    ax.set_yscale("log")
    log_x(ax, min(times) / 1.5, max(times) * 1.5)
    canvas.legend_beside(ax)
    return ax


def styles_of(comparison: Comparison) -> dict[str, Style]:
    """Return each solver's style. Seven colours and nine markers pair up in 63 ways."""
    from svmopt.studies.comparison import Comparison  # loads cvxpy, which no other plot needs

    if not isinstance(comparison, Comparison):
        raise TypeError(f"This draws the result of compare, not {type(comparison).__name__}.")
    solvers = dict.fromkeys(row.solver for row in comparison)
    return dict(zip(solvers, map(Style, cycle((INK, *PALETTE)), cycle(MARKERS)), strict=False))


def entry_name(solver: str, form: str = "both") -> str:
    """Return ``osqp dual``, or the label alone of a solver that has one row a problem."""
    return clipped(solver, _LONGEST_LABEL) + f" {form}" * (form != "both")


def log_x(ax: Axes, low: float, high: float) -> None:
    """Give `ax` a logarithmic x axis from `low` to `high`, with ticks in plain numbers."""
    ax.set(xscale="log", xlim=(low, high))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())


if TYPE_CHECKING:
    from svmopt.studies.comparison import Comparison

_BEYOND = 2  # the curves run on this far past the last step, to show where each one ends
_MARKS = 4  # on each curve, staggered so that curves that coincide can all be seen


def profile(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw the share of the problems that each solver finishes within τ times the least time.

    Only an answer that passes `verify` counts, for the share and for the least time alike. So a
    curve starts at the share on which it was the fastest, and ends at the share that it got right,
    which the legend gives. Higher is better. A dual is dashed.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare`, usually on many problems.
    ax : matplotlib Axes, optional
    """
    from svmopt.studies.comparison import scores  # loads cvxpy, as `compare` has

    styles = styles_of(comparison)
    if not any(row.report for row in comparison):
        raise ValueError(
            "No answer passes verify, so there is nothing to draw. "
            "Print the comparison to see why, or compare at a looser tol."
        )
    ratios = scores.performance_ratios(comparison)
    steps = {entry: np.sort(own[np.isfinite(own)]) for entry, own in ratios.items()}
    end = _BEYOND * max(own.max(initial=1) for own in steps.values())
    labels = {
        entry: f"{entry_name(*entry)} ({scores.percent(np.isfinite(own).mean())})"
        for entry, own in ratios.items()
    }
    title = f"{comparison.subject}, verified at tol = {comparison.tol:g}"
    x, y = "τ: time over the least verified time", "problems solved within τ"
    ax = canvas.axes(ax, title, x, y, width=canvas.width_beside(labels.values()))

    # The legend lists the curves as they end, from the top down.
    ranked = sorted(steps, key=lambda entry: (-len(steps[entry]), np.log(steps[entry]).sum()))
    for k, (solver, form) in enumerate(ranked):
        own, (colour, marker) = steps[solver, form], styles[solver]
        marks = end ** ((np.arange(_MARKS) + (k + 0.5) / len(ranked)) / _MARKS)
        tau = np.unique(np.r_[1, own, marks, end])
        share = np.searchsorted(own, tau, side="right") / len(ratios[solver, form])
        ax.step(
            tau, share, where="post", color=colour, lw=1.3, ls="--" if form == "dual" else "-",
            marker=marker, markevery=np.searchsorted(tau, marks).tolist(), markersize=5,
            markerfacecolor="white" if form == "dual" else colour,
            label=canvas.label(labels[solver, form]),
        )  # fmt: skip

    log_x(ax, 1, end)
    ax.set_ylim(-0.02, 1.02)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(color="0.93")
    canvas.legend_beside(ax, handlelength=3)
    return ax
