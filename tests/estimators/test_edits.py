"""`edit=` in the estimators: each binary problem is edited, and scikit-learn's tools still work."""

import pickle
from functools import partial
from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from svmopt import (
    RBF,
    SVM,
    SVR,
    AccuracyWarning,
    InfeasibleError,
    Solution,
    SVMClassifier,
    SVMClassifierCV,
    SVMRegressor,
    build_primal,
    load,
    solve,
)

rng = np.random.default_rng(1)
y = np.resize(["a", "b", "c"], 45)
X = rng.normal(size=(45, 3)) + 2 * np.resize(np.eye(3), (45, 3))
targets = X @ [1, -2, 0.5] + rng.normal(size=45)


def bounded(primal, bound=0.4):
    return primal.subject_to(cp.norm(primal.w) <= bound)


def through_origin(primal):
    return primal.subject_to(primal.b == 0)


class Bounded(BaseEstimator):
    def __init__(self, bound=1.0):
        self.bound = bound

    def __call__(self, primal):
        return bounded(primal, self.bound)


def mean_score(estimator, X, y):
    return np.mean(estimator.decision_function(X) ** 2)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_a_constraint_on_b_gives_the_model_without_an_intercept(multi_class):
    options = {"kernel": "linear", "multi_class": multi_class, "class_weight": {"a": 3}}
    model = SVMClassifier(edit=through_origin, **options).fit(X, y)
    expected = SVMClassifier(fit_intercept=False, **options).fit(X, y)
    assert model.decision_function(X) == pytest.approx(expected.decision_function(X), abs=1e-5)
    assert np.array_equal(model.support_, expected.support_)
    assert all(model.reports_)


def test_each_pair_of_classes_is_edited_on_its_own_rows():
    seen = []

    def edit(primal):
        seen.append(primal.rows)
        return bounded(primal)

    model = SVMClassifier(kernel="linear", edit=edit).fit(X, y)
    for k, pair in enumerate(combinations("abc", 2)):
        rows = np.flatnonzero(np.isin(y, pair))
        assert np.array_equal(seen[k], rows)
        expected = solve(bounded(build_primal(SVM(X[rows], y[rows] == pair[0]))))
        assert model.coef_[k] == pytest.approx(expected.w, abs=1e-6)
        assert model.reports_[k]
        assert np.isin(model.reports_[k].support, rows).all()
    assert np.linalg.norm(model.coef_, axis=1) == pytest.approx(0.4, rel=1e-5)
    assert set(model.support_) == {row for report in model.reports_ for row in report.support}


def test_a_regressor_is_edited():
    model = SVMRegressor(kernel="linear", edit=bounded).fit(X, targets)
    expected = solve(bounded(build_primal(SVR(X, targets))))
    assert model.predict(X) == pytest.approx(expected.predict(X), abs=1e-6)
    assert np.linalg.norm(model.coef_) == pytest.approx(0.4, rel=1e-5)
    assert model.fit_status_ == 0


@pytest.mark.parametrize(("kind", "labels"), [(SVMClassifier, y), (SVMRegressor, targets)])
def test_an_edit_knows_the_names_of_the_columns(kind, labels):
    def without_v(primal):
        return primal.subject_to(primal.w[primal.svm.feature_names.index("v")] == 0)

    model = kind(kernel="linear", edit=without_v).fit(pd.DataFrame(X, columns=list("uvw")), labels)
    assert model.coef_[:, 1] == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_an_edited_search_has_the_scores_of_grid_search_cv(multi_class):
    options = {"kernel": "linear", "edit": bounded, "multi_class": multi_class, "p": 2}
    options["class_weight"] = "balanced"
    search = {"cv": GroupKFold(2), "scoring": mean_score}
    groups = np.arange(45) % 4
    model = SVMClassifierCV(Cs=[0.01, 1], **search, **options).fit(X, y, groups=groups)
    grid = GridSearchCV(SVMClassifier(**options), {"C": [0.01, 1]}, **search)
    grid.fit(X, y, groups=groups)
    expected = grid.cv_results_["mean_test_score"]
    assert model.cv_results_["mean_test_score"] == pytest.approx(expected, rel=1e-4)
    assert model.coef_ == pytest.approx(grid.best_estimator_.coef_)


