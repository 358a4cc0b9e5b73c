"""Functions of the margin y f(x): the losses, and the multipliers, which are their slopes."""

from collections.abc import Iterable
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from svmopt.data import inputs
from svmopt.data.arrays import Floats
from svmopt.kkt.candidates import Candidate, as_solution
from svmopt.models.solution import Solution
from svmopt.plot import canvas
from svmopt.plot.canvas import BLUE, GREY, INK, RED
from svmopt.problems.loss import loss_of
from svmopt.problems.two_classes import TwoClasses
from svmopt.verification import verify

_MARGIN = "functional margin y f(x)"


def multipliers(solution: Candidate, *, ax: Axes | None = None) -> Axes:
    """Draw each row's alpha against its margin, over the curve that the KKT conditions allow.

    A point off the curve breaks complementary slackness. Under a soft margin alpha is divided by
    the row's weight, so that one curve serves all rows. Rows of zero weight are left out.
    One class has its score for a margin, and a regression its residual.

    Parameters
    ----------
    solution : Solution, or a solved Primal or Dual
    ax : matplotlib Axes, optional
    """
    solution = as_solution(solution)
    report = verify(solution)
    svm, scores = solution.svm, solution.point.scores[: len(solution.alpha)]
    live, level = np.flatnonzero(svm.sample_weight), canvas.margin_level(solution)
    if svm.classes is None:
        t, name = svm.y - scores, "residual y - f(x)"
    else:
        t, name = svm.form.y * scores, _MARGIN if isinstance(svm, TwoClasses) else "score f(x)"
    weighted = not svm.form.is_hard_margin and np.any(svm.sample_weight[live] != 1)
    weights = svm.sample_weight if weighted else np.ones(len(t))
    ax = canvas.axes(ax, canvas.caption(solution, report), name, "α / weight" if weighted else "α")

    ax.plot(*_allowed(solution, t[live]), color=INK, lw=0.8, label="KKT")
    dots = canvas.dots(len(live))
    for rows, name, colour, marker in [
        (np.setdiff1d(live, report.support), "not support vectors", GREY, "."),
        (report.on_margin, "on the margin", BLUE, "o"),
        (report.outliers, "outliers", RED, "s"),
    ]:
        heights, label = solution.alpha[rows] / weights[rows], f"{name} ({len(rows):,})"
        ax.scatter(t[rows], heights, color=colour, marker=marker, label=label, zorder=3, **dots)
    if abs(t[live]).max() > 100 * level > 0:  # a few far rows would squeeze the step out of sight
        ax.set_xscale("symlog", linthresh=2 * level, linscale=3)
    heights = solution.alpha[live] / weights[live]
    if 0 < 3 * (highest := abs(heights).max()) < ax.get_ylim()[1]:  # C is far above every alpha
        ax.set_ylim(min(-highest / 20, 1.1 * heights.min()), 1.1 * highest)
    canvas.legend(ax, loc="upper right" if t[live].max() > 2.5 * level > 0 else "best")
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
    ax = canvas.axes(ax, "", _MARGIN, "loss")
    ax.plot([-1.5, 0, 0, 2], [1, 1, 0, 0], color=INK, lw=1.2, label="zero-one")
    t, names = np.linspace(-1.5, 2, 351), {1.0: " (hinge)", 2.0: " (quadratic hinge)"}
    for p, colour, dashes in zip(exponents, cycle(canvas.PALETTE), cycle(canvas.DASHES)):
        loss = loss_of(1, np.ones_like(t), p).value(np.maximum(1 - t, 0))
        loss = np.minimum(loss, 100)  # far above the frame
        ax.plot(t, loss, dashes, color=colour, lw=1.8, label=f"p = {p:g}{names.get(p, '')}")
    ax.set(xlim=(t[0], t[-1]), ylim=(-0.1, 4), yticks=range(5))
    canvas.legend(ax, loc="upper right")
    return ax


def _allowed(solution: Solution, t: Floats) -> tuple[Floats, Floats]:
    """Return the curve of the pairs (t, alpha) that are optimal for a row of weight 1."""
    svm, loss, level = solution.svm, solution.svm.form.loss, canvas.margin_level(solution)
    stub = (level or abs(t).max() or 1) / 10  # each arm shows, even if no row is on it
    if svm.form.is_hard_margin:
        xi, alpha = np.zeros(1), np.array([1.05 * solution.alpha.max()])
    else:
        xi = np.linspace(max(solution.xi[svm.sample_weight > 0].max(), stub), 0, 200)
        per_weight = loss.weights.max() / svm.sample_weight.max()
        alpha = loss.reweighted(np.full_like(xi, per_weight)).slope(xi)
    if svm.classes is not None:
        return np.r_[level - xi, level, max(t.max(), level + stub)], np.r_[alpha, 0, 0]
    edge, alpha = np.r_[xi, 0] + solution.epsilon, np.r_[alpha, 0]
    return np.r_[-edge, edge[::-1]], np.r_[-alpha, alpha[::-1]]
