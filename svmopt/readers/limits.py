"""The largest input that the readers take."""

from svmopt.readers.errors import DataFileError

BYTES = 2**30
LINES = 20_000_000
CELLS = 250_000_000
# Rows times columns of a sheet, which a single stray cell can make huge in a tiny workbook.
SHEET_CELLS = 2**25
COLUMNS = 1_000_000
# A linear model stores a weight for every index, and 2**26 of them fill 512 MiB.
INDEX = 2**26
# A NumPy array of strings reserves the length of the longest for each.
LABEL_LENGTH = 200


def enforce(count: int, limit: int, what: str, line: int | None = None) -> None:
    """Raise DataFileError if `count` exceeds `limit`. `what` names the things counted."""
    if count > limit:
        raise DataFileError(
            f"There are more than {limit:,} {what}, which is the limit. Use a part of the "
            "data, or load it yourself and pass the arrays to svmopt.SVM.",
            line,
        )
