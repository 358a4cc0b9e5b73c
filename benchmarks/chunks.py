"""A linear SVM on Parquet files that are too large for one process, solved with Dask.

Each line of the table is measured on a new cluster, by running this file as a script.
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from datasets import Matrix, gaussians, load
from distributed import Client
from measuring import table, three_digits

from svmopt import SVM, solve, verify

ROWS_PER_FILE = 100_000
CLUSTER = {
    "n_workers": 2,
    "threads_per_worker": 1,
    "memory_limit": "1.5GB",
    "dashboard_address": None,
}
RUNS = [(2_000_000, 1), (20_000_000, 1), (2_000_000, 2), (20_000_000, 2)]  # (rows, p)


def write_gaussians(folder: str, n: int) -> None:
    """Write n samples of two Gaussians to Parquet files in `folder`."""
    for k in range(n // ROWS_PER_FILE):
        X, y = gaussians(ROWS_PER_FILE, seed=k)
        frame = pd.DataFrame(X).add_prefix("x").assign(label=y.astype("int8"))
        frame.to_parquet(Path(folder, f"part-{k:04}.parquet"), use_dictionary=False)


def peak_memory() -> int:
    """Return the peak resident memory of this process in bytes. It needs Linux."""
    with open("/proc/self/status") as status:
        return 1024 * int(status.read().split("VmHWM:")[1].split()[0])


def solve_files(folder: str, n: int, p: int) -> tuple[float, int, float, int, int]:
    """Solve and verify an SVM on the first n rows of the files, on a new cluster.

    Returns the seconds, the passes over the data, the relative gap, and the peak bytes of the
    client and of the largest worker.
    """
    files = sorted(map(str, Path(folder).glob("*.parquet")))[: n // ROWS_PER_FILE]
    with Client(**CLUSTER) as client:
        start = time.perf_counter()
        frame = dd.read_parquet(files)
        svm = SVM(frame.drop(columns="label"), frame["label"], p=p)
        report = verify(solve(svm))
        seconds = time.perf_counter() - start
        assert report, report
        worker_peak = max(client.run(peak_memory).values())
        return seconds, svm.X.passes, report.relative_gap, peak_memory(), worker_peak


def measure(_: Path) -> str:
    """Return a table of time, passes and memory for each of the `RUNS`."""
    rows = []
    smallest_run = {}  # its seconds, by p
    with TemporaryDirectory() as folder:
        write_gaussians(folder, max(n for n, _ in RUNS))
        for n, p in RUNS:
            command = [sys.executable, __file__, folder, str(n), str(p)]
            seconds, passes, gap, client, worker = json.loads(subprocess.check_output(command))
            times = (
                three_digits(seconds),
                three_digits(seconds / smallest_run.setdefault(p, seconds)),
            )
            peaks = three_digits(client / 1e9), three_digits(worker / 1e9)
            rows.append([f"{n:,} × 50", p, passes, *times, f"{gap:.0e}", *peaks])
    header = "Gaussians", "p", "Passes", "Seconds", "Growth", "Gap", "Client (GB)", "Worker (GB)"
    return table(header, rows)


def _differences(X: Matrix, y: np.ndarray, cache_size: int) -> Iterator[tuple[float, int]]:
    """Solve on Dask arrays, for several p and chunkings.

    Yields the objective's relative difference from a solve in memory, and the number of passes.
    """
    rng = np.random.default_rng(0)
    n = len(y)
    weights = rng.choice([0, 0.5, 1, 3], n)
    unequal_sizes = tuple(np.diff(np.sort([0, n, *rng.choice(n, 39)])).tolist())
    layouts = [(slice(n), n), (slice(n), n // 7 + 1), (np.argsort(y), unequal_sizes)]
    for p in 1, 1.5, 2:
        known = solve(SVM(X, y, p=p, sample_weight=weights), tol=1e-10).objective
        for rows, chunks in layouts:
            D = da.from_array(X[rows], chunks=(chunks, -1), asarray=False)
            svm = SVM(D, y[rows], p=p, sample_weight=weights[rows])
            found = solve(svm, options={"cache_size": cache_size})
            assert verify(found)
            yield abs(found.objective / known - 1), svm.X.passes


def agreement(folder: Path) -> str:
    """Return a table of how far objectives on Dask data are from those in memory."""
    rows = []
    with Client(**CLUSTER):
        for name, cache_size in ("a9a", 1024), ("a9a", 4), ("magic04", 1024), ("magic04", 1):
            errors, passes = zip(*_differences(*load(folder, name), cache_size), strict=True)
            rows.append([name, cache_size, f"{max(errors):.0e}", f"{min(passes)} to {max(passes)}"])
    return table(["Data", "`cache_size` (MiB)", "Worst relative difference", "Passes"], rows)


if __name__ == "__main__":
    print(json.dumps(solve_files(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))))
