"""A primal-dual interior-point method for the hinge loss under an L1 penalty.

Its number of steps hardly depends on how degenerate the problem is, where Newton's method would
find its kinks one at a time.

Since ``l1 |w_j| = l1 w_j + 2 l1 max(0, -w_j)``, each column is one more row of the hinge loss. The
`Barrier` of all those rows leaves Newton's own equations, which are solved over the columns or over
the rows, whichever are fewer.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from svmopt import _core
from svmopt.data.arrays import EPSILON, Floats, Mask, dense
from svmopt.data.rows import DesignMatrix
from svmopt.problems.loss import loss_of
from svmopt.solvers.barrier import MOST_STEPS, STALLED, Barrier
from svmopt.solvers.clock import Clock
from svmopt.solvers.infeasibility import DivergenceWatch
from svmopt.solvers.newton.expansions import RowSystem
from svmopt.solvers.newton.intercepts import Intercepts
from svmopt.solvers.presolve import Iterate, Presolved

# The relative gap at which the active set shows, and the equations still have digits to spare.
_GAP = 1e-8
_RIDGE_GROWTH = 64  # coarse, since each try costs a factorisation


def approach(problem: Presolved, clock: Clock) -> tuple[Iterate, bool]:
    """Run the interior-point method on a hinge-loss problem with an L1 penalty.

    Returns an iterate with exact zeros in w and alpha, and whether it is near the optimum.
    """
    state = _PrimalDual(problem)
    watch = DivergenceWatch(problem.form, clock)
    x = state.barrier.x
    z = state.barrier.z
    m = len(problem.y)
    least_gap = EPSILON**2 * (x @ z)  # for an optimum of 0
    infeasibility = 1.0
    for _ in range(MOST_STEPS):
        state.linearise()
        _, dx, dz = state.direction(0.0)
        gap = x @ z
        objective = state.objective()
        clock.report(gap / objective)
        clock.steps += 1
        is_near = gap <= max(_GAP * objective, least_gap) and infeasibility <= _GAP
        if is_near or clock.expired:
            break
        if watch.suspects(z[:m], state.u[:m]):
            watch.refute(problem.expand_alpha(z[:m]))

        _, products = state.barrier.corrected_products(dx, dz)
        step = state.direction(products)
        if not np.isfinite(step[0]).all():
            break
        step_length = state.advance(*step)
        if step_length < STALLED:
            break
        infeasibility *= 1 - step_length
    # The predictor has dx / x + dz / z = -1, so it tells which of a pair vanishes, in any units.
    return state.rounded(dx / x < dz / z), bool(is_near)


class _PrimalDual:
    """The state of the interior-point method for an L1-penalised SVM, and its Newton steps.

    The variables are ``wb = (w, b)`` and those of the `barrier`. The m margin constraints come
    first. One for each of the d entries of w follows, which writes its L1 penalty as a hinge loss.
    """

    def __init__(self, problem: Presolved) -> None:
        self.problem = problem
        self.A = DesignMatrix(problem.X, problem.index, problem.border)
        m = len(problem.y)
        d = problem.X.shape[1]
        self.m = m
        self.d = d
        self.rows = np.arange(m)
        self.costs = np.r_[problem.loss.costs, np.full(d, 2 * problem.l1)]

        e = problem.e * (problem.loss.finite_costs > 0)[:, None]
        self.wb = np.r_[np.zeros(d), np.linalg.lstsq(e.T @ e, problem.h @ e)[0]]
        soft_costs = problem.loss.finite_costs[problem.loss.finite_costs > 0]
        size = problem.diagonal.mean() or 1
        hard = problem.l1 / np.sqrt(size) + problem.form.penalty.l2 / size
        typical = soft_costs.mean() if soft_costs.size else hard
        self.barrier = Barrier(loss_of(1.0, self.costs, 1), self._shortfalls(), typical)

    def linearise(self) -> None:
        """Set up and factorise the Newton equations at the current iterate."""
        problem = self.problem
        m = self.m
        d = self.d
        l2 = self.problem.form.penalty.l2
        self.u = self._shortfalls()
        self.barrier.linearise()
        self.weights = self.barrier.weights
        slope = np.r_[l2 * self.wb[:d] + problem.l1, problem.q]
        self.residual = self._combine(self.barrier.alpha) - slope
        self.curvature = l2 + self.weights[m:]
        self.system: Floats | RowSystem = self._by_columns() if d <= m else self._by_rows()

    def direction(self, products: Floats | float) -> tuple[Floats, Floats, Floats]:
        """Return the Newton steps in (w, b), in the slack variables x and in their multipliers z.

        `products` is the target for the complementarity products ``x * z``.
        """
        aims = self.barrier.aims(products)
        step, dalpha = self._solve(self.barrier.wanted(self.u, aims))
        return step, *self.barrier.direction(aims, dalpha)

    def advance(self, step: Floats, dx: Floats, dz: Floats) -> float:
        """Move (w, b), the slack variables x and their multipliers z along `step`, `dx` and `dz`.

        The move is shortened to keep x and z positive. Returns the fraction that was taken.
        """
        # Under a squared norm, w enters the dual's equations too.
        primal, dual = self.barrier.advance(dx, dz, together=self.problem.form.penalty.l2 > 0)
        self.wb += primal * step
        return min(primal, dual)

    def objective(self) -> float:
        """Return the size of the primal objective, against which the gap is measured."""
        problem = self.problem
        w = self.wb[: self.d]
        penalty = problem.l1 * abs(w).sum() + problem.form.penalty.l2 * (w @ w) / 2
        loss = problem.loss.finite_costs @ np.maximum(self.u[: self.m], 0)
        return penalty + abs(loss + problem.q @ self.wb[self.d :])

    def rounded(self, vanishes: Mask) -> Iterate:
        """Return the iterate rounded to exact complementarity, with true zeros in w and alpha.

        A slack variable counts as 0 where `vanishes` is set. Elsewhere its multiplier does.
        """
        m = self.m
        d = self.d
        has_surplus = ~vanishes[: m + d]
        has_slack = np.zeros(m + d, bool)
        has_slack[self.barrier.soft] = ~vanishes[m + d :]
        alpha = np.where(has_slack, self.costs, np.where(has_surplus, 0, self.barrier.alpha))
        w = np.where((has_surplus | has_slack)[m:], self.wb[:d], 0)
        return Iterate(alpha[:m], self.wb[d:], w)

    def _by_columns(self) -> Floats:
        """Return the Cholesky factor of the normal equations, with the least ridge that works."""
        diagonal = np.r_[self.curvature, 0 * self.problem.q]
        ridge = EPSILON
        gram = np.zeros((len(diagonal), len(diagonal)))
        self.A.loops.add_gram(self.rows, self.weights[: self.m], gram)
        while True:
            R = gram.copy()
            if _core.cholesky(R, diagonal + ridge * gram.diagonal()) or ridge > 1:
                return R
            ridge *= _RIDGE_GROWTH

    def _by_rows(self) -> RowSystem:
        """Return the Newton equations factorised over the samples, for data with more features."""
        X = self.A.samples(self.rows)
        K = np.ascontiguousarray(dense(X @ sparse.diags_array(1 / self.curvature) @ X.T))
        return RowSystem(K, Intercepts(self.problem.border), self.rows, self.weights[: self.m])

    def _solve(self, wanted: Floats) -> tuple[Floats, Floats]:
        """Solve the factorised Newton equations, and return the steps in (w, b) and in alpha.

        `wanted` is the target change of each constraint's margin. The step in alpha is
        ``weights (wanted - dt)``, with the barrier's weights and the actual change dt.
        """
        m = self.m
        d = self.d
        y = self.problem.y
        weights = self.weights
        if not isinstance(self.system, RowSystem):
            g = self.residual + self._combine(weights * wanted)
            step = _core.cholesky_solve(self.system, g)
            return step, weights * (wanted - self._margins(step))
        # Over the rows dalpha comes first, since their huge weights would magnify an error in dt.
        g = self.residual[:d] + weights[m:] * wanted[m:]
        inverse = 1 / self.curvature
        dt = self._margins(np.r_[inverse * g, 0 * self.problem.q])[:m]
        s, db = self.system.solve(y * (dt - wanted[:m]), self.residual[d:])
        dw = inverse * (g - self.A.combine(self.rows, s)[:d])
        return np.r_[dw, db], np.r_[-y * s, weights[m:] * (wanted[m:] - dw)]

    def _shortfalls(self) -> Floats:
        """Return how far each constraint is from holding without slack, at the current (w, b).

        That is ``h - y f(x)`` for the m margins with thresholds h, and then -w for the L1 penalty.
        """
        u = -self._margins(self.wb)
        u[: self.m] += self.problem.h
        return u

    def _margins(self, wb: Floats) -> Floats:
        """Return the margins ``y f(x)`` at ``wb = (w, b)``, followed by the entries of w.

        The L1 penalty is written as a hinge loss on each entry of w, so those count as margins too.
        """
        return np.concatenate([self.problem.y * self.A.times(wb), wb[: self.d]])

    def _combine(self, alpha: Floats) -> Floats:
        """Return the alpha-weighted sum of the constraints' gradients, as a vector over (w, b).

        alpha has an entry for each of the m margin constraints, and then for each entry of w.
        """
        v = self.A.combine(self.rows, self.problem.y * alpha[: self.m])
        v[: self.d] += alpha[self.m :]
        return v
