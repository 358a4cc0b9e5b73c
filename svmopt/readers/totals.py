"""Rows of totals, which spreadsheets put among the data and which are no samples."""

import re
from collections import Counter

import numpy as np

from svmopt.data.arrays import Floats
from svmopt.data.cells import name_key
from svmopt.readers.errors import DataFileError
from svmopt.readers.table import Table

_SUBTOTAL = re.compile(r"(sub|grand)[- ]?totals?:?")
_TOTAL = re.compile(r"(.+ )?totals?:?|sum:?|average:?")
_FEWEST_SUMMED = 5  # rows; the sum of fewer may equal the next by chance


def refuse_named_totals(table: Table) -> None:
    """Raise DataFileError for a row whose first cell calls it a total, and is no common level."""
    first = min(set(range(len(table.names))) - table.blank_columns, default=0)
    if first not in table.text_columns:
        return
    counts = Counter(table.cells[:, first].tolist())
    for entry, count in counts.items():
        key = name_key(entry)
        if _SUBTOTAL.fullmatch(key) or (count == 1 < len(counts) and _TOTAL.fullmatch(key)):
            problem = "marks a total. Delete the row, or rename the cell if it is a sample."
            raise table.fault(first, entry, problem)


def refuse_summed_row(X: Floats, last_line: int) -> None:
    """Raise DataFileError if every number in the last row of X is the sum of those above it."""
    filled = ~np.isnan(X[-1])
    if len(X) <= _FEWEST_SUMMED or not X[-1, filled].any():
        return
    with np.errstate(over="ignore", invalid="ignore"):
        sums = X[:-1].sum(axis=0, where=~np.isnan(X[:-1]))
        # A column of one other entry, or of both signs, equals its sum too easily to count.
        is_telling = (X[:-1] > 0).sum(axis=0) >= _FEWEST_SUMMED
        is_total = np.allclose(sums[filled], X[-1, filled], rtol=1e-9, atol=0)
        if is_total and (filled & is_telling & ~(X < 0).any(axis=0)).any():
            raise DataFileError(
                "The last row holds the total of each column. Delete it, or move it up if it is a "
                "sample.",
                last_line,
            )
