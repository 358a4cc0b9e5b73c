"""Several classes, class weights, searches and the SVM's relatives, held against scikit-learn."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.metrics import confusion_matrix, mean_absolute_error, r2_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from svmopt import SVM, ElasticNet, Solution, SVMClassifier, load, solve, verify
from svmopt.storage import files

IRIS = load_iris()
KEPT = np.r_[0:20, 50:90, 100:130]
X, CODES = IRIS.data[KEPT], IRIS.target[KEPT]
y = IRIS.target_names[CODES]
TABLE = pd.DataFrame(X, columns=list("abcd")).assign(species=y)


@pytest.fixture
def run(command):
    """Write the iris data in several forms, and return the function that runs a command."""
    TABLE.to_csv("iris.csv", index=False)
    TABLE[20:].to_csv("two.csv", index=False)
    TABLE[list("abcd")].to_csv("numbers.csv", index=False)
    dump_svmlight_file(X, CODES - 1, "iris.txt", zero_based=False)
    return command


def tight(**options):
    """Return scikit-learn's linear SVC with a tolerance small enough for a reference."""
    return svm.SVC(tol=1e-9, **{"kernel": "linear"} | options)


@pytest.mark.parametrize(
    ("options", "reference"),
    [
        ("", tight()),
        ("--solver clarabel", tight()),
        ("--kernel rbf -C 3", tight(kernel="rbf", C=3)),
        ("--kernel rbf --multi-class ovr", OneVsRestClassifier(tight(kernel="rbf"))),
        ("--class-weight balanced", tight(class_weight="balanced")),
        ("--class-weight Virginica=3", tight(class_weight={"virginica": 3})),
    ],
)
def test_three_classes_fit_predict_and_pass_as_in_scikit_learn(run, options, reference):
    assert run(f"fit iris.csv -o m {options} --tol 1e-8 --json").classes == sorted(set(y))
    result, expected = run("predict m iris.csv --json"), reference.fit(X, y).predict(X)
    assert result.labels == expected.tolist() == load("m").predict(X).tolist()
    assert np.array(result.scores) == pytest.approx(reference.decision_function(X), abs=2e-3)
    assert result.confusion == confusion_matrix(y, expected).tolist()
    contests = run("check m iris.csv --json").contests
    assert len(contests) == 3
    for contest in contests:
        objective = contest["report"]["primal_objective"]
        assert contest["certificate"]["lower"] == pytest.approx(objective, rel=1e-5)
        assert {y[row] for row in contest["report"]["support"]} >= {contest["classes"][0]}


def test_nu_classifies_any_number_of_classes(run):
    for name, rows in [("iris.csv", slice(None)), ("two.csv", slice(20, None))]:
        run(f"fit {name} -o m --nu 0.3 --kernel rbf")
        expected = svm.NuSVC(nu=0.3, tol=1e-9).fit(X[rows], y[rows]).predict(X)
        assert load("m").predict(X).tolist() == expected.tolist()
        assert run(f"check m {name} --json").problem["kind"] == "nu-svm"


def test_check_finds_the_one_pair_that_is_not_optimal(run):
    run("fit iris.csv -o m")
    document = files.read("m", dict)
    document["machines"][1]["b"] += 0.5
    files.write(document, "m")
    assert "setosa vs virginica: KKT check FAILED" in run("check m iris.csv", 1).out
    run("check m iris.csv --classes virginica setosa", 1)
    assert len(run("check m iris.csv --classes setosa versicolor --json").contests) == 1
    assert "needs two of" in run("check m iris.csv --classes setosa rose", 2).err
    assert "not the data" in run("check m two.csv", 2).err


def test_predict_prints_a_confusion_table_in_which_labels_stay_text(run):
    TABLE.replace("setosa", "[red]a\u202eb").to_csv("iris.csv", index=False)
    fitted, result = run("fit iris.csv -o m"), run("predict m iris.csv --scores")
    assert "\u202e" not in fitted.out + result.out + result.err + run("check m iris.csv").out
    assert [r"[red]a\u202eb", "20", "0", "0", "100.0%"] in map(str.split, result.err.splitlines())
    assert {line.count("\t") for line in result.out.splitlines()} == {3}


