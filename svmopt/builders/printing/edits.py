"""A printed primal, with the terms and the constraints that a user added."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import cvxpy as cp

from svmopt.builders.printing.expressions import Writer
from svmopt.builders.printing.notation import Notation
from svmopt.display.formulas import ZERO, Formula, fill, joined, number, symbol
from svmopt.display.sheets import ProblemLayout, left_out

_MOST_EDITS = 12  # terms, and as many constraints


def with_edits(
    sheet: ProblemLayout,
    known: dict[int, Formula],
    terms: Sequence[cp.Expression],
    constraints: Sequence[cp.Constraint],
) -> ProblemLayout:
    """Return a printed primal with added terms and constraints appended.

    `known` holds the formulas of the primal's own variables, by their `id`. A user's variable whose
    name the primal uses already is printed with a number, as in ``w#2``.
    """
    text = sheet.text()
    taken_names = re.findall(r"\w+", text) + re.findall(r"[^\W_]+", text)
    writer = Writer(known, taken_names)

    def written(edits: Sequence[cp.Expression | cp.Constraint]) -> list[Formula]:
        """Return the first few edits as formulas, and a count of any that are left out."""
        return [*map(writer.formula, edits[:_MOST_EDITS]), *left_out(edits, _MOST_EDITS)]

    # A line can break only between terms, so a sum counts as its parts.
    summands: list[cp.Expression] = []
    for term in terms:
        summands += term.args if isinstance(term, cp.AddExpression) else [term]
    all_terms = [*sheet.terms, *written(summands)]
    return ProblemLayout(sheet.sense, all_terms, [*sheet.constraints, *written(constraints)])


def symbols_of(offered: Mapping[str, cp.Expression], notation: Notation) -> dict[int, Formula]:
    """Return the formulas of a primal's w, b, xi, C and other attributes, by each one's `id`."""
    svm = notation.svm
    known = {id(offered[name]): symbol(name) for name in svm.intercepts}
    shares = zip(svm.basis.sum(axis=0) / max(len(svm.basis), 1), svm.intercepts, strict=True)
    known[id(offered["b"])] = sum((number(s) * symbol(name) for s, name in shares if s), ZERO)
    known[id(offered["w"])] = notation.w
    known[id(offered["C"])] = notation.C

    xi, slacks = offered["xi"], notation.per_side("xi", "")
    if isinstance(xi, cp.AddExpression):  # cvxpy merges its terms into any longer sum
        known |= dict(zip(map(id, xi.args), slacks, strict=False))
    elif xi.variables():
        known[id(xi)] = fill("[%s]", "[%s]", joined(slacks)) if len(slacks) > 1 else slacks[0]
    return known
