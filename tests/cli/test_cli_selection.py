"""``fit --cv`` gives a useful model, and its folds learn nothing from their held-out rows."""

import re

import numpy as np
import pandas as pd
import pytest
from cases.tables import (
    csv,
    fit,
    predict,
    python,
    subjects,
)
from sklearn.datasets import make_friedman1
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import svmopt

pytestmark = pytest.mark.usefixtures("empty_folder")


def rare(n, every, shift):
    """Return two features, and whether each row is of the rare class."""
    is_rare = np.arange(n) % every == 0
    a, b = np.random.default_rng(0).normal(size=(n, 2)).T + shift * is_rare
    return {"a": a, "b": b}, is_rare


@pytest.mark.parametrize("scoring", ["recall", "f1"])
def test_a_score_does_not_depend_on_the_alphabet(scoring):
    """Expects one best score whether the common class is "ok" or "clean", or a refusal."""
    features, is_rare = rare(300, 10, 1.2)
    best = []
    for common in ("ok", "clean"):
        data = csv("train.csv", **features, label=np.where(is_rare, "fraud", common))
        result = fit(data, "--cv", "--scoring", scoring, or_refusal="positive")
        if not result:
            return
        best.append(np.mean(result["cross_validation"]["scores"], axis=-1).max())
    assert best[0] == pytest.approx(best[1], abs=0.02)


RECIPE = "--scale", "--kernel", "rbf", "--cv"  # as in the README


def friedman(unit=1):
    """Write Friedman's regression problem as train.csv and test.csv, with y times `unit`."""
    X, y = make_friedman1(300, 5, noise=1, random_state=0)
    frame = pd.DataFrame(X, columns=list("abcde")).assign(target=y * unit)
    frame[:150].to_csv("train.csv", index=False)
    frame[150:].to_csv("test.csv", index=False)


@pytest.mark.parametrize("unit", [1e4, 1e-3])
def test_the_recipe_does_not_depend_on_the_unit_of_the_target(unit):
    """Expects the same R² on a test file in any unit of the target."""
    r2 = []
    for factor in (1, unit):
        friedman(factor)
        fit("train.csv", "--task", "regression", *RECIPE)
        r2.append(predict("test.csv")["r2"])
    assert r2[1] == pytest.approx(r2[0], abs=0.03)
    assert min(r2) > 0.85


def regression_report():
    """Return all that a cross-validated regression prints."""
    friedman()
    done = python("-m", "svmopt", "fit", "train.csv", "-o", "m.json", "--task=regression", *RECIPE)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_a_regression_reports_no_misclassified_rows():
    """Expects no count of misclassified rows, since there are no classes."""
    assert "misclassified" not in regression_report()


def test_a_cross_validated_regression_reports_r2():
    """Expects R², which can be judged without knowing the target's variance."""
    assert re.search(r"R²|R\^2|\br2\b", regression_report(), re.IGNORECASE)


def test_the_recipe_does_not_give_up_a_rare_class():
    """Expects many of the 20 frauds found, as --class-weight balanced does; or a refusal."""
    features, is_rare = rare(400, 20, 1)
    data = csv("train.csv", **features, label=np.where(is_rare, "fraud", "ok"))
    if fit(data, *RECIPE, or_refusal="fraud.*--class-weight|--class-weight.*fraud"):
        found = np.array(predict(data)["labels"])[is_rare] == "fraud"
        assert found.sum() >= 5


def test_a_held_out_row_does_not_shape_the_scaling_of_its_fold():
    """Expects the fold that holds out the one far row scores 1, as in a scikit-learn pipeline."""
    labels = (np.arange(40) % 4 == 3).astype(int)
    x = 2 * labels - 1 + np.random.default_rng(0).normal(size=40) / 10
    x[0] = -1e4
    options = "--scale", "--cv", "--grid", "1", "--scoring", "accuracy"
    result = fit(csv("train.csv", x=x, label=labels), *options)
    assert np.max(result["cross_validation"]["scores"]) == 1


def test_the_shell_keeps_groups_together():
    """Expects noise to score about 0.5 when --group names the column of subjects."""
    X, y, groups = subjects()
    data = csv("train.csv", subject=groups, **dict(zip("abcde", X.T, strict=True)), label=y)
    result = fit(data, *RECIPE, "--group", "subject")
    assert np.mean(result["cross_validation"]["scores"], axis=-1).max() < 0.75


