"""The symbols by which a problem's variables, parameters and constants are printed."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from fractions import Fraction
from itertools import chain, count

import cvxpy as cp
import numpy as np
from scipy import sparse

from svmopt.data.arrays import Matrix, dense
from svmopt.display.formulas import (
    ZERO,
    Binding,
    Formula,
    fill,
    is_letter,
    joined,
    member,
    number,
    phrase,
    relation,
    symbol,
    words,
)
from svmopt.display.words import clipped
from svmopt.duality.internals import given_name
from svmopt.duality.symbolic.described import Described
from svmopt.duality.symbolic.monomials import Symbol, plain_number

_MOST_ENTRIES = 6  # of a constant that is written out
_LONGEST_NAME = 30
# A number is written as a fraction if its terms are below these, as 1/n is for n rows.
_LARGEST_NUMERATOR = 1000
_LARGEST_DENOMINATOR = 10**6
ONES = Formula("1", r"\mathbf{1}")
_SIGNS = Formula("{-1, 1}", r"\{-1, 1\}")


class Leaves:
    """Gives each variable, parameter and constant of one problem a symbol of its own.

    Parameters
    ----------
    names : iterable of str
        The names in the problem, which no generated symbol may take.
    sample_count : int or None
        The number of training rows, if the problem has any.
    multipliers : collection of int
        The `id` of each variable that is a multiplier.
    describe : callable
        Returns the formula of a cvxpy expression in a `Described` constant's description.
    """

    def __init__(
        self,
        names: Iterable[str],
        sample_count: int | None,
        multipliers: Collection[int],
        describe: Callable[[cp.Expression], Formula],
    ) -> None:
        self._reserved = set(names)
        self._used: set[str] = set()
        self._sample_count = sample_count
        self._multipliers = multipliers
        self._describe = describe
        self._symbols: dict[int, tuple[cp.Expression, Formula]] = {}
        self._described: list[tuple[Described, Formula]] = []

    def formula(self, leaf: cp.Expression, *, is_data: bool = False) -> Formula:
        """Return a leaf's symbol, with its domain or value as a definition.

        `is_data` says that it multiplies a variable as a matrix, so that it may be called X.
        """
        if id(leaf) not in self._symbols:
            self._symbols[id(leaf)] = leaf, self._new(leaf, is_data)
        return self._symbols[id(leaf)][1]

    def add_dummy(self, variable: cp.Variable) -> None:
        """Let a variable that occurs only in a definition print as its bare name."""
        self._symbols[id(variable)] = variable, symbol(variable.name())

    def indices(self, indices: np.ndarray) -> Formula:
        """Return a few indices written out, and many as a letter that stands for them."""
        if _is_small(indices):
            return _written_out(indices)
        return self.formula(Described(indices, "J", f"is a list of {indices.size:,} indices"))

    def is_free(self, name: str) -> bool:
        """Return whether a name is neither the problem's nor that of a generated symbol."""
        return name not in self._reserved and name not in self._used

    def generated(self, *choices: str, stem: str | None = None) -> Formula:
        """Return a new symbol with the first free name of `choices`, or else a numbered one.

        The number follows `stem`, which by default is the first choice.
        """
        numbered = (f"{stem or choices[0]}{k}" for k in count(1 if stem else 2))
        name = next(filter(self.is_free, chain(choices, numbered)))
        self._used.add(name)
        return symbol(name)

    def _new(self, leaf: cp.Expression, is_data: bool) -> Formula:
        """Return the symbol of a leaf that has not been printed before."""
        value = plain_number(leaf)
        if value is not None:
            return times_ones(fraction(value), leaf.shape)
        if isinstance(leaf, Described):
            return self._of_described(leaf)
        given = given_name(leaf)
        if given is None and _is_small(leaf.value) and not self._has_samples(leaf):
            return _written_out(dense(leaf.value))
        name = self._unnamed(leaf, is_data) if given is None else self._claimed(given)
        if id(leaf) in self._multipliers and not is_letter(name):
            name = replace(name, latex=rf"\lambda_{{{name.latex}}}")
        if isinstance(leaf, cp.Variable):
            return name.defined(self._declaration(name, leaf))
        if leaf.value is None:
            return name.defined(phrase(name, " has no value"))
        return name.defined(_definition(name, leaf))

    def _of_described(self, leaf: Described) -> Formula:
        """Return the symbol of a constant that svmopt introduced, defined by its description."""
        parts = [x if isinstance(x, str | Formula) else self._describe(x) for x in leaf.description]
        description = phrase(*parts)
        for other, known in self._described:
            is_alike = other.shape == leaf.shape and other.name() == leaf.name()
            if is_alike and not abs(other.value - leaf.value).max():
                return known
        name = self.generated(leaf.name())
        head = member(name, leaf.shape) if leaf.ndim == 2 else name
        self._described.append((leaf, name.defined(phrase(head, " ", description))))
        return self._described[-1][1]

    def _has_samples(self, leaf: cp.Expression) -> bool:
        """Return whether a constant has one entry or row for each training row."""
        return leaf.shape[:1] == (self._sample_count,)

    def _unnamed(self, leaf: cp.Constant, is_data: bool) -> Formula:
        """Return a symbol for an array without a name: X for the data, and y for its labels."""
        letter = "a" if leaf.ndim == 1 else "A"
        usual = []
        if self._has_samples(leaf) and is_data:
            usual = ["X"]
        elif self._has_samples(leaf) and _holds_labels(leaf):
            usual = ["y" if leaf.ndim == 1 else "Y"]
        return self.generated(*usual, stem=letter)

    def _claimed(self, name: str) -> Formula:
        """Return the symbol for a user's name, with ``#2``, ``#3`` and so on if it is in use."""
        name = clipped(name, _LONGEST_NAME)
        copy = next(k for k in count(1) if (name if k == 1 else f"{name}#{k}") not in self._used)
        self._used |= {name, f"{name}#{copy}"}
        if copy == 1:
            return symbol(name)
        return fill(f"%s#{copy}", f"{{%s}}^{{({copy})}}", symbol(name), binding=Binding.POWER)

    def _declaration(self, name: Formula, variable: cp.Variable) -> Formula:
        """Return the definition of a variable: its space, and any attributes such as nonneg."""
        facts = [member(name, variable.shape, "C" if variable.is_complex() else "R")]
        for attribute, value in variable.attributes.items():
            if attribute == "bounds" and value is not None:
                low, high = (
                    self._describe(cp.Expression.cast_to_const(x)) for x in variable.bounds
                )
                facts.append(relation(relation(low, "<=", name), "<=", high))
            elif value is not None and value is not False:
                facts.append(phrase(attribute if value is True else f"{attribute} at some entries"))
        return joined(facts, ", ", r",\ ") if len(facts) > 1 else facts[0]


