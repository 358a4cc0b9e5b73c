"""The expressions of a dual: sums of linear maps of multipliers, constants and function values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from fractions import Fraction
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from svmopt.data.arrays import cached_property
from svmopt.duality.symbolic import maps
from svmopt.duality.symbolic.maps import Broadcast, Chain, Map, Reshape, Scale, Shape, Transpose
from svmopt.duality.symbolic.monomials import Monomial, Powers


class Role(IntEnum):
    """What a multiplier belongs to. Of two that could be eliminated, the earlier role goes."""

    GRADIENT = auto()  # it equals a primal variable, or a power of one, at the optimum
    ATOM = auto()
    SIGN = auto()  # a constraint such as xi >= 0
    CONSTRAINT = auto()
    MARGIN = auto()  # alpha


class Multiplier:
    """A variable of the dual. `variable` is its cvxpy variable, and `role` says what it is for."""

    def __init__(self, name: str, shape: Shape, role: Role, *, symmetric: bool = False) -> None:
        self.variable = cp.Variable(shape, name=name, symmetric=symmetric)
        self.shape = shape
        self.role = role
        self.is_symmetric = symmetric


class Slope(Enum):
    """How a function changes with one of its arguments."""

    INCREASING = auto()
    DECREASING = auto()
    WITH_MAGNITUDE = auto()  # it increases with the absolute value of each entry
    UNKNOWN = auto()


class Function(NamedTuple):
    """A nonlinear function that occurs in duals.

    Attributes
    ----------
    atom : callable
        Builds its cvxpy expression from the arguments and then the options.
    slopes : tuple of Slope
        One for each argument. The last stands for any further arguments too.
    is_nonneg : bool
        Whether its value is never negative.
    degree : int or None
        k if ``f(c u) = |c|**k f(u)`` for every number c.
    """

    atom: Callable[..., cp.Expression]
    slopes: tuple[Slope, ...]
    is_nonneg: bool = False
    degree: int | None = None


@dataclass(frozen=True)
class Call:
    """A `Function` of some expressions, with its options, such as the p and the axes of a norm."""

    function: Function
    arguments: tuple[Combination, ...]
    options: tuple[Any, ...]
    shape: Shape


class Term(NamedTuple):
    """The product of scalar constants and of a chain of linear maps applied to `base`.

    A `base` of None is the number 1, so that the term is a constant.
    """

    base: Multiplier | Call | None
    chain: Chain = ()
    scalars: Powers = ()

    @property
    def base_shape(self) -> Shape:
        """The shape on which the first map acts."""
        return () if self.base is None else self.base.shape

    @property
    def last_map(self) -> Map | None:
        """The map that is applied last, if there is any."""
        return self.chain[-1] if self.chain else None

    @property
    def inner_shape(self) -> Shape:
        """The shape on which the last map acts."""
        return maps.shape_after(self.base_shape, self.chain[:-1])

    @property
    def place(self) -> int:
        """The key by which terms are ordered: w, alpha, other multipliers, constants, functions."""
        if not isinstance(self.base, Multiplier):
            return 0 if self.base is None else 1
        return -len(Role) - 1 if self.base.role is Role.GRADIENT else -self.base.role

    @property
    def multipliers(self) -> Iterable[Multiplier]:
        """The multipliers on which this term depends."""
        if isinstance(self.base, Call):
            return [m for argument in self.base.arguments for m in argument.multipliers]
        return [] if self.base is None else [self.base]


class Combination:
    """An immutable array-valued sum of `Term` objects, each with an exact number as its factor.

    Linear maps are multiplied out and like terms are collected, so that equal terms cancel.
    """

    def __init__(self, shape: Shape, terms: Iterable[tuple[Term, Fraction]] = ()) -> None:
        collected: dict[Term, Fraction] = {}
        for term, number in terms:
            collected[term] = collected[term] + number if term in collected else number
        self.shape = shape
        ordered = (
            sorted(collected, key=lambda term: term.place) if len(collected) > 1 else collected
        )
        self.terms = {term: collected[term] for term in ordered if collected[term]}

    @staticmethod
    def of(base: Multiplier | Call) -> Combination:
        """Return a multiplier or a function value as an expression."""
        return Combination(base.shape, [(Term(base), Fraction(1))])

    @staticmethod
    def constant(value: Monomial, shape: Shape = ()) -> Combination:
        """Return a constant as an expression of the given shape."""
        return Combination((), [(Term(None), Fraction(1))]).broadcast(shape) * value

    @staticmethod
    def sum(parts: Iterable[Combination], shape: Shape) -> Combination:
        """Return the sum of expressions, each broadcast to `shape`."""
        terms = (item for part in parts for item in part.broadcast(shape).terms.items())
        return Combination(shape, terms)

    def __add__(self, other: Combination) -> Combination:
        return Combination.sum([self, other], np.broadcast_shapes(self.shape, other.shape))

    def __neg__(self) -> Combination:
        return Combination(self.shape, ((term, -number) for term, number in self.terms.items()))

    def __sub__(self, other: Combination) -> Combination:
        return self + -other

    def __mul__(self, factor: Monomial | int | Fraction) -> Combination:
        """Multiply by a constant, entry by entry. It must broadcast to this expression's shape."""
        factor = Monomial() * factor
        scalar = Monomial(factor.number, factor.scalars)
        terms = []
        for term, number in self.terms.items():
            product = scalar * Monomial(number, term.scalars)
            terms.append((Term(term.base, term.chain, product.powers), product.number))
        scaled = Combination(self.shape, terms)
        return scaled.mapped(Scale(self.shape, factor.arrays)) if factor.arrays else scaled

    def __truediv__(self, divisor: Monomial | int | Fraction) -> Combination:
        return self * (Monomial() * divisor) ** -1

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Combination):
            return NotImplemented
        return self.shape == other.shape and self.terms == other.terms

    def mapped(self, *steps: Map) -> Combination:
        """Return the result of applying linear maps to this expression, first to last."""
        result = self
        for step in steps:
            result = Combination(step.shape, result._mapped_terms(step))
        return result

    def broadcast(self, shape: Shape) -> Combination:
        """Return this expression repeated to a shape, by NumPy's rules."""
        return self if shape == self.shape else self.mapped(Broadcast(shape))

    def summed_to(self, shape: Shape) -> Combination:
        """Return the adjoint of broadcasting from `shape`: the sum over the repeated axes."""
        if shape == self.shape:
            return self
        narrow = maps.padded(shape, len(self.shape))
        axes = tuple(axis for axis, size in enumerate(self.shape) if narrow[axis] != size)
        return self.mapped(maps.sum_over(self.shape, axes), Reshape(shape))

    def total(self) -> Combination:
        """Return the sum of all entries."""
        return self.mapped(maps.total(self.shape))

    def transposed(self) -> Combination:
        """Return the transpose of a matrix, or of each matrix in a stack."""
        *stack, rows, columns = range(len(self.shape))
        axes = (*stack, columns, rows)
        return self.mapped(Transpose(tuple(self.shape[axis] for axis in axes), axes))

    def part(self, keep: Callable[[Term], object]) -> Combination:
        """Return the sum of the terms for which `keep` is true."""
        return Combination(self.shape, (item for item in self.terms.items() if keep(item[0])))

    def coefficient(self, term: Term) -> Monomial:
        """Return the scalar factor of one of the terms: its number times its scalar constants."""
        return Monomial(self.terms[term], term.scalars)

    @property
    def last_map(self) -> Map | None:
        """The last map of every term, if it is one map that acts on one shape; else None."""
        found = {(term.last_map, term.inner_shape) for term in self.terms}
        return found.pop()[0] if len(found) == 1 else None

    def without_last_map(self) -> Combination:
        """Return the expression to which the last map is applied, which all terms must share."""
        shape = next(iter(self.terms)).inner_shape
        terms = ((term._replace(chain=term.chain[:-1]), n) for term, n in self.terms.items())
        return Combination(shape, terms)

    def with_bases(
        self, replacement: Callable[[Multiplier | Call], Combination | None]
    ) -> Combination:
        """Return this expression with each term's base replaced, unless by None."""
        terms: list[tuple[Term, Fraction]] = []
        for term, number in self.terms.items():
            value = None if term.base is None else replacement(term.base)
            if value is None:
                terms.append((term, number))
            else:
                terms += (value.mapped(*term.chain) * self.coefficient(term)).terms.items()
        return Combination(self.shape, terms)

    @cached_property
    def multipliers(self) -> dict[Multiplier, int]:
        """The multipliers in this expression, in order, each with how often it occurs."""
        counts: dict[Multiplier, int] = {}
        for term in self.terms:
            for multiplier in term.multipliers:
                counts[multiplier] = counts.get(multiplier, 0) + 1
        return counts

    @property
    def is_affine(self) -> bool:
        """Whether no term is a nonlinear function of a multiplier."""
        return not any(isinstance(term.base, Call) and term.multipliers for term in self.terms)

    @property
    def common_entry(self) -> Combination | None:
        """The scalar that every entry equals, if each term is a repeated scalar; else None."""
        terms = []
        for term, number in self.terms.items():
            is_repeated = isinstance(term.last_map, Broadcast | Reshape)
            chain = term.chain[:-1] if is_repeated else term.chain
            if maps.shape_after(term.base_shape, chain):
                return None
            terms.append((term._replace(chain=chain), number))
        return Combination((), terms)

    @property
    def monomial(self) -> Monomial | None:
        """This expression as a product of constants, if it is one; else None."""
        if len(self.terms) != 1:
            return None if self.terms else Monomial(Fraction(0))
        (term,) = self.terms
        match term.base, term.chain:
            case None, () | (Broadcast() | Reshape(),):
                return self.coefficient(term)
            case None, (Broadcast() | Reshape(), Scale(powers=arrays)):
                return self.coefficient(term) * Monomial(powers=arrays)
        return None

    def calls(self) -> Iterator[Call]:
        """Yield every function value in this expression, the nested ones too."""
        for term in self.terms:
            if isinstance(term.base, Call):
                yield term.base
                for argument in term.base.arguments:
                    yield from argument.calls()

    @cached_property
    def _hash(self) -> int:
        """The hash of the terms, in any order."""
        return hash(frozenset(self.terms.items()))

    def _mapped_terms(self, step: Map) -> Iterator[tuple[Term, Fraction]]:
        """Yield each term and its number after one more linear map."""
        for term, number in self.terms.items():
            is_symmetric = isinstance(term.base, Multiplier) and term.base.is_symmetric
            if is_symmetric and not term.chain and step == Transpose(self.shape, (1, 0)):
                yield term, number
                continue
            count, chain = maps.extended(term.base_shape, term.chain, step)
            yield Term(term.base, chain, term.scalars), number if count == 1 else number * count
