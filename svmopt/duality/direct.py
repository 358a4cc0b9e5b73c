"""Clarabel on a conic form, without cvxpy: one solve, or the many steps of the native solver."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import clarabel
import cvxpy as cp
import numpy as np
from scipy import sparse

from svmopt.data.arrays import Floats, Indices, Mask
from svmopt.duality.interrupts import panics_as_errors, run_clarabel
from svmopt.kkt.cones import Block
from svmopt.kkt.conic import ConicForm

_TIGHTEST = 1e-13  # rounding keeps Clarabel from any smaller tolerance
_FOR_STEPS = {
    # The program comes scaled. Clarabel's own scaling would follow the huge entries of H, and its
    # usual regularisation would swamp the small ones.
    "equilibrate_enable": False,
    "static_regularization_constant": 1e-12,
    # Either would change the program's pattern, and so forbid new numbers.
    "presolve_enable": False,
    "chordal_decomposition_enable": False,
    "max_iter": 50,  # 3 to 12 are usual
}


class Found(NamedTuple):
    """The primal point x and the dual point z at which Clarabel stopped, of any quality."""

    x: Floats
    z: Floats
    iterations: int


def solve(form: ConicForm, options: Mapping[str, object], seconds: float) -> Found | None:
    """Run Clarabel with these options for about `seconds` at most, and return its point, if any."""
    settings = settings_with({**options, "time_limit": max(seconds, 0.0)})
    P = sparse.triu(form.P, format="csc")
    A = sparse.csc_array(form.A)
    try:
        result = run_clarabel(
            lambda: clarabel.DefaultSolver(P, form.q, A, form.b, cones_of(form), settings)
        )
    except cp.SolverError:
        return None
    return _found(result)


class Steps:
    """The steps dx that minimise a conic program's objective plus ``dx'H dx / 2 + slope'dx``.

    It implements `edited.StepSolver`, for any cones. H and the slope act on the variables at
    `places`. Clarabel is set up once, and only the numbers change from step to step. Each step
    holds the cones exactly, so they need no start and add nothing to the gap.
    """

    gap = 0.0

    def __init__(self, form: ConicForm, places: Indices, x: Floats, gap: float) -> None:
        self.z = np.zeros(len(form.b))
        self._form = form
        self._places = places
        self._A = sparse.csc_array(form.A)
        self._cones = cones_of(form)
        self._settings = settings_with(_FOR_STEPS)
        self._solver: Any = None

        # An entry of the upper triangle is known by its place when read by columns.
        n = len(form.q)
        own = form.P.tocoo()
        is_upper = own.row <= own.col
        self._triangle = np.triu_indices(len(places))
        rows, columns = np.sort(places[np.array(self._triangle)], axis=0)
        keys = np.r_[n * columns + rows, n * own.col[is_upper].astype(int) + own.row[is_upper]]
        keys, self._entries = np.unique(keys, return_inverse=True)
        self._own = own.data[is_upper]
        starts = keys.searchsorted(n * np.arange(n + 1))
        self._P = sparse.csc_array((np.zeros(len(keys)), keys % n, starts), shape=(n, n))

    def prepare(self, H: Floats, x: Floats, size: float) -> None:
        """Take the upper triangle of H, the point x to step from, and the objective's size."""
        form = self._form
        self._size = size
        self._P.data = np.bincount(self._entries, np.concatenate([H[self._triangle], self._own]))
        self._P.data /= size
        self._q = form.q + form.P @ x
        self._b = form.b - form.A @ x
        self._is_prepared_anew = True

    def step(self, slope: Floats, tol: float, gap_fraction: float) -> Floats | None:
        """Return the best step with this added slope, to the relative error `tol`, or else None."""
        q = self._q.copy()
        q[self._places] += slope
        q /= self._size
        if not (np.isfinite(q).all() and np.isfinite(self._P.data).all()):
            return None
        settings = self._settings
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = max(tol, _TIGHTEST)
        try:
            with panics_as_errors():
                if self._solver is None:
                    self._solver = clarabel.DefaultSolver(
                        self._P, q, self._A, self._b, self._cones, settings
                    )
                elif self._is_prepared_anew:
                    P = self._P.data.tolist()  # Clarabel reads a list faster than an array
                    self._solver.update(P=P, q=q.tolist(), b=self._b.tolist(), settings=settings)
                else:
                    self._solver.update(q=q.tolist(), settings=settings)
                self._is_prepared_anew = False
                result = self._solver.solve()
        except cp.SolverError:
            return None
        found = _found(result)
        if found is None:
            return None
        self._dz = self._size * found.z - self.z
        return found.x

    def longest_step(self) -> float:
        """Return 1, since the whole of a step is within the cones."""
        return 1.0

    def advance(self, length: float) -> None:
        """Move the dual point by this fraction of the last step."""
        self.z += length * self._dz


def settings_with(options: Mapping[str, object]) -> Any:
    """Return Clarabel's settings with these options, and no output."""
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    for name, value in options.items():
        setattr(settings, name, value)
    return settings


def cones_of(form: ConicForm, rows: Mask | None = None) -> list[object]:
    """Return Clarabel's objects for a conic program's cones, or for those in the masked `rows`."""
    rows = np.ones(len(form.b), bool) if rows is None else rows
    return [cone for block in form.blocks for cone in _cones(block, rows[block.rows[:, 0]])]


def _cones(block: Block, is_kept: Mask) -> list[object]:
    """Return Clarabel's cone objects for those cones of a block that the mask `is_kept` selects."""
    count = int(np.count_nonzero(is_kept))
    size = block.rows.shape[1]
    match block.kind:
        case "zero":
            return [clarabel.ZeroConeT(count)]
        case "nonnegative":
            return [clarabel.NonnegativeConeT(count)]
        case "second-order":
            return count * [clarabel.SecondOrderConeT(size)]
        case "semidefinite":
            return count * [clarabel.PSDTriangleConeT(math.isqrt(2 * size))]
        case "exponential":
            return count * [clarabel.ExponentialConeT()]
        case "power" if size == 3:
            return [clarabel.PowerConeT(weights[0]) for weights in block.weights[is_kept]]
        case _:
            return [clarabel.GenPowerConeT(weights, 1) for weights in block.weights[is_kept]]


def _found(result: Any) -> Found | None:
    """Return the point in Clarabel's result, or None if it holds a ray or is not finite."""
    x = np.array(result.x)
    z = np.array(result.z)
    if "Infeasible" in str(result.status) or not (np.isfinite(x).all() and np.isfinite(z).all()):
        return None
    return Found(x, z, result.iterations)
