# The passes over the rows that a semismooth Newton step needs.

cdef double SLOPE_TOLERANCE = 0.01  # the share of its first slope at which a line search ends
cdef double BRACKET_TOLERANCE = 1e-9  # a relative bracket this tight holds a kink, and ends it too
cdef double UNBOUNDED_STEP = 1e30  # a longer step means that the slope was only rounding error
cdef double LOOKAHEAD = 1.25  # candidates are listed for a step this much longer than the trial


cdef struct NewtonState:
    intp n
    double p
    const double* y
    const double* c
    const double* sigma
    const double* alpha
    double* u
    double* du
    double* a
    double* weights
    # The candidates are the rows whose a can move in a step. Each has a trial a and weight.
    intp* candidates
    double* new_a
    double* new_weights
    intp* active
    uint8_t* marks


cdef cloned to_shortfall_steps(NewtonState s, double* size) noexcept nogil:
    """Multiply du by y, which turns scores into changes of u. Set `size` to ``max |du|``."""
    cdef int64_t largest = 0
    cdef intp i
    for i in range(s.n):
        s.du[i] *= s.y[i]
        largest = max(largest, bits_of(s.du[i]) & INT64_MAX)  # integers vectorise
    size[0] = from_bits(largest)


cdef cloned list_candidates(NewtonState s, double max_step) noexcept nogil:
    """List the rows whose a can change in a step of up to `max_step`. Return their number.

    a is monotone in the step, so a row that is at the same bound at both ends stays there.
    """
    cdef intp i, count = 0
    cdef double z, top
    for i in range(s.n):
        z = s.alpha[i] + s.sigma[i] * (s.u[i] + max_step * s.du[i])
        top = alpha_bound(s.c[i], s.p)
        s.marks[i] = (s.weights[i] != 0) | (
            ((s.a[i] != 0) | (z > 0)) & ((s.a[i] != top) | (z < top))
        )
    for i in range(s.n):
        s.candidates[count] = i
        count += s.marks[i]
    return count


cdef inline (double, double) try_step(NewtonState s, intp count, double t, double p) noexcept nogil:
    """Compute the candidates' a and weights after a step of length t.

    Return the loss's parts of the first and second derivatives of the objective along the step.
    """
    cdef double a, weight, first = 0, second = 0
    cdef intp k, i
    for k in range(count):
        i = s.candidates[k]
        a, weight = prox(s.alpha[i] + s.sigma[i] * (s.u[i] + t * s.du[i]), s.sigma[i], s.c[i], p)
        s.new_a[k], s.new_weights[k] = a, weight
        first += (a - s.a[i]) * s.du[i]
        second += weight * s.du[i] * s.du[i]
    return first, second


cdef (double, intp) search(NewtonState s, double slope, double curvature) noexcept nogil:
    """Run the line search, by Newton's method within a bracket.

    Return the step length and the number of candidate rows.
    """
    cdef double t = 1, low = 0, high = INFINITY, max_step = 0, at_low = slope, first, second, newton
    cdef intp attempt, count = 0
    for attempt in range(100):
        if t > max_step:
            max_step = LOOKAHEAD * t
            count = list_candidates(s, max_step)
        if s.p == 1:  # a copy of the loop that calls no pow keeps its sums in registers
            first, second = try_step(s, count, t, 1)
        else:
            first, second = try_step(s, count, t, s.p)
        first += slope + t * curvature
        if fabs(first) <= -SLOPE_TOLERANCE * slope or high - low <= BRACKET_TOLERANCE * low:
            break
        if attempt == 99 or t == 0:
            break
        if first < 0:
            low = t
            at_low = first
        else:
            high = t
        newton = t - first / (second + curvature)
        if low > UNBOUNDED_STEP:
            t = 0
        elif low < newton < high and attempt % 4 != 3:  # on kinks, Newton's method alone can crawl
            t = min(newton, 16 * t)
        elif high == INFINITY:
            t *= 4
        elif low == 0:
            t = min(t * at_low / (at_low - first), t / 2)
        else:
            t = sqrt(low * high)
    return t, count


cdef cloned advance(NewtonState s, double t) noexcept nogil:
    """Add ``t * du`` to u."""
    axpy(t, s.du, s.u, s.n)


