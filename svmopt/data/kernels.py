"""The kernels: RBF, polynomial, precomputed, or a user's function ``k(A, B)``.

``None`` stands for the linear kernel throughout.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, ClassVar, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from svmopt._core.threads import parallel_map, slices
from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices, Matrix, dense, squared_norms
from svmopt.data.rationals import exact_inputs
from svmopt.display.words import clipped, listing, shown
from svmopt.pickling import public

#: ``k(A, B)``: the matrix of kernel values between two arrays of samples.
Function: TypeAlias = Callable[[Any, Any], Any]
_MAX_EXACT_INTEGER = 2**53  # float64 holds every integer up to this
_FUNCTION_USAGE = (
    "Given two arrays of samples A and B, it must return the matrix of k(x, z) for each x of A "
    "and z of B. For a function k of two samples, pass "
    "lambda A, B: [[k(x, z) for z in B] for x in A]."
)


def as_samples(X: Any) -> Matrix:
    """Return a copy of the data for a user's kernel function, with one sample along axis 0.

    A table of numbers becomes float64 if that holds them, and stays sparse if it is. Any other
    array or data frame keeps its values, and any other collection becomes an array of its items.
    """
    if sparse.issparse(X):
        return inputs.as_matrix(X)
    if isinstance(X, str | bytes | Mapping | set) or not isinstance(X, Iterable):
        raise ValueError(f"X must be a list or an array of samples, not {shown(X)}.")
    items = np.array(X) if hasattr(X, "shape") else np.fromiter(X, object)
    try:
        numbers = np.array(items.tolist() if items.dtype == object else items)
    except ValueError:  # they differ in length
        return items
    if numbers.dtype.kind not in "biuf":
        return items
    if (items.dtype == object or numbers.dtype.kind != "f") and np.any(
        abs(numbers) > _MAX_EXACT_INTEGER
    ):
        return items  # such as ids or hashes, which float64 would merge
    return np.ascontiguousarray(numbers, float) if numbers.ndim == 2 else numbers


def require_matrix_valued(function: Function, X: Matrix) -> None:
    """Raise ValueError unless a user's kernel function returns a matrix of kernel values.

    It is tried on two arrays of samples from X. The arrays differ in length, since on a square X a
    function of two vectors such as ``np.dot`` returns a matrix of the right shape with the wrong
    values.
    """
    one = X[[0]]
    two = X[[0, X.shape[0] - 1]]
    for A, B in ((one, two), (two, one)):
        try:
            K = function(A, B)
        except Exception as error:
            raise ValueError(
                f"The kernel function raised {type(error).__name__} on arrays of shapes {A.shape} "
                f"and {B.shape}: {clipped(str(error), 120)}\n{_FUNCTION_USAGE}"
            ) from error
        _checked_matrix(K, (A.shape[0], B.shape[0]))


def evaluate(function: Function, A: Matrix, B: Matrix) -> Floats:
    """Return a user's kernel matrix ``function(A, B)`` as a new, finite float64 array."""
    return _checked_matrix(function(A, B), (A.shape[0], B.shape[0]))


def _checked_matrix(K: ArrayLike, shape: tuple[int, int]) -> Floats:
    """Return a float64 copy of a kernel function's result, which must be finite and of `shape`."""
    if np.shape(K) != shape:
        raise ValueError(
            f"The kernel function returned shape {np.shape(K)}, and {shape} is needed. "
            + _FUNCTION_USAGE
        )
    matrix = np.array(dense(K), order="C")
    if matrix.dtype.kind not in "biuf" or not np.isfinite(matrix).all():
        raise ValueError(
            "The kernel function returned a value that is not a finite real number. Check it for "
            "overflow and division by zero."
        )
    return matrix.astype(float, copy=False)


_BAND_ROWS = 256  # of an RBF matrix, for one thread at a time
_DIAGONAL_BLOCK = 32  # a kernel function's diagonal is read from blocks of this many samples


