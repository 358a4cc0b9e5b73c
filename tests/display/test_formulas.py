"""Numbers and text inside a formula."""

import math

import pytest

from svmopt.display.formulas import as_text, number


@pytest.mark.parametrize(
    ("value", "text", "latex"),
    [
        (-0.0, "0", "0"),
        (1 / 3, "0.333333", "0.333333"),
        (1.0000001, "1.0000001", "1.0000001"),
        (1e-7, "1e-07", "10^{-7}"),
        (-2.5e20, "-2.5e+20", r"-2.5 \cdot 10^{20}"),
        (-math.inf, "-inf", r"-\infty"),
        (math.nan, "nan", r"\text{nan}"),
    ],
)
def test_numbers(value, text, latex):
    assert (number(value).text, number(value).latex) == (text, latex)


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("e\u0301 中", "\\text{\xe9 中}"),
        ("\ue000", r"{\backslash}\text{ue000}"),
        ("1\u0301", r"\text{1}{\backslash}\text{u0301}"),
        ("\u2260", r"{\backslash}\text{u2260}"),
        ("<b>", r"{<}\text{b}{>}"),
        ("}%\n", r"\}\%{\backslash}\text{n}"),
    ],
)
def test_text_that_a_renderer_would_obey_or_refuse(text, latex):
    assert as_text(text) == latex
