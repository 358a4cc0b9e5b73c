"""Convert the text of a label column to classes, or to the targets of a regression."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmopt.data.arrays import Matrix
from svmopt.data.cells import (
    INVALID_CELLS,
    case_conflicts,
    clean,
    is_missing,
    is_missing_number,
    loose_level,
    plain_number,
    without_bytes_notation,
)
from svmopt.display.words import counted, listing
from svmopt.readers import limits
from svmopt.readers.dataset import Labels
from svmopt.readers.errors import DataFileError, quoted

_MAYBE_WORDS = ("NA", "Na", "na", "None", ".")  # gaps, or North America, sodium and no symptom


def label_key(spelling: str, decimal: str | None = None, below: float = 2**53) -> float | str:
    """Return a label's numeric value if it is below `below`, and otherwise its lower-case text.

    >>> label_key("+1") == label_key("1.0"), label_key(" Yes") == label_key("YES")
    (True, True)
    """
    value = plain_number(spelling)
    if value is None and decimal != ".":
        value = plain_number(spelling, ",")
    # From 2**53 on, different whole numbers round to one float.
    if value is not None and abs(value) < below:
        return value
    return clean(spelling).casefold()


def class_key(spelling: str, decimal: str | None = None) -> float | str:
    """Return the key under which the spellings of a class are merged.

    It is `label_key` of the text without full-width letters or a final full stop, as in ``>50K.``.
    """
    return label_key(loose_level(spelling.strip()) or spelling, decimal)


def find_label(spelling: str, labels: Sequence[object]) -> int | None:
    """Return the position of the one label that a user means by `spelling`, or None."""
    for key in (str, label_key):
        found = [k for k, label in enumerate(labels) if key(str(label)) == key(spelling)]
        if len(found) == 1:
            return found[0]
    return None


@dataclass(frozen=True)
class LabelColumn:
    """The text of each row's label, with what is needed to parse it and to locate an error.

    `lines` are the rows' line numbers, `column` counts from 1, and `decimal` is the decimal mark.
    """

    spellings: list[str]
    lines: NDArray[np.int64]
    column: int
    decimal: str | None

    def merged(
        self, notes: list[str], letter_case: str | None = None, is_categorical: bool = False
    ) -> Labels:
        """Return the training labels, with each class as a number or in its commonest spelling.

        `letter_case` is the option ``--letter-case``. With `is_categorical`, a label such as NA,
        or a single word among numbers, is a class and not an error.
        """
        groups: dict[float | str, list[str]] = {}
        for spelling, _ in Counter(self.spellings).most_common():
            key = class_key(spelling, self.decimal)
            if letter_case == "keep" and isinstance(key, str):
                key = clean(spelling)
            groups.setdefault(key, []).append(spelling)
        numbers = [key for key in groups if isinstance(key, float)]
        words = [group for key, group in groups.items() if isinstance(key, str)]
        for group in words:
            is_stray = len(words) == 1 and len(numbers) > 1
            self._require_class(group[0], is_stray, is_categorical)
            conflicts = case_conflicts(group) if letter_case is None else []
            if conflicts:
                raise self._error(
                    next(text for text in group if clean(text) == conflicts[-1]),
                    f"The labels {listing(conflicts)} differ only in letter case. Pass "
                    "--letter-case keep if they are different classes, or --letter-case merge.",
                )

        classes: Labels
        has_codes = any(re.match(r"\s*0\d", group[0]) for group in groups.values())
        if words or has_codes:
            classes = np.array([clean(group[0]) for group in groups.values()])
            if words and numbers:
                texts = listing((group[0] for group in words), quoted)
                notes.append(f"Read the labels as text, since some are no number: {texts}.")
        elif all(number.is_integer() for number in numbers):
            classes = np.array(numbers, dtype=np.int64)
        else:
            classes = np.array(numbers)
            if len(numbers) > 2:
                notes.append(
                    f"The labels take {len(numbers):,} values, not all whole, as a measurement "
                    "would. Check that they are classes."
                )

        variants = [list(dict.fromkeys(map(str.strip, group))) for group in groups.values()]
        merges = [" = ".join(map(quoted, forms)) for forms in variants if len(forms) > 1]
        if merges:
            notes.append(f"Merged spellings of a label: {listing(merges, str)}.")
        codes = {spelling: k for k, group in enumerate(groups.values()) for spelling in group}
        return classes[[codes[spelling] for spelling in self.spellings]]

    def matched(self, classes: Labels, ignore: str, notes: list[str]) -> Labels | None:
        """Return each row's label as one of the training `classes`, or None for unlabelled rows.

        Rows count as unlabelled if a placeholder, 0 or a missing value, stands for every label.
        Raises DataFileError for any other unknown label. The message suggests ``--ignore`` with
        `ignore`.
        """
        names = [str(label) for label in classes.tolist()]
        exact = {name: k for k, name in enumerate(names)}
        alike: dict[float | str, list[int]] = {}
        for k, name in enumerate(names):
            for key in {class_key(name), class_key(without_bytes_notation(name))}:
                alike.setdefault(key, []).append(k)

        keys = {text: class_key(text, self.decimal) for text in dict.fromkeys(self.spellings)}
        if alike.keys().isdisjoint(keys.values()) and self._is_placeholder(keys, notes):
            return None

        codes = {}
        respelt = []
        for spelling, key in keys.items():
            text = spelling.strip()
            found = [exact[text]] if text in exact else alike.get(key, [])
            if len(found) > 1:  # some classes differ only in a full stop
                found = [k for k in found if label_key(names[k]) == label_key(text)]
            if not text:
                raise self._error(
                    spelling,
                    f"The label is missing. Fill it in, or pass --ignore {ignore} to read the file "
                    "without labels.",
                )
            if len(found) != 1:
                raise self._error(
                    spelling,
                    f"The label {quoted(spelling)} is not one of the training classes "
                    f"({listing(names)}). Correct it, or pass "
                    f"--ignore {ignore} to read the file without labels.",
                )
            codes[spelling] = found[0]
            if text not in exact and isinstance(key, str):
                respelt.append(f"{quoted(text)} as {quoted(names[found[0]])}")
        if respelt:
            notes.append(
                f"Read {counted(len(respelt), 'label spelling')}: {listing(respelt, str)}."
            )
        return classes[[codes[spelling] for spelling in self.spellings]]

    def targets(self, ignore: str | None, notes: list[str]) -> Labels | None:
        """Return the labels as the float targets of a regression. A missing one is an error.

        `ignore` is given for a test file, as the value of ``--ignore`` that drops the column. The
        result is then None if all the labels are placeholders.
        """
        keys = {text: label_key(text, self.decimal, math.inf) for text in self.spellings}
        if ignore and self._is_placeholder(keys, notes):
            return None
        for spelling, key in keys.items():
            if isinstance(key, str):
                way_out = f", or pass --ignore {ignore} to do without targets" if ignore else ""
                problem = f"The target is missing. Fill it in or delete the row{way_out}."
                raise self._error(spelling, problem)
        return np.array([keys[spelling] for spelling in self.spellings])

    def _is_placeholder(self, keys: dict[str, float | str], notes: list[str]) -> bool:
        """Return whether the labels are only placeholders: all 0, or all missing.

        `keys` maps each label's text to its value. If they are, a note is appended to `notes`.
        """
        # LIBSVM's format has no way to leave a label out, so its users write 0 throughout.
        is_placeholder = set(keys.values()) == {0.0} or all(map(is_missing, keys))
        if is_placeholder:
            seen = quoted(self.spellings[0])
            notes.append(f"Read without labels, since every row has a placeholder such as {seen}.")
        return is_placeholder

    def _require_class(self, spelling: str, is_stray: bool, is_categorical: bool) -> None:
        """Raise DataFileError for a text label that is missing, too long or a likely mistake.

        `is_stray` says that it is the only word among numeric labels. `is_categorical` allows that.
        """
        text = clean(spelling)
        may_be_class = text in _MAYBE_WORDS or (is_stray and not is_missing(text))
        keep = f"pass --label {self.column} --categorical {self.column} if it is a class"
        if text in INVALID_CELLS:
            problem = INVALID_CELLS[text]
        elif may_be_class and is_categorical:
            return
        elif is_missing_number(text):
            problem = "is missing. Fill it in or delete the row"
            if may_be_class:
                problem += f", {keep}"
        elif " # " in spelling:
            problem = "ends in a comment. Give the comment a line of its own"
        elif len(text) > limits.LABEL_LENGTH:
            problem = f"is longer than the limit of {limits.LABEL_LENGTH} characters. Shorten it"
        elif is_stray and plain_number(text) is None:
            problem = f"is the only one that is no number. Correct it, {keep}"
        else:
            return
        seen = f" {quoted(spelling)}" if spelling.strip() else ""
        way_out = "or choose another column with --label"
        raise self._error(spelling, f"The label{seen} {problem}, {way_out}.")

    def _error(self, spelling: str, problem: str) -> DataFileError:
        """Return a DataFileError located at the first row whose label is `spelling`."""
        return DataFileError(problem, int(self.lines[self.spellings.index(spelling)]), self.column)


class ParsedRows(NamedTuple):
    """The features, weights and line numbers of a file's rows, with the labels still as text."""

    X: Matrix
    labels: LabelColumn | None
    weights: NDArray[np.float64] | None
    lines: NDArray[np.int64]
