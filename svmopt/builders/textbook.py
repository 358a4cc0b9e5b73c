"""The primal of any statement in a textbook's symbols, for printing and for deriving its dual.

A builder multiplies the labels into the data and stacks all margin constraints, which compiles
fastest. Here the same standard form is stated with X, y, C, nu and epsilon as named constants. A
symbol is used only where it has the form's own numbers.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from numbers import Real

import cvxpy as cp
import numpy as np
from scipy import sparse

from svmopt.builders import loss
from svmopt.builders.edits import Edits
from svmopt.builders.parts import cost_parameter
from svmopt.data.arrays import EPSILON, Floats, take_rows
from svmopt.display.words import shown
from svmopt.duality.snapshot import Node, TreeCopy
from svmopt.duality.symbolic.described import Described
from svmopt.duality.symbolic.problem import Features, SymbolicProblem
from svmopt.problems.classification import BinaryClassification
from svmopt.problems.statement import Statement

_ROUNDING = 8 * EPSILON  # by which two ways to compute one coefficient may differ


class Textbook:
    """A statement's primal as a textbook writes it, with whatever a user has added to it.

    Parameters
    ----------
    C : cvxpy.Parameter, optional
    edits : Edits, optional
        The parts and the edits of a `Primal`, whose variables are then used.
    offered : mapping, optional
        That primal's expressions "b" and "xi", which its edits may hold.

    Attributes
    ----------
    margins : list of cvxpy.Constraint
        One constraint, or in a regression one for each side of the tube.
    rows : ndarray of int
        The samples that have margin constraints: all, or those of positive weight.
    problem : SymbolicProblem
    """

    def __init__(
        self,
        svm: Statement,
        C: cp.Parameter | None = None,
        edits: Edits | None = None,
        offered: Mapping[str, cp.Expression] | None = None,
    ) -> None:
        form = svm.form
        self._svm = svm
        self._edits = edits
        self._C = cost_parameter(form) if C is None else C
        self._sides = 2 if _is_regression(svm) else 1
        self._n = len(form) // self._sides
        weights = form.loss.weights[: self._n]
        is_soft = math.isfinite(form.loss.C)
        # A sample of zero weight matters only to an edit that may read its slack.
        self._shares_slack = edits is not None and edits.is_conic and is_soft
        self.rows = np.flatnonzero((weights > 0) | self._shares_slack)
        self._soft = self.rows[np.isfinite(weights[self.rows]) & is_soft]

        features = self._features()
        if edits is not None:
            self._w = edits.parts.w
        else:
            self._w = features.w if features else cp.Variable(svm.X.shape[1], name="w")
        self._intercepts = edits.parts.b if edits else [cp.Variable(name=b) for b in svm.intercepts]
        self._slacks = self._slack_variables()
        y = form.y if self._sides == 1 else self._per_sample("y", 0)
        self._y = labels_of(svm, y[self.rows])
        products = self._data(features) @ self._w
        self.margins = [self._margins(products, side) for side in range(self._sides)]

        signs = [slack >= 0 for slack in self._slacks]
        names = dict(zip((c.id for c in self.margins), ("alpha", "alpha*"), strict=False))
        names |= dict(zip((c.id for c in signs), ("beta", "beta*"), strict=False))
        terms, added = self._added(offered or {})
        names |= dict(zip((c.id for c in added), multiplier_names(added), strict=True))
        self.added = added
        objective = cp.Minimize(sum(terms, self._objective()))
        # The dual of the standard form has a variable for each of these constraints.
        is_standard = edits is None or not edits.is_conic
        kept = [*self.margins, *added] if is_standard else []
        constraints = [*self.margins, *signs, *added]
        self.problem = SymbolicProblem(objective, constraints, names, kept, features)

    def _features(self) -> Features | None:
        """Return the kernel and its features, which without edits are mere symbols."""
        kernel = self._svm.kernel
        if kernel is None:
            return None
        if self._edits is not None:
            return Features(kernel, self._edits.feature_matrices, self._edits.parts.w)
        unknown = cp.Parameter((len(self._svm.samples), 2), name="phi(X)")
        return Features(kernel, [("X", unknown)], cp.Variable(2, name="w"))

    def _data(self, features: Features | None) -> cp.Expression:
        """Return the matrix that has a row for each margin constraint of one side."""
        index = self._svm.form.index[self.rows]
        is_whole = np.array_equal(index, np.arange(len(self._svm.samples)))
        if features is not None:
            matrix = features.matrices[0][1]
            return matrix if is_whole else matrix[index]
        return cp.Constant(self._svm.X if is_whole else take_rows(self._svm.X, index), name="X")

    def _slack_variables(self) -> list[cp.Variable]:
        """Return xi, or in a regression xi and xi*. A hard margin has none."""
        if not self._soft.size:
            return []
        if self._edits is not None and self._shares_slack and self._sides == 1:
            return [self._edits.parts.slack]
        return [cp.Variable(len(self._soft), name=name) for name in ("xi", "xi*")[: self._sides]]

    def _margins(self, products: cp.Expression, side: int) -> cp.Constraint:
        """Return the margin constraints, or those on one side of a regression's tube."""
        form = self._svm.form
        rows = self.rows + side * self._n
        signs = form.y[rows]
        # The lower side of a tube is multiplied by -1, so that it bounds the score from above.
        flip = -1 if np.all(signs == -1) else 1
        score = products
        bound = self._thresholds(rows, side, flip)
        for intercept, column, name in zip(
            self._intercepts, (form.e @ self._svm.basis).T, "eu", strict=False
        ):
            if np.array_equal(column, form.y):
                score = score + intercept
            elif column[rows].any():
                bound.append(cp.multiply(self._vector(-flip * column[rows], name, side), intercept))
        if self._slacks:
            bound.append(-flip * self._on_all_rows(self._slacks[side]))
        if np.ptp(signs):
            score = cp.multiply(self._vector(signs, "y", side), score)
        total = sum(bound[1:], bound[0]) if bound else 0
        return score >= total if flip > 0 else score <= total

    def _thresholds(self, rows: np.ndarray, side: int, flip: int) -> list[cp.Expression]:
        """Return the terms of the margin constraints' constant: 1, or ``y ± epsilon``."""
        h = flip * self._svm.form.h[rows]
        for epsilon in self._hyperparameter("epsilon"):
            if np.array_equal(h, self._y.value - flip * epsilon.value):
                return [self._y, -flip * epsilon]
        return [self._vector(h, "h", side)] if h.any() else []

    def _vector(self, values: Floats, name: str, side: int) -> cp.Expression:
        """Return a constant vector as a number, as a multiple of y, or else under `name`."""
        if not np.ptp(values):
            return cp.Constant(values[0])
        y = self._y.value
        largest = np.argmax(abs(y))
        multiple = values[largest] / (y[largest] or 1)
        if np.array_equal(values, multiple * y):
            return self._y if multiple == 1 else multiple * self._y
        return cp.Constant(values, name=name + "*" * side)

    def _on_all_rows(self, slack: cp.Variable) -> cp.Expression:
        """Return the slack of every margin constraint, which is 0 in a row of infinite cost."""
        if slack.size == len(self.rows):
            return slack
        E = sparse.eye_array(len(self.rows), format="csc")[:, np.isin(self.rows, self._soft)]
        return Described(E, "E", "leaves the rows of infinite cost without a slack") @ slack

    def _objective(self) -> cp.Expression:
        """Return the penalty on w, the costs of the intercepts, and the loss."""
        svm = self._svm
        form = svm.form
        l1 = form.penalty.l1
        l2 = form.penalty.l2
        terms = []
        if l2:
            square = cp.sum_squares(self._w) / 2
            terms.append(square if l2 == 1 else cp.Constant(l2, name="l2") * square)
        if l1:
            terms.append(cp.Constant(l1, name="l1") * cp.norm1(self._w))
        costs = zip(self._intercepts, form.q @ svm.basis, svm.q_per_C() @ svm.basis, strict=True)
        for intercept, fixed, per_C in costs:
            if per_C or fixed:
                terms.append(
                    (self._C * self._named(per_C) if per_C else self._named(fixed)) * intercept
                )
        if self._slacks:
            terms.append(self._loss())
        return sum(terms[1:], terms[0])

    def _loss(self) -> cp.Expression:
        """Return ``C sum s xi**p``, with any divisor of the sample weights s, such as nu n."""
        form = self._svm.form
        p = form.loss.p
        weights = form.loss.weights[self._soft]
        s = self._per_sample("sample_weight", 1)[self._soft]
        divisors = [cp.Constant(1), *self._total_weights()]
        fitting = (x for x in divisors if np.allclose(weights * x.value, s, rtol=_ROUNDING, atol=0))
        divisor = next(fitting, None)
        if divisor is None:
            divisor = divisors[0]
            s = weights
        is_approx = loss.cones_for(p) != "power"
        powers = [xi if p == 1 else cp.power(xi, p, approx=is_approx) for xi in self._slacks]
        total = sum(powers[1:], powers[0])
        total = cp.sum(total if np.all(s == 1) else cp.multiply(cp.Constant(s, name="s"), total))
        has_C = hasattr(self._svm, "C") or form.loss.C != 1
        return (self._C * total if has_C else total) / divisor

    def _named(self, value: float) -> cp.Expression:
        """Return a number as ±nu, ±S or ±nu S if it equals one of them, for the total weight S."""
        for known in [cp.Constant(1), *self._hyperparameter("nu"), *self._total_weights()]:
            if math.isclose(abs(value), known.value, rel_tol=_ROUNDING):
                return known if value > 0 else -known
        return cp.Constant(value)

    def _total_weights(self) -> list[cp.Expression]:
        """Return nu S, if there is a nu, and the total sample weight S, which is n by default."""
        s = self._per_sample("sample_weight", 1)
        total = cp.Constant(self._n, name="n")
        if np.any(s != 1):
            total = Described(math.fsum(s), "S", f"= {math.fsum(s):g} is the total sample weight")
        return [*(nu * total for nu in self._hyperparameter("nu")), total]

    def _hyperparameter(self, name: str) -> list[cp.Constant]:
        """Return a list of the statement's number `name` as a constant, or [] if it has none."""
        value = getattr(self._svm, name, None)
        return [cp.Constant(float(value), name=name)] if isinstance(value, Real) else []

    def _per_sample(self, name: str, default: float) -> Floats:
        """Return the statement's vector `name` over the samples, or else a vector of `default`."""
        values = np.asarray(getattr(self._svm, name, ()))
        is_vector = values.shape == (self._n,) and values.dtype.kind in "if"
        return values if is_vector else np.full(self._n, default)

    def _added(
        self, offered: Mapping[str, cp.Expression]
    ) -> tuple[list[cp.Expression], list[cp.Constraint]]:
        """Return the terms and the constraints that a user has added, in this problem's symbols."""
        edits = self._edits
        if edits is None:
            return [], []
        replacements = {}
        if self._intercepts and not isinstance(offered["b"], cp.Variable):
            shares = zip(self._svm.basis.mean(axis=0), self._intercepts, strict=True)
            replacements[id(offered["b"])] = sum(share * b for share, b in shares if share)
        if self._slacks and self._sides == 2:
            replacements[id(edits.parts.slack)] = cp.hstack(self._slacks)
            replacements |= zip(map(id, offered["xi"].args), self._slacks, strict=False)

        def change(original: Node, copy: Node) -> Node:
            """Return the textbook's expression for b or a slack, and any other node as it is."""
            return replacements.get(id(original), copy)

        restated = TreeCopy(change) if replacements else list
        return restated(list(edits.terms)), restated(list(edits.constraints))


