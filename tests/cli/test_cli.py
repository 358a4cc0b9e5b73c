"""The commands, run in this process and held against scikit-learn and LIBSVM."""

import json
import math
import re
import shlex
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from libsvm import svmutil
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from svmopt import RBF, SVM, SVR, NuSVM, OneClassSVM, Solution, SolverError, load, solve
from svmopt.cli import fit, main, problem
from svmopt.cli.advice import advice
from svmopt.data import gram
from svmopt.errors import Message, Remedy

FIXTURES = Path(__file__).parents[1] / "fixtures"

rng = np.random.default_rng(0)
ROWS = rng.uniform(1, 2, (90, 4)) * (rng.random((90, 4)) < [1, 0.7, 0.35, 0.35]) * [1, 3, 2, 0.5]
ROWS = ROWS.round(4)
LABELS = (ROWS @ [3, -1, 1, 2] + rng.normal(size=90) > 2.5).astype(int)
X, y, NEW = ROWS[:60], LABELS[:60], ROWS[60:]
NAMES, WORDS = ["a", "b", "c", "d"], np.array(["no", "yes"])
TRAIN = pd.DataFrame(X, columns=NAMES).assign(kind=WORDS[y])


@pytest.fixture
def svmopt(tmp_path, monkeypatch, capfd):
    """Return a function that runs a command line in a folder of data files."""
    monkeypatch.chdir(tmp_path)
    TRAIN.to_csv("train.csv", index=False)
    pd.DataFrame(NEW, columns=NAMES).to_csv("new.csv", index=False)
    dump_svmlight_file(X, y, "train.txt", zero_based=False)
    dump_svmlight_file(NEW, LABELS[60:], "new.txt", zero_based=False)

    def run(line, code=0):
        capfd.readouterr()
        result = main(shlex.split(line))
        out, err = capfd.readouterr()
        assert result == code, out + err
        data = json.loads(out, parse_constant=pytest.fail) if "--json" in line else {}
        return SimpleNamespace(out=out, err=err, **data)

    return run


def tight(**options):
    """Return scikit-learn's SVC with a tolerance small enough to serve as a reference."""
    return SVC(tol=1e-9, **options)


def test_the_demo_explains_and_passes(svmopt):
    text = svmopt("demo").out
    for part in ("1. State", "build_dual", "native", "clarabel", "KKT check passed", "26.52545"):
        assert part in text


@pytest.mark.parametrize("kind", ["csv", "txt"])
@pytest.mark.parametrize(
    ("scaling", "scaler"),
    [("", None), ("--standardise", StandardScaler()), ("--scale", MinMaxScaler((-1, 1)))],
)
@pytest.mark.parametrize(
    ("options", "reference"),
    [
        ("", tight(kernel="linear")),
        ("--kernel rbf -C 3", tight(C=3)),
        (
            "--kernel poly --degree 2 --gamma 0.1",
            tight(kernel="poly", degree=2, gamma=0.1, coef0=1),
        ),
    ],
)
def test_fit_predict_and_check_agree_with_svc(svmopt, options, reference, scaling, scaler, kind):
    assert "KKT check passed" in svmopt(f"fit train.{kind} -o m {options} {scaling} --tol 1e-9").out
    expected = make_pipeline(scaler, reference).fit(X, y).decision_function(NEW)
    result = svmopt(f"predict m new.{kind} --json")
    assert result.scores == pytest.approx(expected, abs=1e-3)  # LIBSVM's kernel is in float32
    assert result.scores == pytest.approx(load("m").decision_function(NEW), abs=1e-12)
    checked = svmopt(f"check m train.{kind} --json")
    assert checked.certificate["lower"] == pytest.approx(checked.report["primal_objective"])


def test_predict_prints_labels_alone_and_the_accuracy_aside(svmopt):
    svmopt("fit train.csv -o m")
    expected = WORDS[tight(kernel="linear").fit(X, y).predict(X)]
    TRAIN[["kind", "d", "c", "b", "a"]].to_csv("other.csv", sep=";", decimal=",", index=False)
    result = svmopt("predict m other.csv")
    assert result.out == "".join(f"{label}\n" for label in expected)
    assert f"({np.sum(expected == WORDS[y])}/60)" in result.err
    unlabelled = svmopt("predict m new.csv --scores")
    assert "accuracy" not in unlabelled.err
    scores = [float(line.split("\t")[1]) for line in unlabelled.out.splitlines()]
    assert scores == load("m").decision_function(NEW).tolist()


