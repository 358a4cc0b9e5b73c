"""What the plots draw is what the mathematics says."""

import io
import math
import subprocess
import sys
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from cases.problems import blobs
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from svmopt import (
    RBF,
    SVM,
    Polynomial,
    Precomputed,
    Solution,
    build_dual,
    build_perceptron,
    build_zero_one,
    compare,
    cross_validate,
    plot,
    solve,
    solve_path,
    verify,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
X, y = blobs(40, 2)
svm = SVM(X, y)


@pytest.fixture(autouse=True)
def _no_screen(monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: pytest.fail("a plot called show"))
    yield
    plt.close("all")


def drawn(ax, label):
    """Return the points of the one artist whose label starts with `label`."""
    (artist,) = [a for a in (*ax.lines, *ax.collections) if a.get_label().startswith(label)]
    return np.asarray(artist.get_xydata() if artist in ax.lines else artist.get_offsets())


def contours(ax):
    sets = [c for c in ax.collections if isinstance(c, ContourSet) and not c.filled]
    return {t: p.vertices for c in sets for t, p in zip(c.levels, c.get_paths(), strict=True)}


def rendered(ax):
    """Return the figure as SVG, with its text as text."""
    with plt.rc_context({"svg.fonttype": "none"}):
        page = io.StringIO()
        ax.figure.savefig(page, format="svg")
    return page.getvalue()


SUBJECTS = {
    "backends": lambda: compare(svm, ["clarabel"]),
    "boundary": lambda: solve(svm),
    "losses": lambda: [1, 2],
    "multipliers": lambda: solve(svm),
    "path": lambda: solve_path(svm, [0.1, 1]),
    "profile": lambda: compare(svm, ["clarabel"]),
    "validation_curve": lambda: cross_validate(svm, [0.1, 1], folds=2),
    "work_precision": lambda: compare(svm, ["clarabel"], accuracies=[1e-3, 1e-6]),
}


@pytest.mark.parametrize("name", plot.__all__)
def test_each_plot_uses_the_axes_given_or_a_new_figure(name):
    draw, subject, settings = getattr(plot, name), SUBJECTS[name](), dict(plt.rcParams)
    ax = Figure().subplots()
    assert draw(subject, ax=ax) is ax
    assert ax.has_data()
    with pytest.raises(TypeError, match="ax must be one matplotlib Axes, not ndarray"):
        draw(subject, ax=Figure().subplots(2))
    with pytest.raises(TypeError):
        draw(svm)
    assert not plt.get_fignums()
    assert draw(subject).figure.number == 1
    assert dict(plt.rcParams) == settings


@pytest.mark.parametrize("kernel", [None, RBF(0.5), Polynomial(2)], ids=str)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_the_boundary_and_its_highlighted_support_vectors(kernel, layout):
    solution = solve(SVM(layout(X), y, kernel=kernel))
    ax, report = plot.boundary(solution), verify(solution)
    assert sorted(contours(ax)) == [-1, 0, 1]
    for level, points in contours(ax).items():
        assert_allclose(solution.decision_function(points), level, atol=0.01)
    assert_array_equal(drawn(ax, "on the margin"), X[report.on_margin])
    assert_array_equal(drawn(ax, "outliers"), X[report.outliers])
    assert_array_equal(drawn(ax, "class -1"), X[y < 0])
    assert ax.get_aspect() == 1


def test_the_perceptron_is_drawn_with_its_labels_and_no_support_vectors():
    X, y = blobs(30, 2, distance=8)
    problem = build_perceptron(pd.DataFrame(X, columns=["$a$", "b"]), np.where(y > 0, "$y$", "n"))
    problem.solve()
    ax = plot.boundary(problem)
    assert sorted(contours(ax)) == [-1, 0, 1]
    for level, points in contours(ax).items():
        assert_allclose(points @ problem.w.value + problem.b.value, level, atol=1e-9)
    assert_array_equal(drawn(ax, "class n"), X[y < 0])
    page = rendered(ax)
    assert all(f">{text}<" in page for text in ("perceptron", "$a$", "class $y$"))
    assert "on the margin" not in page


@pytest.mark.parametrize("d", [1, 2])
def test_the_zero_one_problem_has_its_violations_boxed(d):
    X = np.c_[[0, 1, 2, 3, 4, 5, 9], [0, 1, 0, 1, 0, 1, 0.5]][:, :d]
    problem = build_zero_one(X, [0, 0, 0, 1, 1, 1, 0], bound=10)
    problem.solve()
    ax = plot.boundary(problem)
    assert drawn(ax, "violations (1)").tolist() == [[9, 0.5 if d == 2 else -1]]
    assert ax.get_title() == "zero-one, bound=10"


def test_a_zero_one_search_that_was_cut_short_is_flagged():
    problem = build_zero_one(X, y, bound=10)
    with pytest.warns(UserWarning, match="inaccurate"):
        problem.solve(mip_max_improving_sols=1)
    assert plot.boundary(problem).get_title().endswith("(may not be optimal)")


def test_a_perceptron_with_no_answer_is_refused():
    problem = build_perceptron([[0], [1], [2]], [1, 0, 1])
    with pytest.raises(ValueError, match=r"no hyperplane to draw: call solve\(\) first.$"):
        plot.boundary(problem)
    problem.solve()
    with pytest.raises(ValueError, match=r"'infeasible'.*use build_zero_one"):
        plot.boundary(problem)
    assert not plt.get_fignums()


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_one_feature_has_the_score_for_its_second_axis(layout):
    # The widest parabola is f = 2 x² / 3 - 5 / 3, which is -1 at ±1 and +1 at ±2.
    x, labels = np.array([-9.0, -2, -1, 0, 1, 2]), [1, 1, -1, -1, -1, 1]
    ax = plot.boundary(solve(SVM(layout(x[:, None]), labels, C=math.inf, kernel=Polynomial(2))))
    u, f = drawn(ax, "_score").T
    assert_allclose(f, (2 * u**2 - 5) / 3, atol=1e-4)
    for level, place in {-1: 1, 0: 2.5**0.5, 1: 2}.items():
        assert_allclose(abs(contours(ax)[level][:, 0]), place, atol=1e-3)
    assert drawn(ax, "class 1").tolist() == [[-9, 1], [-2, 1], [2, 1]]
    rings = drawn(ax, "on the margin")
    assert_allclose(np.interp(rings[:, 0], u, f), rings[:, 1], atol=1e-3)
    assert ax.get_ylabel() == "score f(x)"
    assert 1 < ax.get_ylim()[1] < 5 < f.max()


@pytest.mark.parametrize("x", [[0, 1, 2, 3], [7, 7, 7, 7], [0, 1e3, 2e3, 1e6]])
@pytest.mark.parametrize("C", [0, 1e-6, 1])
def test_one_awkward_feature_stays_in_view(x, C):
    ax = plot.boundary(solve(SVM(np.c_[x], [0, 0, 1, 1], C=C)))
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    assert left < min(x) <= max(x) < right
    assert -4 < bottom < -1 < 1 < top < 4


@pytest.mark.parametrize(
    "awkward",
    [
        svm.replace(C=0),
        svm.replace(X=X * [1, 0]),
        svm.replace(X=X * 0),
        svm.replace(X=X * [1e-3, 1e3] + [0, 1e8]),
        svm.replace(X=np.r_[X[:-1], [[1e9, 1e9]]], sample_weight=np.arange(40) < 39),
        SVM([[0, 0], [1, 1]], [0, 1], C=math.inf),
    ],
    ids=["C=0", "constant feature", "one point", "units", "far and weightless", "two rows"],
)
def test_awkward_data_stays_in_view(awkward):
    solution, points = solve(awkward), awkward.X[awkward.sample_weight > 0]
    ax = plot.boundary(solution)
    low, high = np.transpose([ax.get_xlim(), ax.get_ylim()])
    assert ((low < points) & (points < high)).all()
    assert (high - low).max() <= 10 * max(np.ptp(points, axis=0).max(), 1)
    assert "KKT" in rendered(plot.multipliers(solution))


def test_a_solved_program_is_drawn_and_a_wrong_answer_is_flagged():
    dual = build_dual(svm)
    dual.solve()
    assert plot.boundary(dual).get_title() == "linear, C=1, p=1"
    wrong = Solution(svm, alpha=np.zeros(40), w=[1, 0], b=0)
    assert "fails the KKT check" in plot.boundary(wrong).get_title()


def test_user_text_is_drawn_literally():
    names, labels = [r"$\nonsense$ in $", "_id <b>"], np.where(y > 0, "$5 to $10", "_a")
    named = SVM(pd.DataFrame(X, columns=names), labels)
    page = rendered(plot.boundary(solve(named)))
    for text in (names[0], "_id &lt;b&gt;", "class $5 to $10", "class _a"):
        assert f">{text}<" in page
    assert f">w[{names[0]}]<" in rendered(plot.path(solve_path(named, [1, 2]), show="w"))


@pytest.mark.parametrize(("p", "C"), [(1, 2), (2, 2), (1.5, 0.3), (1, math.inf)])
def test_optimal_multipliers_lie_on_the_curve(p, C):
    X, y = blobs(40, 5, distance=8 if math.isinf(C) else 1.5)
    weights = np.arange(40) % 3
    solution = solve(SVM(X, y, C=C, p=p, sample_weight=weights), tol=1e-10)
    ax = plot.multipliers(solution)
    t, alpha = np.vstack([drawn(ax, kind) for kind in ("not support", "on the", "outliers")]).T
    assert_allclose(np.sort(t), np.sort((y * solution.decision_function(X))[weights > 0]))
    curve, off = drawn(ax, "KKT"), abs(t - 1) > 1e-2
    assert_allclose(alpha[off], np.interp(t[off], *curve.T), atol=5e-3)
    assert alpha.max() <= curve[:, 1].max() * (1 + 1e-4)


def test_small_multipliers_and_far_rows_do_not_hide_each_other():
    ax = plot.multipliers(solve(SVM([[-1], [1], [1e6]], [0, 1, 1], C=1e4)))
    assert 0.5 < ax.get_ylim()[1] < 1
    assert ax.get_xscale() == "symlog"


def test_the_losses_are_the_powers_and_bound_the_step():
    ax = plot.losses([1, 2.5])
    for p in (1, 2.5):
        t, loss = drawn(ax, f"p = {p}").T
        assert_allclose(loss, np.maximum(1 - t, 0) ** p)
        assert (loss >= np.interp(t, *drawn(ax, "zero-one").T) - 1e-12).all()
    assert "p = 3000" in rendered(plot.losses(3000))


def test_backends_shows_every_row_somewhere():
    options = {"scs": {"eps_abs": 0.1, "eps_rel": 0.1}}
    comparison = compare(svm.replace(p=1.5), ["clarabel", "scs", "osqp"], options=options)
    exact = replace(comparison[0], report=replace(comparison[0].report, relative_gap=0.0))
    ax = plot.backends(replace(comparison, rows=(exact, *comparison[1:])))
    places = [(row.seconds, row.report.relative_gap) for row in comparison[1:4]]
    points = {tuple(point) for line in ax.lines for point in line.get_xydata()}
    assert {(exact.seconds, 1e-16), *places} <= points
    assert_array_equal(drawn(ax, "fails verify"), places[1:])
    assert "osqp primal, osqp dual" in ax.get_xlabel()


def test_a_path_is_sorted_and_has_room_for_zero_and_infinity():
    solutions = solve_path(SVM(*blobs(30, 8, distance=8)), [math.inf, 0.01, 0, 1])
    ordered = [solutions[k] for k in (2, 1, 3, 0)]
    ax = plot.path(solutions)
    x, counts = drawn(ax, "support vectors").T
    assert counts.tolist() == [len(verify(solution).support) for solution in ordered]
    ticks = dict(zip(ax.get_xticks(), ax.get_xticklabels(), strict=True))
    assert [ticks[place].get_text() for place in x] == ["0", "0.01", "1", "∞"]
    ax, j = plot.path(solutions, show="w"), abs(solutions[0].w).argmax()
    assert_array_equal(drawn(ax, f"w[{j}]")[:, 1], [solution.w[j] for solution in ordered])
    assert len(ax.lines) == 8


def test_a_path_of_alpha_names_rows_and_leaves_out_those_that_stay_zero():
    # Rows 1 and 2 have alpha = min(C, 1/2), while row 0 is too far out to matter.
    Cs = [0, 0.01, 0.1, 1, math.inf]
    solutions = solve_path(SVM([[-900], [-1], [1]], [0, 0, 1]), Cs, tol=1e-10)
    ax = plot.path(solutions, show="alpha")
    assert sorted(line.get_label() for line in ax.lines) == ["α[1]", "α[2]"]
    assert_allclose(drawn(ax, "α[2]")[:, 1], np.minimum(Cs, 0.5))
    assert ax.get_yscale() == "symlog"
    assert plot.path(solutions[2:], show="alpha").get_yscale() == "linear"
    assert drawn(plot.path(solutions[:1], show="alpha"), "α[0]")[0, 1] == 0


def test_the_validation_curve_marks_the_best_mean():
    result = cross_validate(svm, [1, 1e-3, 100], folds=3, scoring="roc_auc")
    ax, means = plot.validation_curve(result), result.scores.mean(axis=1)
    assert_allclose(drawn(ax, "mean"), np.c_[result.Cs, means][[1, 0, 2]])
    assert_allclose(drawn(ax, "best"), [[result.best_C, means.max()]])
    assert len(drawn(ax, "folds")) == 9
    assert "roc_auc" in ax.get_ylabel()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.boundary(solve(SVM(*blobs()))), "two features, and X has 3"),
        (lambda: plot.boundary(solve(SVM(np.eye(2), [0, 1], kernel=Precomputed()))), "precomputed"),
        (lambda: plot.boundary(build_dual(svm)), "not been solved yet"),
        (lambda: plot.losses([1, 0.5]), "at least 1, not 0.5"),
        (lambda: plot.losses([]), "ps is empty"),
        (lambda: plot.backends(compare(svm.replace(p=3), ["osqp"])), "nothing to draw"),
        (lambda: plot.path([]), "one or more Solutions"),
        (lambda: plot.path([solve(svm), solve(svm.replace(p=2))]), "0 and 1 differ in p"),
        (lambda: plot.path([solve(svm)], show="b"), 'show must be "support", "w" or "alpha"'),
        (lambda: plot.path([solve(svm.replace(kernel=RBF(1)))], show="w"), "no w to draw"),
    ],
)
def test_what_cannot_be_drawn_is_refused_and_leaves_no_figure(draw, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw()
    assert not plt.get_fignums()


def test_without_matplotlib_the_extra_is_named():
    script = "import sys; sys.modules['matplotlib'] = None; import svmopt; svmopt.plot"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install "svmopt[plot]"' in run.stderr.splitlines()[-1]
