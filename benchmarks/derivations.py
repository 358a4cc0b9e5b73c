"""What `derive` costs beside Clarabel's solve, and how that grows with the non-zeros of X."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
from datasets import Data, Source, gaussians
from measuring import peak_bytes, table_with_means, three_digits, time_tasks
from scipy import sparse

import svmopt

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from cases import variants

#: A function from X and y to a problem.
Model = Callable[..., cp.Problem | svmopt.SVM]

ROWS = 10_000
REPEATS = 3
TIME_LIMIT = 15  # seconds for Clarabel. A solve that it cuts short overstates derive's share.
GROWTH = 10  # the larger data has so many times the rows and the non-zeros
PER_ROW = 50  # non-zeros
#: Models that take sparse X as they are written.
GROWING = [svmopt.SVM, variants.hinge, variants.group_lasso, variants.fused, variants.logistic]


def _derive(problem: cp.Problem | svmopt.SVM) -> tuple[str, cp.Problem]:
    """Derive a problem's dual, and return the printed derivation and the dual."""
    derivation = svmopt.derive(problem)
    return str(derivation), derivation.dual


def _seconds(model: Model, data: Data) -> float:
    """Return the least time of `_derive`. Each run gets a new problem, with nothing cached."""
    problems = [model(*data) for _ in range(REPEATS)]
    tasks = {"derive": lambda: _derive(problems.pop())}
    return time_tasks(tasks, repeats=REPEATS, pause=0)["derive"].seconds


def share(source: Source) -> str:
    """Return a table of the time to derive each variant, over Clarabel's own time to solve it."""
    data = source.binary("magic04", ROWS)
    rows = []
    for model in variants.MULTIPLIERS:
        seconds = _seconds(model, data)
        problem = model(*data)
        compiled, chain, _ = problem.get_problem_data("CLARABEL", solver_opts={})
        result = chain.solve_via_data(problem, compiled, solver_opts={"time_limit": TIME_LIMIT})
        times = [three_digits(1e3 * time) for time in (seconds, result.solve_time)]
        cells = [model.__name__, *times, str(result.status)]
        rows.append((cells, [seconds / result.solve_time]))
        print(*cells, sep="  ", flush=True)
    header = ["Model", "`derive` (ms)", "Clarabel (ms)", "Its status", "Share"]
    return table_with_means(header, [rows], max)


def _sparse_rows(n: int) -> Data:
    """Return n random rows of n columns, with about `PER_ROW` non-zeros in each, and labels."""
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, n), density=min(PER_ROW / n, 1), format="csr", rng=rng)
    return X, rng.choice([-1.0, 1.0], n)


def growth(source: Source) -> str:
    """Return a table of how much the time and the peak memory of `derive` grow with the data."""
    n = min(ROWS, source.max_rows)
    rows = []
    for kind, draw in (("dense", partial(gaussians, d=PER_ROW)), ("sparse", _sparse_rows)):
        sizes = [draw(n), draw(GROWTH * n)]
        for model in GROWING:
            seconds = [_seconds(model, data) for data in sizes]
            peaks = [peak_bytes(partial(_derive, model(*data))) for data in sizes]
            costs = [three_digits(1e3 * seconds[1]), three_digits(peaks[1] / 1e6)]
            ratios = [larger / smaller for smaller, larger in (seconds, peaks)]
            rows.append(([f"{model.__name__}, {kind}", *costs], ratios))
    costs = [f"{GROWTH * n:,} rows (ms)", "Peak (MB)"]
    return table_with_means(["Model", *costs, "Growth of time", "Growth of memory"], [rows], max)


PARTS = {"share": share, "growth": growth}


def measure(source: Source, parts: Sequence[str]) -> str:
    """Return the tables of these `PARTS`."""
    return "\n\n".join(PARTS[part](source) for part in parts)