def test_a_weight_counts_as_copies_in_scaling_gamma_and_the_loss(svmopt):
    copies = np.arange(60) % 3
    TRAIN.assign(n=copies).to_csv("weighted.csv", index=False)
    TRAIN.loc[TRAIN.index.repeat(copies)].to_csv("repeated.csv", index=False)
    options = "--label kind --kernel rbf --standardise -p 2 --tol 1e-10"
    svmopt(f"fit weighted.csv -o m --weight n {options}")
    svmopt(f"fit repeated.csv -o r {options}")
    assert load("m").decision_function(NEW) == pytest.approx(
        load("r").decision_function(NEW), abs=1e-4
    )
    weighted = svmopt("predict m weighted.csv --json").weighted_accuracy
    assert weighted == pytest.approx(svmopt("predict r repeated.csv --json").accuracy)
    svmopt("check m weighted.csv")
    TRAIN.assign(n=copies + 1).to_csv("weighted.csv", index=False)
    assert "the weights differ" in svmopt("check m weighted.csv", 2).err


def test_cross_validation_scores_as_scikit_learn_does(svmopt):
    result = svmopt("fit train.csv -o m --cv 3 --grid 0.001,2 --seed 4 --scoring roc_auc --json")
    folds = StratifiedKFold(3, shuffle=True, random_state=4)
    expected = cross_val_score(tight(kernel="linear", C=2), X, y, cv=folds, scoring="roc_auc")
    assert result.cross_validation["scores"][1] == pytest.approx(expected)
    best = np.mean(result.cross_validation["scores"], axis=1).argmax()
    assert load("m").C == result.cross_validation["best_C"] == [0.001, 2][best]
    assert "5-fold" in svmopt("fit train.csv -o m --cv --jobs 2").out


def test_a_precomputed_kernel_gives_the_linear_model(svmopt):
    np.savetxt("K.csv", np.c_[X @ X.T, y], delimiter=",")
    np.savetxt("new_K.csv", NEW @ X.T, delimiter=",")
    svmopt("fit K.csv -o m --kernel precomputed --tol 1e-9")
    svmopt("check m K.csv")
    expected = tight(kernel="linear").fit(X, y).decision_function(NEW)
    assert svmopt("predict m new_K.csv --json").scores == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("options", ["", "--kernel rbf", "--kernel poly", "--kernel rbf --scale"])
def test_features_beyond_the_training_file_count_as_zero_in_it(svmopt, options):
    dump_svmlight_file(np.c_[NEW, np.arange(30) % 2], LABELS[60:], "wide.txt", zero_based=False)
    first, rest = Path("train.txt").read_text().split("\n", 1)
    Path("padded.txt").write_text(f"{first} 5:0\n{rest}")
    options += " --gamma 0.3" * bool(options) + " --tol 1e-10"
    svmopt(f"fit train.txt -o m {options}")
    svmopt(f"fit padded.txt -o padded {options}")
    expected = svmopt("predict padded wide.txt --json").scores
    assert svmopt("predict m wide.txt --json").scores == pytest.approx(expected, abs=1e-4)
    svmopt("check m padded.txt")


def test_scaling_keeps_sparse_data_sparse_or_says_why_not(svmopt, monkeypatch):
    wide = sparse.random_array((40, 300), density=0.02, format="csr", rng=0)
    dump_svmlight_file(wide.toarray(), np.arange(40) % 2, "wide.txt")
    assert "constant" in svmopt("fit wide.txt -o m --kernel rbf --scale").err
    assert len(json.loads(Path("m").read_text())["support"]["vectors"]["values"]) <= wide.nnz
    monkeypatch.setattr(problem, "MAX_FILLED_ENTRIES", 1000)
    assert "would fill in" in svmopt("fit wide.txt -o m --kernel poly --scale", 2).err


def test_reading_options_are_remembered_and_do_not_bind(svmopt):
    table = "масса;вид\n1,250;да\n2,500;да\n4,125;нет\n"
    Path("old.csv").write_bytes(table.encode("cp1251"))
    Path("modern.csv").write_bytes("масса\tвид\n1.25\tда\n4.125\tнет\n".encode())
    svmopt("fit old.csv -o m --encoding cp1251 --decimal ,")
    assert "as in training" in svmopt("check m old.csv").err
    assert svmopt("predict m modern.csv").out == "да\nнет\n"


