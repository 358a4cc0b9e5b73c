"""The L1 penalty in the native solver, against Clarabel and against counts of its steps."""

import math

import numpy as np
import pytest
from cases.problems import cancer
from scipy import sparse

from svmopt import SVM, SVR, AccuracyWarning, ElasticNet, NotSeparableError, solve, verify
from svmopt.problems.form import Constraints
from svmopt.solvers import interior_point
from svmopt.solvers.clock import Clock
from svmopt.solvers.presolve import Presolved


def planted(n, d, seed=0):
    """Return samples, and noisy targets that depend on three of their columns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, X[:, :3] @ [2, -1, 1] + 0.3 * rng.normal(size=n)


def classifier(n, d, **options):
    """Return an SVM on n random samples whose labels depend on three of the d columns."""
    X, targets = planted(n, d)
    return SVM(X, targets > 0, **options)


def one_hot(**options):
    """Return a very degenerate SVM: sparse, with dependent columns and repeated rows."""
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=(300, 8))
    X = sparse.csr_array(np.eye(3)[codes].reshape(300, 24))
    return SVM(X, codes[:, :3].sum(axis=1) + rng.normal(size=300) > 3, **options)


def far_targets(**options):
    """Return an SVR whose targets are large and far from the origin."""
    X, targets = planted(80, 25)
    return SVR(X, 1e3 * targets + 1e6, epsilon=100, **options)


def signed(**options):
    """Return an SVM whose standard form has the added constraints w >= 0."""
    svm = classifier(80, 25, **options)
    signs = Constraints(sparse.eye_array(25, format="csr"), np.zeros((25, 1)), np.zeros(25))
    vars(svm)["form"] = svm.form.constrained(signs)
    return svm


PROBLEMS = {
    "few columns": lambda **options: classifier(80, 5, **options),
    "wide": lambda **options: classifier(25, 500, **options),
    "wide and hard": lambda **options: classifier(20, 400, C=math.inf, **options),
    "no intercept": lambda **options: classifier(60, 25, intercept=False, **options),
    "p = 1.5": lambda **options: classifier(60, 25, p=1.5, **options),
    "by nu": lambda **options: SVR(*planted(60, 25), nu=0.4, **options),
    "one-hot": one_hot,
    "far targets": far_targets,
    "signed": signed,
}


@pytest.mark.parametrize("penalty", [(2, 0.5), (2, 0), (0.01, 0), (0, 3)], ids=str)
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_answer_passes_and_has_true_zeros(name, penalty):
    found = solve(PROBLEMS[name](penalty=ElasticNet(*penalty)), "native", tol=1e-8)
    assert verify(found, tol=1e-8)
    abs_v = abs(found.form.combine(found.multipliers))
    assert not found.w[abs_v < 0.999 * penalty[0]].any()


@pytest.mark.parametrize("l2", [0, 1])
@pytest.mark.parametrize("name", ["one-hot", "wide", "far targets"])
def test_the_interior_point_alone_is_near_clarabels_optimum(name, l2):
    svm = PROBLEMS[name](penalty=ElasticNet(0.5, l2))
    problem = Presolved(svm.form)
    point, is_near = interior_point.approach(problem, Clock(math.inf, 1e-6, lambda *_: None))
    assert is_near
    assert problem.postsolve(point).objective == pytest.approx(
        solve(svm, "clarabel").objective, 1e-5
    )


@pytest.mark.parametrize("l2", [0, 1])
def test_overlapping_classes_have_no_hard_margin(l2):
    with pytest.raises(NotSeparableError):
        solve(SVM(planted(200, 20)[0], np.arange(200) % 2, C=math.inf, penalty=ElasticNet(1, l2)))


@pytest.mark.parametrize("p", [1, 2])
def test_the_time_limit_is_obeyed(p):
    with pytest.warns(AccuracyWarning, match="time limit"):
        solve(SVM(*cancer(), p=p, penalty=ElasticNet(1, 0)), time_limit=1e-9)


def test_an_l1_that_is_tiny_beside_the_loss():
    X, y = cancer(standardised=False)
    assert verify(solve(SVM(X[:, :8], y, C=1e8, penalty=ElasticNet(1, 0)), "native"))
