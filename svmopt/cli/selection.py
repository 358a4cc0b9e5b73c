"""``svmopt fit --cv``: choose C and gamma, with the preprocessing fitted inside each fold."""

import warnings
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from svmopt.cli import problem
from svmopt.cli.arguments import refuse
from svmopt.cli.diagnostics import LEAST_RECALL, RELATIVE_EPSILON, standard_deviation, suitable_C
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
_SQUARED_ERROR = "neg_mean_squared_error"
# The scorers that need a positive class.
_NEED_POSITIVE_CLASS = (
    "average_precision",
    "f1",
    "jaccard",
    "precision",
    "recall",
    "positive_likelihood_ratio",
    "neg_negative_likelihood_ratio",
)
# The pairs of labels in which the second is plainly the positive class.
_ORDERED_PAIRS = ([0, 1], [-1, 1], ["false", "true"], ["no", "yes"], ["negative", "positive"])


class Choice(NamedTuple):
    """The result of cross-validating C and gamma: the options for the final fit, and the scores.

    `table` shows the scores, `figures` holds them for ``--json``, and `notes` are for the user.
    """

    args: Namespace
    table: Table
    figures: dict[str, object]
    notes: list[str]


def choose(args: Namespace, data: Dataset) -> Choice:
    """Cross-validate the grid of C and gamma that the options describe, and return the best.

    If the best classifier neglects a rare class, the search is repeated with balanced class
    weights, unless the user chose the weights or the scoring.
    """
    if args.scoring not in _NEED_POSITIVE_CLASS:
        refuse(args, "--positive", "to this scoring. Drop it, or pass one such as --scoring f1.")
    if args.task == "regression":
        return _choose_for_regression(args, data)
    classes = classes_of(args, data, problem.weights_of(data))
    found, choice = _choose_for_classes(args, data, classes)
    if args.class_weight or args.scoring:
        return choice

    sizes = np.bincount(classes.codes[problem.weights_of(data) > 0])
    recalls = found.correct / sizes
    is_rare = (2 * sizes < sizes.max()) & (sizes >= args.cv)
    is_neglected = is_rare & (recalls < LEAST_RECALL)
    if not is_neglected.any():
        return choice
    args = _changed(args, class_weight=["balanced"])
    classes = classes_of(args, data, problem.weights_of(data))
    found, weighted = _choose_for_classes(args, data, classes)
    if np.mean(found.correct / sizes) <= recalls.mean():
        return choice
    note = (
        f"Used --class-weight balanced, since without it the model misses most rows of "
        f"{listing(classes.labels[is_neglected].tolist())}. For no weights: --class-weight none."
    )
    return weighted._replace(notes=[note])


def _choose_for_classes(
    args: Namespace, data: Dataset, classes: Classes
) -> tuple[SearchResult, Choice]:
    """Cross-validate a classifier's grid, and return the search's result and its best options."""
    prepared = problem.prepare(args, data)
    stated = problem.build_multiclass_problem(args, prepared, classes)
    codes = classes.codes
    labels = classes.labels
    weights = stated.weights
    splits = shuffled_splits(codes, labels, weights, args.cv, args.seed or 0, data.groups)
    folds = as_folds(splits, stated.X, codes, weights)
    if len(labels) == 2:
        require_both_classes(folds, codes, labels, weights)
    if args.class_weight == ["balanced"]:
        folds = with_balanced_weights(folds, codes, weights, prepared.weights)
    scoring = args.scoring or "accuracy"
    scorer = Scorer(scoring, stated.X, codes, weights, labels, _positive(args, labels.tolist()))
    Cs = as_Cs(stated.whole, args.grid or _CS)
    gammas = _gammas(args, stated.kernel)
    features = _fold_features(args, data)
    found = grid_search(stated, Cs, gammas, folds, scorer, _workers(args), features=features)
    summary = f"{len(labels):,} classes, {kernel_name(found.best_kernel)}, C={found.best_C:g}"
    return found, _choice(args, found, summary)


