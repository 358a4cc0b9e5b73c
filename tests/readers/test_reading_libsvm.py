"""LIBSVM text, against scikit-learn's reader and against rows written out by hand."""

import numpy as np
import pytest
from scipy.sparse import random_array
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from svmopt.readers import read

CLEAN = "1 1:1 3:2.5\n-1\n-1 1:-1 3:-2\n"
SAME = {
    "clean": CLEAN,
    "unsorted": CLEAN.replace("1:-1 3:-2", "3:-2 1:-1"),
    "comments": "# a, b\n" + CLEAN.replace("\n", " # 9:9\n"),
    "spaces": CLEAN.replace(" ", " \t ").replace("\n", " \r\n\r\n "),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "spellings": "+1 1:1e0 +3:2.5\n-1.0 2:0\n−1 01:-1. 3:-2",
    "title": "My data\n" + CLEAN,
    "qid": CLEAN.replace("1 1:", "1 qid:7 1:"),
    "decimal commas": CLEAN.replace(".", ","),
    "zero-based": CLEAN.replace("1:", "0:").replace("3:", "2:"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_same_as_the_clean_file(save, text):
    data = read(save(text))
    assert data.X.toarray().tolist() == [[1, 0, 2.5], [0, 0, 0], [-1, 0, -2]]
    assert data.labels.tolist() == [1, -1, -1]
    assert data.X.has_canonical_format
    assert data.X.nnz == 4


@pytest.mark.parametrize("case", ["title", "qid", "decimal commas", "zero-based", "spellings"])
def test_departures_are_noted(save, case):
    assert len(read(save(SAME[case])).notes) == 1
    assert read(save(CLEAN)).notes == ()


def test_agrees_with_scikit_learn_over_several_blocks(tmp_path):
    rng, path = np.random.default_rng(0), str(tmp_path / "data")
    X = random_array((3000, 50), density=0.3, format="csr", random_state=rng)
    dump_svmlight_file(X, rng.integers(5, size=3000), path, zero_based=False)
    expected, labels = load_svmlight_file(path)
    data = read(path)
    np.testing.assert_array_equal(data.X.toarray(), expected.toarray())
    np.testing.assert_array_equal(data.labels, labels)


@pytest.mark.parametrize(
    ("row", "column", "says"),
    [
        ("1 2:1 5:1 2:3", 4, "index 2 is repeated"),
        ("1 qid:1 2:0 2:0", 4, "index 2 is repeated"),
        ("1 5000000000:1", 2, "'5000000000' is above the limit"),
        (f"1 {'9' * 5000}:1", 2, "above the limit"),
        *[(f"1 1:1 {pair}", 3, "not a pair") for pair in ("-2:1", "2.5:1", "x:1", "7", ":1")],
        *[(f"1 1:1 2:{text}", 3, "finite") for text in ("", "nan", "1e999", "1-2", "3:4", "1_0")],
        ("2:1", 1, "no label"),
        ("cat 2:1", 1, "not a number"),
        ("nan 2:1", 1, "not a number"),
        ("1,2 2:1", 1, "multilabel"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_located(refusal, row, column, says):
    error = refusal(f"1 1:1 2:1\n\n{row}\n-1 2:1\n")
    assert (error.line, error.column) == (3, column)
    assert says in error.problem


@pytest.mark.parametrize(
    "options", [{"label": 1}, {"weight": 2}, {"ignore": 2}, {"delimiter": " "}, {"header": False}]
)
def test_table_options_are_refused(refusal, options):
    assert "is for tables" in refusal(CLEAN, **options).problem


def test_many_empty_rows_do_not_hide_the_format(save):
    assert read(save("-1\n" * 500 + "1 4:1\n")).X.shape == (501, 4)


def test_times_of_day_do_not_make_a_table_libsvm(save):
    assert read(save("mon 10:30 1 a\ntue 11:00 2 b\n"), ignore=[1, 2]).X.tolist() == [[1], [2]]
