"""The primal and the dual of any standard form, as a textbook writes them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svmopt.builders.affine import Affine
from svmopt.builders.printing.rows import Rows, half, on_side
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


def primal(rows: Rows) -> ProblemLayout:
    """Return ``min penalty(w) + q @ b + sum c xi**p`` with its margins."""
    loss, (l1, l2) = rows.form.loss, _strengths(rows.form.penalty)
    terms = [half(norm(rows.w) ** TWO, l2)] if l2 else []
    terms += [l1 * norm(rows.w, ONE)] if l1 else []
    terms += [q * b for b, _, q in rows.intercepts() if q != ZERO]
    if math.isinf(loss.C):
        return ProblemLayout("minimize", terms, margins(rows, [ZERO] * rows.sides))
    slacks = rows.each("xi")
    terms.append(rows.price * summed(rows.weight * sum((xi**rows.p for xi in slacks), ZERO)))
    constraints = [*margins(rows, slacks), rows.for_all(relation(joined(slacks), ">=", ZERO))]
    if loss.hard.size:
        is_hard = relation(rows.weight, "=", INFINITY)
        constraints.append(noted(relation(joined(slacks), "=", ZERO), "if ", is_hard))
    return ProblemLayout("minimize", terms, constraints)


def margins(rows: Rows, slacks: list[Formula]) -> list[Formula]:
    """Return ``y_i (w'x_i + b) >= 1 - xi_i``, or its like, for each side."""
    intercepts, lines = rows.intercepts(), []
    score = sum((b for b, e, _ in intercepts if e == [rows.sign]), rows.w.dot(_X.sub("i")))
    for side, sign in enumerate(rows.sign.signs):
        bound = on_side(rows.thresholds(), side)
        bound += [
            -term for b, e, _ in intercepts if e != [rows.sign] for term in on_side(e, side, b)
        ]
        total = sum((number(sign) * term for term in [*bound, -slacks[side]]), ZERO)
        lines.append(relation(rows.sign.entry * score, ">=" if sign > 0 else "<=", total))
    return list(map(rows.for_all, lines))


def dual(rows: Rows, affine: Affine | None, multipliers: list[Any]) -> ProblemLayout:
    """Return ``max h @ alpha - penalty*(v) - sum phi(alpha)``, and a term for what was added."""
    terms, constraints = rows.weighed(rows.thresholds(), "alpha"), []
    v = summed(rows.combined(rows.sign, "alpha") * _X.sub("i"))
    pulls, signs = [ZERO] * len(rows.form.q), list[Formula]()
    if affine:
        gain, pull, pulls, signs = _added(rows, affine, multipliers)
        terms, v = [*terms, gain], v + pull
    for (_, e, q), pull in zip(rows.intercepts(), pulls, strict=True):
        total = sum([*rows.weighed(e, "alpha"), pull], ZERO)
        constraints.append(relation(-total, "=", -q) if total.opposite else relation(total, "=", q))

    phi, bounds = _conjugate_loss(rows)
    constraints += [rows.for_all(bounds), *signs]
    l1, l2 = _strengths(rows.form.penalty)
    v = symbol("v").defined(
        relation(symbol("v"), "=", v), member(symbol("v"), rows.svm.X.shape[1:])
    )
    if l1 and not l2:
        constraints.append(relation(norm(v, INFINITY), "<=", l1))
    elif l2:
        shrunk = call("max", absolute(v) - l1, ZERO) if l1 else v
        terms.append(-(ONE / (TWO * l2)) * (norm(shrunk) ** TWO if l1 or affine else _gram(rows)))
    return ProblemLayout("maximize", [*terms, -phi], constraints)


def _strengths(penalty: Penalty) -> tuple[Formula | None, Formula | None]:
    """Return the factors of ``|w|_1`` and of ``|w|²/2``, or None for a part that is absent."""
    l1, l2 = constant("l1", penalty.l1), ONE if penalty.l2 == 1 else constant("l2", penalty.l2)
    return l1 if penalty.l1 else None, l2 if penalty.l2 else None


def _conjugate_loss(rows: Rows) -> tuple[Formula, Formula]:
    """Return ``sum phi(alpha)``, and the bounds on alpha."""
    loss, alphas, p = rows.form.loss, rows.each("alpha"), rows.p
    at_least_0, cost = relation(joined(alphas), ">=", ZERO), rows.cost
    if math.isinf(loss.C):
        return ZERO, at_least_0
    if not (loss.is_smooth and loss.C):
        return ZERO, relation(relation(ZERO, "<=", joined(alphas)), "<=", cost)
    if p == TWO:
        squares = sum((alpha**TWO for alpha in alphas), ZERO)
        return ONE / (number(4) * rows.price) * summed(squares / rows.weight), at_least_0
    q = symbol("q").defined(relation(symbol("q"), "=", p / (p - ONE)))
    powers = sum(((alpha / (p * cost)) ** q for alpha in alphas), ZERO)
    return (p - ONE) * rows.price * summed(rows.weight * powers), at_least_0


def _gram(rows: Rows) -> Formula:
    """Return ``|v|²`` as a sum over the pairs of samples."""
    alphas = [rows.combined(rows.sign._replace(entry=ONE), "alpha", index) for index in "ij"]
    y = rows.sign.entry
    labels = ONE if y == ONE else y * symbol("y").sub("j")
    return summed(alphas[0] * alphas[1] * labels * _kernel(rows.svm.kernel), "ij")


def _kernel(kernel: Kernel) -> Formula:
    """Return the inner product of the samples i and j."""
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


def _added(
    rows: Rows, affine: Affine, multipliers: list[Any]
) -> tuple[Formula, Formula, list[Formula], list[Formula]]:
    """Return what added constraints give the objective, v and each equality, and their signs."""
    (G, g, h), r = affine.entries, symbol("r")
    names = [symbol(variable.name()) for variable in multipliers[:_MOST_MULTIPLIERS]]
    more = left_out(multipliers, _MOST_MULTIPLIERS)
    intercepts, are_used = list(rows.svm.intercepts), (g @ rows.svm.basis).any(axis=0)
    columns = {
        intercepts[j]: symbol(f"g{j}" if intercepts[1:] else "g") for j in np.flatnonzero(are_used)
    }
    left = sum((columns[b] * symbol(b) for b in columns), symbol("G") * symbol("w"))
    stated = relation(left, ">=", r if h.any() else ZERO)
    equalities = ", with equality for a free multiplier" * any(affine.are_equalities)
    stacked = symbol("lambda").defined(
        relation(symbol("lambda"), "=", fill("(%s)", "(%s)", joined(names + more))),
        member(symbol("G"), G.shape),
        phrase("the added constraints are ", stated, equalities),
    )
    signs = [
        phrase(name, " free") if is_free else relation(name, ">=", ZERO)
        for name, is_free in zip(names, affine.are_equalities, strict=False)
    ] + more
    if np.isinf(h).any():
        is_idle = relation(r.sub("j"), "=", -INFINITY)
        signs.append(noted(relation(fill("%s[j]", "%s[j]", stacked), "=", ZERO), "if ", is_idle))
    pulls = [columns[b].dot(stacked) if b in columns else ZERO for b in intercepts]
    return r.dot(stacked) if h.any() else ZERO, symbol("G").dot(stacked), pulls, signs
