"""The one-class SVM, which separates the samples from the origin."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svmopt.data import inputs
from svmopt.data.arrays import cached_property
from svmopt.data.kernels import Kernel
from svmopt.errors import Remedy
from svmopt.pickling import public
from svmopt.problems.form import Form
from svmopt.problems.loss import loss_of
from svmopt.problems.statement import Statement


@public
class OneClassSVM(Statement):
    """The problem ``min |w|²/2 - rho + sum_i s_i / (nu S) max(0, rho - w @ x_i)``.

    S is the sum of the weights s. The score is ``f(x) = w @ x - rho``, so b is -rho, and `predict`
    gives +1 where it is positive and -1 for an outlier. LIBSVM reports ``nu S f``. `solve` places
    rho so that the training rows on the boundary get +1.

    Parameters
    ----------
    X, kernel, sample_weight
        As in `SVM`.
    nu : float
        Above 0 and at most 1: the most weight on outliers, as a share of S.

    Examples
    --------
    >>> from svmopt import RBF, solve
    >>> solution = solve(OneClassSVM([[0], [1], [2], [3]], nu=0.5, kernel=RBF(0.1)))
    >>> solution.predict([[1.5], [9]])
    array([ 1, -1])
    """

    parameters = ("nu", "sample_weight")
    remedy_if_constant = Remedy.OFF_THE_ORIGIN
    nu: float

    def __init__(
        self, X: Any, *, nu: float = 0.5, kernel: Kernel = None, sample_weight: Any = None
    ) -> None:
        super().__init__(X, kernel)
        self._set(nu, sample_weight)

    @property
    def intercepts(self) -> dict[str, tuple[float, ...]]:
        return {"rho": (-1,)}

    @cached_property
    def form(self) -> Form:
        """A row ``w @ x + b >= -xi`` for each sample."""
        y, s = np.ones(len(self.samples)), self.sample_weight
        loss = loss_of(1.0, s / (self.nu * math.fsum(s)), 1)
        return Form(self.samples, np.arange(len(y)), y, y[:, None], 0 * y, np.ones(1), loss)

    def model_summary(self) -> str:
        return f"{super().model_summary()}, one class, nu={self.nu:g}"

    def _set(self, nu: Any, sample_weight: Any) -> None:  # type: ignore[override]
        self._require_origin()
        self._fill(nu=inputs.as_share(nu, "nu"), sample_weight=self._weights(sample_weight))
