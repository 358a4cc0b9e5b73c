"""The classes of a training file, and what ``--class-weight`` makes each of them count."""

from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmopt.data.arrays import Floats, Indices
from svmopt.display.words import listing, shown
from svmopt.readers import Dataset
from svmopt.readers.labels import find_label

# Up to the first count labels pass for classes, and past the second they do not without a word.
_FEW_CLASSES, _MANY_CLASSES = 20, 100


class Classes(NamedTuple):
    """The labels in increasing order, each row's place among them, and each class's factor."""

    labels: NDArray[Any]
    codes: Indices
    factors: Floats

    def notes(self) -> list[str]:
        """Return a note on the classes of one row, which may be typing errors."""
        single = self.labels[np.bincount(self.codes) == 1].tolist()
        if not single or len(self.labels) == 2:
            return []
        return [f"These classes have one row: {listing(single)}. Check their spelling."]


def classes_of(args: Namespace, data: Dataset, weights: Floats) -> Classes:
    """Return the classes, or refuse labels that no classifier should be trained on."""
    labels, codes = np.unique(np.asarray(data.labels), return_inverse=True)
    held = f"{args.data} holds {len(labels):,} classes ({listing(labels.tolist())})"
    elsewhere = " If the labels are in another column, pass --label." * (
        data.layout.format == "csv"
    )
    if len(labels) == 1:
        raise ValueError(
            f"{args.data} holds one class only ({listing(labels.tolist())}), and an SVM separates "
            f"two. Add rows of the other class, or pass --task one-class.{elsewhere}"
        )
    if len(labels) > 2 and args.command == "compare":
        raise ValueError(f"{held}, and compare takes one problem. Keep two classes.{elsewhere}")
    if _are_doubtful(labels, len(codes)) and not args.multi_class:
        regression = "To predict a number, pass --task regression. " * (labels.dtype.kind in "if")
        raise ValueError(
            f"{held} in {len(codes):,} rows, which is more like a measurement or a name. "
            f"{regression}If they are classes, pass --multi-class ovo or ovr.{elsewhere}"
        )
    totals = np.bincount(codes, weights)
    if not totals.all():
        raise ValueError(
            f"In {args.data}, every row of class {shown(labels.tolist()[totals.argmin()])} has a "
            "weight of 0. Give some of them a positive weight, or drop --weight."
        )
    return Classes(labels, codes, _factors(args.class_weight or [], labels.tolist(), totals))


def _are_doubtful(labels: NDArray[Any], n: int) -> bool:
    is_fractional = labels.dtype.kind == "f"
    return len(labels) > (_FEW_CLASSES if is_fractional or 2 * len(labels) > n else _MANY_CLASSES)


def _factors(given: list[Any], labels: list[Any], totals: NDArray[Any]) -> Floats:
    for word in ("balanced", "none"):
        if word in given and len(given) > 1:
            raise ValueError(f"--class-weight {word} sets every weight. Give it alone.")
    if given == ["balanced"]:
        return totals.sum() / (len(totals) * totals)
    if given == ["none"]:
        return np.ones(len(labels))
    factors: dict[int, float] = {}
    for name, factor in given:
        if (k := find_label(name, labels)) is None:
            raise ValueError(
                f"--class-weight names {shown(name)}, and the classes are {listing(labels)}."
            )
        if k in factors:
            raise ValueError(f"--class-weight names {shown(labels[k])} twice. Keep one weight.")
        factors[k] = factor
    return np.array([factors.get(k, 1.0) for k in range(len(labels))])
