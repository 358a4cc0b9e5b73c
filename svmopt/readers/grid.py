"""The grid of text cells that every table format is loaded into, and the CSV parser."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from svmopt.data.arrays import Indices, Mask
from svmopt.data.cells import NESTED, is_number, spell
from svmopt.display.words import shown
from svmopt.readers import limits
from svmopt.readers.errors import DataFileError

if TYPE_CHECKING:
    from pandas import DataFrame, Series

# Rarest first: a table of semicolons may be full of commas, but not the reverse.
# A space stands for any run of spaces and tabs.
_DELIMITERS = "\t;|, "
_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_OPEN_QUOTE = "The row opens a quote that is not closed. Close it or remove it."


@dataclass(frozen=True)
class Grid:
    """The rows of a file that are not empty, as text, padded with "" to one width."""

    cells: NDArray[np.object_]
    lines: Indices  # where each row starts, from 1
    widths: Indices  # before padding
    delimiter: str = ""  # none in Excel and Parquet
    source: list[str] | None = None  # the lines of a text file
    has_names: bool = False  # whether the format itself makes the first row a header
    categorical: frozenset[int] = frozenset()  # the columns that the format itself calls so
    #: The lines that have cells, all of them empty, such as ",,". A blank line has no cells.
    empty_lines: Indices = field(default_factory=lambda: np.zeros(0, np.intp))


def grid_of_text(lines: list[str], delimiter: str | None, notes: list[str]) -> Grid:
    """Split lines of delimited text into a `Grid`, a rectangular array of text cells.

    If `delimiter` is None, it is detected. Notes for the user are appended to `notes`.
    """
    declared = re.fullmatch(r'(?i)"?sep=([^\w"])"?[,;\s]*', lines[0])  # Excel's convention
    if declared:
        notes.append("Skipped line 1, which names the delimiter.")
        lines = ["", *lines[1:]]
        if delimiter is None:
            delimiter = declared[1]
    mark = (
        _detect_delimiter(lines) if delimiter is None else _WORDS.get(delimiter.lower(), delimiter)
    )
    if len(mark) != 1 or mark.isalnum() or mark in '"\r\n\0.+-':
        raise DataFileError(
            f"{shown(mark)} cannot separate cells. Give --delimiter one character that is no "
            "quote and no part of a number, or one of tab, space, comma and semicolon."
        )
    parts = [" ".join(line.split()) for line in lines] if mark == " " else lines
    marks = np.array([line.count(mark) for line in parts])
    most_cells = int(marks.max()) + 1
    limits.enforce(most_cells, limits.COLUMNS, "columns")
    limits.enforce(most_cells * len(lines), limits.CELLS, "cells")

    flat, widths, starts, is_filled = _split(parts, mark, marks)
    width = int(widths.max(initial=1))
    limits.enforce(len(widths) * width, limits.CELLS, "cells")
    if widths.min(initial=0) == width:
        cells = flat.reshape(-1, width)
    else:
        cells = np.full((len(widths), width), "", object)
        cells[np.arange(width) < widths[:, None]] = flat
    empty = [k + 1 for k in starts[~is_filled].tolist() if marks[k] or '"' in parts[k]]
    if not is_filled.all():
        cells = cells[is_filled]
        widths = widths[is_filled]
        starts = starts[is_filled]
    return Grid(cells, starts + 1, widths, mark, lines, empty_lines=np.array(empty, np.intp))


def _split(
    lines: list[str], mark: str, marks: Indices, may_retry: bool = True
) -> tuple[NDArray[np.object_], Indices, Indices, Mask]:
    """Split lines into cells at the delimiter `mark`, which occurs ``marks[k]`` times in line k.

    Returns all the cells in one flat array, and for each row its number of cells, its first line
    from 0, and whether any of its cells has text. A quote that is left open is an error, except for
    one in a title or a comment, which is read as plain text if `may_retry`.
    """
    # A last, empty line is a row of its own, unless a quote is still open.
    ended = (f"{line}\n" for line in [*lines, ""])
    reader = csv.reader(ended, delimiter=mark, skipinitialspace=True)
    widths: list[int] = []
    starts = [0]
    is_filled: list[bool] = []

    # Keeping a list for each row would make the garbage collector's time grow faster than n.
    def cells() -> Iterator[str]:
        """Yield every cell of the file, and record each row's width and first line."""
        try:
            for row in reader:
                widths.append(len(row))
                starts.append(reader.line_num)
                is_filled.append(any(map(str.strip, row)))
                yield from row
        except csv.Error:
            if len(lines[starts[-1]]) > csv.field_size_limit():
                raise DataFileError(
                    f"A cell is longer than the limit of {csv.field_size_limit():,} characters. "
                    "Shorten it.",
                    starts[-1] + 1,
                ) from None
            widths.append(1)

    flat = np.fromiter(cells(), object)
    if widths.pop():
        k = starts[len(widths)]
        is_title = lines[k].count('"') == 1 and not (marks[k] or any(marks[:k]))
        if may_retry and (is_title or lines[k].startswith("#")):
            unquoted = [*lines[:k], lines[k].replace('"', "'"), *lines[k + 1 :]]
            return _split(unquoted, mark, marks, may_retry=False)
        raise DataFileError(_OPEN_QUOTE, k + 1)
    n = len(widths)
    for k in np.flatnonzero(np.diff(starts) > 1).tolist():  # two stray quotes swallow whole rows
        if np.all(marks[starts[k] : starts[k + 1]] == widths[k] - 1):
            raise DataFileError(_OPEN_QUOTE, starts[k] + 1)
    return flat, np.array(widths), np.array(starts[:n]), np.array(is_filled[:n])


