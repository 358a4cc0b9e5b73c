"""The vectors and parameters of a standard form, written in a textbook's symbols.

A symbol such as ``y_i`` or ``nu`` is used only where it has the form's own numbers. Otherwise a
vector is written with plain numbers, or with a letter that stands for all its entries.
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
from svmopt.problems.classification import BinaryClassification
from svmopt.problems.statement import Statement

_ROUNDING = 8 * EPSILON  # by which two ways to compute one coefficient may differ


class Term(NamedTuple):
    """One printed term of a vector over the margin constraints: ``factor * entry``, with a sign.

    `signs` holds -1, 0 or 1 for each constraint of sample i. A regression has two, for the two
    sides of its tube, and every other problem has one.
    """

    factor: Formula
    entry: Formula
    signs: tuple[int, ...]


class Intercept(NamedTuple):
    """An intercept such as b or rho, for printing: its symbol and its coefficients.

    `column` is its coefficient in the margin constraints, and `cost` that in the objective.
    """

    symbol: Formula
    column: list[Term]  # its coefficient in each row
    cost: Formula  # its coefficient in the objective


class Notation:
    """The symbols in which one statement is printed, as formulas in the sample index i.

    Attributes
    ----------
    sides : int
        The number of rows that each sample has: 2 in a regression, and otherwise 1.
    w, C, p : Formula
    cost : Formula
        The cost of row i's slack. It is ``common_cost * weight``, and only `weight` depends on i.
    sign : Term
        The sign of each row, which for the SVM is ``y_i``.
    """

    def __init__(self, svm: Statement) -> None:
        self.svm = svm
        self.form = svm.form
        self.sides = 2 if _is_regression(svm) else 1
        self.n = len(self.form) // self.sides

        loss = self.form.loss
        self.w = symbol("w")
        if svm.kernel is None:
            self.w = self.w.defined(member(self.w, svm.X.shape[1:]))
        self.C = constant("C", loss.C) if hasattr(svm, "C") or loss.C != 1 else ONE
        self.p = number(loss.p) if loss.p in (1, 2) else constant("p", loss.p)

        self._y = self.form.y if self.sides == 1 else self._per_sample("y", np.nan)
        self._s = self._per_sample("sample_weight", 1.0)
        divisor, self.weight = self._weight_as_quotient(loss.weights[: self.n])
        self.common_cost = self.C / divisor
        self.cost = self.C * self.weight / divisor
        (self.sign,) = self.as_terms(self.form.y, "y")

    def per_side(self, name: str, index: str = "i") -> list[Formula]:
        """Return a variable's indexed symbols: ``[xi_i]``, or ``[xi_i, xi*_i]`` in a regression."""
        plain = symbol(name)
        starred = fill("%s*", "%s^*", plain, binding=Binding.POWER)
        return [side.sub(index) if index else side for side in (plain, starred)[: self.sides]]

    def for_all(self, constraint: Formula) -> Formula:
        """Return a constraint followed by "for all i", with the range of i as a definition."""
        i = symbol("i")
        count = int(np.count_nonzero(self.form.loss.weights)) // self.sides
        noun = "sample" if self.n == len(self.svm.samples) else "row"
        definition = phrase(i, f" runs over {counted(count, noun)}")
        if count < self.n:
            definition = phrase(definition, " with ", relation(symbol("s").sub("i"), ">", ZERO))
        return noted(constraint, "for all ", i.defined(definition))

    def as_terms(self, values: Floats, name: str) -> list[Term]:
        """Return the terms in which to print a vector with an entry for each margin constraint.

        It is written as a multiple of 1 or of ``y_i`` if it is one, and else as ``name_i``.
        """
        by_side = values.reshape(self.sides, -1)
        for entry, known in ((ONE, np.ones(self.n)), (self._y_symbol(), self._y)):
            largest = np.argmax(abs(known))
            multiples = by_side[:, largest] / (known[largest] or 1)
            signs = np.sign(multiples)
            size = abs(multiples).max()
            if np.array_equal(by_side, size * np.outer(signs, known)):
                return [Term(number(size), entry, tuple(signs.astype(int)))] if size else []
        sides = zip(self.per_side(name), by_side, np.eye(self.sides, dtype=int), strict=True)
        return [Term(ONE, _with_range(entry, side), tuple(signs)) for entry, side, signs in sides]

    def thresholds(self) -> list[Term]:
        """Return the printed terms of the margin constraints' right-hand side.

        It is 1, or in a regression ±y - epsilon.
        """
        for epsilon, width in self._parameter("epsilon"):
            targets = self.form.y * np.tile(self._y, self.sides)
            if np.array_equal(self.form.h, targets - width):
                return [*self.as_terms(targets, "y"), Term(epsilon, ONE, (-1,) * self.sides)]
        return self.as_terms(self.form.h, "h")

    def intercepts(self) -> list[Intercept]:
        """Return the symbol and printed coefficients of each of the SVM's intercepts, such as b."""
        svm = self.svm
        e = self.form.e @ svm.basis
        q = self.form.q @ svm.basis
        q_per_C = svm.q_per_C() @ svm.basis
        found = []
        for j, name in enumerate(svm.intercepts):
            cost = (
                self.C * self._named_number(q_per_C[j]) if q_per_C[j] else self._named_number(q[j])
            )
            found.append(Intercept(symbol(name), self.as_terms(e[:, j], "eu"[j]), cost))
        return found

    def times_variable(self, term: Term, name: str, index: str = "i") -> Formula:
        """Return the formula for a term's entry, such as ``y_i``, times the variable `name`.

        That is ``y_i alpha_i``, or with a regression's two multipliers ``y_i (alpha_i -
        alpha*_i)``.
        """
        first_sign = next(filter(None, term.signs))
        sides = zip(term.signs, self.per_side(name, index), strict=True)
        variables = sum((number(sign * first_sign) * side for sign, side in sides if sign), ZERO)
        return number(first_sign) * term.entry * variables

    def inner_product(self, terms: list[Term], name: str) -> list[Formula]:
        """Return formulas such as ``sum_i y_i alpha_i``, one for each of a vector's `terms`.

        They add up to the inner product of that vector with the variable `name`.
        """
        return [term.factor * summed(self.times_variable(term, name)) for term in terms]

    def _y_symbol(self) -> Formula:
        """Return ``y_i``, defined by the two classes or by the range of the targets."""
        y = symbol("y").sub("i")
        if self.sides == 2:
            return _with_range(y, self._y)
        if not isinstance(self.svm, BinaryClassification) or self.svm.classes.tolist() == [-1, 1]:
            return y.defined(relation(y, "in", Formula("{-1, 1}", r"\{-1, 1\}")))
        negative, positive = map(shown, self.svm.classes.tolist())
        minus_one = Formula("-1", "{-1}")  # after words, LaTeX would space it as a subtraction
        signs = relation(y, "=", ONE), f" for class {positive} and ", minus_one, f" for {negative}"
        return y.defined(phrase(*signs))

    def _weight_as_quotient(self, weights: Floats) -> tuple[Formula, Formula]:
        """Return the formulas (divisor, numerator) of a quotient that equals the slacks' `weights`.

        An example is the sample weight s_i over nu S, where S is the total sample weight.
        """
        s = symbol("s").sub("i")
        for divisor, value in [(ONE, 1.0), *self._total_weights()]:
            if np.allclose(weights * value, self._s, rtol=_ROUNDING, atol=0):
                return divisor, ONE if np.all(self._s == 1) else _with_range(s, self._s)
        return ONE, _with_range(s, weights)

    def _named_number(self, value: float) -> Formula:
        """Return a number's formula: ±nu, ±S or ±nu S if it equals one of them, and else digits.

        S is the total sample weight.
        """
        for name, known in [(ONE, 1.0), *self._parameter("nu"), *self._total_weights()]:
            if math.isclose(abs(value), known, rel_tol=_ROUNDING):
                return name if value > 0 else -name
        return number(value)

    def _total_weights(self) -> list[tuple[Formula, float]]:
        """Return the symbols and values of nu S, if there is a nu, and of the total weight S.

        With no sample weights, S is written n.
        """
        value = math.fsum(self._s)
        total = constant("n", self.n)
        if np.any(self._s != 1):
            definition = relation(symbol("S"), "=", summed(symbol("s").sub("i")))
            total = symbol("S").defined(relation(definition, "=", number(value)))
        with_nu = [(nu * total, share * value) for nu, share in self._parameter("nu")]
        return [*with_nu, (total, value)]

    def _parameter(self, name: str) -> list[tuple[Formula, float]]:
        """Return ``[(symbol, value)]`` for the SVM's hyperparameter `name`, or [] if unset."""
        value = getattr(self.svm, name, None)
        return [(constant(name, float(value)), float(value))] if isinstance(value, Real) else []

    def _per_sample(self, name: str, default: float) -> Floats:
        """Return the SVM's per-sample attribute `name`, or if it has none a vector of `default`."""
        values = np.asarray(getattr(self.svm, name, ()))
        is_vector = values.shape == (self.n,) and values.dtype.kind in "if"
        return values if is_vector else np.full(self.n, default)


