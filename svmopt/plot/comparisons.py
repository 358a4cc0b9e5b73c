"""Plots of a comparison of solvers: gap against time, work-precision curves and the profile."""

from __future__ import annotations

import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import cycle
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from svmopt.display.words import clipped, listing
from svmopt.plot import canvas
from svmopt.plot.canvas import BLACK, GREY, MARKERS, PALETTE

if TYPE_CHECKING:
    from svmopt.studies.comparison import Comparison, Row

# A logarithmic axis has no place for a gap of 0, and one huge gap would flatten all the rest.
_MIN_GAP = 1e-16
_MAX_GAP = 1e4
_MAX_LABEL_LENGTH = 40
_MAX_LARGE_MARKERS = 40  # more points than this are drawn smaller
# A profile runs on by this factor past its last step, to show where each curve ends.
_PROFILE_OVERRUN = 2
_MARKERS_PER_CURVE = 4  # they are staggered, so that curves that coincide can all be seen


class _Style(NamedTuple):
    """The colour and marker of one solver, which are the same in every plot of a comparison."""

    colour: str
    marker: str

    def curve(self, form: str) -> canvas.Options:
        """Return the options of `Axes.plot` for this solver's curve. A dual's is dashed."""
        return {
            "color": self.colour,
            "lw": 1.3,
            "ls": "--" if form == "dual" else "-",
            "marker": self.marker,
            "markersize": 5,
            "markerfacecolor": "white" if form == "dual" else self.colour,
        }


