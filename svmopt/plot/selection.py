"""Plots against C: the regularisation path and the validation curve."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from svmopt.answers.solution import Solution
from svmopt.data.arrays import Floats
from svmopt.display.words import shown
from svmopt.plot import canvas
from svmopt.plot.canvas import BLACK, BLUE, GREEN, GREY, RED
from svmopt.problems.classification import BinaryClassification
from svmopt.verification import verify

if TYPE_CHECKING:
    from svmopt.studies.validation import CrossValidation

_MAX_CURVES = 200
_MAX_TICKS = 12
# If alpha grows more than this along a path, a linear axis would hide its start.
_MAX_LINEAR_GROWTH = 20
# A C or a nu that every problem accepts. Problems are set to it to compare their other parameters.
_PLACEHOLDER = 1e-9


def path(
    solutions: Iterable[Solution],
    *,
    show: Literal["support", "w", "alpha"] = "support",
    ax: Axes | None = None,
) -> Axes:
    """Plot a regularisation path, which is how an SVM's solution changes with C. Return the axes.

    The axis of C is logarithmic, with 0 and infinity at its ends. A problem without a C is drawn
    against its nu.

    Parameters
    ----------
    solutions : Solutions of problems that differ in C alone, or else in nu
        The result of `solve_path`.
    show : "support", "w" or "alpha"
        "support" counts the support vectors, those on the margin, those that violate it, and the
        training errors. "w" draws the weights of a linear SVM, and "alpha" the multipliers of the
        support vectors. Both draw up to the 200 that grow largest, and name six in the legend.
    ax : matplotlib Axes, optional
    """
    name, ordered = _sorted_path(solutions)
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
    parts = svm.replace(**{name: _PLACEHOLDER}).model_summary().split(", ")
    title = ", ".join(part for part in parts if not part.startswith(f"{name}="))
    quantity, draw = views[show]
    ax = canvas.labelled_axes(ax, title, name, quantity)
    x = np.array([getattr(solution.svm, name) for solution in ordered])
    if name == "C":
        x = _set_C_axis(ax, x)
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
        raise TypeError(
            f"This plot takes the result of cross_validate, not {type(result).__name__}."
        )
    Cs, first = np.unique(result.Cs, return_index=True)
    scores = result.scores[..., first, :]
    title = f"{scores.shape[-1]}-fold cross-validation"
    if result.gammas is not None:
        gammas, first = np.unique(result.gammas, return_index=True)
        ax = canvas.labelled_axes(ax, title, "C", "γ")
        _draw_heat_map(ax, result, Cs, gammas, scores[first].mean(axis=-1))
        return ax
    mean = scores.mean(axis=1)
    spread = scores.std(axis=1)
    best = Cs == result.best_C
    ax = canvas.labelled_axes(ax, title, "C", f"held-out {result.scoring}")
    x = _set_C_axis(ax, Cs)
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
    """Draw a grid search's cross-validation scores as a heat map, and mark the best C and gamma.

    ``means[i, j]`` is the mean score over the folds at ``gammas[i]`` and ``Cs[j]``, which are both
    increasing. `result` gives the best pair and the scorer's name. The colour scale runs from the
    median score to the highest, or from the lowest if those two are equal.
    """
    lowest, median, highest = np.nanquantile(means, [0, 0.5, 1])
    vmin = median if median < highest else lowest
    image = ax.imshow(means, "viridis", aspect="auto", origin="lower", vmin=vmin, vmax=highest)
    extend = "min" if lowest < vmin else "neither"
    ax.figure.colorbar(image, ax=ax, label=f"held-out {result.scoring}", extend=extend)
    for axis, values in ((ax.xaxis, Cs), (ax.yaxis, gammas)):
        ticks = range(0, len(values), math.ceil(len(values) / _MAX_TICKS))
        axis.set_ticks(ticks, [f"{values[k]:.3g}".replace("inf", "∞") for k in ticks])
    ax.tick_params(axis="x", labelrotation=45)
    ax.grid(False)
    best = Cs.searchsorted(result.best_C), gammas.searchsorted(result.best_gamma or 0)
    label = f"best C = {result.best_C:.3g}, γ = {result.best_gamma:.3g}"
    ax.plot(*best, "D", color=RED, markersize=7, markeredgecolor="white", label=label)
    canvas.legend(ax)


def _sorted_path(solutions: Iterable[Solution]) -> tuple[str, list[Solution]]:
    """Return the name of a regularisation path's parameter, and its solutions in increasing order.

    The parameter is "C", or "nu" for a problem with no C. Raises ValueError if the problems of the
    `solutions` differ in anything else.
    """
    given = list(solutions) if isinstance(solutions, Iterable) else []
    if not given or not all(isinstance(solution, Solution) for solution in given):
        raise TypeError("path draws a list of one or more Solutions. Pass solve_path(svm, Cs).")
    first = given[0].svm
    name = "C" if "C" in first.parameters else "nu"
    for k, solution in enumerate(given):
        svm = solution.svm
        if name in svm.parameters:
            svm = svm.replace(**{name: _PLACEHOLDER})
        difference = first.replace(**{name: _PLACEHOLDER}).difference(svm)
        if difference:
            raise ValueError(
                f"A path varies {name} alone, but solutions 0 and {k} differ in {difference}. "
                "Draw each path with a call of its own."
            )
    return name, sorted(given, key=lambda solution: getattr(solution.svm, name))


def _set_C_axis(ax: Axes, Cs: Floats) -> Floats:
    """Give `ax` a logarithmic horizontal axis for C, and return the position of each C on it.

    `Cs` must be increasing. A value's position is the value itself, except that 0 and infinity,
    which have no finite logarithm, are placed one tick beyond the others.
    """
    ax.set_xscale("log")
    has_log = (Cs > 0) & np.isfinite(Cs)
    if has_log.all():
        return Cs
    logs = np.log10(Cs[has_log]) if has_log.any() else np.zeros(1)
    low = math.floor(logs[0])
    high = math.ceil(logs[-1])
    step = 1 + (high - low) // 7
    ticks = {}
    if has_log.any():
        ticks = {10.0**k: f"{10.0**k:g}" for k in range(low, high + 1, step)}
    left = 10.0 ** (low - step)
    right = 10.0 ** (high + step)
    if 0 in Cs:
        ticks[left] = "0"
    if math.inf in Cs:
        ticks[right] = "∞"
    ax.set_xticks(list(ticks), list(ticks.values()))
    ax.xaxis.set_minor_locator(NullLocator())
    return np.clip(Cs, left, right)


def _draw_counts(ax: Axes, x: Floats, solutions: Sequence[Solution]) -> None:
    """Plot how the number of support vectors changes along a regularisation path.

    `solutions` are the trained SVMs, and `x` holds the position of each one's C or nu on the
    horizontal axis of `ax`. Three curves count all the support vectors, those on the margin, and
    those that violate it ("outliers"). For a two-class SVM, a fourth counts the training errors.
    """
    reports = [verify(solution) for solution in solutions]
    curves = [
        ("support", "support vectors", BLACK, ".-"),
        ("on_margin", "on the margin", BLUE, "o--"),
        ("outliers", "outliers", RED, "s-."),
    ]
    if isinstance(solutions[0].svm, BinaryClassification):
        curves.append(("misclassified", "misclassified", GREEN, "^:"))
    for part, label, colour, style in curves:
        counts = [len(getattr(report, part)) for report in reports]
        ax.plot(x, counts, style, color=colour, markersize=4, lw=1.3, label=label, clip_on=False)
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    canvas.legend(ax)


def _draw_weights(ax: Axes, x: Floats, solutions: Sequence[Solution]) -> None:
    """Plot how each feature's weight in a linear SVM changes along a regularisation path.

    `solutions` are the trained SVMs, and `x` holds the position of each one's C or nu on the
    horizontal axis of `ax`.
    """
    W = np.array([solution.w for solution in solutions])
    names = solutions[0].svm.feature_names
    _draw_curves(ax, x, W, lambda j: f"w[{names[j] if names else j}]")


def _draw_multipliers(ax: Axes, x: Floats, solutions: Sequence[Solution]) -> None:
    """Plot how each support vector's multiplier alpha changes along a regularisation path.

    `solutions` are the trained SVMs, and `x` holds the position of each one's C or nu on the
    horizontal axis of `ax`. A training sample whose alpha is always 0 is left out, unless that is
    true of all of them. If the largest alpha changes over twentyfold along the path, the vertical
    axis is logarithmic away from 0.
    """
    alphas = np.array([solution.alpha for solution in solutions])
    rows = np.flatnonzero(alphas.any(axis=0))
    if rows.size:
        peaks = abs(alphas).max(axis=1)
        lowest_peak = peaks[peaks > 0].min()
        if peaks.max() > _MAX_LINEAR_GROWTH * lowest_peak:
            linear_range = 10.0 ** math.floor(math.log10(lowest_peak))
            ax.set_yscale("symlog", linthresh=linear_range, linscale=0.5)
    else:
        rows = np.arange(alphas.shape[1])
    _draw_curves(ax, x, alphas[:, rows], lambda j: f"α[{rows[j]}]")


def _draw_curves(ax: Axes, x: Floats, curves: Floats, name: Callable[[int], str]) -> None:
    """Plot the weights or the multipliers of a regularisation path, one line for each coefficient.

    ``curves[i, j]`` is coefficient j at the position ``x[i]`` on the horizontal axis of `ax`. Only
    the 200 coefficients that reach the largest absolute values are drawn. The top six each get a
    colour and the legend entry ``name(j)``, and the rest are grey.
    """
    largest = np.argsort(-abs(curves).max(axis=0), kind="stable")[:_MAX_CURVES]
    named, rest = np.split(largest, [len(canvas.PALETTE)])
    for j, colour, dashes in zip(named, canvas.PALETTE, cycle(canvas.LINE_STYLES)):
        label = canvas.escape_math(name(j))
        curve = curves[:, j]
        ax.plot(x, curve, dashes, marker=".", markersize=4, color=colour, label=label, zorder=3)
    if rest.size:
        lines = ax.plot(x, curves[:, rest], color=GREY, lw=0.6, alpha=0.6)
        lines[0].set_label(f"the next {rest.size}")
    canvas.legend(ax)
