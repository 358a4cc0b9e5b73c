"""A dual problem in symbols, which stays simplified as multipliers are substituted in it."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import cvxpy as cp
import numpy as np

from svmopt.data.arrays import cached_property
from svmopt.duality.symbolic import functions
from svmopt.duality.symbolic.combinations import Call, Combination, Multiplier
from svmopt.duality.symbolic.functions import is_nonneg
from svmopt.duality.symbolic.maps import Select, Selection


@dataclass(frozen=True, eq=False)
class Condition:
    """A constraint of the dual: ``parts[0] <= 0``, ``parts[0] == 0``, or `parts` in a cone.

    Attributes
    ----------
    cone : callable, optional
        Builds the cvxpy constraint from the cvxpy expressions of the parts.
    variable : cvxpy.Variable, optional
        The primal variable, if this is the equation of stationarity in it.
    """

    kind: Literal["<=", "==", "cone"]
    parts: tuple[Combination, ...]
    cone: Callable[..., cp.Constraint] | None = None
    variable: cp.Variable | None = None

    @property
    def left(self) -> Combination:
        """The expression that is at most 0, or equal to 0."""
        return self.parts[0]

    def has(self, multiplier: Multiplier) -> bool:
        """Return whether a multiplier occurs in this condition."""
        return any(multiplier in part.multipliers for part in self.parts)

    def changed(self, change: Callable[[Combination], Combination]) -> Condition:
        """Return this condition with `change` applied to each part, or itself if none differs."""
        parts = tuple(map(change, self.parts))
        return self if parts == self.parts else replace(self, parts=parts)

    def split(self, selections: Collection[Selection]) -> list[Condition]:
        """Return this condition on each of some disjoint selections of entries, and on the rest."""
        is_left = np.ones(math.prod(self.left.shape), bool)
        for selection in selections:
            is_left[selection.positions] = False
        mask = is_left.reshape(self.left.shape, order="F")
        rest = [Selection.of_mask(mask)] if mask.any() else []
        return [replace(self, parts=(self.left.mapped(Select(s)),)) for s in [*selections, *rest]]

    @cached_property
    def nonneg(self) -> Multiplier | None:
        """The multiplier m if this condition says just that m >= 0, and otherwise None."""
        if self.kind != "<=" or len(self.left.terms) != 1:
            return None
        ((term, number),) = self.left.terms.items()
        is_bare = not term.chain and not term.scalars
        return term.base if isinstance(term.base, Multiplier) and is_bare and number < 0 else None


def at_most(left: Combination, right: Combination) -> Condition:
    """Return the condition ``left <= right``."""
    return Condition("<=", (left - right,))


def at_least_zero(u: Combination) -> Condition:
    """Return the condition ``u >= 0``."""
    return Condition("<=", (-u,))


def equal(left: Combination, right: Combination) -> Condition:
    """Return the condition ``left == right``."""
    return Condition("==", (left - right,))


@dataclass(frozen=True, eq=False)
class DualProgram:
    """The problem of maximising a scalar `objective` over multipliers, subject to `conditions`."""

    objective: Combination
    conditions: tuple[Condition, ...]

    @cached_property
    def multipliers(self) -> dict[Multiplier, None]:
        """The multipliers that occur, as an ordered set."""
        return {m: None for u in self.expressions() for m in u.multipliers}

    @cached_property
    def nonneg(self) -> frozenset[Multiplier]:
        """The multipliers that a condition of their own makes non-negative."""
        return frozenset(c.nonneg for c in self.conditions if c.nonneg is not None)

    def expressions(self) -> Iterator[Combination]:
        """Yield the objective, and then the parts of each condition."""
        yield self.objective
        for condition in self.conditions:
            yield from condition.parts

    def replaced(self, old: Condition, new: Iterable[Condition]) -> DualProgram:
        """Return this program with the conditions `new` in the place of the condition `old`."""
        k = self.conditions.index(old)
        return DualProgram(self.objective, (*self.conditions[:k], *new, *self.conditions[k + 1 :]))

    def without_implied_sign(self, multiplier: Multiplier) -> DualProgram:
        """Return this program without ``m >= 0`` for a multiplier m, if a norm bounds m below."""
        m = Combination.of(multiplier)
        others = [c for c in self.conditions if c.nonneg is not multiplier]
        bounds = (
            c.left + m
            for c in others
            if c.kind == "<=" and c.has(multiplier) and c.left.shape == m.shape
        )
        is_implied = any(is_nonneg(bound, ()) for bound in bounds)
        return DualProgram(self.objective, tuple(others)) if is_implied else self

    def substituted(self, multiplier: Multiplier, value: Combination) -> DualProgram:
        """Return this program, simplified, with `value` in the place of a multiplier."""
        return self.changed(lambda u: functions.substituted(u, multiplier, value))

    def changed(self, change: Callable[[Combination], Combination]) -> DualProgram:
        """Return this program with `change` applied to every expression, and simplified."""
        conditions = tuple(condition.changed(change) for condition in self.conditions)
        return DualProgram(change(self.objective), conditions).simplified(set(self.conditions))

    def simplified(self, done: Collection[Condition] = ()) -> DualProgram:
        """Return this program without what the multipliers' signs make redundant.

        The conditions in `done` are known to be simple already.
        """
        conditions: dict[object, Condition] = {}
        for condition in self.conditions:
            for simple in [condition] if condition in done else self._simple(condition):
                conditions.setdefault((simple.kind, simple.parts, simple.cone), simple)
        return DualProgram(self._without_clipping(self.objective), tuple(conditions.values()))

    def _simple(self, condition: Condition) -> list[Condition]:
        """Return simple conditions that together say the same as one: none if it always holds."""
        condition = condition.changed(self._without_clipping)
        u = condition.left
        if condition.kind == "cone" or condition.nonneg is not None:
            return [condition]
        if not u or (condition.kind == "<=" and is_nonneg(-u, self.nonneg)):
            return []
        if condition.kind == "==":
            return [condition]

        pieces = functions.disjoint_pieces(u.part(lambda term: term.multipliers))
        parts = condition.split(pieces) if pieces else _without_maximum(u)
        return [simple for part in parts for simple in self._simple(part)] if parts else [condition]

    def _without_clipping(self, u: Combination) -> Combination:
        """Return u with |x| and max(x, 0) written as x wherever x is affine and non-negative."""

        def rule(call: Call) -> Combination | None:
            """Return the argument of one such function value, or None for any other."""
            x, *others = call.arguments
            is_clipped = call.function is functions.MAXIMUM and not any(others)
            if is_clipped or call.function is functions.ABS:
                return x if x.is_affine and is_nonneg(x, self.nonneg) else None
            return None

        return functions.rewritten(u, rule)


def _without_maximum(u: Combination) -> list[Condition]:
    """Return ``max(a, b) + r <= 0`` as ``a + r <= 0`` and ``b + r <= 0``, or [] for another u.

    A minimum with a negative factor is treated alike.
    """
    calls = [(term, term.base) for term in u.terms if isinstance(term.base, Call)]
    if len(calls) != 1:
        return []
    ((term, call),) = calls
    if term.chain or call.function not in (functions.MAXIMUM, functions.MINIMUM):
        return []
    rest = u.part(lambda other: other != term)
    return [Condition("<=", (x * u.coefficient(term) + rest,)) for x in call.arguments]
