"""What `Primal` and `Dual` share: the parameter C, safe defaults, and a record of the answer."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import cvxpy as cp
import numpy as np

from svmopt.builders import backends, internals
from svmopt.builders.affine import Affine
from svmopt.builders.interrupts import Interruptible
from svmopt.builders.loss import Cones
from svmopt.builders.printing.rows import Rows
from svmopt.data import inputs
from svmopt.data.arrays import Floats, Matrix, dense, scale_rows
from svmopt.display.sheets import Typeset
from svmopt.errors import SolverError
from svmopt.kkt.conditions import verify
from svmopt.kkt.constant import exactly_constant
from svmopt.models.solution import Solution
from svmopt.problems.plane import Plane
from svmopt.problems.statement import Statement, require_statement
from svmopt.problems.svm import SVM

# A plain solve stops at an answer that passes `verify` at its default tolerance. Failing that, it
# calls one inaccurate that is about as good as Clarabel's own "almost solved", and refuses worse.
CONFIRMED, TOLERABLE = 1e-6, 5e-5
# A claim that there is no optimum is not checked, so an answer nearer than this outweighs it.
_CLAIMED = 0.1
# Options with which cvxpy settles the solver itself.
CHOOSE_A_SOLVER = ("solver_path", "method", "requires_grad", "nlp")
INACCURATE = "Solution may be inaccurate"  # cvxpy's words, which users filter by


class NoOptimumError(SolverError, cp.SolverError):
    """A solve with no solver named tried every setting in vain."""


class Attempt(NamedTuple):
    """One run of a plain solve: how far off it is, and cvxpy's result and statistics."""

    error: float
    result: Any
    stats: Any

    @property
    def stands(self) -> bool:
        return self.error <= TOLERABLE or self.error == _CLAIMED


@dataclass(frozen=True, eq=False)
class Units:
    """The sizes in which a conditioned program counts its objective and its variables."""

    objective: float
    w: Floats | None  # shape (d,), unless there is a kernel
    alpha: Floats  # shape (m,)
    cones: Cones


