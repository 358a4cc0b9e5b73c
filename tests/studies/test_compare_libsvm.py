"""LIBSVM as a solver: it is given the very problem that is stated, or says why it cannot be."""

import math

import numpy as np
import pytest
from cases.problems import blobs, cancer
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from svmopt import (
    RBF,
    SVM,
    SVR,
    ElasticNet,
    NuSVM,
    OneClassSVM,
    Polynomial,
    Precomputed,
    build_primal,
    compare,
    solve,
)

X, y = blobs(40)
X = X + 2  # a one-class SVM needs the origin outside the samples
targets = np.sin(X[:, 0]) + X[:, 1] / 4
weights = np.arange(40) % 4 / 2
svm = SVM(X, y)
primal = build_primal(svm)

KINDS = {
    "C": lambda X, **more: SVM(X, np.where(y > 0, "a", "b"), C=2, **more),
    "nu": lambda X, **more: NuSVM(X, y, nu=0.6, **more),
    "one class": lambda X, **more: OneClassSVM(X, nu=0.3, **more),
    "epsilon regression": lambda X, **more: SVR(X, targets, C=2, epsilon=0.2, **more),
    "nu regression": lambda X, **more: SVR(X, targets, C=2, nu=0.4, **more),
}
KERNELS = {
    "linear": (X, None),
    "sparse": (sparse.csr_array(X), None),
    "rbf": (X, RBF(0.3)),
    "sparse polynomial": (sparse.csr_array(X), Polynomial(2, 0.1, 0.5)),
    "precomputed": (X @ X.T, Precomputed()),
    "function": (X, lambda A, B: np.exp(-cdist(A, B))),
}


def run(problem, **arguments):
    (row,) = compare(problem, ["LibSVM"], **arguments)
    return row


@pytest.mark.parametrize("sample_weight", [None, weights], ids=["plain", "weighted"])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", KINDS)
def test_it_reaches_the_optimum_of_each_statement(kind, kernel, sample_weight):
    data, kernel = KERNELS[kernel]
    problem = KINDS[kind](data, kernel=kernel, sample_weight=sample_weight)
    row = run(problem, accuracies=[1e-9], tol=1e-4)  # its kernel values have seven digits
    assert (row.form, row.status, row.error, row.failed) == ("both", "optimal", None, "")
    assert row.solution.svm is problem
    assert row.report.primal_objective == pytest.approx(solve(problem).objective, rel=1e-4)


@pytest.mark.parametrize(
    "problem",
    [
        SVM(X, y, C=math.inf, p=2, kernel=RBF(1), sample_weight=weights),
        SVM(X, y, kernel=lambda A, B: -cdist(A, B)),
        SVM(-cdist(X, X), y, kernel=Precomputed()),
        SVR(X, targets, C=100, nu=0.9, kernel=RBF(5)),
        primal,
    ],
    ids=["hard margin", "function to centre", "matrix to centre", "no tube", "primal"],
)
def test_it_takes_these_too(problem):
    assert run(problem, accuracies=[1e-9], tol=1e-4).report


def test_the_answer_is_scikit_learns_own():
    model = SVC(kernel="linear", shrinking=False).fit(X, y)
    row = run(svm, options={"libsvm": {"shrinking": False}})
    assert (row.iterations, row.solution.solver) == (model.n_iter_[0], "libsvm")
    assert_allclose(row.solution.decision_function(X), model.decision_function(X), atol=1e-10)


@pytest.mark.parametrize(("kernel", "name"), [(RBF(1), "rbf"), (Polynomial(2), "poly")])
def test_it_evaluates_a_built_in_kernel_itself(kernel, name, monkeypatch):
    names = []
    fit = SVC.fit

    def spy(model, *arguments, **keywords):
        names.append(model.kernel)
        return fit(model, *arguments, **keywords)

    monkeypatch.setattr(SVC, "fit", spy)
    run(svm.replace(kernel=kernel))
    assert names[-1] == name


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (svm.replace(p=2), "p=2"),
        (SVR(X, targets, p=1.5), "p=1.5"),
        (svm.replace(C=0), "C above 0"),
        (svm.replace(intercept=False), "intercept"),
        (svm.replace(penalty=ElasticNet(1, 1)), "penalty"),
        (primal.subject_to(primal.b == 0), "unmodified"),
    ],
)
def test_another_problem_is_unsupported(problem, reason):
    row = run(problem)
    assert (row.status, row.solution) == ("unsupported", None)
    assert reason in row.error


def test_an_option_cannot_change_the_problem():
    row = run(svm, options={"libsvm": {"C": 5}})
    assert row.status == "error"
    assert "no option 'C'" in row.error


def test_it_stops_at_a_limit():
    endless = svm.replace(C=math.inf)
    assert run(endless, time_limit=0.01).status == "user_limit"
    row = run(endless, time_limit=600, options={"libsvm": {"max_iter": 250}})
    assert (row.status, row.iterations, row.report.ok) == ("user_limit", 250, False)


def test_a_time_limit_that_is_not_reached_changes_nothing():
    problem = SVM(*cancer())
    free = run(problem)
    limited = run(problem, time_limit=600)
    assert limited.iterations == free.iterations > 1000
    assert limited.status == "optimal"


def test_a_solver_that_never_ran_is_given_no_time_in_a_table():
    comparison = compare(SVM([[0], [1]], [0, 1], p=2), ["libsvm"])
    assert "0.0000" not in str(comparison) + comparison.to_latex()
