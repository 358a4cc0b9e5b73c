"""Threads for work that releases the GIL: BLAS calls and compiled loops.

Callers cut their work into pieces that depend on the data alone, and BLAS runs each piece on one
thread. So results do not depend on the number of cores, and two thread pools never compete.

Ctrl-C can strike between any two calls, and the `threading` and `concurrent` modules may then lose
it or keep a lock. So only locks and queues that are written in C are used here.
"""

from __future__ import annotations

import os
from _thread import LockType, allocate_lock, get_ident, start_new_thread
from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import cache, partial
from itertools import product
from queue import SimpleQueue
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded before the controller looks)
from threadpoolctl import ThreadpoolController

_Piece = TypeVar("_Piece")
_Result = TypeVar("_Result")

_MOST_THREADS = 16  # unless more are asked for; memory, not arithmetic, is the limit by then
# Read once, as OpenMP does: a Dask LocalCluster sets it for its workers, and leaves it set here.
_ASKED = os.environ.get("OMP_NUM_THREADS", "")

_lock = allocate_lock()  # guards `_saved` and BLAS's setting
_holders: dict[object, int] = {}  # each call that keeps BLAS serial, with its thread
_saved: list[int] = []  # the libraries' own numbers of threads, while they are serial
_jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
_workers: list[int] = []


def thread_count() -> int:
    """Return the number of usable cores, or OMP_NUM_THREADS at import if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, int(_ASKED) if _ASKED.isdecimal() else _MOST_THREADS))


def slices(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into the fewest near-equal slices of at most `size` items."""
    pieces = -(-count // max(size, 1))
    return [slice(count * k // pieces, count * (k + 1) // pieces) for k in range(pieces)]


def parallel_map(work: Callable[[_Piece], _Result], pieces: Sequence[_Piece]) -> list[_Result]:
    """Return ``[work(piece) for piece in pieces]``, computed on all cores."""
    if len(pieces) < 2:
        return [work(piece) for piece in pieces]
    results: list[Any] = [None] * len(pieces)
    errors: list[BaseException] = []
    pending = iter(range(len(pieces)))

    def drain(busy: LockType) -> None:
        with busy:
            try:
                for k in pending:
                    if not errors:
                        results[k] = work(pieces[k])
            except BaseException as error:
                errors.append(error)

    def share() -> None:
        helpers = [allocate_lock() for _ in range(min(thread_count(), len(pieces)) - 1)]
        while len(_workers) < len(helpers):
            _workers.append(start_new_thread(_serve, (_jobs,)))
        for busy in helpers:  # the context carries np.errstate across
            _jobs.put(partial(copy_context().run, drain, busy))
        drain(allocate_lock())
        for busy in helpers:  # one that has yet to start will find nothing to do
            with busy:
                pass

    with_serial_blas(share)
    if errors:  # Ctrl-C goes before any other
        raise min(errors, key=lambda error: isinstance(error, Exception))
    return results


def with_serial_blas(work: Callable[[], _Result]) -> _Result:
    """Return ``work()``, with BLAS on one thread. The last call to end restores the setting.

    This is no context manager, since Ctrl-C can keep an ``__exit__`` from running.
    """
    call = object()
    try:
        _holders[call] = get_ident()
        _update_blas()
        return work()
    finally:
        try:
            _holders.pop(call, None)
            _update_blas()
        except BaseException:  # Ctrl-C, part way
            _update_blas()
            raise


def _serve(jobs: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        jobs.get()()


def _update_blas() -> None:
    """Make the setting agree with `_holders`. A second call completes one that was cut short."""
    with _lock:
        libraries, is_held = _blas(), bool(_holders)
        if is_held and not _saved:
            _saved[:] = [get_threads() for get_threads, _ in libraries]
        for (_, set_threads), count in zip(libraries, _saved, strict=False):
            set_threads(1 if is_held else count)
        if not is_held:
            _saved.clear()


@cache
def _blas() -> list[tuple[Any, Any]]:
    """Return the getter and setter of each process-wide pool: OpenBLAS as wheels ship it.

    threadpoolctl only finds them. Its own setter takes a lock, and obeys one thread alone.
    """
    found = ThreadpoolController().select(internal_api="openblas")
    libraries = [c.dynlib for c in found.select(threading_layer="pthreads").lib_controllers]
    names = product(("", "scipy_"), ["openblas_{}_num_threads"], ("", "64_", "_64"))
    return [
        (getattr(library, name.format("get")), getattr(library, name.format("set")))
        for name, library in product(map("".join, names), libraries)
        if hasattr(library, name.format("get"))
    ]


def _forget_other_threads() -> None:
    """Start afresh in a forked child, where only the thread that forked lives on."""
    global _jobs, _workers, _holders
    _jobs, _workers = SimpleQueue(), []
    _holders = {call: thread for call, thread in _holders.items() if thread == get_ident()}
    _lock.release()
    if _saved:
        _update_blas()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_other_threads
    )