class Program(Typeset, Interruptible):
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
        cp.Problem.__init__(self, objective, list(constraints))
        self._svm, self.C = svm, C
        self._answer: Callable[[], Solution] | None = None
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

    def solve(self, solver: Any = None, *args: Any, **options: Any) -> Any:
        """Solve as cvxpy does, but by default with ``warm_start=False``.

        With no solver named, Clarabel is tried with one setting after another until `verify`
        confirms its answer. A named solver runs once.

        Raises
        ------
        SolverError
            If no solver was named and no setting gave the optimum. It is cvxpy's error too.
        """
        self._answer, self._failure = None, "raised an error"
        svm = self.svm
        if isinstance(solver, str):
            backends.require_suitable(solver, svm.form.loss.p)
            solver = solver.upper()
        if not args:  # it would keep the options and the scaling of the last solve
            options.setdefault("warm_start", False)
        with warnings.catch_warnings():
            # cvxpy calls every tower of cones an approximation, even one with no error.
            warnings.filterwarnings("ignore", r"Power atom .*error: (0\.00e\+00|\S+e-1[3-9])")
            if solver is None and not any(map(options.get, CHOOSE_A_SOLVER)):
                return self._solve_with_retries(args, options)
            if args:
                return super().solve(solver, *args, **options)
            return super().solve(**options | ({} if solver is None else {"solver": solver}))

    def _solve_with_retries(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        attempts = sorted(self._attempts(args, options), key=lambda attempt: attempt.error)
        best = attempts[0] if attempts and attempts[0].stands else self._vouched_for(attempts)
        if best is None:
            internals.clear(self)
            self._failure = "raised an error"
            raise NoOptimumError(f"No setting of Clarabel gave the optimum. {self._advice()}")
        self.unpack(best.result)
        internals.amend(self, solver_stats=best.stats)
        if self.status in cp.settings.INACCURATE:
            warnings.warn(f"{INACCURATE}. {self._advice()}", stacklevel=3)
        return self.value

    def _attempts(self, args: tuple[Any, ...], options: dict[str, Any]) -> Iterator[Attempt]:
        """Run Clarabel with each setting, under the user's options, until one settles it."""
        deadline, claims = time.monotonic() + options.get("time_limit", math.inf), 0
        for retry in backends.RETRIES:
            if retry:
                internals.forget_solver(self)
            settings = retry | options | {"time_limit": max(deadline - time.monotonic(), 0)}
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", INACCURATE)
                    super().solve(cp.CLARABEL, *args, **settings)
            except cp.SolverError:
                continue
            error, result = self._error(), self.solution
            if is_as_told := options.keys() & backends.STOPPING_RULES.get(self.status, set()):
                error = min(error, TOLERABLE)
            elif self.status in cp.settings.SOLUTION_PRESENT:
                result.status = cp.OPTIMAL if error <= CONFIRMED else cp.OPTIMAL_INACCURATE
            yield Attempt(error, result, self.solver_stats)
            claims += error == _CLAIMED
            if is_as_told or error <= CONFIRMED or claims > 1:
                return

    def _vouched_for(self, attempts: list[Attempt]) -> Attempt | None:
        """Return an attempt that fails the check, if other evidence shows its value to be right."""
        return None

    def _error(self) -> float:
        """Return the least tolerance at which the result of the last solve is right."""
        if self.status in cp.settings.INF_OR_UNB:
            return _CLAIMED if self._can_be(self.status) else math.inf
        try:
            report = verify(self)
            # Beside an optimum of 0 every error is large, so there it is w = 0 that is checked.
            constant = None if report else exactly_constant(self.to_solution(), report)
        except SolverError:
            return math.inf
        except ValueError:  # it cannot measure this edit, so the status is all there is
            return {cp.OPTIMAL: 0.0, cp.OPTIMAL_INACCURATE: TOLERABLE}.get(self.status, math.inf)
        if constant and not constant[0].objective and self.status == cp.OPTIMAL:
            return 0.0
        # The value is that of the variables as they are, before the check repairs them.
        P = report.primal_objective
        drift = abs(float(self.value) - P) / (abs(P) if P and self.C.value else max(abs(P), 1))
        error = max(report.residual, report.kernel_rounding, drift)
        in_value = max(report.relative_gap, report.primal_feasibility, drift)
        # No setting shows a w that the constant loss hides, or undoes the rounding of a kernel.
        is_tolerable = in_value <= TOLERABLE + math.sqrt(report.kernel_rounding)
        return min(error, TOLERABLE) if is_tolerable else error

    def unpack(self, solution: Any) -> None:
        """Take in a solver's result, and keep a copy that no later solve can overwrite."""
        self._answer, self._solved_at = None, {}
        super().unpack(solution)
        self._failure = f"ended with status {self.status!r}"
        self._written |= {variable: _bits(variable) for variable in self._written}
        if self.status in cp.settings.SOLUTION_PRESENT:
            self._answer = self._record(self.svm)
            self._solved_at = {leaf: _bits(leaf) for leaf in (self.C, *self.parameters())}

    def _parameter_bits(self) -> list[bytes]:
        return list(map(_bits, self.parameters()))

    def to_solution(self) -> Solution:
        """Return the answer of the last solve, whatever its quality: `verify` judges that."""
        if self._failure is None:
            raise ValueError("This problem has not been solved yet. Call its solve() first.")
        if self._answer is None:
            raise SolverError(
                f"The last solve {self._failure} and left no solution. {self._advice()}"
            )
        for leaf, bits in (self._solved_at | self._written).items():
            if _bits(leaf) != bits:
                by_hand = ", or check your own values as a Solution" * (leaf in self._written)
                raise ValueError(
                    f"The problem has not been solved since {leaf.name()} changed. "
                    f"Call its solve() again{by_hand}."
                )
        return self._answer()

    def _can_be(self, status: str) -> bool:
        """Return whether the problem may really be infeasible or unbounded, as a solver says."""
        has_hard_rows = self._is_edited or bool(self._svm.form.loss.hard.size)
        return status.startswith(self._if_impossible) and has_hard_rows

    def _advice(self) -> str:
        """Return what to try after a solve that left no solution."""
        if self._is_edited:
            return (
                "Check that the added constraints can all be met and that the objective is "
                "bounded, or try svmopt.solve on the edited primal."
            )
        hint = " If the classes overlap, it says so with a witness." * self._svm.form.is_hard_margin
        return f"Try another solver, or svmopt.solve(problem.svm), which conditions it.{hint}"

    def _record(self, svm: Statement) -> Callable[[], Solution]:
        """Copy the values out of the variables, and return the function that assembles them."""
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
        name = self.solver_stats.solver_name.lower() if self.solver_stats else None
        solution = Solution.of(svm, Plane(form, w, b), alpha, name)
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
        if any(_bits(leaf) != bits for leaf, bits in self._solved_at.items()):
            return svm, "changed since it was solved"
        return svm, self.status or "unsolved"


def _bits(leaf: cp.Variable | cp.Parameter) -> bytes:
    """Return a copy of the value that equals another only if nothing has changed, NaN included."""
    return np.asarray(dense(leaf.value), complex).tobytes()


def numbers(value: Any, size: int = 1) -> Floats:
    """Return a flat copy of a value or a multiplier, or NaNs if the solver gave none."""
    return np.full(size, np.nan) if value is None else np.array(value, float).ravel(order="F")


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
