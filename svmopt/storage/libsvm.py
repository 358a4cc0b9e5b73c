"""The text file that LIBSVM's svm-train writes: a header, "SV", and a line a support vector.

ThunderSVM writes the same, with fewer digits.
"""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmopt.data.arrays import Floats, Indices, Matrix
from svmopt.data.inputs import MAX_FEATURES
from svmopt.data.kernels import Kernel, named_kernel
from svmopt.display.words import shown
from svmopt.storage.files import FilePath
from svmopt.storage.header import Damage, Header, Lines, number, opened

_CLASSIFIERS = ("c_svc", "nu_svc")
_SVM_TYPES = (*_CLASSIFIERS, "one_class", "epsilon_svr", "nu_svr")
_KERNEL_KEYS = {"rbf": ["gamma"], "polynomial": ["gamma", "degree", "coef0"]}
_KEYS = {"svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"}
_KEYS |= {"label", "nr_sv", "probA", "probB", "prob_density_marks"}
_IMBALANCE = 1e-5  # what printing may add to a sum of coefficients, relative to their size


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A LIBSVM model file of k classes and m support vectors, in LIBSVM's order and signs.

    A regression or a one-class model has no labels, and is laid out as if k were 2.
    """

    formulation: str  # its svm_type
    kernel: Kernel
    labels: NDArray[np.int64] | None  # shape (k,)
    rho: Floats  # minus the intercept of each pair
    owners: Indices  # each support vector's place in `labels`, or 0
    table: Floats  # the coefficients, shape (k - 1, m)
    vectors: Matrix  # sparse, m rows; index j of the file is column j
    lines: list[int]  # where each support vector is in the file

    @property
    def holds_w_alone(self) -> bool:
        """Whether each binary model is linear and stores w in the place of its support vectors.

        svmopt writes a linear model so: w is one support vector, with a coefficient of 1 or -1.
        """
        coefficients = self.table[self.table != 0]
        is_single = len(coefficients) <= len(self.rho) and bool(np.all(abs(coefficients) == 1))
        return self.kernel is None and is_single


def read_model_file(path: FilePath) -> ModelFile:
    """Read a LIBSVM model file, or raise ValueError naming the line that is wrong."""
    with opened(path, "LIBSVM") as lines:
        model = _read_model(lines)
        if not model.holds_w_alone:
            _check_signs(model)
            _check_balance(model)
        return model


def _read_model(lines: Lines) -> ModelFile:
    """Read the header and the support vectors from the lines of a LIBSVM model file."""
    header = Header(lines, _KEYS, "SV")
    (kind,) = header.words("svm_type", 1)
    if kind not in _SVM_TYPES:
        raise Damage(f"svm_type is {shown(kind)}, which is none of LIBSVM's five")
    name = header.words("kernel_type", 1)[0]
    given = {key: header.numbers(key, 1)[0] for key in _KERNEL_KEYS.get(name, [])}
    kernel = named_kernel(name, **({"gamma": 1, "degree": 1, "coef0": 0} | given))

    labels = header.labels(kind in _CLASSIFIERS)
    (total,) = header.numbers("total_sv", 1, int)
    k = 2 if labels is None else len(labels)
    counts = [total] if labels is None else header.numbers("nr_sv", k, int)
    if min(counts) < 0 or sum(counts) != total:
        raise Damage(f"nr_sv does not split total_sv, {total}, between the classes")
    rho = np.array(header.numbers("rho", k * (k - 1) // 2))

    numbers, table, vectors = _read_support_vectors(lines, k)
    if len(numbers) != total:
        raise Damage(f"it holds {len(numbers)} support vectors, and total_sv is {total}")
    owners = np.repeat(np.arange(len(counts)), counts)
    return ModelFile(kind, kernel, labels, rho, owners, table, vectors, numbers)


def _read_support_vectors(lines: Lines, k: int) -> tuple[list[int], Floats, Matrix]:
    """Read the support vectors of k classes: their line numbers, coefficients and features."""
    numbers = []
    table = []
    indices = []
    values = []
    bounds = [0]
    for line, words in lines:
        if len(words) < k - 1:
            raise Damage(f"line {line} has fewer than the {k - 1} coefficients of {k} classes")
        table.append([number(word, line) for word in words[: k - 1]])
        row: dict[int, float] = {}
        for word in words[k - 1 :]:
            index, colon, value = word.partition(":")
            if not colon:
                raise Damage(f"line {line} has {shown(word)} where index:value belongs")
            j = number(index, line, int)
            if j in row or not 0 <= j <= MAX_FEATURES:
                fault = "twice" if j in row else f"outside 0 to {MAX_FEATURES:,}"
                raise Damage(f"line {line} has the index {j} {fault}")
            row[j] = number(value, line)
        numbers.append(line)
        indices += list(row)
        values += list(row.values())
        bounds.append(len(values))
    shape = (len(numbers), max(indices, default=0) + 1)
    vectors = sparse.csr_array((values, indices, bounds), shape=shape, dtype=float)
    vectors.eliminate_zeros()
    return numbers, np.reshape(table, (-1, k - 1)).T, vectors.sorted_indices()


def _check_signs(model: ModelFile) -> None:
    """Raise `Damage` if a coefficient implies a negative alpha, which LIBSVM never produces."""
    if model.formulation not in ("c_svc", "one_class"):
        return  # a regression's alpha is signed, and so is nu's 1 / rho
    against_later = np.arange(len(model.table))[:, None] >= model.owners
    wrong = np.where(against_later, model.table < 0, model.table > 0).any(axis=0)
    if wrong.any():
        raise Damage(f"line {model.lines[wrong.argmax()]} has a coefficient of the wrong sign")


def _check_balance(model: ModelFile) -> None:
    """Raise `Damage` unless each binary model's coefficients sum to 0, as ``y @ alpha`` must."""
    table = model.table
    labels = model.labels
    fault = "do not sum to 0, which they must in a model with an intercept"
    if labels is None:
        is_balanced = abs(table.sum()) <= _IMBALANCE * abs(table).sum() < math.inf
        if not is_balanced and model.formulation != "one_class":
            raise Damage(f"the coefficients {fault}")
        return
    sums = [np.bincount(model.owners, row, len(labels)).tolist() for row in table]
    for i, j in combinations(range(len(labels)), 2):
        if not abs(sums[j - 1][i] + sums[i][j]) <= _IMBALANCE * abs(sums[j - 1][i]) < math.inf:
            raise Damage(f"the coefficients of classes {labels[i]} and {labels[j]} {fault}")
