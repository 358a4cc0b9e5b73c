"""Tables as LaTeX, for a paper or a handout. pdflatex compiles them, and text stays text."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import TypeAlias

from svmopt.display.formulas import Formula, symbol
from svmopt.display.words import printable

#: A string is shown as it is, and a formula is typeset as mathematics.
Cell: TypeAlias = str | Formula

_REPLACEMENTS = {c: "\\" + c for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",  # the text fonts have only curly quotes
    # At the start of a row, these two would be read as an argument of the line break before it.
    "[": "{[}",
    "*": "{*}",
}
# Besides ASCII, the characters that pdflatex reads from UTF-8 and has in its default fonts.
_TYPESET = re.compile("[ -~¡-ª¬®-º¼-ÏÑ-Ýß-ïñ-ýÿ-ăĆ-ďĒ-ėĚ-ĥĨ-ĭİıĹ-ľŁ-ňŌ-ťŨ-űŴ-žȘ-ț–—‘’“”…€]")
_LIGATURE = re.compile(r"([-',])(?=\1)")  # TeX would join "--" into a dash
# Notes are wrapped at the table's own width, or at this many characters if that is more.
_MIN_NOTE_WIDTH = 50
_COLUMN_GAP = 3  # in characters


def tabular(
    header: Sequence[Cell],
    rows: Sequence[Sequence[Cell]],
    *,
    align: str | None = None,
    notes: Sequence[str] = (),
) -> str:
    r"""Return a LaTeX ``tabular`` environment. It needs no package beyond what its formulas need.

    `align` has "l", "c" or "r" for each column, and is all "l" by default. `notes` are set in small
    type under the rows.

    >>> print(tabular(["name", symbol("xi")], [["R&D", "50%"]], align="lr"))
    \begin{tabular}{lr}
    \hline\noalign{\smallskip}
    name & $\xi$ \\
    \noalign{\smallskip}\hline\noalign{\smallskip}
    R\&D & 50\% \\
    \noalign{\smallskip}\hline
    \end{tabular}
    """
    columns = zip(header, *rows, strict=True)
    width = sum(max(map(_length, column)) + _COLUMN_GAP for column in columns)
    wrapped = [line for note in notes for line in textwrap.wrap(note, max(width, _MIN_NOTE_WIDTH))]
    span = rf"\multicolumn{{{len(header)}}}{{l}}"
    lines = [
        rf"\begin{{tabular}}{{{align or 'l' * len(header)}}}",
        r"\hline\noalign{\smallskip}",
        _row(header),
        r"\noalign{\smallskip}\hline\noalign{\smallskip}",
        *map(_row, rows),
        r"\noalign{\smallskip}\hline",
        *(rf"{span}{{\footnotesize {escape(line)}}} \\" for line in wrapped),
        r"\end{tabular}",
    ]
    return "\n".join(lines)


def figure(text: str) -> Cell:
    r"""Return the cell for a number that is already formatted, which keeps all its digits.

    Text that is not a number, such as "50%", stays as it is.

    >>> figure("3.0e-10").latex, figure("1e-03").latex, figure("-1,350").latex
    ('3.0 \\times 10^{-10}', '10^{-3}', '-1{,}350')
    """
    found = re.fullmatch(r"(-?(?:[\d,.]+|inf))(?:e([+-]\d+))?", text)
    if not found:
        return text
    digits = found[1].replace(",", "{,}").replace("inf", r"\infty")
    exponent = int(found[2] or 0)
    if not exponent:
        return Formula(text, digits)
    power = f"10^{{{exponent}}}"
    return Formula(text, power if digits == "1" else rf"{digits} \times {power}")


def escape(text: str) -> str:
    r"""Return LaTeX for text mode that shows `text` as it is.

    A character that pdflatex would refuse is shown as its escape sequence in Python.

    >>> print(escape("café_1 --α 中"))
    café\_1 -{}-$\alpha$ \textbackslash{}u4e2d
    """
    text = unicodedata.normalize("NFC", printable(text))
    return _LIGATURE.sub(r"\1{}", "".join(map(_character, text)))


def _character(character: str) -> str:
    """Return the LaTeX for one character in text mode."""
    if _TYPESET.match(character):
        return _REPLACEMENTS.get(character, character)
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    if greek:
        name = greek[2].lower().replace("lamda", "lambda")  # Unicode's spelling
        letter = symbol(name if greek[1] == "SMALL" else name.title()).latex
        if not letter.startswith(r"\text"):
            return f"${letter}$"
    return escape(ascii(character)[1:-1])


def _row(cells: Sequence[Cell]) -> str:
    """Return one row of a ``tabular``. Space follows a row of fractions, so that none touch."""
    row = " & ".join(escape(cell) if isinstance(cell, str) else f"${cell.latex}$" for cell in cells)
    return row + (r" \\[3pt]" if r"\frac" in row else r" \\")


def _length(cell: Cell) -> int:
    """Return the number of characters in a cell's plain text."""
    return len(cell if isinstance(cell, str) else cell.text)
