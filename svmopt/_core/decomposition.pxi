# SMO and the active-set method, on one working set after another.

cdef double EPSILON = 2.0**-52
# KKT violations, relative to the range of the products
cdef double EXACT = 1e-11  # the violation at which the active-set method stops
cdef double ROUGH = 1e-3  # at which the active set is nearly known
cdef double MAX_PIVOT_VIOLATION = 0.3  # above this, the free rows predict the active set badly
cdef double LEAST_SPREAD = 1e-4  # a floor on that range, relative to its bound, for w near 0
cdef double MAX_ROUNDING = 0.01  # a step is rejected if the products carry more rounding than this
cdef double NO_GAIN = 1e-14  # a round has stalled if it adds less than this share of all gains

# SMO leaves a working set once the violation is cut this much, as other rows then matter more.
cdef double REDUCTION = 0.1
cdef intp STEPS_PER_ROW = 8  # or after this many steps, which shows that it zigzags
cdef double KEPT_SHARE = 0.5  # the share of a working set that may stay for the next
# The worst violators can be nearly equal rows, so that few of them move. If under this share of a
# working set moves, while over this share of all rows violate KKT, most later working sets are
# drawn at random from the violators.
cdef double FEW = 0.25
cdef intp CANDIDATES = 128  # the rows that join the basis in a block, or FEW of it if that is more
cdef intp USUAL_STEPS = 2  # for each row; if another method will finish, pivots wait for more

cdef enum:
    BUCKET_POSITION = 0xFFFFFF  # the low bits of a key in `select_violators`
    MOST_STALLS = 3
    # A row's membership of the working set:
    OUTSIDE = 0
    ENTERED = 1  # in this round
    KEPT = 2  # from the last round


# Costs are in units of about a nanosecond. They count operations, so no choice depends on a clock.

cdef inline double pivot_cost(double basic, double n) noexcept nogil:
    """Return the estimated cost of one pivot, with `basic` basic rows in a block of n rows."""
    return 300 + 2 * n + 0.1 * basic * (basic + n / 2) + 15 * basic


cdef inline double factor_cost(double basic) noexcept nogil:
    """Return the estimated cost of a Cholesky factorisation of order `basic`."""
    return basic * basic * (2 + basic / 200)


cdef inline double smo_cost(double steps, double n) noexcept nogil:
    """Return the estimated cost of this many SMO steps on a block of n rows."""
    return steps * (40 + 0.6 * n)


cdef inline double round_cost(double n, double moved, double m) noexcept nogil:
    """Return the estimated cost of selecting and gathering a working set of n rows among m.

    It includes updating the products for the `moved` rows whose beta changed.
    """
    return n * n + (3 + 0.2 * moved) * m


cdef inline int64_t to_sortable(double x) noexcept nogil:
    """Return an integer that sorts as x does. A maximum vectorises for integers, not floats."""
    cdef int64_t bits = bits_of(x)
    return bits ^ INT64_MAX if bits < 0 else bits


cdef inline double from_sortable(int64_t bits) noexcept nogil:
    """Return the double that `to_sortable` maps to this integer."""
    return from_bits(bits ^ INT64_MAX if bits < 0 else bits)


cdef struct DualState:  # the m rows of the dual and the current iterate
    intp m
    const double* y
    const double* c
    const double* diagonal
    double* beta
    double* products
    double* low
    double* high
    double* targets  # the product at which each row meets its KKT condition, apart from b
    double* lift_rates  # the derivative of each target with respect to the lift of the margins
    double* v
    uint8_t* membership
    uint8_t* is_basic


cdef cloned find_spread(DualState s, double* spread) noexcept nogil:
    """Set `spread` to the range of the products and to ``|beta| @ diagonal``. It overwrites v."""
    cdef int64_t top = INT64_MIN, bottom = INT64_MAX, bits
    cdef intp r
    for r in range(s.m):
        bits = to_sortable(s.products[r])
        s.v[r] = fabs(s.beta[r])
        top, bottom = max(top, bits), min(bottom, bits)
    spread[0], spread[1] = from_sortable(top) - from_sortable(bottom), dot(s.v, s.diagonal, s.m)


