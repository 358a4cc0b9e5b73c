"""What `Primal` and `Dual` share: the parameter C, safe defaults, and a record of the answer."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, ClassVar

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from svmopt.answers.checks import verdict_on
from svmopt.answers.solution import Solution
from svmopt.builders import backends
from svmopt.builders.affine import Affine
from svmopt.builders.loss import cones_for
from svmopt.builders.retries import (
    TOL,
    TOLERABLE,
    Attempt,
    Retried,
    bits_of,
    judged_in_conic_form,
    run_of,
    without_optimum,
)
from svmopt.data.arrays import Floats
from svmopt.display.sheets import Typeset
from svmopt.display.words import listing
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.internals import Result, Values
from svmopt.duality.runs import Run
from svmopt.errors import InfeasibleError, NotSeparableError, SolverError
from svmopt.kkt.boundary import with_boundary_inside
from svmopt.kkt.report import ratio
from svmopt.problems.classification import SVM
from svmopt.problems.point import Point
from svmopt.problems.statement import Statement, require_statement
from svmopt.solvers import native
from svmopt.solvers.clock import Clock
from svmopt.solvers.native import NATIVE

_ANSWER = "svmopt.Solution"  # the key under which a result holds its answer, once that is known
# Edits of one primal share its variables, and may be solved in several threads.
_shared_variables = threading.RLock()


class Program(Typeset, Retried):
    """The base of `Primal` and `Dual`: a cvxpy problem that states an SVM in the user's units."""

    #: The status that is right if rows of infinite cost cannot all be met.
    _if_impossible: ClassVar[str]

    def _state(
        self,
        svm: Statement,
        C: cp.Parameter,
        objective: cp.Minimize | cp.Maximize,
        constraints: Sequence[cp.Constraint],
    ) -> None:
        """Initialise this as an unsolved cvxpy problem with an objective and constraints."""
        Retried.__init__(self, objective, list(constraints))
        self._svm = svm
        self.C = C
        self._result: Result | None = None
        self._solved_at: dict[cp.Parameter, bytes] = {}
        # What a solve last wrote to each variable. Problems that share variables share this.
        self._written: dict[cp.Variable, bytes] = dict.fromkeys(self.variables(), b"")
        self._failure: str | None = None

    @property
    def svm(self) -> Statement:
        """The SVM (data and hyperparameters) that this problem states, at the present C."""
        if self.C.value is None:
            raise ValueError("C has no value. Set problem.C.value to a number.")
        C = float(self.C.value)
        stated = self._svm.form.loss.C
        if math.isinf(C) != math.isinf(stated):
            raise ValueError(
                "A hard and a soft margin are different programs, so C cannot go from "
                f"{stated:g} to {C:g}. Build a new problem with C={C:g}."
            )
        if stated != C:
            self._svm = self._svm.replace(C=C)
        return self._svm

    @property
    def is_edited(self) -> bool:
        """Whether a user has added constraints or objective terms to the SVM's primal."""
        raise NotImplementedError

    @property
    def affine(self) -> Affine | None:
        """The coefficients of the constraints that a user has added to the primal.

        It is None if nothing was added, or anything but affine constraints on w and b.
        """
        raise NotImplementedError

    def solve(self, solver: str | None = None, *args: Any, **options: Any) -> float:
        """Solve as cvxpy does, but by default with ``warm_start=False``.

        A named solver runs once, and its status is its own. With no solver named, `verify` must
        pass the result. If it does not pass Clarabel's, other settings follow, and svmopt's native
        solver unless the options include Clarabel's own: see ``solver_stats.solver_name``. On an
        edited primal the native solver may go first. The status is then "infeasible" or "unbounded"
        only with a checked certificate of that.

        Raises
        ------
        SolverError
            If no solver was named and no attempt gave the optimum. It is cvxpy's error too.
        """
        self._result = None
        self._failure = "raised an error"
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
        """Write a solver's result to the variables, and keep a copy safe from later solves."""
        self._result = None
        self._solved_at = {}
        with _shared_variables:
            super().unpack(solution)
            self._share_values()
            self._written |= {variable: bits_of(variable) for variable in self._written}
        self._failure = f"ended with status {self.status!r}"
        if self.status in cp.settings.SOLUTION_PRESENT:
            values, multipliers = deepcopy((solution.primal_vars, solution.dual_vars))
            self._result = Result(self.status, self.value, values, multipliers, dict(solution.attr))
            self._solved_at = {leaf: bits_of(leaf) for leaf in (self.C, *self.parameters())}

    def _share_values(self) -> None:
        """Pass the values that a solve has just written on to whatever else depends on them."""

    def to_solution(self) -> Solution:
        """Return the result of the last solve as a `Solution`, without checking its optimality.

        Raises an error if there is no result, or if a variable or parameter has changed since.
        """
        if self._failure is None:
            raise ValueError("This problem has not been solved yet. Call its solve() first.")
        if self._result is None:
            raise SolverError(
                f"The last solve {self._failure} and left no solution. {self._advice()}"
            )
        with _shared_variables:
            for leaf, bits in (self._solved_at | self._written).items():
                if bits_of(leaf) != bits:
                    is_variable = leaf in self._written
                    by_hand = ", or check your own values as a Solution" if is_variable else ""
                    raise ValueError(
                        f"The problem has not been solved since {leaf.name()} changed. "
                        f"Call its solve() again{by_hand}."
                    )
        return self.solution_of(Run(self._result, self.solver_stats))

    def solution_of(self, run: Run) -> Solution:
        """Convert a solver's run of this problem to a `Solution`, which is cached in the run."""
        if _ANSWER not in run.result.attr:
            name = run.stats.solver_name.lower() if run.stats else None
            answer = self._read(run.result).found_by(name)
            run.result.attr[_ANSWER] = _with_boundary_inside(answer)
        return run.result.attr[_ANSWER]

    def _judged(self, run: Run, seconds: float) -> Attempt:
        """Check a solver's run by the KKT conditions, and return it with its largest residual.

        With added terms or non-affine constraints the check is by conic duality, within `seconds`.
        """
        try:
            solution = self.solution_of(run)
        except SolverError:
            return Attempt(run, math.inf, is_usable=False)
        if solution.edit.candidate is not None:
            return judged_in_conic_form(run, solution.edit.candidate, seconds)
        report = verdict_on(solution, TOL)

        # problem.value is the objective at the variables before the check repairs them.
        P = report.primal_objective
        value = Evaluation(run.result.primal_vars)(self.objective)
        size = abs(P) if self.C.value else max(abs(P), 1)
        drift = ratio(abs(float(value) - P), size) if size or solution.solver != NATIVE else 0.0
        in_value = max(report.relative_gap, report.primal_feasibility, drift)
        # No setting shows a w that the constant loss hides, or undoes the rounding of a kernel.
        is_usable = in_value <= TOLERABLE + math.sqrt(report.kernel_rounding)
        return Attempt(run, max(report.residual, report.kernel_rounding, drift), is_usable)

    def _by_another_method(self, latest: Run | None, seconds: float) -> Run | None:
        """Solve with svmopt's native solver within `seconds`, and return the result as a `Run`.

        The run holds the optimum, or a certified infeasible or unbounded status. Returns None if
        the solver fails. `latest` is not used.
        """
        svm = self.svm
        affine = self.affine
        start = time.monotonic()
        try:
            form = affine.constrain(svm.form) if affine else svm.form
            point = native.best_point(form, native.Settings(TOL, Clock(seconds, TOL)))
        except (InfeasibleError, NotSeparableError):
            return without_optimum(self._if_impossible, NATIVE.upper())
        except SolverError:
            return None
        solution = affine.answer(svm, point, NATIVE) if affine else Solution.of(svm, point, NATIVE)
        facts = {_ANSWER: solution, cp.settings.SOLVE_TIME: time.monotonic() - start}
        result = Result(cp.OPTIMAL, solution.objective, *self._values_of(solution), facts)
        return run_of(result, NATIVE.upper())

    def _clear(self) -> None:
        """Remove the status and the values, and record that the last solve failed."""
        super()._clear()
        self._failure = "raised an error"

    def _advice(self) -> str:
        """Return what to try after a solve that left no solution."""
        if self.is_edited:
            return (
                "Check that the added constraints can all be met and that the objective is "
                "bounded, or try svmopt.solve on the edited primal."
            )
        advice = "Try another solver, or svmopt.solve(problem.svm), which rescales the problem."
        if self._svm.form.is_hard_margin:
            advice += " If the classes overlap, it says so with a witness."
        return advice

    def _read(self, result: Result) -> Solution:
        """Return a cvxpy solver's values and multipliers as a `Solution`."""
        raise NotImplementedError

    def _values_of(self, solution: Solution) -> tuple[Values, Values]:
        """Return a solution as cvxpy's values of the variables and multipliers, by their ids."""
        raise NotImplementedError

    def __reduce__(self) -> tuple[Callable[..., Program], tuple[object, ...]]:
        # cvxpy's own copies carry solver state and ids that are wrong in another process.
        return type(self), (self.svm,)

    def __copy__(self) -> Program:
        rebuild, arguments = self.__reduce__()
        return rebuild(*arguments)

    def __deepcopy__(self, memo: object) -> Program:
        return self.__copy__()

    def title(self) -> str:
        """Return one line with the problem's kind, size and status."""
        svm, state = self._printable()
        return f"{type(self).__name__} of {type(svm).__name__} ({svm.summary()}): {state}"

    def _printable(self) -> tuple[Statement, str]:
        """Return the SVM and the solve status to print, even if C's value is invalid."""
        try:
            svm = self.svm
        except (TypeError, ValueError):
            return self._svm, f"cannot be solved with C.value = {self.C.value}"
        if any(bits_of(leaf) != bits for leaf, bits in self._solved_at.items()):
            return svm, "changed since it was solved"
        return svm, self.status or "unsolved"


