"""Parse the text of one table cell as a number, a missing value, a level or a column name.

A level is one of the values of a categorical column.
"""

import ast
import re
import unicodedata
from collections.abc import Iterable

_TYPOGRAPHY = str.maketrans("−–－＋．，\xa0\u202f\u2009’", "---+.,   '")
_MISSING = frozenset(("", "?", "na", "n/a", "nan", "null", "<na>", "#n/a", "#value!", "#div/0!"))
_GAPS_AMONG_NUMBERS = frozenset((".", "None"))  # of SAS and Python; among words they may be levels
# What ``str`` makes of bytes, in either kind of quotes.
_BYTES_LITERAL = re.compile(r"""b(['"])(?:(?!\1)[ -\[\]-~]|\\[\\'tnr]|\\x[0-9a-f]{2})*\1""")
#: Stands for a formula whose value the workbook does not hold.
UNCOMPUTED = "#UNCOMPUTED!"
#: Stands for a list or a record in a Parquet file.
NESTED = "#NESTED!"
_BROKEN = "is a spreadsheet's error. Repair the formula, or empty the cell for a gap"
#: The cells that are neither a value nor a gap, each with what is wrong and how to mend it.
INVALID_CELLS = dict.fromkeys(
    ("#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"), _BROKEN
) | {
    UNCOMPUTED: "is a formula with no computed value. Open the workbook and save it again",
    NESTED: "is a list or a record. Give each of its entries a column",
}
_LABEL_NAMES = frozenset(("label", "labels", "class", "target"))
# By decimal mark. A bare trailing comma is a separator left behind, whereas "1." is a number.
_PLAIN = {
    ".": re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?(\d+(,\d+)?|,\d+)([eE][+-]?\d+)?"),
}
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([, '])\d{3}(\1\d{3})*(\.\d+)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([. '])\d{3}(\1\d{3})*(,\d+)?"),
}


def _ascii_number_text(cell: str) -> str:
    """Strip a cell, and replace typographic signs, spaces and marks by ASCII ones."""
    return cell.strip() if cell.isascii() else cell.strip().translate(_TYPOGRAPHY)


def plain_number(cell: str, decimal: str = ".") -> float | None:
    """Return the value of a number without thousands separators, or None.

    Unlike `float`, this refuses ``nan``, ``inf`` and ``1_0``.

    >>> plain_number(" −1,5e1", ","), plain_number("nan")
    (-15.0, None)
    """
    cell = _ascii_number_text(cell)
    return float(cell.replace(",", ".")) if _PLAIN[decimal].fullmatch(cell) else None


def grouped_number(cell: str, decimal: str) -> float | None:
    """Return the value of a number with thousands separators, or None.

    >>> grouped_number("1.234,5", ","), grouped_number("1.23,5", ",")
    (1234.5, None)
    """
    match = _GROUPED[decimal].fullmatch(_ascii_number_text(cell))
    return float(match[0].replace(match[1], "").replace(",", ".")) if match else None


def readings(cell: str) -> dict[str, float]:
    """Return the cell's value under each decimal mark that makes it a number.

    >>> readings("1,234")
    {'.': 1234.0, ',': 1.234}
    """
    values = {}
    for mark in ".,":
        value = plain_number(cell, mark)
        if value is None:
            value = grouped_number(cell, mark)
        if value is not None:
            values[mark] = value
    return values


def is_number(cell: str) -> bool:
    """Return whether the cell is a number under either decimal mark."""
    return plain_number(cell) is not None or bool(readings(cell))


def is_missing(cell: str) -> bool:
    """Return whether the cell is empty or a usual sign for a missing value."""
    return cell.strip().lower() in _MISSING


def is_missing_number(cell: str) -> bool:
    """Return whether the cell marks a missing value in a column of numbers or dates."""
    return is_missing(cell) or cell.strip() in _GAPS_AMONG_NUMBERS


