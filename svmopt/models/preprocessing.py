"""The steps from a raw table to features: encoding text, dates and gaps, and then scaling.

Both steps are fitted on the training rows, and a model repeats them on the rows that it predicts.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from svmopt.data import arrays, inputs
from svmopt.data.arrays import Floats, Indices, Matrix, frozen
from svmopt.data.cells import (
    is_missing_number,
    level_of,
    loose_level,
    plain_number,
    readings,
    without_bytes_notation,
)
from svmopt.data.dask import Chunked
from svmopt.data.dates import fitting_formats, order_of, parse_date
from svmopt.display.words import counted, listing, shown
from svmopt.pickling import State, public
from svmopt.storage.values import Member

if TYPE_CHECKING:
    from pandas import DataFrame, Series

#: An array, a list of rows, or a frame of pandas, Polars, Arrow or Dask. They share no type.
RawRows: TypeAlias = Any

# The features are stored densely unless they are many, and at most one in eight is not 0.
_FEW_FEATURES = 256
_SPARSE_RATIO = 8


class Entries(NamedTuple):
    """One encoded column: for each row, the feature that it sets and that feature's value.

    `features` count from the column's first feature. `unknown` has an item for each row whose value
    was missing and filled in, or whose level training did not see.
    """

    features: Indices
    values: Floats
    unknown: list[str]


@dataclass(frozen=True)
class Numeric:
    """The encoding of a numeric column: one feature, with `fill` for a missing value.

    `decimal` is the decimal mark of the training file, for numbers that come as text.
    """

    fill: float
    decimal: str = "."
    width = 1

    def entries(self, column: Series, name: str) -> Entries:
        """Return the column's numbers, with missing ones filled. `name` is for error messages."""
        if column.dtype.kind in "biuf":
            return _filled(column.to_numpy(float, na_value=math.nan), self.fill)
        is_text = np.array([isinstance(entry, str) for entry in column], bool)
        values = np.empty(len(column))
        for rows, parse in ((is_text, self._from_text), (~is_text, _from_number)):
            values[rows] = _parsed(column.where(rows), parse, name, "numbers")[rows]
        return _filled(values, self.fill)

    def names(self, name: str) -> list[str]:
        """Return the names of the features of a column with this name."""
        return [name]

    def to_json(self) -> dict[str, object]:
        """Return this numeric column's encoding as a JSON object for the model file."""
        return {"fill": self.fill} | ({} if self.decimal == "." else {"decimal": self.decimal})

    def _from_text(self, cell: str) -> float | None:
        """Parse text as a number, by the training file's decimal mark, or return None."""
        values = readings(cell)
        return values.get(self.decimal, values.get("."))


@dataclass(frozen=True)
class Date:
    """The encoding of a date column: days since 1970, with `fill` for a missing value.

    `format` is that of the training file, such as ``d/m/y``, for dates that come as text.
    """

    fill: float
    format: str | None = None
    width = 1

    def entries(self, column: Series, name: str) -> Entries:
        """Return the column's dates as days since 1970. `name` is for error messages."""
        if column.dtype.kind == "M":
            return _filled(_days(column), self.fill)
        formats = fitting_formats(_factorised(column)[1], self.format)
        order = order_of(formats[0]) if len(formats) == 1 else None

        def days(cell: str) -> float | None:
            """Return the days from 1970 to the date in a cell, or None if it is no date."""
            date = parse_date(cell, order)
            return None if date is None else float(_days(np.datetime64(date, "us")))

        return _filled(_parsed(column, days, name, "dates such as 2024-01-31"), self.fill)

    def names(self, name: str) -> list[str]:
        """Return the names of the features of a column with this name."""
        return [name]

    def to_json(self) -> dict[str, object]:
        """Return this date column's encoding as a JSON object for the model file."""
        return {"fill": self.fill, "date_format": self.format}


