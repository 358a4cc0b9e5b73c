"""SVMRegressor, against scikit-learn's own checks, its SVR, and closed forms."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_predict
from sklearn.utils.estimator_checks import parametrize_with_checks

from svmopt import SVR, AccuracyWarning, ElasticNet, Solution, SVMRegressor, solve, verify
from svmopt.solvers.clock import Clock

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(2, 60, 3))
y = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(scale=0.2, size=60)


@parametrize_with_checks([SVMRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "linear", "epsilon": 0},
        {"gamma": "auto", "epsilon": 0.5, "C": 10},
        {"kernel": "poly", "degree": 2, "coef0": 1},
    ],
    ids=str,
)
def test_attributes_are_those_of_svr(form, options):
    ours = SVMRegressor(**options).fit(form(X), y)
    theirs = svm.SVR(**options, tol=1e-7).fit(X, y)
    names = "support_ n_support_ support_vectors_ dual_coef_ intercept_ fit_status_ shape_fit_"
    for name in [*names.split(), *["coef_"] * hasattr(theirs, "coef_")]:
        value = getattr(ours, name)
        value = value.toarray() if sparse.issparse(value) else value
        assert value == pytest.approx(getattr(theirs, name), abs=1e-3), name
    assert hasattr(ours, "coef_") == hasattr(theirs, "coef_")
    assert ours.predict(form(NEW)) == pytest.approx(theirs.predict(NEW), abs=1e-4)


@pytest.mark.parametrize(
    "options", [{"p": 1.5}, {"penalty": ElasticNet(5, 0)}, {"intercept": False}], ids=str
)
def test_the_report_is_that_of_the_stated_problem(options):
    weights = np.arange(60) % 3
    named = {name.replace("intercept", "fit_intercept"): v for name, v in options.items()}
    (report,) = SVMRegressor(kernel="linear", **named).fit(X, y, weights).reports_
    assert report
    expected = solve(SVR(X, y, sample_weight=weights, **options))
    assert report.primal_objective == pytest.approx(expected.objective)


def test_a_precomputed_or_callable_kernel_is_the_named_one():
    def predictions(kernel, X):
        return cross_val_predict(SVMRegressor(kernel=kernel, gamma=1 / 3), X, y, cv=2)

    assert predictions("precomputed", rbf_kernel(X)) == pytest.approx(predictions("rbf", X))
    assert predictions(rbf_kernel, X) == pytest.approx(predictions("rbf", X))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_tube_that_holds_every_target_gives_a_constant_and_says_so(kernel):
    model = SVMRegressor(kernel=kernel).fit([[0], [1], [2]], [0, 0.05, 0.1])
    assert model.predict([[-9], [9]]) == pytest.approx([0.05, 0.05])
    assert (model.dual_coef_.shape, model.n_support_.tolist()) == ((1, 0), [0])
    assert "constant" in repr(model.reports_[0])


def test_coef_is_read_only_and_the_intercept_can_be_moved():
    fitted = SVMRegressor(kernel="linear").fit(X, y)
    for model in (pickle.loads(pickle.dumps(fitted)), fitted):
        with pytest.raises(ValueError, match="read-only"):
            model.coef_[0, 0] = 7
        before = model.predict(NEW)
        model.intercept_ += 1
        assert model.predict(NEW) == pytest.approx(before + 1)


def test_its_model_knows_the_columns_and_can_be_checked_again():
    frame = pd.DataFrame(X, columns=list("uvw"))
    fitted = SVMRegressor().fit(frame, y)
    assert np.array_equal(fitted._model().predict(frame[list("wuv")]), fitted.predict(frame))
    assert verify(Solution.from_model(fitted._model(), frame, y))


def test_a_backend_gives_the_same_support():
    native, conic = (SVMRegressor(solver=name).fit(X, y) for name in ("native", "clarabel"))
    assert np.array_equal(conic.support_, native.support_)


def test_a_fit_out_of_time_says_so_and_still_predicts(monkeypatch):
    monkeypatch.setattr(Clock, "expired", True)
    monkeypatch.setattr("svmopt.solvers.smo.decomposition._SLICE", 0)
    with pytest.warns(AccuracyWarning, match="The time limit") as caught:
        model = SVMRegressor(time_limit=9).fit(X, y)
    assert caught[0].filename == __file__
    assert (model.fit_status_, any(model.reports_), len(model.predict(X))) == (1, False, 60)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"C": math.inf}, "use a large C"),
        ({"epsilon": -1}, "epsilon must be"),
        ({"epsilon": None}, "epsilon must be"),
        ({"fit_intercept": "no"}, "fit_intercept must be"),
        ({"penalty": ElasticNet(1)}, "Leave out the kernel or the penalty"),
        ({"time_limit": 0}, "time_limit must be"),
        ({"tol": 0}, "tol must be"),
    ],
    ids=str,
)
def test_bad_settings_are_refused_and_leave_no_fit(options, message):
    model = SVMRegressor().fit(X, y).set_params(**options)
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
