"""A LaTeX table compiles whatever its text, and shows that text."""

import pytest
from cases.typesetting import typeset

from svmopt.display.formulas import number, symbol
from svmopt.display.latex import escape, tabular


def test_text_opens_no_command(tmp_path):
    texts = [r"\input{x}", "[1cm] 50% & #1", "*$a$", "a--b <c> |d|", "}{", "two\nlines"]
    table = tabular(["name"], [[text] for text in texts], notes=[r"\end{tabular} 1%"])
    page = typeset(table, tmp_path)
    for text in [*texts[:-1], r"two\nlines", r"\end{tabular} 1%"]:
        assert text in page


def test_every_character_compiles(tmp_path):
    codes = [*range(0x400), *range(0x2000, 0x2130), 0x4E2D, 0xDC80, 0x1F600]
    page = typeset(" ".join(escape(chr(code)) for code in codes), tmp_path)
    for shown in ("ß", "α", "λ", r"\u4e2d", r"\U0001f600"):
        assert shown in page


def test_a_formula_is_typeset_and_fractions_get_room(tmp_path):
    table = tabular([symbol("alpha")], [[number(1) / number(3)], [number(2e-9)]], align="r")
    assert r"$\frac{1}{3}$ \\[3pt]" in table
    assert "2 · 10" in typeset(table, tmp_path)


def test_a_row_must_be_as_long_as_the_header():
    with pytest.raises(ValueError, match="shorter"):
        tabular(["a", "b"], [["1"]])
