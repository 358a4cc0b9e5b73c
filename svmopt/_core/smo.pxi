# Sequential minimal optimisation on one block of the kernel matrix.

cdef double LEAST_CURVATURE = 1e-12  # of a pair, relative to its diagonal; equal rows have none
cdef double TINY = 1e-300  # for a pair of rows that are both 0
cdef double STEP_TOLERANCE = 1e-3  # the share of its violation that a smooth step may leave
cdef double MIN_BRACKET = 1e-14  # a relative bracket that rounding cannot narrow

cdef enum:
    ROW_MASK = 0xFFFF  # the low bits of a key, which also limit the rows of a block


cdef struct Block:  # the dual, restricted to a working set of n rows
    intp n, split
    double p
    double* K
    double* y
    double* c
    double* low
    double* high
    double* diagonal
    double* beta
    double* v
    uint8_t* is_basic


cdef inline int64_t key(double value, intp place) noexcept nogil:
    """Return an integer that sorts as `value` does, to 11 digits, and ends in `place`.

    A search is then an integer maximum, which compiles to vector code where an argmax does not.
    """
    return (to_sortable(value) & ~<int64_t>ROW_MASK) | place


cdef inline (intp, intp) select_pair(Block s, intp start, intp stop, double goal) noexcept nogil:
    """Return the pair of rows for the next SMO step, by second-order working-set selection.

    Return (0, 0) if no pair between `start` and `stop` violates KKT by more than `goal`.
    """
    cdef int64_t best = INT64_MIN, violators = 0
    cdef double top, K_ii, gain, both
    cdef const double* K
    cdef intp i, k
    for k in range(start, stop):
        top = s.v[k]
        best = max(best, key(top if s.beta[k] < s.high[k] else -INFINITY, k))
    i = best & ROW_MASK
    best = 0
    if start == stop or not s.beta[i] < s.high[i]:
        return 0, 0
    top = s.v[i]
    K_ii = s.diagonal[i]
    K = s.K + i * s.n
    for k in range(start, stop):
        gain = top - s.v[k]
        both = K_ii + s.diagonal[k]
        gain = gain if (s.beta[k] > s.low[k]) & (gain > 0) else 0
        violators += gain > goal
        gain *= gain / max(both - 2 * K[k], LEAST_CURVATURE * both + TINY)
        best = max(best, (bits_of(gain) & ~<int64_t>ROW_MASK) | k)
    if violators == 0 or best <= ROW_MASK:
        return 0, 0
    return i, best & ROW_MASK


cdef double smooth_step(Block s, intp i, intp j, double eta, double most) noexcept nogil:
    """Return the best length, up to `most`, of an SMO step on rows i and j for p > 1.

    `eta` is the kernel's curvature along the step.
    """
    cdef double p = s.p, gain = s.v[i] - s.v[j], low = 0, high = most, t, up, down, slope
    cdef double xi_i = slack(s.beta[i], s.c[i], p), xi_j = slack(s.beta[j], s.c[j], p)
    cdef double rest = gain + s.y[i] * xi_i - s.y[j] * xi_j
    cdef int attempt
    # The slack of an alpha that grows would end the step by itself, even where eta is 0.
    if s.y[i] > 0:
        high = min(high, p * s.c[i] * pow(xi_i + gain, p - 1))
    if s.y[j] < 0:
        high = min(high, p * s.c[j] * pow(xi_j + gain, p - 1))
    t = high
    for attempt in range(200):
        up, down = s.beta[i] + t, s.beta[j] - t
        xi_i, xi_j = slack(up, s.c[i], p), slack(down, s.c[j], p)
        slope = rest - eta * t - s.y[i] * xi_i + s.y[j] * xi_j
        if fabs(slope) <= STEP_TOLERANCE * gain or (slope > 0 and t == high):
            return t
        if slope > 0:
            low = t
        else:
            high = t
        t += slope / (eta + (xi_i / fabs(up) + xi_j / fabs(down)) / (p - 1))
        if not low < t < high or attempt % 8 == 7:  # bisect, first the exponent and then the digits
            t = (low + high) / 2 if low > high / 4 else sqrt(low * high) if low else high / 16
        if high - low <= MIN_BRACKET * high:
            break
    return low


cdef inline void set_beta(Block s, intp k, double new) noexcept nogil:
    """Set the beta of row k, and update the loss's part of that row's gradient."""
    if s.p > 1:
        s.v[k] -= s.y[k] * (slack(new, s.c[k], s.p) - slack(s.beta[k], s.c[k], s.p))
    s.beta[k] = new


cdef inline void step_pair(Block s, intp i, intp j) noexcept nogil:
    """Take one SMO step, which raises beta_i and lowers beta_j, and update the gradient."""
    cdef const double* first = s.K + i * s.n
    cdef const double* second = s.K + j * s.n
    cdef double both = first[i] + second[j]
    cdef double eta = max(both - 2 * first[j], LEAST_CURVATURE * both + TINY)
    cdef double room_i = s.high[i] - s.beta[i], room_j = s.beta[j] - s.low[j]
    cdef double t = min(room_i, room_j, (s.v[i] - s.v[j]) / eta)
    cdef intp k
    if s.p > 1:  # the loss only adds curvature
        t = smooth_step(s, i, j, eta, t)
    set_beta(s, i, s.high[i] if t == room_i else s.beta[i] + t)
    set_beta(s, j, s.low[j] if t == room_j else s.beta[j] - t)
    for k in range(s.n):
        s.v[k] -= t * (first[k] - second[k])


cdef cloned smo(Block s, double goal, intp limit) noexcept nogil:
    """Run SMO on a block. Return the steps taken. See `smo.smo_steps`."""
    cdef intp i, j, steps = 0, before = -1
    for i in range(s.n):
        s.diagonal[i] = s.K[i * s.n + i] + min(s.p - 1, 1.0) / (s.p * s.c[i])
    while before < steps < limit:
        before = steps
        i, j = select_pair(s, 0, s.split, goal)
        if i != j:
            step_pair(s, i, j)
            steps += 1
        i, j = select_pair(s, s.split, s.n, goal)
        if i != j:
            step_pair(s, i, j)
            steps += 1
    return steps
