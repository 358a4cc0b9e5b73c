"""The classifiers: `SVM`, `NuSVM` and `OneClassSVM`."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from svmopt.data import inputs
from svmopt.data.arrays import EPSILON, Floats, Indices, cached_property
from svmopt.data.kernels import Kernel
from svmopt.data.samples import KernelSamples
from svmopt.display.words import counted, shown
from svmopt.errors import Remedy
from svmopt.pickling import public
from svmopt.problems.form import Form
from svmopt.problems.loss import loss_of
from svmopt.problems.penalty import ElasticNet, SquaredNorm, as_penalty
from svmopt.problems.statement import Data, Statement


class BinaryClassification(Statement):
    """The base class of the two-class problems. It stores the labels as y, each -1 or +1."""

    y: Floats
    classes: NDArray[Any]

    def __init__(self, X: Data, y: ArrayLike, kernel: Kernel) -> None:
        inputs.require_same_order(X, y=y)
        super().__init__(X, kernel)
        classes, signs = inputs.as_labels(y, self.X.shape[0])
        self._fill(classes=classes, y=signs)

    def with_labels(self, y: Floats, sample_weight: Floats) -> Self:
        """Return this problem with other labels and sample weights, without checking X again.

        The binary problems of a multiclass problem share their samples in this way.
        """
        classes, signs = inputs.as_labels(y, len(self.y))
        return self._copy(classes=classes, y=signs).replace(sample_weight=sample_weight)

    def gram(self) -> Floats:
        """Return the dual's matrix ``A[i, j] = y_i y_j k(x_i, x_j)``, shape (n, n).

        It is refused beyond 10,000 rows.
        """
        A = KernelSamples(self.X, self.kernel).gram()  # as given, and not about any centre
        A *= self.y
        A *= self.y[:, None]
        return A

    def misclassified(self, scores: Floats) -> Indices:
        """Return the indices of the samples of positive weight whose score has the wrong sign."""
        return np.flatnonzero(((scores > 0) != (self.y > 0)) & (self.sample_weight > 0))

    def _data_arguments(self) -> dict[str, Any]:
        """Return X, the kernel, and y with the user's original labels, by name."""
        return super()._data_arguments() | {"y": self.classes[(self.y > 0).astype(int)]}

    def _checked_weights(self, sample_weight: ArrayLike | None) -> Floats:
        """Check that `sample_weight` gives each class some weight, and return it as a vector."""
        weights = inputs.as_weights(sample_weight, len(self.y))
        for sign, label in zip((-1, 1), self.classes.tolist(), strict=True):
            if not np.any((self.y == sign) & (weights > 0)):
                raise ValueError(
                    f"Class {shown(label)} has no weight: sample_weight is zero on all its rows, "
                    "which leaves one class. Give some of them a positive weight."
                )
        return weights

    def _table_rows(self) -> list[tuple[str, str]]:
        """Return the (label, text) rows of the ``repr``, starting with the size of each class."""
        counts = np.bincount(self.y > 0).tolist()
        rows = [
            (f"class {sign:+d}", f"{shown(label)} ({counted(count, 'row')})")
            for sign, label, count in zip((-1, 1), self.classes.tolist(), counts, strict=True)
        ]
        return rows + super()._table_rows()


@public
class SVM(BinaryClassification):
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
        The cost of slack, from 0 to ``math.inf``, which is the hard margin.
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
        X: Data,
        y: ArrayLike,
        *,
        C: float = 1.0,
        p: float = 1.0,
        kernel: Kernel = None,
        sample_weight: ArrayLike | None = None,
        penalty: ElasticNet | None = None,
        intercept: bool = True,
    ) -> None:
        super().__init__(X, y, kernel)
        self._set_parameters(C, p, sample_weight, penalty, intercept)
        self._keep_exact({}, X=X, C=C, p=p, sample_weight=sample_weight)

    @cached_property
    def form(self) -> Form:
        """The problem in standard form, with a constraint ``y f(x) >= 1 - xi`` for each sample."""
        n = len(self.y)
        y = self.y
        loss = loss_of(self.C, self.sample_weight, self.p)
        samples = self.samples.centred_on(loss.weighted_rows) if self.intercept else self.samples
        k = int(self.intercept)
        e = y[:, None][:, :k]
        q = np.zeros(k)
        index = loss.weighted_rows if len(loss.weighted_rows) == n else np.arange(n)
        return Form(samples, index, y, e, np.ones(n), q, loss, self.penalty or SquaredNorm())

    def replace(self, **changes: object) -> Self:
        """Return this problem with some of the constructor's arguments changed.

        Data that does not change is shared, and is not checked again.
        """
        other = super().replace(**changes)
        if changes.keys() <= {"C", "p"}:  # keep the form's caches along a path of C
            other._fill(form=self.form.with_loss(loss_of(other.C, other.sample_weight, other.p)))
        return other

    def model_summary(self) -> str:
        """Return the kernel and parameters as text, such as ``linear, C=1, p=1``."""
        options = options_summary(self.penalty, self.intercept)
        return f"{super().model_summary()}, {loss_summary(self.C, self.p)}{options}"

    def _arguments(self) -> dict[str, Any]:
        """Return the data and parameters by name, for comparing two problems.

        Under a hard margin p has no effect, and is given as 1.
        """
        return super()._arguments() | {"p": self.form.loss.p}  # a hard margin ignores p

    def _set_parameters(  # type: ignore[override]
        self,
        C: float,
        p: float,
        sample_weight: ArrayLike | None,
        penalty: ElasticNet | None,
        intercept: bool,
    ) -> None:
        """Check the constructor's parameters, and store them as attributes."""
        weights = self._checked_weights(sample_weight)
        intercept = inputs.as_flag(intercept, "intercept")
        if not intercept:
            self._require_origin()
        self._fill(C=inputs.as_C(C, weights), p=inputs.as_exponent(p), sample_weight=weights)
        self._fill(penalty=as_penalty(penalty, self.kernel), intercept=intercept)


