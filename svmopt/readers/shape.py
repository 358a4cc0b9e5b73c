"""What most rows of a table look like, and what a row at its top is beside them."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from svmopt.data.cells import is_label_name, is_missing_number, is_number, name_key

_VOTERS = 15  # rows that decide whether a column holds numbers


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
        return any(map(is_number, self.cells))

    @property
    def is_hashed(self) -> bool:
        """Whether the row opens with a "#" that is no part of a word such as "#N/A"."""
        has_hash = bool(re.match(r"\s*#(\s|#|$)", self.cells[0]))
        return has_hash and not (self.is_literal and self.extent > 1)

    def is_comment(self, width: int) -> bool:
        return self.is_hashed or (self.cells[0].lstrip()[:1] == "#" and len(self.cells) != width)


class Shape:
    """A vote among the first rows, of which `rows` are those that have the `width`.

    `numeric` lists the columns of numbers. `text` counts the entries of the other columns, with
    each of the training classes as one more.
    """

    def __init__(self, rows: list[Row], classes: Sequence[str]) -> None:
        data = [row for row in rows if not row.is_hashed] or rows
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
        voters = self.rows[:: -max(1, len(self.rows) // _VOTERS)]
        for j in range(self.width):
            votes = [
                is_number(row.cells[j]) for row in voters if not is_missing_number(row.cells[j])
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
        own, cells = row in self.rows, dict(enumerate(row.cells))
        return sum(seen[name_key(cells.get(j, ""))] > own for j, seen in self.text.items())

    def fits(self, row: Row) -> bool:
        """Return whether the row spans the table, give or take empty cells at its end."""
        last = max([*self.numeric, *self.text], default=0)
        return last < len(row.cells) and row.extent <= self.width

    def could_be_data(self, row: Row) -> bool:
        """Return whether a row that opens with "#" has the cells of a row of data after that."""
        rest = [row.cells[j] for j in self.numeric if 0 < j < len(row.cells)]
        has_numbers = all(is_number(cell) or is_missing_number(cell) for cell in rest)
        return len(row.cells) == self.width and row.extent > 1 and has_numbers

    def is_complete(self, row: Row) -> bool:
        """Return whether the row could be data as it stands."""
        if row.is_hashed or not self.fits(row):
            return False
        if self.numeric:
            return self.numbers(row) == len(self.numeric)
        return 2 * self.recurring(row) >= len(self.text)

    def is_damaged_data(self, row: Row) -> bool:
        """Return whether the row has too much of data to be skipped, though it has gaps."""
        wordless = all(is_missing_number(cell) or is_number(cell) for cell in row.cells)
        return self.fits(row) and self.numbers(row) > 0 and (wordless or self.recurring(row) > 0)

    def is_names(self, row: Row) -> bool:
        """Return whether the row has words where the others have numbers, or other words."""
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
        """Return whether the row has no number, and no word where a label would be."""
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
        if self.recurring(row) or self.is_damaged_data(row) or is_missing_number(lead := filled[0]):
            return False
        if (self.fits(row) and 2 * len(filled) > self.width) or is_number(lead):
            return False
        if self.numbers(row):
            return 0 in self.numeric and self.numbers(row) == 1
        return bool(row.cells[0].strip()) or row.cells.index(lead) not in self.text

    def _numeric_cells(self, row: Row) -> list[str]:
        return [row.cells[j] for j in self.numeric if j < len(row.cells)]
