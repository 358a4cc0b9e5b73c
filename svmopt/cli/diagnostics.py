"""Notes on a model that is optimal but of little use, because the options do not suit its data."""

from argparse import Namespace

import numpy as np

from svmopt.cli.cluster import is_on_dask
from svmopt.cli.problem import Prepared
from svmopt.data.arrays import Floats, Indices, take_rows
from svmopt.display.words import listing, shown
from svmopt.models.model import Model
from svmopt.readers.dataset import Labels

#: A class is neglected if the model gets less than this fraction of its rows right.
LEAST_RECALL = 0.25
#: The epsilon that suits a regression, as a multiple of the target's standard deviation.
RELATIVE_EPSILON = 0.1
# The defaults C = 1 and epsilon = 0.1 suit a target whose standard deviation is in this range.
_SMALLEST_DEVIATION = 0.5
_LARGEST_DEVIATION = 5.0
_GOOD_R2 = 0.9  # from here on, the unit of the target has done little harm
# Only this many training rows are predicted, so that the notes cost little beside the fit.
_ROWS_PER_CLASS = 100
_REGRESSION_ROWS = 1000


def poor_fit_notes(
    args: Namespace, model: Model, prepared: Prepared, y: Labels | None
) -> list[str]:
    """Return notes for the user on a poor fit to the training rows, or an empty list.

    A classifier gets one for a class of low recall, and a regression if its default C or epsilon
    does not suit the scale of y. `model` must take the features ``prepared.X`` as they are, with no
    preprocessing of its own.
    """
    if y is None:
        return []
    if args.task == "regression":
        return _target_unit_notes(args, model, prepared, y)
    if model.is_constant:  # its report says so already
        return []
    return _neglected_class_notes(args, model, prepared, y)


def standard_deviation(y: Floats, weights: Floats) -> float:
    """Return the weighted standard deviation of y, without overflow or underflow."""
    size = abs(y).max() or 1.0
    deviations = y / size - np.average(y / size, weights=weights)
    return float(size * np.sqrt(np.average(deviations**2, weights=weights)))


def suitable_C(args: Namespace, deviation: float) -> float:
    """Return the C of a regression whose target has the standard deviation `deviation`.

    It balances loss and penalty as C = 1 does for a target of standard deviation 1. `args` gives
    the exponent p of the loss, and the penalty.
    """
    # With y times k, the loss grows by k**p, and the penalty by k**2, or by k if it is pure L1.
    is_pure_l1 = args.penalty is not None and not args.penalty[1]
    degree = 1 if is_pure_l1 else 2
    return deviation ** (degree - (args.p or 1.0))


def _neglected_class_notes(
    args: Namespace, model: Model, prepared: Prepared, y: Labels
) -> list[str]:
    """Return a note that names the classes with a low recall on the training rows, if any."""
    has_weight = prepared.weights > 0
    labels, codes = np.unique(y, return_inverse=True)
    class_rows = [np.flatnonzero(has_weight & (codes == k)) for k in range(len(labels))]
    rows = np.concatenate([_evenly_spaced(each, _ROWS_PER_CLASS) for each in class_rows])
    is_right = _predictions(args, model, prepared, rows) == y[rows]
    recalls = np.bincount(codes[rows], is_right) / np.bincount(codes[rows])
    # A class of one row is more likely a typing error, and has a note of its own.
    neglected = [
        f"{shown(label)} (recall {recall:.0%})"
        for label, recall, members in zip(labels.tolist(), recalls, class_rows, strict=True)
        if recall < LEAST_RECALL and len(members) > 1
    ]
    if not neglected:
        return []
    way_out = "Try --class-weight balanced, a larger C or another --kernel."
    if args.class_weight == ["balanced"]:
        way_out = "Try a larger C, another --kernel or other features."
    return [f"The model misclassifies most training rows of {listing(neglected, str)}. {way_out}"]


def _target_unit_notes(args: Namespace, model: Model, prepared: Prepared, y: Floats) -> list[str]:
    """Return a note if a regression fits poorly with a default C or epsilon that misfits y's unit.

    The note gives the values that suit the standard deviation of y.
    """
    deviation = standard_deviation(y, prepared.weights)
    if not deviation or _SMALLEST_DEVIATION <= deviation <= _LARGEST_DEVIATION:
        return []
    options = []
    C = suitable_C(args, deviation)
    if args.C is None and C != 1:
        options.append(f"-C {C:.2g}")
    if args.epsilon is None and args.nu is None:
        options.append(f"--epsilon {RELATIVE_EPSILON * deviation:.2g}")
    if not options or args.cv:
        return []

    rows = _evenly_spaced(np.flatnonzero(prepared.weights), _REGRESSION_ROWS)
    errors = (_predictions(args, model, prepared, rows) - y[rows]) / deviation
    r2 = 1 - np.average(errors**2, weights=prepared.weights[rows])
    if r2 >= _GOOD_R2:
        return []
    search = "" if is_on_dask(args) else ", or let --cv choose"
    return [
        f"R^2 is only {r2:.2f} on training rows. The default C and epsilon suit a target with a "
        f"standard deviation near 1, and here it is {deviation:.3g}. "
        f"Pass {' '.join(options)}{search}."
    ]


def _evenly_spaced(rows: Indices, most: int) -> Indices:
    """Return at most `most` of the rows, taken at equal steps."""
    if len(rows) <= most:
        return rows
    return rows[np.linspace(0, len(rows) - 1, most).astype(np.intp)]


def _predictions(args: Namespace, model: Model, prepared: Prepared, rows: Indices) -> Labels:
    """Return the model's predictions for the given training rows."""
    if is_on_dask(args):
        return np.asarray(model.predict(prepared.X))[rows]
    return model.predict(take_rows(prepared.X, rows))
