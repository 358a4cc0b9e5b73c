"""Making and checking the folds of a cross-validation, from a count, a splitter or a list."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, NoReturn, Protocol, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray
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

Pairs: TypeAlias = Iterable[tuple[ArrayLike, ArrayLike]]


class Splitter(Protocol):
    """A scikit-learn cross-validation splitter, such as ``KFold(5)``."""

    def split(self, X: Matrix, y: ArrayLike, groups: ArrayLike | None = None) -> Pairs:
        """Yield the training rows and the held-out rows of each fold."""


#: Folds that a caller spells out: a splitter, or (train, test) pairs of row numbers or masks.
Splits: TypeAlias = Splitter | Pairs


class Fold(NamedTuple):
    """One split into training and held-out rows, stored as a change to the sample weights.

    The `test` rows are held out. Row ``changed[k]`` occurs ``counts[k]`` times in training, and any
    other row occurs once. If `class_factors` is given, the weight of row i is also multiplied by
    ``class_factors[codes[i]]``.
    """

    test: Indices
    changed: Indices
    counts: Indices
    codes: Indices | None = None
    class_factors: Floats | None = None

    def weights(self, weights: Floats) -> Floats:
        """Return each row's weight in this fold's training, given its weight in the whole data."""
        result = weights.copy()
        result[self.changed] *= self.counts
        return result if self.class_factors is None else result * self.class_factors[self.codes]

    def training_rows(self, rows: Indices) -> Indices:
        """Return those of the increasing `rows` that occur in this fold's training."""
        return np.setdiff1d(rows, self.changed[self.counts == 0], assume_unique=True)


def with_balanced_weights(
    folds: Sequence[Fold], codes: Indices, weights: Floats, given: Floats
) -> list[Fold]:
    """Return the folds, reweighted so that each class has the same total weight in training.

    `codes` is each row's class index, or -1 for none. `given` are the user's sample weights, and
    `weights` are those after balancing over all the rows, which used the held-out labels too.
    """
    classes = np.maximum(codes, 0)
    result = []
    for fold in folds:
        totals = np.bincount(classes, fold.weights(weights))
        target = fold.weights(given * (codes >= 0)).sum() / np.count_nonzero(totals)
        factors = np.divide(target, totals, out=np.ones(len(totals)), where=totals > 0)
        result.append(fold._replace(codes=classes, class_factors=factors))
    return result


def as_groups(groups: ArrayLike | None, n: int) -> Indices | None:
    """Return the n rows' group labels as integer codes, or None if `groups` is None."""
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
        _raise_too_few(f"The rows form {counted(count, 'group')}", count, folds)


def make_folds(
    svm: SVM | SVR, folds: int | Splits, seed: int, groups: ArrayLike | None = None
) -> list[Fold]:
    """Return the cross-validation folds of the rows of `svm`.

    `folds` is a count, a scikit-learn splitter or a list of (train, test) pairs. With a count,
    `seed` shuffles the rows. Rows with the same entry in `groups` stay on one side of a fold.
    Raises ValueError if a fold of a classifier trains on only one class.
    """
    if not (is_whole(seed) and 0 <= seed < 2**32):
        raise ValueError(f"seed must be a whole number from 0 to 2**32 - 1, not {shown(seed)}.")
    group_codes = as_groups(groups, len(svm.y))
    weights = svm.sample_weight
    y: NDArray[Any] = svm.y if svm.classes is None else (svm.y > 0).astype(np.intp)
    if not is_splitter_or_list(folds):
        splits: Splits = shuffled_splits(y, svm.classes, weights, folds, seed, group_codes)
    elif seed:
        raise ValueError(
            "seed applies only when folds is a number. Give the splitter its own random_state."
        )
    else:
        splits = folds
    if svm.classes is None:
        return as_folds(splits, svm.X, y, weights, group_codes)
    result = as_folds(splits, svm.X, svm.classes[y], weights, group_codes)
    require_both_classes(result, y, svm.classes, weights)
    return result


def require_both_classes(
    folds: Sequence[Fold], codes: Indices, classes: NDArray[Any], weights: Floats
) -> None:
    """Raise ValueError if some fold trains on only one of two classes."""
    is_in_class = (weights > 0) * np.array([codes == 0, codes == 1])
    class_sizes = is_in_class.sum(axis=1)
    for k, fold in enumerate(folds):
        training_sizes = class_sizes + is_in_class[:, fold.changed] @ (fold.counts - 1)
        if not training_sizes.all():
            absent = classes.tolist()[training_sizes.argmin()]
            raise ValueError(
                f"Fold {k} trains on no row of class {shown(absent)}. "
                "Use stratified folds, or add rows of that class."
            )


def is_splitter_or_list(folds: object) -> TypeGuard[Splits]:
    """Return whether `folds` is a cross-validation splitter or a collection, such as of splits."""
    return not isinstance(folds, str | bytes) and (hasattr(folds, "split") or np.iterable(folds))


