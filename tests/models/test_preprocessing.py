"""The encoding against scikit-learn's, on any subset of rows, and in the model file."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from svmopt import SVM, solve
from svmopt.models.preprocessing import Encoding, standardising
from svmopt.storage.values import Member

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": np.where(rng.random(30) < 0.2, np.nan, rng.normal(size=30)),
        "colour": rng.choice(["blue", "green", "red", None], 30),
    }
)
ENCODING = Encoding.learn(TABLE, np.ones(30))


@quick
@given(st.sets(st.integers(0, 29), min_size=12).map(sorted))
def test_a_fold_is_prepared_as_scikit_learn_would(rows):
    columns = make_column_transformer(
        (SimpleImputer(strategy="median"), ["x"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["colour"]),
    )
    expected = make_pipeline(columns, StandardScaler()).fit(TABLE.iloc[rows]).transform(TABLE)
    weights = np.bincount(np.arange(len(TABLE))[rows], minlength=len(TABLE)).astype(float)
    encoded = Encoding.learn(TABLE, weights).apply(TABLE)
    ours = standardising(encoded, weights).apply(encoded)
    assert ours == pytest.approx(expected)


@quick
@given(st.lists(st.integers(0, 3), min_size=30, max_size=30).filter(any))
def test_a_weight_counts_as_copies(copies):
    repeated = TABLE.loc[TABLE.index.repeat(copies)]
    assert Encoding.learn(TABLE, np.array(copies, float)) == Encoding.learn(
        repeated, np.ones(sum(copies))
    )


@pytest.mark.parametrize(
    "rows",
    [
        [[2, "red"], [None, None]],
        np.array([["2.0", " RED"], ["?", "NA"]]),
        pd.DataFrame({"id": [7, 8], "colour": pd.Categorical(["Red", None]), "x": [2, pd.NA]}),
    ],
)
def test_raw_rows_may_come_in_any_form(rows):
    assert ENCODING.apply(rows).tolist() == [[2, 0, 0, 1, 0], [TABLE.x.median(), 0, 0, 0, 1]]


@pytest.mark.parametrize(
    ("rows", "says"),
    [
        ([[1, "red"], ["2 kg", "red"]], "'2 kg' in row 1 of 'x'"),
        (pd.DataFrame({"x": [np.inf], "colour": ["red"]}), "infinity"),
        (np.ones((2, 5)), "2 raw values"),
        ([1, "red"], "2 raw values"),
        (TABLE[["x"]], "lacks the training columns 'colour'"),
    ],
)
def test_other_rows_are_refused(rows, says):
    with pytest.raises(ValueError, match=says):
        ENCODING.apply(rows)


def test_many_levels_stay_sparse():
    table = pd.DataFrame({"code": [f"c{k:03}" for k in range(300)]})
    X = Encoding.learn(table, np.ones(len(table))).apply(table)
    assert (sparse.eye_array(300) != X).nnz == 0


@pytest.mark.parametrize(
    "change",
    [
        {"names": ["x"]},
        {"columns": [{"fill": 0}, {"levels": ["a"]}]},
        {"columns": [{"fill": "0"}, {"levels": [*"abcd"]}]},
        {"columns": [{"fill": 0}, {"levels": [*"abca"]}]},
    ],
)
def test_it_survives_json_and_damage_is_named(change):
    data = json.loads(json.dumps(ENCODING.to_json()))
    assert Encoding.from_json(Member(data, "encoding"), 5) == ENCODING
    with pytest.raises(ValueError, match=r"encoding\.\S+ must be"):
        Encoding.from_json(Member(data | change, "encoding"), 5)


@pytest.mark.parametrize("levels", [[10, 20], [0.5, 1.5], ["a", "b"], [False, True]])
def test_an_svm_names_a_categorical_column_and_the_way_out(levels):
    X, y = pd.DataFrame({"x": [0.0, 1.0], "zone": pd.Categorical(levels)}), [0, 1]
    expect, kind = (pytest.raises, ValueError) if "a" in levels else (pytest.warns, UserWarning)
    with expect(kind, match=r"column 1 \('zone'\).*get_dummies"):
        SVM(X, y)
    assert solve(SVM(pd.get_dummies(X), y)).predict(pd.get_dummies(X)).tolist() == y
