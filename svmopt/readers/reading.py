"""The readers' entry points: `read` for a training file, and `read_like` for a test file."""

import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from svmopt.data.arrays import Indices
from svmopt.data.cells import LETTER_CASES, is_missing
from svmopt.data.dates import ORDERS
from svmopt.display.words import shown
from svmopt.readers import parquets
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
from svmopt.readers.grid import Grid, grid_of_text
from svmopt.readers.libsvm import layout_of_pairs, looks_like_libsvm, read_libsvm
from svmopt.readers.source import ZIP, decode_lines, read_bytes
from svmopt.readers.table import Expected, Table, find_table, refuse_named_totals
from svmopt.readers.values import Conventions, read_groups, read_values
from svmopt.readers.workbooks import read_workbook

FilePath = str | os.PathLike[str]

_FORMAT_NAMES = {"csv": "a table", "libsvm": "LIBSVM text"}
_PAIRS = "LIBSVM text and is for tables. If the file is a table, pass --format csv"
_TASKS = ("classification", "regression", "one-class")
_PARQUET = parquets.MAGIC + b"\x15"  # with the first byte of its metadata, unlike a name PAR1
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


class _FileOptions(NamedTuple):
    """The options that say how a file is stored. None leaves it to the content."""

    format: str | None
    delimiter: str | None
    header: bool | None
    encoding: str | None
    sheet: str | None


def read(
    path: FilePath,
    *,
    label: Column | None = None,
    weight: Column | None = None,
    ignore: Column | Sequence[Column] = (),
    categorical: Column | Sequence[Column] = (),
    numeric: Column | Sequence[Column] = (),
    group: Column | None = None,
    task: str = "classification",
    format: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    date_order: str | None = None,
    letter_case: str | None = None,
) -> Dataset:
    """Return the rows of a table or of LIBSVM text, plain or compressed.

    Whatever is left at None is found from the file's content, never from its name.

    Parameters
    ----------
    path : str or path
    label, weight : str or int, optional
        A column's name, or its number from 1. A string of digits is a number unless a column
        has that name. The label is by default the column named label, class or target, else
        a sole text column in first place, else the last.
    ignore, categorical : column or sequence of columns
        Columns to leave out, and columns whose entries are categories even if they are numbers.
    numeric : column or sequence of columns
        Columns that are measurements, even if they look like identifiers or dates.
    group : column, optional
        The column that tells which rows belong together. It is no feature.
    task : {"classification", "regression", "one-class"}
        Whether the labels are classes, are numbers, or are absent.
    format : {"csv", "libsvm"}, optional
        "csv" is any table: delimited text, Excel or Parquet.
    delimiter : str, optional
        One character, or "tab", "space", "comma" or "semicolon".
    decimal : {".", ","}, optional
    header : bool, optional
        Whether a line names the columns.
    encoding : str, optional
    sheet : str, optional
        The name of a workbook's sheet.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of the parts in dates such as 01/02/2024.
    letter_case : {"merge", "keep"}, optional
        Whether levels and labels that differ only in letter case are one or several.

    Raises
    ------
    DataFileError
        If the file is wrong, ambiguous or past a limit, or an option does not apply to it.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "fruit.csv"
    >>> _ = path.write_text("mass;width;kind\\n1,5;2;pear\\n0,5;3;plum\\n")
    >>> data = read(path)
    >>> data.X.tolist(), data.labels.tolist(), data.feature_names
    ([[1.5, 2.0], [0.5, 3.0]], ['pear', 'plum'], ('mass', 'width'))
    """
    named = Columns(
        label,
        weight,
        _listed(ignore, "ignore"),
        _listed(categorical, "categorical"),
        _listed(numeric, "numeric"),
        group,
    )
    options = _FileOptions(format, delimiter, header, encoding, sheet)
    given = Conventions(decimal, date_order, letter_case)
    _require_types(path, task=task, **options._asdict(), **given._asdict())
    notes: list[str] = []
    groups = None
    is_label_categorical = False
    with naming(os.fspath(path)):
        _require_choice("task", task, _TASKS)
        _require_conventions(given)
        if task == "one-class":
            _refuse("one class, which has no labels: use --ignore", label=label)
        content = _content(path, options, "csv", None, notes)
        if isinstance(content, Grid):
            table = find_table(content, header, notes)
            refuse_named_totals(table)
            roles, layout = training_roles(table, chosen_roles(table, named), task, notes)
            _require_dates(layout, date_order)
            rows, layout = read_values(table, roles, layout, given, task == "regression", notes)
            layout = replace(layout, encoding=encoding)
            is_label_categorical = roles.label in roles.categorical
            if roles.group is not None:
                groups = read_groups(table, roles.group, letter_case)
        else:
            _refuse(_PAIRS, **named._asdict(), date_order=date_order, letter_case=letter_case)
            rows, layout = read_libsvm(content, decimal, None, notes)
        if task == "one-class":
            labels = None
        elif rows.labels is None:
            raise DataFileError("No row has a label. Put one at the start of each row.")
        elif task == "regression":
            labels = rows.labels.targets(None, notes)
        else:
            labels = rows.labels.merged(notes, letter_case, is_label_categorical)
    return Dataset(rows.X, labels, rows.weights, rows.lines, layout, tuple(notes), groups)


