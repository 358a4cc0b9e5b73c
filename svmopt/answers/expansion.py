"""The w of an edited kernel SVM, which is a combination of all the rows that the model scores.

If a problem reads w only through scores and through its 2-norm, the optimal w lies in the span of
the scored rows in feature space. That is the representer theorem. A factor ``K = F @ F.T`` of their
kernel matrix gives coordinates in that span, in which the problem is a linear SVM on the rows of F.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from svmopt.data.arrays import (
    EPSILON,
    Floats,
    Indices,
    Matrix,
    dense,
    frozen,
    squared_norms,
    stacked,
)
from svmopt.data.gram import require_dense_fits
from svmopt.data.kernels import support_vectors
from svmopt.data.samples import LinearSamples, samples_of
from svmopt.problems.form import Form
from svmopt.problems.statement import Statement

#: The name under which a user gives and reads the coefficients of an `Expansion`.
COEFFICIENTS = "coefficients"


class Expansion(NamedTuple):
    """The function ``w @ x = sum_i c_i k(x_i, x)``, over the training rows and then any others.

    Attributes
    ----------
    other_rows : matrix or None
        The scored rows that are not training rows.
    coefficients : ndarray
        c, with an entry for each training row and then for each other row.
    """

    other_rows: Matrix | None
    coefficients: Floats

    def terms(self, svm: Statement) -> tuple[Indices, Matrix, Floats]:
        """Return the numbers i at which c is not 0, those rows x_i, and those entries of c.

        `svm` holds the training rows. With a precomputed kernel, a row is given by its number.
        """
        numbers = np.flatnonzero(self.coefficients)
        rows = support_vectors(svm.kernel, joined(svm.X, self.other_rows), numbers)
        return numbers, rows, self.coefficients[numbers]


class Span:
    """Coordinates in the span of a kernel SVM's training rows and some other rows.

    Attributes
    ----------
    other_rows : matrix or None
    factor : ndarray, shape (n + m, rank)
        The coordinates F of the n training rows and then the m others. ``F @ F.T`` is their kernel
        matrix, to rounding. A row that depends on others adds no column.
    training : ndarray, shape (n, rank)
        The first n rows of F.
    """

    def __init__(self, svm: Statement, other_rows: Matrix | None = None) -> None:
        rows = joined(svm.X, other_rows)
        way_out = "Score fewer rows. Without an edit, solve(svm) has no such limit."
        require_dense_fits(rows.shape[0], "The primal with a kernel", way_out)
        samples = svm.samples if other_rows is None else samples_of(rows, svm.kernel)
        if samples.centre.any():
            raise ValueError(
                "This kernel is positive semidefinite only once it is centred, so it gives w no "
                "norm and has no primal. Use build_dual, or a kernel such as exp(-gamma * D), "
                "where D is a matrix of distances."
            )
        self.other_rows = other_rows
        self.factor = frozen(samples.factor())
        self.training = self.factor[: svm.X.shape[0]]

    def linear_form(self, svm: Statement) -> Form:
        """Return the standard form of `svm` as a linear problem in these coordinates."""
        return replace(svm.form, samples=LinearSamples(self.training))

    def coordinates(self, coefficients: Floats) -> Floats:
        """Return the coordinates of ``w = sum_i c_i x_i``, given c over all the rows."""
        return coefficients @ self.factor

    def expansion(self, w: Floats) -> Expansion:
        """Return the vector with the coordinates w as a combination of the rows.

        Where the rows are dependent, many combinations give w. This is the one of the smallest
        terms, whose sum loses the fewest digits.
        """
        lengths = np.linalg.norm(self.factor, axis=1)
        lengths[lengths == 0] = 1
        terms = linalg.lstsq(self.factor.T / lengths, w, lapack_driver="gelsy")[0]
        return Expansion(self.other_rows, frozen(terms / lengths))

    def rounding_error(self, expansion: Expansion, v: Floats) -> float:
        """Return an estimate of the error in the objective from the last digits of the kernel.

        ``F @ F.T`` differs from K in those digits. The primal objective feels that through the
        coefficients of `expansion`, and the dual through ``v = y * alpha``. The errors of different
        entries are independent, so they add up as a root of a sum of squares.
        """
        diagonal = squared_norms(self.factor)
        of_primal = diagonal @ np.square(expansion.coefficients)
        of_dual = diagonal[: len(v)] @ np.square(v)
        return EPSILON * float(max(of_primal, of_dual))


def joined(X: Matrix, other_rows: Matrix | None) -> Matrix:
    """Return the samples X followed by any `other_rows`, which are sparse only if X is."""
    if other_rows is None:
        return X
    if sparse.issparse(X):
        return stacked(X, other_rows)
    return np.concatenate([X, dense(other_rows)])
