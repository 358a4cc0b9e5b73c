"""The dual problem.

    maximise    sum_i alpha_i - |sum_i alpha_i y_i x_i|² / 2 - sum_i phi_i(alpha_i)
    subject to  sum_i alpha_i y_i = 0
                alpha_i >= 0

phi is the conjugate of the loss. At p = 1 it is 0, and adds the bound ``alpha_i <= C s_i``. Under a
hard margin it is 0 with no bound. The relatives of the SVM differ only in their `Coefficients`.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, overload

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from svmopt.answers.solution import Solution
from svmopt.builders import loss
from svmopt.builders.affine import AddedRows, Affine, numbers
from svmopt.builders.derived import DerivedDual, EditedDual
from svmopt.builders.parts import Coefficients, Conjugate, DualParts, cost_parameter
from svmopt.builders.primal import Primal
from svmopt.builders.program import Program, require_no_options, solution_from, statement
from svmopt.builders.textbook import Textbook, multiplier_names
from svmopt.data.gram import require_dense_fits
from svmopt.data.kernels import Kernel
from svmopt.data.rows import columns_in_use, on_all_columns, take_columns
from svmopt.display.sheets import Sheet
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.internals import Result, Values
from svmopt.duality.printing.derivation import DerivationLines
from svmopt.duality.symbolic.problem import SymbolicProblem
from svmopt.pickling import State, public
from svmopt.problems.penalty import ElasticNet, Penalty
from svmopt.problems.statement import Statement

# A factor of the kernel matrix adds a variable and a dense equality for each of its columns. That
# is faster than a quadratic form only if it has fewer columns than this share of its rows.
_LOW_RANK = 0.3


def state_dual(
    data: Coefficients, alpha: cp.Expression, root: cp.Expression, added: AddedRows | None = None
) -> DualParts:
    """Return the dual's constraints and its objective without the term ``-|v|² / 2``.

    Here ``v = sum alpha y x``, which is returned too. `root` is ``C**(-1/p)``. `added` holds the
    multipliers and the terms of any affine constraints that were added to the primal.
    """
    # sum alpha
    gain = cp.sum(alpha) if np.all(data.h == 1) else cp.Constant(data.h, name="h") @ alpha
    # sum alpha y x
    v = cp.Constant(data.Z.T, name="Z.T") @ alpha
    # sum alpha y
    sums = [cp.Constant(e, name="y") @ alpha for e in data.e.T]
    if added is not None:
        gain += added.gain
        v += added.v
        sums = [total + more for total, more in zip(sums, added.sums, strict=True)]
    # Python may swap the sides of `total == q`, and with them the sign of the multiplier.
    balances = [total - q == 0 for total, q in zip(sums, data.q, strict=True)]

    soft = data.soft_rows
    bounds = []
    if data.p == 1 and soft.size:
        # alpha <= C s
        bounded = alpha if len(soft) == alpha.size else alpha[soft]
        bounds.append(bounded <= data.C * cp.Constant(data.s[soft], name="s"))
    elif not data.s.all():
        bounds.append(alpha[data.s == 0] == 0)
    if data.p > 1:
        # - sum phi(alpha)
        gain -= loss.conjugate(alpha, root, data.s, data.p, data.cones)
    return DualParts(gain, v, balances, alpha >= 0, bounds)


def state_conjugate(penalty: Penalty, v: cp.Expression) -> Conjugate:
    """Return the conjugate of the penalty at v, which for the SVM is ``|v|² / 2``.

    As a sum of squares it is convex by construction, whereas cvxpy would have to test the matrix
    of ``alpha' A alpha``, and rejects many that are valid.
    """
    if not penalty.l1:
        return Conjugate(_half_square(v, penalty.l2), [])
    # The L1 norm takes up any part of v that is within l1 of 0.
    z = cp.Variable(v.size, name="z")
    box = [z <= 1, z >= -1]
    rest = v - penalty.l1 * z
    if penalty.l2:
        return Conjugate(_half_square(rest, penalty.l2), box, z)
    return Conjugate(cp.Constant(0), [*box, rest == 0], z)  # the multiplier of the last is w


def _suits_quadratic_form(svm: Statement, rank: int) -> bool:
    """Return whether a dual is faster with the kernel matrix than with its factor of this rank."""
    samples = svm.samples
    return svm.kernel is not None and rank > _LOW_RANK * len(samples) and not samples.is_indefinite


def _quadratic_form(svm: Statement, alpha: cp.Variable) -> cp.Expression:
    """Return ``alpha' A alpha`` with the kernel matrix itself, whose factor has shown it convex."""
    form = svm.form
    K = svm.samples.gram()
    if len(form) > len(K):  # a regression has two multipliers for each sample
        signs = sparse.csc_array((form.y, (form.index, np.arange(len(form)))), (len(K), len(form)))
        return cp.quad_form(signs @ alpha, cp.psd_wrap(cp.Constant(K, name="K")))
    A = K[np.ix_(form.index, form.index)] * np.outer(form.y, form.y)
    return cp.quad_form(alpha, cp.psd_wrap(cp.Constant(A, name="A")))


