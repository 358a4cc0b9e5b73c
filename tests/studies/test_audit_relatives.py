"""Audits of LIBSVM's other four problems, from scikit-learn and from files."""

import math

import numpy as np
import pytest
from cases.problems import blobs
from libsvm import svmutil
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR, LinearSVC, NuSVC, NuSVR, OneClassSVM

from svmopt import ElasticNet, audit, verify
from svmopt.studies.audit.candidate import candidate_from_coefficients

X, LABELS = blobs(80)
X = X + 1
rng = np.random.default_rng(0)
TARGETS = np.sin(X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=80) + 5
WEIGHTS = rng.choice([0, 0.5, 1, 3], 80)
MODELS = {
    "NuSVC": (NuSVC(nu=0.75), LABELS),
    "SVR": (SVR(C=2, epsilon=0.2), TARGETS),
    "NuSVR": (NuSVR(C=2, nu=0.4), TARGETS),
    "NuSVR, no tube": (NuSVR(C=2, nu=1), TARGETS),
    "OneClassSVM": (OneClassSVM(nu=0.3), None),
}
#: svm-train's options, what audit must be told of them, and the labels.
FILES = {
    "nu_svc": ("-s 1 -n 0.6", {}, LABELS),
    "one_class": ("-s 2 -n 0.3", {}, None),
    "epsilon_svr": ("-s 3 -c 2 -p 0.2", {"C": 2, "epsilon": 0.2}, TARGETS),
    "nu_svr": ("-s 4 -c 2 -n 0.4", {"C": 2}, TARGETS),
}


def fitted(name, data=X, weights=None, **options):
    model, y = MODELS[name]
    return clone(model).set_params(**options).fit(data, y, sample_weight=weights), y


@pytest.fixture
def train(tmp_path):
    def train(options, y, rows=X):
        labels = np.ones(len(rows)) if y is None else y
        model = svmutil.svm_train(labels.tolist(), rows.tolist(), f"-q {options}")
        svmutil.svm_save_model(str(tmp_path / "model"), model)
        return tmp_path / "model"

    return train


@pytest.mark.parametrize(
    ("kernel", "data", "weights"),
    [
        ("linear", X, WEIGHTS),
        ("rbf", sparse.csr_matrix(X), WEIGHTS),
        ("poly", X, None),
        ("precomputed", rbf_kernel(X), WEIGHTS + 0.25),
    ],
    ids=range(4),
)
@pytest.mark.parametrize("name", MODELS)
def test_a_converged_model_passes_and_scores_as_the_optimum_does(name, kernel, data, weights):
    model, y = fitted(name, data, weights, kernel=kernel, degree=2, coef0=1, tol=1e-7)
    result = audit(model, data, y, sample_weight=weights)
    assert (result.excess < 1e-4, result.changed.size, result.cause) == (True, 0, None)
    assert f"Audit of {type(model).__name__} passed" in repr(result)
    optimum, total = result.optimum, 80 if weights is None else weights.sum()
    unit = {"NuSVC": lambda: 1 / optimum.rho, "OneClassSVM": lambda: 0.3 * total}.get(name)
    theirs = model.decision_function(data) if unit else model.predict(data)
    ours = optimum.decision_function(data) * (unit() if unit else 1)
    assert ours == pytest.approx(theirs, abs=1e-3 * abs(theirs).max())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("options", "cause"), [({"tol": 0.9}, "too loose"), ({"max_iter": 3}, "max_iter=3")], ids=str
)
@pytest.mark.parametrize("name", MODELS)
def test_a_loose_model_fails_with_its_cause(name, options, cause):
    model, y = fitted(name, **options)
    result = audit(model, X, y)
    assert not result
    assert cause in result.cause
    optimum = result.optimum
    assert result.excess == pytest.approx(abs(result.objective / optimum.objective - 1))
    moved = abs(model.predict(X) - optimum.predict(X))
    if name == "OneClassSVM":
        moved[abs(optimum.decision_function(X)) < 1e-7] = 0
    assert result.changed.tolist() == np.flatnonzero(moved > 0.01 * TARGETS.std()).tolist()


@pytest.mark.parametrize("name", MODELS)
def test_other_data_is_refused(name):
    model, y = fitted(name, gamma=0.3)
    others = [(X[1:], None if y is None else y[1:], None), (X * 1.001, y, None)]
    others += [(X, y, WEIGHTS + 0.25)] + [(X, y[::-1], None) for _ in range(y is not None)]
    for data, labels, weights in others:
        with pytest.raises(ValueError, match="not the data"):
            audit(model, data, labels, sample_weight=weights)
    if y is not None:
        with pytest.raises(ValueError, match="Pass y too"):
            audit(model, X)


