"""An L1 penalty, by column generation on the positive and negative parts of w.

On ``w = u⁺ - u⁻`` with u >= 0 the L1 norm is linear, so what is left is a problem for Newton's
method: the squared norm, a linear term, and one hard row for each part. It holds only those
found wanting, by ``|v_j| > l1``, so wide data costs little and the other entries are 0. At p = 1 an
interior-point method finds the parts first, and Newton's method only makes its answer exact.

Pure L1 has no squared norm, and borrows that of the proximal point method: ``|u - u_last|² / 2``,
in ever smaller units. On a linear program, as at p = 1, that ends exactly in finitely many steps.
See Rockafellar, "Monotone operators and the proximal point algorithm" (SIAM J. Control Optim. 14).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Mask, power_of_two
from svmopt.data.samples import LinearSamples
from svmopt.errors import NotSeparableError
from svmopt.kkt.conditions import SUM_ERROR
from svmopt.problems.form import Constraints, Form
from svmopt.problems.loss import loss_of
from svmopt.problems.penalty import SquaredNorm
from svmopt.problems.point import Point
from svmopt.solvers import interior_point
from svmopt.solvers.clock import Clock
from svmopt.solvers.infeasibility import refute_by_hulls
from svmopt.solvers.newton import linear
from svmopt.solvers.postsolve import assemble
from svmopt.solvers.presolve import ROUNDING, Iterate, Presolved

# With no more columns, holding them all costs less than a second round would: in Newton's method,
# which needs both parts of each, and in the interior-point method.
_FEW_COLUMNS, _FEW_FOR_INTERIOR = 16, 320
_LARGEST_INTERIOR = 2000  # the order of a matrix that is worth factorising some thirty times
_FEWEST_NEW = 64  # parts that a round may add; past that it may double their number
_FEW_NEW = 0.1  # the share of new parts up to which a start among kinks is still near
_WANTING = 1e-10  # the share by which |v_j| must pass l1 to be more than rounding
_MOST_ROUNDS = 40  # enough to double the parts up to any width, and then to converge
_PROXIMAL_ROUNDS = 8  # two or three are usual, and the last few are at the weakest pull
# The first proximal term, beside the cheaper of a unit of slack and a unit of score from w.
_FIRST_PROXIMITY = 0.01
_RELAXATION, _MOST_RELAXED = 4, 256  # how much further u may move in each round, and in all


def proposals(form: Form, start: Point | None, tol: float, clock: Clock) -> Iterator[Point]:
    """Yield ever better solutions."""
    if not form.penalty.l1:
        yield from _ridge(form, tol, clock)
        return
    d = form.samples.X.shape[1]
    # With no start, v is guessed from the rows that w = 0 leaves short, at their full price.
    guess = form.repaired(form.loss.finite_costs * (form.h > 0))
    point, is_warm = Iterate(guess, np.zeros(len(form.q)), np.zeros(d)), False
    if (
        start is not None
        and start.form.samples.kernel is None
        and start.form.e.shape == form.e.shape
    ):
        point = Iterate(form.repaired(start.alpha), start.centred_b, start.w)
        is_warm = form.loss.is_smooth  # among kinks, a start that is not very near is a hindrance
    # A hard row may need any column before it can hold at all.
    held = _parts(point) | (d <= _FEW_COLUMNS or form.loss.hard.size > 0)
    held |= _wanting(form.combine(point.alpha), held, -np.inf)  # however weak their pull

    # Newton's method is the quicker on few columns. On more it can wander among the kinks for
    # thousands of steps. At p = 1, each method stands in for the other.
    is_easy = d <= _FEW_COLUMNS
    for is_interior in [False] if form.loss.is_smooth else [not is_easy, is_easy]:
        begun = point, held, is_warm
        if is_interior:
            begun = _by_interior_point(form, point, held, clock)
        for found in _rounds(form, *begun, clock):
            yield assemble(form, found.alpha, found.b, found.w)
        if clock.expired:
            return


def _ridge(form: Form, tol: float, clock: Clock) -> Iterator[Point]:
    """Yield solutions for l1 = 0, where the objective over l2 has the plain squared norm."""
    l2, loss = form.penalty.l2, form.loss
    loss = loss_of(loss.C / l2, loss.weights, loss.p)
    plain = replace(form, loss=loss, q=form.q / l2, penalty=SquaredNorm())
    for found in linear.proposals(Presolved(plain), None, tol, clock):
        yield assemble(form, l2 * found.alpha, found.centred_b, found.w)


def _rounds(
    form: Form, point: Iterate, held: Mask, is_warm: bool, clock: Clock
) -> Iterator[Iterate]:
    """Yield the outcome of each round that finds no part wanting, for as long as they settle."""
    l1, l2 = form.penalty.l1, form.penalty.l2
    units = np.full(held.shape[1], l2**-0.5) if l2 else _proximal_units(form)
    relaxed, chances = 1, _PROXIMAL_ROUNDS
    if is_warm and not l2:
        relaxed = _RELAXATION**2  # from near the optimum, a weaker pull does no harm
    for _ in range(_MOST_ROUNDS):
        if clock.expired:
            break
        point = _by_newton(form, point, is_warm, held, relaxed * units, clock)
        wanting = _wanting(form.combine(point.alpha), held, l1)
        held = held | wanting
        is_warm = form.loss.is_smooth or wanting.sum() <= _FEW_NEW * held.sum()
        if not wanting.any():
            if l2 or not (chances := chances - 1):
                break
            yield point
            relaxed = min(relaxed * _RELAXATION, _MOST_RELAXED)
    yield point


def _by_interior_point(
    form: Form, point: Iterate, held: Mask, clock: Clock
) -> tuple[Iterate, Mask, bool]:
    """Add columns while few are held. Return a point, its parts, and whether it is near optimal."""
    d = held.shape[1]
    is_held = held.any(axis=0) | np.full_like(held, d <= _FEW_FOR_INTERIOR)  # by both parts
    while min(len(form), len(columns := np.flatnonzero(is_held[0]))) <= _LARGEST_INTERIOR:
        S = sparse.eye_array(d, format="csc")[:, columns]
        problem = Presolved(form if is_held.all() else _substituted(form, S))
        found, is_near = interior_point.approach(problem, clock)
        if not (is_near or clock.expired):
            break
        point = problem.restored(found)
        point.w = S @ point.w
        wanting = _wanting(form.combine(point.alpha), is_held, form.penalty.l1)
        held = _parts(point) | wanting
        if clock.expired or not wanting.any():
            return point, held, True
        is_held |= wanting.any(axis=0)
    return point, held, False


def _by_newton(
    form: Form, point: Iterate, is_warm: bool, held: Mask, units: Floats, clock: Clock
) -> Iterate:
    """Minimise over the parts that are held, measured in `units` that make the norm ``|u|²``."""
    assert point.w is not None
    m = len(form)
    sides, columns = np.nonzero(held if held.any() else [[True], [False]])  # a form needs a column
    k, scales = len(columns), np.where(sides, -1, 1) * units[columns]
    S = sparse.csr_array((scales, (columns, np.arange(k))), shape=(len(units), k))
    u = np.maximum(point.w[columns] / scales, 0)

    bounds = Constraints(sparse.eye_array(k, format="csr"), np.zeros((k, len(form.q))), np.zeros(k))
    parts = replace(_substituted(form, S), penalty=SquaredNorm()).constrained(bounds)
    tilt = form.penalty.l1 * abs(scales)
    if not form.penalty.l2:
        # A v that rounds to just over l1 costs that share of the whole dual, so it is aimed low.
        rounding = SUM_ERROR * point.alpha.sum() * _column_sizes(parts)
        tilt = np.maximum(tilt - rounding, 0) - u
    problem, start = Presolved(parts, tilt), None
    if is_warm:
        alpha = np.r_[point.alpha, np.maximum(tilt - form.combine(point.alpha) @ S, 0) * (u == 0)]
        start = problem.reduced(Iterate(alpha, point.b, u))
    try:
        found = next(linear.proposals(problem, start, ROUNDING, clock))
    except NotSeparableError as error:
        refute_by_hulls(form, clock, error.witness[:m])
        raise FloatingPointError("the native solver's multipliers diverged") from None
    u = found.w
    is_zero = (found.alpha[m:] > 0) | (u < ROUNDING * u.max())
    return Iterate(found.alpha[:m], found.b, S @ np.where(is_zero, 0, u))


def _parts(point: Iterate) -> Mask:
    """Return the parts of w that are not 0, shape (2, d)."""
    assert point.w is not None
    return np.array([point.w > 0, point.w < 0])


def _wanting(v: Floats, held: Mask, l1: float) -> Mask:
    """Return the parts to add: the worst of those whose pull exceeds l1."""
    pull = np.where(held, -np.inf, [v, -v])
    worst = np.argsort(-pull, axis=None, kind="stable")[: max(_FEWEST_NEW, held.sum())]
    wanting = np.zeros_like(held)
    wanting.flat[worst] = pull.flat[worst] > l1 * (1 + _WANTING)
    return wanting


def _proximal_units(form: Form) -> Floats:
    """Return the unit of each part in the proximal term, which also evens out the columns."""
    loss, margin, sizes = form.loss, form.scale or 1.0, _column_sizes(form)
    prices = [form.penalty.l1 / np.median(sizes)]
    if loss.finite_costs.any():
        prices.append(loss.finite_costs[loss.finite_costs > 0].mean() * margin ** (loss.p - 1))
    return power_of_two(np.sqrt(margin / (_FIRST_PROXIMITY * min(prices)))) / sizes


def _column_sizes(form: Form) -> Floats:
    X = form.samples.X
    return power_of_two(np.sqrt(np.ravel((X * X).mean(axis=0))))


def _substituted(form: Form, S: sparse.sparray) -> Form:
    """Return the form in the variables u of ``w = S @ u``, about the same centre."""
    samples = LinearSamples(inputs.as_matrix(form.samples.X @ S, copy=False))
    added = form.added and form.added._replace(G=form.added.G @ S)
    return replace(form, samples=samples, added=added)
