"""The standard form's own arithmetic, on statements of every shape."""

import numpy as np
import pytest
from cases.problems import blobs
from cases.statements import SHAPES
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from svmopt import SVM
from svmopt.problems.form import Constraints
from svmopt.problems.point import Point


def form_of(name, seed=0):
    """Return the standard form of the problem of this shape, on twelve random samples."""
    make, options = SHAPES[name]
    return make(*blobs(12, seed=seed), None, **options)[0].form


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(SHAPES)), st.integers(0, 2**32), st.sampled_from([0, 1e-3, 1, 1e3]))
def test_any_alpha_is_repaired_to_a_feasible_one_that_stays(name, seed, size):
    form = form_of(name, seed)
    alpha = form.repaired(size * np.random.default_rng(seed).normal(0.5, 1, len(form)))
    assert np.all((alpha >= 0) & (alpha <= form.loss.alpha_max))
    assert_allclose(alpha @ form.e, form.q, atol=1e-14 * alpha.sum())
    assert_allclose(form.repaired(alpha), alpha, atol=1e-14 * alpha.sum())


def test_a_small_repair_leaves_zeros_and_bounds_alone():
    form = form_of("one class")
    c = form.loss.costs[0]
    alpha = form.repaired(np.r_[c, c, c, 0.1, np.zeros(8)])
    assert_allclose(alpha, np.r_[c, c, c, 1 - 3 * c, np.zeros(8)], rtol=1e-14)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("offset", [0, 1e3])
def test_added_rows_state_their_constraints_about_any_centre(layout, offset):
    X, y = blobs(10)
    G = np.array([[1.0, 0, 2], [0, -1, 0]])
    g = np.array([[3.0], [0]])
    h = np.array([1.0, -4])
    plain = SVM(layout(X + offset), y).form
    assert plain.samples.centre.any() == bool(offset)
    w = np.array([0.5, -1, 2])
    b = np.array([7.0])
    point = Point(plain.constrained(Constraints(sparse.csr_array(G), g, h)), w, b)
    assert_allclose(point.shortfalls, np.r_[1 - y * ((X + offset) @ w + b), h - G @ w - g @ b])
    assert point.objective == pytest.approx(Point(plain, w, b).objective, rel=1e-13)


def test_duplicates_share_sample_sign_and_threshold():
    svm = SVM([[1], [1], [1], [2], [1]], [0, 0, 1, 1, 0], sample_weight=[1, 2, 1, 1, 0])
    assert svm.form.first_duplicates.tolist() == [0, 0, 2, 3, 4]
    assert svm.replace(C=5).form.first_duplicates is svm.form.first_duplicates
    assert_array_equal(form_of("regression").first_duplicates, np.arange(24))
