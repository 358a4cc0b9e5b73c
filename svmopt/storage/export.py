"""Writing a model as LIBSVM's svm-train would, so that LIBSVM predicts with it."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from svmopt.data.arrays import Floats, Indices, Matrix
from svmopt.data.kernels import RBF, Kernel, Polynomial, Precomputed
from svmopt.display.words import shown
from svmopt.storage.files import FilePath, write_text

_INT = np.iinfo(np.int32)  # LIBSVM keeps labels in a C int


class LibsvmMachine(NamedTuple):
    """One decision function to write to a LIBSVM model file.

    It is ``weights @ k(vectors[rows], x) + b``, where ``vectors`` are the model's support vectors,
    or ``weights @ x + b`` with no kernel, where `weights` may be a sparse row. With a precomputed
    kernel, `rows` are those of the training data.
    """

    weights: Matrix
    b: float
    rows: Indices | None = None


def write_libsvm(
    path: FilePath,
    formulation: str,
    kernel: Kernel,
    classes: NDArray[Any] | None,
    machines: Sequence[LibsvmMachine],
    vectors: Matrix = None,
) -> None:
    """Write a LIBSVM model file, replacing `path` whole or not at all.

    Parameters
    ----------
    formulation : {"c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"}
    classes : array of k labels, or None for a regression or one class
    machines
        One for each pair of classes i < j, in the order (0, 1), (0, 2), ..., (1, 2), ... It votes
        for j where its score is positive and for i elsewhere, and a tied vote goes to the earliest
        class. Without classes there is one machine.
    vectors : matrix, optional
        The points that the machines share, for an RBF or polynomial kernel.
    """
    header: dict[str, Any] = {"svm_type": formulation, **_kernel_keys(kernel)}
    labels = [] if classes is None else [_integer_label(label) for label in classes.tolist()]
    k = max(len(labels), 2)
    if kernel is None:  # w is one support vector of coefficient 1, even if no alpha gives it
        vectors = sparse.vstack(
            [sparse.csr_array(each.weights.reshape(1, -1)) for each in machines], "csr"
        )
        machines = [
            LibsvmMachine(np.array([float(vectors[[p]].nnz > 0)]), each.b, np.array([p]))
            for p, each in enumerate(machines)
        ]
    # LIBSVM votes for the earlier class of a pair where its score is positive.
    if k == 2:
        labels.reverse()
    else:
        # The order of the labels settles tied votes, so the scores are negated in its place.
        # Moving b by one ulp keeps a score of exactly 0 a vote for the earlier class.
        machines = [LibsvmMachine(-w, -np.nextafter(b, -np.inf), rows) for w, b, rows in machines]
    rows, owners, table = _support_vector_table(machines, k)

    header |= {"nr_class": k, "total_sv": len(rows), "rho": [0.0 - each.b for each in machines]}
    if labels:
        header |= {"label": labels, "nr_sv": np.bincount(owners, minlength=k)}
    points = (
        _format_serials(rows)
        if isinstance(kernel, Precomputed)
        else _format_sparse_rows(vectors[rows])
    )
    lines = [f"{key} {_format_values(values)}" for key, values in header.items()]
    lines += [
        "SV",
        *(f"{_format_values(row)} {point}" for row, point in zip(table, points, strict=True)),
    ]
    write_text("\n".join(lines), path)


def _support_vector_table(
    machines: Sequence[LibsvmMachine], k: int
) -> tuple[Indices, Indices, Floats]:
    """Return the support vectors' rows, sorted by class, their classes and their coefficients.

    `machines` are the one-vs-one decision functions of k classes. A support vector of class i has a
    coefficient against each of the k - 1 other classes j, in the order of j. Its sign in a decision
    function tells which of the two classes is its own.
    """
    parts = []
    for (i, j), (weights, _, rows) in zip(combinations(range(k), 2), machines, strict=True):
        used = np.flatnonzero(weights)
        sides = np.where(weights[used, None] > 0, [i, j - 1], [j, i])  # its class, and the column
        parts.append((np.take(np.asarray(rows), used), *sides.T, weights[used]))
    rows, owners, columns, weights = map(np.concatenate, zip(*parts, strict=True))
    listed, places = np.unique(np.c_[owners, rows], axis=0, return_inverse=True)
    table = np.zeros((len(listed), k - 1))
    np.add.at(table, (places.ravel(), columns), weights)
    return listed[:, 1], listed[:, 0], table


def _kernel_keys(kernel: Kernel) -> dict[str, Any]:
    """Return the entries of LIBSVM's header that describe a kernel. Refuse a function."""
    match kernel:
        case None:
            return {"kernel_type": "linear"}
        case RBF(gamma):
            return {"kernel_type": "rbf", "gamma": gamma}
        case Polynomial(degree, gamma, coef0):
            return {"kernel_type": "polynomial", "degree": degree, "gamma": gamma, "coef0": coef0}
        case Precomputed():
            return {"kernel_type": "precomputed"}
    raise ValueError(
        "A LIBSVM model file cannot hold a kernel that is a function. Train on its matrix, with "
        "kernel=Precomputed()."
    )


def _integer_label(label: object) -> int:
    """Return a class label as the 32-bit integer that LIBSVM needs, or raise ValueError."""
    if isinstance(label, Real) and _INT.min <= float(label) <= _INT.max and label % 1 == 0:
        return int(float(label))
    raise ValueError(
        f"A LIBSVM model file cannot hold the label {shown(label)}: its labels are whole numbers "
        "of 32 bits. Number the classes, and train again."
    )


def _format_values(values: ArrayLike) -> str:
    """Return one value or several as text, each number in the fewest digits that restore it."""
    return " ".join(map(str, np.ravel(values).tolist()))


def _format_serials(rows: Indices) -> Iterator[str]:
    """Yield ``0:serial`` for each training row, as LIBSVM names it under a precomputed kernel."""
    return (f"0:{row + 1}" for row in rows.tolist())


def _format_sparse_rows(vectors: Matrix) -> Iterator[str]:
    """Yield each row as ``index:value`` pairs, by rising index from 1."""
    listed = sparse.csr_array(vectors).tolil()
    for indices, values in zip(listed.rows, listed.data, strict=True):
        yield " ".join(f"{j + 1}:{value}" for j, value in zip(indices, values, strict=True))
