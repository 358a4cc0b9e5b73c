"""The estimators behave as scikit-learn's own do."""

import numpy as np
import pandas as pd
import pytest
from cases.tables import (
    ESCAPE,
    plane,
    text,
)
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import (
    GridSearchCV,
)

from svmopt import (
    ElasticNet,
    SVMClassifier,
    SVMClassifierCV,
)

pytestmark = pytest.mark.usefixtures("empty_folder")


@pytest.mark.parametrize("name", ["best_params_", "cv_results_"])
def test_the_searching_classifier_has_the_results_of_a_search(name):
    """Expects best_params_ and cv_results_, with the figures of GridSearchCV."""
    frame = plane(60)
    X, y, grid = frame[["a", "b"]], frame.label, {"C": [0.01, 10], "gamma": [0.5]}
    found = getattr(SVMClassifierCV(Cs=grid["C"], gammas=grid["gamma"]).fit(X, y), name)
    search = GridSearchCV(SVMClassifier(), grid).fit(X, y)
    if name == "best_params_":
        assert found == search.best_params_
    else:
        assert list(found["params"]) == search.cv_results_["params"]
        assert found["mean_test_score"] == pytest.approx(search.cv_results_["mean_test_score"])


def test_select_from_model_keeps_the_weights_that_l1_left():
    """Expects the 4 features whose weight is not 0, as with LinearSVC(penalty="l1")."""
    X = np.random.default_rng(0).normal(size=(200, 6))
    model = SVMClassifier(kernel="linear", C=0.1, penalty=ElasticNet(1, 0))
    selector = SelectFromModel(model).fit(X, X @ [5, 1, 1, 0, 0, 0] > 0)
    assert selector.get_support().tolist() == (abs(selector.estimator_.coef_[0]) > 1e-5).tolist()


def test_an_estimator_escapes_the_name_of_a_column_in_its_error():
    """Expects the name from the file is escaped, as in the errors of Solution.predict."""
    frame = plane(60)
    model = SVMClassifier().fit(frame[["a", "b"]], frame.label)
    with pytest.raises(ValueError, match="feature names") as caught:
        model.predict(pd.read_csv(text("test.csv", f"a,b{ESCAPE}", "1,2")))
    assert "\x1b" not in str(caught.value)