@dataclass(frozen=True)
class OneHot:
    """A column that becomes a feature of 0 or 1 for each level. The level None is a gap.

    The levels are case-folded, unless `keeps_case` says that some differ only in their case. With
    `matches_loosely`, an entry that is no level takes the only one, if there is one, that differs
    from it in case, in the width of its letters or in a final full stop.
    """

    levels: tuple[str | None, ...]
    keeps_case: bool = False
    matches_loosely: bool = False

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.levels)

    @staticmethod
    def learn(column: Series) -> OneHot:
        """Return the one-hot encoding of the levels that occur in a column.

        Levels that differ only in letter case stay apart only in a pandas categorical.
        """
        codes, cells = _factorised(column)
        present = [cells[code] for code in np.unique(codes)]
        folded = set(map(level_of, present))
        cased = {level_of(cell, keep_case=True) for cell in present}
        keeps_case = column.dtype == "category" and len(cased) > len(folded)
        levels = sorted(cased if keeps_case else folded, key=lambda level: (level is None, level))
        return OneHot(tuple(levels), keeps_case, matches_loosely=True)

    def entries(self, column: Series, name: str) -> Entries:
        """Return the one-hot feature that each row sets to 1. An unseen level sets none."""
        codes, cells = _factorised(column)
        place = self._places_of_bytes() | {level: k for k, level in enumerate(self.levels)}
        loose = [loose_level(level and level.casefold()) for level in self.levels]
        counts = Counter(loose if self.matches_loosely else ())
        nearest = {level: k for k, level in enumerate(loose) if counts[level] == 1}
        found = [
            place.get(level_of(cell, self.keeps_case), nearest.get(loose_level(level_of(cell)), -1))
            for cell in cells
        ]
        features = np.array(found)[codes]
        unseen = [cells[code].strip() for code in codes[features < 0]]
        return Entries(np.maximum(features, 0), (features >= 0).astype(float), unseen)

    def _places_of_bytes(self) -> dict[str | None, int]:
        """Map the text ``x`` to the position of each level that is a bytes literal, ``b'x'``.

        Levels that give the same ``x`` are left out.
        """
        if self.matches_loosely:  # it was learnt by a release that reads bytes as text
            return {}
        decoded = {
            k: level_of(without_bytes_notation(level))
            for k, level in enumerate(self.levels)
            if level is not None and level.startswith(("b'", 'b"'))
        }
        counts = Counter(decoded.values())
        return {level: k for k, level in decoded.items() if counts[level] == 1}

    def names(self, name: str) -> list[str]:
        """Return the names of the features of a column with this name."""
        return [f"{name}={'?' if level is None else level}" for level in self.levels]

    def to_json(self) -> dict[str, object]:
        """Return this column's one-hot encoding as a JSON object for the model file."""
        flags = {"keeps_case": self.keeps_case, "matches_loosely": self.matches_loosely}
        return {"levels": list(self.levels)} | {name: True for name in flags if flags[name]}


Rule = Numeric | Date | OneHot

_PICKLED_RULES = {"numeric": Numeric, "date": Date, "one-hot": OneHot}


