"""Each nonlinear atom as the largest of affine functions, by its convex conjugate.

For a convex f and a weight lam >= 0,

    lam f(u) = max over v of  <v, u> - lam f*(v / lam).

So v is a new multiplier and the weight of u, the second term joins the dual objective, and the
domain of f* joins the dual's constraints. A concave atom is the negative of a convex one. The
weight lam is a constant, or affine in other multipliers inside a constraint or another atom.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import cvxpy as cp

from svmopt.duality import internals
from svmopt.duality.symbolic import emission, functions, maps
from svmopt.duality.symbolic.adjoints import Share, axes_of, spread
from svmopt.duality.symbolic.combinations import Call, Combination
from svmopt.duality.symbolic.functions import entrywise, norm, scalar
from svmopt.duality.symbolic.maps import Product, Reshape
from svmopt.duality.symbolic.monomials import Monomial, Symbol, exact
from svmopt.duality.symbolic.names import Names
from svmopt.duality.symbolic.program import Condition, at_least_zero, at_most, equal

_ZERO = Combination(())


class Conjugate(NamedTuple):
    """A weighted atom as the maximum, over `domain`, of its weighted arguments plus `offset`.

    `offset` is ``-lam f*(v / lam)``, as a scalar or with an entry for each entry of the atom.
    """

    shares: Sequence[Share]
    offset: Combination = _ZERO
    domain: Sequence[Condition] = ()


def conjugate(atom: cp.Expression, weight: Combination, names: Names) -> Conjugate | None:
    """Return a nonlinear atom times `weight` as a maximum over new multipliers from `names`.

    Returns None if there is no rule for this atom with such a weight.
    """
    sign = 1 if atom.is_atom_convex() else -1
    lam = weight * sign
    u = atom.args[0]

    def new(shape: maps.Shape | None = None) -> Combination:
        """Return a new multiplier for this atom, by default in the shape of its argument."""
        return names.of_node(atom, u.shape if shape is None else shape)

    match atom:
        case cp.maximum() | cp.minimum():
            # The last piece gets the weight that the others leave, and a constant comes last.
            pieces = sorted(atom.args, key=lambda piece: piece.is_constant())
            parts = [new(atom.shape) for _ in pieces[:-1]]
            parts.append(lam - Combination.sum(parts, atom.shape))
            shares = [(piece, v * sign) for piece, v in zip(pieces, parts, strict=True)]
            return Conjugate(shares, domain=list(map(at_least_zero, parts)))
        case cp.max() | cp.min() | cp.log_sum_exp() | cp.sum_largest():
            return _of_weighted_mean(atom, lam, new(), sign)
        case cp.abs():
            v = new()
            return Conjugate([(u, v)], domain=[at_most(entrywise(functions.ABS, v), lam)])
        case cp.norm1() | cp.norm_inf() | cp.Pnorm() if sign > 0:
            v = new()
            size = norm(v, _dual_exponent(atom), axes_of(atom))
            return Conjugate([(u, v)], domain=[at_most(size, lam.mapped(Reshape(size.shape)))])
        case cp.normNuc() | cp.sigma_max():
            v = new()
            is_nuclear = isinstance(atom, cp.normNuc)
            size = scalar(functions.SPECTRAL_NORM if is_nuclear else functions.NUCLEAR_NORM, v)
            return Conjugate([(u, v)], domain=[at_most(size, lam)])
        case cp.logistic():
            v = new()
            entropy = _relative_entropy(v, lam) + _relative_entropy(lam - v, lam)
            return Conjugate([(u, v)], -entropy, [at_least_zero(v), at_most(v, lam)])
        case cp.exp():
            v = new()
            domain = [at_least_zero(v), at_least_zero(lam)]
            return Conjugate([(u, v)], v - _relative_entropy(v, lam), domain)
        case cp.log():
            v = new()
            domain = [at_least_zero(v), at_least_zero(lam)]
            return Conjugate([(u, -v)], lam - _relative_entropy(lam, v), domain)
        case cp.quad_over_lin() if atom.size == 1:
            v = new()
            lam = lam.mapped(Reshape(()))
            divisor = atom.args[1]
            quotient = scalar(functions.QUAD_OVER_LIN, v, lam) / 4
            if divisor.is_constant():
                offset = -quotient.broadcast(divisor.shape) * Monomial.of(divisor)
                return Conjugate([(u, v)], offset, [at_least_zero(lam)])
            s = new(())
            return Conjugate([(u, v), (divisor, -s)], domain=[at_most(quotient, s)])
        case cp.Power() if atom.p_used == 2 and lam.common_entry:
            v = new()
            quotient = scalar(functions.QUAD_OVER_LIN, v, lam.common_entry) / 4
            return Conjugate([(u, v)], -quotient, [at_least_zero(lam.common_entry)])

    # The remaining rules divide by the weight, which must be a positive constant.
    c = constant_weight(lam)
    if c is None or c.has_zero:
        return None
    match atom:
        case cp.Power() if atom.p_used:
            v = new()
            p = exact(atom.p_used)
            if p > 1:
                return Conjugate([(u, v)], _conjugate_power(atom, v / (c * p)) * c * (1 - p))
            root = functions.power(v / (c * abs(p)), p / (p - 1))
            return Conjugate([(u, -v)], root * c * (sign * (1 - p)), [at_least_zero(v)])
        case cp.huber():
            v = new()
            bound = at_most(entrywise(functions.ABS, v), lam * Monomial.of(atom.M) * 2)
            return Conjugate([(u, v)], -entrywise(functions.SQUARE, v) / (c * 4), [bound])
        case cp.entr():
            v = new()
            one = Combination.constant(Monomial())
            return Conjugate([(u, v)], -entrywise(functions.EXP, v / c - one) * c)
    return None


def conjugate_by_gradient(atom: cp.Expression, c: Monomial, z: Combination) -> Conjugate:
    """Return a convex power or quadratic form, times the constant c, as a maximum over z.

    At the maximum, z is the atom's argument u for a quadratic and ``u**(p - 1)`` for a power. So
    stationarity reads as if the atom had been differentiated, and nothing is divided by c.
    """
    u = atom.args[0]
    if isinstance(atom, cp.QuadForm):
        matrix = atom.args[1]
        while isinstance(matrix, internals.Wrap):
            matrix = matrix.args[0]
        symbol = Symbol(matrix)
        value = functions.applied(Call(functions.QUAD_FORM, (z,), (symbol,), ()))
        gradient = z.mapped(Product(z.shape, symbol)) * 2
        return Conjugate([(u, gradient * c)], -value * c)
    if isinstance(atom, cp.quad_over_lin):
        c = c / Monomial.of(atom.args[1])
        return Conjugate([(u, z * c * 2)], -scalar(functions.SUM_SQUARES, z) * c)
    p = exact(atom.p_used)
    return Conjugate([(u, z * c * p)], _conjugate_power(atom, z) * c * (1 - p))


def constant_weight(weight: Combination) -> Monomial | None:
    """Return a weight as a product of constants, or None if it depends on a multiplier."""
    if weight.multipliers:
        return None
    return weight.monomial or Monomial.of(emission.expression(weight.common_entry or weight))


def _conjugate_power(atom: cp.Expression, z: Combination) -> Combination:
    """Return ``z**q`` with 1/p + 1/q = 1, extended to z < 0 as the domain of ``u**p`` requires."""
    p = exact(atom.p_used)
    if p == 2:
        return entrywise(functions.SQUARE, z)
    is_even = not internals.has_domain(atom)
    base = entrywise(functions.ABS, z) if is_even else functions.positive_part(z)
    return functions.power(base, p / (p - 1))


def _of_weighted_mean(
    atom: cp.Expression, lam: Combination, v: Combination, sign: int
) -> Conjugate:
    """Return the conjugate form of an atom whose multiplier v weights the entries along its axes.

    The atom is max, min, log_sum_exp or sum_largest. `sign` is -1 for min, and otherwise 1.
    """
    u = atom.args[0]
    axes = axes_of(atom)
    summed = maps.sum_over(u.shape, axes)
    lam = lam.mapped(Reshape(summed.shape))
    repeated = spread(lam, u.shape, axes)
    count = Monomial.of(atom.k if isinstance(atom, cp.sum_largest) else 1)
    domain = [at_least_zero(v), equal(v.mapped(summed), lam * count)]
    offset = _ZERO
    if isinstance(atom, cp.sum_largest):
        domain.insert(1, at_most(v, repeated))
    if isinstance(atom, cp.log_sum_exp):
        offset = -_relative_entropy(v, repeated).mapped(summed, Reshape(atom.shape))
    return Conjugate([(u, v * sign)], offset, domain)


def _relative_entropy(a: Combination, b: Combination) -> Combination:
    """Return ``a log(a / b)`` for each entry."""
    return entrywise(functions.REL_ENTR, a, b)


def _dual_exponent(atom: cp.Expression) -> Fraction | float:
    """Return the q of the norm that is dual to a p-norm: 1/p + 1/q = 1."""
    if isinstance(atom, cp.norm1):
        return math.inf
    if isinstance(atom, cp.norm_inf):
        return 1
    p = exact(atom.p)
    return p / (p - 1)