@pytest.mark.parametrize(
    "labels", [y, y * 1.0, y == 1, WORDS[y], WORDS[y].astype(bytes)], ids=range(5)
)
@pytest.mark.parametrize("named", [False, True])
def test_a_model_from_python_works_on_tables(svmopt, labels, named):
    features = TRAIN[NAMES] if named else X
    solution = solve(SVM(features, labels, sample_weight=1 + y), "clarabel")
    solution.save("m")
    table = TRAIN.assign(kind=labels.astype(str))
    table.to_csv("last.csv", index=False)
    table[["kind", *NAMES]].to_csv("first.csv", index=False, header=False)
    for name in ("last.csv", "first.csv"):
        assert svmopt(f"predict m {name}").out.split() == solution.predict(X).astype(str).tolist()
        svmopt(f"check m {name}")
    assert svmopt("predict m new.csv --json").scores == solution.decision_function(NEW).tolist()


def test_a_model_from_python_works_on_libsvm_text(svmopt):
    solution = solve(SVM(X, y, kernel=RBF(0.2)), "clarabel")
    solution.save("m")
    dump_svmlight_file(X, y, "zero.txt")
    svmopt("check m train.txt")
    svmopt("check m zero.txt")
    Path("row.txt").write_text("1 1:2\n")
    flags = "--no-zero-based", "--zero-based"
    scores = [svmopt(f"predict m row.txt --json {flag}").scores[0] for flag in flags]
    assert scores == pytest.approx(solution.decision_function([[2, 0, 0, 0], [0, 2, 0, 0]]))


def test_two_columns_that_may_be_the_labels_are_not_guessed(svmopt):
    solve(SVM(np.c_[1 - y, X], y), "clarabel").save("m")
    np.savetxt("both.csv", np.c_[1 - y, X, y], fmt="%g", delimiter=",")
    assert "--label 1 or --label 6" in svmopt("predict m both.csv", 2).err
    svmopt("check m both.csv --label 6")


def test_a_version_1_file_still_reads_its_data(svmopt):
    Path("fruit.csv").write_text("width,mass\n30,4\n10,1\n")
    assert svmopt(f"predict '{FIXTURES / 'model-v1.json'}' fruit.csv").out == "pear\nplum\n"


def test_a_failed_check_differs_from_wrong_data(svmopt):
    best = solve(SVM(X, y), "clarabel")
    Solution(best.svm, alpha=best.alpha, b=best.b + 0.5).save("m")
    assert "FAILED" in svmopt("check m train.txt", 1).out
    assert svmopt("check m train.txt --tol 1 --json").ok
    assert "not the data" in svmopt("check m new.txt --json", 2).error
    assert "no labels" in svmopt("check m new.csv", 2).err


@pytest.mark.filterwarnings("default::svmopt.AccuracyWarning")
def test_a_fit_that_fails_its_check_is_saved_and_says_so(svmopt):
    result = svmopt("fit train.csv -o m --solver clarabel -p 1.5 --tol 1e-300", 1)
    assert "warning: " in result.err
    assert "FAILED" in result.out
    svmopt("check m train.csv")


@pytest.mark.parametrize("options", ["", "--kernel poly --degree 1"])
def test_every_command_names_a_constant_model_with_a_way_out_that_works(svmopt, options):
    Path("flat.csv").write_text("x,w,label\n0,1,no\n1,2,yes\n3,1,no\n")
    fit = f"fit flat.csv -o m {options}"
    for line in (f"{fit} --ignore w", "check m flat.csv", "predict m flat.csv"):
        result = svmopt(line)
        assert (result.out + result.err).count("The model is constant") == 1
        assert "--class-weight balanced, a --kernel" in result.out + result.err
        assert svmopt(f"{line} --json").is_constant
    assert "The model is constant" in repr(load("m"))
    for line in (
        f"{fit} --ignore w --class-weight balanced",
        "fit flat.csv -o m --ignore w --kernel rbf",
    ):
        assert "constant" not in svmopt(line).out
        assert not svmopt("predict m flat.csv --json").is_constant


