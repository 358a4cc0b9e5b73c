"""The standard form in rational numbers, for the problems whose optimum is rational.

`Form` holds floats that are already rounded and centred, so this one is made from the statement.
Its rows are ``y_r f(x_r) >= 1 - xi_r``, one for each sample that has a cost.
"""

from __future__ import annotations

import math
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
    """A problem of m rows, with one intercept or none.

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
    """Return a statement in rational numbers, or refuse it with the cause."""
    svm = _textbook(statement)
    index, costs = _costs(svm)
    y, X = svm.y[index].astype(int).astype(object), _as_given(svm, "X")[index]
    p = int(svm.form.loss.p)
    spare = costs.digits() if costs and p == 2 else 0  # only there do the costs enter the matrix
    if isinstance(svm.kernel, Precomputed):
        points, K = None, _precomputed(Rationals.read(X[:, index]), spare)
    else:
        points = Rationals.read(X)
        kernel = svm.kernel if isinstance(svm.kernel, Polynomial) else Polynomial(1, coef0=0)
        K = _polynomial(points, kernel, spare)
    Z = None
    if points and svm.kernel is None:
        Z = Rationals(y[:, None] * points.numerators, points.denominator)
    A = Rationals(np.outer(y, y) * K.numerators, K.denominator)
    return RationalForm(index, y, Z, A, costs, p, svm.intercept)


def _textbook(svm: Statement) -> SVM:
    """Return `svm` if it is a quadratic program of rational numbers, and small enough."""
    if not isinstance(svm, SVM):
        raise TypeError(f"solve_exact takes an SVM, not {type(svm).__name__}. {_WAY_OUT}")
    if svm.penalty is not None:
        raise ValueError(f"solve_exact takes the penalty |w|²/2, not {svm.penalty}. {_WAY_OUT}")
    if not isinstance(svm.kernel, Polynomial | Precomputed | None):
        raise ValueError(
            f"solve_exact needs rational kernel values, which {kernel_name(svm.kernel)} may not "
            "have. Pass its matrix with Precomputed(), or use solve and certify."
        )
    if math.isfinite(svm.C) and _number(svm, "p") not in (1, 2):
        raise ValueError(
            f"solve_exact takes p=1, p=2 or a hard margin: at p={_as_given(svm, 'p')} the optimum "
            f"need not be rational. {_WAY_OUT}"
        )
    if not rationals.is_within_limits(svm.X.shape):
        raise ValueError(
            f"solve_exact takes up to {rationals.MAX_ROWS} rows and {rationals.MAX_COLUMNS} columns, and X "
            f"is {svm.X.shape[0]:,} x {svm.X.shape[1]:,}. {_WAY_OUT}"
        )
    return svm


def _as_given(owner: Any, name: str) -> NDArray[Any]:
    return owner.given[name] if name in owner.given else np.asarray(dense(getattr(owner, name)))


def _number(owner: Any, name: str) -> Fraction:
    return fraction(_as_given(owner, name)[()])


def _costs(svm: SVM) -> tuple[Indices, Rationals | None]:
    """Return the samples that have a cost, and those costs if they are finite."""
    weights, unit = Rationals.read(_as_given(svm, "sample_weight"))
    C = Fraction(1) if math.isinf(svm.C) else _number(svm, "C")
    if min(C, *weights) < 0:  # by too little for a float to show
        raise ValueError("C or a weight is just below 0. Make it 0 or more.")
    index = np.flatnonzero(C.numerator * weights)
    costs = Rationals(C.numerator * weights[index], C.denominator * unit)
    require_short(1, costs.digits())
    return index, None if math.isinf(svm.C) else costs


def _polynomial(X: Rationals, kernel: Polynomial, spare: float) -> Rationals:
    """Return the kernel's matrix, if the answer is short enough with `spare` digits an entry."""
    (m, d), degree = X.numerators.shape, kernel.degree
    gamma, coef0 = _number(kernel, "gamma"), _number(kernel, "coef0")
    (slope, shift), unit = Rationals.of([gamma / X.denominator**2, coef0])
    largest = slope * (X.numerators**2).sum(axis=1).max(initial=0) + shift
    monomials = math.comb(d - (not coef0) + degree, degree)
    require_short(min(m, monomials), degree * digits(max(largest, unit)) + spare)
    K = np.zeros((m, m), object)
    for i, x in enumerate(X.numerators):
        K[i, i:] = K[i:, i] = (slope * (X.numerators[i:] @ x) + shift) ** degree
    return Rationals(K, unit**degree)


def _precomputed(K: Rationals, spare: float) -> Rationals:
    """Return the symmetric part of K, as the statement takes it, if that is semidefinite."""
    require_short(len(K.numerators), K.digits() + spare)
    K = Rationals(K.numerators + K.numerators.T, 2 * K.denominator)
    if not is_semidefinite(K.numerators):
        raise ValueError(
            "The precomputed kernel is not exactly positive semidefinite when its floats are read "
            "as decimals, so the problem is not convex. Rounding does that to a singular matrix. "
            "Compute it in fractions, pass the features and a kernel, or use solve."
        )
    return K
