"""The constraints and the objective of a cvxpy problem as formulas."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import cvxpy as cp

from svmopt.display.formulas import (
    ZERO,
    Formula,
    fill,
    joined,
    relation,
    symbol,
    words,
)
from svmopt.display.sheets import Line, Sheet, noted, require_printable, section
from svmopt.display.words import clipped
from svmopt.duality.printing.expressions import Writer
from svmopt.duality.printing.shapes import factors_of, reads_by_entry, summands_of, unbroadcast
from svmopt.duality.symbolic.names import names_in, rank_as_margins
from svmopt.duality.symbolic.normal_form import NormalForm
from svmopt.duality.symbolic.problem import SymbolicProblem

MOST_CONSTRAINTS = 40
_MOST_TERMS = 60
_LONGEST_LABEL = 40
_SIGNS = {cp.NonNeg: ">=", cp.NonPos: "<=", cp.Zero: "=", cp.PSD: ">>"}


def primal_sheet(stated: SymbolicProblem, sample_count: int) -> Sheet:
    """Return a problem with this many training rows laid out for printing, convex or not."""
    parts = [stated.objective, *stated.constraints]
    writer = Writer(names_in(parts), sample_count, features=stated.features)
    require_printable(len(stated.constraints), MOST_CONSTRAINTS, "constraints")
    objective, *constraints = NormalForm(is_checked=False)(parts)
    return Sheet(problem(writer, objective, constraints))


def problem(
    writer: Writer,
    objective: cp.Minimize | cp.Maximize,
    constraints: Sequence[cp.Constraint],
    alpha: cp.Variable | None = None,
) -> list[Line]:
    """Return the lines of a problem. The sum of a non-negative `alpha` is written as its 1-norm."""
    require_printable(len(constraints), MOST_CONSTRAINTS, "constraints")
    goal = total(writer, summands_of(objective.expr), alpha)
    return section(objective.NAME, [goal]) + section(
        "subject to", constraint_lines(writer, constraints)
    )


def total(
    writer: Writer, summands: Sequence[cp.Expression], alpha: cp.Variable | None = None
) -> Formula:
    """Return the formula of a sum. The sum of a non-negative `alpha` is written as its 1-norm."""
    require_printable(len(summands), _MOST_TERMS, "terms in one sum")
    return sum((writer.formula(_with_norm(term, alpha)) for term in summands), ZERO)


def constraint_lines(writer: Writer, constraints: Iterable[cp.Constraint]) -> list[Formula]:
    """Return the formulas of constraints, with two bounds on one variable joined in one line."""
    pending = list(constraints)
    lines = []
    while pending:
        first = pending.pop(0)
        other = next((c for c in pending if _as_interval(first, c) or _as_interval(c, first)), None)
        if other is None:
            lines.append(labelled(constraint(writer, first), first.label))
            continue
        pending = [c for c in pending if c is not other]
        lower, upper = (first, other) if _as_interval(first, other) else (other, first)
        lines.append(_chain(writer, [lower.args[0], *upper.args], "<=", upper))
    return lines


def constraint(writer: Writer, node: cp.Constraint) -> Formula:
    """Return the formula of a constraint, with an index if it reads better for each entry."""
    if isinstance(node, cp.constraints.Inequality | cp.constraints.Equality):
        left, sign, right = sides_of(node)
        return _chain(writer, [left, right], sign, node)
    if type(node) in _SIGNS:
        if isinstance(node, cp.PSD):
            return relation(writer.formula(node.args[0]), ">>", ZERO)
        return _chain(writer, [node.args[0], cp.Constant(0)], _SIGNS[type(node)], node)
    if isinstance(node, cp.SOC):
        head, tail = node.args
        size = cp.pnorm(tail, 2, axis=node.axis if head.size > 1 else None)
        return constraint(writer, size <= head)
    if not isinstance(node, cp.ExpCone | cp.PowCone3D):
        return writer.call(node)

    cone = fill(
        "%s_%s", "%s_{%s}", symbol("K"), words("exp" if isinstance(node, cp.ExpCone) else "pow")
    )
    with writer.indices(node.args[0].shape) as at:
        point = fill("(%s)", r"\left(%s\right)", joined(writer.formula(x, at) for x in node.args))
        if isinstance(node, cp.PowCone3D):
            cone = fill("%s(%s)", "%s(%s)", cone, writer.formula(node.alpha, at))
    return _for_all(relation(point, "in", cone), at)


def sides_of(node: cp.Constraint) -> tuple[cp.Expression, str, cp.Expression]:
    """Return the left side, the sign and the right side of an inequality or an equation.

    cvxpy keeps ``u >= v`` as ``v <= u``. A constant goes on the right, and the scores on the left
    unless they bound a plain variable.
    """
    left, right = node.args
    if isinstance(node, cp.constraints.Equality):
        return left, "=", right
    ranks = [rank_as_margins(side <= 0)[:2] for side in (left, right)]
    is_slack = isinstance(right, cp.Variable) and ranks[0][0]
    is_reversed = left.is_constant() or is_slack or ranks[0] < ranks[1]
    return (right, ">=", left) if is_reversed else (left, "<=", right)


def labelled(formula: Formula, label: object) -> Formula:
    """Return a constraint's formula with its label in parentheses, if it has one."""
    return formula if label is None else noted(formula, f"({clipped(str(label), _LONGEST_LABEL)})")


def _chain(
    writer: Writer, sides: Sequence[cp.Expression], sign: str, like: cp.Constraint
) -> Formula:
    """Return expressions joined by one sign, with an index if the constraint `like` needs one."""
    with writer.indices(like.shape if reads_by_entry(like) else ()) as at:
        formula, *others = (_side(writer, side, at) for side in sides)
    for other in others:
        formula = relation(formula, sign, other)
    return _for_all(formula, at)


def _side(writer: Writer, side: cp.Expression, at: tuple[str, ...]) -> Formula:
    """Return one side of a relation. A scalar that bounds every entry is written as a scalar."""
    _, above, below = factors_of(side)
    is_scalar = all(factor.size == 1 for factor in above + below)
    return writer.formula(side, side.ndim * ("",) if is_scalar and not at else at)


def _for_all(formula: Formula, at: tuple[str, ...]) -> Formula:
    """Return a relation followed by "for all" and its index letters, if it has any."""
    letters = [symbol(letter) for letter in at if letter]
    return noted(formula, "for all ", joined(letters)) if letters else formula


def _as_interval(lower: cp.Constraint, upper: cp.Constraint) -> bool:
    """Return whether two constraints without labels are ``c <= x`` and ``x <= u``, for one x."""
    if not all(type(c) is cp.constraints.Inequality and c.label is None for c in (lower, upper)):
        return False
    bound, x = lower.args
    return isinstance(x, cp.Variable) and x is upper.args[0] and unbroadcast(bound).is_constant()


def _with_norm(term: cp.Expression, alpha: cp.Variable | None) -> cp.Expression:
    """Return the term ``sum(alpha)`` as ``norm1(alpha)``, and any other term as it is."""
    if alpha is None or alpha.ndim != 1:
        return term
    is_sum = isinstance(term, cp.Sum) and term.args[0] is alpha
    return cp.norm1(alpha) if is_sum else term
