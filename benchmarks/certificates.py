"""What `certify` costs beside the solve that it checks, and what rechecking a saved proof costs."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from datasets import load
from measuring import peak_bytes, table, three_digits, time_tasks

from svmopt import RBF, SVM, certify, recheck, solve

#: The data set and the options of each certificate that is saved and rechecked.
SAVED = {
    "a1a, linear": ("a1a", {}),
    "a1a, linear, p = 1.5": ("a1a", {"p": 1.5}),
    "a9a, linear": ("a9a", {}),
    "a1a, RBF": ("a1a", {"kernel": RBF(0.05)}),
}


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


def rechecking(folder: Path) -> str:
    """Return a table of the time to save each certificate, and to recheck it in a new process."""
    rows = []
    with TemporaryDirectory() as scratch:
        path = Path(scratch) / "proof.json"
        command = [sys.executable, "-I", "-S", recheck.__file__, str(path)]
        for name, (data, options) in SAVED.items():
            certificate = certify(solve(SVM(*load(folder, data), **options)))
            tasks = {
                "save": partial(certificate.save, path),
                "recheck": partial(subprocess.check_output, command),
            }
            seconds = [timing.seconds for timing in time_tasks(tasks).values()]
            rows.append([name, *map(three_digits, (path.stat().st_size / 1e6, *seconds))])
    return table(["Problem", "File (MB)", "`save` (s)", "`recheck.py` (s)"], rows)
