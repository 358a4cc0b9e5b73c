"""SMO for many small two-class SVMs that are each trained on a subset of one data set.

A multiclass fit has one such SVM for each pair of classes. Their labels, costs and multipliers are
concatenated into single arrays, so that a batch of SVMs pays Python's overhead only once. There is
no presolve, and the caller must check the answers.
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from svmopt import _core
from svmopt._core.decomposition import DualData
from svmopt.data.arrays import Floats, Indices, Matrix
from svmopt.data.gram import KernelMatrix
from svmopt.data.kernels import Kernel, diagonal
from svmopt.data.rows import DesignMatrix
from svmopt.problems.loss import Loss
from svmopt.solvers.clock import Clock
from svmopt.solvers.presolve import ROUNDING
from svmopt.solvers.smo.decomposition import improve
from svmopt.solvers.smo.matrices import StoredKernel
from svmopt.solvers.smo.tabulated import centre_b, small_decomposition

_WORKING_SET = 64  # rows: a small set computes few kernel rows that are never used
# The cost of Newton's method, in the units of SMO's work.
_NEWTON_SET_UP = 3e6
_NEWTON_PER_ENTRY = 200


class Batch(NamedTuple):
    """Several two-class SVMs, with their training rows concatenated.

    SVM k has the rows from ``bounds[k]`` up to ``bounds[k + 1]``. Row r is sample ``index[r]`` of
    the data set, and has the label ``y[r]``. Each SVM's samples are in increasing order. The loss
    has a finite C, and a p of 1 or 2.
    """

    index: Indices  # type: ignore[assignment]  # it hides tuple.index
    y: Floats
    loss: Loss
    bounds: Indices
    has_intercept: bool

    @property
    def parts(self) -> list[slice]:
        """The slice of the concatenated rows that belongs to each SVM."""
        return [slice(start, stop) for start, stop in pairwise(self.bounds.tolist())]


class Answers(NamedTuple):
    """The solutions of the SVMs in a `Batch`.

    For each of its rows, `beta` holds ``y alpha`` and `products` holds the score without the
    intercept, ``w @ x``. `b` holds the intercept of each SVM.
    """

    beta: Floats
    products: Floats
    b: Floats


class BatchSMO:
    """An SMO solver for batches of SVMs whose training rows all come from the data set X.

    Each SVM computes its own kernel values, unless `store_whole` has computed them all in advance.
    Several threads may call `solve` at once.
    """

    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self.X = X
        self.kernel_matrix = KernelMatrix(kernel, X)
        self.diagonal = diagonal(kernel, X)
        self._numbers = np.arange(X.shape[0])
        self._whole: Floats | None = None
        self._rows = None if kernel else DesignMatrix.of(X)

    @property
    def has_cheap_rows(self) -> bool:
        """Whether SMO can compute single kernel rows on demand, without returning to Python."""
        return self.kernel_matrix.strips is not None

    def store_whole(self) -> None:
        """Compute and store the full kernel matrix of X, which every SVM then reads."""
        self._whole = self.kernel_matrix.block(self.X)

    def solve(self, batch: Batch, goal: float, clock: Clock) -> Answers:
        """Run SMO on each SVM until its KKT violation is under `goal`, and return the solutions.

        SMO also stops if it stalls, if `clock` expires, or if another method would be quicker. The
        scores are recomputed from alpha at the end, which removes the rounding of SMO's updates.
        """
        index, y, loss, bounds, has_intercept = batch
        answers = Answers(np.zeros(len(y)), np.zeros(len(y)), np.zeros(len(bounds) - 1))
        h = np.ones(len(y))
        diagonal = self.diagonal[index]
        # An alpha between these limits determines b. This is a stricter `has_free_row`, whose
        # limits are computed once for the whole batch.
        least = ROUNDING * loss.finite_costs
        most = loss.alpha_max - least
        buffer = np.empty(0 if self._whole is not None else np.diff(bounds).max() ** 2)

        for k, rows in enumerate(batch.parts):
            K = self._kernel(index[rows], buffer)
            beta = answers.beta[rows]
            products = answers.products[rows]
            data = y[rows], h[rows], loss.costs[rows], loss.p, diagonal[rows]
            dual = DualData(K.index, *data, int(has_intercept), len(beta))
            smo = small_decomposition(dual, beta, products, _WORKING_SET)
            improve(smo, K, goal, clock, max_work=self._most_work(len(beta)))
            b = sum(smo.b, 0.0)
            alpha = abs(beta)
            if has_intercept and not ((alpha > least[rows]) & (alpha < most[rows])).any():
                b += centre_b(loss.take(rows), y[rows], beta, products + b)
            answers.b[k] = b

            if self._rows is None:
                products[:] = _core.block_times(K.store, K.slot_of[K.index], beta, K.index)
            else:  # a product through K would lose twice as many digits
                w = self._rows.combine(index[rows], beta)
                products[:] = self._rows.take(index[rows]).times(w)
        return answers

    def w(self, samples: Indices, beta: Floats) -> Floats | None:
        """Return the weight vector of the SVM with ``beta = y alpha`` on these rows of X.

        Returns None unless the kernel is linear. `solve` keeps no weight vectors, because on wide
        sparse data those of a whole batch would take far more memory than X.
        """
        return None if self._rows is None else self._rows.combine(samples, beta)

    def _most_work(self, m: int) -> float:
        """Return the work at which SMO gives up on a problem of m rows.

        For a linear problem that is about the cost of Newton's method, which is far quicker than
        SMO where many rows are on the margin, as at w = 0.
        """
        if self._rows is None:
            return math.inf
        return _NEWTON_SET_UP + _NEWTON_PER_ENTRY * m * self._rows.length

    def _kernel(self, samples: Indices, buffer: Floats) -> StoredKernel:
        """Return the kernel matrix of these rows of X.

        If its rows are computed on demand, they are stored in `buffer`, which the next SVM reuses.
        """
        if self._whole is not None:
            return StoredKernel(self._whole, samples, self._numbers)
        m = len(samples)
        numbers = self._numbers[:m]
        strips = self.kernel_matrix.strips_of(samples)
        if strips is None:
            return StoredKernel(self.kernel_matrix.submatrix(samples), numbers, numbers)
        store = buffer[: m * m].reshape(m, m)
        return StoredKernel(store, numbers, np.full(m, -1), row_source=strips.source)
