"""``svmopt fit --cv``: choose C and gamma, with the preprocessing fitted inside each fold."""

import warnings
from argparse import Namespace
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from svmopt.cli import problem
from svmopt.cli.arguments import refuse
from svmopt.cli.problem import Classes, classes_of
from svmopt.data.arrays import Floats, Matrix
from svmopt.data.kernels import Kernel, kernel_name
from svmopt.display.tables import Table
from svmopt.display.words import listing, shown
from svmopt.errors import AccuracyWarning
from svmopt.problems.regression import SVR
from svmopt.readers import Dataset
from svmopt.readers.labels import find_label, label_key
from svmopt.solvers.clock import Clock
from svmopt.solving import as_seconds
from svmopt.studies.folds import (
    Fold,
    as_folds,
    make_folds,
    require_both_classes,
    shuffled_splits,
    with_balanced_weights,
)
from svmopt.studies.path import as_Cs
from svmopt.studies.scoring import Scorer
from svmopt.studies.search import FoldFeatures, SearchResult, grid_search
from svmopt.studies.validation import score_table
from svmopt.studies.workers import Workers

_CS = 2.0 ** np.arange(-5, 12, 2)
_GAMMAS = 4.0 ** np.arange(-3, 3)  # times that of --gamma scale
_EPSILON = 0.1  # times the standard deviation of the target
_SQUARED_ERROR = "neg_mean_squared_error"
# A class is given up if it has under half the rows of the largest, and under this held-out recall.
_LEAST_RECALL = 0.25
# The scorers that are about one of two classes, and the pairs in which the second is plainly it.
_ONE_SIDED = (
    "average_precision",
    "f1",
    "jaccard",
    "precision",
    "recall",
    "positive_likelihood_ratio",
    "neg_negative_likelihood_ratio",
)
_ORDERED_PAIRS = ([0, 1], [-1, 1], ["false", "true"], ["no", "yes"], ["negative", "positive"])


class Choice(NamedTuple):
    """The options for the final fit, the scores for people and for ``--json``, and any notes."""

    args: Namespace
    table: Table
    figures: dict[str, Any]
    notes: list[str]


def choose(args: Namespace, data: Dataset) -> Choice:
    """Cross-validate the grid that the options describe, and return its best point."""
    if args.scoring not in _ONE_SIDED:
        refuse(args, "--positive", "to this scoring. Drop it, or pass one such as --scoring f1.")
    if args.task == "regression":
        return _choose_for_regression(args, data)
    classes = classes_of(args, data, problem.weights_of(data))
    found, choice = _choose_for_classes(args, data, classes)
    if args.class_weight or args.scoring:
        return choice

    sizes = np.bincount(classes.codes[problem.weights_of(data) > 0])
    recalls = found.correct / sizes
    is_given_up = (recalls < _LEAST_RECALL) & (2 * sizes < sizes.max()) & (sizes >= args.cv)
    if not is_given_up.any():
        return choice
    args = _changed(args, class_weight=["balanced"])
    classes = classes_of(args, data, problem.weights_of(data))
    found, weighted = _choose_for_classes(args, data, classes)
    if np.mean(found.correct / sizes) <= recalls.mean():
        return choice
    note = (
        f"Used --class-weight balanced, since without it the model misses most rows of "
        f"{listing(classes.labels[is_given_up].tolist())}. For no weights: --class-weight none."
    )
    return weighted._replace(notes=[note])


def _choose_for_classes(
    args: Namespace, data: Dataset, classes: Classes
) -> tuple[SearchResult, Choice]:
    prepared = problem.prepare(args, data)
    stated = problem.state_classes(args, prepared, classes)
    codes, labels, weights = classes.codes, classes.labels, stated.weights
    splits = shuffled_splits(codes, labels, weights, args.cv, args.seed or 0, data.groups)
    folds = as_folds(splits, stated.X, codes, weights)
    if len(labels) == 2:
        require_both_classes(folds, codes, labels, weights)
    if args.class_weight == ["balanced"]:
        folds = with_balanced_weights(folds, codes, weights, prepared.weights)
    scoring = args.scoring or "accuracy"
    scorer = Scorer(scoring, stated.X, codes, weights, labels, _positive(args, labels.tolist()))
    Cs, gammas = as_Cs(stated.whole, args.grid or _CS), _gammas(args, stated.kernel)
    features = _fold_features(args, data)
    found = grid_search(stated, Cs, gammas, folds, scorer, _workers(args), features=features)
    summary = f"{len(labels):,} classes, {kernel_name(found.best_kernel)}, C={found.best_C:g}"
    return found, _choice(args, found, summary)


