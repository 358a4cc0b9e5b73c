"""What a reader returns: the data, and how its file was laid out."""

from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from svmopt.data.arrays import Matrix
from svmopt.pickling import public
from svmopt.readers import limits
from svmopt.readers.errors import DataFileError

#: One label for each row: integers, floats or strings.
Labels: TypeAlias = NDArray[Any]

_REQUIRED_KEYS = ("format", "n_features", "zero_based", "names", "label", "weight", "ignored")


@public
@dataclass(frozen=True)
class Layout:
    """The schema of a training file, which tells how to read another file alike.

    Two layouts are equal if their columns mean the same, however their files were written.

    Attributes
    ----------
    format : "csv" or "libsvm"
    n_features : int
    zero_based : bool
        Whether LIBSVM indices start at 0.
    names : tuple of str, or None
        The name of every column of a table with a header, whatever its role.
    label, weight : int or None
    ignored, categorical, dates : tuple of int
        Positions among those columns, from 0.
    has_gaps : bool
        Whether a numeric cell may be missing.
    decimal, delimiter, date_format, encoding : str or None
        How the training file was written, where that is known. They settle what another file
        leaves ambiguous. Excel and Parquet have the delimiter "".
    has_units : bool
        Whether a row of units followed the header.

    Examples
    --------
    >>> layout = Layout("csv", 2, names=("kind", "x", "y"), label=0)
    >>> Layout.from_json(layout.to_json()).feature_names
    ('x', 'y')
    """

    format: str
    n_features: int
    zero_based: bool = False
    names: tuple[str, ...] | None = None
    label: int | None = None
    weight: int | None = None
    ignored: tuple[int, ...] = ()
    categorical: tuple[int, ...] = ()
    has_gaps: bool = False
    dates: tuple[int, ...] = ()
    decimal: str | None = field(default=None, compare=False)
    delimiter: str | None = field(default=None, compare=False)
    date_format: str | None = field(default=None, compare=False)
    encoding: str | None = field(default=None, compare=False)
    has_units: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        """Raise DataFileError if a field has the wrong type or contradicts another."""
        _require(self.format in ("csv", "libsvm"), "format must be 'csv' or 'libsvm'")
        most = limits.COLUMNS if self.format == "csv" else limits.INDEX + 1
        _require(
            type(self.n_features) is int and 1 <= self.n_features <= most,
            f"n_features must be a whole number from 1 to {most:,}",
        )
        flags = self.zero_based, self.has_gaps, self.has_units
        _require(all(type(flag) is bool for flag in flags), "flags must be booleans")
        lists = self.ignored, self.categorical, self.dates
        _require(all(type(items) is tuple for items in lists), "positions must be lists")
        _require(self.decimal in (None, ".", ","), "decimal must be '.', ',' or null")
        texts = self.delimiter, self.date_format, self.encoding
        _require(
            all(isinstance(text, str | None) for text in texts),
            "delimiter, date_format and encoding must be strings or null",
        )
        others = self._non_features
        if self.format == "libsvm":
            _require(not (others or self.names or self.is_raw), "LIBSVM text has no columns")
            return
        _require(not self.zero_based, "a table has no indices to be zero_based")
        width = self.n_features + len(others)
        positions = [*others, *self.categorical, *self.dates]
        are_columns = all(type(at) is int and 0 <= at < width for at in positions)
        _require(
            are_columns and len(set(positions)) == len(positions),
            f"positions must differ, and be from 0 to {width - 1}",
        )
        if self.names is not None:
            are_names = type(self.names) is tuple and all(type(name) is str for name in self.names)
            rule = f"names must be {width} strings, or null"
            _require(are_names and len(self.names) == width, rule)

    @property
    def is_raw(self) -> bool:
        """Whether the rows may hold text, dates or missing values, which a model must encode."""
        return bool(self.categorical or self.dates) or self.has_gaps

    @property
    def _non_features(self) -> list[int]:
        """The positions of the label column, the weight column and the ignored columns."""
        return [at for at in (self.label, self.weight) if at is not None] + list(self.ignored)

    @property
    def features(self) -> list[int]:
        """The positions of a table's feature columns."""
        others = set(self._non_features)
        return [at for at in range(self.n_features + len(others)) if at not in others]

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names of the features, in the order of X, or None without a header."""
        return None if self.names is None else tuple(self.names[at] for at in self.features)

    def to_json(self) -> dict[str, Any]:
        """Return the layout as plain data for `json.dump`."""
        return _recast(vars(self), tuple, list)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Return the file schema stored in the JSON object `data`, or raise `DataFileError`."""
        known = {field.name for field in fields(cls)}
        is_complete = isinstance(data, dict) and set(_REQUIRED_KEYS) <= set(data) <= known
        _require(is_complete, f"it must have the keys {', '.join(_REQUIRED_KEYS)}")
        return cls(**_recast(data, list, tuple))


def _recast(members: dict[str, Any], old: type, new: type) -> dict[str, Any]:
    """Return a copy of a dict in which each value of type `old` is converted to `new`."""
    return {key: new(value) if isinstance(value, old) else value for key, value in members.items()}


def _require(condition: bool, rule: str) -> None:
    """Raise DataFileError, saying that a layout breaks `rule`, unless `condition` holds."""
    if not condition:
        raise DataFileError(
            f"The saved description of the training file's layout is not valid: {rule}. "
            "Train the model again, or get a new layout from readers.read on the training file."
        )


@public
@dataclass(frozen=True)
class Features:
    """The number and names of a model's features, for a model that was trained on arrays.

    `read_like` takes it in the place of a `Layout`, and finds the rest from the file.
    """

    n_features: int
    feature_names: tuple[str, ...] | None = None
    zero_based: bool | None = None  # whether LIBSVM indices start at 0; None if the file must tell
    format: ClassVar[str] = "csv"  # if the content does not tell


@public
@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """The rows of a data file, in the file's order.

    Attributes
    ----------
    X : ndarray, csr_array or DataFrame, shape (n, d)
        Finite float64: dense for a table, and sparse for LIBSVM text. A table with text, dates or
        gaps is a data frame of categorical, datetime and float columns.
    labels : ndarray of shape (n,), or None
        Integers if every label is whole, floats if every label is a number, else strings.
        A regression's are floats.
    weights : ndarray of shape (n,), or None
        Finite and not negative.
    lines : ndarray of shape (n,)
        The line of the file on which each row starts, from 1.
    layout : Layout
        From `read_like`, the training layout that it was given.
    notes : tuple of str
        Whatever was skipped, merged or chosen, as sentences to show to the user.
    groups : ndarray of shape (n,), or None
        A number for each row, shared by the rows that have one entry in the column of groups.
    """

    X: Matrix
    labels: Labels | None
    weights: NDArray[np.float64] | None
    lines: NDArray[np.int64]
    layout: Layout
    notes: tuple[str, ...]
    groups: NDArray[np.intp] | None = None

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names of the columns of X, or None if the training file had no header."""
        return self.layout.feature_names

    def __repr__(self) -> str:
        """Return the format and the numbers of rows, features and classes."""
        n, d = self.X.shape
        classes = None if self.labels is None else len(np.unique(self.labels))
        return f"Dataset(format={self.layout.format!r}, {n=}, {d=}, {classes=})"