def solution_from(
    svm: Statement, w: Floats, b: Floats, alpha: Floats, affine: Affine | None = None
) -> Solution:
    """Return a solver's w, b and alpha as a `Solution`, or raise SolverError if any is not finite.

    `b` is the vector of intercepts. `alpha` holds the multipliers of the margin constraints, and
    then those of any added `affine` constraints.
    """
    require_finite(w, b, alpha)
    form = affine.constrain(svm.form) if affine else svm.form
    # Only a kernel matrix that is not semidefinite as given has a centre here.
    b = np.array([svm.samples.centre_score(-w, intercept) for intercept in b])
    point = Point(form, w, b, alpha)
    return affine.answer(svm, point, None) if affine else Solution.of(svm, point, None)


def _with_boundary_inside(answer: Solution) -> Solution:
    """Return a one-class solution with rho just below the scores of the samples on its boundary.

    Those samples then count as inliers. Any other kind of solution is returned unchanged, as is one
    that fails the KKT check before or after the change.
    """
    if answer.edit.is_conic:
        return answer
    point = with_boundary_inside(answer.point)
    if point is answer.point:
        return answer
    placed = answer.with_point(point)
    return placed if verdict_on(answer, TOL) and verdict_on(placed, TOL) else answer


def require_finite(*parts: Floats) -> None:
    """Raise SolverError unless a backend has given a number for every value and multiplier."""
    if not all(np.isfinite(part).all() for part in parts):
        raise SolverError("The solver left a value or a multiplier out. Try another solver.")