@pytest.mark.parametrize(("slip", "rows"), [("setsoa", [0])])
def test_a_misspelt_label_is_no_class_in_silence(run, slip, rows):
    assert "spelling" not in run("fit iris.csv -o m").err
    TABLE.assign(species=np.where(np.isin(range(len(y)), rows), slip, y)).to_csv("slip.csv")
    assert f"'{slip}'. Check their spelling" in run("fit slip.csv -o m --json").notes[-1]


def test_many_classes_are_summed_up(run):
    labels = np.arange(96) // 3
    np.savetxt("many.csv", np.c_[labels + np.arange(96) % 3 / 10, labels], "%g", ",")
    assert "496 of 496 contests" in run("fit many.csv -o m -C 100").out
    assert "most often taken for" in run("predict m many.csv").err


def test_class_weights_multiply_row_weights_and_take_negative_labels(run):
    weights = 1.0 + np.arange(len(y)) % 2
    TABLE.assign(species=CODES - 1, n=weights).to_csv("weighted.csv", index=False)
    run("fit weighted.csv -o m --weight n --class-weight -1=3 --class-weight +1=0.5")
    assert load("m").sample_weight.tolist() == (weights * np.array([3, 1, 0.5])[CODES]).tolist()
    run("check m weighted.csv")


@pytest.mark.parametrize(("name", "first"), [("iris.csv", 0), ("two.csv", 20)])
def test_a_search_of_C_and_gamma_scores_as_scikit_learn_does(run, name, first):
    line = f"fit {name} -o m --kernel rbf --standardise --cv 3 --grid 10,0.1 --json"
    found = run(f"{line} --gamma 1,0.01 --seed 2").cross_validation
    folds = StratifiedKFold(3, shuffle=True, random_state=2)
    pipeline = make_pipeline(StandardScaler(), tight(kernel="rbf"))
    search = GridSearchCV(pipeline, {"svc__C": [10, 0.1], "svc__gamma": [1, 0.01]}, cv=folds)
    means = search.fit(X[first:], y[first:]).cv_results_["mean_test_score"]
    assert np.mean(found["scores"], axis=2).T.ravel() == pytest.approx(means)
    assert (load("m").C, load("m").kernel.gamma) == (found["best_C"], found["best_gamma"])
    assert pytest.approx(1 / 4) in run(f"{line} --gamma search").cross_validation["gammas"]
    assert run(line).cross_validation["gammas"] is None


@pytest.mark.parametrize(
    ("options", "reference"),
    [("--epsilon 0.2", svm.SVR(epsilon=0.2, tol=1e-9)), ("--nu 0.4", svm.NuSVR(nu=0.4, tol=1e-9))],
)
def test_a_regression(run, options, reference):
    run(f"fit numbers.csv -o m --task regression --kernel rbf {options}")
    result = run("predict m numbers.csv --json")
    expected = reference.fit(X[:, :3], X[:, 3]).predict(X[:, :3])
    assert result.scores == pytest.approx(expected, abs=1e-3)
    assert result.mae == pytest.approx(mean_absolute_error(X[:, 3], result.scores))
    assert result.r2 == pytest.approx(r2_score(X[:, 3], result.scores))
    run("check m numbers.csv")
    found = run(f"fit iris.csv -o m --task regression --label d {options} --cv --grid 1,2 --json")
    assert found.cross_validation["scoring"] == "neg_mean_squared_error"


@pytest.mark.parametrize("name", ["numbers.csv", "iris.txt"])
def test_one_class(run, name):
    run(f"fit {name} -o m --task one-class --kernel rbf --nu 0.2")
    result = run(f"predict m {name} --json")
    expected = svm.OneClassSVM(nu=0.2, tol=1e-9).fit(X).decision_function(X)
    assert 0.2 * len(X) * np.array(result.scores) == pytest.approx(expected, abs=1e-4)
    assert "outliers: " in result.err
    run(f"check m {name}")


@pytest.mark.parametrize(("text", "penalty"), [("l1", ElasticNet(1, 0)), ("2,1", ElasticNet(2))])
def test_a_penalty(run, text, penalty):
    found = run(f"fit two.csv -o m --penalty {text} --json").report["primal_objective"]
    assert found == pytest.approx(solve(SVM(X[20:], y[20:], penalty=penalty)).objective)
    run(f"fit iris.csv -o m --penalty {text}")
    assert load("m").penalty == penalty
    run("check m iris.csv")