def test_the_json_report_holds_every_figure_of_the_check(svmopt):
    report = svmopt("fit train.csv -o m --json").report
    released = (
        "ok tol failed primal_objective dual_objective gap relative_gap stationarity "
        "complementarity primal_feasibility dual_feasibility support on_margin outliers "
        "misclassified worst_rows"
    )
    assert report.keys() >= {*released.split(), "kernel_rounding", "w_gap", "notes"}


def test_a_hard_margin_is_strict_json(svmopt):
    assert svmopt("fit train.csv -o m -C inf --kernel rbf --json").problem["C"] == "inf"
    assert math.isinf(load("m").C)


def test_a_libsvm_model_is_audited(svmopt):
    labels, rows = svmutil.svm_read_problem("train.txt")
    svmutil.svm_save_model("good", svmutil.svm_train(labels, rows, "-q -c 2 -e 1e-8"))
    svmutil.svm_save_model("loose", svmutil.svm_train(labels, rows, "-q -c 2 -e 1.5"))
    assert svmopt("check good train.txt -C 2 --json").audit["excess"] < 1e-5
    assert svmopt("check loose train.txt -C 2 --json", 1).audit["excess"] > 1e-3
    assert "Likely cause: Training stopped" in svmopt("check loose train.txt -C 2", 1).out
    assert "-C 1" in svmopt("check good train.txt", 2).err
    svmopt("check good new.txt -C 2", 2)
    assert "LIBSVM model" in svmopt("predict good train.txt", 2).err


def test_a_precomputed_libsvm_model_is_audited_on_the_file_that_it_was_trained_on(svmopt):
    dump_svmlight_file(np.c_[np.arange(1, 61), X @ X.T], y, "kernel.txt")
    problem = svmutil.svm_problem(*svmutil.svm_read_problem("kernel.txt"), isKernel=True)
    svmutil.svm_save_model("m", svmutil.svm_train(problem, "-q -t 4 -e 1e-8"))
    assert svmopt("check m kernel.txt -C 1 --json").audit["excess"] < 1e-5


def test_the_advice_on_a_libsvm_models_class_weights_can_be_followed(svmopt):
    labels, rows = svmutil.svm_read_problem("train.txt")
    svmutil.svm_save_model("m", svmutil.svm_train(labels, rows, "-q -w1 3 -e 1e-8"))
    assert "as a table with a --weight column" in svmopt("check m train.txt -C 1", 2).err
    TRAIN.assign(kind=y, w=1 + 2 * y).to_csv("weighted.csv", index=False)
    svmopt("check m weighted.csv -C 1 --weight w")


@pytest.mark.parametrize("remedy", Remedy)
def test_each_remedy_has_a_wording_for_the_command_line(remedy):
    facts = dict.fromkeys(re.findall(r"{(\w+)", remedy.value), 7)
    text = advice(ValueError(Message("Use folds=3.", remedy, facts)), "fit")
    assert text.startswith("Use folds=3. ")  # a cause may quote anything, and is never reworded
    assert not re.search(r"[=_(]", text.removeprefix("Use folds=3. "))


@pytest.mark.filterwarnings("always::svmopt.AccuracyWarning")
@pytest.mark.parametrize(
    ("line", "code", "fix"),
    [
        ("fit train.csv -o m -p 1.5 --solver osqp", 2, '--solver "clarabel"'),
        ("compare train.csv -p 1.5 --solvers osqp", 1, '--solvers "clarabel"'),
        ("fit train.csv -o m --grid 1 --cv 50", 2, f"--cv {min(np.bincount(y))}"),
        ("fit train.csv -o m --time-limit 1e-9", 1, "--time-limit"),
        ("fit train.csv -o m --kernel rbf --solver clarabel", 2, "--solver native"),
        ("compare train.csv --kernel rbf --solvers clarabel", 1, "--solvers native"),
        ("fit train.csv -o m --kernel rbf -C 1e308", 2, "-C inf"),
    ],
)
def test_advice_is_given_in_options_that_work(svmopt, monkeypatch, line, code, fix):
    monkeypatch.setattr(gram, "MAX_DENSE_ROWS", 10)
    monkeypatch.setattr("svmopt.kkt.active_set.MOST_UNDECIDED", 10)
    result = svmopt(line, code)
    assert fix in result.out + result.err
    svmopt(f"{line} {fix}" + " 600" * (fix == "--time-limit"))


