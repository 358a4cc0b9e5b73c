"""Checks and conversions of the arrays and numbers that a caller passes in.

Data may be an array, a list, a sparse matrix, or a frame of pandas, Polars, Arrow or Dask. It is
read by its attributes, so that none of those libraries is imported, and is therefore typed as Any.
"""

from __future__ import annotations

import math
import re
import sys
import warnings
from collections.abc import Hashable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmopt._core.threads import slices
from svmopt.data.arrays import Floats, Matrix
from svmopt.display.words import listing, shown
from svmopt.errors import Message, Remedy, RowError

#: The most columns that X may have, since w is dense (2 GiB).
MAX_FEATURES = 2**28
# The names of Dask's tasks that reorder a frame's rows, in an order that may differ for each
# column. Dask does not document them, but nothing that it documents shows a pending shuffle: a
# join renumbers its rows, so even the index looks the same in any order.
_SHUFFLES = re.compile("(disk|task|p2p)shuffle|hashjoin")


def as_number(value: object, name: str) -> float:
    """Return `value` as a float, which may be infinite.

    Raises an error that calls the argument `name` if the value is NaN or not a number.
    """
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, Real | Decimal) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {shown(value)}.")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if math.isinf(number) and value != number:
        raise ValueError(f"{name} is too large for a float. Use a smaller number.")
    if math.isnan(number):
        raise ValueError(f"{name} must be a number, not NaN.")
    return number


def as_positive(value: object, name: str) -> float:
    """Return `value` as a finite float above zero, or raise an error that calls it `name`."""
    number = as_number(value, name)
    if not 0 < number < math.inf:
        raise ValueError(f"{name} must be a finite number above 0, not {number:g}.")
    return number


def as_share(value: object, name: str) -> float:
    """Return `value` as a float above 0 and at most 1, or raise an error that calls it `name`."""
    number = as_number(value, name)
    if not 0 < number <= 1:
        raise ValueError(f"{name} must be above 0 and at most 1, not {number:g}.")
    return number


def as_flag(value: object, name: str) -> bool:
    """Return `value` if it is True or False, or raise a TypeError that calls it `name`."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {shown(value)}.")
    return bool(value)


def as_C(value: object, weights: Floats) -> float:
    """Return `value` as the cost parameter C, from 0 to infinity.

    Raises ValueError if C is negative, or if the sum of C times the sample weights would overflow.
    """
    C = as_number(value, "C")
    if C < 0:
        raise ValueError(f"C must be at least 0, not {C:g}. Use math.inf for a hard margin.")
    if math.isfinite(C) and math.isinf(C * float(weights.max()) * len(weights)):
        raise ValueError(Message(f"C={C:g} times the weights overflows.", Remedy.SMALLER_C))
    return C


def as_exponent(value: object) -> float:
    """Return `value` as the exponent p of the loss ``xi**p``. It must be finite and at least 1."""
    p = as_number(value, "p")
    if p == math.inf:
        raise ValueError(
            f"p must be finite and at least 1, not {p!r}: the loss is slack to the power p. "
            "Use a finite p, such as 1 or 2."
        )
    if p < 1:
        raise ValueError(
            f"p must be finite and at least 1, not {p!r}: below 1 the loss is not convex. "
            "Use p=1 for the hinge loss, or build_zero_one to count errors."
        )
    return p


def is_dask(X: object) -> bool:
    """Return whether X is a Dask array, frame or series, without importing Dask."""
    return hasattr(type(X), "__dask_graph__") and hasattr(type(X), "to_delayed")


def feature_names(X: Any) -> tuple[str, ...] | None:
    """Return a data frame's column names if they are distinct strings, and None otherwise."""
    names = _column_names(X)
    usable = names and all(isinstance(name, str) for name in names)
    return names if usable and len(set(names)) == len(names) else None


def select_columns(X: Any, names: tuple[str, ...]) -> Any:
    """Return these columns of a data frame or an Arrow table, in this order."""
    return X.select(list(names)) if hasattr(X, "column_names") else X[list(names)]


def require_no_dates(X: Any) -> None:
    """Raise ValueError if a data frame has a column of dates, times or durations.

    Polars and Arrow would silently convert them to counts of clock ticks.
    """
    names = _column_names(X)
    for j, dtype in enumerate(_column_types(X)):
        if str(dtype).lower().startswith(("date", "time", "duration")):
            raise ValueError(
                f"X is not numeric in {_describe_column(j, names)}, which holds dates or times. "
                "Convert it to a number, such as the days since a fixed date, or drop it."
            )