@public
@dataclass(frozen=True)
class Encoding:
    """How the columns of a raw table become numeric features: one rule for each column.

    `names` are the columns' names, or None.

    >>> import pandas as pd
    >>> table = pd.DataFrame({"mass": [1, None, 4], "colour": ["red", "Green", "red"]})
    >>> encoding = Encoding.learn(table, np.ones(3))
    >>> encoding.feature_names
    ('mass', 'colour=green', 'colour=red')
    >>> encoding.apply([[None, "GREEN"], [7, "blue"]]).tolist()
    [[2.5, 1.0, 0.0], [7.0, 0.0, 0.0]]
    """

    rules: tuple[Rule, ...]
    names: tuple[str, ...] | None

    @staticmethod
    def learn(X: DataFrame | Floats, weights: Floats) -> Encoding:
        """Return the encoding of a data frame or an array. A row of weight k counts as k copies."""
        weighted_rows = np.flatnonzero(weights)

        def fill_for(values: Floats) -> float:
            """Return the weighted median of the values that are not NaN, or 0 if all are."""
            known = ~np.isnan(values)
            return _median(values[known], weights[weighted_rows][known]) if known.any() else 0.0

        def rule_for(column: Series) -> Rule:
            """Return the numeric, date or one-hot rule that suits a column's dtype."""
            if column.dtype.kind in "iuf":
                return Numeric(fill_for(column.to_numpy(float, na_value=math.nan)))
            if column.dtype.kind == "M":
                return Date(fill_for(_days(column)))
            return OneHot.learn(column)

        if isinstance(X, np.ndarray):
            return Encoding(tuple(Numeric(fill_for(column[weighted_rows])) for column in X.T), None)
        rules = tuple(rule_for(column) for _, column in X.iloc[weighted_rows].items())
        return Encoding(rules, inputs.feature_names(X))

    def for_file(
        self, names: tuple[str, ...] | None, decimal: str | None, date_format: str | None
    ) -> Encoding:
        """Return a copy with the column names, decimal mark and date format of a training file."""

        def adapted(rule: Rule) -> Rule:
            """Return a column's rule with the file's decimal mark or date format."""
            if isinstance(rule, Numeric):
                return replace(rule, decimal=decimal or ".")
            return replace(rule, format=date_format) if isinstance(rule, Date) else rule

        are_usable = names is not None and len(set(names)) == len(names)
        return Encoding(tuple(map(adapted, self.rules)), names if are_usable else None)

    @property
    def width(self) -> int:
        """The number of features that the columns become."""
        return sum(rule.width for rule in self.rules)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The name of each feature, or None if the columns have no names."""
        if self.names is None:
            return None
        pairs = zip(self.rules, self.names, strict=True)
        return tuple(feature for rule, name in pairs for feature in rule.names(name))

    @property
    def only_fills_gaps(self) -> bool:
        """Whether every column is of numbers, so that complete rows pass through unchanged."""
        return all(isinstance(rule, Numeric) for rule in self.rules)

    @property
    def extensions(self) -> list[str]:
        """The names of the optional parts of the model file format that this encoding uses.

        A program must know each of them, such as "dates", to read the file.
        """
        used = {
            "encoding": True,
            "dates": any(isinstance(rule, Date) for rule in self.rules),
            "spellings": any(
                isinstance(rule, OneHot) and (rule.keeps_case or rule.matches_loosely)
                for rule in self.rules
            ),
        }
        return [name for name, is_used in used.items() if is_used]

    def apply(self, X: RawRows) -> Matrix:
        """Return the features of raw rows. An unseen level is 0 in each feature of its column."""
        if self._passes_through(X):
            return X
        parts = [rule.entries(column, name) for rule, column, name in self._columns(X)]
        values = np.column_stack([part.values for part in parts])
        n, d = values.shape
        if self.only_fills_gaps:
            return inputs.as_matrix(values, copy=False)
        features = np.column_stack([part.features for part in parts])
        features += np.cumsum([0, *(rule.width for rule in self.rules[:-1])])
        rows = sparse.csr_array(
            (values.ravel(), features.ravel(), d * np.arange(n + 1)), (n, self.width)
        )
        is_sparse = self.width > max(_FEW_FEATURES, _SPARSE_RATIO * d)
        return inputs.as_matrix(rows if is_sparse else rows.toarray(), copy=False)

    def summary(self) -> list[str]:
        """Return a note on the columns that are one-hot encoded, and one on those of dates."""
        encoded = []
        dates = []
        for j, rule in enumerate(self.rules):
            if isinstance(rule, OneHot):
                gaps = ", one of them for gaps" if None in rule.levels else ""
                encoded.append(f"{self._name(j)} ({counted(rule.width, 'level')}{gaps})")
            elif isinstance(rule, Date):
                dates.append(self._name(j))
        notes = [f"One-hot encoded: {listing(encoded, str, most=8)}."] if encoded else []
        if dates:
            notes.append(f"Read as dates, in days since 1970: {listing(dates, str)}.")
        return notes

    def filled(self, X: RawRows) -> list[str]:
        """Return a note on the missing values that `apply` fills in X, or an empty list."""
        if self._passes_through(X):
            return []
        gaps = []
        for rule, column, name in self._columns(X):
            if isinstance(rule, OneHot):
                continue
            count = len(rule.entries(column, name).unknown)
            if count:
                gaps.append(f"{count:,} in {name} with {rule.fill:g}")
        return [f"Filled gaps with the training median: {listing(gaps, str)}."] if gaps else []

    def unseen(self, X: RawRows) -> list[str]:
        """Return a note for each column in which X has a level that training did not see."""
        if self.only_fills_gaps:
            return []
        notes = []
        for rule, column, name in self._columns(X):
            if not isinstance(rule, OneHot):
                continue
            cells = rule.entries(column, name).unknown
            if cells:
                levels = listing(
                    dict.fromkeys(cells), lambda cell: shown(cell) if cell else "a gap"
                )
                notes.append(
                    f"Not seen in training, so 0 in every feature of {name}: {levels} "
                    f"({counted(len(cells), 'row')})."
                )
        return notes

    def to_json(self) -> dict[str, Any]:
        """Return how each column becomes features, as a JSON object for the model file."""
        columns = [rule.to_json() for rule in self.rules]
        return {"names": self.names and list(self.names), "columns": columns}

    @staticmethod
    def from_json(member: Member, d: int) -> Encoding:
        """Return the encoding of columns into d features, from a model file's JSON `member`."""
        items = member["columns"].items({dict}, None, "objects")
        rules = [_read_rule(Member(item, f"encoding.columns[{j}]")) for j, item in enumerate(items)]
        names = member["names"]
        named = None if names.is_null else tuple(names.items({str}, len(rules), "strings"))
        encoding = Encoding(tuple(rules), named)
        member["columns"].require(encoding.width == d, f"as wide as the {d:,} features")
        return encoding

    def _passes_through(self, X: RawRows) -> bool:
        """Return whether X is already a numeric matrix that needs no encoding or filling."""
        if not self.only_fills_gaps:
            return False
        if isinstance(X, np.ndarray):
            is_numeric = X.dtype.kind in "biuf" and X.shape[1:] == (len(self.rules),)
            return is_numeric and not np.isnan(X).any()
        return sparse.issparse(X) or isinstance(X, Chunked) or inputs.is_dask(X)

    def _name(self, j: int) -> str:
        """Return the quoted name of column j for a message, or its number if it has no name."""
        return shown(self.names[j]) if self.names else f"column {j + 1} of X"

    def _columns(self, X: RawRows) -> Iterator[tuple[Rule, Series, str]]:
        """Yield, for each training column, its encoding, its values in X and its name.

        The columns of a data frame are matched by name.
        """
        import pandas as pd

        names = inputs.feature_names(X)
        if self.names and names:
            missing = sorted(set(self.names) - set(names))
            if missing:
                raise ValueError(f"X lacks the training columns {listing(missing)}. Add them.")
            X = inputs.select_columns(X, self.names)
        if hasattr(X, "to_pandas"):  # Arrow and Polars, which NumPy would strip of their dates
            X = X.to_pandas()
        if not isinstance(X, pd.DataFrame | np.ndarray):
            X = np.array(X.toarray() if sparse.issparse(X) else X, dtype=object)
        if X.shape[1:] != (len(self.rules),):
            raise ValueError(
                f"X has shape {X.shape}, and the model needs rows of {len(self.rules)} raw values: "
                "one for each training column, before any encoding."
            )
        for j, (_, column) in enumerate(pd.DataFrame(X).items()):
            yield self.rules[j], column, self._name(j)

    def __getstate__(self) -> State:
        """Return the rules and the column names as plain data, for pickling."""
        kinds = {rule_type: kind for kind, rule_type in _PICKLED_RULES.items()}
        rules = [{"kind": kinds[type(rule)], **asdict(rule)} for rule in self.rules]
        return {"rules": rules, "names": self.names}

    def __setstate__(self, state: State) -> None:
        """Restore the encoding from the plain data of `__getstate__`."""
        rules = [_PICKLED_RULES[rule.pop("kind")](**rule) for rule in state["rules"]]
        vars(self).update(rules=tuple(rules), names=state["names"])


