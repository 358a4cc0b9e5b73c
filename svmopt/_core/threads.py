"""Threads for work that releases the GIL: BLAS calls and compiled loops.

Callers cut their work into pieces that depend on the data alone, and BLAS runs each piece on one
thread. So results do not depend on the number of cores, and two thread pools never compete.

Ctrl-C can arrive between any two calls, and the `threading` and `concurrent` modules may then lose
it or keep a lock. So only locks and queues that are written in C are used here.
"""

from __future__ import annotations

import ctypes
import os
from _thread import LockType, allocate_lock, get_ident, get_native_id, start_new_thread
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import cache, partial
from itertools import product
from queue import SimpleQueue
from typing import TypeVar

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
_cores_of_worker: dict[int, set[int]] = {}  # by the system's id of each worker that has started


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
    results: dict[int, _Result] = {}
    errors: list[BaseException] = []
    pending = iter(range(len(pieces)))

    def drain(busy: LockType) -> None:
        """Compute pending pieces until none is left, and hold the lock `busy` meanwhile."""
        with busy:
            try:
                for k in pending:
                    if not errors:
                        results[k] = work(pieces[k])
            except BaseException as error:
                errors.append(error)

    def run_on_all_threads() -> None:
        """Compute the pieces on this thread and the workers, and wait until all are done."""
        helpers = [allocate_lock() for _ in range(min(thread_count(), len(pieces)) - 1)]
        while len(_workers) < len(helpers):
            _workers.append(start_new_thread(_serve, (_jobs,)))
        _keep_workers_apart()
        for busy in helpers:  # the context carries np.errstate across
            _jobs.put(partial(copy_context().run, drain, busy))
        drain(allocate_lock())
        for busy in helpers:  # one that has yet to start will find nothing to do
            with busy:
                pass

    with_serial_blas(run_on_all_threads)
    if errors:  # Ctrl-C takes priority over other errors
        raise min(errors, key=lambda error: isinstance(error, Exception))
    return [results[k] for k in range(len(pieces))]


def with_serial_blas(work: Callable[[], _Result]) -> _Result:
    """Return ``work()``, with BLAS limited to one thread while it runs.

    Of several overlapping calls, the last to end restores the setting. This is not a context
    manager, because Ctrl-C can keep an ``__exit__`` from running.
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
        except BaseException:  # Ctrl-C interrupted the update
            _update_blas()
            raise


def _serve(jobs: SimpleQueue[Callable[[], None]]) -> None:
    """Run the jobs of a queue for ever. This is the main loop of a worker thread."""
    _cores_of_worker[get_native_id()] = set()
    while True:
        jobs.get()()


def _keep_workers_apart() -> None:
    """Let the workers run on any of this thread's cores, except the one that it is running on.

    On a virtual machine, Linux tends to wake a thread on the core of the thread that woke it. The
    two would then take turns for many milliseconds, while another core is idle.
    """
    if not hasattr(os, "sched_setaffinity") or get_native_id() in _cores_of_worker:
        return
    cores = os.sched_getaffinity(0)
    cores = cores - {_c_library().sched_getcpu()} or cores
    for worker, before in list(_cores_of_worker.items()):
        if before != cores:
            _cores_of_worker[worker] = cores
            with suppress(OSError):  # a sandbox may forbid it
                os.sched_setaffinity(worker, cores)


@cache
def _c_library() -> ctypes.PyDLL:
    """Return the C library, whose functions are called without releasing the GIL."""
    return ctypes.PyDLL(None)


def _update_blas() -> None:
    """Limit BLAS to one thread while any `with_serial_blas` call runs, and otherwise restore it.

    If Ctrl-C interrupts this function, calling it again completes the change.
    """
    with _lock:
        libraries = _blas()
        is_held = bool(_holders)
        if is_held and not _saved:
            _saved[:] = [get_threads() for get_threads, _ in libraries]
        for (_, set_threads), count in zip(libraries, _saved, strict=False):
            set_threads(1 if is_held else count)
        if not is_held:
            _saved.clear()


@cache
def _blas() -> list[tuple[Callable[[], int], Callable[[int], None]]]:
    """Return the functions that get and set the number of threads of each loaded OpenBLAS.

    threadpoolctl only finds the libraries. Its own setter takes a lock, and affects only the
    calling thread.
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
    """Reset the thread pool in a forked child, where only the thread that forked exists."""
    global _jobs, _workers, _holders
    _jobs = SimpleQueue()
    _workers = []
    _cores_of_worker.clear()
    _holders = {call: thread for call, thread in _holders.items() if thread == get_ident()}
    _lock.release()
    if _saved:
        _update_blas()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_other_threads
    )
