"""Clarabel's solves of a conic form, which propose the dual points and rays that the checks judge.

Its statuses are ignored. A problem is centred and rescaled first, so that its own units, offsets
and loose bounds cost no accuracy.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import clarabel
import cvxpy as cp
import numpy as np
from scipy import sparse

from svmopt.data.arrays import Floats, Mask
from svmopt.duality.direct import cones_of, settings_with
from svmopt.duality.interrupts import run_clarabel
from svmopt.duality.snapshot import Snapshot, compiled
from svmopt.kkt.conic import Bound, ConicForm, Scales
from svmopt.kkt.rays import shows_infeasible, shows_unbounded

#: Shorter steps stay clear of the boundary of a power cone, where Clarabel stalls.
SHORT_STEPS = {"max_step_fraction": 0.9, "min_switch_step_length": 1e-3}
_ACCURATE = SHORT_STEPS | dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-11)
_ACCURATE |= dict.fromkeys(("tol_infeas_abs", "tol_infeas_rel"), 1e-13)
# After a solve the problem is centred on its result, and solved again. Each can gain many digits.
_MOST_CENTRES = 3
# The start may be infeasible by this many natural sizes. Beyond that the sizes are enlarged.
_FURTHEST_START = 1e3


class Proposal(NamedTuple):
    """The primal point of one Clarabel solve, with the lower bound from its dual point."""

    x: Floats
    bound: Bound
    scales: Scales  # about x
    error: float  # by how much the bound may be short of the optimum, as far as x shows


def proposals(form: ConicForm, start: Floats, size: float, deadline: float) -> Iterator[Proposal]:
    """Solve a conic form with Clarabel repeatedly, each time centred on the last result.

    Yields each primal point with its dual bound. `start` is a point near the optimum, and `size`
    the objective's magnitude there. `deadline` is a reading of ``time.monotonic``.
    """
    for is_first_rescaled in (True, False):
        centre = start
        for round_number in range(_MOST_CENTRES):
            if time.monotonic() >= deadline:
                return
            centred = form.about(centre)
            if is_first_rescaled or round_number:
                frame = _scales_for_solver(centred, size)
            else:
                frame = Scales(1.0, np.ones(len(form.q)), np.ones(len(form.b)))
            step, z = _solve_in(centred, frame, deadline)
            scales = centred.about(step).scales(size)
            bound = centred.bound(step, z, scales)
            error = abs(centred.objective(step) - bound.value) + bound.error
            error += size * _infeasibility(centred.about(step), scales)
            yield Proposal(centre + step, bound, scales, error)
            if not np.isfinite(step).all():
                break
            centre = centre + step


@np.errstate(all="ignore")
def status_without_optimum(snapshot: Snapshot, deadline: float) -> str | None:
    """Return "infeasible" or "unbounded" if a certificate of that passes its check, else None."""
    # The cones of the objective can always be met, and would only blur a conflict.
    if any(constraint.variables() for constraint in snapshot.all_constraints):
        form = _with_level_rows(compiled(cp.Minimize(0), snapshot.all_constraints).form)
        if shows_infeasible(form, _solve_all(form, deadline)[1]):
            return cp.INFEASIBLE

    form = _with_level_rows(snapshot.compiled.form)
    point, _ = _solve_all(replace(form, P=0 * form.P, q=0 * form.q), deadline)
    ray, _ = _solve_all(form, deadline)
    return cp.UNBOUNDED if shows_unbounded(form, point, ray) else None


def _with_level_rows(form: ConicForm) -> ConicForm:
    """Return the conic program with the rows of each cone divided by their largest coefficient."""
    largest = abs(sparse.hstack([form.A, form.b[:, None]], format="csr")).max(axis=1)
    rows = form.by_cone(largest.toarray().ravel())
    return form.rescaled(Scales(1.0, np.ones(len(form.q)), np.where(rows > 0, rows, 1.0)))


def _solve_all(form: ConicForm, deadline: float) -> tuple[Floats, Floats]:
    """Solve a conic program with Clarabel by the `deadline`, and return primal x and dual z."""
    return _solve(form, np.ones(len(form.b), bool), deadline)


def _scales_for_solver(form: ConicForm, size: float) -> Scales:
    """Return the factors by which to scale a conic program's objective, variables and rows.

    `size` is the objective's expected magnitude. After scaling, the distance to the optimum and
    every entry of the right-hand side b are moderate, which suits Clarabel.
    """
    scales = form.scales(size)
    excess = _infeasibility(form, scales) / _FURTHEST_START
    if excess > 1:
        scales = form.scales(size * excess)
    rows = np.where(scales.rows > 0, np.maximum(scales.rows, form.by_cone(abs(form.b))), 0)
    return scales._replace(rows=rows)


def _infeasibility(form: ConicForm, scales: Scales) -> float:
    """Return a conic program's largest constraint violation at x = 0, relative to `scales.rows`."""
    if not np.isfinite(form.b).all():
        return math.inf
    worst = 0.0
    for block in form.blocks:
        slacks = form.b[block.rows]
        sizes = scales.rows[block.rows]
        distances = abs(block.into_primal(slacks) - slacks)
        worst = max(worst, (distances[sizes > 0] / sizes[sizes > 0]).max(initial=0))
    return float(worst)


def _solve_in(form: ConicForm, scales: Scales, deadline: float) -> tuple[Floats, Floats]:
    """Solve a conic program rescaled by `scales`, and return the unscaled primal x and dual z.

    Rows whose scale is 0 are left out, and their multipliers are 0.
    """
    has_size = scales.rows > 0
    x, z = _solve(form.rescaled(scales), has_size, deadline)
    z[has_size] *= scales.objective / scales.rows[has_size]
    return scales.variables * x, z


def _solve(form: ConicForm, rows: Mask, deadline: float) -> tuple[Floats, Floats]:
    """Solve a conic program with only the masked `rows`, and return Clarabel's last x and z.

    x is the primal point, which is NaN if Clarabel gives none. The multipliers z are 0 in other
    rows.
    """
    settings = settings_with(_ACCURATE | {"time_limit": max(deadline - time.monotonic(), 0)})
    cones = cones_of(form, rows)
    P = sparse.triu(form.P, format="csc")
    A = sparse.csc_array(form.A[rows])

    x = np.full(len(form.q), math.nan)
    z = np.zeros(len(form.b))
    if all(np.isfinite(part).all() for part in (P.data, form.q, A.data, form.b[rows])):
        with suppress(cp.SolverError):
            result = run_clarabel(
                lambda: clarabel.DefaultSolver(P, form.q, A, form.b[rows], cones, settings)
            )
            x = np.array(result.x)
            z[rows] = result.z
    return x, z
