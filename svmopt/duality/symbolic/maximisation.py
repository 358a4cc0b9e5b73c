"""The steps that maximise a dual over one multiplier in closed form."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from fractions import Fraction

import cvxpy as cp

from svmopt.duality import internals
from svmopt.duality.symbolic import emission, functions
from svmopt.duality.symbolic.combinations import Call, Combination, Multiplier, Role, Term
from svmopt.duality.symbolic.functions import entrywise, is_nonneg, slopes
from svmopt.duality.symbolic.maps import Broadcast, Chain, Product, Shape
from svmopt.duality.symbolic.monomials import Monomial
from svmopt.duality.symbolic.names import Names
from svmopt.duality.symbolic.program import Condition, DualProgram, at_least_zero, equal
from svmopt.duality.symbolic.steps import Reason, Step, solved_for

_DOWN = -1
_UP = 1


def by_bound(program: DualProgram, kept: Collection[Multiplier]) -> Step | None:
    """Move a multiplier to its bound, if neither the objective nor a condition suffers from that.

    So beta becomes 0 beside a smooth loss, and the multiplier of a norm ball becomes a norm.
    """
    for multiplier in _candidates(program, kept):
        conditions = [condition for condition in program.conditions if condition.has(multiplier)]
        if all(condition.kind == "<=" for condition in conditions):
            for direction in (_DOWN, _UP):
                step = _to_bound(program, multiplier, conditions, direction)
                if step is not None:
                    return step
    return None


def by_direction(program: DualProgram, kept: Collection[Multiplier], names: Names) -> Step | None:
    """Replace a vector v that occurs only in ``|v|`` and in one ``|u - v|`` by its length s.

    Of all vectors of one length, that in the direction of u is nearest to u. So the second norm
    becomes ``max(|u| - s, 0)``. With a kernel, this leaves no multiplier in the feature space.
    """
    calls = [call for u in program.expressions() for call in u.calls()]
    euclidean = list(dict.fromkeys(filter(functions.is_euclidean, calls)))
    for v in _candidates(program, kept):
        own = [call for call in euclidean if _number_of(v, call.arguments[0])]
        mixed = [call for call in own if len(call.arguments[0].terms) > 1]
        if math.prod(v.shape) == 1 or v.is_symmetric or len(mixed) != 1 or len(own) == 1:
            continue
        length = Multiplier("s", (), Role.ATOM)
        s = Combination.of(length)
        after = _with_length(program, v, own, s)
        if v not in after.multipliers and _is_convex(after, program):
            internals.rename(length.variable, names.unused("s", "t", "r"))
            u = Combination.of(v) - mixed[0].arguments[0] / _number_of(v, mixed[0].arguments[0])
            value = Combination.of(Call(functions.ALONG, (u, s), (), v.shape))
            return Step(Reason.DIRECTION, v, value, program, after)
    return None


def by_change_of_alpha(
    program: DualProgram, kept: Collection[Multiplier], names: Names
) -> Step | None:
    """Make the weight of the scores the new alpha, if that takes terms out of the objective.

    With the pinball loss that weight is a multiple of the old alpha plus a constant.
    """
    old = next((m for m in program.multipliers if m.role is Role.MARGIN), None)
    weight = None if old is None or old in kept else _weight_of_scores(program, old)
    if old is None or weight is None or len(weight.terms) == 1:
        return None
    new = Multiplier(old.variable.name(), old.shape, Role.MARGIN)
    definition = weight - Combination.of(new)
    solution = solved_for(next(term for term in definition.terms if term.base is old), definition)
    if solution is None:
        return None
    value, divisors = solution
    after = program.substituted(old, value)
    if any(m in u.multipliers for u in _beside_the_bounds(after) for m in weight.multipliers):
        return None
    if _term_count(after) >= _term_count(program):
        return None
    internals.rename(old.variable, names.unused())
    old.role = Role.ATOM
    equation = equal(Combination.of(new), weight)
    return Step(Reason.CHANGE_OF_VARIABLE, old, value, program, after, equation, divisors)


def _candidates(program: DualProgram, kept: Collection[Multiplier]) -> list[Multiplier]:
    """Return the multipliers that may be maximised out, in the order in which to try them."""
    if len(program.multipliers) == 1:  # cvxpy needs a variable
        return []
    free = (m for m in program.multipliers if m not in kept and m.role is not Role.MARGIN)
    return sorted(free, key=lambda multiplier: multiplier.role)


def _to_bound(
    program: DualProgram, multiplier: Multiplier, conditions: list[Condition], direction: int
) -> Step | None:
    """Return the step that moves a multiplier down or up to its tightest bound, if that is best.

    `conditions` are the inequalities in which the multiplier occurs.
    """
    found = {condition: _bound(condition.left, multiplier, direction) for condition in conditions}
    bounds = list(dict.fromkeys(bound[0] for bound in found.values() if bound is not None))
    if not bounds:
        return None
    nonneg = program.nonneg
    if direction == _DOWN and any(is_nonneg(bound, nonneg) for bound in bounds):
        nonneg |= {multiplier}
    others = [condition for condition in conditions if found[condition] is None]
    if not slopes(program.objective, multiplier, nonneg) <= {direction}:
        return None
    if not all(slopes(other.left, multiplier, nonneg) <= {-direction} for other in others):
        return None

    bounds.sort(key=lambda bound: not bound)  # max(u, 0), and not max(0, u)
    if len(bounds) == 2 and is_nonneg((bounds[1] - bounds[0]) * direction, program.nonneg):
        bounds.pop()
    tightest = functions.MAXIMUM if direction == _DOWN else functions.MINIMUM
    value = entrywise(tightest, *bounds) if len(bounds) > 1 else bounds[0]
    remaining = tuple(condition for condition in program.conditions if not found.get(condition))
    after = DualProgram(program.objective, remaining).substituted(multiplier, value)
    if not after.multipliers or not (value.is_affine or _is_convex(after, program)):
        return None
    reason = Reason.LOWER_BOUND if direction == _DOWN else Reason.UPPER_BOUND
    divisors = [divisor for bound in found.values() if bound is not None for divisor in bound[1]]
    return Step(reason, multiplier, value, program, after, divisors=divisors)


def _bound(
    u: Combination, multiplier: Multiplier, direction: int
) -> tuple[Combination, list[Monomial]] | None:
    """Return the bound that ``u <= 0`` puts on a multiplier in this direction, or None.

    The constants that were divided by are returned with it.
    """
    term = next((term for term in u.terms if term.base is multiplier), None)
    if term is None or u.multipliers[multiplier] != 1:
        return None
    if functions.linear_sign(u, term) != direction:
        return None
    if multiplier.shape or term.chain != (Broadcast(u.shape),):
        return solved_for(term, u)
    # A scalar has a bound in each entry of the inequality.
    factor = u.coefficient(term)
    if factor.has_zero:
        return None
    bounds = u.part(lambda other: other is not term) / -factor
    tightest = functions.MAX if direction == _DOWN else functions.MIN
    return functions.scalar(tightest, bounds), [factor]


def _is_convex(after: DualProgram, before: DualProgram) -> bool:
    """Return whether cvxpy's rules (DCP) accept what has changed in a dual."""
    new = set(after.conditions) - set(before.conditions)
    objective = cp.Maximize(emission.expression(after.objective))
    return all(part.is_dcp() for part in [objective, *map(emission.constraint, new)])


