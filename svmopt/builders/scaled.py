"""Solve an SVM with a cvxpy backend, in units that suit the backend.

A backend's tolerances are absolute, so its accuracy depends on the units. Here the samples are
centred, and the thresholds, the variables and the objective are scaled to about 1. `state_primal`
and `state_dual` then state the problem in those variables. Every factor is a power of two, and so
exact.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from svmopt.builders import loss
from svmopt.builders.affine import numbers
from svmopt.builders.backends import Backend, Options
from svmopt.builders.dual import state_conjugate, state_dual
from svmopt.builders.loss import Cones, cones_for
from svmopt.builders.parts import Coefficients
from svmopt.builders.primal import state_primal
from svmopt.builders.program import require_finite
from svmopt.builders.running import retried
from svmopt.data.arrays import Floats, Indices, column_range, power_of_two, take_rows
from svmopt.data.rows import columns_in_use, on_all_columns
from svmopt.data.samples import LinearSamples
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.internals import Result
from svmopt.duality.runs import Runnable
from svmopt.errors import SolverError
from svmopt.problems.form import Form
from svmopt.problems.loss import loss_of
from svmopt.problems.penalty import ElasticNet
from svmopt.problems.point import Point
from svmopt.solvers.clock import Clock
from svmopt.solvers.postsolve import assemble

_SAME_SIZE = 16  # guesses at the optimum within this ratio give a backend the same work
_NARROW = 2.0**30  # how much larger the optimum is if the margin is 2**-15 of the samples' length
_SEPARATING = 2.0**20  # costs this far above the hard margin's optimum are seldom paid by a kernel
_MARGIN_SHIFT = 4  # w and b each move a margin once, and rounding to a power of 2 can double that
_SHORT = 0.1  # the quantile of the samples' lengths that stands for the shortest, outliers aside
# A scaled alpha is near 1. Its bound can be 1e50, which wrecks an interior-point method's start.
_LARGEST_BOUND = 2.0**20


class Units(NamedTuple):
    """The expected magnitudes of the objective, w and alpha, by which to scale an SVM problem."""

    objective: float
    w: Floats | None  # shape (d,), unless there is a kernel
    alpha: Floats  # shape (m,)


class Scaled(NamedTuple):
    """A scaled cvxpy problem, and a function that reads unscaled w, b and alpha from its result.

    With a kernel, w is None.
    """

    problem: Runnable
    read: Callable[[Result], tuple[Floats | None, Floats, Floats]]


def proposals(
    original: Form,
    backend: Backend,
    forms: Sequence[str],
    tol: float,
    clock: Clock,
    options: Options,
) -> Iterator[Point | str]:
    """Solve the SVM `original` with `backend` repeatedly, until `clock` runs out.

    Yields each primal-dual point (w, b, alpha), or the reason for a failure. The attempts differ in
    scaling, cones, tolerances, and which of `forms` ("primal" or "dual") is solved.
    """
    problem = _normalised(original)
    # Guesses at the size of the optimum. "primal" and "dual" are learnt from earlier attempts.
    sizes = {"costs": problem.by_cost, "wide": problem.by_size, "narrow": _NARROW * problem.by_size}
    built: list[Scaled] = []

    def attempts() -> Iterator[tuple[Runnable, Options]]:
        """Yield each distinct scaled problem with the backend's options for it."""
        tried = set()
        for settings, cones in _rounds(backend, original.loss.p, tol):
            guesses = ("costs", "primal", "dual", "wide", "dual", "narrow")
            for guess, form in product(guesses, forms):
                size = sizes.get(guess, problem.by_cost)
                attempt = (form, cones, round(math.log(size, _SAME_SIZE)), repr(settings | options))
                if attempt not in tried:
                    tried.add(attempt)
                    build = scaled_primal if form == "primal" else scaled_dual
                    built[:] = [build(problem.form, problem.units(size), cones)]
                    yield built[0].problem, settings | options

    for run in retried(attempts(), backend, clock):
        if isinstance(run, str):
            yield run
            continue
        try:
            w, b, alpha = built[0].read(run.result)
        except SolverError:
            yield f"{backend.name} left a value or a multiplier out"
            continue
        with np.errstate(over="ignore", invalid="ignore"):
            answer = problem.restored(original, w, b, alpha)
            coefficients = problem.form.combine(alpha) if w is None else w
            objective = abs(Point.about_centre(problem.form, coefficients, b).objective)
        yield answer
        # Even a poor answer hints at the optimum's size.
        if 0 < objective < sizes.get("primal", math.inf):
            sizes["primal"] = objective
        alpha_sum = answer.alpha.sum() / problem.divisor
        if 0 < alpha_sum < math.inf:
            sizes["dual"] = alpha_sum


def _rounds(backend: Backend, p: float, tol: float) -> list[tuple[Options, Cones]]:
    """Return the pairs of solver options and kind of cone for ``xi**p`` to try, in order.

    The first aims at `tol`, and the others are tighter.
    """
    first, tight = backend.rounds(tol)
    plain = cones_for(p)
    # Neither a tower of second-order cones nor a power cone is always the more stable.
    other: Cones = "power" if plain == "second-order" and "power" in backend.cones else plain
    return [(first, plain), (tight, other), (tight, plain)]


