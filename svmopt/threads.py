"""Threads for work that releases the GIL: BLAS calls and compiled loops.

Callers cut their work into pieces that depend on the data alone, and BLAS runs each piece on one
thread. So results do not depend on the number of cores, and two thread pools never compete.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from threading import Lock
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded before the controller looks)
from threadpoolctl import ThreadpoolController

_Piece = TypeVar("_Piece")
_Result = TypeVar("_Result")


def thread_count() -> int:
    """Return the number of usable cores, or OMP_NUM_THREADS if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, int(asked) if asked.isdecimal() else 16))


def slices(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into the fewest near-equal slices of at most `size` items."""
    pieces = -(-count // max(size, 1))
    return [slice(count * k // pieces, count * (k + 1) // pieces) for k in range(pieces)]


def parallel_map(work: Callable[[_Piece], _Result], pieces: Sequence[_Piece]) -> list[_Result]:
    """Return ``[work(piece) for piece in pieces]``, computed on all cores."""
    if len(pieces) < 2:
        return [work(piece) for piece in pieces]
    results: list[Any] = [None] * len(pieces)
    pending = list(reversed(range(len(pieces))))

    def drain() -> None:
        try:
            while True:
                try:
                    k = pending.pop()
                except IndexError:
                    return
                results[k] = work(pieces[k])
        finally:
            pending.clear()  # after an error or Ctrl-C, the other threads stop too

    with serial_blas():
        pool = _pool(os.getpid())
        # The context carries np.errstate across to the other threads.
        helpers = [pool.submit(copy_context().run, drain) for _ in range(min(thread_count(), len(pieces)) - 1)]
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's pool. A forked child inherits no threads, so it gets its own."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="svmopt")


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


_lock = Lock()
_limits: list[Any] = []  # one entry for each open serial_blas(); only the first holds a limit


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread. The setting is process-wide, so the last to leave restores it."""
    with _lock:
        _limits.append(None if _limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            if limit := _limits.pop():
                limit.restore_original_limits()
