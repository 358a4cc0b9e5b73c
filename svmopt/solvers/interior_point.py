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

_GAP = 1e-8  # relative; it shows the active set, and the equations still have digits to spare
_MOST_STEPS = 100  # 15 to 40 are usual
_RIDGE_GROWTH = 64  # coarse, since each try costs a factorisation
_STALLED = 1e-6  # a step this short shows that the equations have lost their digits
_TO_BOUNDARY = 0.995  # the share of the way there that a step may go


def approach(problem: Presolved, clock: Clock) -> tuple[Iterate, bool]:
    """Return a point with true zeros in w and alpha, and whether it is near the optimum."""
    path, watch = _Path(problem), DivergenceWatch(problem.form, clock)
    x, z, m = path.x, path.z, len(problem.y)
    least, infeasibility = EPSILON**2 * (x @ z), 1.0  # the first, for an optimum of 0
    for _ in range(_MOST_STEPS):
        path.linearise()
        _, dx, dz = path.direction(np.zeros(len(x)))
        gap, objective = x @ z, path.objective()
        clock.report(gap / objective)
        clock.steps += 1
        is_near = gap <= max(_GAP * objective, least) and infeasibility <= _GAP
        if is_near or clock.expired:
            break
        if watch.suspects(z[:m], path.u[:m]):
            watch.refute(problem.expand(z[:m]))

        primal, dual = _reach(x, dx), _reach(z, dz)
        centring = ((x + primal * dx) @ (z + dual * dz) / gap) ** 3
        step = path.direction(centring * gap / len(x) - dx * dz)
        if not np.isfinite(step[0]).all() or (share := path.advance(*step)) < _STALLED:
            break
        infeasibility *= 1 - share
    # The predictor has dx / x + dz / z = -1, so it tells which of a pair vanishes, in any units.
    return path.rounded(dx / x < dz / z), bool(is_near)


