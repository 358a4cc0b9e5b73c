"""The largest input that the readers take."""

from svmopt.readers.errors import DataFileError

BYTES = 2**30
LINES = 20_000_000
CELLS = 250_000_000
# Rows times columns of a sheet, which a single stray cell can make huge in a tiny workbook.
SHEET_CELLS = 2**25
COLUMNS = 1_000_000
# A linear model has one dense weight an index, and 2**26 of them fill 512 MiB.
INDEX = 2**26
# NumPy gives every label the room of the longest.
LABEL_LENGTH = 200


def enforce(count: int, limit: int, what: str, line: int | None = None) -> None:
    """Refuse a count above its limit."""
    if count > limit:
        raise DataFileError(
            f"There are more than {limit:,} {what}, which is the limit. Use a part of the "
            "data, or load it yourself and pass the arrays to svmopt.SVM.",
            line,
        )