def _read_rule(rule: Member) -> Rule:
    """Return the encoding rule that one item of a model file's ``encoding.columns`` describes."""
    if "levels" in rule.value:
        levels = rule["levels"].items({str, type(None)}, None, "strings")
        rule["levels"].require(0 < len(levels) == len(set(levels)), "some different levels")
        return OneHot(tuple(levels), rule.flag("keeps_case"), rule.flag("matches_loosely"))
    fill = rule["fill"].number()
    if "date_format" in rule.value:
        stored = rule["date_format"]
        return Date(fill, None if stored.is_null else stored.of(str, "a string"))
    return Numeric(fill, rule["decimal"].choice((".", ",")) if "decimal" in rule.value else ".")


def _factorised(column: Series) -> tuple[Indices, list[str]]:
    """Return each row's position among the column's different entries, and those as text.

    A missing value is the last entry, "".
    """
    codes, entries = column.factorize()
    return codes % (len(entries) + 1), [*map(str, entries), ""]


def _from_number(cell: str) -> float | None:
    """Return the value of a Python number or boolean, given as its text."""
    return {"False": 0.0, "True": 1.0}.get(cell, plain_number(cell))


def _parsed(column: Series, parse: Callable[[str], float | None], name: str, kind: str) -> Floats:
    """Return a column as floats, by `parse` of each entry's text, with NaN for a missing value.

    Raises ValueError if `parse` gives None for another entry. The message has the column's `name`
    and the `kind` of value that it held in training.
    """
    codes, cells = _factorised(column)
    values = list(map(parse, cells))
    for code, (cell, value) in enumerate(zip(cells, values, strict=True)):
        if value is None and not is_missing_number(cell):
            raise ValueError(
                f"X holds {shown(cell)} in row {np.argmax(codes == code)} of {name}, which had "
                f"{kind} in training. Correct it, or make it NaN."
            )
    return np.array(values, dtype=float)[codes]


