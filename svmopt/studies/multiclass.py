"""Training a classifier of any number of classes: every binary problem is solved and checked.

The estimators and ``svmopt fit`` both call `fit_multiclass`. Small binary problems are solved by
SMO and checked in batches, which spares each the setup of `solve`. Any that is large, or that fails
that check, goes to `solve`, as does every edited one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from svmopt.answers.checks import full_report
from svmopt.answers.expansion import Expansion, joined
from svmopt.answers.solution import Solution
from svmopt.data.arrays import Floats, Indices, Matrix, frozen
from svmopt.data.gram import MAX_GRAM_ROWS
from svmopt.data.kernels import RBF, Polynomial, Precomputed
from svmopt.display.progress import progress
from svmopt.display.words import counted
from svmopt.errors import NotSeparableError, located, message_of
from svmopt.kkt.batch import BatchCheck
from svmopt.kkt.report import Report
from svmopt.models.machines import Machine, Machines
from svmopt.models.model import Model
from svmopt.models.parameters import Parameters
from svmopt.models.training import Training
from svmopt.problems.loss import loss_of
from svmopt.problems.multiclass import REST, MulticlassProblem
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import NATIVE, is_native
from svmopt.solvers.smo import tabulated
from svmopt.solvers.smo.batch import Batch, BatchSMO
from svmopt.solving import best_answer
from svmopt.studies.editing import EditFunction, with_report
from svmopt.studies.path import located_answer
from svmopt.studies.workers import Workers

# A binary problem of up to this many rows is solved in a batch. With a kernel, so is a larger one
# that shares a full Gram matrix. That matrix is worth computing for up to this many samples, times
# the number of binary problems in which each sample takes part.
_MOST_ROWS = 2000
# A linear problem with fewer entries spends its time in Python, so threads would slow it down.
_LEAST_THREADED = 100_000
# The rows of binary problems that are worth another thread, and those that are worth another batch
# on the same thread. Each batch has a fixed cost, but small ones balance the load.
_ROWS_PER_THREAD = 1500
_ROWS_PER_BATCH = 10_000


class BinaryFit(NamedTuple):
    """One trained binary SVM of a multiclass problem, with its KKT report and any warning.

    Its row numbers are those of the whole training set.
    """

    machine: Machine
    report: Callable[[], Report]  # called on demand, since listing a report's rows takes time
    warning: str = ""  # what to tell the user if the answer misses the tolerance
    rho: float | None = None  # the margin that a ν-SVM chose
    edited_norm: float | None = None  # |w|², if an edit added anything to the problem
    others: Expansion | None = None  # the terms of a kernel's f(x) on rows that an edit brought in


class MulticlassFit(NamedTuple):
    """The trained binary SVMs of a multiclass problem, with the KKT report of each."""

    problem: MulticlassProblem
    machines: Machines
    reports: list[Callable[[], Report]]
    warnings: list[str]  # one for each binary problem that missed the tolerance
    variables: dict[str, Floats]  # the rho of each machine, for a ν-SVM
    edited_norms: list[float]  # |w|² of each binary problem to which an edit added anything

    def to_model(self, feature_names: tuple[str, ...] | None, unscaled: Matrix | None) -> Model:
        """Return this fit of more than two classes as a `Model`, which can predict and be saved.

        `unscaled` is the training X before any feature scaling.
        """
        problem = self.problem
        return Model(
            Parameters(problem.kind, problem.kernel, problem.parameters),
            replace(self.machines, feature_names=feature_names),
            Training.of_multiclass(problem, unscaled),
            self.variables,
        )


def fit_multiclass(
    problem: MulticlassProblem,
    solver: str | None,
    tol: float,
    workers: Workers,
    edit: EditFunction | None = None,
) -> MulticlassFit:
    """Train and verify each binary SVM of a multiclass problem. Return them with their reports.

    `edit` is applied to the primal of each binary C-SVM.
    """
    variables = {}
    if problem.nu is None:
        fits = fit_binary_problems(problem, solver, tol, workers, edit)
    else:
        assert edit is None
        fits = _fit_nu_problems(problem, solver, tol, workers.clock)
        variables["rho"] = np.array([fit.rho for fit in fits])
    machines = _combined(problem, fits)
    reports = [fit.report for fit in fits]
    warnings = [fit.warning for fit in fits if fit.warning]
    edited_norms = [fit.edited_norm for fit in fits if fit.edited_norm is not None]
    return MulticlassFit(problem, machines, reports, warnings, variables, edited_norms)


def _combined(problem: MulticlassProblem, fits: Sequence[BinaryFit]) -> Machines:
    """Return the decision functions of the binary problems, over one table of support vectors.

    With a kernel, an edit may score other rows, over which f(x) then expands. They are numbered
    after the training rows, and listed under the positive class of their binary problem.
    """
    is_precomputed = isinstance(problem.kernel, Precomputed)
    points = np.arange(len(problem.codes)) if is_precomputed else problem.X
    codes = np.maximum(problem.codes, 0)  # an edit may also score a training row of no class
    machines = []
    for fit, (positive, _) in zip(fits, problem.scheme.class_pairs, strict=True):
        machine = fit.machine
        if fit.others is not None:
            other_rows, coefficients = fit.others
            numbers = len(codes) + np.arange(len(coefficients))
            machine = machine._replace(
                rows=np.r_[machine.rows, numbers], beta=np.r_[machine.beta, coefficients]
            )
            points = joined(points, other_rows)
            codes = np.r_[codes, np.full(len(numbers), positive)]
        machines.append(machine)
    return Machines.combine(
        machines,
        problem.scheme,
        kernel=problem.kernel,
        points=points,
        codes=codes,
        classes=problem.labels,
        n_features=problem.X.shape[-1],
    )


def fit_binary_problems(
    problem: MulticlassProblem,
    solver: str | None,
    tol: float,
    workers: Workers,
    edit: EditFunction | None = None,
) -> list[BinaryFit]:
    """Train and verify each binary C-SVM of a multiclass problem, and return the fits.

    They are in the order of ``problem.scheme``, which lists the classes that each one separates.
    `edit` is applied to the primal of each.
    """
    count = len(problem.scheme)
    fits: dict[int, BinaryFit] = {}
    with progress("fit") as advance:
        finished: list[int] = []  # a list, because appending to it is safe in threads

        def count_finished(more: int = 1) -> None:
            """Move the progress bar on by so many binary problems."""
            finished.append(more)
            done = sum(finished)
            advance(done / count, f"{done:,} of {counted(count, 'contest')}")

        is_plain_native = edit is None and is_native(solver)
        if is_plain_native and tabulated.suits(problem.C, problem.p, problem.penalty):
            fits = _fit_in_batches(problem, tol, workers, count_finished)
        tasks = [_BinaryTask(problem, k, solver, tol, edit) for k in range(count) if k not in fits]
        if tasks:
            share_of_rows = 1 if problem.scheme.against_rest else 2 / problem.scheme.size
            entries = share_of_rows * problem.X.size  # of one binary problem, on average
            are_light = problem.kernel is None and is_plain_native and entries > _LEAST_THREADED
            for task in workers.finish(tasks, are_light, count_finished):
                if task.fit is not None:
                    fits[task.number] = task.fit
    return [fits[k] for k in range(count)]


def _checked_fit(
    problem: MulticlassProblem,
    solution: Solution,
    tol: float,
    rows: Indices,
    warning: str,
    clock: Clock,
) -> BinaryFit:
    """Check a binary SVM's KKT conditions at `tol`, and return its coefficients and the report.

    `rows` are its rows' numbers in the multiclass `problem`. `warning` is stored with the result.
    `clock` limits the check of an edit.
    """
    rho = getattr(solution, "rho", None)
    if len(problem.scheme) > 1 and solution.solver == NATIVE and not solution.is_edited:
        # Its alpha has exact zeros, and a solve for the exact support would cost more than the fit.
        report = full_report(solution, tol, refine=False)
    else:
        solution, report = with_report(solution, tol, clock.remaining)
    beta = solution.svm.y * solution.alpha
    others = None
    if solution.edit.expansion is not None:  # after an edit with a kernel, alpha does not give w
        other_rows, coefficients = solution.edit.expansion
        beta = coefficients[: len(rows)]
        if other_rows is not None:
            others = Expansion(other_rows, coefficients[len(rows) :])
    machine = Machine(rows, beta, solution.b, solution.w, solution.is_constant)
    edited_norm = solution.point.squared_norm if solution.is_edited else None
    return BinaryFit(
        machine.packed(), partial(report.renumbered, rows), warning, rho, edited_norm, others
    )


def _fit_in_batches(
    problem: MulticlassProblem, tol: float, workers: Workers, on_finished: Callable[[int], None]
) -> dict[int, BinaryFit]:
    """Train the small binary SVMs of a multiclass problem by SMO, and return the fits by index.

    A fit that fails the KKT check at `tol` is left out. The SVMs share one Gram matrix if that is
    faster. `on_finished` is told how many each task has solved.
    """
    if not isinstance(problem.kernel, RBF | Polynomial | None):
        return {}  # `solve` tests a user's kernel for semidefiniteness in each binary problem
    class_sizes = np.bincount(problem.codes + 1)[1:]
    n = int(class_sizes.sum())
    first, second = np.array(problem.scheme.class_pairs).T
    sizes = np.where(second == REST, n, class_sizes[first] + class_sizes[second])
    is_small = sizes <= (MAX_GRAM_ROWS if problem.kernel else _MOST_ROWS)
    uses_per_row = sizes[is_small].sum() / n
    may_share = n <= min(MAX_GRAM_ROWS, _MOST_ROWS * uses_per_row)
    if not may_share:
        is_small &= sizes <= _MOST_ROWS
    if not is_small.any():
        return {}

    fitter = _BatchFitter(problem)
    are_small_pairs = not problem.scheme.against_rest and sizes[is_small].max() <= _MOST_ROWS
    if may_share and not (are_small_pairs and fitter.smo.has_cheap_rows):
        fitter.smo.store_whole()
    small = np.flatnonzero(is_small)
    small = small[np.argsort(-sizes[small], kind="stable")]  # so that the tasks get equal work
    total_rows = int(sizes[small].sum())
    threads = min(workers.count(True), 1 + total_rows // _ROWS_PER_THREAD)
    count = min(threads * (1 + total_rows // (threads * _ROWS_PER_BATCH)), len(small))
    clock = workers.clock.part()
    tasks = [partial(fitter.fit, small[task::count].tolist(), tol, clock) for task in range(count)]
    results = workers.run(tasks, True, lambda fits: on_finished(len(fits)))
    return {k: fit for fits in results for k, fit in fits.items()}


class _BatchFitter:
    """Trains and checks batches of the binary SVMs of a multiclass problem.

    It sorts the samples by class, so that a pair of classes reads two contiguous spans of them.
    """

    def __init__(self, problem: MulticlassProblem) -> None:
        self.problem = problem
        order = np.argsort(problem.codes, kind="stable")
        self.rows = order[problem.codes[order] >= 0]
        self.codes = problem.codes[self.rows]
        self.smo = BatchSMO(problem.kernel, problem.X[self.rows])
        starts = np.searchsorted(self.codes, np.arange(1, problem.scheme.size))
        self._members = np.split(np.arange(len(self.rows)), starts)

    def fit(self, numbers: Sequence[int], tol: float, clock: Clock) -> dict[int, BinaryFit]:
        """Train by SMO the binary SVMs with the indices `numbers`, and return the fits by index.

        A fit that fails the KKT check at `tol` is left out.
        """
        batch = self._batch(numbers)
        beta, products, b = self.smo.solve(batch, tabulated.GOAL * tol, clock)
        intercepts = b if batch.has_intercept else None
        y = batch.y
        check = BatchCheck(y, batch.loss, y * beta, products, intercepts, batch.bounds[:-1])
        passes = check.passes(tol, np.sqrt(self.smo.diagonal[batch.index]))

        rows = self.rows[batch.index]
        fits = {}
        for place, part in enumerate(batch.parts):
            if passes[place]:
                w = self.smo.w(batch.index[part], beta[part])
                machine = Machine(rows[part], beta[part], float(b[place]), w)
                report = partial(_report_of_batch, check, place, tol, rows[part])
                fits[numbers[place]] = BinaryFit(machine.packed(), report)
        return fits

    def _batch(self, numbers: Sequence[int]) -> Batch:
        """Return the binary SVMs with the indices `numbers` as one batch."""
        problem = self.problem
        pairs = [problem.scheme.class_pairs[k] for k in numbers]
        samples = []
        for pair in pairs:
            classes = range(problem.scheme.size) if REST in pair else sorted(pair)
            samples.append(np.concatenate([self._members[i] for i in classes]))
        sizes = [len(part) for part in samples]
        index = np.concatenate(samples)
        positive = np.repeat([pair[0] for pair in pairs], sizes)
        y = np.where(self.codes[index] == positive, 1.0, -1.0)
        loss = loss_of(problem.C, problem.weights[self.rows[index]], problem.p)
        return Batch(index, y, loss, np.cumsum([0, *sizes]), problem.intercept)


def _report_of_batch(check: BatchCheck, place: int, tol: float, rows: Indices) -> Report:
    """Return the KKT report of the solution at index `place` among several checked together.

    In the report, that solution's row i gets the number ``rows[i]``.
    """
    return check.report(place, tol).renumbered(rows)


@dataclass(frozen=True, eq=False)
class _BinaryTask:
    """The resumable training of one binary SVM of a multiclass problem, with its fit so far."""

    problem: MulticlassProblem
    number: int
    solver: str | None
    tol: float
    edit: EditFunction | None
    fit: BinaryFit | None = None
    is_done: bool = False

    def resumed(self, clock: Clock) -> _BinaryTask:
        """Train this binary SVM further, until solved or out of time. Return the updated task."""
        rows, svm = self.problem.binary_problem(self.number)
        start = None
        if self.fit is not None and self.edit is None:
            machine = self.fit.machine
            start = Solution(svm, alpha=abs(machine.beta), b=machine.b, w=machine.w)
        name = self.problem.name(self.number)
        try:
            solution, warning = located_answer(
                svm, self.solver, self.tol, start, name, clock, self.edit, rows
            )
        except NotSeparableError as error:
            witness = np.zeros(len(self.problem.codes))
            witness[rows] = error.witness
            error.witness = frozen(witness)
            error.args = (f"{name}: {error}",)
            raise
        fit = _checked_fit(self.problem, solution, self.tol, rows, warning, clock)
        ran_out_of_time = bool(warning) and clock.expired
        return replace(self, fit=fit, is_done=not ran_out_of_time)


def _fit_nu_problems(
    problem: MulticlassProblem, solver: str | None, tol: float, clock: Clock
) -> list[BinaryFit]:
    """Train each binary ν-SVM of a multiclass problem in turn, and return the fits.

    Each gets an equal part of the time that is left on `clock`.
    """
    _require_feasible_nu(problem)
    count = len(problem.scheme)
    fits = []
    for k in range(count):
        rows, svm = problem.binary_problem(k)
        share = clock.part(clock.remaining / (count - k))
        solution, warning = best_answer(svm, solver, tol=tol, clock=share)
        if warning:
            warning = located(problem.name(k), warning)
        fits.append(_checked_fit(problem, solution, tol, rows, warning, share))
    return fits


def _require_feasible_nu(problem: MulticlassProblem) -> None:
    """Raise ValueError, before anything is solved, if nu is too large for some pair of classes.

    The pair of the lightest and the heaviest class has the tightest limit.
    """
    by_weight = np.argsort(np.bincount(problem.codes + 1, problem.weights)[1:]).tolist()
    first, second = sorted([by_weight[0], by_weight[-1]])
    k = problem.scheme.class_pairs.index((first, second))
    try:
        problem.binary_problem(k)
    except ValueError as error:
        raise ValueError(located(problem.name(k), message_of(error))) from None
