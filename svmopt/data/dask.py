"""A matrix that Dask holds in chunks of rows, and that is read one pass at a time.

A pass is one graph for whatever scheduler is in use. Nothing is left on the workers between
passes, so a worker that is lost costs only its unfinished tasks.
"""

from __future__ import annotations

import copy
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmopt._core.threads import slices
from svmopt.data import arrays, inputs
from svmopt.data.arrays import Floats, Indices, Matrix
from svmopt.data.inputs import as_numbers, is_dask
from svmopt.display.progress import progress
from svmopt.errors import Message, Remedy, RowError, located

#: The most that is loaded, for a call that works in memory alone.
MAX_LOADED_BYTES = 2**30
_FAN_IN = 16  # the sums that one task adds up
_STREAMED = 2**27  # the bytes that are fetched at a time, where every row must reach the client


def in_memory(X: Any, subject: str) -> Any:
    """Return Dask data as a matrix if it is small, for a `subject` that cannot work in passes.

    Any other X is returned as it is. Data past `MAX_LOADED_BYTES` is refused.
    """
    if is_dask(X):
        if hasattr(X, "chunks") and isinstance(_empty_chunk(X), np.ndarray):
            _require_small(8 * X.size, subject)  # with no pass; an unknown size is NaN
        X = Chunked(X)
    return X.loaded(subject) if isinstance(X, Chunked) else X


def _empty_chunk(X: Any) -> Any:
    from dask.array.utils import meta_from_array

    return meta_from_array(X)


def _require_small(nbytes: float, subject: str) -> None:
    if nbytes > MAX_LOADED_BYTES:
        cause = f"{subject} needs X in memory, and this X on Dask is past the limit of 1 GiB."
        raise ValueError(Message(cause, Remedy.IN_MEMORY))


def by_whole_rows(X: Any) -> Any:
    """Return a Dask frame or matrix with every column in each of its chunks."""
    if X.ndim != 2:
        raise ValueError(
            f"X must have one row a sample and one column a feature, but it has {X.ndim} "
            f"dimension{'s' * (X.ndim != 1)}. For one feature, use X[:, None] or X.to_frame()."
        )
    return X.rechunk({1: -1}) if getattr(X, "numblocks", (1, 1))[1] > 1 else X


def chunks_of(X: Any) -> list[Any]:
    """Return the chunks of what `by_whole_rows` gives, in order, as delayed values."""
    chunks = X.to_delayed()
    return list(getattr(chunks, "flat", chunks))


