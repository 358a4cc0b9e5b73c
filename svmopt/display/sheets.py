"""One layout for every optimisation problem and derivation: aligned text, and LaTeX."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from svmopt.display.formulas import (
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
        lines = self._with_definitions()
        width = max(_HEAD_WIDTH, *(len(head.text) + 2 for head, formula in lines if formula))
        rows = (f"  {head.text:<{width}}{x.text}" if x else f"\n{head.text}" for head, x in lines)
        return "\n".join(row.rstrip() for row in rows)

    def latex(self) -> str:
        """Return the lines as an ``aligned`` environment."""
        rows = []
        for head, formula in self._with_definitions():
            if formula is not None:
                rows.append(rf"&{head.latex} &&{formula.latex} \\")
                continue
            if rows:
                rows[-1] += "[1.5ex]"
            rows.append(rf"&\rlap{{\textbf{{{head.text}}}}} \\")
        body = "\n".join(rows).removesuffix(r" \\")
        return f"\\begin{{aligned}}\n{body}\n\\end{{aligned}}"

    def _with_definitions(self) -> list[Line]:
        """Return the lines, and then those that define their symbols."""
        definitions = definitions_in(part for line in self.lines for part in line if part)
        # The shortest, which are the parameters and the sizes, come first.
        ordered = sorted(_with_shared_spaces(definitions), key=lambda line: len(line.text))
        has_titles = any(line.formula is None for line in self.lines)
        heading = [title("Symbols")] if has_titles and ordered else []
        return [*self.lines, *heading, *section("" if has_titles else "where", packed(ordered))]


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
    """Return the lines of some formulas, with a heading on the first. A long formula is broken."""
    heading = head if isinstance(head, Formula) else words(head)
    lines = [line for formula in formulas for line in _broken(formula)]
    return [Line(_NO_HEAD if k else heading, line) for k, line in enumerate(lines)]


def noted(line: Formula, *note: str | Formula) -> Formula:
    """Return a formula followed by a remark."""
    return continued(line, fill("  %s", r"\qquad %s", phrase(*note)))


def packed(parts: Sequence[Formula]) -> list[Formula]:
    """Return short formulas joined by semicolons, in as few lines as their order allows."""
    lines: list[Formula] = []
    for part in parts:
        if lines and len(lines[-1].text) + len(part.text) < _WIDTH - 2:
            part = joined([lines.pop(), part], ";  ", r";\quad ")
        lines.append(part)
    return lines


def _broken(formula: Formula) -> list[Formula]:
    """Return a formula in lines of at most `_WIDTH` characters, as far as it can be broken."""
    if len(formula.text) <= _WIDTH:
        return [formula]
    lines: list[Formula] = []
    for piece in formula.pieces:
        if not lines:
            lines.append(replace(piece, where=formula.where))
        elif len(lines[-1].text) + len(piece.text) < _WIDTH:
            lines[-1] = joined([lines[-1], piece], " ", " ")
        else:
            # Without an operand before it, LaTeX would space a sign as that of a number.
            lines.append(fill("    %s", r"\quad {}%s", piece))
    return lines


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
