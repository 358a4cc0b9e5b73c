"""Arrays of fractions, as Python's integers over one denominator, so that no sum needs a gcd."""

from __future__ import annotations

import math
from decimal import Decimal
from fractions import Fraction
from numbers import Rational
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmopt.data.arrays import frozen

Integers: TypeAlias = NDArray[np.object_]  # of Python's int, which never overflows

#: The most digits that the numbers of an exact problem may call for in its answer.
MAX_DIGITS = 10_000


class Rationals(NamedTuple):
    """The array ``numerators / denominator``. The denominator is positive."""

    numerators: Integers
    denominator: int

    @classmethod
    def of(cls, fractions: Any) -> Rationals:
        """Return fractions or integers over their least common denominator.

        >>> Rationals.of([Fraction(1, 2), Fraction(2, 3), 1])
        Rationals(numerators=array([3, 4, 6], dtype=object), denominator=6)
        """
        array = np.array(fractions, object)
        common = math.lcm(*{x.denominator for x in array.flat})
        scaled = [x.numerator * (common // x.denominator) for x in array.flat]
        return cls(np.array(scaled, object).reshape(array.shape), common)

    @classmethod
    def read(cls, array: NDArray[Any]) -> Rationals:
        """Return a caller's numbers, each as `fraction` reads it, unless they are too long."""
        fractions, common = [fraction(value) for value in array.flat], 1
        rank = min(array.shape) if array.ndim == 2 else 1
        for denominator in {x.denominator for x in fractions}:
            require_short(rank, digits(common := math.lcm(common, denominator)))
        return cls.of(np.array(fractions, object).reshape(array.shape))

    def fractions(self) -> tuple[Fraction, ...]:
        """Return the entries of a vector, each in its lowest terms."""
        return tuple(Fraction(x, self.denominator) for x in self.numerators)

    def digits(self) -> float:
        """Return the length of the longest integer here."""
        return digits(max(abs(self.numerators).max(initial=0), self.denominator))


def fraction(value: Any) -> Fraction:
    """Return a rational number as it is, and a float as the decimal that it prints as.

    >>> fraction(0.1), fraction(np.float32(0.1)), fraction(Fraction(1, 3))
    (Fraction(1, 10), Fraction(1, 10), Fraction(1, 3))
    """
    if isinstance(value, Rational):
        return Fraction(int(value.numerator), int(value.denominator))
    if isinstance(value, np.floating):
        value = Decimal(np.format_float_scientific(value))
    elif not isinstance(value, Decimal):
        value = Decimal(repr(float(value)))
    require_short(1, abs(value.adjusted()) if value else 0)  # 1e-999999999 is short to write
    return Fraction(value)


def digits(integer: int) -> float:
    """Return about how many decimal digits an integer has."""
    return integer.bit_length() * math.log10(2)


def require_short(rank: int, entry_digits: float) -> None:
    """Refuse a matrix whose minors, of which Cramer's rule makes the answer, may be too long."""
    if (count := rank * entry_digits) > MAX_DIGITS:
        raise ValueError(
            f"The exact answer may need fractions of {count:,.0f} digits or more, and the limit is "
            f"{MAX_DIGITS:,}. Round X and the weights to fewer digits, use fewer features or a "
            "lower degree, or use solve and certify."
        )


#: The largest X that is solved in fractions. Of a larger one nothing is kept, or even looked at.
MAX_ROWS, MAX_COLUMNS = 200, 500
_LARGEST_WHOLE = 2**53  # every integer up to here is a float64, and prints in full


def exact_input(values: Any, floats: Any) -> NDArray[Any] | None:
    """Return `values` in the shape of their checked copy `floats`, or None if that will do.

    >>> from fractions import Fraction
    >>> exact_input([Fraction(1, 3), 2], np.array([1 / 3, 2])), exact_input([0.1, 2], np.array([0.1, 2]))
    (array([Fraction(1, 3), 2], dtype=object), None)
    """
    shape = getattr(floats, "shape", ())
    if values is None or isinstance(values, float) or not is_within_limits(shape):
        return None
    if sparse.issparse(values) and not _is_lost(values.tocoo().data):
        return None
    array = _unconverted(values)
    return frozen(array.reshape(shape).copy()) if _is_lost(array) else None


def exact_inputs(arguments: dict[str, Any], owner: Any) -> dict[str, NDArray[Any]]:
    """Return what must be kept of the arguments whose floats are the attributes of `owner`."""
    found = {name: exact_input(values, getattr(owner, name)) for name, values in arguments.items()}
    return {name: array for name, array in found.items() if array is not None}


def is_within_limits(shape: tuple[int, ...]) -> bool:
    """Return whether a number, vector or matrix of this shape is within the limits."""
    return all(size <= most for size, most in zip(shape, (MAX_ROWS, MAX_COLUMNS), strict=False))


def _unconverted(values: Any) -> NDArray[Any]:
    """Return an array in which each number has its own type, where NumPy would find them one."""
    if sparse.issparse(values):
        return values.toarray()
    if isinstance(values, list | tuple):
        return np.array([_items(row) for row in values], object)
    if hasattr(values, "items") and getattr(values, "ndim", 0) == 2 and values.dtypes.nunique() > 1:
        return np.array([_items(column) for _, column in values.items()], object).T
    return np.asarray(values)


def _items(row: Any) -> Any:
    if isinstance(row, list | tuple) or np.isscalar(row):
        return row
    return list(np.asarray(row)) if np.ndim(row) else np.asarray(row)[()]


def _is_lost(array: NDArray[Any]) -> bool:
    match array.dtype.kind:
        case "f":
            return array.dtype != np.float64
        case "i" | "u":
            return max(int(array.max(initial=0)), -int(array.min(initial=0))) > _LARGEST_WHOLE
        case "O":
            return not all(map(_is_held, array.flat))
    return False


def _is_held(value: Any) -> bool:
    if isinstance(value, int | np.integer):
        return abs(int(value)) <= _LARGEST_WHOLE
    return isinstance(value, float)


_GUARD_BITS = 64  # of fixed point, beyond the length of the entries
_MOST_WORK = 10**12  # in an elimination: the sum of its entries' squared bits, or some seconds


def is_semidefinite(K: Integers) -> bool:
    """Return whether ``v @ K @ v >= 0`` for every v.

    >>> [is_semidefinite(np.array([[1, 2], [2, corner]], object)) for corner in (3, 4, 5)]
    [False, True, True]
    """
    distinct = list({tuple(row): i for i, row in enumerate(K) if any(row)}.values())
    K = K[np.ix_(distinct, distinct)]
    verdict = _by_congruence(K)
    return _by_elimination(K) if verdict is None else verdict


def _by_congruence(K: Integers) -> bool | None:
    """Read the answer from the exact ``T K T'``, if its diagonal dominates or goes below 0."""
    T, n = _diagonaliser(K), len(K)
    diagonal = np.zeros(n, object)
    for i in range(n):
        top = slice(i + 1)
        row = T[top, top] @ (K[top, top] @ T[i, top])
        diagonal[i] = row[i]
        if row[i] < 0:
            return False
        if np.any((n * row[:i]) ** 2 >= row[i] * diagonal[:i]):
            return None
    return True


def _diagonaliser(K: Integers) -> Integers:
    """Return a lower triangular T, with no zero on its diagonal, that nearly diagonalises K."""
    bits = abs(K).max(initial=0).bit_length() + _GUARD_BITS
    A, T = K << bits, np.eye(len(K), dtype=object) << bits
    for k in range(len(K)):
        if A[k, k] <= 0:
            break
        top, rest = slice(k + 1), slice(k + 1, None)
        factors = (A[rest, k] << bits) // A[k, k]
        A[rest, rest] -= np.outer(factors, A[k, rest]) >> bits
        T[rest, top] -= np.outer(factors, T[k, top]) >> bits
    return T


def _by_elimination(K: Integers) -> bool:
    """Take Schur complements by Bareiss's rule, in which the last pivot divides every entry."""
    last, work = 1, 0
    while K.any():
        k = int(np.argmax(K.diagonal()))
        if K.diagonal().min() < 0 or K[k, k] == 0:
            return False
        rest = np.delete(np.arange(len(K)), k)
        i, j = np.triu_indices(len(rest))
        if (work := work + len(i) * K[k, k].bit_length() ** 2) > _MOST_WORK:
            raise ValueError(
                "The kernel matrix is singular or nearly so, and too large for an exact test that "
                "it is semidefinite. Pass the features and a kernel, or fewer rows."
            )
        column, complement = K[rest, k], K[np.ix_(rest, rest)]
        entries = (K[k, k] * complement[i, j] - column[i] * column[j]) // last
        complement[i, j] = complement[j, i] = entries
        K, last = complement, K[k, k]
    return True
