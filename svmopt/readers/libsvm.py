"""LIBSVM text: ``label index:value index:value ...``, one row a line."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from svmopt._core.threads import slices
from svmopt.data.arrays import Floats
from svmopt.data.cells import is_number, plain_number
from svmopt.display.words import counted
from svmopt.readers import limits
from svmopt.readers.dataset import Features, Layout
from svmopt.readers.errors import DataFileError, quoted
from svmopt.readers.labels import LabelColumn, ParsedRows

_BLOCK = 2**15  # pairs converted at a time
_PAIR = re.compile(r"(qid|[+-]?\d+):([^,;:|]*|[+-]?\d*,\d+)")
_CLEAN_PAIRS = re.compile(r"(?:[0-9]++:[-+.0-9eE]++(?:[ \t]++|\Z))*+")
_QUERY = re.compile(r"qid:\d+(\s+|$)")
_INDEX_ZERO = re.compile(r"(?:^|\s)\+?0+:")
_INDEX = re.compile(r"(?:^|\s)\+?(\d+):")
_AS_TABLE = "If the file is a table, pass --format csv."


def looks_like_libsvm(lines: list[str]) -> bool | None:
    """Return whether most lines hold index:value pairs, or None if each is a single number."""
    contents = (line[:1000].partition("#")[0] for line in lines)
    split_lines = (text.split() for text in contents if text.strip() and plain_number(text) is None)
    pairs = others = 0
    for fields in islice(split_lines, 100):
        # The first field may be a label. A time of day is one pair among many plain cells.
        found = [bool(_PAIR.fullmatch(field)) for field in fields[1:] or fields]
        if 2 * sum(found) > len(found):
            pairs += 1
        elif pairs or re.search(r"\d", "".join(fields)):
            others += 1
    if not pairs and not others:
        return None
    return pairs >= others


class IndexNote(str):
    """A note that describes LIBSVM indices as features. It is dropped for a precomputed kernel."""


def layout_of_pairs(lines: list[str], features: Features, notes: list[str]) -> Layout:
    """Return the layout of LIBSVM text for a model that was trained on arrays.

    Indices start at 0 if index 0 occurs, and at 1 if one is too high to start at 0. A file that
    fits both is refused, since one of the two readings shifts every feature.
    """
    d = features.n_features
    if features.zero_based is not None:
        return Layout("libsvm", d, features.zero_based)
    bodies = [line.partition("#")[0] for line in lines]
    if any(map(_INDEX_ZERO.search, bodies)):
        notes.append(IndexNote("Read the indices as starting at 0, since index 0 occurs."))
        return Layout("libsvm", d, zero_based=True)
    indices = (float(index) for body in bodies for index in _INDEX.findall(body))
    if any(map(_INDEX.search, bodies)) and not any(index >= d for index in indices):
        raise DataFileError(
            f"Neither index 0 nor index {d:,} occurs, so the model's {counted(d, 'feature')} may "
            "be counted from 0 or from 1. Pass --zero-based, as for scikit-learn's files, or "
            "--no-zero-based, as for LIBSVM's."
        )
    notes.append(f"Read the indices as starting at 1, since they reach {d:,}.")
    return Layout("libsvm", d)


def read_libsvm(
    lines: list[str], decimal: str | None, like: Layout | None, notes: list[str]
) -> tuple[ParsedRows, Layout]:
    """Parse the lines of LIBSVM text, and return its rows, with a sparse X, and their layout.

    `like` is the layout of the training file, or None if this is that file. X then has the same
    first index as in training, and at least as many columns.
    """
    numbers, spellings, bodies = _rows(lines, notes)
    starts = np.cumsum([0, *(body.count(":") for body in bodies)])
    limits.enforce(starts[-1], limits.CELLS, "index:value pairs")
    blocks = []
    for part in slices(len(bodies), 1 + _BLOCK * len(bodies) // (1 + int(starts[-1]))):
        pairs = _parse_pairs_fast(" ".join(filter(None, bodies[part])), decimal)
        if pairs is None:
            found = [pair for k in numbers[part] for pair in _pairs(lines, k, decimal)]
            pairs = np.array(found).reshape(-1, 2)
        blocks.append((pairs[:, 0].astype(np.int32), pairs[:, 1].copy()))
    indices, values = map(np.concatenate, zip(*blocks, strict=True))
    if any("," in body for body in bodies):
        notes.append("Read ',' as the decimal mark.")

    row_lines = np.array(numbers, dtype=np.int64)
    labels = _labels(spellings, row_lines)
    if labels is None and any(not line.strip() for line in lines[numbers[0] : numbers[-1]]):
        notes.append("Skipped blank lines. Without a label, write a row of zeros as 1:0.")
    if like is None and not indices.size:
        raise DataFileError(f"No row has an index:value pair, so there is no feature. {_AS_TABLE}")

    def error_at_pair(entry: int, problem: str, occurrence: int) -> DataFileError:
        """Return an error located at pair number `entry` of the file.

        `occurrence` says which pair with that index on the line is meant, from 0.
        """
        number = numbers[starts.searchsorted(entry, "right") - 1]
        fields = _fields(lines, number)
        columns = [k for k, field in fields if plain_number(field.split(":")[0]) == indices[entry]]
        return DataFileError(problem, number, columns[occurrence])

    has_zero = not indices.all()
    zero_based = has_zero if like is None else like.zero_based
    if has_zero and not zero_based:
        problem = (
            "Here is an index 0, but the training data's indices start at 1. Write both files "
            "with the same indices; if both start at 0, add 0:0 to a training row."
        )
        raise error_at_pair(int(indices.argmin()), problem, 0)
    width = int(indices.max(initial=0)) + zero_based
    layout = like or Layout("libsvm", width, zero_based)
    shape = len(numbers), max(width, layout.n_features)
    X = csr_array((values, indices - (not zero_based), starts.astype(np.int32)), shape=shape)
    X.sort_indices()
    if not X.has_canonical_format:
        indices = X.indices + (not zero_based)
        entry = np.setdiff1d(np.flatnonzero(np.diff(indices) == 0) + 1, starts)[0]
        raise error_at_pair(
            entry, f"The index {indices[entry]} is repeated. Keep one value for it.", 1
        )
    X.eliminate_zeros()

    if has_zero and like is None:
        notes.append(IndexNote("Read the indices as starting at 0, since index 0 occurs."))
        if len(numbers) > 2 and np.array_equal(X[:, :1].data, np.arange(1, len(numbers) + 1)):
            note = (
                "Index 0 counts the rows, as in a kernel matrix, but is read as a feature. For a "
                "kernel, pass --kernel precomputed."
            )
            notes.append(IndexNote(note))
    beyond = width - layout.n_features
    if beyond > 0:
        note = (
            f"The file has {counted(beyond, 'feature')} beyond the {layout.n_features:,} of the "
            "training file. They are kept, as 0 in every training row."
        )
        notes.append(IndexNote(note))
    return ParsedRows(X, labels, None, row_lines), layout


def split_line(line: str) -> tuple[str, str]:
    """Return a line's label, or "" if it has none, and the text of its pairs.

    >>> split_line("+1 3:0.5 7:2  # a comment"), split_line("3:0.5")
    (('+1', '3:0.5 7:2'), ('', '3:0.5'))
    """
    text = line.partition("#")[0].strip()
    label, *rest = text.split(None, 1) or [""]
    return ("", text) if ":" in label else (label, "".join(rest))


def _rows(lines: list[str], notes: list[str]) -> tuple[list[int], list[str], list[str]]:
    """Return the line number, the label and the text of the pairs of every row."""
    numbers: list[int] = []
    labels = []
    bodies = []
    has_queries = False
    for number, (label, body) in enumerate(map(split_line, lines), 1):
        if not (label or body):
            continue
        if not (numbers or is_number(label) or any(map(_PAIR.fullmatch, body.split()))):
            notes.append(f"Skipped line {number} as a title: {quoted(lines[number - 1])}.")
            continue
        query = _QUERY.match(body)
        if query:
            body = body[query.end() :]
            has_queries = True
        numbers.append(number)
        labels.append(label)
        bodies.append(body)
    if not numbers:
        raise DataFileError(f"There are no rows, only comments or text. {_AS_TABLE}")
    if has_queries:
        notes.append("Skipped the qid fields, which group rows for ranking.")
    return numbers, labels, bodies


def _parse_pairs_fast(text: str, decimal: str | None) -> Floats | None:
    """Parse index:value pairs with NumPy into shape (k, 2), or return None if any is unusual."""
    if text and decimal != "," and _CLEAN_PAIRS.fullmatch(text):
        with suppress(ValueError):
            pairs = np.loadtxt([text.replace(":", " ")], comments=None).reshape(-1, 2)
            if np.isfinite(pairs).all() and pairs[:, 0].max() <= limits.INDEX:
                return pairs
    return None


def _fields(lines: list[str], number: int) -> list[tuple[int, str]]:
    """Return the field number, from 1, and the text of each index:value pair on line `number`."""
    label, body = split_line(lines[number - 1])
    fields = list(enumerate(body.split(), 2 if label else 1))
    return fields[1:] if _QUERY.match(body) else fields


def _pairs(lines: list[str], number: int, decimal: str | None) -> Iterator[tuple[float, float]]:
    """Yield each (index, value) on line `number`. Raise DataFileError for an invalid pair."""
    for column, field in _fields(lines, number):
        index, colon, text = field.partition(":")
        value = plain_number(text, decimal or ("," if "," in text else "."))
        if not colon or not index.removeprefix("+").isdecimal():
            problem = (
                f"{quoted(field)} is not a pair such as 3:0.5, with a whole index that is not "
                f"negative and no spaces. Correct it. {_AS_TABLE}"
            )
        elif float(index) > limits.INDEX:
            problem = (
                f"The feature index {quoted(index)} is above the limit of {limits.INDEX:,}. "
                "Number the features consecutively, or hash them into a smaller range."
            )
        elif value is None or not math.isfinite(value):
            mark = f" with --decimal {decimal}" if decimal else ""
            problem = f"{quoted(field)} has no finite value{mark}. Correct it, or drop it for 0."
        else:
            yield float(index), value
            continue
        raise DataFileError(problem, number, column)


def _labels(spellings: list[str], lines: NDArray[np.int64]) -> LabelColumn | None:
    """Return the labels of LIBSVM rows, or None if no row has one. Each must be a number."""
    if not any(spellings):
        return None
    for spelling in dict.fromkeys(spellings):
        value = plain_number(spelling)
        if value is not None and math.isfinite(value):
            continue
        problem = f"The label {quoted(spelling)} is not a number. Number the classes. {_AS_TABLE}"
        if not spelling:
            problem = "The row has no label. Put one before its first index:value pair."
        elif "," in spelling and all(map(is_number, spelling.split(","))):
            problem = (
                f"{quoted(spelling)} is a list of labels, and multilabel data is not supported. "
                f"Write one file for each label, with 1 or -1 on every row. {_AS_TABLE}"
            )
        raise DataFileError(problem, int(lines[spellings.index(spelling)]), 1)
    # LIBSVM reads every label as a number, so a leading zero is no part of a code.
    plain = {text: re.sub(r"^0+(?=\d)", "", text) for text in set(spellings)}
    return LabelColumn([plain[text] for text in spellings], lines, 1, ".")
