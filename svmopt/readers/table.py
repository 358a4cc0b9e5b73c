"""Find the table in a grid: its header and its rows, apart from titles, units and totals."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmopt.data.arrays import Floats, Indices
from svmopt.data.cells import (
    clean,
    is_label_name,
    is_missing_number,
    is_number,
    name_key,
    readings,
    unpadded,
)
from svmopt.data.dates import is_compact_date, looks_like_date
from svmopt.display.words import counted, listing
from svmopt.readers.errors import DataFileError, quoted
from svmopt.readers.grid import Grid

_TYPE_SAMPLE = 15  # rows that decide whether a column holds numbers


class Row(NamedTuple):
    """A row that is not blank: the line on which it starts, its cells, and that line's text.

    `is_literal` says that its first cell is quoted or in a workbook, where a "#" is plain text.
    """

    line: int
    cells: list[str]
    text: str
    is_literal: bool = False

    @property
    def extent(self) -> int:
        """The number of cells up to the last that is not empty."""
        return max((j for j, cell in enumerate(self.cells, 1) if cell.strip()), default=0)

    @property
    def has_number(self) -> bool:
        """Whether any cell of the row is a number."""
        return any(map(is_number, self.cells))

    @property
    def starts_with_hash(self) -> bool:
        """Whether the row opens with a "#" that is no part of a word such as "#N/A"."""
        has_hash = bool(re.match(r"\s*#(\s|#|$)", self.cells[0]))
        return has_hash and not (self.is_literal and self.extent > 1)

    def is_comment(self, width: int) -> bool:
        """Return whether the row is a "#" comment, in a table that has `width` columns."""
        return self.starts_with_hash or (
            self.cells[0].lstrip()[:1] == "#" and len(self.cells) != width
        )


class Shape:
    """The width and the column types of most rows, against which a header or title stands out.

    `width` is the commonest number of cells, and `rows` are the sample rows that have it. `numeric`
    lists the columns of numbers. `text` counts the entries of each other column, with each training
    class counted once more.
    """

    def __init__(self, rows: list[Row], classes: Sequence[str]) -> None:
        """Find the width and the column types from the first `rows` of a file."""
        data = [row for row in rows if not row.starts_with_hash] or rows
        numbered = [row for row in data if row.has_number]
        if data[-1].has_number or 2 * len(numbered) >= len(data):
            data = numbered
        # The top is left out, since a title may hold a number. The header breaks a tie.
        widths = Counter(len(row.cells) for row in data[len(data) // 3 :])
        seen = Counter(len(row.cells) for row in rows)
        self.width = max(widths, key=lambda width: (widths[width], seen[width]))
        self.rows = [row for row in data if len(row.cells) == self.width]
        self.numeric: list[int] = []
        self.text: dict[int, Counter[str]] = {}
        sample = self.rows[:: -max(1, len(self.rows) // _TYPE_SAMPLE)]
        for j in range(self.width):
            votes = [
                is_number(row.cells[j]) for row in sample if not is_missing_number(row.cells[j])
            ]
            if 2 * sum(votes) < len(votes):
                entries = [*(row.cells[j] for row in self.rows), *classes]
                self.text[j] = Counter(name_key(cell) for cell in entries if cell.strip())
            elif votes:
                self.numeric.append(j)

    def numbers(self, row: Row) -> int:
        """Return how many of the numeric columns hold a number in this row."""
        return sum(map(is_number, self._numeric_cells(row)))

    def recurring(self, row: Row) -> int:
        """Return how many text cells of the row are also found in another row of data."""
        self_count = 1 if row in self.rows else 0
        cells = dict(enumerate(row.cells))
        return sum(seen[name_key(cells.get(j, ""))] > self_count for j, seen in self.text.items())

    def fits(self, row: Row) -> bool:
        """Return whether the row has as many cells as the table, ignoring empty ones at its end."""
        last = max([*self.numeric, *self.text], default=0)
        return last < len(row.cells) and row.extent <= self.width

    def could_be_data(self, row: Row) -> bool:
        """Return whether a row that opens with "#" has the cells of a row of data after that."""
        rest = [row.cells[j] for j in self.numeric if 0 < j < len(row.cells)]
        has_numbers = all(is_number(cell) or is_missing_number(cell) for cell in rest)
        return len(row.cells) == self.width and row.extent > 1 and has_numbers

    def is_complete(self, row: Row) -> bool:
        """Return whether the row looks like data, with a number in every numeric column.

        In a table of text alone, half of its cells must occur in other rows.
        """
        if row.starts_with_hash or not self.fits(row):
            return False
        if self.numeric:
            return self.numbers(row) == len(self.numeric)
        return 2 * self.recurring(row) >= len(self.text)

    def is_damaged_data(self, row: Row) -> bool:
        """Return whether the row looks like data, though some of its numbers may be missing."""
        wordless = all(is_missing_number(cell) or is_number(cell) for cell in row.cells)
        return self.fits(row) and self.numbers(row) > 0 and (wordless or self.recurring(row) > 0)

    def is_names(self, row: Row) -> bool:
        """Return whether the row looks like a header: names, where the data has other values."""
        # The corner above row names is often empty, and "na" is a name in chemistry.
        words = sum(bool(re.search(r"\w", cell)) for cell in row.cells) + (not row.cells[0])
        cells = self._numeric_cells(row)
        if not self.fits(row) or 2 * words <= len(self.numeric) + len(self.text):
            return False
        if not self.numeric:
            return not self.is_complete(row)
        if self.recurring(row):  # a column named "spam" may hold the class "spam"
            names = {
                cell for cell in cells if cell.strip()[:1].isalpha() and not is_missing_number(cell)
            }
            return len(names) == len(cells) > 1
        is_worded = not self.numbers(row) and not all(map(is_missing_number, cells))
        return is_worded or any(map(is_label_name, row.cells))

    def is_units(self, row: Row) -> bool:
        """Return whether the row looks like units of measurement, such as kg, below a header.

        Such a row has no number, and no word in a text column.
        """
        has_digit = any(re.match(r"[^\w(\[]*\d", cell) for cell in row.cells)
        has_word = any(re.match(r"\s*\w", row.cells[j]) for j in self.text if j < len(row.cells))
        return not (
            has_digit or has_word or self.recurring(row) or all(map(is_missing_number, row.cells))
        )

    def is_title(self, row: Row) -> bool:
        """Return whether the row is a comment, prose or ``key,value``, and not damaged data."""
        if row.is_comment(self.width):
            return True
        filled = [cell for cell in row.cells if cell.strip()]
        lead = filled[0]
        if self.recurring(row) or self.is_damaged_data(row) or is_missing_number(lead):
            return False
        if (self.fits(row) and 2 * len(filled) > self.width) or is_number(lead):
            return False
        if self.numbers(row):
            return 0 in self.numeric and self.numbers(row) == 1
        return bool(row.cells[0].strip()) or row.cells.index(lead) not in self.text

    def _numeric_cells(self, row: Row) -> list[str]:
        """Return the row's cells that lie in the numeric columns."""
        return [row.cells[j] for j in self.numeric if j < len(row.cells)]


