"""A test file is read as its training file was."""

import json
from functools import partial

import numpy as np
import pytest

from svmopt.readers import DataFileError, Layout, read, read_like

TABLE = Layout("csv", 2, names=("id", "x", "y", "w", "kind"), label=4, weight=3, ignored=(0,))
NAMELESS = Layout("csv", 2, label=0)
SPARSE = Layout("libsvm", 3)
PETS = ["Cat", "Dog"]


def test_the_layout_of_a_training_file(save):
    path = save(",id,x,y,w,kind,\n,A,1,2,1,Cat,\n,B,3,4,2,Dog,\n")
    data = read(path, weight="w", ignore="id")
    assert data.layout == TABLE
    assert read_like(path, TABLE, PETS).weights.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("layout", "text", "labels"),
    [
        (TABLE, "id,x,y,w,kind\nA,1.5,2,1,Dog", ["Dog"]),
        (TABLE, "KIND; Y ;X\n dog ;2;1,5".encode("utf-16"), ["Dog"]),
        (TABLE, "y,note,x\n2,fine,1.5", None),
        (TABLE, "x,y,kind\n1.5,2,", None),
        (TABLE, "x,y,kind\n1.5,2,?", None),
        (TABLE, "A,1.5,2,1,Dog", ["Dog"]),
        (TABLE, "1.5,2,Dog", ["Dog"]),
        (TABLE, "A,1.5,2", None),
        (TABLE, "1.5 2", None),
        (NAMELESS, "cat\t1.5\t2", ["Cat"]),
        (NAMELESS, "a,b\n1.5,2", None),
    ],
)
def test_columns_are_matched(save, layout, text, labels):
    data = read_like(save(text), layout, PETS)
    assert data.X.tolist() == [[1.5, 2]]
    assert (None if data.labels is None else data.labels.tolist()) == labels


def test_an_extra_column_is_noted_and_can_be_the_label(save):
    path = save("x,y,truth\n1,2,dog\n")
    assert "'truth'" in " ".join(read_like(path, TABLE, PETS).notes)
    assert read_like(path, TABLE, PETS, label="truth").labels.tolist() == ["Dog"]


def test_a_known_class_does_not_make_a_header(save):
    path = save("1,2,target\n3,4,decoy")
    assert len(read_like(path, Layout("csv", 2, label=2), ["decoy", "target"]).X) == 2


def test_names_that_are_numbers_or_differ_in_case(save):
    layout = Layout("csv", 4, names=("10", "20", "t", "T", "y"), label=4)
    assert read_like(save("T,20,t,10\n4,2,3,1"), layout, PETS).X.tolist() == [[1, 2, 3, 4]]


@pytest.mark.parametrize("classes", [[-1, 1], [-1.0, 1.0], ["-1", "1"]])
def test_numeric_labels_take_the_form_of_the_classes(save, classes):
    data = read_like(save("+1,0,0\n-1.0,0,0\n1e0,0,0"), NAMELESS, classes)
    np.testing.assert_array_equal(data.labels, np.array(classes)[[1, 0, 1]], strict=True)


@pytest.mark.parametrize(
    ("layout", "text", "line", "says"),
    [
        (TABLE, "x,kind\n1,Cat", 1, "features 'y'"),
        (TABLE, "x,y,x\n1,2,3", 1, "More columns are named 'x'"),
        (TABLE, "x,y,kind\n1,2,Cat\n1,2,Emu", 3, "'Emu'"),
        (TABLE, "x,y,kind\n1,2,Cat\n1,2,", 3, "--ignore 3"),
        (TABLE, "1,2,3", 1, "no names tell"),
        (NAMELESS, "1,2,3,4", 1, "4 columns"),
        (Layout("csv", 2, label=2), ",2,3", 1, "empty"),
        (NAMELESS, "1 1:2", None, "LIBSVM"),
        (SPARSE, "1,2,3", None, "a table"),
        (SPARSE, "1 1:1\n1 0:1", 2, "index 0"),
        (SPARSE, "1 1:1\n2:1", 2, "no label"),
    ],
)
def test_a_mismatch_is_refused(refusal, layout, text, line, says):
    error = refusal(text, partial(read_like, layout=layout, classes=PETS))
    assert error.line == line
    assert says in error.problem


def test_the_suggested_flags_settle_a_mismatch(save):
    assert read_like(save("1,2,3"), TABLE, PETS, ignore=1).X.tolist() == [[2, 3]]
    assert read_like(save("x,y,kind\n1,2,Emu"), TABLE, PETS, ignore="3").labels is None
    assert read_like(save("7 1:1"), SPARSE, [-1, 1], ignore="label").labels is None


@pytest.mark.parametrize(
    ("layout", "text", "X", "labels", "notes"),
    [
        (SPARSE, "+1 1:5", [[5, 0, 0]], [1], 0),
        (SPARSE, "-1 1:5 5:6", [[5, 0, 0, 0, 6]], [-1], 1),
        (SPARSE, "2:5\n1:6", [[0, 5, 0], [6, 0, 0]], None, 0),
        (SPARSE, "2:5\n\n1:6", [[0, 5, 0], [6, 0, 0]], None, 1),
        (SPARSE, "0 2:5", [[0, 5, 0]], None, 1),
        (SPARSE, "-1", [[0, 0, 0]], [-1], 0),
        (Layout("libsvm", 3, zero_based=True), "1 1:5", [[0, 5, 0]], [1], 0),
    ],
)
def test_libsvm_rows_are_aligned(save, layout, text, X, labels, notes):
    data = read_like(save(text), layout, [-1, 1])
    assert data.X.toarray().tolist() == X
    assert (None if data.labels is None else data.labels.tolist()) == labels
    assert len(data.notes) == notes


@pytest.mark.parametrize("layout", [TABLE, NAMELESS, SPARSE])
def test_a_layout_survives_json(layout):
    assert Layout.from_json(json.loads(json.dumps(layout.to_json()))) == layout


@pytest.mark.parametrize(
    "change",
    [
        {"format": "libsvm"},
        {"format": ["csv"]},
        {"n_features": 3},
        {"n_features": 2.0},
        {"n_features": 10**12},
        {"zero_based": True},
        {"names": "abcde"},
        {"names": [1, 2, 3, 4, 5]},
        {"label": None},
        {"label": 3},
        {"label": 5},
        {"weight": True},
        {"ignored": [[0]]},
        {"ignored": None},
        {"surprise": 1},
    ],
)
def test_a_damaged_layout_is_refused(change):
    with pytest.raises(DataFileError, match="layout is not valid"):
        Layout.from_json(TABLE.to_json() | change)
