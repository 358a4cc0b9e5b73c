"""Tables as they are: text, gaps, identifiers, R's files, Excel and Parquet, and other tasks."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from svmopt.readers import Layout, limits, read, read_like

FRAME = pd.DataFrame(
    {
        "mass": [1.5, None, 1 / 3, 4e-7, 1234.5, 2.0],
        "city": ["Köln", "New York", None, "Köln", "New York", "Köln"],
        "ripe": [True, False, True, True, False, False],
        "kind": ["pear", "plum"] * 3,
    }
)


def written(writer, frame, **options):
    """Return the bytes that a frame's method `writer`, such as "to_csv", writes."""
    buffer = io.BytesIO()
    getattr(frame, writer)(buffer, **{"index": False} | options)
    return buffer.getvalue()


FORMATS = {
    "csv": lambda frame: written("to_csv", frame),
    "semicolons": lambda frame: written("to_csv", frame, sep=";", decimal=",", encoding="cp1252"),
    "question marks": lambda frame: written("to_csv", frame, sep="\t", na_rep="?"),
    "write.table": lambda frame: written(
        "to_csv", frame, sep=" ", na_rep="NA", quoting=2, index=True, index_label=False
    ),
    "excel": lambda frame: written("to_excel", frame),
    "excel with margins": lambda frame: written("to_excel", frame, startrow=2, startcol=1),
    "parquet": lambda frame: written("to_parquet", frame),
}


def cells(X):
    """Return a table as nested lists, with None for a missing value."""
    X = pd.DataFrame(X).astype(object)
    return X.where(X.notna(), None).to_numpy().tolist()


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
def test_every_format_gives_the_same_table(save, write):
    path = save(write(FRAME))
    data = read(path)
    assert cells(data.X) == cells(FRAME.iloc[:, :3].astype({"ripe": str}))
    assert list(map(str, data.X.dtypes)) == ["float64", "category", "category"]
    assert (data.feature_names, data.labels.tolist()) == (tuple(FRAME)[:3], FRAME.kind.tolist())
    assert Layout.from_json(data.layout.to_json()) == data.layout
    assert read_like(path, read(save(FORMATS["csv"](FRAME))).layout, data.labels[:2]).X.equals(
        data.X
    )


numbers = st.none() | st.integers(-999, 999).map(lambda k: k / 4)
words = st.sampled_from(
    [None, "red", "dark blue", "a,b", "x;y", 'say "hi"', "Room 1", "two\nlines"]
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(numbers, words), max_size=6), st.sampled_from(list(FORMATS)))
def test_text_and_gaps_are_read_back(save, rows, format):
    rows = [*rows, (0.5, "red"), (1.5, "red"), (2.5, "green")]
    frame = pd.DataFrame(rows, columns=["x", "colour"]).assign(y=np.arange(len(rows)) % 2)
    data = read(save(FORMATS[format](frame)))
    assert cells(data.X) == [[x, word and word.replace("\n", " ")] for x, word in rows]
    assert data.labels.tolist() == frame.y.tolist()


@pytest.mark.parametrize(
    "text",
    [
        '"x" "y" "kind"\n"1" 1.5 2 "a"\n"2" 3 4 "b"\n"5" 5 6 "a"\n',
        '"x","y","kind"\n"Mazda RX4",1.5,2,"a"\n"Fiat 128",3,4,"b"\n"Valiant",5,6,"a"\n',
        "x y kind\n1 1.5 2 a\n2 3 4 b\n3 5 6 a\n",
        "x\ty\tkind\nann\t1.5\t2\ta\nbob\t3\t4\tb\ncy\t5\t6\ta\n",
    ],
)
def test_r_leaves_its_row_names_out_of_the_header(save, text):
    data = read(save(text))
    assert (data.X.tolist(), data.feature_names) == ([[1.5, 2], [3, 4], [5, 6]], ("x", "y"))
    assert "Skipped column 1 as row names." in data.notes
    assert read_like(save(text), data.layout, ["a", "b"]).X.tolist() == data.X.tolist()