def scaled_primal(form: Form, units: Units, cones: Cones) -> Scaled:
    """Return the primal, scaled so that its optimum and the entries of w should be near 1.

    `units` holds their expected magnitudes. The cvxpy problem comes with a function that reads the
    unscaled w, b and alpha from its result.
    """
    assert units.w is not None
    w = cp.multiply(units.w, cp.Variable(len(units.w), name="w"))
    b = [cp.Variable(name=f"b{j}") for j in range(len(form.q))]
    parts = state_primal(_divided(form, units.objective, cones), w, b)

    def read(result: Result) -> tuple[Floats, Floats, Floats]:
        """Return the unscaled w, b and alpha from a result of the scaled primal."""
        w, b, alpha = parts.read(result)
        require_finite(w, b, alpha)
        return w, b, units.objective * alpha

    return Scaled(Runnable(cp.Minimize(parts.objective), [parts.margins, *parts.signs]), read)


def scaled_dual(form: Form, units: Units, cones: Cones) -> Scaled:
    """Return the dual, scaled so that its optimum and the entries of alpha should be near 1.

    `units` holds their expected magnitudes. The cvxpy problem comes with a function that reads the
    unscaled w, b and alpha from its result.
    """
    data = _divided(form, units.objective, cones)
    unit = units.alpha / units.objective  # dividing the objective divides its multipliers
    if data.p == 1 and data.soft_rows.size:
        capped = np.minimum(data.s, _LARGEST_BOUND * unit / data.C.value)
        data = replace(data, s=np.where(np.isfinite(data.s), capped, math.inf))
    alpha = cp.multiply(unit, cp.Variable(len(form), name="alpha"))
    parts = state_dual(data, alpha, loss.root_of(data.C, data.p))

    balances = [_times(1 / unit.max(), balance) for balance in parts.balances]
    bounds = [_times(1 / unit[data.soft_rows], bound) for bound in parts.bounds]
    # v gets variables of its own, since the multiplier of their definition is w. At a large C,
    # w(alpha) cancels badly.
    root = math.sqrt(units.objective)
    v = cp.Variable(parts.v.size, name="v") / root
    row_scale = root if units.w is None else np.minimum(root, units.w)
    definition = _times(row_scale, parts.v - v == 0)
    conjugate = state_conjugate(data.penalty, v)

    def read(result: Result) -> tuple[Floats | None, Floats, Floats]:
        """Return the unscaled w, b and alpha from a result of the scaled dual."""
        multipliers = units.objective * numbers(Evaluation(result.primal_vars)(alpha))
        b = numbers([result.dual_vars.get(balance.id) for balance in balances]) / unit.max()
        w = row_scale * numbers(result.dual_vars.get(definition.id))
        require_finite(w, b, multipliers)
        return None if units.w is None else w, b, multipliers

    constraints = [*balances, _times(1 / unit, parts.sign), *bounds, definition]
    objective = cp.Maximize(parts.gain - conjugate.value)
    return Scaled(Runnable(objective, [*constraints, *conjugate.constraints]), read)


def _divided(form: Form, size: float, cones: Cones) -> Coefficients:
    """Return the matrices and vectors of the SVM `form`, with its objective divided by `size`."""
    data = Coefficients.of_form(form, cones)
    penalty = ElasticNet(form.penalty.l1 / size, form.penalty.l2 / size)
    return replace(data, q=(form.q / size).tolist(), s=data.s / size, penalty=penalty)


def _times(factors: Floats | float, constraint: cp.Constraint) -> cp.Constraint:
    """Return an equality or an inequality with both sides multiplied by positive factors."""
    difference = cp.multiply(factors, constraint.expr)
    return difference == 0 if isinstance(constraint, cp.constraints.Equality) else difference <= 0


