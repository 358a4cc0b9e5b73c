"""Audits of files written by the real LIBLINEAR, and of damaged ones."""

import numpy as np
import pytest
from cases.problems import blobs
from liblinear import liblinearutil
from scipy import sparse
from sklearn.svm import LinearSVC, LinearSVR

from svmopt import ElasticNet, audit

X, y = blobs(60)
TARGETS = X @ [1, -2, 0.5] + np.sin(np.arange(60)) + 4
THREE = np.array([7, -2, 4])[np.digitize(X[:, 0] + np.sin(np.arange(60)), [-0.5, 0.5])]
#: Each -s: its labels, the exponent of its slack, its penalty, and its other parameters.
SOLVERS = {
    1: (y, 2, None, {}),
    2: (-y, 2, None, {}),
    3: (np.resize([3, 8, 8], 60), 1, None, {}),
    5: (y, 2, ElasticNet(1, 0), {}),
    11: (TARGETS, 2, None, {"epsilon": 0.1}),
    12: (TARGETS, 2, None, {"epsilon": 0.1}),
    13: (TARGETS, 1, None, {"epsilon": 0.1}),
}
# The exact answer of -s 3 -B 1 -c 1 on the points 4, 2, 5, 1.
TEXT = f"""solver_type L2R_L1LOSS_SVC_DUAL
nr_class 2
label 1 -1
nr_feature 1
bias 1
w
{9 / 17}
{-19 / 17}
"""
POINTS = [[4], [2], [5], [1]], [1, -1, 1, -1]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def train(path, X, y, options):
    """Write LIBLINEAR's model, and return its labels and its scores."""
    model = liblinearutil.train(y.tolist(), X.tolist(), f"-q -e 1e-8 {options}")
    liblinearutil.save_model(str(path), model)
    return model, np.array(liblinearutil.predict([], X.tolist(), model, "-q")[2])


@pytest.mark.parametrize("bias", ["", "-B 0"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_each_solver_without_a_bias_meets_its_own_problem(path, solver, bias):
    labels, p, penalty, given = SOLVERS[solver]
    _, scores = train(path, X, labels, f"-s {solver} -c 0.2 {bias}")
    result = audit(path, sparse.csr_array(X), labels, C=0.2, **given)
    svm = result.optimum.svm
    assert result.excess < 1e-5
    assert (svm.p, svm.penalty, svm.intercept) == (p, penalty, False)
    assert abs(result.optimum.decision_function(X)) == pytest.approx(abs(scores[:, 0]), abs=1e-2)
    assert "with b = 0" in repr(result)
    assert "other rows or parameters" in audit(path, X, labels, C=0.002, **given).cause


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_penalised_bias_is_the_only_cause(path, solver):
    labels, *_, given = SOLVERS[solver]
    train(path, X + 1, labels, f"-s {solver} -c 0.1 -B 0.1")
    result = audit(path, X + 1, labels, C=0.1, tol=1e-4, **given)
    assert result.cause.startswith("LIBLINEAR penalises the intercept")
    assert result.cause.endswith("raise -B.")
    assert "(w, b/0.1)" in repr(result)


@pytest.mark.parametrize("options", ["-s 2 -B 100", "-s 2 -B 1 -R"])
def test_a_bias_that_is_nearly_or_wholly_free_passes(path, options):
    train(path, X + 3, y, options)
    assert audit(path, X + 3, y, C=1)


def test_the_objective_is_that_of_the_svm_with_a_free_intercept(path):
    path.write_text(TEXT)
    result = audit(path, *POINTS, C=1)
    assert (result.objective, result.optimum.objective) == pytest.approx((863 / 578, 0.5))


def test_one_class(path):
    train(path, X + 3, y, "-s 21 -n 0.3")
    assert audit(path, X + 3, nu=0.3).excess < 1e-6
    assert "parameters" in audit(path, X + 3, nu=0.6).cause
    with pytest.raises(ValueError, match=r"does not record nu.* LIBLINEAR .* -n"):
        audit(path, X + 3)


def test_each_class_against_the_rest(path):
    model, scores = train(path, X, THREE, "-s 2")
    for label, theirs in zip(model.get_labels(), scores.T, strict=True):
        result = audit(path, X, THREE, C=1, classes=label)
        assert result.optimum.decision_function(X) == pytest.approx(theirs, abs=1e-3)
        assert f"{label} against the rest" in repr(result)
        assert result
    for classes in (None, (7, 4), 5):
        with pytest.raises(ValueError, match=r"each against the rest.* classes=-2"):
            audit(path, X, THREE, C=1, classes=classes)


@pytest.mark.parametrize("intercept", [{"fit_intercept": False}, {"intercept_scaling": 100}])
@pytest.mark.parametrize(
    ("model", "labels", "classes"),
    [
        (LinearSVC(), y, None),
        (LinearSVC(class_weight={7: 3, 4: 0.2}), THREE, 7),
        (LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.3, dual=False), TARGETS, None),
    ],
    ids=range(3),
)
def test_scikit_learns_wrappers(model, labels, classes, intercept):
    model = type(model)(**model.get_params() | intercept | {"tol": 1e-9}).fit(X + 3, labels)
    result = audit(model, X + 3, labels, classes=classes)
    assert result.excess < 1e-4
    assert result.optimum.svm.intercept == model.fit_intercept == ("free intercept" in repr(result))


def test_only_columns_of_zeros_may_differ(path):
    train(path, X, y, "-s 2")
    assert audit(path, np.c_[X, 0 * y], y, C=1)
    for rows in (X[:, :2], np.c_[X, y]):
        with pytest.raises(ValueError, match=r"not the data.* training had 3"):
            audit(path, rows, y, C=1)


@pytest.mark.parametrize(
    ("solver", "name"),
    [(0, "L2R_LR, is a logistic"), (6, "L1R_LR"), (7, "L2R_LR_DUAL"), (4, "MCSVM_CS, is Crammer")],
)
def test_other_problems_are_refused_by_name(path, solver, name):
    train(path, X, y, f"-s {solver} -e 0.1")
    with pytest.raises(ValueError, match=name):
        audit(path, X, y, C=1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("L2R_L1LOSS_SVC_DUAL", "SVC", "none of LIBLINEAR's"),
        ("nr_class 2\nlabel 1 -1", "nr_class 1\nlabel 1", "nr_class is 1"),
        ("bias 1\n", "", "lacks bias"),
        ("bias 1", "bias -1", "2 lines of weights, and its header needs 1"),
        ("nr_feature 1", "nr_feature 9000000000000", "header needs 9,000,000,000,001"),
        ("nr_feature 1", "nr_feature -1", "nr_feature is -1"),
        ("w\n", "w\n1 ", "line 7 has 2 weights"),
        ("0.529", "0,529", "line 7 has '0,529"),
        ("w\n", "", "line 6 starts with"),
    ],
)
def test_a_damaged_file_is_refused(path, old, new, message):
    path.write_text(TEXT.replace(old, new))
    with pytest.raises(ValueError, match=f"not a LIBLINEAR model file.*{message}"):
        audit(path, *POINTS, C=1)


@pytest.mark.parametrize("bias", ["", "-B 2"])
def test_another_C_than_that_of_training_is_named(path, bias):
    train(path, X + 1, y, f"-s 2 -c 0.03 {bias}")
    cause = audit(path, X + 1, y, C=1).cause
    assert "for C=0.03 instead of C=1" in cause
    assert ("penalised intercept" in cause) == bool(bias)
