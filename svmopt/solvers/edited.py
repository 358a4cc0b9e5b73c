"""An interior-point method for a linear SVM with any convex edit of w and the intercepts.

    minimise  f(x) + sum loss(h - Z w - e b)   over the x that the edits allow

x holds w, b and the edits' own variables. f is the penalty and the added terms, and comes with the
added constraints as a small conic program that has no margin rows. A general solver spends its time
on those rows. Here their `Barrier` reduces them to one quadratic in (w, b), by a matrix product.
A `StepSolver` then takes the step for f plus that quadratic. It is one Newton step of the same
method if the edits need only linear and second-order cones, and else a whole solve of the small
program.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse.linalg import lsqr

from svmopt._core.threads import with_serial_blas
from svmopt.data.arrays import EPSILON, Floats, Indices
from svmopt.kkt.conic import ConicForm
from svmopt.problems.form import Form
from svmopt.solvers import cone_barrier
from svmopt.solvers.barrier import MOST_STEPS, STALLED, Barrier
from svmopt.solvers.clock import Clock
from svmopt.solvers.edit_scaling import EditedForm, PrimalDual, Standardised

_MOST_COLUMNS = 2000  # each step factorises a dense matrix of this order
# Estimates of the work in one iteration of a general conic solver, in multiplications.
_WORK_PER_CUBE = 0.1  # to factorise a dense block, whose multiplications are the quickest
_WORK_PER_ENTRY = 60  # in the solves and residuals
_WORK_PER_ROW = 2000  # for a margin and its slack, whatever their entries
_WORK_PER_POWER = 4000  # for the cones of one power of a slack
_WORK_PER_STEP = 1_000_000  # this method's fixed cost in Python
_LAPACK_SHARE = 0.2  # of the general solver's work on a dense block
_SMALL_ITERATIONS = 12  # the general solver's, in the two small problems of a step
# The first answer has a gap of this share of the tolerance, and each later one of the last gap.
_SHARE_OF_TOL = 1e-2
# The error allowed in a small problem, as a share of the present gap. The predictor only sets the
# corrector's target, and needs less.
_PREDICTOR_ERROR = 1e-2
_CORRECTOR_ERROR = 1e-4
# The start moves towards the constraints if they are further away than this, in scaled variables.
_FAR = 100
_START_ROUNDS = 3  # least-squares solves for that move
_LSQR_STEPS = 10  # iterations in each


class StepSolver(Protocol):
    """The steps for one conic program, to whose objective a changing quadratic is added.

    z is its dual point.
    """

    z: Floats

    @property
    def gap(self) -> float:
        """The part of the duality gap that is due to the program's cones."""

    def prepare(self, H: Floats, x: Floats, size: float) -> None:
        """Take the upper triangle H of the quadratic, the point x, and the objective's size."""

    def step(self, slope: Floats, tol: float, gap_fraction: float) -> Floats | None:
        """Return the step from x with this added slope, to the relative error `tol`, or None.

        It aims at `gap_fraction` times the first gap. A predictor aims at 0, and the next call
        is its corrector.
        """

    def longest_step(self) -> float:
        """Return the largest fraction of the last step, up to 1, that stays within the cones."""

    def advance(self, length: float) -> None:
        """Take this fraction of the last step."""


#: Makes a `StepSolver` from a conic program, the variables on which the quadratic acts, the first
#: x, and the margins' first gap.
StepSolverMaker = Callable[[ConicForm, Indices, Floats, float], StepSolver]


def proposals(
    problem: Standardised, step_solver: StepSolverMaker, tol: float, clock: Clock
) -> Iterator[PrimalDual]:
    """Yield ever more accurate answers, the first of which should be within `tol`.

    The last is the iterate at which the method stalled or `clock` ran out. Nothing is yielded if
    not even one step can be taken, as when the edits cannot be met.
    """
    with np.errstate(all="ignore"):
        state = _State(problem, step_solver)
    target = _SHARE_OF_TOL * tol
    is_new = False
    for _ in range(MOST_STEPS):
        with np.errstate(all="ignore"):
            step_length = with_serial_blas(state.advance)
        if not step_length > STALLED:
            break
        is_new = True
        clock.steps += 1
        clock.report(state.error)
        if state.error <= target:
            yield state.answer()
            is_new = False
            target = _SHARE_OF_TOL * state.error
        if clock.expired or state.error < EPSILON:
            break
    if is_new:
        yield state.answer()


def obstacle(form: Form) -> str | None:
    """Return why the method cannot take the linear problem `form`, as a sentence, or else None."""
    if not form.loss.costs.any():
        return "With an edit, the native solver needs a positive C."
    columns = np.count_nonzero(form.samples.column_sizes)
    if columns > _MOST_COLUMNS:
        return (
            f"With an edit, the native solver takes {_MOST_COLUMNS:,} columns, and here are "
            f"{columns:,}."
        )
    return None