def _half_square(v: cp.Expression, l2: float) -> cp.Expression:
    """Return the cvxpy expression ``|v|² / (2 l2)``."""
    return cp.sum_squares(v if l2 == 1 else v / math.sqrt(l2)) / 2


@overload
def build_dual(
    X: ArrayLike | Statement,
    y: ArrayLike | None = None,
    *,
    C: float = 1.0,
    p: float = 1.0,
    kernel: Kernel = None,
    sample_weight: ArrayLike | None = None,
    penalty: ElasticNet | None = None,
    intercept: bool = True,
) -> Dual: ...
@overload
def build_dual(X: cp.Problem) -> Dual | DerivedDual: ...
def build_dual(
    X: ArrayLike | Statement | cp.Problem,
    y: ArrayLike | None = None,
    *,
    C: float = 1.0,
    p: float = 1.0,
    kernel: Kernel = None,
    sample_weight: ArrayLike | None = None,
    penalty: ElasticNet | None = None,
    intercept: bool = True,
) -> Dual | DerivedDual:
    """Return the dual of an SVM as a cvxpy problem.

    It is ``max sum(alpha) - alpha' A alpha / 2`` with ``y @ alpha == 0`` and alpha >= 0.
    At p = 1, alpha is also at most ``c = C * sample_weight``. For p > 1 the objective loses
    ``sum (p - 1) c (alpha / (p c))**q`` instead, with ``q = p / (p - 1)``. A hard margin has
    neither. Pass the arguments of `SVM`, or one statement of any kind. With a kernel, the limit
    is 10,000 rows.

    Or pass one problem: a `Primal`, edited or not, or any continuous DCP ``cvxpy.Problem``. The
    result is its Lagrangian dual in its own symbols, as `derive` shows it, and shares its
    parameters. The dual of a `Primal` has `alpha`, `multipliers` and ``to_solution()``.

    Examples
    --------
    >>> dual = build_dual([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=10)
    >>> print(f"{dual.solve():.6f} {dual.to_solution().b:.6f}")
    0.250000 -2.000000
    """
    options = {
        "C": C,
        "p": p,
        "kernel": kernel,
        "sample_weight": sample_weight,
        "penalty": penalty,
        "intercept": intercept,
    }
    if not isinstance(X, cp.Problem):
        return Dual(statement(build_dual, X, y, options))
    require_no_options(build_dual, X, y, options)
    if not isinstance(X, Primal):
        return DerivedDual(symbolic(X))
    if X.edits.is_conic or X.edits.parameters:
        return EditedDual(X)
    return Dual(X.svm, X.C, X.affine, X if X.is_edited else None)


