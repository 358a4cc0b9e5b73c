"""Completion of a partial answer: from a user's alpha, b or w to a point of the standard form."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from svmopt.data import inputs
from svmopt.data.arrays import Floats, dense, frozen
from svmopt.problems.form import Form
from svmopt.problems.point import Point
from svmopt.problems.statement import Statement
from svmopt.solvers.multipliers import best_multipliers

Vector: TypeAlias = ArrayLike | Sequence[Fraction]

#: The advice for a caller who took scikit-learn's coefficients for alpha.
DUAL_COEF = (
    "If it is scikit-learn's dual_coef_, put it at the rows support_ of a vector of zeros, "
    "without its signs for a classifier; or call audit(model, X, y)."
)


def point_from(
    svm: Statement, form: Form, alpha: Vector | None, b: float | None, w: Vector | None
) -> Point:
    """Validate a user's alpha, b and w for `svm`, and return them as a primal-dual point.

    `form` is the standard form of `svm`, with any added constraints. A missing w is computed from
    alpha, and a missing b is the best one for w. A missing alpha is left as an empty array.
    """
    if w is not None and svm.kernel is not None:
        way_out = "Give alpha instead." if alpha is None else "Omit w."
        raise ValueError(f"With a kernel, w is defined by alpha and cannot be given. {way_out}")
    if alpha is None and w is None:
        needed = "alpha or w" if svm.kernel is None else "alpha"
        raise TypeError(f"Solution needs {needed}. To have the answer found, use solve(svm).")

    multipliers = np.zeros(0) if alpha is None else _as_multipliers(svm, alpha)
    intercept = 0.0 if b is None else _as_intercept(form, b)
    if svm.kernel is not None:
        weights = _w_of_alpha(form, multipliers)
    else:
        weights = _as_weights(svm, _w_of_alpha(form, multipliers) if w is None else w)
    point = Point(form, frozen(weights), np.full(len(form.q), intercept), frozen(multipliers))
    return point.at_best_intercepts() if b is None else point.at_best_width()


def with_best_alpha(point: Point) -> Point:
    """Return `point` if it has multipliers, and else a copy with those that give the least gap."""
    return point if point.alpha.size else point.with_alpha(best_multipliers(point))


def _as_multipliers(svm: Statement, alpha: Vector) -> Floats:
    """Validate a user's alpha, one for each sample, and return one for each margin constraint.

    A regression has two constraints for each sample, between which its signed alpha is split.
    """
    alpha = _densified(alpha)
    n = svm.form.sample_count
    shape: tuple[int, ...] = getattr(alpha, "shape", ())
    is_row = len(shape) == 1 or shape[:-1] == (1,)
    if is_row and shape[-1] < n:
        raise ValueError(f"alpha has length {shape[-1]}, but X has {n} rows. {DUAL_COEF}")
    return svm.multipliers_of(inputs.as_vector(alpha, "alpha", n))


def _as_intercept(form: Form, b: ArrayLike) -> float:
    """Check a user's b, which may be an array of one entry, and return it as a float."""
    number = inputs.as_number(np.reshape(b, ()) if np.ndim(b) == np.size(b) == 1 else b, "b")
    if math.isinf(number):
        raise ValueError(f"b must be finite, not {number}.")
    if number and not form.q.size:
        raise ValueError(f"This problem has no intercept, so b must be 0, not {number:g}.")
    return number


def _as_weights(svm: Statement, w: Vector) -> Floats:
    """Check a user's w and return it as a vector. A series is matched to the columns by name."""
    names = svm.feature_names
    if names and hasattr(w, "keys") and set(w.keys()) == set(names):
        w = [w[name] for name in names]  # type: ignore[index, call-overload, assignment]
    return inputs.as_vector(_densified(w), "w", svm.X.shape[1], "columns")


def _densified(vector: Vector) -> Vector:
    """Return a sparse row or column as a dense one, and anything else unchanged."""
    shape = getattr(vector, "shape", ())
    return dense(vector) if len(shape) == 1 or 1 in shape else vector


def _w_of_alpha(form: Form, alpha: Floats) -> Floats:
    """Return the w that minimises the Lagrangian at alpha, which need not be dual feasible."""
    if not form.penalty.l2:
        raise ValueError("Under a pure L1 penalty alpha does not determine w. Give w too.")
    v = form.combine(alpha)
    centre = form.samples.centre
    if form.samples.kernel is None and centre.any():
        v += math.fsum(alpha * form.y) * centre
    return form.penalty.minimiser(v)
