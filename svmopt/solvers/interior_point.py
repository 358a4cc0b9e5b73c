"""A primal-dual interior-point method for the hinge loss under an L1 penalty.

The steps are the predictor and corrector of Mehrotra, "On the implementation of a primal-dual
interior point method" (SIAM Journal on Optimization 2, 1992). Their number hardly depends on how
degenerate the problem is, where Newton's method would find its kinks one at a time.

Since ``l1 |w_j| = l1 w_j + 2 l1 max(0, -w_j)``, each column is one more row of the hinge loss.
A row has a surplus ``s = t + xi - h``, complementary to alpha, and unless it is hard a slack xi,
complementary to ``beta = c - alpha``. Eliminating those leaves Newton's own equations,
which are solved over the columns or over the rows, whichever are fewer.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from svmopt import _core
from svmopt.data.arrays import EPSILON, Floats, Mask, dense
from svmopt.data.rows import DesignMatrix
from svmopt.solvers.clock import Clock
from svmopt.solvers.infeasibility import DivergenceWatch
from svmopt.solvers.newton.expansions import RowSystem
from svmopt.solvers.newton.intercepts import Intercepts
from svmopt.solvers.presolve import Iterate, Presolved

# The relative gap at which the active set shows, and the equations still have digits to spare.
_GAP = 1e-8
_MOST_STEPS = 100  # 15 to 40 are usual
_RIDGE_GROWTH = 64  # coarse, since each try costs a factorisation
_STALLED = 1e-6  # a step this short shows that the equations have lost their digits
_TO_BOUNDARY = 0.995  # the fraction of the way to the boundary that a step may go


def approach(problem: Presolved, clock: Clock) -> tuple[Iterate, bool]:
    """Run the interior-point method on a hinge-loss problem with an L1 penalty.

    Returns an iterate with exact zeros in w and alpha, and whether it is near the optimum.
    """
    state = _PrimalDual(problem)
    watch = DivergenceWatch(problem.form, clock)
    x = state.x
    z = state.z
    m = len(problem.y)
    least_gap = EPSILON**2 * (x @ z)  # for an optimum of 0
    infeasibility = 1.0
    for _ in range(_MOST_STEPS):
        state.linearise()
        _, dx, dz = state.direction(np.zeros(len(x)))
        gap = x @ z
        objective = state.objective()
        clock.report(gap / objective)
        clock.steps += 1
        is_near = gap <= max(_GAP * objective, least_gap) and infeasibility <= _GAP
        if is_near or clock.expired:
            break
        if watch.suspects(z[:m], state.u[:m]):
            watch.refute(problem.expand_alpha(z[:m]))

        primal = _longest_step(x, dx)
        dual = _longest_step(z, dz)
        centring = ((x + primal * dx) @ (z + dual * dz) / gap) ** 3
        step = state.direction(centring * gap / len(x) - dx * dz)
        if not np.isfinite(step[0]).all():
            break
        step_length = state.advance(*step)
        if step_length < _STALLED:
            break
        infeasibility *= 1 - step_length
    # The predictor has dx / x + dz / z = -1, so it tells which of a pair vanishes, in any units.
    return state.rounded(dx / x < dz / z), bool(is_near)


class _PrimalDual:
    """The state of the interior-point method for an L1-penalised SVM, and its Newton steps.

    The variables are ``wb = (w, b)``, the constraints' surpluses and slacks ``x = (s, xi) > 0``,
    and their multipliers ``z = (alpha, beta) > 0``. The m margin constraints come first. One for
    each of the d entries of w follows, which writes its L1 penalty as a hinge loss.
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
        self.soft = np.flatnonzero(self.costs < np.inf) if problem.loss.hard.size else slice(None)

        e = problem.e * (problem.loss.finite_costs > 0)[:, None]
        self.wb = np.r_[np.zeros(d), np.linalg.lstsq(e.T @ e, problem.h @ e)[0]]
        # Each alpha starts halfway to its cost, and each pair at about the same product.
        soft_costs = problem.loss.finite_costs[problem.loss.finite_costs > 0]
        size = problem.diagonal.mean() or 1
        hard = problem.l1 / np.sqrt(size) + problem.form.penalty.l2 / size
        typical = soft_costs.mean() if soft_costs.size else hard
        alpha = np.where(self.costs < np.inf, self.costs, typical) / 2
        u = self._shortfalls()
        room = typical / 2 / alpha
        self.x = np.r_[room + np.maximum(-u, 0), (room + np.maximum(u, 0))[self.soft]]
        self.z = np.r_[alpha, alpha[self.soft]]

    def linearise(self) -> None:
        """Set up and factorise the Newton equations at the current iterate."""
        problem = self.problem
        m = self.m
        d = self.d
        l2 = self.problem.form.penalty.l2
        self.u = self._shortfalls()
        self.ratios = self.x / self.z
        self.weights = 1 / self._by_row(self.ratios, 1)
        slope = np.r_[l2 * self.wb[:d] + problem.l1, problem.q]
        self.residual = self._combine(self.z[: m + d]) - slope
        self.curvature = l2 + self.weights[m:]
        self.system: Floats | RowSystem = self._by_columns() if d <= m else self._by_rows()

    def direction(self, products: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the Newton steps in (w, b), in the slack variables x and in their multipliers z.

        `products` is the target for the complementarity products ``x * z``.
        """
        aims = products / self.z
        step, dalpha = self._solve(self.u + self._by_row(aims, -1))
        dz = np.concatenate([dalpha, -dalpha[self.soft]])
        return step, aims - self.x - self.ratios * dz, dz

    def advance(self, step: Floats, dx: Floats, dz: Floats) -> float:
        """Move (w, b), the slack variables x and their multipliers z along `step`, `dx` and `dz`.

        The move is shortened to keep x and z positive. Returns the fraction that was taken.
        """
        primal = _TO_BOUNDARY * _longest_step(self.x, dx)
        dual = _TO_BOUNDARY * _longest_step(self.z, dz)
        if self.problem.form.penalty.l2:  # w then enters the dual's equations too
            primal = dual = min(primal, dual)
        self.wb += primal * step
        self.x += primal * dx
        self.z += dual * dz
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
        has_slack[self.soft] = ~vanishes[m + d :]
        alpha = np.where(has_slack, self.costs, np.where(has_surplus, 0, self.z[: m + d]))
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

    def _by_row(self, pairs: Floats, sign: int) -> Floats:
        """Return each constraint's surplus entry of `pairs`, plus `sign` times its slack entry.

        `pairs` has an entry for the surplus of every constraint, and then one for the slack of
        every soft constraint.
        """
        total = pairs[: self.m + self.d].copy()
        total[self.soft] += sign * pairs[self.m + self.d :]
        return total


def _longest_step(x: Floats, dx: Floats) -> float:
    """Return the largest t, up to 1, for which ``x + t dx`` is not negative."""
    return 1 / max(-float((dx / x).min()), 1)