@pytest.mark.parametrize("top", ["", "cap,odour,kind\n", "Mushrooms\n\ncap,odour,kind\n"])
@pytest.mark.parametrize("mark", ",;\t ")
def test_a_table_of_words_alone(save, top, mark):
    rows = [["flat", "foul", "bad"], ["bell", "anise", "good"], ["flat", "anise", "good"]] * 2
    data = read(save((top + "\n".join(map(",".join, rows))).replace(",", mark)))
    assert cells(data.X) == [row[:2] for row in rows]
    assert data.feature_names == (("cap", "odour") if top else None)
    assert cells(read_like(save("knob,musty"), data.layout, ["bad"]).X) == [["knob", "musty"]]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("n/a,2,a\n3,4,b\n5,6,a", [None, 2]),
        (",,1\n3,4,0\n5,6,1", [None] * 2),
        ("x,y,z\n,,a\n3,4,b", [None] * 2),
    ],
)
def test_a_first_row_with_gaps_is_no_title(save, text, first):
    assert cells(read(save(text)).X)[0] == first


def test_a_file_that_is_cut_short_is_not_filled_in(refusal):
    error = refusal("label,x,y\na,1,2\nb,3,\na,5,6\nb,7")
    assert (error.line, error.column) == (5, 3)


def test_a_gap_is_refused_if_training_had_none(save, refusal):
    layout = read(save("x,y,kind\n1,2,a\n3,4,b")).layout
    error = refusal("x,y\n1,2\n3,?", lambda path: read_like(path, layout, ["a", "b"]))
    assert (error.line, error.column) == (3, 2)


def column(entries):
    """Return the text of a labelled table whose column "v" holds the entries."""
    rows = (f"{k % 3},{entry},{'ab'[k % 2]}" for k, entry in enumerate(entries))
    return "\n".join(["x,v,kind", *rows])


@pytest.mark.parametrize(
    ("entries", "line"),
    [
        ([*range(500), "oops"], 502),
        ([0.5, "12 kg", *range(500)], 3),
        (["unknown"] * 400 + [*range(100)], 2),
        ([f"{k}%" for k in range(500)], 2),
        ([f"${k % 9}.50" for k in range(500)], 2),
    ],
    ids=range(5),
)
def test_numbers_with_a_word_or_a_unit_are_no_categories_unless_asked(save, refusal, entries, line):
    error = refusal(column(entries))
    assert (error.line, error.column) == (line, 2)
    assert "--categorical 2" in error.problem
    assert read(save(column(entries)), categorical=2).X.v.nunique() == len(set(entries))


def test_ordinals_and_spellings_are_levels(save):
    data = read(save(column(["5th", "6th", "7th", "5TH", " 6th"])), letter_case="merge")
    assert data.X.v.tolist() == ["5th", "6th", "7th", "5th", "6th"]
    assert "'5th' = '5TH'" in " ".join(data.notes)


def test_text_that_identifies_the_rows_is_never_a_silent_feature(save):
    names = [f"patient {k}" for k in range(40)]
    unique, repeated = read(save(column(names))), read(save(column(names + names[:3])))
    assert unique.feature_names == ("x",)
    assert "Skipped column 2 ('v') as an identifier" in " ".join(unique.notes)
    assert "like an identifier: column 2 ('v')" in " ".join(repeated.notes)


@pytest.mark.parametrize(("trained", "tested"), [("", "."), (".", "")])
def test_a_full_stop_after_a_label_is_matched_with_a_note(save, trained, tested):
    classes = [f"<=50K{trained}", f">50K{trained}"]
    data = read_like(save(f"1, >50K{tested}\n2, <=50K{tested}"), Layout("csv", 1, label=1), classes)
    assert data.labels.tolist() == classes[::-1]
    assert "2 label spellings" in " ".join(data.notes)


