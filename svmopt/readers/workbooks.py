"""Excel workbooks: choose one sheet, and return its cells as a grid."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple
from xml.etree.ElementTree import fromstring, iterparse

import numpy as np

from svmopt.data.cells import UNCOMPUTED, is_number, name_key, spell
from svmopt.display.words import listing, shown
from svmopt.readers import limits
from svmopt.readers.errors import DataFileError, reported
from svmopt.readers.grid import Grid
from svmopt.readers.source import ZIP

if TYPE_CHECKING:
    from xlrd.sheet import Cell

#: The rows of a sheet that are not empty, by their number from 1, without trailing empty cells.
_Rows = dict[int, list[str]]
_HAS_FORMULA_OR_MERGE = re.compile(rb"<(?:\w+:)?(?:f|mergeCell)[\s>/]")
_AWAITS_CALCULATION = re.compile(rb'fullCalcOnLoad="(?:1|true)"')


class _Range(NamedTuple):
    """A rectangle of cells. Its bounds are inclusive and count from 1."""

    left: int
    top: int
    right: int
    bottom: int


def read_workbook(data: bytes, sheet: str | None, notes: list[str]) -> Grid:
    """Return one sheet of an Excel workbook as a `Grid` of text cells.

    It is the sheet named `sheet`, or else the one visible sheet that holds a table.
    """
    with reported("spreadsheet", extra="excel"), warnings.catch_warnings(action="ignore"):
        read_sheets = _xlsx_sheets if data.startswith(ZIP) else _xls_sheets
        sheets = dict(read_sheets(data, sheet))
    filled = {name: rows for name, rows in sheets.items() if rows}
    if not filled:
        raise DataFileError("Every cell is empty. Export or copy the data again.")
    tables = [name for name, rows in filled.items() if _holds_a_table(rows)] or list(filled)
    if len(tables) > 1:
        raise DataFileError(f"The sheets {listing(tables)} all hold data. Choose one with --sheet.")
    others = [name for name in filled if name != tables[0]]
    if others:
        notes.append(f"Read the sheet {shown(tables[0])}, and not {listing(others)}.")

    rows = filled[tables[0]]
    width = max(map(len, rows.values()))
    cells = np.full((len(rows), width), "", object)
    numbers = sorted(rows)
    for k, number in enumerate(numbers):
        cells[k, : len(rows[number])] = rows[number]
    empty = np.setdiff1d(np.arange(1, numbers[-1]), numbers)
    return Grid(cells, np.array(numbers), np.full(len(rows), width), empty_lines=empty)


def _holds_a_table(rows: _Rows) -> bool:
    """Return whether a sheet has two rows of several cells and a number, unlike a cover page."""
    wide = [row for row in rows.values() if len(row) - row.count("") > 1]
    return len(wide) > 1 and any(is_number(cell) for row in wide for cell in row)


def _wanted(visibility: dict[str, bool], sheet: str | None) -> list[str]:
    """Return the names of the sheets to read: `sheet`, or if it is None all the visible ones.

    `visibility` maps each sheet's name to whether it is visible. Raises DataFileError if the
    workbook has no such `sheet`.
    """
    if sheet is None:
        return [name for name, is_visible in visibility.items() if is_visible]
    found = [name for name in visibility if name_key(name) == name_key(sheet)]
    if not found:
        raise DataFileError(
            f"There is no sheet {shown(sheet)}. Give --sheet one of {listing(visibility)}."
        )
    return found


def _xlsx_sheets(data: bytes, sheet: str | None) -> Iterator[tuple[str, _Rows]]:
    """Yield the name and rows of `sheet` in an .xlsx workbook, or of every visible sheet."""
    import openpyxl
    from openpyxl.utils.escape import unescape

    archive = zipfile.ZipFile(io.BytesIO(data))
    if "mimetype" in archive.namelist():
        raise DataFileError("This is an OpenDocument file. Save it as .xlsx or CSV.")
    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    awaits_calculation = bool(_AWAITS_CALCULATION.search(archive.read("xl/workbook.xml")))
    visibility = {page.title: page.sheet_state == "visible" for page in book.worksheets}
    parts = _sheet_parts(archive)
    for name in _wanted(visibility, sheet):
        page = book[name]
        page.reset_dimensions()  # or every row is padded to the width that the file declares
        rows = _collected(page.iter_rows(values_only=True))
        for row in rows.values():
            row[:] = [unescape(cell) if "_x" in cell else cell for cell in row]
        # openpyxl's streaming reader shows neither merged cells nor formulas beside their values.
        xml = archive.read(parts[name])
        if _HAS_FORMULA_OR_MERGE.search(xml):
            uncomputed, merged = _formulas_and_merges(xml, awaits_calculation)
            _fill(rows, [(cell, UNCOMPUTED) for cell in uncomputed])
            _unmerge(rows, merged)
        yield name, rows


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Return the name of the archive's member that holds each sheet."""
    from openpyxl.packaging.relationship import get_dependents

    relations = get_dependents(archive, "xl/_rels/workbook.xml.rels")
    targets = {relation.Id: relation.Target for relation in relations}
    return {
        sheet.attrib["name"]: targets[value]
        for sheet in fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }


