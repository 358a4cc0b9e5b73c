"""The readers' one error."""

from collections.abc import Iterator
from contextlib import contextmanager

from svmopt.display.words import clipped, printable, shown
from svmopt.pickling import public


@public
class DataFileError(ValueError):
    """A data file cannot be read as it stands, or can be read in more than one way.

    `problem` says what was seen and what to do. `path`, `line` and `column` say where, or are None.
    Both numbers count from 1, and a column is a cell of a table or a field of a LIBSVM row.
    """

    def __init__(self, problem: str, line: int | None = None, column: int | None = None) -> None:
        super().__init__(problem)
        self.problem, self.line, self.column = problem, line, column
        self.path: str | None = None

    def __str__(self) -> str:
        parts = (
            self.path and clipped(self.path, 250),
            self.line and f"line {self.line}",
            self.column and f"column {self.column}",
        )
        place = ", ".join(part for part in parts if part)
        return printable(f"{place}: {self.problem}" if place else self.problem)


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Make an error say which file it is about."""
    try:
        yield
    except DataFileError as error:
        error.path = error.path or path
        raise


@contextmanager
def reported(kind: str, extra: str = "") -> Iterator[None]:
    """Turn a library's failure on a `kind` of file, which can be of any type, into our error."""
    try:
        yield
    except (DataFileError, MemoryError):
        raise
    except Exception as error:
        problem = "is cut short, damaged or encrypted", "Copy or export it again"
        if isinstance(error, ImportError):
            install = f"Run pip install 'svmopt[{extra}]', or save" if extra else "Save"
            problem = "needs a library that is absent", f"{install} the data as plain CSV"
        cause = clipped(str(error), 100)
        raise DataFileError(f"This {kind} {problem[0]} ({cause}). {problem[1]}.") from error


def quoted(text: str) -> str:
    """Return a short, printable quotation of text from a file."""
    return shown(text.strip())