# The header and the roles of the columns are found from at most this many rows and cells.
SAMPLE_ROWS = 300
_SAMPLE_CELLS = 200_000
_COUNTED_ROWS = 1024
_HEADER_FLAGS = "Pass --header if the line names the columns, or --no-header if it is data."


@dataclass(frozen=True)
class Table:
    """A file's rows as text cells, with its column names and types. Columns count from 0."""

    cells: NDArray[np.object_]
    lines: Indices
    names: list[str]  # "" throughout if there is no header
    top: int  # the line of the header, or else of the first row
    delimiter: str
    text_columns: frozenset[int]
    date_columns: frozenset[int]
    blank_columns: frozenset[int]  # with no name and no entry
    empty_lines: Indices  # below the header and any title, with cells that are all empty
    has_units: bool  # whether a row of units was skipped below the header
    counts: dict[int, Counter[str]]  # of each distinct cell, for the text columns

    @property
    def has_header(self) -> bool:
        """Whether a line of the file names the columns."""
        return self.top < self.lines[0]

    def describe(self, column: int) -> str:
        """Return a column's number and name for a message, as in ``column 3 ('age')``."""
        name = self.names[column]
        return f"column {column + 1}" + (f" ({quoted(name)})" if name else "")

    def option_value(self, column: int) -> str:
        """Return what selects a column after a flag such as ``--ignore``.

        That is its number from 1, or its quoted name if some column has that number as its name.
        """
        number = str(column + 1)
        return shlex.quote(self.names[column]) if number in self.names else number

    def column_advice(self, column: int) -> str:
        """Return the end of an error message, suggesting --ignore or --categorical for a column."""
        option_value = self.option_value(column)
        return (
            f"leave the column out with --ignore {option_value}, "
            f"or train with --categorical {option_value}."
        )

    def cell_error(self, column: int, cell: str, problem: str) -> DataFileError:
        """Return a DataFileError that quotes `cell`, at its first occurrence in `column`."""
        under = f" under {quoted(self.names[column])}" if self.names[column] else ""
        line = self.lines[self.cells[:, column].tolist().index(cell)]
        return DataFileError(f"{quoted(cell)}{under} {problem}", int(line), column + 1)

    def values(self, column: int, rows: int | None = SAMPLE_ROWS) -> set[str]:
        """Return the distinct lower-case entries in a column's first `rows` rows, or in all."""
        if rows is None and column in self.counts:
            return set(map(name_key, self.counts[column]))
        return set(map(name_key, set(self.cells[:rows, column])))

    def with_empty_rows(self) -> "Table":
        """Return the table with a row of missing values for each line, such as ",,", it skipped."""
        places = self.lines.searchsorted(self.empty_lines)
        return replace(
            self,
            cells=np.insert(self.cells, places, "", axis=0),
            lines=np.insert(self.lines, places, self.empty_lines),
        )


