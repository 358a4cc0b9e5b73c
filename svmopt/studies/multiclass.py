"""Every contest among several classes, solved and checked as one study."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from svmopt.answers.checks import trimmed
from svmopt.answers.solution import Solution
from svmopt.data.arrays import Indices, frozen
from svmopt.data.gram import MAX_GRAM_ROWS, GramMatrix
from svmopt.data.kernels import RBF, Polynomial
from svmopt.display.progress import progress
from svmopt.display.words import counted
from svmopt.errors import NotSeparableError
from svmopt.kkt.projections import Projections
from svmopt.kkt.report import Report
from svmopt.models.machines import Member
from svmopt.problems.loss import loss_of
from svmopt.problems.multiclass import REST, MulticlassProblem
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import is_native
from svmopt.solvers.smo import tabulated
from svmopt.studies.path import located_answer
from svmopt.studies.workers import Workers

# A lone problem needs only the kernel values of its support vectors. So a whole table pays up to
# this many rows, times the contests in which each takes part.
_ROWS_PER_USE = 2000
_ROWS_PER_TASK = 1500  # of all its contests: threads lose on less
_MOST_TASKS = 16


class Fit(NamedTuple):
    """A contest's answer, a function that makes its report, and what to say if that fails."""

    member: Member
    report: Callable[[], Report]
    miss: str = ""

    @staticmethod
    def of(solution: Solution, report: Report, rows: Indices, miss: str) -> Fit:
        """Return the fit of a contest that was solved as a problem of its own, on `rows`."""
        beta = solution.svm.y * solution.alpha
        member = Member(rows, beta, solution.b, solution.w, solution.is_constant)
        return Fit(member, partial(report.renumbered, rows), miss)


def fit_binary_problems(
    problem: MulticlassProblem, solver: str | None, tol: float, workers: Workers
) -> list[Fit]:
    """Return the answer to each contest. What a shared table leaves unsolved goes to `solve`."""
    count = len(problem.scheme.class_pairs)
    fits: dict[int, Fit] = {}
    with progress("fit") as advance:
        done: list[int] = []

        def note(more: int = 1) -> None:
            done.append(more)
            advance(sum(done) / count, f"{sum(done):,} of {counted(count, 'contest')}")

        if is_native(solver) and tabulated.suits(problem.C, problem.p, problem.penalty):
            fits = _on_tables(problem, tol, workers, note)
        if left := [_Contest(problem, k, solver, tol) for k in range(count) if k not in fits]:
            are_light = problem.kernel is None and is_native(solver)
            tasks = workers.finish(left, are_light, note)
            fits |= {task.number: task.fit for task in tasks if task.fit}
    return [fits[k] for k in range(count)]


