"""The folds of a cross-validation: from a count, a splitter or a list, to one compact form."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    StratifiedGroupKFold,
    StratifiedKFold,
)

from svmopt.data import inputs
from svmopt.data.arrays import Floats, Indices, Matrix
from svmopt.display.words import clipped, counted, shown
from svmopt.errors import Message, Remedy
from svmopt.problems.classification import SVM
from svmopt.problems.regression import SVR
from svmopt.studies.workers import is_whole


class Fold(NamedTuple):
    """One split of the rows.

    The `test` rows are held out. Training has the `changed` rows `counts` times, and every other
    row once. If `class_factors` is given, row i's weight is also multiplied by
    ``class_factors[codes[i]]``.
    """

    test: Indices
    changed: Indices
    counts: Indices
    codes: Indices | None = None
    class_factors: Floats | None = None

    def weights(self, weights: Floats) -> Floats:
        """Return the weight that each row has in this fold's training."""
        result = weights.copy()
        result[self.changed] *= self.counts
        return result if self.class_factors is None else result * self.class_factors[self.codes]


def balanced(folds: Sequence[Fold], codes: Indices, weights: Floats, given: Floats) -> list[Fold]:
    """Return the folds with their classes balanced on their own training rows.

    `codes` is each row's class, or -1 for none. `given` are the rows' own weights, and `weights`
    are those after balancing all the rows, which has seen the held-out labels.
    """
    classes = np.maximum(codes, 0)
    result = []
    for fold in folds:
        totals = np.bincount(classes, fold.weights(weights))
        share = fold.weights(given * (codes >= 0)).sum() / np.count_nonzero(totals)
        factors = np.divide(share, totals, out=np.ones(len(totals)), where=totals > 0)
        result.append(fold._replace(codes=classes, class_factors=factors))
    return result


def as_groups(groups: Any, n: int) -> Indices | None:
    """Return the number of each row's group, or None if there are no groups."""
    if groups is None:
        return None
    import pandas as pd

    codes, _ = pd.factorize(inputs.as_column(groups, "groups", n, "rows"), sort=True)
    if (codes < 0).any():
        raise ValueError(f"groups is missing in row {np.argmax(codes < 0)}. Fill it in.")
    return codes


def require_groups(groups: Indices, folds: int) -> None:
    """Raise ValueError unless there is a group for each fold to hold out."""
    count = len(np.unique(groups))
    if count < folds:
        _refuse_count(f"The rows form {counted(count, 'group')}", count, folds)


def folds_of(svm: SVM | SVR, folds: Any, seed: int, groups: Any = None) -> list[Fold]:
    """Return the folds that `cross_validate` is asked for, each with both classes in training."""
    if not (is_whole(seed) and 0 <= seed < 2**32):
        raise ValueError(f"seed must be a whole number from 0 to 2**32 - 1, not {shown(seed)}.")
    groups, weights = as_groups(groups, len(svm.y)), svm.sample_weight
    y: Any = svm.y if svm.classes is None else 1 * (svm.y > 0)
    if not gives_pairs(folds):
        folds = shuffled(y, svm.classes, weights, folds, seed, groups)
    elif seed:
        raise ValueError("seed shuffles a number of folds. A splitter has its own random_state.")
    labels = y if svm.classes is None else svm.classes[y]
    found = as_folds(folds, svm.X, labels, weights, groups)
    if svm.classes is not None:
        require_both_classes(found, y, svm.classes, weights)
    return found


def require_both_classes(
    folds: Sequence[Fold], codes: Indices, classes: Any, weights: Floats
) -> None:
    """Raise ValueError if some fold trains on only one of two classes."""
    sides = (weights > 0) * np.array([codes == 0, codes == 1])
    totals = sides.sum(axis=1)
    for k, fold in enumerate(folds):
        left = totals + sides[:, fold.changed] @ (fold.counts - 1)
        if not left.all():
            raise ValueError(
                f"Fold {k} trains on no row of class {shown(classes.tolist()[left.argmin()])}. "
                "Use stratified folds, or add rows of it."
            )


def gives_pairs(folds: Any) -> bool:
    """Return whether `folds` is a splitter or a collection, and not a count or a stray value."""
    return not isinstance(folds, str | bytes) and (hasattr(folds, "split") or np.iterable(folds))


