"""Reproduce published SVM results, and write them into docs/reference/benchmarks.md.

Usage: python benchmarks/published.py DATA_FOLDER

The exit status is 1 if a value disagrees.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from datasets import dense, libsvm
from measuring import publish, table

from svmopt import RBF, SVM, Polynomial, Solution, solve

# Data, its label in the table, the settings that differ from LIBSVM's defaults, and what was
# published: the objective, rho = -b, support vectors, those at the bound, and correct predictions.
RUNS = [
    ("heart_scale", "defaults", {}, 100.877286, 0.424632, 132, 107, 234),
    ("heart_scale", "γ 0.07", {"gamma": 0.07}, 101.855060, 0.426412, 130, 107, None),
    ("a1a", "defaults", {}, 673.031415, 0.628337, 754, 722, 25875),
    ("a1a", "γ 0.05", {"gamma": 0.05}, None, None, 691, 585, None),
    ("a1a", "linear, C 0.05", {"gamma": None, "C": 0.05}, None, None, 675, 633, None),
    ("svmguide1", "defaults", {}, 1061.528918, -0.495266, 3053, 722, 2677),
    ("svmguide1", "scaled", {"scaled": True}, 507.307046, 2.627039, 630, 621, 3846),
    ("svmguide1", "scaled, C 2, γ 2", {"scaled": True, "C": 2, "gamma": 2}, *[None] * 4, 3875),
    ("svmguide3", "defaults", {}, 545.901031, -0.985060, 570, 552, 1),
    ("svmguide3", "weight 3.1993 on +1", {"weight": 3.1993}, 1402.089020, -3.212808, 984, 973, 29),
    ("svmguide3", "scaled", {"scaled": True}, *[None] * 4, 5),
    (
        "svmguide3",
        "scaled, C 128, γ 0.125",
        {"scaled": True, "C": 128, "gamma": 0.125},
        *[None] * 4,
        36,
    ),
]
TEST_FILES = {
    "heart_scale": "heart_scale",
    "a1a": "a1a.t",
    "svmguide1": "svmguide1.t",
    "svmguide3": "svmguide3_all",
}

# The problem, then its exact objective, b and alpha.
CLOSED_FORMS = {
    "x = 1 against x = -1, RBF, γ 1": (
        SVM([[1], [-1]], [1, -1], kernel=RBF(1)),
        1 + math.exp(-4),
        0,
        [1, 1],
    ),
    "(3, 3) and (4, 3) against (1, 1), hard margin": (
        SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=math.inf),
        1 / 4,
        -2,
        [1 / 4, 0, 1 / 4],
    ),
    "XOR, (1 + x·z)², hard margin": (
        SVM([[1, 1], [1, -1], [-1, 1], [-1, -1]], [-1, 1, 1, -1], C=math.inf, kernel=Polynomial(2)),
        1 / 4,
        0,
        [1 / 8] * 4,
    ),
}


def svm_scale(X: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """Return X and `others` scaled as LIBSVM's svm-scale does it, with the ranges of X.

    Each column maps to [-1, 1], constant columns are dropped, and six digits are kept.
    """
    low = X.min(axis=0)
    high = X.max(axis=0)
    keep = high > low
    width = np.where(keep, high - low, 1)
    six_digits = np.vectorize(lambda value: float(f"{value:.6g}"))
    return [six_digits(2 * (Z - low) / width - 1)[:, keep] for Z in (X, *others)]


def support_counts(solution: Solution) -> tuple[tuple[int, int], tuple[int, int]]:
    """Return the (least, greatest) number of support vectors, and of those with alpha = C.

    They are ranges because duplicate rows can share their alpha in any way.
    """
    svm = solution.svm
    rows = np.c_[dense(svm.X), svm.y]
    duplicates = np.unique(rows, axis=0, return_inverse=True)[1]
    share = solution.alpha / (svm.C * svm.sample_weight)
    filled = np.bincount(duplicates, share).round(12)  # as if the duplicates were filled one by one
    support = int(np.ceil(filled).sum()), np.count_nonzero(share)
    at_bound = np.count_nonzero(share == 1), int(np.floor(filled).sum())
    return support, at_bound


def reproduce(
    folder: Path,
    name: str,
    *,
    C: float = 1.0,
    gamma: float | str | None = "default",
    scaled: bool = False,
    weight: float = 1.0,
) -> tuple[tuple, int]:
    """Solve one of the `RUNS`, and return our five values for it and the number of test rows.

    `weight` is that of class +1, and ``gamma=None`` means the linear kernel.
    """
    X, y = libsvm(folder, name)
    X_test, y_test = libsvm(folder, TEST_FILES[name], X.shape[1])
    if name == "svmguide3":  # the test rows follow the training rows in one file
        X_test = X_test[len(y) :]
        y_test = y_test[len(y) :]
    if scaled:
        X, X_test = svm_scale(X.toarray(), X_test.toarray())
    if gamma == "default":
        gamma = 1 / X.shape[1]
    kernel = None if gamma is None else RBF(gamma)
    weights = np.where(y == 1, weight, 1)
    solution = solve(SVM(X, y, C=C, kernel=kernel, sample_weight=weights), tol=1e-9)
    correct = np.count_nonzero(solution.predict(X_test) == y_test)
    return (solution.objective, -solution.b, *support_counts(solution), correct), len(y_test)


def main() -> None:
    """Print our values beside the published ones, and write them to the docs if all agree."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds the data sets")
    folder = parser.parse_args().folder
    rows = []
    disagreements = []
    for name, label, settings, *theirs in RUNS:
        ours, tested = reproduce(folder, name, **settings)
        # LIBSVM stopped at a violation of 1e-3, which can leave a few rows on the other side.
        tolerances = (1e-6 * ours[0], 2e-3, 2, 2, 1)
        cells = []
        for published, found, allowed in zip(theirs, ours, tolerances, strict=True):
            if published is None:
                cells.append("")
                continue
            spec = ".6f" if isinstance(found, float) else "d"
            bounds = np.unique(found)  # one value, or the two ends of a range
            shown = "–".join(format(bound, spec) for bound in bounds)
            cells.append(f"{published:{spec}} / {shown}")
            if not bounds[0] - allowed <= published <= bounds[-1] + allowed:
                disagreements.append(f"{name}, {label}: {cells[-1]}")
        if cells[-1]:
            cells[-1] += f" of {tested}"
        rows.append([f"{name}, {label}", *cells])
    runs = table(
        ["Run", "Objective", "rho = -b", "Support vectors", "At the bound", "Correct"], rows
    )

    rows = []
    for label, (svm, objective, b, alpha) in CLOSED_FORMS.items():
        solution = solve(svm, tol=1e-12)
        error = abs(np.r_[solution.b - b, solution.alpha - alpha]).max()
        rows.append([label, f"{objective:.13f} / {solution.objective:.13f}", f"{error:.0e}"])
        if max(error, abs(solution.objective - objective)) > 1e-12:
            disagreements.append(label)
    exact = table(["Problem", "Objective", "Largest error in b and α"], rows)

    print(runs, exact, sep="\n\n")
    if disagreements:
        raise SystemExit("These disagree:\n" + "\n".join(disagreements))
    publish("runs", runs)
    publish("closed forms", exact)


if __name__ == "__main__":
    main()
