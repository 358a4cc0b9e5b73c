"""Running folds through joblib, and bringing their warnings back."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from svmopt.errors import AccuracyWarning

_lock = threading.Lock()
_logs: dict[int, list[Warning]] = {}  # by thread
_diversion = ExitStack()


def spread(work: Callable[..., Any], tasks: Sequence[Any], n_jobs: int | None) -> Iterable[Any]:
    """Return ``work(*task)`` for each task, in order, through the backend that joblib is set to."""
    streams = get_active_backend(prefer="threads")[0].supports_return_generator
    # Threads share the data and the compiled loops, and the solver releases the GIL.
    run = Parallel(n_jobs, prefer="threads", return_as="generator" if streams else "list")
    return run(delayed(work)(*task) for task in tasks)


@contextmanager
def recorded_warnings() -> Iterator[list[Warning]]:
    """Yield a list that collects this thread's warnings.

    ``warnings.catch_warnings`` swaps the state of the whole process, so threads share one: the
    first to arrive opens it and the last to leave closes it.
    """
    with _lock:
        if not _logs:
            _diversion.enter_context(warnings.catch_warnings())
            warnings.simplefilter("always", AccuracyWarning)
            show = warnings.showwarning

            def divert(message: Any, *details: Any, **more: Any) -> None:
                if (log := _logs.get(threading.get_ident())) is None:
                    show(message, *details, **more)
                else:
                    log.append(message)

            warnings.showwarning = divert
        caught = _logs[threading.get_ident()] = []
    try:
        yield caught
    finally:
        with _lock:
            del _logs[threading.get_ident()]
            if not _logs:
                _diversion.close()
