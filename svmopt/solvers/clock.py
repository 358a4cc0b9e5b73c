"""The deadline, the step count and the progress bar of a running solver."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import TypeVar

_Result = TypeVar("_Result")


class Clock:
    """A solver's deadline, its count of `steps`, and its link to a progress bar.

    The deadline is `seconds` from now. `advance` is called with the fraction of the way to the
    tolerance `tol`, and a text.
    """

    def __init__(
        self, seconds: float, tol: float, advance: Callable[[float, str], None] | None = None
    ) -> None:
        self._deadline = time.perf_counter() + seconds
        self._tol = tol
        self._advance = advance or _ignore
        self._stops: list[bool] = []  # not empty once stopped; shared with each `part`
        self.steps = 0

    @property
    def remaining(self) -> float:
        """The seconds left until the deadline: negative after it, and 0 once stopped."""
        return 0.0 if self._stops else self._deadline - time.perf_counter()

    @property
    def expired(self) -> bool:
        """Whether the deadline has passed, or the work has been stopped."""
        return self.remaining <= 0

    def part(self, seconds: float = math.inf) -> Clock:
        """Return a clock for a subtask, with no progress bar and a limit of at most `seconds`."""
        other = Clock(min(seconds, self.remaining), self._tol)
        other._stops = self._stops
        return other

    def guard(self, work: Callable[[], _Result]) -> _Result:
        """Return ``work()``.

        If it raises, expire this clock and its parts, to stop other threads.
        """
        try:
            return work()
        except BaseException:
            self._stops.append(True)
            raise

    def __reduce__(self) -> tuple[Callable[[float, float], Clock], tuple[float, float]]:
        """Pickle the deadline as a wall-clock time, which other processes and machines share."""
        return _clock_until, (time.time() + self.remaining, self._tol)

    def announce(self, text: str) -> None:
        """Show `text` on the progress bar, at 0% progress."""
        self._advance(0.0, text)

    def report(self, gap: float, stage: str = "") -> None:
        """Move the progress bar to ``log(gap) / log(tol)``, and show the gap and the stage."""
        if 0 < gap < 1 and self._tol < 1:
            text = f"{stage}, gap {gap:.0e}" if stage else f"gap {gap:.0e}"
            self._advance(min(math.log(gap) / math.log(self._tol), 1), text)
        elif stage:
            self._advance(float(gap <= 0), stage)


def _clock_until(deadline: float, tol: float) -> Clock:
    """Return a clock that expires at the wall-clock time `deadline`."""
    return Clock(deadline - time.time(), tol)


def _ignore(fraction: float, detail: str) -> None:
    """Do nothing. This is the progress callback of a clock that has no progress bar."""
    pass
