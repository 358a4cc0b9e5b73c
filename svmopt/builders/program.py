"""What `Primal` and `Dual` share: the parameter C, safe defaults, and a record of the answer."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar

import cvxpy as cp
import numpy as np

from svmopt.builders import backends
from svmopt.builders.affine import Affine
from svmopt.builders.loss import Cones, cones_for
from svmopt.builders.printing.rows import Rows
from svmopt.builders.retries import (
    TOL,
    TOLERABLE,
    Attempt,
    Retried,
    bits_of,
    judged_in_conic_form,
    run_of,
)
from svmopt.data import inputs
from svmopt.data.arrays import Floats, Matrix, scale_rows
from svmopt.display.sheets import Typeset
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.internals import Result, Values
from svmopt.duality.runs import Run
from svmopt.errors import InfeasibleError, NotSeparableError, SolverError
from svmopt.kkt.boundary import with_boundary_inside
from svmopt.kkt.report import ratio
from svmopt.kkt.verdict import verdict
from svmopt.models.solution import Solution
from svmopt.problems.plane import Plane
from svmopt.problems.statement import Statement, require_statement
from svmopt.problems.svm import SVM
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import NATIVE
from svmopt.solvers.search import Search

_ANSWER = "svmopt.Solution"  # the key under which a result holds its answer, once that is known
# Edits of one primal share its variables, and may be solved in several threads.
_shared_variables = threading.RLock()


@dataclass(frozen=True, eq=False)
class Units:
    """The sizes in which a conditioned program counts its objective and its variables."""

    objective: float
    w: Floats | None  # shape (d,), unless there is a kernel
    alpha: Floats  # shape (m,)
    cones: Cones


class Program(Typeset, Retried):
    """A cvxpy problem that states the standard form, about the user's own origin."""

    #: The status that is right if rows of infinite cost cannot all be met.
    _if_impossible: ClassVar[str]
    _is_edited = False

    def _state(
        self,
        svm: Any,
        C: cp.Parameter,
        objective: Any,
        constraints: Sequence[cp.Constraint],
    ) -> None:
        Retried.__init__(self, objective, list(constraints))
        self._svm, self.C = svm, C
        self._result: Result | None = None
        self._solved_at: dict[cp.Parameter, bytes] = {}
        # What a solve last wrote to each variable. Problems that share variables share this.
        self._written: dict[cp.Variable, bytes] = dict.fromkeys(self.variables(), b"")
        self._failure: str | None = None

    @property
    def svm(self) -> Any:
        """The problem as it stands, with the present value of `C`."""
        if self.C.value is None:
            raise ValueError("C has no value. Set problem.C.value to a number.")
        C, stated = float(self.C.value), self._svm.form.loss.C
        if math.isinf(C) != math.isinf(stated):
            raise ValueError(
                "A hard and a soft margin are different programs, so C cannot go from "
                f"{stated:g} to {C:g}. Build a new problem with C={C:g}."
            )
        if stated != C:
            self._svm = self._svm.replace(C=C)
        return self._svm

    @property
    def affine(self) -> Affine | None:
        """The added constraints as they stand, if the standard form can state every edit."""
        raise NotImplementedError

    def solve(self, solver: Any = None, *args: Any, **options: Any) -> Any:
        """Solve as cvxpy does, but by default with ``warm_start=False``.

        A named solver runs once, and its status is its own. With no solver named, `verify` must
        pass the result. If it does not pass Clarabel's, other settings follow, and svmopt's native
        solver unless the options include Clarabel's own: see ``solver_stats.solver_name``. The
        status is then "infeasible" or "unbounded" only with a checked certificate of that.

        Raises
        ------
        SolverError
            If no solver was named and no attempt gave the optimum. It is cvxpy's error too.
        """
        self._result, self._failure = None, "raised an error"
        p = self.svm.form.loss.p
        if isinstance(solver, str):
            backends.require_suitable(solver, p)
            solver = solver.upper()
        if options.get("requires_grad") and cones_for(p) == "power":
            raise backends.UnsuitableSolverError(
                f"requires_grad cannot differentiate through the power cones that p={p!r} needs. "
                "Round p to a small fraction, such as 1.5."
            )
        return super().solve(solver, *args, **options)

    def unpack(self, solution: Result) -> None:
        """Take in a solver's result, and keep a copy that no later solve can overwrite."""
        self._result, self._solved_at = None, {}
        with _shared_variables:
            super().unpack(solution)
            self._written |= {variable: bits_of(variable) for variable in self._written}
        self._failure = f"ended with status {self.status!r}"
        if self.status in cp.settings.SOLUTION_PRESENT:
            values, multipliers = deepcopy((solution.primal_vars, solution.dual_vars))
            self._result = Result(self.status, self.value, values, multipliers, dict(solution.attr))
            self._solved_at = {leaf: bits_of(leaf) for leaf in (self.C, *self.parameters())}

    def to_solution(self) -> Solution:
        """Return the answer of the last solve, whatever its quality: `verify` judges that."""
        if self._failure is None:
            raise ValueError("This problem has not been solved yet. Call its solve() first.")
        if self._result is None:
            raise SolverError(
                f"The last solve {self._failure} and left no solution. {self._advice()}"
            )
        self._require_current()
        with _shared_variables:
            for leaf, bits in (self._solved_at | self._written).items():
                if bits_of(leaf) != bits:
                    by_hand = ", or check your own values as a Solution" * (leaf in self._written)
                    raise ValueError(
                        f"The problem has not been solved since {leaf.name()} changed. "
                        f"Call its solve() again{by_hand}."
                    )
        return self.solution_of(Run(self._result, self.solver_stats))

    def solution_of(self, run: Run) -> Solution:
        """Return the point of a run of this problem, or of its snapshot, as a `Solution`."""
        if _ANSWER not in run.result.attr:
            name = run.stats.solver_name.lower() if run.stats else None
            answer = self._read(run.result).found_by(name)
            placed = with_boundary_inside(answer)
            # An answer that fails stays as the solver left it, and one that passes must still pass.
            is_right = placed is not answer and verdict(answer, TOL) and verdict(placed, TOL)
            run.result.attr[_ANSWER] = placed if is_right else answer
        return run.result.attr[_ANSWER]

    def _judged(self, run: Run, deadline: float) -> Attempt:
        try:
            solution = self.solution_of(run)
        except SolverError:
            return Attempt(run, math.inf, is_usable=False)
        if solution.edit.candidate is not None:
            return judged_in_conic_form(run, solution.edit.candidate, deadline)
        report = verdict(solution, TOL)

        # problem.value is the objective at the variables before the check repairs them.
        P = report.primal_objective
        value = Evaluation(run.result.primal_vars)(self.objective)
        size = abs(P) if self.C.value else max(abs(P), 1)
        drift = ratio(abs(float(value) - P), size) if size or solution.solver != NATIVE else 0.0
        in_value = max(report.relative_gap, report.primal_feasibility, drift)
        # No setting shows a w that the constant loss hides, or undoes the rounding of a kernel.
        is_usable = in_value <= TOLERABLE + math.sqrt(report.kernel_rounding)
        return Attempt(run, max(report.residual, report.kernel_rounding, drift), is_usable)

    def _by_another_method(self, latest: Run | None, deadline: float) -> Run | None:
        """Return the native solver's answer, or its certificate that there is none."""
        svm, affine, start = self.svm, self.affine, time.monotonic()
        try:
            search = Search(
                affine.constrain(svm) if affine else svm, TOL, Clock(deadline - start, TOL)
            )
            search.weigh(search.natively())
            solution, _ = search.outcome()
        except (InfeasibleError, NotSeparableError):
            return self._without_optimum(self._if_impossible, NATIVE.upper())
        except SolverError:
            return None
        solution = affine.answer(svm, solution) if affine else solution
        facts = {_ANSWER: solution, cp.settings.SOLVE_TIME: time.monotonic() - start}
        result = Result(cp.OPTIMAL, solution.objective, *self._values_of(solution), facts)
        return run_of(result, NATIVE.upper())

    def _clear(self) -> None:
        super()._clear()
        self._failure = "raised an error"

    def _advice(self) -> str:
        """Return what to try after a solve that left no solution."""
        if self._is_edited:
            return (
                "Check that the added constraints can all be met and that the objective is "
                "bounded, or try svmopt.solve on the edited primal."
            )
        hint = " If the classes overlap, it says so with a witness." * self._svm.form.is_hard_margin
        return f"Try another solver, or svmopt.solve(problem.svm), which conditions it.{hint}"

    def _read(self, result: Result) -> Solution:
        """Return the answer that a result's values and multipliers stand for."""
        raise NotImplementedError

    def _values_of(self, solution: Solution) -> tuple[Values, Values]:
        """Undo `_read`: return a value for each variable and a multiplier for each constraint."""
        raise NotImplementedError

    def _assemble(
        self,
        svm: Statement,
        w: Floats,
        b: Floats,
        alpha: Floats,
        affine: Affine | None = None,
    ) -> Solution:
        if not all(np.isfinite(part).all() for part in (w, b, alpha)):
            raise SolverError(f"The solver left a value or a multiplier out. {self._advice()}")
        form = (affine.constrain(svm) if affine else svm).form
        # Only a kernel matrix that is not semidefinite as given has a centre here.
        b = np.array([svm.samples.centre_score(-w, intercept) for intercept in b])
        solution = Solution.of(svm, Plane(form, w, b), alpha, None)
        return affine.answer(svm, solution) if affine else solution

    def __reduce__(self) -> tuple[Any, ...]:
        # cvxpy's own copies carry solver state and ids that are wrong in another process.
        return type(self), (self.svm,)

    def __copy__(self) -> Program:
        rebuild, arguments = self.__reduce__()
        return rebuild(*arguments)

    def __deepcopy__(self, memo: Any) -> Program:
        return self.__copy__()

    def title(self) -> str:
        """Return the problem and its state in a line."""
        svm, state = self._printable()
        return f"{type(self).__name__} of {type(svm).__name__} ({svm.summary()}): {state}"

    def _symbols(self) -> Rows:
        return Rows(self._printable()[0])

    def _printable(self) -> tuple[Statement, str]:
        """Return the statement and the status, even at a C that a solve would refuse."""
        try:
            svm = self.svm
        except (TypeError, ValueError):
            return self._svm, f"cannot be solved with C.value = {self.C.value}"
        if any(bits_of(leaf) != bits for leaf, bits in self._solved_at.items()):
            return svm, "changed since it was solved"
        return svm, self.status or "unsolved"


