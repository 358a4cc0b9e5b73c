# Filling one tile of a kernel matrix.


cdef inline double exp_double(double x) noexcept nogil:
    """Return exp(x) for x <= 0, within 2 ulp. Unlike libm's, it compiles to vector code.

    With x = k ln 2 + r and |r| <= ln(2) / 2, exp(x) = 2**k exp(r), and the Taylor series of
    exp(r) to degree 13 is off by less than 2**-57.
    """
    cdef double rounder = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
    cdef double shifted = x * 1.4426950408889634 + rounder, k = shifted - rounder
    # ln 2 in two parts. The first has trailing zeros, so its product with k is exact.
    cdef double r = x - k * 0.6931471803691238 - k * 1.9082149292705877e-10, s = r * r
    # Even and odd terms form two chains, which the processor overlaps.
    cdef double even = 1. / 40320 + s * (1. / 3628800 + s * (1. / 479001600))
    cdef double odd = 1. / 362880 + s * (1. / 39916800 + s * (1. / 6227020800.))
    even = 1. / 2 + s * (1. / 24 + s * (1. / 720 + s * even))
    odd = 1. / 6 + s * (1. / 120 + s * (1. / 5040 + s * odd))
    cdef double two_to_k = from_bits(<uint64_t>(bits_of(shifted) + 1023) << 52)
    return 0 if x < -600 else (1 + (r + s * (even + r * odd))) * two_to_k


cdef inline float exp_single(float x) noexcept nogil:
    """Return exp(x) for x <= 0, to about 2e-7 (1 + |x|), by the method of `exp_double`."""
    cdef float rounder = 1.5 * 2.0**23, log2_e = 1.44269504, ln_2 = 0.69314718, one = 1, two_to_k
    cdef float c2 = 1. / 2, c3 = 1. / 6, c4 = 1. / 24, c5 = 1. / 120, c6 = 1. / 720, least = -50
    cdef float shifted = x * log2_e + rounder, r = x - (shifted - rounder) * ln_2
    cdef float series = one + r * (one + r * (c2 + r * (c3 + r * (c4 + r * (c5 + r * c6)))))
    cdef uint32_t bits
    memcpy(&bits, &shifted, 4)
    bits = (bits + 127) << 23
    memcpy(&two_to_k, &bits, 4)
    return <float>0 if x < least else series * two_to_k


cdef inline void gaussian_rows(
    real* tile, intp count, intp width, const real* left, const real* right, real scale
) noexcept nogil:
    """Overwrite ``tile[i, j]`` with ``exp(scale * min(0, tile[i, j] - left[i] - right[j]))``.

    Two short loops overlap better in the processor than one long one.
    """
    cdef real zero = 0
    cdef intp i, j
    for i in range(count):
        for j in range(width):
            tile[i * width + j] = scale * min(tile[i * width + j] - left[i] - right[j], zero)
    for j in range(count * width):
        tile[j] = exp_single(tile[j]) if real is float else exp_double(tile[j])


cdef cloned gaussian_tile(
    real[:, ::1] tile, const real* left, const real* right, real scale
) noexcept nogil:
    """Apply `gaussian_rows` to one row of a tile after another, which stays in the cache."""
    cdef intp i
    for i in range(tile.shape[0]):
        gaussian_rows(&tile[i, 0], 1, tile.shape[1], left + i, right, scale)


def gaussian(real[:, ::1] tile, const real[::1] left, const real[::1] right, double scale):
    with nogil:
        gaussian_tile(tile, &left[0], &right[0], <real>scale)


cdef inline void polynomial_row(
    real* row, real* base, intp n, double gamma, double coef0, intp degree
) noexcept nogil:
    """Overwrite `row` with ``(gamma * row + coef0)**degree``, by repeated squaring of `base`."""
    cdef intp j
    for j in range(n):
        base[j] = gamma * row[j] + coef0
        row[j] = 1
    while degree:
        if degree & 1:
            for j in range(n):
                row[j] *= base[j]
        for j in range(n):
            base[j] *= base[j]
        degree >>= 1


cdef cloned polynomial_tile(
    double[:, ::1] tile, double* base, double gamma, double coef0, intp degree
) noexcept nogil:
    """Apply `polynomial_row` to each row of a tile."""
    cdef intp i
    for i in range(tile.shape[0]):
        polynomial_row(&tile[i, 0], base, tile.shape[1], gamma, coef0, degree)


def polynomial(double[:, ::1] tile, double gamma, double coef0, intp degree):
    cdef double[::1] base = np.empty(tile.shape[1])
    with nogil:
        polynomial_tile(tile, &base[0], gamma, coef0, degree)


def sparse_by_sparse(XT, Z, intp start, real[:, ::1] tile):
    cdef const intp[::1] x_bounds = XT.bounds, z_bounds = Z.bounds[start:]
    cdef const int32_t[::1] x_rows = XT.columns, z_columns = Z.columns
    cdef const double[::1] x_values = XT.values, z_values = Z.values
    cdef double[::1] column = np.zeros(tile.shape[0])
    cdef intp i, j, k
    with nogil:
        for j in range(tile.shape[1]):
            for k in range(z_bounds[j], z_bounds[j + 1]):
                for i in range(x_bounds[z_columns[k]], x_bounds[z_columns[k] + 1]):
                    column[x_rows[i]] += z_values[k] * x_values[i]
            for i in range(tile.shape[0]):
                tile[i, j], column[i] = <real>column[i], 0
