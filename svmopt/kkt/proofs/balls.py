"""Ball arithmetic: computed numbers that carry a bound on their own error."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from svmopt.data.arrays import Floats, Indices, Mask, Matrix
from svmopt.kkt.proofs.rounding import Numbers, above, down, gamma, up


@dataclass(frozen=True, eq=False)
class Ball:
    """A real number, or an array of them, known to lie within `radius` of `middle`.

    An operation's result holds the exact result for every choice from its operands. After an
    overflow, `low` and `high` are infinite; they are never NaN.

    >>> tenth = Ball(0.1)
    >>> total = tenth + tenth + tenth
    >>> bool(total.low < 0.3 < total.middle < total.high)
    True
    """

    middle: Numbers
    radius: Numbers = 0.0

    @staticmethod
    def between(low: Numbers, high: Numbers) -> Ball:
        """Return a ball that contains the whole interval from `low` to `high`."""
        middle = low / 2 + high / 2
        return Ball(middle, above(np.maximum(high - middle, middle - low), 1))

    @staticmethod
    def rounded(values: Floats, roundings: int, where: Mask) -> Ball:
        """Return a ball around values that were each rounded at most `roundings` times.

        The values outside the mask `where` are exact, and get the radius 0.
        """
        return Ball(values, np.where(where, Ball(values).radius_after(roundings), 0.0))

    @property
    def low(self) -> Numbers:
        """A lower bound on the number, or on each entry."""
        return down(self.middle - self.radius)

    @property
    def high(self) -> Numbers:
        """An upper bound on the number, or on each entry."""
        return up(self.middle + self.radius)

    @property
    def size(self) -> Numbers:
        """An upper bound on the absolute value."""
        return up(abs(self.middle) + self.radius)

    def __getitem__(self, index: Any) -> Ball:
        return Ball(self.middle[index], np.broadcast_to(self.radius, self.middle.shape)[index])

    def signed(self, signs: Numbers) -> Ball:
        """Return the ball multiplied by `signs`, which are -1 or +1. That adds no error."""
        return Ball(signs * self.middle, self.radius)

    def __add__(self, other: Ball) -> Ball:
        middle = self.middle + other.middle
        return Ball(middle, above(self.radius + other.radius + gamma(1) * abs(middle), 2))

    def __sub__(self, other: Ball) -> Ball:
        return self + other.signed(-1)

    def __mul__(self, other: Ball) -> Ball:
        middle = self.middle * other.middle
        spread = abs(self.middle) * other.radius + self.radius * (abs(other.middle) + other.radius)
        return Ball(middle, above(spread + gamma(1) * abs(middle), 4))

    def divided_by(self, divisor: Numbers) -> Ball:
        """Return the ball divided by exact numbers that are not 0."""
        middle = self.middle / divisor
        return Ball(middle, above(self.radius / abs(divisor) + gamma(1) * abs(middle), 2))

    def group_sums(self, groups: Indices, additions: int) -> Ball:
        """Return a ball around the sum of each group of this vector's entries.

        `groups` gives each entry's group. No sum may need more than `additions` additions.
        """
        radius = above(np.bincount(groups, self.radius_after(additions)), additions)
        return Ball(np.bincount(groups, self.middle).astype(float), radius)

    def sum(self) -> Ball:
        """Return a ball around this vector's sum, added in pairs for log2(n) roundings a term."""
        n = len(self.middle)
        depth = max(n - 1, 0).bit_length()
        partial = np.zeros(2**depth)
        partial[:n] = self.middle
        for _ in range(depth):
            partial = partial[::2] + partial[1::2]
        return Ball(partial[0], above(self.radius_after(depth).sum(), n))

    def radius_after(self, roundings: int) -> Floats:
        """Return the radius, enlarged by the error of rounding the middle this many times."""
        return above(self.radius + gamma(roundings) * abs(self.middle), 2)


def product(M: Matrix, v: Ball, terms: int) -> Ball:
    """Return a ball around ``M @ v``, if no row of M has more than `terms` non-zeros.

    Each entry of M may itself have been rounded once, by a subtraction.
    """
    return Ball(M @ v.middle, above(abs(M) @ v.radius_after(terms + 1), terms + 1))


def max_row_terms(X: Matrix) -> int:
    """Return an upper bound on the number of non-zero entries in any row of X."""
    return int(np.diff(X.indptr).max(initial=0)) if sparse.issparse(X) else X.shape[1]
