"""A solution's figures and predictions follow from (w, b, alpha) alone."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from cases.problems import blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from svmopt import RBF, SVM, Polynomial, Precomputed, Solution

X = pd.DataFrame({"u": [1.0, -1, -1, -2], "v": [0.0, 1, -1, 0]})
svm = SVM(X, ["yes", "no", "no", "yes"], C=2)
optimum = Solution(svm, alpha=[1.5, 1.75, 1.75, 2], b=0)


def test_the_figures_of_a_closed_form():
    assert_array_equal(optimum.w, [1, 0])
    assert_array_equal(optimum.xi, [0, 0, 0, 3])
    assert_array_equal(optimum.beta, [0.5, 0.25, 0.25, 0])
    assert (optimum.objective, optimum.margin, optimum.solver) == (6.5, 1, None)


def test_distance_is_euclidean():
    solution = Solution(svm, alpha=np.zeros(4), w=[3, 4], b=-5)
    assert solution.margin == 0.2
    assert_allclose(solution.distance([[0, 0], [3, 4]]), [-1, 4])


def test_predictions_are_the_users_labels_and_a_tie_is_negative():
    assert optimum.predict([[5, 0], [-5, 0], [0, 9]]).tolist() == ["yes", "no", "no"]
    assert optimum.predict(np.zeros((0, 2))).shape == (0,)


def test_columns_are_matched_by_name():
    assert_array_equal(optimum.decision_function(X[["v", "u"]]), X["u"])
    renamed = Solution(svm.replace(C=3, kernel=None), alpha=optimum.alpha, b=0)
    assert_array_equal(renamed.decision_function(X[["v", "u"]]), X["u"])


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (X[["u"]], "lacks the training columns 'v'"),
        (X.assign(id=1), "columns that training did not: 'id'"),
        ([[1, 2, 3]], "3 columns, and the model needs 2"),
        ([1, 2], r"X.reshape\(1, -1\) for one sample"),
        ([[1, math.nan]], "NaN in row 0, column 1"),
    ],
)
def test_bad_points_are_refused(points, message):
    with pytest.raises(ValueError, match=message):
        optimum.predict(points)


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        (None, {"kernel": "linear"}),
        (RBF(0.4), {"gamma": 0.4}),
        (Polynomial(3, 0.5, 2), {"kernel": "poly", "gamma": 0.5, "coef0": 2}),
        (Precomputed(), {"kernel": "precomputed"}),
    ],
    ids=str,
)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_libsvms_alpha_gives_libsvms_scores(kernel, options, layout):
    X, y = blobs()
    new = blobs(25, seed=1)[0]
    if kernel == Precomputed():
        X, new = rbf_kernel(X), rbf_kernel(new, X)
    model = SVC(**options).fit(X, y)
    alpha = np.zeros(len(y))
    alpha[model.support_] = abs(model.dual_coef_[0])
    solution = Solution(SVM(layout(X), y, kernel=kernel), alpha=alpha, b=model.intercept_)
    assert_allclose(solution.decision_function(layout(new)), model.decision_function(new), 1e-9)
    assert (solution.w is None) == (kernel is not None)
    assert solution.margin == pytest.approx((alpha @ solution.svm.gram() @ alpha) ** -0.5)
    restored = pickle.loads(pickle.dumps(solution))
    assert_array_equal(restored.predict(new), model.predict(new))


def test_a_hard_margin_objective_is_an_upper_bound():
    hard = SVM([[-1], [1]], [0, 1], C=math.inf)
    objectives = [Solution(hard, alpha=[0, 0], w=[w], b=0).objective for w in (2, 1, 0.25, -1)]
    assert objectives == [2, 0.5, 0.5, math.inf]


def test_no_boundary_has_no_distance():
    flat = Solution(svm, alpha=np.zeros(4), b=1)
    assert flat.margin == math.inf
    with pytest.raises(ValueError, match=r"w is 0.*decision_function"):
        flat.distance(X)
    assert_array_equal(flat.decision_function(X), 1)


def test_an_overflowing_score_is_refused():
    solution = Solution(svm.replace(kernel=Polynomial(9)), alpha=optimum.alpha, b=0)
    with pytest.raises(ValueError, match="score of row 1 overflows"):
        solution.predict([[0, 0], [1e100, 0]])


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"alpha": [1, 2]}, ValueError, "alpha has length 2, but X has 4 rows"),
        ({"alpha": [1, 2, math.nan, 0]}, ValueError, r"alpha\[2\] is NaN"),
        ({"w": [1]}, ValueError, "w has length 1, but X has 2 columns"),
        ({"b": math.inf}, ValueError, "b must be finite"),
        ({"b": "0"}, TypeError, "b must be a number"),
        ({"svm": svm.replace(kernel=RBF(1)), "w": [1, 0]}, ValueError, "Omit w"),
        ({"svm": optimum}, TypeError, r"Pass its \.svm"),
    ],
)
def test_a_malformed_candidate_is_refused(changes, error, message):
    with pytest.raises(error, match=message):
        Solution(**{"svm": svm, "alpha": np.zeros(4), "b": 0} | changes)


def test_it_is_immutable_and_owns_its_arrays():
    alpha = optimum.alpha.copy()
    solution = Solution(svm, alpha=alpha, b=0)
    alpha[0] = 9
    for value in (solution, pickle.loads(pickle.dumps(solution))):
        assert value.alpha[0] == 1.5
        assert not any(a.flags.writeable for a in (value.alpha, value.w, value.xi, value.beta))
        with pytest.raises(AttributeError, match="immutable"):
            value.b = 1
