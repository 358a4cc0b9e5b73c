"""The time of every public call on a small and a large input, beside that of its closest peer."""

import re
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import public_calls
from datasets import Source
from examples import Example
from measuring import table, three_digits, time_tasks
from public_calls import Call
from sklearn.exceptions import ConvergenceWarning

import svmopt

PARTS = {
    "solving": public_calls.SOLVING,
    "modeling": public_calls.MODELING,
    "checking": public_calls.CHECKING,
    "studies": public_calls.STUDIES,
    "estimators": public_calls.ESTIMATORS,
    "files": public_calls.FILES,
    "plots": public_calls.PLOTS,
    "commands": public_calls.COMMANDS,
}
SMALL_SET = "ionosphere"
SMALL_ROWS = 100  # or half the rows of the large input, if that is less
LARGE_SET = "a9a.t"
HEADER = ["Call", "Peer", "Small (ms)", "Speed-up", "Large rows", "Large (ms)", "Speed-up"]


def _cells(call: Call, example: Example) -> list[str]:
    """Time a call and any peer on one example, and return its time and speed-up as table cells."""
    tasks = {"ours": call.ours(example)}
    if call.peer:
        tasks["peer"] = call.peer(example)
    # The first run may load a library, so a second follows even if the first used the budget.
    timings = time_tasks(tasks, repeats=5, least_repeats=2, budget=0.2, pause=0.01)
    seconds = timings["ours"].seconds
    speedup = f"{three_digits(timings['peer'].seconds / seconds)}×" if call.peer else ""
    return [three_digits(1e3 * seconds), speedup]


def _untimed_names() -> list[str]:
    """Return the public names, other than errors and warnings, that no call's title has."""
    words = {
        word for part in PARTS.values() for call in part for word in re.findall(r"\w+", call.title)
    }
    return [
        name
        for name in svmopt.__all__
        if name not in words and not name.endswith(("Error", "Warning"))
    ]


def measure(source: Source, parts: Sequence[str]) -> str:
    """Return the table of the calls of these `PARTS`, and print each line on the way."""
    lines = []
    with (
        TemporaryDirectory() as scratch,
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):

        @cache
        def example(name: str, rows: int) -> Example:
            """Return so many rows of a data set, with a folder of their own."""
            return Example(*source.binary(name, rows), Path(mkdtemp(dir=scratch)))

        for call in (call for part in parts for call in PARTS[part]):
            small = example(SMALL_SET, min(SMALL_ROWS, call.rows // 2))
            large = example(LARGE_SET, call.rows)
            figures = [*_cells(call, small), f"{len(large.y):,}", *_cells(call, large)]
            lines.append([call.title, call.peer_title, *figures])
            print(*filter(None, lines[-1]), sep="  ", flush=True)
    untimed = _untimed_names()
    return table(HEADER, lines) + (f"\n\nNot timed: {', '.join(untimed)}." if untimed else "")
