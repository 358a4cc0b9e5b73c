"""One layout for every optimisation problem and derivation: aligned text, and LaTeX."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from svmopt.display.formulas import (
    GREEK,
    Formula,
    as_text,
    continued,
    definitions_in,
    fill,
    joined,
    phrase,
    words,
)
from svmopt.display.words import printable

_WIDTH = 80  # characters of plain text, beyond which terms and definitions start a new line
_TYPESET_WIDTH = 74  # the same for LaTeX, to fit a page with margins of an inch
_HEAD_WIDTH = 12
_NO_HEAD = Formula("", "")


class TooLargeToPrint(ValueError):
    """Raised when a problem has more parts than a reader could take in."""


class Line(NamedTuple):
    """A formula, and the heading to its left. A line that has no formula is a title."""

    head: Formula
    formula: Formula | None


@dataclass(frozen=True)
class Sheet:
    """Lines of mathematics, which print with the definitions of their symbols below them."""

    lines: Sequence[Line]

    def text(self) -> str:
        """Return the lines as aligned plain text."""
        lines = _broken(self._with_definitions(), len, _WIDTH)
        width = max(_HEAD_WIDTH, *(len(head.text) + 2 for head, formula in lines if formula))
        rows = (f"  {head.text:<{width}}{x.text}" if x else f"\n{head.text}" for head, x in lines)
        return "\n".join(row.rstrip() for row in rows)

    def latex(self) -> str:
        """Return the lines as an ``aligned`` environment.

        A sheet with several parts has small sums and fractions, so that it fits on a page.
        """
        style = r"\textstyle " if self._has_titles else ""
        rows = []
        for head, formula in _broken(self._with_definitions(), _typeset_width, _TYPESET_WIDTH):
            if formula is not None:
                # The braces keep a leading minus sign from being spaced as a subtraction.
                rows.append(rf"&{head.latex} &&{{{style}{formula.latex}}} \\")
                continue
            if rows:
                rows[-1] += "[0.5ex]"
            rows.append(rf"&\rlap{{\textbf{{{head.text}}}}} \\")
        body = "\n".join(rows).removesuffix(r" \\")
        return f"\\begin{{aligned}}\n{body}\n\\end{{aligned}}"

    @property
    def _has_titles(self) -> bool:
        """Whether the sheet is divided into parts."""
        return any(line.formula is None for line in self.lines)

    def _with_definitions(self) -> list[Line]:
        """Return the lines, and then those that define their symbols."""
        definitions = definitions_in(part for line in self.lines for part in line if part)
        # The shortest, which are the parameters and the sizes, come first.
        ordered = sorted(_with_shared_spaces(definitions), key=lambda line: len(line.text))
        heading = [title("Symbols")] if self._has_titles and ordered else []
        return [*self.lines, *heading, *section("" if heading else "where", packed(ordered))]


class Typeset:
    """A base class for objects that print as mathematics, in plain text or in LaTeX."""

    def title(self) -> str:
        """Return the line that is printed above the mathematics."""
        raise NotImplementedError

    def sheet(self) -> Sheet:
        """Return the mathematics, laid out for printing."""
        raise NotImplementedError

    def to_latex(self) -> str:
        """Return the mathematics as LaTeX for math mode, with no delimiters and no title.

        It needs the packages amsmath and amssymb. Raises ValueError if it is too large to print.
        """
        return self.sheet().latex()

    def __repr__(self) -> str:
        try:
            body = self.sheet().text()
        except TooLargeToPrint as error:
            body = f"  {error}"
        return f"{printable(self.title())}\n{body}"

    __str__ = __repr__

    def _repr_latex_(self) -> str | None:
        """Return the title and the mathematics as LaTeX for a notebook, or None if too large."""
        try:
            body = rf"{as_text(self.title())} \\[1ex] {self.to_latex()}"
        except TooLargeToPrint:
            return None
        return rf"$\displaystyle \begin{{array}}{{l}} {body} \end{{array}}$"


def require_printable(count: int, limit: int, things: str) -> None:
    """Raise `TooLargeToPrint` if a problem's `count` of some `things` exceeds the limit."""
    if count > limit:
        raise TooLargeToPrint(
            f"This problem is too large to print: it has more than {limit} {things}. State what a "
            "loop builds as one vector expression. Solving and checking have no such limit."
        )


def title(text: str) -> Line:
    """Return a line that heads a part of a sheet. `text` is svmopt's own, and is not escaped."""
    return Line(words(text), None)


def section(head: str | Formula, formulas: Sequence[Formula]) -> list[Line]:
    """Return a line for each formula, with a heading on the first."""
    heading = head if isinstance(head, Formula) else words(head)
    return [Line(_NO_HEAD if k else heading, formula) for k, formula in enumerate(formulas)]


def noted(line: Formula, *note: str | Formula) -> Formula:
    """Return a formula followed by a remark."""
    return continued(line, fill("  %s", r"\qquad %s", phrase(*note)))


def packed(parts: Sequence[Formula]) -> list[Formula]:
    """Return formulas joined by semicolons into one, unless one of them fills a line."""
    if any(len(part.text) > _WIDTH for part in parts):
        return list(parts)
    pieces = [fill("%s; ", r"%s;\quad", part) for part in parts[:-1]]
    return [continued(*pieces, replace(parts[-1], split=()))] if parts else []


def _broken(lines: Sequence[Line], width: Callable[[str], int], limit: int) -> list[Line]:
    """Return lines with each formula broken between its pieces where it is wider than `limit`."""
    result = []
    for head, formula in lines:
        if formula is None:
            result.append(Line(head, None))
            continue
        current, *pieces = formula.pieces
        parts = []
        for piece in pieces:
            if width(f"{current.text} {piece.text}") <= limit:
                current = joined([current, piece], " ", " ")
                continue
            parts.append(current)
            # Without an operand before it, LaTeX would space a sign as that of a number.
            is_negation = re.match(r"-\S", piece.text)
            indent = r"\quad %s" if is_negation else r"\quad {}%s"
            is_list = current.text.endswith("; ")
            current = piece if is_list else fill("    %s", indent, piece)
        result += section(head, [*parts, current])
    return result


def _typeset_width(text: str) -> int:
    """Return roughly how many characters wide a formula's plain text is once it is typeset."""
    return len(re.sub(rf"{GREEK}|sum|\|\||[_^]\w", "x", text))


def _with_shared_spaces(definitions: Sequence[Formula]) -> list[Formula]:
    """Return definitions with those of one space joined, as ``alpha, xi in R^n``."""
    names: dict[Formula, list[Formula]] = {}
    others = []
    for definition in definitions:
        match definition.pieces:
            case (name, space) if space.text.startswith("in "):
                names.setdefault(space, []).append(name)
            case _:
                others.append(definition)
    return [*(continued(joined(group), space) for space, group in names.items()), *others]
