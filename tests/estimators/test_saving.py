"""An estimator's model file predicts as it does, and can be checked again."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from libsvm import svmutil
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

from svmopt import SVM, Solution, SVMClassifier, SVMClassifierCV, SVMRegressor, load, solve, verify

X, y = (part[::2] for part in load_iris(return_X_y=True))
FRAME, WEIGHTS = pd.DataFrame(X, columns=list("abcd")), np.arange(len(y)) % 3
KERNELS = ["linear", "rbf", "poly", "precomputed"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def samples(kernel, form=np.asarray):
    return X @ X.T if kernel == "precomputed" else form(X)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("options", [{}, {"multi_class": "ovr"}, {"break_ties": True, "p": 2}])
def test_several_classes(path, kernel, form, options):
    data = samples(kernel, form)
    fitted = SVMClassifier(kernel=kernel, class_weight={0: 2}, **options).fit(data, y, WEIGHTS)
    fitted.save(path)
    model = load(path)
    assert model.decision_function(data) == pytest.approx(fitted.decision_function(data), abs=1e-9)
    assert model.predict(data).tolist() == fitted.predict(data).tolist()
    assert model.break_ties == fitted.break_ties
    reports = [verify(solution) for _, solution in Solution.from_contests(model, data, y)]
    assert all(reports)
    objectives = [report.primal_objective for report in fitted.reports_]
    assert [report.primal_objective for report in reports] == pytest.approx(objectives)
    fitted.intercept_ += 1  # saving has frozen nothing


@pytest.mark.parametrize("kernel", KERNELS)
def test_two_classes_are_a_file_of_one_machine(path, kernel):
    data, labels = samples(kernel), np.where(y == 2, "yes", "no")
    fitted = SVMClassifier(kernel=kernel, C=3).fit(data, labels, WEIGHTS)
    pickle.loads(pickle.dumps(fitted)).save(path)
    model = load(path)
    assert len(json.loads(path.read_text())["machines"]) == 1
    assert model.decision_function(data) == pytest.approx(fitted.decision_function(data))
    assert verify(Solution.from_model(model, data, labels))
    svm = SVM(data, labels, C=3, kernel=model.kernel, sample_weight=WEIGHTS)
    assert model.margin == pytest.approx(solve(svm).margin, rel=1e-4)


@pytest.mark.parametrize(
    ("estimator", "labels"),
    [
        (SVMClassifier(), y),
        (SVMClassifier(), y == 1),
        (SVMClassifierCV(Cs=2, gammas=2, cv=2), y),
        (SVMRegressor(), y / 2),
    ],
)
def test_feature_names_and_a_moved_intercept_are_kept(path, estimator, labels):
    estimator.fit(FRAME, labels).intercept_ += 0.3
    estimator.save(path)
    assert load(path).feature_names == tuple("abcd")
    assert load(path).predict(FRAME.iloc[:, ::-1]) == pytest.approx(estimator.predict(FRAME))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("kind", "labels"), [(SVMClassifier, y), (SVMClassifier, y % 2), (SVMRegressor, y / 2)]
)
def test_libsvm_predicts_alike(path, kernel, kind, labels):
    data = samples(kernel)
    (fitted := kind(kernel=kernel).fit(data, labels)).save(path, format="libsvm")
    rows = [dict(enumerate(row, 1)) for row in data.tolist()]
    if kernel == "precomputed":
        rows = [{0: 0} | row for row in rows]
    predicted = svmutil.svm_predict([], rows, svmutil.svm_load_model(str(path)), "-q")[0]
    assert predicted == pytest.approx(fitted.predict(data), abs=1e-6)


@pytest.mark.parametrize(
    ("estimator", "format", "reason"),
    [
        (SVMClassifier(multi_class="ovr"), "libsvm", "holds pairs"),
        (SVMClassifier(break_ties=True), "libsvm", "holds pairs"),
        (SVMClassifier(), "onnx", "format must be"),
        (SVMClassifier(kernel=np.inner), "svmopt", "holds no code"),
        (SVMRegressor(kernel=np.inner), "svmopt", "holds no code"),
    ],
)
def test_what_a_file_cannot_hold_is_refused(path, estimator, format, reason):
    with pytest.raises(NotFittedError):
        estimator.save(path)
    with pytest.raises(ValueError, match=reason):
        estimator.fit(X, y).save(path, format)
    assert not path.exists()
