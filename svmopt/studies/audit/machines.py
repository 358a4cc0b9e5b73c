"""Which of a model's machines are audited: of a pair of classes, of a class, or its only one."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices, Mask, Matrix
from svmopt.display.words import listing, shown
from svmopt.errors import Message, Remedy
from svmopt.problems.classification import OneClassSVM
from svmopt.studies.audit.candidate import not_its_data

#: In the place of `classes`, this asks for each of a model's machines in turn.
EVERY = object()


@dataclass(frozen=True, eq=False)
class Pair:
    """Two of a model's classes, by their places in its list of labels."""

    labels: NDArray[Any]  # the model's, in its own order
    codes: Indices  # each row's place in `labels`
    negative: int
    positive: int  # the larger label
    against_rest: ClassVar[None] = None

    @property
    def rows(self) -> Mask:
        return np.isin(self.codes, (self.negative, self.positive))

    @property
    def index(self) -> int:
        """The place of this pair in LIBSVM's order: (0, 1), (0, 2), ..., (1, 2), ..."""
        i, j = sorted((self.negative, self.positive))
        return i * (2 * len(self.labels) - i - 1) // 2 + j - i - 1

    @property
    def sign(self) -> int:
        """What turns LIBSVM's score, which favours the earlier class, into ours."""
        return 1 if self.positive < self.negative else -1

    def coefficients(self, table: Floats, owners: Indices) -> Floats:
        """Return ``alpha * y`` for each support vector, and 0 for those of other classes.

        LIBSVM's `table` has a column for each support vector, whose class is in `owners`, and a
        row for each other class in turn.
        """
        i, j = sorted((self.negative, self.positive))
        return self.sign * np.select([owners == i, owners == j], [table[j - 1], table[i]])

    def problem(self, kind: Any, X: Matrix, weights: Floats, **options: Any) -> Any:
        """Return this pair's problem. Other classes lose their weight, so rows keep their place."""
        y = self.labels[np.where(self.codes == self.positive, self.positive, self.negative)]
        return kind(X, y, sample_weight=weights * self.rows, **options)


@dataclass(frozen=True, eq=False)
class AgainstRest:
    """One of LIBLINEAR's three or more classes against all the others, which are the negative."""

    labels: NDArray[Any]
    codes: Indices
    index: int  # its place in `labels`
    sign: ClassVar[int] = 1

    @property
    def against_rest(self) -> Any:
        return self.labels.item(self.index)

    @property
    def rows(self) -> Mask:
        return self.codes >= 0

    def problem(self, kind: Any, X: Matrix, weights: Floats, **options: Any) -> Any:
        return kind(X, self.codes == self.index, sample_weight=weights, **options)


@dataclass(frozen=True, eq=False)
class Sole:
    """The one machine of a regression or of a one-class model, with the members of a `Pair`."""

    codes: Indices  # all 0
    targets: Floats | None
    index: ClassVar[int] = 0
    sign: ClassVar[int] = 1
    against_rest: ClassVar[None] = None

    @property
    def rows(self) -> Mask:
        return self.codes == 0

    def coefficients(self, table: Floats, owners: Indices) -> Floats:
        return table[0]

    def problem(self, kind: Any, X: Matrix, weights: Floats, **options: Any) -> Any:
        data = [X] if self.targets is None else [X, self.targets]
        return kind(*data, sample_weight=weights, **options)


Machine: TypeAlias = Pair | AgainstRest | Sole


def choose_machines(
    kind: type, labels: Any, y: Any, n: int, classes: Any, *, against_rest: bool = False
) -> list[Any]:
    """Return the machines that `classes` names, in a model of n rows whose `labels` may be None.

    Several classes have a machine for each pair, or else for each class `against_rest`.
    """
    takes_y = kind is not OneClassSVM
    if y is None and takes_y:
        raise ValueError("This model was trained on X and y. Pass y too.")
    if labels is None:
        if classes is not None and classes is not EVERY:
            raise ValueError("This model has no pairs of classes to choose from. Omit classes.")
        return [Sole(np.zeros(n, np.intp), inputs.as_vector(y, "y", n) if takes_y else None)]
    places = {label: k for k, label in enumerate(labels.tolist())}
    codes = _codes(places, inputs.as_column(y, "y", n, "rows"))
    if against_rest and len(places) > 2:
        return [
            AgainstRest(labels, codes, places[one]) for one in _singles(sorted(places), classes)
        ]
    return [Pair(labels, codes, places[a], places[b]) for a, b in _pairs(sorted(places), classes)]


def _codes(places: dict[Any, int], y: NDArray[Any]) -> Indices:
    """Return the place of each row's label, having checked y against the model's labels."""
    codes = np.array([places.get(label, -1) for label in y.tolist()])
    if codes.min() < 0:
        row, known = int(codes.argmin()), listing(sorted(places))
        raise not_its_data(f"row {row} has the label {shown(y.item(row))}, not one of {known}")
    if absent := [label for label, k in places.items() if k not in codes]:
        raise not_its_data(f"y has no row of class {listing(absent)}")
    return codes


def _pairs(labels: list[Any], classes: Any) -> list[Any]:
    if classes is EVERY or (classes is None and len(labels) == 2):
        return list(combinations(labels, 2))
    known = listing(labels)
    if classes is None:
        cause = f"The model has {len(labels)} classes ({known}), and so one SVM for each pair."
        first, second, *_ = map(shown, labels)
        raise ValueError(Message(cause, Remedy.CHOOSE_PAIR, {"first": first, "second": second}))
    if not (chosen := _named(labels, classes, 2)):
        raise ValueError(f"classes must be two of the labels {known}, not {shown(classes)}.")
    return [chosen]


def _singles(labels: list[Any], classes: Any) -> list[Any]:
    if not (chosen := labels if classes is EVERY else _named(labels, classes, 1)):
        raise ValueError(
            f"The model has {len(labels)} classes ({listing(labels)}), and sets each against the "
            f"rest. Choose one, as in classes={shown(labels[0])}."
        )
    return chosen


def _named(labels: list[Any], classes: Any, count: int) -> list[Any]:
    """Return the labels in `classes`, in their order, if it is `count` different ones."""
    names = np.ravel(np.array(classes, dtype=object)).tolist()
    chosen = [label for label in labels if label in names]
    return chosen if len(chosen) == len(names) == count else []
