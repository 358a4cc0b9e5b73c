"""The nonlinear functions of a dual, with the identities that simplify them and their signs."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from fractions import Fraction
from typing import Any

import cvxpy as cp
import numpy as np

from svmopt.duality import internals
from svmopt.duality.symbolic import maps
from svmopt.duality.symbolic.combinations import (
    Call,
    Combination,
    Function,
    Multiplier,
    Slope,
    Term,
)
from svmopt.duality.symbolic.maps import Place, Reshape, Scale, Transpose
from svmopt.duality.symbolic.monomials import Monomial, Symbol

# cvxpy states a power exactly by second-order cones if its fraction has terms up to this.
_LARGEST_TERM = 1024


def _is_small_fraction(exponent: Fraction) -> bool:
    """Return whether second-order cones can state this exponent without rounding it."""
    return max(abs(exponent.numerator), exponent.denominator) <= _LARGEST_TERM // 2


def _power(u: cp.Expression, exponent: Fraction) -> cp.Expression:
    """Return the cvxpy expression ``u**exponent``, with an exponent that is not rounded."""
    return cp.power(u, float(exponent), approx=_is_small_fraction(exponent))


def _norm(u: cp.Expression, p: Fraction | float, axis: Any) -> cp.Expression:
    """Return the cvxpy p-norm of all the entries of u, or of each line along `axis`."""
    is_exact = not isinstance(p, Fraction) or _is_small_fraction(p)
    return cp.pnorm(u, float(p), axis=axis, approx=is_exact)


def _quadratic_form(u: cp.Expression, matrix: Symbol) -> cp.Expression:
    """Return the cvxpy expression ``u' matrix u``, for a matrix known to be semidefinite."""
    return internals.QuadForm(u, cp.psd_wrap(matrix.expression))


def _along(u: cp.Expression, length: cp.Expression) -> cp.Expression:
    """Return u scaled down to the norm `length`, or u itself if it is shorter than that."""
    return length / cp.maximum(cp.pnorm(u), length) * u


_MAGNITUDE = (Slope.WITH_MAGNITUDE,)
_INCREASING = (Slope.INCREASING,)
_UNKNOWN = (Slope.UNKNOWN,)
ABS = Function(cp.abs, _MAGNITUDE, is_nonneg=True, degree=1)
NORM = Function(_norm, _MAGNITUDE, is_nonneg=True, degree=1)
SQUARE = Function(cp.square, _MAGNITUDE, is_nonneg=True, degree=2)
SUM_SQUARES = Function(cp.sum_squares, _MAGNITUDE, is_nonneg=True, degree=2)
QUAD_OVER_LIN = Function(cp.quad_over_lin, (Slope.WITH_MAGNITUDE, Slope.DECREASING), is_nonneg=True)
QUAD_FORM = Function(_quadratic_form, _UNKNOWN, is_nonneg=True, degree=2)
SPECTRAL_NORM = Function(cp.sigma_max, _UNKNOWN, is_nonneg=True, degree=1)
NUCLEAR_NORM = Function(cp.normNuc, _UNKNOWN, is_nonneg=True, degree=1)
POSITIVE_POWER = Function(_power, _INCREASING, is_nonneg=True)
NEGATIVE_POWER = Function(_power, (Slope.DECREASING,), is_nonneg=True)
EXP = Function(cp.exp, _INCREASING, is_nonneg=True)
REL_ENTR = Function(cp.rel_entr, (Slope.UNKNOWN, Slope.DECREASING))
MAXIMUM = Function(cp.maximum, _INCREASING)
MINIMUM = Function(cp.minimum, _INCREASING)
MAX = Function(cp.max, _INCREASING)
MIN = Function(cp.min, _INCREASING)
ALONG = Function(_along, _UNKNOWN)


def entrywise(function: Function, *arguments: Combination) -> Combination:
    """Return a function of each entry of its arguments, which are broadcast to one shape."""
    shape = np.broadcast_shapes(*(argument.shape for argument in arguments))
    return applied(Call(function, tuple(u.broadcast(shape) for u in arguments), (), shape))


def scalar(function: Function, *arguments: Combination) -> Combination:
    """Return a function that maps whole arrays to one number."""
    return applied(Call(function, arguments, (), ()))


def positive_part(u: Combination) -> Combination:
    """Return ``max(u, 0)`` for each entry."""
    return entrywise(MAXIMUM, u, Combination(u.shape))


