"""Many two-class problems on one table of kernel values, at a few microseconds of set-up each.

There is no presolve and no second method here. Whoever asks hands the rare problem that fails its
check to `solve`.
"""

from __future__ import annotations

import math

import numpy as np

from svmopt import _core
from svmopt._core.decomposition import DualData
from svmopt.data.arrays import Floats, Indices
from svmopt.data.gram import GramMatrix
from svmopt.kkt.batch import BatchCheck
from svmopt.problems.loss import Loss
from svmopt.solvers.clock import Clock
from svmopt.solvers.optimality import has_free_row, snapped
from svmopt.solvers.smo.decomposition import improve
from svmopt.solvers.smo.matrices import Stored

#: The most rows of a linear problem. Newton's method is quicker on more.
MOST_LINEAR_ROWS = 1200
_LARGEST = 2000  # the most free rows to pivot on, whose block and factor take 80 MB a thread
_MOMENT = 5e5  # of the core's work, which an exact finish is always worth
#: The KKT violation, over tol, at which the gap is well under tol.
GOAL = 1 / 8
_ROUGH, _FINEST = 1e-2, 1e-10  # violations: the first at which to try the gap, and the last
_CLEAR = 1e-3  # the violation, over a score, that cannot change its sign in a checked answer
# With fewer outliers than this shows, as ``sum(alpha) / |w|²``, alpha hardly follows C.
_SOME_OUTLIERS = 1.2
_FEW_FREE = 3  # rounding leaves no more rows just off their bounds
_ALONE = np.zeros(1, np.intp)


def suits(C: float, p: float, penalty: object) -> bool:
    """Return whether an `SVM` with these arguments is one that pivots can finish."""
    return 0 < C < math.inf and p in (1, 2) and penalty is None


class GramSMO:
    """``beta = y alpha`` on the samples `index` of a table, with the margins ``y f(x) >= 1``.

    Attributes
    ----------
    beta, products, b
        The iterate, whose scores are ``products + b``.
    is_exact : bool
        Whether no KKT violation is left beyond rounding.
    """

    def __init__(
        self, table: GramMatrix, index: Indices, y: Floats, loss: Loss, has_intercept: bool,
        start: tuple[Floats, Floats] | None = None,
    ) -> None:  # fmt: skip
        self.table, self.index, self.y, self.loss = table, index, y, loss
        self.has_intercept, self.b, self.is_exact = has_intercept, 0.0, False
        self.beta, self.products = start or (np.zeros(len(y)), np.zeros(len(y)))

    def solve(self, goal: float, clock: Clock) -> None:
        """Bring the KKT violation under `goal` if that can be done, and make the products exact."""
        self._improve(smo := self._decomposition(), goal, clock)
        self._conclude(smo)

    def settle(self, rows: Indices | None, tol: float, clock: Clock) -> bool:
        """Improve until the signs of the scores of `rows` are settled, or the answer is exact.

        The gap may prove the signs early. Otherwise the answer must pass its check at `tol`, as one
        from `solve` does, with no score near enough to 0 for what is left to matter.
        """
        smo, goal = self._decomposition(), _FINEST if rows is None else _ROUGH
        while self._improve(smo, goal, clock) and rows is not None:
            scores, check = self.products[rows] + self.b, self._projected()
            if (doubt := check.sign_uncertainty(scores, self.table.diameter)) < 1:
                return True
            if self.is_exact:
                break
            # A gap follows the violation, and is the square of the move that it allows.
            proving, enough = smo.violation / (4 * doubt * doubt + 10), _CLEAR * abs(scores).min()
            if smo.violation <= min(enough, GOAL * tol) and self._passes(tol):
                self._centre_b(smo)
                return True
            goal = max(proving, min(enough, GOAL * tol, smo.violation / 10), _FINEST)
        self._conclude(smo)
        return self.is_exact and self._passes(tol)

    def with_loss(self, loss: Loss) -> GramSMO:
        """Return the problem at a larger C, started from the best multiple of this beta."""
        ratio, alpha = loss.C / self.loss.C, abs(self.beta)
        if loss.is_smooth or alpha.sum() < _SOME_OUTLIERS * (self.beta @ self.products):
            return self._restarted(loss, self.beta.copy(), self.products.copy())
        beta = np.where(alpha == self.loss.alpha_max, self.y * loss.alpha_max, ratio * self.beta)
        return self._restarted(loss, beta, ratio * self.products)

    def without(self, rows: Indices) -> GramSMO:
        """Return the problem less a few rows, whose beta goes to the nearest rows with room."""
        K, beta, products = self.table.K, self.beta.copy(), self.products.copy()
        weights = self.loss.weights.copy()
        weights[rows] = 0
        loss = self.loss.reweighted(weights)
        for i in rows.tolist():
            left, beta[i] = beta[i], 0
            nearness = K[self.index[i]][self.index]
            products -= left * nearness
            ends = np.where(self.y * left > 0, self.y * loss.alpha_max, 0)
            while left and self.has_intercept:  # support vectors first, as they are near the margin
                j = np.where(ends == beta, -np.inf, nearness + (beta != 0)).argmax()
                is_filled = abs(ends[j] - beta[j]) < abs(left)
                move = ends[j] - beta[j] if is_filled else left
                beta[j], left = ends[j] if is_filled else beta[j] + move, move and left - move
                products += move * K[self.index[j]][self.index]
        return self._restarted(loss, beta, products)

    def _decomposition(self) -> _core.Decomposition:
        table, loss, m = self.table, self.loss, len(self.y)
        rows = self.index, self.y, table.ones[:m], loss.costs
        dual = DualData(*rows, loss.p, table.diagonal[self.index], int(self.has_intercept), m)
        iterate = self.beta, self.products
        return _core.Decomposition(dual, iterate, Stored.working_set, _LARGEST, _MOMENT, True)

    def _improve(self, smo: _core.Decomposition, goal: float, clock: Clock) -> bool:
        is_met = improve(smo, Stored(self.table.K, self.index, self.table.numbers), goal, clock)
        self.b, self.is_exact = sum(smo.b, 0.0), is_met and (smo.is_pivoting or goal <= _FINEST)
        return is_met

    def _conclude(self, smo: _core.Decomposition) -> None:
        """Settle b, and take the rounding out of the products."""
        self._centre_b(smo)
        self.products = self.table.products(self.index, self.beta, self.index)

    def _centre_b(self, smo: _core.Decomposition) -> None:
        """Move b to the middle of its interval, if only rounding makes a row seem to fix it."""
        may_be_interval = smo.free <= _FEW_FREE or not has_free_row(self.loss, abs(self.beta))
        if may_be_interval and self.has_intercept:
            u, e = 1 - self.y * (self.products + self.b), self.y[:, None]
            alpha, shift = snapped(self.loss, e, np.zeros(1), abs(self.beta), u)
            self.beta[:], self.b = self.y * alpha, self.b + float(shift[0])

    def _passes(self, tol: float) -> bool:
        return bool(self._projected().passes(tol, self.table.lengths[self.index])[0])

    def _projected(self) -> BatchCheck:
        b = np.array([self.b]) if self.has_intercept else None
        return BatchCheck(self.y, self.loss, self.y * self.beta, self.products, b, _ALONE)

    def _restarted(self, loss: Loss, beta: Floats, products: Floats) -> GramSMO:
        return GramSMO(self.table, self.index, self.y, loss, self.has_intercept, (beta, products))
