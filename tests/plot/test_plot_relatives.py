"""The plots of the SVM's relatives."""

import numpy as np
import pytest
from cases.problems import blobs
from cases.relatives import KERNEL, relative
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from svmopt import RBF, SVM, SVR, NuSVM, OneClassSVM, plot, solve, solve_path, verify

X, y = blobs(40, 2)
TARGETS = np.sin(2 * X[:, 0]) + X[:, 1] / 4


@pytest.fixture
def ax():
    return Figure().subplots()


def drawn(ax, label):
    """Return the points of the one line or scatter whose label starts so."""
    (artist,) = (it for it in (*ax.lines, *ax.collections) if it.get_label().startswith(label))
    return np.asarray(artist.get_xydata() if artist in ax.lines else artist.get_offsets())


def levels(ax):
    contours = (it for it in ax.collections if isinstance(it, ContourSet) and not it.filled)
    return sorted(level for contour in contours for level in contour.levels)


def test_the_margins_of_a_nu_svm_are_at_rho(ax):
    solution = solve(NuSVM(X, y, nu=0.7))
    assert_allclose(levels(plot.boundary(solution, ax=ax)), [-solution.rho, 0, solution.rho])


def test_a_constant_nu_svm_has_no_level(ax):
    assert levels(plot.boundary(solve(NuSVM(X, np.arange(40) % 2, nu=0.1)), ax=ax)) == []


def test_one_class_has_a_boundary_and_no_margin_lines(ax):
    solution = solve(OneClassSVM(X, nu=0.3, kernel=RBF(0.5)))
    assert levels(plot.boundary(solution, ax=ax)) == [0]
    assert len(drawn(ax, "samples")) == 40
    assert solution.decision_function(drawn(ax, "outliers")).max() < 0


@pytest.mark.parametrize(
    "svm",
    [NuSVM(X[:, :1], y, nu=0.7, kernel=RBF(4)), OneClassSVM(X[:, :1], nu=0.3, kernel=RBF(1))],
    ids=["nu", "one class"],
)
def test_on_one_feature_the_score_meets_the_margin_and_misses_the_outliers(ax, svm):
    solution = solve(svm, tol=1e-10)
    plot.boundary(solution, ax=ax)
    level = solution.rho if isinstance(svm, NuSVM) else 0
    (x, heights), curve = drawn(ax, "on the margin").T, drawn(ax, "_score").T
    assert len(x) > 0
    assert_allclose(abs(heights), level)
    assert_allclose(np.interp(x, *curve), heights, atol=1e-3 * np.ptp(curve[1]))
    x, heights = drawn(ax, "outliers").T
    assert (np.where(heights < 0, -1, 1) * solution.decision_function(x[:, None]) < level).all()
    assert np.ptp(ax.get_ylim()) < 3 * np.ptp(curve[1])


def test_the_support_vectors_on_the_margin_lie_on_the_tube(ax):
    solution = solve(SVR(X[:, :1], TARGETS, nu=0.4, kernel=RBF(1)))
    plot.boundary(solution, ax=ax)
    (x, target), edge = drawn(ax, "on the margin").T, drawn(ax, "f ± ε")
    below = solution.predict(x[:, None]) > target
    assert 0 < below.sum() < len(x)
    assert_allclose(np.interp(x, *edge.T) + 2 * solution.epsilon * ~below, target, atol=1e-3)


def test_the_view_holds_the_tube(ax):
    x = np.linspace(0, 1, 11)[:, None]
    solution = solve(SVR(x, 1.0 * (x[:, 0] > 0.5), C=100, epsilon=0.2))  # it overshoots the step
    bottom, top = plot.boundary(solution, ax=ax).get_ylim()
    f = solution.predict(x)
    assert bottom < f.min() - 0.2
    assert f.max() + 0.2 < top


def test_a_regression_on_two_features_has_contours_and_on_more_is_refused(ax):
    assert len(levels(plot.boundary(solve(SVR(X, TARGETS)), ax=ax))) > 3
    with pytest.raises(ValueError, match="one or two features"):
        plot.boundary(solve(relative("regression")))


def test_samples_that_are_no_numbers_are_refused():
    svm = SVM(["a", "b"], [0, 1], kernel=lambda A, B: 1.0 * (A[:, None] == B))
    with pytest.raises(ValueError, match="not rows of numbers"):
        plot.boundary(solve(svm))


@pytest.mark.parametrize(
    "name", ["nu", "one class", "regression, p=1.5", "regression by nu", "no intercept"]
)
def test_an_optimum_lies_on_the_curve_of_its_multipliers(ax, name):
    plot.multipliers(solve(relative(name, KERNEL), tol=1e-9), ax=ax)
    curve = drawn(ax, "KKT")
    points = np.vstack([drawn(ax, part) for part in ("not support", "on the margin", "outliers")])
    assert len(points) == 88
    size = np.ptp(curve, axis=0)
    start, step = curve[:-1] / size, np.diff(curve, axis=0) / size
    offsets = points[:, None] / size - start
    along = np.clip((offsets * step).sum(axis=2) / ((step**2).sum(axis=1) + 1e-300), 0, 1)
    assert np.linalg.norm(offsets - along[..., None] * step, axis=2).min(axis=1).max() < 5e-3


def test_a_path_runs_over_nu_where_there_is_no_C(ax):
    solutions = [solve(OneClassSVM(X, nu=nu, kernel=RBF(0.5))) for nu in (0.6, 0.2)]
    plot.path(solutions, ax=ax)
    counts = [len(verify(solution).support) for solution in solutions]
    assert drawn(ax, "support vectors").tolist() == [[0.2, counts[1]], [0.6, counts[0]]]
    assert ax.get_xlabel() == "nu"
    with pytest.raises(ValueError, match="differ in kind"):
        plot.path([*solutions, solve(SVM(X, y))])


def test_the_path_of_a_kernel_regression_has_alpha_of_both_signs(ax):
    solutions = solve_path(SVR(X, TARGETS, kernel=RBF(1)), [0.001, 0.1])
    heights = np.array([it.get_ydata() for it in plot.path(solutions, show="alpha", ax=ax).lines])
    assert_allclose([heights.min(axis=0), heights.max(axis=0)], [[-0.001, -0.1], [0.001, 0.1]])


def test_the_path_of_a_regression(ax):
    plot.path(solve_path(SVR(X, TARGETS, nu=0.5), [0.1, 1]), ax=ax)
    assert ax.get_title() == "linear, p=1, nu=0.5"
    assert "misclassified" not in [line.get_label() for line in ax.lines]
