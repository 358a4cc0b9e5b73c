"""Results go to standard output, and everything else to standard error."""

import ctypes
import io
import json
import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress

import numpy as np

from svmopt.display.tables import Table
from svmopt.display.words import clipped

_VERDICTS = {r"\b(passed|ok)\b": "green", r"\bFAILED\b": "bold red"}


def prepare() -> None:
    """Replace a missing stdout or stderr, and make both escape what they cannot encode."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, io.StringIO())
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def tell(kind: str, message: str) -> None:
    """Print ``kind: message`` to standard error. `kind` is "note", "warning" or "error"."""
    print(f"{kind}: {clipped(message)}", file=sys.stderr)


def show(parts: Sequence[Table | str]) -> None:
    """Print text as it is, and tables in colour on a terminal or as plain text in a pipe."""
    encoding = sys.stdout.encoding or "utf-8"
    text = "".join(part if isinstance(part, str) else part.text() for part in parts)
    try:
        text.encode(encoding)
    except UnicodeError:
        tell("warning", f"Text outside {encoding} is escaped. Set PYTHONIOENCODING=utf-8.")
    for k, part in enumerate(parts):
        if k:
            print()
        if isinstance(part, str):
            print(part)
        elif sys.stdout.isatty():
            _draw(part)
        else:
            print(part.text())


def show_json(data: dict[str, object]) -> None:
    """Print one line of strict JSON."""
    print(json.dumps(_json_value(data), allow_nan=False))


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Send whatever a solver prints, from Python or from C, to standard error."""
    try:
        saved_stdout = os.dup(1)
        os.dup2(2, 1)
    except OSError:  # a stream is closed
        saved_stdout = None
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        if saved_stdout is not None:
            if os.name == "posix":
                ctypes.CDLL(None).fflush(None)
            os.dup2(saved_stdout, 1)
            os.close(saved_stdout)


def abandon_stdout() -> None:
    """Point stdout at the null device, so that Python does not retry a failed write at exit."""
    with suppress(OSError), open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


def _draw(table: Table) -> None:
    """Print a table to a terminal, with its title in bold and its verdicts in colour."""
    from rich.console import Console
    from rich.text import Text

    text = Text(table.text())  # a Text is never read as markup
    text.highlight_regex(r"\A.*", "bold")
    if table.header:
        text.highlight_regex(r"\A.*\n  (?P<underline>.*)")
    for pattern, style in _VERDICTS.items():
        text.highlight_regex(pattern, style)
    Console().print(text)


def _json_value(value: object) -> object:
    """Return `value` in JSON's types, with infinities as "inf" and "-inf" and NaN as null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
