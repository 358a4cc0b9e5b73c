"""Plots against the margin y f(x): the losses, and the multipliers, which are their slopes."""

from collections.abc import Iterable
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from svmopt.answers.checks import Candidate, as_solution
from svmopt.answers.solution import Solution
from svmopt.data import inputs
from svmopt.data.arrays import Floats
from svmopt.plot import canvas
from svmopt.plot.canvas import BLACK, BLUE, GREY, RED
from svmopt.problems.classification import BinaryClassification
from svmopt.problems.loss import loss_of
from svmopt.verification import verify

_MARGIN_LABEL = "functional margin y f(x)"


def multipliers(solution: Candidate, *, ax: Axes | None = None) -> Axes:
    """Draw each row's alpha against its margin, over the curve that the KKT conditions allow.

    A point off the curve breaks complementary slackness. Under a soft margin alpha is divided by
    the row's weight, so that one curve serves all rows. Rows of zero weight are left out.
    A one-class SVM is drawn against its score, and a regression against its residual.

    Parameters
    ----------
    solution : Solution, or a solved Primal or Dual
    ax : matplotlib Axes, optional
    """
    solution = as_solution(solution)
    report = verify(solution)
    svm = solution.svm
    shown = np.flatnonzero(svm.sample_weight)
    threshold = canvas.margin_threshold(solution)
    scores = solution.point.scores[: len(solution.alpha)]
    if svm.classes is None:
        x = svm.y - scores
        xlabel = "residual y - f(x)"
    else:
        x = svm.form.y * scores
        xlabel = _MARGIN_LABEL if isinstance(svm, BinaryClassification) else "score f(x)"
    is_weighted = not svm.form.is_hard_margin and np.any(svm.sample_weight[shown] != 1)
    weights = svm.sample_weight if is_weighted else np.ones(len(x))
    ylabel = "α / weight" if is_weighted else "α"
    ax = canvas.labelled_axes(ax, canvas.solution_title(solution, report), xlabel, ylabel)

    ax.plot(*_kkt_curve(solution, x[shown]), color=BLACK, lw=0.8, label="KKT")
    style = canvas.scatter_options(len(shown))
    for rows, name, colour, marker in [
        (np.setdiff1d(shown, report.support), "not support vectors", GREY, "."),
        (report.on_margin, "on the margin", BLUE, "o"),
        (report.outliers, "outliers", RED, "s"),
    ]:
        heights = solution.alpha[rows] / weights[rows]
        label = f"{name} ({len(rows):,})"
        ax.scatter(x[rows], heights, color=colour, marker=marker, label=label, zorder=3, **style)

    # On a linear axis, a few distant rows would squeeze the step at the threshold out of sight.
    if abs(x[shown]).max() > 100 * threshold > 0:
        ax.set_xscale("symlog", linthresh=2 * threshold, linscale=3)
    heights = solution.alpha[shown] / weights[shown]
    highest = abs(heights).max()
    if 0 < 3 * highest < ax.get_ylim()[1]:  # C is far above every alpha
        ax.set_ylim(min(-highest / 20, 1.1 * heights.min()), 1.1 * highest)
    canvas.legend(ax)
    return ax


def losses(ps: float | Iterable[float] = (1, 2), *, ax: Axes | None = None) -> Axes:
    """Draw the loss ``max(0, 1 - y f(x))**p`` for each p, over the zero-one loss that it bounds.

    Parameters
    ----------
    ps : one or more numbers, each at least 1
    ax : matplotlib Axes, optional
    """
    given = ps if isinstance(ps, Iterable) and not isinstance(ps, str) else [ps]
    exponents = [inputs.as_exponent(p) for p in given]
    if not exponents:
        raise ValueError("ps is empty. Give at least one exponent, such as [1, 2].")
    ax = canvas.labelled_axes(ax, "", _MARGIN_LABEL, "loss")
    ax.plot([-1.5, 0, 0, 2], [1, 1, 0, 0], color=BLACK, lw=1.2, label="zero-one")
    t = np.linspace(-1.5, 2, 351)
    names = {1.0: " (hinge)", 2.0: " (quadratic hinge)"}
    for p, colour, dashes in zip(exponents, cycle(canvas.PALETTE), cycle(canvas.LINE_STYLES)):
        loss = loss_of(1, np.ones_like(t), p).value(np.maximum(1 - t, 0))
        loss = np.minimum(loss, 100)  # far above the frame
        ax.plot(t, loss, dashes, color=colour, lw=1.8, label=f"p = {p:g}{names.get(p, '')}")
    ax.set(xlim=(t[0], t[-1]), ylim=(-0.1, 4), yticks=range(5))
    canvas.legend(ax)
    return ax


def _kkt_curve(solution: Solution, x: Floats) -> tuple[Floats, Floats]:
    """Return the curve of (margin, alpha) pairs that meet the KKT conditions at sample weight 1.

    The curve spans the rows' margins `x`. In a regression these are the residuals.
    """
    svm = solution.svm
    loss = svm.form.loss
    threshold = canvas.margin_threshold(solution)
    # Each branch of the curve is drawn at least this long, even if no row lies on it.
    min_length = (threshold or abs(x).max() or 1) / 10
    if svm.form.is_hard_margin:
        xi = np.zeros(1)
        alpha = np.array([1.05 * solution.alpha.max()])
    else:
        largest_slack = solution.xi[svm.sample_weight > 0].max()
        xi = np.linspace(max(largest_slack, min_length), 0, 200)
        per_weight = loss.weights.max() / svm.sample_weight.max()
        alpha = loss.reweighted(np.full_like(xi, per_weight)).slope(xi)
    if svm.classes is not None:
        right_end = max(x.max(), threshold + min_length)
        return np.r_[threshold - xi, threshold, right_end], np.r_[alpha, 0, 0]
    residuals = np.r_[xi, 0] + solution.epsilon
    alpha = np.r_[alpha, 0]
    return np.r_[-residuals, residuals[::-1]], np.r_[-alpha, alpha[::-1]]
