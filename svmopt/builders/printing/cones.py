"""The dual of a conic form, in the symbols of `svmopt.kkt.conic`."""

from __future__ import annotations

import math

from svmopt.builders.printing.notation import half
from svmopt.display.formulas import (
    ZERO,
    Formula,
    constant,
    fill,
    joined,
    member,
    number,
    relation,
    symbol,
    words,
)
from svmopt.display.sheets import ProblemLayout, left_out
from svmopt.kkt.cones import Block
from svmopt.kkt.conic import ConicForm

_MOST_BLOCKS = 8


def conic_dual(form: ConicForm, sign: int) -> ProblemLayout:
    """Return the dual of a conic program, ``max d - b'z - u'Pu/2``, laid out for printing.

    If `sign` is -1 the primal was a maximisation, and the negated objective is minimised.
    """
    m, n = form.A.shape
    shapes = {"z": (m,), "u": (n,), "b": (m,), "q": (n,), "A": (m, n), "P": (n, n)}
    z, u, b, q, A, P = (symbol(x).defined(member(symbol(x), shapes[x])) for x in shapes)
    terms = [constant("d", form.d) if form.d else ZERO, -b.dot(z)]
    gradient = A.dot(z) + q
    if form.P.diagonal().any():
        terms.append(-half(u.dot(P) * u))
        gradient = P * u + gradient

    cones = [*map(_cones, form.blocks[:_MOST_BLOCKS]), *left_out(form.blocks, _MOST_BLOCKS)]
    K = symbol("K").defined(relation(symbol("K"), "=", joined(cones, " x ", r" \times ")))
    constraints = [relation(gradient, "=", ZERO), relation(z, "in", fill("%s*", "%s^*", K))]
    sense = "maximize" if sign > 0 else "minimize"
    return ProblemLayout(sense, [number(sign) * term for term in terms], constraints)


def _cones(block: Block) -> Formula:
    """Return a block of equal cones as the cone's name with their number as its exponent."""
    count, size = block.rows.shape
    cone = {
        "zero": Formula("{0}", r"\{0\}"),
        "nonnegative": Formula("R+", r"\mathbb{R}_+"),
        "second-order": words(f"SOC({size})"),
        "semidefinite": words(f"PSD({math.isqrt(2 * size)})"),
        "exponential": words("EXP"),
        "power": words(f"POW({size})"),
    }[block.kind]
    return cone ** Formula(str(count), str(count))
