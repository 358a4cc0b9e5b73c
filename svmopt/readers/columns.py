"""Which columns of a training table are features, and which hold the labels, weights and groups."""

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
_OUTCOMES = ({"0", "1"}, {"-1", "1"}, {"-1", "+1"}, {"no", "yes"}, {"false", "true"})


class Columns(NamedTuple):
    """The columns that a user names, by option."""

    label: Column | None = None
    weight: Column | None = None
    ignore: Sequence[Column] = ()
    categorical: Sequence[Column] = ()
    numeric: Sequence[Column] = ()
    group: Column | None = None


@dataclass(frozen=True)
class Roles:
    """Columns of one table, from 0. Those in no role are empty throughout.

    `categorical` are those that the user has called so, and `group` is among the `ignored`.
    """

    features: tuple[int, ...]
    label: int | None
    weight: int | None
    ignored: tuple[int, ...]
    categorical: frozenset[int] = frozenset()
    group: int | None = None

    @property
    def taken(self) -> set[int]:
        """All the columns that have a role."""
        single = {column for column in (self.label, self.weight) if column is not None}
        return {*self.features, *self.ignored, *single}

    def free(self, table: Table) -> list[int]:
        """Return the columns without a role, less those that are only an empty margin."""
        filled = [j for j in range(len(table.names)) if j not in table.blank_columns]
        # Without a header, an empty column between two others may be a lost feature.
        columns = filled if table.has_header else range(filled[0], filled[-1] + 1)
        return sorted(set(columns) - self.taken)


def chosen_roles(table: Table, named: Columns) -> Roles:
    """Return the roles that the user gave. The only features yet are those named numeric."""

    def one(column: Column | None, flag: str) -> int | None:
        return None if column is None else _find(table, column, flag)

    def several(columns: Sequence[Column], flag: str) -> set[int]:
        return {_find(table, column, flag) for column in columns}

    label, weight = one(named.label, "--label"), one(named.weight, "--weight")
    group, ignored = one(named.group, "--group"), several(named.ignore, "--ignore")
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
    """Complete the roles for a training file, and return its layout too.

    The columns in `not_labels` hold the labels only if their name says so.
    """
    free, label, ignored = chosen.free(table), chosen.label, list(chosen.ignored)
    needs_label = label is None and task != "one-class"
    fewest = needs_label + (not chosen.features)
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
    if doubtful := [j for j in set(free) - chosen.categorical if _seldom_repeats(table, j)]:
        note = f"Read as a feature, but like an identifier: {listing(doubtful, table.describe)}"
        notes.append(f"{note}. To leave one out: --ignore {table.handle(doubtful[0])}.")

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


def two_label_columns(table: Table, first: int, second: int) -> DataFileError:
    """Return the error for two columns of which either may hold the labels."""
    return DataFileError(
        f"The labels may be in {table.describe(first)} or in {table.describe(second)}. "
        f"Pass --label {table.handle(first)} or --label {table.handle(second)}.",
        table.top,
        first + 1,
    )


def _find(table: Table, wanted: Column, flag: str) -> int:
    """Return the column of this name or, failing that, of this number."""
    for key in (str, name_key) if isinstance(wanted, str) and table.has_header else ():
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
    """Return why a column is no feature, or "" if it may be one."""
    name, n = name_key(table.names[j]), len(table.lines)
    if _has_row_names(table, j, is_first) and len(table.values(j)) == min(n, SAMPLE_ROWS):
        return "row names"
    if task == "one-class" and is_label_name(name):
        return "labels, which one class does without"
    handle = table.handle(j)
    if _is_named_identifier(table, j) and len(table.values(j, None)) == n:
        option = "--categorical" if j in table.text_columns else "--numeric"
        return f"an identifier, for its name. To keep it: {option} {handle}"
    if j in table.text_columns and not may_be_label:
        entries = [clean(cell) for cell in table.cells[:, j] if not is_missing(cell)]
        if len(set(map(str.casefold, entries))) == len(entries) >= max(_FEWEST_UNIQUE, n / 2):
            _refuse_units(table, j)
            return (
                f"an identifier, since its text never repeats. To keep it: --categorical {handle}"
            )
    return ""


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
    """Refuse a column of text that is really one of numbers, each with its unit."""
    if j not in table.text_columns:
        return
    entries = [cell for cell in dict.fromkeys(table.cells[:, j]) if not is_missing(cell)]
    units = {cell: hit.groups() for cell in entries if (hit := _QUANTITY.fullmatch(clean(cell)))}
    for unit, count in Counter(filter(any, units.values())).most_common(1):
        if 2 * count > max(len(entries), 2):
            cell = next(cell for cell in units if units[cell] == unit)
            raise table.fault(j, cell, f"has a unit. Remove the units, {table.ways_out(j)}")


