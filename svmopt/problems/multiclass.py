"""Classification of any number of classes as binary SVMs: one-against-one or one-against-rest."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from svmopt.data.arrays import Floats, Indices, Mask, Matrix, cached_property, take_rows
from svmopt.data.kernels import Kernel, Precomputed
from svmopt.display.words import listing, shown
from svmopt.problems.classification import SVM, BinaryClassification, NuSVM
from svmopt.problems.penalty import ElasticNet

#: In the place of a class number: all the other classes.
REST = -1
_Binary = TypeVar("_Binary", bound=BinaryClassification)


@dataclass(frozen=True)
class MulticlassScheme:
    """How `size` classes are split into binary problems, in the order and signs of ``SVC``.

    Two classes make one binary problem, in which the later class is positive. With more, each
    class is the positive side against the rest, or else against each later class.
    """

    size: int
    against_rest: bool = False

    def __post_init__(self) -> None:
        if self.size == 2:
            object.__setattr__(self, "against_rest", False)

    def __len__(self) -> int:
        """Return the number of binary problems."""
        return self.size if self.against_rest else self.size * (self.size - 1) // 2

    def summary(self) -> str:
        """Return the number of binary problems and what each is, for a table."""
        each = "class against the rest" if self.against_rest else "pair of classes"
        return f"{len(self):,}, one for each {each}"

    @cached_property
    def class_pairs(self) -> list[tuple[int, int]]:
        """The numbers of the positive and the negative class of each binary problem.

        The negative one is `REST` if it stands for all the other classes.
        """
        if self.size == 2:
            return [(1, 0)]
        if self.against_rest:
            return [(i, REST) for i in range(self.size)]
        return [(i, j) for i in range(self.size) for j in range(i + 1, self.size)]

    def sides(self, k: int, codes: Indices) -> Floats:
        """Return the label of each row in binary problem k, from its class number in `codes`.

        That is +1 or -1, or 0 for a row that takes no part or has the class number -1.
        """
        positive, negative = self.class_pairs[k]
        label_of = np.zeros(self.size + 1)  # the last entry serves the class number -1
        if negative == REST:
            label_of[:-1] = -1
        else:
            label_of[negative] = -1
        label_of[positive] = 1
        return label_of[codes]

    def members(self, sides: Floats) -> Indices:
        """Return the rows that a binary problem holds, given each row's label from `sides`.

        Against the rest these are all the rows, with any that have no class and no weight.
        """
        return np.arange(len(sides)) if self.against_rest else np.flatnonzero(sides)

    def dual_coef_rows(self, k: int | Indices, codes: Indices) -> int | Indices:
        """Return the row of LIBSVM's ``dual_coef`` for support vectors of binary problem k.

        `codes` are their class numbers, and k may be given for each. Under one-against-one, a
        support vector has a row for each class but its own, in order.
        """
        if self.against_rest:
            return k
        other_class = self._pair_sums[k] - codes
        return other_class - (other_class > codes)

    @cached_property
    def _pair_sums(self) -> Indices:
        """The sum of the two class numbers of each binary problem."""
        return np.sum(self.class_pairs, axis=1)

    def decisions(self, scores: Floats) -> Floats:
        """Turn the binary problems' scores, shape (m, problems), into a value for each class.

        Under one-against-one that is the class's votes, plus its summed scores squeezed into
        (-1/3, 1/3). Against the rest it is its score. Two classes have one score, shape (m,).
        """
        if self.size == 2:
            return scores[:, 0]
        if self.against_rest:
            return scores
        sums = self._sum_by_class(scores, -scores)
        return self._votes(scores) + sums / (3 * (abs(sums) + 1))

    def winners(self, scores: Floats, break_ties: bool = False) -> Indices:
        """Return each row's predicted class number, from the scores of the binary problems.

        A tied vote goes to the first class, or with `break_ties` to the largest summed score.
        """
        if self.size == 2 or self.against_rest or break_ties:
            return self.winners_of_decisions(self.decisions(scores), break_ties)
        return self._votes(scores).argmax(axis=1)

    def winners_of_decisions(self, decisions: Floats, break_ties: bool) -> Indices:
        """Return each sample's predicted class number, from its decision value for each class.

        Under one-against-one a value is the class's votes plus a fraction from its scores, which
        settles a tie only with `break_ties`. Two classes have one score, which is positive for
        class 1.
        """
        if self.size == 2:
            return (decisions > 0).astype(np.intp)
        if self.against_rest or break_ties:
            return decisions.argmax(axis=1)
        return np.rint(decisions).argmax(axis=1)  # rounding leaves the votes alone

    def _votes(self, scores: Floats) -> Floats:
        """Return the votes for each class, shape (m, classes), from one-against-one scores.

        `scores` has a column for each pair of classes. A score of 0 votes for the first of its
        pair.
        """
        return self._sum_by_class(scores >= 0, scores < 0)

    def _sum_by_class(self, for_first: Floats | Mask, for_second: Floats | Mask) -> Floats:
        """Return each class's total over the one-against-one pairs, shape (m, classes).

        `for_first` and `for_second`, shape (m, pairs), hold what each pair adds to its first and to
        its second class for each of m samples.
        """
        totals = np.zeros((len(for_first), self.size))
        start = 0
        for i in range(self.size - 1):
            stop = start + self.size - 1 - i  # the pairs of class i and a later class
            totals[:, i] += for_first[:, start:stop].sum(axis=1)
            totals[:, i + 1 :] += for_second[:, start:stop]
            start = stop
        return totals


@dataclass(frozen=True, eq=False)
class MulticlassProblem:
    """A classification problem that `scheme` splits into binary SVMs. Its fields are not checked.

    ``labels[codes]`` are the classes of the rows of X. A row of code -1 has no class and no weight.
    If `nu` is given, the binary problems are ν-SVMs, and C, p, `penalty` and `intercept` are
    unused.
    """

    X: Matrix
    codes: Indices
    labels: NDArray[Any]
    weights: Floats
    scheme: MulticlassScheme
    kernel: Kernel
    C: float = 1.0
    p: float = 1.0
    penalty: ElasticNet | None = None
    intercept: bool = True
    nu: float | None = None
    feature_names: tuple[str, ...] | None = None

    @property
    def kind(self) -> type[SVM | NuSVM]:
        """The Python class of the binary problems: `NuSVM` if nu is given, and otherwise `SVM`."""
        return SVM if self.nu is None else NuSVM

    @property
    def parameters(self) -> dict[str, Any]:
        """The keyword arguments of each binary problem, apart from its kernel and its weights."""
        if self.nu is not None:
            return {"nu": self.nu}
        return {"C": self.C, "p": self.p, "penalty": self.penalty, "intercept": self.intercept}

    def binary_problem(self, k: int) -> tuple[Indices, SVM | NuSVM]:
        """Return the increasing rows of X that take part in binary problem k, and that problem."""
        y = self.scheme.sides(k, self.codes)
        rows = self.scheme.members(y)
        if not self.scheme.against_rest:
            return rows, self._named(
                self.kind(self._features(rows), y[rows], **self._options(rows))
            )
        signs = np.where(y > 0, 1.0, -1.0)
        if self.nu is None:
            return rows, self.whole.with_labels(signs, self.weights)
        return rows, self._named(NuSVM(self._features(rows), signs, **self._options(rows)))

    @cached_property
    def whole(self) -> SVM:
        """The SVM of the last class against the rest, whose checked X other problems can share."""
        rows = np.arange(len(self.codes))
        y = np.where(self.codes == len(self.labels) - 1, 1.0, -1.0)
        return self._named(SVM(self._features(rows), y, **self._options(rows)))

    def name(self, k: int) -> str:
        """Return the words that name binary problem k at the start of a message."""
        positive, negative = self.scheme.class_pairs[k]
        if negative == REST:
            return f"Between label {shown(self.labels.tolist()[positive])} and the rest"
        return f"Between labels {listing(self.labels[sorted((positive, negative))].tolist())}"

    def _named(self, svm: _Binary) -> _Binary:
        """Return a binary problem with the names of the features, by which an edit may go."""
        return svm if self.feature_names is None else svm.with_feature_names(self.feature_names)

    def _features(self, rows: Indices) -> Matrix:
        """Return ``X[rows]``, or for a precomputed kernel ``X[rows][:, rows]``."""
        if isinstance(self.kernel, Precomputed):
            return self.X[np.ix_(rows, rows)]
        return take_rows(self.X, rows)

    def _options(self, rows: Indices) -> dict[str, Any]:
        """Return the keyword arguments of the binary problem on these rows."""
        return {"kernel": self.kernel, "sample_weight": self.weights[rows], **self.parameters}
