"""LIBSVM as a solver to compare, through scikit-learn's estimators."""

from __future__ import annotations

import time
import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from svmopt.answers.solution import Solution
from svmopt.data.arrays import Indices, Matrix, dense
from svmopt.data.gram import MAX_DENSE_ROWS
from svmopt.data.kernels import RBF, Polynomial, Precomputed, is_function
from svmopt.display.words import listing
from svmopt.problems.classification import SVM, NuSVM, OneClassSVM
from svmopt.problems.regression import SVR
from svmopt.problems.statement import Statement
from svmopt.studies.audit.candidate import candidate_from_coefficients

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

LIBSVM = "libsvm"

# The estimators' other parameters would change the problem.
_OPTIONS = ("tol", "max_iter", "shrinking", "cache_size")
# scikit-learn sets no limit, and would never end on a hard margin that does not exist.
_MAX_ITERATIONS = 10_000_000
# Under a time limit, the first fit has this many iterations, and each next at least twice as many.
_PROBE = 100
_MIN_GROWTH = 2


class Fit(NamedTuple):
    """LIBSVM's answer, the time and iterations that it took, and whether it met its tolerance."""

    solution: Solution
    seconds: float
    iterations: int
    has_converged: bool


def obstacle(svm: Statement) -> str | None:
    """Return a sentence that says why LIBSVM cannot solve this problem, or None if it can."""
    if type(svm) not in (SVM, NuSVM, OneClassSVM, SVR):
        return f"LIBSVM does not solve a {type(svm).__name__}."
    loss = svm.form.loss
    if loss.C == 0:
        return "LIBSVM needs C above 0."
    if loss.p != 1:
        return f"LIBSVM solves p=1 only, and not p={loss.p!r}."
    if getattr(svm, "penalty", None) is not None:
        return "LIBSVM has no penalty but |w|^2/2."
    if not getattr(svm, "intercept", True):
        return "LIBSVM always fits an intercept."
    if is_function(svm.kernel) and len(svm.samples) > MAX_DENSE_ROWS:
        return (
            f"LIBSVM needs a kernel function's matrix, which is limited to {MAX_DENSE_ROWS:,} rows."
        )
    return None


def fit(svm: Statement, options: dict[str, Any], limit: float) -> Fit:
    """Solve a problem that has no `obstacle` with LIBSVM, and stop after about `limit` seconds.

    LIBSVM has no clock. Under a time limit it is run from the start with more and more iterations,
    until it converges or a run takes that long. Only the last run is timed.
    """
    unknown = options.keys() - set(_OPTIONS)
    if unknown:
        raise ValueError(
            f"LIBSVM has no option {listing(sorted(unknown))}. It takes {', '.join(_OPTIONS)}."
        )
    most = options.get("max_iter", _MAX_ITERATIONS)
    if most == -1:  # scikit-learn's word for no limit
        most = np.iinfo(np.int32).max
    iterations = most if np.isinf(limit) else min(most, _PROBE)
    while True:
        result = _fit_once(svm, options | {"max_iter": iterations})
        if result.has_converged or result.seconds >= limit or iterations >= most:
            return result
        growth = max(limit / result.seconds, _MIN_GROWTH)
        iterations = int(min(growth * iterations, most))


def _fit_once(svm: Statement, options: dict[str, Any]) -> Fit:
    """Fit scikit-learn's estimator for `svm` with these options, and time it."""
    from sklearn.exceptions import ConvergenceWarning

    # scikit-learn misnumbers the support vectors if some rows have no weight.
    rows = np.flatnonzero(svm.sample_weight)
    start = time.perf_counter()
    X, kernel = _data_and_kernel(svm, rows)
    y = svm.y[rows] if hasattr(svm, "y") else None
    model = _estimator(svm).set_params(**kernel, **options)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(X, y, sample_weight=svm.sample_weight[rows])
    seconds = time.perf_counter() - start

    signed = np.zeros(len(svm.samples))
    signed[rows[model.support_]] = dense(model.dual_coef_).ravel()
    b = float(model.intercept_[0])
    if is_function(svm.kernel):  # its matrix was that of the centred samples
        b = svm.samples.centre_score(-signed, b)
    solution, _ = candidate_from_coefficients(svm, signed, b)
    iterations = int(np.sum(model.n_iter_))
    return Fit(solution.found_by(LIBSVM), seconds, iterations, not model.fit_status_)


def _estimator(svm: Statement) -> BaseEstimator:
    """Return scikit-learn's estimator for this kind of problem, with its C, nu and epsilon."""
    from sklearn import svm as estimators  # slow to import, and no other solver needs it

    match svm:
        case SVM(C=C):
            return estimators.SVC(C=C)
        case NuSVM(nu=nu):
            return estimators.NuSVC(nu=nu)
        case OneClassSVM(nu=nu):
            return estimators.OneClassSVM(nu=nu)
    assert isinstance(svm, SVR)
    if svm.nu is None:
        return estimators.SVR(C=svm.C, epsilon=svm.epsilon)
    return estimators.NuSVR(C=svm.C, nu=svm.nu)


def _data_and_kernel(svm: Statement, rows: Indices) -> tuple[Matrix, dict[str, object]]:
    """Return the matrix to fit on for these samples, and the estimator's kernel parameters."""
    kernel = svm.kernel
    if is_function(kernel) or isinstance(kernel, Precomputed):
        K = svm.samples.gram() if is_function(kernel) else dense(svm.X)
        return K[np.ix_(rows, rows)], {"kernel": "precomputed"}
    X = svm.X[rows]
    if sparse.issparse(X):  # scikit-learn refuses 64-bit indices
        X.indices = X.indices.astype(np.int32)
        X.indptr = X.indptr.astype(np.int32)
    match kernel:
        case RBF(gamma):
            return X, {"kernel": "rbf", "gamma": gamma}
        case Polynomial(degree, gamma, coef0):
            return X, {"kernel": "poly", "degree": degree, "gamma": gamma, "coef0": coef0}
    return X, {"kernel": "linear"}
