"""A report lists its rows, and says first what is wrong."""

import math
import pickle
import re
import sys
from dataclasses import replace
from xml.etree import ElementTree

import cvxpy as cp
import numpy as np
import pytest
from cases.problems import blobs
from cases.relatives import RELATIVES, relative
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel

from svmopt import SVM, SVR, Precomputed, Solution, build_primal, solve, verify

THREE = SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
HARD, ALPHA = THREE.replace(C=math.inf), [0.25, 0, 0.25]


def test_the_rows_of_a_closed_form():
    X, y = [[1, 0], [-1, 1], [-1, -1], [-2, 0], [5, 0], [9, 9]], [1, -1, -1, 1, 1, -1]
    svm = SVM(X, y, C=2, sample_weight=[1, 1, 1, 1, 1, 0])
    rows = verify(Solution(svm, alpha=[1.5, 1.75, 1.75, 2, 0, 0], b=0)).to_pandas()
    assert rows.to_dict("list") == {
        "margin": [1, 1, 1, -2, 5, -9],
        "xi": [0, 0, 0, 3, 0, 10],
        "alpha": [1.5, 1.75, 1.75, 2, 0, 0],
        "beta": [0.5, 0.25, 0.25, 0, 2, 0],
        "role": [*["on margin"] * 3, "outlier", "not support", "no weight"],
        "gap_share": [0] * 6,
    }


def test_a_share_is_the_two_products_of_complementary_slackness():
    svm = SVM(*blobs(30))
    rows = verify(Solution(svm, alpha=np.linspace(-1, 2, 30), w=[1, 0, 1], b=0.2)).to_pandas()
    assert rows.alpha @ svm.y == pytest.approx(0, abs=1e-12)
    products = rows.alpha * (rows.margin - 1 + rows.xi) + rows.beta * rows.xi
    assert_allclose(rows.gap_share, products, atol=1e-12)


@pytest.mark.parametrize("name", RELATIVES)
def test_the_rows_of_a_relative_agree_with_its_answer_and_add_up(name):
    svm = (found := solve(relative(name))).svm
    report, f = verify(found), found.decision_function(svm.X)
    rows = report.to_pandas()
    margin = found.epsilon - abs(svm.y - f) if isinstance(svm, SVR) else getattr(svm, "y", 1) * f
    expected = np.c_[margin, found.xi, found.alpha, found.beta]
    assert_allclose(rows[["margin", "xi", "alpha", "beta"]], expected, atol=1e-6)
    assert_array_equal(rows.index[rows.role == "on margin"], report.on_margin)
    assert_array_equal(rows.index[rows.role == "outlier"], report.outliers)
    assert_array_equal(rows.role == "no weight", svm.sample_weight == 0)

    report = verify(Solution(svm, alpha=found.alpha, w=0.8 * found.w))
    rows = report.to_pandas()
    total = rows.gap_share.sum() + rows.attrs["gap_elsewhere"]["w"]
    assert total == pytest.approx(report.primal_objective - report.dual_objective)
    assert rows.gap_share.min() >= 0 < total


def test_an_added_constraint_has_no_row_and_keeps_its_share():
    primal = build_primal(*blobs(20))
    found = solve(primal.subject_to(primal.w[0] <= 0.1))
    shrunk = replace(found.point, w=found.w / 2)
    report = verify(Solution.of(found.svm, shrunk, None))
    rest = (rows := report.to_pandas()).attrs["gap_elsewhere"]
    assert len(rows) == 20
    assert rest["constraints"] == pytest.approx(0.05 * found.constraint_multipliers[0])
    assert rows.gap_share.sum() + sum(rest.values()) == pytest.approx(report.gap)


def test_a_conic_edit_has_rows():
    primal = build_primal(*blobs(20))
    found = solve(primal.subject_to(cp.norm(primal.w) <= 0.5))
    rows = verify(found).to_pandas()
    assert_allclose(rows.alpha + rows.beta, 1, atol=1e-6)
    assert_allclose(rows.xi, np.maximum(1 - rows.margin, 0), atol=1e-6)
    assert abs(rows.gap_share).max() < 1e-6


