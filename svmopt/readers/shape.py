"""What most rows of a table look like, and what a row at its top is beside them."""

import re
from collections import Counter
from collections.abc import Sequence

from svmopt.readers.cells import is_label_name, is_missing, is_number, name_key
from svmopt.readers.delimiters import Row
from svmopt.readers.errors import DataFileError

_VOTERS = 15  # rows that decide whether a column holds numbers


class Shape:
    """The width of a table and the kind of each column, by a vote among its first rows.

    Attributes
    ----------
    width : int
    rows : list of Row
        The rows of that width that hold a number.
    numeric : list of int
        The columns of numbers.
    text : dict
        For each column of text, how often each entry occurs, counting each of the training
        classes as one more occurrence.
    """

    def __init__(self, rows: list[Row], classes: Sequence[str]) -> None:
        data = [row for row in rows if not row.is_hashed and any(map(is_number, row.cells))]
        if not data:
            raise DataFileError(
                "No row of numbers was found, only names or text. Check that the export holds "
                "the rows and that its features are numbers, or pass --delimiter.",
                rows[0].line if rows else None,
            )
        # The top is left out, since a title may hold a number. The header breaks a tie.
        widths = Counter(len(row.cells) for row in data[len(data) // 3 :])
        seen = Counter(len(row.cells) for row in rows)
        self.width = max(widths, key=lambda width: (widths[width], seen[width]))
        self.rows = [row for row in data if len(row.cells) == self.width]
        self.numeric: list[int] = []
        self.text: dict[int, Counter[str]] = {}
        voters = self.rows[:: -max(1, len(self.rows) // _VOTERS)]
        for j in range(self.width):
            votes = [is_number(row.cells[j]) for row in voters if not is_missing(row.cells[j])]
            if 2 * sum(votes) < len(votes):
                self.text[j] = Counter(name_key(row.cells[j]) for row in self.rows)
                self.text[j].update(map(name_key, classes))
            elif votes:
                self.numeric.append(j)

    def numbers(self, row: Row) -> int:
        """Return how many of the numeric columns hold a number in this row."""
        return sum(map(is_number, self._numeric_cells(row)))

    def fits(self, row: Row) -> bool:
        """Return whether the row spans the table, give or take empty cells at its end."""
        last = max([*self.numeric, *self.text], default=0)
        return last < len(row.cells) and row.extent <= self.width

    def has_label(self, row: Row) -> bool:
        """Return whether a text cell of the row is also found in another row of data."""
        own = row in self.rows
        return any(
            seen[name_key(row.cells[j])] > own
            for j, seen in self.text.items()
            if j < len(row.cells) and row.cells[j].strip()
        )

    def is_complete(self, row: Row) -> bool:
        """Return whether the row could be data as it stands."""
        return not row.is_hashed and self.fits(row) and self.numbers(row) == len(self.numeric)

    def is_damaged_data(self, row: Row) -> bool:
        """Return whether the row has too much of data to be skipped, though it has gaps."""
        wordless = all(is_missing(cell) or is_number(cell) for cell in row.cells)
        return self.fits(row) and self.numbers(row) > 0 and (wordless or self.has_label(row))

    def is_names(self, row: Row) -> bool:
        """Return whether the row has words where the others have numbers."""
        # The corner above row names is often empty, and "na" is a name in chemistry.
        words = sum(bool(re.search(r"\w", cell)) for cell in row.cells) + (not row.cells[0])
        cells = self._numeric_cells(row)
        if not self.fits(row) or 2 * words <= len(self.numeric) + len(self.text):
            return False
        if self.has_label(row):
            # A column named "spam" may hold the class "spam".
            names = {cell for cell in cells if cell.strip()[:1].isalpha() and not is_missing(cell)}
            return len(names) == len(cells) > 1
        if any(map(is_label_name, row.cells)):
            return True
        return not self.numbers(row) and not all(map(is_missing, cells))

    def is_units(self, row: Row) -> bool:
        """Return whether the row has no number, and no word where a label would be."""
        texts = [row.cells[j] for j in self.text if j < len(row.cells)]
        return not (
            self.has_label(row)
            or any(re.match(r"[^\w(\[]*\d", cell) for cell in row.cells)
            or any(re.match(r"\s*\w", cell) for cell in texts)
        )

    def is_title(self, row: Row) -> bool:
        """Return whether the row is a comment, prose or ``key,value``, and not damaged data."""
        if row.is_comment(self.width):
            return True
        if self.has_label(row) or self.is_damaged_data(row):
            return False
        lead = next(cell for cell in row.cells if cell.strip())
        filled = sum(bool(cell.strip()) for cell in row.cells)
        if (self.fits(row) and 2 * filled > self.width) or is_number(lead) or is_missing(lead):
            return False
        if self.numbers(row):
            return 0 in self.numeric and self.numbers(row) == 1
        return bool(row.cells[0].strip()) or row.cells.index(lead) not in self.text

    def _numeric_cells(self, row: Row) -> list[str]:
        return [row.cells[j] for j in self.numeric if j < len(row.cells)]
