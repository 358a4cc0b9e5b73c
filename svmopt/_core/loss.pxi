# The loss c xi**p, one row at a time. This is the only place where p enters a compiled loop.

cdef double LAST_STEP = 1e-8  # after a Newton step this small, the error is below one rounding


cdef inline double alpha_bound(double c, double p) noexcept nogil:
    """Return the upper bound on alpha for a row of cost c: c at p = 1, and otherwise infinity."""
    return c if p == 1 else INFINITY


cdef inline double slack(double alpha, double c, double p) noexcept nogil:
    """Return the xi at which the loss has slope ``|alpha|``, for p > 1."""
    cdef double ratio = fabs(alpha) / (p * c)
    return ratio if p == 2 else pow(ratio, 1 / (p - 1))


cdef inline (double, double) smooth_prox(double z, double sigma, double c, double p) noexcept nogil:
    """Solve ``a + sigma xi = z`` with ``a = p c xi**(p - 1)``, for z > 0. Return a and xi."""
    cdef double k = p * c, m = p - 1, a = 0, xi = 0, root, s, step
    if m == 1:
        xi = z / (k + sigma)
        return k * xi, xi
    if m == 0.5:  # a quadratic in the root of xi
        root = 2 * (z / k) / (1 + sqrt(1 + 4 * (sigma / k) * (z / k)))
        return k * root, root * root
    if m == 2:  # a quadratic in xi
        xi = 2 * (z / sigma) / (1 + sqrt(1 + 4 * (k / sigma) * (z / sigma)))
        return k * xi * xi, xi
    # The left side is convex in s = log(xi), so Newton's method descends to the root from above.
    s = min(log(z / sigma), log(z / k) / m)
    for _ in range(60):
        a = k * exp(m * s)
        xi = exp(s)
        step = (a + sigma * xi - z) / (m * a + sigma * xi)
        if not fabs(step) * max(m, 1.0) > LAST_STEP:  # which needs no new exponential
            if fabs(step) < 1:
                return a * (1 - m * step), xi * (1 - step)
            break
        s -= step
    return a, xi


cdef inline (double, double) prox(double z, double sigma, double c, double p) noexcept nogil:
    """Return the proximal point of the conjugate loss at z, and sigma times its derivative.

    See `loss.prox`.
    """
    cdef double a, xi
    if p == 1 or not 0 < c < INFINITY:
        return min(max(z, 0.0), c), sigma * ((z > 0) & (z < c))
    if z <= 0:
        return 0.0, 0.0
    a, xi = smooth_prox(z, sigma, c, p)
    return a, (sigma / (1 + sigma * xi / ((p - 1) * a)) if a > 0 else 0.0)
