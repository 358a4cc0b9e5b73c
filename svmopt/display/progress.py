"""A progress bar that appears only for long work, in a terminal or a notebook."""

import os
import sys
from _thread import LockType, allocate_lock, start_new_thread
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from svmopt.display.words import printable

#: Seconds of work before a bar appears.
DELAY = 1.5

_bars: list[LockType] = []  # only the first is drawn, so that nested or forked work draws none


@contextmanager
def progress(title: str) -> Iterator[Callable[[float, str], None]]:
    """Yield a function ``advance(fraction_done, detail)`` that updates a progress bar on stderr.

    It is drawn in a terminal or a notebook, never in a pipe or a log, and is erased at the end.
    """
    state = (0.0, "")

    def advance(fraction: float, detail: str) -> None:
        """Record the fraction of the work that is done, and the text to show beside the bar."""
        nonlocal state
        state = (fraction, detail)

    if _bars or not _is_interactive():
        yield advance
        return
    # Bare locks, since Ctrl-C can leave those of the `threading` module in any state.
    working = allocate_lock()
    painting = allocate_lock()
    process = os.getpid()
    try:
        _bars.append(working)
        with working:
            if _bars[0] is working:  # and not that of a thread that began at the same moment
                start_new_thread(_paint, (title, lambda: state, working, painting))
            yield advance
    finally:
        _bars.remove(working)
        if os.getpid() == process:  # a forked child has no painter to wait for
            with painting:
                pass


def _is_interactive() -> bool:
    """Return whether standard error is a terminal or a notebook."""
    try:
        return type(sys.stderr).__module__.startswith("ipykernel") or sys.stderr.isatty()
    except (AttributeError, ValueError):  # None, a logger that stands in for it, or closed
        return False


def _paint(
    title: str, state: Callable[[], tuple[float, str]], working: LockType, painting: LockType
) -> None:
    """Wait `DELAY` seconds, then draw the bar until the lock `working` is released.

    This runs on its own thread, and holds the lock `painting` until the bar is erased.
    """
    with painting:
        if not working.acquire(timeout=DELAY):
            _redraw(title, state, working)


def _redraw(title: str, state: Callable[[], tuple[float, str]], working: LockType) -> None:
    """Redraw the bar four times a second until the lock `working` is released, then erase it.

    It uses carriage returns, which work in notebooks without widgets.
    """
    from rich.console import Console
    from rich.progress_bar import ProgressBar

    console = Console(file=sys.stderr, force_jupyter=False, force_terminal=True)
    width = console.width - 1
    room = max(width - 20, 0)  # beside the bar
    while True:
        fraction, detail = state()
        with console.capture() as bar:
            console.print(ProgressBar(total=1, completed=fraction, width=20), end="")
        text = printable(f" {fraction:4.0%} {title}: {detail}")[:room]
        sys.stderr.write(f"\r{bar.get()}{text:<{room}}")
        sys.stderr.flush()
        if working.acquire(timeout=0.25):
            break
    sys.stderr.write(f"\r{'':<{width}}\r")
    sys.stderr.flush()
