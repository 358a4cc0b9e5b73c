"""Reading DATA: on its own for training, or as a model's training file was read."""

import os
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from svmopt.cli import kernel_files
from svmopt.cli.arguments import given, refuse
from svmopt.cli.cluster import is_on_dask
from svmopt.cli.terminal import tell
from svmopt.data.arrays import Indices
from svmopt.data.kernels import Precomputed
from svmopt.models.model import Model
from svmopt.problems.classification import OneClassSVM
from svmopt.readers import DataFileError, Dataset, Features, Layout, partitions, read, read_like
from svmopt.readers.dataset import Labels
from svmopt.storage.values import Member

# The options of a training file that its model keeps, with their types.
_STORED = {"format": str, "delimiter": str, "decimal": str, "header": bool, "encoding": str}
# Those of them that are tried on another file. The layout applies the others where they are needed.
_TRIED_AGAIN = ("format", "delimiter", "header")


def read_training(
    args: Namespace,
    task: str = "classification",
    revise: Callable[[Dataset], Dataset] | None = None,
) -> Dataset:
    """Read ``args.data`` as training data for `task`, print its notes, and return it.

    `revise`, if given, may change the dataset before the notes are printed.
    """
    options = _roles(args) | _given(args, "numeric", "letter_case")
    if is_on_dask(args):
        return _announced(partitions.read(args.data, task, **options))
    options |= _given(args, *_STORED, "sheet", "date_order", "categorical", "group")
    data = read(args.data, task=task, **options)
    if getattr(args, "kernel", None) == "precomputed":
        data = kernel_files.training_rows(args.data, data)
    return _announced(revise(data) if revise else data)


def reading_record(args: Namespace, data: Dataset) -> dict[str, Any]:
    """Return the training file's schema and reading options, as JSON for the model file.

    For a precomputed kernel it includes the rows' serial numbers, if they have any.
    """
    record = {"layout": data.layout.to_json(), "options": _given(args, *_STORED)}
    return record | kernel_files.record(data)


def read_for(model: Model, args: Namespace) -> Dataset:
    """Read ``args.data`` with a model's features and classes, print its notes, and return it."""
    layout: Layout | Features
    is_check = args.command == "check"
    if model.reading is None:
        layout = Features(model.width, model.feature_names, args.zero_based)
        remembered: dict[str, Any] = {}
    else:
        refuse(args, "--zero-based", "to this model, which knows how its data was indexed.")
        layout, remembered = _recall(model, args.model)
    # LIBSVM text has a label on every row, whatever the model.
    has_unused_labels = model.kind is OneClassSVM and layout.format == "libsvm"
    classes = None if has_unused_labels or model.classes is None else label_names(model)
    if is_check and model.dropped_labels:
        classes = training_labels(model)
    if is_on_dask(args):
        data = partitions.read_like(args.data, layout, classes, **_roles(args))
        return _announced(data if model.encoding else _for_model(model, args, data))

    options = _roles(args) | _given(args, *_STORED, "sheet", "date_order")
    attempt = partial(read_like, args.data, layout, classes, every_row=not is_check, **options)
    remembered = {name: value for name, value in remembered.items() if name not in options}
    try:
        data = attempt(**remembered)
    except DataFileError as first:
        if not (remembered and os.path.isfile(args.data)):  # a pipe cannot be read again
            raise
        try:
            data, remembered = attempt(), {}
        except DataFileError as second:  # report the attempt that got further
            raise max(first, second, key=lambda error: error.line or 0) from None
    if remembered:
        tell("note", f"Read with {' '.join(map(_flag, remembered.items()))}, as in training.")
    return _announced(_for_model(model, args, data))


def _for_model(model: Model, args: Namespace, data: Dataset) -> Dataset:
    """Adapt test data to a one-class or precomputed-kernel model, and add notes on its encoding."""
    if model.kind is OneClassSVM and data.labels is not None and not set(data.labels) <= {-1, 1}:
        note = "Read without labels, since those of one class are 1, and -1 for an outlier."
        data = replace(data, labels=None, notes=(*data.notes, note))
    encoding = model.encoding
    if encoding:
        notes = *encoding.filled(data.X), *encoding.unseen(data.X)
        return replace(data, notes=data.notes + notes)
    if not isinstance(model.kernel, Precomputed):
        return data
    if args.command == "check":
        return kernel_files.training_rows(args.data, data)
    return kernel_files.new_rows(model, args.data, data)


def label_names(model: Model) -> Labels:
    """Return a classifier's class labels, with bytes decoded to text."""
    assert model.classes is not None
    labels = model.classes.tolist()
    if isinstance(labels[0], bytes):
        labels = [label.decode("utf-8", "backslashreplace") for label in labels]
    return np.array(labels, dtype=object)


def training_labels(model: Model) -> Labels:
    """Return a classifier's labels, followed by those of classes whose rows all had weight 0."""
    return np.array([*label_names(model), *model.dropped_labels], dtype=object)


def places_of(labels: Labels, names: Labels) -> Indices:
    """Return the index in `names` of each of the `labels`."""
    place = {name: k for k, name in enumerate(names.tolist())}
    return np.array([place[label] for label in labels.tolist()], np.intp)


def _recall(model: Model, path: str) -> tuple[Layout, dict[str, Any]]:
    """Return the schema of a model's training file, and the reading options to try on another.

    Those are the format, delimiter and header given in training. Raises ValueError, naming the
    model file `path`, if its record of them is damaged.
    """
    record = Member(model.reading, "reading")
    try:
        layout = Layout.from_json(record["layout"].value)
        options = record["options"]
        width = len(model.encoding.rules) if model.encoding else model.width
        record["layout"].require(layout.n_features == width, "as wide as X")
        kinds = [item for item in _STORED.items() if item[0] in options.of(dict, "an object")]
        stored = {name: options[name].of(kind, f"a {kind.__name__}") for name, kind in kinds}
        layout = replace(
            layout,
            has_gaps=model.encoding is not None,
            decimal=stored.get("decimal", layout.decimal),
            encoding=stored.get("encoding"),
        )
    except ValueError as error:
        raise ValueError(f"The model file {path} is damaged: {error}") from None
    return layout, {name: stored[name] for name in _TRIED_AGAIN if name in stored}


def _roles(args: Namespace) -> dict[str, Any]:
    """Return ``--label``, ``--weight`` and ``--ignore`` as keyword arguments of the readers."""
    return {"label": args.label, "weight": args.weight, "ignore": args.ignore or ()}


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    """Return those of the named options that the command has and the user gave."""
    return given(**{name: getattr(args, name, None) for name in names})


def _flag(option: tuple[str, object]) -> str:
    """Return a (name, value) pair as a command-line option, such as ``--no-header``."""
    name, value = option
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    return f"--{name} {value!r}"


def _announced(data: Dataset) -> Dataset:
    """Print the dataset's notes to standard error, and return the dataset."""
    for note in data.notes:
        tell("note", note)
    return data
