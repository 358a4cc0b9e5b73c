"""A model of one or two features, in the plane."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from svmopt.data.arrays import Floats, Indices, dense
from svmopt.data.kernels import Precomputed
from svmopt.kkt.candidates import Candidate, as_solution
from svmopt.models.solution import Solution
from svmopt.plot import canvas
from svmopt.plot.canvas import BLUE, GREEN, GREY, INK, ORANGE
from svmopt.problems.two_classes import TwoClasses
from svmopt.verification import verify

if TYPE_CHECKING:
    from svmopt.builders.reference import Hyperplane

_Style = dict[str, Any]  # options of a scatter plot

_GRID = {1: (1000, 2), 2: (250, 250)}  # points across and up, by the number of features
_PADDING = 0.07
_HEADROOM = 0.2  # of the height of the data, kept clear for the legend
_MOST_STRETCH = 8  # beyond this ratio of ranges, equal scales would flatten the data to a line
_MOST_MARGINS = 2.5  # a score is drawn this far out: a polynomial's would dwarf the margin
# Each mark's shape, size, line width and layer. Boxes can be thousands, so they go beneath.
_RING, _BOX = ("o", 4.5, 1.2, 5), ("s", 3, 0.6, 2)
_MARKS = {"on the margin": _RING, "outliers": _BOX, "violations": _BOX}


def boundary(solution: Candidate | Hyperplane, *, ax: Axes | None = None) -> Axes:
    """Draw the data, the boundary f = 0 and the marginal hyperplanes f = ±1.

    A `NuSVM` has them at ±rho, and one class has only its frontier. On one feature the vertical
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
    solution, title, marks = subject_of(solution)
    svm = solution.svm
    if isinstance(svm.kernel, Precomputed):
        raise ValueError(
            "A precomputed kernel has no features to draw a boundary in. Use plot.multipliers."
        )
    if svm.X.ndim != 2 or svm.X.dtype != float:
        raise ValueError("These samples are not rows of numbers to draw. Use plot.multipliers.")
    d, is_regression = svm.X.shape[1], svm.classes is None
    if d > 2:
        raise ValueError(
            f"boundary draws one or two features, and X has {d}. Solve a "
            "problem of two columns, or use plot.multipliers, which takes any number."
        )
    names = svm.feature_names or [f"feature {j}" for j in range(d)]
    ax = canvas.axes(ax, title, *[*names, "target" if is_regression else "score f(x)"][:2])
    heights = svm.y if is_regression else svm.form.y * canvas.margin_level(solution)
    points, live = np.c_[dense(svm.X), heights][:, :2], np.flatnonzero(svm.sample_weight)
    dots = canvas.dots(len(live))

    in_view = points[live]
    if d == 1 and not is_regression:
        in_view = np.r_[in_view, _on_curve(solution, in_view[:, :1])]
    corners = _frame(ax, in_view, may_be_equal=d == 2)
    draw = _draw_classes if not is_regression else _draw_tube if d == 1 else _draw_surface
    draw(ax, solution, corners, points, live, dots | {"lw": 0, "zorder": 3})
    for name, rows in marks.items():
        _mark(ax, points[rows], name, dots)
    canvas.legend(ax, loc="upper center", ncols=3, columnspacing=1.2, handletextpad=0.5)
    return ax


def _mark(ax: Axes, points: Floats, name: str, dots: _Style) -> None:
    marker, size, width, layer = _MARKS[name]
    outline: _Style = dots | {"s": size * dots["s"], "lw": width, "zorder": layer}
    edge, label = INK if len(points) <= 200 else GREY, f"{name} ({len(points):,})"
    ax.scatter(*points.T, marker=marker, facecolor="none", edgecolor=edge, label=label, **outline)


def _on_curve(solution: Solution, x: Floats) -> Floats:
    """Return the points (x, f(x)) of one feature, with no score far beyond the margin."""
    reach = _MOST_MARGINS * canvas.margin_level(solution) or np.inf
    return np.c_[x, solution.decision_function(x).clip(-reach, reach)]


def _frame(ax: Axes, X: Floats, may_be_equal: bool) -> Floats:
    """Set limits that hold the points and the legend, and return the two corners."""
    low, high = X.min(axis=0), X.max(axis=0)
    span = high - low
    # A constant feature borrows the other's range, or enough of its own size to show in float64.
    span = np.where(span > 0, span, np.maximum(span.max() or 1, 1e-9 * abs(low)))
    centre = (low + high) / 2 + span * [0, _HEADROOM / 2]
    size = span * [1 + 2 * _PADDING, 1 + 2 * _PADDING + _HEADROOM]
    if may_be_equal and span.max() <= _MOST_STRETCH * span.min():
        shape = ax.bbox.size
        size = shape * (size / shape).max()
        ax.set_aspect("equal")
    low, high = centre - size / 2, centre + size / 2
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    return np.array([low, high])


def _draw_classes(
    ax: Axes,
    solution: Solution,
    corners: Floats,
    points: Floats,
    live: Indices,
    dots: _Style,
) -> None:
    svm, (u, v, f), names = solution.svm, _scores(solution, corners), ["", "samples"]
    _draw_levels(ax, u, v, f, canvas.margin_level(solution))
    if svm.X.shape[1] == 1:
        ax.axhline(0, color=GREY, lw=0.6)
        ax.plot(u[0], f[0], color=GREEN, lw=1.5, label="_score")  # the axis names it
    if isinstance(svm, TwoClasses):
        names = [canvas.literal(f"class {label}") for label in svm.classes.tolist()]
    X, signs = points[live], svm.form.y[live]
    for sign, name, colour, marker in zip((-1, 1), names, (BLUE, ORANGE), "o^", strict=True):
        if sign in signs:
            ax.scatter(*X[signs == sign].T, color=colour, marker=marker, label=name, **dots)


