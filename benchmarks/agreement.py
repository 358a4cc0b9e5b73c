"""Solve the plain primal and dual over a grid of p and C, and show how far largest they end.

Usage: python benchmarks/agreement.py DATA_FOLDER

The exit status is 1 if a solve fails, or if the two values differ by more than 1e-4.
"""

import argparse
import math
from itertools import product
from pathlib import Path

import numpy as np
from datasets import Data, libsvm, open_data
from measuring import table
from sklearn.preprocessing import scale

from svmopt import SVM, SolverError, build_dual, build_primal

SETS = ["heart_scale", "sonar.csv", "ionosphere.csv", "german.numer", "banknote_authentication.csv"]
EXPONENTS = [*np.arange(1, 3, 0.1), math.pi]
CS = [0.01, 2, 100, 1000]


def standardised(folder: Path, name: str) -> Data:
    """Return a data set with dense features of mean 0 and variance 1."""
    if name.endswith(".csv"):
        with open_data(folder, name) as file:
            cells = np.loadtxt(file, dtype=str, delimiter=",")
        return scale(cells[:, :-1].astype(float)), cells[:, -1]
    X, y = libsvm(folder, name)
    return scale(X.toarray()), y


def difference(svm: SVM) -> float:
    """Return the relative difference of the primal and dual values, or inf if a solve fails."""
    try:
        return abs(build_dual(svm).solve() / build_primal(svm).solve() - 1)
    except SolverError:
        return math.inf


def main() -> None:
    """Print the largest difference on each data set, and exit with status 1 if one is over 1e-4."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds the data sets")
    folder = parser.parse_args().folder
    worst = {}
    for name in SETS:
        X, y = standardised(folder, name)
        grid = product(EXPONENTS, CS)
        worst[name] = max((difference(SVM(X, y, C=C, p=p)), p, C) for p, C in grid)
    rows = [[name, f"{largest:.1e}", f"{p:.6g}", C] for name, (largest, p, C) in worst.items()]
    print(table(["Data", "Largest relative difference", "At p", "At C"], rows))
    raise SystemExit(int(max(worst.values())[0] > 1e-4))


if __name__ == "__main__":
    main()
