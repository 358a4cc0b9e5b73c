"""Writing arrays and labels as JSON values, and reading them back with checks."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices, Matrix

JsonObject: TypeAlias = dict[str, Any]

# A vector is written sparsely only if that saves about this many numbers.
_MIN_SAVED_NUMBERS = 100
_LABEL_TYPES = {"bool": bool, "int": int, "float": float, "str": str, "bytes": bytes}
_DTYPES = {
    "bool": ["bool"],
    "int": [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)],
    "float": ["float16", "float32", "float64"],
    "str": ["str"],
    "bytes": ["bytes"],
}


def number_to_json(number: float) -> float | str:
    """Return a number as it is, or "inf" for infinity, which strict JSON cannot spell."""
    return "inf" if number == math.inf else number


def vector_to_json(vector: Floats) -> list[float] | JsonObject:
    """Return a vector as a list, or as its non-zero entries if it is long and mostly zero."""
    indices = np.flatnonzero(vector)
    if len(vector) < _MIN_SAVED_NUMBERS + 2 * len(indices):
        return vector.tolist()
    return {"indices": indices.tolist(), "values": vector[indices].tolist()}


def matrix_to_json(X: Matrix) -> list[list[float]] | JsonObject:
    """Return a dense matrix as a list of rows, and a sparse one as the three arrays of CSR."""
    if not sparse.issparse(X):
        return X.tolist()
    return {"starts": X.indptr.tolist(), "indices": X.indices.tolist(), "values": X.data.tolist()}


def labels_to_json(classes: NDArray[Any]) -> JsonObject:
    """Return class labels with their type. Raise TypeError for a type that JSON cannot keep."""
    values = [item.item() if isinstance(item, np.generic) else item for item in classes.tolist()]
    types = set(map(type, values))
    kind = next((name for name, label_type in _LABEL_TYPES.items() if types == {label_type}), "")
    dtype = {"U": "str", "S": "bytes", "T": "object"}.get(classes.dtype.kind, classes.dtype.name)
    if not kind or dtype not in ("object", *_DTYPES[kind]):
        seen = " and ".join(dict.fromkeys(type(label).__name__ for label in classes))
        raise TypeError(
            f"A model file cannot hold labels of type {seen}. Convert y to one of "
            f"{', '.join(_LABEL_TYPES)}, and solve again. Nothing was written."
        )
    if kind == "bytes":
        values = [label.decode("latin-1") for label in values]
    return {"type": kind, "dtype": dtype, "values": values}


@dataclass(frozen=True)
class Member:
    """A value in a parsed JSON file, with its path, such as ``machines[0].b``.

    Each method returns the value as one type, or raises a ValueError that names the path.
    """

    value: Any
    path: str

    def __getitem__(self, key: str) -> Member:
        """Return the member `key` of this value, which must be an object that has it."""
        self.require(isinstance(self.value, dict) and key in self.value, f"an object with {key!r}")
        return Member(self.value[key], f"{self.path}.{key}".lstrip("."))

    def require(self, condition: object, needed: str) -> None:
        """Raise ValueError("<path> must be <needed>") unless `condition` holds."""
        if not condition:
            raise ValueError(f"{self.path or 'the file'} must be {needed}")

    @property
    def is_null(self) -> bool:
        """Whether the value is JSON's null."""
        return self.value is None

    def of(self, kind: type, needed: str) -> Any:
        """Return the value, which must have exactly the type `kind`, described as `needed`."""
        self.require(type(self.value) is kind, needed)
        return self.value

    def boolean(self) -> bool:
        """Return the value, which must be true or false."""
        return self.of(bool, "true or false")

    def flag(self, key: str) -> bool:
        """Return the boolean member `key` of this object, or False if it is absent."""
        return key in self.of(dict, "an object") and self[key].boolean()

    def choice(self, choices: Collection[str]) -> str:
        """Return the value, which must be one of the strings `choices`."""
        self.require(self.value in list(choices), f"one of {', '.join(choices)}")
        return self.value

    def number(self, least: float = -math.inf) -> float:
        """Return the value, which must be a finite number of at least `least`."""
        self.require(type(self.value) in (int, float), "a number")
        number = float(Member([self.value], self.path).floats(1)[0])
        self.require(number >= least, f"at least {least:g}")
        return number

    def number_or_infinity(self) -> float:
        """Return the value, which must be a number of at least 0, or "inf" for infinity."""
        return math.inf if self.value == "inf" else self.number(least=0)

    def count(self, most: int) -> int:
        """Return the value, which must be a whole number from 1 to `most`."""
        self.require(1 <= self.of(int, "a whole number") <= most, f"from 1 to {most:,}")
        return self.value

    def items(self, kinds: set[type], length: int | None, noun: str) -> list[Any]:
        """Return the value, which must be a list of items of the types `kinds`.

        It must have `length` items unless that is None. `noun` names them in the error.
        """
        fits = type(self.value) is list and length in (None, len(self.value))
        many = "" if length is None else f"{length:,} "
        self.require(fits and set(map(type, self.value)) <= kinds, f"a list of {many}{noun}")
        return self.value

    def objects(self, length: int) -> list[Member]:
        """Return the items of the value, which must be a list of `length` objects."""
        items = self.items({dict}, length, "object" if length == 1 else "objects")
        return [Member(item, f"{self.path}[{k}]") for k, item in enumerate(items)]

    def floats(self, length: int) -> Floats:
        """Return the value as an array. It must be a list of `length` finite numbers."""
        try:
            array = np.array(self.items({int, float}, length, "numbers"), dtype=np.float64)
        except OverflowError:
            array = np.array([math.inf])
        self.require(np.isfinite(array).all(), "finite")
        return array

    def indices(self, bound: int, length: int | None = None) -> Indices:
        """Return the value as an array. It must be a list of integers from 0 to ``bound - 1``."""
        items = self.items({int}, length, "whole numbers")
        self.require(not items or 0 <= min(items) <= max(items) < bound, f"from 0 to {bound - 1}")
        return np.array(items, dtype=np.intp)

    def increasing(self, bound: int) -> Indices:
        """Return the value as an array. It must list strictly increasing integers in [0, bound)."""
        indices = self.indices(bound)
        self.require(np.all(np.diff(indices) > 0), "increasing")
        return indices

    def vector(self, length: int, *, signed: bool = True) -> Floats:
        """Return the value as a vector of `length` floats, which must be >= 0 unless `signed`.

        The JSON holds either a list of all the entries, or an object of the non-zero ones.
        """
        if isinstance(self.value, dict):
            indices = self["indices"].increasing(length)
            stored = self["values"].floats(len(indices))
            vector = np.zeros(length)
            vector[indices] = stored
        else:
            vector = stored = self.floats(length)
        self.require(signed or np.all(stored >= 0), "free of negative numbers")
        return vector

    def matrix(self, n: int, d: int) -> Matrix:
        """Return the value as a matrix of shape (n, d), from a list of rows or CSR's arrays."""
        if not isinstance(self.value, dict):
            rows = self.items({list}, n, "rows")
            place = f"each row of {self.path}"
            return np.array([Member(row, place).floats(d) for row in rows]).reshape(n, d)
        indices = self["indices"].indices(d)
        starts = self["starts"].indices(len(indices) + 1, n + 1)
        is_partition = starts[0] == 0 and starts[-1] == len(indices) and all(np.diff(starts) >= 0)
        self["starts"].require(is_partition, "rising from 0 to the number of entries")
        X = sparse.csr_array((self["values"].floats(len(indices)), indices, starts), shape=(n, d))
        self["indices"].require(X.has_canonical_format, "increasing within each row")
        return inputs.as_matrix(X)

    def labels(self, count: int = 2) -> NDArray[Any]:
        """Return the value as an array of `count` increasing class labels, in their saved type."""
        kind = self["type"].choice(_LABEL_TYPES)
        dtype = self["dtype"].choice(["object", *_DTYPES[kind]])
        member = self["values"]
        if kind == "float":
            values = member.floats(count).tolist()
        else:
            values = member.items({str if kind == "bytes" else _LABEL_TYPES[kind]}, count, kind)
        try:
            if kind == "bytes":
                values = [label.encode("latin-1") for label in values]
            with np.errstate(over="ignore"):
                classes = np.array(values, dtype=dtype)
        except (OverflowError, UnicodeError):
            classes = np.array([])
        member.require(classes.tolist() == values, f"of type {dtype}")
        member.require(all(a < b for a, b in pairwise(values)), "increasing")
        return classes