def require_same_order(X: Any, **columns: Any) -> None:
    """Raise ValueError if the rows of a Dask X may not line up with its labels or weights.

    `columns` holds those vectors, under the names that the message should use.
    """
    if not any(values is not None for values in columns.values()):
        return
    for name, values in {"X": X, **columns}.items():
        _require_fixed_order(values, name)
    for name, values in columns.items():
        if all(is_dask(part) and hasattr(part, "index") for part in (X, values)):
            ours = X.index.compute()
            theirs = values.index.compute()
            if not ours.equals(theirs) and ours.sort_values().equals(theirs.sort_values()):
                raise ValueError(
                    f"X and {name} have the same index in different orders, so their rows do not "
                    "line up. Take both from one frame."
                )


def _require_fixed_order(values: Any, name: str) -> None:
    """Raise ValueError if a Dask collection has a pending shuffle, whose row order can vary."""
    if not is_dask(values):
        return
    for key, task in values.__dask_graph__().items():
        # After persist(), the results of a shuffle keep its name, but are data and not tasks.
        is_pending = isinstance(task, tuple) or hasattr(task, "func")
        if is_pending and _SHUFFLES.search(str(key)):
            raise ValueError(
                f"{name} comes from a Dask shuffle, sort or join, which may put its rows in "
                "another order each time. Take X and y from frame.persist(), or from a saved copy."
            )


def _column_names(X: Any) -> tuple[Any, ...]:
    """Return the column names of a data frame or an Arrow table, or () for other data."""
    return tuple(X.column_names if hasattr(X, "column_names") else getattr(X, "columns", ()))


def _column_types(X: Any) -> list[Any]:
    """Return the column types of a data frame or an Arrow table, or [] for other data."""
    if hasattr(X, "column_names"):
        return list(X.schema.types)
    return list(getattr(X, "dtypes", ())) if _column_names(X) else []


def as_matrix(X: Any, *, copy: bool = True) -> Matrix:
    """Return X as a finite float64 matrix: C-ordered if it is dense, canonical CSR if sparse.

    It warns if a data frame has categorical columns with numeric levels.
    """
    matrix = as_numbers(X, copy=copy)
    warn_of_categories(X)
    return matrix


def as_numbers(X: Any, *, copy: bool = True) -> Matrix:
    """Return X as a finite float64 matrix, dense or CSR, with no warning about categories."""
    names = _column_names(X)
    require_no_dates(X)
    if hasattr(X, "iloc") and hasattr(X, "to_numpy") and names and _has_only_numbers(X):
        X = X.to_numpy(np.float64, na_value=math.nan)  # NumPy would make objects of mixed types
    elif not sparse.issparse(X):
        X = _as_array(X, "X")
    if X.ndim == 0:
        raise ValueError(
            "X must be an array, a data frame, a list of rows or a sparse matrix, "
            f"not {shown(X.item())}."
        )
    if X.ndim != 2 and 0 not in X.shape:
        hint = " Use X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one sample."
        raise ValueError(
            "X must have a row for each sample and a column for each feature, but its shape is "
            f"{X.shape}.{hint if X.ndim == 1 else ''}"
        )
    if X.ndim != 2 or X.shape[1] == 0:
        raise ValueError(f"X is empty: its shape is {X.shape}. It needs rows and columns.")
    if X.shape[1] > MAX_FEATURES:
        raise ValueError(
            f"X has {X.shape[1]:,} columns, and the limit is {MAX_FEATURES:,}. Drop the empty ones."
        )
    if X.dtype.kind == "c":
        raise ValueError("X holds complex numbers. Make columns of its real and imaginary parts.")

    if sparse.issparse(X):
        X = _canonical(X)
    elif X.dtype.kind in "biuf":
        X = np.array(X, dtype=np.float64, order="C", copy=copy or None)
    else:
        X = _from_objects(X, names)
    _require_finite(X, names)
    return X


