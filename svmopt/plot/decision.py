"""The decision boundary of a model with one or two features, or its regression function."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from svmopt.answers.checks import Candidate, as_solution
from svmopt.answers.solution import Solution
from svmopt.data.arrays import Floats, Indices, dense
from svmopt.data.kernels import Precomputed
from svmopt.plot import canvas
from svmopt.plot.canvas import BLACK, BLUE, GREEN, GREY, ORANGE, Options
from svmopt.problems.classification import BinaryClassification
from svmopt.verification import verify

if TYPE_CHECKING:
    from svmopt.builders.reference import Hyperplane

_GRID_SIZE = {1: (1000, 2), 2: (250, 250)}  # points across and up, by the number of features
_PADDING = 0.07  # on each side, as a share of the range of the data
_MAX_RANGE_RATIO = 8  # beyond this, equal scales on both axes would flatten the data to a line
# The view holds scores up to this many times the margin. A polynomial's could dwarf the margin.
_MAX_SCORE = 2.5
# The marker, relative size, line width and z-order of each kind of highlighted row.
# There can be thousands of boxes, so they are drawn beneath the data.
_HIGHLIGHTS = {
    "on the margin": ("o", 4.5, 1.2, 5),
    "outliers": ("s", 3, 0.6, 2),
    "violations": ("s", 3, 0.6, 2),
}


def boundary(solution: Candidate | Hyperplane, *, ax: Axes | None = None) -> Axes:
    """Draw the data, the boundary f = 0 and the marginal hyperplanes f = ±1.

    A `NuSVM` has them at ±rho, and a one-class SVM has only f = 0. On one feature the vertical
    axis is the score: f is a curve, and each row stands at the height that its margin asks for. A
    regression on one feature is drawn as its curve and tube, and one on two as the contours of f.

    Support vectors on the margin are circled and outliers are boxed, as `verify` finds them. The
    zero-one problem has its violations boxed. Rows of zero weight are left out. Two features have
    one scale, so that the margin looks as wide as it is, unless one's range is over eight times
    the other's.

    Parameters
    ----------
    solution : Solution, or a solved Primal, Dual, perceptron or zero-one problem
        Of one or two features, with any kernel but a precomputed one.
    ax : matplotlib Axes, optional
    """
    # Asked of the class, since the property raises if unsolved. An isinstance would load cvxpy.
    if hasattr(type(solution), "violations"):
        solution, title, highlights = _describe_hyperplane(cast("Hyperplane", solution))
    else:
        solution, title, highlights = _describe_solution(as_solution(cast(Candidate, solution)))
    svm = solution.svm
    if isinstance(svm.kernel, Precomputed):
        raise ValueError(
            "A precomputed kernel has no features to draw a boundary in. Use plot.multipliers."
        )
    if svm.X.ndim != 2 or svm.X.dtype != float:
        raise ValueError("These samples are not rows of numbers to draw. Use plot.multipliers.")
    d = svm.X.shape[1]
    if d > 2:
        raise ValueError(
            f"boundary draws one or two features, and X has {d}. Solve a "
            "problem of two columns, or use plot.multipliers, which takes any number."
        )
    is_regression = svm.classes is None
    names = svm.feature_names or [f"feature {j}" for j in range(d)]
    if d == 2:
        ylabel = names[1]
        points = dense(svm.X)
    elif is_regression:
        ylabel = "target"
        points = np.c_[dense(svm.X), svm.y]
    else:
        ylabel = "score f(x)"
        points = np.c_[dense(svm.X), svm.form.y * canvas.margin_threshold(solution)]
    ax = canvas.labelled_axes(ax, title, names[0], ylabel)

    shown = np.flatnonzero(svm.sample_weight)
    in_view = points[shown]
    if d == 1 and is_regression:
        in_view = np.r_[in_view, _tube_points(solution, in_view)]
    elif d == 1:
        in_view = np.r_[in_view, _score_points(solution, in_view[:, :1])]
    corners = _set_limits(ax, in_view, equal_scales=d == 2)

    style = canvas.scatter_options(len(shown))
    filled: Options = style | {"lw": 0, "zorder": 3}
    if not is_regression:
        _draw_classifier(ax, solution, corners)
        _draw_labelled_points(ax, solution, points, shown, filled)
    elif d == 1:
        _draw_tube(ax, solution, corners)
        ax.scatter(*points[shown].T, color=BLUE, label="samples", **filled)
    else:
        _draw_regression_contours(ax, solution, corners, points[shown], svm.y[shown], filled)
    for name, rows in highlights.items():
        _highlight(ax, points[rows], name, style)
    canvas.legend(ax)
    return ax


def _describe_solution(solution: Solution) -> tuple[Solution, str, dict[str, Indices]]:
    """Return `solution` itself, a plot title, and the support vectors' indices by legend entry.

    The entries are "on the margin" and "outliers".
    """
    report = verify(solution)
    highlights = {"on the margin": report.on_margin, "outliers": report.outliers}
    return solution, canvas.solution_title(solution, report), highlights


def _describe_hyperplane(problem: Hyperplane) -> tuple[Solution, str, dict[str, Indices]]:
    """Return a solved perceptron or zero-one problem as a Solution, a title and rows to highlight.

    Neither problem has support vectors, so only the zero-one problem's violations are highlighted.
    """
    if problem.w.value is None:
        state = f"its status is {problem.status!r}" if problem.status else "call solve() first"
        message = f"This problem has no hyperplane to draw: {state}."
        if "infeasible" in (problem.status or ""):
            message += " Where no hyperplane separates the classes, use build_zero_one or an SVM."
        raise ValueError(message)
    svm = problem.training_set
    solution = Solution(svm, alpha=np.zeros(len(svm.y)), w=problem.w.value, b=problem.b.value)
    if problem.bound is None:
        return solution, "perceptron", {}
    title = f"zero-one, bound={problem.bound:g}"
    if problem.status != "optimal":
        title += " (may not be optimal)"
    return solution, title, {"violations": problem.violations}


def _highlight(ax: Axes, points: Floats, name: str, style: Options) -> None:
    """Draw a ring or a box around each point, under the legend entry `name` with their count."""
    marker, size, width, zorder = _HIGHLIGHTS[name]
    outline: Options = style | {"s": size * style["s"], "lw": width, "zorder": zorder}
    edge = BLACK if len(points) <= 200 else GREY
    label = f"{name} ({len(points):,})"
    ax.scatter(*points.T, marker=marker, facecolor="none", edgecolor=edge, label=label, **outline)


def _score_points(solution: Solution, x: Floats) -> Floats:
    """Return the points (x, f(x)) of the decision function of an SVM with one feature.

    `x` is a column of that feature's values. If the margin is at f = ±m with m > 0, then f is
    clipped to ±2.5 m.
    """
    limit = _MAX_SCORE * canvas.margin_threshold(solution) or np.inf
    return np.c_[x, solution.decision_function(x).clip(-limit, limit)]


def _tube_points(solution: Solution, samples: Floats) -> Floats:
    """Return the points of a regression's tube below and above each sample (x, target).

    They are clipped to half the targets' range beyond the targets, which a wide tube would dwarf.
    """
    x, targets = samples.T
    f = solution.decision_function(x[:, None])
    edges = np.r_[f - solution.epsilon, f + solution.epsilon]
    room = np.ptp(targets) / 2
    return np.c_[np.r_[x, x], edges.clip(targets.min() - room, targets.max() + room)]


def _set_limits(ax: Axes, points: Floats, equal_scales: bool) -> Floats:
    """Set axis limits that hold the points, and return the view's two corners.

    With `equal_scales` both axes get the same scale, unless their ranges differ too much.
    """
    low = points.min(axis=0)
    high = points.max(axis=0)
    span = high - low
    # A constant feature takes the other's range, or enough of its own size to show in float64.
    span = np.where(span > 0, span, np.maximum(span.max() or 1, 1e-9 * abs(low)))
    centre = (low + high) / 2
    size = span * (1 + 2 * _PADDING)
    if equal_scales and span.max() <= _MAX_RANGE_RATIO * span.min():
        pixels = ax.bbox.size
        size = pixels * (size / pixels).max()
        ax.set_aspect("equal")
    low = centre - size / 2
    high = centre + size / 2
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    return np.array([low, high])


def _draw_classifier(ax: Axes, solution: Solution, corners: Floats) -> None:
    """Draw a classifier's decision boundary and margins, and shade the region of each class.

    `corners` are the lower left and upper right corners of the area to draw, in data coordinates.
    """
    u, v, f = _scores_on_grid(solution, corners)
    margin = canvas.margin_threshold(solution)
    lines = [([0.0], "f = 0", "-", 1.5)]
    if margin > 0:
        lines.append(([-margin, margin], "f = ±1" if margin == 1 else "f = ±ρ", "--", 0.9))
        levels = [-margin, 0, margin]
        tints = [(BLUE, 0.14), (BLUE, 0.05), (ORANGE, 0.06), (ORANGE, 0.17)]
    else:
        levels = [0.0]
        tints = [(BLUE, 0.05), (ORANGE, 0.17)]
    outermost = 2 * max(abs(f).max(), margin) or 1.0
    colours = [to_rgba(colour, opacity) for colour, opacity in tints]
    ax.contourf(u, v, f, [-outermost, *levels, outermost], colors=colours)

    for levels, name, dashes, width in lines:
        crossed = [level for level in levels if f.min() < level < f.max()]
        if crossed and _varies(f):
            ax.contour(
                u, v, f, levels=crossed, colors=BLACK, linestyles=dashes, linewidths=width, zorder=4
            )
        ax.plot([], [], dashes, color=BLACK, lw=width, label=name)  # a contour has no legend entry
    if solution.svm.X.shape[1] == 1:
        ax.axhline(0, color=GREY, lw=0.6)
        ax.plot(u[0], f[0], color=GREEN, lw=1.5, label="_score")  # the axis label names it


def _draw_labelled_points(
    ax: Axes, solution: Solution, points: Floats, rows: Indices, style: Options
) -> None:
    """Draw a scatter plot of training samples, with one colour and marker for each class.

    `points` holds the two plot coordinates of every sample, and `rows` the indices of those to
    draw. `style` holds keyword arguments for ``ax.scatter``.
    """
    svm = solution.svm
    if isinstance(svm, BinaryClassification):
        names = [canvas.escape_math(f"class {label}") for label in svm.classes.tolist()]
    else:
        names = ["", "samples"]
    signs = svm.form.y[rows]
    for sign, name, colour, marker in zip((-1, 1), names, (BLUE, ORANGE), "o^", strict=True):
        if sign in signs:
            in_class = points[rows[signs == sign]]
            ax.scatter(*in_class.T, color=colour, marker=marker, label=name, **style)


def _draw_tube(ax: Axes, solution: Solution, corners: Floats) -> None:
    """Draw the regression function of one feature, and its epsilon-tube."""
    u, _, scores = _scores_on_grid(solution, corners)
    x = u[0]
    f = scores[0]
    epsilon = solution.epsilon
    ax.plot(x, f, color=BLACK, lw=1.5, label="f", zorder=4)
    ax.plot(x, f - epsilon, "--", color=BLACK, lw=0.9, label="f ± ε", zorder=4)
    ax.plot(x, f + epsilon, "--", color=BLACK, lw=0.9, zorder=4)
    ax.fill_between(x, f - epsilon, f + epsilon, color=BLUE, alpha=0.1, lw=0)


def _draw_regression_contours(
    ax: Axes, solution: Solution, corners: Floats, X: Floats, targets: Floats, style: Options
) -> None:
    """Draw the contours of a regression on two features, and the samples coloured by target."""
    u, v, f = _scores_on_grid(solution, corners)
    colours: Options = {"cmap": "viridis", "vmin": targets.min(), "vmax": targets.max()}
    if _varies(f):
        ax.clabel(ax.contour(u, v, f, linewidths=1, **colours), fontsize="small", colors=BLACK)
    ax.plot([], [], color=GREY, lw=1, label="levels of f")
    ax.scatter(X[:, 0], X[:, 1], c=targets, label="targets, by colour", **colours, **style)


def _scores_on_grid(solution: Solution, corners: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the two coordinates of a mesh between the corners, and the decision function on it.

    With one feature, the function depends on the first coordinate only.
    """
    d = solution.svm.X.shape[1]
    (left, bottom), (right, top) = corners
    across, up = _GRID_SIZE[d]
    u, v = np.meshgrid(np.linspace(left, right, across), np.linspace(bottom, top, up))
    samples = np.c_[u.ravel(), v.ravel()][:, :d]
    return u, v, solution.decision_function(samples).reshape(u.shape)


def _varies(f: Floats) -> bool:
    """Return whether the decision values f differ by more than rounding, and so have contours."""
    return bool(np.ptp(f) > 1e-12 * abs(f).max())