def power(u: Combination, exponent: Fraction) -> Combination:
    """Return ``u**exponent`` for each entry. Unless the exponent is 2, u must be non-negative."""
    if exponent == 2:
        return entrywise(SQUARE, u)
    function = POSITIVE_POWER if exponent > 0 else NEGATIVE_POWER
    return applied(Call(function, (u,), (exponent,), u.shape))


def norm(
    u: Combination, p: Fraction | float = 2, axes: tuple[int, ...] | None = None
) -> Combination:
    """Return the p-norm of all the entries of u, or of each line along `axes`."""
    if axes is None or len(axes) == len(u.shape):
        return applied(Call(NORM, (u,), (p, None), ()))
    axis = axes[0] if len(axes) == 1 else axes
    return applied(Call(NORM, (u,), (p, axis), maps.sum_over(u.shape, axes).shape))


def is_euclidean(call: Call) -> bool:
    """Return whether a function value depends on its first argument only through its 2-norm."""
    is_norm = call.function is NORM and call.options == (2, None)
    return is_norm or call.function in (SUM_SQUARES, QUAD_OVER_LIN)


def applied(call: Call) -> Combination:
    """Return a function value as an expression, with constant factors moved out of the function."""
    function = call.function
    u = call.arguments[0]
    if function is QUAD_OVER_LIN:
        divisor = call.arguments[1].monomial
        if divisor is not None and not divisor.has_zero:
            return scalar(SUM_SQUARES, u) / divisor
    if function.degree is None:
        return Combination.of(call)
    if not u:
        return Combination(call.shape)

    factor = common_factor(u)
    if factor != Monomial():
        size = factor**function.degree
        return _with_argument(call, u / factor) * (size * size.sign)
    return _simplified(call) or Combination.of(call)


def common_factor(u: Combination) -> Monomial:
    """Return the scalar factor that all the terms of u share, with the sign of the first term."""
    first, *others = map(u.coefficient, u.terms)
    # A constant term need not share the number, if it is a whole multiple of it.
    ratios = {term: number / first.number for term, number in u.terms.items()}
    is_shared = all(
        abs(ratio) == 1 or (term.base is None and ratio.denominator == 1)
        for term, ratio in ratios.items()
    )
    number = first.number if is_shared else first.number / abs(first.number)
    symbols = Monomial(powers=first.powers)
    is_shared = all(other.powers == first.powers for other in others)
    return (
        symbols * number
        if is_shared and symbols.sign and not symbols.has_zero
        else Monomial(number)
    )


def _with_argument(call: Call, u: Combination) -> Combination:
    """Return the function of `call`, which has one argument, at u."""
    return applied(Call(call.function, (u,), call.options, call.shape))


def _simplified(call: Call) -> Combination | None:
    """Return a simpler expression for a norm, a square or an absolute value, if there is one."""
    function = call.function
    (u,) = call.arguments
    first = next(iter(u.terms))
    last = u.last_map
    takes_all_entries = function in (NORM, SUM_SQUARES) and not call.shape

    if takes_all_entries and math.prod(u.shape) == 1:
        return entrywise(ABS if function is NORM else SQUARE, u.mapped(Reshape(())))
    if takes_all_entries and isinstance(last, Reshape | Transpose):
        return _with_argument(call, u.without_last_map())
    if function.slopes == _MAGNITUDE and isinstance(last, Scale):
        if all(symbol.is_plus_or_minus_one for symbol, _ in last.powers):
            return _with_argument(call, u.without_last_map())
        if function is SQUARE:
            return _with_argument(call, u.without_last_map()) * Monomial(powers=last.powers) ** 2
    if function is SUM_SQUARES:
        pieces = disjoint_pieces(u)
        if pieces:
            return Combination.sum((scalar(SUM_SQUARES, piece) for piece in pieces.values()), ())
    if function is SQUARE and isinstance(first.base, Call) and u == Combination.of(first.base):
        if first.base.function is ABS:
            return entrywise(SQUARE, *first.base.arguments)
        if first.base.function is NORM and is_euclidean(first.base):
            return scalar(SUM_SQUARES, *first.base.arguments)
    return None


def pieces_of(u: Combination) -> dict[maps.Selection, Combination]:
    """Return the pieces of an array that is a sum of pieces, each placed among zeros.

    The keys say where each piece lies. The result is empty if u is not such an array.
    """
    by_place: dict[maps.Selection, list[tuple[Term, Fraction]]] = {}
    for term, number in u.terms.items():
        last = term.last_map
        if not isinstance(last, Place):
            return {}
        by_place.setdefault(last.selection, []).append((term, number))
    return {
        selection: Combination(u.shape, terms).without_last_map()
        for selection, terms in by_place.items()
    }


