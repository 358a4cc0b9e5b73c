"""Decide which columns of a table are features, and which hold the labels, weights and groups.

`training_roles` decides for a training file. `matching_roles` finds the same columns in a test
file.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

from svmopt.data.cells import clean, is_label_name, is_missing, name_key, plain_number
from svmopt.display.words import counted, listing, shown
from svmopt.readers.dataset import Features, Layout
from svmopt.readers.errors import DataFileError, quoted
from svmopt.readers.labels import class_key
from svmopt.readers.table import SAMPLE_ROWS, Table

#: A column's name, or its number from 1.
Column = str | int

_ROW_NAMES = re.compile(r"unnamed: 0(\.\d+)*|row[._ ]?names?|\.\.\.1|__index_level_\d+__")
# A number with a currency before it or a short unit after it, though not "5th".
_QUANTITY = re.compile(r"[-+(]?([$€£¥₹]?) ?[-+]?\d[\d.,' ]*(?!th$)(\D{0,8})")
# Such as id, patient_id, id_patient, PassengerId and "No.", though not "acid" or "ACID".
_IDENTIFIER = re.compile(r"(?i:(.*[-._ ])?(id|uuid)|id[-._ ].*|index|no\.|#)|.*[a-z](Id|ID)")
_FEWEST_UNIQUE = 5  # rows; in fewer, a category may well have another level in each
_FEWEST_COUNTED = 30  # rows; in fewer, a measurement may well count them
# Up to this many entries such as 3G are levels, if each occurs this often on average.
_FEW_LEVELS = 5
_OUTCOMES = ({"0", "1"}, {"-1", "1"}, {"-1", "+1"}, {"no", "yes"}, {"false", "true"})


class Columns(NamedTuple):
    """The columns that a user names with --label, --weight, --ignore and the like.

    Each is given by its name, or by its number from 1.
    """

    label: Column | None = None
    weight: Column | None = None
    ignore: Sequence[Column] = ()
    categorical: Sequence[Column] = ()
    numeric: Sequence[Column] = ()
    group: Column | None = None


@dataclass(frozen=True)
class Roles:
    """Which columns of a table, from 0, are the features, the label, the weight and ignored.

    `categorical` are the columns that the user declared categorical. `group` is among the
    `ignored`. A column with no role is empty throughout.
    """

    features: tuple[int, ...]
    label: int | None
    weight: int | None
    ignored: tuple[int, ...]
    categorical: frozenset[int] = frozenset()
    group: int | None = None

    @property
    def taken(self) -> set[int]:
        """The positions of the feature, label, weight and ignored columns of a table."""
        single = {column for column in (self.label, self.weight) if column is not None}
        return {*self.features, *self.ignored, *single}

    def free(self, table: Table) -> list[int]:
        """Return the columns that are not yet a feature, the label, the weight or ignored.

        Columns that are only an empty margin of the table are left out.
        """
        filled = [j for j in range(len(table.names)) if j not in table.blank_columns]
        # Without a header, an empty column between two others may be a lost feature.
        columns = filled if table.has_header else range(filled[0], filled[-1] + 1)
        return sorted(set(columns) - self.taken)


def chosen_roles(table: Table, named: Columns) -> Roles:
    """Return which columns the user's options make the label, the weight or ignored.

    The result's only features are the columns named with --numeric.
    """

    def one(column: Column | None, flag: str) -> int | None:
        """Return the position of the column that `flag` names, or None if it was not given."""
        return None if column is None else _find(table, column, flag)

    def several(columns: Sequence[Column], flag: str) -> set[int]:
        """Return the positions of the columns that a repeatable `flag` names."""
        return {_find(table, column, flag) for column in columns}

    label = one(named.label, "--label")
    weight = one(named.weight, "--weight")
    group = one(named.group, "--group")
    ignored = several(named.ignore, "--ignore")
    if group is not None:
        ignored.add(group)
    numeric = several(named.numeric, "--numeric")
    categorical = several(named.categorical, "--categorical")
    for j, count in Counter([label, weight, *ignored, *numeric, *categorical - {label}]).items():
        if j is not None and count > 1:
            raise DataFileError(f"Two options name {table.describe(j)}. Give it one role.")
    return Roles(tuple(numeric), label, weight, tuple(ignored), frozenset(categorical), group)


def training_roles(
    table: Table, chosen: Roles, task: str, notes: list[str], not_labels: Sequence[int] = ()
) -> tuple[Roles, Layout]:
    """Decide which columns of a training table are features, label, weight or ignored.

    Returns those roles, and the layout: the schema by which test files are read. `chosen` holds the
    user's choices. Identifiers are skipped or refused, the label column is found, and the rest are
    features. A column in `not_labels` is the label only if its name says so. Notes for the user are
    appended to `notes`.
    """
    free = chosen.free(table)
    label = chosen.label
    ignored = list(chosen.ignored)
    needs_label = label is None and task != "one-class"
    fewest = (1 if needs_label else 0) + (0 if chosen.features else 1)
    if len(free) < fewest:
        problem = "The rows leave no column for a feature. Check --delimiter and --ignore."
        raise DataFileError(problem, table.top)

    may_be_label = []
    if needs_label:
        may_be_label = [j for j in free if is_label_name(table.names[j])] or free[-1:]
    first = free[0] if free else None
    for j in [j for j in free if j not in chosen.categorical]:
        reason = _reason_to_skip(table, j, j == first, j in may_be_label, task)
        if reason and len(free) > fewest:
            notes.append(f"Skipped {table.describe(j)} as {reason}.")
            ignored.append(j)
            free.remove(j)
    if needs_label:
        excluded = {*not_labels, *chosen.categorical}
        candidates = [j for j in free if j not in excluded or is_label_name(table.names[j])]
        label = _default_label(table, candidates or free, task, notes)
        free.remove(label)
    for j in free:
        if j not in chosen.categorical:
            _refuse_units(table, j)
            _refuse_identifier(table, j, j == first)
    suspects = [j for j in set(free) - chosen.categorical if _seldom_repeats(table, j)]
    if suspects:
        note = f"Read as a feature, but like an identifier: {listing(suspects, table.describe)}"
        notes.append(f"{note}. To leave one out: --ignore {table.option_value(suspects[0])}.")

    features = tuple(sorted([*free, *chosen.features]))
    roles = replace(chosen, features=features, label=label, ignored=tuple(ignored))
    position: dict[int | None, int] = {j: at for at, j in enumerate(sorted(roles.taken))}
    text = table.text_columns | chosen.categorical
    return roles, Layout(
        "csv",
        len(features),
        names=tuple(table.names[j] for j in sorted(roles.taken)) if table.has_header else None,
        label=position.get(label),
        weight=position.get(roles.weight),
        ignored=tuple(position[j] for j in sorted(ignored)),
        categorical=tuple(position[j] for j in free if j in text),
        dates=tuple(position[j] for j in free if j in table.date_columns and j not in text),
        has_gaps=True,  # until the numbers are read
        delimiter=table.delimiter,
        has_units=table.has_units,
    )


def _ambiguous_label_error(table: Table, first: int, second: int) -> DataFileError:
    """Return the error for two columns of which either may hold the labels."""
    return DataFileError(
        f"The labels may be in {table.describe(first)} or in {table.describe(second)}. "
        f"Pass --label {table.option_value(first)} or --label {table.option_value(second)}.",
        table.top,
        first + 1,
    )


def _find(table: Table, wanted: Column, flag: str) -> int:
    """Return the position, from 0, of the column whose name or number from 1 is `wanted`.

    Raises DataFileError, naming the command-line option `flag`, if there is none or several.
    """
    may_be_name = isinstance(wanted, str) and table.has_header
    name_keys = (str, name_key) if may_be_name else ()
    for key in name_keys:
        found = [j for j, name in enumerate(table.names) if key(name) == key(str(wanted))]
        if len(found) > 1:
            problem = f"Columns {listing(j + 1 for j in found)} are all named {quoted(str(wanted))}"
            raise DataFileError(f"{problem}. Give {flag} a number.", table.top, found[1] + 1)
        if found:
            return found[0]
    if re.fullmatch(r"\d{1,9}", str(wanted)) and 1 <= int(wanted) <= len(table.names):
        return int(wanted) - 1
    way = "pass --header if this line names the columns"
    if table.has_header:
        way = f"one of the names {listing(table.names, most=12)}"
    number = f"a number from 1 to {len(table.names)}"
    raise DataFileError(
        f"There is no column {shown(wanted)}. Give {flag} {number}, or {way}.", table.top
    )


def _reason_to_skip(table: Table, j: int, is_first: bool, may_be_label: bool, task: str) -> str:
    """Return why column j is left out of training, such as "row names", or "" if it is not.

    `is_first` says that it is the first column. If it `may_be_label`, text that never repeats is no
    reason to leave it out.
    """
    n = len(table.lines)
    if _has_row_names(table, j, is_first) and len(table.values(j)) == min(n, SAMPLE_ROWS):
        return "row names"
    if task == "one-class" and is_label_name(table.names[j]):
        return "labels, which one class does without"
    option_value = table.option_value(j)
    if _is_named_identifier(table, j) and len(table.values(j, None)) == n:
        option = "--categorical" if j in table.text_columns else "--numeric"
        return f"an identifier, for its name. To keep it: {option} {option_value}"
    if j in table.text_columns and not may_be_label and _never_repeats(table, j):
        _refuse_units(table, j)
        return (
            f"an identifier, since its text never repeats. To keep it: --categorical {option_value}"
        )
    return ""


def _never_repeats(table: Table, j: int) -> bool:
    """Return whether a text column is filled in at least half its rows, and differs in each."""
    counts = table.counts[j]
    fewest = max(_FEWEST_UNIQUE, len(table.lines) / 2)
    if len(counts) < fewest:
        return False
    entries = [cell for cell in counts if not is_missing(cell)]
    filled_rows = sum(counts[cell] for cell in entries)
    distinct = {clean(cell).casefold() for cell in entries}
    return len(distinct) == filled_rows and filled_rows >= fewest


def _has_row_names(table: Table, j: int, is_first: bool) -> bool:
    """Return whether a column is named, or left unnamed, as pandas and R do with row names."""
    name = name_key(table.names[j])
    return bool(_ROW_NAMES.fullmatch(name)) if name else table.has_header and is_first


def _is_named_identifier(table: Table, j: int) -> bool:
    """Return whether a column has an identifier's name, and holds text or whole numbers."""
    if not _IDENTIFIER.fullmatch(table.names[j]):
        return False
    numbers = filter(None, map(plain_number, table.cells[:SAMPLE_ROWS, j]))
    return j in table.text_columns or all(number.is_integer() for number in numbers)


