"""Build the SVM problem that the command-line options describe, from the rows of a file."""

import math
from argparse import Namespace
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmopt.cli.arguments import given, refuse
from svmopt.data.arrays import Floats, Indices, Matrix
from svmopt.data.dask import in_memory
from svmopt.data.inputs import as_C
from svmopt.data.kernels import Kernel, Precomputed, named_kernel, scale_gamma
from svmopt.data.samples import as_training_data, samples_of
from svmopt.display.words import listing, shown
from svmopt.models.preprocessing import (
    Encoding,
    Preparation,
    Scaling,
    moments,
    standardising,
    to_unit_range,
)
from svmopt.problems.classification import SVM, NuSVM, OneClassSVM
from svmopt.problems.multiclass import MulticlassProblem, MulticlassScheme
from svmopt.problems.penalty import ElasticNet
from svmopt.problems.regression import SVR
from svmopt.problems.statement import Statement
from svmopt.readers import Dataset
from svmopt.readers.dataset import Labels
from svmopt.readers.labels import find_label

# Labels with more distinct values than this look like a measurement or a name, not like classes.
_MOST_CLASSES = 100
_MOST_SMALL_CLASSES = 20  # if the labels are fractions, or most classes have one or two rows


class Classes(NamedTuple):
    """The sorted class labels, each row's index among them, and each class's weight factor."""

    labels: Labels
    codes: Indices
    factors: Floats

    def notes(self) -> list[str]:
        """Return a note on the classes of one row, which may be typing errors."""
        single = self.labels[np.bincount(self.codes) == 1].tolist()
        if not single or len(self.labels) == 2:
            return []
        return [f"These classes have one row: {listing(single)}. Check their spelling."]


def classes_of(args: Namespace, data: Dataset, weights: Floats) -> Classes:
    """Return the classes of training data, with their factors from ``--class-weight``.

    Raises ValueError for a single class, for implausibly many, and for a class of no weight.
    """
    labels, codes = np.unique(np.asarray(data.labels), return_inverse=True)
    held = f"{args.data} holds {len(labels):,} classes ({listing(labels.tolist())})"
    elsewhere = ""
    if data.layout.format == "csv":
        elsewhere = " If the labels are in another column, pass --label."
    if len(labels) == 1:
        raise ValueError(
            f"{args.data} holds one class only ({listing(labels.tolist())}), and an SVM separates "
            f"two. Add rows of the other class, or pass --task one-class.{elsewhere}"
        )
    if len(labels) > 2 and args.command == "compare":
        raise ValueError(f"{held}, and compare takes one problem. Keep two classes.{elsewhere}")
    if _has_too_many_classes(labels, len(codes)) and not args.multi_class:
        is_numeric = labels.dtype.kind in "if"
        regression = "To predict a number, pass --task regression. " if is_numeric else ""
        raise ValueError(
            f"{held} in {len(codes):,} rows, which is more like a measurement or a name. "
            f"{regression}If they are classes, pass --multi-class ovo or ovr.{elsewhere}"
        )
    totals = np.bincount(codes, weights).astype(float)
    if not totals.all():
        raise ValueError(
            f"In {args.data}, every row of class {shown(labels.tolist()[totals.argmin()])} has a "
            "weight of 0. Give some of them a positive weight, or drop --weight."
        )
    return Classes(labels, codes, _class_factors(args.class_weight or [], labels.tolist(), totals))


def _has_too_many_classes(labels: Labels, n: int) -> bool:
    """Return whether the distinct `labels` of n rows are too many to be plausible classes."""
    is_fractional = labels.dtype.kind == "f"
    if is_fractional or 2 * len(labels) > n:
        return len(labels) > _MOST_SMALL_CLASSES
    return len(labels) > _MOST_CLASSES


def _class_factors(
    class_weights: Sequence[str | tuple[str, float]], labels: Sequence[object], totals: Floats
) -> Floats:
    """Return each class's weight factor, from the values of ``--class-weight``.

    `totals` holds the total row weight of each class, which "balanced" makes equal.
    """
    factors: dict[int, float] = {}
    for class_weight in class_weights:
        if isinstance(class_weight, str):
            if len(class_weights) > 1:
                raise ValueError(f"--class-weight {class_weight} sets every weight. Give it alone.")
            if class_weight == "balanced":
                return totals.sum() / (len(totals) * totals)
            continue
        name, factor = class_weight
        k = find_label(name, labels)
        if k is None:
            raise ValueError(
                f"--class-weight names {shown(name)}, and the classes are {listing(labels)}. "
                "Name one of those."
            )
        if k in factors:
            raise ValueError(f"--class-weight names {shown(labels[k])} twice. Keep one weight.")
        factors[k] = factor
    return np.array([factors.get(k, 1.0) for k in range(len(labels))])


#: The most entries to which centring may fill in sparse data (1 GiB).
MAX_FILLED_ENTRIES = 2**27

