"""Which columns of a test table are those that a model was trained on."""

from dataclasses import replace
from itertools import combinations

from svmopt.data.cells import is_label_name, is_missing, name_key
from svmopt.display.words import counted, listing
from svmopt.readers.columns import Roles, two_label_columns
from svmopt.readers.dataset import Features, Layout
from svmopt.readers.errors import DataFileError, quoted
from svmopt.readers.labels import class_key
from svmopt.readers.table import Table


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