def on_side(terms: list[Term], side: int, factor: Formula = ONE) -> list[Formula]:
    """Return the formulas of the `terms` in one of a sample's margin constraints, times `factor`.

    `side` is 0, or 1 for the second constraint of a regression's tube. Zero terms are left out.
    """
    return [number(t.signs[side]) * t.factor * t.entry * factor for t in terms if t.signs[side]]


def half(square: Formula, factor: Formula = ONE) -> Formula:
    """Return the formula ``factor/2 square``."""
    return factor / TWO * square


def _is_regression(svm: Statement) -> bool:
    """Return whether each sample has two margin constraints of opposite signs and equal costs.

    These are the two sides of a regression's tube.
    """
    form, n = svm.form, len(svm.samples)
    return (
        np.array_equal(form.index, np.tile(np.arange(n), 2))
        and np.array_equal(form.y, np.repeat([1, -1], n))
        and np.array_equal(*form.loss.weights.reshape(2, n))
    )


def _with_range(entry: Formula, values: Floats) -> Formula:
    """Return the symbol of a vector's entries, with their range or common value as a definition."""
    if values.min() == values.max():
        return entry.defined(relation(entry, "=", number(values[0])))
    interval = fill("[%s, %s]", "[%s, %s]", number(values.min()), number(values.max()))
    return entry.defined(relation(entry, "in", interval))
