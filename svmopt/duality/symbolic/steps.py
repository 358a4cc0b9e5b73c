"""The record of one step in the simplification of a dual."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from svmopt.duality.symbolic.combinations import Combination, Multiplier, Term
from svmopt.duality.symbolic.maps import Scale, inverse
from svmopt.duality.symbolic.monomials import Monomial
from svmopt.duality.symbolic.program import Condition, DualProgram


class Reason(Enum):
    """Why a multiplier may be replaced by an expression in the others."""

    EQUATION = auto()  # an equation determines it
    LOWER_BOUND = auto()  # nothing is lost by lowering it to its bound
    UPPER_BOUND = auto()
    DIRECTION = auto()  # it occurs only in Euclidean norms, so its best direction is known
    CHANGE_OF_VARIABLE = auto()


@dataclass(frozen=True, eq=False)
class Step:
    """The replacement of a multiplier by `value`, which turns one dual into an equivalent one.

    Attributes
    ----------
    before, after : DualProgram
    equation : Condition, optional
        The equation that was solved for the multiplier.
    divisors : sequence of Monomial
        The constants that were divided by. The step holds only while they are not 0.
    """

    reason: Reason
    multiplier: Multiplier
    value: Combination
    before: DualProgram
    after: DualProgram
    equation: Condition | None = None
    divisors: Sequence[Monomial] = ()


def solved_for(term: Term, u: Combination) -> tuple[Combination, list[Monomial]] | None:
    """Solve ``u = 0`` for the multiplier that is the base of one of u's terms, and of no other.

    Returns the multiplier's value and the constants that were divided by, or None if the term's
    linear maps cannot be undone.
    """
    multiplier = term.base
    if not isinstance(multiplier, Multiplier) or u.multipliers[multiplier] != 1:
        return None
    undo = inverse(multiplier.shape, term.chain)
    factor = u.coefficient(term)
    if undo is None or factor.has_zero:
        return None
    scales = [Monomial(powers=step.powers) for step in term.chain if isinstance(step, Scale)]
    rest = u.part(lambda other: other is not term)
    return (-rest / factor).mapped(*undo), [factor, *scales]