def read_like(
    path: FilePath,
    layout: Layout | Features,
    classes: ArrayLike | None,
    *,
    label: Column | None = None,
    weight: Column | None = None,
    ignore: Column | Sequence[Column] = (),
    format: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    date_order: str | None = None,
    every_row: bool = False,
) -> Dataset:
    """Return the rows of a file with the features and classes of a training file.

    Columns are matched by name if both files have a header, and otherwise by position. Labels
    and weights may be absent. X has ``layout.n_features`` columns, or more when LIBSVM text
    has higher indices: those count in an RBF distance, so they are kept.

    Parameters
    ----------
    path : str or path
    layout : Layout or Features
        The ``layout`` of the training data, or its features if it came from no file.
    classes : array_like of shape (k,), or None
        The training classes. Every label returned is one of them, or any number if this is None.
    label, weight, ignore, format, delimiter, decimal, header, encoding, sheet, date_order
        As in `read`, for this file alone. ``ignore="label"`` drops LIBSVM labels.
    every_row : bool
        Whether the rows must line up with the file's, as predictions do. A row of empty cells is
        then a row of gaps, and a line that may or may not be a row is an error.

    Raises
    ------
    DataFileError
        As in `read`, and if a feature is absent or a label is none of the classes.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "new.csv"
    >>> _ = path.write_text("id,Width,Mass\\nA7,3,0.5\\n")
    >>> layout = Layout("csv", 2, names=("mass", "width", "kind"), label=2)
    >>> read_like(path, layout, ["pear", "plum"]).X.tolist()
    [[0.5, 3.0]]
    """
    known = np.ravel([] if classes is None else classes)
    named = Columns(label, weight, _listed(ignore, "ignore"))
    options = _FileOptions(format, delimiter, header, encoding, sheet)
    given = Conventions(decimal, date_order, "keep")  # the model matches each spelling to a level
    _require_types(path, **options._asdict(), **given._asdict())
    trained = layout if isinstance(layout, Layout) else Layout("csv", 1)
    notes: list[str] = []
    with naming(os.fspath(path)):
        _require_conventions(given)
        _require_dates(trained, date_order)
        content = _content(path, options, layout.format, trained.encoding, notes)
        found = "csv" if isinstance(content, Grid) else "libsvm"
        if found != layout.format and isinstance(layout, Layout):
            raise DataFileError(
                f"This is {_FORMAT_NAMES[found]}, but the training file was "
                f"{_FORMAT_NAMES[layout.format]}. Save both in one format, or pass "
                f"--format {layout.format} if they are."
            )
        if isinstance(content, Grid):
            class_names = [str(item) for item in known.tolist()]
            expected = Expected(
                layout.feature_names or (), class_names, trained.has_units, every_row
            )
            table = find_table(content, header, notes, expected)
            chosen = chosen_roles(table, named)
            if isinstance(layout, Features):
                layout = guessed_layout(table, chosen, layout, class_names, notes)
            roles = matching_roles(table, chosen, layout, class_names, notes)
            columns = dict(zip(layout.features, roles.features, strict=True))
            refuse_named_totals(table, [columns[at] for at in layout.categorical])
            if every_row:
                table = _with_every_row(table, roles, layout)
            rows, _ = read_values(table, roles, layout, given, classes is None, notes)
            label_option = None if roles.label is None else table.option_value(roles.label)
        else:
            others = [column for column in named.ignore if column != "label"]
            _refuse(_PAIRS, label=label, weight=weight, ignore=others)
            if isinstance(layout, Features):
                layout = layout_of_pairs(content, layout, notes)
            rows, _ = read_libsvm(content, decimal, layout, notes)
            if every_row and rows.labels is None:
                _refuse_blank_lines(content, rows.lines, "1:0 for a row of zeros")
            label_option = None if named.ignore else "label"
        if rows.labels is None or label_option is None:
            labels = None
        elif classes is None:
            labels = rows.labels.targets(label_option, notes)
        else:
            labels = rows.labels.matched(known, label_option, notes)
        if every_row and isinstance(content, Grid) and content.source and len(table.names) == 1:
            _refuse_blank_lines(content.source, rows.lines, "NA for a gap", table.top)
    return Dataset(rows.X, labels, rows.weights, rows.lines, layout, tuple(notes))