@public
@dataclass(frozen=True)
class RBF:
    """The Gaussian kernel ``exp(-gamma * |x - z|**2)``, for gamma > 0.

    >>> RBF(0.5)
    RBF(gamma=0.5)
    >>> RBF(0.5)([[0, 0]], [[0, 0], [1, 1]]).round(3)
    array([[1.   , 0.368]])
    """

    gamma: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", _as_gamma(self.gamma))

    def __call__(self, A: ArrayLike | Matrix, B: ArrayLike | Matrix) -> Floats:
        """Return the dense matrix of ``k(x, z)`` for each row x of A and each row z of B."""
        X, Z = _as_matrices(A, B)
        K = np.empty((X.shape[0], Z.shape[0]))

        def fill(rows: slice) -> None:
            """Compute these rows of the matrix."""
            K[rows] = gaussian_by_differences(X[rows], Z, self.gamma)

        parallel_map(fill, slices(len(K), _BAND_ROWS))
        return K

    def __str__(self) -> str:
        return f"RBF(gamma={self.gamma:g})"


@public
@dataclass(frozen=True)
class Polynomial:
    """The kernel ``(gamma * x @ z + coef0)**degree``.

    It needs a whole degree >= 1, gamma > 0 and coef0 >= 0, which make it positive semidefinite.

    >>> Polynomial(3)
    Polynomial(degree=3, gamma=1.0, coef0=1.0)
    """

    degree: int
    gamma: float = 1.0
    coef0: float = 1.0
    #: gamma and coef0 as given, if float64 rounds them. Not a field, so not compared or saved.
    given: ClassVar[Mapping[str, Any]] = {}

    def __post_init__(self) -> None:
        if not (_is_finite(self.degree) and 1 <= self.degree < 2**31 and self.degree % 1 == 0):
            raise ValueError(
                f"degree must be a whole number of at least 1, not {shown(self.degree)}."
            )
        if not (_is_finite(self.coef0) and self.coef0 >= 0):
            raise ValueError(
                f"coef0 must be a finite number of at least 0, not {shown(self.coef0)}: below 0 "
                "the kernel is not positive semidefinite, and the problem is not convex."
            )
        numbers = {"gamma": self.gamma, "coef0": self.coef0}
        object.__setattr__(self, "degree", int(self.degree))
        object.__setattr__(self, "gamma", _as_gamma(self.gamma))
        object.__setattr__(self, "coef0", float(self.coef0))
        given = exact_inputs(numbers, self)
        if given:
            object.__setattr__(self, "given", given)

    def __call__(self, A: ArrayLike | Matrix, B: ArrayLike | Matrix) -> Floats:
        """Return the dense matrix of ``k(x, z)`` for each row x of A and each row z of B."""
        X, Z = _as_matrices(A, B)
        return (self.gamma * dense(X @ Z.T) + self.coef0) ** self.degree

    def __str__(self) -> str:
        options = {"gamma": self.gamma, "coef0": self.coef0}
        changed = "".join(f", {name}={value:g}" for name, value in options.items() if value != 1)
        return f"Polynomial({self.degree}{changed})"


@public
@dataclass(frozen=True)
class Precomputed:
    """A marker that X is the kernel matrix itself: (n, n) in training, (m, n) for m new points."""


Kernel: TypeAlias = RBF | Polynomial | Precomputed | Function | None


def is_function(kernel: object) -> TypeGuard[Function]:
    """Return whether a kernel is a user's function. `RBF` and `Polynomial` are callable too."""
    return callable(kernel) and not isinstance(kernel, RBF | Polynomial | type)


def kernel_name(kernel: Kernel) -> str:
    """Return a short name of the kernel for display, such as ``RBF(gamma=0.5)`` or ``linear``."""
    if is_function(kernel):
        return f"kernel {clipped(getattr(kernel, '__name__', type(kernel).__name__), 30)}"
    return str(kernel or "linear")


def named_kernel(name: object, gamma: float, degree: int, coef0: float) -> Kernel:
    """Return the kernel that scikit-learn or LIBSVM knows by this name."""
    match name:
        case "linear":
            return None
        case "rbf":
            return RBF(gamma)
        case "poly" | "polynomial":
            return Polynomial(degree, gamma, coef0)
        case "precomputed":
            return Precomputed()
        case "sigmoid":
            raise ValueError(
                "The sigmoid kernel is not positive semidefinite, so its problem is not convex and "
                'has no optimum that a check could confirm. Use "rbf".'
            )
    raise ValueError(
        f'The kernel must be "linear", "rbf", "poly" or "precomputed", not {shown(name)}.'
    )


