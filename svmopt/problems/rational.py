"""The standard form in rational numbers, for the problems whose optimum is rational.

`Form` holds floats that are already rounded and centred, so this one is made from the statement.
Its rows are ``y_r f(x_r) >= 1 - xi_r``, one for each sample that has a cost.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmopt.data import rationals
from svmopt.data.arrays import Indices, dense
from svmopt.data.kernels import Polynomial, Precomputed, kernel_name
from svmopt.data.rationals import (
    Integers,
    Rationals,
    digits,
    fraction,
    is_semidefinite,
    require_short,
)
from svmopt.problems.classification import SVM
from svmopt.problems.statement import Statement

_WAY_OUT = "Use solve, and certify for proved bounds."


@dataclass(frozen=True, eq=False)
class RationalForm:
    """A two-class SVM with all its data in exact fractions, with or without intercept.

    It has m rows, which are the margin constraints of the samples whose cost is positive.

    Attributes
    ----------
    index : ndarray of int, shape (m,)
        The sample of each row.
    y : ndarray of Python's int, shape (m,)
    Z : Rationals, shape (m, d), or None with a kernel
        The vectors ``z_r = y_r x_r``.
    A : Rationals, shape (m, m)
        Their inner products, which are semidefinite.
    costs : Rationals, shape (m,), or None under a hard margin
        All are positive.
    p : 1 or 2
        It is 1 under a hard margin.
    has_intercept : bool
    """

    index: Indices
    y: Integers
    Z: Rationals | None
    A: Rationals
    costs: Rationals | None
    p: int
    has_intercept: bool

    def __len__(self) -> int:
        return len(self.index)


def rational_form(statement: Statement) -> RationalForm:
    """Return an SVM problem with its data, kernel matrix and costs as exact fractions.

    Raises TypeError or ValueError if `solve_exact` cannot take the problem.
    """
    svm = _require_supported(statement)
    index, costs = _costs(svm)
    y, X = svm.y[index].astype(int).astype(object), _as_given(svm, "X")[index]
    p = int(svm.form.loss.p)
    # Only at p = 2 do the costs enter the matrix of the equations.
    extra_digits = costs.digits() if costs and p == 2 else 0
    if isinstance(svm.kernel, Precomputed):
        points = None
        K = _precomputed_matrix(Rationals.read(X[:, index]), extra_digits)
    else:
        points = Rationals.read(X)
        kernel = svm.kernel if isinstance(svm.kernel, Polynomial) else Polynomial(1, coef0=0)
        K = _polynomial_matrix(points, kernel, extra_digits)
    Z = None
    if points and svm.kernel is None:
        Z = Rationals(y[:, None] * points.numerators, points.denominator)
    A = Rationals(np.outer(y, y) * K.numerators, K.denominator)
    return RationalForm(index, y, Z, A, costs, p, svm.intercept)


def rational_margins(
    svm: SVM, alpha: Sequence[Fraction], w: Sequence[Fraction] | None, b: Fraction
) -> list[Fraction]:
    """Return the exact margin ``y f(x)`` of every sample, also of those that have no weight.

    `alpha` has an entry for each sample, and w is None with a kernel.
    """
    X = np.frompyfunc(fraction, 1, 1)(_as_given(svm, "X"))
    y = svm.y.astype(int).astype(object)
    if w is not None:
        return list(y * (X @ np.array(w, object) + b))
    coefficients = y * np.array(alpha, object)
    support = np.flatnonzero(coefficients)
    kernel = svm.kernel
    if isinstance(kernel, Polynomial):
        points, unit = Rationals.of(X)
        gamma = _as_fraction(kernel, "gamma") / unit**2
        K = (gamma * (points @ points[support].T) + _as_fraction(kernel, "coef0")) ** kernel.degree
    else:
        K = (X[:, support] + X[support].T) / 2
    return list(y * (K @ coefficients[support] + b))


def rational_weights(svm: SVM) -> tuple[Fraction, ...]:
    """Return the exact weight of each sample."""
    return Rationals.read(_as_given(svm, "sample_weight")).fractions()


def rational_C(svm: SVM) -> Fraction | None:
    """Return the exact C, or None under a hard margin."""
    return None if math.isinf(svm.C) else _as_fraction(svm, "C")


def _require_supported(svm: Statement) -> SVM:
    """Return `svm` if it is a small two-class SVM with a rational optimum, and otherwise raise."""
    if not isinstance(svm, SVM):
        raise TypeError(f"solve_exact takes an SVM, not {type(svm).__name__}. {_WAY_OUT}")
    if svm.penalty is not None:
        raise ValueError(f"solve_exact takes the penalty |w|²/2, not {svm.penalty}. {_WAY_OUT}")
    if not isinstance(svm.kernel, Polynomial | Precomputed | None):
        raise ValueError(
            f"solve_exact needs rational kernel values, which {kernel_name(svm.kernel)} may not "
            "have. Pass its matrix with Precomputed(), or use solve and certify."
        )
    if math.isfinite(svm.C) and _as_fraction(svm, "p") not in (1, 2):
        raise ValueError(
            f"solve_exact takes p=1, p=2 or a hard margin: at p={_as_given(svm, 'p')} the optimum "
            f"need not be rational. {_WAY_OUT}"
        )
    if not rationals.is_within_limits(svm.X.shape):
        raise ValueError(
            f"solve_exact takes up to {rationals.MAX_ROWS} rows and {rationals.MAX_COLUMNS} "
            f"columns, and X is {svm.X.shape[0]:,} x {svm.X.shape[1]:,}. {_WAY_OUT}"
        )
    return svm


def _as_given(owner: SVM | Polynomial, name: str) -> NDArray[Any]:
    """Return the attribute `name` as the caller's exact numbers, or as floats if those suffice."""
    return owner.given[name] if name in owner.given else np.asarray(dense(getattr(owner, name)))


