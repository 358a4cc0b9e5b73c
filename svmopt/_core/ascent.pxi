# One pass of dual coordinate ascent.


cdef cloned ascend(
    Matrix A, const intp[::1] order, const double* y, const double* h, const double* c, double p,
    const double* sigma, double rho, double* alpha, double* wb, double* imbalance, double* moves,
) noexcept nogil:
    """Run one pass of dual coordinate ascent on bare pointers. See `ascent.ascent_pass`."""
    cdef double z, new, step
    cdef intp r, i
    axpy(rho, imbalance, wb + A.d, A.k)
    for r in range(order.shape[0]):
        i = order[r]
        z = alpha[i] + sigma[i] * (h[i] - y[i] * row_dot(A, i, wb))
        new = prox(z, sigma[i], c[i], p)[0]
        step = y[i] * (new - alpha[i])
        alpha[i] = new
        moves[r] = fabs(step) / sigma[i]
        if step != 0:
            add_sample(A, i, step, wb)
            axpy(rho * step, A.border + i * A.k, wb + A.d, A.k)
            axpy(step, A.border + i * A.k, imbalance, A.k)


def ascent_pass(
    RowProducts rows not None, const intp[::1] order, const double[::1] y, const double[::1] h,
    const double[::1] c, double p, const double[::1] sigma, double rho, double[::1] alpha,
    double[::1] wb, double[::1] imbalance,
):
    cdef double[::1] moves = np.empty(order.shape[0])
    with nogil:
        ascend(
            rows.A, order, &y[0], &h[0], &c[0], p, &sigma[0], rho, &alpha[0], &wb[0],
            &imbalance[0], &moves[0],
        )
    return moves.base
