"""The ν-SVM, whose parameter bounds the share of outliers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svmopt.data import inputs
from svmopt.data.arrays import EPSILON, cached_property
from svmopt.data.kernels import Kernel
from svmopt.errors import Remedy
from svmopt.pickling import public
from svmopt.problems.form import Form
from svmopt.problems.loss import loss_of
from svmopt.problems.two_classes import TwoClasses


@public
class NuSVM(TwoClasses):
    """The problem ``min |w|²/2 - nu rho + sum_i (s_i / S) max(0, rho - y_i f(x_i))``.

    The margin rho is a variable, and S is the sum of the weights s. At most the share `nu` of the
    weight is on outliers, and at least that share on support vectors. LIBSVM reports ``f / rho``.

    Parameters
    ----------
    X, y, kernel, sample_weight
        As in `SVM`.
    nu : float
        Above 0, and at most twice the lighter class's share of the weight.

    Examples
    --------
    >>> from svmopt import solve
    >>> solution = solve(NuSVM([[0], [1], [2], [4]], [-1, -1, -1, 1], nu=0.25))
    >>> solution.w.round(9), round(solution.b, 9), round(solution.rho, 9)
    (array([0.25]), -0.75, 0.25)
    """

    parameters = ("nu", "sample_weight")
    remedy_if_constant = Remedy.LARGER_NU
    nu: float

    def __init__(
        self, X: Any, y: Any, *, nu: float = 0.5, kernel: Kernel = None, sample_weight: Any = None
    ) -> None:
        super().__init__(X, y, kernel)
        self._set(nu, sample_weight)

    @property
    def intercepts(self) -> dict[str, tuple[float, ...]]:
        return {"b": (1, 1), "rho": (-1, 1)}

    @cached_property
    def form(self) -> Form:
        """A row ``y (w @ x + b_y) >= -xi`` for each sample, with ``b_y = b - y rho``."""
        y, loss = self.y, loss_of(1.0, self.sample_weight / math.fsum(self.sample_weight), 1)
        e, q = np.c_[np.maximum(y, 0), np.minimum(y, 0)], self.nu / 2 * np.array([1, -1])
        return Form(
            self.samples.centred_on(loss.weighted_rows), np.arange(len(y)), y, e, 0 * y, q, loss
        )

    def model_summary(self) -> str:
        return f"{super().model_summary()}, nu={self.nu:g}"

    def _set(self, nu: Any, sample_weight: Any) -> None:  # type: ignore[override]
        nu, weights = inputs.as_share(nu, "nu"), self._weights(sample_weight)
        limit = 2 * min(math.fsum(weights[self.y == y]) for y in (-1, 1)) / math.fsum(weights)
        if nu > limit * (1 + 4 * EPSILON):  # the limit itself, however it was rounded, is allowed
            raise ValueError(
                f"nu={nu:g} is infeasible: nu is at most {limit!r}, twice the lighter class's "
                "share of the weight. Lower nu, or give that class more weight."
            )
        self._fill(nu=nu, sample_weight=weights)
