# Products with chosen rows of X, which NumPy could form only by copying the rows.

cdef struct Matrix:  # row r is X[index[r]], of d entries, and then border[r], of k
    const intp* bounds
    const int32_t* columns  # NULL if X is dense
    const double* values
    const intp* index
    const double* border
    intp d, k


cdef inline double row_dot(Matrix A, intp r, const double* v) noexcept nogil:
    """Return the dot product of row r of A with v."""
    cdef intp j, start = A.bounds[A.index[r]], stop = A.bounds[A.index[r] + 1]
    cdef double even = 0, odd = 0
    if A.columns == NULL:
        even = dot(A.values + start, v, A.d)
    else:  # two running sums overlap; a vector gather is slower
        while start + 1 < stop:
            even += A.values[start] * v[A.columns[start]]
            odd += A.values[start + 1] * v[A.columns[start + 1]]
            start += 2
        if start < stop:
            even += A.values[start] * v[A.columns[start]]
    if A.k == 1:
        return (even + odd) + A.border[r] * v[A.d]
    return (even + odd) + dot(A.border + r * A.k, v + A.d, A.k)


cdef inline void add_sample(Matrix A, intp r, double factor, double* out) noexcept nogil:
    """Add `factor` times row r, without its border, to `out`."""
    cdef intp j, start = A.bounds[A.index[r]], stop = A.bounds[A.index[r] + 1]
    if A.columns == NULL:
        axpy(factor, A.values + start, out, A.d)
    else:
        for j in range(start, stop):
            out[A.columns[j]] += factor * A.values[j]


cdef inline void two_sum(double term, double* total, double* error) noexcept nogil:
    """Add `term` to `total`, and the rounding of that addition to `error` (Knuth)."""
    cdef double new = total[0] + term, added = new - total[0]
    error[0] += (total[0] - (new - added)) + (term - added)
    total[0] = new


cdef inline void two_product(double x, double z, double* total, double* error) noexcept nogil:
    """Add ``x * z`` to `total`, and the roundings of both operations to `error` (Dekker)."""
    cdef double splitter = 134217729.0  # 2**27 + 1
    cdef double x1 = splitter * x - (splitter * x - x), x2 = x - x1
    cdef double z1 = splitter * z - (splitter * z - z), z2 = z - z1
    error[0] += ((x1 * z1 - x * z) + x1 * z2 + x2 * z1) + x2 * z2
    two_sum(x * z, total, error)


cdef cloned multiply(Matrix A, const double* v, double* out, intp start, intp m) noexcept nogil:
    """Fill `out` with m entries of ``A @ v``, from `start` on."""
    cdef intp r
    for r in range(m):
        out[r] = row_dot(A, start + r, v)


cdef cloned combine(Matrix A, const intp[::1] rows, const double* v, double* out) noexcept nogil:
    """Set ``out = v @ A[rows]``."""
    cdef intp r, j
    cdef double total, error
    memset(out, 0, A.d * sizeof(double))
    for r in range(rows.shape[0]):
        add_sample(A, rows[r], v[r], out)
    for j in range(A.k):  # these sums are the dual's equalities, which are held to one rounding
        total = error = 0
        for r in range(rows.shape[0]):
            two_sum(v[r] * A.border[rows[r] * A.k + j], &total, &error)
        out[A.d + j] = total + error


cdef void add_sparse_square(Matrix A, intp r, double weight, double* gram) noexcept nogil:
    """Add ``weight * outer(a, a)`` to the upper triangle of `gram`, for the sparse row a = A[r]."""
    cdef intp i, j, size = A.d + A.k, stop = A.bounds[A.index[r] + 1]
    cdef const double* border = A.border + r * A.k
    cdef double* line
    cdef double factor
    for i in range(A.bounds[A.index[r]], stop):
        line = gram + A.columns[i] * size
        factor = weight * A.values[i]
        for j in range(i, stop):
            line[A.columns[j]] += factor * A.values[j]
        if A.k == 1:
            line[A.d] += factor * border[0]
        else:
            axpy(factor, border, line + A.d, A.k)
    for i in range(A.k):
        axpy(weight * border[i], border, gram + (A.d + i) * size + A.d, A.k)


cdef cloned add_dense_squares(
    Matrix A, const intp[::1] rows, const double* weights, double sign, double* block, intp height,
    double* gram,
) noexcept nogil:
    """Add ``weight * outer(a, a)`` to `gram` for each dense row a whose weight has this sign.

    The rows are scaled into `block`, `height` at a time, and multiplied by BLAS.
    """
    cdef int size = A.d + A.k, count = 0
    cdef double root, one = 1
    cdef const double* x
    cdef intp r, j
    for r in range(rows.shape[0]):
        if sign * weights[r] > 0:
            root = sqrt(sign * weights[r])
            x = A.values + A.bounds[A.index[rows[r]]]
            for j in range(A.d):
                block[count * size + j] = root * x[j]
            for j in range(A.k):
                block[count * size + A.d + j] = root * A.border[rows[r] * A.k + j]
            count += 1
        if count == height or (count and r == rows.shape[0] - 1):
            dsyrk("L", "N", &size, &count, &sign, block, &size, &one, gram, &size)
            count = 0


