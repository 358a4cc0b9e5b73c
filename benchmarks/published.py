"""Reproduce published SVM results, and write them into docs/reference/benchmarks.md.

Usage: python benchmarks/published.py DATA_FOLDER

The exit status is 1 if a value disagrees.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from datasets import libsvm
from measuring import publish, table

from svmopt import RBF, SVM, Polynomial, solve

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
TESTS = {
    "heart_scale": "heart_scale",
    "a1a": "a1a.t",
    "svmguide1": "svmguide1.t",
    "svmguide3": "svmguide3_all",
}

# The problem, then its exact objective, b and alpha.
CLOSED_FORMS = {
    "x = 1 against x = -1, RBF, γ 1": (
        SVM([[1], [-1]], [1, -1], kernel=RBF(1)), 1 + math.exp(-4), 0, [1, 1]
    ),
    "(3, 3) and (4, 3) against (1, 1), hard margin": (
        SVM([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=math.inf), 1 / 4, -2, [1 / 4, 0, 1 / 4],
    ),
    "XOR, (1 + x·z)², hard margin": (
        SVM([[1, 1], [1, -1], [-1, 1], [-1, -1]], [-1, 1, 1, -1], C=math.inf, kernel=Polynomial(2)),
        1 / 4, 0, [1 / 8] * 4,
    ),
}  # fmt: skip


def as_svm_scale_would(X, *others):
    """Map each training column to [-1, 1], drop constant ones, and keep six significant digits."""
    low, high = X.min(axis=0), X.max(axis=0)
    width, keep = np.where(high > low, high - low, 1), high > low
    six_digits = np.vectorize(lambda value: float(f"{value:.6g}"))
    return [six_digits(2 * (Z - low) / width - 1)[:, keep] for Z in (X, *others)]


def counts(solution):
    """Count support vectors, and those at the bound, as ranges over the ways to share an alpha."""
    svm = solution.svm
    rows = np.c_[svm.X.toarray() if hasattr(svm.X, "toarray") else svm.X, svm.y]
    copies = np.unique(rows, axis=0, return_inverse=True)[1]
    share = solution.alpha / (svm.C * svm.sample_weight)
    filled = np.bincount(copies, share).round(12)  # as if the copies were filled one by one
    support = int(np.ceil(filled).sum()), np.count_nonzero(share)
    return support, (np.count_nonzero(share == 1), int(np.floor(filled).sum()))


def reproduce(folder, name, *, C=1.0, gamma="default", scaled=False, weight=1.0):
    """Return our five values for one run, and the number of test rows."""
    X, y = libsvm(folder, name)
    T, labels = libsvm(folder, TESTS[name], X.shape[1])
    if name == "svmguide3":  # the test rows follow the training rows in one file
        T, labels = T[len(y) :], labels[len(y) :]
    X, T = as_svm_scale_would(X.toarray(), T.toarray()) if scaled else (X, T)
    gamma = 1 / X.shape[1] if gamma == "default" else gamma
    weights = np.where(y == 1, weight, 1)
    solution = solve(SVM(X, y, C=C, kernel=gamma and RBF(gamma), sample_weight=weights), tol=1e-9)
    correct = np.count_nonzero(solution.predict(T) == labels)
    return (solution.objective, -solution.b, *counts(solution), correct), len(labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds the data sets")
    folder, rows, wrong = parser.parse_args().folder, [], []
    for name, label, settings, *theirs in RUNS:
        ours, tested = reproduce(folder, name, **settings)
        # LIBSVM stopped at a violation of 1e-3, which can leave a few rows on the other side.
        room = (1e-6 * ours[0], 2e-3, 2, 2, 1)
        cells = []
        for published, found, allowed in zip(theirs, ours, room, strict=True):
            spec, ends = ".6f" if isinstance(found, float) else "d", np.unique(found)
            shown = "–".join(format(end, spec) for end in ends)
            cells.append("" if published is None else f"{published:{spec}} / {shown}")
            if published is not None and not ends[0] - allowed <= published <= ends[-1] + allowed:
                wrong.append(f"{name}, {label}: {cells[-1]}")
        rows.append([f"{name}, {label}", *cells[:-1], cells[-1] and f"{cells[-1]} of {tested}"])
    runs = table(
        ["Run", "Objective", "rho = -b", "Support vectors", "At the bound", "Correct"], rows
    )

    rows = []
    for label, (svm, objective, b, alpha) in CLOSED_FORMS.items():
        solution = solve(svm, tol=1e-12)
        error = abs(np.r_[solution.b - b, solution.alpha - alpha]).max()
        rows.append([label, f"{objective:.13f} / {solution.objective:.13f}", f"{error:.0e}"])
        if max(error, abs(solution.objective - objective)) > 1e-12:
            wrong.append(label)
    exact = table(["Problem", "Objective", "Largest error in b and α"], rows)

    print(runs, exact, sep="\n\n")
    if wrong:
        raise SystemExit("These disagree:\n" + "\n".join(wrong))
    publish("runs", runs)
    publish("closed forms", exact)


if __name__ == "__main__":
    main()
