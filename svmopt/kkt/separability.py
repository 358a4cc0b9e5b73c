"""The check of a claim that no hard margin exists."""

from __future__ import annotations

import math

import numpy as np

from svmopt.data.arrays import EPSILON, Floats, column_range, dense, frozen, shifted_to_first
from svmopt.data.gram import KernelMatrix
from svmopt.data.kernels import RBF
from svmopt.errors import NotSeparableError
from svmopt.problems.form import Form

# What a weighted mean of points loses to rounding, relative to their spread.
_ROUNDING = 128 * EPSILON


def check_witness(form: Form, weights: Floats) -> None:
    """Raise NotSeparableError if `weights` average both classes to one point; else do nothing.

    `weights` has an entry for each margin constraint. Once they sum to 1 in each class, no margin
    can exceed half the distance between the two weighted means.
    """
    if form.added:  # a witness speaks of the classes alone
        weights = weights[form.data_rows]
        form = form.unconstrained()
    witness = form.repaired(weights)
    total = float(witness @ form.h)
    if not 0 < total < math.inf:
        return
    witness /= total / 2
    rows = np.flatnonzero(witness)
    samples = form.samples
    points = form.index[rows]
    v = (witness * form.y)[rows]
    X = samples.X[points]

    if samples.kernel is None:
        # Scaling a column cannot change whether classes are separable, so each is judged against
        # its own spread, and only on the rows of the witness: far rows cannot hide a narrow gap.
        X = shifted_to_first(X) if form.q.size else X
        low, high = column_range(X)
        difference = v @ X
        spread = abs(v).sum() / 2 * np.maximum(high, -low)
        meet = bool(np.all(abs(difference) <= _ROUNDING * spread))
        distance = float(np.linalg.norm(difference))
    elif isinstance(samples.kernel, RBF):
        # Distinct points are independent in this feature space, however close they look.
        meet = not np.ptp(dense(X), axis=0).any() and abs(v.sum()) <= _ROUNDING * abs(v).sum()
        distance = 0.0
    else:
        K = KernelMatrix(samples.kernel, samples.support_vectors(points))
        distance = math.sqrt(abs(v @ K.times(X, v)))
        # Kernel values hold squared lengths, so a distance is known to half the digits only.
        meet = distance <= math.sqrt(4 * EPSILON) * float(abs(v) @ samples.diagonal[points] ** 0.5)

    if meet:
        raise NotSeparableError(frozen(witness), distance / 2)