cdef cloned find_gradient(
    DualState s, intp start, intp stop, double lift, double* ends
) noexcept nogil:
    """Compute the dual gradient v on the rows from `start` to `stop`.

    Set `ends` to the largest v where beta can rise, and the least v where beta can fall.
    """
    cdef int64_t top = to_sortable(-INFINITY), bottom = to_sortable(INFINITY)
    cdef double v
    cdef intp r
    for r in range(start, stop):
        s.v[r] = s.targets[r] - s.products[r] + lift * s.lift_rates[r]
    for r in range(start, stop):
        v = s.v[r]
        top = max(top, to_sortable(v if s.beta[r] < s.high[r] else -INFINITY))
        bottom = min(bottom, to_sortable(v if s.beta[r] > s.low[r] else INFINITY))
    ends[0], ends[1] = from_sortable(top), from_sortable(bottom)


cdef cloned count_rows(DualState s, intp start, intp stop, double b, intp* counts) noexcept nogil:
    """Add to `counts` the numbers of free rows and of rows that violate KKT at a bound."""
    cdef intp r, free = 0, violators = 0
    cdef bint can_rise, can_fall
    for r in range(start, stop):
        can_rise = s.beta[r] < s.high[r]
        can_fall = s.beta[r] > s.low[r]
        free += can_rise & can_fall
        violators += (can_rise != can_fall) & (can_rise == (s.v[r] > b))
    counts[0] += free
    counts[1] += violators


cdef cloned select_violators(
    DualState s, intp start, intp stop, double sign, double b, intp buckets, uint32_t seed,
    int64_t* keys, int64_t* best,
) noexcept nogil:
    """Add to the working set the worst KKT violator of each of `buckets` groups of rows.

    The rows are assigned to the buckets in turn, which needs no sort. Only violations in the
    direction `sign` count. If `seed` is not 0, a random violator is taken from each bucket.
    """
    cdef const double* bound = s.high if sign > 0 else s.low
    cdef intp j, r, position = 0, first = start
    cdef int64_t none = to_sortable(-INFINITY) & ~<int64_t>BUCKET_POSITION
    cdef double v, random_key
    for r in range(start, stop):  # a separate loop: one that reads bytes must be long to vectorise
        v = sign * (s.v[r] - b)
        random_key = <int32_t>((seed * <uint32_t>(r + 1)) >> 1)
        v = random_key if (seed != 0) & (v > 0) else v
        v = v if (s.beta[r] != bound[r]) & (s.membership[r] == OUTSIDE) else -INFINITY
        keys[r] = to_sortable(v) & ~<int64_t>BUCKET_POSITION
    for j in range(buckets):
        best[j] = none
    while first < stop:
        for j in range(min(buckets, stop - first)):
            best[j] = max(best[j], keys[first + j] | position)
        first = first + buckets
        position = position + 1
    for j in range(buckets):
        if best[j] > none | BUCKET_POSITION:
            s.membership[start + (best[j] & BUCKET_POSITION) * buckets + j] = ENTERED


