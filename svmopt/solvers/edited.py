"""An interior-point method for a linear SVM with any convex edit of w and the intercepts.

    minimise  f(x) + sum loss(h - Z w - e b)   over the x that the edits allow

x holds w, b and the edits' own variables. f is the penalty and the added terms, and comes with the
added constraints as a small conic program that has no margin rows. A general solver spends its time
on those rows. Here their `Barrier` reduces them to one quadratic in (w, b), by a matrix product.
Each step minimises f plus that quadratic, and so holds the edits exactly.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from svmopt.data.arrays import EPSILON, Floats, Indices
from svmopt.kkt.conic import ConicForm
from svmopt.problems.form import Form
from svmopt.solvers.barrier import MOST_STEPS, STALLED, Barrier
from svmopt.solvers.clock import Clock
from svmopt.solvers.edit_scaling import EditedForm, PrimalDual, Standardised

_MOST_COLUMNS = 2000  # each step factorises a dense matrix of this order a dozen times
# Estimates of the work in one iteration of a general conic solver, in multiplications.
_WORK_PER_CUBE = 0.1  # to factorise a dense block, whose multiplications are the quickest
_WORK_PER_ENTRY = 60  # in the solves and residuals
_WORK_PER_ROW = 2000  # for a margin and its slack, whatever their entries
_WORK_PER_POWER = 4000  # for the cones of one power of a slack
_WORK_PER_STEP = 1_000_000  # this method's fixed cost in Python
_SMALL_ITERATIONS = 12  # the general solver's, in the two small problems of a step
# The first answer has a gap of this share of the tolerance, and each later one of the last gap.
_SHARE_OF_TOL = 1e-2
# The error allowed in a small problem, as a share of the present gap. The predictor only sets the
# corrector's target, and needs less.
_PREDICTOR_ERROR = 1e-2
_CORRECTOR_ERROR = 1e-4


class StepSolver(Protocol):
    """A solver of one conic program, to whose objective a changing quadratic is added."""

    def prepare(self, H: Floats, x: Floats, size: float) -> None:
        """Take the upper triangle H of the quadratic, the point x, and the objective's size."""

    def step(self, slope: Floats, tol: float) -> tuple[Floats, Floats] | None:
        """Return the best step from x with this added slope, and its dual point, or None."""


#: Makes a `StepSolver` from a conic program and the variables on which the quadratic acts.
StepSolverMaker = Callable[[ConicForm, Indices], StepSolver]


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
            step_length = state.advance()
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
    factorises what is left once, where this method solves the small problem twice.
    """
    form = problem.form
    X = form.samples.X
    length = X.size / X.shape[0]
    per_row = length**2 + _WORK_PER_ENTRY * length + _WORK_PER_ROW
    if form.loss.p not in (1, 2):
        per_row += _WORK_PER_POWER
    d = float(np.count_nonzero(form.samples.column_sizes))
    conic = problem.conic
    lengths = np.diff(conic.A.indptr).astype(float)
    small = _WORK_PER_CUBE * max(d, conic.P.nnz**0.5) ** 3 + lengths @ lengths
    small += _WORK_PER_ENTRY * (d * d / 2 + conic.A.nnz) + _WORK_PER_ROW * len(lengths) / 2
    for block in conic.blocks:
        if block.kind == "semidefinite":  # each such cone is a dense block
            small += _WORK_PER_CUBE * len(block.rows) * block.rows.shape[1] ** 3
    return bool(len(form) * per_row > _SMALL_ITERATIONS * small + _WORK_PER_STEP)


class _State:
    """The iterate: x and z of the conic program, and the `Barrier` of the margins.

    `error` is the larger of the relative gap and the share of the first infeasibility that is left.
    """

    def __init__(self, problem: Standardised, step_solver: StepSolverMaker) -> None:
        self.problem = problem
        self.solver = step_solver(problem.conic, problem.scored)
        self.rows = np.arange(len(problem.h))
        self.x = np.zeros(len(problem.conic.q))
        self.z = np.zeros(len(problem.conic.b))
        # The intercepts start at their least-squares values, which suits targets far from 0.
        e = problem.y[:, None] * problem.A.border
        self.x[problem.b] = np.linalg.lstsq(e.T @ e, problem.h @ e)[0] / problem.unit
        self.u = problem.h - self._margins(self.x)
        self.barrier = Barrier(problem.loss, self.u, problem.typical, problem.unit)
        self.infeasibility = 1.0
        self._measure()

    def answer(self) -> PrimalDual:
        """Return the iterate in the terms of the original problem."""
        return self.problem.restored(self.x, self.z, self.barrier.alpha)

    def advance(self) -> float:
        """Take a predictor-corrector step, and return its length, which is 0 if there is none."""
        barrier = self.barrier
        sizes = self.problem.sizes
        barrier.linearise()
        gram = np.zeros((len(sizes), len(sizes)))
        self.problem.A.loops.add_gram(self.rows, barrier.weights, gram)
        self.solver.prepare(sizes[:, None] * gram * sizes, self.x, self.size)

        predictor = self._direction(0.0, _PREDICTOR_ERROR)
        if predictor is None:
            return 0.0
        products = barrier.corrected_products(*predictor.barrier)
        step = self._direction(products, _CORRECTOR_ERROR)
        if step is None:
            return 0.0
        length, _ = barrier.advance(*step.barrier, together=True)
        self.x += length * step.x
        self.z += length * step.z
        self.u -= length * step.margins
        self.infeasibility *= 1 - length
        self._measure()
        return length

    def _direction(self, products: Floats | float, share: float) -> _Direction | None:
        """Return the step towards these complementarity `products`, or None if there is none.

        The small problem is solved to this `share` of the present gap.
        """
        problem = self.problem
        barrier = self.barrier
        aims = barrier.aims(products)
        wanted = barrier.wanted(self.u, aims)
        pull = problem.y * (barrier.alpha + barrier.weights * wanted)
        slope = -problem.sizes * problem.A.combine(self.rows, pull)
        found = self.solver.step(slope, share * self.error)
        if found is None:
            return None
        dx, z = found
        dt = self._margins(dx)
        return _Direction(
            dx, z - self.z, dt, barrier.direction(aims, barrier.weights * (wanted - dt))
        )

    def _margins(self, x: Floats) -> Floats:
        """Return the margins ``y f(x)`` that the variables x give."""
        problem = self.problem
        return problem.y * problem.A.times(problem.sizes * x[problem.scored])

    def _measure(self) -> None:
        """Set the objective's `size` and the iterate's `error`."""
        loss = self.problem.loss.value(np.maximum(self.u, 0)).sum()
        gap = self.barrier.gap
        self.size = max(abs(self.problem.conic.objective(self.x) + loss), gap)
        self.error = max(gap / self.size, self.infeasibility)


class _Direction(NamedTuple):
    """The steps in the conic program's x and z, in the margins, and in the barrier's x and z."""

    x: Floats
    z: Floats
    margins: Floats
    barrier: tuple[Floats, Floats]
