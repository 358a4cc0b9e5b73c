"""Products with chosen rows of X, which NumPy could form only by copying the rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmopt.compiled import fused, reordered, strict


@fused
def sparse_scores(bounds: Any, columns: Any, values: Any, rows: Any, w: Any, out: Any) -> None:
    """Set ``out = X[rows] @ w``."""
    for r in range(rows.size):
        out[r] = sparse_dot(columns, values, bounds[rows[r]], bounds[rows[r] + 1], w)


@fused
def sparse_dot(columns: Any, values: Any, k: Any, stop: Any, w: Any) -> float:
    """Return ``x @ w`` for one sparse row. Two running sums overlap; a vector gather is slower."""
    even, odd, one, two = 0.0, 0.0, np.uint64(1), np.uint64(2)
    while k + two <= stop:
        even += values[k] * w[columns[k]]
        odd += values[k + one] * w[columns[k + one]]
        k += two
    return even + odd + (values[k] * w[columns[k]] if k < stop else 0.0)


@reordered
def dense_scores(X: Any, rows: Any, w: Any, out: Any) -> None:
    """Set ``out = X[rows] @ w``."""
    for r in range(rows.size):
        x, total = X[rows[r]], 0.0
        for j in range(x.size):
            total += x[j] * w[j]
        out[r] = total


@reordered
def sparse_combine(bounds: Any, columns: Any, values: Any, rows: Any, v: Any, out: Any) -> None:
    """Add ``v @ X[rows]`` to `out`."""
    for r in range(rows.size):
        factor = v[r]
        for k in range(bounds[rows[r]], bounds[rows[r] + 1]):
            out[columns[k]] += factor * values[k]


@reordered
def dense_combine(X: Any, rows: Any, v: Any, out: Any) -> None:
    """Add ``v @ X[rows]`` to `out`."""
    for r in range(rows.size):
        x, factor = X[rows[r]], v[r]
        for j in range(x.size):
            out[j] += factor * x[j]


@reordered
def sparse_gram(bounds: Any, columns: Any, values: Any, rows: Any, h: Any, out: Any) -> None:
    """Add ``sum h (x, 1) (x, 1)ᵀ`` over `rows` to the lower triangle of `out`."""
    last = out[-1]
    for r in range(rows.size):
        start, stop = bounds[rows[r]], bounds[rows[r] + 1]
        for k in range(start, stop):
            line, factor = out[columns[k]], h[r] * values[k]
            last[columns[k]] += factor
            for m in range(start, k + np.uint64(1)):
                line[columns[m]] += factor * values[m]
        last[-1] += h[r]


@reordered
def dense_gather(X: Any, rows: Any, factors: Any) -> Any:
    """Return the rows ``factor * (x, 1)``."""
    out = np.empty((rows.size, X.shape[1] + 1))
    for r in range(rows.size):
        x, line, factor = X[rows[r]], out[r], factors[r]
        for j in range(x.size):
            line[j] = factor * x[j]
        line[-1] = factor
    return out


@strict
def square_block(K: Any, rows: Any) -> Any:
    """Return ``K[rows][:, rows]`` for a symmetric K, reading half of it."""
    out = np.empty((rows.size, rows.size))
    for r in range(rows.size):
        source, line = K[rows[r]], out[r]
        for s in range(r + 1):
            line[s] = source[np.uint64(rows[s])]
    for start in range(0, rows.size, 8):  # mirror a cache line at a time
        for r in range(start, rows.size):
            for s in range(start, min(start + 8, r)):
                out[s, r] = out[r, s]
    return out


@strict
def exact_residual(bounds: Any, columns: Any, values: Any, v: Any, w: Any) -> Any:
    """Return ``w - v @ X`` as if computed in twice the precision. No `columns` means dense rows.

    Each product and each sum gives up its rounding error exactly (Dekker; Knuth).
    """
    total, errors, splitter = w.copy(), np.zeros(w.size), 2.0**27 + 1
    for i in range(v.size):
        f = -v[i]
        if f == 0:
            continue
        f_high = splitter * f - (splitter * f - f)
        f_low = f - f_high
        for k in range(bounds[i], bounds[i + 1]):
            j, x = np.uint64(columns[k]) if columns.size else k - bounds[i], values[k]
            x_high = splitter * x - (splitter * x - x)
            x_low, product = x - x_high, f * x
            lost = ((f_high * x_high - product) + f_high * x_low + f_low * x_high) + f_low * x_low
            new = total[j] + product
            added = new - total[j]
            errors[j] += lost + ((total[j] - (new - added)) + (product - added))
            total[j] = new
    return total + errors
