"""Convert the text cells of a table to numbers, dates and categorical levels."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from svmopt._core.threads import slices
from svmopt.data.arrays import Floats, Indices
from svmopt.data.cells import (
    INVALID_CELLS,
    case_conflicts,
    clean,
    is_missing,
    is_missing_number,
    is_number,
    level_of,
    loose_level,
    plain_number,
    readings,
)
from svmopt.data.dates import fitting_formats, order_of, parse_date, possible_formats
from svmopt.display.words import listing
from svmopt.readers.columns import Roles
from svmopt.readers.dataset import Layout
from svmopt.readers.errors import DataFileError, quoted
from svmopt.readers.labels import LabelColumn, ParsedRows
from svmopt.readers.table import Table, refuse_summed_row

if TYPE_CHECKING:
    from pandas import Categorical, DataFrame

_BLOCK_CELLS = 2**14  # converted at a time, so that their text stays in the processor's cache


class Conventions(NamedTuple):
    """The user's options for the decimal mark, the order of dates and letter case.

    An option that is None is found from the file's content.
    """

    decimal: str | None
    date_order: str | None
    letter_case: str | None


def read_values(
    table: Table,
    roles: Roles,
    layout: Layout,
    given: Conventions,
    has_targets: bool,
    notes: list[str],
) -> tuple[ParsedRows, Layout]:
    """Convert a table's cells to features, labels and weights, or raise for an invalid cell.

    `layout` gives the type of each feature, and settles ambiguous numbers and dates. With
    `has_targets`, the labels are numbers. Returns the rows, and `layout` updated with the decimal
    mark, the date format and whether a number is missing.
    """
    column_at = dict(zip(layout.features, roles.features, strict=True))
    text = {column_at[at] for at in layout.categorical}
    dates = {column_at[at] for at in layout.dates}
    numeric = [j for j in roles.features if j not in text and j not in dates]
    others = [j for j in (roles.weight, roles.label if has_targets else None) if j is not None]
    numbers = _Numbers(table, sorted(numeric + others), given.decimal, layout)

    X = numbers.matrix(numeric, allows_gaps=layout.is_raw)
    refuse_summed_row(X, int(table.lines[-1]))
    has_gaps = bool(np.isnan(X).any())
    date_format = _date_format(table, sorted(dates), given.date_order, layout.date_format)
    if text or dates or has_gaps:
        columns: dict[int, ArrayLike] = dict(zip(numeric, X.T, strict=True))
        columns |= {j: _levels(table, j, given.letter_case, notes) for j in sorted(text)}
        columns |= {j: _dates(table, j, date_format) for j in sorted(dates)}
        X = _frame([columns[j] for j in roles.features], layout.feature_names)

    labels = weights = None
    if roles.label is not None and has_targets:
        targets = numbers.matrix([roles.label], allows_gaps=True)[:, 0].tolist()
        cells = ["" if math.isnan(value) else repr(value) for value in targets]
        labels = LabelColumn(cells, table.lines, roles.label + 1, ".")
    elif roles.label is not None:
        cells = table.cells[:, roles.label].tolist()
        labels = LabelColumn(cells, table.lines, roles.label + 1, numbers.mark)
    if roles.weight is not None:
        weights = numbers.matrix([roles.weight], allows_gaps=False)[:, 0]
        if (weights < 0).any():
            cell = table.cells[np.argmax(weights < 0), roles.weight]
            problem = "is negative. Correct it, or choose another --weight."
            raise table.cell_error(roles.weight, cell, problem)

    notes += numbers.notes()
    empty = sorted(set(range(len(table.names))) - roles.taken)
    if empty:
        notes.append(f"Skipped as empty: {listing(empty, table.describe)}.")
    found = replace(layout, has_gaps=has_gaps, decimal=numbers.mark, date_format=date_format)
    return ParsedRows(X, labels, weights, table.lines), found


def read_groups(table: Table, j: int, letter_case: str | None) -> Indices:
    """Return a number for each row, equal for the rows that have the same entry in column j."""
    codes = _levels(table, j, letter_case, []).codes.astype(np.intp)
    if (codes < 0).any():
        problem = "is missing, so the row has no group. Fill it in, or delete the row."
        raise table.cell_error(j, table.cells[np.argmax(codes < 0), j], problem)
    return codes


def _entries(table: Table, j: int) -> tuple[Indices, list[str]]:
    """Factorise column j: return a code for each row, and the distinct cells that codes index.

    Raises DataFileError for a cell such as #REF!.
    """
    import pandas as pd

    codes, entries = pd.factorize(table.cells[:, j])
    for entry in entries:
        if entry.strip() in INVALID_CELLS:
            raise _unusable(table, j, entry)
    return codes, entries.tolist()


def _unusable(table: Table, j: int, cell: str) -> DataFileError:
    """Return the error for a cell that holds no value, such as #REF! or an uncomputed formula."""
    way_out = f"or leave the column out with --ignore {table.option_value(j)}"
    return table.cell_error(j, cell, f"{INVALID_CELLS[cell.strip()]}, {way_out}.")


