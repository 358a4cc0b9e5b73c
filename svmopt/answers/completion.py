"""From the parts of an answer that a caller gives, to a whole point of the standard form."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svmopt.data import inputs
from svmopt.data.arrays import Floats, dense, frozen
from svmopt.problems.form import Form
from svmopt.problems.point import Point
from svmopt.problems.statement import Statement

#: The way out for a caller who took scikit-learn's coefficients for alpha.
DUAL_COEF = (
    "If it is scikit-learn's dual_coef_, put it at the rows support_ of a vector of zeros, "
    "without its signs for a classifier; or call audit(model, X, y)."
)


def completed(svm: Statement, alpha: Any, b: Any, w: Any) -> tuple[Point, Floats | None]:
    """Return the plane, with w or b worked out if it is None, and any multipliers given."""
    form = svm.form
    if w is not None and svm.kernel is not None:
        way_out = "Give alpha instead." if alpha is None else "Omit w."
        raise ValueError(f"With a kernel, w is defined by alpha and cannot be given. {way_out}")
    if alpha is None and w is None:
        needed = "alpha or w" if svm.kernel is None else "alpha"
        raise TypeError(f"Solution needs {needed}. To have the answer found, use solve(svm).")
    alpha = None if alpha is None else _as_multipliers(svm, alpha)
    intercepts = np.full(len(form.q), 0.0 if b is None else _as_intercept(form, b))
    w = _implied_w(form, alpha) if w is None else w
    if svm.kernel is None:
        w = inputs.as_vector(_unpacked(_by_name(svm, w)), "w", svm.X.shape[1], "columns")
    point = Point(form, frozen(w), intercepts)
    point = point.at_best_intercepts() if b is None else point.at_best_width()
    return point, alpha


def _as_multipliers(svm: Statement, alpha: Any) -> Floats:
    alpha, n = _unpacked(alpha), len(svm.by_sample(svm.form.h))
    shape = getattr(alpha, "shape", ())
    if shape[:-1] in ((), (1,)) and shape and shape[-1] < n:
        raise ValueError(f"alpha has length {shape[-1]}, but X has {n} rows. {DUAL_COEF}")
    return svm.multipliers_of(inputs.as_vector(alpha, "alpha", n))


def _as_intercept(form: Form, b: Any) -> float:
    b = inputs.as_number(np.reshape(b, ()) if np.ndim(b) == np.size(b) == 1 else b, "b")
    if math.isinf(b):
        raise ValueError(f"b must be finite, not {b}.")
    if b and not form.q.size:
        raise ValueError(f"This problem has no intercept, so b must be 0, not {b:g}.")
    return b


def _by_name(svm: Statement, w: Any) -> Any:
    """Return a series of weights that is indexed by the columns' names in the columns' order."""
    names = svm.feature_names
    is_named = names and hasattr(w, "keys") and set(w.keys()) == set(names)
    return [w[name] for name in names or ()] if is_named else w


def _unpacked(vector: Any) -> Any:
    """Return a sparse row or column, as scikit-learn gives for sparse X, as a dense one."""
    shape = getattr(vector, "shape", ())
    return dense(vector) if len(shape) == 1 or 1 in shape else vector


def _implied_w(form: Form, alpha: Floats) -> Floats:
    """Return w(alpha), for an alpha that need not be balanced."""
    if not form.penalty.l2:
        raise ValueError("Under a pure L1 penalty alpha does not determine w. Give w too.")
    v, centre = form.combine(alpha), form.samples.centre
    if form.samples.kernel is None and centre.any():
        v += math.fsum(alpha * form.y) * centre
    return form.penalty.minimiser(v)
