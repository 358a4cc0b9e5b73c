"""What the model files of LIBSVM and LIBLINEAR share: a header of keys, then lines of numbers."""

import json
import math
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from svmopt.display.words import printable, shown
from svmopt.storage.files import FilePath

Lines: TypeAlias = Iterator[tuple[int, list[str]]]  # the number and words of each line that has any


class Damage(Exception):
    """A fault in a model file. `opened` turns it into a ValueError that names the file."""


@contextmanager
def opened(path: FilePath, library: str) -> Iterator[Lines]:
    """Yield the lines of a library's model file, and turn `Damage` into a ValueError."""
    with open(path, "rb") as raw:
        encoding = json.detect_encoding(raw.read(4))
    with open(path, encoding=encoding, errors="replace") as file:
        try:
            numbered = enumerate(map(str.split, file), 1)
            yield ((line, words) for line, words in numbered if words)
        except Damage as damage:
            raise ValueError(
                f"{printable(os.fspath(path))} is not a {library} model file, or is damaged: "
                f"{damage}. Pass the file as training wrote it."
            ) from None


class Header:
    """The header of a LIBSVM or LIBLINEAR model file: each key's values, up to the line `end`.

    A key that is not in `keys`, or that repeats, raises `Damage`.
    """

    def __init__(self, lines: Lines, keys: Collection[str], end: str) -> None:
        self.entries: dict[str, tuple[int, list[str]]] = {}
        for line, (key, *values) in lines:
            if key == end and not values:
                return
            if key == "coef" and not values and end == "SV":
                # ThunderSVM repeats the w of a linear model here. The support vectors imply it.
                if any(words == [end] for _, words in lines):
                    return
                break
            if key not in keys or key in self.entries:
                fault = "a second time" if key in keys else "where a key like nr_class belongs"
                raise Damage(f"line {line} starts with {shown(key)} {fault}")
            self.entries[key] = line, values
        raise Damage(f'it ends before the line "{end}"')

    def words(self, key: str, count: int) -> list[str]:
        """Return the values of `key` as text. Raise `Damage` unless there are `count` of them."""
        if key not in self.entries:
            raise Damage(f"the header lacks {key}")
        line, words = self.entries[key]
        if len(words) != count:
            raise Damage(f"line {line} gives {key} {len(words)} values instead of {count}")
        return words

    def numbers(self, key: str, count: int, kind: type = float) -> list[Any]:
        """Return the `count` values of `key` as numbers of type `kind`, float or int."""
        return [number(word, self.entries[key][0], kind) for word in self.words(key, count)]

    def labels(self, is_classifier: bool) -> NDArray[np.int64] | None:
        """Return the class labels of a classifier, or None for a regression or one class."""
        (k,) = self.numbers("nr_class", 1, int)
        if not is_classifier:
            if k != 2:
                raise Damage(f"nr_class is {k}, and every model of this type has 2 there")
            return None
        if k < 2:
            raise Damage(f"nr_class is {k}, and a classifier needs at least two classes")
        labels = self.numbers("label", k, int)
        if len(set(labels)) < k:
            raise Damage("a label is listed twice")
        return np.array(labels)


def number(word: str, line: int, kind: type = float) -> Any:
    """Parse a word on this `line` of a file as a finite float or an int, or raise `Damage`."""
    try:
        value = kind(word)
        limit = 2**63 if kind is int else math.inf
        if abs(value) < limit and "_" not in word:  # Python reads 1_000, and C does not
            return value
    except ValueError:
        pass
    wanted = "a whole number" if kind is int else "a finite number"
    raise Damage(f"line {line} has {shown(word)} where {wanted} belongs")
