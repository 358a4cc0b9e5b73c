"""A folder or pattern of Parquet files, as one table whose features stay on Dask.

The first rows decide what each column means, by the rules for one file. Only the labels and the
weights are fetched.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from svmopt.data.arrays import Floats
from svmopt.data.dask import Chunked
from svmopt.display.words import listing
from svmopt.readers.columns import (
    Column,
    Columns,
    Roles,
    chosen_roles,
    guessed_layout,
    matching_roles,
    training_roles,
)
from svmopt.readers.dataset import Dataset, Features, Labels, Layout
from svmopt.readers.errors import DataFileError, naming
from svmopt.readers.grid import text_cells
from svmopt.readers.labels import LabelColumn
from svmopt.readers.parquets import read_folder, typed_grid
from svmopt.readers.table import SAMPLE_ROWS, Table, find_table

if TYPE_CHECKING:
    from pandas import Series

_MOST_SPELLINGS = 10_000  # of labels, each of which is parsed in Python


def read(
    path: str,
    task: str,
    label: Column | None,
    weight: Column | None,
    ignore: Sequence[Column],
    numeric: Sequence[Column] = (),
    letter_case: str | None = None,
) -> Dataset:
    """Read a folder or pattern of Parquet files as training data, with `readers.read`'s options.

    X is `Chunked`, so it stays on Dask. The features must be numbers with no missing values.
    """
    with naming(path):
        files = _Files(path)
        table = files.table
        notes = files.notes
        chosen = chosen_roles(table, Columns(label, weight, ignore, numeric=numeric))
        roles, layout = training_roles(table, chosen, task, notes, files.partition_keys)
        kinds = [kind.kind for kind in files.frame.dtypes]
        encoded = (table.text_columns | table.date_columns) - set(chosen.features)
        raw = [j for j in roles.features if kinds[j] not in "biuf" or j in encoded]
        if raw:
            option_value = table.option_value(raw[0])
            raise DataFileError(
                f"There is text, a category or a date in {listing(raw, table.describe)}, which is "
                f"encoded only if DATA is one file. Pass --ignore {option_value}, or store "
                f"numbers and pass --numeric {option_value}."
            )
        if task == "regression":
            labels = files.numbers(roles.label, "target")
        else:
            labels = files.labels(roles.label, lambda column: column.merged(notes, letter_case))
        return files.dataset(roles, labels, replace(layout, has_gaps=False))


def read_like(
    path: str,
    layout: Layout | Features,
    classes: Labels | None,
    label: Column | None,
    weight: Column | None,
    ignore: Sequence[Column],
) -> Dataset:
    """Read Parquet files with the features and classes of training, as `readers.read_like` does.

    X is a Dask frame if the model must encode it, and is otherwise `Chunked`.
    """
    with naming(path):
        if layout.format != "csv":
            raise DataFileError(
                "These are tables, but the model was trained on LIBSVM text. Give it LIBSVM text."
            )
        files = _Files(path)
        names = [] if classes is None else [str(label) for label in classes]
        table = files.table
        notes = files.notes
        chosen = chosen_roles(table, Columns(label, weight, ignore))
        if isinstance(layout, Features):
            layout = guessed_layout(table, chosen, layout, names, notes)
        roles = matching_roles(table, chosen, layout, names, notes)
        j = roles.label
        if j is None or classes is None:
            labels = files.numbers(j, "target")
        else:
            labels = files.labels(
                j, lambda column: column.matched(classes, table.option_value(j), notes)
            )
        return files.dataset(roles, labels, layout)


class _Files:
    """The Parquet files of a folder or pattern as a Dask frame, and its first rows as a table."""

    def __init__(self, path: str) -> None:
        """Open the Parquet files that `path` names, and load their first rows."""
        self.notes: list[str] = []
        self.frame, categories, keys = read_folder(path)
        self.partition_keys = [list(self.frame.columns).index(key) for key in keys]
        head = self.frame.partitions[0].compute().head(SAMPLE_ROWS)
        flags = [name for name, kind in self.frame.dtypes.items() if kind.kind == "b"]
        head = head.astype(dict.fromkeys(flags, float))
        self.table: Table = find_table(typed_grid(head, categories), None, self.notes)

    def dataset(self, roles: Roles, labels: Labels | None, layout: Layout) -> Dataset:
        """Return the files' rows as a `Dataset` with these `labels`, leaving X on Dask.

        `roles` says which columns are the features and the weight. Raises DataFileError for a
        negative weight.
        """
        weights = self.numbers(roles.weight, "weight")
        if roles.weight is not None and weights is not None and weights.min() < 0:
            raise self._error(
                roles.weight, int(weights.argmin()), "The weight is negative. Correct it."
            )
        X = self.frame[[self.frame.columns[j] for j in roles.features]]
        if layout.is_raw:
            X.columns = layout.feature_names or range(layout.n_features)
        else:
            X = Chunked(X)
        return Dataset(X, labels, weights, np.zeros(0, np.int64), layout, tuple(self.notes))

    def numbers(self, j: int | None, what: str) -> Floats | None:
        """Fetch column j as finite floats, or return None if j is None.

        `what` names the column's role, such as "weight", in the error for a missing value.
        """
        import pandas as pd

        if j is None:
            return None
        values = pd.to_numeric(self._column(j), errors="coerce").to_numpy(float, na_value=np.nan)
        is_finite = np.isfinite(values)
        if not is_finite.all():
            problem = f"The {what} is missing, or is no number. Fill it in or delete the row."
            raise self._error(j, int(is_finite.argmin()), problem)
        return values

    def labels(
        self, j: int | None, convert: Callable[[LabelColumn], Labels | None]
    ) -> Labels | None:
        """Fetch column j and return each row's label, or None if j is None or there are none.

        `convert` turns the column's distinct entries into classes.
        """
        if j is None:
            return None
        codes, entries = self._column(j).factorize(use_na_sentinel=False)
        if len(entries) > _MOST_SPELLINGS:
            raise DataFileError(
                f"The labels in {self.table.describe(j)} take {len(entries):,} values. Choose "
                "another column with --label, or pass --task regression."
            )
        order = np.argsort(-np.bincount(codes), kind="stable")  # the commonest spelling is kept
        spellings = text_cells(entries.to_series())[order].tolist()
        try:
            found = convert(LabelColumn(spellings, order, j + 1, "."))
        except DataFileError as error:
            raise self._error(j, int(np.argmax(codes == error.line)), error.problem) from None
        return None if found is None else found[np.argsort(order)][codes]

    def _column(self, j: int) -> "Series":
        """Fetch column j of all the files into memory."""
        return self.frame[self.frame.columns[j]].compute()

    def _error(self, j: int, row: int, problem: str) -> DataFileError:
        """Return a DataFileError that names column j and a row, counted from 0."""
        return DataFileError(f"In row {row}, counting from 0, {self.table.describe(j)}: {problem}")