def _refuse_units(table: Table, j: int) -> None:
    """Raise DataFileError if a text column mostly holds numbers with one unit, such as 12 kg.

    A few values that repeat often, such as 3G, 4G and 5G, are levels and are accepted.
    """
    if j not in table.text_columns:
        return
    entries = [cell for cell in table.counts[j] if not is_missing(cell)]
    if len(entries) <= _FEW_LEVELS and len(table.lines) >= _FEW_LEVELS * len(entries):
        return
    matches = {cell: _QUANTITY.fullmatch(clean(cell)) for cell in entries}
    units = {cell: match.groups() for cell, match in matches.items() if match}
    for unit, count in Counter(filter(any, units.values())).most_common(1):
        if 2 * count > max(len(entries), 2):
            cell = next(cell for cell in units if units[cell] == unit)
            raise table.cell_error(
                j, cell, f"has a unit. Remove the units, {table.column_advice(j)}"
            )


def _refuse_identifier(table: Table, j: int, is_first: bool) -> None:
    """Raise DataFileError if column j may be an identifier of rows or subjects, not a feature.

    The evidence is its name, or whole numbers that only rise. `is_first` says that it is the first
    column, where row names are written.
    """
    if _is_named_identifier(table, j) or _has_row_names(table, j, is_first):
        evidence = "has the name of an identifier" if table.names[j] else "has no name"
    elif _numbers_rows(table, j):
        evidence = "holds whole numbers that are consecutive or only rise"
    else:
        return
    option_value = table.option_value(j)
    as_number = "" if j in table.text_columns else f"--numeric {option_value} or "
    raise DataFileError(
        f"The rows may be identified by {table.describe(j)}, which {evidence}. Leave it out with "
        f"--ignore {option_value}, or with --group {option_value} under --cv. If it is a "
        f"feature, pass {as_number}--categorical {option_value}.",
        table.top,
        j + 1,
    )