def labels_of(svm: Statement, y: Floats) -> cp.Constant:
    """Return a statement's labels ±1, or its targets, as a constant that says which class is 1."""
    if not isinstance(svm, BinaryClassification) or svm.classes.tolist() == [-1, 1]:
        return cp.Constant(y, name="y")
    negative, positive = map(shown, svm.classes.tolist())
    return Described(y, "y", f"is 1 for class {positive} and ", cp.Constant(-1), f" for {negative}")


def multiplier_names(constraints: Sequence[cp.Constraint]) -> list[str]:
    """Return the name of the multiplier of each added constraint: its label, or else a lambda."""
    numbers = range(len(constraints)) if len(constraints) > 1 else [""]
    usual = (f"lambda{number}" for number in numbers)
    return [
        name if c.label is None else str(c.label)
        for c, name in zip(constraints, usual, strict=False)
    ]


def _is_regression(svm: Statement) -> bool:
    """Return whether each sample has two margin constraints of opposite signs and equal costs.

    These are the two sides of a regression's tube.
    """
    form = svm.form
    n = len(svm.samples)
    return (
        np.array_equal(form.index, np.tile(np.arange(n), 2))
        and np.array_equal(form.y, np.repeat([1, -1], n))
        and np.array_equal(*form.loss.weights.reshape(2, n))
    )