@dataclass(frozen=True, eq=False)
class _Normalised:
    """A problem without rows of zero weight or empty columns, centred, with thresholds of about 1.

    Attributes
    ----------
    form : Form
        Its w, alpha and slacks are the original's over `divisor`.
    columns : ndarray or slice
        The original's features that it keeps.
    mean : ndarray
        What was subtracted from the samples.
    origin : ndarray
        What was subtracted from the intercepts.
    hides_w : bool
        Whether C is so small that no w can move a score by a margin.
    by_size, by_cost : float
        Guesses at the optimum: 1 / (2 margin²) if the classes separate, and else about the costs.
    """

    form: Form
    columns: Indices | slice
    mean: Floats
    origin: Floats
    divisor: float
    hides_w: bool
    by_size: float
    by_cost: float

    def units(self, objective: float) -> Units:
        """Return the expected magnitudes of the objective, w and alpha, as powers of two.

        `objective` is a guess at the optimal value.
        """
        form = self.form
        objective = float(power_of_two(objective))
        alpha = np.minimum(form.loss.costs, objective)
        if form.samples.kernel is not None:  # give the dual's matrix a level diagonal
            squares = form.by_row(form.samples.diagonal)
            length = np.sqrt(np.where(squares > 0, squares, 1 / self.by_size))
            alpha = np.minimum(alpha, objective * np.quantile(length, _SHORT) / length)
            return Units(objective, None, power_of_two(alpha))
        low, high = column_range(take_rows(form.samples.X, np.unique(form.index[form.data_rows])))
        # w_j can neither move a score by much more than 1, nor outweigh the objective.
        w = 1 / np.maximum(np.maximum(high, -low), 1 / math.sqrt(objective))
        if form.is_hard_margin:
            w = np.maximum(w, math.sqrt(objective / self.by_size) * w.min())
        return Units(objective, power_of_two(w), power_of_two(alpha))

    def restored(self, form: Form, w: Floats | None, b: Floats, multipliers: Floats) -> Point:
        """Undo the centring and scaling of w, b and alpha, and return them as a point of `form`."""
        b = self.divisor * b
        alpha = np.zeros(len(form))
        alpha[form.loss.weighted_rows] = self.divisor * multipliers
        if w is not None:
            w = self.divisor * w
            w = on_all_columns(w, self.columns, form.samples.X.shape[1])
            if self.hides_w and form.loss.is_smooth:  # alpha is then far better known than w
                w = form.penalty.minimiser(form.combine(form.repaired(alpha)))
            b -= self.mean @ w[self.columns]
        return assemble(form, alpha, self.origin + b, w)


def _normalised(original: Form) -> _Normalised:
    """Return an SVM centred and rescaled for a solver, with what is needed to undo that.

    Margin constraints of zero weight are dropped, and the right-hand sides of the rest are about 1.
    """
    form = _weighted_part(original)
    columns = columns_in_use(form.samples.X) if form.samples.kernel is None else slice(None)
    if not isinstance(columns, slice):
        form = form.on_columns(columns)
    form, mean = _centred(form)
    loss = form.loss
    penalty = form.penalty
    squares = form.by_row(form.samples.diagonal)

    # |w| is at most sum alpha |x|, so w and the best b move no margin by more than this. No
    # slack of the best constant exceeds the range of the thresholds, which bounds alpha.
    with np.errstate(all="ignore"):
        largest_alpha = loss.slope(np.full(len(form), 2 * form.scale))
        lengths = np.sqrt(squares)
        shift = _MARGIN_SHIFT * float(
            largest_alpha @ lengths * lengths.max() / np.float64(penalty.l2)
        )
    hides_w = 0 < shift < form.scale

    scores = (form.y * form.h)[form.data_rows]
    origin = np.full(len(form.q), (scores.max() + scores.min()) / 2)
    divisor = float(power_of_two(form.scale))
    limit = math.inf
    if hides_w and not loss.is_smooth:
        # About the best constant, a row that is far from its margin stays on its side however near
        # it is moved. That takes out the constant loss, which would swamp w.
        kinks = zip(form.e.T, form.q, strict=True)
        origin = np.array([loss.nearest_best_shift(form.h, e, q) for e, q in kinks])
        divisor = float(power_of_two(shift))
        limit = divisor
    h = np.clip(form.h - form.e @ origin, -limit, limit) / divisor
    loss = loss_of(loss.C * divisor ** (loss.p - 2), loss.weights, loss.p)
    if penalty.l1:
        penalty = ElasticNet(penalty.l1 / divisor, penalty.l2)
    form = replace(form, h=h, q=form.q / divisor, loss=loss, penalty=penalty)

    squares = squares[form.data_rows]
    by_size = 1 / float(np.quantile(squares[squares > 0], _SHORT)) if squares.any() else 1.0
    by_cost = float(np.median(loss.costs[form.data_rows])) or by_size
    if by_cost >= (math.inf if form.samples.kernel is None else _SEPARATING * by_size):
        by_cost = by_size
    return _Normalised(form, columns, mean, origin, divisor, hides_w, by_size, by_cost)


def _weighted_part(form: Form) -> Form:
    """Return the SVM without its margin constraints of zero weight, or samples only they use."""
    rows = form.loss.weighted_rows
    points, index = np.unique(form.index[rows], return_inverse=True)
    return replace(
        form,
        samples=form.samples.take(points),
        index=index,
        y=form.y[rows],
        e=form.e[rows],
        h=form.h[rows],
        loss=form.loss.take(rows),
    )


def _centred(form: Form) -> tuple[Form, Floats]:
    """Subtract the mean from dense samples, if the intercepts can absorb the shift.

    Returns the centred SVM and the mean, which is 0 if nothing was subtracted.
    """
    X = form.samples.X
    mean = np.zeros(X.shape[1])
    if form.samples.kernel is not None:
        return form, mean
    if form.q.size and not form.q.sum() and not sparse.issparse(X):
        n = form.index[form.data_rows].max() + 1
        mean = X[:n].mean(axis=0)
        # An added constraint follows the centre only as far as it involves the intercepts.
        X = X - np.outer(np.r_[np.ones(n), form.e[form.data_rows.stop :].sum(axis=1)], mean)
    return replace(form, samples=LinearSamples(X)), mean
