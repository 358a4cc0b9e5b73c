"""A user's values inside our sentences: short, on one line, and harmless to a terminal."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

#: The most characters in a message that quotes a path or another library.
LONGEST = 500
_LONGEST_QUOTE = 160  # characters: two lines of a terminal

# Control and format characters, surrogates, and the separators of lines and of paragraphs.
_ACTIVE = frozenset(("Cc", "Cf", "Cs", "Zl", "Zp"))
# Since version 2, NumPy writes the label 'a' as np.str_('a').
_NUMPY_SCALAR = re.compile(
    r"""\bnp\.(?:str_|bytes_|u?int\d+|float\d+|complex\d+)"""
    r"""\((b?'(?:\\.|[^\\'])*'|b?"(?:\\.|[^\\"])*"|[\w.+-]+)\)|\bnp\.(True|False)_"""
)


def printable(text: str) -> str:
    r"""Return one line in which no character can move, recolour, hide or reorder the others.

    >>> print(printable("caf\xe9\x1b[2J\u202e\n"))
    café\x1b[2J\u202e\n
    """
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _ACTIVE else c for c in text)


def clipped(text: str, most: int = LONGEST) -> str:
    """Return printable text, with its middle cut out if it is longer than `most`."""
    text, half = printable(text), (most - 3) // 2
    return text if len(text) <= most else f"{text[:half]}...{text[-half:]}"


def without_numpy(text: str) -> str:
    """Return text with each NumPy scalar in it written as Python's own would be.

    >>> print(without_numpy("(np.str_('a)'), np.float64(-1e-05), np.True_)"))
    ('a)', -1e-05, True)
    """
    return _NUMPY_SCALAR.sub(r"\1\2", text)


@contextmanager
def short_refusals() -> Iterator[None]:
    """Clip the text of a refusal from a library that quotes whole arrays, as scikit-learn does."""
    try:
        yield
    except (TypeError, ValueError) as error:
        text = without_numpy(str(error))
        text = clipped(text) if len(text) > LONGEST else text
        if text != str(error):
            error.args = (text,)
        raise


def shown(value: object) -> str:
    """Return the repr of any value in a few words. Messages use it in the place of ``!r``.

    >>> shown(list(range(1000)))
    '[0, 1, 2, 3, 4, 5, 6, 7...95, 996, 997, 998, 999]'
    """
    return clipped(re.sub(r"\n\s*", " ", without_numpy(repr(value))), 50)


def listing(items: Iterable[Any], show: Callable[[Any], str] = shown, most: int = 6) -> str:
    """Return the first few items, and how many follow.

    >>> listing("abcde", most=2)
    "'a', 'b' and 3 more"
    """
    items = list(items)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(show, items[:most])) + more


def counted(count: int, noun: str) -> str:
    """Return ``1 row`` or ``2 rows``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: object) -> str:
    """Return the text of a backend's error or of a cvxpy expression, on one line of a message."""
    return clipped(" ".join(str(text).split()), _LONGEST_QUOTE)