def spell(value: object) -> str:
    """Return a value from a workbook or a data frame as the text of a cell.

    A float keeps every digit. One like 1.234 gains a zero, so that its point cannot be taken for a
    thousands separator. A date at midnight loses its time.

    >>> spell(1.234), spell(2.0), spell(True)
    ('1.2340', '2', 'True')
    """
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    text = str(value)
    if not isinstance(value, float):
        return text.removesuffix(" 00:00:00")
    has_three_decimals = text[-4:-3] == "." and "e" not in text
    return f"{text}0" if has_three_decimals else text.removesuffix(".0")


def without_bytes_notation(text: str) -> str:
    """Return the text ``x`` for the text ``b'x'``, and any other text as it is.

    An earlier release read the bytes in a Parquet file as ``b'x'``, and its models hold such levels
    and labels. A CSV file can hold the same spelling, and a model does not say which it came from.
    So such a level or label matches both spellings.

    >>> without_bytes_notation(str("café".encode())), without_bytes_notation("b'")
    ('café', "b'")
    """
    return spell(ast.literal_eval(text)) if _BYTES_LITERAL.fullmatch(text) else text


def clean(cell: str) -> str:
    """Return the text with single spaces and composed accents."""
    return unicodedata.normalize("NFC", " ".join(cell.replace("\u200b", "").split()))


def level_of(cell: str, keep_case: bool = False) -> str | None:
    """Return the canonical spelling of a categorical cell, or None if its value is missing.

    >>> level_of(" New  York"), level_of("2,0"), level_of("?")
    ('new york', '2', None)
    """
    if is_missing(cell):
        return None
    number = plain_number(cell, "," if "," in cell else ".")
    if number is not None and abs(number) < 2**53:  # beyond that, different codes round to one
        return repr(number + 0.0).removesuffix(".0")
    return clean(cell) if keep_case else clean(cell).casefold()


def loose_level(level: str | None) -> str | None:
    """Return a level without a final full stop, and with full-width letters as plain ones.

    >>> loose_level("ｒｅｄ."), loose_level("u.s.")
    ('red', 'u.s')
    """
    if level is None:
        return None
    plain = unicodedata.normalize("NFKC", level)
    return plain.removesuffix(".") or plain


def name_key(cell: str) -> str:
    """Return a column name in lower case and with single spaces, for comparing names."""
    # numpy.savetxt writes "# " before the first name.
    return unpadded(clean(cell)).casefold().removeprefix("# ")


def unpadded(cell: str) -> str:
    """Return a number's text without a final zero in the fourth decimal place: 1.234 for 1.2340.

    `spell` adds that zero so that the point cannot be taken for a thousands separator. Any other
    cell is returned unchanged.
    """
    return cell[:-1] if cell.endswith("0") and re.fullmatch(r"-?\d+\.\d{4}", cell) else cell


def is_label_name(cell: str) -> bool:
    """Return whether a column name is label, labels, class or target, in any case."""
    return name_key(cell) in _LABEL_NAMES


#: The values of the option ``--letter-case``.
LETTER_CASES = ("merge", "keep")
# Shorter texts are often codes in which case has a meaning, such as the genotypes AA, Aa and aa.
_FEWEST_LETTERS = 3
_SHORT_WORDS = frozenset(("no", "ok", "on", "off", "up", "good"))


def case_conflicts(entries: Iterable[str]) -> list[str]:
    """Return entries that differ only in case and may mean different things, or an empty list.

    An ordinary word in lower case, upper case or with a capital is the same word.

    >>> case_conflicts(["Red", "RED", "AA", "Aa"])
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
    """Return whether text is ordinary words, and not a short code whose case may matter."""
    words = re.findall(r"[^\W\d_]+", text)
    letters = set("".join(words).casefold())
    is_long = len(letters) >= _FEWEST_LETTERS or text.casefold() in _SHORT_WORDS
    return is_long and all(word.islower() or word.isupper() or word.istitle() for word in words)
