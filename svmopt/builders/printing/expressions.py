"""A cvxpy expression or constraint as a formula. An atom with no notation is written as a call."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import cvxpy as cp
import numpy as np

from svmopt.builders.printing.leaves import Leaves
from svmopt.display.formulas import (
    ELLIPSIS,
    INFINITY,
    ONE,
    TWO,
    ZERO,
    Binding,
    Formula,
    absolute,
    call,
    fill,
    joined,
    norm,
    number,
    relation,
    symbol,
    words,
)
from svmopt.display.sheets import left_out, noted
from svmopt.display.words import clipped, shown
from svmopt.duality import internals
from svmopt.duality.snapshot import Node

_MOST_NODES = 40  # of one expression, which bounds its length and its depth
_LONGEST_LABEL = 40
_HALF, _ONES = number(0.5), Formula("1", r"\mathbf{1}")
_NAMES = {cp.maximum: "max", cp.minimum: "min", cp.Trace: "tr"}


class Writer:
    """Turns the cvxpy expressions of one problem into formulas, with consistent symbols.

    `known` holds ready formulas for some expressions, by their `id`. `taken` are names to avoid.
    """

    def __init__(self, known: Mapping[int, Formula], taken: Iterable[str]) -> None:
        self._known = dict(known)
        self._leaves = Leaves(taken)
        self._nodes_left = 0

    def formula(self, whole: cp.Expression | cp.Constraint) -> Formula:
        """Return the formula of an expression or a constraint with its label, cut if too long."""
        self._nodes_left = _MOST_NODES
        formula = self._walk(whole)
        if isinstance(whole, cp.Constraint) and whole.label is not None:
            return noted(formula, f"({clipped(str(whole.label), _LONGEST_LABEL)})")
        return formula

    def _walk(self, node: Node) -> Formula:
        """Return the formula of an expression tree, or ``...`` past the limit on nodes."""
        self._nodes_left -= 1
        if id(node) in self._known:
            return self._known[id(node)]
        if isinstance(node, cp.Variable | cp.Parameter | cp.Constant):
            return self._known.setdefault(id(node), self._leaves.formula(node))
        if not (isinstance(node, cp.Expression | cp.Constraint) and node.args):
            return words(type(node).__name__)
        if self._nodes_left < 0:
            return ELLIPSIS
        operands = _operands(node)
        parts = self._arguments(operands)
        if isinstance(node, cp.Constraint):
            found = self._constraint(node, parts)
        else:
            found = self._affine(node, operands, parts) or self._nonlinear(node, parts)
        return found or self._call(node, parts)

    def _arguments(self, nodes: Sequence[Node]) -> list[Formula]:
        """Return the formulas of an atom's arguments. A long list ends in ``...`` at the limit."""
        parts: list[Formula] = []
        for node in nodes:
            if self._nodes_left <= 0 and len(nodes) > 3:
                break
            parts.append(self._walk(node))
        return parts + left_out(nodes, len(parts))

    def _affine(self, node: Node, operands: list[Node], parts: list[Formula]) -> Formula | None:
        """Return an affine atom in mathematical notation, or None if it has none.

        `parts` are the formulas of its `operands`.
        """
        x, z, ranks = parts[0], parts[-1], [operand.ndim for operand in operands]
        match node:
            case cp.AddExpression():
                return sum(parts, ZERO)
            case internals.NegExpression():
                return -x
            case cp.multiply() if all(ranks):
                return _entrywise(x, ".*", r"\odot", z)
            case cp.multiply():  # the scalar goes first, and a number before any other
                is_number = isinstance(operands[1], cp.Constant) and not ranks[1]
                return z * x if ranks[0] or is_number else x * z
            case cp.MulExpression() if ranks[0] == 1 and ranks[1] <= 2:  # every vector is a column
                return x.dot(z) if ranks[1] == 1 else z.dot(x)
            case cp.MulExpression():
                return x * z
            case internals.DivExpression():
                return _entrywise(x, "./", r"\oslash", z) if ranks[1] else x / z
            case internals.index() | internals.special_index():
                return self._indexed(x, internals.key_of(node))
            case cp.transpose() if node.ndim == 2 and node.axes is None:
                return fill("%s'", r"%s^\top", x.grouped(Binding.ATOM), binding=Binding.POWER)
            case cp.Sum() if _reduces_all(node):
                total = call("sum", x)
                return replace(_ONES.dot(x), text=total.text) if ranks[0] == 1 else total
            case cp.reshape() if node.size == 1 or node.shape == operands[0].shape:
                return x
            case cp.reshape() if node.ndim == 1 and node.order == "F":
                return call("vec", x)
            case cp.conj() if node.is_real():
                return x
            case internals.Wrap():
                return x
        return None

    def _nonlinear(self, node: Node, parts: list[Formula]) -> Formula | None:
        """Return a nonlinear atom, such as a norm, in mathematical notation, or None.

        `parts` are the formulas of its arguments.
        """
        x, z = parts[0], parts[-1]
        entries = call("vec", x) if getattr(node.args[0], "ndim", 0) > 1 else x
        match node:
            case cp.abs():
                return absolute(x)
            case cp.Power():
                p = self._walk(node.p)
                return fill("sqrt(%s)", r"\sqrt{%s}", x) if p == _HALF else x**p
            case cp.log1p():
                return call("log", ONE + x)
            case cp.logistic():
                return call("log", ONE + call("exp", x))
            case cp.QuadForm() if node.args[0].is_real():
                return x.dot(z) * x.grouped(Binding.POWER)
            case cp.quad_over_lin() if _reduces_all(node):
                return norm(entries) ** TWO / z
            case cp.Pnorm() if _reduces_all(node):
                return norm(entries, number(float(node.original_p)))
            case cp.norm1() if _reduces_all(node):
                return norm(entries, ONE)
            case cp.norm_inf() if _reduces_all(node):
                return norm(entries, INFINITY)
            case cp.normNuc():
                return norm(x, Formula("*", "*"))
        return None

    def _constraint(self, node: cp.Constraint, parts: list[Formula]) -> Formula | None:
        """Return a constraint in mathematical notation from its sides' formulas, or None."""
        x, z, kinds = parts[0], parts[-1], cp.constraints
        match node:
            # cvxpy keeps ``w >= 0`` as ``0 <= w``.
            case kinds.Inequality() if isinstance(node.args[0], cp.Constant | cp.Parameter):
                return relation(z, ">=", x)
            case kinds.Inequality():
                return relation(x, "<=", z)
            case kinds.Equality():
                return relation(x, "=", z)
            case cp.NonNeg() | cp.NonPos() | cp.Zero() | cp.PSD():
                signs = {cp.NonNeg: ">=", cp.NonPos: "<=", cp.Zero: "=", cp.PSD: ">>"}
                return relation(x, signs[type(node)], ZERO)
            case cp.SOC():
                cone, each = relation(norm(z), "<=", x), ("column", "row")[node.axis]
                return noted(cone, f"for each {each}") if node.args[1].ndim > 1 else cone
            case cp.ExpCone():
                return _in_cone(parts, "exp")
            case cp.PowCone3D():
                return fill(
                    "%s(%s)",
                    "%s(%s)",
                    _in_cone(parts, "pow"),
                    self._walk(_without_broadcast(node.alpha)),
                )
        return None

    def _call(self, node: Node, parts: list[Formula]) -> Formula:
        """Return an atom as a call by cvxpy's name, with its arguments and non-default settings."""
        settings = list(node.get_data() or ())
        if isinstance(node, cp.Constraint):
            settings = settings[:-1]  # the last is its id
        defaults = (None, False, getattr(node, "max_denom", None))
        while settings and any(settings[-1] is value for value in defaults):
            settings.pop()
        for setting in settings:
            is_formula = isinstance(setting, cp.Expression)
            parts = [*parts, self._walk(setting) if is_formula else words(shown(setting))]
        return call(_NAMES.get(type(node), type(node).__name__.removesuffix("Approx")), *parts)

    def _indexed(self, x: Formula, key: object) -> Formula:
        """Return the formula ``x[key]``, which counts from 0 and ends a slice as Python does."""
        index = joined(map(self._key, key if isinstance(key, tuple) else [key]))
        x = x.grouped(Binding.ATOM)
        has_subscript = "_{" in x.latex and not x.latex.endswith(r"\right)")
        return fill("%s[%s]", "(%s)_{%s}" if has_subscript else "%s_{%s}", x, index)

    def _key(self, key: object) -> Formula:
        """Return one index, slice or array of indices as Python would write it."""
        if isinstance(key, slice):
            ends = [key.start, key.stop] if key.step is None else [key.start, key.stop, key.step]
            text = ":".join("" if end is None else str(end) for end in ends)
            return Formula(text, text.replace(":", "{:}"))
        if key is None or key is Ellipsis:
            return words("None") if key is None else ELLIPSIS
        indices = np.asarray(key)
        if indices.dtype == bool:
            return joined(map(self._key, indices.nonzero()))
        return self._leaves.array(indices) if indices.ndim else Formula(str(indices), str(indices))


