"""Precomputed kernels as svm-train -t 4 reads them: ``label 0:serial 1:k(x, x_1) 2:...``.

The readers put the serial numbers in column 0. A training row's number says which column holds the
kernel values against that row. A model keeps the numbers, to select its columns from a test file.
"""

from dataclasses import dataclass, replace

import numpy as np

from svmopt.data.arrays import Indices, dense
from svmopt.data.inputs import MAX_FEATURES
from svmopt.models.model import Model
from svmopt.readers import DataFileError, Dataset
from svmopt.readers.libsvm import IndexNote
from svmopt.storage.serials import bad_serials, is_kernel_matrix, unnumbered
from svmopt.storage.values import Member


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Numbered(Dataset):
    """Training data for a precomputed kernel, with the serial number of each row."""

    serials: Indices


def is_numbered(data: Dataset) -> bool:
    """Return whether each row of a precomputed kernel starts with its number, as in LIBSVM."""
    return data.layout.zero_based and not is_kernel_matrix(data.X)


def checked_serials(path: str, data: Dataset) -> Dataset:
    """Check the serial numbers of a precomputed kernel's rows, and return the data.

    Raises DataFileError at the first line whose number is invalid.
    """
    bad = bad_serials(data.X)
    if bad.any():
        row = int(bad.argmax())
        error = DataFileError(
            f"A row of a precomputed kernel begins with 0: and its serial number, from 1 to "
            f"{data.X.shape[1] - 1:,}, and this has {data.X[row, 0]:g}. Number every row, and "
            "write every kernel value, even a 0. A file of features needs another kernel.",
            int(data.lines[row]),
        )
        error.path = path
        raise error
    return _without_notes_on_features(data)


def training_rows(path: str, data: Dataset) -> Dataset:
    """Return training data for a precomputed kernel, with X as the square kernel matrix.

    If the rows start with serial numbers, as in LIBSVM, those are checked and kept apart from X.
    `path` names the file in an error.
    """
    if not is_numbered(data):
        return data
    data = checked_serials(path, data)
    K, serials = unnumbered(data.X)
    data = replace(data, X=K, layout=replace(data.layout, n_features=len(serials)))
    return _Numbered(**vars(data), serials=serials)


def record(data: Dataset) -> dict[str, list[int]]:
    """Return the serial numbers of a precomputed kernel's training rows, for the model file.

    The result is ``{"serials": [...]}``, or {} if the rows are not numbered.
    """
    return {"serials": data.serials.tolist()} if isinstance(data, _Numbered) else {}


def new_rows(model: Model, path: str, data: Dataset) -> Dataset:
    """Return test data for a precomputed kernel, with a column of X for each training row.

    The columns are put in the training rows' order. Raises ValueError, naming the file `path`, if
    the kernel value of a training row's serial number is absent.
    """
    n, width = model.width, data.X.shape[1]
    if "serials" in (model.reading or {}):
        serials = Member(model.reading, "reading")["serials"].indices(MAX_FEATURES + 1, n)
    elif data.layout.zero_based and width == n + 1:
        serials = np.arange(1, width)
    else:
        return data
    if width <= serials.max():
        raise ValueError(
            f"{path} has no kernel value of index {serials.max():,}, which is the serial number of "
            "a training row. Write every kernel value, even a 0."
        )
    return replace(_without_notes_on_features(data), X=dense(data.X[:, serials]))


def _without_notes_on_features(data: Dataset) -> Dataset:
    """Return the data without the notes that describe LIBSVM indices as features."""
    notes = tuple(note for note in data.notes if not isinstance(note, IndexNote))
    return replace(data, notes=notes)