def _choose_for_regression(args: Namespace, data: Dataset) -> Choice:
    """Cross-validate a regression's grid, and return the best options.

    The default epsilon and grid of C follow the target's standard deviation, so its unit is
    irrelevant.
    """
    weights = problem.weights_of(data)
    deviation = standard_deviation(np.asarray(data.labels), weights)
    unit = deviation or 1.0
    if args.epsilon is None and args.nu is None:
        args = _changed(args, epsilon=RELATIVE_EPSILON * unit)
    svm, _ = problem.build_problem(args, data)
    assert isinstance(svm, SVR)
    Cs = as_Cs(svm, args.grid or _CS * suitable_C(args, unit))
    gammas = _gammas(args, svm.kernel)
    folds = make_folds(svm, args.cv, args.seed or 0, data.groups)
    scoring = args.scoring or _SQUARED_ERROR
    scorer = Scorer(scoring, svm.X, svm.y, weights, None)
    features = _fold_features(args, data)
    found = grid_search(svm, Cs, gammas, folds, scorer, _workers(args), features=features)
    summary = f"regression, {kernel_name(found.best_kernel)}, C={found.best_C:g}"
    choice = _choice(args, found, summary)
    if scoring != _SQUARED_ERROR or not deviation:
        return choice
    r2 = 1 + found.best_score / deviation / deviation
    table = replace(choice.table, notes=[f"The best has R^2 = {r2:.4f}.", *choice.table.notes])
    return choice._replace(table=table, figures=choice.figures | {"r2": r2})


def _choice(args: Namespace, found: SearchResult, summary: str) -> Choice:
    """Return the options with a grid search's best C and gamma, and its table of scores.

    `summary` is text for that table. The search's warnings are issued.
    """
    for text in found.warnings:
        warnings.warn(text, AccuracyWarning, stacklevel=1)
    best = _changed(args, C=found.best_C, gamma=getattr(found.best_kernel, "gamma", None))
    return Choice(best, score_table(found, summary), found.public_fields(), [])


def _positive(args: Namespace, labels: Sequence[object]) -> int | None:
    """Return the index of the positive class, or None if the scoring needs none.

    Raises ValueError if neither ``--positive`` nor the labels themselves say which it is.
    """
    if args.scoring not in _NEED_POSITIVE_CLASS:
        return None
    if len(labels) > 2:
        refuse(args, "--positive", "to more than two classes. Use a scoring such as f1_macro.")
        return None
    if args.positive is None:
        keys = [label_key(str(label)) for label in labels]
        for pair in _ORDERED_PAIRS:
            if set(keys) == set(pair):
                return keys.index(pair[1])
    else:
        found = find_label(args.positive, labels)
        if found is not None:
            return found
    raise ValueError(
        f"--scoring {args.scoring} is about the positive class. Name it with --positive, as "
        f"{shown(labels[0])} or {shown(labels[1])}."
    )


def _fold_features(args: Namespace, data: Dataset) -> FoldFeatures | None:
    """Return the function that gives a fold's features, or None if there is no preprocessing."""
    if args.scale or args.standardise or data.layout.is_raw:
        return partial(_features_in_fold, args, data)
    return None


def _features_in_fold(args: Namespace, data: Dataset, fold: Fold) -> Matrix:
    """Return the features of all rows, with preprocessing fitted on the fold's training rows."""
    weights = fold._replace(class_factors=None).weights(problem.weights_of(data))
    return problem.preprocessed(args, data, weights)[0]


def _gammas(args: Namespace, kernel: Kernel) -> Floats | None:
    """Return the values of gamma to search, or None if the kernel's gamma is fixed."""
    if args.gamma == "search":
        return getattr(kernel, "gamma", 1.0) * _GAMMAS
    return np.array(args.gamma) if isinstance(args.gamma, list) else None


def _workers(args: Namespace) -> Workers:
    """Return the pool of ``--jobs`` workers that runs the folds, with no time limit."""
    return Workers(args.jobs, Clock(as_seconds(None), 1))


def _changed(args: Namespace, **options: object) -> Namespace:
    """Return a copy of the parsed arguments with some options replaced."""
    return Namespace(**vars(args) | options)