_UNUSED_BY_KERNEL = {
    "linear": "--gamma --degree --coef0",
    "rbf": "--degree --coef0",
    "poly": "",
    "precomputed": "--gamma --degree --coef0 --standardise --scale",
}
_UNUSED_BY_TASK = {
    "classification": "--epsilon",
    "regression": "--class-weight --multi-class",
    "one-class": "-C -p --epsilon --penalty --class-weight --multi-class --cv",
}


class Prepared(NamedTuple):
    """Preprocessed training features, with their weights, kernel and fitted preprocessing."""

    X: Matrix
    weights: Floats
    kernel: Kernel
    preparation: Preparation
    notes: list[str]
    feature_names: tuple[str, ...] | None


def refuse_unused(args: Namespace) -> None:
    """Raise ValueError for a command-line option that does not apply to the chosen problem."""
    refuse(
        args,
        _UNUSED_BY_KERNEL[args.kernel],
        f"to the {args.kernel} kernel. Drop it, or change --kernel.",
    )
    refuse(args, _UNUSED_BY_TASK[args.task], f"to --task {args.task}. Drop it, or change --task.")
    if args.kernel != "linear":
        refuse(args, "--penalty", f"to the {args.kernel} kernel. Drop it, or change --kernel.")
    if math.isinf(args.C or 0):
        refuse(args, "-p", "to a hard margin, which has no slack. Drop it, or give a finite -C.")
    if args.nu and args.task == "regression":
        refuse(args, "--epsilon -p", "with --nu, which chooses the tube at p = 1. Drop one.")
    elif args.nu:
        refuse(args, "-C -p --penalty --cv", "with --nu, whose only parameter is nu. Drop one.")
        if args.multi_class == "ovr":
            raise ValueError(
                "--multi-class ovr compares the scores of its machines, and --nu scales each "
                "differently. Drop one."
            )
    if not args.cv and (args.gamma == "search" or isinstance(args.gamma, list)):
        raise ValueError(
            "Only svmopt fit --cv chooses among values of --gamma. Give one, with a decimal point."
        )


def build_problem(args: Namespace, data: Dataset) -> tuple[Statement | MulticlassProblem, Prepared]:
    """Return the SVM problem that the options describe on all the rows, and its features.

    The features are encoded and scaled, and come with that fitted preprocessing. Class weights play
    no part in fitting it.
    """
    classes = classes_of(args, data, weights_of(data)) if args.task == "classification" else None
    prepared = prepare(args, data)
    weights = prepared.weights
    if classes:
        prepared.notes.extend(classes.notes())
        if len(classes.labels) > 2:
            return build_multiclass_problem(args, prepared, classes), prepared
        weights = weights * classes.factors[classes.codes]
    options = given(C=args.C, p=args.p, nu=args.nu, epsilon=args.epsilon, penalty=_penalty(args))
    options |= {"kernel": prepared.kernel, "sample_weight": weights}
    svm: Statement
    if args.task == "one-class":
        svm = OneClassSVM(prepared.X, **options)
        return svm.with_feature_names(prepared.feature_names), prepared
    assert data.labels is not None
    if args.task == "regression":
        svm = SVR(prepared.X, data.labels, **options)
    elif args.nu:
        svm = NuSVM(prepared.X, data.labels, **options)
    else:
        svm = SVM(prepared.X, data.labels, **options)
    return svm.with_feature_names(prepared.feature_names), prepared


def build_multiclass_problem(
    args: Namespace, prepared: Prepared, classes: Classes
) -> MulticlassProblem:
    """Return the one-vs-one or one-vs-rest problem of two or more classes."""
    X = as_training_data(in_memory(prepared.X, "A model of more than two classes"), prepared.kernel)
    samples_of(X, prepared.kernel)  # refuses a kernel that is unfit
    weights = prepared.weights * classes.factors[classes.codes]
    return MulticlassProblem(
        X,
        classes.codes,
        classes.labels,
        weights,
        MulticlassScheme(len(classes.labels), args.multi_class == "ovr"),
        prepared.kernel,
        C=as_C(1.0 if args.C is None else args.C, weights),
        p=args.p or 1.0,
        penalty=_penalty(args),
        intercept=True,
        nu=args.nu,
    )


def prepare(args: Namespace, data: Dataset) -> Prepared:
    """Fit the encoding, the scaling and gamma on all the training rows.

    Returns the preprocessed features, with their weights, the kernel and the fitted preprocessing.
    """
    if args.kernel == "precomputed" and data.layout.is_raw:
        raise ValueError(
            f"{args.data} has text or gaps, and a precomputed kernel is a full matrix of "
            "numbers. Fill it in, or leave other columns out with --ignore."
        )
    weights = weights_of(data)
    notes = []
    X, preparation, omitted_shift = preprocessed(args, data, weights)
    encoding = preparation.encoding
    scaling = preparation.scaling
    if encoding:
        notes += encoding.summary() + encoding.filled(data.X)
    constant = np.count_nonzero(scaling.unit == 0) if scaling else 0
    if constant:
        notes.append(f"Left out as constant: {constant:,} of {X.shape[1]:,} features.")
    names = (encoding or data).feature_names
    if not names or len(set(names)) < len(names) or args.kernel == "precomputed":
        names = None
    return Prepared(X, weights, _kernel(args, X, weights, omitted_shift), preparation, notes, names)


