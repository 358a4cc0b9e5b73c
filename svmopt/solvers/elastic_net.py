"""An L1 penalty, by column generation on the positive and negative parts of w.

On ``w = u⁺ - u⁻`` with u >= 0 the L1 norm is linear, so what is left is a problem for Newton's
method: the squared norm, a linear term, and one hard row for each part. Only a working set of
parts is optimised, and the others are 0, so wide data costs little. A part joins the set when it
violates the dual constraint ``|v_j| <= l1``, where ``v = sum alpha y x``. At p = 1 an
interior-point method finds the parts first, and Newton's method only makes its answer exact.

Pure L1 has no squared norm, so the proximal point method adds ``|u - u_last|² / 2``, with ever
less weight. On a linear program, as at p = 1, that ends exactly in finitely many steps.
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

# Up to so many columns, working on all of them costs less than a second round would: in Newton's
# method, which needs both parts of each, and in the interior-point method.
_FEW_COLUMNS = 16
_FEW_FOR_INTERIOR = 320
# The largest order of a matrix that is worth factorising some thirty times.
_LARGEST_INTERIOR = 2000
# A round may add this many parts, or as many as the working set has if that is more.
_FEWEST_NEW = 64
# Under the hinge loss, the last iterate is a good warm start up to this fraction of new parts.
_FEW_NEW = 0.1
# The fraction by which |v_j| must exceed l1 for that to be more than rounding.
_VIOLATION = 1e-10
# Enough rounds to double the working set up to any width, and then to converge.
_MOST_ROUNDS = 40
# Two or three proximal steps are usual. The last few have the weakest proximal term.
_PROXIMAL_ROUNDS = 8
# The first proximal term, relative to the lesser cost of a unit of slack and of a unit of score.
_FIRST_PROXIMITY = 0.01
# The factor by which u may move further in each proximal step, and its limit over all steps.
_RELAXATION = 4
_MOST_RELAXED = 256


def proposals(form: Form, start: Point | None, tol: float, clock: Clock) -> Iterator[Point]:
    """Yield ever better points (w, b, alpha) of a linear SVM with an elastic-net or L1 penalty.

    `start` is an optional warm start. The caller checks each point, and stops when one will do.
    """
    if not form.penalty.l1:
        yield from _ridge(form, tol, clock)
        return
    d = form.samples.X.shape[1]
    # With no start, v is guessed from the rows that w = 0 leaves short, with alpha at their costs.
    guess = form.repaired(form.loss.finite_costs * (form.h > 0))
    iterate = Iterate(guess, np.zeros(len(form.q)), np.zeros(d))
    is_warm = False
    if (
        start is not None
        and start.form.samples.kernel is None
        and start.form.e.shape == form.e.shape
    ):
        iterate = Iterate(form.repaired(start.alpha), start.centred_b, start.w)
        is_warm = form.loss.is_smooth  # at p = 1, only a very near start helps
    # A hard row may need any column before it can hold at all.
    working = _nonzero_parts(iterate) | (d <= _FEW_COLUMNS or form.loss.hard.size > 0)
    # Add the parts with the largest signed v_j, even if they violate no dual constraint.
    working |= _violated_parts(form.combine(iterate.alpha), working, -np.inf)

    # Newton's method is the quicker on few columns. On more it can wander among the kinks for
    # thousands of steps. At p = 1, each method is tried if the other fails.
    is_easy = d <= _FEW_COLUMNS
    uses_interior_point = [False] if form.loss.is_smooth else [not is_easy, is_easy]
    for is_interior in uses_interior_point:
        first = iterate, working, is_warm
        if is_interior:
            first = _by_interior_point(form, iterate, working, clock)
        for found in _rounds(form, *first, clock):
            yield assemble(form, found.alpha, found.b, found.w)
        if clock.expired:
            return


def _ridge(form: Form, tol: float, clock: Clock) -> Iterator[Point]:
    """Yield ever better points (w, b, alpha) of a linear SVM with the penalty ``l2 |w|² / 2``.

    Dividing the objective by l2 gives an ordinary SVM, which Newton's method solves.
    """
    l2 = form.penalty.l2
    loss = form.loss
    loss = loss_of(loss.C / l2, loss.weights, loss.p)
    plain = replace(form, loss=loss, q=form.q / l2, penalty=SquaredNorm())
    for found in linear.proposals(Presolved(plain), None, tol, clock):
        yield assemble(form, l2 * found.alpha, found.centred_b, found.w)


def _rounds(
    form: Form, iterate: Iterate, working: Mask, is_warm: bool, clock: Clock
) -> Iterator[Iterate]:
    """Solve an L1 or elastic-net SVM by column generation and Newton's method, from `iterate`.

    `working`, shape (2, d), marks the entries of w that may be positive, and negative, at first.
    `is_warm` says that `iterate` is near the optimum. Yields the last iterate (alpha, b, w), and
    under pure L1 also that after each proximal step that leaves no dual constraint violated.
    """
    l1 = form.penalty.l1
    l2 = form.penalty.l2
    units = np.full(working.shape[1], l2**-0.5) if l2 else _proximal_units(form)
    relaxed = 1
    steps_left = _PROXIMAL_ROUNDS
    if is_warm and not l2:
        relaxed = _RELAXATION**2  # from near the optimum, a weaker proximal term does no harm
    for _ in range(_MOST_ROUNDS):
        if clock.expired:
            break
        iterate = _by_newton(form, iterate, is_warm, working, relaxed * units, clock)
        violated = _violated_parts(form.combine(iterate.alpha), working, l1)
        working = working | violated
        is_warm = form.loss.is_smooth or violated.sum() <= _FEW_NEW * working.sum()
        if not violated.any():
            steps_left -= 1
            if l2 or not steps_left:
                break
            yield iterate
            relaxed = min(relaxed * _RELAXATION, _MOST_RELAXED)
    yield iterate


def _by_interior_point(
    form: Form, iterate: Iterate, working: Mask, clock: Clock
) -> tuple[Iterate, Mask, bool]:
    """Solve an L1 or elastic-net SVM by column generation and the interior-point method.

    It stops early if its matrices grow too large. `working`, shape (2, d), marks the entries of w
    that may be positive, and negative. Returns the new iterate (alpha, b, w), the new such mask for
    Newton's method to continue with, and whether the iterate is nearly optimal.
    """
    d = working.shape[1]
    # The interior-point method optimises both parts of each column that it uses.
    in_use = working.any(axis=0) | np.full_like(working, d <= _FEW_FOR_INTERIOR)
    while min(len(form), int(in_use[0].sum())) <= _LARGEST_INTERIOR:
        columns = np.flatnonzero(in_use[0])
        S = sparse.eye_array(d, format="csc")[:, columns]
        problem = Presolved(form if in_use.all() else _substituted(form, S))
        found, is_near = interior_point.approach(problem, clock)
        if not (is_near or clock.expired):
            break
        iterate = problem.restored(found)
        iterate.w = S @ iterate.w
        violated = _violated_parts(form.combine(iterate.alpha), in_use, form.penalty.l1)
        working = _nonzero_parts(iterate) | violated
        if clock.expired or not violated.any():
            return iterate, working, True
        in_use |= violated.any(axis=0)
    return iterate, working, False


def _by_newton(
    form: Form, iterate: Iterate, is_warm: bool, working: Mask, units: Floats, clock: Clock
) -> Iterate:
    """Solve an L1 or elastic-net SVM on some columns by Newton's method; return (alpha, b, w).

    `working`, shape (2, d), marks the entries of w that may be positive, and negative. The
    variables are ``u = |w| / units``, in which the quadratic term is ``|u|² / 2``. Under pure L1
    that is a proximal term about `iterate`. If `is_warm`, the method also starts there.
    """
    assert iterate.w is not None
    m = len(form)
    # A form needs a column, so an empty working set is replaced by the positive part of w[0].
    sides, columns = np.nonzero(working if working.any() else [[True], [False]])
    k = len(columns)
    scales = np.where(sides, -1, 1) * units[columns]
    S = sparse.csr_array((scales, (columns, np.arange(k))), shape=(len(units), k))
    u = np.maximum(iterate.w[columns] / scales, 0)

    bounds = Constraints(sparse.eye_array(k, format="csr"), np.zeros((k, len(form.q))), np.zeros(k))
    parts = replace(_substituted(form, S), penalty=SquaredNorm()).constrained(bounds)
    linear_term = form.penalty.l1 * abs(scales)
    if not form.penalty.l2:
        # A v that rounds to just over l1 costs that share of the whole dual, so it is aimed low.
        rounding = SUM_ERROR * iterate.alpha.sum() * _column_sizes(parts)
        linear_term = np.maximum(linear_term - rounding, 0) - u
    problem = Presolved(parts, linear_term)
    start = None
    if is_warm:
        alpha = np.r_[
            iterate.alpha, np.maximum(linear_term - form.combine(iterate.alpha) @ S, 0) * (u == 0)
        ]
        start = problem.reduced(Iterate(alpha, iterate.b, u))
    try:
        found = next(linear.proposals(problem, start, ROUNDING, clock))
    except NotSeparableError as error:
        refute_by_hulls(form, clock, error.witness[:m])
        raise FloatingPointError("the native solver's multipliers diverged") from None
    u = found.w
    is_zero = (found.alpha[m:] > 0) | (u < ROUNDING * u.max())
    return Iterate(found.alpha[:m], found.b, S @ np.where(is_zero, 0, u))


def _nonzero_parts(iterate: Iterate) -> Mask:
    """Return masks of the positive and of the negative entries of w, stacked to shape (2, d)."""
    assert iterate.w is not None
    return np.array([iterate.w > 0, iterate.w < 0])


def _violated_parts(v: Floats, working: Mask, l1: float) -> Mask:
    """Return a mask, shape (2, d), of the entries of w to let become positive, and negative.

    This is the pricing step of column generation for an L1 penalty, with ``v = sum alpha y x``. It
    picks those outside the mask `working` that most violate the dual constraints ``v_j <= l1`` and
    ``-v_j <= l1``.
    """
    signed_v = np.where(working, -np.inf, [v, -v])
    worst = np.argsort(-signed_v, axis=None, kind="stable")[: max(_FEWEST_NEW, working.sum())]
    violated = np.zeros_like(working)
    violated.flat[worst] = signed_v.flat[worst] > l1 * (1 + _VIOLATION)
    return violated


def _proximal_units(form: Form) -> Floats:
    """Return the scales s, shape (d,), of the proximal term ``|(w - w_last) / s|² / 2``.

    The proximal point method adds that term to an SVM with a pure L1 penalty, to make it strongly
    convex in w. These scales are for its first step. They also even out the sizes of the columns.
    """
    loss = form.loss
    margin = form.scale or 1.0
    sizes = _column_sizes(form)
    costs = [form.penalty.l1 / np.median(sizes)]
    if loss.finite_costs.any():
        costs.append(loss.finite_costs[loss.finite_costs > 0].mean() * margin ** (loss.p - 1))
    return power_of_two(np.sqrt(margin / (_FIRST_PROXIMITY * min(costs)))) / sizes


def _column_sizes(form: Form) -> Floats:
    """Return the root mean square of each column of X, rounded to a power of two."""
    X = form.samples.X
    return power_of_two(np.sqrt(np.ravel((X * X).mean(axis=0))))


def _substituted(form: Form, S: sparse.sparray) -> Form:
    """Return the linear SVM problem `form` in new variables u, where ``w = S @ u``."""
    samples = LinearSamples(inputs.as_matrix(form.samples.X @ S, copy=False))
    added = form.added and form.added._replace(G=form.added.G @ S)
    return replace(form, samples=samples, added=added)
