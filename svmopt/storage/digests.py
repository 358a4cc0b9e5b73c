"""The hashes in a model file. Old files depend on every byte that is hashed here."""

import struct
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import numpy as np
from scipy import sparse

from svmopt._core.threads import slices
from svmopt.data.arrays import Floats, Indices, Matrix
from svmopt.data.dask import Chunked

_ENTRY = np.dtype([("position", "<u8"), ("value", "<f8")])
_BLOCK = 2**20  # entries hashed at a time
_tagged_count = struct.Struct("<cQ").pack
_tagged_number = struct.Struct("<cd").pack


def matrix_digest(X: Matrix) -> str:
    """Hash the shape and the non-zero entries of X, so that dense and sparse copies agree."""
    n, d = X.shape
    digest = sha256(struct.pack("<QQ", n, d))
    start = 0
    for block in _blocks(X):
        positions, values = _non_zeros(block)
        entries = np.empty(len(values), _ENTRY)
        entries["position"] = positions + start * d
        entries["value"] = values
        digest.update(entries.data)
        start += block.shape[0]
    return digest.hexdigest()


def _blocks(X: Matrix) -> Iterator[Matrix]:
    """Yield the rows of X in order, in blocks of about `_BLOCK` stored entries."""
    for chunk in X.blocks() if isinstance(X, Chunked) else [X]:
        n = chunk.shape[0]
        for rows in slices(n, max(1, _BLOCK * n // max(chunk.size, 1))):
            yield chunk if rows.stop - rows.start >= n else chunk[rows]


def _non_zeros(X: Matrix) -> tuple[Indices, Floats]:
    """Return ``i * d + j`` and the value of each entry that is not 0, row by row."""
    if not sparse.issparse(X):
        positions = np.flatnonzero(X != 0)
        return positions, X.ravel()[positions]
    kept = X.data != 0
    starts = np.arange(X.shape[0], dtype=np.int64) * X.shape[1]
    return (np.repeat(starts, np.diff(X.indptr)) + X.indices)[kept], X.data[kept]


def codes_digest(codes: Indices) -> str:
    """Hash the number of each row's class, or -1, as four signed bytes."""
    return sha256(codes.astype("<i4").tobytes()).hexdigest()


def signs_digest(y: Floats) -> str:
    """Hash labels of -1 and +1 as one signed byte each."""
    return sha256(y.astype(np.int8).tobytes()).hexdigest()


def checksum(document: dict[str, Any]) -> str:
    """Return a JSON object's SHA-256, which ignores spacing, key order and number spelling.

    >>> checksum({"a": 1, "b": [0.5]}) == checksum({"b": [5e-1], "a": 1.0})
    True
    """
    return sha256(_canonical(document)).hexdigest()


def _canonical(value: Any) -> bytes:
    """Return the bytes that stand for a JSON value in the checksum, as the file format defines."""
    kind = type(value)
    if kind is float or (kind is int and abs(value) <= 2**53):
        return _tagged_number(b"d", value + 0.0)  # adding 0 turns -0 into 0
    if kind is int:
        # It may be a label that no double holds, or a double that was rewritten in full.
        is_double = abs(value) < 2**1023 and float(value) == value
        return _canonical(float(value) if is_double else str(value))
    if kind is str:
        text = value.encode("utf-8", "surrogatepass")
        return _tagged_count(b"s", len(text)) + text
    if kind is list:
        return _tagged_count(b"[", len(value)) + b"".join(map(_canonical, value))
    if kind is dict:
        members = (_canonical(key) + _canonical(value[key]) for key in sorted(value))
        return _tagged_count(b"{", len(value)) + b"".join(members)
    return {None: b"n", True: b"t", False: b"f"}[value]
