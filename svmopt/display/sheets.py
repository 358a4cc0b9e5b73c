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
    """An optimisation problem laid out for printing: objective, constraints and definitions.

    `sense` is the first heading, such as "minimize", and `terms` are the terms of the objective.
    """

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
        """Yield each line as (heading, formula). Only a section's first line has a heading."""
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
            for k, line in enumerate(lines):
                yield (head if k == 0 else ""), line


class Typeset:
    """A base class for problems that print as mathematics, in plain text or in LaTeX."""

    def title(self) -> str:
        """Return the line that is printed above the problem."""
        raise NotImplementedError

    def sheet(self) -> ProblemLayout:
        """Return the objective and the constraints, laid out for printing."""
        raise NotImplementedError

    def to_latex(self) -> str:
        """Return the problem as LaTeX for math mode, with no delimiters and no title."""
        return self.sheet().latex()

    def __repr__(self) -> str:
        return f"{printable(self.title())}\n{self.sheet().text()}"

    __str__ = __repr__

    def _repr_latex_(self) -> str:
        """Return the title and the problem as LaTeX, for display in a notebook."""
        body = rf"{as_text(self.title())} \\[1ex] {self.to_latex()}"
        return rf"$\displaystyle \begin{{array}}{{l}} {body} \end{{array}}$"


def noted(line: Formula, *note: str | Formula) -> Formula:
    """Return a formula followed by a remark on the same line."""
    return fill("%s   %s", r"%s \qquad %s", line, phrase(*note))


def left_out(items: Sequence[object], shown: int) -> list[Formula]:
    """Return ``[... (k more)]``, a formula that counts the items after the first `shown`, or []."""
    more = len(items) - shown
    return [joined([ELLIPSIS, words(f"({more:,} more)")], " ", r"\,")] if more > 0 else []


def _wrapped(parts: Sequence[Formula], text: str, latex: str) -> list[Formula]:
    """Join formulas into lines of at most `_WIDTH` characters, with the given separators."""
    lines: list[Formula] = []
    for part in parts:
        if lines and len(lines[-1].text + text + part.text) <= _WIDTH:
            part = joined([lines.pop(), part], text, latex)
        lines.append(part)
    return lines
