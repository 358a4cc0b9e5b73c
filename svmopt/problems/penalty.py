"""The penalty on w.

Vectors are given by their coefficients over `samples`, and `products` is ``samples.times(w)``.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from svmopt.data import inputs
from svmopt.data.arrays import Floats
from svmopt.data.kernels import Kernel
from svmopt.data.samples import Samples
from svmopt.display.words import shown
from svmopt.pickling import public


@dataclass(frozen=True)
class SquaredNorm:
    """The penalty ``|w|² / 2``, which is its own conjugate and suits any kernel."""

    l1: ClassVar[float] = 0.0
    l2: ClassVar[float] = 1.0

    def value(self, samples: Samples, w: Floats, products: Floats) -> float:
        """Return the penalty of w."""
        return samples.squared_norm(w, products) / 2

    def minimiser(self, v: Floats) -> Floats:
        """Return the w that minimises ``value(w) - v @ w``, which is w(alpha)."""
        return v

    def feasible_share(self, v: Floats) -> float:
        """Return the largest share of v, up to all of it, at which the conjugate is finite."""
        return 1.0

    def dual_terms(
        self, samples: Samples, w: Floats, products: Floats, v: Floats
    ) -> tuple[float, float]:
        """Return the conjugate at v, and ``value(w) + conjugate(v) - v @ w`` without cancelling."""
        distance, norm = samples.squared_norms(w, products, v)
        return norm / 2, distance / 2


@public
@dataclass(frozen=True)
class ElasticNet:
    """The penalty ``l1 |w|_1 + l2 |w|² / 2``, for the linear kernel. With l2 = 0 it is pure L1.

    >>> ElasticNet(0.5, l2=0)
    ElasticNet(l1=0.5, l2=0.0)
    """

    l1: float
    l2: float = 1.0

    def __post_init__(self) -> None:
        for name in ("l1", "l2"):
            object.__setattr__(self, name, value := inputs.as_number(getattr(self, name), name))
            if not 0 <= value < math.inf:
                raise ValueError(f"{name} must be a finite number of at least 0, not {value:g}.")
        if not (self.l1 or self.l2):
            raise ValueError("l1 and l2 are both 0, which is no penalty. Make one positive.")

    def __eq__(self, other: object) -> bool:
        """Pure L1 also equals "l1", by which scikit-learn's SelectFromModel recognises it."""
        if isinstance(other, str):
            return other == "l1" and not self.l2
        return isinstance(other, ElasticNet) and (self.l1, self.l2) == (other.l1, other.l2)

    def __str__(self) -> str:
        return f"ElasticNet(l1={self.l1:g}, l2={self.l2:g})"

    def value(self, samples: Samples, w: Floats, products: Floats) -> float:
        return float(self.l1 * abs(w).sum() + self.l2 * (w @ w) / 2)

    def minimiser(self, v: Floats) -> Floats:
        """Return v shrunk towards 0 by l1, over l2. Under pure L1, 0 is one of many."""
        return (v - np.clip(v, -self.l1, self.l1)) / (self.l2 or math.inf)

    def feasible_share(self, v: Floats) -> float:
        return 1.0 if self.l2 else self.l1 / max(float(abs(v).max()), self.l1)

    def dual_terms(
        self, samples: Samples, w: Floats, products: Floats, v: Floats
    ) -> tuple[float, float]:
        best = self.minimiser(v)
        kinks = abs(w) @ (self.l1 - np.sign(w) * np.clip(v, -self.l1, self.l1))
        squares = self.l2 / 2 * np.array([best @ best, (w - best) @ (w - best)])
        return float(squares[0]), float(kinks + squares[1])


Penalty: TypeAlias = SquaredNorm | ElasticNet


def as_penalty(penalty: Any, kernel: Kernel) -> ElasticNet | None:
    """Return a caller's penalty, if it is one and suits the kernel."""
    if not isinstance(penalty, ElasticNet | None):
        raise TypeError(
            f"penalty must be None or ElasticNet(l1, l2), not {shown(penalty)}. "
            "For pure L1, use ElasticNet(1, 0)."
        )
    if penalty is not None and kernel is not None:
        raise ValueError(
            "An elastic-net or L1 penalty needs the entries of w, which a kernel leaves implicit. "
            "Leave out the kernel or the penalty."
        )
    return penalty
