"""What `certify` costs beside the native solve that it checks, on a9a.

Usage: python benchmarks/certificates.py DATA_FOLDER
"""

import argparse
import lzma
import time
import tracemalloc
from functools import partial
from pathlib import Path

from sklearn.datasets import load_svmlight_file

from svmopt import RBF, SVM, certify, solve

SETTINGS = [("linear", None, 1e-8), ("RBF, gamma 0.05", RBF(0.05), 1e-6)]
HEADER = [
    "Kernel",
    "tol",
    "solve (s)",
    "certify (s)",
    "certify / solve",
    "certify peak (MB)",
    "Proved relative gap",
    "Undecided rows",
]


def fastest(work, repeats):
    """Return the result of `work` and its least time, after one run that compiles and warms up."""
    result, times = work(), []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return result, min(times)


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(svm, tol, repeats):
    solution, solving = fastest(partial(solve, svm, "native", tol=tol), repeats)
    proof, proving = fastest(partial(certify, solution), repeats)
    return [
        f"{tol:g}",
        f"{solving:.3f}",
        f"{proving:.3f}",
        f"{proving / solving:.2f}",
        f"{peak_bytes(partial(certify, solution)) / 1e6:.0f}",
        f"{(proof.upper - proof.lower) / proof.upper:.1e}",
        f"{len(proof.undecided):,}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds a9a.xz")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each (default 3)")
    arguments = parser.parse_args()
    if not (path := arguments.data / "a9a.xz").is_file():
        parser.error(f"{path} does not exist. Give the folder that holds a9a.xz.")
    if arguments.repeats < 1:
        parser.error(f"--repeats must be at least 1, not {arguments.repeats}.")
    with lzma.open(path) as file:
        X, y = load_svmlight_file(file)

    n, d = X.shape
    print(f"a9a, {n:,} x {d}, C = 1. Its kernel matrix would take {8e-6 * n * n:,.0f} MB.\n")
    print("|", " | ".join(HEADER), "|")
    print("| --- |" + " ---: |" * (len(HEADER) - 1))
    for name, kernel, tol in SETTINGS:
        cells = measure(SVM(X, y, kernel=kernel), tol, arguments.repeats)
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