def backends(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw each solver run's relative duality gap against its time, on logarithmic axes.

    A dual is hollow, and an answer that fails `verify` is ringed. A gap is drawn at no less than
    1e-16 and no more than 1e4. Runs with no answer, or with an infinite gap, are named under the
    plot. Each of several problems adds its own points. Lower left is better. Returns the axes.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare`.
    ax : matplotlib Axes, optional
    """
    styles = _solver_styles(comparison)
    points = {
        row: (row.seconds, _drawable(row.report.relative_gap))
        for row in comparison
        if row.report is not None
        and not row.is_undecided
        and math.isfinite(row.report.relative_gap)
    }
    if not points:
        raise ValueError(
            "No backend gave an answer with a finite gap, so there is nothing to draw. "
            "Print the comparison to see why."
        )
    xlabel = "seconds" + _absentees("No finite gap", (r for r in comparison if r not in points))
    dual_label = "hollow: dual"
    failed_label = "fails verify"
    tol_label = f"tol = {comparison.tol:g}"
    labels = [*map(_solver_label, styles), dual_label, failed_label, tol_label]
    width = canvas.width_with_legend(labels)
    ax = canvas.labelled_axes(ax, comparison.subject, xlabel, "relative gap", width=width)

    size = 7 if len(points) <= _MAX_LARGE_MARKERS else 3.5
    for solver, (colour, marker) in styles.items():
        rows = [row for row in points if row.solver == solver]
        for row in rows:
            face = "none" if row.form == "dual" else colour
            ax.plot(*points[row], marker, color=colour, markerfacecolor=face, markersize=size)
        if rows:
            ax.plot([], [], marker, color=colour, label=canvas.legend_label(_solver_label(solver)))
    ax.plot([], [], "o", color=GREY, markerfacecolor="none", label=dual_label)
    failed = [point for row, point in points.items() if not row.report]
    if failed:
        ring: canvas.Options = {"mfc": "none", "ms": 2 * size + 1, "mew": size / 9}
        ax.plot(*zip(*failed, strict=True), "o", color=GREY, label=failed_label, **ring)
    ax.axhline(comparison.tol, color=GREY, ls="--", lw=0.9, label=tol_label)

    times = [seconds for seconds, _ in points.values()]
    ax.set_yscale("log")
    _set_log_x_axis(ax, min(times) / 1.5, max(times) * 1.5)
    canvas.legend_beside(ax)
    return ax


def work_precision(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw time against verified error, with a curve for each solver and form. Return the axes.

    A curve joins a solver's runs from the loosest accuracy to the tightest. The error is what
    `verify` finds, `Row.residual`, and is drawn at no less than 1e-16 and no more than 1e4. A bar
    spans the times of a run's repeats. Runs with no finite error are named under the plot. Each of
    several problems adds its own curves. Lower left is better. A dual is dashed.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare`, usually with `accuracies`.
    ax : matplotlib Axes, optional
    """
    styles = _solver_styles(comparison)
    curves = defaultdict(list)
    for row in comparison:
        if math.isfinite(row.residual):
            curves[row.solver, row.form, row.problem].append(row)
    if not curves:
        raise ValueError(
            "No solver gave an answer with a finite error, so there is nothing to draw. "
            "Print the comparison to see why."
        )
    absent = [row for row in comparison if not math.isfinite(row.residual)]
    labels = {(solver, form): _solver_label(solver, form) for solver, form, _ in curves}
    ax = canvas.labelled_axes(
        ax,
        comparison.subject,
        "verified error: the largest KKT residual" + _absentees("No finite error", absent),
        "seconds" if comparison.repeats == 1 else f"seconds, median of {comparison.repeats} runs",
        width=canvas.width_with_legend(labels.values()),
    )

    for (solver, form, _), rows in curves.items():
        rows.sort(key=lambda row: row.accuracy or 0, reverse=True)
        errors = [_drawable(row.residual) for row in rows]
        seconds = [row.seconds for row in rows]
        (line,) = ax.plot(errors, seconds, **styles[solver].curve(form))
        if (solver, form) in labels:  # one entry serves the curves of all problems
            line.set_label(canvas.legend_label(labels.pop((solver, form))))
        if comparison.repeats > 1:
            least = [min(row.times) for row in rows]
            most = [max(row.times) for row in rows]
            ax.vlines(errors, least, most, color=styles[solver].colour, lw=0.8, alpha=0.5)

    ax.set(xscale="log", yscale="log")
    ax.grid(color="0.93")
    canvas.legend_beside(ax, handlelength=3)
    return ax


def _drawable(error: float) -> float:
    """Return a gap or a residual, clipped to the range that a logarithmic axis can show."""
    return min(max(error, _MIN_GAP), _MAX_GAP)


def _absentees(reason: str, rows: Iterable[Row]) -> str:
    """Return lines for the end of an axis label that name the runs not drawn, or "" for none."""
    counts = Counter(_solver_label(row.solver, row.form) for row in rows)
    names = [name if count == 1 else f"{name} ({count})" for name, count in counts.most_common()]
    return "\n" + textwrap.fill(f"{reason}: {listing(names, str, 8)}", 60) if names else ""


def _solver_styles(comparison: Comparison) -> dict[str, _Style]:
    """Return the colour and marker of each solver, by its label. The first 63 all differ."""
    from svmopt.studies.comparison import Comparison  # loads cvxpy, which no other plot needs

    if not isinstance(comparison, Comparison):
        raise TypeError(f"This plot takes the result of compare, not {type(comparison).__name__}.")
    solvers = dict.fromkeys(row.solver for row in comparison)
    styles = map(_Style, cycle((BLACK, *PALETTE)), cycle(MARKERS))
    return dict(zip(solvers, styles, strict=False))


def _solver_label(solver: str, form: str = "both") -> str:
    """Return a legend entry such as "osqp dual", or just the solver if `form` is "both"."""
    name = clipped(solver, _MAX_LABEL_LENGTH)
    return name if form == "both" else f"{name} {form}"


def _set_log_x_axis(ax: Axes, low: float, high: float) -> None:
    """Give `ax` a logarithmic x axis from `low` to `high`, with ticks in plain numbers."""
    ax.set(xscale="log", xlim=(low, high))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())


def profile(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw the share of the problems that each solver finishes within τ times the least time.

    Only an answer that passes `verify` counts, for the share and for the least time alike. So a
    curve starts at the share on which it was the fastest, and ends at the share that it got right,
    which the legend gives. Higher is better. A dual is dashed. Of a solver's runs at several
    accuracies, the fastest that passes counts.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare`, usually on many problems.
    ax : matplotlib Axes, optional
    """
    from svmopt.studies.comparison import summaries  # loads cvxpy, as `compare` has

    styles = _solver_styles(comparison)
    if not any(row.report for row in comparison):
        raise ValueError(
            "No answer passes verify, so there is nothing to draw. "
            "Print the comparison to see why, or compare at a looser tol."
        )
    # Each dict is keyed by (solver, form). A curve steps up at each of its finite ratios.
    ratios = summaries.performance_ratios(comparison)
    steps = {}
    labels = {}
    for key, values in ratios.items():
        is_verified = np.isfinite(values)
        steps[key] = np.sort(values[is_verified])
        labels[key] = f"{_solver_label(*key)} ({summaries.percent(is_verified.mean())})"
    end = _PROFILE_OVERRUN * max(values.max(initial=1) for values in steps.values())
    ax = canvas.labelled_axes(
        ax,
        f"{comparison.subject}, verified at tol = {comparison.tol:g}",
        "τ: time over the least verified time",
        "problems solved within τ",
        width=canvas.width_with_legend(labels.values()),
    )

    # The legend lists the curves as they end, from the top down.
    ranked = sorted(steps, key=lambda key: (-len(steps[key]), np.log(steps[key]).sum()))
    for rank, key in enumerate(ranked):
        solver, form = key
        stagger = (rank + 0.5) / len(ranked)
        marked = end ** ((np.arange(_MARKERS_PER_CURVE) + stagger) / _MARKERS_PER_CURVE)
        tau = np.unique(np.r_[1, steps[key], marked, end])
        share = np.searchsorted(steps[key], tau, side="right") / len(ratios[key])
        ax.step(
            tau,
            share,
            where="post",
            markevery=np.searchsorted(tau, marked).tolist(),
            label=canvas.legend_label(labels[key]),
            **styles[solver].curve(form),
        )

    _set_log_x_axis(ax, 1, end)
    ax.set_ylim(-0.02, 1.02)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(color="0.93")
    canvas.legend_beside(ax, handlelength=3)
    return ax