def fraction(value: float) -> Formula:
    """Return a number as a fraction if a book would write one, as for 1/2 and 1/3, or in digits."""
    ratio = as_ratio(value)
    return number(value) if ratio is None else number(ratio.numerator) / number(ratio.denominator)


def as_ratio(value: float) -> Fraction | None:
    """Return a number as a fraction if it is 1/2, 1/4 or 1/8, or has no short decimal."""
    if not np.isfinite(value):
        return None
    ratio = Fraction(value).limit_denominator(_LARGEST_DENOMINATOR)
    is_short = float(ratio) == value and abs(ratio.numerator) < _LARGEST_NUMERATOR
    has_short_decimal = float(f"{value:g}") == value and abs(value) not in (1 / 2, 1 / 4, 1 / 8)
    return ratio if is_short and not has_short_decimal else None


def times_ones(scalar: Formula, shape: tuple[int, ...]) -> Formula:
    """Return a scalar times the array of ones of a shape, such as ``c * 1_3`` or ``0_(2 x 3)``."""
    if math.prod(shape) == 1:
        return scalar
    digit = 0 if scalar == ZERO else 1
    size = " x ".join(map(str, shape))
    text = f"{digit}_({size})" if len(shape) > 1 else f"{digit}_{size}"
    array = Formula(text, rf"\mathbf{{{digit}}}_{{{size}}}".replace(" x ", r" \times "))
    return scalar * array if digit else array


def _is_small(value: Matrix) -> bool:
    """Return whether an array has few enough entries to be written out."""
    return bool(np.prod(np.shape(value)) <= _MOST_ENTRIES)


def _holds_labels(leaf: cp.Expression) -> bool:
    """Return whether a constant is a vector of labels ±1, or a matrix of zeros and ones."""
    if leaf.ndim == 1:
        return Symbol(leaf).is_plus_or_minus_one
    return not sparse.issparse(leaf.value) and bool(np.isin(leaf.value, (0, 1)).all())


def _definition(name: Formula, leaf: cp.Expression) -> Formula:
    """Return ``name = value`` for a small array, and otherwise a note of its shape."""
    if _is_small(leaf.value):
        return relation(name, "=", _written_out(dense(leaf.value)))
    if leaf.ndim == 1 and _holds_labels(leaf):
        return relation(name, "in", _SIGNS ** number(leaf.size))
    return phrase(member(name, leaf.shape, "C" if leaf.is_complex() else "R"), " is given")


def _written_out(value: Matrix) -> Formula:
    """Return a number or an array in digits, with brackets for each axis."""
    if np.ndim(value):
        return fill("[%s]", "[%s]", joined(map(_written_out, np.asarray(value))))
    value = complex(value)
    return number(value.real) + (number(value.imag) * words("j") if value.imag else ZERO)