def as_folds(
    splits: Splits, X: Matrix, y: NDArray[Any], weights: Floats, groups: Indices | None = None
) -> list[Fold]:
    """Return the folds of a splitter or of a list of (train, test) pairs, as `Fold`s.

    Rows of zero weight are never held out, and a fold with no other held-out row is dropped.
    With `groups`, raises ValueError if a fold both trains and tests on one group.
    """
    if isinstance(splits, type):
        raise TypeError(f"{splits.__name__} is a class. Call it, as in {splits.__name__}().")
    if type(splits) is LeaveOneOut and groups is None:  # its own pairs would take n² memory
        zero_count = np.zeros(1, np.intp)
        return [Fold(row, row, zero_count) for row in np.flatnonzero(weights)[:, None]]
    folds = []
    for k, pair in enumerate(_train_test_pairs(splits, X, y, groups)):
        train, test = _as_row_numbers(pair, k, len(weights))
        if groups is not None and np.isin(groups[test], groups[train]).any():
            raise ValueError(
                f"Fold {k} trains and tests on rows of one group. Give a number of folds, or a "
                "splitter that takes groups, such as GroupKFold()."
            )
        counts = np.bincount(train, minlength=len(weights))
        test = test[weights[test] > 0]
        if not counts @ weights:
            raise ValueError(f"Fold {k} trains on no row that has weight. Change folds or weights.")
        changed = np.flatnonzero(counts != 1)
        if test.size:
            folds.append(Fold(test, changed, counts[changed]))
    if not folds:
        raise ValueError("No fold holds out a row that has weight. Give (train, test) pairs.")
    return folds


def _train_test_pairs(splits: Splits, X: Matrix, y: NDArray[Any], groups: Indices | None) -> Pairs:
    """Yield the (train, test) pairs of a splitter or a list. A splitter's error is shortened."""
    arguments = (X, y) if groups is None else (X, y, groups)
    try:
        yield from splits.split(*arguments) if hasattr(splits, "split") else splits
    except ValueError as error:
        way_out = " Pass groups=." if groups is None and "groups" in str(error) else ""
        raise ValueError(f"The splitter failed: {clipped(str(error))}{way_out}") from None


def _as_row_numbers(pair: Iterable[ArrayLike], k: int, n: int) -> list[Indices]:
    """Check the (train, test) pair of fold k against n rows, and return both as row numbers."""
    try:
        parts = [np.asarray(part) for part in pair]
    except (TypeError, ValueError):  # it is no collection, or a ragged one
        parts = []
    parts = [np.flatnonzero(p) if p.dtype == bool and p.shape == (n,) else p for p in parts]
    are_integers = all(p.ndim == 1 and (p.size == 0 or p.dtype.kind in "iu") for p in parts)
    if len(parts) != 2 or not are_integers:
        raise TypeError(f"Fold {k} must be a (train, test) pair of row numbers, not {shown(pair)}.")
    for part in parts:
        outside = part[(part < 0) | (part >= n)]
        if outside.size:
            raise ValueError(f"Fold {k} names row {outside[0]}, and the rows are 0 to {n - 1}.")
    return [part.astype(np.intp) for part in parts]


def shuffled_splits(
    y: NDArray[Any],
    classes: NDArray[Any] | None,
    weights: Floats,
    folds: object,
    seed: int,
    groups: Indices | None = None,
) -> list[tuple[Indices, Indices]]:
    """Shuffle the rows of positive weight into `folds` folds, and return the (train, test) pairs.

    With `classes`, y is each row's class index, and the folds are stratified. Among more than two
    classes, one with few rows is simply absent from some held-out parts. A row of zero weight
    is a training row of every fold that does not hold out its group, since an edit may use it.
    """
    if not (is_whole(folds) and folds >= 2):
        raise ValueError(
            "folds must be a whole number of at least 2, a scikit-learn splitter or a list of "
            f"(train, test) pairs, not {shown(folds)}."
        )
    rows = np.flatnonzero(weights)
    y = y[rows]
    if classes is None:
        count = len(rows)
        subject = "X"
    else:
        class_sizes = np.bincount(y)
        limiting = class_sizes.argmin() if len(classes) == 2 else class_sizes.argmax()
        count = class_sizes[limiting]
        subject = f"Class {shown(classes.tolist()[limiting])}"
    if count < folds:
        qualifier = " of positive weight" if len(rows) < len(weights) else ""
        _raise_too_few(f"{subject} has {counted(count, 'row')}{qualifier}", count, folds)
    if groups is None:
        splitter = KFold if classes is None else StratifiedKFold
        weighted_groups = None
        groups = np.arange(len(weights))
    else:
        weighted_groups = groups[rows]
        require_groups(weighted_groups, folds)
        splitter = GroupKFold if classes is None else StratifiedGroupKFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = splitter(folds, shuffle=True, random_state=seed).split(rows, y, weighted_groups)
        tests = [rows[test] for _, test in splits]
    return [(np.flatnonzero(~np.isin(groups, groups[test])), test) for test in tests]


def _raise_too_few(fact: str, count: int, folds: int) -> NoReturn:
    """Raise ValueError because `count` rows or groups cannot fill `folds` folds.

    The message begins with `fact`, which says what was counted.
    """
    cause = f"{fact}, and each of {shown(int(folds))} folds needs one."
    if count == 1:
        raise ValueError(f"{cause} Add more data.")
    raise ValueError(Message(cause, Remedy.FEWER_FOLDS, {"folds": count}))
