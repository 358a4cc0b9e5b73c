"""One layout for every optimisation problem: aligned text, and LaTeX in a notebook."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from svmopt.display.formulas import (
    ELLIPSIS,
    ZERO,
    Formula,
    as_text,
    definitions_in,
    fill,
    joined,
    phrase,
    words,
)
from svmopt.display.words import printable

_WIDTH = 80  # characters of plain text, beyond which terms and definitions start a new line
_MOST_DEFINITIONS = 30


@dataclass(frozen=True)
class ProblemLayout:
    """A problem as a textbook sets it out. Its symbols bring their own definitions."""

    sense: str
    terms: Sequence[Formula]
    constraints: Sequence[Formula]

    def text(self) -> str:
        """Return the problem as aligned plain text."""
        return "\n".join(f"  {head:<12}{line.text}" for head, line in self.lines())

    def latex(self) -> str:
        """Return the problem as an ``aligned`` environment."""
        rows = (rf"&{as_text(head)} &&{line.latex}" for head, line in self.lines())
        return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"

    def lines(self) -> Iterator[tuple[str, Formula]]:
        """Yield each line, with the heading that it opens if it does."""
        first, *rest = [term for term in self.terms if term != ZERO] or [ZERO]
        definitions = definitions_in([*self.terms, *self.constraints])
        # The shortest, which are the parameters and the sizes, come first.
        shown = sorted(definitions[:_MOST_DEFINITIONS], key=lambda line: len(line.text))
        shown += left_out(definitions, _MOST_DEFINITIONS)
        terms = _wrapped([first, *(term.signed() for term in rest)], " ", " ")
        sections = {
            # Without an operand before it, LaTeX would space a sign as that of a number.
            self.sense: [terms[0], *(fill("%s", "{}%s", line) for line in terms[1:])],
            "subject to": self.constraints,
            "where": _wrapped(shown, ";  ", r";\quad "),
        }
        for head, lines in sections.items():
            yield from ((head * (not k), line) for k, line in enumerate(lines))


class Typeset:
    """A problem that prints as its `sheet`, under its `title`."""

    def title(self) -> str:
        raise NotImplementedError

    def sheet(self) -> ProblemLayout:
        raise NotImplementedError

    def to_latex(self) -> str:
        """Return the problem as LaTeX for math mode, with no delimiters and no title."""
        return self.sheet().latex()

    def __repr__(self) -> str:
        return f"{printable(self.title())}\n{self.sheet().text()}"

    __str__ = __repr__

    def _repr_latex_(self) -> str:
        body = rf"{as_text(self.title())} \\[1ex] {self.to_latex()}"
        return rf"$\displaystyle \begin{{array}}{{l}} {body} \end{{array}}$"


def noted(line: Formula, *note: str | Formula) -> Formula:
    """Return a line with a remark at its right."""
    return fill("%s   %s", r"%s \qquad %s", line, phrase(*note))


def left_out(items: Sequence[object], shown: int) -> list[Formula]:
    """Return the mark for all but the first few items, if there are more."""
    more = len(items) - shown
    return [joined([ELLIPSIS, words(f"({more:,} more)")], " ", r"\,")] if more > 0 else []


def _wrapped(parts: Sequence[Formula], text: str, latex: str) -> list[Formula]:
    """Return the parts in as few lines as they fit, with a separator between neighbours."""
    lines: list[Formula] = []
    for part in parts:
        if lines and len(lines[-1].text + text + part.text) <= _WIDTH:
            part = joined([lines.pop(), part], text, latex)
        lines.append(part)
    return lines
