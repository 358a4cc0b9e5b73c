"""Dask data: a matrix held in chunks of rows, which is read one pass at a time.

A pass is one task graph, run by the scheduler in use. Nothing is left on the workers between
passes, so a lost worker costs only its unfinished tasks. Dask is optional and is imported late, so
its collections are typed as Any.
"""

from __future__ import annotations

import copy
import warnings
import zlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from svmopt._core.threads import slices
from svmopt.data import arrays, inputs
from svmopt.data.arrays import Floats, Indices, Mask, Matrix
from svmopt.data.inputs import is_dask
from svmopt.display.progress import progress
from svmopt.display.words import counted
from svmopt.errors import Message, Remedy, RowError, located

#: The most bytes of Dask data that are loaded for a call that only works in memory.
MAX_LOADED_BYTES = 2**30
_FAN_IN = 16  # the sums that one task adds up
# The bytes that are fetched at a time, where every row must reach the client.
_STREAMED_BYTES = 2**27


def in_memory(X: Any, subject: str) -> Any:
    """Load Dask data into an in-memory matrix. Any other X is returned unchanged.

    Raises ValueError above `MAX_LOADED_BYTES`. `subject` names what needs the data, for that
    message.
    """
    if is_dask(X):
        if hasattr(X, "chunks") and isinstance(_empty_chunk(X), np.ndarray):
            _require_small(8 * X.size, subject)  # this reads no data; an unknown size is NaN
        X = Chunked(X)
    return X.loaded(subject) if isinstance(X, Chunked) else X


def _empty_chunk(X: Any) -> Any:
    """Return an empty array of the type of a Dask array's chunks, dense or sparse."""
    from dask.array.utils import meta_from_array

    return meta_from_array(X)


def _require_small(nbytes: float, subject: str) -> None:
    """Raise ValueError, naming `subject`, if data of this size is too large to load."""
    if nbytes > MAX_LOADED_BYTES:
        cause = f"{subject} needs X in memory, and this X on Dask is past the limit of 1 GiB."
        raise ValueError(Message(cause, Remedy.IN_MEMORY))


def with_whole_rows(X: Any) -> Any:
    """Return a Dask frame or matrix, rechunked if needed so that each chunk has all columns."""
    if X.ndim != 2:
        raise ValueError(
            "X must have a row for each sample and a column for each feature, but it has "
            f"{counted(X.ndim, 'dimension')}. For one feature, use X[:, None] or X.to_frame()."
        )
    return X.rechunk({1: -1}) if getattr(X, "numblocks", (1, 1))[1] > 1 else X


def chunks_of(X: Any) -> list[Any]:
    """Return the row chunks of a Dask frame or matrix, in order, as delayed values."""
    chunks = X.to_delayed()
    return list(getattr(chunks, "flat", chunks))