class _Path:
    """An iterate ``plane = (w, b)``, ``x = (s, xi) > 0`` and ``z = (alpha, beta) > 0``.

    The problem's own m rows come first, and then one for each of the d columns.
    """

    def __init__(self, problem: Presolved) -> None:
        self.problem = problem
        self.A = DesignMatrix(problem.X, problem.index, problem.border)
        self.m, self.d = m, d = len(problem.y), problem.X.shape[1]
        self.rows, self.costs = np.arange(m), np.r_[problem.loss.costs, np.full(d, 2 * problem.l1)]
        self.soft = np.flatnonzero(self.costs < np.inf) if problem.loss.hard.size else slice(None)

        e = problem.e * (problem.loss.finite_costs > 0)[:, None]
        self.plane = np.r_[np.zeros(d), np.linalg.lstsq(e.T @ e, problem.h @ e)[0]]
        # Each alpha starts halfway to its cost, and each pair at about the same product.
        prices = problem.loss.finite_costs[problem.loss.finite_costs > 0]
        size = problem.diagonal.mean() or 1
        hard = problem.l1 / np.sqrt(size) + problem.form.penalty.l2 / size
        typical = prices.mean() if prices.size else hard
        alpha = np.where(self.costs < np.inf, self.costs, typical) / 2
        u, room = self._shortfalls(), typical / 2 / alpha
        self.x = np.r_[room + np.maximum(-u, 0), (room + np.maximum(u, 0))[self.soft]]
        self.z = np.r_[alpha, alpha[self.soft]]

    def linearise(self) -> None:
        """Set up and factorise the Newton equations."""
        problem, m, d, l2 = self.problem, self.m, self.d, self.problem.form.penalty.l2
        self.u, self.ratios = self._shortfalls(), self.x / self.z
        self.weights = 1 / self._by_row(self.ratios, 1)
        slope = np.r_[l2 * self.plane[:d] + problem.l1, problem.q]
        self.residual = self._combine(self.z[: m + d]) - slope
        self.curvature = l2 + self.weights[m:]
        self.system: Floats | RowSystem = self._by_columns() if d <= m else self._by_rows()

    def direction(self, products: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the Newton step in the plane, x and z, toward ``x z = products``."""
        aims = products / self.z
        step, dalpha = self._solve(self.u + self._by_row(aims, -1))
        dz = np.concatenate([dalpha, -dalpha[self.soft]])
        return step, aims - self.x - self.ratios * dz, dz

    def advance(self, step: Floats, dx: Floats, dz: Floats) -> float:
        """Move in place, and return the share of the step that was taken."""
        primal, dual = _TO_BOUNDARY * _reach(self.x, dx), _TO_BOUNDARY * _reach(self.z, dz)
        if self.problem.form.penalty.l2:  # w then enters the dual's equations too
            primal = dual = min(primal, dual)
        self.plane += primal * step
        self.x += primal * dx
        self.z += dual * dz
        return min(primal, dual)

    def objective(self) -> float:
        """Return the size of the primal objective's terms."""
        problem, w = self.problem, self.plane[: self.d]
        penalty = problem.l1 * abs(w).sum() + problem.form.penalty.l2 * (w @ w) / 2
        loss = problem.loss.finite_costs @ np.maximum(self.u[: self.m], 0)
        return penalty + abs(loss + problem.q @ self.plane[self.d :])

    def rounded(self, vanishes: Mask) -> Iterate:
        """Return the iterate, with each x that `vanishes` taken for 0, and each other z."""
        m, d = self.m, self.d
        has_surplus, has_slack = ~vanishes[: m + d], np.zeros(m + d, bool)
        has_slack[self.soft] = ~vanishes[m + d :]
        alpha = np.where(has_slack, self.costs, np.where(has_surplus, 0, self.z[: m + d]))
        w = np.where((has_surplus | has_slack)[m:], self.plane[:d], 0)
        return Iterate(alpha[:m], self.plane[d:], w)

    def _by_columns(self) -> Floats:
        """Return the factor of the normal equations, with the least ridge that rounding needs."""
        diagonal, ridge = np.r_[self.curvature, 0 * self.problem.q], EPSILON
        gram = np.zeros((len(diagonal), len(diagonal)))
        self.A.loops.add_gram(self.rows, self.weights[: self.m], gram)
        while True:
            if _core.cholesky(R := gram.copy(), diagonal + ridge * gram.diagonal()) or ridge > 1:
                return R
            ridge *= _RIDGE_GROWTH

    def _by_rows(self) -> RowSystem:
        X = self.A.samples(self.rows)
        K = np.ascontiguousarray(dense(X @ sparse.diags_array(1 / self.curvature) @ X.T))
        return RowSystem(K, Intercepts(self.problem.border), self.rows, self.weights[: self.m])

    def _solve(self, wanted: Floats) -> tuple[Floats, Floats]:
        """Return the step and ``dalpha = weights (wanted - dt)`` that clear the residual."""
        m, d, y, weights = self.m, self.d, self.problem.y, self.weights
        if not isinstance(self.system, RowSystem):
            g = self.residual + self._combine(weights * wanted)
            step = _core.cholesky_solve(self.system, g)
            return step, weights * (wanted - self._margins(step))
        # Over the rows dalpha comes first, since their huge weights would magnify an error in dt.
        g, inverse = self.residual[:d] + weights[m:] * wanted[m:], 1 / self.curvature
        dt = self._margins(np.r_[inverse * g, 0 * self.problem.q])[:m]
        s, db = self.system.solve(y * (dt - wanted[:m]), self.residual[d:])
        dw = inverse * (g - self.A.combine(self.rows, s)[:d])
        return np.r_[dw, db], np.r_[-y * s, weights[m:] * (wanted[m:] - dw)]

    def _shortfalls(self) -> Floats:
        u = -self._margins(self.plane)
        u[: self.m] += self.problem.h
        return u

    def _margins(self, plane: Floats) -> Floats:
        return np.concatenate([self.problem.y * self.A.times(plane), plane[: self.d]])

    def _combine(self, alpha: Floats) -> Floats:
        v = self.A.combine(self.rows, self.problem.y * alpha[: self.m])
        v[: self.d] += alpha[self.m :]
        return v

    def _by_row(self, pairs: Floats, sign: int) -> Floats:
        """Return each row's entry for its surplus, plus `sign` times that for its slack."""
        total = pairs[: self.m + self.d].copy()
        total[self.soft] += sign * pairs[self.m + self.d :]
        return total


def _reach(x: Floats, dx: Floats) -> float:
    """Return the longest step, up to 1, that keeps x from turning negative."""
    return 1 / max(-float((dx / x).min()), 1)
