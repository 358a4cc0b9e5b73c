"""The public data sets that the benchmarks use, read from a folder with scikit-learn and NumPy."""

import bz2
import lzma
import sys
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits, load_svmlight_file
from sklearn.preprocessing import normalize, scale

Matrix = np.ndarray | sparse.csr_matrix
#: Features X, and labels or targets y.
Data = tuple[Matrix, np.ndarray]

REGRESSIONS = ["abalone", "winequality-white"]
TABLES = [*REGRESSIONS, "spambase", "magic04", "mammography", "glass", "adult-train", "ionosphere"]


def open_data(folder: Path, name: str) -> BinaryIO:
    """Open a data file for reading bytes. It may be compressed, as name.xz or name.bz2."""
    for suffix, opener in (("", open), (".xz", lzma.open), (".bz2", bz2.open)):
        path = Path(folder, name + suffix)
        if path.exists():
            return opener(path, "rb")
    raise SystemExit(f"{folder} has no file {name}; see docs/reference/benchmarks.md for the data.")


def libsvm(folder: Path, name: str, width: int | None = None) -> Data:
    """Return a LIBSVM file as a CSR matrix with 32-bit indices, and its labels."""
    with open_data(folder, name) as file:
        X, y = load_svmlight_file(file, n_features=width, zero_based=False)
    X.indices = X.indices.astype(np.int32)
    X.indptr = X.indptr.astype(np.int32)
    return X, y


def gaussians(n: int, d: int = 50, seed: int = 0) -> Data:
    """Return n samples of two unit Gaussians whose centres are 2 apart. The Bayes error is 16%."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    y = rng.choice([-1.0, 1.0], n)
    X += (y / np.sqrt(d))[:, None]
    return X, y


def _csv_cells(folder: Path, name: str) -> np.ndarray:
    """Return the cells of a CSV file as text."""
    suffix = ".data" if name in ("spambase", "magic04") else ".csv"
    with open_data(folder, name + suffix) as file:
        lines = filter(bytes.strip, file)
        return np.loadtxt(lines, dtype=str, delimiter=",", skiprows=int(name == "spambase"))


@cache
def load_raw(folder: Path, name: str) -> Data:
    """Return (X, y) as docs/reference/benchmarks.md describes, with the original labels."""
    if name == "digits":
        X, y = load_digits(return_X_y=True)
        return X / 16, y
    if name not in TABLES:
        X, y = libsvm(folder, name)
        if name == "news20":
            X = normalize(X)
        return X, y
    *columns, y = _csv_cells(folder, name).T
    if name == "adult-train":  # the label is made from the second column, and income is a feature
        employer = columns.pop(1)
        columns = [column[:10_000] for column in (*columns, y)]
        y = np.char.strip(employer[:10_000]) == "State-gov"
    X = scale(np.column_stack([_encoded(column) for column in columns]))
    if name in (*REGRESSIONS, "glass"):
        y = y.astype(float)
    return X, y


def _encoded(column: np.ndarray) -> np.ndarray:
    """Return a column of text as numbers, or one-hot encoded if it is not numeric."""
    try:
        return column.astype(float)
    except ValueError:
        return 1.0 * (column[:, None] == np.unique(column))


@cache
def load(folder: Path, name: str) -> Data:
    """Return a data set with labels -1 and +1, or with a standardised regression target."""
    if name == "gaussians":
        return gaussians(200_000)
    X, y = load_raw(folder, name)
    if name in REGRESSIONS:
        return X, scale(y)
    if name == "news20":
        y = y <= 10
    elif name == "digits":
        y = y % 2
    return X, np.where(y == np.unique(y)[1], 1.0, -1.0)


@cache
def dense_subsample(folder: Path, name: str, max_rows: int) -> Data:
    """Return at most `max_rows` rows, drawn at random, as a dense X and two classes."""
    X, y = load(folder, name)
    X = dense(X)
    if name in ("svmguide1", "german.numer", "splice_all"):
        X = scale(X)
    y = two_classes(name, y)
    return _subsample(X, y, max_rows)


def _subsample(X: Matrix, y: np.ndarray, max_rows: int) -> Data:
    """Return at most `max_rows` rows, drawn at random, in their original order."""
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:max_rows])
    return X[rows], y[rows]


class Source(NamedTuple):
    """The folder of the data sets, and a limit on the rows of each, for a quick trial."""

    folder: Path
    max_rows: int = sys.maxsize

    def binary(self, name: str, rows: int) -> Data:
        """Return at most so many rows of a data set, as a dense X and the labels -1 and +1."""
        return dense_subsample(self.folder, name, min(rows, self.max_rows))

    def multiclass(self, name: str, count: int) -> Data:
        """Return the rows of the `count` largest classes of a data set."""
        X, y = load_raw(self.folder, name)
        classes, sizes = np.unique(y, return_counts=True)
        is_kept = np.isin(y, classes[np.argsort(-sizes, kind="stable")[:count]])
        return _subsample(X[is_kept], y[is_kept], self.max_rows)


def dense(X: Matrix) -> np.ndarray:
    """Return X as a dense array."""
    return X.toarray() if sparse.issparse(X) else X


def two_classes(name: str, y: np.ndarray) -> np.ndarray:
    """Return the y of `load` as -1 or +1. A regression's target is split at its median."""
    return np.where(y > np.median(y), 1.0, -1.0) if name in REGRESSIONS else y
