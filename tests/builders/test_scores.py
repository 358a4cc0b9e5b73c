"""`Primal.decision_function` and `Primal.rows` with the linear kernel."""

import copy

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from svmopt import SVM, SVR, NuSVM, OneClassSVM, Primal, build_primal

rng = np.random.default_rng(0)
X = rng.normal(size=(20, 3)) + 1
y = np.where(X[:, 0] + rng.normal(size=20) > 1, 1, -1)
NEW = rng.normal(size=(4, 3))
STATEMENTS = [
    SVM(X, y),
    SVM(sparse.csr_array(X), y, intercept=False),
    NuSVM(X, y, nu=0.8),
    OneClassSVM(X),
    SVR(X, X[:, 1] + y),
    SVR(X, X[:, 1] + y, nu=0.5),
]


@pytest.mark.parametrize("svm", STATEMENTS)
def test_the_scores_are_those_of_the_solution(svm):
    primal = build_primal(svm)
    primal.solve()
    solution = primal.to_solution()
    assert primal.decision_function().value == pytest.approx(solution.decision_function(X))
    for rows in (NEW, NEW.tolist(), sparse.coo_array(NEW), cp.Constant(NEW, name="X_u")):
        scores = primal.decision_function(rows)
        assert scores.value == pytest.approx(solution.decision_function(NEW))


def test_a_data_frame_is_matched_by_column_name():
    primal = build_primal(pd.DataFrame(X, columns=list("abc")), y)
    primal.solve()
    frame = pd.DataFrame(NEW, columns=list("abc"))
    scores = primal.decision_function(frame[list("cab")])
    assert scores.value == pytest.approx(NEW @ primal.w.value + primal.b.value)
    with pytest.raises(ValueError, match="lacks the training columns"):
        primal.decision_function(frame[list("ab")])


@pytest.mark.parametrize(
    ("rows", "message"),
    [(NEW[:, :2], "2 columns"), (NEW[:0], "no rows"), (cp.Variable((2, 3)), "rows of data")],
)
def test_bad_rows_are_refused(rows, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build_primal(X, y).decision_function(rows)


def test_edits_and_copies_keep_the_numbers_of_the_rows():
    assert build_primal(X, y).rows.tolist() == list(range(20))
    primal = Primal(SVM(X, y), rows=range(5, 25))
    for other in (primal.subject_to(primal.w >= 0).plus(primal.b**2), copy.copy(primal)):
        assert other.rows.tolist() == list(range(5, 25))
    with pytest.raises(ValueError, match="rows has length 2"):
        Primal(SVM(X, y), rows=[0, 1])
