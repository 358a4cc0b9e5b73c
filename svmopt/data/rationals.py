"""Exact arithmetic on arrays of fractions, and exact copies of a caller's numbers.

An array of fractions is held as Python integers over one denominator, so that sums need no gcd.

A float64 stands for the decimal that it prints as, so it needs no exact copy, and nor does a small
integer. A fraction, a `Decimal`, a long integer and a float of another width do.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from numbers import Rational
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from svmopt.data.arrays import frozen

Integers: TypeAlias = NDArray[np.object_]  # of Python's int, which never overflows

#: The most digits that a fraction in an exact answer may need.
MAX_DIGITS = 10_000


class Rationals(NamedTuple):
    """The array ``numerators / denominator``. The denominator is positive."""

    numerators: Integers
    denominator: int

    @classmethod
    def of(cls, fractions: ArrayLike | Sequence[Fraction]) -> Rationals:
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
        """Convert an array of a caller's numbers to fractions, with floats read as decimals.

        Raises ValueError if the common denominator has too many digits for an exact solve.
        """
        fractions = [fraction(value) for value in array.flat]
        common = 1
        rank = min(array.shape) if array.ndim == 2 else 1
        for denominator in {x.denominator for x in fractions}:
            common = math.lcm(common, denominator)
            require_short(rank, digits(common))
        return cls.of(np.array(fractions, object).reshape(array.shape))

    def fractions(self) -> tuple[Fraction, ...]:
        """Return the entries of a vector, each in its lowest terms."""
        return tuple(Fraction(x, self.denominator) for x in self.numerators)

    def digits(self) -> float:
        """Return about how many decimal digits the longest numerator or the denominator has."""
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
    """Raise ValueError if an exact solve could need fractions of more than `MAX_DIGITS` digits.

    `rank` is that of the kernel matrix, and `entry_digits` the length of its entries. By Cramer's
    rule the answer is made of minors, which have up to ``rank * entry_digits`` digits.
    """
    count = rank * entry_digits
    if count > MAX_DIGITS:
        raise ValueError(
            f"The exact answer may need fractions of {count:,.0f} digits or more, and the limit is "
            f"{MAX_DIGITS:,}. Round X and the weights to fewer digits, use fewer features or a "
            "lower degree, or use solve and certify."
        )


#: The largest X that `solve_exact` takes. No exact copy is kept of a larger one.
MAX_ROWS = 200
MAX_COLUMNS = 500
_MAX_EXACT_INTEGER = 2**53  # every integer up to here is a float64, and prints in full


def exact_input(values: Any, floats: object) -> NDArray[Any] | None:
    """Return an exact copy of `values` if converting them to the float64 `floats` lost anything.

    The copy has the shape of `floats`. The result is None if nothing was lost, or if the data is
    too large for `solve_exact`.

    >>> from fractions import Fraction
    >>> exact_input([Fraction(1, 3), 2], np.array([1 / 3, 2]))
    array([Fraction(1, 3), 2], dtype=object)
    >>> exact_input([0.1, 2], np.array([0.1, 2])) is None
    True
    """
    shape = getattr(floats, "shape", ())
    if values is None or isinstance(values, float) or not is_within_limits(shape):
        return None
    if sparse.issparse(values) and not _needs_exact_copy(values.tocoo().data):
        return None
    array = _with_original_types(values)
    return frozen(array.reshape(shape).copy()) if _needs_exact_copy(array) else None


def exact_inputs(arguments: Mapping[str, object], owner: object) -> dict[str, NDArray[Any]]:
    """Return, by name, exact copies of the arguments that lost something as float64.

    `owner` holds the converted arguments, as attributes of the same names.
    """
    found = {name: exact_input(values, getattr(owner, name)) for name, values in arguments.items()}
    return {name: array for name, array in found.items() if array is not None}


def is_within_limits(shape: tuple[int, ...]) -> bool:
    """Return whether a number, vector or matrix of this shape is small enough for `solve_exact`."""
    return all(size <= most for size, most in zip(shape, (MAX_ROWS, MAX_COLUMNS), strict=False))


def _with_original_types(values: Any) -> NDArray[Any]:
    """Convert `values` to an array without casting its numbers to one common type."""
    if sparse.issparse(values):
        return values.toarray()
    if isinstance(values, list | tuple):
        return np.array([_original_items(row) for row in values], object)
    if hasattr(values, "items") and getattr(values, "ndim", 0) == 2 and values.dtypes.nunique() > 1:
        return np.array([_original_items(column) for _, column in values.items()], object).T
    return np.asarray(values)


def _original_items(row: Any) -> Any:
    """Return a row or a column as a list of its numbers in their own types, or a scalar as is."""
    if isinstance(row, list | tuple) or np.isscalar(row):
        return row
    return list(np.asarray(row)) if np.ndim(row) else np.asarray(row)[()]


def _needs_exact_copy(array: NDArray[Any]) -> bool:
    """Return whether converting the array to float64 would change how any entry is read."""
    match array.dtype.kind:
        case "f":
            return array.dtype != np.float64
        case "i" | "u":
            return max(int(array.max(initial=0)), -int(array.min(initial=0))) > _MAX_EXACT_INTEGER
        case "O":
            return not all(map(_is_exact_in_float, array.flat))
    return False


def _is_exact_in_float(value: object) -> bool:
    """Return whether a value is a float, or an integer that float64 holds exactly."""
    if isinstance(value, int | np.integer):
        return abs(int(value)) <= _MAX_EXACT_INTEGER
    return isinstance(value, float)


_GUARD_BITS = 64  # of fixed point, beyond the length of the entries
_MOST_WORK = 10**12  # the sum of the entries' squared bit lengths in an elimination: a few seconds


def is_semidefinite(K: Integers) -> bool:
    """Return whether a symmetric integer matrix is positive semidefinite, decided exactly.

    Fraction-free elimination always decides, but its numbers grow with the rank. So a test by
    congruence goes first, and settles nearly every matrix that is not singular.

    >>> [is_semidefinite(np.array([[1, 2], [2, corner]], object)) for corner in (3, 4, 5)]
    [False, True, True]
    """
    distinct = list({tuple(row): i for i, row in enumerate(K) if any(row)}.values())
    K = K[np.ix_(distinct, distinct)]
    verdict = _by_congruence(K)
    return _by_elimination(K) if verdict is None else verdict


def _by_congruence(K: Integers) -> bool | None:
    """Return whether K is semidefinite, or None if this quick test cannot tell.

    It forms the nearly diagonal ``T K T'`` exactly. The answer is True if its diagonal dominates,
    and False if a diagonal entry is negative.
    """
    T = _diagonaliser(K)
    n = len(K)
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
    """Return a lower triangular integer matrix T for which ``T K T'`` is nearly diagonal.

    T has no zero on its diagonal.
    """
    bits = abs(K).max(initial=0).bit_length() + _GUARD_BITS
    A = K << bits
    T = np.eye(len(K), dtype=object) << bits
    for k in range(len(K)):
        if A[k, k] <= 0:
            break
        top = slice(k + 1)
        rest = slice(k + 1, None)
        factors = (A[rest, k] << bits) // A[k, k]
        A[rest, rest] -= np.outer(factors, A[k, rest]) >> bits
        T[rest, top] -= np.outer(factors, T[k, top]) >> bits
    return T


def _by_elimination(K: Integers) -> bool:
    """Return whether K is semidefinite, by Bareiss's fraction-free elimination.

    Raises ValueError if that would take more than a few seconds.
    """
    last = 1
    work = 0
    while K.any():
        k = int(np.argmax(K.diagonal()))
        if K.diagonal().min() < 0 or K[k, k] == 0:
            return False
        rest = np.delete(np.arange(len(K)), k)
        i, j = np.triu_indices(len(rest))
        work += len(i) * K[k, k].bit_length() ** 2
        if work > _MOST_WORK:
            raise ValueError(
                "The kernel matrix is singular or nearly so, and too large for an exact test that "
                "it is semidefinite. Pass the features and a kernel, or fewer rows."
            )
        column = K[rest, k]
        complement = K[np.ix_(rest, rest)]
        entries = (K[k, k] * complement[i, j] - column[i] * column[j]) // last
        complement[i, j] = complement[j, i] = entries
        K, last = complement, K[k, k]
    return True
