"""A point near the given one that meets linear inequalities exactly.

An equality may hold at no float point, so this one is rational. It is found by the simplex method
with Bland's rule, in fractions, which dependent rows do not trouble. A solver's point takes at most
a pivot or so for each active row.
"""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from svmopt.data.arrays import Floats, Matrix
from svmopt.kkt.proofs.balls import Ball, max_row_terms, product

#: The search gives up after arithmetic on this many bits, which takes a few seconds.
MAX_BITS = 2**27
# An operation on short fractions takes about as long as this many more bits would.
_OVERHEAD_BITS = 256

#: Floats and fractions, each read as exact.
Exact: TypeAlias = NDArray[np.object_] | Floats
# A linear function of the variables: the coordinates, and after them the slack of each row.
_Linear: TypeAlias = dict[int, Fraction]


def feasible_point(A: Matrix, h: Floats, start: Floats) -> Exact | None:
    """Return an x in fractions, near `start`, with ``A @ x >= h`` exactly, for a CSR matrix A.

    The result is None if the rows conflict, or if the search takes too long.
    """
    search = _Simplex(A, h, start)
    try:
        for _, row, slack in search.violations():
            if len(row) == 1:  # a bound needs no pivot
                ((j, a),) = row.items()
                search.move(j, -slack / a)
        while True:
            violation = next(search.violations(), None)
            if violation is None:
                return search.x
            if search.bits > MAX_BITS or not search.pivot(*violation):
                return None
    except OverflowError:
        return None


def enclosed(x: Exact) -> Ball:
    """Return a ball of floats that contains the vector x of floats and fractions."""
    middle = x.astype(float)
    return Ball.rounded(middle, 1, where=middle != x)


class _Simplex:
    """The state of an exact simplex search for a point x with ``A @ x >= h``.

    `basic` gives each basic coordinate as a linear function of the nonbasic variables.
    """

    def __init__(self, A: Matrix, h: Floats, start: Floats) -> None:
        self.A = A
        self.h = h
        self.x = start.astype(object)
        self.bits = 0
        self.basic: dict[int, _Linear] = {}

    def violations(self) -> Iterator[tuple[int, _Linear, Fraction]]:
        """Yield the index, the coefficients and the negative slack of each row that x violates."""
        A = self.A
        slacks = product(A, enclosed(self.x), max_row_terms(A)) - Ball(self.h)
        for r in np.flatnonzero(slacks.low < 0).tolist():
            span = slice(A.indptr[r], A.indptr[r + 1])
            entries = zip(A.indices[span].tolist(), A.data[span].tolist(), strict=True)
            row = {j: Fraction(a) for j, a in entries if a}
            slack = sum((a * Fraction(self.x[j]) for j, a in row.items()), -Fraction(self.h[r]))
            self._count_work(len(row), slack)
            if slack < 0:
                yield r, row, slack

    def move(self, j: int, step: Fraction) -> None:
        """Add `step` to coordinate j of x."""
        self.x[j] = Fraction(self.x[j]) + step

    def pivot(self, r: int, row: _Linear, slack: Fraction) -> bool:
        """Do a simplex pivot that brings row r's slack to 0. Return False if the rows conflict.

        `row` holds the non-zero entries of row r of A, by column. `slack` is ``A[r] @ x - h[r]``,
        which is negative.
        """
        d = len(self.x)
        rates: _Linear = {}
        for j, a in row.items():
            self._add(rates, a, self.basic.get(j, {j: Fraction(1)}))
        free = [j for j in rates if j < d]
        rising = [j for j in rates if rates[j] > 0]
        if free:
            # The largest term changes the least, for its size.
            entering = max(free, key=lambda j: (abs(rates[j] * Fraction(self.x[j])), abs(rates[j])))
            self.basic[entering] = {entering: Fraction(1)}
        elif rising:
            entering = min(rising)
        else:
            return False

        rate = rates.pop(entering)
        solved = {j: -a / rate for j, a in rates.items()} | {d + r: 1 / rate}
        for j, function in self.basic.items():
            share = function.pop(entering, None)
            if share:
                self.move(j, -share * slack / rate)
                self._add(function, share, solved)
        return True

    def _add(self, total: _Linear, factor: Fraction, term: _Linear) -> None:
        """Add ``factor * term`` to the sparse linear function `total`, in place."""
        self._count_work(len(term), factor)
        for j, a in term.items():
            value = total.pop(j, 0) + factor * a
            if value:
                total[j] = value

    def _count_work(self, operations: int, typical: Fraction) -> None:
        """Add to the work counter `bits` the cost of `operations` on fractions like `typical`."""
        self.bits += operations * (_OVERHEAD_BITS + typical.denominator.bit_length())
