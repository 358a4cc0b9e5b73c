"""``predict`` applies the schema of the training file, and answers every row."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases.tables import (
    WEEKS,
    command,
    csv,
    fit,
    predict,
    python,
    text,
)
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import svmopt
from svmopt import (
    SVM,
    solve,
)

pytestmark = pytest.mark.usefixtures("empty_folder")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["amount", "9.000", "2.000"], "decimal"),
        (["amount\tlabel", "9.000\thigh", "2.000\tlow"], "decimal"),
        (["amount;label", "9.000;high", "2.000;low"], None),
    ],
    ids=["one column", "tabs", "semicolons"],
)
def test_predict_remembers_the_decimal_mark(lines, cause):
    """Expects after training on 1.200,00, the cell 9.000 is 9000, and so "high"."""
    rows = [f"{k}.200,00;{'high' if k > 5 else 'low'}" for k in range(1, 11)]
    fit(text("train.csv", "amount;label", *rows), "--scale")
    result = predict(text("test.csv", *lines), or_refusal=cause)
    if result:
        assert result["labels"] == ["high", "low"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["a,1,1", ",,", "b,9,2"], None),
        (["a,1,1", '"# 1",9,1', "b,9,2"], None),
        (["a,1,1", "# 1,9,1", "b,9,2"], "line 3"),
        (["# 1,9,1", "a,1,1", "b,9,2"], "line 2"),
        (["-,-,-", "a,1,1", "b,9,2"], "line 2"),
    ],
    ids=["gaps", "quoted hash", "hash", "hash first", "dashes first"],
)
def test_predict_answers_every_row(rows, cause):
    """Expects 3 labels for 3 rows, as the row NA,NA,NA gets; or a refusal of a doubtful line."""
    train = [
        f"{['a', 'b'][k % 2]},{k},{'' if k == 3 else k % 3},{'high' if k > 5 else 'low'}"
        for k in range(1, 11)
    ]
    fit(text("train.csv", "tag,x,z,label", *train))
    result = predict(text("test.csv", "tag,x,z", *rows), or_refusal=cause)
    if result:
        assert len(result["labels"]) == 3
        assert result["labels"][2] == "high"


def dated(name, spelling="%Y-%m-%d", repeats=3, days_later=0):
    """Write a table in which only the date tells the label."""
    days = WEEKS.repeat(repeats)
    spelt = (days + pd.Timedelta(days=days_later)).strftime(spelling)
    labels = np.where(days > WEEKS[19], "late", "early")
    return csv(name, day=spelt, x=np.resize([0.5, 1.5, 2.5, 3.5, 4.5], len(days)), label=labels)


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_date_is_a_time(repeats):
    """Expects about 100% on the following days, as for the same dates spelt 20210101."""
    fit(dated("train.csv", repeats=repeats), "--scale")
    assert predict(dated("test.csv", repeats=repeats, days_later=1))["accuracy"] >= 0.9


@pytest.mark.parametrize(
    "spelling", ["%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%S", "%Y%m%d"]
)
def test_the_spelling_of_a_date_does_not_change_a_prediction(spelling):
    """Expects the scores of the ISO dates. Days past the 12th settle the order of the parts."""
    fit(dated("train.csv"), "--scale")
    clean, respelt = predict("train.csv"), predict(dated("test.csv", spelling))
    assert respelt["accuracy"] == clean["accuracy"] >= 0.9
    assert respelt["scores"] == pytest.approx(clean["scores"])


def test_python_and_the_shell_read_a_date_alike():
    """Expects a loaded model scores a frame with parsed dates as `svmopt predict` does the file."""
    fit(dated("train.csv"), "--scale")
    shell = predict("train.csv")
    frame = pd.read_csv("train.csv", parse_dates=["day"])[["day", "x"]]
    model = svmopt.load("model.json")
    assert np.mean(model.predict(frame) == shell["labels"]) == 1
    assert model.decision_function(frame) == pytest.approx(shell["scores"])


def test_genotypes_are_different_levels():
    """Expects 100%, since aa alone is affected; or a refusal that names the spellings."""
    genotypes = np.resize(["AA", "Aa", "aa"], 30)
    labels = np.where(genotypes == "aa", "affected", "healthy")
    data = csv("train.csv", genotype=genotypes, x=np.resize([0.5, 1.5], 30), label=labels)
    if fit(data, or_refusal=r"\bAa\b"):
        assert predict(data)["accuracy"] == 1


def test_a_label_keeps_its_leading_zeros():
    """Expects predict prints the codes 007 and 012, so that they join with their source."""
    fit(csv("train.csv", x=np.arange(10) + 0.5, label=np.repeat(["007", "012"], 5)))
    done = python("-m", "svmopt", "predict", "model.json", csv("test.csv", x=[0.5, 9.5]))
    assert done.stdout.split() == ["007", "012"]


def test_a_renamed_header_is_not_predicted_as_a_row():
    """Expects 3 labels, or the refusal for a missing column that a table of numbers gets."""
    colours, sizes = np.resize(["red", "blue"], 12), np.resize(["big", "small", "mid"], 12)
    fit(csv("train.csv", colour=colours, size=sizes, label=np.resize(["yes", "no"], 12)))
    test = text("test.csv", "color,size", "red,big", "blue,small", "red,mid")
    result = predict(test, or_refusal="colou?r|header")
    if result:
        assert result["labels"] == ["yes", "no", "yes"]


def test_an_identifier_in_last_place_is_skipped_as_in_first():
    """Expects 1 feature, as when the same column comes first."""
    k = np.arange(30)
    customers, labels = [f"C{j:03}x" for j in k], np.resize(["yes", "no"], 30)
    data = csv("train.csv", x=k + 0.5, label=labels, customer=customers)
    assert fit(data)["problem"]["features"] == 1


def test_predict_fills_a_gap_in_a_column_that_had_none():
    """Expects the score at the training median, 1, as if any other column had had a gap."""
    k = np.arange(21)
    fit(csv("train.csv", x=k + 0.5, z=k % 3, label=np.where(k < 10, "a", "b")))
    clean = predict(text("clean.csv", "x,z", "1,2", "18,1"))
    result = predict(text("test.csv", "x,z", "1,2", "18,"))
    assert result["scores"] == pytest.approx(clean["scores"])


def test_an_identifier_in_a_file_sorted_by_label_is_no_feature():
    """Expects a, a, a, as with --ignore patient_id; or a refusal that names the column."""
    rows = "1,-1,a", "2,-2,a", "3,-1,a", "4,1,b", "5,2,b", "6,1,b"
    train = text("train.csv", "patient_id,x,label", *rows)
    if command("fit", train, "-o", "model.json", "--scale", or_refusal="patient_id"):
        test = text("test.csv", "patient_id,x", "7,-1", "8,-2", "9,-1")
        assert command("predict", "model.json", test)["labels"] == ["a", "a", "a"]


def test_a_file_that_fits_either_first_index_is_not_read_one_column_off():
    """Expects the labels [1, -1] of two training rows, or a refusal that names --zero-based."""
    X, y = np.eye(3), [-1, 1, -1]
    solve(SVM(X, y, C=100)).save("model.json")
    dump_svmlight_file(X[1:], y[1:], "test.txt")
    result = command("predict", "model.json", "test.txt", or_refusal="zero-based")
    if result:
        assert result["labels"] == [1, -1]


def test_another_delimiter_does_not_drop_the_stored_decimal_mark():
    """Expects after fit --decimal , the cell 9.000 is 9000, and so "high"; or a refusal."""
    rows = "1,5;1;low", "2,5;1;low", "8000,5;2;high", "9000,5;1;high"
    options = "--decimal", ",", "--delimiter", ";", "--scale"
    command("fit", text("train.csv", "x;z;label", *rows), "-o", "model.json", *options)
    test = text("test.csv", "x\tz", "9.000\t1")
    result = command("predict", "model.json", test, or_refusal="decimal|delimiter")
    if result:
        assert result["labels"] == ["high"]


def test_another_delimiter_does_not_drop_the_stored_encoding():
    """Expects a, b, as the levels were in training; or a refusal."""
    rows = ["да,1,a", "нет,1,b"] * 2
    options = "--encoding", "cp1251", "--delimiter", ",", "--label", "label"
    train = text("train.csv", "c,x,label", *rows, encoding="cp1251")
    command("fit", train, "-o", "model.json", *options)
    test = text("test.csv", "c;x", "да;1", "нет;1", encoding="cp1251")
    result = command("predict", "model.json", test, or_refusal="encoding|delimiter")
    if result:
        assert result["labels"] == ["a", "b"]


def sales(n, seed):
    """Return a table with dates, text, decimals and a gap."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(0, 700, n), "D"),
            "city": np.resize(["Köln", "New York", "Paris"], n),
            "amount": (3000 * random.random(n)).round(2),
            "rate": (1 + random.random(n)).round(3),
        }
    )
    frame.loc[2, "amount"] = np.nan
    return frame.assign(label=np.where((frame.day.dt.year == 2024) ^ (frame.rate > 1.8), "a", "b"))


