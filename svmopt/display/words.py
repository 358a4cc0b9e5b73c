"""Formatting of a user's values for messages: short, on one line, and safe in a terminal."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

_Item = TypeVar("_Item")

#: The most characters in a message that quotes a path or another library.
LONGEST = 500
_LONGEST_QUOTE = 160  # characters: two lines of a terminal

# Control and format characters, surrogates, and the separators of lines and of paragraphs.
_UNPRINTABLE = frozenset(("Cc", "Cf", "Cs", "Zl", "Zp"))
# Since version 2, NumPy writes the label 'a' as np.str_('a').
_NUMPY_SCALAR = re.compile(
    r"""\bnp\.(?:str_|bytes_|u?int\d+|float\d+|complex\d+)"""
    r"""\((b?'(?:\\.|[^\\'])*'|b?"(?:\\.|[^\\"])*"|[\w.+-]+)\)|\bnp\.(True|False)_"""
)


def printable(text: str) -> str:
    r"""Return text with line breaks and control characters replaced by escape sequences.

    >>> print(printable("caf\xe9\x1b[2J\u202e\n"))
    café\x1b[2J\u202e\n
    """
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNPRINTABLE else c for c in text)


def clipped(text: str, most: int = LONGEST) -> str:
    """Return printable text, with its middle cut out if it is longer than `most`."""
    text = printable(text)
    half = (most - 3) // 2
    return text if len(text) <= most else f"{text[:half]}...{text[-half:]}"


def without_numpy(text: str) -> str:
    """Return text with each NumPy scalar in it written as Python's own would be.

    >>> print(without_numpy("(np.str_('a)'), np.float64(-1e-05), np.True_)"))
    ('a)', -1e-05, True)
    """
    return _NUMPY_SCALAR.sub(r"\1\2", text)


@contextmanager
def short_refusals() -> Iterator[None]:
    """Shorten the message of a TypeError or ValueError that is raised in the ``with`` block.

    Libraries such as scikit-learn quote whole arrays in their messages.
    """
    try:
        yield
    except (TypeError, ValueError) as error:
        text = without_numpy(str(error))
        text = clipped(text) if len(text) > LONGEST else text
        if text != str(error):
            error.args = (text,)
        raise


def shown(value: object) -> str:
    """Return the repr of a value, on one line and cut to 50 characters, for use in a message.

    >>> shown(list(range(1000)))
    '[0, 1, 2, 3, 4, 5, 6, 7...95, 996, 997, 998, 999]'
    """
    return clipped(re.sub(r"\n\s*", " ", without_numpy(repr(value))), 50)


def listing(items: Iterable[_Item], show: Callable[[_Item], str] = shown, most: int = 6) -> str:
    """Format up to `most` items as a comma-separated list, followed by the count of the rest.

    >>> listing("abcde", most=2)
    "'a', 'b' and 3 more"
    """
    items = list(items)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(show, items[:most])) + more


def counted(count: int, noun: str) -> str:
    """Return a count with its noun in the singular or plural, as in ``1 row`` or ``2 rows``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: object) -> str:
    """Return ``str(text)`` on one line and cut to 160 characters, for use in a message."""
    return clipped(" ".join(str(text).split()), _LONGEST_QUOTE)
