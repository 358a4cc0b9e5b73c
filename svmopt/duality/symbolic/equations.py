"""The steps that solve an equation of the dual for a multiplier.

They lead from ``alpha + beta = C`` to ``alpha <= C``, and from ``w = sum alpha y x`` to the
quadratic form in alpha.
"""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np
from scipy import linalg

from svmopt.data.arrays import EPSILON, Floats, dense
from svmopt.duality.symbolic import functions, maps
from svmopt.duality.symbolic.combinations import Call, Combination, Multiplier, Role, Term
from svmopt.duality.symbolic.described import Described
from svmopt.duality.symbolic.maps import Place, Product, Select, Selection
from svmopt.duality.symbolic.monomials import Symbol
from svmopt.duality.symbolic.names import Names
from svmopt.duality.symbolic.program import Condition, DualProgram, equal
from svmopt.duality.symbolic.steps import Reason, Step, solved_for

# The matrix of a quadratic form is inverted up to this order, in about a second.
_LARGEST_INVERSE = 2000
# A matrix lies in the range of another if no more than this share of it is outside.
_OUTSIDE_THE_RANGE = 1e-9


def by_equation(program: DualProgram, kept: Collection[Multiplier]) -> Step | None:
    """Solve an equation for a multiplier that stands alone in it, and is not among `kept`."""
    for equation in _equations(program):
        u = equation.left
        # Of two multipliers in the same role, the later one goes.
        latest_first = list(reversed(u.terms))
        for term in sorted(latest_first, key=_role):
            solution = None if term.base in kept else solved_for(term, u)
            if solution is None:
                continue
            assert isinstance(term.base, Multiplier)
            value, divisors = solution
            symmetry = [equal(value, value.transposed())] if term.base.is_symmetric else []
            others = program.replaced(equation, symmetry).without_implied_sign(term.base)
            after = others.substituted(term.base, value).simplified()
            if after.multipliers:  # cvxpy needs a variable
                return Step(Reason.EQUATION, term.base, value, program, after, equation, divisors)
    return None


def with_split_equation(program: DualProgram, kept: Collection[Multiplier]) -> DualProgram | None:
    """Split an equation by entries, if a multiplier then stands alone in each of several parts.

    That is so if the primal uses disjoint pieces of a variable, as a group penalty does.
    """
    for equation in _equations(program):
        u = equation.left
        selections: list[Selection] = []
        used: set[int] = set()
        for term in sorted(u.terms, key=_role):
            last = term.last_map
            if not isinstance(last, Place) or _role(term) >= Role.MARGIN or term.base in kept:
                continue
            is_alone = maps.inverse(term.base_shape, term.chain[:-1]) is not None
            selection = last.selection
            if is_alone and not selection.has_repeats and used.isdisjoint(selection.entries):
                selections.append(selection)
                used |= selection.entries
        # A piece is of use only if the other multipliers can be written on it.
        if selections and all(_splits_with(term, selections) for term in u.terms):
            return program.replaced(equation, equation.split(selections)).simplified()
    return None


def by_pieces(program: DualProgram, kept: Collection[Multiplier], names: Names) -> Step | None:
    """Replace a multiplier by its pieces, if the equations hold each piece of it separately.

    That is so if the primal stacks its variables, as in the norm of (w, b).
    """
    found: dict[Multiplier, dict[Selection, None]] = {}
    for equation in _equations(program):
        for term in equation.left.terms:
            match term.base, term.chain:
                case Multiplier() as multiplier, (Select(selection), *rest):
                    if maps.inverse(selection.positions.shape, tuple(rest)) is not None:
                        found.setdefault(multiplier, {})[selection] = None
    for multiplier, selections in found.items():
        is_covered = sum(s.positions.size for s in selections) == math.prod(multiplier.shape)
        if multiplier in kept or multiplier.is_symmetric or multiplier.role is Role.MARGIN:
            continue
        if is_covered and functions.are_disjoint(selections):
            pieces = []
            for k, selection in enumerate(selections):
                name = names.unused(f"{multiplier.variable.name()}_{k + 1}")
                piece = Multiplier(name, selection.positions.shape, multiplier.role)
                pieces.append(Combination.of(piece).mapped(Place(selection)))
            value = Combination.sum(pieces, multiplier.shape)
            after = program.substituted(multiplier, value)
            return Step(Reason.CHANGE_OF_VARIABLE, multiplier, value, program, after)
    return None


def by_quadratic_form(program: DualProgram, kept: Collection[Multiplier]) -> Step | None:
    """Solve ``P z = r`` for a multiplier z that occurs elsewhere only in the quadratic form z'Pz.

    Every solution gives that form the same value, so P may be singular.
    """
    for form in program.objective.calls():
        z = next(iter(form.arguments[0].multipliers), None)
        if form.function is not functions.QUAD_FORM or z is None or z in kept:
            continue
        conditions = [condition for condition in program.conditions if condition.has(z)]
        is_form_of_z = form.arguments[0] == Combination.of(z)
        if is_form_of_z and program.objective.multipliers[z] == 1 and len(conditions) == 1:
            step = _solve_for_argument(program, form, conditions[0])
            if step is not None:
                return step
    return None


