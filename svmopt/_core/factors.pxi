# Cholesky factors that can be updated. Fortran sees the upper triangle of R as a lower one.


cdef cloned forward(const double* R, intp stride, double* x, intp m) noexcept nogil:
    """Overwrite x with the solution of ``Rᵀ z = x``."""
    cdef intp k
    for k in range(m):
        x[k] /= R[k * stride + k]
        axpy(-x[k], R + k * stride + k + 1, x + k + 1, m - k - 1)


cdef cloned backward(const double* R, intp stride, double* x, intp m) noexcept nogil:
    """Overwrite x with the solution of ``R z = x``."""
    cdef intp k
    for k in reversed(range(m)):
        x[k] = (x[k] - dot(R + k * stride + k + 1, x + k + 1, m - k - 1)) / R[k * stride + k]


cdef cloned rotate_in(double* R, intp stride, double* x, intp m) noexcept nogil:
    """Update the Cholesky factor R of A to that of ``A + x xᵀ``, by Givens rotations.

    x is overwritten.
    """
    cdef double length, cos, sin
    cdef double* row
    cdef intp k, j
    for k in range(m):
        if x[k] != 0:
            row = R + k * stride
            length = hypot(row[k], x[k])
            cos, sin = row[k] / length, x[k] / length
            for j in range(k, m):
                row[j], x[j] = cos * row[j] + sin * x[j], cos * x[j] - sin * row[j]


cdef double factorise(double* R, int stride, const double* diagonal, int m) noexcept nogil:
    """Add `diagonal` to the matrix in R and factor it in place. See `factors.cholesky`."""
    cdef double least = 1
    cdef int info
    cdef intp k
    for k in range(m):  # the lower triangle is spare, and its first column keeps the diagonal
        R[k * stride + k] += diagonal[k]
        R[k * stride] = R[k * stride + k]
    dpotrf("L", &m, R, &stride, &info)
    for k in range(1, m):
        least = min(R[k * stride + k] * R[k * stride + k] / R[k * stride], least)
    return least if info == 0 else 0


def cholesky(double[:, ::1] R, const double[::1] diagonal):
    cdef double least
    with nogil:
        least = factorise(&R[0, 0], max(R.shape[1], 1), &diagonal[0], diagonal.shape[0])
    return least


def cholesky_solve(const double[:, ::1] R, rhs):
    result = np.array(rhs, float)
    cdef double[::1] x = result
    with nogil:
        forward(&R[0, 0], R.shape[1], &x[0], x.shape[0])
        backward(&R[0, 0], R.shape[1], &x[0], x.shape[0])
    return result


def cholesky_append(double[:, ::1] R, column, double corner):
    cdef double[::1] x = np.array(column, float)
    cdef intp k, m = x.shape[0]
    with nogil:
        forward(&R[0, 0], R.shape[1], &x[0], m)
        for k in range(m):
            R[k, m] = x[k]
        corner -= dot(&x[0], &x[0], m)
        R[m, m] = sqrt(max(corner, 0.0))
    return corner > 0


def cholesky_isolate(double[:, ::1] R, intp m, intp k):
    cdef double[::1] x = np.zeros(m)
    cdef intp j
    with nogil:
        for j in range(k):
            R[j, k] = 0
        for j in range(k + 1, m):
            x[j], R[k, j] = R[k, j], 0
        R[k, k] = 1
        rotate_in(&R[0, 0], R.shape[1], &x[0], m)


cdef class NormalEquations:
    """Newton's equations, with a cached matrix. See `factors.NormalEquations`."""
    cdef RowProducts A
    cdef double tolerance, least
    cdef double[:, ::1] gram, R
    cdef double[::1] diagonal, x, held, change  # `gram` has the weights `held` for every row,
    cdef intp[::1] rows, changed  # which are 0 except on the first `count` of `rows`
    cdef intp count

    def __init__(self, RowProducts A not None, double tolerance):
        cdef intp size = A.A.d + A.A.k
        self.A = A
        self.tolerance = tolerance
        self.diagonal = np.ones(size)
        self.x = np.empty(size)
        self.gram = np.zeros((size, size))
        self.R = np.empty((size, size))
        self.held = np.zeros(A.m)
        self.change = np.empty(A.m)
        self.rows = np.empty(A.m, np.intp)
        self.changed = np.empty(A.m, np.intp)

    @property
    def factor(self):
        return self.R.base

    def solve(
        self, const intp[::1] rows, const double[::1] weights, const double[::1] border_diagonal,
        const double[::1] g,
    ):
        cdef intp k, size = g.shape[0], count = self.compare(rows, weights)
        if 2 * count >= rows.shape[0]:
            self.gram[:, :] = 0
            for k in range(rows.shape[0]):
                self.held[rows[k]] = weights[k]
            self.A.add_gram(rows, weights, self.gram)
        elif count:
            self.A.add_gram(self.changed[:count], self.change[:count], self.gram)
        with nogil:
            if count:
                for k in range(size):
                    memcpy(&self.R[k, k], &self.gram[k, k], (size - k) * sizeof(double))
                for k in range(border_diagonal.shape[0]):
                    self.diagonal[self.A.A.d + k] = border_diagonal[k]
                self.least = factorise(&self.R[0, 0], size, &self.diagonal[0], size)
            memcpy(&self.x[0], &g[0], size * sizeof(double))
            forward(&self.R[0, 0], size, &self.x[0], size)
            backward(&self.R[0, 0], size, &self.x[0], size)
        return self.x.base, self.least

    cdef intp compare(self, const intp[::1] rows, const double[::1] weights) noexcept:
        """Record which rows' weights differ from the stored ones, and store the new weights.

        Return the number of such rows. They and their changes are left in `changed` and `change`.
        """
        cdef intp i, k = 0, count = 0, old = 0, m = rows.shape[0]
        cdef double new
        while k < m or old < self.count:  # a merge of the two lists
            i = min(
                rows[k] if k < m else self.A.m, self.rows[old] if old < self.count else self.A.m
            )
            new = 0
            if k < m and rows[k] == i:
                new = weights[k]
                k = k + 1
            old += old < self.count and self.rows[old] == i
            if fabs(new - self.held[i]) > self.tolerance * new:
                self.changed[count], self.change[count], self.held[i] = i, new - self.held[i], new
                count += 1
        self.count = m
        memcpy(&self.rows[0], &rows[0], m * sizeof(intp))
        return count