class Chunked:
    """A Dask matrix that supports the products ``X @ w`` and ``v @ X``, and ``X[rows]``.

    Constructing it reads the data once, and checks that every entry is a finite number. Each
    later pass checks that it reads the same numbers.

    Attributes
    ----------
    source : Dask array or data frame
    shape : (int, int)
    nbytes : int
        The size of all chunks, as dense or sparse matrices.
    ends : ndarray, shape (2, d)
        The least and the greatest entry of each column.
    """

    ndim = 2
    dtype = np.dtype(float)
    __array_ufunc__ = None  # so that NumPy leaves ``v @ X`` to this class

    def __init__(self, X: Any) -> None:
        from dask import delayed

        self.source = with_whole_rows(X)
        self.steps: tuple[Step, ...] = ()
        self._passes = [0]  # shared with the matrices that are made from this one
        chunks = chunks_of(self.source)
        with progress("checking X") as advance:
            advance(0, "pass 1")
            results = self._run([delayed(chunk_stats)(chunk) for chunk in chunks])

        self._chunks = []
        all_stats = []
        starts = [0]
        for chunk, stats in zip(chunks, results, strict=True):
            if stats is None:  # the chunk is empty
                continue
            if isinstance(stats, RowError):
                raise stats.moved(starts[-1])
            if stats.names != tuple(getattr(X, "columns", stats.names)):
                raise ValueError(
                    f"The chunk from row {starts[-1]} has other columns than X declares, or has "
                    "them in another order. Make them the same in every chunk."
                )
            self._chunks.append((chunk, stats.fingerprint))
            all_stats.append(stats)
            starts.append(starts[-1] + stats.rows)

        ranges = [stats.column_range for stats in all_stats]
        widths = {column_range.shape[1] for column_range in ranges}
        if len(widths) > 1:
            raise ValueError(
                f"The chunks of X have {min(widths)} to {max(widths)} columns. Make them equal."
            )
        inputs.warn_of_categories(X)
        self.ends = np.array(arrays.column_range(np.vstack(ranges or [0.0])))
        self.nbytes = sum(stats.nbytes for stats in all_stats)
        self._starts = np.array(starts)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return int(self._starts[-1]), self.ends.shape[1]

    @property
    def passes(self) -> int:
        """How often the data has been read, in whole or in part."""
        return self._passes[0]

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return "Chunked({:,} x {:,}, chunks={:,})".format(*self.shape, len(self._chunks))

    def __matmul__(self, w: Floats) -> Floats:
        return np.concatenate(self.map(_times, w=w)) if w.any() else np.zeros(len(self))

    def __rmatmul__(self, v: Floats) -> Floats:
        return self.sum(_left_times, v) if v.any() else np.zeros(self.shape[1])

    def __sub__(self, centre: Floats) -> Chunked:
        return self.mapped(partial(arrays.shifted, centre=centre))

    def __getitem__(self, index: Indices | Mask | list[int] | slice) -> Matrix:
        """Return rows, chosen by indices, a slice or a mask. Only their chunks are read."""
        if isinstance(index, tuple) or np.isscalar(index):
            raise TypeError(
                "Dask data gives whole rows, as in X[[5]] or X[:5]. For any other index, use "
                "X.source, the Dask array or frame itself."
            )
        rows = np.asarray(index)
        if rows.dtype.kind != "i" or np.any((rows < 0) | (rows >= len(self))):
            rows = np.arange(len(self))[index]
        if np.any(rows[1:] < rows[:-1]):
            order = np.argsort(rows)
            return self[rows[order]][np.argsort(order)]
        parts = enumerate(self._split(rows))
        tasks = [self._task(k, _take_rows, [], {"rows": part}) for k, part in parts if part.size]
        return stack_blocks(self._run(tasks)) if tasks else np.zeros((0, self.shape[1]))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Floats:
        return np.asarray(arrays.dense(self.loaded("This call")), dtype)

    def loaded(self, subject: str) -> Matrix:
        """Return the whole matrix in memory, or raise an error naming `subject` if it is large."""
        _require_small(self.nbytes, subject)
        return self.compute()

    def compute(self) -> Matrix:
        """Return the whole matrix, however large it is."""
        return self[:]

    def mapped(self, step: Step) -> Chunked:
        """Return the matrix that results from applying `step` lazily to every chunk.

        Each new column must be an increasing function of one old column, so that the column ranges
        can be mapped too.
        """
        other = copy.copy(self)
        other.steps = (*self.steps, step)
        other.ends = step(self.ends)
        return other

    def map(self, function: Callable[..., Any], *vectors: Any, **shared: Any) -> list[Any]:
        """Return ``function(chunk, *parts, **shared)`` for each chunk, from one pass.

        Each of the `vectors` has an entry for every row, and the `parts` are those of the chunk.
        """
        return self._run(self._tasks(function, vectors, shared))

    def sum(self, function: Callable[..., Any], *vectors: Any, **shared: Any) -> Any:
        """Return the sum over the chunks of ``function(chunk, *parts, **shared)``.

        Each of the `vectors` has an entry for every row, and the `parts` are those of the chunk.
        The workers add the terms in a fixed order.
        """
        from dask import delayed

        tasks = self._tasks(function, vectors, shared)
        while len(tasks) > 1:
            tasks = [delayed(sum)(tasks[part]) for part in slices(len(tasks), _FAN_IN)]
        return self._run(tasks)[0]

    def blocks(self) -> Iterator[Matrix]:
        """Yield the chunks in order, from one pass, with a few of them in memory at a time."""
        tasks = self._tasks(_take_rows, (), {"rows": slice(None)})
        batch_size = len(tasks) * _STREAMED_BYTES // self.nbytes
        for k, batch in enumerate(slices(len(tasks), batch_size)):
            yield from self._run(tasks[batch], is_new_pass=k == 0)

    def equals(self, Z: Matrix) -> bool:
        """Return whether a matrix of this shape holds the same numbers, however it is stored."""
        spans = (np.arange(start, stop) for start, stop in pairwise(self._starts))
        return Z is self or all(map(arrays.are_equal, self.blocks(), map(Z.__getitem__, spans)))

    def _split(self, rows: Indices) -> list[Indices]:
        """Split increasing row indices by chunk. Each part counts from the start of its chunk."""
        parts = np.split(rows, np.searchsorted(rows, self._starts[1:-1]))
        return [part - start for part, start in zip(parts, self._starts, strict=False)]

    def _tasks(
        self, function: Callable[..., Any], vectors: Sequence[Any], shared: dict[str, Any]
    ) -> list[Any]:
        """Return one delayed call of `function` for each chunk, with its part of each vector."""
        return [
            self._task(k, function, [vector[start:stop] for vector in vectors], shared)
            for k, (start, stop) in enumerate(pairwise(self._starts))
        ]

    def _task(
        self, k: int, function: Callable[..., Any], parts: Sequence[Any], shared: dict[str, Any]
    ) -> Any:
        """Return the delayed call ``function(chunk, *parts, **shared)`` on chunk k."""
        from dask import delayed

        chunk, fingerprint = self._chunks[k]
        task = ChunkTask(int(self._starts[k]), fingerprint, self.steps, function, parts, shared)
        return delayed(ChunkTask.run, pure=False)(task, chunk)

    def _run(self, tasks: list[Any], is_new_pass: bool = True) -> list[Any]:
        """Compute delayed tasks and return their results. `is_new_pass` counts them as a pass."""
        from dask import compute

        if is_new_pass:
            self._passes[0] += 1
        with warnings.catch_warnings():
            # Vectors travel in the graph, since one that is scattered dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return list(compute(*tasks))