def _numbers_rows(table: Table, j: int) -> bool:
    """Return whether a long column holds whole numbers that are consecutive or only ever rise."""
    numbers = _distinct_whole_numbers(table, j)
    if len(numbers) < _FEWEST_COUNTED:
        return False
    return max(numbers) - min(numbers) == len(numbers) - 1 or numbers == sorted(numbers)


def _seldom_repeats(table: Table, j: int) -> bool:
    """Return whether a column has nearly as many levels, or whole numbers, as there are rows."""
    if j in table.text_columns:
        return 2 * len(table.values(j, None)) > max(len(table.lines), _FEWEST_UNIQUE)
    numbers = _distinct_whole_numbers(table, j)
    is_consecutive = bool(numbers) and max(numbers) - min(numbers) == len(numbers) - 1
    return len(numbers) >= (_FEWEST_UNIQUE if is_consecutive else _FEWEST_COUNTED)


def _distinct_whole_numbers(table: Table, j: int) -> list[float]:
    """Return a column's numbers if all are whole and differ, and otherwise an empty list."""
    numbers: dict[float, None] = {}
    try:
        for number in map(float, table.cells[:, j]):
            if not number.is_integer() or number in numbers:
                return []
            numbers[number] = None
    except ValueError:
        return []
    return [] if j in table.date_columns else list(numbers)