def test_a_pair_of_a_nu_svc_whose_class_weights_did_nothing():
    y = np.arange(80) % 3
    model = NuSVC(nu=0.7, class_weight={0: 5}, tol=1e-7).fit(X, y)
    for pair in [(0, 1), (2, 0), (1, 2)]:
        result = audit(model, X, y, classes=pair)
        assert result.excess < 1e-4
    assert "ignored its class_weight" in repr(result)


def test_pipelines_and_searches():
    search = GridSearchCV(make_pipeline(StandardScaler(), NuSVR(tol=1e-6)), {"nusvr__C": [3]}, cv=2)
    assert audit(search.fit(X, TARGETS), X, TARGETS).optimum.svm.C == 3
    assert audit(make_pipeline(StandardScaler(), OneClassSVM(tol=1e-6)).fit(X), X)


def test_an_optimum_of_zero():
    result = audit(SVR(epsilon=99).fit(X, TARGETS), X, TARGETS)
    assert (result.ok, result.objective, result.changed.size) == (True, 0, 0)
    y = np.arange(80) % 2
    for nu in (0.05, 0.1, 0.15, 0.2):  # LIBSVM's rho is noise here, of either sign
        model = NuSVC(nu=nu, kernel="linear").fit(X, y)
        result = audit(model, X, y)
        assert (result.excess, "w = 0" in result.cause) == (math.inf, True)
        differ = model.predict(X) != result.optimum.predict(X)
        assert result.changed.tolist() == np.flatnonzero(differ).tolist()


def test_an_l1_linear_svc():
    model = LinearSVC(penalty="l1", tol=1e-8, intercept_scaling=100, max_iter=10**5, random_state=0)
    result = audit(model.fit(X, LABELS), X, LABELS)
    assert (result.ok, result.optimum.svm.penalty) == (True, ElasticNet(1, 0))
    result = audit(model.set_params(intercept_scaling=0.1).fit(X, LABELS), X, LABELS)
    assert result.cause.startswith("LinearSVC penalises the intercept")


@pytest.mark.parametrize("kernel", ["-t 0", "-t 2"])
@pytest.mark.parametrize("name", FILES)
def test_a_file_passes_if_it_converged(train, name, kernel):
    options, given, y = FILES[name]
    result = audit(train(f"{options} {kernel} -e 1e-7", y), X, y, **given)
    assert (result.excess < 1e-4, result.changed.size) == (True, 0)
    if "-n" in options:
        assert result.optimum.svm.nu == pytest.approx(float(options.split()[-1]))
    with pytest.raises(ValueError, match="not the data"):
        audit(train(f"{options} {kernel}", y), X * 1.001, y, **given)


@pytest.mark.parametrize("name", FILES)
def test_a_loose_file_fails(train, name):
    options, given, y = FILES[name]
    assert "smaller -e" in audit(train(f"{options} -e 0.9", y), X, y, **given).cause


def test_equal_rows_with_other_targets_each_take_their_own_alpha(train):
    rows = X[np.arange(80) % 20]
    result = audit(train("-s 3 -e 0.5", TARGETS, rows), rows, TARGETS, C=1, epsilon=0.1, tol=1e-6)
    assert "tolerance was too loose" in result.cause
    assert float(result.cause.split("up to ")[1].split(",")[0]) <= 0.5


@pytest.mark.parametrize(
    ("options", "y", "given", "message"),
    [
        ("-s 3", TARGETS, {"C": 1}, "does not record epsilon.* -p"),
        ("-s 4", TARGETS, {}, "does not record C"),
        ("-s 4 -c 2", TARGETS, {"C": 4}, "show that C was 2"),
        ("-s 4", TARGETS, {"C": 1, "epsilon": 0.1}, "has no epsilon"),
        ("-s 2", None, {"nu": 0.2}, "show nu=0.5"),
        ("-s 1 -n 0.1 -g 9", LABELS, {}, "does not record nu"),
    ],
    ids=range(6),
)
def test_a_file_names_what_is_missing_or_wrong(train, options, y, given, message):
    with pytest.raises(ValueError, match=message):
        audit(train(options, y), X, y, **given)


def test_a_nu_that_the_file_does_not_show_can_be_given(train):
    assert audit(train("-s 1 -n 0.1 -g 9 -e 1e-8", LABELS), X, LABELS, nu=0.1)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_multipliers_of_a_nu_svr_whose_tube_has_no_width_are_feasible(kernel):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3))
    y = X @ [1, 2, 3] + rng.normal(size=30)
    model = NuSVR(kernel=kernel, C=10, nu=1, tol=1e-6).fit(X, y)
    result = audit(model, X, y)
    assert result.optimum.epsilon == pytest.approx(0, abs=1e-9)
    signed = np.bincount(model.support_, model.dual_coef_[0], 30)
    candidate, _ = candidate_from_coefficients(result.optimum.svm, signed, model.intercept_[0])
    assert verify(candidate, tol=1e-3).dual_feasibility < 1e-12
