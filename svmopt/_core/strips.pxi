# Kernel values of sparse rows against strips of dense columns, used while they are in the L1 cache.

cdef enum:
    STRIP_BYTES = 256  # as in strips.py. A row's sums then fit in the vector registers.
    WIDEST_STRIP = 64  # the points of a strip in single precision
    CACHE_LINE = 64  # bytes. A vector that straddles two lines is read at half the speed.
    TILE_ROWS = 16  # the rows whose values are held at once
    BAND_ROWS = 128  # the rows that share one reading of a strip


cdef struct Operands:  # the arrays are of float or of double
    const intp* bounds  # of X, as are the next three
    const int32_t* columns
    const void* values
    const void* x_half_norms
    const intp* rows  # those to evaluate
    intp count
    const void* strips  # of Z, as are the next two
    const void* z_half_norms
    intp features
    intp start, stop  # the columns to evaluate
    double gamma, coef0
    intp degree


cdef struct Results:  # of the matrix K. Those whose first pointer is NULL are not computed.
    void* store  # row i of K goes to row slots[i], unless that is negative
    const intp* slots
    intp stride
    const double* v  # v @ K is added to column_sums
    double* column_sums
    const double* u  # K @ u is added to row_sums
    double* row_sums


cdef inline void strip_products(
    const real* strip, const int32_t* columns, const real* values, intp count, real* out
) noexcept nogil:
    """Set `out` to the product of a sparse row, of `count` entries, with a strip."""
    cdef intp j, k, width = STRIP_BYTES // sizeof(real)
    cdef real sums[WIDEST_STRIP]
    cdef const real* feature
    for j in range(width):
        sums[j] = 0
    for k in range(count):
        feature = strip + columns[k] * width
        for j in range(width):
            sums[j] += values[k] * feature[j]
    for j in range(width):
        out[j] = sums[j]


cdef inline void fill_tile(
    Operands* s, intp strip, const intp* rows, intp count, real* tile
) noexcept nogil:
    """Fill `tile` with the kernel values between `count` rows and one strip."""
    cdef intp i, k, width = STRIP_BYTES // sizeof(real)
    cdef const real* features = <const real*>s.strips + strip * s.features * width
    cdef const real* z_half_norms = <const real*>s.z_half_norms + strip * width
    cdef real x_half_norms[TILE_ROWS]
    cdef real base[TILE_ROWS * WIDEST_STRIP]
    for i in range(count):
        k = s.bounds[rows[i]]
        x_half_norms[i] = (<const real*>s.x_half_norms)[rows[i]]
        strip_products(
            features, s.columns + k, <const real*>s.values + k, s.bounds[rows[i] + 1] - k,
            tile + i * width,
        )
    if s.degree:
        polynomial_row(tile, base, count * width, s.gamma, s.coef0, s.degree)
    else:
        gaussian_rows(tile, count, width, x_half_norms, z_half_norms, <real>(2 * s.gamma))


cdef inline void visit_strip(
    Operands* s, Results* out, intp strip, intp first, intp last, real* tile
) noexcept nogil:
    """Add to the results the part of the rows from `first` to `last` in one strip."""
    cdef intp i, j, width = STRIP_BYTES // sizeof(real)
    cdef intp offset = strip * width - s.start  # of the strip's column 0 in the results
    cdef intp low = max(-offset, 0), high = min(s.stop - strip * width, width)
    cdef real sums[WIDEST_STRIP]
    cdef double u[WIDEST_STRIP]
    cdef real* row
    cdef real factor
    memset(sums, 0, sizeof(sums))
    if real is double and out.u:
        memset(u, 0, sizeof(u))
        memcpy(u + low, out.u + offset + low, (high - low) * sizeof(double))
    for i in range(first, last):
        row = tile + (i - first) % TILE_ROWS * width
        if row == tile:
            fill_tile(s, strip, s.rows + i, min(last - i, <intp>TILE_ROWS), tile)
        if out.store and out.slots[i] >= 0:
            memcpy(
                <real*>out.store + out.slots[i] * out.stride + offset + low, row + low,
                (high - low) * sizeof(real),
            )
        if out.v:
            factor = <real>out.v[i]
            for j in range(width):
                sums[j] += factor * row[j]
        if real is double and out.u:
            out.row_sums[i] += dot(<double*>row, u, width)
    if out.v:
        for j in range(low, high):
            out.column_sums[offset + j] += sums[j]