def test_the_advice_on_a_libsvm_models_data_can_be_followed(svmopt):
    svmutil.svm_save_model("m", svmutil.svm_train(*svmutil.svm_read_problem("train.txt"), "-q"))
    assert "Pass the data that its training read" in svmopt("check m train.csv -C 1", 2).err
    svmopt("check m train.txt -C 1")


@pytest.mark.parametrize("mark", "\u202e\u2066\u200f\u061c\xad\x9b\x7f\U000e0041", ids=ascii)
def test_no_text_from_a_user_can_act_on_the_terminal(svmopt, mark):
    data, label = f"t{mark}.csv", f"a{mark}b"
    Path(data).write_text(f"T{mark}\n\nx{mark},kind\n0,{label}\n1,{label}\n3,c\n4,c\n", "utf-8")
    for line, code in [
        (f"fit {data} -o m{mark}", 0),
        (f"predict m{mark} {data}", 0),
        (f"check m{mark} {data}", 0),
        (f"predict m{mark} train.csv", 2),
        (f"predict absent{mark} {data}", 2),
        (f"demo {mark}", 2),
    ]:
        result = svmopt(line, code)
        assert mark not in result.out + result.err
        assert ascii(mark)[1:-1] in result.out + result.err
    assert svmopt(f"predict m{mark} {data} --json").labels == [label, label, "c", "c"]


def test_a_warning_that_every_fold_raises_is_shown_once(svmopt):
    with warnings.catch_warnings(action="always"):
        result = svmopt("fit train.csv -o m --cv --grid 1,2 --scoring top_k_accuracy")
    assert result.err.count("warning: ") == 1


def test_compare_sweeps_accuracies_and_says_which_condition_failed(svmopt):
    command = "compare train.csv --solvers libsvm --accuracies 0.9,1e-9 --repeats 2 --tol 1e-4"
    loose, tight = svmopt(f"{command} --json").backends
    assert (loose["accuracy"], tight["accuracy"]) == (0.9, 1e-9)
    assert (loose["failed"], tight["failed"]) == ("relative gap", "")
    for text in (svmopt(command).out, svmopt(f"{command} --latex").out):
        assert "relative gap" in text
        assert "medians of 2" in text
    assert text.startswith(r"\begin{tabular}")
    assert "Keep one" in svmopt(f"{command} --latex --json", 2).error


def test_compare_shows_each_claim_beside_its_check(svmopt):
    rows = svmopt("compare train.csv --solvers clarabel,OSQP -p 1.5 --form dual --json").backends
    assert [(row["solver"], row["status"]) for row in rows] == [
        ("clarabel", "optimal"),
        ("osqp", "unsupported"),
    ]
    assert "no answer" in svmopt("compare train.csv --solvers osqp -p 1.5", 1).out


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("fit train.csv", "-o/--output"),
        ("fit absent.csv -o m", "absent.csv"),
        ("fit train.csv -o ./train.csv", "overwrite the data"),
        ("fit train.csv -o -", "Name a file"),
        ("fit train.csv -o m --gamma 1", "--gamma does not apply"),
        ("fit train.csv -o m --kernel rbf --coef0 0", "--coef0 does not apply"),
        ("fit train.csv -o m --kernel precomputed --scale", "--scale does not apply"),
        ("fit train.csv -o m --scale --standardise", "not allowed with"),
        ("fit train.csv -o m -C inf -p 2", "-p does not apply"),
        ("fit train.csv -o m --cv -C 0", "-C does not apply"),
        ("fit train.csv -o m --cv --solver ecos", "--solver does not apply"),
        ("fit train.csv -o m --seed 0", "--seed does not apply"),
        ("fit train.csv -o m --cv --scoring nope", "nope"),
        ("fit train.csv -o m --cv 50", "Use --cv "),
        ("fit train.csv -o m --solver osqp -p 1.5", "Use --solver "),
        ("fit train.csv -o m -C nan", "at least 0"),
        ("fit train.csv -o m -p 0.5", "at least 1"),
        ("fit train.csv -o m --solver nope", "Choose from"),
        ("fit train.csv -o m -C inf", "not separable"),
        ("fit train.csv -o m --label a --ignore kind", "60 classes"),
        ("fit train.txt -o m --label 1", "is for tables"),
        ("compare train.csv --kernel rbf --form primal", "by its dual"),
        ("predict m train.csv", "m: No such file"),
        ("predict train.csv m", "name the model first"),
        ("check . train.csv", ".: "),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(svmopt, line, reason):
    before = {file: file.read_bytes() for file in Path().iterdir()}
    result = svmopt(line, 2)
    assert reason in result.err.partition("error: ")[2]
    assert not result.out
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("failure", "code"),
    [
        (SolverError("\u202e"), 3),
        (MemoryError(), 3),
        (OverflowError("\u202e"), 4),
        (KeyboardInterrupt(), 130),
    ],
)
def test_each_way_to_stop_has_its_code(svmopt, monkeypatch, failure, code):
    def fail(*args, **options):
        raise failure

    monkeypatch.setattr(fit, "solve", fail)
    error = svmopt("fit train.csv -o m", code).err
    assert ("Traceback" in error) == (code == 4)
    assert "\u202e" not in error
    # An output that cannot be written is found before the solver is reached.
    assert "absent/m" in svmopt("fit train.csv -o absent/m", 2).err


