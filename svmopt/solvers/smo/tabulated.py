"""SMO for many two-class problems on one Gram matrix, with a few microseconds of set-up each.

Cross-validation uses it. There is no presolve and no second method, so the caller hands the rare
problem that fails its check to `solve`.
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
from svmopt.solvers.smo.matrices import StoredKernel

#: The most rows of a linear problem. Newton's method is quicker on more.
MOST_LINEAR_ROWS = 1200
#: The KKT violation, over tol, at which the gap is well under tol.
GOAL = 1 / 8
# The most free rows to pivot on. Their block and its factor take 80 MB a thread.
_LARGEST = 2000
# An amount of work in the compiled core that is always worth spending on an exact finish.
_NEGLIGIBLE_WORK = 5e5
# The KKT violations at which the gap is first tried, and at which SMO counts as exact.
_ROUGH = 1e-2
_FINEST = 1e-10
# A violation under this fraction of a score cannot change its sign in an answer that passes.
_CLEAR = 1e-3
# If no larger share of the support vectors are outliers, most alphas hardly grow with C.
_FEW_OUTLIERS = 0.2
# Rounding leaves at most so many rows just off their bounds.
_FEW_FREE = 3
# Where each problem's rows start, in a batch of one problem.
_ALONE = np.zeros(1, np.intp)


def suits(C: float, p: float, penalty: object) -> bool:
    """Return whether `GramSMO` and `batch.BatchSMO` can solve an SVM with these values.

    They need a finite C > 0, a loss exponent p of 1 or 2, and the default penalty, None.
    """
    return 0 < C < math.inf and p in (1, 2) and penalty is None


def small_decomposition(
    dual: DualData, beta: Floats, products: Floats, size: int
) -> _core.Decomposition:
    """Return a compiled SMO solver that updates ``beta = y alpha`` and ``K @ beta`` in place.

    Its working sets have `size` rows.
    """
    return _core.Decomposition(dual, (beta, products), size, _LARGEST, _NEGLIGIBLE_WORK, True)


def centre_b(loss: Loss, y: Floats, beta: Floats, scores: Floats) -> float:
    """Return the shift of b to the middle of its optimal interval, given the rows' `scores`.

    Entries of ``beta = y alpha`` that are within rounding of a bound are put on it, in place.
    """
    alpha, shift = snapped(loss, y[:, None], np.zeros(1), abs(beta), 1 - y * scores)
    beta[:] = y * alpha
    return float(shift[0])


class GramSMO:
    """SMO for a two-class SVM on the samples `index` of a Gram matrix. Its variable is y alpha.

    Attributes
    ----------
    beta, products, b
        The iterate, whose scores are ``products + b``.
    is_exact : bool
        Whether no KKT violation is left beyond rounding.
    """

    def __init__(
        self,
        table: GramMatrix,
        index: Indices,
        y: Floats,
        loss: Loss,
        has_intercept: bool,
        start: tuple[Floats, Floats] | None = None,
    ) -> None:
        self.table = table
        self.index = index
        self.y = y
        self.loss = loss
        self.has_intercept = has_intercept
        self.b = 0.0
        self.is_exact = False
        self.beta, self.products = start or (np.zeros(len(y)), np.zeros(len(y)))

    def settle(self, rows: Indices | None, tol: float, clock: Clock) -> bool:
        """Run SMO just until the predicted labels of `rows` are those of the optimum.

        Returns whether that was achieved. The duality gap may prove the labels early. Otherwise the
        answer must pass the KKT check at `tol`, with no score so near 0 that the remaining error
        matters. If `rows` is None, the problem is solved exactly.
        """
        smo = self._decomposition()
        goal = _FINEST if rows is None else _ROUGH
        while self._improve(smo, goal, clock) and rows is not None:
            scores = self.products[rows] + self.b
            check = self._projected()
            uncertainty = check.sign_uncertainty(scores, self.table.diameter)
            if uncertainty < 1:
                return True
            if self.is_exact:
                break
            # A gap follows the violation, and is the square of the move that it allows.
            proving = smo.violation / (4 * uncertainty * uncertainty + 10)
            enough = _CLEAR * abs(scores).min()
            if smo.violation <= min(enough, GOAL * tol) and self._passes(tol):
                self._centre_b(smo)
                return True
            goal = max(proving, min(enough, GOAL * tol, smo.violation / 10), _FINEST)
        self._conclude(smo)
        return self.is_exact and self._passes(tol)

    def with_loss(self, loss: Loss) -> GramSMO:
        """Return a warm-started solver for the same samples under `loss`, whose C is larger."""
        ratio = loss.C / self.loss.C
        alpha = abs(self.beta)
        is_at_cost = (alpha == self.loss.alpha_max) & (alpha > 0)
        has_outliers = np.count_nonzero(is_at_cost) > _FEW_OUTLIERS * np.count_nonzero(alpha)
        if loss.is_smooth or not has_outliers:
            return self._restarted(loss, self.beta.copy(), self.products.copy())
        beta = np.where(is_at_cost, self.y * loss.alpha_max, ratio * self.beta)
        return self._restarted(loss, beta, ratio * self.products)

    def without(self, rows: Indices) -> GramSMO:
        """Return the solver for this problem with `rows` left out, warm-started from this one.

        Their dual coefficients go to the most similar samples whose bounds leave room for them.
        """
        K = self.table.K
        beta = self.beta.copy()
        products = self.products.copy()
        weights = self.loss.weights.copy()
        weights[rows] = 0
        loss = self.loss.reweighted(weights)
        for i in rows.tolist():
            left = beta[i]
            beta[i] = 0
            nearness = K[self.index[i]][self.index]
            products -= left * nearness
            ends = np.where(self.y * left > 0, self.y * loss.alpha_max, 0)
            while left and self.has_intercept:  # support vectors first, as they are near the margin
                j = np.where(ends == beta, -np.inf, nearness + (beta != 0)).argmax()
                is_filled = abs(ends[j] - beta[j]) < abs(left)
                move = ends[j] - beta[j] if is_filled else left
                beta[j] = ends[j] if is_filled else beta[j] + move
                left = left - move if move else 0.0
                products += move * K[self.index[j]][self.index]
        return self._restarted(loss, beta, products)

    def _decomposition(self) -> _core.Decomposition:
        """Return a compiled SMO solver that updates y alpha and ``K @ (y alpha)`` in place."""
        diagonal = self.table.diagonal[self.index]
        h = self.table.ones[: len(self.y)]
        loss = self.loss
        groups = int(self.has_intercept)
        dual = DualData(self.index, self.y, h, loss.costs, loss.p, diagonal, groups, len(h))
        return small_decomposition(dual, self.beta, self.products, StoredKernel.working_set)

    def _improve(self, smo: _core.Decomposition, goal: float, clock: Clock) -> bool:
        """Run SMO, update `b` and `is_exact`, and return whether the violation reached `goal`."""
        is_met = improve(
            smo, StoredKernel(self.table.K, self.index, self.table.numbers), goal, clock
        )
        self.b = sum(smo.b, 0.0)
        self.is_exact = is_met and (smo.is_pivoting or goal <= _FINEST)
        return is_met

    def _conclude(self, smo: _core.Decomposition) -> None:
        """Centre b in its optimal interval, and recompute ``K @ beta`` to remove SMO's rounding."""
        self._centre_b(smo)
        self.products = self.table.products(self.index, self.beta, self.index)

    def _centre_b(self, smo: _core.Decomposition) -> None:
        """Move b to the middle of its optimal interval, if no free support vector determines it."""
        may_be_interval = smo.free <= _FEW_FREE or not has_free_row(self.loss, abs(self.beta))
        if may_be_interval and self.has_intercept:
            self.b += centre_b(self.loss, self.y, self.beta, self.products + self.b)

    def _passes(self, tol: float) -> bool:
        """Return whether the current iterate is sure to pass the KKT check at `tol`."""
        return bool(self._projected().passes(tol, self.table.lengths[self.index])[0])

    def _projected(self) -> BatchCheck:
        """Return a quick KKT check of the current iterate, from its stored ``K @ (y alpha)``."""
        b = np.array([self.b]) if self.has_intercept else None
        return BatchCheck(self.y, self.loss, self.y * self.beta, self.products, b, _ALONE)

    def _restarted(self, loss: Loss, beta: Floats, products: Floats) -> GramSMO:
        """Return a solver for the same samples with this loss, started at ``beta = y alpha``.

        `products` is ``K @ beta``.
        """
        return GramSMO(self.table, self.index, self.y, loss, self.has_intercept, (beta, products))
