"""An ill-conditioned (stiff) polynomial kernel, solved as the linear problem on its monomials.

On raw data the kernel's values span so many digits that little is left of their differences. The
monomials are their square roots in size, and Newton's method on them still finds the optimum. What
the answer loses when it is written as alpha alone, no method can save.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from svmopt.data.arrays import Floats, dense
from svmopt.data.kernels import Polynomial
from svmopt.data.samples import LinearSamples
from svmopt.problems.form import Form

# With more monomials, each Newton step would cost as much as a whole kernel solve should.
_MOST_MONOMIALS = 500
# The value of cost times k(x, x) beyond which half the digits of a margin are rounding error.
_STIFF = 1e8


def on_monomials(form: Form, capacity: int) -> Form | None:
    """Return an ill-conditioned polynomial-kernel SVM as a linear SVM on its explicit features.

    Returns None for any other or well-conditioned kernel, or if those features (the monomials) are
    many or exceed `capacity` bytes.
    """
    source = form.samples.source or form.samples
    kernel = source.kernel
    if not isinstance(kernel, Polynomial) or kernel.degree > _MOST_MONOMIALS:
        return None
    n, d = source.X.shape
    count = math.comb(d + kernel.degree, kernel.degree)
    is_stiff = form.loss.finite_costs.max() * form.samples.diagonal.max() > _STIFF
    if not is_stiff or count > min(_MOST_MONOMIALS, n / 2, capacity / (16 * n)):
        return None
    samples = LinearSamples(monomials(kernel, dense(source.X)))
    if form.q.size and not form.q.sum():  # a shift of the intercepts makes up for centring
        samples = samples.centred_on(np.unique(form.index[form.loss.weighted_rows]))
    return replace(form, samples=samples)


def monomials(kernel: Polynomial, X: Floats) -> Floats:
    """Return the explicit features Z of a polynomial kernel, for which ``Z @ Z.T = k(X, X)``.

    >>> monomials(Polynomial(2), np.array([[3.0]])) ** 2
    array([[81., 18.,  1.]])
    """
    factors = np.c_[math.sqrt(kernel.gamma) * X, np.full(len(X), math.sqrt(kernel.coef0))]
    columns = []
    for term in combinations_with_replacement(range(factors.shape[1]), kernel.degree):
        ways = math.factorial(len(term)) // math.prod(map(math.factorial, Counter(term).values()))
        columns.append(math.sqrt(ways) * factors[:, term].prod(axis=1))
    return np.column_stack(columns)
