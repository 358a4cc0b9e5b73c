"""What `certify` costs beside the native solve that it checks, on a9a."""

from functools import partial
from pathlib import Path

from datasets import load
from measuring import peak_bytes, table, three_digits, time_tasks

from svmopt import RBF, SVM, certify, solve


def measure(folder: Path) -> str:
    """Return a table of the time, memory and proved gap of `certify`, with and without a kernel."""
    rows = []
    for name, kernel, tol in (("Linear", None, 1e-8), ("RBF", RBF(0.05), 1e-6)):
        solving = partial(solve, SVM(*load(folder, "a9a"), kernel=kernel), "native", tol=tol)
        proving = partial(certify, solving())
        timings = time_tasks({"solve": solving, "certify": proving})
        base = timings["solve"].seconds
        seconds, certificate = timings["certify"]
        costs = map(three_digits, (seconds, base, seconds / base, peak_bytes(proving) / 1e6))
        gap = 1 - certificate.lower / certificate.upper
        rows.append([name, *costs, f"{gap:.0e}", f"{len(certificate.undecided):,}"])
    costs = ["`certify` (s)", "`solve` (s)", "Ratio", "Peak (MB)"]
    return table(["Kernel", *costs, "Proved relative gap", "Undecided rows"], rows)