def test_an_edit_sees_one_pair_of_classes_in_one_fold():
    seen = []
    folds = list(KFold(2).split(X))

    def edit(primal):
        seen.append(primal.rows.tolist())
        return primal

    SVMClassifierCV(Cs=[1], kernel="linear", cv=folds, edit=edit).fit(X, y)
    parts = [*(train for train, _ in folds), np.arange(45)]
    pairs = list(combinations("abc", 2))
    assert seen == [rows[np.isin(y[rows], pair)].tolist() for rows in parts for pair in pairs]


def test_an_infeasible_edit_names_the_pair_and_the_fold():
    def edit(primal):
        return primal.subject_to(primal.b >= 1, primal.b <= 1 - ("c" in y[primal.rows]))

    with pytest.raises(InfeasibleError, match=r"^Between labels 'a', 'c': At C=1 in fold 0: "):
        SVMClassifierCV(Cs=[1], kernel="linear", edit=edit).fit(X, y)


@pytest.mark.parametrize(
    "grid",
    [
        {"svmregressor__edit": [partial(bounded, bound=bound) for bound in (0.1, 2)]},
        {"svmregressor__edit__bound": [0.1, 2]},
    ],
)
def test_grid_search_cv_tunes_an_edit_in_a_pipeline(grid):
    pipeline = make_pipeline(StandardScaler(), SVMRegressor(kernel="linear", edit=Bounded()))
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, targets)
    assert search.best_index_ == 1
    assert np.linalg.norm(search.best_estimator_[-1].coef_) == pytest.approx(2, rel=1e-5)


@pytest.mark.parametrize("edit", [bounded, through_origin])
@pytest.mark.parametrize(
    ("kind", "labels"), [(SVMClassifier, y), (SVMClassifier, y == "a"), (SVMRegressor, targets)]
)
def test_an_edited_fit_is_cloned_pickled_and_saved(kind, labels, edit, tmp_path):
    model = clone(kind(kernel="linear", edit=edit)).fit(X, labels)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.edit is edit
    assert all(copy.reports_)
    copy.save(tmp_path / "model.json")
    saved = load(tmp_path / "model.json")
    assert np.array_equal(saved.predict(X), model.predict(X))
    restore = Solution.from_contests if saved.is_multiclass else Solution.from_model
    with pytest.raises(ValueError, match="added constraints"):
        restore(saved, X, labels)


@pytest.mark.parametrize("kind", [SVMClassifier, SVMClassifierCV, SVMRegressor])
def test_a_pickle_without_the_attribute_has_no_edit(kind):
    model = kind()
    del model.edit
    assert clone(pickle.loads(pickle.dumps(model))).edit is None


@pytest.mark.parametrize("kind", [SVMClassifier, SVMClassifierCV, SVMRegressor])
def test_an_edit_that_is_no_function_is_refused(kind):
    with pytest.raises(TypeError, match="edit must be a function"):
        kind(edit=[bounded]).fit(X, y == "a")


UNIVERSUM = rng.normal(size=(6, 3)) + 1
NEW = rng.normal(size=(10, 3))


def universum(primal):
    return primal.plus(cp.sum(cp.abs(primal.decision_function(UNIVERSUM))))


def universum_by_hand(rows, signs, new=NEW):
    """Return the scores of new rows under a Universum SVM with an RBF kernel."""
    points = np.r_[X[rows], UNIVERSUM]
    K = rbf_kernel(points, gamma=0.5)
    c = cp.Variable(len(K))
    b = cp.Variable()
    f = K @ c + b
    loss = cp.sum(cp.pos(1 - cp.multiply(signs, f[: len(rows)]))) + cp.norm1(f[len(rows) :])
    cp.Problem(cp.Minimize(cp.quad_form(c, cp.psd_wrap(K)) / 2 + loss)).solve(cp.CLARABEL)
    return rbf_kernel(new, points, gamma=0.5) @ c.value + b.value


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_with_a_kernel_each_f_expands_over_the_rows_of_its_edit(multi_class, form, tmp_path):
    options = {"multi_class": multi_class, "decision_function_shape": multi_class}
    model = SVMClassifier(gamma=0.5, edit=universum, **options).fit(form(X), y)
    groups = combinations("abc", 2) if multi_class == "ovo" else ["abc", "bac", "cab"]
    for scores, labels in zip(model.decision_function(NEW).T, groups, strict=True):
        rows = np.flatnonzero(np.isin(y, list(labels)))
        signs = np.where(y[rows] == labels[0], 1, -1)
        assert scores == pytest.approx(universum_by_hand(rows, signs), abs=1e-3)
    assert all(pickle.loads(pickle.dumps(model)).reports_)
    model.save(tmp_path / "model.json")
    expected = model.set_params(decision_function_shape="ovr").decision_function(NEW)
    assert load(tmp_path / "model.json").decision_function(NEW) == pytest.approx(expected)


