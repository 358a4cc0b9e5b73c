"""From the cells of a table to numbers, dates and levels."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmopt._core.threads import slices
from svmopt.data.arrays import Floats, Indices
from svmopt.data.cells import (
    FAULTS,
    clean,
    doubtful_spellings,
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
from svmopt.readers.labels import LabelColumn, Rows
from svmopt.readers.table import Table, refuse_summed_row

_BLOCK_CELLS = 2**14  # converted at a time, so that their text stays in the processor's cache


class Conventions(NamedTuple):
    """The options that say how cells are written. None leaves it to the file."""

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
) -> tuple[Rows, Layout]:
    """Convert every row, or say which cell is wrong.

    `layout` gives the type of each feature, and settles what the cells leave ambiguous. With
    `has_targets`, the labels are numbers. Returns the rows, and the layout with what they showed.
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
        columns: dict[int, Any] = dict(zip(numeric, X.T, strict=True))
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
            raise table.fault(roles.weight, cell, problem)

    notes += numbers.notes()
    if empty := sorted(set(range(len(table.names))) - roles.taken):
        notes.append(f"Skipped as empty: {listing(empty, table.describe)}.")
    found = replace(layout, has_gaps=has_gaps, decimal=numbers.mark, date_format=date_format)
    return Rows(X, labels, weights, table.lines), found


def read_groups(table: Table, j: int, letter_case: str | None) -> Indices:
    """Return a number for each row, equal for the rows that have the same entry in column j."""
    codes = _levels(table, j, letter_case, []).codes.astype(np.intp)
    if (codes < 0).any():
        problem = "is missing, so the row has no group. Fill it in, or delete the row."
        raise table.fault(j, table.cells[np.argmax(codes < 0), j], problem)
    return codes


def _entries(table: Table, j: int) -> tuple[Indices, list[str]]:
    """Return the position of each row's cell among the different cells of a column, and those."""
    import pandas as pd

    codes, entries = pd.factorize(table.cells[:, j])
    for entry in entries:
        if entry.strip() in FAULTS:
            raise _unusable(table, j, entry)
    return codes, entries.tolist()


def _unusable(table: Table, j: int, cell: str) -> DataFileError:
    way_out = f"or leave the column out with --ignore {table.handle(j)}"
    return table.fault(j, cell, f"{FAULTS[cell.strip()]}, {way_out}.")


def _levels(table: Table, j: int, letter_case: str | None, notes: list[str]) -> Any:
    """Return a column as a pandas categorical, with each level in its first spelling."""
    import pandas as pd

    codes, entries = _entries(table, j)
    words = [entry for entry in entries if not is_missing(entry)]
    if letter_case is None and (doubtful := doubtful_spellings(words)):
        raise table.fault(
            j,
            next(entry for entry in entries if clean(entry) == doubtful[-1]),
            f"differs from {listing(doubtful[:-1])} only in letter case. Pass --letter-case keep "
            "if they are different levels, or --letter-case merge if they are one.",
        )
    first: dict[str | None, str | None] = {None: None}
    if letter_case == "keep":
        keys = [level_of(entry, keep_case=True) for entry in entries]
    else:
        keys = [loose_level(level_of(entry)) for entry in entries]
    levels = [first.setdefault(key, clean(entry)) for key, entry in zip(keys, entries, strict=True)]
    pairs = zip(levels, map(clean, entries), strict=True)
    if merged := [f"{quoted(a)} = {quoted(b)}" for a, b in pairs if a and a != b]:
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
            raise table.fault(j, cell, problem)
        if len({parse_date(cell, order_of(found)) for found in fitting}) > 1:
            options = " or ".join(f"--date-order {order_of(found)}" for found in fitting)
            raise table.fault(j, cell, f"can be read as more than one date. Pass {options}.")
    return fitting[0] if fitting else None


