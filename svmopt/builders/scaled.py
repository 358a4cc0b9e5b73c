"""The cvxpy route: the same problem in other units and forms, until a backend gets it right."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from svmopt.builders.backends import Backend
from svmopt.builders.loss import Cones, cones_for
from svmopt.builders.program import Units
from svmopt.builders.running import FAILURES, FORMS, run
from svmopt.data.arrays import Floats, column_range, power_of_two, take_rows
from svmopt.data.samples import LinearSamples
from svmopt.display.words import short_refusals, shortened
from svmopt.errors import SolverError
from svmopt.models.solution import Solution
from svmopt.problems.form import Form
from svmopt.problems.loss import loss_of
from svmopt.problems.penalty import ElasticNet
from svmopt.problems.statement import Statement
from svmopt.solvers.answers import assemble
from svmopt.solvers.clock import Clock

# A backend measures residuals in its own way, so it is asked for more than `verify` will be: at
# first this share of tol and no less than its usual default, and then nearly all that it has.
_SHARE_OF_TOL, _USUAL, _TIGHT = 0.01, 1e-8, 1e-12
_SAME_SIZE = 16  # guesses at the optimum within this ratio give a backend the same work
_NARROW = 2.0**30  # how much larger the optimum is if the margin is 2**-15 of the samples' length
_SEPARATING = 2.0**20  # costs this far above the hard margin's optimum are seldom paid by a kernel
_REACH = 4  # w moves a margin once and b once more; the rest allows for rounding to a power of 2
_SHORT = 0.1  # the quantile of the samples' lengths that stands for the shortest, outliers aside


def tolerances(tol: float) -> tuple[float, float]:
    """Return what to ask of a backend at first, and after a miss."""
    return min(_SHARE_OF_TOL * tol, _USUAL), _TIGHT


def proposals(
    svm: Statement,
    backend: Backend,
    forms: Sequence[str],
    tol: float,
    clock: Clock,
    options: dict[str, Any],
) -> Iterator[Solution | str]:
    """Yield the answer of each attempt in turn, or the reason why it gave none."""
    problem = _Conditioned(svm)
    plain = cones_for(svm.form.loss.p)
    # Neither a tower of second-order cones nor a power cone is always the more stable.
    other: Cones = "power" if plain == "second-order" and "power" in backend.cones else plain
    # Guesses at the size of the optimum. "primal" and "dual" are learnt from earlier attempts.
    sizes = {"costs": problem.by_cost, "wide": problem.by_size, "narrow": _NARROW * problem.by_size}
    tried: set[tuple[str, Cones, int, str]] = set()
    first, tight = tolerances(tol)
    for tolerance, cones in (first, plain), (tight, other), (tight, plain):
        settings = backend.settings(tolerance) | options
        for guess, form in product(("costs", "primal", "dual", "wide", "dual", "narrow"), forms):
            size = sizes.get(guess, problem.by_cost)
            attempt = (form, cones, round(math.log(size, _SAME_SIZE)), repr(settings))
            if attempt in tried:
                continue
            if tried and clock.expired:
                return
            tried.add(attempt)
            found = problem.attempt(backend, form, problem.units(size, cones), settings, clock)
            if isinstance(found, str):
                yield found
                continue
            with np.errstate(over="ignore", invalid="ignore"):
                answer, primal = problem.restored(found), abs(found.objective)
            yield answer
            # Even a poor answer hints at the optimum's size.
            if 0 < primal < sizes.get("primal", math.inf):
                sizes["primal"] = primal
            if 0 < (mass := answer.multipliers.sum() / problem.zoom) < math.inf:
                sizes["dual"] = mass


class _Conditioned(Statement):
    """A problem without its weightless rows, centred, and with thresholds of about 1.

    Its w, alpha and slacks are the original's over `zoom`, and its intercepts start at `origin`.
    """

    form: Form = None  # type: ignore[assignment]  # a plain attribute, where others derive theirs
    original: Statement
    mean: Floats
    origin: Floats
    zoom: float
    hides_w: bool
    #: Guesses at the optimum: 1 / (2 margin²) if the classes separate, and else about the costs.
    by_size: float
    by_cost: float

    def __init__(self, svm: Statement) -> None:
        form, mean = _centred(_live(svm.form))
        loss, penalty, squares = form.loss, form.penalty, form.by_row(form.samples.diagonal)

        # |w| is at most sum alpha |x|, so w and the best b move no margin by more than `reach`.
        # No slack of the best constant exceeds the range of the thresholds, which bounds alpha.
        with np.errstate(all="ignore"):
            alpha, lengths = loss.slope(np.full(len(form), 2 * form.scale)), np.sqrt(squares)
            reach = _REACH * float(alpha @ lengths * lengths.max() / np.float64(penalty.l2))
        hides_w = 0 < reach < form.scale
        scores = (form.y * form.h)[form.own]
        origin = np.full(len(form.q), (scores.max() + scores.min()) / 2)
        zoom, limit = float(power_of_two(form.scale)), math.inf
        if hides_w and not loss.is_smooth:
            # About the best constant, a row out of reach of its margin stays on its side however
            # near it is moved. That takes out the constant loss, which would swamp w.
            kinks = zip(form.e.T, form.q, strict=True)
            origin = np.array([loss.nearest_kink(form.h, e, q) for e, q in kinks])
            zoom = limit = float(power_of_two(reach))
        h = np.clip(form.h - form.e @ origin, -limit, limit) / zoom
        loss = loss_of(loss.C * zoom ** (loss.p - 2), loss.weights, loss.p)
        penalty = ElasticNet(penalty.l1 / zoom, penalty.l2) if penalty.l1 else penalty
        form = replace(form, h=h, q=form.q / zoom, loss=loss, penalty=penalty)

        squares = squares[form.own]
        by_size = 1 / float(np.quantile(squares[squares > 0], _SHORT)) if squares.any() else 1.0
        by_cost = float(np.median(loss.costs[form.own])) or by_size
        if by_cost >= (math.inf if svm.kernel is None else _SEPARATING * by_size):
            by_cost = by_size
        self._fill(form=form, samples=form.samples, X=form.samples.X, kernel=svm.kernel)
        self._fill(original=svm, mean=mean, origin=origin, zoom=zoom, hides_w=hides_w)
        self._fill(by_size=by_size, by_cost=by_cost)

    def units(self, objective: float, cones: Cones) -> Units:
        """Return units, all powers of two, in which the unknowns should be near 1."""
        form, objective = self.form, float(power_of_two(objective))
        alpha = np.minimum(form.loss.costs, objective)
        if self.kernel is not None:  # give the dual's matrix a level diagonal
            squares = form.by_row(form.samples.diagonal)
            length = np.sqrt(np.where(squares > 0, squares, 1 / self.by_size))
            alpha = np.minimum(alpha, objective * np.quantile(length, _SHORT) / length)
            return Units(objective, None, power_of_two(alpha), cones)
        low, high = column_range(take_rows(self.X, np.unique(form.index[form.own])))
        # w_j can neither move a score by much more than 1, nor outweigh the objective.
        w = 1 / np.maximum(np.maximum(high, -low), 1 / math.sqrt(objective))
        if form.is_hard_margin:
            w = np.maximum(w, math.sqrt(objective / self.by_size) * w.min())
        return Units(objective, power_of_two(w), power_of_two(alpha), cones)

    @short_refusals()  # a backend quotes any option that it does not know
    def attempt(
        self, backend: Backend, form: str, units: Units, settings: dict[str, Any], clock: Clock
    ) -> Solution | str:
        """Return the backend's answer to this problem, or the reason why it gave none."""
        program = FORMS[form](self, units)
        try:
            outcome = run(program, backend, settings, clock.remaining).run
            if not outcome.has_point:
                return f"{backend.name} called the {form} {outcome.result.status}"
            return program.solution_of(outcome)
        except (SolverError, *FAILURES) as error:
            return f"{backend.name} failed on the {form}: {shortened(error)}"

    def restored(self, found: Solution) -> Solution:
        """Return an answer to this problem as one to the original."""
        form, w, b = self.original.form, found.w, self.zoom * found.plane.centred_b
        alpha = np.zeros(len(form))
        alpha[form.loss.live] = self.zoom * found.multipliers
        if w is not None:
            w = self.zoom * w
            if self.hides_w and form.loss.is_smooth:  # alpha is then far better known than w
                w = form.penalty.minimiser(form.combine(form.repaired(alpha)))
            b -= self.mean @ w
        return assemble(self.original, alpha, self.origin + b, w, str(found.solver))


def _live(form: Form) -> Form:
    """Return the form without its weightless rows, and the samples that only they have."""
    rows = form.loss.live
    points, index = np.unique(form.index[rows], return_inverse=True)
    samples, loss = form.samples.take(points), form.loss.take(rows)
    y, e, h = form.y[rows], form.e[rows], form.h[rows]
    return Form(samples, index, y, e, h, form.q, loss, form.penalty, form.added)


def _centred(form: Form) -> tuple[Form, Floats]:
    """Return the form about the mean of dense samples, if its intercepts allow, and that mean."""
    X, mean = form.samples.X, np.zeros(form.samples.X.shape[1])
    if form.samples.kernel is not None:
        return form, mean
    if form.q.size and not form.q.sum() and not sparse.issparse(X):
        n = form.index[form.own].max() + 1
        mean = X[:n].mean(axis=0)
        # An added constraint follows the centre only as far as it involves the intercepts.
        X = X - np.outer(np.r_[np.ones(n), form.e[form.own.stop :].sum(axis=1)], mean)
    return replace(form, samples=LinearSamples(X)), mean