def _operands(node: Node) -> list[Node]:
    """Return an atom's arguments, as they were before cvxpy broadcast some to the others' shape."""
    narrow = list(map(_without_broadcast, node.args))
    is_entrywise = isinstance(
        node, cp.AddExpression | cp.multiply | internals.DivExpression | internals.Elementwise
    )
    return narrow if is_entrywise and any(arg.shape == node.shape for arg in narrow) else node.args


def _without_broadcast(node: Node) -> Node:
    """Return the expression inside a broadcast, or the node itself if it is no broadcast."""
    return node.args[0] if isinstance(node, internals.Promote | cp.broadcast_to) else node


def _reduces_all(node: Node) -> bool:
    """Return whether an atom reduces all of its argument, and not one axis of several."""
    return node.axis is None or node.args[0].ndim <= 1


def _entrywise(x: Formula, text: str, latex: str, z: Formula) -> Formula:
    """Return x and z joined by an elementwise operator, given in plain text and in LaTeX."""
    parts = x.grouped(Binding.POWER), z.grouped(Binding.POWER)
    return fill(f"%s {text} %s", f"%s {latex} %s", *parts, binding=Binding.ENTRYWISE)


def _in_cone(parts: list[Formula], name: str) -> Formula:
    """Return the formula ``(x, y, z) in K_name``."""
    cone = fill("%s_%s", "%s_{%s}", symbol("K"), words(name))
    return relation(fill("(%s)", r"\left(%s\right)", joined(parts)), "in", cone)
