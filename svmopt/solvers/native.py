"""The native solver: presolve, and then the methods that suit the kernel."""

from __future__ import annotations

from collections.abc import Iterator
from contextvars import copy_context
from functools import partial

import numpy as np

from svmopt import _core
from svmopt._core.threads import with_serial_blas
from svmopt.answers.solution import Solution
from svmopt.problems.penalty import SquaredNorm
from svmopt.problems.statement import Statement
from svmopt.solvers import elastic_net
from svmopt.solvers.clock import Clock
from svmopt.solvers.monomials import linearised
from svmopt.solvers.newton import linear
from svmopt.solvers.postsolve import assemble
from svmopt.solvers.presolve import Presolved
from svmopt.solvers.smo import kernelised

NATIVE = "native"
_MOST_UNITS = 5  # to try a margin in; together they span the digits of a double


def is_native(solver: object) -> bool:
    """Return whether this choice of `solve` leads to the native solver first."""
    return solver is None or str(solver).lower() == NATIVE


def proposals(
    svm: Statement, start: Solution | None, tol: float, clock: Clock, cache_bytes: int
) -> Iterator[Solution]:
    """Yield solutions of `svm`, for C > 0, each meant to be better than the last."""
    _core.warn_if_missing()
    # The methods use infinities on purpose, and `verify` has the last word on what they find.
    context = copy_context()
    context.run(np.seterr, all="ignore")
    # No generator here yields inside a `with` or a `finally`. Those would run when it is dropped,
    # and Python discards a Ctrl-C that arrives then.
    advance = partial(context.run, next, _proposals(svm, start, tol, clock, cache_bytes), None)
    while (solution := with_serial_blas(advance)) is not None:
        yield solution


def _proposals(
    svm: Statement, start: Solution | None, tol: float, clock: Clock, cache_bytes: int
) -> Iterator[Solution]:
    if svm.form.penalty != SquaredNorm():
        yield from elastic_net.proposals(svm, start, tol, clock, NATIVE)
        return
    if explicit := linearised(svm, cache_bytes):
        found = next(_proposals(explicit, None, tol, clock, cache_bytes))
        yield (start := assemble(svm, found.multipliers, found.point.b, None, NATIVE))
    problem = Presolved(svm, NATIVE)
    for _ in range(_MOST_UNITS):
        for solution in _attempts(problem, start, explicit is None, tol, clock, cache_bytes):
            yield (start := solution)
        if clock.expired or start is None or not (unit := problem.finer_unit(start)):
            return
        problem = Presolved(svm, NATIVE, unit=unit)


def _attempts(
    problem: Presolved, start: Solution | None, may_mislead: bool, tol: float, clock: Clock,
    cache_bytes: int,
) -> Iterator[Solution]:  # fmt: skip
    """Yield the proposals from `start`, and then, if that `may_mislead`, those from nothing."""
    warm_start = None if start is None else problem.warm_start(start)
    for point in [None] if warm_start is None else [warm_start, None][: 1 + may_mislead]:
        try:
            if problem.kernel is None:
                yield from linear.proposals(problem, point, tol, clock)
            else:
                yield from kernelised.proposals(problem, point, tol, clock, cache_bytes)
        except FloatingPointError:
            if point is None:
                raise
        if clock.expired:
            return
