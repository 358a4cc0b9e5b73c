"""The loss ``c xi**p`` as the loops use it. A cost may be 0 or infinite."""

from __future__ import annotations

import numpy as np

from svmopt._core.aliases import Floats

_LAST_STEP = 1e-8  # after a Newton step this small, the error is below one rounding


def slack(alpha: Floats, c: Floats, p: float) -> Floats:
    """Return the slack xi at which the loss ``c xi**p`` has the slope ``|alpha|``; 0 if p = 1."""
    return 0 * alpha if p == 1 else (abs(alpha) / (p * c)) ** (1 / (p - 1))


def prox(z: Floats, sigma: Floats, c: Floats, p: float) -> tuple[Floats, Floats]:
    """Return the proximal point a of the conjugate loss phi at z, and ``sigma * da/dz``.

    phi is the convex conjugate of ``c xi**p``. For each row, a >= 0 minimises
    ``phi(a) + (a - z)² / (2 sigma)``. At p = 1 it is z clipped to [0, c].
    """
    a = np.clip(z, 0, c)
    weights = sigma * ((z > 0) & (z < c))
    if p > 1:  # solve a + sigma xi = z, with a = p c xi**(p - 1), by Newton's method on log(xi)
        rows = (z > 0) & (c > 0) & (c < np.inf)
        z = z[rows]
        sigma = sigma[rows]
        k = p * c[rows]
        m = p - 1
        s = np.minimum(np.log(z / sigma), np.log(z / k) / m)
        for _ in range(60):
            slope = k * np.exp(m * s)
            rest = sigma * np.exp(s)
            step = (slope + rest - z) / (m * slope + rest)
            if not np.any(abs(step) * max(m, 1) > _LAST_STEP):
                break
            s -= step
        a[rows] = np.nan_to_num(slope * (1 - m * step))
        weights[rows] = np.nan_to_num(sigma * (m * slope / (m * slope + rest)))
    return a, weights
