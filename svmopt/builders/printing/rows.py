"""The rows of a standard form in a textbook's symbols.

A symbol such as ``y_i`` or ``nu`` is used only where it has the form's own numbers. Any other
statement is written with plain numbers, or with a letter for a whole vector.
"""

from __future__ import annotations

import math
from numbers import Real
from typing import NamedTuple

import numpy as np

from svmopt.data.arrays import EPSILON, Floats
from svmopt.display.formulas import (
    ONE,
    TWO,
    ZERO,
    Binding,
    Formula,
    constant,
    fill,
    member,
    number,
    phrase,
    relation,
    summed,
    symbol,
)
from svmopt.display.sheets import noted
from svmopt.display.words import counted, shown
from svmopt.problems.statement import Statement
from svmopt.problems.two_classes import TwoClasses

_ROUNDING = 8 * EPSILON  # by which two ways to compute one coefficient may differ


class Term(NamedTuple):
    """A vector over the rows: ``factor * entry_i``, times -1, 0 or 1 on each side of a tube."""

    factor: Formula
    entry: Formula
    signs: tuple[int, ...]


class Rows:
    """A form's vectors as formulas in the sample i, which has a row on each of one or two sides.

    Attributes
    ----------
    cost, price, weight : Formula
        A row's cost is the product of the other two, of which only the weight depends on i.
    sign : Term
        The form's y.
    """

    def __init__(self, svm: Statement) -> None:
        self.svm, self.form, loss = svm, svm.form, svm.form.loss
        self.sides = 2 if _is_tube(svm) else 1
        self.n = len(self.form) // self.sides
        self.w = symbol("w").defined(member(symbol("w"), svm.X.shape[1:]))
        self.C = constant("C", loss.C) if hasattr(svm, "C") or loss.C != 1 else ONE
        self.p = number(loss.p) if loss.p in (1, 2) else constant("p", loss.p)
        self._y = self.form.y if self.sides == 1 else self._by_sample("y", np.nan)
        self._s = self._by_sample("sample_weight", 1.0)
        divisor, self.weight = self._weights(loss.weights[: self.n])
        self.price, self.cost = self.C / divisor, self.C * self.weight / divisor
        (self.sign,) = self.terms(self.form.y, "y")

    def each(self, name: str, index: str = "i") -> list[Formula]:
        """Return a symbol for each side: ``xi_i``, and in a tube ``xi*_i`` too."""
        plain = symbol(name)
        starred = fill("%s*", "%s^*", plain, binding=Binding.POWER)
        return [side.sub(index) if index else side for side in (plain, starred)[: self.sides]]

    def for_all(self, line: Formula) -> Formula:
        """Return a constraint that holds for every sample."""
        i, live = symbol("i"), len(self.form.loss.weighted_rows) // self.sides
        noun = "sample" if self.n == len(self.svm.samples) else "row"
        rows = phrase(i, f" runs over {counted(live, noun)}")
        if live < self.n:
            rows = phrase(rows, " with ", relation(symbol("s").sub("i"), ">", ZERO))
        return noted(line, "for all ", i.defined(rows))

    def terms(self, values: Floats, name: str) -> list[Term]:
        """Return a vector over the rows as a sum. If no symbol fits, it is called `name`."""
        sides = values.reshape(self.sides, -1)
        for entry, known in ((ONE, np.ones(self.n)), (self._label(), self._y)):
            largest = np.argmax(abs(known))
            multiples = sides[:, largest] / (known[largest] or 1)
            signs, size = np.sign(multiples), abs(multiples).max()
            if np.array_equal(sides, size * np.outer(signs, known)):
                return [Term(number(size), entry, tuple(signs.astype(int)))] if size else []
        parts = zip(self.each(name), sides, np.eye(self.sides, dtype=int), strict=True)
        return [Term(ONE, _ranging(entry, side), tuple(signs)) for entry, side, signs in parts]

    def thresholds(self) -> list[Term]:
        """Return h."""
        for name, width in self._parameter("epsilon"):
            targets = self.form.y * np.tile(self._y, self.sides)
            if np.array_equal(self.form.h, targets - width):
                return [*self.terms(targets, "y"), Term(name, ONE, (-1,) * self.sides)]
        return self.terms(self.form.h, "h")

    def intercepts(self) -> list[tuple[Formula, list[Term], Formula]]:
        """Return each of the textbook's intercepts, with its column of e and its entry of q."""
        svm, found = self.svm, []
        e, q, per_C = (part @ svm.basis for part in (self.form.e, self.form.q, svm.q_per_C()))
        for j, name in enumerate(svm.intercepts):
            price = self.C * self._scalar(per_C[j]) if per_C[j] else self._scalar(q[j])
            found.append((symbol(name), self.terms(e[:, j], "eu"[j]), price))
        return found

    def combined(self, term: Term, name: str, index: str = "i") -> Formula:
        """Return a term's entry times a variable of each side: ``y_i (alpha_i - alpha*_i)``."""
        signs, first = term.signs, next(filter(None, term.signs))
        parts = zip(signs, self.each(name, index), strict=True)
        inner = sum((number(sign * first) * side for sign, side in parts if sign), ZERO)
        return number(first) * term.entry * inner

    def weighed(self, terms: list[Term], name: str) -> list[Formula]:
        """Return the terms of a vector's inner product with a variable."""
        return [term.factor * summed(self.combined(term, name)) for term in terms]

    def _label(self) -> Formula:
        y = symbol("y").sub("i")
        if self.sides == 2:
            return _ranging(y, self._y)
        if not isinstance(self.svm, TwoClasses) or self.svm.classes.tolist() == [-1, 1]:
            return y.defined(relation(y, "in", Formula("{-1, 1}", r"\{-1, 1\}")))
        negative, positive = map(shown, self.svm.classes.tolist())
        minus_one = Formula("-1", "{-1}")  # after words, LaTeX would space it as a subtraction
        signs = relation(y, "=", ONE), f" for class {positive} and ", minus_one, f" for {negative}"
        return y.defined(phrase(*signs))

    def _weights(self, weights: Floats) -> tuple[Formula, Formula]:
        """Return the form's weights as a quotient: its divisor, and what it divides."""
        s = symbol("s").sub("i")
        for divisor, value in [(ONE, 1.0), *self._totals()]:
            if np.allclose(weights * value, self._s, rtol=_ROUNDING, atol=0):
                return divisor, ONE if np.all(self._s == 1) else _ranging(s, self._s)
        return ONE, _ranging(s, weights)

    def _scalar(self, value: float) -> Formula:
        for name, known in [(ONE, 1.0), *self._parameter("nu"), *self._totals()]:
            if math.isclose(abs(value), known, rel_tol=_ROUNDING):
                return name if value > 0 else -name
        return number(value)

    def _totals(self) -> list[tuple[Formula, float]]:
        """Return the total weight S, which is n if there are no weights, and its share nu."""
        S, total = math.fsum(self._s), constant("n", self.n)
        if np.any(self._s != 1):
            definition = relation(symbol("S"), "=", summed(symbol("s").sub("i")))
            total = symbol("S").defined(relation(definition, "=", number(S)))
        return [*((nu * total, share * S) for nu, share in self._parameter("nu")), (total, S)]

    def _parameter(self, name: str) -> list[tuple[Formula, float]]:
        value = getattr(self.svm, name, None)
        return [(constant(name, float(value)), float(value))] if isinstance(value, Real) else []

    def _by_sample(self, name: str, default: float) -> Floats:
        values = np.asarray(getattr(self.svm, name, ()))
        is_fit = values.shape == (self.n,) and values.dtype.kind in "if"
        return values if is_fit else np.full(self.n, default)


def on_side(terms: list[Term], side: int, factor: Formula = ONE) -> list[Formula]:
    """Return the terms of a vector's entry on one side, each times a factor."""
    return [number(t.signs[side]) * t.factor * t.entry * factor for t in terms if t.signs[side]]


def half(square: Formula, scale: Formula = ONE) -> Formula:
    """Return ``scale/2 square``."""
    return scale / TWO * square


def _is_tube(svm: Statement) -> bool:
    """Return whether each sample has a row of each sign, both at one cost."""
    form, n = svm.form, len(svm.samples)
    return (
        np.array_equal(form.index, np.tile(np.arange(n), 2))
        and np.array_equal(form.y, np.repeat([1, -1], n))
        and np.array_equal(*form.loss.weights.reshape(2, n))
    )


def _ranging(entry: Formula, values: Floats) -> Formula:
    """Return the symbol of a vector's entries, defined by their range."""
    ends = fill("[%s, %s]", "[%s, %s]", number(values.min()), number(values.max()))
    if values.min() == values.max():
        return entry.defined(relation(entry, "=", number(values[0])))
    return entry.defined(relation(entry, "in", ends))