def _days(dates: Series | np.datetime64) -> Floats:
    """Return the dates as days since 1970 in UTC, with NaN for a missing date."""
    if not isinstance(dates, np.datetime64):
        is_aware = dates.dt.tz is not None
        dates = (dates.dt.tz_convert(None) if is_aware else dates).astype("datetime64[us]")
    return (np.asarray(dates) - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _filled(values: Floats, fill: float) -> Entries:
    """Return a numeric column as `Entries`, with `fill` in the place of each NaN."""
    gaps = np.isnan(values)
    return Entries(np.zeros(len(values), np.intp), np.where(gaps, fill, values), [""] * gaps.sum())


def _median(values: Floats, weights: Floats) -> float:
    """Return the median in which a value of weight k counts as k copies."""
    order = np.argsort(values)
    cumulative_weight = np.cumsum(weights[order])
    low, high = (
        values[order[cumulative_weight.searchsorted(cumulative_weight[-1] / 2, side)]]
        for side in ("left", "right")
    )
    return float(low / 2 + high / 2)


@public
@dataclass(frozen=True, eq=False)
class Scaling:
    """The map ``x_j -> (x_j - centre_j) / unit_j``, and ``x_j -> 0`` where the unit is 0.

    A feature that is constant in training has no unit to be measured in, so it is left out.

    >>> Scaling(np.array([1.0, 7.0]), np.array([2.0, 0.0])).apply(np.array([[5.0, 9.0]]))
    array([[2., 0.]])
    """

    centre: Floats
    unit: Floats

    def __post_init__(self) -> None:
        """Make the arrays read-only."""
        frozen(self.centre)
        frozen(self.unit)

    def apply(self, X: Matrix) -> Matrix:
        """Return the scaled copy of X. A sparse X stays sparse unless most columns move."""
        if isinstance(X, Chunked):
            return X.mapped(self.apply)
        divisor = np.where(self.unit > 0, self.unit, np.inf)
        if 2 * np.count_nonzero(self.centre) > X.shape[1]:
            X = arrays.dense(X)
        with np.errstate(over="ignore", invalid="ignore"):  # whoever takes the result checks it
            X = arrays.shifted(X, self.centre)
            if not sparse.issparse(X):
                return X / divisor
            return sparse.csr_array((X.data / divisor[X.indices], X.indices, X.indptr), X.shape)


def standardising(X: Matrix, weights: Floats) -> Scaling:
    """Return the scaling to mean 0 and variance 1. A row of weight k counts as k copies."""
    # Squares neither overflow nor underflow in units of the largest entry.
    low, high = _range(X, weights)
    size = Scaling(np.zeros_like(low), np.where(low < high, np.maximum(-low, high), 0))
    if not isinstance(X, Chunked):
        X, weights = arrays.take_rows(X, np.flatnonzero(weights)), weights[weights > 0]
    mean, variance = moments(size.apply(X), weights)
    return Scaling(mean * size.unit, np.sqrt(variance) * size.unit)


def to_unit_range(X: Matrix, weights: Floats) -> Scaling:
    """Return the scaling that takes the rows of positive weight onto [-1, 1]."""
    low, high = _range(X, weights)
    return Scaling(np.where(low < high, low / 2 + high / 2, 0), high / 2 - low / 2)


def moments(X: Matrix, weights: Floats) -> tuple[Floats, Floats]:
    """Return the weighted mean and variance of each column, without filling in a sparse X."""
    share = weights / weights.sum()
    mean = share @ X
    if isinstance(X, Chunked):
        return mean, X.sum(_weighted_squared_deviations, share, mean=mean)
    if not sparse.issparse(X):
        return mean, _weighted_squared_deviations(X, share, mean)

    def column_sums(entries: Floats) -> Floats:
        """Return the weighted column sums of sparse X, with `entries` as its stored values."""
        return share @ sparse.csr_array((entries, X.indices, X.indptr), X.shape)

    has_zeros = np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0]
    share_of_zeros = has_zeros * np.maximum(1 - column_sums(np.ones(X.nnz)), 0)
    return mean, column_sums(np.square(X.data - mean[X.indices])) + share_of_zeros * mean**2