def _content(
    path: FilePath,
    options: _FileOptions,
    likely_format: str,
    training_encoding: str | None,
    notes: list[str],
) -> Grid | list[str]:
    """Read a data file, and return a table's text cells as a `Grid`, or LIBSVM text as lines.

    Text that fits both, having one number on each line, is taken to be in the `likely_format`.
    `training_encoding` is the text encoding of the training file, if known.
    """
    format, delimiter, header, encoding, sheet = options
    _require_choice("format", format, (None, *_FORMAT_NAMES))
    data = read_bytes(os.fspath(path))
    is_workbook = data.startswith((ZIP, _OLD_EXCEL))
    if not is_workbook:
        _refuse("a file that is no workbook", sheet=sheet)
    if is_workbook or data.startswith(_PARQUET):
        _refuse("Excel or Parquet", delimiter=delimiter, encoding=encoding)
        if format == "libsvm":
            _refuse("Excel or Parquet, which is a table", format=format)
        if is_workbook:
            return read_workbook(data, sheet, notes)
        if header is False:
            _refuse("Parquet, whose columns have names", no_header=True)
        return parquets.read_parquet(data)
    lines = decode_lines(data, encoding, training_encoding, notes)
    if format is None:
        format = {True: "libsvm", False: "csv", None: likely_format}[looks_like_libsvm(lines)]
    if format == "csv":
        return grid_of_text(lines, delimiter, notes)
    _refuse(_PAIRS, delimiter=delimiter, **{"header" if header else "no_header": header})
    return lines


def _with_every_row(table: Table, roles: Roles, layout: Layout) -> Table:
    """Return a test table with its rows of empty cells put back, so that no prediction shifts.

    In a workbook or at the end of a file such a row may be mere padding, and raises DataFileError.
    Beside rows with labels, or where the model cannot fill in missing values, it is no sample: it
    is then left out at the end, and raises DataFileError elsewhere.
    """
    has_labels = roles.label is not None and not all(map(is_missing, table.values(roles.label)))
    inner, trailing = np.split(table.empty_lines, [table.empty_lines.searchsorted(table.lines[-1])])
    if layout.is_raw and not has_labels:
        doubtful = trailing if table.delimiter else table.empty_lines
        if doubtful.size:
            problem = "The empty row may be padding or a row of gaps. Delete it, or write NA in it."
            raise DataFileError(problem, int(doubtful[0]))
        return table.with_empty_rows()
    if inner.size:
        alternative = ""
        if layout.is_raw and roles.label is not None:
            alternative = (
                f", or pass --ignore {table.option_value(roles.label)} to predict without labels"
            )
        raise DataFileError(
            "The row is empty, and skipping it would shift the later predictions out of line with "
            f"the file's rows. Delete it{alternative}.",
            int(inner[0]),
        )
    return table


def _refuse_blank_lines(lines: list[str], rows: Indices, filler: str, top: int = 0) -> None:
    """Raise DataFileError for a blank line between rows, where it could be a row with no values.

    `rows` are the rows' line numbers, and `top` is the header's. The message suggests writing
    `filler`.
    """
    for number in range(top or rows[0], rows[-1]):
        if not lines[number - 1].strip():
            problem = f"The blank line may or may not be a row. Delete it, or write {filler}."
            raise DataFileError(problem, number)


def _listed(columns: Column | Sequence[Column], name: str) -> list[Column]:
    """Return one column or several as a list. `name` is the option's, for a message."""
    if isinstance(columns, str | Integral):
        return [columns]
    if not np.iterable(columns):
        raise TypeError(f"{name} must be a column or a list of columns, not {shown(columns)}.")
    return list(columns)


def _require_types(path: FilePath, header: bool | None, **texts: object) -> None:
    """Raise TypeError for a path, a `header` or an option of text that has another type."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must name a file, not {shown(path)}.")
    if not isinstance(header, bool | None):
        raise TypeError(f"header must be True, False or None, not {shown(header)}.")
    for name, value in texts.items():
        if not isinstance(value, str | None):
            raise TypeError(f"{name} must be a string, not {shown(value)}.")


def _require_conventions(given: Conventions) -> None:
    """Raise DataFileError for an unknown decimal mark, date order or letter-case option."""
    if given.decimal not in (None, ".", ","):
        mark = shown(given.decimal)
        raise DataFileError(f"{mark} is no decimal mark. Give --decimal '.' or ','.")
    _require_choice("date order", given.date_order, (None, *ORDERS))
    _require_choice("letter case", given.letter_case, (None, *LETTER_CASES))


def _require_dates(layout: Layout, date_order: str | None) -> None:
    """Raise DataFileError if a date order was given, but no feature is a date."""
    if not layout.dates:
        _refuse("a table with no date column", date_order=date_order)


def _require_choice(name: str, value: str | None, choices: Sequence[str | None]) -> None:
    """Raise DataFileError unless `value` is one of the `choices` of the option `name`."""
    if value not in choices:
        ways = " or ".join(filter(None, choices))
        flag = name.replace(" ", "-")
        raise DataFileError(f"There is no {name} {shown(value)}. Give --{flag} {ways}.")


def _refuse(content: str, **options: object) -> None:
    """Raise DataFileError if any of the `options` was given, since none applies to this file.

    `content` names the kind of file for the message, such as LIBSVM text.
    """
    for name, value in options.items():
        if value not in (None, []):
            flag = name.replace("_", "-")
            raise DataFileError(f"Drop --{flag}, which does not apply to {content}.")
