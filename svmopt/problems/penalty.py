"""The penalties on w: the squared norm, and the elastic net.

Vectors are given by their coefficients over `samples`, and `products` is ``samples.times(w)``.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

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
        """Return ``|w|² / 2`` in the feature space of `samples`, given ``products = X @ w``."""
        return samples.squared_norm(w, products) / 2

    def minimiser(self, v: Floats) -> Floats:
        """Return the w that minimises ``value(w) - v @ w``, which for the squared norm is v."""
        return v

    def feasible_share(self, v: Floats) -> float:
        """Return the factor that scales ``v = sum_i alpha_i y_i x_i`` to be dual feasible.

        It is always 1, since the squared norm does not restrict v.
        """
        return 1.0

    def dual_terms(
        self, samples: Samples, w: Floats, products: Floats, v: Floats
    ) -> tuple[float, float]:
        """Return the penalty's conjugate ``|v|²/2`` and its part ``|w - v|²/2`` of the duality gap.

        v is ``sum_i alpha_i y_i x_i``, and `products` holds ``w @ x`` for each of the `samples`.
        The part of the gap is computed without cancellation.
        """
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
        """Store l1 and l2 as floats, which must be finite, non-negative and not both 0."""
        for name in ("l1", "l2"):
            value = inputs.as_number(getattr(self, name), name)
            object.__setattr__(self, name, value)
            if not 0 <= value < math.inf:
                raise ValueError(f"{name} must be a finite number of at least 0, not {value:g}.")
        if not (self.l1 or self.l2):
            raise ValueError("l1 and l2 are both 0, which is no penalty. Make one positive.")

    def __eq__(self, other: object) -> bool:
        """Compare l1 and l2. Pure L1 also equals "l1", by which SelectFromModel recognises it."""
        if isinstance(other, str):
            return other == "l1" and not self.l2
        return isinstance(other, ElasticNet) and (self.l1, self.l2) == (other.l1, other.l2)

    def __str__(self) -> str:
        return f"ElasticNet(l1={self.l1:g}, l2={self.l2:g})"

    def value(self, samples: Samples, w: Floats, products: Floats) -> float:
        """Return ``l1 |w|_1 + l2 |w|² / 2``. `samples` and `products` are not used."""
        return float(self.l1 * abs(w).sum() + self.l2 * (w @ w) / 2)

    def minimiser(self, v: Floats) -> Floats:
        """Return the w that minimises ``value(w) - v @ w``: v soft-thresholded at l1, over l2.

        Under pure L1 it returns 0, which is one of many minimisers.
        """
        return (v - np.clip(v, -self.l1, self.l1)) / (self.l2 or math.inf)

    def feasible_share(self, v: Floats) -> float:
        """Return the largest factor, at most 1, that scales v to be dual feasible.

        v is ``sum_i alpha_i y_i x_i``. Only pure L1 restricts v, by ``|v_j| <= l1``.
        """
        return 1.0 if self.l2 else self.l1 / max(float(abs(v).max()), self.l1)

    def dual_terms(
        self, samples: Samples, w: Floats, products: Floats, v: Floats
    ) -> tuple[float, float]:
        """Return the penalty's conjugate at v, and its part of the duality gap.

        v is ``sum_i alpha_i y_i x_i``. The part of the gap is ``penalty(w) + conjugate(v) - v @
        w``, computed without cancellation. `samples` and `products` are not used.
        """
        best = self.minimiser(v)
        l1_gap = abs(w) @ (self.l1 - np.sign(w) * np.clip(v, -self.l1, self.l1))
        conjugate = self.l2 / 2 * (best @ best)
        l2_gap = self.l2 / 2 * ((w - best) @ (w - best))
        return float(conjugate), float(l1_gap + l2_gap)


Penalty: TypeAlias = SquaredNorm | ElasticNet


def as_penalty(penalty: object, kernel: Kernel) -> ElasticNet | None:
    """Check that a `penalty` argument is None, or an `ElasticNet` with no kernel, and return it."""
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