def _formulas_and_merges(xml: bytes, awaits_calculation: bool) -> tuple[list[_Range], list[_Range]]:
    """Return the formulas of a sheet that have no computed value, and its merged ranges.

    A program that cannot compute formulas saves no value. Or it saves 0, and marks the workbook
    as one that `awaits_calculation`.
    """
    from openpyxl.utils import range_boundaries

    uncomputed = []
    merged = []
    for _, element in iterparse(io.BytesIO(xml)):
        tag = element.tag.rpartition("}")[2]
        if tag == "c" and element.find("{*}f") is not None:
            value = element.findtext("{*}v")
            is_absent = value is None or (not value and element.get("t") != "str")
            if is_absent or (awaits_calculation and value == "0"):
                uncomputed.append(_Range(*range_boundaries(element.attrib["r"])))
        elif tag == "mergeCell":
            merged.append(_Range(*range_boundaries(element.attrib["ref"])))
        elif tag == "row":
            element.clear()
    return uncomputed, merged


def _xls_sheets(data: bytes, sheet: str | None) -> Iterator[tuple[str, _Rows]]:
    """Yield the name and rows of `sheet` in an old .xls workbook, or of every visible sheet."""
    import xlrd

    def value_of(cell: "Cell") -> object:
        """Return an xlrd cell as a datetime, a boolean, an error's text or its plain value."""
        match cell.ctype:
            case xlrd.XL_CELL_DATE:
                return xlrd.xldate_as_datetime(cell.value, book.datemode)
            case xlrd.XL_CELL_BOOLEAN:
                return bool(cell.value)
            case xlrd.XL_CELL_ERROR:
                return xlrd.error_text_from_code[cell.value]
        return cell.value

    book = xlrd.open_workbook(
        file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )
    for name in _wanted({page.name: not page.visibility for page in book.sheets()}, sheet):
        page = book.sheet_by_name(name)
        rows = _collected(list(map(value_of, row)) for row in page.get_rows())
        merged = [
            _Range(left + 1, top + 1, right, bottom)
            for top, bottom, left, right in page.merged_cells
        ]
        _unmerge(rows, merged)
        yield name, rows


def _collected(values: Iterable[Sequence[object]]) -> _Rows:
    """Return a sheet's rows as text, and stop as soon as they pass a limit."""
    rows: _Rows = {}
    width = cells_seen = characters = 0
    for number, row in enumerate(values, 1):
        cells_seen += len(row)
        limits.enforce(cells_seen, limits.SHEET_CELLS, "cells in the sheet", number)
        limits.enforce(number, limits.LINES, "lines")
        cells = ["" if value is None else spell(value) for value in row]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            width = max(width, len(cells))
            characters += sum(map(len, cells))
            limits.enforce(number * width, limits.SHEET_CELLS, "cells in the sheet", number)
            limits.enforce(characters, limits.BYTES, "bytes after unpacking", number)
            rows[number] = cells
    return rows


def _unmerge(rows: _Rows, merged: list[_Range]) -> None:
    """Copy the value of each merged range into all of its cells, in place.

    Text that is merged across a single row is a heading, and is left in its first cell.
    """
    values = []
    for area in merged:
        row = rows.get(area.top, [])
        value = row[area.left - 1] if area.left <= len(row) else ""
        if value and (area.top < area.bottom or is_number(value)):
            values.append((area, value))
    _fill(rows, values)


def _fill(rows: _Rows, values: list[tuple[_Range, str]]) -> None:
    """Write each value into every cell of its range."""
    height = max([*rows, *(area.bottom for area, _ in values)], default=0)
    width = max([*map(len, rows.values()), *(area.right for area, _ in values)], default=0)
    written = sum((a.bottom - a.top + 1) * (a.right - a.left + 1) for a, _ in values)
    limits.enforce(max(height * width, written), limits.SHEET_CELLS, "cells in the sheet")
    for area, value in values:
        for number in range(area.top, area.bottom + 1):
            row = rows.setdefault(number, [])
            row.extend([""] * (area.right - len(row)))
            row[area.left - 1 : area.right] = [value] * (area.right - area.left + 1)
