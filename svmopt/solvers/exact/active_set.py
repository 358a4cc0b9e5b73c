"""An active-set method for a convex quadratic program in integers, with inertia control.

The basic variables are those whose equations are solved. Their matrix is never singular, and the
point always minimises the objective over them. A pivot moves one other variable, and the basic
ones with it, until its gradient is 0 and it joins them, or until some variable meets a bound.

The method terminates. Variables that start between their bounds go first, and each pivot settles
one or shrinks the basis. After that every step of positive length lowers the objective, so no basis
returns with the same bounds. A step of length zero shrinks the basis, or exchanges its only member
for the variable of the largest violation. That rule prevents a cycle: the multiplier of the
equality then suits all variables that move ``e @ x`` the same way, and any other one can move
against the new member.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from svmopt.data.rationals import Integers, Rationals
from svmopt.solvers.exact import equations


@dataclass(frozen=True, eq=False)
class IntegerQP:
    """A convex quadratic program with integer data.

    It minimises ``x @ Q @ x / 2 - h @ x`` subject to ``e @ x = 0`` and ``lower <= x <= upper``. Q
    is positive semidefinite. Either e has no zero, or it is all zero and there is no equality. A
    missing bound is None.
    """

    Q: Integers
    h: Integers
    e: Integers
    lower: list[int | None]
    upper: list[int | None]


class ActiveSet:
    """An exact active-set solver for an `IntegerQP`.

    Its state is a feasible point ``x / unit`` and the Lagrangian's gradient ``g / unit``, which is
    0 on the basis. `start` is any feasible point, and `basis` any variables whose equations are
    independent. Variables with no bound at all must be in the basis.
    """

    def __init__(self, program: IntegerQP, start: Rationals, basis: list[int]) -> None:
        self.program = program
        self.has_equality = any(program.e)
        least_basis = 1 if self.has_equality else 0  # one basic variable fixes the multiplier
        self.basis = basis or list(range(least_basis))
        x, unit = start
        while True:  # Newton's step, without the variables that it would take out of bounds
            # From the nonbasic values alone, so that the start's digits stay out of the equations.
            move = x.copy()
            move[self.basis] = 0
            self.x, self.g, denominator = self._direction(move, program.Q @ move - program.h * unit)
            self.unit = unit * denominator
            inside = [i for i in self.basis if self._is_feasible(i)]
            if inside == self.basis:
                break
            self.basis = inside or self.basis[:least_basis]
        self._reduce_fractions()

    def minimise(self) -> Integers | None:
        """Pivot to an optimal vertex and return None, or a ray if the program is unbounded."""
        while True:
            j = self._entering()
            if j is None:
                return None
            sign = 1 if self.g[j] < 0 else -1
            move = np.zeros_like(self.x)
            move[j] = sign
            dx, dg, _ = self._direction(move, sign * self.program.Q[j])
            # Each step length at which the move must stop, with the variable that meets its bound.
            stops: list[tuple[Fraction, int | None]] = []
            if dg[j]:
                stops.append((Fraction(-self.g[j], dg[j]), None))
            for i in (j, *self.basis):
                step = self._step_to_bound(i, dx)
                if step is not None:
                    stops.append((step, i))
            if not stops:
                return dx
            step, blocking = min(stops, key=lambda stop: stop[0])
            self._move(step, dx, dg)
            if blocking is None:
                self.basis.append(j)
            elif blocking != j:
                self._leave(blocking, j)

    def _entering(self) -> int | None:
        """Return the variable to move next, or None if the point is optimal.

        It is a nonbasic variable between its bounds, or else the one with the largest KKT
        violation.
        """
        violations = {}
        for j in sorted(set(range(len(self.x))).difference(self.basis)):
            side = self.side(j)
            if not side:
                return j
            if side * self.g[j] > 0:
                violations[j] = Fraction(abs(self.g[j]), abs(self.program.e[j]) or 1)
        return max(violations, key=violations.__getitem__, default=None)

    def side(self, i: int) -> int:
        """Return -1 for a variable at its lower bound, +1 at its upper bound, and 0 between."""
        for side, bound in ((-1, self.program.lower[i]), (1, self.program.upper[i])):
            if bound is not None and self.x[i] == bound * self.unit:
                return side
        return 0

    def _direction(self, move: Integers, gradient: Integers) -> tuple[Integers, Integers, int]:
        """Extend a `move` of nonbasic variables by the move of the basic ones that is then optimal.

        `gradient` is the gradient after `move` alone. Returns the whole move and the gradient after
        it, both as numerators, and their common denominator.
        """
        Q = self.program.Q
        e = self.program.e
        basis = self.basis
        matrix = Q[np.ix_(basis, basis)]
        right = -gradient[basis]
        if self.has_equality:
            matrix = np.block([[matrix, e[basis, None]], [e[basis], np.zeros(1, object)]])
            right = np.append(right, np.array([-(e @ move)], object))
        solution, denominator = equations.solve(matrix, right) if basis else (right, 1)
        dx = move * denominator
        dg = 0 * gradient
        multiplier = sum(solution[len(basis) :])
        dx[basis] = solution[: len(basis)]
        rest = np.delete(np.arange(len(e)), basis)
        dg[rest] = (
            gradient[rest] * denominator + Q[rest][:, basis] @ dx[basis] + e[rest] * multiplier
        )
        return dx, dg, denominator

    def _step_to_bound(self, i: int, dx: Integers) -> Fraction | None:
        """Return the step along dx at which variable i meets a bound, or None if it never does."""
        bound = self.program.upper[i] if dx[i] > 0 else self.program.lower[i]
        if bound is None or not dx[i]:
            return None
        return Fraction(bound * self.unit - self.x[i], dx[i])

    def _is_feasible(self, i: int) -> bool:
        """Return whether variable i lies within its bounds."""
        x = self.x[i]
        unit = self.unit
        lower = self.program.lower[i]
        upper = self.program.upper[i]
        return (lower is None or lower * unit <= x) and (upper is None or x <= upper * unit)

    def _move(self, step: Fraction, dx: Integers, dg: Integers) -> None:
        """Add ``step * dx`` to the current point x, and ``step * dg`` to its gradient g."""
        top, bottom = step.as_integer_ratio()
        self.x = self.x * bottom + top * dx
        self.g = self.g * bottom + top * dg
        self.unit *= bottom
        self._reduce_fractions()

    def _reduce_fractions(self) -> None:
        """Cancel the common factor of the point x, the gradient g and their denominator `unit`."""
        common = math.gcd(self.unit, *self.x, *self.g)
        self.x = self.x // common
        self.g = self.g // common
        self.unit = self.unit // common

    def _leave(self, i: int, entering: int) -> None:
        """Remove variable i from the basis.

        If that empties the basis and there is an equality, `entering` takes its place.
        """
        self.basis.remove(i)
        if self.has_equality and not self.basis:
            self.basis = [entering]
            e = self.program.e
            self._move(Fraction(-self.g[entering], e[entering]), 0 * e, e)
