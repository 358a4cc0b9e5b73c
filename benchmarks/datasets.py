"""The public data sets that the benchmarks use, read from a folder with scikit-learn and NumPy."""

import bz2
import lzma
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits, load_svmlight_file
from sklearn.preprocessing import normalize, scale

REGRESSIONS = ["abalone", "winequality-white"]
TABLES = [*REGRESSIONS, "spambase", "magic04", "mammography", "glass", "adult-train"]


def opened(folder, name):
    for suffix, opener in (("", open), (".xz", lzma.open), (".bz2", bz2.open)):
        if (path := Path(folder, name + suffix)).exists():
            return opener(path, "rb")
    raise SystemExit(f"{folder} has no file {name}; see docs/reference/benchmarks.md for the data.")


def libsvm(folder, name, width=None):
    """Return a LIBSVM file as a CSR matrix with 32-bit indices, and its labels."""
    with opened(folder, name) as file:
        X, y = load_svmlight_file(file, n_features=width, zero_based=False)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, y


def gaussians(n, d=50, seed=0):
    """Return two unit Gaussians whose centres are 2 apart, so that 16% of the rows overlap."""
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((n, d)), rng.choice([-1.0, 1.0], n)
    X += (y / np.sqrt(d))[:, None]
    return X, y


def _table(folder, name):
    """Return the cells of a CSV file as text."""
    suffix = ".data" if name in ("spambase", "magic04") else ".csv"
    with opened(folder, name + suffix) as file:
        lines = filter(bytes.strip, file)
        return np.loadtxt(lines, dtype=str, delimiter=",", skiprows=int(name == "spambase"))


@cache
def labelled(folder, name):
    """Return (X, y) as docs/reference/benchmarks.md describes, with the original labels."""
    if name == "digits":
        X, y = load_digits(return_X_y=True)
        return X / 16, y
    if name not in TABLES:
        X, y = libsvm(folder, name)
        return normalize(X) if name == "news20" else X, y
    *columns, y = _table(folder, name).T
    if name == "adult-train":  # the label is taken out of the second column
        columns, y = [c[:10_000] for c in (columns[0], *columns[2:], y)], columns[1][:10_000]
        y = np.char.strip(y) == "State-gov"
    X = scale(np.column_stack([_encoded(column) for column in columns]))
    return X, y.astype(float) if name in (*REGRESSIONS, "glass") else y


def _encoded(column):
    try:
        return column.astype(float)
    except ValueError:
        return 1.0 * (column[:, None] == np.unique(column))


@cache
def load(folder, name):
    """Return (X, y) with y = -1 or +1, or a standardised target."""
    if name == "gaussians":
        return gaussians(200_000)
    X, y = labelled(folder, name)
    if name in REGRESSIONS:
        return X, scale(y)
    y = y <= 10 if name == "news20" else y % 2 if name == "digits" else y
    return X, np.where(y == np.unique(y)[1], 1.0, -1.0)


@cache
def moderate(folder, name, most):
    """Return at most so many rows, drawn at random, as a dense X and two classes."""
    X, y = load(folder, name)
    X = X.toarray() if sparse.issparse(X) else X
    X = scale(X) if name in ("svmguide1", "german.numer", "splice_all") else X
    y = np.where(y > np.median(y), 1.0, -1.0) if name in REGRESSIONS else y
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:most])
    return X[rows], y[rows]
