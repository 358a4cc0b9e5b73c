"""Scorers and functions as `scoring`, against scikit-learn's own search, and the data frame."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, get_scorer, make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, cross_val_score
from sklearn.svm import SVC

from svmopt import RBF, SVM, Precomputed, SVMClassifierCV, cross_validate

rng = np.random.default_rng(0)
y = np.resize(["no", "yes"], 40)
X = rng.normal(size=(40, 2)) + (y == "yes")[:, None]
FOLDS = KFold(3)


def on_other_rows(estimator, X, y):
    return estimator.decision_function(X[::2] / 2).mean()


@pytest.mark.parametrize(
    "scoring",
    [
        make_scorer(f1_score, pos_label="no"),
        get_scorer("roc_auc"),
        lambda estimator, X, y: np.mean(estimator.predict(X)[y == "yes"] == "yes"),
        on_other_rows,
    ],
)
@pytest.mark.parametrize("is_precomputed", [False, True])
def test_any_scorer_gives_what_it_gives_for_svc(scoring, is_precomputed):
    data = rbf_kernel(X, gamma=0.5) if is_precomputed else X
    svm = SVM(data, y, kernel=Precomputed() if is_precomputed else RBF(0.5))
    svc = SVC(C=2, kernel="precomputed" if is_precomputed else "rbf", gamma=0.5, tol=1e-9)
    result = cross_validate(svm, [2], folds=FOLDS, scoring=scoring)
    expected = cross_val_score(svc, data, y, cv=FOLDS, scoring=scoring)
    assert result.scores[0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("folds", [FOLDS, LeaveOneOut()])
def test_a_scorer_predicts_other_rows_among_three_classes(folds):
    labels = np.resize([0, 1, 2], 15)

    def scoring(estimator, X, y):
        return estimator.decision_function(X / 2)[:, 0].mean()

    model = SVMClassifierCV(Cs=[2], gammas=[0.5], cv=folds, scoring=scoring).fit(X[:15], labels)
    svc = SVC(C=2, gamma=0.5, tol=1e-9)
    expected = cross_val_score(svc, X[:15], labels, cv=folds, scoring=scoring)
    assert model.scores_.ravel() == pytest.approx(expected, abs=1e-4)


def test_a_scorer_that_needs_more_than_predictions_is_told_what_there_is():
    with pytest.raises(AttributeError, match="estimator has predict, score"):
        cross_validate(SVM(X, y), [1], scoring=get_scorer("neg_log_loss"))


def test_the_default_Cs_are_those_of_the_estimator():
    expected = SVMClassifierCV(kernel="linear", cv=2).fit(X, y).Cs_
    assert np.array_equal(cross_validate(SVM(X, y), folds=2).Cs, expected)


@pytest.mark.parametrize("grid", [{"C": [10, 0.3]}, {"C": [10, 0.3], "gamma": [5, 0.5, 1]}])
def test_the_data_frame_has_the_rows_of_grid_search_cv(grid):
    svm = SVM(X, y, kernel=RBF(0.5))
    frame = cross_validate(svm, grid["C"], gammas=grid.get("gamma"), folds=FOLDS).to_pandas()
    search = GridSearchCV(SVC(gamma=0.5, tol=1e-9), grid, cv=FOLDS).fit(X, y)
    expected = pd.DataFrame(search.cv_results_).rename(columns=lambda c: c.removeprefix("param_"))
    assert frame.shape == (len(expected), len(grid) + 6)
    assert frame.to_numpy() == pytest.approx(expected[frame.columns].to_numpy(float))
