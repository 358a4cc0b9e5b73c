"""The longest time that `solve_exact` takes on 100 rows, from the arrays to the checked answer."""

import math
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from measuring import table, three_digits
from sklearn.metrics.pairwise import rbf_kernel

from svmopt import SVM, NotSeparableError, Polynomial, Precomputed, solve_exact

ROWS = 100
SEEDS = range(5)
LOSSES = {"p = 1": {"p": 1}, "p = 2": {"p": 2}, "Hard margin": {"C": math.inf}}


def floats(rng: np.random.Generator, y: np.ndarray, d: int) -> np.ndarray:
    """Draw d Gaussian features whose mean depends on the label y."""
    return rng.normal(size=(ROWS, d)) + y[:, None] / math.sqrt(d)


def integers(rng: np.random.Generator, y: np.ndarray, d: int) -> np.ndarray:
    """Draw d small integer features whose mean depends on the label y."""
    return np.round(2 * floats(rng, y, d))


def noise(rng: np.random.Generator, y: np.ndarray, d: int) -> np.ndarray:
    """Draw d integer features from -2 to 2, which ignore the label y."""
    return rng.integers(-2, 3, size=(ROWS, d))


def gaussian(rng: np.random.Generator, y: np.ndarray, d: int) -> np.ndarray:
    """Draw the RBF kernel matrix of d Gaussian features."""
    return rbf_kernel(floats(rng, y, d))


#: By title: the function that draws X, the number of features, and the kernel.
KINDS = {
    "Integers, 2 features": (integers, 2, None),
    "Integers, 50 features": (integers, 50, None),
    "Integers with many ties, random labels": (noise, 2, None),
    "17-digit floats, 2 features": (floats, 2, None),
    "17-digit floats, 10 features": (floats, 10, None),
    "Integers, 3 features, degree 3": (integers, 3, Polynomial(3)),
    "Integers, 2 features, degree 10": (integers, 2, Polynomial(10)),
    "17-digit floats, 4 features, degree 2": (floats, 4, Polynomial(2)),
    "17-digit floats, 3 features, degree 3": (floats, 3, Polynomial(3)),
    "17-digit Gaussian matrix, precomputed": (gaussian, 5, Precomputed()),
}


def problem(kind: str, seed: int) -> dict[str, object]:
    """Return the arguments of `SVM` for a random problem of one of the `KINDS`."""
    draw, d, kernel = KINDS[kind]
    y = np.resize([1, -1], ROWS)
    return {"X": draw(np.random.default_rng(seed), y, d), "y": y, "kernel": kernel}


def seconds(arguments: dict[str, object]) -> float:
    """Return the time to state ``SVM(**arguments)`` and solve it exactly."""
    start = time.perf_counter()
    with suppress(NotSeparableError):  # which is an exact answer too
        solve_exact(SVM(**arguments))
    return time.perf_counter() - start


def measure(folder: Path) -> str:
    """Return a table of the longest time over the seeds, for each kind of data and each loss."""

    def worst(kind: str, loss: dict[str, float]) -> str:
        """Return the longest time over the seeds, as a table cell."""
        return three_digits(max(seconds(problem(kind, seed) | loss) for seed in SEEDS))

    rows = [[kind, *(worst(kind, loss) for loss in LOSSES.values())] for kind in KINDS]
    return table([f"{ROWS} rows", *(f"{name} (s)" for name in LOSSES)], rows)