cdef inline void gather(
    const real* store, intp stride, const intp* slots, const intp* columns, intp n, double* K,
    intp size,
) noexcept nogil:
    """Copy ``store[slots][:, columns]``, of order n, to the corner of K, of order `size`.

    The block is symmetric, so only one triangle is read from the store.
    """
    cdef const real* row
    cdef const real* ahead
    cdef intp start, r, j
    for r in range(n):
        row = store + slots[r] * stride
        ahead = store + slots[min(r + 2, n - 1)] * stride
        for j in range(r, n):
            prefetch(ahead + columns[j])
            K[r * size + j] = row[columns[j]]
    for start in range((n + 7) // 8):  # a cache line at a time
        for r in range(8 * start, n):
            for j in range(8 * start, min(8 * start + 8, r)):
                K[r * size + j] = K[j * size + r]


cdef class Decomposition:
    """SMO and the active-set method on working sets. See `decomposition.Decomposition`."""
    cdef DualState s
    cdef const double* h
    cdef const intp* index
    cdef intp* W
    cdef intp* slots
    cdef intp* columns
    cdef int64_t* best
    cdef double* change
    cdef double* scratch
    cdef double* totals
    cdef intp room  # the doubles in `scratch`
    cdef intp count  # the rows in the working set W
    cdef intp groups, size, max_basis, rounds, stalls, violators
    cdef intp planned_basis  # past this size of basis, the cost of pivots is estimated again
    cdef intp bounds[3]
    cdef double intercepts[2]
    cdef double p, negligible_cost, gain, least, smo_work
    cdef bint lifts_margins, selects_randomly, zigzags
    cdef object arrays  # into which the pointers point
    cdef public bint may_finish
    cdef readonly object iterate
    cdef readonly double violation, unit, work
    cdef readonly intp steps, free
    cdef readonly bint is_pivoting, is_over

    def __init__(
        self, dual, iterate, intp size, intp max_basis, double negligible_cost, bint lifts_margins
    ):
        cdef const intp[::1] index = dual.index
        cdef const double[::1] y = dual.y, h = dual.h, c = dual.c, diagonal = dual.diagonal
        cdef double[::1] beta = iterate[0], products = iterate[1]
        cdef double p = dual.p
        cdef intp groups = dual.groups, split = dual.split
        cdef intp r, m = y.shape[0]
        cdef double[:, ::1] reals = np.empty((11, m))
        cdef uint8_t* flags = <uint8_t*>&reals[10, 0]
        self.arrays = index, y, h, c, diagonal, beta, products, reals
        self.h = &h[0]
        self.index = &index[0]
        self.s = DualState(
            m, &y[0], &c[0], &diagonal[0], &beta[0], &products[0], &reals[0, 0], &reals[1, 0],
            &reals[2, 0], &reals[3, 0], &reals[4, 0], flags, flags + m,
        )
        self.change = &reals[5, 0]
        self.W = <intp*>&reals[6, 0]
        self.slots = <intp*>&reals[7, 0]
        self.columns = <intp*>&reals[8, 0]
        self.best = <int64_t*>&reals[9, 0]
        self.p = p
        self.groups = groups
        self.size = size
        self.max_basis = max_basis * (p == 1 or p == 2)
        self.bounds[1], self.bounds[2] = split if groups == 2 else m, m
        self.least = INFINITY
        self.negligible_cost = negligible_cost
        self.lifts_margins = lifts_margins
        self.may_finish = True
        self.iterate = iterate
        memset(flags, 0, 2 * m)
        for r in range(m):
            self.s.high[r] = alpha_bound(c[r], p) if c[r] > 0 and y[r] > 0 else 0
            self.s.low[r] = -alpha_bound(c[r], p) if c[r] > 0 and y[r] < 0 else 0
            self.update_target(r)

    def __dealloc__(self):
        free(self.scratch)
        free(self.totals)

    @property
    def b(self):
        return [self.intercepts[k] for k in range(self.groups)]

    def is_free(self, const intp[::1] rows):
        cdef uint8_t[::1] result = np.empty(rows.shape[0], np.uint8)
        cdef intp k
        for k in range(rows.shape[0]):
            result[k] = self.s.low[rows[k]] < self.s.beta[rows[k]] < self.s.high[rows[k]]
        return result.base.view(bool)

    def run(
        self, const double[:, ::1] store, const intp[::1] slot_of, double goal, double budget,
        source=None,
    ):
        cdef intp k
        cdef bint is_stored = True, has_source = source is not None
        cdef Operands kernel
        if has_source:
            kernel = operands(source.X, source.rows, source.Z, slice(0, store.shape[1]))
        budget += self.work
        self.totals = <double*>resized(self.totals, store.shape[1] + 1)
        with nogil:
            while self.choose(goal) and self.work < budget:
                if has_source:
                    self.fetch(kernel, <double*>&store[0, 0], <intp*>&slot_of[0])
                for k in range(self.count):
                    self.columns[k] = self.index[self.W[k]]
                    self.slots[k] = slot_of[self.columns[k]]
                    is_stored &= self.slots[k] >= 0
                if not is_stored:
                    break
                gather(
                    &store[0, 0], store.shape[1], self.slots, self.columns, self.count,
                    self.block(), self.order(),
                )
                self.optimise(goal, EPSILON)
                add_product(
                    &store[0, 0], store.shape[1], self.slots, self.change, self.count, self.index,
                    self.s.m, self.s.products, self.totals,
                )
        return None if is_stored else np.array(<intp[:self.count]>self.W)

    def run_block(self, const real[:, ::1] K, double goal):
        cdef intp k
        with nogil:
            for k in range(self.count):
                self.slots[k] = k
            gather(
                &K[0, 0], self.count, self.slots, self.slots, self.count, self.block(), self.order()
            )
            self.optimise(goal, 2.0**-23 if real is float else EPSILON)
        return np.array(<double[:self.count]>self.change)

    cdef void fetch(self, Operands kernel, double* store, intp* slot_of) noexcept nogil:
        """Compute the kernel rows that the working set lacks, into the next slots of `store`."""
        cdef intp k, sample, stored = 0, missing = 0
        for sample in range(kernel.count):
            stored += slot_of[sample] >= 0
        for k in range(self.count):
            sample = self.index[self.W[k]]
            if slot_of[sample] < 0:
                slot_of[sample] = self.slots[missing] = stored + missing
                self.columns[missing] = kernel.rows[sample]
                missing += 1
        cdef Results out = Results(store, self.slots, kernel.count, NULL, NULL, NULL, NULL)
        kernel.rows = self.columns
        kernel.count = missing
        visit_strips(&kernel, &out, <double>0)

    cdef inline void update_target(self, intp r) noexcept nogil:
        """Recompute the target and the lift rate of row r from its current beta."""
        cdef DualState s = self.s
        cdef bint has_cost = s.c[r] > 0
        s.targets[r] = s.y[r] * self.h[r]
        s.lift_rates[r] = s.y[r] - s.beta[r] / s.c[r] if has_cost and self.p == 1 else 0
        if has_cost and self.p > 1:
            s.targets[r] -= s.y[r] * slack(s.beta[r], s.c[r], self.p)

    cdef void measure(self, double goal) noexcept nogil:
        """Compute the gradient, the intercepts, the largest KKT violation and its unit."""
        cdef double found[2]
        cdef intp counts[2]
        cdef intp k, start, stop
        cdef double lift, most
        find_spread(self.s, found)
        most = 1 if self.p > 1 else min(found[1], 1.0)
        self.unit = min(max(found[0], LEAST_SPREAD * most) or 1, 1.0)
        lift = goal * self.unit / 2 * (self.lifts_margins and not self.is_pivoting)
        self.violation = counts[0] = counts[1] = 0
        for k in range(max(self.groups, 1)):
            start, stop = self.bounds[k], self.bounds[k + 1]
            find_gradient(self.s, start, stop, lift, found)
            if self.groups:
                self.intercepts[k] = middle(found[0], found[1])
            else:
                found[0], found[1] = max(found[0], 0.0), min(found[1], 0.0)
            most = found[0] - found[1] - 4 * EPSILON * fabs(self.intercepts[k])
            self.violation = max(most / self.unit, self.violation)
            count_rows(self.s, start, stop, self.intercepts[k], counts)
        self.free = counts[0]
        self.violators = counts[1]

    cdef bint choose(self, double goal) noexcept nogil:
        """Choose SMO or pivots, and the next working set. Return False if the solve is over."""
        cdef DualState s = self.s
        cdef intp r, k, buckets, kept = 0
        cdef uint32_t seed = 0
        self.measure(goal)
        cdef bint may_pivot = self.may_finish or self.steps > USUAL_STEPS * s.m
        may_pivot &= self.free < self.max_basis and self.violation > EXACT
        if may_pivot and not self.is_pivoting:
            if (self.zigzags and self.may_restart()) or self.pivots_are_cheaper():
                for r in range(s.m):  # where SMO zigzags, most free rows will not stay so
                    s.is_basic[r] = s.low[r] < s.beta[r] < s.high[r]
                self.planned_basis = s.m if self.zigzags else 2 * self.free + CANDIDATES
                if self.violation > ROUGH and not self.pivots_are_cheaper():
                    memset(s.is_basic, 0, s.m)
                self.is_pivoting = True
                self.measure(goal)
        goal = EXACT if self.is_pivoting else goal
        self.is_over = self.stalls >= MOST_STALLS or not self.violation > goal
        if self.is_over:
            return False

        for r in range(s.m):
            if self.is_pivoting or s.membership[r] != KEPT:
                s.membership[r] = KEPT if s.is_basic[r] and self.is_pivoting else OUTSIDE
            kept += s.membership[r] == KEPT
        buckets = max(CANDIDATES, <intp>(FEW * kept)) if self.is_pivoting else self.size - kept
        buckets = max(buckets // (2 * max(self.groups, 1)), 1)
        buckets -= self.rounds % (buckets // 16 + 1)  # so that no two rows always share a bucket
        if self.selects_randomly and self.rounds % 4 and not self.is_pivoting:
            seed = <uint32_t>(GOLDEN * self.rounds >> 32) | 1
        for k in range(2 * max(self.groups, 1)):
            select_violators(
                s, self.bounds[k // 2], self.bounds[k // 2 + 1], 1 - 2 * (k % 2),
                self.intercepts[k // 2], min(buckets, s.m), seed, <int64_t*>self.change, self.best,
            )
        self.count = 0
        for r in range(s.m):
            self.W[self.count] = r
            self.count += s.membership[r] != OUTSIDE or (s.m <= self.size and s.low[r] < s.high[r])
        return True

    cdef bint pivots_are_cheaper(self) noexcept nogil:
        """Return whether SMO has already cost as much as finishing by pivots is expected to.

        Switching at that point wastes at most half of the total work.
        """
        cdef double steps = self.violators / 2.0 + self.free * min(self.violation, 1.0)
        cdef double cost = steps * pivot_cost(self.free, self.free + CANDIDATES)
        cost += 2 * factor_cost(self.free)
        return self.violation <= MAX_PIVOT_VIOLATION and (
            self.smo_work + self.negligible_cost * (self.violation <= ROUGH) >= cost
        )

    cdef bint may_restart(self) noexcept nogil:
        """Return whether SMO has cost at least `FEW` times as much as building a new basis would.
        """
        return self.smo_work >= FEW * self.free * pivot_cost(self.free / 2.0, self.free)

    cdef inline intp order(self) noexcept nogil:
        """Return the order of the working block.

        Without an intercept it has one extra row of zeros, which SMO pairs with the other rows.
        """
        return self.count + (self.groups == 0 and not self.is_pivoting)

    cdef double* block(self) except NULL nogil:
        """Return scratch memory for the working block of K, its eight vectors and the pivots."""
        cdef intp n = self.order()
        cdef intp room = n * (n + 8) + self.is_pivoting * pivot_room(n)
        if room > self.room:
            free(self.scratch)
            self.scratch = NULL
            self.room = 0
            self.scratch = <double*>resized(NULL, room + room // 4)
            self.room = room + room // 4
        return self.scratch

    cdef Block working_block(self) noexcept nogil:
        """Return the block that `gather` has filled, with the vectors of the working set."""
        cdef DualState s = self.s
        cdef intp k, r, n = self.order(), count = self.count
        cdef double* rows = self.scratch + n * n
        cdef Block block = Block(
            n, 0, self.p, self.scratch, rows, rows + n, rows + 2 * n, rows + 3 * n, rows + 4 * n,
            rows + 5 * n, rows + 6 * n, <uint8_t*>(rows + 7 * n),
        )
        for k in range(count):
            r = self.W[k]
            block.y[k], block.c[k], block.beta[k], block.v[k] = s.y[r], s.c[r], s.beta[r], s.v[r]
            block.low[k], block.high[k], block.is_basic[k] = s.low[r], s.high[r], s.is_basic[r]
            block.split += r < self.bounds[1]
        if n > count:
            for k in range(n):
                block.K[k * n + count] = block.K[count * n + k] = 0
            block.y[count], block.beta[count], block.v[count], block.split = 1, 0, 0, n
            block.c[count], block.low[count], block.high[count] = INFINITY, -INFINITY, INFINITY
        return block

    cdef void optimise(self, double goal, double epsilon) noexcept nogil:
        """Run SMO or pivots on the working block, and store the change of beta in `change`.

        The change is 0 if rounding at the precision `epsilon` makes the result unreliable.
        """
        cdef DualState s = self.s
        cdef Block block = self.working_block()
        cdef intp k, r, steps, n = block.n, moved = 0, basics = 0
        cdef double cost, v, squared_size = 0, gain = 0
        if self.is_pivoting:
            for k in range(n):
                block.K[k * n + k] += (self.p - 1) / (2 * block.c[k])
                basics += block.is_basic[k]
            steps = pivot(block, self.groups, self.unit * EXACT / 4, self.scratch + n * (n + 8))
            cost = factor_cost(basics) + steps * pivot_cost(basics, n)
        else:
            goal = self.unit * max(goal / 2, REDUCTION * self.violation)
            steps = smo(block, goal, STEPS_PER_ROW * n)
            cost = smo_cost(steps, n)
            self.zigzags = steps >= STEPS_PER_ROW * n

        for k in range(self.count):
            r = self.W[k]
            self.change[k], v = block.beta[k] - s.beta[r], (s.v[r] + block.v[k]) / 2
            moved += self.change[k] != 0
            squared_size += (block.beta[k] * s.diagonal[r]) ** 2
            gain += self.change[k] * (v - self.intercepts[<intp>(k >= block.split)])
        cost += round_cost(self.count, moved, s.m)
        self.steps = self.steps + steps
        self.rounds = self.rounds + 1
        self.work = self.work + cost
        self.smo_work += cost * (not self.is_pivoting)
        if not epsilon * sqrt(squared_size) < MAX_ROUNDING:
            memset(self.change, 0, self.count * sizeof(double))
            self.stalls = MOST_STALLS
            return
        if self.is_pivoting:
            self.gain += gain
            moved *= gain > NO_GAIN * self.gain or self.violation < self.least / 2
            self.least = min(self.least, self.violation)
        self.stalls = 0 if moved else self.stalls + 1
        self.selects_randomly |= moved < FEW * self.count and self.violators > FEW * s.m
        self.accept(block)

    cdef void accept(self, Block block) noexcept nogil:
        """Copy the block's beta and basis to the whole problem, and mark the rows to keep."""
        cdef DualState s = self.s
        cdef intp k, r, kept = 0, basics = 0
        cdef bint stays
        for k in reversed(range(self.count)):
            r = self.W[k]
            s.beta[r], s.is_basic[r] = block.beta[k], block.is_basic[k]
            self.update_target(r)
            # Free rows stay for a round, which stops two working sets from undoing each other.
            stays = s.membership[r] == ENTERED and s.low[r] < s.beta[r] < s.high[r]
            s.membership[r] = KEPT if stays and kept < KEPT_SHARE * self.size else OUTSIDE
            kept += s.membership[r] == KEPT
            basics += s.is_basic[r]
        if basics >= self.max_basis and self.is_pivoting:
            self.max_basis = 0
        self.is_pivoting &= basics < min(self.max_basis, self.planned_basis)


cdef inline double middle(double top, double bottom) noexcept nogil:
    """Return the midpoint of two values, or the finite one, or 0 if both are infinite."""
    if top == -INFINITY or bottom == INFINITY:
        return top if top > -INFINITY else bottom if bottom < INFINITY else 0
    return (top + bottom) / 2


cdef void* resized(void* memory, intp doubles) except NULL nogil:
    """Reallocate `memory` to hold this many doubles and return it, or raise MemoryError."""
    memory = realloc(memory, doubles * sizeof(double))
    if memory == NULL:
        with gil:
            raise MemoryError
    return memory