def pays(problem: EditedForm) -> bool:
    """Return whether the method should be less work than a general solver on the whole problem.

    Both take about as many steps. In each, the general solver eliminates every margin row and
    factorises what is left. This method factorises the small problem, or else solves it twice.
    """
    form = problem.form
    X = form.samples.X
    length = X.size / X.shape[0]
    per_row = length**2 + _WORK_PER_ENTRY * length + _WORK_PER_ROW
    if form.loss.p not in (1, 2):
        per_row += _WORK_PER_POWER
    d = float(np.count_nonzero(form.samples.column_sizes))
    general = len(form) * per_row + _WORK_PER_CUBE * min(d, len(form)) ** 3
    conic = problem.conic
    if cone_barrier.is_supported(conic):
        n = float(cone_barrier.unknowns(conic))
        own = _LAPACK_SHARE * (_WORK_PER_CUBE * n**3 + _WORK_PER_ENTRY * n * n)
        return bool(general > own + _WORK_PER_STEP)
    lengths = np.diff(conic.A.indptr).astype(float)
    small = _WORK_PER_CUBE * max(d, conic.P.nnz**0.5) ** 3 + lengths @ lengths
    small += _WORK_PER_ENTRY * (d * d / 2 + conic.A.nnz) + _WORK_PER_ROW * len(lengths) / 2
    for block in conic.blocks:
        if block.kind == "semidefinite":  # each such cone is a dense block
            small += _WORK_PER_CUBE * len(block.rows) * block.rows.shape[1] ** 3
    return bool(general > _SMALL_ITERATIONS * small + _WORK_PER_STEP)


class _State:
    """The iterate: x and the `StepSolver` of the conic program, and the `Barrier` of the margins.

    `error` is the larger of the relative gap and the share of the first infeasibility that is left.
    """

    def __init__(self, problem: Standardised, step_solver: StepSolverMaker) -> None:
        self.problem = problem
        self.rows = np.arange(len(problem.h))
        self.x = np.zeros(len(problem.conic.q))
        # The intercepts start at their least-squares values, which suits targets far from 0.
        e = problem.y[:, None] * problem.A.border
        self.x[problem.b] = np.linalg.lstsq(e.T @ e, problem.h @ e)[0] / problem.unit
        self.x += _step_to_constraints(problem.conic, self.x)
        self.u = problem.h - self._margins(self.x)
        self.barrier = Barrier(problem.loss, self.u, problem.typical, problem.unit)
        self.first_gap = self.barrier.gap
        self.solver = step_solver(problem.conic, problem.scored, self.x, self.first_gap)
        self.infeasibility = 1.0
        self._measure()

    def answer(self) -> PrimalDual:
        """Return the iterate in the terms of the original problem."""
        return self.problem.restored(self.x, self.solver.z, self.barrier.alpha)

    def advance(self) -> float:
        """Take a predictor-corrector step, and return its length, which is 0 if there is none."""
        barrier = self.barrier
        sizes = self.problem.sizes
        barrier.linearise()
        gram = np.zeros((len(sizes), len(sizes)))
        self.problem.A.loops.add_gram(self.rows, barrier.weights, gram)
        self.solver.prepare(sizes[:, None] * gram * sizes, self.x, self.size)

        predictor = self._direction(0.0, 0.0, _PREDICTOR_ERROR)
        if predictor is None:
            return 0.0
        gap, products = barrier.corrected_products(*predictor.barrier, self.solver.longest_step())
        step = self._direction(products, gap / self.first_gap, _CORRECTOR_ERROR)
        if step is None:
            return 0.0
        length, _ = barrier.advance(*step.barrier, self.solver.longest_step(), together=True)
        self.solver.advance(length)
        self.x += length * step.x
        self.u -= length * step.margins
        self.infeasibility *= 1 - length
        self._measure()
        return length

    def _direction(
        self, products: Floats | float, gap_fraction: float, share: float
    ) -> _Direction | None:
        """Return the step towards these complementarity `products`, or None if there is none.

        They sum to `gap_fraction` times the first gap. The step of the conic program may have an
        error of this `share` of the present gap.
        """
        problem = self.problem
        barrier = self.barrier
        aims = barrier.aims(products)
        wanted = barrier.wanted(self.u, aims)
        pull = problem.y * (barrier.alpha + barrier.weights * wanted)
        slope = -problem.sizes * problem.A.combine(self.rows, pull)
        dx = self.solver.step(slope, share * self.error, gap_fraction)
        if dx is None:
            return None
        dt = self._margins(dx)
        return _Direction(dx, dt, barrier.direction(aims, barrier.weights * (wanted - dt)))

    def _margins(self, x: Floats) -> Floats:
        """Return the margins ``y f(x)`` that the variables x give."""
        problem = self.problem
        return problem.y * problem.A.times(problem.sizes * x[problem.scored])

    def _measure(self) -> None:
        """Set the objective's `size` and the iterate's `error`."""
        loss = self.problem.loss.value(np.maximum(self.u, 0)).sum()
        gap = self.barrier.gap + self.solver.gap
        self.size = max(abs(self.problem.conic.objective(self.x) + loss), gap)
        self.error = max(gap / self.size, self.infeasibility)


def _step_to_constraints(conic: ConicForm, x: Floats) -> Floats:
    """Return a short step from x towards the constraints if they are far away, and otherwise 0.

    Each round removes the violations by least squares, on the rows that have had any so far.
    Without this step, the first multipliers would be sized for an objective far below the optimum.
    """
    step = np.zeros_like(x)
    rows = np.zeros(0, np.intp)
    for _ in range(_START_ROUNDS):
        # By Moreau's decomposition, this is the slack less its projection onto the cones.
        violations = -conic.into_dual(conic.A @ (x + step) - conic.b)
        if not violations.any():
            break
        rows = np.union1d(rows, np.flatnonzero(violations))
        step += lsqr(conic.A[rows], violations[rows], atol=0, btol=0, iter_lim=_LSQR_STEPS)[0]
    return step if abs(step).max() > _FAR else np.zeros_like(x)


class _Direction(NamedTuple):
    """The steps in the conic program's x, in the margins, and in the barrier's x and z."""

    x: Floats
    margins: Floats
    barrier: tuple[Floats, Floats]
