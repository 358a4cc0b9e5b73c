"""Whether entries that differ only in letter case are one category or several."""

import re
from collections.abc import Iterable

from svmopt.data.cells import clean

#: The values of the option ``--letter-case``.
LETTER_CASES = ("merge", "keep")
# Shorter texts are often codes in which case has a meaning, such as the genotypes AA, Aa and aa.
_FEWEST_LETTERS = 3
_SHORT_WORDS = frozenset(("no", "ok", "on", "off", "up", "good"))


def doubtful_spellings(entries: Iterable[str]) -> list[str]:
    """Return entries that differ only in case and may mean different things, or an empty list.

    An ordinary word in lower case, upper case or with a capital is the same word.

    >>> doubtful_spellings(["Red", "RED", "AA", "Aa"])
    ['AA', 'Aa']
    """
    groups: dict[str, list[str]] = {}
    for entry in dict.fromkeys(map(clean, entries)):
        groups.setdefault(entry.casefold(), []).append(entry)
    for spellings in groups.values():
        if len(spellings) > 1 and not all(map(_is_ordinary_text, spellings)):
            return spellings
    return []


def _is_ordinary_text(text: str) -> bool:
    words = re.findall(r"[^\W\d_]+", text)
    letters = set("".join(words).casefold())
    is_long = len(letters) >= _FEWEST_LETTERS or text.casefold() in _SHORT_WORDS
    return is_long and all(word.islower() or word.isupper() or word.istitle() for word in words)
