"""SMO for a batch of two-class SVMs on subsets of the same samples, as in a multiclass fit.

The problems' rows are concatenated, so that nearly all the work outside the compiled SMO is done
once for the batch. There is no presolve, and the caller checks the answers.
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
    """Two-class SVMs, of which problem k has the rows from ``bounds[k]`` to ``bounds[k + 1]``.

    Row r is the sample ``index[r]``, with the label ``y[r]``. Within a problem, `index` increases.
    The loss has a finite C, and a p of 1 or 2.
    """

    index: Indices  # type: ignore[assignment]  # it hides tuple.index
    y: Floats
    loss: Loss
    bounds: Indices
    has_intercept: bool

    @property
    def parts(self) -> list[slice]:
        """The rows of each problem."""
        return [slice(start, stop) for start, stop in pairwise(self.bounds.tolist())]


class Answers(NamedTuple):
    """The answers to a `Batch`: ``y alpha`` and ``w @ x`` for each row, and each problem's b."""

    beta: Floats
    products: Floats
    b: Floats


class BatchSMO:
    """Solves batches of SVMs on the samples X, from any number of threads.

    Each problem computes its own part of the kernel matrix, unless `store_whole` was called.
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
        """Whether the compiled SMO can compute just the kernel rows that it uses."""
        return self.kernel_matrix.strips is not None

    def store_whole(self) -> None:
        """Compute the kernel matrix of all the samples, for the problems to share."""
        self._whole = self.kernel_matrix.block(self.X)

    def solve(self, batch: Batch, goal: float, clock: Clock) -> Answers:
        """Run SMO on each problem until its KKT violation is under `goal`, or it stops early.

        The products are then computed anew from alpha, which removes SMO's rounding.
        """
        index, y, loss, bounds, has_intercept = batch
        answers = Answers(np.zeros(len(y)), np.zeros(len(y)), np.zeros(len(bounds) - 1))
        h = np.ones(len(y))
        diagonal = self.diagonal[index]
        # An alpha that is further than rounding from its bounds determines b.
        least = ROUNDING * loss.finite_costs
        most = loss.alpha_max - least
        room = np.empty(0 if self._whole is not None else np.diff(bounds).max() ** 2)

        for k, rows in enumerate(batch.parts):
            K = self._kernel(index[rows], room)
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
        """Return ``beta @ X[samples]`` for the linear kernel, and otherwise None."""
        return None if self._rows is None else self._rows.combine(samples, beta)

    def _most_work(self, m: int) -> float:
        """Return the work at which SMO gives up on a problem of m rows.

        For a linear problem that is about the cost of Newton's method, which is far quicker than
        SMO where many rows are on the margin, as at w = 0.
        """
        if self._rows is None:
            return math.inf
        return _NEWTON_SET_UP + _NEWTON_PER_ENTRY * m * self._rows.length

    def _kernel(self, samples: Indices, room: Floats) -> StoredKernel:
        """Return the kernel matrix of some samples, which may keep its rows in `room`."""
        if self._whole is not None:
            return StoredKernel(self._whole, samples, self._numbers)
        m = len(samples)
        numbers = self._numbers[:m]
        strips = self.kernel_matrix.strips_of(samples)
        if strips is None:
            return StoredKernel(self.kernel_matrix.submatrix(samples), numbers, numbers)
        store = room[: m * m].reshape(m, m)
        return StoredKernel(store, numbers, np.full(m, -1), row_source=strips.source)
