"""The numbers of an answer that its author gave, and how finely they were rounded."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from svmopt.answers.completion import point_from
from svmopt.answers.solution import Solution
from svmopt.data.arrays import EPSILON, Floats
from svmopt.problems.point import Point
from svmopt.problems.statement import Statement

# A w this close to sum(alpha y x), relative to its size, was computed as that sum.
_SAME_SUM = 1e-10
_MOST_DIGITS = 9  # a number with more significant digits was not rounded by hand
_SAMPLE = 100  # so many entries of a vector show how it was rounded
# Rounding moves a number by half a unit in its last place, and its solver's error adds a little.
_LAST_PLACE = 0.6
# A few short numbers, such as w = (1, 1), would be the rounding of too many answers. So their error
# is at most this share of their size, which is what two significant digits can lose.
_COARSEST = 0.05
_FEW = 10


@dataclass(frozen=True)
class Answer:
    """Some of "alpha", "w" and "b", by name. A missing one is worked out, as in `Solution`.

    Attributes
    ----------
    values : dict of str to ndarray
        b is an array of one entry.
    errors : dict of str to ndarray
        For each value, how far rounding may have moved each entry. It is 0 at full precision.
    """

    values: dict[str, Floats]
    errors: dict[str, Floats]

    @staticmethod
    def of(**values: Floats | float) -> Answer:
        """Return an answer with these values, and the rounding errors that their digits allow."""
        arrays = {name: np.atleast_1d(value) for name, value in values.items()}
        errors = {name: _rounding_error(array) for name, array in arrays.items()}
        for name, array in arrays.items():
            if array.size < _FEW:
                size = abs(array).max(initial=1 if name == "b" else 0)  # b is beside margins of 1
                errors[name] = np.minimum(errors[name], _COARSEST * size)
        return Answer(arrays, errors)

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def __getitem__(self, name: str) -> Floats:
        return self.values[name]

    @property
    def size(self) -> int:
        """How many numbers the answer holds."""
        return sum(value.size for value in self.values.values())

    @property
    def is_rounded(self) -> bool:
        """Whether any value has so few digits that it may have been rounded."""
        return any(error.any() for error in self.errors.values())

    def point(self, svm: Statement) -> Point:
        """Return the answer as a point (w, b, alpha) of `svm`. A missing alpha is left empty."""
        b = float(self["b"][0]) if "b" in self else None
        return point_from(svm, svm.form, self.values.get("alpha"), b, self.values.get("w"))

    def with_value(self, name: str, value: Floats, error: Floats) -> Answer:
        """Return the answer with one value, and its rounding error, added or replaced."""
        return Answer(self.values | {name: value}, self.errors | {name: error})

    def without(self, *names: str) -> Answer:
        """Return the answer with the named values left out."""
        kept = [name for name in self.values if name not in names]
        values = {name: self.values[name] for name in kept}
        return Answer(values, {name: self.errors[name] for name in kept})

    def divided(self, names: Iterable[str], divisor: Floats | float) -> Answer:
        """Return the answer with those of the named values that it has divided by `divisor`."""
        answer = self
        for name in self.values.keys() & names:
            answer = answer.with_value(
                name, self[name] / divisor, self.errors[name] / np.abs(divisor)
            )
        return answer


def given_in(solution: Solution, alpha: Floats | None) -> Answer:
    """Return a solution's independent values, with `alpha` as its multipliers, or with none.

    A w that is ``sum(alpha y x)`` and a b that is the best for w are left out. They follow from the
    other values, and must change with them when a mistake is undone.
    """
    svm = solution.svm
    point = solution.point
    values: dict[str, Floats | float] = {} if alpha is None else {"alpha": alpha}
    if alpha is None or not _gives_w(alpha, solution):
        values["w"] = point.w
    if not np.array_equal(point.b, Point(svm.form, point.w, 0 * point.b).at_best_intercepts().b):
        values["b"] = solution.b
    return Answer.of(**values)


def _gives_w(alpha: Floats, solution: Solution) -> bool:
    """Return whether the solution's w is the one that these multipliers give, to rounding."""
    if not solution.form.penalty.l2:  # under a pure L1 penalty alpha gives no w
        return False
    w = solution.point.w
    w_of_alpha = point_from(solution.svm, solution.form, alpha, 0.0, None).w
    return bool(abs(w - w_of_alpha).max() <= _SAME_SUM * abs(w).max())


def _rounding_error(values: Floats) -> Floats:
    """Return how far rounding may have moved each entry of a vector, judging by its digits.

    The entries may share a number of decimals or a number of significant digits. Each gets the
    larger error of the two.

    >>> _rounding_error(np.array([1.526, 0.02, 0])).round(9)
    array([0.0006, 0.0006, 0.0006])
    >>> _rounding_error(np.array([math.pi]))
    array([0.])
    """
    is_nonzero = values != 0
    sample = values[is_nonzero][:_SAMPLE]
    if not sample.size:
        return np.zeros_like(values)
    by_decimals = _last_place(sample, _first_place(abs(sample).max()))
    by_digits = _last_place(sample / _first_place(sample), 1.0)
    if not (by_decimals or by_digits):
        return np.zeros_like(values)
    places = np.full_like(values, by_decimals)
    places[is_nonzero] = np.maximum(by_decimals, by_digits * _first_place(values[is_nonzero]))
    return _LAST_PLACE * places


def _first_place(values: Floats) -> Floats:
    """Return the place value of each non-zero number's first digit, such as 0.01 for 0.025."""
    return 10.0 ** np.floor(np.log10(abs(values)))


def _last_place(values: Floats, first: Floats | float) -> float:
    """Return the largest power of ten, from `first` down, of which all values are multiples.

    The result is 0 if that takes too many digits.
    """
    for digits in range(_MOST_DIGITS):
        place = float(first) * math.pow(10, -digits)
        multiples = values / place
        if np.allclose(multiples, multiples.round(), rtol=16 * EPSILON, atol=0):
            return place
    return 0.0
