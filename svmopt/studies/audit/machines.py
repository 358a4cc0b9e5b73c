"""Choosing which machines of a model to audit, and stating the problem of each.

A machine is one SVM: for a pair of classes, for one class against the rest, or the only one of a
regression or a one-class model.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices, Mask, Matrix
from svmopt.display.words import listing, shown
from svmopt.errors import Message, Remedy
from svmopt.problems.classification import OneClassSVM
from svmopt.problems.statement import Statement
from svmopt.studies.audit.candidate import wrong_data_error

#: In the place of `classes`, this asks for each of a model's machines in turn.
EVERY = object()


@dataclass(frozen=True, eq=False)
class Pair:
    """The binary SVM between two of a model's classes, which are given as indices into `labels`."""

    labels: NDArray[Any]  # the model's, in its own order
    codes: Indices  # each row's index in `labels`
    negative: int
    positive: int  # the larger label
    against_rest: ClassVar[None] = None

    @property
    def rows(self) -> Mask:
        """A mask of the training rows that belong to either class of this pair."""
        return np.isin(self.codes, (self.negative, self.positive))

    @property
    def index(self) -> int:
        """The index of this pair in LIBSVM's order: (0, 1), (0, 2), ..., (1, 2), ..."""
        i, j = sorted((self.negative, self.positive))
        return i * (2 * len(self.labels) - i - 1) // 2 + j - i - 1

    @property
    def sign(self) -> int:
        """The factor, +1 or -1, that makes LIBSVM's decision value positive for the larger label.

        LIBSVM's own is positive for whichever of the two classes the model lists first.
        """
        return 1 if self.positive < self.negative else -1

    def coefficients(self, table: Floats, vector_classes: Indices) -> Floats:
        """Return ``alpha * y`` for each support vector, and 0 for those of other classes.

        LIBSVM's `table` has a column for each support vector, of class `vector_classes[k]`, and a
        row for each other class in turn.
        """
        i, j = sorted((self.negative, self.positive))
        return self.sign * np.select(
            [vector_classes == i, vector_classes == j], [table[j - 1], table[i]]
        )

    def statement(
        self, kind: Callable[..., Statement], X: Matrix, weights: Floats, **options: object
    ) -> Statement:
        """Return the training problem ``kind(X, y, ...)`` of this pair of classes.

        `kind` is a problem class such as `SVM`. Rows of other classes get zero sample weight.
        """
        y = self.labels[np.where(self.codes == self.positive, self.positive, self.negative)]
        return kind(X, y, sample_weight=weights * self.rows, **options)


@dataclass(frozen=True, eq=False)
class AgainstRest:
    """LIBLINEAR's binary SVM of one class, the positive one, against two or more others."""

    labels: NDArray[Any]
    codes: Indices
    index: int  # of the one class, in `labels`
    sign: ClassVar[int] = 1

    @property
    def against_rest(self) -> Hashable:
        """The label of the positive class."""
        return self.labels.item(self.index)

    @property
    def rows(self) -> Mask:
        """Which rows this SVM trains on: all of them."""
        return self.codes >= 0

    def statement(
        self, kind: Callable[..., Statement], X: Matrix, weights: Floats, **options: object
    ) -> Statement:
        """Return the training problem ``kind(X, y, ...)`` of the positive class against the rest.

        `kind` is a problem class such as `SVM`, and `weights` are the sample weights.
        """
        return kind(X, self.codes == self.index, sample_weight=weights, **options)


@dataclass(frozen=True, eq=False)
class SingleMachine:
    """The only SVM of a regression or a one-class model, with the targets of a regression."""

    codes: Indices  # all 0
    targets: Floats | None
    index: ClassVar[int] = 0
    sign: ClassVar[int] = 1
    against_rest: ClassVar[None] = None

    @property
    def rows(self) -> Mask:
        """Which rows this SVM trains on: all of them."""
        return self.codes == 0

    def coefficients(self, table: Floats, vector_classes: Indices) -> Floats:
        """Return each support vector's coefficient, from the one row of LIBSVM's `table`."""
        return table[0]

    def statement(
        self, kind: Callable[..., Statement], X: Matrix, weights: Floats, **options: object
    ) -> Statement:
        """Return the regression or one-class training problem on X, with these sample weights.

        `kind` is the problem class, such as `SVR`, and `options` are its other arguments.
        """
        data = [X] if self.targets is None else [X, self.targets]
        return kind(*data, sample_weight=weights, **options)


