"""Functions of C: the path of solutions, and the validation curve."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from svmopt.data.arrays import Floats
from svmopt.display.words import shown
from svmopt.models.solution import Solution
from svmopt.plot import canvas
from svmopt.plot.canvas import BLUE, GREEN, GREY, INK, RED
from svmopt.problems.two_classes import TwoClasses
from svmopt.verification import verify

if TYPE_CHECKING:
    from svmopt.studies.validation import CrossValidation

_MOST_CURVES, _MOST_TICKS = 200, 12
_MOST_GROWTH = 20  # of alpha along a path, beyond which a linear axis would hide its start
_COMMON = 1e-9  # a C or a nu that any problem takes


def path(
    solutions: Iterable[Solution],
    *,
    show: Literal["support", "w", "alpha"] = "support",
    ax: Axes | None = None,
) -> Axes:
    """Draw how the answer changes with C, on a logarithmic axis with 0 and infinity at its ends.

    A problem without a C is drawn against its nu.

    Parameters
    ----------
    solutions : Solutions of problems that differ in C alone, or else in nu
        The result of `solve_path`.
    show : "support", "w" or "alpha"
        "support" counts the support vectors, their two kinds and the training errors. "w" draws
        the weights of a linear SVM, and "alpha" the multipliers of the rows that ever have one: up
        to the 200 that grow largest, of which six are named.
    ax : matplotlib Axes, optional
    """
    name, ordered = _in_order(solutions)
    svm = ordered[0].svm
    views = {
        "support": ("rows", _draw_counts),
        "w": ("weight", _draw_weights),
        "alpha": ("α", _draw_multipliers),
    }
    if not isinstance(show, str) or show not in views:
        raise ValueError(f'show must be "support", "w" or "alpha", not {shown(show)}.')
    if show == "w" and svm.kernel is not None:
        raise ValueError('With a kernel there is no w to draw. Use show="support" or "alpha".')
    parts = svm.replace(**{name: _COMMON}).model_summary().split(", ")
    title = ", ".join(part for part in parts if not part.startswith(f"{name}="))
    quantity, draw = views[show]
    ax = canvas.axes(ax, title, name, quantity)
    x = np.array([getattr(solution.svm, name) for solution in ordered])
    x = _place_costs(ax, x) if name == "C" else x
    draw(ax, x, ordered)
    return ax


def validation_curve(result: CrossValidation, *, ax: Axes | None = None) -> Axes:
    """Draw the held-out score against C: each fold's, their mean and spread, and the best C.

    A search over gamma too is drawn as a heat map of the mean score.

    Parameters
    ----------
    result : CrossValidation
        The result of `cross_validate`.
    ax : matplotlib Axes, optional
    """
    from svmopt.studies.validation import CrossValidation  # loads scikit-learn

    if not isinstance(result, CrossValidation):
        raise TypeError(f"This draws the result of cross_validate, not {type(result).__name__}.")
    Cs, first = np.unique(result.Cs, return_index=True)
    scores, title = result.scores[..., first, :], f"{result.scores.shape[-1]}-fold cross-validation"
    if result.gammas is not None:
        gammas, first = np.unique(result.gammas, return_index=True)
        ax = canvas.axes(ax, title, "C", "γ")
        _draw_heat_map(ax, result, Cs, gammas, scores[first].mean(axis=-1))
        return ax
    mean, spread, best = scores.mean(axis=1), scores.std(axis=1), Cs == result.best_C
    ax = canvas.axes(ax, title, "C", f"held-out {result.scoring}")
    x = _place_costs(ax, Cs)
    ax.plot(x, mean, "o-", color=BLUE, markersize=4, label="mean", zorder=3)
    band = ax.fill_between(x, mean - spread, mean + spread, color=BLUE, alpha=0.15, lw=0)
    band.set_label("± one standard deviation")
    ax.plot(x.repeat(scores.shape[1]), scores.ravel(), ".", color=GREY, markersize=3, label="folds")
    label = f"best C = {result.best_C:.3g}"
    ax.plot(x[best], mean[best], "D", color=RED, markersize=7, label=label, zorder=4)
    canvas.legend(ax)
    return ax


def _draw_heat_map(
    ax: Axes, result: CrossValidation, Cs: Floats, gammas: Floats, means: Floats
) -> None:
    """Give each point of the grid a cell. The colours span the better half, where the choice is."""
    least, low, high = np.nanquantile(means, [0, 0.5, 1])
    low = low if low < high else least
    image = ax.imshow(means, "viridis", aspect="auto", origin="lower", vmin=low, vmax=high)
    label, extend = f"held-out {result.scoring}", "min" if least < low else "neither"
    ax.figure.colorbar(image, ax=ax, label=label, extend=extend)
    for axis, values in ((ax.xaxis, Cs), (ax.yaxis, gammas)):
        places = range(0, len(values), 1 + (len(values) - 1) // _MOST_TICKS)
        axis.set_ticks(places, [f"{values[k]:.3g}".replace("inf", "∞") for k in places])
    ax.tick_params(axis="x", labelrotation=45)
    ax.grid(False)
    best = Cs.searchsorted(result.best_C), gammas.searchsorted(result.best_gamma or 0)
    label = f"best C = {result.best_C:.3g}, γ = {result.best_gamma:.3g}"
    ax.plot(*best, "D", color=RED, markersize=7, markeredgecolor="white", label=label)
    canvas.legend(ax)


def _in_order(solutions: Iterable[Solution]) -> tuple[str, list[Solution]]:
    """Return the parameter that varies and the solutions in its order, if they are one path."""
    given = list(solutions) if isinstance(solutions, Iterable) else []
    if not given or not all(isinstance(solution, Solution) for solution in given):
        raise TypeError("path draws a list of one or more Solutions. Pass solve_path(svm, Cs).")
    first = given[0].svm
    name = "C" if "C" in first.parameters else "nu"
    for k, svm in enumerate(solution.svm for solution in given):
        alike = svm.replace(**{name: _COMMON}) if name in svm.parameters else svm
        if difference := first.replace(**{name: _COMMON}).difference(alike):
            raise ValueError(
                f"A path varies {name} alone, but solutions 0 and {k} differ in {difference}. "
                "Draw each path with a call of its own."
            )
    return name, sorted(given, key=lambda solution: getattr(solution.svm, name))


def _place_costs(ax: Axes, Cs: Floats) -> Floats:
    """Make the x axis logarithmic, and return where each of the increasing Cs lies on it."""
    ax.set_xscale("log")
    ordinary = (Cs > 0) & np.isfinite(Cs)
    if ordinary.all():
        return Cs
    logs = np.log10(Cs[ordinary]) if ordinary.any() else np.zeros(1)
    low, high = math.floor(logs[0]), math.ceil(logs[-1])
    step = 1 + (high - low) // 7
    ticks = {10.0**k: f"{10.0**k:g}" for k in range(low, high + 1, step) if ordinary.any()}
    ends = 10.0 ** (low - step), 10.0 ** (high + step)
    for end, C, name in zip(ends, (0, math.inf), ("0", "∞"), strict=True):
        if C in Cs:
            ticks[end] = name
    ax.set_xticks(list(ticks), list(ticks.values()))
    ax.xaxis.set_minor_locator(NullLocator())
    return np.clip(Cs, *ends)


def _draw_counts(ax: Axes, x: Floats, solutions: Sequence[Solution]) -> None:
    reports = [verify(solution) for solution in solutions]
    curves = [
        ("support", "support vectors", INK, ".-"),
        ("on_margin", "on the margin", BLUE, "o--"),
        ("outliers", "outliers", RED, "s-."),
        ("misclassified", "misclassified", GREEN, "^:"),
    ]
    has_labels = isinstance(solutions[0].svm, TwoClasses)
    for part, label, colour, style in curves if has_labels else curves[:-1]:
        counts = [len(getattr(report, part)) for report in reports]
        ax.plot(x, counts, style, color=colour, markersize=4, lw=1.3, label=label, clip_on=False)
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    canvas.legend(ax)


def _draw_weights(ax: Axes, x: Floats, solutions: Sequence[Solution]) -> None:
    W, names = np.array([solution.w for solution in solutions]), solutions[0].svm.feature_names
    _draw_curves(ax, x, W, lambda j: f"w[{names[j] if names else j}]")


def _draw_multipliers(ax: Axes, x: Floats, solutions: Sequence[Solution]) -> None:
    alphas = np.array([solution.alpha for solution in solutions])
    peaks, rows = abs(alphas).max(axis=1), np.flatnonzero(alphas.any(axis=0))
    if not rows.size:
        rows = np.arange(alphas.shape[1])
    elif peaks.max() > _MOST_GROWTH * (least := peaks[peaks > 0].min()):
        ax.set_yscale("symlog", linthresh=10.0 ** math.floor(math.log10(least)), linscale=0.5)
    _draw_curves(ax, x, alphas[:, rows], lambda j: f"α[{rows[j]}]")


def _draw_curves(ax: Axes, x: Floats, curves: Floats, name: Callable[[int], str]) -> None:
    """Draw the columns that grow largest, and name as many as there are colours."""
    largest = np.argsort(-abs(curves).max(axis=0), kind="stable")[:_MOST_CURVES]
    named, rest = np.split(largest, [len(canvas.PALETTE)])
    for j, colour, dashes in zip(named, canvas.PALETTE, cycle(canvas.DASHES)):
        label, curve = canvas.literal(name(j)), curves[:, j]
        ax.plot(x, curve, dashes, marker=".", markersize=4, color=colour, label=label, zorder=3)
    if rest.size:
        lines = ax.plot(x, curves[:, rest], color=GREY, lw=0.6, alpha=0.6)
        lines[0].set_label(f"the next {rest.size}")
    canvas.legend(ax)
