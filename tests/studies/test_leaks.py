"""No information about the held-out rows reaches a fold's training."""

import warnings

import numpy as np
import pytest
from cases.tables import (
    subjects,
)
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    cross_val_score,
)
from sklearn.svm import SVC

import svmopt
from svmopt import (
    RBF,
    SVM,
    SVR,
    SVMClassifier,
    SVMClassifierCV,
    cross_validate,
)

pytestmark = pytest.mark.usefixtures("empty_folder")


def test_cross_validate_keeps_groups_together():
    """The splitter gets the groups, so random labels score about 0.5."""
    X, y, groups = subjects()
    svm = SVM(X, y, kernel=RBF(1))
    assert svmopt.cross_validate(svm, [10], folds=GroupKFold(5), groups=groups).scores.mean() < 0.75


def test_the_searching_classifier_keeps_groups_together():
    """`fit` takes groups as that of GridSearchCV does, so random labels score about 0.5."""
    X, y, groups = subjects()
    model = SVMClassifierCV(Cs=[10], gammas=[1], cv=GroupKFold(5))
    assert model.fit(X, y, groups=groups).best_score_ < 0.75


def test_balanced_weights_do_not_see_the_held_out_label():
    """The leave-one-out accuracy is that of a refit: about a half on random labels."""
    X, y = np.random.default_rng(0).normal(size=(20, 2)), np.arange(20) % 4 == 0
    options = {"kernel": "linear", "class_weight": "balanced"}
    refit = cross_val_score(SVMClassifier(C=0.01, **options), X, y, cv=LeaveOneOut()).mean()
    search = SVMClassifierCV(Cs=[0.01], cv=LeaveOneOut(), scoring="accuracy", **options)
    assert search.fit(X, y).scores_.mean() == pytest.approx(refit, abs=0.15)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("folds", [LeaveOneOut(), KFold(4)], ids=["leave one out", "four"])
def test_balanced_folds_score_as_refits(classes, folds):
    random = np.random.default_rng(classes)
    y = random.choice([0, 0, *range(classes)], 40)
    X = random.normal(size=(40, 2)) + y[:, None] / 2
    # SVC may take an end of an interval of b, as it does here with three classes.
    kind = SVC if classes == 2 else SVMClassifier
    svc = kind(C=0.3, gamma=1, class_weight="balanced", tol=1e-9)
    search = SVMClassifierCV(
        Cs=[0.3], gammas=[1], cv=folds, scoring="accuracy", class_weight="balanced"
    )
    assert search.fit(X, y).scores_[0, 0] == pytest.approx(cross_val_score(svc, X, y, cv=folds))


def test_a_count_of_folds_keeps_groups_together():
    X, y, groups = subjects()
    svm = SVM(X, y, kernel=RBF(1))
    assert cross_validate(svm, [10]).scores.mean() == 1
    assert cross_validate(svm, [10], groups=[f"s{k}" for k in groups]).scores.mean() < 0.75
    assert SVMClassifierCV(Cs=[10], gammas=[1]).fit(X, y, groups=groups).best_score_ < 0.75
    regression = SVR(X, y, kernel=RBF(1))
    assert cross_validate(regression, [10], groups=groups, scoring="r2").scores.mean() < 0.5


@pytest.mark.parametrize("folds", [KFold(3), LeaveOneOut()])
def test_a_splitter_that_would_ignore_the_groups_is_refused(folds):
    X, y, groups = subjects()
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match="one group"):
        cross_validate(SVM(X, y), [1], folds=folds, groups=groups)