@pytest.mark.parametrize("command", ["", "fit", "predict", "check", "compare", "demo"])
def test_help(svmopt, command):
    assert svmopt(f"{command} --help").out.startswith(f"usage: svmopt {command}")


TARGETS = (X @ [3, -1, 1, 2] + np.sin(9 * X[:, 0])).round(3)


@pytest.mark.parametrize("data", ["named.csv", "bare.csv", "pairs.txt", "priced.csv --label price"])
def test_a_regression_prints_its_predictions_and_its_error(svmopt, data):
    frame = TRAIN[NAMES]
    solution = solve(SVR(frame, TARGETS, nu=0.5, kernel=RBF(0.5)))
    solution.save("model.json")
    frame.assign(target=TARGETS).iloc[:, ::-1].to_csv(
        "named.csv", index=False, sep=";", decimal=","
    )
    frame.assign(price=TARGETS).to_csv("bare.csv", index=False, header=False)
    frame.assign(price=TARGETS).to_csv("priced.csv", index=False)
    dump_svmlight_file(X, TARGETS, "pairs.txt", zero_based=False)
    result, expected = svmopt(f"predict model.json {data}"), solution.predict(X)
    assert list(map(float, result.out.split())) == pytest.approx(expected)
    assert f"error: {np.sqrt(np.mean((expected - TARGETS) ** 2)):.6g}" in result.err
    assert svmopt("predict model.json new.csv --json").rmse is None


@pytest.mark.parametrize(
    ("svm", "data"),
    [
        (NuSVM(X, WORDS[y], nu=0.4), "train.csv"),
        (SVM(X, WORDS[y], intercept=False), "train.csv"),
        (SVR(X, y, epsilon=0.2), "train.txt"),
        (OneClassSVM(X, kernel=RBF(0.5)), "train.csv --ignore kind"),
    ],
    ids=range(4),
)
def test_a_saved_relative_predicts_and_passes_its_check(svmopt, svm, data):
    solution = solve(svm)
    solution.save("model.json")
    scores = svmopt("predict model.json new.csv --json").scores
    assert scores == pytest.approx(solution.decision_function(NEW))
    proved = svmopt(f"check model.json {data} --json").certificate
    assert proved["lower"] == pytest.approx(solution.objective, rel=1e-5) == proved["upper"]


def test_a_regression_refuses_words_and_names_its_own_way_out(svmopt):
    solve(SVR(X, TARGETS, epsilon=99)).save("model.json")
    assert "smaller --epsilon" in svmopt("predict model.json new.csv").err
    assert "is not a number" in svmopt("predict model.json train.csv --label kind", 2).err
    assert "--scores does not apply" in svmopt("predict model.json new.csv --scores", 2).err


def test_a_libsvm_regression_is_audited(svmopt):
    dump_svmlight_file(X, TARGETS, "pairs.txt", zero_based=False)
    model = svmutil.svm_train(*svmutil.svm_read_problem("pairs.txt"), "-q -s 3 -e 1e-6")
    svmutil.svm_save_model("svr", model)
    assert "--epsilon 0.1" in svmopt("check svr pairs.txt -C 1", 2).err
    assert svmopt("check svr pairs.txt -C 1 --epsilon 0.1 --json").problem["kind"] == "regression"
