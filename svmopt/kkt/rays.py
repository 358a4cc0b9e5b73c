"""The checks of a claim that a conic form is infeasible, or unbounded.

Each sum must vanish beside its own terms, so no choice of units can make a false claim pass.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from svmopt.data.arrays import Floats, Mask, Matrix
from svmopt.kkt.conic import ConicForm

# The share of its terms that may be left of a sum which should be 0.
_RESIDUAL = 1e-9
# A sum that must be negative has to keep this many times as much of its terms.
_CLEARLY = 1e5
# A solver leaves small values where a ray has zeros. Entries under each of these shares of the
# largest are set to zero in turn.
_CUTOFFS = (0.0, 1e-11, 1e-8, 1e-5)
_MOST_ROUNDS = 20  # of removing parts that do not belong, each of which can free others


@np.errstate(all="ignore")
def shows_infeasible(form: ConicForm, z: Floats) -> bool:
    """Return whether z is a Farkas certificate: ``A.T @ z = 0`` and ``b @ z < 0``, with z in K*."""
    for y in map(form.into_dual, _without_noise(z)):
        residual = _residuals(form, y).max(initial=0)
        margin = -(form.b @ y) / (abs(form.b) @ abs(y))
        if residual <= _RESIDUAL and margin > max(_CLEARLY * residual, _RESIDUAL):
            return True
    return False


@np.errstate(all="ignore")
def shows_unbounded(form: ConicForm, point: Floats, ray: Floats) -> bool:
    """Return whether `point` is feasible, and the objective falls without end along `ray`."""
    if all(_outside_cones(form, form.b, x).any() for x in _without_noise(point)):
        return False
    for x in _without_noise(ray):
        for _ in range(_MOST_ROUNDS):
            is_outside = _outside_cones(form, np.zeros_like(form.b), x)
            is_curved = _shares(form.P @ x, abs(form.P) @ abs(x)) > _RESIDUAL
            # The variables of a cone that the ray leaves are no part of it.
            is_idle = is_curved | (is_outside @ abs(form.A) > 0)
            if not is_idle.any():
                if -(form.q @ x) > _CLEARLY * _RESIDUAL * (abs(form.q) @ abs(x)):
                    return True
                break
            x = np.where(is_idle, 0.0, x)
    return False


def _without_noise(vector: Floats) -> Iterator[Floats]:
    """Yield copies of a finite vector with ever more of its tiny entries set to zero."""
    if np.isfinite(vector).all():
        for cutoff in _CUTOFFS:
            yield np.where(abs(vector) > cutoff * abs(vector).max(initial=0), vector, 0.0)


def _residuals(form: ConicForm, z: Floats) -> Floats:
    """Return each entry of ``|A.T @ z|`` relative to the sum of its terms' absolute values."""
    rotation = _rotation(form)
    terms = np.minimum(abs(z) @ abs(form.A), abs(rotation @ z) @ abs(rotation @ form.A))
    return _shares(z @ form.A, terms)


def _shares(sums: Floats, terms: Floats) -> Floats:
    """Return ``|sums| / terms`` elementwise, and 0 where a sum is 0."""
    return np.where(sums != 0, abs(sums) / terms, 0.0)


def _outside_cones(form: ConicForm, b: Floats, x: Floats) -> Mask:
    """Return the mask of the rows at which ``b - A @ x`` is outside the cones of `form`.

    A small error, relative to each row's terms, is allowed.
    """
    is_outside = np.zeros(len(b), bool)
    rotation = _rotation(form)
    A = rotation @ form.A
    b = rotation @ b
    slacks = b - A @ x
    errors = _RESIDUAL * (abs(b) + abs(A) @ abs(x))
    for block in form.blocks:
        s = slacks[block.rows]
        error = errors[block.rows]
        if block.kind == "second-order" and s.shape[1] > 1:
            u, v = (s + error)[:, :2].T
            rest = np.maximum(abs(s) - error, 0)[:, 2:]
            is_inside = ((u >= 0) & (v >= 0) & (u * v >= (rest * rest).sum(axis=1)))[:, None]
        elif block.kind == "semidefinite":
            is_inside = abs(block.into_primal(s) - s) <= error.max(axis=1, keepdims=True)
        else:
            is_inside = abs(block.into_primal(s) - s) <= error
        is_outside[block.rows] = ~is_inside.all(axis=1, keepdims=True)
    return is_outside


def _rotation(form: ConicForm) -> Matrix:
    """Return the map from the first two rows of each second-order cone to their sum and difference.

    cvxpy states ``|x|² <= t`` as ``|(1 - t, 2 x)| <= 1 + t``. There a large t hides the constant,
    and the rotation takes the two apart again.
    """
    rotation = sparse.eye_array(len(form.b), format="lil")
    for block in form.blocks:
        if block.kind == "second-order" and block.rows.shape[1] > 1:
            first, second = block.rows[:, :2].T
            rotation[first, second] = 1
            rotation[second, first] = 1
            rotation[second, second] = -1
    return rotation.tocsr()