def with_constant_divisors(program: DualProgram) -> DualProgram:
    """Return a dual with a constant for each divisor that an equation fixes."""
    equations = [equation.left for equation in _equations(program) if not equation.left.shape]

    def rule(call: Call) -> Combination | None:
        """Return one quotient with its divisor replaced, or None if it stays as it is."""
        if call.function is functions.QUAD_OVER_LIN:
            numerator, divisor = call.arguments
            for other in (divisor + u * sign for u in equations for sign in (1, -1)):
                if not other.multipliers:
                    return functions.scalar(call.function, numerator, other)
        return None

    return program.changed(lambda u: functions.rewritten(u, rule))


def _equations(program: DualProgram) -> list[Condition]:
    """Return the conditions of a dual that are equations."""
    return [condition for condition in program.conditions if condition.kind == "=="]


def _role(term: Term) -> float:
    """Return the role of a term's multiplier as a number, or infinity if it has none."""
    return term.base.role if isinstance(term.base, Multiplier) else math.inf


def _splits_with(term: Term, selections: Collection[Selection]) -> bool:
    """Return whether a term that is placed among zeros lies on one of `selections`, or on none."""
    last = term.last_map
    if not isinstance(last, Place) or last.selection in selections:
        return True
    return all(last.selection.entries.isdisjoint(other.entries) for other in selections)


def _solve_for_argument(program: DualProgram, form: Call, equation: Condition) -> Step | None:
    """Return the step that solves an equation ``P z = r`` for the z of `form`, which is z'Pz."""
    (z,) = form.arguments[0].multipliers
    (matrix,) = form.options
    u = equation.left
    own = u.part(lambda term: term.base is z)
    if equation.kind != "==" or len(own.terms) != 1:
        return None
    (term,) = own.terms
    factor = u.coefficient(term)
    if len(term.chain) != 1 or not _is_product_by(term.chain[0], matrix) or factor.has_zero:
        return None
    solution = _solution(form, (own - u) / factor)
    if solution is None:
        return None
    value, form_there = solution
    others = program.replaced(equation, [])
    after = others.changed(lambda x: functions.rewritten(x, {form: form_there}.get))
    return Step(Reason.EQUATION, z, value, program, after, equation, [factor])


def _is_product_by(step: maps.Map | None, matrix: Symbol) -> bool:
    """Return whether a map multiplies by a symmetric matrix from the left."""
    return isinstance(step, Product) and step.matrix == matrix and step.side == "left"


def _solution(form: Call, right: Combination) -> tuple[Combination, Combination] | None:
    """Return a z with ``P z = right`` and the value there of `form`, which is z'Pz; or None."""
    (matrix,) = form.options
    last_maps = [term.last_map for term in right.terms]
    if not right.multipliers:
        return None
    if all(_is_product_by(step, matrix) for step in last_maps):
        z = right.without_last_map()
        return z, functions.applied(Call(form.function, (z,), form.options, ()))

    P = matrix.expression
    if P.parameters() or P.shape[0] > _LARGEST_INVERSE:
        return None
    root, null_space = _inverse_root(dense(P.value))
    if len(null_space) and not all(_is_in_range(step, null_space) for step in last_maps):
        return None
    inverse = "a generalised inverse" if len(null_space) else "the inverse"
    R = Symbol(Described(root, "R", f"is a matrix whose Gram matrix is {inverse} of ", P))
    half = right.mapped(Product(root.shape[:1], R))
    z = half.mapped(Product(right.shape, R, is_transposed=True))
    return z, functions.scalar(functions.SUM_SQUARES, half)


def _inverse_root(P: Floats) -> tuple[Floats, Floats]:
    """Return R such that R'R is a generalised inverse of a semidefinite P, and P's null space.

    The null space has one unit vector in each row.
    """
    sizes = np.sqrt(np.where(P.diagonal() > 0, P.diagonal(), 1))
    values, vectors = linalg.eigh(P / sizes / sizes[:, None])
    rows = vectors.T / sizes
    is_positive = values > len(P) * EPSILON * values[-1]
    null_space = rows[~is_positive]
    root = rows[is_positive] / np.sqrt(values[is_positive])[:, None]
    return root, null_space / np.linalg.norm(null_space, axis=1, keepdims=True)


def _is_in_range(step: maps.Map | None, null_space: Floats) -> bool:
    """Return whether a map is a fixed matrix whose columns are orthogonal to a null space."""
    if not isinstance(step, Product) or step.matrix.expression.parameters():
        return False
    matrix = step.matrix.expression.value
    columns = matrix.T if step.is_transposed else matrix
    return bool(abs(null_space @ columns).max() <= _OUTSIDE_THE_RANGE * abs(columns).max())