def test_a_report_without_rows_says_so():
    released = verify(Solution(THREE, alpha=ALPHA))
    del vars(released)["row_report"]
    with pytest.raises(ValueError, match="no rows to list"):
        pickle.loads(pickle.dumps(released)).to_pandas()


def test_pandas_is_named_if_it_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        verify(Solution(THREE, alpha=ALPHA)).to_pandas()


def test_a_pickle_holds_the_rows_and_not_the_data():
    report = verify(Solution(SVM(*blobs(500, 100)), alpha=np.ones(500)))
    assert len(data := pickle.dumps(report)) < 100 * 500
    assert pickle.loads(data).to_pandas().equals(report.to_pandas())


def test_renumbering_reaches_every_row_number():
    report = verify(Solution(THREE, alpha=ALPHA, b=-2.1))
    moved = report.renumbered(np.array([0, 2, 1])).renumbered(np.array([10, 20, 30]))
    assert moved.worst_rows["complementarity"].tolist() == [10, 20]
    assert moved.outliers.tolist() == [10]
    assert moved.to_pandas().index.tolist() == [10, 20, 30]
    assert_array_equal(moved.to_pandas().loc[[10, 30, 20]], report.to_pandas())


def rounded_kernel():
    X, y = blobs(60, 2)
    K = rbf_kernel(X, gamma=0.05).astype(np.float32)
    with pytest.warns(UserWarning, match="round"):
        return solve(SVM(K, y, C=1e6, kernel=Precomputed()))


def moved_to(value):
    x = cp.Variable(name="x")
    problem = cp.Problem(cp.Minimize(cp.square(x)), [x >= 1])
    problem.solve()
    x.value = value
    return problem


@pytest.mark.parametrize(
    ("candidate", "sentence"),
    [
        (lambda: Solution(THREE, w=[1, 1], b=-4), r"is not the optimum: .* 0\.75 \(75%\)"),
        (lambda: Solution(THREE, alpha=[1, 0, 1], b=0), "The margins do not fit alpha"),
        (lambda: Solution(THREE, alpha=[0] * 3, w=[1, 1], b=-4), r"w is not .* 1 \(100%\)"),
        (lambda: Solution(THREE, w=[0.5, 0.5], b=120), r"could still fall by up to 120 \(100%\)"),
        (lambda: Solution(THREE, alpha=[0.5, 0, 0.25], w=[0.5, 0.5]), "balance by 33%"),
        (lambda: Solution(HARD, w=[0.4, 0.4]), "falls short of a hard margin .* by 20%"),
        (lambda: Solution(HARD, w=[-1, -1]), "does not separate the classes"),
        (lambda: Solution(THREE, alpha=ALPHA, w=[1e200, 0], b=0), "overflow"),
        (lambda: Solution(THREE.replace(C=1e-9), w=[-2e-9, -2e-9]), "w may be off by"),
        (rounded_kernel, "kernel matrix is rounded, and .*% of the objective"),
        (lambda: moved_to(2), r"does not meet the dual bound, .* up to 3 \(75%\)"),
        (lambda: moved_to(0.5), r"not feasible: it breaks `1\.0 <= x`"),
    ],
)
def test_a_failed_report_begins_with_one_sentence_and_says_what_fails(candidate, sentence):
    report = verify(candidate())
    first, *rest = repr(report).splitlines()
    assert first == (report.cause or first)
    assert re.search(sentence, "\n".join(rest) if report.cause else first)
    assert re.fullmatch(r"[A-Z]((?!\. ).)*\.", first)
    assert next(ElementTree.fromstring(report._repr_html_()).itertext()) == first


def test_a_passed_report_begins_with_its_verdict():
    assert repr(verify(Solution(THREE, alpha=ALPHA))).startswith("KKT check passed")