def rows_of(svm: Statement) -> Matrix:
    """Return the vectors z_r, in coordinates of the kernel's feature space if there is one."""
    return scale_rows(svm.samples.factor()[svm.form.index], svm.form.y)


def intercept_terms(svm: Statement, C: cp.Parameter) -> list[tuple[Floats, Any]]:
    """Return the column of e and the entry of q that each of the textbook's intercepts has."""
    form, basis = svm.form, svm.basis
    prices = zip((form.q @ basis).tolist(), (svm.q_per_C() @ basis).tolist(), strict=True)
    q = [per_C * C if per_C else fixed for fixed, per_C in prices]
    return list(zip((form.e @ basis).T, q, strict=True))


def cost_parameter(svm: Statement) -> cp.Parameter:
    """Return the parameter C, at the problem's value."""
    return cp.Parameter(nonneg=True, name="C", value=svm.form.loss.C)


def statement(caller: str, X: Any, y: Any, defaults: dict[str, Any], **given: Any) -> Statement:
    """Return the SVM that a builder was called with, as one value or in parts."""
    if y is not None and not isinstance(X, Statement):
        return SVM(X, y, **given).loaded(caller)
    if not isinstance(X, Statement) and not hasattr(X, "svm"):
        raise TypeError(f"{caller} needs the labels: call {caller}(X, y) or {caller}(svm).")
    require_statement(X, caller)
    require_no_options(caller, X, y, defaults, given)
    return X.loaded(caller)


def require_no_options(
    caller: str, whole: Any, y: Any, defaults: dict[str, Any], given: dict[str, Any]
) -> None:
    """Raise TypeError if a builder got options beside a statement or a problem."""
    # An option that was left out is the very object in the signature; an equal one is not.
    extra = ["y"] * (y is not None) + [name for name in given if given[name] is not defaults[name]]
    if extra and isinstance(whole, Statement):
        raise TypeError(
            f"{caller} got an SVM, which already fixes {inputs.listing(extra)}. "
            f"Use {caller}(svm.replace({extra[0]}=...))."
        )
    if extra:
        raise TypeError(f"{caller} got a whole problem. Leave out {inputs.listing(extra)}.")