def _is_outcome(table: Table, j: int) -> bool:
    """Return whether a column holds only two values that read as no and yes."""
    return len(table.values(j)) <= 2 and table.values(j, None) in _OUTCOMES


def _default_label(table: Table, free: list[int], task: str, notes: list[str]) -> int:
    """Return the label column among the `free` ones, or raise if two are equally likely.

    It is the one with a name such as "label", else the only text column if that is first, else the
    last.
    """
    first = free[0]
    last = free[-1]
    n = min(len(table.lines), SAMPLE_ROWS)
    texts = [j for j in free if j in table.text_columns]
    named = [j for j in free if is_label_name(table.names[j])]
    if task == "regression":
        named = [j for j in named if j not in texts]
        texts = []
    label = last
    reason = "as the last"
    outcomes = table.values(last, None)
    if named and last not in named:
        label = named[0]
        reason = "for its name"
        if len(named) > 1 or len(outcomes) == 2 < len(table.values(label, None)):
            raise _ambiguous_label_error(table, label, named[1] if len(named) > 1 else last)
    elif not named and texts == [first] and len(table.values(first)) <= max(2, n // 2):
        label = first
        reason = "as the only one with text"
        if len(outcomes) == 2 < n and outcomes <= {"0", "1", "-1", "+1", "2"}:
            raise _ambiguous_label_error(table, first, last)
    elif not named and task == "classification" and len(outcomes) > 2 and _is_outcome(table, first):
        raise _ambiguous_label_error(table, first, last)
    holds_text = task == "regression" and label in table.text_columns
    if holds_text or (label in table.date_columns and not named):
        content = "text, and a regression needs numbers" if holds_text else "dates"
        raise DataFileError(
            f"By default the labels are in {table.describe(label)}, which holds {content}. "
            "Name the label column with --label.",
            table.top,
            label + 1,
        )
    notes.append(f"Took the labels from {table.describe(label)}, {reason}. For another: --label.")
    return label


def matching_roles(
    table: Table, chosen: Roles, layout: Layout, classes: list[str], notes: list[str]
) -> Roles:
    """Return which columns of a test table are the features, the label and the weight.

    The features come in the order of `layout`, the training file's schema. Columns are matched by
    name if both files have a header, and otherwise by position. `chosen` holds the user's choices,
    and `classes` the training labels.
    """
    if table.has_header and layout.names:
        return _match_names(table, chosen, layout, layout.names, notes)
    roles = _match_positions(table, chosen, layout, classes)
    if table.has_header or layout.names:
        notes.append("Matched the columns by position, since only one of the files has a header.")
    if roles.label is None and layout.label is not None:
        notes.append("Read without labels: the features account for every column.")
    skipped = [j for j in roles.ignored if j not in chosen.ignored]
    if skipped:
        notes.append(f"Skipped as in training: {listing(skipped, table.describe)}.")
    return roles


def guessed_layout(
    table: Table, chosen: Roles, features: Features, classes: list[str], notes: list[str]
) -> Layout:
    """Return the layout by which to read a test table for a model that was trained on arrays.

    The label column is an extra column with a name such as "label", or one that holds only
    `classes`. For a regression that is matched by position, it is otherwise the last column.
    """
    if features.zero_based is not None:
        raise DataFileError("--zero-based is for LIBSVM text, and this is a table. Drop it.")
    d = features.n_features
    names = features.feature_names
    by_name = table.has_header and bool(names)
    free = chosen.free(table) if chosen.label is None else []
    spare = []
    if by_name:
        feature_keys = set(map(name_key, names or ()))
        spare = [j for j in free if name_key(table.names[j]) not in feature_keys]
    elif len(free) == d + 1:
        spare = [j for j in free if j in (free[0], free[-1]) or is_label_name(table.names[j])]
    found = [j for j in spare if is_label_name(table.names[j])]
    if not found:
        found = [j for j in spare if _holds_classes(table, j, classes)]
    if len(found) > 1:
        raise _ambiguous_label_error(table, found[0], found[1])
    if not found and not by_name and not classes:
        found = spare[-1:]

    position = d
    label_name = "label"
    if found:
        notes.append(f"Took the labels from {table.describe(found[0])}. For another: --label.")
        if by_name:
            label_name = table.names[found[0]]
        else:
            position = free.index(found[0])
    if names:
        names = (*names[:position], label_name, *names[position:])
    return Layout("csv", d, names=names, label=position)


def _holds_classes(table: Table, j: int, classes: list[str]) -> bool:
    """Return whether every entry in the first rows of column j is one of the `classes`."""
    return set(map(class_key, table.values(j))) <= set(map(class_key, classes))


def _match_names(
    table: Table, chosen: Roles, layout: Layout, names: tuple[str, ...], notes: list[str]
) -> Roles:
    """Return which columns of a test table are the features, the label and the weight.

    They are found by the training file's column `names`. `chosen` holds the user's choices, and
    `layout` is the training file's schema.
    """
    free = chosen.free(table)
    found: dict[int | None, int] = {}
    # Exact spellings go first, so that "x" and "X" stay apart. Equal names pair off in order.
    for key in (str, name_key):
        columns: dict[str, list[int]] = {}
        for j in sorted(set(free) - set(found.values()), reverse=True):
            columns.setdefault(key(table.names[j]), []).append(j)
        for at, name in enumerate(names):
            if at not in found and columns.get(key(name)):
                found[at] = columns[key(name)].pop()
    missing = [names[at] for at in layout.features if at not in found]
    if missing:
        raise DataFileError(
            f"The training file's features {listing(missing)} are not among the columns here "
            f"({listing(table.names[j] for j in free)}). Add or rename them, or delete "
            "the header to match the columns by position.",
            table.top,
        )
    roles = _filled(chosen, layout, found)
    used = {name_key(table.names[j]) for j in roles.features} - {""}
    for j in sorted(set(free) - set(found.values())):
        if name_key(table.names[j]) in used:
            problem = f"More columns are named {quoted(table.names[j])} than in the training file"
            raise DataFileError(f"{problem}. Leave one out: --ignore {j + 1}.", table.top, j + 1)
    extra = sorted(set(free) - {*roles.features, roles.label, roles.weight})
    if extra:
        notes.append(f"Skipped as no feature: {listing(extra, table.describe)}.")
    return replace(roles, ignored=(*chosen.ignored, *extra))


def _filled(chosen: Roles, layout: Layout, found: dict[int | None, int]) -> Roles:
    """Return which columns of a test table are the features, the label and the weight.

    `found` maps each column's position in the training `layout` to its position in the test table.
    A label or weight column that the user has `chosen` takes precedence.
    """
    return Roles(
        tuple(found[at] for at in layout.features),
        found.get(layout.label) if chosen.label is None else chosen.label,
        found.get(layout.weight) if chosen.weight is None else chosen.weight,
        (*chosen.ignored, *(found[at] for at in layout.ignored if at in found)),
    )


def _match_positions(table: Table, chosen: Roles, layout: Layout, classes: list[str]) -> Roles:
    """Return which columns of a test table are features, label and weight, by their positions.

    `layout` gives the positions in the training file. The label, the weight and the ignored columns
    may each be absent. Raises DataFileError if the number of columns and their content do not show
    which are.
    """
    pairs = (layout.label, chosen.label), (layout.weight, chosen.weight)
    optional = [[at] for at, given in pairs if at is not None and given is None]
    if layout.ignored and not chosen.ignored:
        optional.append(list(layout.ignored))
    subsets = (part for count in range(4) for part in combinations(optional, count))
    choices = [sorted(sum(part, layout.features)) for part in subsets]
    free = chosen.free(table)
    every = sorted(set(range(len(table.names))) - chosen.taken)
    # An empty cell at either end is a gap, not a margin, if the count is right with it.
    for columns in ([j for j in every if j <= max(free, default=0)], free, every):
        positions = [choice for choice in choices if len(choice) == len(columns)]
        if positions:
            break
    else:
        raise DataFileError(
            f"The rows have {counted(len(free), 'column')} to match by position, but the "
            f"training file has {counted(layout.n_features, 'feature')}. Give the file the same "
            "columns, or leave extra ones out with --ignore.",
            table.top,
        )
    fitting = [_filled(chosen, layout, dict(zip(at, columns, strict=True))) for at in positions]
    if len(fitting) > 1:
        fitting = [roles for roles in fitting if _is_plausible(table, roles, layout, classes)]
    if len({(roles.features, roles.label) for roles in fitting}) != 1:
        raise DataFileError(
            "The file has fewer columns than the training file, and no names tell which are "
            "absent. Point out those that are not features with --label, --weight and --ignore.",
            table.top,
        )
    return fitting[0]


def _is_plausible(table: Table, roles: Roles, layout: Layout, classes: list[str]) -> bool:
    """Return whether a test table's content fits a guess, `roles`, at what its columns are.

    It must have numbers where the training `layout` has them, and labels among the `classes`.
    """
    pairs = zip(roles.features, layout.features, strict=True)
    numeric = {j for j, at in pairs if at not in (*layout.categorical, *layout.dates)}
    if (table.text_columns | table.date_columns) & {roles.weight, *numeric}:
        return False
    if roles.label is None:  # a skipped column of known labels would more likely be the label
        skipped = table.text_columns.intersection(roles.ignored)
        return not any(_holds_classes(table, j, classes) for j in skipped)
    if not classes:
        return roles.label not in table.text_columns
    return _holds_classes(table, roles.label, classes) or all(
        map(is_missing, table.values(roles.label))
    )
