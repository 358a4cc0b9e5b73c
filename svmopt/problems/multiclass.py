"""Any number of classes, as two-class contests: one against one, or one against the rest."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmopt.data.arrays import Floats, Indices, Matrix, cached_property, take_rows
from svmopt.data.kernels import Kernel, Precomputed
from svmopt.display.words import listing, shown
from svmopt.problems.classification import SVM, NuSVM
from svmopt.problems.penalty import ElasticNet

REST = -1


@dataclass(frozen=True)
class MulticlassScheme:
    """The contests among `size` classes, in LIBSVM's order and with the signs of ``SVC``.

    Two classes have one contest, in which the later is positive. Of more, each class meets the
    rest, or else each later one; and it is then the positive side.
    """

    size: int
    against_rest: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "against_rest", self.against_rest and self.size > 2)

    def __reduce__(self) -> tuple[Any, ...]:
        return MulticlassScheme, (self.size, self.against_rest)

    def __len__(self) -> int:
        return self.size if self.against_rest else self.size * (self.size - 1) // 2

    def summary(self) -> str:
        each = "class against the rest" if self.against_rest else "pair of classes"
        return f"{len(self):,}, one for each {each}"

    @cached_property
    def class_pairs(self) -> list[tuple[int, int]]:
        """The positive and the negative class of each, which may be `REST`."""
        classes = range(self.size)
        if self.against_rest:
            return [(i, REST) for i in classes]
        return [(i, j) for i in classes for j in classes[i + 1 :]] if self.size > 2 else [(1, 0)]

    def sides(self, contest: int, codes: Indices) -> Floats:
        """Return +1 or -1 for each row's class, and 0 if it takes no part or its code is -1."""
        i, j = self.class_pairs[contest]
        sides = np.full(self.size + 1, -1.0 if j == REST else 0.0)
        sides[j], sides[i], sides[-1] = -1, 1, 0
        return sides[codes]

    def decisions(self, scores: Floats) -> Floats:
        """Return a value for each class from the scores of the contests, shape (m, contests).

        For pairs it is the votes, plus the summed scores squeezed into (-1/3, 1/3). For two
        classes it is the one score, shape (m,).
        """
        if self.size == 2 or self.against_rest:
            return scores if self.against_rest else scores[:, 0]
        sums = self._by_class(scores, -scores)
        return self._by_class(scores >= 0, scores < 0) + sums / (3 * (abs(sums) + 1))

    def winners(self, scores: Floats, break_ties: bool = False) -> Indices:
        """Return the class of each row. Tied votes go to the first, unless scores break them."""
        if self.size == 2:
            return (scores[:, 0] > 0).astype(np.intp)
        if self.against_rest or break_ties:
            return self.decisions(scores).argmax(axis=1)
        return self._by_class(scores >= 0, scores < 0).argmax(axis=1)

    def _by_class(self, for_first: NDArray[Any], for_second: NDArray[Any]) -> Floats:
        """Sum what each pair gives to its two classes: shape (m, pairs) to (m, classes)."""
        totals, start = np.zeros((len(for_first), self.size)), 0
        for i in range(self.size - 1):
            pairs = slice(start, start := start + self.size - 1 - i)
            totals[:, i] += for_first[:, pairs].sum(axis=1)
            totals[:, i + 1 :] += for_second[:, pairs]
        return totals


@dataclass(frozen=True, eq=False)
class MulticlassProblem:
    """One `SVM` for each contest of a scheme. Its arguments are checked already.

    ``labels[codes]`` are the classes of the rows of X. A row of code -1 has no class, nor weight.
    """

    X: Matrix
    codes: Indices
    labels: NDArray[Any]
    weights: Floats
    scheme: MulticlassScheme
    kernel: Kernel
    C: float
    p: float
    penalty: ElasticNet | None
    intercept: bool
    nu: float | None = None  # makes each `statement` a `NuSVM`

    @property
    def kind(self) -> tuple[type[SVM | NuSVM], dict[str, Any]]:
        """The class of each contest's `statement`, and its parameters."""
        if self.nu is not None:
            return NuSVM, {"nu": self.nu}
        return SVM, {"C": self.C, "p": self.p, "penalty": self.penalty, "intercept": self.intercept}

    def statement(self, contest: int) -> tuple[Indices, SVM | NuSVM]:
        """Return what `svm` does, or under `nu` the `NuSVM` on the same rows."""
        rows, svm = self.svm(contest)
        if self.nu is None:
            return rows, svm
        return rows, NuSVM(
            svm.X, svm.y, nu=self.nu, kernel=self.kernel, sample_weight=svm.sample_weight
        )

    def svm(self, contest: int) -> tuple[Indices, SVM]:
        """Return the increasing rows of a contest, and its problem on them."""
        y = self.scheme.sides(contest, self.codes)
        if self.scheme.against_rest:
            return np.arange(len(y)), self.whole.with_attributes(y=np.where(y > 0, 1.0, -1.0))
        rows = np.flatnonzero(y)
        return rows, self._stated(rows, y[rows])

    @cached_property
    def whole(self) -> SVM:
        """The problem of the last class against the rest, whose data other contests can share."""
        y = np.where(self.codes == len(self.labels) - 1, 1, -1)
        return self._stated(np.arange(len(y)), y)

    def name(self, contest: int) -> str:
        """Return where a contest is, for the start of a message."""
        i, j = self.scheme.class_pairs[contest]
        if j == REST:
            return f"Between label {shown(self.labels.tolist()[i])} and the rest"
        return f"Between labels {listing(self.labels[sorted((i, j))].tolist())}"

    def _stated(self, rows: Indices, y: NDArray[Any]) -> SVM:
        is_given = isinstance(self.kernel, Precomputed)
        return SVM(
            self.X[np.ix_(rows, rows)] if is_given else take_rows(self.X, rows), y, C=self.C,
            p=self.p, kernel=self.kernel, sample_weight=self.weights[rows], penalty=self.penalty,
            intercept=self.intercept,
        )  # fmt: skip