def test_a_regression_has_numbers_for_labels(save, refusal):
    text = "sex;x;rings\nM;1;1.234,5\nF;2;0\nM;3;7\nF;4;7"
    data = read(save(text), task="regression")
    assert (data.feature_names, data.labels.tolist()) == (("sex", "x"), [1234.5, 0, 7, 7])
    assert read_like(save(text), data.layout, None).labels.tolist() == data.labels.tolist()
    assert read(save("0 1:1\n0 1:2"), task="regression").labels.tolist() == [0, 0]
    for cell in ("many", "?"):
        assert refusal(text.replace(";0", f";{cell}"), task="regression").line == 3


@pytest.mark.parametrize(
    "text", ["1,2\n3,4", "x,label,y\n1,a,2\n3,a,4", "1:1 2:2\n1:3 2:4", "1 1:1 2:2\n1 1:3 2:4"]
)
def test_one_class_has_no_labels(save, refusal, text):
    data = read(save(text), task="one-class")
    assert (data.labels, data.X.shape, data.X.sum()) == (None, (2, 2), 10)
    assert read_like(save(text), data.layout, [-1, 1]).X.sum() == 10
    assert "--ignore" in refusal(text, task="one-class", label=1).problem


def test_the_one_sheet_with_a_table_is_read_and_two_are_a_question(save, refusal):
    def book(**sheets):
        buffer = io.BytesIO()
        with pd.ExcelWriter(buffer) as writer:
            for name, frame in sheets.items():
                frame.to_excel(writer, sheet_name=name, index=False)
        return buffer.getvalue()

    cover = pd.DataFrame({"About": ["words"] * 50})
    data = read(save(book(Blank=pd.DataFrame(), Cover=cover, Fruit=FRAME)))
    assert (len(data.X), data.notes[0]) == (6, "Read the sheet 'Fruit', and not 'Cover'.")
    both = book(Old=FRAME[:4], Fruit=FRAME)
    assert "'Old', 'Fruit' all hold data. Choose one with --sheet" in refusal(both).problem
    assert len(read(save(both), sheet="old").X) == 4
    assert "one of 'Old', 'Fruit'" in refusal(both, sheet="New").problem
    assert "Drop --sheet" in refusal("1,a\n2,b", sheet="Old").problem


@pytest.mark.parametrize("format", ["excel", "parquet"])
def test_dates_are_those_that_a_text_file_gives(save, format):
    frame = FRAME.assign(city=pd.to_datetime(["2024-01-05", "2024-02-06"] * 3))
    assert read(save(FORMATS[format](frame))).X.equals(read(save(FORMATS["csv"](frame))).X)


def test_parquet_keeps_its_categories_and_its_precision(save):
    frame = pd.DataFrame({"zip": pd.Categorical(["10", "20"]), "x": [0.1 + 0.2, 1.234]})
    data = read(
        save(FORMATS["parquet"](frame.assign(y=pd.array([2**53 - 1, 0], "Int64")))), label="y"
    )
    assert cells(data.X) == [["10", 0.1 + 0.2], ["20", 1.234]]
    assert data.labels.tolist() == [2**53 - 1, 0]


@pytest.mark.parametrize(
    ("format", "library"), [("excel", "openpyxl"), ("parquet", "pyarrow.parquet")]
)
def test_a_binary_table_is_refused_with_its_cause(refusal, monkeypatch, format, library):
    content = FORMATS[format](FRAME)
    assert "cut short" in refusal(content[:-30]).problem
    assert "Drop --delimiter" in refusal(content, delimiter=",").problem
    monkeypatch.setattr(limits, "SHEET_CELLS" if format == "excel" else "CELLS", 10)
    assert "limit" in refusal(content).problem
    monkeypatch.setitem(sys.modules, library, None)
    assert f"svmopt[{format}]" in refusal(content).problem
