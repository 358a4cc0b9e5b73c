"""The two-class SVM."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np

from svmopt.data import inputs
from svmopt.data.arrays import cached_property
from svmopt.data.kernels import Kernel
from svmopt.errors import Remedy
from svmopt.pickling import public
from svmopt.problems.form import Form
from svmopt.problems.loss import loss_of
from svmopt.problems.penalty import ElasticNet, SquaredNorm, as_penalty
from svmopt.problems.two_classes import TwoClasses


@public
class SVM(TwoClasses):
    """The problem ``min |w|²/2 + C sum_i s_i xi_i**p`` with ``y_i f(x_i) >= 1 - xi_i``, xi >= 0.

    The score is ``f(x) = w @ x + b``, in the kernel's feature space if there is one, and b is not
    penalised. The value is immutable, and holds its own copy of the data.

    Parameters
    ----------
    X : array, data frame, nested list or SciPy sparse matrix, shape (n, d)
        The samples, or the (n, n) kernel matrix if `kernel` is ``Precomputed()``. With the linear
        kernel it may be a Dask array or data frame, which stays where it is and must not change.
    y : array, shape (n,)
        Any two labels. The larger is the positive class.
    C : float
        The price of slack, from 0 to ``math.inf``, which is the hard margin.
    p : float
        The exponent of slack, at least 1: 1 is the hinge loss and 2 the quadratic hinge.
    kernel : RBF, Polynomial, Precomputed, function or None
        None is linear. A function ``k(A, B)`` returns the matrix of kernel values between two
        arrays of samples, and X may then hold anything that it can read, such as strings.
    sample_weight : array, shape (n,), optional
        The weights s >= 0. A weight of 0 removes its row, under a hard margin too.
    penalty : ElasticNet, optional
        What takes the place of ``|w|²/2``, with the linear kernel.
    intercept : bool
        If False, b is 0.

    Attributes
    ----------
    X, C, p, kernel, sample_weight, penalty, intercept
        As given, in float64. Sparse X is a ``csr_array``. What float64 loses of a fraction or a
        long integer is kept for `solve_exact`.
    y : ndarray, shape (n,)
        -1 for ``classes[0]`` and +1 for ``classes[1]``.
    classes : ndarray, shape (2,)

    Examples
    --------
    >>> svm = SVM([[3, 3], [4, 3], [1, 1]], ["yes", "yes", "no"], C=10)
    >>> svm.y
    array([ 1.,  1., -1.])
    >>> svm.replace(p=2).p
    2.0
    """

    parameters = ("C", "p", "sample_weight", "penalty", "intercept")
    exact_arguments = ("X", "C", "p", "sample_weight")
    remedy_if_constant = Remedy.BALANCE
    takes_chunks = True
    C: float
    p: float
    penalty: ElasticNet | None = None
    intercept: bool = True

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        C: float = 1.0,
        p: float = 1.0,
        kernel: Kernel = None,
        sample_weight: Any = None,
        penalty: ElasticNet | None = None,
        intercept: bool = True,
    ) -> None:
        super().__init__(X, y, kernel)
        self._set(C, p, sample_weight, penalty, intercept)
        self._keep({}, X=X, C=C, p=p, sample_weight=sample_weight)

    @cached_property
    def form(self) -> Form:
        """A row ``y f(x) >= 1 - xi`` for each sample."""
        n, y, loss = len(self.y), self.y, loss_of(self.C, self.sample_weight, self.p)
        samples = self.samples.centred_on(loss.weighted_rows) if self.intercept else self.samples
        e, q = y[:, None][:, : self.intercept], np.zeros(int(self.intercept))
        index = loss.weighted_rows if len(loss.weighted_rows) == n else np.arange(n)
        return Form(samples, index, y, e, np.ones(n), q, loss, self.penalty or SquaredNorm())

    def replace(self, **changes: Any) -> Self:
        """Return this problem with some of the constructor's arguments changed.

        Data that does not change is shared, and is not checked again.
        """
        other = super().replace(**changes)
        if changes.keys() <= {"C", "p"}:  # a path of C hands on what it knows of the rows
            other._fill(form=self.form.with_loss(loss_of(other.C, other.sample_weight, other.p)))
        return other

    def model_summary(self) -> str:
        options = options_summary(self.penalty, self.intercept)
        return f"{super().model_summary()}, {loss_summary(self.C, self.p)}{options}"

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"p": self.form.loss.p}  # under a hard margin it is idle

    def _set(  # type: ignore[override]
        self, C: Any, p: Any, sample_weight: Any, penalty: Any, intercept: Any
    ) -> None:
        weights, intercept = self._weights(sample_weight), inputs.as_flag(intercept, "intercept")
        if not intercept:
            self._require_origin()
        self._fill(C=inputs.as_C(C, weights), p=inputs.as_exponent(p), sample_weight=weights)
        self._fill(penalty=as_penalty(penalty, self.kernel), intercept=intercept)


def loss_summary(C: float, p: float) -> str:
    """Return ``C=1, p=1``, or ``hard margin``."""
    short = f"{p:g}"
    if float(short).is_integer() and float(short) != p:  # 1.0000001 is not the hinge loss
        short = repr(p)
    return "hard margin" if math.isinf(C) else f"C={C:g}, p={short}"


def options_summary(penalty: ElasticNet | None, intercept: bool) -> str:
    """Return what sets a problem apart from the plain one, each part after a comma."""
    return f", {penalty}" * (penalty is not None) + ", no intercept" * (not intercept)
