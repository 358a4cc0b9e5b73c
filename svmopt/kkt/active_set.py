"""The optimum near a nearly optimal answer, from the KKT equations on the undecided rows.

A gap G puts the optimal w within ``sqrt(2 G)`` of the answer's. A row further from its margin than
that can move it keeps its side, and so its alpha: 0 outside the margin, and c inside. On the other
rows the KKT conditions are those of a small quadratic program in the change of alpha,

    minimise  step @ Q @ step / 2 - u @ step    with  0 <= alpha + step <= c,  step @ e = 0,

where Q is their Gram matrix and u their shortfalls. An active-set method solves it to rounding.

Under a smooth loss every alpha inside the margin depends on w, so those rows are undecided too. If
they outnumber the features, Newton's method solves the same equations for w and b instead.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from svmopt.data.arrays import EPSILON, Floats, Indices, Mask, dense, scale_rows
from svmopt.kkt.conditions import SUM_ERROR
from svmopt.problems.form import Form
from svmopt.problems.loss import Loss
from svmopt.problems.penalty import ElasticNet
from svmopt.problems.point import Point

#: The most rows whose Gram matrix is formed (72 MB).
MOST_UNDECIDED = 3000
# The sum of the cubed orders of all linear systems that may be solved: about a second.
_MOST_WORK = 5e10
_MOST_ROUNDS = 24  # two or three are usual, and more only for a large p
# Q is singular where alpha is not unique. This share of its diagonal is added to it, which selects
# the nearest optimum. It acts on the step alone, so each round removes the error of the last.
_RIDGE = 1e-11
# Pure L1 has no curvature, so a round takes a proximal step. It may move w by this many times its
# size, which is long enough to end at a vertex.
_L1_STEP = 100
_NEGLIGIBLE = 0.03  # of the least shortfall that counts


def refinements(point: Point, alpha: Floats, gap: float) -> Iterator[tuple[Point, Floats]]:
    """Yield a primal point (w, b) and its alpha after each active-set step towards the optimum.

    The given `point` and `alpha` are feasible, and have the duality gap `gap`. A step solves the
    KKT equations of the rows that this gap leaves free to cross their margin. The caller stops once
    a pair is exact. The sequence ends early if the equations are too large to solve quickly.
    """
    form = point.form
    loss = form.loss
    exact = _by_primal_newton(point) if _suits_primal_newton(point) else None
    if exact is not None:
        yield exact, loss.slope(np.maximum(exact.shortfalls, 0))

    lengths = np.sqrt(form.by_row(form.samples.diagonal))
    radius = np.sqrt(2 * gap / _with_curvature(point)[0].l2)
    # The intercept follows the support vectors, so it can move as far as their scores do.
    largest_move = radius * (lengths + lengths[alpha > 0].max(initial=0)) + point.least_shortfall
    is_undecided = np.zeros(len(form), bool)
    nearest = loss.weighted_rows[abs(point.shortfalls[loss.weighted_rows]).argmin()]
    is_undecided[nearest] = True  # one row at least
    work = 0.0
    for _ in range(_MOST_ROUNDS):
        u = point.shortfalls
        is_undecided |= u >= -largest_move if loss.is_smooth else abs(u) <= largest_move
        is_undecided[loss.hard] |= u[loss.hard] > 0
        is_undecided &= loss.weights > 0
        rows = np.flatnonzero(is_undecided)
        if len(rows) > MOST_UNDECIDED:
            return
        alpha = np.where(is_undecided, alpha, np.where(u > 0, loss.finite_costs, 0.0))

        penalty, shift = _with_curvature(point)
        w = penalty.minimiser(form.combine(alpha) + shift)
        start = Point.about_centre(form, w, point.centred_b)
        program = _reduced_program(start, alpha, rows, penalty)
        solved = program.solve(_initial_bounds(program, u[rows]), _MOST_WORK - work)
        if solved is None:
            return
        alpha[rows], b_step, spent = solved
        work += spent
        if not np.isfinite(np.r_[alpha[rows], b_step]).all():
            return

        w = penalty.minimiser(form.combine(alpha) + shift)
        point = Point.about_centre(form, w, point.centred_b + b_step)
        yield point, alpha
        is_undecided |= (point.shortfalls > 0) != (u > 0)


def sum_rounding(form: Form, alpha: Floats) -> Floats:
    """Return each margin's rounding error if w is computed as ``sum alpha y x``, shape (m,)."""
    lengths = np.sqrt(form.by_row(form.samples.diagonal))
    terms = float(alpha @ lengths)
    # The intercept takes on the rounding of a typical support vector's score.
    typical = terms / (alpha.sum() or 1.0)
    return 4 * EPSILON * terms / (form.penalty.l2 or np.inf) * (lengths + typical)


