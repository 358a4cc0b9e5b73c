"""What workbooks, Parquet files and archives hold beside plain cells."""

import bz2
import lzma
import re
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases.tables import (
    ROWS,
    content,
    or_refusal,
    saved,
    text,
    workbook,
)

from svmopt.readers import DataFileError, read

pytestmark = pytest.mark.usefixtures("empty_folder")


def test_a_hidden_sheet_is_not_read_in_the_place_of_the_visible_one():
    """Expects the only visible sheet, whose classes are a and b."""
    book = workbook([ROWS[0], *([k + 0.5, 1, "cd"[k % 2]] for k in range(10))])
    hidden, visible = book.active, book.create_sheet("data")
    for row in ROWS:
        visible.append(row)
    book.active, hidden.sheet_state = 1, "hidden"
    assert content(saved(book)) == content(saved(workbook(ROWS), "clean.xlsx"))


def test_a_merged_cell_gives_its_value_to_each_of_its_rows():
    """Expects 5 rows of north and 5 of south, as the sheet shows."""
    rows = [["site", "x", "label"]]
    rows += [[["north", "south"][k // 5], k + 0.5, "ab"[k % 2]] for k in range(10)]
    book = workbook(rows)
    book.active.merge_cells("A2:A6")
    book.active.merge_cells("A7:A11")
    assert content(saved(book)) == content(saved(workbook(rows), "clean.xlsx"))


def test_a_formula_without_a_saved_value_is_no_gap():
    """Expects the values 15, 17 and 19, or a refusal that names the formulas."""
    book = workbook(ROWS)
    for line in (9, 10, 11):
        book.active[f"B{line}"] = f"=A{line}*2"
    clean = content(saved(workbook(ROWS), "clean.xlsx"))
    with or_refusal("formula"):
        assert content(saved(book)) == clean


def test_a_total_row_is_no_sample():
    """Expects the 10 shops, or a refusal that names the total."""
    rows = [["shop", "area", "target"], *([f"s{k}x", k + 0.5, 10 * k] for k in range(10))]
    clean = content(saved(workbook(rows), "clean.xlsx"), task="regression")
    with or_refusal("total"):
        assert content(saved(workbook([*rows, ["Total", 50, 450]])), task="regression") == clean


@pytest.mark.parametrize("packer", [bz2, lzma], ids=["bz2", "xz"])
@pytest.mark.parametrize("place", [0, 30], ids=["start", "middle"])
def test_a_damaged_later_stream_is_refused(packer, place):
    """Expects a refusal, as for the same damage in the first stream."""
    rows = [f"{k}.5,{'ab'[k % 2]}\n" for k in range(40)]
    first = packer.compress("".join(["x,label\n", *rows[:20]]).encode())
    second = bytearray(packer.compress("".join(rows[20:]).encode()))
    Path("whole").write_bytes(first + second)
    assert len(read("whole").labels) == 40
    second[place] ^= 0xFF
    Path("part").write_bytes(first + second)
    with or_refusal("damaged|corrupt|cut short|stream|trailing"):
        assert len(read("part").labels) == 40


@pytest.mark.parametrize("row", ["{},{},{}", "{{0 {}, 1 {}, 2 {}}}"], ids=["dense", "sparse"])
def test_an_arff_file_is_read_or_named(row):
    """Expects its 2 features and the classes 0, 1 and 2, or a refusal that names ARFF."""
    head = ["@relation fruit", "@attribute mass numeric", "@attribute width numeric"]
    head += ["@attribute class {0,1,2}", "@data"]
    rows = [(k + 0.5, k % 4 + 1, k % 3) for k in range(21)]
    with or_refusal("ARFF|Weka"):
        X, labels = content(text("fruit.data", *head, *(row.format(*cells) for cells in rows)))
        assert list(map(str, labels)) == [str(cells[2]) for cells in rows]
        assert [list(cells[:2]) for cells in rows] == X


SIZES = [1.5, 2.5, 3.5, 5.5, 1.5, 2.0]


def test_a_parquet_category_of_numbers_is_a_category(tmp_path):
    """Expects a feature for each level, as the docs say of Parquet categories."""
    pytest.importorskip("pyarrow")
    region = pd.Categorical([10, 20, 10, 30, 20, 30])
    frame = pd.DataFrame({"region": region, "size": SIZES, "label": LABELS})
    frame.to_parquet(tmp_path / "table.parquet")
    X = read(tmp_path / "table.parquet").X
    assert isinstance(X, pd.DataFrame)
    assert X["region"].dtype == "category"


LABELS = ["x", "y", "x", "y", "x", "y"]


def write_parquet(path, **columns):
    """Write the columns, with Arrow's own types, and return the path."""
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    pq.write_table(pa.table(columns), path)
    return path


def test_a_parquet_column_of_vectors_is_not_taken_for_an_identifier(tmp_path):
    """Expects the vectors become features, or the file is refused."""
    vectors = [[k / 2, 1.0 - k] for k in range(6)]
    path = write_parquet(tmp_path / "table.parquet", embedding=vectors, size=SIZES, label=LABELS)
    with suppress(DataFileError):
        data = read(path)
        assert data.X.shape[1] == 3, data.notes


def test_parquet_text_without_its_annotation_is_text(tmp_path):
    """Expects the labels x and y from a BYTE_ARRAY column, as when the folder is read."""
    path = write_parquet(tmp_path / "table.parquet", size=SIZES, label=[s.encode() for s in LABELS])
    assert read(path).labels.tolist() == LABELS


def write_workbook(path, rows):
    """Write the rows to one sheet, and return the path."""
    book = pytest.importorskip("openpyxl").Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


def test_a_broken_reference_in_a_workbook_is_no_gap(tmp_path):
    """Expects an error, as for #REF! in a CSV file. The docs do not list it among the gaps."""
    rows = [["a", "b", "label"], [1, 2, "x"], [3, "#REF!", "y"], [5, 6, "x"], [7, 9, "y"]]
    with pytest.raises(DataFileError):
        read(write_workbook(tmp_path / "book.xlsx", rows))


def test_a_carriage_return_in_a_workbook_does_not_split_a_class(tmp_path):
    """Expects two classes, since labels that differ only in white space are one."""
    rows = [["a", "b", "label"], [1, 2, "x_x000D_\n"], [3, 4, "y"], [5, 6, "x"], [7, 9, "y"]]
    assert set(read(write_workbook(tmp_path / "book.xlsx", rows)).labels.tolist()) == {"x", "y"}


def assert_refused_as_arff(path):
    """Assert that reading the file raises an error that names ARFF."""
    with pytest.raises(DataFileError, match="an ARFF file"):
        read(path)


def arff(folder, width, lines):
    """Write an ARFF file with `width` numeric attributes and a class."""
    attributes = [f"@attribute x{j} numeric" for j in range(width)]
    header = ["@relation example", *attributes, "@attribute class {no,yes}", "@data"]
    path = folder / "data.arff"
    path.write_text("\n".join([*header, *lines, ""]))
    return path


@pytest.mark.parametrize(("width", "ending"), [(2, ["%"] * 3), (400, [])], ids=["comments", "wide"])
def test_a_valid_arff_file_is_read_or_refused_by_name(tmp_path, width, ending):
    """Expects its four rows, or an error that says that the file is ARFF."""
    X, labels = np.arange(4 * width).reshape(4, width) + 0.5, ["no", "yes", "no", "yes"]
    lines = [",".join([*map(str, row), label]) for row, label in zip(X, labels, strict=True)]
    assert_refused_as_arff(arff(tmp_path, width, lines + ending))


def test_a_sparse_arff_file_is_not_misread(tmp_path):
    """Expects three numeric features and the classes no and yes, or an error that says ARFF."""
    columns, values = [0, 1, 0, 2, 0, 1], [1.5, 2.5, 2.5, 1.5, 3.5, 0.5]
    X, labels = np.zeros((6, 3)), ["yes", "no"] * 3
    X[range(6), columns] = values
    lines = [f"{{{j} {v},3 {c}}}" for j, v, c in zip(columns, values, labels, strict=True)]
    assert_refused_as_arff(arff(tmp_path, 3, lines))


def test_a_formula_with_a_saved_value_is_read_unless_that_value_is_a_placeholder():
    def with_formula(value, is_computed):
        book = workbook(ROWS)
        book.active["B2"] = "=A2*2"
        book.calculation.fullCalcOnLoad = None if is_computed else True
        with zipfile.ZipFile(saved(book)) as old, zipfile.ZipFile("new.xlsx", "w") as new:
            for name in old.namelist():
                new.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>%d</v>" % value, old.read(name)))
        return "new.xlsx"

    assert read(with_formula(0, is_computed=True)).X[0, 1] == 0
    assert read(with_formula(1, is_computed=False)).X[0, 1] == 1
    with pytest.raises(DataFileError, match=r"line 2, column 2.*formula"):
        read(with_formula(0, is_computed=False))
    assert read("new.xlsx", ignore="z").feature_names == ("x",)


def test_an_old_workbook_shows_what_a_new_one_does():
    xlwt = pytest.importorskip("xlwt")
    book = xlwt.Workbook()
    hidden, sheet = book.add_sheet("old"), book.add_sheet("data")
    hidden.visibility = 1
    for i, row in enumerate(ROWS):
        for j, value in enumerate(row):
            hidden.write(i, j, 7)
            if j < 2 or i == 0:
                sheet.write(i, j, value)
    sheet.write_merge(1, 5, 2, 2, "a")
    sheet.write_merge(6, 10, 2, 2, "b")
    assert content(saved(book, "book.xls")) == content(saved(workbook(ROWS)))


def test_a_last_row_of_sums_is_refused_in_any_language():
    rows = [f"{'nw'[k % 2]},{k}.5,{k * k}" for k in range(6)]
    with pytest.raises(DataFileError, match=r"line 8.*total"):
        read(text("t.csv", "shop,x,y", *rows, "Gesamt,18,55"), task="regression")
    assert len(read(text("t.csv", "shop,x,y", *rows, "n,17,55"), task="regression").X) == 7


@pytest.mark.parametrize("packer", [bz2, lzma], ids=["bz2", "xz"])
def test_streams_longer_than_a_block_are_read_whole(packer, monkeypatch):
    monkeypatch.setattr("svmopt.readers.source._BLOCK", 7)
    rows = [f"{k}.5,{'ab'[k % 2]}\n".encode() for k in range(60)]
    parts = (packer.compress(b"".join(rows[k : k + 20])) for k in (0, 20, 40))
    Path("data").write_bytes(b"".join(parts) + bytes(8))
    assert read("data").X[:, 0].tolist() == [k + 0.5 for k in range(60)]


def test_a_number_that_names_a_column_is_spelt_as_in_text():
    path = saved(workbook([[400.125, 400.25, "label"], *ROWS[1:]]))
    assert read(path).feature_names == ("400.125", "400.25")


def test_bytes_that_are_no_text_can_be_left_out(tmp_path):
    path = write_parquet(tmp_path / "t.parquet", blob=[b"\xff"] * 6, size=SIZES, label=LABELS)
    assert read(path, ignore="blob").X[:, 0].tolist() == SIZES