def as_column(values: Any, name: str, length: int, counted: str) -> NDArray[Any]:
    """Return `values`, of any dtype, as an array of shape (length,), or raise ValueError.

    For the message, `name` is the argument's name and `counted` is "rows" or "columns" of X.
    """
    _require_fixed_order(values, name)
    array = _as_array(values, name)
    if array.ndim == 2 and 1 in array.shape:
        array = array.ravel()
    if array.ndim != 1:
        seen = f"has shape {array.shape}" if array.ndim else f"is {shown(values)}"
        raise ValueError(f"{name} must be a vector of length {length}, but it {seen}.")
    if len(array) != length:
        raise ValueError(
            f"{name} has length {len(array)}, but X has {length} {counted}. They must match."
        )
    return array


def as_vector(values: Any, name: str, length: int, counted: str = "rows") -> Floats:
    """Return `values` as a new, finite float64 vector of this length, or raise ValueError.

    For the message, `name` is the argument's name and `counted` is "rows" or "columns" of X.
    """
    array = as_column(values, name, length, counted)
    if array.dtype.kind not in "biuf":
        for row, value in enumerate(array):
            if not _is_numeric(value):
                raise ValueError(f"{name} must hold numbers, but {name}[{row}] is {shown(value)}.")
    vector = _as_floats(array)
    if not np.isfinite(vector).all():
        row = int(np.argmin(np.isfinite(vector)))
        raise ValueError(
            f"{name} must be finite, but {name}[{row}] is {_describe_value(vector[row])}."
        )
    return vector


def as_labels(y: Any, n: int) -> tuple[NDArray[Any], Floats]:
    """Return the two class labels of y in increasing order, and y coded as -1 and +1."""
    labels = as_column(y, "y", n, "rows")
    if labels.dtype.kind in "fcmMO":
        objects = labels.dtype == object
        missing = [_is_missing(label) for label in labels] if objects else ~np.isfinite(labels)
        if np.any(missing):
            row = int(np.argmax(missing))
            raise ValueError(
                f"y has no label in row {row}: it is {_describe_value(labels[row])}. "
                "Label or drop that row."
            )
    try:
        classes = np.unique(labels)
    except TypeError:
        kinds = listing(sorted({type(label).__name__ for label in labels}))
        raise ValueError(f"y mixes labels of types {kinds}. Convert them to one type.") from None
    if len(classes) == 1:
        raise ValueError(
            f"y holds one class only ({listing(classes.tolist())}), and an SVM separates two. "
            "Include rows of the other class."
        )
    if len(classes) > 2:
        raise ValueError(
            f"y holds {len(classes)} labels ({listing(classes.tolist())}), and an SVM separates "
            "two classes. Select two, or use SVMClassifier."
        )
    return classes, np.where(labels == classes[1], 1.0, -1.0)


def as_weights(sample_weight: Any, n: int) -> Floats:
    """Check `sample_weight` and return it as n weights >= 0, which are all 1 if it is None."""
    if sample_weight is None:
        return np.ones(n)
    weights = as_vector(sample_weight, "sample_weight", n)
    if weights.min() < 0:
        row = int(np.argmax(weights < 0))
        raise ValueError(
            f"sample_weight is negative in row {row} ({weights[row]:g}), which makes the problem "
            "unbounded. Use 0 to leave a row out."
        )
    return weights


def warn_of_categories(X: Any) -> None:
    """Warn if a data frame has categorical columns, whose levels will be read as numbers."""
    names = _column_names(X)
    dtypes = _column_types(X)
    kinds = ("categor", "dictionary", "enum")  # in pandas, Arrow and Polars
    found = [j for j, dtype in enumerate(dtypes) if str(dtype).lower().startswith(kinds)]
    if found:
        columns = listing(found, lambda j: _describe_column(j, names))
        warnings.warn(
            f"X is categorical in {columns}, and the levels "
            "are read as measurements. One-hot encode them with pandas.get_dummies(X), or say "
            "that they are measurements with .astype(float).",
            stacklevel=3,
        )


def _has_only_numbers(frame: Any) -> bool:
    """Return whether every column of a pandas frame is boolean, integer or float."""
    return all(dtype.kind in "biuf" for dtype in frame.dtypes)