@pytest.mark.parametrize("options", ["", "--kernel poly --degree 1"])
def test_constant_machines_are_named(run, options):
    Path("flat.csv").write_text("x,label\n0,a\n1,b\n3,a\n9,c\n")
    for line in (f"fit flat.csv -o m {options}", "check m flat.csv"):
        assert "Constant, with w = 0: a vs b. Try --class-weight" in run(line).out
    for line in ("fit iris.csv -o m --penalty 1e6,1", "check m iris.csv", "predict m iris.csv"):
        result = run(line)
        assert "The model is constant" in result.out + result.err
        assert run(f"{line} --json").is_constant


def test_a_precomputed_kernel_and_a_wider_file_with_three_classes(run):
    np.savetxt("K.csv", np.c_[X @ X.T, CODES], delimiter=",")
    run("fit K.csv -o m --kernel precomputed")
    run("check m K.csv")
    assert run("predict m K.csv --json").labels == tight().fit(X, CODES).predict(X).tolist()
    wide = np.c_[X, np.arange(len(X)) % 2]
    dump_svmlight_file(wide, CODES - 1, "wide.txt", zero_based=False)
    run("fit iris.txt -o m --kernel rbf --gamma 0.5")
    expected = tight(kernel="rbf", gamma=0.5).fit(np.c_[X, 0 * CODES], y).decision_function(wide)
    assert np.array(run("predict m wide.txt --json").scores) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--epsilon 1", "--epsilon does not apply"),
        ("--task regression --class-weight balanced", "--class-weight does not apply"),
        ("--task regression --multi-class ovr", "--multi-class does not apply"),
        ("--task regression --nu 0.5 --epsilon 0", "--epsilon does not apply"),
        ("--task regression --label species", "not a number"),
        ("--task regression", "with --label"),
        ("--task one-class -C 1", "-C does not apply"),
        ("--task one-class --cv", "--cv does not apply"),
        ("--nu 0.5 -C 1", "-C does not apply"),
        ("--nu 0.5 --cv", "--cv does not apply"),
        ("--nu 0.5 --multi-class ovr", "Drop one"),
        ("--nu 0.9", "'setosa', 'versicolor': nu=0.9 is infeasible"),
        ("--nu 2", "at most 1"),
        ("--penalty l1 --kernel rbf", "--penalty does not apply"),
        ("--penalty 0,0", "needs l1, l2"),
        ("--kernel rbf --gamma 0,5", "above 0"),
        ("--kernel rbf --gamma search", "--cv"),
        ("--class-weight rose=2", "the classes are"),
        ("--class-weight setosa=0", "above 0"),
        ("--class-weight setosa", "LABEL=WEIGHT"),
        ("--class-weight setosa=2 --class-weight SETOSA=3", "twice"),
        ("--class-weight setosa=2 --class-weight balanced", "alone"),
        ("--cv 60", "Use --cv 40"),
        ("--label a", "--task regression"),
        ("-C inf --ignore c --ignore d", "'versicolor', 'virginica' are not separable"),
    ],
)
def test_what_does_not_go_together_is_refused_and_the_model_stays(run, options, reason):
    run("fit iris.csv -o m")
    old = Path("m").read_text()
    assert reason in run(f"fit iris.csv -o m {options}", 2).err
    assert Path("m").read_text() == old


@pytest.mark.parametrize("spell", [int, "kind {}".format])
@pytest.mark.parametrize("count", [3, 4])
def test_a_class_without_weight_does_not_stop_a_check(command, count, spell):
    codes = np.arange(len(X)) % count
    labels = np.array(list(map(spell, codes)))
    SVMClassifier().fit(X, labels, codes != 1).save("m")
    if count == 3:
        assert verify(Solution.from_model(load("m"), X, labels))
    TABLE.assign(species=labels).to_csv("all.csv", index=False)
    command("check m all.csv")
    labels[[0, 1]] = labels[[1, 0]]
    TABLE.assign(species=labels).to_csv("swapped.csv", index=False)
    assert "not the data" in command("check m swapped.csv", 2).err