class Expected(NamedTuple):
    """What a training file says about a test file, to help find that file's header and rows.

    `names` are the features' names, perhaps none, and `classes` are the labels. With `every_row`,
    no line that may be a row of data is skipped, except for a row of units (kg, cm) if training
    `has_units` too.
    """

    names: Sequence[str]
    classes: Sequence[str]
    has_units: bool
    every_row: bool


def find_table(
    grid: Grid, header: bool | None, notes: list[str], expected: Expected | None = None
) -> Table:
    """Return the `Table` of data in a file's text cells, without its title, units and comments.

    `header` says whether a line names the columns, or is None if the content must tell. `expected`
    holds the training file's names and classes, and is None for a training file.
    """
    if not grid.cells.size:
        raise DataFileError("Every cell is empty. Export or copy the data again.")
    count = min(len(grid.cells), SAMPLE_ROWS, max(10, _SAMPLE_CELLS // grid.cells.shape[1]))
    rows = [_row(grid, k) for k in range(count)]
    shape = Shape(rows, expected.classes if expected else ())
    width = shape.width
    if header is not False:
        rows = _with_whole_header(rows, shape, grid)

    known = expected.names if expected else None
    at, start = (
        (0, 1) if grid.has_names else _locate_header_and_data(rows, shape, grid, header, known)
    )
    skipped = [row for k, row in enumerate(rows[:start]) if k != at]
    if skipped:
        seen = [f"line {row.line} ({quoted(row.text)})" for row in skipped]
        notes.append(f"Skipped above the data: {listing(seen, str)}.")
    names = [""] * width
    if at is not None:
        names = [*map(clean, rows[at].cells), *names][:width]
        if grid.source is None and not grid.has_names:
            names = list(map(unpadded, names))
        if not grid.has_names:
            notes.append(f"Read line {rows[at].line} as the header.")

    hashed = [k for k, cell in enumerate(grid.cells[start:, 0].tolist(), start) if "#" in cell]
    comments = [k for k in hashed if not grid.has_names and _row(grid, k).is_comment(width)]
    if comments:
        where = listing(grid.lines[comments].tolist())
        notes.append(f"Skipped {counted(len(comments), 'comment')}: line {where}.")
    below_header = rows[0 if at is None else at + 1 : start]
    for row in [*below_header, *(_row(grid, k) for k in comments)]:
        _require_no_data(row, shape, at is not None, expected)

    body = np.setdiff1d(np.arange(start, len(grid.cells)), comments, assume_unique=True)
    if not body.size:
        way_out = "Pass --no-header if they are data, or --delimiter if they are not split."
        raise DataFileError(f"There are only names, and no rows. {way_out}", rows[-1].line)
    cells = grid.cells[body if comments else slice(start, None), :width]
    lines = grid.lines[body]
    blank = {j for j in range(width) if not names[j] and not any(map(str.strip, cells[:, j]))}
    needed = max(set(range(width)) - blank, default=width) + 1
    # A short row is never padded with gaps: it is how a file that was cut short ends.
    for k in body[(grid.widths[body] != width) | (needed > width)]:
        if grid.widths[k] < needed or _row(grid, k).extent > width:
            raise _ragged(_row(grid, k), width, grid.delimiter)

    maybe_text = grid.categorical.union(set(range(width)) - set(shape.numeric))
    counts = _count_cells(cells, sorted(maybe_text))
    text = {j for j in counts if j not in shape.numeric and _is_text(counts[j])}
    dates = {j for j in range(width) if _holds_dates(cells[:, j], j in text)} - grid.categorical
    return Table(
        cells,
        lines,
        names,
        top=int(lines[0]) if at is None else rows[at].line,
        delimiter=grid.delimiter,
        text_columns=grid.categorical | (text - dates),
        date_columns=frozenset(dates),
        blank_columns=frozenset(blank),
        empty_lines=grid.empty_lines[grid.empty_lines > (rows[start - 1].line if start else 0)],
        has_units=at is not None and not all(row.starts_with_hash for row in below_header),
        counts=counts,
    )


def _row(grid: Grid, k: int) -> Row:
    """Return row k of a grid as a `Row`."""
    line = int(grid.lines[k])
    cells = grid.cells[k, : grid.widths[k]].tolist()
    if grid.source is None:
        return Row(line, cells, " ".join(cells), is_literal=True)
    text = grid.source[line - 1]
    return Row(line, cells, text, is_literal=text.lstrip().startswith('"'))


def _require_no_data(row: Row, shape: Shape, has_header: bool, expected: Expected | None) -> None:
    """Raise DataFileError if a comment, title or row of units to be skipped may as well be data.

    `shape` describes the typical row of data. A title or units are doubted only in a test file of
    which `expected` asks for every row.
    """
    if row.starts_with_hash:
        # Before a number, a "#" can only be a comment's.
        if shape.could_be_data(row) and 0 not in shape.numeric and (has_header or row.has_number):
            raise DataFileError(
                f"{quoted(row.text)} may be a comment or a row. Delete the line, or put its first "
                "cell in quotes.",
                row.line,
            )
        return
    if expected is None or not expected.every_row or (has_header and expected.has_units):
        return
    if len(row.cells) == shape.width > 1:
        raise DataFileError(
            f"{quoted(row.text)} may be {'units' if has_header else 'a title'} or a row. Delete "
            "the line, or leave a cell empty where a value is missing.",
            row.line,
        )


def _count_cells(cells: NDArray[np.object_], columns: list[int]) -> dict[int, Counter[str]]:
    """Return how often each distinct cell occurs, for each of the given columns."""
    counts: dict[int, Counter[str]] = {j: Counter() for j in columns}
    # The strings of a block of rows stay in the processor's cache while each column is counted.
    for start in range(0, len(cells), _COUNTED_ROWS):
        block = cells[start : start + _COUNTED_ROWS]
        for j in columns:
            counts[j].update(block[:, j].tolist())
    return counts


def _is_text(distinct_cells: Collection[str]) -> bool:
    """Return whether more than half of a column's distinct values are not numbers."""
    entries = [cell for cell in distinct_cells if not is_missing_number(cell)]
    return 2 * sum(map(is_number, entries)) < len(entries)


def _holds_dates(column: NDArray[np.object_], is_text: bool) -> bool:
    """Return whether most of a column's first entries are dates, or all are like 20240131."""
    entries = (cell for cell in column if not is_missing_number(cell))
    if is_text:
        sample = set(islice(entries, SAMPLE_ROWS))
        return 2 * sum(map(looks_like_date, sample)) > len(sample)
    return is_compact_date(next(entries, "")) and all(map(is_compact_date, entries))


def _with_whole_header(rows: list[Row], shape: Shape, grid: Grid) -> list[Row]:
    """Return the rows, with the header adjusted to the table's width where a program left it off.

    NumPy's savetxt writes an extra "#" before the names, and R's write.table omits the first name.
    """
    first = next(k for k, row in enumerate(rows) if len(row.cells) == shape.width)
    if not first or shape.is_names(rows[first]):
        return rows
    names = [row.cells[0].strip() for row in rows[first:]]
    row = rows[first - 1]
    if grid.delimiter == " " and row.cells[0] == "#" and len(row.cells) == shape.width + 1:
        row = row._replace(cells=[f"# {row.cells[1]}", *row.cells[2:]])
    elif row.extent == len(row.cells) == shape.width - 1 and not row.starts_with_hash:
        # R leaves out the corner above its row names, which differ, and are quoted or count.
        count = len(names) > 2 and names == [str(k + 1) for k in range(len(names))]
        if len(set(names)) == len(names) and (count or 0 in shape.text or row.text[0] == '"'):
            row = row._replace(cells=["", *row.cells])
    return [*rows[: first - 1], row, *rows[first:]]


def _locate_header_and_data(
    rows: list[Row], shape: Shape, grid: Grid, header: bool | None, known: Sequence[str] | None
) -> tuple[int | None, int]:
    """Return the positions in `rows` of the header, or None, and of the first row of data.

    `header` says whether there is one, or is None if the content must tell. `known` holds the
    training file's feature names, and `shape` describes the typical row of data.
    """
    # A row of numbers is never above the header, though it may be the header.
    first = next((k for k, row in enumerate(rows) if shape.is_complete(row)), len(rows) - 1)
    at = None if header is False else _find_header(rows[: first + 1], shape, header, known)
    if at is not None:
        below = range(at + 1, len(rows))
        is_data = (k for k in below if not (rows[k].starts_with_hash or shape.is_units(rows[k])))
        return at, next(is_data, len(rows))

    start = next((k for k in range(first) if not shape.is_title(rows[k])), first)
    above = rows[start - 1]
    if header is None and above.line + 1 == rows[start].line and not above.starts_with_hash:
        # A line of names that does not match the rows must not pass for a title.
        names = [cell.strip() for cell in above.cells if cell.strip()]
        is_prose = grid.delimiter == " " and not above.text.startswith('"')
        is_list = len(names) >= max(3, shape.width - 1) or not any(" " in name for name in names)
        if len(names) > 1 and is_list and not is_prose and not any(map(is_number, names)):
            raise DataFileError(
                f"The header has {len(names)} names, but the rows have {shape.width} cells. "
                "Name every column, or pass --no-header if the line is a title.",
                above.line,
                min(len(names), shape.width) + 1,
            )
    return None, start


def _find_header(
    top: list[Row], shape: Shape, header: bool | None, known: Sequence[str] | None
) -> int | None:
    """Return the position of the header in `top`, or None if there is no header.

    `top` holds a file's rows down to the first complete row of data, which `shape` describes.
    `header` is True if the user says that there is one. `known` holds the training feature names.
    """
    wanted = Counter(map(name_key, known or ()))
    for k, row in enumerate(top if wanted else ()):
        found = Counter(map(name_key, row.cells))
        if all(found[name] == count for name, count in wanted.items()):
            if not shape.fits(row):
                raise _ragged(row, shape.width, None)
            return k
    if known is not None and not shape.numeric and not header:
        return _header_among_words(top, shape, wanted)

    # Rows of data above a line of words are not a title, however damaged they are.
    first = next((k for k, row in enumerate(top) if shape.is_damaged_data(row)), len(top))
    named = [k for k, row in enumerate(top[:first]) if shape.is_names(row)]
    # A comment is the header only if no other line is, and the data follows at once.
    adjacent = [k for k in named if top[k].line + 1 == top[-1].line and not top[k].has_number]
    named = [k for k in named if not top[k].starts_with_hash] or adjacent
    if named:
        return max(named, key=lambda k: (*_header_rank(top[k], shape), k))
    k = next((k for k, row in enumerate(top) if not shape.is_title(row)), len(top) - 1)
    if header and not shape.fits(top[k]):
        raise _ragged(top[k], shape.width, None)
    return k if header or (shape.fits(top[k]) and _is_numbered_header(top[k], shape)) else None


def _header_among_words(top: list[Row], shape: Shape, wanted: Counter[str]) -> int | None:
    """Return the header's position in a test file that has no numeric column, or None.

    `wanted` holds the training names. Raises DataFileError if the first row may be names or data.
    """
    k = next((k for k, row in enumerate(top) if shape.fits(row)), len(top) - 1)
    if any(name_key(cell) in wanted for cell in top[k].cells):
        return k
    if (
        len(shape.rows) > 1
        and not shape.recurring(top[k])
        and not any(map(looks_like_date, top[k].cells))
    ):
        problem = f"{quoted(top[k].text)} may be names or data. {_HEADER_FLAGS}"
        raise DataFileError(problem, top[k].line, 1)
    return None


def _header_rank(row: Row, shape: Shape) -> tuple[bool, int, bool]:
    """Return a sort key that is largest for the row that is most likely the header.

    Column names are distinct, unlike the group headings above them and the units below.
    """
    names = {key for key in map(name_key, row.cells) if re.match(r"[^(\[]*\w", key)}
    return not shape.recurring(row), len(names), any(map(is_label_name, row.cells))


def _is_numbered_header(row: Row, shape: Shape) -> bool:
    """Return whether a row of numbers, such as 0,1,2, is the header. Raise if that is unclear."""
    cells = [cell.strip() for cell in row.cells[: row.extent]]
    others = [other for other in shape.rows if other is not row]
    last = row.extent - 1
    if not others or shape.recurring(row):
        return False
    if any(map(is_label_name, cells)):
        return True
    counting = cells[1:] if not cells[0] else cells
    if len(counting) > 2 and counting == [str(j) for j in range(len(counting))]:  # as pandas does
        recurs = any(other.cells[last].strip() == cells[last] for other in others)
        if set(shape.text) & set(range(last + 1)) or not cells[0] or (last > 3 and not recurs):
            return True
        is_ambiguous = last > 3 or not recurs
    else:  # years or wavelengths rise, and the word beside them is in no other row
        values = [min(readings(cell).values()) for cell in cells if is_number(cell)]
        rise = len(values) > 1 and all(a < b for a, b in pairwise(values))
        is_lone = any(list(seen.values()).count(1) == 1 for seen in shape.text.values())
        is_ambiguous = rise and is_lone and len(others) > 5
    if is_ambiguous:
        raise DataFileError(
            f"{quoted(row.text)} may be names or data. {_HEADER_FLAGS}", row.line, 1
        )
    return False


def _ragged(row: Row, width: int, delimiter: str | None) -> DataFileError:
    """Return the error for a row whose number of cells is not the table's `width`."""
    split = f" when split at {delimiter!r}" if delimiter else ""
    return DataFileError(
        f"The row has {counted(len(row.cells), 'cell')}{split}, but the others have {width}. "
        "Complete or delete it, quote any cell that holds the delimiter, or pass --delimiter.",
        row.line,
        min(len(row.cells), width) + 1,
    )


_SUBTOTAL = re.compile(r"(sub|grand)[- ]?totals?:?")
_TOTAL = re.compile(r"(.+ )?totals?:?|sum:?")
_SUMMARY_ROWS = 5  # "Average" is also a rating, so it marks a summary only in this many last rows
_FEWEST_SUMMED = 5  # rows; the sum of fewer may equal the next by chance


def refuse_named_totals(table: Table, categorical: Collection[int] = ()) -> None:
    """Raise DataFileError for a row whose first cell marks it as a total or an average.

    `categorical` lists the columns that were categorical in training, where "Average" is a level.
    """
    first = min(set(range(len(table.names))) - table.blank_columns, default=0)
    if first not in table.text_columns:
        return
    counts = table.counts[first]
    last_cells = table.cells[-_SUMMARY_ROWS:, first].tolist()
    for entry, count in counts.items():
        key = name_key(entry)
        is_once = count == 1 and len(counts) > 1
        is_average = key in ("average", "average:") and entry in last_cells
        is_summary = _TOTAL.fullmatch(key) or (is_average and first not in categorical)
        if _SUBTOTAL.fullmatch(key) or (is_once and is_summary):
            problem = "marks a total. Delete the row, or rename the cell if it is a sample."
            raise table.cell_error(first, entry, problem)


def refuse_summed_row(X: Floats, last_line: int) -> None:
    """Raise DataFileError if every number in the last row of X is the sum of those above it."""
    filled = ~np.isnan(X[-1])
    if len(X) <= _FEWEST_SUMMED or not X[-1, filled].any():
        return
    with np.errstate(over="ignore", invalid="ignore"):
        sums = X[:-1].sum(axis=0, where=~np.isnan(X[:-1]))
        # A column of one other entry, or of both signs, equals its sum too easily to count.
        has_many_terms = (X[:-1] > 0).sum(axis=0) >= _FEWEST_SUMMED
        is_total = np.allclose(sums[filled], X[-1, filled], rtol=1e-9, atol=0)
        if is_total and (filled & has_many_terms & ~(X < 0).any(axis=0)).any():
            raise DataFileError(
                "The last row holds the total of each column. Delete it, or move it up if it is a "
                "sample.",
                last_line,
            )