Machine: TypeAlias = Pair | AgainstRest | SingleMachine


def choose_machines(
    kind: type[Statement],
    labels: NDArray[Any] | None,
    y: ArrayLike | None,
    n: int,
    classes: object,
    *,
    against_rest: bool = False,
) -> list[Machine]:
    """Return the SVMs of a trained model that the user's `classes` selects for an audit.

    `kind` is the model's problem class. `labels` are its classes, or None for a regression or a
    one-class model. `y` holds the labels of its n training rows. With `against_rest`, a model of
    more than two classes has one SVM for each class. Otherwise it has one for each pair.
    """
    takes_y = kind is not OneClassSVM
    if y is None and takes_y:
        raise ValueError("This model was trained on X and y. Pass y too.")
    if labels is None:
        if classes is not None and classes is not EVERY:
            raise ValueError("This model has no pairs of classes to choose from. Omit classes.")
        targets = inputs.as_vector(y, "y", n) if takes_y else None
        return [SingleMachine(np.zeros(n, np.intp), targets)]
    index_of = {label: k for k, label in enumerate(labels.tolist())}
    codes = _class_indices(index_of, inputs.as_column(y, "y", n, "rows"))
    ordered = sorted(index_of)
    if against_rest and len(ordered) > 2:
        chosen = _chosen_classes(ordered, classes)
        return [AgainstRest(labels, codes, index_of[label]) for label in chosen]
    pairs = _chosen_pairs(ordered, classes)
    return [Pair(labels, codes, index_of[first], index_of[second]) for first, second in pairs]


def _class_indices(index_of: dict[Any, int], y: NDArray[Any]) -> Indices:
    """Return each row's class index. Raises ValueError unless y has exactly the model's labels."""
    codes = np.array([index_of.get(label, -1) for label in y.tolist()])
    if codes.min() < 0:
        row = int(codes.argmin())
        known = listing(sorted(index_of))
        raise wrong_data_error(f"row {row} has the label {shown(y.item(row))}, not one of {known}")
    absent = [label for label, k in index_of.items() if k not in codes]
    if absent:
        raise wrong_data_error(f"y has no row of class {listing(absent)}")
    return codes


def _chosen_pairs(labels: list[Hashable], classes: object) -> list[tuple[Hashable, Hashable]]:
    """Return the pairs of class labels whose one-against-one SVMs are to be audited.

    `classes` is two of the `labels`, `EVERY` for all pairs, or None if there is only one pair.
    Anything else raises ValueError.
    """
    if classes is EVERY or (classes is None and len(labels) == 2):
        return list(combinations(labels, 2))
    known = listing(labels)
    if classes is None:
        cause = f"The model has {len(labels)} classes ({known}), and so one SVM for each pair."
        example = {"first": shown(labels[0]), "second": shown(labels[1])}
        raise ValueError(Message(cause, Remedy.CHOOSE_PAIR, example))
    chosen = _labels_named(labels, classes, 2)
    if not chosen:
        raise ValueError(f"classes must be two of the labels {known}, not {shown(classes)}.")
    return [(chosen[0], chosen[1])]


def _chosen_classes(labels: list[Hashable], classes: object) -> list[Hashable]:
    """Return the class labels whose one-against-the-rest SVMs are to be audited.

    `classes` is one of the `labels`, or `EVERY` for all. Anything else raises ValueError.
    """
    chosen = labels if classes is EVERY else _labels_named(labels, classes, 1)
    if not chosen:
        raise ValueError(
            f"The model has {len(labels)} classes ({listing(labels)}), and sets each against the "
            f"rest. Choose one, as in classes={shown(labels[0])}."
        )
    return chosen


def _labels_named(labels: list[Hashable], classes: object, count: int) -> list[Hashable]:
    """Return the `labels` that `classes` names, or [] unless it names exactly `count` of them."""
    names = np.ravel(np.array(classes, dtype=object)).tolist()
    chosen = [label for label in labels if label in names]
    return chosen if len(chosen) == len(names) == count else []
