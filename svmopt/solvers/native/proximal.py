"""The loss, one row at a time. This is the only place where p enters the Newton method."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svmopt.compiled import fused


@fused
def _smooth_prox(z: float, sigma: float, c: float, p: float) -> tuple[float, float]:
    """Solve ``a + sigma xi = z`` with ``a = p c xi**(p - 1)``, for z > 0. Return a and xi."""
    k, m = p * c, p - 1
    if m == 1:
        xi = z / (k + sigma)
        return k * xi, xi
    if m == 0.5:  # a quadratic in the root of xi
        root = 2 * (z / k) / (1 + math.sqrt(1 + 4 * (sigma / k) * (z / k)))
        return k * root, root * root
    if m == 2:  # a quadratic in xi
        xi = 2 * (z / sigma) / (1 + math.sqrt(1 + 4 * (k / sigma) * (z / sigma)))
        return k * xi * xi, xi
    # The left side is convex in s = log(xi), so Newton's method descends to the root from above.
    s = min(math.log(z / sigma), math.log(z / k) / m)
    a = xi = 0.0
    for _ in range(60):
        a, xi = k * math.exp(m * s), math.exp(s)
        step = (a + sigma * xi - z) / (m * a + sigma * xi)
        if not abs(step) * max(m, 1.0) > 1e-8:  # the last step needs no new exponential
            return (a * (1 - m * step), xi * (1 - step)) if abs(step) < 1 else (a, xi)
        s -= step
    return a, xi


@fused
def prox(z: float, sigma: float, c: float, p: float) -> tuple[float, float]:
    """Return the a >= 0 that minimises ``phi(a) + (a - z)² / 2 sigma``, and ``sigma da/dz``."""
    if z <= 0:
        return 0.0, 0.0
    if p == 1:
        return (z, sigma) if z < c else (c, 0.0)
    a, xi = _smooth_prox(z, sigma, c, p)
    return a, (sigma / (1 + sigma * xi / ((p - 1) * a)) if a > 0 else 0.0)


@fused
def evaluate(alpha: Any, u: Any, sigma: Any, c: Any, p: float, a: Any, h: Any) -> None:
    """Set ``a = prox(alpha + sigma u)``, and ``h = da/du``."""
    for i in range(u.size):
        a[i], h[i] = prox(alpha[i] + sigma[i] * u[i], sigma[i], c[i], p)


@fused
def line_search(
    alpha: Any, u: Any, sigma: Any, c: Any, p: float, a: Any, h: Any, du: Any,
    slope: float, curvature: float,
) -> tuple[float, Any, Any]:  # fmt: skip
    """Move u, a and h to the minimum along ``u + t du``. Return t, the rows moved, and by how much.

    The derivative ``slope + t curvature + (a(t) - a) @ du`` increases with t, from slope < 0.
    """
    rows, count = np.empty(u.size, np.int64), 0
    low, high, reach, t, at_low = 0.0, np.inf, 0.0, 1.0, slope
    new_a = new_h = np.empty(0)
    for attempt in range(100):
        if t > reach:  # a(t) is monotone, so a row that rests at both ends rests in between
            reach, count = 1.5 * t, 0
            for i in range(u.size):
                z = alpha[i] + sigma[i] * (u[i] + reach * du[i])
                rests = ((a[i] == 0) & (z <= 0)) | ((p == 1) & (a[i] == c[i]) & (z >= c[i]))
                rows[count] = i
                count += not (rests and h[i] == 0)
            new_a, new_h = np.empty(count), np.empty(count)
        first, second = slope + t * curvature, curvature
        for k in range(count):
            i = rows[k]
            z = alpha[i] + sigma[i] * (u[i] + t * du[i])
            new_a[k], new_h[k] = prox(z, sigma[i], c[i], p)
            first += (new_a[k] - a[i]) * du[i]
            second += new_h[k] * du[i] * du[i]
        if abs(first) <= 0.01 * -slope or high - low <= 1e-9 * low or attempt == 99:
            break
        if first < 0:
            low, at_low = t, first
        else:
            high = t
        newton = t - first / second
        if low < newton < high and attempt % 4 != 3:
            t = min(newton, 16 * t)
        elif high == np.inf:
            t *= 4
        elif low == 0:
            t = min(t * at_low / (at_low - first), t / 2)
        else:
            t = math.sqrt(low * high)

    for i in range(u.size):
        u[i] += t * du[i]
    for k in range(count):
        i = rows[k]
        a[i], h[i], new_a[k] = new_a[k], new_h[k], new_a[k] - a[i]
    return t, rows[:count], new_a