def stack_blocks(blocks: Sequence[Matrix]) -> Matrix:
    """Stack matrices vertically. The result is sparse if any of them is."""
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.concatenate(blocks)


def _times(X: Matrix, w: Floats) -> Floats:
    """Return ``X @ w``."""
    return X @ w


def _left_times(X: Matrix, v: Floats) -> Floats:
    """Return ``v @ X``."""
    return v @ X


def _take_rows(X: Matrix, rows: Indices | slice) -> Matrix:
    """Return ``X[rows]``."""
    return X[rows]


#: A change that is made to every chunk, such as a shift of its columns.
Step = Callable[[Matrix], Matrix]

_PROBES = 32  # entries of a vector that are looked at for its common values


class ChunkStats(NamedTuple):
    """The size, checksum, column ranges and column names of one chunk of a Dask matrix."""

    rows: int
    nbytes: int
    fingerprint: int
    column_range: Floats  # the least and the greatest entry of each column, shape (2, d)
    names: tuple[Hashable, ...]


def chunk_stats(chunk: Any) -> ChunkStats | RowError | None:
    """Check the values of one chunk and return its statistics, or None if it has no rows.

    An error in a row is returned and not raised, since the row's number in the whole matrix is
    known only once all chunks are counted.
    """
    if not chunk.shape[0]:
        return None
    try:
        X = inputs.as_numbers(chunk, copy=False)
    except RowError as error:
        return error
    nbytes = sum(part.nbytes for part in _buffers(X))
    column_range = np.array(arrays.column_range(X))
    names = tuple(getattr(chunk, "columns", ()))
    return ChunkStats(X.shape[0], nbytes, _fingerprint(X), column_range, names)


class ChunkTask:
    """The call ``function(chunk, *parts, **shared)`` that a worker makes on one chunk.

    `parts` are the chunk's slices of vectors over the rows. The chunk begins at row `start`, must
    have the checksum `fingerprint`, and first passes through the functions `steps`. This is a plain
    class, since Dask would search a tuple or a data class for tasks.
    """

    def __init__(
        self,
        start: int,
        fingerprint: int,
        steps: Sequence[Step],
        function: Callable[..., Any],
        parts: Sequence[NDArray[Any]],
        shared: dict[str, Any],
    ) -> None:
        self.start = start
        self.fingerprint = fingerprint
        self.steps = steps
        self.function = function
        self.parts = list(map(_CompressedArray, parts))
        self.shared = shared

    def run(self, chunk: Any) -> Any:
        """Return the result of this task's function on a chunk of rows of a Dask matrix.

        Pending transformations, such as centring, are applied to the chunk first. Raises ValueError
        if the chunk has changed since it was first read.
        """
        try:
            X = inputs.as_numbers(chunk, copy=False)
        except RowError:
            X = None
        if X is None or _fingerprint(X) != self.fingerprint:
            raise ValueError(
                f"X has changed since it was first read, in the chunk from row {self.start}. Seed "
                "its random steps, do not modify its files, and persist() a shuffle or join."
            )
        with np.errstate(all="ignore"):  # the caller checks the result for overflow
            X = _apply_steps(self.steps, X)
            return self.function(X, *(part.decompressed() for part in self.parts), **self.shared)


