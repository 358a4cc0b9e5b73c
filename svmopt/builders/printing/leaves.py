"""The symbols by which a user's cvxpy variables, parameters and constants are printed."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count

import cvxpy as cp
import numpy as np

from svmopt.data.arrays import Matrix, dense
from svmopt.display.formulas import (
    ZERO,
    Binding,
    Formula,
    fill,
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

_MOST_ENTRIES = 6  # of a constant that is written out
_LONGEST_NAME = 30


class Leaves:
    """Gives a distinct symbol to each variable, parameter and constant, avoiding `taken` names."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._arrays: list[tuple[Matrix, Formula]] = []

    def formula(self, leaf: cp.Variable | cp.Parameter | cp.Constant) -> Formula:
        """Return a new symbol for a variable, parameter or constant, with its domain or value."""
        if isinstance(leaf, cp.Constant) and given_name(leaf) is None:
            return self.array(leaf.value)
        name = self._fresh(leaf.name())
        if isinstance(leaf, cp.Variable):
            return name.defined(self._domain(name, leaf))
        if leaf.value is None:
            return name.defined(phrase(name, " has no value"))
        return name.defined(_definition(name, leaf.value))

    def array(self, value: Matrix) -> Formula:
        """Return a small array written out, and a large one as a letter defined by its shape."""
        if _is_small(value):
            return _written_out(dense(value))
        for seen, name in self._arrays:
            if seen is value:
                return name
        names = (f"{'a' if value.ndim == 1 else 'A'}{k}" for k in count(1))
        name = self._fresh(next(name for name in names if name not in self._taken))
        self._arrays.append((value, name.defined(_definition(name, value))))
        return self._arrays[-1][1]

    def _fresh(self, name: str) -> Formula:
        """Return an unused symbol for this name, adding ``#2``, ``#3`` and so on if it is taken."""
        name = clipped(name, _LONGEST_NAME)
        copy = next(k for k in count(1) if (name if k == 1 else f"{name}#{k}") not in self._taken)
        self._taken |= {name, f"{name}#{copy}"}
        if copy == 1:
            return symbol(name)
        return fill(f"%s#{copy}", f"%s^{{({copy})}}", symbol(name), binding=Binding.POWER)

    def _domain(self, name: Formula, variable: cp.Variable) -> Formula:
        """Return the definition of a variable: its space, and any attributes such as nonneg."""
        facts = [member(name, variable.shape, "C" if variable.is_complex() else "R")]
        for attribute, value in variable.attributes.items():
            if attribute == "bounds" and value is not None:
                low, high = (self._bound(bound) for bound in variable.bounds)
                facts.append(relation(relation(low, "<=", name), "<=", high))
            elif value is not None and value is not False:
                facts.append(phrase(attribute if value is True else f"{attribute} at some entries"))
        return joined(facts, ", ", r",\ ")

    def _bound(self, bound: cp.Expression | Matrix) -> Formula:
        """Return one of a variable's bounds: an expression by its name, and numbers as an array."""
        if isinstance(bound, cp.Expression):
            return symbol(clipped(bound.name(), _LONGEST_NAME))
        return self.array(bound)


def _is_small(value: Matrix) -> bool:
    """Return whether an array has few enough entries to be written out."""
    return bool(np.prod(np.shape(value)) <= _MOST_ENTRIES)


def _definition(name: Formula, value: Matrix) -> Formula:
    """Return ``name = value`` for a small array, and otherwise a note of its shape."""
    if _is_small(value):
        return relation(name, "=", _written_out(dense(value)))
    return phrase(member(name, value.shape, "C" if np.iscomplexobj(value) else "R"), " is given")


def _written_out(value: Matrix) -> Formula:
    """Return a number or an array in digits, with brackets for each axis."""
    if np.ndim(value):
        return fill("[%s]", "[%s]", joined(map(_written_out, np.asarray(value))))
    value = complex(value)
    return number(value.real) + (number(value.imag) * words("j") if value.imag else ZERO)