def _number_of(multiplier: Multiplier, u: Combination) -> Fraction:
    """Return c if u is c times a multiplier plus terms without it, for a number c; else 0."""
    is_once = u.multipliers.get(multiplier) == 1
    return u.terms.get(Term(multiplier), Fraction(0)) if is_once else Fraction(0)


def _with_length(
    program: DualProgram, v: Multiplier, norms: Collection[Call], s: Combination
) -> DualProgram:
    """Return a dual with the Euclidean `norms` of ``c v`` and of ``u + c v`` written in s = |v|."""

    def rule(call: Call) -> Combination | None:
        """Return one function value with a scalar for its vector, or None if it stays as it is."""
        if call not in norms:
            return None
        vector, *others = call.arguments
        u = vector.part(lambda term: term.base is not v)
        length = s * abs(_number_of(v, vector))
        if u:
            length = functions.positive_part(functions.norm(u) - length)
        if call.function is functions.NORM:
            return length
        return functions.applied(Call(call.function, (length, *others), (), ()))

    with_sign = DualProgram(program.objective, (*program.conditions, at_least_zero(s)))
    return with_sign.changed(lambda u: functions.rewritten(u, rule))


def _weight_of_scores(program: DualProgram, alpha: Multiplier) -> Combination | None:
    """Return the affine expression in alpha to which the data matrix is first applied, or None."""
    arguments = (x for u in program.expressions() for call in u.calls() for x in call.arguments)
    for u in [*arguments, *program.expressions()]:
        for term in u.terms:
            if term.base is alpha and any(isinstance(step, Product) for step in term.chain):
                weight = _argument_of(term.chain, u, alpha.shape)
                return weight if u.terms[term] > 0 else -weight
    return None


def _argument_of(chain: Chain, u: Combination, shape: Shape) -> Combination:
    """Return the sum of the multipliers and scalars of this shape to which u applies `chain`."""
    terms = []
    for term, number in u.terms.items():
        first = (Broadcast(shape),) if term.base is None else ()
        is_alike = term.base is None or (
            isinstance(term.base, Multiplier) and term.base.shape == shape
        )
        if is_alike and term.chain == first + chain:
            terms.append((term._replace(chain=first), number))
    return Combination(shape, terms)


def _beside_the_bounds(program: DualProgram) -> Iterator[Combination]:
    """Yield the objective of a dual, and each condition that is not a linear inequality."""
    yield program.objective
    for condition in program.conditions:
        if condition.kind != "<=" or not condition.left.is_affine:
            yield from condition.parts


def _term_count(program: DualProgram) -> int:
    """Return the number of terms in a dual, apart from its linear inequalities."""
    parts = list(_beside_the_bounds(program))
    parts += [x for u in parts for call in u.calls() for x in call.arguments]
    return sum(len(u.terms) for u in parts)
