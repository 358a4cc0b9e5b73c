"""Held-out rows teach a fold nothing."""

import numpy as np
import pytest
from cases.tables import (
    subjects,
)
from sklearn.model_selection import (
    GroupKFold,
    LeaveOneOut,
    cross_val_score,
)

import svmopt
from svmopt import (
    RBF,
    SVM,
    SVMClassifier,
    SVMClassifierCV,
)

pytestmark = pytest.mark.usefixtures("empty_folder")


def test_cross_validate_keeps_groups_together():
    """Expects groups= reaches the splitter, and noise scores about 0.5."""
    X, y, groups = subjects()
    svm = SVM(X, y, kernel=RBF(1))
    assert svmopt.cross_validate(svm, [10], folds=GroupKFold(5), groups=groups).scores.mean() < 0.75


def test_the_searching_classifier_keeps_groups_together():
    """Expects fit takes groups=, as that of GridSearchCV does, and noise scores about 0.5."""
    X, y, groups = subjects()
    model = SVMClassifierCV(Cs=[10], gammas=[1], cv=GroupKFold(5))
    assert model.fit(X, y, groups=groups).best_score_ < 0.75


def test_balanced_weights_do_not_see_the_held_out_label():
    """Expects the leave-one-out accuracy of a refit, about a half on noise."""
    X, y = np.random.default_rng(0).normal(size=(20, 2)), np.arange(20) % 4 == 0
    options = {"kernel": "linear", "class_weight": "balanced"}
    refit = cross_val_score(SVMClassifier(C=0.01, **options), X, y, cv=LeaveOneOut()).mean()
    search = SVMClassifierCV(Cs=[0.01], cv=LeaveOneOut(), scoring="accuracy", **options)
    assert search.fit(X, y).scores_.mean() == pytest.approx(refit, abs=0.15)
