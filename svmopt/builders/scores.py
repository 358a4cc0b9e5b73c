"""The scores f(x) of a primal as cvxpy expressions, on the training rows or on any others."""

from __future__ import annotations

import cvxpy as cp

from svmopt.data.arrays import Matrix
from svmopt.data.dask import in_memory
from svmopt.display.words import shortened
from svmopt.duality import internals
from svmopt.models.machines import as_new_rows, in_training_order
from svmopt.problems.statement import Data, Statement


def named_rows(svm: Statement, X: Data) -> tuple[str | None, Matrix]:
    """Check the rows X that a primal of `svm` is to score, and return their name and a copy.

    X has a name only if it is a cvxpy constant that was given one.
    """
    name = None
    if isinstance(X, cp.Constant):
        name = internals.given_name(X)
        X = X.value
    elif isinstance(X, cp.Expression):
        raise TypeError(
            f"decision_function takes rows of data, not the expression `{shortened(X)}`. Pass an "
            'array, or cvxpy.Constant(array, name="X_u") to give it a name.'
        )
    X = in_training_order(in_memory(X, "decision_function"), svm.feature_names)
    rows = as_new_rows(X, svm.kernel, svm.X.shape[-1], svm.X)
    if not rows.shape[0]:
        raise ValueError("X has no rows, and cvxpy has no empty expressions. Leave this term out.")
    return name, rows.copy()