def preprocessed(
    args: Namespace, data: Dataset, weights: Floats
) -> tuple[Matrix, Preparation, Floats | None]:
    """Fit the encoding and the scaling on the rows of positive weight, and apply them to all.

    Returns the features, the fitted encoding and scaling, and the centring shift that was left out
    to keep X sparse, or None.
    """
    X = data.X
    layout = data.layout
    encoding = scaling = omitted_shift = None
    is_table = layout.is_raw or isinstance(X, np.ndarray)
    if is_table and args.kernel != "precomputed":
        learnt = Encoding.learn(X, weights)
        encoding = learnt.for_file(data.feature_names, layout.decimal, layout.date_format)
        X = encoding.apply(X)
    if args.standardise or args.scale:
        fit_scaling = standardising if args.standardise else to_unit_range
        scaling = fit_scaling(X, weights)
        scaling, omitted_shift = _keep_sparse(scaling, X, _needs_origin(args))
        X = scaling.apply(X)
    return X, Preparation(encoding, scaling), omitted_shift


def weights_of(data: Dataset) -> Floats:
    """Return the weight of each row, which is 1 if the file has no weights."""
    return np.ones(data.X.shape[0]) if data.weights is None else data.weights


def _penalty(args: Namespace) -> ElasticNet | None:
    """Return the elastic net that ``--penalty`` asks for, or None for the usual L2 penalty."""
    return None if args.penalty in (None, (0, 1)) else ElasticNet(*args.penalty)


def _needs_origin(args: Namespace) -> bool:
    """Return whether shifting the features would change the problem's scores.

    It does not with an RBF kernel, or where a free intercept absorbs the shift in a linear score.
    """
    return args.kernel == "poly" or (args.kernel, args.task) == ("linear", "one-class")


def _keep_sparse(scaling: Scaling, X: Matrix, needs_origin: bool) -> tuple[Scaling, Floats | None]:
    """Return a scaling that does not centre the mostly-zero columns of a sparse X.

    Also returns the omitted shift, in scaled units, or None. If the problem `needs_origin`, the
    scaling is unchanged, and ValueError is raised if it would make X too large.
    """
    if not sparse.issparse(X):
        return scaling, None
    n, d = X.shape
    if needs_origin:
        if n * np.count_nonzero(scaling.centre) > max(MAX_FILLED_ENTRIES, 2 * X.nnz):
            raise ValueError(
                f"This problem depends on the origin, and centring would fill in this "
                f"sparse {n:,} x {d:,} matrix past the limit of {MAX_FILLED_ENTRIES:,} entries. "
                "Drop the scaling, or use --kernel rbf."
            )
        return scaling, None
    is_full = 2 * np.bincount(X.indices, minlength=d) > n
    centre = np.where(is_full, scaling.centre, 0)
    omitted_shift = (scaling.centre - centre) / np.where(scaling.unit > 0, scaling.unit, np.inf)
    return Scaling(centre, scaling.unit), omitted_shift


def _kernel(args: Namespace, X: Matrix, weights: Floats, omitted_shift: Floats | None) -> Kernel:
    """Return the kernel that the options describe, or None for the linear one.

    The default gamma comes from the weighted variance of X minus `omitted_shift`, the centring that
    was left out to keep X sparse.
    """
    if args.kernel in ("linear", "precomputed"):
        return None if args.kernel == "linear" else Precomputed()
    gamma = args.gamma[0] if isinstance(args.gamma, list) else args.gamma
    if gamma in (None, "scale", "search"):
        with np.errstate(all="ignore"):
            gamma = (
                scale_gamma(X, weights)
                if omitted_shift is None
                else _shifted_scale_gamma(X, weights, omitted_shift)
            )
        if not 0 < gamma < math.inf:
            raise ValueError("The variance of the features is out of range. Pass --standardise.")
    return named_kernel(
        args.kernel, gamma, args.degree or 3, 1 if args.coef0 is None else args.coef0
    )


def _shifted_scale_gamma(X: Matrix, weights: Floats, shift: Floats) -> float:
    """Return the default gamma, ``1 / (d * variance)``, of ``X - shift`` with weighted rows.

    It is computed from the variance within columns and between them, so a sparse X stays sparse.
    """
    mean, variance = moments(X, weights)
    total = float(variance.sum() + len(mean) * np.var(mean - shift))
    return 1 / total if total else 1.0
