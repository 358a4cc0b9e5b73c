"""What every benchmark shares: timing in turns, one judge for all answers, and table output."""

import re
import time
import tracemalloc
from pathlib import Path

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

DOCS = Path(__file__).resolve().parent.parent / "docs"


def race(tasks, *, repeats=7, patience=3.0, pause=0.15):
    """Return ``{name: (least seconds, result)}`` for a dict of tasks.

    The tasks take turns, so that a busy spell hits them all. One that has used `patience` seconds
    is not run again.
    """
    times, results = {name: [] for name in tasks}, {}
    for _ in range(repeats):
        for name, task in tasks.items():
            if sum(times[name]) < patience:
                time.sleep(pause)  # lets the last task's threads stop spinning
                start = time.perf_counter()
                results[name] = task()
                times[name].append(time.perf_counter() - start)
    return {name: (min(times[name]), results[name]) for name in tasks}


def peak_bytes(task):
    """Return the most memory that Python and NumPy take while `task` runs."""
    tracemalloc.start()
    try:
        task()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def linear_objective(X, y, w, b, p=1.0):
    """Return the primal objective at C = 1, using nothing of svmopt."""
    return w @ w / 2 + np.sum(np.maximum(1 - y * (X @ w + b), 0) ** p)


def rbf_objective(X, y, gamma, support, coefficients, b):
    """Return the primal objective at C = 1 and p = 1, using nothing of svmopt."""
    blocks = (X[start : start + 1000] for start in range(0, X.shape[0], 1000))
    f = np.concatenate([rbf_kernel(B, X[support], gamma=gamma) @ coefficients for B in blocks])
    return coefficients @ f[support] / 2 + np.sum(np.maximum(1 - y * (f + b), 0))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def figure(value):
    """Return a time or a ratio to three significant digits, with no exponent."""
    return f"{value:,.{max(0, 2 - int(np.floor(np.log10(value))))}f}"


def table(header, rows):
    """Return a Markdown table whose columns after the first are right-aligned."""
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, rule, *rows))


def with_means(header, groups, worst=min):
    """Return a table of groups of (cells, ratios), each closed by its means and worst ratios."""
    rows = []
    for group in groups:
        rows += [
            [*cells, *(figure(r) + "×" if r else "" for r in ratios)] for cells, ratios in group
        ]
        if len(group) > 1:
            columns = [list(filter(None, c)) for c in zip(*(r for _, r in group), strict=True)]
            for title, of in (("Geometric mean", geometric_mean), ("Worst", worst)):
                cells = [f"**{figure(of(column))}×**" for column in columns]
                rows.append([f"**{title}**", *[""] * (len(header) - 1 - len(cells)), *cells])
    return table(header, rows)


def publish(name, text):
    """Replace what stands between ``<!-- name -->`` and ``<!-- end -->`` on the benchmarks page."""
    path = DOCS / "reference" / "benchmarks.md"
    pattern = re.compile(rf"<!-- {name} -->\n.*?<!-- end -->", re.DOTALL)
    new, count = pattern.subn(
        lambda _: f"<!-- {name} -->\n{text}\n<!-- end -->", path.read_text("utf-8")
    )
    if count != 1:
        raise SystemExit(f"{path} needs exactly one '<!-- {name} -->' ... '<!-- end -->' pair.")
    path.write_text(new, "utf-8")
