"""Any bytes give data or a clear error, and what is written is read back exactly."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import issparse

from svmopt.models.preprocessing import Encoding
from svmopt.readers import DataFileError, Layout, read, read_like

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)

PIECES = [*'012,,;\t  \n\n\r.:"#-e|?aé\xa0', "1,234", "1:1 ", "qid:1 ", "label", "nan", "x,y\n"]
soup = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)
cells = st.sampled_from(
    ["0", "1", "2", "1.5", "1,5", "", "a", "x", "class", "# x", "?", '"', "2:1"]
)
grids = st.builds(
    lambda rows, mark: "\n".join(map(mark.join, rows)),
    st.lists(st.lists(cells, min_size=1, max_size=4), max_size=5),
    st.sampled_from(",; \t"),
)
columns = st.sampled_from([1, 2, "3", "x"])
options = st.just({}) | st.fixed_dictionaries(
    {},
    optional={
        "label": columns,
        "weight": columns,
        "ignore": columns,
        "format": st.sampled_from(["csv", "libsvm"]),
        "delimiter": st.sampled_from(",; #"),
        "decimal": st.sampled_from(".,"),
        "header": st.booleans(),
    },
)
layouts = st.sampled_from(
    [
        None,
        None,
        Layout("libsvm", 2),
        Layout("csv", 2, label=2),
        Layout("csv", 2, categorical=(0,)),
        Layout("csv", 1, names=("a", "x", "w", "class"), label=3, weight=2, ignored=(0,)),
    ]
)


@st.composite
def damaged_archives(draw):
    """Draw a compressed table with damaged bytes."""
    text, buffer = b"x,y\n1,a\n2,b\n", io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("data"), text)
    packed = [gzip.compress(text, mtime=0), bz2.compress(text), lzma.compress(text, preset=0)]
    data = bytearray(draw(st.sampled_from([*packed, buffer.getvalue()])))
    data[draw(st.integers(0, len(data) - 1))] = draw(st.integers(0, 255))
    return bytes(data)


@settings(quick, max_examples=800)
@given(st.binary(max_size=60) | soup | grids | damaged_archives(), layouts, options)
def test_any_bytes_give_data_or_a_clear_error(save, content, layout, options):
    path, refused = save(content), None
    try:
        data = read_like(path, layout, [0, 1], **options) if layout else read(path, **options)
    except DataFileError as error:
        refused = str(error)
    if refused:
        assert refused.startswith(str(path))
        return
    n, d = data.X.shape
    assert n == len(data.lines) > 0
    assert d >= data.layout.n_features > 0
    X = data.X
    if hasattr(X, "columns"):
        X = Encoding.learn(X, np.ones(len(X))).apply(X)
    assert np.isfinite(X.data if issparse(X) else X).all()
    assert layout if data.labels is None else len(data.labels) == n
    assert Layout.from_json(data.layout.to_json()) == data.layout


@st.composite
def labelled_rows(draw, classes):
    """Draw rows of numbers, and a label for each from `classes`."""
    d = draw(st.integers(2, 4))
    numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-3, 2000)
    rows = draw(st.lists(st.lists(numbers, min_size=d, max_size=d), min_size=1, max_size=5))
    # The halves leave one reading of 1,234. Each class occurs twice, as a header's name does not.
    rows += [[0.5] * d, [1.5] * d, [2.5] * d]
    names = draw(st.sampled_from(classes))
    return rows, [names[k % 2] for k in range(len(rows))]


def spelt(number, decimal):
    """Return a number as text, with the given decimal mark."""
    return repr(number).replace(".", decimal)


CLASSES = [(-1, 1), (0.5, 7.0), ("yes", "no"), ("café noir", 'a "b"; c, d')]
dialects = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t| "),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "lineterminator": st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    }
)


def table_text(rows, dialect):
    """Return rows as CSV text in the given dialect."""
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@quick
@given(
    labelled_rows(CLASSES),
    dialects,
    st.sampled_from(".,"),
    st.booleans(),
    st.sampled_from(["", "Results\n\n", "# Made in 2024\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_a_table_is_read_back(save, data, dialect, decimal, named, title, encoding):
    X, labels = data
    names = tuple(f"size {j}" for j in range(len(X[0]))) if named else None
    rows = [
        [cell if isinstance(cell, str) else spelt(cell, decimal) for cell in (*row, label)]
        for row, label in zip(X, labels, strict=True)
    ]
    text = title + table_text([[*names, "kind"], *rows] if named else rows, dialect)
    found = read(save(text.encode(encoding)))
    assert (found.X.tolist(), found.labels.tolist(), found.feature_names) == (X, labels, names)


@quick
@given(labelled_rows(CLASSES), dialects, st.randoms(use_true_random=False))
def test_shuffled_columns_are_matched(save, data, dialect, random):
    X, labels = data
    d = len(X[0])
    layout = Layout("csv", d, names=(*"abcd"[:d], "kind"), label=d)
    rows = [layout.names, *([*row, label] for row, label in zip(X, labels, strict=True))]
    order = random.sample(range(d + 1), d + 1)
    path = save(table_text([[row[j] for j in order] for row in rows], dialect))
    found = read_like(path, layout, labels[:2])
    assert (found.X.tolist(), found.labels.tolist()) == (X, labels)


@quick
@given(
    labelled_rows(CLASSES[:2]),
    st.sampled_from([0, 1]),
    # A no-break space forces the exact path, which must agree with the fast one.
    st.sampled_from([" ", "\t ", "\xa0"]),
    st.randoms(use_true_random=False),
)
def test_libsvm_text_is_read_back(save, data, base, space, random):
    X, labels = data
    lines = []
    for row, label in zip(X, labels, strict=True):
        pairs = [f"{j}:{value!r}" for j, value in enumerate(row, base) if value]
        lines.append(space.join([str(label), *random.sample(pairs, len(pairs))]))
    found = read(save("\n".join(lines)))
    assert (found.X.toarray().tolist(), found.labels.tolist()) == (X, labels)


@quick
@given(
    labelled_rows(CLASSES),
    dialects,
    st.booleans(),
    st.sampled_from(["oops", "1.2.3", "5 kg", "-"]),
    st.randoms(use_true_random=False),
)
def test_one_bad_cell_is_found_wherever_it_is(refusal, data, dialect, named, bad, random):
    X, labels = data
    rows = [[*row, label] for row, label in zip(X, labels, strict=True)]
    i, j = random.randrange(len(X)), random.randrange(len(X[0]))
    rows[i][j] = bad
    header = [[*"abcd"[: len(X[0])], "kind"]] * named
    dialect |= {"lineterminator": "\n"}
    error = refusal(table_text(header + rows, dialect))
    assert error.line == named + i + 1
    assert error.column == j + 1
