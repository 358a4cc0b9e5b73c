"""The primal problem.

    minimise    |w|² / 2 + C sum_i s_i xi_i**p
    subject to  y_i (w @ x_i + b) >= 1 - xi_i
                xi_i >= 0

The relatives of the SVM differ only in the `Coefficients` of these three lines, and in a linear
cost q on their intercepts.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from weakref import WeakValueDictionary

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from svmopt.answers.completion import Vector
from svmopt.answers.expansion import COEFFICIENTS
from svmopt.answers.solution import Solution
from svmopt.builders import loss
from svmopt.builders.affine import Affine
from svmopt.builders.backends import Options
from svmopt.builders.edits import Edits, FeatureMatrix
from svmopt.builders.feature_space import FeatureSpace
from svmopt.builders.first_runs import FirstRuns
from svmopt.builders.parts import Coefficients, PrimalParts, cost_parameter
from svmopt.builders.program import Program, statement
from svmopt.builders.retries import TOL, Attempt, NoOptimumError, Retried
from svmopt.builders.scores import named_rows
from svmopt.builders.textbook import Textbook
from svmopt.data import inputs
from svmopt.data.arrays import Indices, frozen, take_rows
from svmopt.data.kernels import Kernel
from svmopt.display.sheets import Sheet
from svmopt.display.words import shortened
from svmopt.duality.internals import Result, Values
from svmopt.duality.printing.problems import primal_sheet
from svmopt.duality.runs import Run
from svmopt.pickling import public
from svmopt.problems.penalty import ElasticNet, Penalty
from svmopt.problems.statement import Data, Statement
from svmopt.solvers.clock import Clock

# The w, intercepts and slacks of every primal in existence, by their ids.
_SVM_VARIABLES: WeakValueDictionary[int, cp.Expression] = WeakValueDictionary()


def state_primal(
    data: Coefficients, w: cp.Expression, b: list[cp.Variable], Zw: cp.Expression | None = None
) -> PrimalParts:
    """Return the objective and the constraints of the primal in the variables w and b.

    `Zw` is ``y * (w @ x)`` on the stated rows, if that is not to be written as a matrix times w.
    """
    rows, soft = data.stated_rows, data.soft_rows

    # y (w @ x + b)
    margins = cp.Constant(take_rows(data.Z, rows), name="yX") @ w if Zw is None else Zw
    for intercept, e in zip(b, data.e.T, strict=True):
        margins += cp.Constant(e[rows], name="y") * intercept
    h = cp.Constant(data.h[rows], name="h") if np.ptp(data.h) else data.h[0]

    # |w|² / 2 + q @ b
    objective = state_penalty(data.penalty, w)
    for intercept, q in zip(b, data.q, strict=True):
        if isinstance(q, cp.Expression) or q != 0:
            objective += q * intercept

    if not soft.size:  # a hard margin has no slack
        xi = cp.Constant(np.zeros(len(data.h)))
        return PrimalParts(w, b, xi, None, objective, margins >= h, [], rows, soft)

    # + C sum s xi**p
    xi = slack = cp.Variable(len(soft), name="xi")
    objective += loss.value(slack, data.C, data.s[soft], data.p, data.cones)
    if len(soft) < len(rows):  # a row of infinite cost is a constraint, and has no slack
        xi = sparse.eye_array(len(rows), format="csc")[:, soft] @ slack
    return PrimalParts(w, b, xi, slack, objective, margins >= h - xi, [slack >= 0], rows, soft)


def state_penalty(penalty: Penalty, w: cp.Expression) -> cp.Expression:
    """Return ``l1 |w|_1 + l2 |w|² / 2``, without a term or a factor that has no effect."""
    if not penalty.l2:
        return penalty.l1 * cp.norm1(w)
    square = cp.sum_squares(w if penalty.l2 == 1 else math.sqrt(penalty.l2) * w) / 2
    return penalty.l1 * cp.norm1(w) + square if penalty.l1 else square


def build_primal(
    X: ArrayLike | Statement,
    y: ArrayLike | None = None,
    *,
    C: float = 1.0,
    p: float = 1.0,
    kernel: Kernel = None,
    sample_weight: ArrayLike | None = None,
    penalty: ElasticNet | None = None,
    intercept: bool = True,
) -> Primal:
    """Return the primal of an SVM as a cvxpy problem.

    It is ``min |w|²/2 + C sum s xi**p`` with ``y (X w + b) >= 1 - xi`` and xi >= 0.
    Pass the arguments of `SVM`, or one statement of any kind. At ``C=math.inf`` there is no slack.

    With a kernel, w lies in the span of the rows that the primal scores, of which there may be
    10,000. An edit can then use the scores and the 2-norm of w, but not its single entries.

    Examples
    --------
    >>> primal = build_primal([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=10)
    >>> print(f"{primal.solve():.6f}", primal.w.value.round(6))
    0.250000 [0.5 0.5]
    """
    options = {
        "C": C,
        "p": p,
        "kernel": kernel,
        "sample_weight": sample_weight,
        "penalty": penalty,
        "intercept": intercept,
    }
    return Primal(statement(build_primal, X, y, options))


@public
class Primal(Program):
    """The primal as an ordinary cvxpy problem, in the user's units. See `build_primal`.

    Attributes
    ----------
    w, b, xi : cvxpy.Variable
        Under a hard margin `xi` is the constant 0, and so is `b` with no intercept. A regression
        has a slack on each side of its tube, and `xi` is their sum. With a kernel, w holds
        coordinates in an arbitrary basis of the feature space, and only its norm has a meaning.
    rho, epsilon : cvxpy.Variable
        Where the statement has them as variables.
    C : cvxpy.Parameter
        Set ``C.value`` and solve again; nothing is recompiled.
    rows : ndarray of int, shape (n,)
        The number of each training row in the user's data. Inside a fold these are the fold's
        training rows, so that an edit can select its own data by ``groups[primal.rows]``.
    constraints : list
        The margins, whose multipliers are alpha; ``xi >= 0``, whose multipliers are beta; and
        then any that were added. A hard margin has no row for a sample of zero weight.
    """

    _if_impossible = cp.INFEASIBLE
    w: cp.Variable
    b: cp.Expression
    xi: cp.Expression
    rho: cp.Variable
    epsilon: cp.Variable
    rows: Indices

    def __init__(self, svm: Statement, rows: ArrayLike | None = None) -> None:
        self.rows = _as_row_numbers(rows, svm.X.shape[0])
        C = cost_parameter(svm.form)
        intercepts = [cp.Variable(name=name) for name in svm.intercepts]
        self._space = None if svm.kernel is None else FeatureSpace(svm)
        if self._space is None:
            w = cp.Variable(svm.X.shape[1], name="w")
            parts = state_primal(Coefficients.of_statement(svm, C), w, intercepts)
        else:
            parts = _state_with_kernel(svm, C, self._space, intercepts)

        self._variable_ids: set[int] = set()  # of w, b and xi, here and in every edit of this
        self._named_variables = {"b": _b_of(svm, intercepts), "xi": svm.by_sample(parts.xi)}
        self._named_variables |= dict(zip(svm.intercepts, intercepts, strict=True))
        self._assemble(svm, C, Edits(parts))

    def _assemble(
        self, svm: Statement, C: cp.Parameter, stated: Edits, earlier: Edits | None = None
    ) -> None:
        """Initialise this cvxpy problem from the primal's objective, constraints and edits.

        `stated` holds them as the user wrote them. With a kernel they are restated in the span of
        the scored rows, which is taken from the `earlier` edits if it is the same.
        """
        edits = stated if self._space is None else self._space.restate(stated, earlier)
        self._stated = stated
        self.edits = edits
        parts = edits.parts
        for variable in (parts.w, *parts.b, *parts.xi.variables()):
            _SVM_VARIABLES[variable.id] = variable
            self._variable_ids.add(variable.id)
        self._named_variables = self._named_variables | {"w": parts.w}
        self.__dict__.update(self._named_variables)
        objective = cp.Minimize(sum(edits.terms, parts.objective))
        self._state(svm, C, objective, [parts.margins, *parts.signs, *edits.constraints])

    def _require_own_variables(self, edits: Edits) -> None:
        """Raise ValueError if an added term or constraint uses another primal's w, b or xi."""
        for edit in (*edits.terms, *edits.constraints):
            for variable in edit.variables():
                if variable.id in _SVM_VARIABLES and variable.id not in self._variable_ids:
                    raise ValueError(
                        f"`{shortened(edit)}` reads the {variable.name()} of another primal, and "
                        "so would not act on this one. Take w, b, xi and decision_function from "
                        "the primal that is edited."
                    )

    def decision_function(self, X: Data = None) -> cp.Expression:
        """Return the scores ``f(x) = w @ x + b`` as a cvxpy expression, with an entry for each row.

        The rows are those of X, and by default the training rows. A data frame's columns are
        matched by name. To name the rows in print, pass ``cvxpy.Constant(X_u, name="X_u")``.
        With a kernel, w expands over every row whose score an edit uses.

        Examples
        --------
        >>> primal = build_primal([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=10)
        >>> f = primal.decision_function([[2, 3]])
        >>> print(f"{primal.subject_to(f == 0).solve():.6f}")
        0.500000
        """
        name, rows = ("X", self._svm.X) if X is None else named_rows(self._svm, X)
        if self._space is None:
            products = cp.Constant(rows, name=name) @ self.w
        else:
            products = self._space.training if X is None else self._space.products(name, rows)
        return products + self.b if self.b.variables() else products

    def subject_to(self, *constraints: cp.Constraint) -> Primal:
        """Return a new, unsolved problem with more DCP constraints, in any variables.

        It shares its variables and `C` with this one, and each keeps its own answer for
        `to_solution`. Those that are affine in w and b become rows of the standard form.

        Examples
        --------
        >>> primal = build_primal([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=10)
        >>> print(f"{primal.subject_to(primal.w[0] == 0).solve():.6f}")
        0.500000
        """
        return self._edited(self._stated.subject_to(constraints))

    def plus(self, term: cp.Expression) -> Primal:
        """Return a new, unsolved problem with a convex scalar added to the objective.

        It shares its variables and `C` with this one, as after `subject_to`.

        Examples
        --------
        >>> primal = build_primal([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=10)
        >>> print(f"{primal.plus(cp.norm1(primal.w)).solve():.6f}")
        1.250000
        """
        return self._edited(self._stated.plus(term))

    def _edited(self, edits: Edits) -> Primal:
        """Return a new primal whose added terms and constraints are `edits`.

        It shares its variables and C with this one.
        """
        self._require_own_variables(edits)
        other = object.__new__(Primal)
        other.rows = self.rows
        other._named_variables = self._named_variables
        other._variable_ids = self._variable_ids
        other._space = self._space
        other._assemble(self.svm, self.C, edits, self.edits)
        other._written = self._written
        return other

    @property
    def is_edited(self) -> bool:
        """Whether any constraint or term has been added."""
        return bool(self.edits.terms or self.edits.constraints)

    @property
    def feature_matrices(self) -> list[FeatureMatrix]:
        """The name and the coordinates F of each set of rows that is scored as ``F @ w + b``.

        The training rows come first, under the name "X". For two sets, ``F @ G.T`` is the matrix of
        their kernel values. The list is empty with the linear kernel.
        """
        return list(self.edits.feature_matrices)

    @property
    def affine(self) -> Affine | None:
        """The coefficients of the added constraints, at their parameters' present values.

        It is None if nothing was added, or anything but affine constraints on w and b.
        """
        return self.edits.affine(self._svm)

    def textbook(self, C: cp.Parameter | None = None) -> Textbook:
        """Return this problem as it is printed and dualised, with another `C` if one is given."""
        return Textbook(self._svm, self.C if C is None else C, self.edits, self._named_variables)

    def sheet(self) -> Sheet:
        """Return this problem for printing: the textbook's primal, and whatever was added to it."""
        textbook = self.textbook()
        return primal_sheet(textbook.problem, len(textbook.rows))

    def solution_by_retries(self) -> Solution:
        """Return the answer that ``solve()`` would find, without writing to the variables."""
        run = self._best_attempt({"warm_start": False}).run
        if not run.has_point:
            raise NoOptimumError(f"The primal is {run.result.status}. {self._advice()}")
        return self.solution_of(run)

    def answer_at(
        self,
        alpha: Vector | None,
        b: float | None,
        w: Vector | None,
        values: Mapping[str, ArrayLike],
    ) -> Solution:
        """Return a user's own alpha, b and w as a `Solution` of this primal.

        With added terms or constraints, it takes w and b but no alpha, and `values` gives any other
        variables by name. This serves ``Solution(primal, alpha=alpha, b=b, w=w, values=values)``.
        """
        if not self.is_edited:
            return Solution(self.svm, alpha=alpha, b=b, w=w, values=values or None)
        needed = "w" if self._space is None else f'values={{"{COEFFICIENTS}": c}}'
        lacks_w = w is None and self._space is None
        if alpha is not None or lacks_w or (b is None and self.edits.parts.b):
            raise TypeError(
                f"An answer to an edited primal takes {needed} and b, and finds alpha itself."
            )
        return self.edits.complete(self.svm, self.snapshot, w, b, values)

    def _share_values(self) -> None:
        """Give the user's own expressions their values, where a kernel made this restate them."""
        if self._space and self.edits.span:
            self._space.record(self.edits.span, self.w)

    def _read(self, result: Result) -> Solution:
        """Return a cvxpy solver's values and multipliers as a `Solution`."""
        snapshot = self.snapshot if self.edits.is_conic and self.edits.has_dual else None
        return self.edits.read(self.svm, snapshot, result)

    def _values_of(self, solution: Solution) -> tuple[Values, Values]:
        """Return a solution as cvxpy's values of the variables and multipliers, by their ids."""
        return self.edits.write(self.svm, solution)

    def _solve_with_retries(self, options: Options) -> float:
        """Try solver settings until a result passes the optimality check, and return its objective.

        Raises NoOptimumError at once if an added constraint has integer variables.
        """
        self.edits.require_continuous()
        return super()._solve_with_retries(options)

    def first_runs(self, tol: float, clock: Clock) -> FirstRuns:
        """Return the solves of this edited primal that bring their own dual point."""
        return FirstRuns(self.svm, self.edits, self.snapshot, tol, clock)

    def _first_attempts(self, clock: Clock) -> Iterator[Attempt]:
        """Yield the `first_runs`, if there are added terms or non-affine constraints.

        Each is checked by its own dual point. The next run costs less than a search for another.
        """
        if not (self.edits.is_conic and self.edits.has_dual):
            return
        for run in self.first_runs(TOL, clock).by(None):
            yield self._judged(run, 0.0)

    def _by_another_method(self, latest: Run | None, seconds: float) -> Run | None:
        """Solve by a fallback method within `seconds`, and return its run, or None if it fails.

        The method is svmopt's native solver. With added terms or non-affine constraints it is
        Clarabel, on the problem rescaled by the values of the `latest` run.
        """
        if self.edits.is_conic:
            return Retried._by_another_method(self, latest, seconds)
        return super()._by_another_method(latest, seconds)

    def __reduce__(self) -> tuple[Callable[..., Program], tuple[object, ...]]:
        if self.is_edited:
            raise TypeError(
                "An edited primal cannot be copied or pickled. Copy the plain one and edit the "
                "copy, or pickle to_solution()."
            )
        return type(self), (self.svm, self.rows)


def _b_of(svm: Statement, intercepts: list[cp.Variable]) -> cp.Expression:
    """Return the b of ``f(x) = w @ x + b``, given the variables of ``svm.intercepts``."""
    factors = svm.basis.mean(axis=0) if intercepts else ()
    terms = [factor * v for factor, v in zip(factors, intercepts, strict=True) if factor]
    return cp.sum(terms) if terms else cp.Constant(0)


def _state_with_kernel(
    svm: Statement, C: cp.Parameter, space: FeatureSpace, b: list[cp.Variable]
) -> PrimalParts:
    """Return the primal of a kernel SVM, with a placeholder for the training rows' products."""
    data = Coefficients.of_statement(svm, C, space.span.training)
    rows = data.stated_rows
    samples = svm.form.index[rows]
    products: cp.Expression = space.training
    if not np.array_equal(samples, np.arange(products.size)):
        products = products[samples]
    Zw = cp.multiply(cp.Constant(svm.form.y[rows], name="y"), products)
    return state_primal(data, space.w, b, Zw)


def _as_row_numbers(rows: ArrayLike | None, n: int) -> Indices:
    """Check the numbers of n training rows and return them read-only. None gives 0 to n - 1."""
    numbers = np.arange(n) if rows is None else inputs.as_column(rows, "rows", n, "rows")
    if numbers.dtype.kind not in "iu":
        raise TypeError(f"rows must hold the whole numbers of the rows, not {numbers.dtype}.")
    return frozen(numbers.astype(np.intp))
