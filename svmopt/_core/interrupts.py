"""Deferring Ctrl-C around code that would lose the interrupt or hang on it."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def interrupt_deferred() -> Iterator[list[tuple[int, FrameType | None]]]:
    """Defer Ctrl-C until the ``with`` block ends. Yields a list of the signals received."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield []
        return
    pending: list[tuple[int, FrameType | None]] = []
    signal.signal(signal.SIGINT, lambda number, frame: pending.append((number, frame)))
    try:
        yield pending
    finally:
        signal.signal(signal.SIGINT, handler)
        if pending:
            handler(*pending[0])