cdef cloned visit_strips(Operands* s, Results* out, real precision) noexcept nogil:
    """Compute the results, in the type of `precision`."""
    cdef intp band, strip, width = STRIP_BYTES // sizeof(real)
    cdef real room[(TILE_ROWS + 1) * WIDEST_STRIP]
    cdef real* tile = room + -<size_t>room % CACHE_LINE // sizeof(real)
    for band in range((s.count + BAND_ROWS - 1) // BAND_ROWS):
        for strip in range(s.start // width, (s.stop + width - 1) // width):
            visit_strip(
                s, out, strip, band * BAND_ROWS, min((band + 1) * BAND_ROWS, s.count), tile
            )


cdef void* address(array, dtype) except? NULL:
    """Return a pointer to the entries of a C-contiguous array of this type, or NULL for None."""
    cdef Py_buffer view
    if array is None:
        return NULL
    if array.dtype != dtype:
        raise ValueError(f"Expected an array of {np.dtype(dtype)}, but got {array.dtype}")
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    PyBuffer_Release(&view)
    return view.buf


cdef Operands operands(X, rows, Z, columns) except *:
    """Return the pointers for the kernel matrix of ``X[rows]`` and ``Z[columns]``."""
    dtype = np.float32 if Z.values.dtype == np.float32 else np.float64
    cdef Operands s
    s.bounds = <intp*>address(X.flat.bounds, np.intp)
    s.columns = <int32_t*>address(X.flat.columns, np.int32)
    s.values = address(X.flat.values, dtype)
    s.x_half_norms = address(X.half_norms, dtype)
    s.rows = <intp*>address(rows, np.intp)
    s.count = len(rows)
    s.strips = address(Z.values, dtype)
    s.z_half_norms = address(Z.half_norms, dtype)
    s.features = Z.values.shape[1]
    s.start = columns.start
    s.stop = columns.stop
    s.gamma, s.coef0, s.degree = Z.formula
    return s


cdef void evaluate(X, rows, Z, columns, Results out) except *:
    """Compute the results for the kernel matrix of ``X[rows]`` and ``Z[columns]``."""
    cdef Operands s = operands(X, rows, Z, columns)
    cdef bint is_single = Z.values.dtype == np.float32
    with nogil:
        if is_single:
            visit_strips(&s, &out, <float>0)
        else:
            visit_strips(&s, &out, <double>0)


def kernel_rows(X, rows, Z, columns, store, slots, intp start=0, v=None, sums=None):
    cdef Results out
    memset(&out, 0, sizeof(Results))
    out.store = <char*>address(store, Z.values.dtype) + start * <intp>store.itemsize
    out.slots = <intp*>address(slots, np.intp)
    out.stride = store.shape[1]
    out.v = <double*>address(v, np.float64)
    out.column_sums = <double*>address(sums, np.float64)
    evaluate(X, rows, Z, columns, out)


def kernel_times(X, rows, Z, u, sums):
    cdef Results out
    memset(&out, 0, sizeof(Results))
    out.u = <double*>address(u, Z.values.dtype)
    out.row_sums = <double*>address(sums, Z.values.dtype)
    evaluate(X, rows, Z, slice(0, len(u)), out)


def nonzero_entries(const double[:, ::1] X, const double[::1] centre):
    cdef intp i, j, n = X.shape[0], d = X.shape[1], count = 0
    cdef intp[::1] bounds = np.zeros(n + 1, np.intp)
    cdef int32_t[::1] columns = np.empty(n * d + 1, np.int32)  # only what is written takes memory
    cdef double[::1] values = np.empty(n * d + 1), norms = np.empty(n)
    with nogil:
        for i in range(n):
            for j in range(d):
                columns[count] = j
                values[count] = X[i, j] - centre[j]
                count += X[i, j] != centre[j]
            bounds[i + 1] = count
            norms[i] = dot(&values[bounds[i]], &values[bounds[i]], count - bounds[i])
    return bounds.base, columns.base[:count], values.base[:count], norms.base


def fill_strips(X, const intp[::1] rows, real[:, :, ::1] strips):
    cdef const intp[::1] bounds = X.bounds
    cdef const int32_t[::1] columns = X.columns
    cdef const real[::1] values = X.values
    cdef intp i, k, width = STRIP_BYTES // sizeof(real)
    with nogil:
        for i in range(rows.shape[0]):
            for k in range(bounds[rows[i]], bounds[rows[i] + 1]):
                strips[i // width, columns[k], i % width] += values[k]
