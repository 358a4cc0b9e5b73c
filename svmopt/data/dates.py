"""Dates written as text.

A date format names the order of the parts and the separator between them, such as ``d/m/y``.
Only dates like 01/02/2024 need one. A four-digit year in front, or a month's name, settles the
order by itself.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, time

from svmopt.data.cells import clean

ORDERS = ("dmy", "mdy", "ymd")

_TIME = r"(?:(?:T|,? )(?P<time>\d\d?:\d\d.*))?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WORD = r"[^\W\d_]{3,10}\.?"  # a month in another language, which is refused and not made a level
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|\d\d)"
# Each way to write a date, with the order of its parts. None means that the order is not shown.
_SHAPES = {
    r"\d{4}(?P<mark>[-/.])\d\d?(?P=mark)\d\d?": "ymd",
    rf"\d\d?(?P<mark>[-/])\d\d?(?P=mark){_YEAR}": None,
    r"\d\d?(?P<mark>\.) ?\d\d?\. ?\d{4}": None,
    r"\d\d(?P<mark>\.)\d\d\.\d\d": None,  # two digits each, unlike a version such as 1.2.10
    rf"{_DAY}[-/ ]{_MONTH},?[-/ ]{_YEAR}": "dmy",
    rf"{_DAY} {_WORD} (?:19|20)\d\d": "dmy",
    rf"{_MONTH} {_DAY},? \d{{4}}": "mdy",
    r"(?:19|20)\d\d-(?:0[1-9]|1[0-2])": "ym",
    rf"{_MONTH}[- ]\d{{4}}": "my",
}
_PATTERNS = {
    re.compile(rf"{_WEEKDAY}(?P<date>{shape}){_TIME}", re.IGNORECASE): order
    for shape, order in _SHAPES.items()
}
_COMPACT = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(?:\.0)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:|$)")


def looks_like_date(cell: str) -> bool:
    """Return whether the cell has the shape of a date with separators, valid or not."""
    return _match_date(cell) is not None


def is_compact_date(cell: str) -> bool:
    """Return whether the cell is a date of eight digits, such as 20240131."""
    return _COMPACT.fullmatch(cell.strip()) is not None


def possible_formats(cell: str) -> list[str] | None:
    """Return the formats under which a cell such as 01/02/2024 is a valid date.

    The result is None if the cell is not shaped like a date, or if its shape fixes the order of
    day, month and year.

    >>> possible_formats("01/02/2024"), possible_formats("13.02.2024")
    (['d/m/y', 'm/d/y'], ['d.m.y'])
    """
    found = None if _ISO.match(cell) else _match_date(cell)
    if found is None:
        return None
    match, evident_order = found
    if evident_order is not None:
        return None
    separator = match["mark"]
    return [separator.join(order) for order in ORDERS if parse_date(cell, order) is not None]


def order_of(date_format: str) -> str:
    """Return the order of the parts in a date format: ``dmy`` for ``d/m/y``."""
    return re.sub("[^dmy]", "", date_format)


def fitting_formats(cells: Iterable[str], preferred: str | None = None) -> list[str]:
    """Return the formats, such as ``d/m/y``, under which all the cells are valid dates.

    There is one for each order of day, month and year. If `preferred` is among them, only that is
    returned. Cells whose shape fixes the order, and those that are valid under no format, play no
    part. The list is empty if no other cell remains, or if the cells contradict one another.
    """
    fitting: list[str] | None = None
    for formats in filter(None, map(possible_formats, cells)):
        orders = set(map(order_of, formats))
        fitting = formats if fitting is None else [f for f in fitting if order_of(f) in orders]
    if preferred is not None and preferred in (fitting or ()):
        return [preferred]
    return fitting or []


def parse_date(cell: str, order: str | None = None) -> datetime | None:
    """Return the date and time in a cell, or None if it holds none.

    `order` is one of `ORDERS`, for an ambiguous date such as 01/02/2024. A time with an offset is
    converted to UTC, and the result has no time zone.

    >>> parse_date("5 Jan 2024 1:30 PM"), parse_date("05/01/2024", "mdy")
    (datetime.datetime(2024, 1, 5, 13, 30), datetime.datetime(2024, 5, 1, 0, 0))
    """
    if _ISO.match(cell):  # a hundred times as fast as the general way
        with suppress(ValueError, OverflowError):
            return _in_utc(datetime.fromisoformat(cell))
    with suppress(ValueError, OverflowError):
        compact = _COMPACT.fullmatch(cell.strip())
        if compact:
            return datetime(int(compact[1]), int(compact[2]), int(compact[3]))
        found = _match_date(cell)
        if found:
            match, evident_order = found
            day = _parse_day(match["date"], evident_order or order or "")
            return _in_utc(datetime.combine(day, _parse_time(match["time"])))
    return None


def _match_date(cell: str) -> tuple[re.Match[str], str | None] | None:
    """Match a cell against the date patterns, and return the match and its order, or None.

    The order is one such as "dmy", or None if the pattern leaves it open, as for 01/02/2024.
    """
    text = clean(cell)
    for pattern, order in _PATTERNS.items():
        match = pattern.fullmatch(text)
        if match:
            return match, order
    return None


def _parse_day(text: str, order: str) -> datetime:
    """Parse a date whose day, month and year come in `order`, or raise ValueError."""
    words = re.findall(r"\d+|[^\W\d_]{3,}", text)
    parts = dict(zip(order, words, strict=True))
    month = parts["m"]
    year = parts["y"]
    month_code = "%m" if month.isdecimal() else "%b"
    year_code = "%Y" if len(year) == 4 else "%y"
    return datetime.strptime(
        f"{parts.get('d', 1)} {month[:3]} {year}", f"%d {month_code} {year_code}"
    )


def _parse_time(text: str | None) -> time:
    """Return a time of day on the 24-hour or the 12-hour clock, or raise ValueError."""
    if text is None:
        return time()
    text = text.upper().replace(" ", "").replace("UTC", "Z")
    if text.endswith(("AM", "PM")):
        return datetime.strptime(text, "%I:%M:%S%p" if text.count(":") == 2 else "%I:%M%p").time()
    return time.fromisoformat(text if text[2] == ":" else f"0{text}")


def _in_utc(moment: datetime) -> datetime:
    """Convert a datetime that has a time zone to naive UTC. Return any other unchanged."""
    return moment if moment.tzinfo is None else moment.astimezone(UTC).replace(tzinfo=None)