cdef class RowProducts:
    """Products with ``A = [X[index], border]``, with no copy of X. See `rows.RowProducts`."""
    cdef Matrix A
    cdef intp m
    cdef object arrays  # into which A points

    def __init__(self, X, const intp[::1] index, const double[:, ::1] border):
        cdef const intp[::1] bounds = X.bounds
        cdef const int32_t[::1] columns = X.columns
        cdef const double[::1] values = X.values
        self.m = index.shape[0]
        self.arrays = (X, index, border)
        self.A = Matrix(
            &bounds[0], NULL, &values[0], &index[0], &border[0, 0], X.width, border.shape[1]
        )
        if columns is not None:
            self.A.columns = &columns[0]

    cpdef multiply(self, const double[::1] v, double[::1] out, intp start):
        with nogil:
            multiply(self.A, &v[0], &out[0], start, out.shape[0])

    cpdef combine(self, const intp[::1] rows, const double[::1] v, double[::1] out):
        with nogil:
            combine(self.A, rows, &v[0], &out[0])

    cpdef add_gram(self, const intp[::1] rows, const double[::1] weights, double[:, ::1] gram):
        cdef intp r, height = max(2**14 // gram.shape[0], 128)  # a block stays in the cache
        cdef double* block
        if self.A.columns != NULL:
            with nogil:
                for r in range(rows.shape[0]):
                    add_sparse_square(self.A, rows[r], weights[r], &gram[0, 0])
            return
        block = <double*>PyMem_Malloc(height * gram.shape[0] * sizeof(double))
        if block == NULL:
            raise MemoryError
        with nogil:
            add_dense_squares(self.A, rows, &weights[0], 1, block, height, &gram[0, 0])
            add_dense_squares(self.A, rows, &weights[0], -1, block, height, &gram[0, 0])
        PyMem_Free(block)

    def exact_residual(self, const double[::1] target, const double[::1] v):
        cdef double[::1] total = np.array(target), error = np.zeros(target.shape[0])
        cdef Matrix A = self.A
        cdef intp r, i, j, start
        with nogil:
            for r in range(v.shape[0]):
                if v[r] == 0:
                    continue
                start = A.bounds[A.index[r]]
                for i in range(start, A.bounds[A.index[r] + 1]):
                    j = i - start if A.columns == NULL else A.columns[i]
                    two_product(-v[r], A.values[i], &total[j], &error[j])
                for j in range(A.k):
                    two_product(-v[r], A.border[r * A.k + j], &total[A.d + j], &error[A.d + j])
        return np.add(total, error)


cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio: it mixes bits well


cdef cloned hash_rows(Matrix A, const double[::1] tags, uint32_t* hashes) noexcept nogil:
    """Fill `hashes` with a hash of each row's entries and its tag."""
    cdef uint64_t term, total, place
    cdef intp i, j
    for i in range(tags.shape[0]):
        total = bits_of(tags[i] + 0.0) >> 32  # adding 0 turns -0 into 0
        for j in range(A.bounds[i], A.bounds[i + 1]):  # a sum, so that no term waits for another
            term = bits_of(A.values[j] + 0.0)
            place = j - A.bounds[i] if A.columns == NULL else A.columns[j]
            term = (term ^ (term >> 32)) + place * GOLDEN
            term = (term ^ (term >> 29)) * GOLDEN
            total += term ^ (term >> 32)
        hashes[i] = (total * GOLDEN) >> 32


cdef bint are_equal(Matrix A, intp i, intp other) noexcept nogil:
    """Return whether two rows of X have the same stored entries."""
    cdef intp j, shift = A.bounds[other] - A.bounds[i]
    if A.bounds[other + 1] - A.bounds[i + 1] != shift:
        return False
    for j in range(A.bounds[i], A.bounds[i + 1]):
        if A.values[j] != A.values[j + shift]:
            return False
        if A.columns != NULL and A.columns[j] != A.columns[j + shift]:
            return False
    return True


def first_duplicates(X, const double[::1] tags):
    cdef intp i, j, slot, n = tags.shape[0], last = 2 ** int(2 * n).bit_length() - 1
    cdef RowProducts rows = RowProducts(X, np.zeros(0, np.intp), np.zeros((0, 0)))
    cdef intp[::1] table = np.full(last + 1, -1, np.intp)  # open addressing, under half full
    cdef intp[::1] first = np.arange(n, dtype=np.intp)
    cdef uint32_t[::1] hashes = np.empty(n, np.uint32)
    with nogil:
        hash_rows(rows.A, tags, &hashes[0])
        for i in range(n):
            slot = hashes[i] & last
            while table[slot] >= 0:
                j = table[slot]
                if hashes[j] == hashes[i] and tags[j] == tags[i] and are_equal(rows.A, i, j):
                    first[i] = j
                    break
                slot = (slot + 1) & last
            table[slot] = first[i]
    return first.base
