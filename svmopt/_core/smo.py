"""Sequential minimal optimisation on one block of the kernel matrix. See `solvers.smo`."""

from __future__ import annotations

import numpy as np

from svmopt._core.aliases import Floats, Reals
from svmopt._core.loss import slack

# smo.pxi gives the reasons
_LEAST_CURVATURE = 1e-12
_TINY = 1e-300
_STEP_TOLERANCE = 1e-3


def smo_steps(
    K: Reals,
    beta: Floats,
    v: Floats,
    y: Floats,
    c: Floats,
    p: float,
    low: Floats,
    high: Floats,
    split: int,
    goal: float,
    limit: int,
) -> int:
    """Run SMO on the kernel block K, and return the number of steps taken.

    It stops when no pair violates KKT by more than `goal`, or after about `limit` steps. ``beta = y
    * alpha`` lies within [low, high], and v is the gradient of the dual; both change in place. A
    step raises beta_i and lowers beta_j, which gains while ``v_i > v_j``. The rows before `split`
    and the rest form two groups, and both rows of a pair come from one group.
    """
    # In the choice of j, the loss's curvature counts as it does at p = 2, fading toward p = 1.
    diagonal = K.diagonal() + min(p - 1, 1) / (p * c)
    steps = 0
    before = -1
    groups = [g for g in (np.arange(len(v)) < split, np.arange(len(v)) >= split) if g.any()]
    while before < steps < limit:
        before = steps
        for group in groups:
            rising = np.where(group & (beta < high), v, -np.inf)
            i = rising.argmax()
            gains = np.where(group & (beta > low), np.maximum(rising[i] - v, 0), 0)
            if not gains.max() > goal:
                continue
            j = np.argmax(gains * (gains / _curvature(diagonal[i] + diagonal, K[i])))
            pair = [i, j]
            ends = np.array([high[i], low[j]])
            eta = float(_curvature(float(K[i, i] + K[j, j]), K[i, j]))
            rooms = abs(ends - beta[pair])
            t = min(*rooms, gains[j] / eta)
            if p > 1:
                t = _smooth_step(t, gains[j], eta, beta[pair], y[pair], c[pair], p)
            new = np.where(t == rooms, ends, beta[pair] + [t, -t])
            v[pair] -= y[pair] * (slack(new, c[pair], p) - slack(beta[pair], c[pair], p))
            v -= t * (K[i].astype(float) - K[j])
            beta[pair] = new
            steps += 1
    return steps


def _curvature(diagonals: Reals | float, between: Reals) -> Floats:
    """Return ``K_ii + K_jj - 2 K_ij`` with a positive floor, given ``K_ii + K_jj`` and K_ij."""
    return np.maximum(diagonals - 2 * np.float64(between), _LEAST_CURVATURE * diagonals + _TINY)


def _smooth_step(
    most: float, gain: float, eta: float, beta: Floats, y: Floats, c: Floats, p: float
) -> float:
    """Return the length, up to `most`, of the SMO step that about maximises the dual for p > 1.

    `gain` is the pair's KKT violation, and `eta` the kernel's curvature along the step.
    """
    from scipy.optimize import brentq

    def slope(t: float) -> float:
        """Return the dual's derivative at the step length t, or 0 if it is small enough."""
        value = gain - eta * t - (y * signs) @ (slack(beta + t * signs, c, p) - xi)
        return 0 if abs(value) <= _STEP_TOLERANCE * gain else max(-gain, value)

    signs = np.array([1, -1])
    xi = slack(beta, c, p)
    most = np.min(p * c * (xi + gain) ** (p - 1), where=y * signs > 0, initial=most)
    return most if slope(most) >= 0 else brentq(slope, 0, most, xtol=_TINY, disp=False)
