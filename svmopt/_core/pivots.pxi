# The active-set method on one block of the kernel matrix.

cdef double RIDGE = 64 * 2.0**-52  # relative to a diagonal entry; above a pivot's rounding error
cdef double LEAST_BUDGET = 2e7  # a call ends after this work, or that of eight factors if more


cdef struct Basis:
    # R is the factor of the basic rows' block, to which each group adds rho e eᵀ. That changes
    # nothing while the group's sum is fixed, and keeps R regular where only the sum does.
    intp size, stride, groups
    intp* rows
    double* R
    double* sides  # R⁻ᵀ of three columns: the gradient less b, and each group's e
    double* x
    double rho, ridge
    double b[2]
    intp members[2]


cdef inline double entry(Block s, Basis* B, intp i, intp j) noexcept nogil:
    """Return ``K[i, j]``, plus rho if the two rows are in the same group."""
    return s.K[i * s.n + j] + (B.rho if (i < s.split) == (j < s.split) else 0)


cdef inline void start_sides(Block s, Basis* B, intp place, intp i) noexcept nogil:
    """Put row i at `place` in the basis, and set its entries of the three right-hand sides."""
    cdef intp group = i >= s.split
    if B.members[group] == 0 and B.groups:
        B.b[group] = s.v[i]
    B.members[group] += 1
    B.rows[place], B.sides[place] = i, s.v[i] - B.b[group]
    B.sides[B.stride + place], B.sides[2 * B.stride + place] = 1 - group, group


cdef inline void factorise_basis(Block s, Basis* B) noexcept nogil:
    """Collect the basic rows and factor their block, raising the ridge until that succeeds."""
    cdef intp i, j, k
    for i in range(s.n):
        if s.is_basic[i]:
            start_sides(s, B, B.size, i)
            B.size += 1
    while B.size:  # rounding can leave the block indefinite
        for j in range(B.size):
            for k in range(j, B.size):
                B.R[j * B.stride + k] = entry(s, B, B.rows[j], B.rows[k])
            B.x[j] = B.ridge * B.R[j * B.stride + j] + TINY
        if factorise(B.R, B.stride, B.x, B.size) or B.ridge > 1:
            break
        B.ridge *= 16
    for k in range(1 + B.groups):
        forward(B.R, B.stride, B.sides + k * B.stride, B.size)


cdef inline void enter(Block s, Basis* B, intp i) noexcept nogil:
    """Add row i to the basis, and extend the Cholesky factor by one column."""
    cdef intp k, m = B.size
    cdef double K_ii = entry(s, B, i, i), corner
    cdef double* side
    for k in range(m):
        B.x[k] = entry(s, B, i, B.rows[k])
    forward(B.R, B.stride, B.x, m)
    for k in range(m):
        B.R[k * B.stride + m] = B.x[k]
    corner = sqrt(fabs(K_ii - dot(B.x, B.x, m)) + B.ridge * K_ii + TINY)
    start_sides(s, B, m, i)
    for k in range(1 + B.groups):
        side = B.sides + k * B.stride
        side[m] = (side[m] - dot(B.x, side, m)) / corner
    B.R[m * B.stride + m], B.size, s.is_basic[i] = corner, m + 1, True


cdef inline void leave(Block s, Basis* B, intp place) noexcept nogil:
    """Remove the row at `place` from the basis, and restore the factor by Givens rotations."""
    cdef intp j, k, m = B.size - 1
    cdef double length, cos, sin, below
    cdef double* row
    cdef double* side
    s.is_basic[B.rows[place]], B.size = False, m
    B.members[<intp>(B.rows[place] >= s.split)] -= 1
    for k in range(place + 1):
        row = B.R + k * B.stride + place
        memmove(row, row + 1, (m - place) * sizeof(double))
    memcpy(B.x + place, B.R + place * B.stride + place, (m - place) * sizeof(double))
    for k in range(place, m):
        row = B.R + k * B.stride
        B.rows[k] = B.rows[k + 1]
        below = row[B.stride + k + 1]
        length = sqrt(below * below + B.x[k] * B.x[k])
        cos, sin = below / length, B.x[k] / length
        for j in range(k, m):
            below = row[B.stride + j + 1]
            row[j], B.x[j] = cos * below + sin * B.x[j], cos * B.x[j] - sin * below
        for j in range(1 + B.groups):
            side = B.sides + j * B.stride + k
            side[0], side[1] = cos * side[1] + sin * side[0], cos * side[0] - sin * side[1]