def symbolic(problem: cp.Problem) -> SymbolicProblem:
    """Return a cvxpy problem in the symbols in which its dual is derived."""
    if isinstance(problem, Primal):
        return problem.textbook().problem
    return SymbolicProblem(problem.objective, problem.constraints)


@public
class Dual(Program):
    """The dual as an ordinary cvxpy problem, in the user's units. See `build_dual`.

    Attributes
    ----------
    alpha : cvxpy.Variable
        A regression has one on each side of its tube, and this is their difference.
    multipliers : list of cvxpy.Variable
        One for each added constraint, in its shape. That of an equality is free.
    C : cvxpy.Parameter
        Set ``C.value`` and solve again; nothing is recompiled.
    constraints : list
        ``y @ alpha == 0``, whose multiplier is b, and its like for rho or epsilon; ``alpha >= 0``;
        the upper bounds; and under an L1 penalty those on ``w(alpha)``. These last are stated with
        a variable z in [-1, 1], so that the data occur once. ``l1 * z`` is the v of `derive`.
    """

    _if_impossible = cp.UNBOUNDED

    def __init__(
        self,
        svm: Statement,
        C: cp.Parameter | None = None,
        affine: Affine | None = None,
        edited: Primal | None = None,
    ) -> None:
        if svm.kernel is not None:
            require_dense_fits(len(svm.samples), "The dual with a kernel")
        C = cost_parameter(svm.form) if C is None else C
        data = Coefficients.of_statement(svm, C)
        alpha = cp.Variable(len(svm.form), name="alpha")
        # An empty sparse column has v_j = w_j = 0, and is left out.
        columns = columns_in_use(data.Z, *([] if affine is None else [affine.entries.G]))
        data = replace(data, Z=take_columns(data.Z, columns))
        added = None
        if affine is not None:
            edited = _with_constraints(svm, affine) if edited is None else edited
            added = affine.dual_rows(svm.basis, columns, multiplier_names(edited.edits.constraints))
        self._root = loss.root_of(C, data.p)

        parts = state_dual(data, alpha, self._root, added)
        if _suits_quadratic_form(svm, rank=data.Z.shape[1]):
            conjugate = Conjugate(_quadratic_form(svm, alpha) / 2, [])
        else:
            conjugate = state_conjugate(data.penalty, parts.v)
        objective = cp.Maximize(parts.gain - conjugate.value)
        signs = [parts.sign, *(added.signs if added else [])]
        # At C = 0, phi is infinite for every alpha but 0, which a power of C cannot say.
        at_zero = [loss.zero_if_no_cost(alpha, C)] if data.p > 1 else []
        constraints = [*parts.balances, *signs, *parts.bounds, *at_zero, *conjugate.constraints]

        self.alpha: cp.Expression = svm.by_sample(alpha, signed=True)
        self.multipliers: list[cp.Variable] = added.multipliers if added else []
        self._alpha = alpha
        self._columns = columns
        self._parts = parts
        self._conjugate = conjugate
        self._affine = affine
        self._edited = edited
        self._signs = signs
        self._state(svm, C, objective, constraints)

    @property
    def is_edited(self) -> bool:
        """Whether this is the dual of a primal with added constraints."""
        return self._affine is not None

    @property
    def affine(self) -> Affine | None:
        """The constraints that were added to the primal, as they stood when this was built."""
        return self._affine

    def sheet(self) -> Sheet:
        """Return this dual laid out for printing, as it is derived from the textbook's primal."""
        edited = self._edited
        textbook = Textbook(self._svm, self.C) if edited is None else edited.textbook(self.C)
        return Sheet(DerivationLines(textbook.problem).dual())

    def derivative(self) -> None:
        """Propagate the parameters' ``delta`` to the variables' ``delta``, as cvxpy does.

        The dual holds ``C**(-1/p)`` as a separate parameter, so its change is first set from C's.
        """
        self._root.delta = self._root_slope() * (self.C.delta or 0.0)
        super().derivative()

    def backward(self) -> None:
        """Set each parameter's ``gradient`` from the variables' ``gradient``, as cvxpy does.

        The dual holds ``C**(-1/p)`` as a separate parameter, whose gradient gives C's by the chain
        rule.
        """
        super().backward()
        if self._root.gradient is not None:
            self.C.gradient = self._root_slope() * self._root.gradient

    def _root_slope(self) -> float:
        """Return the derivative of ``C**(-1/p)`` with respect to C."""
        if not self.C.value:
            return math.nan
        return -self._root.value / (self._svm.form.loss.p * self.C.value)

    def _read(self, result: Result) -> Solution:
        """Return a cvxpy solver's values and multipliers as a `Solution`."""
        svm = self.svm
        value_of = Evaluation(result.primal_vars)
        alpha = numbers(value_of(self._alpha))
        # Read b from the multiplier of y @ alpha == 0: a free support vector need not exist.
        b = svm.basis @ numbers([result.dual_vars.get(c.id) for c in self._parts.balances])
        if svm.kernel is not None:
            w = svm.form.combine(alpha)
        else:
            if svm.form.penalty.l2:
                w = svm.form.penalty.minimiser(numbers(value_of(self._parts.v)))
            else:
                w = numbers(result.dual_vars.get(self._conjugate.constraints[-1].id))
            w = on_all_columns(w, self._columns, svm.X.shape[1])
        if self._affine is not None:
            alpha = np.r_[alpha, self._affine.by_row([value_of(v) for v in self.multipliers])]
        return solution_from(svm, w, b, alpha, self._affine)

    def _values_of(self, solution: Solution) -> tuple[Values, Values]:
        """Return a solution as cvxpy's values of the variables and multipliers, by their ids."""
        svm = self.svm
        point = solution.point
        form = solution.form
        values = {self._alpha.id: solution.multipliers[form.data_rows].copy()}
        for variable, value in zip(self.multipliers, solution.edit.multipliers, strict=True):
            values[variable.id] = np.array(value)

        # The multipliers of the dual are the primal's variables, and the slacks of its constraints.
        u = point.shortfalls[form.data_rows]
        b = np.linalg.solve(svm.basis, [svm.samples.centre_score(point.w, b) for b in point.b])
        excesses = [np.maximum(-u, 0)]
        if self._affine is not None:
            excesses += self._affine.slacks(point.w, point.b)
        pairs = list(zip(self._parts.balances, b, strict=True))
        pairs += zip(self._signs, excesses, strict=False)
        if form.loss.p == 1 and math.isfinite(form.loss.C):
            pairs.append((self._parts.bounds[0], point.slacks(u)))

        z = self._conjugate.z
        if z is not None:
            l1 = form.penalty.l1
            w = point.w[self._columns]
            values[z.id] = np.clip(Evaluation(values)(self._parts.v) / l1, -1, 1)
            of_box = [l1 * np.maximum(w, 0), l1 * np.maximum(-w, 0), w]
            pairs += zip(self._conjugate.constraints, of_box, strict=False)
        multipliers = {constraint.id: np.zeros(constraint.shape) for constraint in self.constraints}
        return values, multipliers | {constraint.id: value for constraint, value in pairs}

    def __reduce__(self) -> tuple[Any, ...]:
        if self._affine is None:
            return super().__reduce__()
        return object.__new__, (Dual,), {"svm": self.svm, "added": self._affine.to_state()}

    def __setstate__(self, state: State) -> None:
        Dual.__init__(self, state["svm"], None, Affine.from_state(state["added"]))

    def __copy__(self) -> Dual:
        return Dual(self.svm, None, self._affine, self._edited)


def _with_constraints(svm: Statement, affine: Affine) -> Primal:
    """Return the primal of `svm` with constraints of which only the coefficients are known."""
    primal = Primal(svm)
    parts = primal.edits.parts
    return primal.subject_to(*affine.constraints(parts.w, parts.b, svm.basis))
