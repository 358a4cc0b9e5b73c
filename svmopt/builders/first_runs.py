"""The first runs on an edited primal, which bring the dual point that checks them.

If no edit reads the slacks, cvxpy compiles only the small problem of a `Split`, and the margins
stay arrays. The native solver takes it from there, or one run of Clarabel where that is less work.
Any other edit is compiled whole, once, for both Clarabel and the check.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np
from scipy import sparse

from svmopt.builders import backends
from svmopt.builders.edits import OWN_EVIDENCE, Edits
from svmopt.builders.retries import run_of
from svmopt.builders.split import Split, natural_sizes
from svmopt.data.arrays import cached_property
from svmopt.duality import direct, reference
from svmopt.duality.check import Candidate
from svmopt.duality.internals import Result
from svmopt.duality.runs import Run
from svmopt.duality.snapshot import Snapshot
from svmopt.problems.statement import Statement
from svmopt.solvers import cone_barrier, edited
from svmopt.solvers.clock import Clock
from svmopt.solvers.edit_scaling import EditedForm, PrimalDual, Standardised
from svmopt.solvers.native import NATIVE


def native_obstacle(svm: Statement, edits: Edits) -> str | None:
    """Return why the native solver cannot take an edited SVM, as a sentence, or None if it can."""
    if edits.reads_slacks:
        return "The native solver takes edits of w and the intercepts, and not of xi."
    return edited.obstacle(edits.linear_form(svm))


class FirstRuns:
    """The ways to solve an edited primal whose results need no second solve to be checked.

    `snapshot` is the primal of `svm` with its `edits`. The runs aim within `tol`, and stop when
    `clock` runs out.
    """

    def __init__(
        self, svm: Statement, edits: Edits, snapshot: Snapshot, tol: float, clock: Clock
    ) -> None:
        self._obstacle = native_obstacle(svm, edits)
        self._edits = edits
        self._basis = svm.basis
        self._form = edits.linear_form(svm)
        self._snapshot = snapshot
        self._tol = tol
        self._clock = clock

    def by(self, solver: str | None) -> Iterator[Run]:
        """Yield the runs of the native solver or of Clarabel, or with None those of both.

        The one that should be less work then goes first, and the other follows if there is time.
        """
        if solver == NATIVE:
            methods = [self._by_native]
        elif solver is not None or self._obstacle:
            methods = [self._by_clarabel]
        elif edited.pays(self._edited_form):
            methods = [self._by_native, self._by_clarabel]
        else:
            methods = [self._by_clarabel, self._by_native]
        for method in methods:
            yield from method()
            if self._clock.expired:
                return

    def _by_native(self) -> Iterator[Run]:
        """Yield the native solver's ever better results.

        Whole solves of the small problem follow Newton's steps, since they need no room inside the
        added constraints.
        """
        start = time.monotonic()
        steps = self._clock.steps
        problem = self._standardised
        step_solvers: list[edited.StepSolverMaker] = [direct.Steps]
        if cone_barrier.is_supported(problem.conic):
            step_solvers.insert(0, cone_barrier.ConeBarrier)
        for step_solver in step_solvers:
            for found in edited.proposals(problem, step_solver, self._tol, self._clock):
                for result in self._results_of(found):
                    yield _run(result, NATIVE.upper(), start, self._clock.steps - steps)
            if self._clock.expired:
                return

    def _by_clarabel(self) -> Iterator[Run]:
        """Yield the result of one run of Clarabel, unless it ends with no point."""
        start = time.monotonic()
        clarabel = backends.find("clarabel")
        options = clarabel.rounds(self._tol)[0]
        settings = {name: options[name] for name in clarabel.tolerances}
        loss = self._form.loss
        if self._edits.reads_slacks or loss.p not in (1, 2) or not loss.costs.any():
            compiled = self._snapshot.compiled
            found = direct.solve(compiled.form, settings, self._clock.remaining)
            if found:
                result = compiled.result(found.x, found.z)
                sizes = natural_sizes(self._form, self._edits.parts)
                evidence = partial(Candidate.evidence_by, x=found.x, z=found.z, sizes=sizes)
                result.attr[OWN_EVIDENCE] = evidence
                yield _run(result, cp.CLARABEL, start, found.iterations)
            return
        problem = self._standardised
        found = direct.solve(problem.whole(), settings, self._clock.remaining)
        if found:
            for result in self._results_of(problem.restored_whole(found.x, found.z)):
                yield _run(result, cp.CLARABEL, start, found.iterations)

    @cached_property
    def _split(self) -> Split:
        """The primal with its margins set apart."""
        return Split.of(self._snapshot, self._edits.parts, self._form, self._basis)

    @cached_property
    def _edited_form(self) -> EditedForm:
        """The split primal as plain arrays."""
        split = self._split
        return EditedForm(self._form, split.small.compiled.form, split.w, split.b, self._basis)

    @cached_property
    def _standardised(self) -> Standardised:
        """The split primal, centred and scaled for a solver."""
        return Standardised(self._edited_form)

    def _results_of(self, found: PrimalDual) -> Iterator[Result]:
        """Yield a point of the split primal as a result, and then again with a better dual point z.

        A solver resolves z only beside the whole objective, of which the edits may be a tiny part.
        The best z for the same alpha takes one solve of the small problem.
        """
        result = self._result_of(found)
        yield result
        split = self._split
        point = split.point_at(result.primal_vars)
        about = split.small.compiled.form.about(found.x)
        relaxed, _ = split.relaxed(about, point, found.z, found.alpha)
        size = self._tol * abs(result.opt_val) or 1.0  # the gap that is to be resolved
        # The relaxed problem is level in the intercepts, so a square holds them in place.
        sizes = split.intercept_sizes(point)
        curvature = size / np.where(sizes > 0, sizes, math.inf) ** 2
        held = replace(relaxed, P=relaxed.P + sparse.diags_array(curvature))
        deadline = time.monotonic() + self._clock.remaining
        with np.errstate(all="ignore"):
            better = next(reference.proposals(held, np.zeros(len(sizes)), size, deadline), None)
        if better:
            yield self._result_of(found._replace(z=better.bound.z))

    def _result_of(self, found: PrimalDual) -> Result:
        """Return a primal-dual point of the split primal as cvxpy's result for the whole."""
        split = self._split
        parts = split.parts
        result = split.small.compiled.result(found.x, found.z)
        point = split.point_at(result.primal_vars)
        if parts.b and not (self._form.loss.is_smooth or self._edits.reads(parts.b)):
            # A whole interval of b may be optimal. Take its middle, as without an edit.
            point = point.at_best_intercepts().with_products(point.products)
            intercepts = np.linalg.solve(self._basis, point.b)
            result.primal_vars |= {
                v.id: np.array(b) for v, b in zip(parts.b, intercepts, strict=True)
            }
        xi = point.slacks(point.shortfalls)
        if parts.slack is not None:
            result.primal_vars[parts.slack.id] = xi[parts.soft_rows]
        result.dual_vars.update(split.multipliers(xi, found.alpha))
        result.opt_val += float(np.sum(self._form.loss.value(xi)))
        result.attr[OWN_EVIDENCE] = partial(split.evidence, x=found.x, z=found.z, alpha=found.alpha)
        return result


def _run(result: Result, solver: str, start: float, iterations: int) -> Run:
    """Return a result as a run of the named solver, which began at the time `start`."""
    result.attr[cp.settings.SOLVE_TIME] = time.monotonic() - start
    result.attr[cp.settings.NUM_ITERS] = iterations
    return run_of(result, solver)