def _suits_primal_newton(point: Point) -> bool:
    """Return whether the primal is smooth, and has fewer variables than rows with a slack."""
    form = point.form
    is_smooth = form.loss.is_smooth and not form.loss.hard.size and not form.penalty.l1
    if form.samples.kernel is not None or not is_smooth:
        return False
    return len(point.w) < min(int((point.shortfalls > 0).sum()), MOST_UNDECIDED)


def _by_primal_newton(point: Point) -> Point | None:
    """Return the optimum of a smooth primal near this point, or None if Newton's method fails."""
    form = point.form
    loss = form.loss
    d = len(point.w)
    ridge = np.r_[np.full(d, form.penalty.l2), np.zeros(len(point.b))]
    for _ in range(_MOST_ROUNDS):
        u = point.shortfalls
        alpha = loss.slope(np.maximum(u, 0))
        gradient = np.r_[form.penalty.l2 * point.w - form.combine(alpha), form.q - alpha @ form.e]

        rows = np.flatnonzero(alpha)
        roots = np.sqrt((loss.p - 1) * alpha[rows] / u[rows])  # of the loss's second derivative
        Z = scale_rows(form.samples.X[form.index[rows]], form.y[rows] * roots)
        e = form.e[rows] * roots[:, None]
        hessian = np.block([[dense(Z.T @ Z), Z.T @ e], [e.T @ Z, e.T @ e]]) + np.diag(ridge)
        try:
            step = np.linalg.solve(hessian, -gradient)
        except np.linalg.LinAlgError:
            return None
        if not np.isfinite(step).all():
            return None

        point = Point.about_centre(form, point.w + step[:d], point.centred_b + step[d:])
        if abs(point.shortfalls - u).max() <= point.least_shortfall:
            return point
    return None


def _with_curvature(point: Point) -> tuple[ElasticNet, Floats | float]:
    """Return a strictly convex penalty on w, and a shift to add to ``v = sum alpha y x``.

    A penalty with an L2 term is kept, and its shift is 0. Pure L1 gets a proximal term about the
    point's w, which leaves an optimal w optimal.
    """
    penalty = point.form.penalty
    if penalty.l2:
        return ElasticNet(penalty.l1, penalty.l2), 0.0
    curvature = penalty.l1 / (_L1_STEP * (abs(point.w).max() or 1.0))
    return ElasticNet(penalty.l1, curvature), curvature * point.w


@dataclass(frozen=True, eq=False)
class _Program:
    """Minimise ``step @ Q @ step / 2 - gradient @ step`` over ``0 <= alpha + step <= alpha_max``.

    The step must also meet ``step @ e = imbalance``, whose multiplier is the step of b. A row stays
    at its bound while its gradient has the wrong sign by no more than `negligible`.
    """

    Q: Floats
    gradient: Floats
    alpha: Floats
    alpha_max: Floats
    e: Floats
    imbalance: Floats
    negligible: Floats

    def solve(self, bounds: Floats, most_work: float) -> tuple[Floats, Floats, float] | None:
        """Solve this box-constrained quadratic program by an active-set method.

        `bounds` guesses the active set: the value of each alpha that is at a bound, and else NaN.
        Returns the new alpha, the step of b and the work, which is the sum of the cubed orders of
        the linear systems solved. Returns None if the work exceeds `most_work`, or the method
        fails.
        """
        is_free = np.isnan(bounds)
        alpha = np.where(is_free, self.alpha, bounds)
        work = 0.0
        for _ in range(4 * len(alpha) + 4):
            free = np.flatnonzero(is_free)
            work += float(len(free)) ** 3
            if work > most_work:
                return None
            try:
                step, b_step = self._newton_step(alpha, free)
            except np.linalg.LinAlgError:  # added equalities can make the columns of e dependent
                return None

            # Go as far as the bounds allow, and fix the rows that reach one.
            target = np.where(step > 0, self.alpha_max[free], 0.0)
            room = np.where(step != 0, (target - alpha[free]) / step, np.inf)
            length = min(room.min(initial=1.0), 1.0)
            alpha[free] = np.where(room <= length, target, alpha[free] + length * step)
            if length < 1:
                is_free[free[room <= length]] = False
                continue

            # Free the row whose bound has the multiplier of the most wrong sign, if any has.
            change = alpha - self.alpha
            gradient = self.gradient - self.Q @ change - self.e @ b_step
            terms = abs(self.gradient) + abs(self.Q) @ abs(change) + abs(self.e) @ abs(b_step)
            violation = np.where(alpha > 0, -gradient, gradient) - SUM_ERROR * terms
            violation[is_free | (violation <= self.negligible)] = 0
            if not violation.any():
                return alpha, b_step, work
            is_free[violation.argmax()] = True
        return None

    def _newton_step(self, alpha: Floats, free: Indices) -> tuple[Floats, Floats]:
        """Return the steps of ``alpha[free]`` and of b that solve the free rows' KKT equations."""
        change = alpha - self.alpha
        imbalance = self.imbalance - change @ self.e
        imbalance[abs(imbalance) <= SUM_ERROR * (alpha @ abs(self.e))] = 0
        # An intercept with no free row stays where it is, unless its equality is broken. Then the
        # corner moves it so far that some row must leave its bound.
        corner = np.diag(-_RIDGE / self.Q.diagonal().max() * ~self.e[free].any(axis=0))
        system = np.block([[self.Q[np.ix_(free, free)], self.e[free]], [self.e[free].T, corner]])
        residual = self.gradient[free] - self.Q[free] @ change
        solution = np.linalg.solve(system, np.r_[residual, imbalance])
        return solution[: len(free)], solution[len(free) :]