def disjoint_pieces(u: Combination) -> dict[maps.Selection, Combination]:
    """Return the result of `pieces_of` if no two pieces overlap, and otherwise an empty dict."""
    pieces = pieces_of(u)
    return pieces if are_disjoint(pieces) else {}


def are_disjoint(selections: Collection[maps.Selection]) -> bool:
    """Return whether no entry is selected twice, by one selection or by two."""
    entries = frozenset().union(*(selection.entries for selection in selections))
    return len(entries) == sum(selection.positions.size for selection in selections)


def substituted(u: Combination, multiplier: Multiplier, value: Combination) -> Combination:
    """Return u with `value` in the place of a multiplier."""

    def replacement(base: Multiplier | Call) -> Combination | None:
        """Return what takes the place of one term's base, or None if that stays."""
        if isinstance(base, Multiplier):
            return value if base is multiplier else None
        arguments = tuple(substituted(part, multiplier, value) for part in base.arguments)
        return applied(Call(base.function, arguments, base.options, base.shape))

    return u.with_bases(replacement) if multiplier in u.multipliers else u


def rewritten(u: Combination, rule: Callable[[Call], Combination | None]) -> Combination:
    """Return u with each function value, from the inside out, replaced by what `rule` gives for it.

    A function value stays if `rule` returns None.
    """

    def replacement(base: Multiplier | Call) -> Combination | None:
        """Return what takes the place of one term's base, or None if that stays."""
        if isinstance(base, Multiplier):
            return None
        arguments = tuple(rewritten(part, rule) for part in base.arguments)
        call = Call(base.function, arguments, base.options, base.shape)
        value = rule(call)
        if value is None and arguments != base.arguments:
            return applied(call)
        return value

    return u if u.is_affine else u.with_bases(replacement)


def is_nonneg(u: Combination, nonneg: Collection[Multiplier]) -> bool:
    """Return whether every term of u is non-negative, given that the multipliers `nonneg` are."""
    return all(_is_base_nonneg(term, nonneg) and linear_sign(u, term) > 0 for term in u.terms)


def linear_sign(u: Combination, term: Term) -> int:
    """Return 1 or -1 if a term of u increases or decreases with its base, and 0 if neither."""
    return u.coefficient(term).sign * math.prod(map(maps.sign_of, term.chain))


def _is_base_nonneg(term: Term, nonneg: Collection[Multiplier]) -> bool:
    """Return whether a term's base is non-negative, given that the multipliers `nonneg` are."""
    base = term.base
    if not isinstance(base, Call):
        return base is None or base in nonneg
    signs = (is_nonneg(argument, nonneg) for argument in base.arguments)
    if base.function in (MAXIMUM, MAX):
        return any(signs)
    return all(signs) if base.function in (MINIMUM, MIN) else base.function.is_nonneg


def slopes(u: Combination, multiplier: Multiplier, nonneg: Collection[Multiplier]) -> set[int]:
    """Return the signs of the slopes of u's terms in a multiplier, with 0 for an unknown sign.

    So u increases with the multiplier if the result is {1}, and does not depend on it if the result
    is empty. The multipliers `nonneg` are taken to be non-negative.
    """
    found: set[int] = set()
    for term in u.terms:
        if multiplier not in term.multipliers:
            continue
        inner = {1}
        if isinstance(term.base, Call):
            inner = {
                _slope(term.base, k, nonneg) * slope
                for k, argument in enumerate(term.base.arguments)
                for slope in slopes(argument, multiplier, nonneg)
            }
        found |= {linear_sign(u, term) * slope for slope in inner}
    return found


def _slope(call: Call, k: int, nonneg: Collection[Multiplier]) -> int:
    """Return 1 or -1 if a function value increases or decreases with argument k, and else 0."""
    known = call.function.slopes
    argument = call.arguments[k]
    match known[min(k, len(known) - 1)]:
        case Slope.INCREASING:
            return 1
        case Slope.DECREASING:
            return -1
        case Slope.WITH_MAGNITUDE if is_nonneg(argument, nonneg):
            return 1
        case Slope.WITH_MAGNITUDE if is_nonneg(-argument, nonneg):
            return -1
    return 0
