"""The search for a sum of hard rows that reads ``0 >= 1``, which shows that they cannot be met."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from svmopt.data.arrays import Floats, Indices, Matrix, power_of_two, scale_rows
from svmopt.errors import InfeasibleError
from svmopt.kkt.constraints import is_contradiction
from svmopt.problems.form import Form
from svmopt.solvers.clock import Clock
from svmopt.solvers.hulls import candidates, refute_by_hulls


def refute_constraints(form: Form, clock: Clock) -> None:
    """Raise if the added constraints are found to be impossible. Returning proves nothing."""
    if _conflict(form, np.arange(form.data_rows.stop, len(form)), clock):
        raise InfeasibleError(
            "The added constraints cannot be met: they contradict each other. Relax or remove one."
        )
    if form.is_hard_margin and _conflict(form, form.loss.hard, clock):
        refute_by_hulls(form, clock)  # the classes alone may be to blame
        raise InfeasibleError(
            "The added constraints cannot be met together with a hard margin. Relax them, or use "
            "a finite C."
        )


def _conflict(form: Form, rows: Indices, clock: Clock) -> bool:
    if form.h[rows].max() <= 0:  # w = 0 and b = 0 meet them all
        return False
    Z = scale_rows(form.samples.X[form.index[rows]], form.y[rows])
    A = sparse.hstack([sparse.csr_array(part) for part in (Z, form.e[rows], form.h[rows, None])])
    M = _levelled(sparse.csr_array(_levelled(sparse.csr_array(A)).T))
    return any(is_contradiction(M, v) for v in candidates(M, clock))


def _levelled(A: Matrix) -> Matrix:
    """Return A with each row scaled, exactly, to a size of about 1."""
    sizes: Floats = abs(A).max(axis=1).toarray().ravel()
    return scale_rows(A, 1 / power_of_two(np.where(sizes > 0, sizes, 1)))
