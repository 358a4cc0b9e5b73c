"""Every legend is on the page, and off the data and the axis labels."""

import matplotlib.pyplot as plt
import pytest
from cases.problems import blobs

from svmopt import RBF, SVM, compare, cross_validate, plot, solve, solve_path

svm = SVM(*blobs(30, 2))
curved = svm.replace(kernel=RBF(1))
Cs = [0.1, 1, 10]
PLOTS = {
    "boundary": lambda ax: plot.boundary(solve(svm), ax=ax),
    "one feature": lambda ax: plot.boundary(solve(SVM(svm.X[:, :1], svm.y)), ax=ax),
    "multipliers": lambda ax: plot.multipliers(solve(svm), ax=ax),
    "losses": lambda ax: plot.losses(ax=ax),
    "counts": lambda ax: plot.path(solve_path(svm, Cs), ax=ax),
    "alpha": lambda ax: plot.path(solve_path(svm, Cs), show="alpha", ax=ax),
    "curve": lambda ax: plot.validation_curve(cross_validate(svm, Cs, folds=2), ax=ax),
    "heat map": lambda ax: plot.validation_curve(
        cross_validate(curved, Cs, gammas=[1, 2], folds=2), ax=ax
    ),
    "backends": lambda ax: plot.backends(compare(svm, ["native"]), ax=ax),
    "work": lambda ax: plot.work_precision(compare(svm, ["native"]), ax=ax),
    "profile": lambda ax: plot.profile(compare(svm, ["native"]), ax=ax),
}


@pytest.fixture(autouse=True)
def _no_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("axes", ["new", "plain", "tightened"])
@pytest.mark.parametrize("name", PLOTS)
def test_the_legend_is_on_the_page_and_covers_nothing(name, axes):
    ax = PLOTS[name](None if axes == "new" else plt.subplots()[1])
    if axes == "tightened":
        ax.figure.tight_layout()
    ax.figure.draw_without_rendering()
    legend = ax.get_legend().get_window_extent()
    assert not legend.overlaps(ax.bbox)
    assert not legend.overlaps(ax.xaxis.label.get_window_extent())
    assert all(ax.figure.bbox.padded(1).contains(*corner) for corner in legend.corners())
