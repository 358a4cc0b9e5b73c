"""Make Ctrl-C raise KeyboardInterrupt while a cvxpy backend runs.

OSQP, ECOS and SCS take the signal from Python, and cvxpy reports that as an ordinary failure.
Clarabel stops only for a callback. PIQP has none and cvxpy hides those of HiGHS, so these two
run to their end before Python raises.
"""

from __future__ import annotations

import ctypes
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from typing import Any, TextIO

import cvxpy as cp

from svmopt._core.interrupts import interrupt_deferred
from svmopt.duality import internals

# How each backend that takes the signal says so, by its own status code.
_WAS_INTERRUPTED: dict[str, Callable[[Any], bool]] = {
    cp.ECOS: lambda result: result["info"]["exitFlag"] == -4,
    cp.OSQP: lambda result: result.info.status_val == 10,
    cp.SCS: lambda result: result["info"]["status_val"] == -5,
}
# What OSQP and SCS print even when they are not verbose.
_UNWANTED_OUTPUT = ("Polishing not needed", "Solver interrupted", "Failure:interrupted")
# How often to repeat a signal, and to look for one that came just before the wait began.
# The second is long, because each look leaves a gap in which a signal can be missed.
_REPEAT_SECONDS = 0.002
_WAIT_SECONDS = 1.0
_HANDOVER_SECONDS = 1e-5  # any sleep gives the core back to the main thread


def _receives_signals() -> bool:
    """Return whether this is the main thread, which gets signals, and Python is not exiting."""
    main = threading.main_thread()
    return threading.current_thread() is main and main.is_alive()


@contextmanager
def panics_as_errors() -> Iterator[None]:
    """Turn a panic in Clarabel's Rust code, which is no `Exception`, into cvxpy's SolverError."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # its class cannot be imported
            raise
        raise cp.SolverError(f"Solver 'CLARABEL' failed: {error}. Try another solver.") from None


@panics_as_errors()
def run_clarabel(set_up: Callable[[], Any]) -> Any:
    """Return the result of the Clarabel solver object that `set_up` makes.

    It runs in a thread, since it swallows what a signal raises inside its callback.
    """
    backend = set_up()
    if not _receives_signals():
        return backend.solve()
    stop = threading.Event()
    backend.set_termination_callback(lambda _: stop.is_set())
    with ThreadPoolExecutor(1) as pool:
        try:
            with interrupt_deferred():  # a thread that is half started would block the exit
                solving = pool.submit(backend.solve)
            return solving.result()
        finally:
            stop.set()


def _run_clarabel_for_cvxpy(
    solver: Any,
    data: Any,
    warm_start: bool,
    verbose: bool,
    solver_opts: Any,
    solver_cache: Any = None,
) -> Any:
    """Run Clarabel on cvxpy's data. A warm start is left to cvxpy, which keeps the solver."""
    if warm_start:
        with panics_as_errors():
            return solver.solve_via_data(data, warm_start, verbose, solver_opts, solver_cache)
    if solver_cache:
        solver_cache.clear()  # a later warm start must not take up an older solve
    return run_clarabel(partial(internals.clarabel_for, solver, data, verbose, solver_opts))


class _HandlerKeeper:
    """A context that puts the process's SIGINT handler back when the last of its users leaves.

    A backend saves the old handler in one global. So the second of two overlapping solves saves
    the backend's own, and would leave that in place. `signal.signal` works in the main thread
    only, so the handler is read and set through Python's C API.
    """

    _get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
    _set = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
        ("PyOS_setsig", ctypes.pythonapi)
    )

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._handler: int | None = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._handler = self._get(signal.SIGINT)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._set(signal.SIGINT, self._handler)


_handler_kept = _HandlerKeeper()


def _run_signal_catching_backend(solver: Any, *arguments: Any, **named: Any) -> Any:
    """Run OSQP, ECOS or SCS and return its result, or raise KeyboardInterrupt after Ctrl-C."""

    def solve() -> Any:
        """Run the backend, and then restore Python's handler of SIGINT."""
        with _handler_kept:
            return solver.solve_via_data(*arguments, **named)

    if _receives_signals():  # one thread alone may swap the stream, or it would not be put back
        with redirect_stdout(_FilteredStream(sys.stdout)):  # type: ignore[type-var]
            result = (
                _run_with_repeated_sigint(solve) if hasattr(signal, "sigtimedwait") else solve()
            )
    else:
        result = solve()
    if _WAS_INTERRUPTED[solver.name()](result):
        raise KeyboardInterrupt
    return result


def _run_with_repeated_sigint(solve: Callable[[], Any]) -> Any:
    """Return ``solve()``, run in a thread. After Ctrl-C, resend SIGINT until it returns.

    A backend forgets a signal that comes as it factors or polishes. SIGURG, which is harmless,
    tells the main thread that the solve has ended.
    """
    ready = threading.Event()
    main_thread = threading.get_ident()
    is_interrupted = False

    def solve_when_ready() -> Any:
        """Return ``solve()``, once the main thread has begun to wait for signals."""
        ready.wait()
        time.sleep(_HANDOVER_SECONDS)  # waking may have taken the main thread's core
        return solve()

    with interrupt_deferred() as pending, ExitStack() as stack:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        solving = stack.enter_context(ThreadPoolExecutor(1)).submit(solve_when_ready)
        solving.add_done_callback(lambda _: signal.pthread_kill(main_thread, signal.SIGURG))
        ready.set()
        while not solving.done():
            seconds = _REPEAT_SECONDS if is_interrupted or pending else _WAIT_SECONDS
            received = signal.sigtimedwait([signal.SIGINT, signal.SIGURG], seconds)
            is_interrupted |= bool(pending or (received and received.si_signo == signal.SIGINT))
            if is_interrupted:
                signal.raise_signal(signal.SIGINT)
        if is_interrupted:
            signal.raise_signal(signal.SIGINT)  # the handler is Python's again
    return solving.result()


class _FilteredStream:
    """An output stream that drops what OSQP and SCS print unasked, and passes all else on."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        """Write `text` unless it is a backend's unwanted message, and return its length."""
        return len(text) if text.startswith(_UNWANTED_OUTPUT) else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


#: For each backend that needs one, the function that runs it in the place of cvxpy's.
RUNNERS = {
    **dict.fromkeys(_WAS_INTERRUPTED, _run_signal_catching_backend),
    cp.CLARABEL: _run_clarabel_for_cvxpy,
}