def write(frame, name, style):
    """Save a frame as Excel, Parquet or CSV in one regional style."""
    if style == "excel":
        with open(name, "wb") as file:
            frame.to_excel(file, index=False)
    elif style == "parquet":
        frame.to_parquet(name)
    else:
        frame.to_csv(name, index=False, **STYLES[style])
    return name


STYLES = {
    "plain": {},
    "german": {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y", "encoding": "cp1252"},
    "american": {"sep": "\t", "date_format": "%m/%d/%Y", "encoding": "utf-16"},
    "named months": {"date_format": "%b %d, %Y", "na_rep": "None"},
    "compact": {"date_format": "%Y%m%d", "na_rep": "."},
    "excel": None,
    "parquet": None,
}


@pytest.mark.parametrize("trained", STYLES)
def test_every_pair_of_spellings_predicts_as_svc_does_on_the_numbers(trained):
    train, test = sales(40, 0), sales(20, 1)

    def numbers(frame):
        days = (frame.day - pd.Timestamp("1970-01-01")).dt.days
        filled = frame.assign(day=days).fillna({"amount": train.amount.median()})
        return pd.get_dummies(filled.drop(columns="label"))

    reference = make_pipeline(StandardScaler(), SVC(kernel="linear", tol=1e-9))
    expected = reference.fit(numbers(train), train.label).decision_function(numbers(test))
    fit(write(train, "train", trained), "--standardise", "--tol", 1e-9)
    for style in STYLES:
        assert predict(write(test, "test", style))["scores"] == pytest.approx(expected, abs=1e-4)
        assert command("check", "model.json", write(train, "again", style))["ok"]
    assert svmopt.load("model.json").decision_function(test) == pytest.approx(expected, abs=1e-4)


def test_python_reads_text_by_the_conventions_of_training():
    fit(write(sales(40, 0), "train", "german"), "--scale")
    model = svmopt.load("model.json")
    as_text = [["01.02.2024", "PARIS", "1.200", "1,5"]]
    as_values = [[pd.Timestamp("2024-02-01"), "Paris", 1200, 1.5]]
    assert model.decision_function(as_text) == model.decision_function(as_values)
    with pytest.raises(ValueError, match="'01/02/2024' in row 0 of 'day'"):
        model.predict([["01/02/2024", "Paris", 1, 1]])


def test_an_ambiguous_date_follows_training_or_is_a_question():
    fit(write(sales(40, 0), "train", "american"), "--scale")

    def scores(day, *options, **expected):
        data = text("test", "day,city,amount,rate", f"{day},Paris,1,1")
        result = command("predict", "model.json", data, *options, **expected)
        return result and result["scores"]

    assert scores("01/02/2024") == scores("2024-01-02") != scores("2024-02-01")
    assert scores("01.02.2024", or_refusal="--date-order dmy or --date-order mdy") is None
    assert scores("01.02.2024", "--date-order", "dmy") == scores("2024-02-01")


def test_a_number_in_a_workbook_does_not_take_the_decimal_mark_of_training():
    fit(text("train", "x;label", "1,5;low", "2,5;low", "900,5;high"), "--decimal", ",", "--scale")
    assert predict(write(pd.DataFrame({"x": [1.234]}), "test", "excel"))["labels"] == ["low"]


def test_levels_and_classes_keep_their_case_when_asked():
    genotypes = np.resize(["AA", "Aa", "aa"], 30)
    fit(csv("t.csv", gene=genotypes, x=[0.5, 1.5] * 15, label=genotypes), "--letter-case", "keep")
    assert predict("t.csv")["labels"] == genotypes.tolist()
    assert svmopt.load("model.json").feature_names[:3] == ("gene=AA", "gene=Aa", "gene=aa")
    assert "spellings" in json.loads(Path("model.json").read_text())["requires"]


def test_an_empty_row_is_answered_refused_or_skipped_as_the_command_needs():
    fit(text("train", "x,z,label", "1,1,a", ",,", "2,1,a", "8,2,b", "9,2,b"))
    assert command("check", "model.json", "train")["ok"]
    assert predict("train", or_refusal="line 3.*--ignore 3") is None
    assert len(command("predict", "model.json", "train", "--ignore", 3)["labels"]) == 5
    assert predict(text("test", "x,z", "1,1", ","), or_refusal="line 3.*padding") is None
    rows = pd.DataFrame({"x": [1, None, 9], "z": [1, None, 2]})
    assert predict(write(rows, "test", "excel"), or_refusal="line 3.*padding") is None
    for style in ("plain", "parquet"):
        assert predict(write(rows, "test", style))["labels"][::2] == ["a", "b"]


def test_a_blank_line_in_a_single_column_is_a_question():
    fit(text("train", "x,label", "1,a", "2,a", "8,b", "9,b"))
    assert predict(text("test", "x", "1", "", "9"), or_refusal="line 3") is None
    assert len(predict(text("test", "x", "1", '""', "9"))["labels"]) == 3


def test_a_full_stop_or_full_width_letters_make_no_new_level_or_class():
    rows = ["red,1,yes", "blue,1,no"] * 3
    fit(text("clean.csv", "colour,x,label", *rows))
    expected = predict("clean.csv")["scores"]
    data = text("typed.csv", "colour,x,label", *rows[:4], "ｒｅｄ,1,yes.", "blue.,1,ｎｏ")
    assert predict(data)["scores"] == expected
    assert fit(data)["classes"] == ["no", "yes"]
    assert predict("clean.csv")["scores"] == expected


def test_a_model_from_before_dates_and_identifiers_were_known_predicts_as_it_did():
    """Release e5f6e7e wrote the file, with levels for its dates, and printed these scores."""
    model = Path(__file__).parents[1] / "fixtures" / "model-v2-table.json"
    rows = "2021-01-01;5;RED;1.200", "2021-01-03;6;red.;", "2021-01-02;7;blue;2"
    result = command("predict", model, text("test.csv", "day;patient_id;colour;x", *rows))
    expected = [-1.0757870903845557, 0.4279447544044997, 1.4760019577607866]
    assert result["scores"] == pytest.approx(expected, rel=1e-12)
