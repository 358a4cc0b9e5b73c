"""The two errors and the warning that svmopt adds to Python's own."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


class SolverError(RuntimeError):
    """A solver gave no answer at all."""


class AccuracyWarning(UserWarning):
    """The answer returned is the best one found, and it misses the tolerance asked for."""


class NotSeparableError(ValueError):
    """No hard margin exists, because the convex hulls of the two classes meet.

    Attributes
    ----------
    witness : ndarray, shape (n,)
        Weights ``v >= 0`` that sum to 1 in each class and average both classes to one point.
    margin_bound : float
        ``|sum v_i y_i x_i| / 2``, which no separator's margin exceeds. It is zero to rounding.
    """

    def __init__(self, witness: NDArray[np.float64], margin_bound: float) -> None:
        self.witness, self.margin_bound = witness, margin_bound
        super().__init__(
            "The classes are not separable, so no hard margin exists: weighted averages of "
            f"{np.count_nonzero(witness)} rows (see .witness) take both classes to one point, "
            f"which bounds every margin by {margin_bound:.3g}. Use a finite C."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.witness, self.margin_bound)