def _levels(table: Table, j: int, letter_case: str | None, notes: list[str]) -> "Categorical":
    """Return a column as a pandas categorical, with each level in its first spelling."""
    import pandas as pd

    codes, entries = _entries(table, j)
    words = [entry for entry in entries if not is_missing(entry)]
    conflicts = case_conflicts(words) if letter_case is None else []
    if conflicts:
        raise table.cell_error(
            j,
            next(entry for entry in entries if clean(entry) == conflicts[-1]),
            f"differs from {listing(conflicts[:-1])} only in letter case. Pass --letter-case keep "
            "if they are different levels, or --letter-case merge if they are one.",
        )
    first: dict[str | None, str | None] = {None: None}
    if letter_case == "keep":
        keys = [level_of(entry, keep_case=True) for entry in entries]
    else:
        keys = [loose_level(level_of(entry)) for entry in entries]
    levels = [first.setdefault(key, clean(entry)) for key, entry in zip(keys, entries, strict=True)]
    pairs = zip(levels, map(clean, entries), strict=True)
    merged = [f"{quoted(a)} = {quoted(b)}" for a, b in pairs if a and a != b]
    if merged:
        notes.append(f"Merged spellings in {table.describe(j)}: {listing(merged, str)}.")
    return pd.Categorical(levels)[codes]


def _date_format(
    table: Table, columns: list[int], order: str | None, training_format: str | None
) -> str | None:
    """Return the format of the dates that need one, or None if there are none.

    A file has one order of day, month and year. It is `order` if that was given, and otherwise the
    only one under which every date is valid. The training file's format settles a tie.
    """
    cells = {cell: j for j in columns for cell in _entries(table, j)[1]}
    if order is not None:
        formats = (found for cell in cells for found in possible_formats(cell) or ())
        return next((found for found in formats if order_of(found) == order), order)
    fitting = fitting_formats(cells, training_format)
    if len(fitting) == 1:
        return fitting[0]
    for cell, j in cells.items():
        if not fitting and possible_formats(cell):
            problem = "is among dates that have day and month in both orders. Write them alike."
            raise table.cell_error(j, cell, problem)
        if len({parse_date(cell, order_of(found)) for found in fitting}) > 1:
            options = " or ".join(f"--date-order {order_of(found)}" for found in fitting)
            raise table.cell_error(j, cell, f"can be read as more than one date. Pass {options}.")
    return fitting[0] if fitting else None


def _dates(table: Table, j: int, date_format: str | None) -> NDArray[np.datetime64]:
    """Return column j as dates, parsed by `date_format`, with NaT for a missing value."""
    codes, entries = _entries(table, j)
    order = date_format and order_of(date_format)
    dates = [parse_date(entry, order) for entry in entries]
    for entry, date in zip(entries, dates, strict=True):
        if date is None and not is_missing_number(entry):
            problem = f"is not a date. Write it as 2024-01-31, {table.column_advice(j)}"
            raise table.cell_error(j, entry, problem)
    return np.array(dates, "datetime64[us]")[codes]


def _frame(columns: list[ArrayLike], names: tuple[str, ...] | None) -> "DataFrame":
    """Return the columns as a data frame, under `names` if those are given and distinct."""
    import pandas as pd

    keys = names if names and len(set(names)) == len(names) else range(len(columns))
    return pd.DataFrame(dict(zip(keys, columns, strict=True)))


