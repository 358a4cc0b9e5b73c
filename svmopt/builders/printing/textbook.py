"""The primal, the dual, the perceptron and the zero-one problem, as a textbook writes them."""

from __future__ import annotations

import math
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from svmopt.builders.affine import Affine
from svmopt.builders.printing.notation import Notation, half, on_side
from svmopt.data.kernels import RBF, Kernel, Polynomial, Precomputed, kernel_name
from svmopt.display.formulas import (
    INFINITY,
    ONE,
    TWO,
    ZERO,
    Formula,
    absolute,
    call,
    constant,
    fill,
    joined,
    member,
    norm,
    number,
    phrase,
    relation,
    summed,
    symbol,
)
from svmopt.display.sheets import ProblemLayout, left_out, noted
from svmopt.problems.penalty import Penalty

_MOST_MULTIPLIERS = 8
_X = symbol("x")


def primal(notation: Notation) -> ProblemLayout:
    """Return the printed primal: the penalty and the loss, subject to the margin constraints."""
    loss = notation.form.loss
    l1, l2 = _penalty_factors(notation.form.penalty)
    terms = []
    if l2:
        terms.append(half(norm(notation.w) ** TWO, l2))
    if l1:
        terms.append(l1 * norm(notation.w, ONE))
    terms += [b.cost * b.symbol for b in notation.intercepts() if b.cost != ZERO]
    if math.isinf(loss.C):
        return ProblemLayout(
            "minimize", terms, _margin_constraints(notation, [ZERO] * notation.sides)
        )

    slacks = notation.per_side("xi")
    powers = sum((xi**notation.p for xi in slacks), ZERO)
    terms.append(notation.common_cost * summed(notation.weight * powers))
    constraints = _margin_constraints(notation, slacks)
    constraints.append(notation.for_all(relation(joined(slacks), ">=", ZERO)))
    if np.isinf(loss.costs).any():
        is_hard = relation(notation.weight, "=", INFINITY)
        constraints.append(noted(relation(joined(slacks), "=", ZERO), "if ", is_hard))
    return ProblemLayout("minimize", terms, constraints)


def dual(
    notation: Notation, affine: Affine | None, multipliers: list[cp.Variable]
) -> ProblemLayout:
    """Return the printed dual, with terms for the `multipliers` of any added constraints."""
    intercepts = notation.intercepts()
    terms = notation.inner_product(notation.thresholds(), "alpha")
    v = summed(notation.times_variable(notation.sign, "alpha") * _X.sub("i"))
    added = _Added(ZERO, ZERO, [ZERO] * len(intercepts), [])
    if affine:
        added = _added_to_dual(notation, affine, multipliers)
        terms.append(added.gain)
        v = v + added.v

    constraints = []
    for intercept, more in zip(intercepts, added.sums, strict=True):
        total = sum([*notation.inner_product(intercept.column, "alpha"), more], ZERO)
        if total.opposite:  # write it without a leading minus sign
            constraints.append(relation(-total, "=", -intercept.cost))
        else:
            constraints.append(relation(total, "=", intercept.cost))
    phi, bounds = _conjugate_loss(notation)
    constraints += [notation.for_all(bounds), *added.signs]

    l1, l2 = _penalty_factors(notation.form.penalty)
    space = member(symbol("v"), notation.svm.X.shape[1:])
    v = symbol("v").defined(relation(symbol("v"), "=", v), space)
    if l1 and not l2:
        constraints.append(relation(norm(v, INFINITY), "<=", l1))
    elif l2:
        shrunk = call("max", absolute(v) - l1, ZERO) if l1 else v
        square = norm(shrunk) ** TWO if l1 or affine else _double_sum(notation)
        terms.append(-(ONE / (TWO * l2)) * square)
    return ProblemLayout("maximize", [*terms, -phi], constraints)


def perceptron(notation: Notation) -> ProblemLayout:
    """Return the printed problem of finding any w and b that give every row a margin of 1."""
    unknowns = joined([notation.w, symbol("b")])
    return ProblemLayout("find", [unknowns], _margin_constraints(notation, [ZERO]))


def zero_one(notation: Notation, bound: float) -> ProblemLayout:
    """Return the printed integer program that minimises the number of margins below 1."""
    B = constant("B", bound)
    z = symbol("z").sub("i")
    M = symbol("M").sub("i")
    M = M.defined(relation(M, "=", ONE + B * (norm(_X.sub("i"), ONE) + ONE)))
    binary = notation.for_all(relation(z, "in", Formula("{0, 1}", r"\{0, 1\}")))
    box = [relation(size, "<=", B) for size in (norm(notation.w, INFINITY), absolute(symbol("b")))]
    return ProblemLayout(
        "minimize", [summed(z)], [*_margin_constraints(notation, [M * z]), binary, *box]
    )


def _margin_constraints(notation: Notation, slacks: list[Formula]) -> list[Formula]:
    """Return the formulas of the margin constraints, such as ``y_i (w'x_i + b) >= 1 - xi_i``.

    A regression has two, one for each side of its tube. `slacks` holds the slack's symbol for each.
    """
    # An intercept with the row's own sign joins the score. Any other, such as rho, joins the bound.
    in_score = [b for b in notation.intercepts() if b.column == [notation.sign]]
    in_bound = [b for b in notation.intercepts() if b.column != [notation.sign]]
    x = _X.sub("i")
    if notation.svm.kernel is not None:
        x = fill("phi(%s)", r"\phi(%s)", x)
    score = sum((b.symbol for b in in_score), notation.w.dot(x))
    constraints = []
    for side, sign in enumerate(notation.sign.signs):
        terms = on_side(notation.thresholds(), side)
        terms += [-term for b in in_bound for term in on_side(b.column, side, b.symbol)]
        bound = sum((number(sign) * term for term in [*terms, -slacks[side]]), ZERO)
        constraint = relation(notation.sign.entry * score, ">=" if sign > 0 else "<=", bound)
        constraints.append(notation.for_all(constraint))
    return constraints