def _reduced_program(point: Point, alpha: Floats, rows: Indices, penalty: ElasticNet) -> _Program:
    """Return the SVM dual as a quadratic program in the step of ``alpha[rows]``.

    It is the second-order expansion about alpha. The point's w must be the one that minimises the
    Lagrangian at alpha under the strictly convex `penalty`.
    """
    form, loss = point.form, point.form.loss.take(rows)
    Q = _gram(form, rows, point.w != 0 if penalty.l1 else None) / penalty.l2
    diagonal = Q.diagonal().copy()
    diagonal[diagonal <= 0] = diagonal.mean() or 1.0
    u = point.shortfalls[rows]
    Q[np.diag_indices_from(Q)] += _RIDGE * diagonal + _curvature(loss, alpha[rows], u)
    gradient = u - loss.slack(alpha[rows])
    imbalance = form.q - alpha @ form.e
    negligible = _NEGLIGIBLE * (point.least_shortfall + sum_rounding(form, alpha)[rows])
    return _Program(Q, gradient, alpha[rows], loss.alpha_max, form.e[rows], imbalance, negligible)


def _gram(form: Form, rows: Indices, columns: Mask | None) -> Floats:
    """Return the Gram matrix ``y_r y_s k(x_r, x_s)`` of these margin constraints.

    With the linear kernel, `columns` may restrict the products to some features.
    """
    points, places = np.unique(form.index[rows], return_inverse=True)
    samples = form.samples.take(points)
    if samples.kernel is None:
        X = samples.X if columns is None else samples.X[:, columns]
        Z = scale_rows(X[places], form.y[rows])
        return dense(Z @ Z.T)
    return samples.gram()[np.ix_(places, places)] * np.outer(form.y[rows], form.y[rows])


def _curvature(loss: Loss, alpha: Floats, u: Floats) -> Floats | float:
    """Return the second derivative of the loss's conjugate at each row's alpha.

    `u` holds the shortfalls ``1 - y f(x)``. The result is the secant between the slack at which the
    loss has the slope alpha and the slack that u gives, since at alpha = 0 the derivative itself is
    0 or infinite. It is 0 for the hinge loss.
    """
    if not loss.is_smooth:
        return 0.0
    xi, slack = abs(u), loss.slack(alpha)
    secant = (xi - slack) / (loss.slope(xi) - alpha)
    tangent = slack / ((loss.p - 1) * alpha)
    curvature = np.where(abs(xi - slack) > np.sqrt(EPSILON) * xi, secant, tangent)
    return np.nan_to_num(curvature, nan=0.0, posinf=1 / EPSILON**2)


def _initial_bounds(program: _Program, u: Floats) -> Floats:
    """Guess the active set from where one projected gradient step would take each alpha.

    The step is along the shortfalls ``u = 1 - y f(x)``. Returns the bound that each alpha would
    reach, or NaN where it would stay free.
    """
    if np.isinf(program.alpha_max).all():
        u = np.minimum(u, 0)
    moved = program.alpha + u / program.Q.diagonal()
    return np.select([moved <= 0, moved >= program.alpha_max], [0.0, program.alpha_max], np.nan)
