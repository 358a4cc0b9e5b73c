"""A primal's sheet, with the terms and the constraints that a user added."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import cvxpy as cp

from svmopt.builders.printing.expressions import Writer
from svmopt.builders.printing.rows import Rows
from svmopt.display.formulas import ZERO, Formula, fill, joined, number, symbol
from svmopt.display.sheets import ProblemLayout, left_out

_MOST_EDITS = 12  # terms, and as many constraints


def with_edits(
    sheet: ProblemLayout,
    known: dict[int, Formula],
    terms: Sequence[Any],
    constraints: Sequence[Any],
) -> ProblemLayout:
    """Return a sheet with more lines. Their names give way to those that it has already."""
    text = sheet.text()
    writer = Writer(known, re.findall(r"\w+", text) + re.findall(r"[^\W_]+", text))

    def written(edits: Sequence[Any]) -> list[Formula]:
        return [*map(writer.formula, edits[:_MOST_EDITS]), *left_out(edits, _MOST_EDITS)]

    # A line can break only between terms, so a sum counts as its parts.
    sums = (term.args if isinstance(term, cp.AddExpression) else [term] for term in terms)
    terms = [part for parts in sums for part in parts]
    return ProblemLayout(
        sheet.sense, [*sheet.terms, *written(terms)], [*sheet.constraints, *written(constraints)]
    )


def symbols_of(primal: Any, rows: Rows) -> dict[int, Formula]:
    """Return the formula of each expression that a primal offers its user, by its `id`."""
    svm, slacks = rows.svm, rows.each("xi", "")
    known = {id(getattr(primal, name)): symbol(name) for name in svm.intercepts}
    shares = zip(svm.basis.sum(axis=0) / max(len(svm.basis), 1), svm.intercepts, strict=True)
    b = sum((number(share) * symbol(name) for share, name in shares if share), ZERO)
    known |= {id(primal.b): b, id(primal.w): rows.w, id(primal.C): rows.C}
    if isinstance(primal.xi, cp.AddExpression):  # cvxpy merges its terms into any longer sum
        return known | dict(zip(map(id, primal.xi.args), slacks, strict=False))
    if primal.xi.variables():
        known[id(primal.xi)] = fill("[%s]", "[%s]", joined(slacks)) if slacks[1:] else slacks[0]
    return known