def diagonal(kernel: Kernel, X: Matrix) -> Floats:
    """Return ``k(x_i, x_i)`` for each training row, shape (n,); infinity where it overflows."""
    if isinstance(kernel, RBF):
        return np.ones(X.shape[0])
    if isinstance(kernel, Precomputed):
        return np.maximum(X.diagonal(), 0)
    if is_function(kernel):
        blocks = (
            X[start : start + _DIAGONAL_BLOCK] for start in range(0, X.shape[0], _DIAGONAL_BLOCK)
        )
        return np.maximum(np.concatenate([evaluate(kernel, A, A).diagonal() for A in blocks]), 0)
    with np.errstate(over="ignore"):
        norms = squared_norms(X)
        if isinstance(kernel, Polynomial):
            return (kernel.gamma * norms + kernel.coef0) ** kernel.degree
        return norms


def gaussian_by_differences(X: Matrix, Z: Matrix, gamma: float) -> Floats:
    """Return the RBF matrix ``k(X, Z)`` from ``sum((x - z)**2)``: slow, but without cancelling."""
    from scipy.spatial.distance import cdist

    if sparse.issparse(X) or sparse.issparse(Z):
        X = sparse.csr_array(X)
        Z = sparse.csr_array(Z)
        used = np.union1d(X.indices, Z.indices)
        distances = np.zeros((X.shape[0], Z.shape[0]))
        for part in slices(len(used), 1024):
            distances += cdist(dense(X[:, used[part]]), dense(Z[:, used[part]]), "sqeuclidean")
    else:
        distances = cdist(X, Z, "sqeuclidean")
    with np.errstate(over="ignore", under="ignore"):
        return np.exp(-gamma * distances)


def _as_matrices(A: ArrayLike | Matrix, B: ArrayLike | Matrix) -> tuple[Matrix, Matrix]:
    """Check the two arguments of a built-in kernel, and return them as matrices of one width.

    The columns of two data frames are matched by name.
    """
    names = inputs.feature_names(A)
    others = inputs.feature_names(B)
    if names and others:
        if set(names) != set(others):
            unshared = listing(sorted(set(names) ^ set(others)))
            raise ValueError(f"Only one of A and B has the columns {unshared}. Drop them.")
        B = inputs.select_columns(B, names)
    first = inputs.as_matrix(A, copy=False)
    second = inputs.as_matrix(B, copy=False)
    if first.shape[1] != second.shape[1]:
        raise ValueError(
            f"A has {first.shape[1]} columns and B has {second.shape[1]}. A kernel needs the same "
            "features in both."
        )
    return first, second


def support_vectors(kernel: Kernel, X: Matrix, rows: Indices) -> Matrix:
    """Return the training `rows` in the form that the kernel takes as its second argument.

    That is ``X[rows]``, or for a precomputed kernel the row indices themselves.
    """
    return rows if isinstance(kernel, Precomputed) else X[rows]


def scale_gamma(X: Matrix, sample_weight: Floats | None = None) -> float:
    """Return scikit-learn's ``gamma="scale"``: 1 / (d * variance of all the entries of X).

    A row of weight k counts as k copies. Constant data gives 1.
    """
    n, d = X.shape
    share = np.full(n, 1 / n) if sample_weight is None else sample_weight / sample_weight.sum()
    mean = share @ (X @ np.ones(d)) / d
    if sparse.issparse(X):
        stored = sparse.csr_array((X.data - mean, X.indices, X.indptr), shape=X.shape)
        deviations = squared_norms(stored) + (d - np.diff(X.indptr)) * mean**2
    else:
        deviations = squared_norms(X - mean)
    total = float(share @ deviations)
    # Constant data has a variance as large as the rounding error of its mean.
    return 1 / total if total > d * (1e-14 * mean) ** 2 else 1.0


def _is_finite(value: Any) -> bool:
    """Return whether a value is a number, other than a bool, that a finite float can hold."""
    is_number = isinstance(value, Real | Decimal) and not isinstance(value, bool)
    try:
        return is_number and math.isfinite(value)
    except OverflowError:  # an integer beyond the range of a float
        return False


def _as_gamma(value: Any) -> float:
    """Return a kernel's gamma as a float, or raise ValueError unless it is finite and positive."""
    if _is_finite(value) and value > 0:
        return float(value)
    hint = ' For "scale", pass 1 / (X.shape[1] * X.var()).' if isinstance(value, str) else ""
    raise ValueError(f"gamma must be a finite number above 0, not {shown(value)}.{hint}")