def test_cv_takes_a_class_with_fewer_rows_than_folds():
    """Expects a model of all three classes, as GridSearchCV gives."""
    data = csv("train.csv", x=np.arange(23) + 0.5, label=np.repeat(list("abc"), [10, 10, 3]))
    assert fit(data, "--cv")["classes"] == ["a", "b", "c"]


def test_each_fold_scores_as_a_pipeline_with_its_own_medians_scaling_and_weights():
    random = np.random.default_rng(0)
    y = (np.arange(60) % 3 == 0).astype(int)
    X = random.lognormal(y[:, None] / 2, 1.5, size=(60, 2))
    X[random.random(60) < 0.3, 0] = np.nan
    options = "--standardise --cv 4 --grid 0.5 --class-weight balanced --scoring roc_auc --jobs 2"
    found = fit(
        csv("t.csv", a=X[:, 0], b=X[:, 1], label=y), "--kernel=rbf", "--gamma=1", *options.split()
    )
    svc = SVC(C=0.5, gamma=1, class_weight="balanced", tol=1e-9)
    pipeline = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), svc)
    folds = StratifiedKFold(4, shuffle=True, random_state=0)
    expected = cross_val_score(pipeline, X, y, cv=folds, scoring="roc_auc")
    assert found["cross_validation"]["scores"][0] == pytest.approx(expected)


@pytest.mark.parametrize("scoring", ["recall", "average_precision"])
def test_the_positive_class_is_the_one_that_is_named(scoring):
    features, is_rare = rare(100, 4, 1.2)
    options = "--cv", "--grid", 1, "--scoring", scoring
    expected = fit(csv("t.csv", **features, label=1 * is_rare), *options)["cross_validation"]
    for common in ("ok", "clean"):
        data = csv("t.csv", **features, label=np.where(is_rare, "fraud", common))
        found = fit(data, *options, "--positive", "fraud")["cross_validation"]
        assert found["scores"][0] == pytest.approx(expected["scores"][0])


def test_class_weights_are_added_only_where_a_class_is_given_up():
    def is_weighted(shift, *options):
        features, is_rare = rare(200, 10, shift)
        fit(csv("t.csv", **features, label=1 * is_rare), "--cv", *options)
        return np.ptp(svmopt.load("model.json").sample_weight) > 0

    assert is_weighted(0.8)
    assert not is_weighted(0.8, "--class-weight", "none")
    assert not is_weighted(4)


@pytest.mark.parametrize("options", ["-p 2", "--nu 0.5", "--penalty l1"])
def test_the_predictions_of_a_searched_regression_follow_the_unit(options):
    predictions = []
    for unit in (1, 1e5):
        friedman(unit)
        fit("train.csv", "--task", "regression", "--scale", "--cv", 3, *options.split())
        predictions.append(np.array(predict("test.csv")["scores"]) / unit)
    assert predictions[1] == pytest.approx(predictions[0], abs=1e-3)


@pytest.mark.parametrize("unit", [1e-3, 1e5])
def test_a_regression_whose_defaults_do_not_suit_the_target_names_better_ones(unit):
    a, b = np.random.default_rng(0).normal(size=(2, 80))
    data = csv("train.csv", a=a, b=b, target=unit * (a + b / 2))
    note = fit(data, "--task", "regression")["notes"][-1]
    assert predict(data)["r2"] < 0.1
    options = re.search(r"Pass (-C \S+ --epsilon \S+),", note)[1].split()
    assert "R^2" not in fit(data, "--task", "regression", *options)["notes"][-1]
    assert predict(data)["r2"] > 0.95


@pytest.mark.parametrize("common", [["a"], ["a", "b"]])
def test_a_plain_fit_names_a_class_that_it_neglects(common):
    features, is_rare = rare(200, 20, 0.8)
    labels = np.where(is_rare, "rare", np.where(features["a"] > 0, common[0], common[-1]))
    data = csv("train.csv", **features, label=labels)
    result = fit(data, "--kernel", "rbf")
    assert not result["is_constant"]
    assert "'rare' (recall 0%). Try --class-weight balanced" in result["notes"][-1]
    assert "recall" not in fit(data, "--kernel", "rbf", "--class-weight", "balanced")["notes"][-1]
