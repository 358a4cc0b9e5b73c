"""The base of svmopt's cvxpy problems, which Ctrl-C stops and which can solve without writing."""

from __future__ import annotations

import traceback
from typing import Any, NamedTuple

import cvxpy as cp

from svmopt.duality import internals
from svmopt.duality.internals import Compiler, Result, SolverStats
from svmopt.duality.interrupts import RUNNERS


class Run(NamedTuple):
    """What one run of a solver gave: its status, values and multipliers, and its statistics."""

    result: Result
    stats: SolverStats

    @property
    def has_point(self) -> bool:
        """Whether the solver returned values, of any quality."""
        return self.result.status in cp.settings.SOLUTION_PRESENT


class Runnable(Compiler):
    """A cvxpy problem whose solve raises KeyboardInterrupt within one iteration of Ctrl-C."""

    _runs: list[Run] | None = None

    def run(self, solver: str, *args: Any, **options: Any) -> Run:
        """Solve as cvxpy does, but return the result instead of writing it to the variables.

        An inaccurate result gives no warning, since it is for a check to judge.
        """
        runs: list[Run] = []
        self._runs = runs
        try:
            cp.Problem.solve(self, solver, *args, **options)
        finally:
            self._runs = None
        return runs[-1]

    def unpack_results(self, solution: Any, chain: Any, inverse_data: Any) -> None:
        """Write a solver's raw result to the variables and constraints, as cvxpy does.

        During a call of `run`, the result is stored for `run` to return instead, and nothing is
        written.
        """
        if self._runs is None:
            super().unpack_results(solution, chain, inverse_data)
            return
        result = chain.invert(solution, inverse_data)
        name = chain.solver.name()
        if result.status not in (*cp.settings.SOLUTION_PRESENT, *cp.settings.INF_OR_UNB):
            raise cp.SolverError(f"Solver '{name}' failed. Try another solver.")
        self._runs.append(Run(result, SolverStats.from_dict(result.attr, name)))

    def get_problem_data(self, *args: Any, **options: Any) -> Any:
        """Return cvxpy's solver data, chain and inverse data, with a solver that Ctrl-C stops."""
        try:
            data, chain, inverse = super().get_problem_data(*args, **options)
        except KeyboardInterrupt as interrupt:
            # A frame may hold cvxpy's DPP scope half entered, in which no later problem compiles.
            traceback.clear_frames(interrupt.__traceback__)
            raise
        internals.reroute(chain, RUNNERS)
        return data, chain, inverse