def _choose_for_regression(args: Namespace, data: Dataset) -> Choice:
    """Search a grid that follows the target's unit, so that a change of unit changes nothing."""
    y, weights = np.asarray(data.labels), problem.weights_of(data)
    size = abs(y).max() or 1.0  # squares neither overflow nor underflow in this unit
    deviations = y / size - np.average(y / size, weights=weights)
    spread = float(size * np.sqrt(np.average(deviations**2, weights=weights)))
    unit = spread or 1.0
    if args.epsilon is None and args.nu is None:
        args = _changed(args, epsilon=_EPSILON * unit)
    svm, _ = problem.state(args, data)
    assert isinstance(svm, SVR)
    # With y times k, the loss grows by k**p, and the penalty by k**2, or by k if it is pure L1.
    degree = 1 if svm.penalty is not None and not svm.penalty.l2 else 2
    Cs = as_Cs(svm, args.grid or _CS * unit ** (degree - svm.p))
    gammas = _gammas(args, svm.kernel)
    folds = make_folds(svm, args.cv, args.seed or 0, data.groups)
    scoring = args.scoring or _SQUARED_ERROR
    scorer = Scorer(scoring, svm.X, svm.y, weights, None)
    features = _fold_features(args, data)
    found = grid_search(svm, Cs, gammas, folds, scorer, _workers(args), features=features)
    summary = f"regression, {kernel_name(found.best_kernel)}, C={found.best_C:g}"
    choice = _choice(args, found, summary)
    if scoring != _SQUARED_ERROR or not spread:
        return choice
    r2 = 1 + found.best_score / spread / spread
    table = replace(choice.table, notes=[f"The best has R^2 = {r2:.4f}.", *choice.table.notes])
    return choice._replace(table=table, figures=choice.figures | {"r2": r2})


def _choice(args: Namespace, found: SearchResult, summary: str) -> Choice:
    for text in found.warnings:
        warnings.warn(text, AccuracyWarning, stacklevel=1)
    best = _changed(args, C=found.best_C, gamma=getattr(found.best_kernel, "gamma", None))
    return Choice(best, score_table(found, summary), found.public_fields(), [])


def _positive(args: Namespace, labels: list[Any]) -> int | None:
    """Return the position of the class that the scoring is about, if it is about one of two."""
    if args.scoring not in _ONE_SIDED:
        return None
    if len(labels) > 2:
        refuse(args, "--positive", "to more than two classes. Use a scoring such as f1_macro.")
        return None
    if args.positive is None:
        keys = [label_key(str(label)) for label in labels]
        for pair in _ORDERED_PAIRS:
            if set(keys) == set(pair):
                return keys.index(pair[1])
    elif (found := find_label(args.positive, labels)) is not None:
        return found
    raise ValueError(
        f"--scoring {args.scoring} is about the positive class. Name it with --positive, as "
        f"{shown(labels[0])} or {shown(labels[1])}."
    )


def _fold_features(args: Namespace, data: Dataset) -> FoldFeatures | None:
    """Return what fits the preprocessing in a fold, or None if there is nothing to fit."""
    if args.scale or args.standardise or data.layout.is_raw:
        return partial(_features_in_fold, args, data)
    return None


def _features_in_fold(args: Namespace, data: Dataset, fold: Fold) -> Matrix:
    weights = fold._replace(class_factors=None).weights(problem.weights_of(data))
    return problem.preprocessed(args, data, weights)[0]


def _gammas(args: Namespace, kernel: Kernel) -> Floats | None:
    if args.gamma == "search":
        return getattr(kernel, "gamma", 1.0) * _GAMMAS
    return np.array(args.gamma) if isinstance(args.gamma, list) else None


def _workers(args: Namespace) -> Workers:
    return Workers(args.jobs, Clock(as_seconds(None), 1))


def _changed(args: Namespace, **options: object) -> Namespace:
    return Namespace(**vars(args) | options)