def _as_array(values: Any, name: str) -> NDArray[Any]:
    """Convert `values` to an ndarray. Raise ValueError if it is masked or its rows are ragged."""
    if np.ma.is_masked(values):
        row, *rest = np.argwhere(np.atleast_1d(values.mask))[0].tolist()
        where = "".join(f", {place}" for place in rest)
        raise RowError(f"{name}[", row, f"{where}] is masked. Fill in or drop the missing values.")
    try:
        array = np.asarray(values)
    except ValueError:
        if hasattr(values, "__array__"):  # the error came from its own conversion
            raise
        raise ValueError(f"The rows of {name} differ in length. Make them all equal.") from None
    # NumPy turns every item of a list into text if one is; keep their types for the message.
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        objects = np.asarray(values, dtype=object)
        if not all(isinstance(value, str | bytes) for value in objects.flat):
            return objects
    return array


def _canonical(X: Any) -> Matrix:
    """Return a float64 CSR copy of a sparse X, with sorted indices and no duplicates or zeros."""
    X = sparse.csr_array(X.astype(np.float64, copy=False), copy=True)
    X.check_format(full_check=True)  # compiled loops trust the indices
    X.sum_duplicates()
    X.eliminate_zeros()
    if max(X.nnz, *X.shape) < 2**31:
        X.indices = X.indices.astype(np.int32, copy=False)
        X.indptr = X.indptr.astype(np.int32, copy=False)
    return X


def _from_objects(X: NDArray[Any], names: tuple[Hashable, ...]) -> Floats:
    """Convert a matrix of Python objects to float64, or raise RowError at the first non-number."""
    for j, column in enumerate(X.T):
        for i, value in enumerate(column if X.dtype == object else column[:1]):
            if X.dtype == object and _is_numeric(value):
                continue
            if _is_missing(value):
                raise _not_finite_error(math.nan, i, j, names)
            value = value.item() if isinstance(value, np.str_) else value
            raise RowError(
                f"X is not numeric in {_describe_column(j, names)}: row ",
                i,
                f" holds {shown(value)}. Convert it to numbers, one-hot encode it with "
                "pandas.get_dummies(X), or drop it.",
            )
    return _as_floats(X)


def _as_floats(array: NDArray[Any]) -> Floats:
    """Return a float64 copy, in which an integer too large for a float is infinite."""
    try:
        return np.array(array, dtype=np.float64, order="C")
    except OverflowError:
        beyond = np.where(array > 0, math.inf, -math.inf)
        return _as_floats(np.where(abs(array) > sys.float_info.max, beyond, array))


def _require_finite(X: Matrix, names: tuple[Hashable, ...]) -> None:
    """Raise RowError, naming the row and the column, if X holds a NaN or an infinity."""
    values = X.data if sparse.issparse(X) else X.reshape(-1)
    for part in slices(values.size, 2**20):
        finite = np.isfinite(values[part])
        if not finite.all():
            k = part.start + int(np.argmin(finite))
            if sparse.issparse(X):
                i = int(np.searchsorted(X.indptr, k, side="right")) - 1
                j = int(X.indices[k])
            else:
                i, j = divmod(k, X.shape[1])
            raise _not_finite_error(values[k], i, j, names)


def _not_finite_error(value: float, i: int, j: int, names: tuple[Hashable, ...]) -> RowError:
    """Return the error for a NaN or an infinity in row i and column j of X."""
    return RowError(
        f"X holds {_describe_value(value)} in row ",
        i,
        f", {_describe_column(j, names)}, counting from 0. "
        "Every value must be finite: fill it in or drop the row.",
    )


def _describe_column(j: int, names: tuple[Hashable, ...]) -> str:
    """Return ``column j`` for a message, followed by the column's name if it has one."""
    if names and names[j] != j:
        return f"column {j} ({shown(names[j])})"
    return f"column {j}"


def _describe_value(value: object) -> str:
    """Return a missing or infinite value as a message shows it, such as ``NaN``."""
    if not isinstance(value, float | np.floating):
        return shown(value)
    if math.isnan(value):
        return "NaN"
    return "-infinity" if value < 0 else "infinity"


def _is_numeric(value: object) -> bool:
    """Return whether a value is a real number, a Decimal or a boolean."""
    return isinstance(value, Real | Decimal | np.bool_)


def _is_missing(value: Any) -> bool:
    """Return whether a value is None, NaN, infinite, or pandas's NA or NaT."""
    if isinstance(value, Real):
        return value != value or abs(value) == math.inf  # an integer can overflow isfinite
    return value is None or type(value).__name__ in ("NAType", "NaTType")