cdef cloned proximal_distance(NewtonState s, double* out) noexcept nogil:
    """Set `out` to ``sum (a - alpha)² / sigma``. It overwrites `new_a` and du."""
    cdef intp i
    for i in range(s.n):
        s.new_a[i] = s.a[i] - s.alpha[i]
        s.du[i] = s.new_a[i] / s.sigma[i]
    out[0] = dot(s.new_a, s.du, s.n)


cdef class Subproblem:
    """The inner problem of the augmented Lagrangian method. See `newton.Subproblem`."""
    cdef NewtonState s
    cdef RowProducts A
    cdef readonly object a, active, weights
    cdef object arrays, all_active, all_weights
    cdef double[::1] wb, g, du, new_a, combination
    cdef intp[::1] candidates

    def __init__(
        self, RowProducts A not None, const double[::1] y, const double[::1] c, double p,
        const double[::1] sigma, const double[::1] alpha, double[::1] u, wb, g,
    ):
        cdef intp i, n = u.shape[0]
        cdef double[:, ::1] reals = np.empty((5, n))
        cdef intp[:, ::1] rows = np.empty((3, n), np.intp)
        self.A = A
        self.wb = wb
        self.g = g
        self.combination = np.empty(len(g))
        self.new_a = reals[2]
        self.du = reals[4]
        self.candidates = rows[0]
        self.a = reals.base[0]
        self.all_weights = reals.base[3]
        self.all_active = rows.base[1]
        self.arrays = y, c, sigma, alpha, u  # into which s points
        self.s = NewtonState(
            n, p, &y[0], &c[0], &sigma[0], &alpha[0], &u[0], &self.du[0], &reals[0, 0],
            &reals[1, 0], &rows[0, 0], &reals[2, 0], &reals[3, 0], &rows[1, 0],
            <uint8_t*>&rows[2, 0],
        )
        with nogil:
            for i in range(n):
                self.s.candidates[i], self.s.a[i], self.s.du[i] = i, alpha[i], 0
            try_step(self.s, n, 0, p)
        self.accept(n)

    def descend(self, const double[::1] z, const double[::1] covector):
        cdef intp count, d = self.A.A.d
        cdef double t, size, decrement = dot(&self.g[0], &covector[0], z.shape[0])
        if not 0 < decrement < INFINITY:
            return 0.0, 0.0
        self.A.multiply(covector, self.du, 0)
        with nogil:
            to_shortfall_steps(self.s, &size)
            t, count = search(self.s, -decrement, max(dot(&z[0], &covector[0], d), 0.0))
            advance(self.s, t)
            axpy(-t, &z[0], &self.wb[0], z.shape[0])
            axpy(-t, &z[0], &self.g[0], d)
        self.accept(count)
        return decrement, size

    def distance(self):
        cdef double total
        with nogil:
            proximal_distance(self.s, &total)
        return total

    cdef accept(self, intp count):
        """Make the trial values of the `count` candidates current, and update g and `active`."""
        cdef NewtonState s = self.s
        cdef intp k, i, active = 0, moved = 0
        cdef double change
        for k in range(count):
            i = s.candidates[k]
            change, s.a[i], s.weights[i] = s.new_a[k] - s.a[i], s.new_a[k], s.new_weights[k]
            s.active[active], s.new_weights[active] = i, s.weights[i]
            s.candidates[moved], s.new_a[moved] = i, s.y[i] * change
            active += s.weights[i] != 0
            moved += change != 0
        self.active = self.all_active[:active]
        self.weights = self.all_weights[:active]
        self.A.combine(self.candidates[:moved], self.new_a[:moved], self.combination)
        axpy(-1, &self.combination[0], &self.g[0], self.g.shape[0])


def shrink(
    const double[::1] y, const double[::1] h, const double[::1] c, double p,
    const double[::1] alpha, const double[::1] u, const double[::1] before,
):
    cdef intp i, count = 0, n = u.shape[0]
    cdef intp[::1] rows = np.empty(n, np.intp)
    cdef double mean = 0, worst = 0, low = INFINITY, high = -INFINITY, violation, score
    with nogil:
        for i in range(n):
            mean += fabs(u[i] - before[i])
        mean /= n
        for i in range(n):
            violation = u[i] * (<int>(alpha[i] == 0) - <int>(alpha[i] == alpha_bound(c[i], p)))
            rows[count], score = i, y[i] * (h[i] - u[i])
            count += violation >= -max(fabs(u[i] - before[i]) / 2, mean)
            worst = max(worst, violation)
            low = min(low, score)
            high = max(high, score)
    return rows.base[:count], worst, high - low