@pytest.mark.parametrize(("kind", "statement"), [(SVMClassifier, SVM), (SVMRegressor, SVR)])
def test_one_edited_kernel_machine_is_that_of_solve(kind, statement, tmp_path):
    labels = 1.0 * (y == "a")
    expected = solve(universum(build_primal(statement(X, labels, kernel=RBF(0.5)))))
    kind(gamma=0.5, edit=universum).fit(X, labels).save(tmp_path / "model.json")
    saved = load(tmp_path / "model.json")
    assert saved.decision_function(NEW) == pytest.approx(expected.decision_function(NEW))
    assert saved.margin == pytest.approx(expected.margin)


def test_each_gamma_is_edited_in_each_fold():
    folds = list(KFold(2).split(X))
    signs = np.where(y == "a", 1, -1)
    search = {"Cs": [1], "gammas": [3, 0.5], "cv": folds, "scoring": mean_score}
    model = SVMClassifierCV(edit=universum, **search).fit(X, signs)
    for (train, test), score in zip(folds, model.scores_[1, 0], strict=True):
        expected = universum_by_hand(train, signs[train], X[test])
        assert score == pytest.approx(np.mean(expected**2), rel=1e-3)
    assert model.scores_[0] != pytest.approx(model.scores_[1], rel=1e-2)


@pytest.mark.parametrize("kernel", ["precomputed", partial(rbf_kernel, gamma=0.5)])
def test_an_edited_search_takes_a_kernel_matrix_or_function(kernel):
    data = rbf_kernel(X, gamma=0.5) if kernel == "precomputed" else X
    search = {"Cs": [1], "cv": 2, "scoring": mean_score, "edit": bounded}
    model = SVMClassifierCV(kernel=kernel, **search).fit(data, y)
    expected = SVMClassifierCV(gammas=[0.5], **search).fit(X, y)
    assert model.scores_ == pytest.approx(expected.scores_, rel=1e-4)
    assert model.decision_function(data) == pytest.approx(expected.decision_function(X), abs=1e-4)


@pytest.mark.parametrize(("kind", "labels"), [(SVMClassifier, y), (SVMRegressor, targets)])
def test_an_edited_fit_that_runs_out_of_time_says_so(kind, labels):
    with pytest.warns(AccuracyWarning, match="time limit ran out"):
        model = kind(edit=bounded, time_limit=1e-9).fit(X, labels)
    assert model.fit_status_ == 1
    assert not any(model.reports_)
    assert model.predict(X).shape == labels.shape


def on_own_rows(primal):
    assert np.array_equal(X[primal.rows], primal.svm.X)
    return primal


@pytest.mark.parametrize(
    ("model", "labels"),
    [(SVMClassifier(), y), (SVMClassifierCV(Cs=1, cv=2), y), (SVMRegressor(), targets)],
)
def test_in_a_fold_of_scikit_learn_the_rows_are_the_users_or_are_refused(model, labels):
    model = clone(model).set_params(kernel="linear", edit=on_own_rows)
    options = {"cv": KFold(2, shuffle=True, random_state=0), "error_score": "raise"}
    with pytest.raises(ValueError, match=r"Pass rows=np.arange"):
        cross_val_score(model, X, labels, **options)
    assert cross_val_score(model, X, labels, params={"rows": np.arange(45)}, **options).min() > 0
    search = GridSearchCV(make_pipeline(model), {}, **options)
    search.fit(X, labels, **{f"{type(model).__name__.lower()}__rows": np.arange(45)})


@pytest.mark.parametrize(
    "use",
    [
        lambda rows: X[rows, 0],
        lambda rows: pd.Series(targets)[rows],
        lambda rows: pd.DataFrame(X).iloc[rows],
        lambda rows: pd.DataFrame(X).loc[rows],
        lambda rows: sparse.csr_array(X)[rows],
        lambda rows: np.isin(rows, [0]),
        lambda rows: 0 in rows,
        lambda rows: rows == 0,
    ],
)
def test_no_use_of_unknown_rows_goes_through(use):
    def edit(primal):
        assert len(primal.rows) == 45
        use(primal.subject_to(primal.b == 0).rows)

    model = clone(SVMRegressor(edit=edit))
    with pytest.raises(ValueError, match=r"primal\.rows is unknown"):
        model.fit(X, targets)
