"""The linear maps that act on multipliers, and the identities by which they compose."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from svmopt.data.arrays import Indices, cached_property
from svmopt.duality.symbolic.monomials import Monomial, Powers, Symbol, multiplied

Shape: TypeAlias = tuple[int, ...]
Side: TypeAlias = Literal["left", "right"]


@dataclass(frozen=True, eq=False)
class Selection:
    """Some entries of an array of shape `source`, as ``array[key]`` selects them."""

    source: Shape
    key: Any

    @staticmethod
    def of_mask(mask: np.ndarray) -> Selection:
        """Return the selection of the entries where `mask` is true, as a slice if it is one."""
        found = np.flatnonzero(mask)
        if mask.ndim == 1 and found[-1] - found[0] + 1 == len(found):
            return Selection(mask.shape, slice(int(found[0]), int(found[-1]) + 1))
        return Selection(mask.shape, found if mask.ndim == 1 else mask)

    @cached_property
    def positions(self) -> Indices:
        """The place of each selected entry in the source, counted by columns as cvxpy does."""
        places = np.arange(math.prod(self.source)).reshape(self.source, order="F")
        return np.array(places[self.key])

    @cached_property
    def entries(self) -> frozenset[int]:
        """The set of the selected places."""
        return frozenset(self.positions.ravel().tolist())

    @property
    def has_repeats(self) -> bool:
        """Whether an entry is selected more than once."""
        return len(self.entries) < self.positions.size

    @cached_property
    def _identity(self) -> tuple[Shape, Shape, bytes]:
        """What two selections share if they are equal, however their keys are written."""
        return self.source, self.positions.shape, self.positions.tobytes()

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Selection) and self._identity == other._identity


@dataclass(frozen=True)
class Scale:
    """Multiplication, entry by entry, by constant arrays."""

    shape: Shape  # of the result, in this and in every other map
    powers: Powers


@dataclass(frozen=True)
class Broadcast:
    """Repetition of an array along new axes or axes of length 1."""

    shape: Shape


@dataclass(frozen=True)
class Sum:
    """Summation over some axes, which the result lacks."""

    shape: Shape
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Reshape:
    """The same entries in another shape, read by columns ("F") or by rows ("C")."""

    shape: Shape
    order: Literal["F", "C"] = "F"


@dataclass(frozen=True)
class Transpose:
    """A permutation of the axes."""

    shape: Shape
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Product:
    """Multiplication by a constant matrix or its transpose, from the left or from the right."""

    shape: Shape
    matrix: Symbol
    is_transposed: bool = False
    side: Side = "left"


@dataclass(frozen=True)
class Select:
    """Indexing."""

    selection: Selection

    @property
    def shape(self) -> Shape:
        """The shape of the selected entries."""
        return self.selection.positions.shape


@dataclass(frozen=True)
class Place:
    """The adjoint of indexing: each entry is added at its place in an array of zeros."""

    selection: Selection

    @property
    def shape(self) -> Shape:
        """The shape of the array that is indexed."""
        return self.selection.source


Map: TypeAlias = Scale | Broadcast | Sum | Reshape | Transpose | Product | Select | Place
#: Maps in the order in which they are applied.
Chain: TypeAlias = tuple[Map, ...]


def shape_after(start: Shape, chain: Chain) -> Shape:
    """Return the shape of an array of shape `start` once the maps of `chain` are applied."""
    return chain[-1].shape if chain else start


def extended(start: Shape, chain: Chain, step: Map) -> tuple[int, Chain]:
    """Append a map to a chain that acts on shape `start`, and simplify the result.

    Returns a whole factor and the new chain. The factor counts the copies that a sum adds after a
    broadcast, and is 0 if the maps cancel.
    """
    shape = shape_after(start, chain)
    before = chain[:-1]
    inner = shape_after(start, before)
    match chain[-1] if chain else None, step:
        case _, Broadcast() | Reshape() | Sum() if step.shape == shape:
            return 1, chain
        case _, Broadcast() | Sum() if math.prod(step.shape) == math.prod(shape):
            return extended(start, chain, Reshape(step.shape))
        case _, Sum() if step.shape and math.prod(step.shape) == 1:
            return _extended_by_all(start, chain, total(shape), Reshape(step.shape))
        case _, Select() | Place() if _is_a_reshape(step.selection):
            return extended(start, chain, Reshape(step.shape))
        case Scale(powers=first), Scale(powers=second):
            powers = multiplied(first, second)
            return 1, (*before, Scale(shape, powers)) if powers else before
        case Broadcast(), Broadcast():
            return extended(start, before, step)
        case Broadcast(), Reshape() | Transpose() | Select() if not inner:
            return extended(start, before, Broadcast(step.shape))
        case Broadcast(), Sum():
            return _sum_of_broadcast(start, before, shape, step)
        case Reshape(order=first), Reshape(order=second) if first == second:
            return extended(start, before, step)
        case Reshape(), Broadcast() if not inner:
            return extended(start, before, step)
        case Reshape() | Transpose() | Sum() | Place(), Sum(shape=()):
            return extended(start, before, total(inner))
        case Transpose(axes=first), Transpose(axes=second) if second == _inverse_order(first):
            return 1, before
        case Place(selection=placed), Select(selection=selected):
            if placed == selected and not placed.has_repeats:
                return 1, before
            if placed.entries.isdisjoint(selected.entries):
                return 0, chain
    return 1, (*chain, step)


def inverse(start: Shape, chain: Chain) -> Chain | None:
    """Return the maps that undo a chain which acts on shape `start`, or None if none do."""
    undone: list[Map] = []
    for k, step in enumerate(chain):
        shape = shape_after(start, chain[:k])
        match step:
            case Scale(powers=powers) if not Monomial(powers=powers).has_zero:
                undone.append(Scale(shape, (Monomial(powers=powers) ** -1).powers))
            case Reshape(order=order):
                undone.append(Reshape(shape, order))
            case Transpose(axes=axes):
                undone.append(Transpose(shape, _inverse_order(axes)))
            case _:
                return None
    return tuple(reversed(undone))


def sign_of(step: Map) -> int:
    """Return 1 if a map has no negative coefficient, -1 if it has no positive one, and else 0."""
    match step:
        case Scale(powers=powers):
            return Monomial(powers=powers).sign
        case Product(matrix=matrix):
            return matrix.sign
    return 1


def total(shape: Shape) -> Sum:
    """Return the map that adds all the entries of an array of this shape."""
    return sum_over(shape, tuple(range(len(shape))))


def sum_over(shape: Shape, axes: tuple[int, ...]) -> Sum:
    """Return the map that sums an array of this shape over `axes`."""
    return Sum(tuple(size for axis, size in enumerate(shape) if axis not in axes), axes)


def with_ones(shape: Shape, axes: tuple[int, ...]) -> Shape:
    """Return `shape` with the length of each of `axes` set to 1, as ``keepdims`` leaves it."""
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def padded(shape: Shape, ndim: int) -> Shape:
    """Return `shape` with leading axes of length 1 up to `ndim` axes, as broadcasting reads it."""
    return (1,) * (ndim - len(shape)) + shape


def _extended_by_all(start: Shape, chain: Chain, *steps: Map) -> tuple[int, Chain]:
    """Append several maps to a chain in turn, and return the whole factor and the new chain."""
    count = 1
    for step in steps:
        factor, chain = extended(start, chain, step)
        count *= factor
    return count, chain


def _sum_of_broadcast(start: Shape, chain: Chain, wide: Shape, step: Sum) -> tuple[int, Chain]:
    """Append a broadcast to shape `wide` and then a sum, as the sum followed by a broadcast."""
    narrow = padded(shape_after(start, chain), len(wide))
    copies = math.prod(wide[axis] for axis in step.axes if narrow[axis] == 1)
    steps = Reshape(narrow), sum_over(narrow, step.axes), Broadcast(step.shape)
    count, chain = _extended_by_all(start, chain, *steps)
    return copies * count, chain


def _is_a_reshape(selection: Selection) -> bool:
    """Return whether a selection takes every entry once, in the order in which it is stored."""
    positions = selection.positions.ravel(order="F")
    size = math.prod(selection.source)
    return len(positions) == size and np.array_equal(positions, np.arange(size))


def _inverse_order(axes: tuple[int, ...]) -> tuple[int, ...]:
    """Return the permutation of axes that undoes `axes`."""
    return tuple(np.argsort(axes).tolist())