def as_folds(
    splits: Any, X: Matrix, y: Any, weights: Floats, groups: Indices | None = None
) -> list[Fold]:
    """Return a splitter's folds, or those of a list. Rows of no weight are not tested.

    With `groups`, a fold that has a group on both sides is refused.
    """
    if isinstance(splits, type):
        raise TypeError(f"{splits.__name__} is a class. Call it, as in {splits.__name__}().")
    if type(splits) is LeaveOneOut and groups is None:  # without its n lists of n rows
        rows, never = np.flatnonzero(weights)[:, None], np.zeros(1, np.intp)
        return [Fold(row, row, never) for row in rows]
    folds = []
    for k, pair in enumerate(_pairs(splits, X, y, groups)):
        train, test = _checked(pair, k, len(weights))
        if groups is not None and np.isin(groups[test], groups[train]).any():
            raise ValueError(
                f"Fold {k} trains and tests on rows of one group. Give a number of folds, or a "
                "splitter that takes groups, such as GroupKFold()."
            )
        counts, test = np.bincount(train, minlength=len(weights)), test[weights[test] > 0]
        if not counts @ weights:
            raise ValueError(f"Fold {k} trains on no row that has weight. Give it some.")
        changed = np.flatnonzero((counts != 1) & (weights > 0))
        if test.size:
            folds.append(Fold(test, changed, counts[changed]))
    if not folds:
        raise ValueError("No fold holds out a row that has weight. Give (train, test) pairs.")
    return folds


def _pairs(splits: Any, X: Matrix, y: Any, groups: Indices | None) -> Iterable[Any]:
    arguments = (X, y) if groups is None else (X, y, groups)
    try:
        yield from splits.split(*arguments) if hasattr(splits, "split") else splits
    except ValueError as error:
        way_out = " Pass groups=." if groups is None and "groups" in str(error) else ""
        raise ValueError(f"The splitter refuses: {clipped(str(error))}{way_out}") from None


def _checked(pair: Any, k: int, n: int) -> list[Indices]:
    """Return a (train, test) pair as row numbers."""
    try:
        parts = [np.asarray(part) for part in pair]
    except (TypeError, ValueError):  # it is no collection, or a ragged one
        parts = []
    parts = [np.flatnonzero(p) if p.dtype == bool and p.shape == (n,) else p for p in parts]
    if len(parts) != 2 or any(p.ndim != 1 or (p.size and p.dtype.kind not in "iu") for p in parts):
        raise TypeError(f"Fold {k} must be a (train, test) pair of row numbers, not {shown(pair)}.")
    for part in parts:
        if (wrong := part[(part < 0) | (part >= n)]).size:
            raise ValueError(f"Fold {k} names row {wrong[0]}, and the rows are 0 to {n - 1}.")
    return [part.astype(np.intp) for part in parts]


def shuffled(
    y: Any, classes: Any, weights: Floats, folds: Any, seed: int, groups: Indices | None = None
) -> list[tuple[Indices, Indices]]:
    """Return the training and the held-out rows of so many shuffled folds.

    If there are `classes`, y is each row's position among them, and the folds are stratified. Among
    more than two classes, one with few rows is simply absent from some held-out parts.
    """
    if not (is_whole(folds) and folds >= 2):
        raise ValueError(
            "folds must be a whole number of at least 2, a scikit-learn splitter or a list of "
            f"(train, test) pairs, not {shown(folds)}."
        )
    rows = np.flatnonzero(weights)
    y, count, owner = y[rows], len(rows), "X"
    if classes is not None:
        counts = np.bincount(y)
        limiting = counts.argmin() if len(classes) == 2 else counts.argmax()
        count, owner = counts[limiting], f"Class {shown(classes.tolist()[limiting])}"
    if count < folds:
        kind = " of positive weight" if len(rows) < len(weights) else ""
        _refuse_count(f"{owner} has {counted(count, 'row')}{kind}", count, folds)
    if groups is None:
        splitter = KFold if classes is None else StratifiedKFold
    else:
        groups = groups[rows]
        require_groups(groups, folds)
        splitter = GroupKFold if classes is None else StratifiedGroupKFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = list(splitter(folds, shuffle=True, random_state=seed).split(rows, y, groups))
    return [(rows[train], rows[test]) for train, test in splits]


def _refuse_count(fact: str, count: int, folds: int) -> NoReturn:
    """Raise the error for `count` rows or groups, which are too few for so many folds."""
    cause = f"{fact}, and each of {shown(int(folds))} folds needs one."
    if count == 1:
        raise ValueError(f"{cause} Add rows of it.")
    raise ValueError(Message(cause, Remedy.FEWER_FOLDS, {"folds": count}))