def _dates(table: Table, j: int, date_format: str | None) -> NDArray[np.datetime64]:
    """Return a column as dates, with NaT for a gap."""
    codes, entries = _entries(table, j)
    order = date_format and order_of(date_format)
    dates = [parse_date(entry, order) for entry in entries]
    for entry, date in zip(entries, dates, strict=True):
        if date is None and not is_missing_number(entry):
            problem = f"is not a date. Write it as 2024-01-31, {table.ways_out(j)}"
            raise table.fault(j, entry, problem)
    return np.array(dates, "datetime64[us]")[codes]


def _frame(columns: list[Any], names: tuple[str, ...] | None) -> Any:
    import pandas as pd

    keys = names if names and len(set(names)) == len(names) else range(len(columns))
    return pd.DataFrame(dict(zip(keys, columns, strict=True)))


class _Numbers:
    """Converts the columns of one table to floats, all under one decimal mark.

    `mark` is that mark, or None if no cell has one.
    """

    def __init__(self, table: Table, columns: list[int], decimal: str | None, layout: Layout):
        self._table = table
        # Files with different delimiters come from different programs or regions.
        is_written_alike = layout.delimiter in (None, table.delimiter)
        self._expected = decimal or (layout.decimal if is_written_alike else None)
        self._was_comma = layout.decimal == ","
        self._grouped: dict[str, int] = {}  # each cell with thousands separators, and its column
        self.mark = decimal or self._detect(columns)

    def matrix(self, columns: list[int], allows_gaps: bool) -> Floats:
        """Return some columns as a matrix, with NaN for a gap."""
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
        """Return what was chosen. Refuse a lone 1,234 among decimal points, as a possible slip."""
        doubtful = [cell for cell in self._grouped if re.search("[., ]", cell.strip())]
        doubtful = [cell for cell in doubtful if len(readings(cell)) > 1]
        if doubtful and len(doubtful) == len(self._grouped) and self.mark != self._expected:
            raise self._two_readings(doubtful[0], self._grouped[doubtful[0]])
        notes = ["Read ',' as the decimal mark."] if self.mark == "," else []
        if self._grouped:
            notes.append(f"Read thousands separators, as in {quoted(next(iter(self._grouped)))}.")
        return notes

    def _detect(self, columns: list[int]) -> str | None:
        """Return the mark of the first number with only one reading, or else the expected one."""
        # 1.234 is a fraction, except where there is a sign that the comma is the decimal mark.
        distrusts_point = self._table.delimiter == ";" or self._was_comma
        ambiguous, has_point = None, False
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
        """Return the cells as floats in one sweep, or None if any needs a closer look."""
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
        values = self._plain(cells)
        if values is not None:
            return values
        words = [cell.strip().lower() for cell in cells]
        if set(words) <= {"true", "false"}:  # for a model that had booleans as numbers
            return np.equal(words, "true").astype(float)
        numbers = {cell: self._number(cell, j, allows_gaps) for cell in dict.fromkeys(cells)}
        return np.array([numbers[cell] for cell in cells])

    def _number(self, cell: str, j: int, allows_gaps: bool) -> float:
        mark, table = self.mark or ".", self._table
        value = plain_number(cell, mark)
        if value is None:
            value = readings(cell).get(mark)
            if value is not None:
                self._grouped[cell] = j
            elif allows_gaps and is_missing_number(cell):
                return math.nan
        if value is not None and math.isfinite(value):
            return value
        if cell.strip() in FAULTS:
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
        else:
            problem = f"is not a number. Correct it, {table.ways_out(j)}"
            if not table.has_header and cell == table.cells[0, j]:
                problem += " If this line names the columns, pass --header."
        raise table.fault(j, cell, problem)

    def _two_readings(self, cell: str, j: int) -> DataFileError:
        point, comma = readings(cell).values()
        problem = f"may be {point:g} or {comma:g}. Pass --decimal . or --decimal , to say which."
        if point == comma:
            problem = "may be one number or two. If it is one, pass --decimal . or --decimal ,"
        return self._table.fault(j, cell, problem)
