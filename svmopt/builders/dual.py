"""The dual problem."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from svmopt.builders import loss
from svmopt.builders.affine import Affine, numbers
from svmopt.builders.conic_dual import ConicDual
from svmopt.builders.primal import Primal
from svmopt.builders.printing import textbook
from svmopt.builders.program import (
    Program,
    Units,
    cost_parameter,
    intercept_terms,
    require_no_options,
    rows_of,
    statement,
)
from svmopt.data.arrays import Floats
from svmopt.data.gram import require_dense_fits
from svmopt.data.kernels import Kernel
from svmopt.display.sheets import Sheet
from svmopt.duality.evaluation import Evaluation
from svmopt.duality.internals import Result, Values
from svmopt.duality.snapshot import Snapshot
from svmopt.models.solution import Solution
from svmopt.problems.penalty import ElasticNet
from svmopt.problems.statement import Statement

# A conditioned alpha is near 1. Its bound can be 1e50, which wrecks an interior-point start.
_SLACK_BOUND = 2.0**20


def build_dual(
    X: Any,
    y: Any = None,
    *,
    C: float = 1.0,
    p: float = 1.0,
    kernel: Kernel = None,
    sample_weight: Any = None,
    penalty: ElasticNet | None = None,
    intercept: bool = True,
) -> Any:
    """Return ``max sum(alpha) - alpha' A alpha / 2`` with ``y @ alpha == 0`` and alpha >= 0.

    At p = 1, alpha is also at most ``c = C * sample_weight``. For p > 1 the objective loses
    ``sum (p - 1) c (alpha / (p c))**q`` instead, with ``q = p / (p - 1)``. A hard margin has
    neither. Pass the arguments of `SVM`, or one statement of any kind. With a kernel, the limit
    is 10,000 rows.

    Or pass one problem. A `Primal` with affine constraints on w and b gives this dual with one
    more multiplier for each. Any other edit, or any continuous DCP ``cvxpy.Problem``, gives the
    dual of its conic form. The dual of a `Primal` shares its C, unless it is such a conic dual.
    Once any other parameter has changed, the dual refuses to solve, and must be built again.

    Examples
    --------
    >>> dual = build_dual([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=10)
    >>> print(f"{dual.solve():.6f} {dual.to_solution().b:.6f}")
    0.250000 -2.000000
    """
    given = {"C": C, "p": p, "kernel": kernel, "sample_weight": sample_weight}
    given |= {"penalty": penalty, "intercept": intercept}
    defaults = build_dual.__kwdefaults__ or {}
    if not isinstance(X, cp.Problem):
        return Dual(statement("build_dual", X, y, defaults, **given))
    require_no_options("build_dual", X, y, defaults, given)
    if isinstance(X, Primal) and not X.conic_edit:
        dual = Dual(X.svm, None, X.affine, X.C)
        dual.depends_on(X.added_parameters)
        return dual
    conic = ConicDual(
        X.snapshot if isinstance(X, Primal) else Snapshot.of(X.objective, X.constraints)
    )
    conic.depends_on(X.parameters())
    return conic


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
        the upper bounds; and under an L1 penalty those on ``w(alpha)``.
    """

    _if_impossible = cp.UNBOUNDED

    def __init__(
        self,
        svm: Statement,
        _units: Units | None = None,
        _affine: Affine | None = None,
        _C: cp.Parameter | None = None,
    ) -> None:
        if svm.kernel is not None:
            require_dense_fits(len(svm.samples), "The dual with a kernel")
        form = svm.form
        C = cost_parameter(svm) if _C is None else _C
        s, p = form.loss.weights, form.loss.p
        size, unit = (_units.objective, _units.alpha) if _units else (1.0, np.ones(len(form)))
        a = cp.Variable(len(form), name="alpha")
        alpha = cp.multiply(unit, a) if _units else a

        top, terms = unit.max(), intercept_terms(svm, C)
        balances = [cp.Constant(e * unit / top, name="y") @ a for e, _ in terms]
        gain = cp.sum(alpha) if np.all(form.h == 1) else cp.Constant(form.h, name="h") @ alpha
        # A = Z Zᵀ is convex by construction, where quad_form would have to test it and often fails.
        v, signs = cp.Constant(rows_of(svm).T, name="Z.T") @ alpha, [a >= 0]
        self._affine, self._is_edited = _affine, bool(_affine)
        self.multipliers: list[cp.Variable] = []
        if _affine:  # each constraint enters as a row does, with no upper bound
            G, g, h = _affine.entries
            self.multipliers, added, more = _affine.multipliers()
            columns = zip(balances, (g @ svm.basis).T, strict=True)
            balances = [total + cp.Constant(e, name="g") @ added for total, e in columns]
            gain += cp.Constant(np.where(np.isinf(h), 0, h), name="h") @ added
            v, signs = v + cp.Constant(G.T, name="G.T") @ added, signs + more
        constraints = [total == q / top for total, (_, q) in zip(balances, terms, strict=True)]
        constraints += signs

        is_soft = np.isfinite(s) & math.isfinite(C.value)
        soft = a if is_soft.all() else a[is_soft] if is_soft.any() else None
        self._upper_bound = self._free = None
        if soft is not None and not form.loss.is_smooth:
            share = np.minimum(s / unit, _SLACK_BOUND / C.value) if _units else s
            self._upper_bound = soft <= C * cp.Constant(share[is_soft], name="s")
            constraints.append(self._upper_bound)
        elif not s.all():
            constraints.append(a[s == 0] == 0)
        self._root = cp.CallbackParam(
            lambda: float(C.value) ** (-1 / p) if C.value else 0.0, nonneg=True, name="C^(-1/p)"
        )
        if _units:  # phi(alpha; s) / size = phi(alpha / size; s / size)
            gain /= size
        if form.loss.is_smooth and _units:
            gain -= loss.conjugate(alpha / size, self._root, s / size, p, _units.cones)
        elif form.loss.is_smooth:
            gain -= loss.conjugate(alpha, self._root, s, p, loss.cones_for(p))
            # At C = 0, phi is infinite for every alpha but 0. Otherwise this says 0 <= 1.
            off = cp.CallbackParam(lambda: float(C.value == 0), nonneg=True, name="[C = 0]")
            constraints.append(off * cp.sum(soft) <= 1 - off)

        self._v = v
        l1, l2 = form.penalty.l1, form.penalty.l2
        if l1:  # the part of v within l1 of 0 costs nothing
            free = self._free = cp.Variable(v.size, name="z")
            constraints += [free <= 1, free >= -1]
            v = v - l1 * free
        self._w_unit: Floats | float | None = None
        if _units or not l2:
            # The multiplier of this equation is w too. At a large C, w(alpha) cancels badly, and
            # under pure L1 there is none.
            root, w = math.sqrt(size), cp.Variable(v.size, name="w")
            unit_of_w = _units.w if _units else 1.0
            scale = 1 / root if unit_of_w is None else np.minimum(1 / root, unit_of_w / size)
            constraints.append(cp.multiply(scale, v) == cp.multiply(scale * root * l2**0.5, w))
            v, self._w_unit = w, None if unit_of_w is None else size * scale
        elif l2 != 1:
            v = v / math.sqrt(l2)

        self.alpha, self._multipliers = svm.by_sample(alpha, signed=True), alpha
        self._b_unit, self._is_soft = size / top, is_soft
        self._state(svm, C, cp.Maximize(gain - cp.sum_squares(v) / 2), constraints)

    @property
    def affine(self) -> Affine | None:
        """The constraints that were added to the primal, as they stood when this was built."""
        return self._affine

    def sheet(self) -> Sheet:
        """Return the textbook's dual, without the variables that only serve to state it."""
        return textbook.dual(self._symbols(), self._affine, self.multipliers)

    def derivative(self) -> None:
        """Apply the derivative as cvxpy does, which cannot see that ``C**(-1/p)`` follows C."""
        self._root.delta = self._root_slope() * (self.C.delta or 0.0)
        super().derivative()

    def backward(self) -> None:
        """Compute gradients as cvxpy does, and carry that of ``C**(-1/p)`` on to C."""
        super().backward()
        if self._root.gradient is not None:
            self.C.gradient = self._root_slope() * self._root.gradient

    def _root_slope(self) -> float:
        return (
            -self._root.value / (self._svm.form.loss.p * self.C.value) if self.C.value else math.nan
        )

    def _read(self, result: Result) -> Solution:
        svm, at = self.svm, Evaluation(result.primal_vars)
        multipliers = [result.dual_vars.get(c.id) for c in self.constraints]
        alpha = numbers(at(self._multipliers))
        # Read b from the multiplier of y @ alpha == 0: a free support vector need not exist.
        b = self._b_unit * svm.basis @ numbers(multipliers[: len(svm.form.q)])
        if self._affine:
            alpha = np.r_[alpha, self._affine.by_row([at(v) for v in self.multipliers])]
        if self._w_unit is not None:
            w = self._w_unit * numbers(multipliers[-1])
        elif self._affine:
            w = svm.form.penalty.minimiser(numbers(at(self._v)))
        else:
            w = svm.form.penalty.minimiser(replace(svm.form, samples=svm.samples).combine(alpha))
        return self._assemble(svm, w, b, alpha, self._affine)

    def _values_of(self, solution: Solution) -> tuple[Values, Values]:
        svm, plane, form = self.svm, solution.plane, solution.form
        values = {variable.id: np.zeros(variable.shape) for variable in self.variables()}
        values[self._multipliers.id] = solution.multipliers[form.own].copy()
        for variable, value in zip(self.multipliers, solution.edit.multipliers, strict=True):
            values[variable.id] = np.array(value)

        # The multipliers of the dual are the primal's variables, and the slacks of its constraints.
        u = plane.shortfalls[form.own]
        centred = [svm.samples.centre_score(plane.w, b) for b in plane.b]
        leading = [*np.linalg.solve(svm.basis, centred), np.maximum(-u, 0)]
        if self._affine:
            leading += self._affine.slacks(plane.w, plane.b)
        multipliers = {c.id: np.zeros(c.shape) for c in self.constraints}
        multipliers |= {c.id: value for c, value in zip(self.constraints, leading, strict=False)}
        if self._upper_bound is not None:
            multipliers[self._upper_bound.id] = plane.slacks(u)[self._is_soft]
        if self._free is not None:
            v = Evaluation(values)(self._v)
            values[self._free.id] = np.clip(v / form.penalty.l1, -1, 1)
        if self._w_unit is not None:
            multipliers[self.constraints[-1].id] = plane.w / self._w_unit
        return values, multipliers

    def __reduce__(self) -> tuple[Any, ...]:
        return Dual, (self.svm, None, self._affine)