def _as_fraction(owner: SVM | Polynomial, name: str) -> Fraction:
    """Return the scalar attribute `name`, such as C or gamma, as an exact fraction."""
    return fraction(_as_given(owner, name)[()])


def _costs(svm: SVM) -> tuple[Indices, Rationals | None]:
    """Return the indices of the samples with a positive cost, and those costs as fractions.

    The costs are None under a hard margin.
    """
    weights, unit = Rationals.read(_as_given(svm, "sample_weight"))
    C = Fraction(1) if math.isinf(svm.C) else _as_fraction(svm, "C")
    if min(C, *weights) < 0:  # by too little for a float to show
        raise ValueError("C or a sample weight is just below 0. Make it 0 or more.")
    index = np.flatnonzero(C.numerator * weights)
    costs = Rationals(C.numerator * weights[index], C.denominator * unit)
    require_short(1, costs.digits())
    return index, None if math.isinf(svm.C) else costs


def _polynomial_matrix(X: Rationals, kernel: Polynomial, extra_digits: float) -> Rationals:
    """Return the exact matrix of a polynomial kernel on X.

    Raises ValueError if the SVM's exact solution could need fractions of too many digits. That
    estimate adds `extra_digits` to the length of each entry.
    """
    m, d = X.numerators.shape
    degree = kernel.degree
    gamma, coef0 = _as_fraction(kernel, "gamma"), _as_fraction(kernel, "coef0")
    (slope, shift), unit = Rationals.of([gamma / X.denominator**2, coef0])
    largest = slope * (X.numerators**2).sum(axis=1).max(initial=0) + shift
    variables = d + 1 if coef0 else d  # the constant counts as one more
    monomials = math.comb(variables + degree - 1, degree)
    require_short(min(m, monomials), degree * digits(max(largest, unit)) + extra_digits)
    K = np.zeros((m, m), object)
    for i, x in enumerate(X.numerators):
        K[i, i:] = K[i:, i] = (slope * (X.numerators[i:] @ x) + shift) ** degree
    return Rationals(K, unit**degree)


def _precomputed_matrix(K: Rationals, extra_digits: float) -> Rationals:
    """Return the symmetric part of an exact kernel matrix K.

    Raises ValueError if it is not positive semidefinite, or if the SVM's exact solution could need
    fractions of too many digits. That estimate adds `extra_digits` to the length of each entry.
    """
    require_short(len(K.numerators), K.digits() + extra_digits)
    K = Rationals(K.numerators + K.numerators.T, 2 * K.denominator)
    if not is_semidefinite(K.numerators):
        raise ValueError(
            "The precomputed kernel is not exactly positive semidefinite when its floats are read "
            "as decimals, so the problem is not convex. Rounding does that to a singular matrix. "
            "Compute it in fractions, pass the features and a kernel, or use solve."
        )
    return K