def _penalty_factors(penalty: Penalty) -> tuple[Formula | None, Formula | None]:
    """Return the factors of ``|w|_1`` and of ``|w|²/2``, or None for a part that is absent."""
    l1 = constant("l1", penalty.l1)
    l2 = ONE if penalty.l2 == 1 else constant("l2", penalty.l2)
    return l1 if penalty.l1 else None, l2 if penalty.l2 else None


def _conjugate_loss(notation: Notation) -> tuple[Formula, Formula]:
    """Return the dual's term ``sum phi(alpha)``, which is 0 at p = 1, and the bounds on alpha."""
    loss, p, cost = notation.form.loss, notation.p, notation.cost
    alphas = notation.per_side("alpha")
    at_least_0 = relation(joined(alphas), ">=", ZERO)
    if math.isinf(loss.C):
        return ZERO, at_least_0
    if loss.p == 1 or loss.C == 0:
        return ZERO, relation(relation(ZERO, "<=", joined(alphas)), "<=", cost)
    if p == TWO:
        squares = sum((alpha**TWO for alpha in alphas), ZERO)
        factor = ONE / (number(4) * notation.common_cost)
        return factor * summed(squares / notation.weight), at_least_0
    q = symbol("q").defined(relation(symbol("q"), "=", p / (p - ONE)))
    powers = sum(((alpha / (p * cost)) ** q for alpha in alphas), ZERO)
    return (p - ONE) * notation.common_cost * summed(notation.weight * powers), at_least_0


def _double_sum(notation: Notation) -> Formula:
    """Return the formula of the dual's term ``sum_ij alpha_i alpha_j y_i y_j k(x_i, x_j)``.

    A regression has ``alpha_i - alpha*_i`` in the place of ``alpha_i y_i``.
    """
    without_label = notation.sign._replace(entry=ONE)
    alpha_i = notation.times_variable(without_label, "alpha", "i")
    alpha_j = notation.times_variable(without_label, "alpha", "j")
    y = notation.sign.entry
    labels = ONE if y == ONE else y * symbol("y").sub("j")
    return summed(alpha_i * alpha_j * labels * _kernel_entry(notation.svm.kernel), "ij")


def _kernel_entry(kernel: Kernel) -> Formula:
    """Return ``x_i'x_j``, or ``k(x_i, x_j)`` with the kernel's formula as a definition."""
    x, z = _X.sub("i"), _X.sub("j")
    k = fill("k(%s, %s)", "k(%s, %s)", x, z)
    match kernel:
        case None:
            return x.dot(z)
        case RBF(gamma):
            value = call("exp", -constant("gamma", gamma) * norm(x - z) ** TWO)
        case Polynomial(degree, gamma, coef0):
            value = (number(gamma) * x.dot(z) + number(coef0)) ** number(degree)
        case Precomputed():
            value = symbol("X").sub("ij")
        case _:
            return k.defined(phrase(symbol("k"), f" is the {kernel_name(kernel)}"))
    return k.defined(relation(k, "=", value))


class _Added(NamedTuple):
    """The formulas that added constraints bring into a printed dual."""

    gain: Formula  # in the objective
    v: Formula  # in sum alpha y x
    sums: list[Formula]  # in the equality of each intercept
    signs: list[Formula]  # the constraints on their own multipliers


def _added_to_dual(notation: Notation, affine: Affine, multipliers: list[cp.Variable]) -> _Added:
    """Return the formulas that added primal constraints ``G w + g b >= r`` bring into the dual.

    They are the terms in the objective, in w and in each intercept's equality, and the sign
    constraints, all written in one vector lambda that stacks the `multipliers`.
    """
    G, g, h = affine.entries
    r = symbol("r")
    names = [symbol(variable.name()) for variable in multipliers[:_MOST_MULTIPLIERS]]
    ellipsis = left_out(multipliers, _MOST_MULTIPLIERS)

    intercepts = list(notation.svm.intercepts)
    used = np.flatnonzero((g @ notation.svm.basis).any(axis=0))
    columns = {intercepts[j]: symbol(f"g{j}" if len(intercepts) > 1 else "g") for j in used}
    left_side = sum((columns[b] * symbol(b) for b in columns), symbol("G") * symbol("w"))
    stated = relation(left_side, ">=", r if h.any() else ZERO)
    remark = ", with equality for a free multiplier" if any(affine.are_equalities) else ""
    stacked = symbol("lambda").defined(
        relation(symbol("lambda"), "=", fill("(%s)", "(%s)", joined(names + ellipsis))),
        member(symbol("G"), G.shape),
        phrase("the added constraints are ", stated, remark),
    )

    signs = [
        phrase(name, " free") if is_free else relation(name, ">=", ZERO)
        for name, is_free in zip(names, affine.are_equalities, strict=False)
    ]
    signs += ellipsis
    if np.isinf(h).any():
        is_infinite = relation(r.sub("j"), "=", -INFINITY)
        entry = fill("%s[j]", "%s[j]", stacked)
        signs.append(noted(relation(entry, "=", ZERO), "if ", is_infinite))
    return _Added(
        gain=r.dot(stacked) if h.any() else ZERO,
        v=symbol("G").dot(stacked),
        sums=[columns[b].dot(stacked) if b in columns else ZERO for b in intercepts],
        signs=signs,
    )
