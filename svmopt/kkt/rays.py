"""The checks of a claim that a conic form is infeasible, or unbounded.

Each sum must vanish beside its own terms, so no choice of units can make a false claim pass.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from svmopt.data.arrays import Floats, Matrix
from svmopt.kkt.conic import ConicForm

# The share of its terms that may be left of a sum which should be 0.
_RESIDUAL = 1e-9
# A sum that must be negative has to keep this many times as much of its terms.
_CLEARLY = 1e5
# A solver leaves small values where a ray has zeros. Entries under each of these shares of the
# largest are set to zero in turn.
_CUTOFFS = (0.0, 1e-11, 1e-8, 1e-5)


@np.errstate(all="ignore")
def shows_infeasible(form: ConicForm, z: Floats) -> bool:
    """Return whether z is a Farkas certificate: ``A.T @ z = 0`` and ``b @ z < 0``, with z in K*."""
    rotation = _rotation(form)
    for cleaned in _without_noise(z):
        y = form.into_dual(cleaned)
        rotated_terms = abs(rotation @ y) @ abs(rotation @ form.A) / 2
        terms = np.minimum(abs(y) @ abs(form.A), 2 * rotated_terms)
        residual = _largest_share(y @ form.A, terms)
        margin = -(form.b @ y) / (abs(form.b) @ abs(y))
        if residual <= _RESIDUAL and margin > max(_CLEARLY * residual, _RESIDUAL):
            return True
    return False


@np.errstate(all="ignore")
def shows_unbounded(form: ConicForm, point: Floats, ray: Floats) -> bool:
    """Return whether `point` is feasible, and the objective falls without end along `ray`."""
    if not any(_is_in_cones(form, form.b, x) for x in _without_noise(point)):
        return False
    for x in _without_noise(ray):
        is_flat = _largest_share(form.P @ x, abs(form.P) @ abs(x)) <= _RESIDUAL
        is_falling = -(form.q @ x) > _CLEARLY * _RESIDUAL * (abs(form.q) @ abs(x))
        if is_flat and is_falling and _is_in_cones(form, np.zeros_like(form.b), x):
            return True
    return False


def _without_noise(vector: Floats) -> Iterator[Floats]:
    if np.isfinite(vector).all():
        for cutoff in _CUTOFFS:
            yield np.where(abs(vector) > cutoff * abs(vector).max(initial=0), vector, 0.0)


def _largest_share(sums: Floats, terms: Floats) -> float:
    return float(np.where(sums != 0, abs(sums) / terms, 0.0).max(initial=0))


def _is_in_cones(form: ConicForm, b: Floats, x: Floats) -> bool:
    """Return whether ``b - A @ x`` lies in the cones, to within a small share of its terms."""
    rotation = _rotation(form)
    A, b = rotation @ form.A, rotation @ b
    slacks = b - A @ x
    errors = _RESIDUAL * (abs(b) + abs(A) @ abs(x))
    for block in form.blocks:
        s, error = slacks[block.rows], errors[block.rows]
        if block.kind == "second-order" and s.shape[1] > 1:
            u, v = (s + error)[:, :2].T
            rest = np.maximum(abs(s) - error, 0)[:, 2:]
            is_inside = (u >= 0) & (v >= 0) & (u * v >= (rest * rest).sum(axis=1))
        elif block.kind == "semidefinite":
            is_inside = abs(block.into_primal(s) - s) <= error.max(axis=1, keepdims=True)
        else:
            is_inside = abs(block.into_primal(s) - s) <= error
        if not is_inside.all():
            return False
    return True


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