class Chunked:
    """A finite float64 matrix, with the products ``X @ w`` and ``v @ X`` and the rows ``X[rows]``.

    Making one takes a pass, which checks every entry. Each later pass checks that it reads the
    same numbers.

    Attributes
    ----------
    source : Dask array or data frame
    shape : (int, int)
    nbytes : int
        The size of all chunks, as dense or sparse matrices.
    ends : ndarray, shape (2, d)
        The least and the greatest entry of each column.
    """

    ndim, dtype = 2, np.dtype(float)
    __array_ufunc__ = None  # so that NumPy leaves ``v @ X`` to this class

    def __init__(self, X: Any) -> None:
        from dask import delayed

        self.source = by_whole_rows(X)
        self.steps: tuple[Step, ...] = ()
        self._passes = [0]  # shared with the matrices that are made from this one
        chunks = chunks_of(self.source)
        with progress("checking X") as advance:
            advance(0, "pass 1")
            found = self._run([delayed(chunk_stats)(chunk) for chunk in chunks])
        self._chunks, surveys, starts = [], [], [0]
        for chunk, survey in zip(chunks, found, strict=True):
            if isinstance(survey, RowError):
                raise survey.moved(starts[-1])
            if survey is not None and survey.names != tuple(getattr(X, "columns", survey.names)):
                raise ValueError(
                    f"The chunk from row {starts[-1]} has other columns than X declares, or has "
                    "them in another order. Make them the same in every chunk."
                )
            if survey is not None:
                self._chunks.append((chunk, survey.fingerprint))
                surveys.append(survey)
                starts.append(starts[-1] + survey.rows)
        if len(widths := {survey.column_range.shape[1] for survey in surveys}) > 1:
            raise ValueError(
                f"The chunks of X have {min(widths)} to {max(widths)} columns. Make them equal."
            )
        inputs.warn_of_categories(X)
        column_range = np.vstack([survey.column_range for survey in surveys] or [0.0])
        self.ends = np.array(arrays.column_range(column_range))
        self.nbytes, self._starts = sum(survey.nbytes for survey in surveys), np.array(starts)

    @property
    def shape(self) -> tuple[int, int]:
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
        return self.sum(_combined, v) if v.any() else np.zeros(self.shape[1])

    def __sub__(self, centre: Floats) -> Chunked:
        return self.mapped(partial(arrays.shifted, centre=centre))

    def __getitem__(self, index: Any) -> Matrix:
        """Return some rows, by their numbers, a slice or a mask. Other chunks are not read."""
        if isinstance(index, tuple) or np.isscalar(index):
            raise TypeError("Dask data gives whole rows, as in X[[5]] or X[:5]. See X.source.")
        rows = np.asarray(index)
        if rows.dtype.kind != "i" or np.any((rows < 0) | (rows >= len(self))):
            rows = np.arange(len(self))[index]
        if np.any(rows[1:] < rows[:-1]):
            order = np.argsort(rows)
            return self[rows[order]][np.argsort(order)]
        parts = enumerate(self._split(rows))
        tasks = [self._task(k, _taken, [], {"rows": part}) for k, part in parts if part.size]
        return joined(self._run(tasks)) if tasks else np.zeros((0, self.shape[1]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.asarray(arrays.dense(self.loaded("This call")), dtype)

    def loaded(self, subject: str) -> Matrix:
        """Return the whole matrix if it is small, for a `subject` that cannot work in passes."""
        _require_small(self.nbytes, subject)
        return self.compute()

    def compute(self) -> Matrix:
        """Return the whole matrix, however large it is."""
        return self[:]

    def mapped(self, step: Step) -> Chunked:
        """Return ``step(X)``, lazily. Each new column must be an increasing function of one old."""
        other = copy.copy(self)
        other.steps, other.ends = (*self.steps, step), step(self.ends)
        return other

    def map(self, function: Callable[..., Any], *vectors: Any, **shared: Any) -> list[Any]:
        """Return ``function(chunk, *parts, **shared)`` for each chunk, from one pass.

        Each of the `vectors` has an entry for every row, and the `parts` are those of the chunk.
        """
        return self._run(self._tasks(function, vectors, shared))

    def sum(self, function: Callable[..., Any], *vectors: Any, **shared: Any) -> Any:
        """Return the sum of what `map` would, added up on the workers in a fixed order."""
        from dask import delayed

        tasks = self._tasks(function, vectors, shared)
        while len(tasks) > 1:
            tasks = [delayed(sum)(tasks[part]) for part in slices(len(tasks), _FAN_IN)]
        return self._run(tasks)[0]

    def blocks(self) -> Iterator[Matrix]:
        """Yield the chunks in order, from one pass, with a few of them in memory at a time."""
        tasks = self._tasks(_taken, (), {"rows": slice(None)})
        for k, part in enumerate(slices(len(tasks), len(tasks) * _STREAMED // self.nbytes or 1)):
            yield from self._run(tasks[part], is_new_pass=not k)

    def equals(self, Z: Matrix) -> bool:
        """Return whether a matrix of this shape holds the same numbers, however it is stored."""
        spans = (np.arange(start, stop) for start, stop in pairwise(self._starts))
        return Z is self or all(map(arrays.are_equal, self.blocks(), map(Z.__getitem__, spans)))

    def _split(self, rows: Indices) -> list[Indices]:
        """Return the increasing `rows` that lie in each chunk, by their numbers there."""
        parts = np.split(rows, np.searchsorted(rows, self._starts[1:-1]))
        return [part - start for part, start in zip(parts, self._starts, strict=False)]

    def _tasks(
        self, function: Callable[..., Any], vectors: Sequence[Any], shared: dict[str, Any]
    ) -> list[Any]:
        return [
            self._task(k, function, [vector[start:stop] for vector in vectors], shared)
            for k, (start, stop) in enumerate(pairwise(self._starts))
        ]

    def _task(
        self, k: int, function: Callable[..., Any], parts: Sequence[Any], shared: dict[str, Any]
    ) -> Any:
        from dask import delayed

        chunk, fingerprint = self._chunks[k]
        visit = ChunkTask(int(self._starts[k]), fingerprint, self.steps, function, parts, shared)
        return delayed(ChunkTask.run, pure=False)(visit, chunk)

    def _run(self, tasks: list[Any], is_new_pass: bool = True) -> list[Any]:
        from dask import compute

        self._passes[0] += is_new_pass
        with warnings.catch_warnings():
            # Vectors travel in the graph, since one that is scattered dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return list(compute(*tasks))


def joined(blocks: Sequence[Matrix]) -> Matrix:
    """Return the rows of all the blocks, as a sparse matrix if any of them is one."""
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.concatenate(blocks)


def _times(X: Matrix, w: Floats) -> Floats:
    return X @ w


def _combined(X: Matrix, v: Floats) -> Floats:
    return v @ X


def _taken(X: Matrix, rows: Indices | slice) -> Matrix:
    return X[rows]


#: A change that is made to every chunk, such as a shift of its columns.
Step = Callable[[Matrix], Matrix]

_PROBES = 32  # entries of a vector that are looked at for its common values


class ChunkStats(NamedTuple):
    """What the first pass learns of a chunk that has rows."""

    rows: int
    nbytes: int
    fingerprint: int
    column_range: Floats  # the least and the greatest entry of each column, shape (2, d)
    names: tuple[Any, ...]


def chunk_stats(chunk: Any) -> ChunkStats | RowError | None:
    """Check a chunk. A fault is returned, since its row is known once all chunks are counted."""
    if not chunk.shape[0]:
        return None
    try:
        X = inputs.as_numbers(chunk, copy=False)
    except RowError as error:
        return error
    nbytes = sum(part.nbytes for part in _buffers(X))
    column_range, names = np.array(arrays.column_range(X)), tuple(getattr(chunk, "columns", ()))
    return ChunkStats(X.shape[0], nbytes, _fingerprint(X), column_range, names)


class ChunkTask:
    """The call ``function(X, *parts, **shared)``, on the chunk that begins at row `start`.

    It is a plain class, since Dask would search a tuple or a data class for tasks.
    """

    def __init__(
        self, start: int, fingerprint: int, steps: Sequence[Step],
        function: Callable[..., Any], parts: Sequence[NDArray[Any]], shared: dict[str, Any],
    ) -> None:  # fmt: skip
        self.start, self.fingerprint, self.steps = start, fingerprint, steps
        self.function, self.parts, self.shared = function, list(map(_Packed, parts)), shared

    def run(self, chunk: Any) -> Any:
        try:
            X = inputs.as_numbers(chunk, copy=False)
        except RowError:
            X = None
        if X is None or _fingerprint(X) != self.fingerprint:
            raise ValueError(
                f"X has changed since it was first read, in the chunk from row {self.start}. Seed "
                "whatever is random in it, leave its files alone, and persist() a shuffle or join."
            )
        with np.errstate(all="ignore"):  # the client judges what overflows
            for step in self.steps:
                X = step(X)
            return self.function(X, *(part.unpacked() for part in self.parts), **self.shared)


class _Packed:
    """An array on its way to a worker, of which the client and the scheduler hold several copies.

    Weights, thresholds and multipliers are mostly a few values, which then take a byte each.
    """

    def __init__(self, values: NDArray[Any]) -> None:
        self.common = np.unique(values.flat[:: 1 + values.size // _PROBES])
        codes = np.searchsorted(self.common[:-1], values)
        is_rare = self.common[codes] != values
        self.codes, self.rare = np.where(is_rare, -1, codes).astype(np.int8), values[is_rare]

    def unpacked(self) -> NDArray[Any]:
        values = self.common[self.codes]
        values[self.codes < 0] = self.rare
        return values


def _buffers(X: Matrix) -> tuple[Any, ...]:
    return (X.data, X.indices, X.indptr) if sparse.issparse(X) else (X,)


def _fingerprint(X: Matrix) -> int:
    value = X.shape[0]
    for part in _buffers(X):
        value = zlib.crc32(part, value)
    return value


def by_rows(function: Callable[[Any], Any], X: Any) -> Any:
    """Return ``function(X)``, which has an entry for each row; for Dask data, as a Dask array."""
    if isinstance(X, Chunked):
        return _lazily([as_numbers, *X.steps, function], X.source)
    return _lazily([function], by_whole_rows(X)) if is_dask(X) else function(X)


def _lazily(steps: Sequence[Callable[[Any], Any]], X: Any) -> Any:
    import dask.array as da
    from dask import delayed

    chunks, is_frame = chunks_of(X), hasattr(X, "columns")
    if np.isnan(X.shape[1]):
        raise ValueError("Dask does not know how many columns X has. Call X.compute_chunk_sizes().")
    sizes = [np.nan] * len(chunks) if is_frame else X.chunks[0]
    starts = np.cumsum([0, *sizes])
    # No rows at all show the type of the result, and any fault in the columns at once.
    empty = _through(steps, _no_rows(X) if is_frame else np.zeros((0, X.shape[1])))
    work = delayed(partial(_on_chunk, steps, empty), pure=False, traverse=False)
    parts = [
        da.from_delayed(work(chunk, k, starts[k]), (sizes[k], *empty.shape[1:]), meta=empty)
        for k, chunk in enumerate(chunks)
    ]
    return da.concatenate(parts)


def _no_rows(frame: Any) -> Any:
    from dask.dataframe.dispatch import make_meta

    return make_meta(frame)


def _on_chunk(steps: Sequence[Any], empty: Any, chunk: Any, k: int, start: float) -> Any:
    try:
        return _through(steps, chunk) if chunk.shape[0] else empty
    except RowError as error:
        if np.isnan(start):  # only a pass over the chunks before this one could tell
            raise ValueError(located(f"In chunk {k}", str(error))) from None
        raise error.moved(int(start)) from None


def _through(steps: Sequence[Callable[[Any], Any]], X: Any) -> Any:
    for step in steps:
        X = step(X)
    return X