def _draw_levels(ax: Axes, u: Floats, v: Floats, f: Floats, margin: float) -> None:
    lines, levels = [([0.0], "f = 0", "-", 1.5)], [0.0]
    tints = list(map(to_rgba, (BLUE, BLUE, ORANGE, ORANGE), (0.14, 0.05, 0.06, 0.17)))
    if margin > 0:
        lines.append(([-margin, margin], "f = ±1" if margin == 1 else "f = ±ρ", "--", 0.9))
        levels = [-margin, 0, margin]
    beyond = 2 * max(abs(f).max(), margin) or 1.0
    ax.contourf(u, v, f, [-beyond, *levels, beyond], colors=tints if margin > 0 else tints[1::2])
    for levels, name, dashes, width in lines:
        if crossed := [level for level in levels if _varies(f) and f.min() < level < f.max()]:
            ax.contour(
                u, v, f, levels=crossed, colors=INK, linestyles=dashes, linewidths=width, zorder=4
            )
        ax.plot([], [], dashes, color=INK, lw=width, label=name)  # a contour has no legend entry


def _draw_tube(
    ax: Axes,
    solution: Solution,
    corners: Floats,
    points: Floats,
    live: Indices,
    dots: _Style,
) -> None:
    (x, _), _, (f, _) = _scores(solution, corners)
    epsilon = solution.epsilon
    ax.plot(x, f, color=INK, lw=1.5, label="f", zorder=4)
    ax.plot(x, f - epsilon, "--", color=INK, lw=0.9, label="f ± ε", zorder=4)
    ax.plot(x, f + epsilon, "--", color=INK, lw=0.9, zorder=4)
    ax.fill_between(x, f - epsilon, f + epsilon, color=BLUE, alpha=0.1, lw=0)
    ax.scatter(*points[live].T, color=BLUE, label="samples", **dots)


def _draw_surface(
    ax: Axes,
    solution: Solution,
    corners: Floats,
    points: Floats,
    live: Indices,
    dots: _Style,
) -> None:
    svm, (u, v, f) = solution.svm, _scores(solution, corners)
    colours = {"cmap": "viridis", "vmin": svm.y[live].min(), "vmax": svm.y[live].max()}
    if _varies(f):
        ax.clabel(ax.contour(u, v, f, linewidths=1, **colours), fontsize="small", colors=INK)
    ax.plot([], [], color=GREY, lw=1, label="levels of f")
    X = points[live]
    ax.scatter(X[:, 0], X[:, 1], c=svm.y[live], label="targets, by colour", **colours, **dots)


def _scores(solution: Solution, corners: Floats) -> tuple[Floats, Floats, Floats]:
    """Return a grid between the corners, and f on it. Of one feature, f is the same in each row."""
    d = solution.svm.X.shape[1]
    u, v = np.meshgrid(*map(np.linspace, corners[0], corners[1], _GRID[d]))
    return u, v, solution.decision_function(np.c_[u.ravel(), v.ravel()][:, :d]).reshape(u.shape)


def _varies(f: Floats) -> bool:
    """Return False where w is 0 but for rounding, and a contour would trace the noise."""
    return bool(np.ptp(f) > 1e-12 * abs(f).max())


if TYPE_CHECKING:
    from svmopt.builders.reference import Hyperplane


class Subject(NamedTuple):
    """`marks` holds the rows of each kind that the problem has, by the name in the legend."""

    solution: Solution
    title: str
    marks: dict[str, Indices]


def subject_of(answer: Candidate | Hyperplane) -> Subject:
    """Return what there is to show of a solution, or of a solved problem."""
    # Asked of the class, since the property raises if unsolved. An isinstance would load cvxpy.
    return (_of_hyperplane if hasattr(type(answer), "violations") else _of_candidate)(answer)


def _of_candidate(candidate: Any) -> Subject:
    solution = as_solution(candidate)
    report = verify(solution)
    marks = {"on the margin": report.on_margin, "outliers": report.outliers}
    return Subject(solution, canvas.caption(solution, report), marks)


def _of_hyperplane(problem: Any) -> Subject:
    """Neither the perceptron nor the zero-one problem has support vectors, or a KKT check."""
    if problem.w.value is None:
        state = f"its status is {problem.status!r}" if problem.status else "call solve() first"
        hint = " Where no hyperplane separates the classes, use build_zero_one or an SVM."
        is_infeasible = "infeasible" in (problem.status or "")
        raise ValueError(f"This problem has no hyperplane to draw: {state}.{hint * is_infeasible}")
    _, (svm, bound) = problem.__reduce__()  # the arguments that it was built from
    solution = Solution(svm, alpha=np.zeros(len(svm.y)), w=problem.w.value, b=problem.b.value)
    if bound is None:
        return Subject(solution, "perceptron", {})
    caution = "" if problem.status == "optimal" else " (may not be optimal)"
    title = f"zero-one, bound={bound:g}{caution}"
    return Subject(solution, title, {"violations": problem.violations})
