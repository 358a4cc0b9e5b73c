"""The error that the readers raise, and the context managers that complete it."""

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
        """Store the description of the problem, and its line and column if they are known."""
        super().__init__(problem)
        self.problem = problem
        self.line = line
        self.column = column
        self.path: str | None = None

    def __str__(self) -> str:
        """Return the message, preceded by the path, line and column where they are known."""
        parts = (
            self.path and clipped(self.path, 250),
            self.line and f"line {self.line}",
            self.column and f"column {self.column}",
        )
        place = ", ".join(part for part in parts if part)
        return printable(f"{place}: {self.problem}" if place else self.problem)


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Set `path` on any `DataFileError` that is raised in the block and has no path yet."""
    try:
        yield
    except DataFileError as error:
        error.path = error.path or path
        raise


@contextmanager
def reported(kind: str, extra: str = "") -> Iterator[None]:
    """Turn any exception from a parsing library in the block into a `DataFileError`.

    `kind` names the type of file in the message. `extra` is the pip extra that installs the
    library, which the message suggests if an import fails.
    """
    try:
        yield
    except (DataFileError, MemoryError):
        raise
    except ImportError as error:
        install = f"Run pip install 'svmopt[{extra}]', or save" if extra else "Save"
        raise DataFileError(
            f"This {kind} needs a library that is not installed ({clipped(str(error), 100)}). "
            f"{install} the data as plain CSV."
        ) from error
    except Exception as error:
        raise DataFileError(
            f"This {kind} is cut short, damaged or encrypted ({clipped(str(error), 100)}). "
            "Copy or export it again."
        ) from error


def quoted(text: str) -> str:
    """Return a short, printable quotation of text from a file."""
    return shown(text.strip())
