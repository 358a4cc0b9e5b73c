"""`Primal.decision_function` and `Primal.rows` with the linear kernel."""

import copy

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from svmopt import RBF, SVM, SVR, NuSVM, OneClassSVM, Primal, build_primal, cross_validate, derive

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


@pytest.mark.parametrize("kernel", [None, RBF(1)])
@pytest.mark.parametrize(
    "read", [lambda p: cp.norm(p.w), lambda p: p.b, lambda p: cp.sum(p.xi)], ids=["w", "b", "xi"]
)
def test_an_edit_that_reads_another_primal_is_refused(kernel, read):
    svm = SVM(X, y, kernel=kernel)
    primal, other = build_primal(svm), build_primal(svm)
    with pytest.raises(ValueError, match="of another primal"):
        primal.subject_to(read(other) <= 0.1)
    with pytest.raises(ValueError, match="of another primal"):
        cross_validate(svm, [1], folds=2, edit=lambda p: p.plus(read(other)))
    relative = primal.subject_to(primal.decision_function(NEW) <= 5)
    assert primal.subject_to(read(relative) <= 0.1).solve() == pytest.approx(
        primal.subject_to(read(primal) <= 0.1).solve()
    )


def test_the_scores_of_one_class_print_with_rho():
    primal = build_primal(OneClassSVM([[3, 3], [4, 3], [1, 1]], kernel=RBF(1)))
    edited = primal.subject_to(primal.decision_function([[0, 0], [9, 9]]) <= 0)
    assert "sum_i alpha_i - sum_j lambda_j = 1" in str(derive(edited).dual)