class _Numbers:
    """Converts the columns of one table to floats, all under one decimal mark.

    `mark` is that mark, or None if no cell has one.
    """

    def __init__(self, table: Table, columns: list[int], decimal: str | None, layout: Layout):
        """Take `decimal` as the decimal mark, or else detect the mark from `columns`.

        The mark of the training file, in `layout`, settles ambiguous numbers.
        """
        self._table = table
        # Files with different delimiters come from different programs or regions.
        is_written_alike = layout.delimiter in (None, table.delimiter)
        self._expected = decimal or (layout.decimal if is_written_alike else None)
        self._was_comma = layout.decimal == ","
        self._grouped: dict[str, int] = {}  # each cell with thousands separators, and its column
        self.mark = decimal or self._detect(columns)

    def matrix(self, columns: list[int], allows_gaps: bool) -> Floats:
        """Return some columns as a float matrix. Missing values become NaN if `allows_gaps`."""
        n = len(self._table.cells)
        X = np.empty((n, len(columns)))
        for rows in slices(n, _BLOCK_CELLS // max(len(columns), 1)):
            block = self._table.cells[rows, columns]
            values = self._plain(block.ravel().tolist())
            if values is not None:
                X[rows] = values.reshape(block.shape)
                continue
            for k, j in enumerate(columns):
                X[rows, k] = self._column(block[:, k].tolist(), j, allows_gaps)
        return X

    def notes(self) -> list[str]:
        """Return notes on a decimal comma and on thousands separators, if any were read.

        Raises DataFileError if the only separators are as in 1,234, which may be a mistyped 1.234.
        """
        ambiguous_cells = [cell for cell in self._grouped if re.search("[., ]", cell.strip())]
        ambiguous_cells = [cell for cell in ambiguous_cells if len(readings(cell)) > 1]
        if (
            ambiguous_cells
            and len(ambiguous_cells) == len(self._grouped)
            and self.mark != self._expected
        ):
            raise self._two_readings(ambiguous_cells[0], self._grouped[ambiguous_cells[0]])
        notes = ["Read ',' as the decimal mark."] if self.mark == "," else []
        if self._grouped:
            notes.append(f"Read thousands separators, as in {quoted(next(iter(self._grouped)))}.")
        return notes

    def _detect(self, columns: list[int]) -> str | None:
        """Return the decimal mark of the first unambiguous number, or else that of training.

        Returns None if no number has a mark. Raises DataFileError if all are ambiguous, as 1,234
        is, and training does not settle it.
        """
        # 1.234 is a fraction, except where there is a sign that the comma is the decimal mark.
        distrusts_point = self._table.delimiter == ";" or self._was_comma
        ambiguous = None
        has_point = False
        for row in self._table.cells:
            text = "".join(row.tolist())
            if "." not in text and "," not in text:
                continue
            for j in (j for j in columns if "." in row[j] or "," in row[j]):
                values = readings(row[j])
                if len(values) == 1:
                    return next(iter(values))
                if values and ambiguous is None and ("," in row[j] or distrusts_point):
                    ambiguous = row[j], j
                has_point |= bool(values)
        if ambiguous and not self._expected:
            raise self._two_readings(*ambiguous)
        return self._expected or ("." if has_point else None)

    def _plain(self, cells: list[str]) -> Floats | None:
        """Convert cells to floats at once, or return None unless all are plain finite numbers."""
        # No cell holds a NUL, so one search and one replacement serve them all.
        text = "\0".join(cells)
        if "_" in text or (self.mark == "," and ("." in text or ",\0" in text + "\0")):
            return None
        plain = text.replace(",", ".").split("\0") if self.mark == "," else cells
        with suppress(ValueError):
            values = np.fromiter(map(float, plain), float, len(cells))
            if np.isfinite(values).all():
                return values
        return None

    def _column(self, cells: list[str], j: int, allows_gaps: bool) -> Floats:
        """Convert cells of column j to floats. Missing values become NaN if `allows_gaps`."""
        values = self._plain(cells)
        if values is not None:
            return values
        words = [cell.strip().lower() for cell in cells]
        if set(words) <= {"true", "false"}:  # for a model that had booleans as numbers
            return np.equal(words, "true").astype(float)
        numbers = {cell: self._number(cell, j, allows_gaps) for cell in dict.fromkeys(cells)}
        return np.array([numbers[cell] for cell in cells])

    def _number(self, cell: str, j: int, allows_gaps: bool) -> float:
        """Convert one cell of column j to a float, or raise DataFileError with the reason.

        A missing value becomes NaN if `allows_gaps`.
        """
        mark = self.mark or "."
        table = self._table
        value = plain_number(cell, mark)
        if value is None:
            value = readings(cell).get(mark)
            if value is not None:
                self._grouped[cell] = j
            elif allows_gaps and is_missing_number(cell):
                return math.nan
        if value is not None and math.isfinite(value):
            return value
        if cell.strip() in INVALID_CELLS:
            raise _unusable(table, j, cell)
        if value is not None:
            problem = "is too large for a float. Correct it, or rescale the column."
        elif is_missing_number(cell):
            problem = (
                "is empty or missing, and training gave no value to fill it with. Fill it in, or "
                "delete the row."
            )
        elif is_number(cell):
            problem = f"lacks the decimal mark {mark!r}. Use one throughout, or pass --decimal."
        elif table.has_header and clean(cell) == table.names[j]:
            problem = "repeats the header, as where two files were joined. Delete the line."
        else:
            problem = f"is not a number. Correct it, {table.column_advice(j)}"
            if not table.has_header and cell == table.cells[0, j]:
                problem += " If this line names the columns, pass --header."
        raise table.cell_error(j, cell, problem)

    def _two_readings(self, cell: str, j: int) -> DataFileError:
        """Return the error for a cell such as 1,234, whose value depends on the decimal mark."""
        point, comma = readings(cell).values()
        problem = f"may be {point:g} or {comma:g}. Pass --decimal . or --decimal , to say which."
        if point == comma:
            problem = "may be one number or two. If it is one, pass --decimal . or --decimal ,"
        return self._table.cell_error(j, cell, problem)
