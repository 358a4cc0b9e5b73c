"""Products of a problem's constants and parameters, kept as symbols."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

import cvxpy as cp
import numpy as np
from scipy import sparse

from svmopt.data.arrays import dense
from svmopt.display.words import shortened
from svmopt.duality import internals


class Symbol:
    """A constant cvxpy expression, as a dictionary key. cvxpy's own ``==`` makes a constraint."""

    def __init__(self, expression: cp.Expression) -> None:
        self.expression = expression

    def __hash__(self) -> int:
        return id(self.expression)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Symbol) and self.expression is other.expression

    @property
    def sign(self) -> int:
        """1 if no entry can be negative, -1 if none can be positive, and otherwise 0."""
        if self.expression.is_nonneg():
            return 1
        return -1 if self.expression.is_nonpos() else 0

    @property
    def has_zero(self) -> bool:
        """Whether an entry is 0 at the parameters' present values."""
        value = self.expression.value
        return value is not None and not np.all(dense(value))

    @property
    def is_plus_or_minus_one(self) -> bool:
        """Whether this is an array of fixed entries ±1, as class labels are."""
        is_array = self.expression.ndim > 0 and not self.expression.parameters()
        return is_array and bool(np.all(abs(dense(self.expression.value)) == 1))

    @property
    def place(self) -> tuple[bool, str, int]:
        """The key by which factors are sorted: named ones first, in alphabetical order."""
        name = internals.given_name(self.expression)
        return name is None, name or "", id(self.expression)


#: Symbols with their non-zero whole exponents, in the order of `Symbol.place`.
Powers: TypeAlias = tuple[tuple[Symbol, int], ...]


@dataclass(frozen=True)
class Monomial:
    """An exact number times powers of symbols, multiplied entry by entry with broadcasting."""

    number: Fraction = Fraction(1)
    powers: Powers = ()

    @staticmethod
    def of(constant: cp.Expression | float | Fraction) -> Monomial:
        """Return a number or a constant cvxpy expression as a monomial.

        Products and quotients are taken apart. Any other expression becomes one symbol.
        """
        if not isinstance(constant, cp.Expression):
            return Monomial(exact(constant))
        parts = constant.args
        match constant:
            case internals.Promote() | cp.broadcast_to():
                return Monomial.of(parts[0])
            case internals.NegExpression():
                return -Monomial.of(parts[0])
            case cp.multiply():
                return Monomial.of(parts[0]) * Monomial.of(parts[1])
            case internals.DivExpression():
                return Monomial.of(parts[0]) / Monomial.of(parts[1])
        if isinstance(constant, cp.Constant) and not np.isfinite(stored_entries(constant)).all():
            raise ValueError(
                f"The constant `{shortened(constant)}` is not finite. Replace any NaN in it, and "
                "any infinity that is not the bound of an inequality."
            )
        number = plain_number(constant)
        return Monomial(powers=((Symbol(constant), 1),)) if number is None else Monomial.of(number)

    def __mul__(self, other: Monomial | int | Fraction) -> Monomial:
        if not isinstance(other, Monomial):
            return Monomial(self.number * other, self.powers)
        return Monomial(self.number * other.number, multiplied(self.powers, other.powers))

    def __neg__(self) -> Monomial:
        return self * -1

    def __pow__(self, exponent: int) -> Monomial:
        powers = tuple((symbol, power * exponent) for symbol, power in self.powers)
        return Monomial(self.number**exponent, multiplied(powers, ()))

    def __truediv__(self, other: Monomial) -> Monomial:
        return self * other**-1

    @property
    def sign(self) -> int:
        """1 if no entry can be negative, -1 if none can be positive, and otherwise 0."""
        signs = (symbol.sign for symbol, power in self.powers if power % 2)
        return (1 if self.number >= 0 else -1) * math.prod(signs)

    @property
    def has_zero(self) -> bool:
        """Whether an entry is 0 at the parameters' present values."""
        return not self.number or any(symbol.has_zero for symbol, _ in self.powers)

    @property
    def scalars(self) -> Powers:
        """The factors that are scalars, and so commute with every linear map."""
        return tuple(factor for factor in self.powers if not factor[0].expression.ndim)

    @property
    def arrays(self) -> Powers:
        """The factors that are vectors or matrices."""
        return tuple(factor for factor in self.powers if factor[0].expression.ndim)


def multiplied(first: Powers, second: Powers) -> Powers:
    """Return the product of two products of symbols, in which labels ±1 square to 1."""
    if not first and not second:
        return ()
    exponents = dict(first)
    for symbol, power in second:
        exponents[symbol] = exponents.get(symbol, 0) + power
    for symbol, power in exponents.items():
        if power != 1 and symbol.is_plus_or_minus_one:
            exponents[symbol] = power % 2
    factors = (factor for factor in exponents.items() if factor[1])
    return tuple(sorted(factors, key=lambda factor: factor[0].place))


def exact(number: float | Fraction) -> Fraction:
    """Return a number as the shortest decimal fraction that rounds to it, so 0.1 as 1/10."""
    return number if isinstance(number, Fraction) else Fraction(repr(float(number)))


def plain_number(constant: cp.Expression) -> float | None:
    """Return the value of an unnamed constant whose entries are all equal, and otherwise None."""
    if not isinstance(constant, cp.Constant) or internals.given_name(constant) is not None:
        return None
    if sparse.issparse(constant.value) or constant.is_complex() or not constant.size:
        return None
    entries = np.ravel(constant.value)
    return float(entries[0]) if np.all(entries == entries[0]) else None


def stored_entries(constant: cp.Constant | cp.Parameter) -> np.ndarray:
    """Return the entries of a constant, without the zeros that a sparse one does not store."""
    return constant.value.data if sparse.issparse(constant.value) else constant.value