def _refuse_identifier(table: Table, j: int, is_first: bool) -> None:
    """Refuse a column that may be a feature, and may as well identify rows or subjects."""
    if _is_named_identifier(table, j) or _has_row_names(table, j, is_first):
        evidence = "has the name of an identifier" if table.names[j] else "has no name"
    elif _numbers_rows(table, j):
        evidence = "numbers them"
    else:
        return
    handle = table.handle(j)
    as_number = "" if j in table.text_columns else f"--numeric {handle} or "
    raise DataFileError(
        f"The rows may be identified by {table.describe(j)}, which {evidence}. Leave it out with "
        f"--ignore {handle}, or with --group {handle} under --cv. If it is a feature, pass "
        f"{as_number}--categorical {handle}.",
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
    """Return the column of labels among the `free` ones, or refuse if two have a claim."""
    first, last, n = free[0], free[-1], min(len(table.lines), SAMPLE_ROWS)
    texts = [j for j in free if j in table.text_columns]
    named = [j for j in free if is_label_name(table.names[j])]
    if task == "regression":
        named, texts = [j for j in named if j not in texts], []
    label, reason, outcomes = last, "as the last", table.values(last, None)
    if named and last not in named:
        label, reason = named[0], "for its name"
        if len(named) > 1 or len(outcomes) == 2 < len(table.values(label, None)):
            raise two_label_columns(table, *[*named, last][:2])
    elif not named and texts == [first] and len(table.values(first)) <= max(2, n // 2):
        label, reason = first, "as the only one with text"
        if len(outcomes) == 2 < n and outcomes <= {"0", "1", "-1", "+1", "2"}:
            raise two_label_columns(table, first, last)
    elif not named and task == "classification" and len(outcomes) > 2 and _is_outcome(table, first):
        raise two_label_columns(table, first, last)
    holds_text = task == "regression" and label in table.text_columns
    if holds_text or (label in table.date_columns and not named):
        content = "text, and a regression needs numbers" if holds_text else "dates"
        raise DataFileError(
            f"The last, {table.describe(label)}, holds {content}. Name the labels with --label.",
            table.top,
            label + 1,
        )
    notes.append(f"Took the labels from {table.describe(label)}, {reason}. For another: --label.")
    return label


def matching_roles(
    table: Table, chosen: Roles, layout: Layout, classes: list[str], notes: list[str]
) -> Roles:
    """Complete the roles for a test file, with the features in the order of training."""
    if table.has_header and layout.names:
        return _match_names(table, chosen, layout, layout.names, notes)
    roles = _match_positions(table, chosen, layout, classes)
    if table.has_header or layout.names:
        notes.append("Matched the columns by position, since only one of the files has a header.")
    if roles.label is None and layout.label is not None:
        notes.append("Read without labels: the features account for every column.")
    if skipped := [j for j in roles.ignored if j not in chosen.ignored]:
        notes.append(f"Skipped as in training: {listing(skipped, table.describe)}.")
    return roles


def guessed_layout(
    table: Table, chosen: Roles, features: Features, classes: list[str], notes: list[str]
) -> Layout:
    """Return a layout for a model from arrays, with the labels in a spare column of classes."""
    if features.zero_based is not None:
        raise DataFileError("--zero-based is for LIBSVM text, and this is a table. Drop it.")
    d, names = features.n_features, features.feature_names
    free, spare = chosen.free(table) if chosen.label is None else [], []
    if by_name := table.has_header and names:
        taken = set(map(name_key, by_name))
        spare = [j for j in free if name_key(table.names[j]) not in taken]
    elif len(free) == d + 1:
        spare = [j for j in free if j in (free[0], free[-1]) or is_label_name(table.names[j])]
    found = [j for j in spare if is_label_name(table.names[j])]
    found = found or [j for j in spare if _holds_classes(table, j, classes)]
    if len(found) > 1:
        raise two_label_columns(table, *found[:2])
    for j in found or spare[-1:] * (not by_name and not classes):
        notes.append(f"Took the labels from {table.describe(j)}. For another: --label.")
    at = free.index(found[0]) if found and not by_name else d
    name = table.names[found[0]] if found and by_name else "label"
    return Layout("csv", d, names=names and (*names[:at], name, *names[at:]), label=at)


def _holds_classes(table: Table, j: int, classes: list[str]) -> bool:
    return set(map(class_key, table.values(j))) <= set(map(class_key, classes))


def _match_names(
    table: Table, chosen: Roles, layout: Layout, names: tuple[str, ...], notes: list[str]
) -> Roles:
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
    if missing := [names[at] for at in layout.features if at not in found]:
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
    if extra := sorted(set(free) - {*roles.features, roles.label, roles.weight}):
        notes.append(f"Skipped as no feature: {listing(extra, table.describe)}.")
    return replace(roles, ignored=(*chosen.ignored, *extra))


def _filled(chosen: Roles, layout: Layout, found: dict[int | None, int]) -> Roles:
    """Return the roles, given the column at which each training position was found."""
    return Roles(
        tuple(found[at] for at in layout.features),
        found.get(layout.label) if chosen.label is None else chosen.label,
        found.get(layout.weight) if chosen.weight is None else chosen.weight,
        (*chosen.ignored, *(found[at] for at in layout.ignored if at in found)),
    )


def _match_positions(table: Table, chosen: Roles, layout: Layout, classes: list[str]) -> Roles:
    """Match by counting: the label, the weight and the ignored columns may each be absent."""
    pairs = (layout.label, chosen.label), (layout.weight, chosen.weight)
    optional = [[at] for at, given in pairs if at is not None and given is None]
    optional += [list(layout.ignored)] * bool(layout.ignored and not chosen.ignored)
    subsets = (part for count in range(4) for part in combinations(optional, count))
    choices = [sorted(sum(part, layout.features)) for part in subsets]
    free, every = chosen.free(table), sorted(set(range(len(table.names))) - chosen.taken)
    # An empty cell at either end is a gap, not a margin, if the count is right with it.
    for columns in ([j for j in every if j <= max(free, default=0)], free, every):
        if positions := [choice for choice in choices if len(choice) == len(columns)]:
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
    """Return whether the table has numbers and known labels where the roles expect them."""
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