def statement(
    builder: Callable[..., object],
    X: ArrayLike | Statement,
    y: ArrayLike | None,
    options: dict[str, Any],
) -> Statement:
    """Return X if it is an SVM already, and else the `SVM` of X, y and `options`.

    `builder` is the function that got these arguments, such as `build_primal`, which errors name.
    """
    caller = builder.__name__
    if y is not None and not isinstance(X, Statement):
        return SVM(X, y, **options).loaded(caller)
    if not isinstance(X, Statement) and not hasattr(X, "svm"):
        raise TypeError(f"{caller} needs the labels: call {caller}(X, y) or {caller}(svm).")
    require_statement(X, caller)
    assert isinstance(X, Statement)
    require_no_options(builder, X, y, options)
    return X.loaded(caller)


def require_no_options(
    builder: Callable[..., object], whole: object, y: object, options: dict[str, Any]
) -> None:
    """Raise TypeError if y or any of `options` was passed along with a complete SVM or problem.

    `whole` is that SVM or cvxpy problem, and `builder` the function that got the arguments.
    """
    caller = builder.__name__
    defaults = builder.__kwdefaults__ or {}
    # An option that was left out is the very object in the signature; an equal one is not.
    extra = [name for name, value in options.items() if value is not defaults[name]]
    if y is not None:
        extra.insert(0, "y")
    if extra and isinstance(whole, Statement):
        raise TypeError(
            f"{caller} got an SVM, which already fixes {listing(extra)}. "
            f"Use {caller}(svm.replace({extra[0]}=...))."
        )
    if extra:
        raise TypeError(f"{caller} got a whole problem. Leave out {listing(extra)}.")
