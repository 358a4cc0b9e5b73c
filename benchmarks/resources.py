"""Growth with size, peak memory and start-up time. Each figure comes from a fresh process."""

import json
import subprocess
import sys
from pathlib import Path

from measuring import table, three_digits

# Each script runs inside _TEMPLATE, which defines peak() and seconds(task), and prints `result`.
_GROWTH = """
from datasets import gaussians
from svmopt import SVM, solve
solve(SVM(*gaussians(2000)))
before = peak()
X, y = gaussians({n})
times = [seconds(lambda: solve(SVM(X, y), "native", tol=1e-8)) for _ in range(3)]
result = min(times), (peak() - before) / X.nbytes
"""
_KERNEL = """
from datasets import load
from svmopt import RBF, SVM, solve
svm = SVM(*load({folder!r}, "news20"), kernel=RBF(1))
before = peak()
result = seconds(lambda: solve(svm, "native", options={{"cache_size": {cache}}})), peak() - before
"""
_SEARCH = """
from datasets import dense_subsample
from svmopt import RBF, SVM, cross_validate
svm = SVM(*dense_subsample({folder!r}, "a9a", {n}), kernel=RBF(1))
before = peak()
result = seconds(lambda: cross_validate(svm, [0.1, 1, 10], gammas=[0.01, 0.1])), peak() - before
"""
_START = """
result = [seconds(lambda: exec("from svmopt import RBF, SVM, solve"))]
from numpy.random import default_rng
from svmopt import RBF, SVM, solve
X = default_rng(0).normal(size=(200, 5))
for kernel in None, RBF(0.2):
    result.append(seconds(lambda: solve(SVM(X, X[:, 0] > X[:, 1] ** 2, kernel=kernel))))
"""
_SCIPY = 'result = [seconds(lambda: [__import__("scipy.sparse"), __import__("scipy.linalg")])]'
_TEMPLATE = """
import json, time
def peak():
    with open("/proc/self/status") as status:
        return 1024 * int(status.read().split("VmHWM:")[1].split()[0])
def seconds(task):
    start = time.perf_counter()
    task()
    return time.perf_counter() - start
{}
print(json.dumps(result))
"""


def _run(script: str) -> list[float]:
    """Run a script in a new Python process, and return the value of its variable `result`."""
    command = [sys.executable, "-c", _TEMPLATE.format(script)]
    here = Path(__file__).parent
    return json.loads(subprocess.check_output(command, cwd=here))


def growth(folder: Path) -> str:
    """Return a table of a linear solve's time and memory at 100,000 and 1,000,000 rows."""
    runs = {n: _run(_GROWTH.format(n=n)) for n in (100_000, 1_000_000)}
    rows = [
        [
            f"{n:,} × 50",
            three_digits(seconds),
            three_digits(seconds / runs[100_000][0]),
            three_digits(memory),
        ]
        for n, (seconds, memory) in runs.items()
    ]
    return table(["Gaussians", "Seconds", "Growth", "Peak memory over X, counting X"], rows)


def cache(folder: Path) -> str:
    """Return a table of an RBF solve's time and memory at two sizes of the kernel cache."""
    absolute = str(folder.resolve())
    runs = {size: _run(_KERNEL.format(folder=absolute, cache=size)) for size in (1024, 256)}
    rows = [
        [size, three_digits(seconds), three_digits(peak / 2**20)]
        for size, (seconds, peak) in runs.items()
    ]
    return table(["`cache_size` (MiB)", "Seconds", "Rise of the peak (MiB)"], rows)


def search(folder: Path) -> str:
    """Return a table of the time and memory of `cross_validate` as the rows grow."""
    absolute = str(folder.resolve())
    runs = {n: _run(_SEARCH.format(folder=absolute, n=n)) for n in (2000, 8000, 20_000)}
    rows = [
        [f"{n:,}", three_digits(seconds), three_digits(peak / 1e6)]
        for n, (seconds, peak) in runs.items()
    ]
    return table(["Rows of a9a", "Seconds", "Rise of the peak (MB)"], rows)


def start(folder: Path) -> str:
    """Return a table of the time to import `solve`, and of the first solves in a process."""
    runs = [_run(_START) + _run(_SCIPY) for _ in range(7)]
    *ours, scipy = map(min, zip(*runs, strict=True))
    steps = ["Importing `solve`", "First linear solve", "Then the first RBF solve", "All three"]
    times = zip(steps, [*ours, sum(ours)], strict=True)
    rows = [[step, three_digits(seconds), three_digits(seconds / scipy)] for step, seconds in times]
    return table(
        ["In a new process", "Seconds", "Over importing scipy.sparse and scipy.linalg"], rows
    )