def loss_summary(C: float, p: float) -> str:
    """Return the text that describes a loss, such as ``C=1, p=1`` or ``hard margin``."""
    short = f"{p:g}"
    if float(short).is_integer() and float(short) != p:  # 1.0000001 is not the hinge loss
        short = repr(p)
    return "hard margin" if math.isinf(C) else f"C={C:g}, p={short}"


def options_summary(penalty: ElasticNet | None, intercept: bool) -> str:
    """Return the text for a non-default penalty or intercept, such as ``, no intercept``, or ""."""
    text = "" if penalty is None else f", {penalty}"
    return text if intercept else f"{text}, no intercept"


@public
class NuSVM(BinaryClassification):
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
        self,
        X: Data,
        y: ArrayLike,
        *,
        nu: float = 0.5,
        kernel: Kernel = None,
        sample_weight: ArrayLike | None = None,
    ) -> None:
        super().__init__(X, y, kernel)
        self._set_parameters(nu, sample_weight)

    @property
    def intercepts(self) -> dict[str, tuple[float, ...]]:
        """The variables b and rho by name, each with its coefficients in the two intercepts.

        The solvers use the intercept b - rho for the positive class, and b + rho for the negative.
        """
        return {"b": (1, 1), "rho": (-1, 1)}

    @cached_property
    def form(self) -> Form:
        """The problem in standard form, with a margin constraint for each sample.

        It is ``y (w @ x + b_y) >= -xi``, where each class has its own intercept ``b_y = b - y
        rho``.
        """
        y = self.y
        loss = loss_of(1.0, self.sample_weight / math.fsum(self.sample_weight), 1)
        e = np.c_[np.maximum(y, 0), np.minimum(y, 0)]
        q = self.nu / 2 * np.array([1, -1])
        return Form(
            self.samples.centred_on(loss.weighted_rows), np.arange(len(y)), y, e, 0 * y, q, loss
        )

    def model_summary(self) -> str:
        """Return the kernel and nu as text, such as ``linear, nu=0.5``."""
        return f"{super().model_summary()}, nu={self.nu:g}"

    def _set_parameters(self, nu: float, sample_weight: ArrayLike | None) -> None:  # type: ignore[override]
        """Check nu and the weights, refusing a nu that is infeasible, and store them."""
        nu = inputs.as_share(nu, "nu")
        weights = self._checked_weights(sample_weight)
        limit = 2 * min(math.fsum(weights[self.y == y]) for y in (-1, 1)) / math.fsum(weights)
        if nu > limit * (1 + 4 * EPSILON):  # the limit itself, however it was rounded, is allowed
            raise ValueError(
                f"nu={nu:g} is infeasible: nu is at most {limit!r}, twice the lighter class's "
                "share of the weight. Lower nu, or give that class more weight."
            )
        self._fill(nu=nu, sample_weight=weights)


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
        self,
        X: Data,
        *,
        nu: float = 0.5,
        kernel: Kernel = None,
        sample_weight: ArrayLike | None = None,
    ) -> None:
        super().__init__(X, kernel)
        self._set_parameters(nu, sample_weight)

    @property
    def intercepts(self) -> dict[str, tuple[float, ...]]:
        """The variable rho by name, with its coefficient -1 in the intercept ``b = -rho``."""
        return {"rho": (-1,)}

    @cached_property
    def form(self) -> Form:
        """The problem in standard form: ``w @ x + b >= -xi`` for each sample, where b is -rho."""
        y = np.ones(len(self.samples))
        s = self.sample_weight
        loss = loss_of(1.0, s / (self.nu * math.fsum(s)), 1)
        return Form(self.samples, np.arange(len(y)), y, y[:, None], 0 * y, np.ones(1), loss)

    def model_summary(self) -> str:
        """Return the kernel and nu as text, such as ``linear, one class, nu=0.5``."""
        return f"{super().model_summary()}, one class, nu={self.nu:g}"

    def _set_parameters(self, nu: float, sample_weight: ArrayLike | None) -> None:  # type: ignore[override]
        """Check nu and the weights, and store them as attributes."""
        self._require_origin()
        self._fill(nu=inputs.as_share(nu, "nu"), sample_weight=self._checked_weights(sample_weight))