cdef inline void newton_direction(Block s, Basis* B) noexcept nogil:
    """Update the intercepts, and set x to the step to the optimum over the basic rows."""
    cdef intp k, m = B.size
    cdef double* r = B.sides
    cdef double* z = B.sides + B.stride
    cdef double* other = B.sides + 2 * B.stride
    cdef double first, both, second
    cdef double moves[2]
    moves[0] = moves[1] = 0
    if B.groups:
        first = dot(z, z, m)
        moves[0] = dot(z, r, m) / first
    if B.groups == 2:
        both = dot(z, other, m)
        second = dot(other, other, m) - both * both / first
        moves[1] = (dot(other, r, m) - both * moves[0]) / second
        moves[0] -= both / first * moves[1]
    for k in range(B.groups):
        axpy(-moves[k], z + k * B.stride, r, m)
        B.b[k] += moves[k]
    memcpy(B.x, r, m * sizeof(double))
    backward(B.R, B.stride, B.x, m)
    if B.groups:  # so that rounding does not leak out of the sums
        first = second = 0
        for k in range(m):
            first += B.x[k] if B.rows[k] < s.split else 0
            second += 0 if B.rows[k] < s.split else B.x[k]
        first = first / B.members[0]
        second = second / max(B.members[1], 1)
        for k in range(m):
            B.x[k] -= first if B.rows[k] < s.split else second


cdef inline intp follow_direction(Block s, Basis* B) noexcept nogil:
    """Move beta along x, by the full step or until a row reaches a bound.

    Return that row's place in the basis, or -1 after a full step.
    """
    cdef intp i, k, blocking = -1
    cdef double room, t = 1
    for k in range(B.size):
        i = B.rows[k]
        room = s.high[i] - s.beta[i] if B.x[k] > 0 else s.beta[i] - s.low[i]
        if room < t * fabs(B.x[k]):
            blocking = k
            t = room / fabs(B.x[k])
    for k in range(B.size):
        i = B.rows[k]
        s.beta[i] = min(max(s.beta[i] + t * B.x[k], s.low[i]), s.high[i])
        B.sides[k] *= 1 - t
    if blocking >= 0:
        i = B.rows[blocking]
        s.beta[i] = s.high[i] if B.x[blocking] > 0 else s.low[i]
    return blocking


cdef inline intp worst_violator(Block s, Basis* B, double* beta_at_v, double goal) noexcept nogil:
    """Return the nonbasic row with the largest KKT violation above `goal`, or -1.

    The gradient v, which was last computed at `beta_at_v`, is first updated to the current beta.
    """
    cdef int64_t best = 0
    cdef intp i, count = 0
    cdef intp* moved = B.rows + B.stride
    cdef double v
    for i in range(s.n):
        moved[count], B.x[count], beta_at_v[i] = i, beta_at_v[i] - s.beta[i], s.beta[i]
        count += B.x[count] != 0
    add_weighted_rows(s.K, s.n, moved, B.x, count, s.v, s.n)
    for i in range(s.n):
        v = s.v[i] - (B.b[0] if i < s.split else B.b[1])
        v = max(v if s.beta[i] < s.high[i] else 0, -v if s.beta[i] > s.low[i] else 0)
        best = max(best, key(v if (v > goal) & (s.is_basic[i] == 0) else 0, i))
    return best & ROW_MASK if best > ROW_MASK else -1


cdef inline intp pivot_room(intp n) noexcept nogil:
    """Return how many doubles of scratch `pivot` needs."""
    return (n + 8) * (n | 7) + 8


cdef cloned pivot(Block s, intp groups, double goal, double* scratch) noexcept nogil:
    """Run the active-set method on a block. Return the steps taken. See `pivots.pivot_steps`."""
    cdef intp i, blocking, steps = 0, stride = s.n | 7  # odd, so that columns spread over the cache
    cdef double K_ii, least = INFINITY, budget = max(8 * factor_cost(s.n), LEAST_BUDGET)
    cdef double* beta_at_v = scratch + 4 * stride
    cdef Basis B
    memset(&B, 0, sizeof(Basis))
    B.stride = stride
    B.groups = groups
    B.ridge = RIDGE
    B.sides = scratch
    B.x = scratch + 3 * stride
    B.rows = <intp*>(scratch + 5 * stride)
    B.R = scratch + 8 * stride
    for i in range(s.n):
        beta_at_v[i], K_ii = s.beta[i], s.K[i * s.n + i]
        least = min(least, K_ii if K_ii > 0 else INFINITY)
    B.rho = 0 if groups == 0 else least if least < INFINITY else 1
    factorise_basis(s, &B)
    for i in range(s.n):  # a basic row fixes its group's intercept, even from a bound
        if groups and B.members[<intp>(i >= s.split)] == 0:
            enter(s, &B, i)
    while budget > 0:
        newton_direction(s, &B)
        blocking = follow_direction(s, &B)
        steps = steps + 1
        budget = budget - pivot_cost(B.size, s.n)
        if blocking >= 0:
            leave(s, &B, blocking)
        else:
            i = worst_violator(s, &B, beta_at_v, goal)
            if i < 0:
                break
            enter(s, &B, i)
    return steps
