"""A folder or pattern of Parquet files, as one table whose features stay on Dask.

The first rows decide what each column means, by the rules for one file. Only the labels and the
weights are fetched.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
from svmopt.readers.dataset import Dataset, Features, Layout
from svmopt.readers.errors import DataFileError, naming
from svmopt.readers.grid import spelt
from svmopt.readers.labels import LabelColumn
from svmopt.readers.parquets import read_folder, typed_grid
from svmopt.readers.table import SAMPLE_ROWS, Table, find_table

_MOST_SPELLINGS = 10_000  # of labels, each of which is judged in Python


def read(
    path: str,
    task: str,
    label: Column | None,
    weight: Column | None,
    ignore: Sequence[Column],
    numeric: Sequence[Column] = (),
    letter_case: str | None = None,
) -> Dataset:
    """Do as `readers.read` does. X is `Chunked`, and must hold numbers with no gaps."""
    with naming(path):
        files = _Files(path)
        table, notes = files.table, files.notes
        chosen = chosen_roles(table, Columns(label, weight, ignore, numeric=numeric))
        roles, layout = training_roles(table, chosen, task, notes, files.partition_keys)
        kinds = [kind.kind for kind in files.frame.dtypes]
        encoded = (table.text_columns | table.date_columns) - set(chosen.features)
        if raw := [j for j in roles.features if kinds[j] not in "biuf" or j in encoded]:
            handle = table.handle(raw[0])
            raise DataFileError(
                f"There is text, a category or a date in {listing(raw, table.describe)}, which is "
                f"encoded only if DATA is one file. Pass --ignore {handle}, or store numbers and "
                f"pass --numeric {handle}."
            )
        if task == "regression":
            labels = files.numbers(roles.label, "target")
        else:
            labels = files.labels(roles.label, lambda column: column.merged(notes, letter_case))
        return files.dataset(roles, labels, replace(layout, has_gaps=False))


def read_like(
    path: str,
    layout: Layout | Features,
    classes: NDArray[Any] | None,
    label: Column | None,
    weight: Column | None,
    ignore: Sequence[Column],
) -> Dataset:
    """Do as `readers.read_like` does. X is a Dask frame if the model encodes it."""
    with naming(path):
        if layout.format != "csv":
            raise DataFileError("These are tables, and the model reads LIBSVM text. Give it that.")
        files, names = _Files(path), [str(item) for item in ([] if classes is None else classes)]
        table, notes = files.table, files.notes
        chosen = chosen_roles(table, Columns(label, weight, ignore))
        if isinstance(layout, Features):
            layout = guessed_layout(table, chosen, layout, names, notes)
        roles = matching_roles(table, chosen, layout, names, notes)
        if (j := roles.label) is None or classes is None:
            labels = files.numbers(j, "target")
        else:
            labels = files.labels(j, lambda column: column.matched(classes, table.handle(j), notes))
        return files.dataset(roles, labels, layout)


class _Files:
    """The files as a Dask frame, and its first rows as a `Table`."""

    def __init__(self, path: str) -> None:
        self.notes: list[str] = []
        self.frame, categories, keys = read_folder(path)
        self.partition_keys = [list(self.frame.columns).index(key) for key in keys]
        head = self.frame.partitions[0].compute().head(SAMPLE_ROWS)
        flags = [name for name, kind in self.frame.dtypes.items() if kind.kind == "b"]
        head = head.astype(dict.fromkeys(flags, float))
        self.table: Table = find_table(typed_grid(head, categories), None, self.notes)

    def dataset(self, roles: Roles, labels: NDArray[Any] | None, layout: Layout) -> Dataset:
        weights = self.numbers(roles.weight, "weight")
        if weights is not None and weights.min() < 0:
            raise self._fault(roles.weight, int(weights.argmin()), "The weight is negative.")
        X = self.frame[[self.frame.columns[j] for j in roles.features]]
        if layout.is_raw:
            X.columns = layout.feature_names or range(layout.n_features)
        else:
            X = Chunked(X)
        return Dataset(X, labels, weights, np.zeros(0, np.int64), layout, tuple(self.notes))

    def numbers(self, j: int | None, what: str) -> Floats | None:
        """Return a column that must have a number in every row."""
        import pandas as pd

        if j is None:
            return None
        values = pd.to_numeric(self._column(j), errors="coerce").to_numpy(float, na_value=np.nan)
        if not (is_finite := np.isfinite(values)).all():
            problem = f"The {what} is missing, or is no number. Fill it in or delete the row."
            raise self._fault(j, int(is_finite.argmin()), problem)
        return values

    def labels(self, j: Any, judge: Callable[[LabelColumn], Any]) -> NDArray[Any] | None:
        """Return what `judge` makes of a column of labels, from its different entries alone."""
        codes, entries = self._column(j).factorize(use_na_sentinel=False)
        if len(entries) > _MOST_SPELLINGS:
            raise DataFileError(
                f"The labels in {self.table.describe(j)} take {len(entries):,} values. Choose "
                "another column with --label, or pass --task regression."
            )
        order = np.argsort(-np.bincount(codes), kind="stable")  # the commonest spelling is kept
        spellings = spelt(entries.to_series())[order].tolist()
        try:
            found = judge(LabelColumn(spellings, order, j + 1, "."))
        except DataFileError as error:
            raise self._fault(j, int(np.argmax(codes == error.line)), error.problem) from None
        return None if found is None else found[np.argsort(order)][codes]

    def _column(self, j: int) -> Any:
        return self.frame[self.frame.columns[j]].compute()

    def _fault(self, j: Any, row: int, problem: str) -> DataFileError:
        return DataFileError(f"In row {row}, counting from 0, {self.table.describe(j)}: {problem}")
