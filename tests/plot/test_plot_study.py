"""The performance profile is Dolan and Moré's, of verified answers alone."""

import io
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from cases.problems import blobs

from svmopt import RBF, SVM, Comparison, build_primal, cross_validate, plot, solve, verify
from svmopt.studies.comparison import Row

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
svm = SVM(*blobs(20))
PASSED = verify(solve(svm))
FAILED = replace(PASSED, relative_gap=0.1)


@pytest.fixture(autouse=True)
def _no_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def made_up(solvers, count=12, forms=("both",)):
    """Return a study with random times and verdicts, in which nobody solves problem 0."""
    rng, reports = np.random.default_rng(0), [PASSED, PASSED, FAILED, None]
    rows = [
        Row(solver, form, "optimal", rng.lognormal(-4, 2), report=report, problem=k)
        for k in range(count)
        for solver in solvers
        for form in forms
        for report in [reports[rng.integers(4)] if k else FAILED]
    ]
    return Comparison(dict.fromkeys(range(count), svm), 1e-6, tuple(rows))


def test_each_curve_is_the_share_solved_within_tau_of_the_best():
    study = made_up("abc")
    passed = [row for row in study if row.report]
    ax = plot.profile(study)
    assert len(ax.lines) == 3
    for line in ax.lines:
        own = [row for row in passed if row.solver == line.get_label()[0]]
        ratios = [max(r.seconds / o.seconds for o in passed if o.problem == r.problem) for r in own]
        taus, shares = line.get_data()
        assert line.get_drawstyle() == "steps-post"
        assert {1, *ratios} <= set(taus)
        assert shares.tolist() == [sum(ratio <= tau for ratio in ratios) / 12 for tau in taus]
        assert line.get_label().endswith(f"({len(own) / 12:.0%})")
    ends = [line.get_ydata()[-1] for line in ax.lines]
    assert ends == sorted(ends, reverse=True)


def test_a_solver_with_no_verified_answer_lies_at_zero_and_a_study_with_none_is_refused():
    rows = (Row("slow", "both", "optimal", 9, report=PASSED), Row("rash", "dual", "optimal", 0))
    with pytest.raises(ValueError, match="No answer passes verify"):
        plot.profile(Comparison(svm, 1e-6, rows[1:]))
    assert not plt.get_fignums()
    lines = plot.profile(Comparison(svm, 1e-6, rows)).lines
    curves = {line.get_label(): set(line.get_ydata()) for line in lines}
    assert curves == {"slow (100%)": {1}, "rash dual (0%)": {0}}


@pytest.mark.parametrize("draw", [plot.profile, plot.backends, plot.work_precision])
def test_labels_are_drawn_as_text(draw):
    ax = draw(made_up([r"$\oops$ 5", "_private", "two\nlines"]))
    with plt.rc_context({"svg.fonttype": "none"}):
        page = io.StringIO()
        ax.figure.savefig(page, format="svg")
    legend = page.getvalue().partition('id="legend_1"')[2]
    assert all(text in legend for text in (r"$\oops$ 5", "_private", r"two\nlines"))


@pytest.mark.parametrize("draw", [plot.profile, plot.backends, plot.work_precision])
def test_the_legend_of_many_long_labels_fits_beside_the_plot(draw):
    study = made_up([f"setting {k} " * 9 for k in range(12)], 4, ("primal", "dual"))
    ax = draw(study)
    ax.figure.draw_without_rendering()
    legend, page = ax.get_legend().get_window_extent(), ax.figure.bbox
    assert 3 * ax.figure.dpi < ax.bbox.x1 < legend.x0 < legend.x1 <= page.x1
    assert legend.y0 >= 0


def test_work_precision_joins_each_solvers_runs_from_loose_to_tight():
    def row(form, accuracy, seconds, **errors):
        report = replace(PASSED, **errors) if errors else None
        return Row("a", form, "optimal", seconds, report=report, accuracy=accuracy, times=(1, 9))

    rows = (
        row("primal", 1e-6, 3, relative_gap=1e-5),
        row("primal", 1e-3, 2, relative_gap=0, primal_feasibility=0.5),
        row("dual", 1e-3, 4, relative_gap=0.25),
        row("dual", 1e-6, 5),
    )
    ax = plot.work_precision(Comparison(svm, 1e-6, rows, accuracies=(1e-6, 1e-3), repeats=2))
    curves = {line.get_label(): line.get_xydata().tolist() for line in ax.lines}
    assert curves == {"a primal": [[0.5, 2], [1e-5, 3]], "a dual": [[0.25, 4]]}
    assert ax.collections[1].get_segments()[0].tolist() == [[0.25, 1], [0.25, 9]]
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    assert ax.get_xlabel().endswith("No finite error: a dual")
    with pytest.raises(ValueError, match="nothing to draw"):
        plot.work_precision(Comparison(svm, 1e-6, rows[3:]))


def test_a_profile_takes_the_fastest_accuracy_that_passes():
    runs = [("a", 0.1, 1, FAILED), ("a", 1e-6, 6, PASSED), ("a", 1e-9, 8, PASSED)]
    rows = [
        Row(solver, "both", "optimal", seconds, report=report, accuracy=accuracy)
        for solver, accuracy, seconds, report in [*runs, ("b", 0.1, 2, PASSED)]
    ]
    taus, shares = plot.profile(Comparison(svm, 1e-6, tuple(rows))).lines[1].get_data()
    assert taus[shares == 1].min() == 3


def test_one_huge_gap_does_not_flatten_the_rest():
    study = made_up("a", 3)
    wild = replace(study[0], report=replace(FAILED, relative_gap=1e200))
    assert plot.backends(replace(study, rows=(wild, *study[1:]))).get_ylim()[1] < 1e6


def test_two_dozen_curves_all_look_different():
    lines = plot.profile(made_up("abcdefghijkl", 3, ("primal", "dual"))).lines
    assert len({(line.get_color(), line.get_marker(), line.get_ls()) for line in lines}) == 24


def test_backends_draws_every_problem_and_counts_the_missing_answers():
    study = made_up("a", 30)
    ax, answered = plot.backends(study), [row for row in study if row.report is not None]
    assert {row.seconds for row in answered} <= {x for line in ax.lines for x in line.get_xdata()}
    assert ax.get_xlabel().endswith(f"No finite gap: a ({30 - len(answered)})")
    assert ax.get_title() == "30 problems"


@pytest.mark.parametrize("draw", [plot.boundary, plot.multipliers])
def test_the_title_tells_an_edited_problem_from_the_plain_one(draw):
    primal = build_primal([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    problems = primal, primal.subject_to(primal.b == -1)
    plain, edited = (draw(solve(each)).get_title() for each in problems)
    assert edited == f"{plain}, edited"


def test_a_search_over_two_axes_is_a_heat_map_in_increasing_order():
    result = cross_validate(SVM(*blobs(), kernel=RBF(1)), [9, 0, 1], gammas=[30, 0.1], folds=2)
    ax = plot.validation_curve(result)
    assert ax.images[0].get_array().tolist() == result.scores.mean(axis=2)[::-1, [1, 2, 0]].tolist()
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["0", "1", "9"]
    best = [[0, 1, 9].index(result.best_C), [0.1, 30].index(result.best_gamma)]
    assert ax.lines[0].get_xydata().tolist() == [best]
