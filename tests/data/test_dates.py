"""Dates in text, against the spellings that ``strftime`` writes."""

from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from svmopt.data.dates import fitting_formats, looks_like_date, parse_date

SPELLINGS = {
    "%Y-%m-%d %H:%M": None,
    "%Y/%m/%d %H:%M:%S": None,
    "%Y-%m-%dT%H:%M:%SZ": None,
    "%d.%m.%Y %H:%M": "dmy",
    "%d/%m/%y %H:%M": "dmy",
    "%m/%d/%Y %I:%M %p": "mdy",
    "%d-%b-%y %H:%M": None,
    "%B %d, %Y %H:%M": None,
    "%a, %d %b %Y %H:%M:%S +0000": None,
}


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)), st.sampled_from(list(SPELLINGS)))
def test_a_written_date_is_read_back(moment, spelling):
    moment = moment.replace(second=0, microsecond=0)
    assert looks_like_date(moment.strftime(spelling))
    assert parse_date(moment.strftime(spelling), SPELLINGS[spelling]) == moment


def test_an_offset_is_converted_to_utc():
    assert parse_date("2024-01-01T00:30+01:00") == datetime(2023, 12, 31, 23, 30)


@pytest.mark.parametrize("cell", ["2024-02-30", "01/02/2024", "1.2.10", "12:30", "5 Foo 2024", ""])
def test_what_is_no_date_or_needs_an_order_gives_none(cell):
    assert parse_date(cell) is None


def test_the_training_format_settles_a_tie_only_between_the_same_separators():
    assert fitting_formats(["01/02/2024"], "m/d/y") == ["m/d/y"]
    assert fitting_formats(["01/02/2024"], "d.m.y") == ["d/m/y", "m/d/y"]
    assert fitting_formats(["01/02/2024", "13/02/2024"], "m/d/y") == ["d/m/y"]
    assert fitting_formats(["02/13/2024", "13/02/2024"]) == []
