# Reading rows and blocks of a stored kernel matrix, in place.

cdef intp WIDEST_GAP = 32  # between two columns: up to this, adding costs less than skipping

ctypedef fused total:
    float
    double

ctypedef fused integer:
    int32_t
    intp


cdef inline void add_weighted_rows(
    const real* matrix, intp stride, const integer* rows, const real* v, intp count,
    total* out, intp width,
) noexcept nogil:
    """Add ``v @ matrix[rows, :width]`` to `out`.

    Four rows are added at a time, because writing to `out` is the slowest part.
    """
    cdef const real* A
    cdef const real* B
    cdef const real* C
    cdef const real* D
    cdef real a, b, c, d
    cdef intp r, j
    for r in range(0, count - 3, 4):
        a, b, c, d = v[r], v[r + 1], v[r + 2], v[r + 3]
        A, B = matrix + rows[r] * stride, matrix + rows[r + 1] * stride
        C, D = matrix + rows[r + 2] * stride, matrix + rows[r + 3] * stride
        for j in range(width):
            out[j] += (a * A[j] + b * B[j]) + (c * C[j] + d * D[j])
    for r in range(count - count % 4, count):
        a = v[r]
        A = matrix + rows[r] * stride
        for j in range(width):
            out[j] += a * A[j]


cdef cloned add_stored_rows(
    const real* matrix, intp stride, const intp[::1] rows, const real* v, double[::1] out
) noexcept nogil:
    """Add ``v @ matrix[rows, :len(out)]`` to `out`, compiled for each instruction set."""
    add_weighted_rows(matrix, stride, &rows[0], v, rows.shape[0], &out[0], out.shape[0])


def add_rows(
    const real[:, ::1] matrix, const intp[::1] rows, const real[::1] v, intp start, double[::1] out
):
    with nogil:
        add_stored_rows(&matrix[0, start], matrix.shape[1], rows, &v[0], out)


cdef cloned add_product(
    const double* matrix, intp stride, intp* rows, double* v, intp count, const intp* columns,
    intp width, double* out, double* totals,
) noexcept nogil:
    """Add ``v @ matrix[rows][:, columns]`` to `out`. It overwrites `rows`, v and `totals`."""
    cdef intp k, last, low, first = 0, used = 0
    for k in range(count):
        rows[used], v[used] = rows[k], v[k]
        used += v[k] != 0
    while first < width:  # a span of neighbouring columns at a time
        last = first
        low = columns[first]
        while last + 1 < width and 0 <= columns[last + 1] - columns[last] <= WIDEST_GAP:
            last += 1
        memset(totals, 0, (columns[last] + 1 - low) * sizeof(double))
        add_weighted_rows(matrix + low, stride, rows, v, used, totals, columns[last] + 1 - low)
        for k in range(first, last + 1):
            out[k] += totals[columns[k] - low]
        first = last + 1


def block_times(const double[:, ::1] K, rows, v, const intp[::1] columns):
    cdef intp[::1] places = np.array(rows, np.intp)
    cdef double[::1] factors = np.array(v, float), totals = np.empty(K.shape[1])
    cdef double[::1] out = np.zeros(columns.shape[0])
    with nogil:
        add_product(
            &K[0, 0], K.shape[1], &places[0], &factors[0], places.shape[0], &columns[0],
            columns.shape[0], &out[0], &totals[0],
        )
    return out.base


def store_rows(const real[:, ::1] tile, const intp[::1] slots, intp start, real[:, ::1] store):
    cdef intp r
    with nogil:
        for r in range(slots.shape[0]):
            if slots[r] >= 0:
                memcpy(&store[slots[r], start], &tile[r, 0], tile.shape[1] * sizeof(real))


def upper_block(const double[:, ::1] K, const intp[::1] rows, double[:, ::1] out):
    cdef intp r, s
    with nogil:
        for r in range(rows.shape[0]):
            for s in range(r, rows.shape[0]):
                out[r, s] = K[rows[r], rows[s]]


def cached_block(
    const real[:, ::1] store, const intp[::1] slots, const intp[::1] rows, const real[:, ::1] rest
):
    cdef intp r, s, k, n = rows.shape[0]
    cdef real[:, ::1] out = np.empty((n, n), np.float32 if real is float else np.float64)
    cdef intp[::1] others = np.flatnonzero(np.less(slots, 0))
    with nogil:
        for r in range(n):
            if slots[r] >= 0:
                for s in range(n):
                    out[r, s] = store[slots[r], rows[s]]
        for k in range(others.shape[0]):
            r = others[k]
            for s in range(n):
                out[r, s] = out[s, r]
            for s in range(others.shape[0]):
                out[r, others[s]] = rest[k, s]
    return out.base
