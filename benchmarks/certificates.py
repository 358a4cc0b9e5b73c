"""What `certify` costs beside the native solve that it checks, on a9a."""

from functools import partial

from datasets import load
from measuring import figure, peak_bytes, race, table

from svmopt import RBF, SVM, certify, solve


def measure(folder):
    rows = []
    for name, kernel, tol in (("Linear", None, 1e-8), ("RBF", RBF(0.05), 1e-6)):
        solving = partial(solve, SVM(*load(folder, "a9a"), kernel=kernel), "native", tol=tol)
        proving = partial(certify, solving())
        (base, _), (seconds, proof) = race({"solve": solving, "certify": proving}).values()
        costs = map(figure, (seconds, base, seconds / base, peak_bytes(proving) / 1e6))
        rows.append(
            [name, *costs, f"{1 - proof.lower / proof.upper:.0e}", f"{len(proof.undecided):,}"]
        )
    costs = ["`certify` (s)", "`solve` (s)", "Ratio", "Peak (MB)"]
    return table(["Kernel", *costs, "Proved relative gap", "Undecided rows"], rows)
