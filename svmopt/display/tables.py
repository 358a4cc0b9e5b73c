"""One table layout for every result: aligned text, and escaped HTML in a notebook."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from svmopt.display.words import printable

if TYPE_CHECKING:
    import pandas

# These HTML classes keep MathJax 2 and 3 from typesetting a user's text between dollar signs.
_NO_FORMULAS = "tex2jax_ignore mathjax_ignore"


@dataclass(frozen=True)
class Table:
    """A table of text for display, with a title and an optional header.

    `lead` is a sentence that is printed above the title, and `notes` are printed below the rows.
    """

    title: str
    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()
    notes: Sequence[str] = ()
    lead: str = ""

    def text(self) -> str:
        """Return the table as aligned plain text."""
        given = [self.header, *self.rows] if self.header else self.rows
        rows = [list(map(printable, row)) for row in given]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        lead = f"{printable(self.lead)}\n" if self.lead else ""
        return lead + "\n  ".join(map(printable, [self.title, *lines, *self.notes]))

    def html(self) -> str:
        """Return the table as HTML, with every piece of text escaped."""

        def line(cells: Sequence[str], tag: str) -> str:
            """Return one HTML table row, with each cell in the element `tag`."""
            row = (f'<{tag} style="{_style(cell)}">{_escape(cell)}</{tag}>' for cell in cells)
            return f"<tr>{''.join(row)}</tr>"

        head = f"<thead>{line(self.header, 'th')}</thead>" if self.header else ""
        body = "".join(line(row, "td") for row in self.rows)
        notes = "".join(f"<p>{_escape(note)}</p>" for note in self.notes)
        lead = f"<p>{_escape(self.lead)}</p>" if self.lead else ""
        return (
            f'<div class="{_NO_FORMULAS}">{lead}<p><strong>{_escape(self.title)}</strong></p>'
            f"<table>{head}<tbody>{body}</tbody></table>{notes}</div>"
        )


class Tabular:
    """A base class for results that print as a table, in plain text or in HTML."""

    def table(self) -> Table:
        """Return the table that displays this result."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        """Return the table as HTML, for display in a notebook."""
        return self.table().html()


def data_frame(data: object, index: object = None) -> pandas.DataFrame:
    """Return ``pandas.DataFrame(data, index)``, importing pandas only now."""
    try:
        import pandas
    except ImportError:
        raise ImportError("A data frame needs pandas: pip install pandas") from None
    return pandas.DataFrame(data, index)


def with_plain_text(frame: pandas.DataFrame) -> pandas.DataFrame:
    """Make a notebook show the text in a pandas data frame literally, and return that frame.

    Jupyter typesets text between dollar signs as LaTeX, which would garble a name that holds two
    of them. This changes only how this one frame is displayed, and not its data.
    """
    # Set on the instance, so that it stays a plain DataFrame and no option of pandas changes.

    def as_html() -> str | None:
        """Return the HTML table that a notebook shows for the data frame.

        The table is the one that pandas writes. It is put in a ``<div>`` whose classes tell
        MathJax, the notebook's LaTeX renderer, to leave the text as it is. The result is None if
        HTML output is turned off in pandas.
        """
        page = type(frame)._repr_html_(frame)
        return page and f'<div class="{_NO_FORMULAS}">{page}</div>'

    vars(frame)["_repr_html_"] = as_html
    return frame


def _style(cell: str) -> str:
    """Return the CSS style of a table cell: left-aligned, and unbroken if it has no space."""
    # A browser would break a figure such as 1e-15 after its minus sign.
    return "text-align:left" if " " in cell else "text-align:left;white-space:nowrap"


def _escape(text: str) -> str:
    """Return text with its control characters and HTML special characters escaped."""
    return html.escape(printable(text))


def percent(share: float) -> str:
    """Return a share as a percentage, to two digits.

    >>> percent(1), percent(0.000123)
    ('100%', '0.012%')
    """
    return f"{float(f'{100 * share:.2g}'):g}%"


def brief(values: Sequence[object] | NDArray[np.generic], most: int = 6) -> str:
    """Format a vector as text, with at most `most` entries and then its length.

    >>> brief([0.5, 2, 1e-9], most=2)
    '[0.5, 2, ... (3 in all)]'
    """
    shown = [f"{value:.6g}" if isinstance(value, float) else str(value) for value in values[:most]]
    more = [f"... ({len(values):,} in all)"] if len(values) > most else []
    return f"[{', '.join(shown + more)}]"
