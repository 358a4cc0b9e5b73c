"""The KKT conditions in rational arithmetic, where each one holds or does not."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from svmopt.data.rationals import Integers, Rationals
from svmopt.problems.rational import RationalForm


def failed_conditions(
    form: RationalForm,
    alpha: Sequence[Fraction],
    w: Sequence[Fraction] | None,
    b: Fraction,
    objective: Fraction,
) -> list[str]:
    """Return the names of the KKT conditions that an exact answer violates: none if it is optimal.

    Alpha has an entry for each margin constraint of `form`, and w is None with a kernel.
    `objective` is the claimed optimal value, which is checked too.
    """
    multipliers = Rationals.of(alpha)
    a, a_unit = multipliers
    (products, scale), squared_norm, is_stationary = _scores(form, multipliers, w)
    unit = math.lcm(scale, b.denominator)
    u = unit - products * (unit // scale) - form.y * int(b * unit)  # 1 - margins, times the unit
    xi = np.maximum(u, 0)
    holds = {
        "stationarity in w": is_stationary,
        "stationarity in b": form.y @ a == 0 if form.has_intercept else b == 0,
        "alpha >= 0": all(a >= 0),
        "complementary slackness of alpha": not any(a[u < 0]),
    }
    loss = Fraction(0)
    if form.costs is None:
        holds["margins >= 1"] = not any(xi)
    else:
        c, c_unit = form.costs
        loss = Fraction(c @ xi**form.p, c_unit * unit**form.p)
        if form.p == 1:
            beta = c * a_unit - a * c_unit
            holds["beta >= 0"] = all(beta >= 0)
            holds["complementary slackness of beta"] = not any(beta[u > 0])
        else:
            holds["stationarity in xi"] = all(a * (c_unit * unit) == 2 * a_unit * c * xi)
    holds["objective"] = objective == squared_norm / 2 + loss
    return [name for name, is_met in holds.items() if not is_met]


def is_witness(form: RationalForm, v: Integers) -> bool:
    """Return whether the sample weights v are a Farkas certificate that no hard margin exists.

    If ``sum v y x = 0`` and ``v @ y = 0``, the margins of any (w, b) have the weighted mean 0.
    """
    is_balanced = not form.has_intercept or form.y @ v == 0
    return all(v >= 0) and any(v) and is_balanced and not any(form.A.numerators @ v)


def _scores(
    form: RationalForm, alpha: Rationals, w: Sequence[Fraction] | None
) -> tuple[Rationals, Fraction, bool]:
    """Return each sample's ``y x @ w``, then ``|w|²``, and whether ``w = sum alpha y x``.

    All are exact. With a kernel, w is None and stands for that sum.
    """
    a, a_unit = alpha
    if form.Z is None:
        products = Rationals(form.A.numerators @ a, form.A.denominator * a_unit)
        return products, Fraction(a @ products.numerators, a_unit * products.denominator), w is None
    assert w is not None
    Z, z_unit = form.Z
    v, v_unit = Rationals.of(w)
    is_stationary = all(v * (a_unit * z_unit) == a @ Z * v_unit)
    return Rationals(Z @ v, z_unit * v_unit), Fraction(v @ v, v_unit**2), is_stationary
