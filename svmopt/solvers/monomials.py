"""A stiff polynomial kernel of few features, solved as the linear problem on its monomials.

On raw data the kernel's values span so many digits that little is left of their differences. The
monomials are their square roots in size, and Newton's method on them still finds the optimum. What
the answer loses when it is written as alpha alone, no method can save.
"""

from __future__ import annotations

import math
from collections import Counter
from itertools import combinations_with_replacement

import numpy as np

from svmopt.data.arrays import Floats, dense
from svmopt.data.kernels import Polynomial
from svmopt.problems.statement import Statement

_MOST_MONOMIALS = 500  # each Newton step on more would cost what a whole kernel solve should
_STIFF = 1e8  # of c k(x, x): half the digits of a margin are then rounding


def linearised(svm: Statement, capacity: int) -> Statement | None:
    """Return the problem on its monomials, if that pays and they fit in `capacity` bytes."""
    kernel, form = svm.kernel, svm.form
    if not isinstance(kernel, Polynomial) or kernel.degree > _MOST_MONOMIALS:
        return None
    n, d = svm.X.shape
    count = math.comb(d + kernel.degree, kernel.degree)
    is_stiff = form.loss.finite_costs.max() * form.samples.diagonal.max() > _STIFF
    if not is_stiff or count > min(_MOST_MONOMIALS, n / 2, capacity / (16 * n)):
        return None
    return svm.with_attributes(X=monomials(kernel, dense(svm.X)), kernel=None)


def monomials(kernel: Polynomial, X: Floats) -> Floats:
    """Return the Z with ``Z @ Z.T = k(X, X)``, by the multinomial theorem.

    >>> monomials(Polynomial(2), np.array([[3.0]])) ** 2
    array([[81., 18.,  1.]])
    """
    factors = np.c_[math.sqrt(kernel.gamma) * X, np.full(len(X), math.sqrt(kernel.coef0))]
    columns = []
    for term in combinations_with_replacement(range(factors.shape[1]), kernel.degree):
        ways = math.factorial(len(term)) // math.prod(map(math.factorial, Counter(term).values()))
        columns.append(math.sqrt(ways) * factors[:, term].prod(axis=1))
    return np.column_stack(columns)