def _on_tables(
    problem: MulticlassProblem, tol: float, workers: Workers, note: Callable[[int], None]
) -> dict[int, Fit]:
    """Return the answers that pass, from one table if it fits, and else from one for each pair."""
    scheme, clock = problem.scheme, workers.clock.part()
    if not isinstance(problem.kernel, RBF | Polynomial | None):
        return {}  # a matrix or a function of the user's is tested for each contest
    sizes = np.bincount(problem.codes + 1)[1:].tolist()
    n, most = sum(sizes), MAX_GRAM_ROWS if problem.kernel else tabulated.MOST_LINEAR_ROWS
    rows = [n if j == REST else sizes[i] + sizes[j] for i, j in scheme.class_pairs]
    chosen = [k for k, m in enumerate(rows) if m <= most]
    work = sum(rows[k] for k in chosen)
    if n <= min(MAX_GRAM_ROWS, _ROWS_PER_USE * work / n):
        shared = _Classes(problem, range(scheme.size))
        count = min(1 + work // _ROWS_PER_TASK, _MOST_TASKS, len(chosen))
        chosen.sort(key=rows.__getitem__, reverse=True)
        tasks = [partial(shared.fits, chosen[k::count], tol, clock) for k in range(count)]
    else:
        chosen = [k for k in chosen if rows[k] <= _ROWS_PER_USE]
        tasks = [partial(_on_own_table, problem, k, tol, clock) for k in chosen]
    results = workers.run(tasks, True, lambda found: note(len(found)))
    return {k: fit for found in results for k, fit in found.items()}


def _on_own_table(
    problem: MulticlassProblem, contest: int, tol: float, clock: Clock
) -> dict[int, Fit]:
    classes = sorted(problem.scheme.class_pairs[contest])
    return {} if clock.expired else _Classes(problem, classes).fits([contest], tol, clock)


class _Classes:
    """The table of some classes' rows, a class at a time, so that a pair reads two spans of it."""

    def __init__(self, problem: MulticlassProblem, classes: Sequence[int]) -> None:
        rows = [np.flatnonzero(problem.codes == i) for i in classes]
        self.problem, self.order = problem, np.concatenate(rows)
        self.table = GramMatrix.of(problem.kernel, problem.X[self.order])
        self.codes, self.weights = problem.codes[self.order], problem.weights[self.order]

    def fits(self, contests: Sequence[int], tol: float, clock: Clock) -> dict[int, Fit]:
        """Solve these contests, check them all at once, and return those that pass."""
        problem, ascents = self.problem, [self._solved(k, tol, clock) for k in contests]
        parts = zip(*((a.index, a.y, a.beta, a.products) for a in ascents), strict=True)
        index, y, beta, products = map(np.concatenate, parts)
        starts = np.cumsum([0, *(len(a.y) for a in ascents[:-1])])
        b = np.array([a.b for a in ascents]) if problem.intercept else None
        loss = loss_of(problem.C, self.weights[index], problem.p)
        check, fits = Projections(y, loss, y * beta, products, b, starts), {}
        for k in np.flatnonzero(check.passes(tol, self.table.lengths[index])).tolist():
            a, rows = ascents[k], self.order[ascents[k].index]
            w = None if problem.kernel else self.table.coef(a.index, a.beta)
            report = partial(_projected_report, check, k, tol, rows)
            fits[contests[k]] = Fit(Member(rows, a.beta, a.b, w), report)
        return fits

    def _solved(self, contest: int, tol: float, clock: Clock) -> tabulated.GramSMO:
        problem, y = self.problem, self.problem.scheme.sides(contest, self.codes)
        index = y.nonzero()[0]
        loss = loss_of(problem.C, self.weights[index], problem.p)
        ascent = tabulated.GramSMO(self.table, index, y[index], loss, problem.intercept)
        ascent.solve(tabulated.GOAL * tol, clock)
        return ascent


def _projected_report(check: Projections, k: int, tol: float, rows: Indices) -> Report:
    return check.report(k, tol).renumbered(rows)


@dataclass(frozen=True, eq=False)
class _Contest:
    """A contest as a problem of its own, and its best answer so far."""

    problem: MulticlassProblem
    number: int
    solver: str | None
    tol: float
    fit: Fit | None = None
    is_done: bool = False

    def resumed(self, clock: Clock) -> _Contest:
        problem, (rows, svm), start = self.problem, self.problem.svm(self.number), None
        if self.fit:
            _, beta, b, w, _ = self.fit.member
            start = Solution(svm, alpha=abs(beta), b=b, w=w)
        place = problem.name(self.number)
        try:
            solution, miss = located_answer(svm, self.solver, self.tol, start, place, clock)
        except NotSeparableError as error:
            witness = np.zeros(len(problem.codes))
            witness[rows] = error.witness
            error.witness = frozen(witness)
            error.args = (f"{place}: {error}",)
            raise
        solution, report = trimmed(solution, self.tol)
        fit = Fit.of(solution, report, rows, miss)
        return replace(self, fit=fit, is_done=not (miss and clock.expired))