def grid_of_frame(frame: "DataFrame") -> Grid:
    """Return a pandas data frame as a `Grid` of text cells, with its column names as line 1."""
    n = len(frame) + 1
    width = frame.shape[1]
    cells = np.empty((n, width), object)
    for j, (name, column) in enumerate(frame.items()):
        cells[0, j] = str(name)
        cells[1:, j] = text_cells(column)
    return Grid(cells, np.arange(1, n + 1), np.full(n, width), has_names=True)


def text_cells(column: "Series") -> NDArray[np.object_]:
    """Return a pandas series as text cells. Equal entries share one string."""
    if column.dtype.type in (list, dict):
        return np.full(len(column), NESTED, object)
    codes, entries = column.factorize()
    return np.array([*map(spell, entries.tolist()), ""], object)[codes]  # a gap has the code -1


def _detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter that best splits the lines into numbers and words.

    Raises DataFileError if commas may be either delimiters or decimal marks. `csv.Sniffer` is not
    used, because it takes a decimal comma for a delimiter.
    """
    # The end of the sample is past any title, and the start of a line is enough to judge by.
    content = (line[:400] for line in lines if line.strip(" \t,;") and not line.startswith("#"))
    sample = [_mask_quoted_cells(line) for line in list(islice(content, 200))[-30:]]
    rows = {mark: [line.split(mark.strip(" ") or None) for line in sample] for mark in _DELIMITERS}
    votes = {mark: sum(map(_is_well_split, rows[mark])) for mark in _DELIMITERS}
    best = max(votes.values())
    if not best:
        return next((mark for mark in _DELIMITERS if sample and mark in sample[-1]), ",")
    delimiter = next(mark for mark in _DELIMITERS if 2 * votes[mark] > best)
    commas = [cell for cells in rows[" "] for cell in cells if "," in cell]
    if delimiter == "," and votes[" "] >= votes[","] and all(map(is_number, commas)):
        raise DataFileError(
            "The commas may be decimal marks or may separate cells. "
            "Pass --delimiter space or --delimiter comma.",
            next(k for k, line in enumerate(lines, 1) if "," in line),
        )
    if delimiter == " ":  # as in "yes,Room 1", where a space happens to split off a number
        joined = [[cell for cell in cells if not is_number(cell)] for cells in rows[" "]]
        return next((mark for mark in ";|," if all(mark in "".join(row) for row in joined)), " ")
    return delimiter


def _is_well_split(cells: list[str]) -> bool:
    """Return whether a split line has a numeric cell, and no cell of several numbers."""
    texts = [re.split(r"[\s;|]+", cell.strip()) for cell in cells if not is_number(cell)]
    ends = (pair for words in texts if len(words) > 1 for pair in (words[:2], words[-2:]))
    return len(cells) > max(1, len(texts)) and not any(all(map(is_number, pair)) for pair in ends)


def _mask_quoted_cells(line: str) -> str:
    """Return a line with each quoted cell replaced by 0 if it is a number, and otherwise by x."""
    masked = re.sub(r'"((?:[^"]|"")*)"', lambda cell: "0" if is_number(cell[1]) else "x", line)
    return masked.strip(" ")