class _CompressedArray:
    """An array that stores its most common values in one byte each, for sending to a worker.

    Weights, thresholds and multipliers have few distinct values, and the client and the scheduler
    hold several copies of them.
    """

    def __init__(self, values: NDArray[Any]) -> None:
        self.common = np.unique(values.flat[:: 1 + values.size // _PROBES])
        codes = np.searchsorted(self.common[:-1], values)
        is_rare = self.common[codes] != values
        self.codes = np.where(is_rare, -1, codes).astype(np.int8)
        self.rare = values[is_rare]

    def decompressed(self) -> NDArray[Any]:
        """Return the original array."""
        values = self.common[self.codes]
        values[self.codes < 0] = self.rare
        return values


def _buffers(X: Matrix) -> tuple[NDArray[np.generic], ...]:
    """Return the arrays that store a matrix: one if it is dense, and three if it is CSR."""
    return (X.data, X.indices, X.indptr) if sparse.issparse(X) else (X,)


def _fingerprint(X: Matrix) -> int:
    """Return a CRC-32 checksum of a matrix's entries and its number of rows."""
    value = X.shape[0]
    for part in _buffers(X):
        value = zlib.crc32(part.data, value)
    return value


def by_rows(function: Callable[[Any], Any], X: Any) -> Any:
    """Return ``function(X)``, for a function that gives one result for each row of X.

    For Dask data it is applied lazily to each chunk, and the result is a Dask array.
    """
    if isinstance(X, Chunked):
        return _lazy_array([inputs.as_numbers, *X.steps, function], X.source)
    return _lazy_array([function], with_whole_rows(X)) if is_dask(X) else function(X)


def _lazy_array(steps: Sequence[Step], X: Any) -> Any:
    """Return the Dask array that results from applying the functions `steps` to each chunk of X."""
    import dask.array as da
    from dask import delayed

    chunks = chunks_of(X)
    is_frame = hasattr(X, "columns")
    if np.isnan(X.shape[1]):
        raise ValueError("Dask does not know how many columns X has. Call X.compute_chunk_sizes().")
    sizes = [np.nan] * len(chunks) if is_frame else X.chunks[0]
    starts = np.cumsum([0, *sizes])
    # A call on zero rows gives the type of the result, and reports wrong columns at once.
    empty = _apply_steps(steps, _empty_frame(X) if is_frame else np.zeros((0, X.shape[1])))
    work = delayed(partial(_apply_to_chunk, steps, empty), pure=False, traverse=False)
    parts = [
        da.from_delayed(work(chunk, k, starts[k]), (sizes[k], *empty.shape[1:]), meta=empty)
        for k, chunk in enumerate(chunks)
    ]
    return da.concatenate(parts)


def _empty_frame(frame: Any) -> Any:
    """Return a pandas frame with the columns of a Dask frame and no rows."""
    from dask.dataframe.dispatch import make_meta

    return make_meta(frame)


def _apply_to_chunk(steps: Sequence[Step], empty: Any, chunk: Any, k: int, start: float) -> Any:
    """Return chunk k of Dask data after the functions `steps`, or `empty` if it has no rows.

    The chunk begins at row `start`. An error in a row is raised with the row's number in the whole
    data, unless `start` is NaN.
    """
    try:
        return _apply_steps(steps, chunk) if chunk.shape[0] else empty
    except RowError as error:
        if np.isnan(start):  # the sizes of the earlier chunks are unknown
            raise ValueError(located(f"In chunk {k}", str(error))) from None
        raise error.moved(int(start)) from None


def _apply_steps(steps: Sequence[Step], X: Any) -> Any:
    """Return the result of applying each function of `steps` to X in turn."""
    for step in steps:
        X = step(X)
    return X