def _weighted_squared_deviations(X: Matrix, share: Floats, mean: Floats) -> Floats:
    """Return the sum over rows of ``share * (x - mean)²``, for each column of X.

    `share` is each row's fraction of the total weight, and `mean` holds the column means.
    """
    return share @ np.square(X - mean)


def _range(X: Matrix, weights: Floats) -> tuple[Floats, Floats]:
    """Return the minimum and the maximum of each column, over the rows of positive weight."""
    if isinstance(X, Chunked):
        return arrays.column_range(X.ends if weights.all() else np.vstack(X.map(_ends, weights)))
    return arrays.column_range(arrays.take_rows(X, np.flatnonzero(weights)))


def _ends(X: Matrix, weights: Floats) -> Floats:
    """Return a chunk's column minima and maxima as two rows, or no rows if its weights are 0."""
    return np.array(_range(X, weights)) if weights.any() else X[:0]


@dataclass(frozen=True)
class Preparation:
    """The preprocessing that was fitted on the training rows. Either step may be absent."""

    encoding: Encoding | None = None
    scaling: Scaling | None = None

    def apply(self, X: RawRows) -> Matrix:
        """Return the features of raw rows: encoded, and then scaled."""
        return self.scaled(self.encoded(X))

    def encoded(self, X: RawRows) -> Matrix:
        """Return X encoded as numbers, or unchanged if there is no encoding."""
        return X if self.encoding is None else self.encoding.apply(X)

    def scaled(self, X: Matrix) -> Matrix:
        """Return encoded features scaled, or unchanged if there is no scaling."""
        return X if self.scaling is None else self.scaling.apply(X)
